// Turns settings into layers with shapes and parameter sizes.
#include <limits.h>

#include "nn/network.h"

static const LayerKind *const KINDS[LAYER_TYPE_COUNT] = {
    [LAYER_DENSE] = &dense_layer,           [LAYER_CONV] = &conv_layer,
    [LAYER_MAX_POOL] = &pool_layer,         [LAYER_AVERAGE_POOL] = &pool_layer,
    [LAYER_GLOBAL_MAX_POOL] = &pool_layer,  [LAYER_GLOBAL_AVERAGE_POOL] = &pool_layer,
    [LAYER_BATCH_NORM] = &batch_norm_layer, [LAYER_LAYER_NORM] = &layer_norm_layer,
    [LAYER_DROPOUT] = &dropout_layer,       [LAYER_RESIDUAL] = &residual_layer,
};

static const double MOST_LAYER_OUTPUTS = 1 << 28, MOST_LAYER_WEIGHTS = 2e9;

static void add_layer(Network *network, const LayerKind *kind, const LayerSettings *settings,
                      Activation activation) {
    Layer *layer = &network->layers[network->layer_count], *below = layer - 1;
    *layer = (Layer){kind,
                     settings,
                     settings->name,
                     network->layer_count++,
                     below,
                     .activation = activation,
                     .loss = network->loss.kind};
    below->above = layer;
}

static Error *check_size(const Layer *layer) {
    Shape shape = layer->shape;
    const Parameter *weights = &layer->parameters[ROLE_WEIGHTS];
    double outputs = (double)shape.height * shape.width * shape.channels;
    double weight_count = ((double)weights->rows + MATRIX_PADDING) * weights->cols;
    if (outputs > MOST_LAYER_OUTPUTS)
        return error_usage("it would have %.3g values a sample, and the limit is %.3g", outputs,
                           MOST_LAYER_OUTPUTS);
    if (weight_count > MOST_LAYER_WEIGHTS)
        return error_usage("it would have %.3g weights, and the limit for one layer is %.3g",
                           weight_count, MOST_LAYER_WEIGHTS);
    return NULL;
}

static Error *describe_layer(Arena *arena, Network *network, Layer *layer) {
    TRY(layer->kind->describe(layer));
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (layer->parameters[role].rows)
            ARENA_PUSH(arena, network->parameters, network->parameter_count,
                       &layer->parameters[role]);
    return check_size(layer);
}

Error *network_describe(Arena *arena, const NetSettings *settings, const InputSpec *input,
                        Network **result) {
    Network *network = *result = ARENA_NEW(arena, Network, 1);
    network->input = *input;
    network->loss =
        (LossRule){settings->loss, (float)settings->label_smoothing, (float)settings->huber_delta};
    network->layers = ARENA_NEW(arena, Layer, 2 * settings->layer_count + 1);
    network->layers[network->layer_count++] = (Layer){.name = "input", .shape = input->shape};
    TRY(error_wrap(check_size(network->layers), "the input"));

    LayerSettings *layers =
        arena_copy(arena, settings->layers, settings->layer_count * sizeof *layers);
    layers[settings->layer_count - 1].units = settings->outputs;
    for (int i = 0; i < settings->layer_count; i++) {
        add_layer(network, KINDS[layers[i].type], &layers[i], layers[i].activation);
        if (layers[i].dropout > 0 && layers[i].type != LAYER_DROPOUT)
            add_layer(network, &dropout_layer, &layers[i], ACTIVATION_LINEAR);
    }
    for (Layer *layer = network->layers->above; layer; layer = layer->above)
        TRY(error_wrap(describe_layer(arena, network, layer), "%s: layer %s",
                       layer->settings->place, layer->name));
    return NULL;
}

int64_t layer_parameter_count(const Layer *layer) {
    int64_t count = 0;
    for (Role role = 0; role < ROLE_MEAN; role++)
        count += (int64_t)layer->parameters[role].rows * layer->parameters[role].cols;
    return count;
}
