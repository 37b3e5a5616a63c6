#include "nn/parameters.h"

enum {
    ALIGNMENT = 64,           // floats: 256 bytes, as cuBLASLt assumes
    SMALLEST_BUCKET = 1 << 18 // floats: below this, an exchange is mostly latency
};

// The flat buffers hold these in order, so that the gradients can end before those who need none.
typedef enum {
    GROUP_VECTORS,
    GROUP_WEIGHTS,
    GROUP_SPLIT,
    GROUP_DESCENDING,
    GROUP_MOMENTS,
    GROUP_FIXED
} Group;

static Group group_of(const Parameter *parameter, const NetworkBuild *build) {
    const Layer *layer = parameter->layer;
    if (!build->training || layer->settings->frozen)
        return GROUP_FIXED;
    if (!parameter->learns)
        return GROUP_MOMENTS;
    bool is_weights = parameter->role == ROLE_WEIGHTS;
    if (build->fused_descent && is_weights && layer->kind == &dense_layer &&
        (layer->is_split || build->team->size == 1))
        return GROUP_DESCENDING;
    return layer->is_split ? GROUP_SPLIT : is_weights ? GROUP_WEIGHTS : GROUP_VECTORS;
}

static Span held_columns(const Network *network, const Parameter *parameter) {
    if (parameter->layer->is_split)
        return span_share(parameter->cols, network->team->size, network->team->rank);
    return (Span){0, parameter->layer->is_elsewhere ? 0 : parameter->cols};
}

static void close_bucket(Arena *arena, Network *network, int parts, Bucket *open) {
    size_t size = network->value_count - open->offset;
    if (!size)
        return;
    open->size = (size_t)round_up((int64_t)size, (int64_t)ALIGNMENT * parts);
    ARENA_PUSH(arena, network->buckets, network->bucket_count, *open);
    network->value_count = open->offset + open->size;
    *open = (Bucket){.offset = network->value_count};
}

static void lay_out(Arena *arena, Network *network, const NetworkBuild *build) {
    int parts = build->bucket_parts ? build->bucket_parts : network->team->size;
    size_t ends[GROUP_FIXED + 1];
    Bucket open = {0};
    for (Group group = 0; group <= GROUP_FIXED; group++) {
        for (int i = 0; i < network->parameter_count; i++) {
            Parameter *parameter = network->parameters[i];
            parameter->held = held_columns(network, parameter);
            if (group_of(parameter, build) != group || !parameter->held.count)
                continue;
            int64_t rows = parameter->padded ? padded_size(parameter->rows) : parameter->rows;
            parameter->offset = network->value_count;
            parameter->size = (size_t)round_up(rows * parameter_stride(parameter), ALIGNMENT);
            network->value_count += parameter->size;
            if (!open.lowest_layer || parameter->layer->index < open.lowest_layer)
                open.lowest_layer = parameter->layer->index;
            if (group == GROUP_WEIGHTS && network->value_count - open.offset >= SMALLEST_BUCKET)
                close_bucket(arena, network, parts, &open);
        }
        if (group == GROUP_WEIGHTS)
            close_bucket(arena, network, parts, &open);
        ends[group] = network->value_count;
    }
    network->shared_count = ends[GROUP_WEIGHTS];
    network->gradient_count = ends[GROUP_SPLIT];
    network->learning_count = ends[GROUP_DESCENDING];
    network->changing_count = ends[GROUP_MOMENTS];
}

void parameters_allocate(Arena *arena, Network *network, const NetworkBuild *build) {
    Backend *backend = network->backend;
    lay_out(arena, network, build);
    network->values = backend->alloc_parameters(backend, MAX(network->value_count, ALIGNMENT));
    if (network->gradient_count)
        network->gradients = backend->alloc(backend, network->gradient_count * sizeof(float));
    for (int i = 0; i < network->parameter_count; i++) {
        Parameter *parameter = network->parameters[i];
        Layer *layer = &network->layers[parameter->layer->index];
        if (!parameter->held.count)
            continue;
        parameter->values = (Matrix){
            network->values + parameter->offset, parameter->rows, (int)parameter->held.count,
            parameter_stride(parameter),         ELEMENT_F32,     parameter->padded};
        if (parameter->offset < network->gradient_count)
            parameter->gradient = network->gradients + parameter->offset;
        if (group_of(parameter, build) == GROUP_DESCENDING)
            layer->descent = (float)layer->settings->rate_factor;
    }
}

Span bucket_shard(const Bucket *bucket, int parts, int part) {
    Span share = span_share((int64_t)bucket->size / ALIGNMENT, parts, part);
    return (Span){(int64_t)bucket->offset + share.first * ALIGNMENT, share.count * ALIGNMENT};
}

typedef struct {
    UpdateRange *items;
    int count;
} Ranges;

static void add_ranges(Arena *arena, Ranges *ranges, const Network *network, Span run) {
    for (int weights = 0; weights < 2; weights++) {
        for (int i = 0; i < network->parameter_count; i++) {
            const Parameter *parameter = network->parameters[i];
            size_t from = MAX((size_t)run.first, parameter->offset);
            size_t to = MIN((size_t)(run.first + run.count), parameter->offset + parameter->size);
            UpdateRange range = {from, to - from, (float)parameter->layer->settings->rate_factor,
                                 weights};
            if (from < to && (parameter->role == ROLE_WEIGHTS) == weights)
                ARENA_PUSH(arena, ranges->items, ranges->count, range);
        }
    }
}

Optimizer *parameters_optimizer(Arena *arena, const Network *network, const TrainSettings *train,
                                int parts, int part) {
    SCOPED_ARENA(scratch);
    Ranges ranges = {0};
    for (int i = 0; i < network->bucket_count; i++)
        add_ranges(&scratch, &ranges, network, bucket_shard(&network->buckets[i], parts, part));
    add_ranges(&scratch, &ranges, network,
               (Span){(int64_t)network->shared_count,
                      (int64_t)(network->gradient_count - network->shared_count)});
    return optimizer_new(arena, network->backend, train, ranges.items, ranges.count);
}

const char *parameter_role_name(Role role) {
    static const char *const names[ROLE_COUNT] = {"weights", "bias", "gain", "mean", "variance"};
    return names[role];
}
