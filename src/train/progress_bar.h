// Shows how far training has come: a live bar on a terminal, and a plain line now and then.
#pragma once

#include <stdint.h>

typedef struct {
    int64_t epoch_bunches, epoch_samples;
    int last_epoch;
    double started, last_line; // on the clock
    double first_position;     // in epochs
} ProgressBar;

ProgressBar progress_bar_start(int64_t epoch_bunches, int64_t epoch_samples, int last_epoch,
                               int epoch, int64_t bunch);

// `loss` and `seconds` are of this epoch so far.
void progress_bar_show(ProgressBar *bar, int epoch, int64_t bunch, double loss, double seconds);
