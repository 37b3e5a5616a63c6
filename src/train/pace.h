// How many bunches to do between two looks at the clock and the other ranks. It changes no result.
#pragma once

#include <math.h>

#include "base/numbers.h"

// Short enough for a prompt stop and a lively progress bar, long enough to cost nothing.
static const double PACE_SECONDS = 0.1;

static inline int64_t pace_next(int64_t pace, int64_t bunches_done, double seconds) {
    double fitting = PACE_SECONDS * (double)bunches_done / fmax(seconds, 1e-6);
    return (int64_t)fmax(1, fmin(fitting, 8 * (double)pace));
}
