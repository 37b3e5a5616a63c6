// output = activation(input x weights + bias)
#include "nn/layer.h"

static Error *describe(Layer *layer) {
    layer->shape = (Shape){1, 1, layer->settings->units};
    layer_declare(layer, ROLE_WEIGHTS, shape_size(layer->below->shape), layer->shape.channels);
    layer->parameters[ROLE_WEIGHTS].padded = true;
    layer_declare_bias(layer);
    return NULL;
}

static void prepare(Arena *arena, Layer *layer, const Pass *largest) {
    (void)arena;
    DenseSpec spec = {.weights = layer->parameters[ROLE_WEIGHTS].values,
                      .max_rows = layer->is_split ? largest->bunch_rows : largest->rows,
                      .training = largest->training,
                      .loss = layer->loss};
    layer->plan = largest->backend->dense_plan(largest->backend, &spec);
}

static void forward(Layer *layer, const Pass *pass) {
    Epilogue epilogue = layer_epilogue(layer, pass);
    pass->backend->dense_forward(pass->backend, layer->plan, pass_rows(pass, layer->below->output),
                                 pass_rows(pass, layer->output), &epilogue);
}

static void backward(Layer *layer, const Pass *pass, const Derivative *below) {
    ProductBackward product = layer_product_backward(layer, pass, below);
    pass->backend->dense_backward(pass->backend, layer->plan, &product);
}

const LayerKind dense_layer = {
    describe, prepare, forward, backward, .takes_derivative = true, .reads_vectors = true};
