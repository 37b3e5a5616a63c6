#include "model/parameter_tensors.h"

#include "nn/parameters.h"

// Counted as in the file's description, which leaves out the dropout that follows a layer.
static int place_in_description(const Layer *layer) {
    int place = 0;
    for (; layer->kind; layer = layer->below)
        place += !layer_is_implied(layer);
    return place;
}

static const char *tensor_name(Arena *arena, const Layer *layer, Role role, const char *prefix) {
    if (layer->kind != &dense_layer)
        return arena_format(arena, "%slayer%d_%s", prefix, place_in_description(layer),
                            parameter_role_name(role));
    int number = 0;
    for (const Layer *lower = layer; lower; lower = lower->below)
        number += lower->kind == &dense_layer;
    return role == ROLE_WEIGHTS ? arena_format(arena, "%sweights%d%d", prefix, number, number + 1)
                                : arena_format(arena, "%sbias%d", prefix, number + 1);
}

// A file stores columns, so a row-major matrix is its own transpose there. Vectors are rows.
static Tensor tensor_for(Arena *arena, const Layer *layer, Role role, const char *prefix) {
    const Parameter *weights = &layer->parameters[ROLE_WEIGHTS];
    Tensor tensor = {tensor_name(arena, layer, role, prefix), TENSOR_F32, .rows = 1,
                     .cols = layer->shape.channels};
    if (role == ROLE_WEIGHTS) {
        tensor.rows = weights->cols;
        tensor.cols = weights->rows;
    }
    return tensor;
}

typedef struct {
    const Network *network;
    const Parameter *parameter;
    const float *flat;
    Comm *copies; // NULL for the one parameter that all ranks have together
} ParameterRows;

static Error *fetch_rows(const void *context, Span rows, float *values) {
    const ParameterRows *source = context;
    const Parameter *parameter = source->parameter;
    if (!source->copies) {
        parameter_collect(source->network, parameter, source->flat, rows, values);
        return NULL;
    }
    for (int64_t done = 0; done < rows.count;) {
        int64_t row = rows.first + done, first = row % parameter->rows;
        Span own = {first, MIN(rows.count - done, parameter->rows - first)};
        parameter_collect_from(source->network, parameter, source->flat, source->copies,
                               (int)(row / parameter->rows), own,
                               values ? values + done * parameter->cols : NULL);
        done += own.count;
    }
    return NULL;
}

void parameter_add_source(Arena *arena, TensorList *list, const Network *network,
                          const Parameter *parameter, const float *flat, const char *prefix,
                          Comm *copies) {
    Tensor tensor = tensor_for(arena, parameter->layer, parameter->role, prefix);
    ParameterRows rows = {network, parameter, flat, copies};
    tensor.cols *= copies ? copies->size : 1;
    tensor.source =
        (TensorSource){fetch_rows, arena_copy(arena, &rows, sizeof rows), parameter->cols};
    ARENA_PUSH(arena, list->items, list->count, tensor);
}

typedef struct {
    const Archive *archive;
    const Tensor *tensor;
    int cols;
} TensorRows;

static Error *read_rows(const void *context, int first, int count, float *values) {
    const TensorRows *source = context;
    return archive_read(source->archive, source->tensor, (int64_t)first * source->cols,
                        (int64_t)count * source->cols, values);
}

StoredTensor tensor_as_stored(Arena *arena, const Archive *archive, const Tensor *tensor, int rows,
                              int cols) {
    TensorRows source = {archive, tensor, cols};
    return (StoredTensor){rows, cols, read_rows, arena_copy(arena, &source, sizeof source)};
}

Error *parameter_find_copies(Arena *arena, const Archive *archive, const Parameter *parameter,
                             const char *prefix, int copies, StoredTensor *result) {
    Tensor wanted = tensor_for(arena, parameter->layer, parameter->role, prefix);
    const Tensor *tensor = archive_find(archive, wanted.name);
    if (!tensor || tensor->rows != wanted.rows || tensor->cols != (int64_t)wanted.cols * copies)
        return error_new("%s has no matrix %s of %d x %d", archive->path, wanted.name, wanted.rows,
                         wanted.cols);
    *result = tensor_as_stored(arena, archive, tensor, parameter->rows * copies, parameter->cols);
    return NULL;
}

Error *parameter_find_tensor(Arena *arena, const Archive *archive, const Parameter *parameter,
                             const char *prefix, StoredTensor *result) {
    return parameter_find_copies(arena, archive, parameter, prefix, 1, result);
}

bool parameter_is_stored(const Archive *archive, const Parameter *parameter, const char *prefix) {
    SCOPED_ARENA(scratch);
    StoredTensor tensor;
    Error *missing = parameter_find_tensor(&scratch, archive, parameter, prefix, &tensor);
    bool is_stored = !missing;
    error_free(missing);
    return is_stored;
}

Tensor parameter_zero_bias(Arena *arena, const Layer *layer) {
    Tensor zeros = tensor_for(arena, layer, ROLE_BIAS, "");
    zeros.values = ARENA_NEW(arena, float, zeros.cols);
    return zeros;
}
