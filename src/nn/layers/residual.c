// output = activation(input + the output of an earlier layer). The network adds this layer's
// gradient to the earlier one's when it gets there.
#include <string.h>

#include "nn/layer.h"

static Error *describe(Layer *layer) {
    const char *from = layer->settings->from;
    // A layer's own dropout carries its name, so the search from the top finds the dropped values.
    layer->source = layer->below;
    while (layer->source && strcmp(layer->source->name, from) != 0)
        layer->source = layer->source->below;
    if (!layer->source)
        return error_usage("from = %s names no earlier layer", from);
    Shape own = layer->shape = layer->below->shape, other = layer->source->shape;
    if (shape_size(own) != shape_size(other) ||
        (shape_places(own) > 1 && shape_places(other) > 1 && memcmp(&own, &other, sizeof own) != 0))
        return error_usage("it adds %s, which is %dx%dx%d, to %s, which is %dx%dx%d; the shapes "
                           "must be equal",
                           from, other.height, other.width, other.channels, layer->below->name,
                           own.height, own.width, own.channels);
    return NULL;
}

static void forward(Layer *layer, const Pass *pass) {
    Backend *backend = pass->backend;
    backend->combine(backend, pass_rows(pass, layer->output), 1,
                     pass_rows(pass, layer->below->output), 1,
                     pass_rows(pass, layer->source->output));
    if (layer->activation != ACTIVATION_LINEAR) {
        Epilogue epilogue = layer_epilogue(layer, pass);
        backend->activate(backend, pass_places(pass, layer, layer->output), &epilogue);
    }
}

static void backward(Layer *layer, const Pass *pass, const Derivative *below) {
    (void)below;
    pass->backend->combine(pass->backend, pass_rows(pass, layer->below->gradient), 1,
                           pass_rows(pass, layer->gradient), 0, (Matrix){0});
}

const LayerKind residual_layer = {describe, .forward = forward, .backward = backward};
