// Where parameters lie in the flat buffers.
#pragma once

#include "nn/network.h"

// Lays out and allocates `values` and `gradients`, and forms the buckets.
void parameters_allocate(Arena *arena, Network *network, const NetworkBuild *build);

// Part `part` of `parts` of a bucket, as a run of the flat buffers.
Span bucket_shard(const Bucket *bucket, int parts, int part);

// An optimizer for such a part of each bucket, and for what this rank has of split layers.
Optimizer *parameters_optimizer(Arena *arena, const Network *network, const TrainSettings *train,
                                int parts, int part);

const char *parameter_role_name(Role role);

static inline int parameter_stride(const Parameter *parameter) {
    int cols = (int)parameter->held.count;
    return parameter->padded ? padded_size(cols) : cols;
}
