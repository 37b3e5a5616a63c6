// output = activation(gain * (input - mean) / deviation + bias). Batch norm takes the moments of
// each channel over the whole bunch, on all ranks; layer norm takes those of each place's channels.
#include "nn/layer.h"

static Error *describe_layer_norm(Layer *layer) {
    layer->shape = layer->below->shape;
    layer_declare(layer, ROLE_GAIN, 1, layer->shape.channels);
    layer_declare(layer, ROLE_BIAS, 1, layer->shape.channels);
    return NULL;
}

static Error *describe_batch_norm(Layer *layer) {
    TRY(describe_layer_norm(layer));
    layer_declare(layer, ROLE_MEAN, 1, layer->shape.channels);
    layer_declare(layer, ROLE_VARIANCE, 1, layer->shape.channels);
    return NULL;
}

static void prepare(Arena *arena, Layer *layer, const Pass *largest) {
    Backend *backend = largest->backend;
    bool by_channel = layer->kind == &batch_norm_layer;
    size_t channels = (size_t)layer->shape.channels;
    size_t moments = by_channel ? channels : (size_t)largest->rows * shape_places(layer->shape);
    Norm *norm = layer->state = ARENA_NEW(arena, Norm, 1);
    norm->gain = layer_values(layer, ROLE_GAIN);
    norm->mean = backend->alloc(backend, moments * sizeof(float));
    norm->scale = backend->alloc(backend, moments * sizeof(float));
    norm->running_mean = layer_values(layer, ROLE_MEAN);
    norm->running_variance = layer_values(layer, ROLE_VARIANCE);
    norm->sums = by_channel ? backend->alloc(backend, 2 * channels * sizeof(double)) : NULL;
    norm->places = shape_places(layer->shape);
}

static Norm norm_of(const Layer *layer, const Pass *pass) {
    Norm norm = *(Norm *)layer->state;
    norm.input = pass_places(pass, layer, layer->below->output);
    norm.output = pass_places(pass, layer, layer->output);
    if (!pass->training || layer->settings->frozen)
        norm.sums = NULL;
    if (layer->kind == &layer_norm_layer) {
        norm.mean += (size_t)pass->first * norm.places;
        norm.scale += (size_t)pass->first * norm.places;
    }
    return norm;
}

static NormBackward gradients_of(const Layer *layer, const Pass *pass) {
    return (NormBackward){pass_places(pass, layer, layer->gradient),
                          pass_places(pass, layer, pass_input_gradient(pass, layer)),
                          pass_gradient(pass, layer, ROLE_GAIN)};
}

static void sum_over_ranks(const Norm *norm, const Pass *pass) {
    team_all_reduce(pass->team, norm->sums, 2 * (size_t)norm->input.cols, ELEMENT_F64);
    team_join(pass->team);
}

static void forward_batch_norm(Layer *layer, const Pass *pass) {
    Norm norm = norm_of(layer, pass);
    Epilogue epilogue = layer_epilogue(layer, pass);
    if (norm.sums) {
        pass->backend->batch_norm_sums(pass->backend, &norm);
        sum_over_ranks(&norm, pass);
    }
    pass->backend->batch_norm_forward(pass->backend, &norm, &epilogue);
}

static void backward_batch_norm(Layer *layer, const Pass *pass, const Derivative *below) {
    (void)below;
    Norm norm = norm_of(layer, pass);
    NormBackward gradients = gradients_of(layer, pass);
    if (norm.sums)
        pass->backend->batch_norm_gradient_sums(pass->backend, &norm, &gradients);
    if (!gradients.input_gradient.data)
        return;
    if (norm.sums)
        sum_over_ranks(&norm, pass);
    pass->backend->batch_norm_backward(pass->backend, &norm, &gradients);
}

static void forward_layer_norm(Layer *layer, const Pass *pass) {
    Norm norm = norm_of(layer, pass);
    Epilogue epilogue = layer_epilogue(layer, pass);
    pass->backend->layer_norm_forward(pass->backend, &norm, &epilogue);
}

static void backward_layer_norm(Layer *layer, const Pass *pass, const Derivative *below) {
    (void)below;
    Norm norm = norm_of(layer, pass);
    NormBackward gradients = gradients_of(layer, pass);
    pass->backend->layer_norm_backward(pass->backend, &norm, &gradients);
}

const LayerKind batch_norm_layer = {describe_batch_norm, prepare, .forward = forward_batch_norm,
                                    .backward = backward_batch_norm};
const LayerKind layer_norm_layer = {describe_layer_norm, prepare, .forward = forward_layer_norm,
                                    .backward = backward_layer_norm};
