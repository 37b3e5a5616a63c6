// The learning rate over a run, and when to end it early.
#pragma once

#include "config/settings.h"

// What validation has decided so far.
typedef struct {
    double best_loss; // infinite at first
    int epochs_since_best;
    int decays;    // that newbob has made
    bool finished; // by newbob or by patience
} ScheduleState;

static inline ScheduleState schedule_start(void) {
    return (ScheduleState){.best_loss = INFINITY};
}

bool schedule_depends_on_epochs(const TrainSettings *train);

// The rate of bunch `bunch`, of `bunches` an epoch.
double schedule_rate(const TrainSettings *train, const ScheduleState *state, int epoch,
                     int64_t bunch, int64_t bunches);

// Takes an epoch's validation loss. Returns why the run should end now, or NULL.
const char *schedule_judge(const TrainSettings *train, ScheduleState *state, int epoch,
                           double loss);
