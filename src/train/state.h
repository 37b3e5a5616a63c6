// All that an exact resume needs beside the weights. A state file holds it after an epoch. A
// checkpoint holds it, and the weights, in the middle of one.
#pragma once

#include "model/model_file.h"
#include "parallel/parallel.h"

// Which command trained it. --overwrite continues the work of the same command, and no other's.
typedef struct {
    int first_epoch, epochs;
    int64_t start_checksum; // of the weights before first_epoch, or -1
} Command;

typedef struct {
    int epoch;                          // the next bunch to train is this epoch's...
    int64_t bunch;                      // ...at this place; all of them if only validation is left
    int64_t updates;                    // that the optimizer's sums have seen
    double loss, hits, weight, seconds; // sums over this epoch so far
    ScheduleState schedule;
    Command command;
} Progress;

// Collective. The sums are sources, as in model_file_sources.
void state_add_tensors(Arena *arena, TensorList *list, const Progress *progress,
                       Parallel *parallel);

// The size of a copy of this rank's weights, and of the optimizer's sums for them.
double state_copy_bytes(const Parallel *parallel);

// Ties a state to the weight file that it belongs with.
void state_add_weights_checksum(Arena *arena, TensorList *list, uint32_t checksum);
bool state_belongs_to(const Archive *state, uint32_t weights_checksum);

Error *state_read_progress(const Archive *archive, Progress *progress) MUST_CHECK;

// `taken` is false, and nothing is loaded, if the state was saved with another optimizer, or for
// other layers than now learn.
Error *state_load_sums(const Archive *archive, Parallel *parallel, bool *taken) MUST_CHECK;
