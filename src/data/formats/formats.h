// The table of formats. A new one is a file in this folder and a line in formats.c.
#pragma once

#include "data/part.h"

Error *format_named(const char *name, const Format **format) MUST_CHECK;

// By the ending before any ".gz"; NULL if no format has it.
const Format *format_by_ending(const char *path);

// By content, failing that by ending; other text is taken for a table.
Error *format_recognise(const Blob *source, bool expects_keys, const Format **format) MUST_CHECK;

// The names of all formats, or of those that can be written.
const char *format_names(Arena *arena, bool only_writable);
