#include "model/stored_weights.h"

#include <string.h>

#include "base/log.h"
#include "nn/parameters.h"
#include "nn/random_start.h"

static Error *compare(const Layer *layer, const StoredLayer *stored) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Parameter *own = &layer->parameters[role];
        const StoredTensor *other = &stored->tensors[role];
        const char *name = parameter_role_name(role);
        if (own->rows == other->rows && own->cols == other->cols)
            continue;
        if (!own->rows)
            return error_new("layer %s has no %s, but the file has", layer->name, name);
        if (!other->rows && role != ROLE_BIAS)
            return error_new("layer %s needs %s, which the file does not have", layer->name, name);
        if (other->rows)
            return error_new("layer %s needs %s of %d x %d, but the file has %d x %d", layer->name,
                             name, own->rows, own->cols, other->rows, other->cols);
    }
    return NULL;
}

// `place` counts the layers with parameters below this one.
static const StoredLayer *partner(const Layer *layer, int place, const StoredWeights *stored) {
    if (!layer->above)
        return &stored->layers[stored->count - 1];
    for (int i = 0; i < stored->count - 1; i++) {
        const char *name = stored->layers[i].name;
        if (name ? strcmp(name, layer->name) == 0 : i == place)
            return &stored->layers[i];
    }
    return NULL;
}

static Error *match_all(const Network *network, const StoredWeights *stored, WeightMatch match) {
    int count = 0;
    for (const Layer *layer = network->layers; layer; layer = layer->above)
        if (layer_parameter_count(layer) && count++ < stored->count)
            match[layer->index] = &stored->layers[count - 1];
    if (count != stored->count)
        return error_new("the network has %d layers with weights, but the file has %d", count,
                         stored->count);
    for (const Layer *layer = network->layers; layer; layer = layer->above)
        if (match[layer->index])
            TRY(compare(layer, match[layer->index]));
    return NULL;
}

static Error *match_some(const Network *network, const StoredWeights *stored, WeightMatch match) {
    int place = 0, taken = 0;
    for (const Layer *layer = network->layers; layer; layer = layer->above) {
        if (!layer_parameter_count(layer))
            continue;
        const StoredLayer *other = partner(layer, place++, stored);
        Error *mismatch =
            other ? compare(layer, other) : error_new("the file has no layer %s", layer->name);
        if (mismatch)
            log_warning("%s: %s, so it starts afresh", stored->path, mismatch->message);
        else
            match[layer->index] = other;
        taken += !mismatch;
        error_free(mismatch);
    }
    if (!taken)
        return error_new("none of its layers matches the network");
    if (taken < stored->count)
        log_info("took %d of the %d layers of %s", taken, stored->count, stored->path);
    return NULL;
}

Error *weights_match(Arena *arena, const Network *network, const StoredWeights *stored,
                     InitLayers which, WeightMatch *match) {
    *match = ARENA_NEW(arena, const StoredLayer *, network->layer_count);
    Error *error = which == INIT_ALL ? match_all(network, stored, *match)
                                     : match_some(network, stored, *match);
    return error_wrap(error, "%s", stored->path);
}

Error *weights_load(const Network *network, WeightMatch match, uint64_t seed) {
    for (const Layer *layer = network->layers->above; layer; layer = layer->above) {
        const StoredLayer *stored = match ? match[layer->index] : NULL;
        if (!stored)
            TRY(layer_randomize(network, layer, seed));
        for (Role role = 0; stored && role < ROLE_COUNT; role++)
            if (stored->tensors[role].rows)
                TRY(parameter_upload(network, &layer->parameters[role], network->values,
                                     stored->tensors[role].read, stored->tensors[role].context));
    }
    return NULL;
}
