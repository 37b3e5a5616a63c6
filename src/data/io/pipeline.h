// Passes batches of work through three steps on several threads. Only the middle step runs on more
// than one at a time, and the last gets the batches in the order of the first, so the outcome is
// that of one thread.
#pragma once

#include <stdbool.h>

#include "base/error.h"

typedef struct {
    Error *(*take)(void *context, void *batch, bool *is_taken); // false after the last batch
    Error *(*work)(void *batch);
    Error *(*finish)(void *context, void *batch);
    void *context;
    void *const *batches; // which are filled over and over
    int batch_count;
} Pipeline;

// The caller is one of the threads. The error is that of the earliest batch.
Error *pipeline_run(const Pipeline *pipeline, int threads) MUST_CHECK;
