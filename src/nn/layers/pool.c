// The maximum or mean of each channel, over a sliding window or over all places.
#include "nn/layer.h"

static Error *describe(Layer *layer) {
    LayerType type = layer->settings->type;
    Shape input = layer->below->shape;
    if (type == LAYER_GLOBAL_MAX_POOL || type == LAYER_GLOBAL_AVERAGE_POOL) {
        layer->shape = (Shape){1, 1, input.channels};
        layer->sweep =
            (Sweep){input, layer->shape, {input.height, 1, 0, 1}, {input.width, 1, 0, 1}};
        return NULL;
    }
    TRY(layer_describe_sweep(layer, input.channels));
    Slide down = layer->sweep.down, across = layer->sweep.across;
    if (2 * down.padding > down.size || 2 * across.padding > across.size)
        return error_usage("a pool's padding may be at most half its size");
    return NULL;
}

static Pool pool_of(const Layer *layer, const Pass *pass) {
    return (Pool){layer_pool_kind(layer), layer->sweep, pass_rows(pass, layer->below->output),
                  pass_rows(pass, layer->output)};
}

static void forward(Layer *layer, const Pass *pass) {
    Pool pool = pool_of(layer, pass);
    pass->backend->pool_forward(pass->backend, &pool);
}

static void backward(Layer *layer, const Pass *pass, const Derivative *below) {
    (void)below;
    Pool pool = pool_of(layer, pass);
    pass->backend->pool_backward(pass->backend, &pool, pass_rows(pass, layer->gradient),
                                 pass_rows(pass, layer->below->gradient));
}

const LayerKind pool_layer = {describe, .forward = forward, .backward = backward};
