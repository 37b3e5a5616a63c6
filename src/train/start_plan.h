// What a training command does about the files that its prefix already has: where it starts, or
// that it has nothing to do, or that it must not run. Deciding changes no file.
#pragma once

#include "train/job.h"
#include "train/state.h"

enum { EPOCH_NOT_GIVEN = -1 };

typedef struct {
    int first_epoch; // the N of the command line
    bool overwrite;
} TrainCommand;

typedef enum {
    FROM_INIT, // or random weights
    FROM_EPOCH,
    FROM_CHECKPOINT,
    FROM_PREVIOUS_CHECKPOINT
} StartSource;

// Plain data, so that rank 0 can send it to the others.
typedef struct {
    bool is_done;
    bool has_later_work; // a later command's checkpoint, which must stay
    bool discards;       // what exists from first_epoch on is to be removed
    bool resumes;        // the source is this command's own work
    StartSource source;
    int source_epoch; // for FROM_EPOCH
    bool has_state;
    int first_epoch, last_epoch;
    int64_t init_checksum;
    Progress progress;
} StartPlan;

Error *start_plan_make(const Job *job, TrainCommand command, const char *fingerprint,
                       StartPlan *plan) MUST_CHECK;

// The files to load, or NULL. For a checkpoint they are one.
const char *start_plan_weights(Arena *arena, const Settings *settings, const StartPlan *plan);
const char *start_plan_state(Arena *arena, const Settings *settings, const StartPlan *plan);
