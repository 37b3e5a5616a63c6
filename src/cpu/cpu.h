// The CPU back end, on oneDNN and OpenMP.
#pragma once

#include "backend/backend.h"

// Uses at most `threads` threads. It lasts until the arena is released. A precision that this
// processor does not have is a usage error.
Error *cpu_backend_open(Arena *arena, Precision precision, int threads,
                        Backend **backend) MUST_CHECK;
