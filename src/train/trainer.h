// Everything that training works with, set up on a device.
#pragma once

#include "train/saver.h"
#include "train/start_plan.h"

typedef struct {
    Job job;
    Backend *backend;
    Parallel *parallel;
    Loader *loader;
    Evaluator *evaluator; // NULL without validation data

    const char *fingerprint;
    Saver *saver;
    Progress progress;
    int last_epoch;
    bool has_trained; // since this start
} Trainer;

// Collective. For a prepared job, this opens the device and allocates all that training needs.
Error *trainer_build(Arena *arena, Trainer *trainer) MUST_CHECK;

// Collective. Trains from `progress` to the end of `last_epoch`. A stop is saved, and then reported
// as an error with EXIT_STOPPED.
Error *trainer_run(Trainer *trainer) MUST_CHECK;
