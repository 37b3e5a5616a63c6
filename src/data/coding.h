// What is checked and changed in the values of frames as they are read.
#pragma once

#include "base/numbers.h"
#include "data/dataset.h"

typedef struct {
    TargetKind targets;
    int classes;
    const float *fill;                       // for empty cells; NULL leaves them NaN
    const float *target_mean, *target_scale; // may be NULL
    const float *class_weights;              // multiply the weights; may be NULL
} Coding;

// `values` holds `frames` of the data set. An error names the place of the first bad value.
Error *coding_apply(const Coding *coding, const Dataset *dataset, Span frames,
                    FrameArrays values) MUST_CHECK;
