// Gives a described network its memory and plans on a device.
#include <limits.h>

#include "nn/bridge.h"
#include "nn/network.h"
#include "nn/parameters.h"
#include "nn/split.h"

// A layer with no `rank` stays with the one below it. One with fewer units than ranks is not split.
static void spread_layers(Network *network, const NetworkBuild *build) {
    for (Layer *layer = network->layers->above; layer; layer = layer->above) {
        if (build->stages) {
            int rank = layer->settings->rank;
            layer->holder = rank < 0 ? layer->below->holder : rank;
            layer->is_elsewhere = layer->holder != build->stages->rank;
        } else {
            layer->is_split = layer->kind == &dense_layer &&
                              layer->settings->split == SPLIT_UNITS &&
                              layer->shape.channels >= build->team->size;
        }
    }
}

// Whether it is here, or crosses a bridge to or from a layer that is.
static bool is_seen_here(const Layer *layer) {
    for (const Layer *later = layer->above; later; later = later->above)
        if (!later->is_elsewhere && (later->below == layer || later->source == layer))
            return true;
    return !layer->is_elsewhere || (layer->source && !layer->source->is_elsewhere);
}

// Only vectors are padded, and only where no operation takes them for images.
static bool is_padded(const Layer *layer) {
    const Layer *above = layer->above;
    if (!layer->kind)
        return above->kind->reads_vectors;
    bool reader_allows = !above || !above->sweep.down.size;
    return shape_places(layer->shape) == 1 && !layer->sweep.down.size && reader_allows;
}

static Matrix activations_new(const Network *network, const Layer *layer) {
    Backend *backend = network->backend;
    return matrix_new(backend, network->max_rows, shape_size(layer->shape), backend->storage,
                      is_padded(layer));
}

static Error *build_layers(Arena *arena, Network *network, const NetworkBuild *build) {
    Pass largest = network_pass(network, network->max_rows, build->training);
    largest.bunch_rows = network->max_rows * network->team->size;
    bool needs_gradient = false;
    for (Layer *layer = network->layers; layer; layer = layer->above) {
        if ((double)network->max_rows * padded_size(shape_size(layer->shape)) > INT_MAX ||
            (layer->is_split && split_largest_matrix(layer, &largest) > INT_MAX))
            return error_usage("layer %s would hold more than %s values for a bunch; lower bunch",
                               layer->name, text_count(INT_MAX).text);
        layer->has_gradient = needs_gradient |= build->training && layer_learns(layer);
        if (!is_seen_here(layer))
            continue;
        layer->output = activations_new(network, layer);
        if (needs_gradient)
            layer->gradient = layer->above ? activations_new(network, layer) : layer->output;
        if (layer->is_split)
            split_prepare(arena, layer, &largest, build);
        else if (needs_gradient && activation_needs_input(layer->activation))
            layer->kept = activations_new(network, layer);
        if (layer->kind && layer->kind->prepare && !layer->is_elsewhere)
            layer->kind->prepare(arena, layer, &largest);
    }
    if (build->training && !needs_gradient)
        return error_usage("every layer is frozen, so there is nothing to train");
    return NULL;
}

static void build_feed(Network *network, const NetworkBuild *build) {
    Backend *backend = network->backend;
    const InputSpec *input = &network->input;
    size_t rows = (size_t)network->max_rows;
    Gather *gather = &network->gather;
    *gather = (Gather){.width = input->width, .context = input->context, .image = input->shape};
    gather->mean = backend->alloc(backend, input->width * sizeof(float));
    gather->scale = backend->alloc(backend, input->width * sizeof(float));
    gather->input = network->layers[0].output;
    if (build->target_width)
        gather->targets = matrix_new(backend, (int)rows, build->target_width, ELEMENT_F32, false);
    if (build->has_weights)
        gather->weights = backend->alloc(backend, rows * sizeof(float));
    network->augment = build->augment;
    network->loss_rows = (int)rows * (network_output(network)->is_split ? network->team->size : 1);
    network->totals = backend->alloc(backend, network->loss_rows * sizeof(RowTotals));
    network->predicted = backend->alloc(backend, network->loss_rows * sizeof(int32_t));
}

Error *network_build(Arena *arena, Network *network, const NetworkBuild *build) {
    network->backend = build->backend;
    network->scorers = network->team = build->team;
    network->max_rows = build->max_rows;
    network->holders = build->holders;
    if (build->holders)
        spread_layers(network, build);
    parameters_allocate(arena, network, build);
    TRY(build_layers(arena, network, build));
    if (build->stages)
        network->bridges = bridges_new(arena, network, build);
    build_feed(network, build);
    return NULL;
}

void network_upload_normalization(Network *network) {
    Backend *backend = network->backend;
    size_t size = network->input.width * sizeof(float);
    backend->upload(backend, (void *)network->gather.mean, network->input.mean, size);
    backend->upload(backend, (void *)network->gather.scale, network->input.scale, size);
}
