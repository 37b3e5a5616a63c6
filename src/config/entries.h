// The lines of an INI file and of --set, before any meaning is given to them.
#pragma once

#include "base/text.h"

typedef enum {
    ENTRY_HEADER,  // "[section]"
    ENTRY_SETTING, // "key = value"
    ENTRY_STRAY    // neither; `value` is the line
} EntryKind;

typedef enum {
    FROM_FILE,
    FROM_OVERRIDE,
    FROM_ELSEWHERE // a default that another setting or dialect brings; it may go unused
} EntrySource;

typedef struct {
    EntryKind kind;
    EntrySource source;
    const char *section; // "" before the first header
    const char *key, *value;
    const char *typed_key; // DNNTK's name for `key`; else NULL
    const char *place;     // "net.ini:12", "--set train.bunch=3"
} Entry;

typedef struct {
    Entry *items;
    int count;
} EntryList;

Error *entries_read(Arena *arena, const char *text, const char *origin,
                    EntryList *entries) MUST_CHECK;

// "layer.c1.filters=3" gets the section "layer c1". With no dot the section is "".
Error *entry_from_override(Arena *arena, const char *text, Entry *entry) MUST_CHECK;

// Where the quotation that starts at `text` ends, or NULL if none starts there.
const char *quotation_end(const char *text);

// The start of a long text, for a message.
const char *excerpt(Arena *arena, const char *text);
