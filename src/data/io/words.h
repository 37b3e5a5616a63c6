// A set of strings, numbered in the order that they were added.
#pragma once

#include "base/text.h"

typedef struct {
    TextList list;
    int *slots; // open addressing; an index + 1, or 0
    size_t slot_count;
} Words;

// The word's number, or -1.
int words_find(const Words *words, const char *word);

// The word's number. A new word is copied.
int words_add(Arena *arena, Words *words, const char *word);

// FNV-1a, continued from `hash`.
uint64_t hash_text(uint64_t hash, const char *text);
