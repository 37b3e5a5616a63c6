// A layer computes output = activation(its own work + bias). Its kind supplies the work; the
// network sees to the rest.
#pragma once

#include "backend/backend.h"
#include "comm/team.h"
#include "config/settings.h"

typedef enum {
    ROLE_WEIGHTS, // a dense layer's inputs x outputs, or a row for each filter
    ROLE_BIAS,
    ROLE_GAIN,
    ROLE_MEAN, // running moments, which follow the data and have no gradient
    ROLE_VARIANCE,
    ROLE_COUNT
} Role;

typedef struct Layer Layer;

// A view of the network's flat buffers.
typedef struct {
    const Layer *layer;
    Role role;
    int rows, cols; // both 0 if the layer has no parameter in this role
    bool padded;
    bool learns;
    Span held;           // the columns that this rank has, and that the rest describes
    size_t offset, size; // in floats, padding included
    Matrix values;
    float *gradient; // NULL unless it learns through the optimizer
} Parameter;

// A bunch that is cut into pieces goes back piece by piece for the gradients of inputs, and then
// once as a whole for those of parameters.
typedef enum { GRADIENTS_ALL, GRADIENTS_OF_INPUTS, GRADIENTS_OF_PARAMETERS } Gradients;

// One pass over this rank's rows of a bunch, or over a piece of them.
typedef struct {
    Backend *backend;
    Team *team; // the ranks that share the bunch
    int rows;
    bool training;
    int first;      // of the piece, in the layers' matrices
    int bunch_rows; // of the whole team; only split layers need it
    Gradients wanted;
} Pass;

typedef struct {
    // Sets `shape`, `sweep` and the sizes of parameters, from the settings and the layer below.
    Error *(*describe)(Layer *layer);
    // Makes its plan and buffers, for passes up to this one's size. May be NULL.
    void (*prepare)(Arena *arena, Layer *layer, const Pass *largest);
    void (*forward)(Layer *layer, const Pass *pass);
    // Turns the layer's gradient, which is by then that of its own work, into the gradients of its
    // weights or gain and of the layer below. `below` is empty unless takes_derivative.
    void (*backward)(Layer *layer, const Pass *pass, const Derivative *below);
    bool takes_derivative; // it can apply the derivative of the layer below in passing
    bool reads_vectors;    // it makes no use of the input's places
} LayerKind;

struct Layer {
    const LayerKind *kind; // NULL for the input
    const LayerSettings *settings;
    const char *name;
    int index;
    Layer *below, *above; // NULL at the ends
    Layer *source;        // that a residual layer adds
    Shape shape;          // of the output
    Sweep sweep;
    Activation activation;
    Parameter parameters[ROLE_COUNT];

    bool is_split;     // each rank of the team has some of its units; see split.h
    int holder;        // the one rank that has it, if layers are placed; see bridge.h
    bool is_elsewhere; // that is another rank
    bool has_gradient; // this layer or one below it learns

    Matrix output;
    Matrix kept;     // see Epilogue
    Matrix gradient; // none without has_gradient
    LossKind loss;   // of the network
    float descent;   // see ProductBackward
    Plan *plan;
    void *state; // the kind's own
};

extern const LayerKind dense_layer, conv_layer, pool_layer, batch_norm_layer, layer_norm_layer,
    dropout_layer, residual_layer;

// What kinds share.

void layer_declare(Layer *layer, Role role, int rows, int cols);

// Declares a bias, unless the batch norm above would cancel it.
void layer_declare_bias(Layer *layer);

// Sets `sweep` and `shape` for the settings' kernel, stride, padding and dilation.
Error *layer_describe_sweep(Layer *layer, int channels) MUST_CHECK;

static inline float *layer_values(const Layer *layer, Role role) {
    return layer->parameters[role].values.data;
}

static inline Matrix pass_rows(const Pass *pass, Matrix matrix) {
    return matrix_rows(matrix, pass->first, pass->rows);
}

// The pass's rows of a matrix that has the layer's shape, with a row for each place.
static inline Matrix pass_places(const Pass *pass, const Layer *layer, Matrix matrix) {
    return matrix_by_channel(pass_rows(pass, matrix), layer->shape.channels);
}

// Where the pass puts the gradient of a parameter, and of the layer's input; or NULL and none.
static inline float *pass_gradient(const Pass *pass, const Layer *layer, Role role) {
    return pass->wanted == GRADIENTS_OF_INPUTS ? NULL : layer->parameters[role].gradient;
}

static inline Matrix pass_input_gradient(const Pass *pass, const Layer *layer) {
    Matrix none = {0};
    return pass->wanted == GRADIENTS_OF_PARAMETERS ? none : layer->below->gradient;
}

bool layer_learns(const Layer *layer);

// Whether it is the `dropout` of the layer below, and so has no section of its own in a config.
bool layer_is_implied(const Layer *layer);

static inline PoolKind layer_pool_kind(const Layer *layer) {
    LayerType type = layer->settings->type;
    return type == LAYER_MAX_POOL || type == LAYER_GLOBAL_MAX_POOL ? POOL_MAX : POOL_AVERAGE;
}

// Whether a residual layer takes its output.
bool layer_is_added_later(const Layer *layer);

// Their matrices are by channel.
Epilogue layer_epilogue(const Layer *layer, const Pass *pass);
Derivative layer_derivative(const Layer *layer, const Pass *pass);

ProductBackward layer_product_backward(const Layer *layer, const Pass *pass,
                                       const Derivative *below);
