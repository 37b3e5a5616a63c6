// Kaldi's binary nnet1 models, which take raw frames, and the class counts that go with them.
#include "config/config.h"
#include "math/norm.h"
#include "model/export/export.h"

static void put_integer(FILE *stream, int32_t value) {
    fputc(sizeof value, stream);
    fwrite(&value, sizeof value, 1, stream);
}

static void put_vector(FILE *stream, const float *values, int count) {
    fputs("FV ", stream);
    put_integer(stream, count);
    fwrite(values, sizeof(float), (size_t)count, stream);
}

static void begin_component(FILE *stream, const char *name, int outputs, int inputs) {
    fprintf(stream, "<%s> ", name);
    put_integer(stream, outputs);
    put_integer(stream, inputs);
}

static void end_component(FILE *stream) {
    fputs("<!EndOfComponent> ", stream);
}

static void put_function(FILE *stream, const char *name, int size) {
    begin_component(stream, name, size, size);
    end_component(stream);
}

// An AddShift or Rescale, with a rate of 0 so that Kaldi's training leaves it as it is.
static void put_fixed(FILE *stream, const char *name, const float *values, int count, int times) {
    SCOPED_ARENA(scratch);
    begin_component(stream, name, count * times, count * times);
    fputs("<LearnRateCoef> ", stream);
    put_integer(stream, 0); // the same bytes as 0.0f
    put_vector(stream, export_repeat(&scratch, values, count, times), count * times);
    end_component(stream);
}

static void put_standardizing(FILE *stream, const float *mean, const float *scale, int count,
                              int times) {
    SCOPED_ARENA(scratch);
    float *shift = ARENA_NEW(&scratch, float, count);
    for (int i = 0; i < count; i++)
        shift[i] = -mean[i];
    put_fixed(stream, "AddShift", shift, count, times);
    put_fixed(stream, "Rescale", scale, count, times);
}

static void put_splice(FILE *stream, const Model *model) {
    begin_component(stream, "Splice", model->width * model->context, model->width);
    put_integer(stream, model->context);
    for (int32_t offset = -window_before(model->context); offset <= window_after(model->context);
         offset++)
        fwrite(&offset, sizeof offset, 1, stream);
    end_component(stream);
}

static Error *put_dense(const Export *export, const Layer *layer, FILE *stream) {
    SCOPED_ARENA(scratch);
    size_t inputs = (size_t)shape_size(layer->below->shape), units = (size_t)layer->shape.channels;
    float *weights, *bias, *unit_weights = ARENA_NEW(&scratch, float, inputs);
    TRY(export_values(&scratch, export, layer, ROLE_WEIGHTS, &weights));
    TRY(export_values(&scratch, export, layer, ROLE_BIAS, &bias));
    begin_component(stream, "AffineTransform", (int)units, (int)inputs);
    fputs("FM ", stream);
    put_integer(stream, (int)units);
    put_integer(stream, (int)inputs);
    for (size_t unit = 0; unit < units; unit++) {
        for (size_t input = 0; input < inputs; input++)
            unit_weights[input] = weights[input * units + unit];
        fwrite(unit_weights, sizeof(float), inputs, stream);
    }
    put_vector(stream, bias, (int)units);
    end_component(stream);
    return NULL;
}

static Error *put_batch_norm(const Export *export, const Layer *layer, FILE *stream) {
    SCOPED_ARENA(scratch);
    int channels = layer->shape.channels, places = shape_places(layer->shape);
    float *values[ROLE_COUNT];
    for (Role role = ROLE_BIAS; role < ROLE_COUNT; role++)
        TRY(export_values(&scratch, export, layer, role, &values[role]));
    for (int i = 0; i < channels; i++)
        values[ROLE_GAIN][i] *= norm_scale(values[ROLE_VARIANCE][i]);
    put_standardizing(stream, values[ROLE_MEAN], values[ROLE_GAIN], channels, places);
    put_fixed(stream, "AddShift", values[ROLE_BIAS], channels, places);
    return NULL;
}

static void put_rectifier(FILE *stream, float slope, int size) {
    SCOPED_ARENA(scratch);
    begin_component(stream, "ParametricRelu", size, size);
    put_vector(stream, export_repeat(&scratch, &(float){1}, 1, size), size);
    put_vector(stream, export_repeat(&scratch, &slope, 1, size), size);
    end_component(stream);
}

static Error *cannot_express(const Layer *layer, const char *what) {
    return error_new("layer %s uses %s, which dnntrain cannot write as Kaldi's nnet1; export to "
                     ".onnx, or give the decoder the ark of predict --log-likelihoods",
                     layer->name, what);
}

static Error *put_layer(const Export *export, const Layer *layer, FILE *stream) {
    if (layer->kind == &dense_layer)
        TRY(put_dense(export, layer, stream));
    else if (layer->kind == &batch_norm_layer)
        TRY(put_batch_norm(export, layer, stream));
    else if (layer->kind != &dropout_layer)
        return cannot_express(layer, config_layer_type_name(layer->settings->type));
    Activation activation = layer->activation;
    int size = shape_size(layer->shape);
    if (activation == ACTIVATION_SIGMOID || activation == ACTIVATION_TANH)
        put_function(stream, activation == ACTIVATION_TANH ? "Tanh" : "Sigmoid", size);
    else if (activation == ACTIVATION_RELU || activation == ACTIVATION_LEAKY_RELU)
        put_rectifier(stream, activation == ACTIVATION_RELU ? 0 : LEAKY_RELU_SLOPE, size);
    else if (activation != ACTIVATION_LINEAR)
        return cannot_express(layer, config_activation_name(activation));
    return NULL;
}

static void put_output(FILE *stream, const Model *model) {
    SCOPED_ARENA(scratch);
    int outputs = model->net.outputs;
    if (!loss_is_regression(model->net.loss)) {
        put_function(stream, model->net.loss == LOSS_CROSS_ENTROPY ? "Softmax" : "Sigmoid",
                     outputs);
        return;
    }
    float *deviation = ARENA_NEW(&scratch, float, outputs);
    for (int i = 0; i < outputs; i++)
        deviation[i] = 1 / model->target_scale[i];
    put_fixed(stream, "Rescale", deviation, outputs, 1);
    put_fixed(stream, "AddShift", model->target_mean, outputs, 1);
}

Error *export_nnet1(const Export *export, FILE *stream) {
    const Model *model = export->model;
    fprintf(stream, "%cB<Nnet> ", '\0');
    if (model->context > 1)
        put_splice(stream, model);
    put_standardizing(stream, model->mean, model->scale, model->width, model->context);
    for (const Layer *layer = export->network->layers->above; layer; layer = layer->above)
        TRY(put_layer(export, layer, stream));
    put_output(stream, model);
    fputs("</Nnet> ", stream);
    return NULL;
}

Error *export_counts(const Export *export, FILE *stream) {
    SCOPED_ARENA(scratch);
    const float *log_priors = model_log_priors(&scratch, export->model);
    fputs(" [", stream);
    for (int i = 0; i < export->model->net.outputs; i++)
        fprintf(stream, " %.9g", exp((double)log_priors[i]));
    fputs(" ]\n", stream);
    return NULL;
}
