// HTK parameter files, which lists and Kaldi script files may name too.
#pragma once

#include "data/part.h"

// Whether a file of this size, modulo 2^32, can start with these twelve bytes.
bool htk_header_fits(const char *bytes, uint32_t file_size);

Error *htk_open(const Blob *blob, Grid *grid, int64_t *frames) MUST_CHECK;

// A file's name without its folder and ending.
const char *htk_key(Arena *arena, const char *path);
