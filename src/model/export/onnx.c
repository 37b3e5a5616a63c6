// ONNX: a graph from rows of raw values to what `predict` writes.
#include "math/norm.h"
#include "model/export/onnx_graph.h"
#include "nn/parameters.h"

// The output of a layer. It changes its form only when a layer needs the other.
typedef struct {
    const char *name;
    bool is_planes; // batch x channels x height x width; otherwise a row a sample, as in dnntrain
} Value;

typedef struct {
    Graph graph;
    const Export *export;
    Value *values;                      // of each layer
    const char *parameters[ROLE_COUNT]; // of the layer at hand; NULL for those that it lacks
} Builder;

static const char *transposed(Graph *graph, const char *input, TorchShape order) {
    const char *output = graph_apply(graph, "Transpose", input);
    graph_set_integers(graph, "perm", order);
    return output;
}

static const char *as_rows(Builder *builder, const Layer *layer) {
    Graph *graph = &builder->graph;
    Value value = builder->values[layer->index];
    if (!value.is_planes)
        return value.name;
    if (shape_places(layer->shape) > 1 && layer->shape.channels > 1)
        value.name = transposed(graph, value.name, (TorchShape){4, {0, 2, 3, 1}});
    return graph_apply(graph, "Flatten", value.name);
}

static const char *as_planes(Builder *builder, const Layer *layer, Shape shape) {
    Graph *graph = &builder->graph;
    Value value = builder->values[layer->index];
    if (value.is_planes && layer->shape.channels == shape.channels)
        return value.name;
    const char *rows = as_rows(builder, layer);
    if (shape_places(shape) == 1 || shape.channels == 1)
        return graph_reshape(graph, rows,
                             (TorchShape){4, {0, shape.channels, shape.height, shape.width}});
    const char *places =
        graph_reshape(graph, rows, (TorchShape){4, {0, shape.height, shape.width, shape.channels}});
    return transposed(graph, places, (TorchShape){4, {0, 3, 1, 2}});
}

static const char *planes_below(Builder *builder, const Layer *layer) {
    return as_planes(builder, layer->below, layer->below->shape);
}

static Value add_dense(Builder *builder, const Layer *layer) {
    return (Value){graph_apply(&builder->graph, "Gemm", as_rows(builder, layer->below),
                               builder->parameters[ROLE_WEIGHTS], builder->parameters[ROLE_BIAS]),
                   false};
}

static void set_sweep(Graph *graph, Sweep sweep) {
    Slide down = sweep.down, across = sweep.across;
    graph_set_integers(graph, "kernel_shape", (TorchShape){2, {down.size, across.size}});
    graph_set_integers(graph, "strides", (TorchShape){2, {down.stride, across.stride}});
    graph_set_integers(
        graph, "pads",
        (TorchShape){4, {down.padding, across.padding, down.padding, across.padding}});
    if (down.dilation > 1 || across.dilation > 1)
        graph_set_integers(graph, "dilations", (TorchShape){2, {down.dilation, across.dilation}});
}

static Value add_conv(Builder *builder, const Layer *layer) {
    const char *output =
        graph_apply(&builder->graph, "Conv", planes_below(builder, layer),
                    builder->parameters[ROLE_WEIGHTS], builder->parameters[ROLE_BIAS]);
    set_sweep(&builder->graph, layer->sweep);
    return (Value){output, true};
}

// A global pool's sweep has a window as large as its input.
static Value add_pool(Builder *builder, const Layer *layer) {
    bool is_max = layer_pool_kind(layer) == POOL_MAX;
    const char *output = graph_apply(&builder->graph, is_max ? "MaxPool" : "AveragePool",
                                     planes_below(builder, layer));
    set_sweep(&builder->graph, layer->sweep);
    return (Value){output, true};
}

