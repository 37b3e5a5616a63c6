// Brings the tensors of a save to rank 0, from the ranks and devices that hold them.
#pragma once

#include "backend/backend.h"
#include "comm/comm.h"
#include "model/archive.h"

// Every rank has lists with the same sources. All calls are collective.

// Whether a copy of all that the sources have would pass rank 0's `limit` of bytes.
bool collect_exceeds(Comm *world, const TensorList *lists, int count, double limit);

// Copies them into rank 0's arena.
void collect_copy(Arena *arena, Comm *world, const TensorList *lists, int count);

// Runs `write` on rank 0, and returns its outcome there. Meanwhile the other ranks supply whatever
// it fetches, so no rank holds more than a few rows at a time. A fetch fails if any rank's
// back end has.
Error *collect_stream(Comm *world, const TensorList *lists, int count, Backend *backend,
                      Error *(*write)(void *context), void *context) MUST_CHECK;
