// The checks of the conformance suite, and the parts that several share.
#pragma once

#include "rig.h"

void check_memory(Rig *rig);
void check_exhaustion(Rig *rig);
void check_staging(Rig *rig);
void check_replay(Rig *rig);
void check_gather(Rig *rig);
void check_dense(Rig *rig);
void check_dense_weight_changes(Rig *rig);
void check_dense_passes_nan(Rig *rig);
void check_conv(Rig *rig);
void check_pool(Rig *rig);
void check_activate(Rig *rig);
void check_activation_extremes(Rig *rig);
void check_derive(Rig *rig);
void check_batch_norm(Rig *rig);
void check_layer_norm(Rig *rig);
void check_dropout(Rig *rig);
void check_combine(Rig *rig);
void check_loss(Rig *rig);
void check_split_loss(Rig *rig);
void check_bad_loss(Rig *rig);
void check_softmax(Rig *rig);
void check_add_squares(Rig *rig);
void check_update(Rig *rig);

typedef struct {
    int rows, cols;
} Size;

// Sizes for operations on one matrix. The last is for sharing among a processor's threads.
static const Size matrix_sizes[] = {{1, 1}, {5, 13}, {0, 9}, {3, 300}, {37, 16}, {131, 613}};

// How many of a list of cases to run: the `large` last ones are too slow for an emulated GPU.
static inline int case_count(const Rig *rig, int count, int large) {
    return rig->backend->is_host ? count : count - large;
}

// An epilogue for `output`, whose values run through `channels` biases again and again.
typedef struct {
    Epilogue epilogue;
    Tensor *output, *bias, *kept;
} EpilogueCase;

EpilogueCase epilogue_case(Rig *rig, Tensor *output, int channels, Activation activation,
                           bool has_bias);
void expect_epilogue(Rig *rig, const EpilogueCase *test, const double *values, double allowed);

// The same for a derivative.
typedef struct {
    Derivative derivative;
    Tensor *gradient, *saved, *bias_gradient;
} DerivativeCase;

DerivativeCase derivative_case(Rig *rig, Tensor *gradient, int channels, Activation activation,
                               bool has_bias);
void expect_derivative(Rig *rig, const DerivativeCase *test, const double *values, double allowed);
