// DNNTK's flat config, as other names for our settings.
#pragma once

#include "config/entries.h"

// Whether the entries have no sections, and some key of DNNTK's.
bool dnntk_recognizes(EntryList entries);

// Replaces the entries with their sectioned equals, DNNTK's defaults first.
Error *dnntk_translate(Arena *arena, const char *path, EntryList *entries) MUST_CHECK;

// "train.learning_rate" for "learn_rate"; NULL if DNNTK has no such key.
const char *dnntk_our_name(Arena *arena, const char *key);
