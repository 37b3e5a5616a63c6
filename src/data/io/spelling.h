// Names that are typed in different ways, and mean the same.
#pragma once

#include "base/arena.h"

// The one Unicode spelling of a text (NFC), or NULL if it is not UTF-8.
const char *spelling_normal(Arena *arena, const char *text);

// What is left of a name once the ways of typing it are taken away: Cat, CAT and "cat." are one.
// The case of one or two letters is kept, since a and A may well be two classes.
const char *spelling_key(Arena *arena, const char *name);
