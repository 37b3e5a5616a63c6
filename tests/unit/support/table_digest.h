// All that parsing makes of a table, or its error, as a short text to compare.
#pragma once

#include "base/arena.h"

const char *table_digest(Arena *arena, const char *path, int threads, int batch_bytes);
