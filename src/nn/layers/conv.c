// Convolution over an image, or along a window of frames, where it is a TDNN layer.
#include <limits.h>

#include "nn/layer.h"

static Error *describe(Layer *layer) {
    TRY(layer_describe_sweep(layer, layer->settings->units));
    Sweep sweep = layer->sweep;
    double taps = (double)sweep.down.size * sweep.across.size * sweep.input.channels;
    layer_declare(layer, ROLE_WEIGHTS, layer->shape.channels, (int)fmin(taps, INT_MAX));
    layer_declare_bias(layer);
    return NULL;
}

static void prepare(Arena *arena, Layer *layer, const Pass *largest) {
    (void)arena;
    ConvSpec spec = {.filters = layer->parameters[ROLE_WEIGHTS].values,
                     .sweep = layer->sweep,
                     .max_rows = largest->rows,
                     .training = largest->training,
                     .loss = layer->loss};
    layer->plan = largest->backend->conv_plan(largest->backend, &spec);
}

static void forward(Layer *layer, const Pass *pass) {
    Epilogue epilogue = layer_epilogue(layer, pass);
    pass->backend->conv_forward(pass->backend, layer->plan, pass_rows(pass, layer->below->output),
                                pass_rows(pass, layer->output), &epilogue);
}

static void backward(Layer *layer, const Pass *pass, const Derivative *below) {
    ProductBackward product = layer_product_backward(layer, pass, below);
    pass->backend->conv_backward(pass->backend, layer->plan, &product);
}

const LayerKind conv_layer = {describe, prepare, forward, backward, .takes_derivative = true};
