#include "model/torch/layout.h"

#include <inttypes.h>

// The inputs of one unit or filter: here channels vary fastest, and there places do.
typedef struct {
    int64_t channels, places;
    bool is_transposed; // here a row is an input, and there a unit
} Order;

const char *torch_role_name(Role role) {
    static const char *const names[ROLE_COUNT] = {"weight", "bias", "weight", "running_mean",
                                                  "running_var"};
    return names[role];
}

TorchShape torch_shape(const Parameter *parameter) {
    Sweep sweep = parameter->layer->sweep;
    if (parameter->role != ROLE_WEIGHTS)
        return (TorchShape){1, {parameter->cols}};
    if (parameter->layer->kind == &dense_layer)
        return (TorchShape){2, {parameter->cols, parameter->rows}};
    const Layer *input = parameter->layer;
    while (input->below)
        input = input->below;
    if (input->shape.height == 1 && sweep.down.size == 1 && sweep.output.height == 1)
        return (TorchShape){3, {parameter->rows, sweep.input.channels, sweep.across.size}};
    return (TorchShape){
        4, {parameter->rows, sweep.input.channels, sweep.down.size, sweep.across.size}};
}

int64_t torch_size(TorchShape shape) {
    int64_t size = 1;
    for (int i = 0; i < shape.count; i++)
        size *= shape.sizes[i];
    return size;
}

const char *torch_shape_text(Arena *arena, TorchShape shape) {
    TextList sizes = {0};
    for (int i = 0; i < shape.count; i++)
        ARENA_PUSH(arena, sizes.items, sizes.count,
                   arena_format(arena, "%" PRId64, shape.sizes[i]));
    return arena_format(arena, "[%s]", text_join(arena, sizes, ", "));
}

// Only a window of frames that no layer has needed channels first is flattened frame by frame.
static bool has_channels_first(const Layer *layer) {
    while (layer->kind == &dropout_layer || layer->kind == &layer_norm_layer ||
           layer->kind == &residual_layer)
        layer = layer->below;
    return layer->kind || layer->shape.height > 1;
}

static Order order_of(const Parameter *parameter) {
    const Layer *layer = parameter->layer;
    if (parameter->role != ROLE_WEIGHTS)
        return (Order){1, parameter->cols, false};
    bool is_dense = layer->kind == &dense_layer;
    int channels = !is_dense || has_channels_first(layer->below) ? layer->below->shape.channels : 1;
    return (Order){channels, (is_dense ? parameter->rows : parameter->cols) / channels, is_dense};
}

static int64_t place_in_tensor(Order order, int64_t row, int64_t col) {
    int64_t unit = order.is_transposed ? col : row, input = order.is_transposed ? row : col;
    return (unit * order.channels + input % order.channels) * order.places + input / order.channels;
}

void torch_from_rows(const Parameter *parameter, const float *rows, float *tensor) {
    Order order = order_of(parameter);
    for (int64_t row = 0; row < parameter->rows; row++)
        for (int64_t col = 0; col < parameter->cols; col++)
            tensor[place_in_tensor(order, row, col)] = *rows++;
}

void torch_to_rows(const Parameter *parameter, const float *tensor, Span span, float *rows) {
    Order order = order_of(parameter);
    for (int64_t row = span.first; row < span.first + span.count; row++)
        for (int64_t col = 0; col < parameter->cols; col++)
            *rows++ = tensor[place_in_tensor(order, row, col)];
}
