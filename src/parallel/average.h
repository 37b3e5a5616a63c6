// What the two files of model averaging share.
#pragma once

#include "parallel/flat.h"
#include "parallel/parallel.h"

// The network's values are this rank's own model within a block, and the common one between blocks.
typedef struct {
    Parallel parallel;
    const Settings *settings;
    Comm *world;
    Team *team;
    Carrier carrier;
    int64_t block_steps;
    float momentum;
    float *common; // the model when the block began
    float *change; // of the common model, by the last block

    bool is_in_block;
    bool has_drifted;    // the ranks' models or optimizer sums may differ
    double block_weight; // of the samples that this rank has seen in the block
    int rows;            // of the step at hand
} Average;

void average_add_state(Parallel *parallel, Arena *arena, TensorList *list);
Error *average_load_state(Parallel *parallel, const Archive *archive) MUST_CHECK;
