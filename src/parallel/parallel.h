// The ways in which ranks share the work of training. One rank alone is the simplest case of sync.
#pragma once

#include "model/archive.h"
#include "nn/parameters.h"
#include "parallel/step.h"

typedef struct {
    Comm *world;
    Backend *backend;
    const Settings *settings;
    Network *network; // described; the way builds it
    int target_width;
    bool has_weights;
    int64_t epoch_samples;
    int largest_bunch;         // less than train.bunch if the data is
    bool (*should_stop)(void); // whether this rank has been asked to
} ParallelRequest;

typedef struct {
    int64_t bunches;  // from the start of the stretch; at least one
    int64_t dropped;  // stale pushes, whose bunches were trained again
    RowTotals totals; // this rank's part
} Trained;

// All of it is collective. At the end of an epoch the ranks have one model between them.
typedef struct Parallel Parallel;
struct Parallel {
    Network *network;
    Optimizer *optimizer;
    const char *description; // for the log
    bool hides_exchange;     // it runs between devices, so the host takes its time for compute
    bool paces_itself;       // it is offered the rest of a chunk, and returns when it sees fit
    Trained (*train)(Parallel *, const Stretch *);
    // Leaves one of the optimizer's sums in the network's gradients, for parameter_collect.
    void (*export_sum)(Parallel *, OptimizerSum);
    // What else a resume needs; both may be NULL. Loading is not collective, and a state from
    // another way or rank count is no error.
    void (*add_state)(Parallel *, Arena *, TensorList *);
    Error *(*load_state)(Parallel *, const Archive *);
};

// Refuses settings that make no sense together, or on this many ranks; 0 stands for any number.
Error *parallel_check(const Settings *settings, int ranks) MUST_CHECK;

Error *parallel_open(Arena *arena, const ParallelRequest *request, Parallel **parallel) MUST_CHECK;
