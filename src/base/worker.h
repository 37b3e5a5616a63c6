// A thread that does one job at a time in the background.
#pragma once

#include <stdbool.h>

#include "base/arena.h"

typedef struct Worker Worker;

// Releasing the arena waits for the job in hand, so make a worker after all that its jobs use.
Error *worker_new(Arena *arena, Worker **result) MUST_CHECK;

// The job before must have been waited for.
void worker_start(Worker *worker, Error *(*job)(void *context), void *context);
bool worker_is_busy(Worker *worker);

// The outcome of the last job, given once.
Error *worker_wait(Worker *worker) MUST_CHECK;
