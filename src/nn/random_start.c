#include "nn/random_start.h"

#include "nn/parameter_rows.h"

typedef struct {
    uint64_t key;
    int cols;
    float range;         // values are uniform in -range to range
    double *output_sums; // of the weights into each output
    bool outputs_are_rows;
} RandomWeights;

static Error *random_rows(const void *context, int first, int count, float *values) {
    const RandomWeights *weights = context;
    for (int row = first; row < first + count; row++, values += weights->cols) {
        uint64_t key = random_key(weights->key, (uint64_t)row);
        for (int col = 0; col < weights->cols; col++)
            values[col] = weights->range * (2 * random_uniform(key, (uint32_t)col) - 1);
        for (int col = 0; col < weights->cols; col++)
            weights->output_sums[weights->outputs_are_rows ? row : col] += values[col];
    }
    return NULL;
}

typedef struct {
    int cols;
    float constant;
    const double *sums; // may be NULL
    double factor;
} StartVector;

static Error *vector_row(const void *context, int first, int count, float *values) {
    const StartVector *vector = context;
    (void)first, (void)count;
    for (int col = 0; col < vector->cols; col++)
        values[col] = vector->sums ? (float)(vector->factor * vector->sums[col]) : vector->constant;
    return NULL;
}

static Activation activation_feeding(const Layer *layer) {
    do
        layer = layer->below;
    while (layer->kind == &dropout_layer || layer->kind == &pool_layer);
    return layer->activation;
}

// Glorot's range keeps the variance of signals and gradients in balance. A sigmoid's slope is a
// quarter, so the layer that it feeds gets four times that range. The ReLU family passes half of
// the variance.
static double weight_range(const Layer *layer, double inputs, double outputs) {
    double glorot = sqrt(6 / (inputs + outputs));
    if (activation_feeding(layer) == ACTIVATION_SIGMOID)
        return 4 * glorot;
    bool keeps_variance =
        layer->activation == ACTIVATION_LINEAR || layer->activation == ACTIVATION_TANH;
    return keeps_variance ? glorot : sqrt(2) * glorot;
}

Error *layer_randomize(const Network *network, const Layer *layer, uint64_t seed) {
    SCOPED_ARENA(scratch);
    const Parameter *weights = &layer->parameters[ROLE_WEIGHTS];
    double *sums = NULL;
    if (weights->rows) {
        double count = (double)weights->rows * weights->cols;
        int input_channels =
            layer->kind == &conv_layer ? layer->sweep.input.channels : weights->rows;
        RandomWeights random = {
            .key = random_key(random_key(seed, RANDOM_WEIGHTS), (uint64_t)layer->index),
            .cols = weights->cols,
            .range =
                (float)weight_range(layer, count / layer->shape.channels, count / input_channels),
            .output_sums = sums = ARENA_NEW(&scratch, double, layer->shape.channels),
            .outputs_are_rows = layer->kind == &conv_layer};
        TRY(parameter_upload(network, weights, network->values, random_rows, &random));
    }
    for (Role role = ROLE_BIAS; role < ROLE_COUNT; role++) {
        const Parameter *parameter = &layer->parameters[role];
        if (!parameter->rows)
            continue;
        StartVector vector = {parameter->cols,
                              .constant = role == ROLE_GAIN || role == ROLE_VARIANCE};
        // The bias cancels the mean of the inputs, or a deep stack of sigmoids would saturate.
        Activation feeding = activation_feeding(layer);
        if (role == ROLE_BIAS && activation_value(feeding, 0) != 0) {
            vector.sums = sums;
            vector.factor = -activation_value(feeding, 0);
        }
        TRY(parameter_upload(network, parameter, network->values, vector_row, &vector));
    }
    return NULL;
}
