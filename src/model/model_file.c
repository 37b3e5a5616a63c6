#include "model/model_file.h"

#include "base/version.h"
#include "model/description.h"
#include "model/parameter_tensors.h"

TensorList model_file_sources(Arena *arena, const Model *model, const Network *network,
                              const Provenance *provenance) {
    TensorList list = {0};
    for (int i = 0; i < network->parameter_count; i++) {
        const Parameter *parameter = network->parameters[i];
        const Layer *layer = parameter->layer;
        if (layer->kind != &dense_layer)
            continue;
        parameter_add_source(arena, &list, network, parameter, network->values, "", NULL);
        if (!layer->parameters[ROLE_BIAS].rows) // DNNTK reads pairs
            ARENA_PUSH(arena, list.items, list.count, parameter_zero_bias(arena, layer));
    }
    description_add(arena, &list, model, provenance);
    for (int i = 0; i < network->parameter_count; i++)
        if (network->parameters[i]->layer->kind != &dense_layer)
            parameter_add_source(arena, &list, network, network->parameters[i], network->values, "",
                                 NULL);
    return list;
}

static Error *list_described_layers(Arena *arena, ModelFile *file) {
    for (const Layer *layer = file->network->layers; layer; layer = layer->above) {
        if (!layer_parameter_count(layer))
            continue;
        StoredLayer entry = {.name = layer->name};
        for (Role role = 0; role < ROLE_COUNT; role++)
            if (layer->parameters[role].rows)
                TRY(parameter_find_tensor(arena, file->archive, &layer->parameters[role], "",
                                          &entry.tensors[role]));
        ARENA_PUSH(arena, file->weights.layers, file->weights.count, entry);
    }
    return NULL;
}

// As DNNTK does, this goes by position and ignores what follows the last bias.
static Error *list_bare_layers(Arena *arena, ModelFile *file) {
    const Archive *archive = file->archive;
    for (int i = 0; i + 1 < archive->tensors.count; i += 2) {
        const Tensor *weights = &archive->tensors.items[i], *bias = weights + 1;
        if (!tensor_size(weights) || tensor_size(bias) != weights->rows ||
            weights->type == TENSOR_TEXT || (i && weights->cols != weights[-2].rows))
            break;
        StoredLayer entry = {0};
        entry.tensors[ROLE_WEIGHTS] =
            tensor_as_stored(arena, archive, weights, weights->cols, weights->rows);
        entry.tensors[ROLE_BIAS] = tensor_as_stored(arena, archive, bias, 1, weights->rows);
        ARENA_PUSH(arena, file->weights.layers, file->weights.count, entry);
    }
    if (!file->weights.count)
        return error_new("%s is not a weight file: it does not start with weights and their bias",
                         archive->path);
    return NULL;
}

static Error *open_file(Arena *arena, const char *path, bool verify, ModelFile **result) {
    ModelFile *file = *result = ARENA_NEW(arena, ModelFile, 1);
    TRY(archive_open(arena, path, &file->archive));
    if (verify)
        TRY(archive_verify(file->archive));
    if (archive_is_too_new(file->archive))
        return error_usage("%s was written by a dnntrain newer than this one, " DNNTRAIN_VERSION
                           "; upgrade to use it",
                           path);
    if (archive_find(file->archive, "weights_checksum"))
        return error_new("%s holds a run's state, not a model; name the .wts file", path);
    file->weights.path = file->archive->path;
    file->is_bare = !description_is_present(file->archive);
    if (file->is_bare)
        return list_bare_layers(arena, file);
    if (!archive_find(file->archive, "checksum"))
        return error_new("%s is cut off before its checksum", path);
    TRY(description_read(arena, file->archive, &file->model, &file->provenance));
    TRY(model_describe(arena, &file->model, &file->network));
    return list_described_layers(arena, file);
}

Error *model_file_open(Arena *arena, const char *path, ModelFile **file) {
    return open_file(arena, path, true, file);
}

Error *model_file_peek(Arena *arena, const char *path, ModelFile **file) {
    return open_file(arena, path, false, file);
}
