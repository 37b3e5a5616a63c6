// Parameters that lie in a file of any format, and how they are matched to a network's layers.
#pragma once

#include "nn/parameter_rows.h"

// Its rows are those of a Parameter.
typedef struct {
    int rows, cols; // both 0 if the layer has none in this role
    RowSource *read;
    const void *context;
} StoredTensor;

typedef struct {
    const char *name; // NULL if the file does not name its layers as a config does
    StoredTensor tensors[ROLE_COUNT];
} StoredLayer;

// The layers that have parameters, in order.
typedef struct {
    const char *path;
    StoredLayer *layers;
    int count;
} StoredWeights;

// For each layer of a network, what it takes, or NULL if it starts afresh.
typedef const StoredLayer **WeightMatch;

// INIT_ALL pairs layers in order, and any difference is an error. INIT_MATCHING pairs them by name
// where the file has names, and logs each layer that is left to start afresh.
Error *weights_match(Arena *arena, const Network *network, const StoredWeights *stored,
                     InitLayers which, WeightMatch *match) MUST_CHECK;

// Gives every parameter of a built network its value. With no `match` all are random.
Error *weights_load(const Network *network, WeightMatch match, uint64_t seed) MUST_CHECK;
