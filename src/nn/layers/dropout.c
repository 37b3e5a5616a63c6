// In training, zeroes a random share of the values and scales the rest up to keep their mean.
#include "nn/layer.h"

static Error *describe(Layer *layer) {
    layer->shape = layer->below->shape;
    return NULL;
}

static void apply(const Layer *layer, const Pass *pass, Matrix from, Matrix to) {
    Backend *backend = pass->backend;
    if (pass->training)
        backend->dropout(backend, pass_rows(pass, from), pass_rows(pass, to),
                         (float)layer->settings->dropout, layer->index);
    else
        backend->combine(backend, pass_rows(pass, to), 1, pass_rows(pass, from), 0, (Matrix){0});
}

static void forward(Layer *layer, const Pass *pass) {
    apply(layer, pass, layer->below->output, layer->output);
}

static void backward(Layer *layer, const Pass *pass, const Derivative *below) {
    (void)below;
    apply(layer, pass, layer->gradient, layer->below->gradient);
}

const LayerKind dropout_layer = {describe, .forward = forward, .backward = backward};
