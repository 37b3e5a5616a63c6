// One start of a training run, from the lock on its prefix to its last status.
#pragma once

#include "train/start_plan.h"

typedef struct {
    int epoch;            // the last that is saved
    bool was_done;        // before this start
    bool has_ended_early; // by newbob or by patience
} RunOutcome;

// Collective.
Error *run_training(Comm *world, const Settings *settings, TrainCommand command,
                    RunOutcome *outcome) MUST_CHECK;