static Value add_batch_norm(Builder *builder, const Layer *layer) {
    const char **parameters = builder->parameters;
    bool is_planes = shape_places(layer->shape) > 1;
    const char *input = is_planes ? planes_below(builder, layer) : as_rows(builder, layer->below);
    const char *output =
        graph_apply(&builder->graph, "BatchNormalization", input, parameters[ROLE_GAIN],
                    parameters[ROLE_BIAS], parameters[ROLE_MEAN], parameters[ROLE_VARIANCE]);
    graph_set_number(&builder->graph, "epsilon", NORM_EPSILON);
    return (Value){output, is_planes};
}

static Value add_layer_norm(Builder *builder, const Layer *layer) {
    Graph *graph = &builder->graph;
    int places = shape_places(layer->shape);
    const char *input = as_rows(builder, layer->below);
    if (places > 1)
        input = graph_reshape(graph, input, (TorchShape){3, {0, places, layer->shape.channels}});
    const char *output =
        graph_apply(graph, "LayerNormalization", input, builder->parameters[ROLE_GAIN],
                    builder->parameters[ROLE_BIAS]);
    graph_set_number(graph, "epsilon", NORM_EPSILON);
    return (Value){places > 1 ? graph_apply(graph, "Flatten", output) : output, false};
}

static Value pass_on(Builder *builder, const Layer *layer) {
    return builder->values[layer->below->index];
}

static Value add_residual(Builder *builder, const Layer *layer) {
    Value own = pass_on(builder, layer);
    const char *other = own.is_planes ? as_planes(builder, layer->source, layer->shape)
                                      : as_rows(builder, layer->source);
    return (Value){graph_apply(&builder->graph, "Add", own.name, other), own.is_planes};
}

static const struct {
    const LayerKind *kind;
    Value (*add)(Builder *builder, const Layer *layer);
} KINDS[] = {
    {&dense_layer, add_dense},
    {&conv_layer, add_conv},
    {&pool_layer, add_pool},
    {&batch_norm_layer, add_batch_norm},
    {&layer_norm_layer, add_layer_norm},
    {&dropout_layer, pass_on},
    {&residual_layer, add_residual},
};

// In the steps that runtimes recognise and fuse.
static const char *add_gelu(Graph *graph, const char *input) {
    const char *value = graph_apply(graph, "Div", input, graph_number(graph, (float)M_SQRT2));
    value = graph_apply(graph, "Erf", value);
    value = graph_apply(graph, "Add", value, graph_number(graph, 1));
    value = graph_apply(graph, "Mul", input, value);
    return graph_apply(graph, "Mul", value, graph_number(graph, 0.5f));
}

static const char *add_activation(Graph *graph, Activation activation, const char *input) {
    switch (activation) {
    case ACTIVATION_SIGMOID:
        return graph_apply(graph, "Sigmoid", input);
    case ACTIVATION_TANH:
        return graph_apply(graph, "Tanh", input);
    case ACTIVATION_RELU:
        return graph_apply(graph, "Relu", input);
    case ACTIVATION_LEAKY_RELU: {
        const char *output = graph_apply(graph, "LeakyRelu", input);
        graph_set_number(graph, "alpha", LEAKY_RELU_SLOPE);
        return output;
    }
    case ACTIVATION_GELU:
        return add_gelu(graph, input);
    case ACTIVATION_SILU:
        return graph_apply(graph, "Mul", input, graph_apply(graph, "Sigmoid", input));
    case ACTIVATION_SOFTPLUS:
        return graph_apply(graph, "Softplus", input);
    case ACTIVATION_LINEAR:
    case ACTIVATION_COUNT: // with no default, the compiler reports one that is missing here
        break;
    }
    return input;
}

static Error *add_parameter(Builder *builder, const Parameter *parameter) {
    SCOPED_ARENA(scratch);
    const Layer *layer = parameter->layer;
    Arena *arena = builder->graph.arena;
    Sweep sweep = layer->sweep;
    bool is_filters = layer->kind == &conv_layer && parameter->role == ROLE_WEIGHTS;
    TorchShape shape = parameter->role == ROLE_WEIGHTS
                           ? (TorchShape){2, {parameter->rows, parameter->cols}}
                           : torch_shape(parameter);
    float *values;
    TRY(export_values(is_filters ? &scratch : arena, builder->export, layer, parameter->role,
                      &values));
    if (is_filters) {
        const float *rows = values;
        shape = (TorchShape){
            4, {parameter->rows, sweep.input.channels, sweep.down.size, sweep.across.size}};
        values = ARENA_NEW(arena, float, torch_size(shape));
        torch_from_rows(parameter, rows, values);
    }
    builder->parameters[parameter->role] =
        graph_floats(&builder->graph, parameter_role_name(parameter->role), shape, values);
    return NULL;
}

static Error *add_layer(Builder *builder, const Layer *layer) {
    builder->graph.scope = layer->name;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        builder->parameters[role] = NULL;
        if (layer->parameters[role].rows)
            TRY(add_parameter(builder, &layer->parameters[role]));
    }
    for (int i = 0; i < COUNT_OF(KINDS); i++) {
        if (KINDS[i].kind != layer->kind)
            continue;
        Value value = KINDS[i].add(builder, layer);
        value.name = add_activation(&builder->graph, layer->activation, value.name);
        builder->values[layer->index] = value;
        return NULL;
    }
    return error_new("layer %s has no form in ONNX", layer->name);
}

static const char *for_each_frame(Graph *graph, const Model *model, const char *name,
                                  const float *values) {
    return graph_floats(graph, name, (TorchShape){1, {shape_size(model->shape)}},
                        export_repeat(graph->arena, values, model->width, model->context));
}

static Value add_input(Graph *graph, const Model *model) {
    const char *value = graph_apply(graph, "IsNaN", GRAPH_INPUT);
    value = graph_apply(graph, "Where", value, for_each_frame(graph, model, "fill", model->fill),
                        GRAPH_INPUT);
    value = graph_apply(graph, "Sub", value, for_each_frame(graph, model, "mean", model->mean));
    value = graph_apply(graph, "Mul", value, for_each_frame(graph, model, "scale", model->scale));
    return (Value){value, false};
}

static void add_output(Graph *graph, const Export *export, const char *value) {
    const Model *model = export->model;
    TorchShape shape = {1, {model->net.outputs}};
    if (export->log_likelihoods) {
        value = graph_apply(graph, "LogSoftmax", value);
        graph_apply(
            graph, "Sub", value,
            graph_floats(graph, "log_priors", shape, model_log_priors(graph->arena, model)));
    } else if (loss_is_regression(model->net.loss)) {
        value = graph_apply(graph, "Div", value,
                            graph_floats(graph, "target_scale", shape, model->target_scale));
        graph_apply(graph, "Add", value,
                    graph_floats(graph, "target_mean", shape, model->target_mean));
    } else {
        graph_apply(graph, model->net.loss == LOSS_CROSS_ENTROPY ? "Softmax" : "Sigmoid", value);
    }
}

Error *export_onnx(const Export *export, FILE *stream) {
    SCOPED_ARENA(scratch);
    const Network *network = export->network;
    double values = 3.0 * shape_size(export->model->shape);
    for (int i = 1; i < network->layer_count; i++)
        values += (double)layer_parameter_count(&network->layers[i]);
    TRY(graph_check_size(values * sizeof(float)));
    Builder builder = {graph_new(&scratch), export,
                       .values = ARENA_NEW(&scratch, Value, network->layer_count)};
    builder.values[0] = add_input(&builder.graph, export->model);
    for (int i = 1; i < network->layer_count; i++)
        TRY(add_layer(&builder, &network->layers[i]));
    add_output(&builder.graph, export, builder.values[network->layer_count - 1].name);
    return graph_write(&builder.graph, export->model, stream);
}
