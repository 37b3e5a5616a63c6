#include "model/torch/state_dict.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "config/config.h"

// The tensors whose names are alike up to the last dot.
typedef struct {
    const char *name;
    const SafeTensor *tensors[ROLE_COUNT];
    const LayerKind *kind; // NULL if they are not those of any layer
    bool is_taken;
} Module;

typedef struct {
    Arena *arena;
    const Safetensors *file;
    InitLayers which;
    Module *modules; // in natural order: 2 before 10
    int count;
    Module **partners; // of each layer
    // Layers are loaded a few rows at a time, and these lie all over their tensor.
    const SafeTensor *held;
    float *held_values;
    Arena held_memory;
} StateDict;

typedef struct {
    StateDict *dict;
    const Parameter *parameter;
    const SafeTensor *tensor;
    const SafeTensor *subtracted; // may be NULL
} TensorSource;

// Under INIT_MATCHING a mismatch is only a warning, which ends in `outcome`.
static Error *refuse_or_warn(const StateDict *dict, Error *mismatch, const char *outcome) {
    if (!mismatch || dict->which == INIT_ALL)
        return error_wrap(mismatch, "%s", dict->file->path);
    log_warning("%s: %s, so it %s", dict->file->path, mismatch->message, outcome);
    error_free(mismatch);
    return NULL;
}

static bool belongs_to_no_layer(const char *name, const char *ending) {
    const char *names[] = {TENSOR_INPUT_MEAN,  TENSOR_INPUT_SCALE,  TENSOR_INPUT_FILL,
                           TENSOR_TARGET_MEAN, TENSOR_TARGET_SCALE, TENSOR_TARGET_PRIORS};
    return text_find((TextList){names, COUNT_OF(names)}, name) >= 0 ||
           strcmp(ending, "num_batches_tracked") == 0;
}

static Module *module_named(StateDict *dict, const char *name) {
    for (int i = dict->count - 1; i >= 0; i--)
        if (strcmp(dict->modules[i].name, name) == 0)
            return &dict->modules[i];
    ARENA_PUSH(dict->arena, dict->modules, dict->count, (Module){.name = name});
    return &dict->modules[dict->count - 1];
}

static Error *add_tensor(StateDict *dict, const SafeTensor *tensor) {
    const char *dot = strrchr(tensor->name, '.'), *ending = dot ? dot + 1 : tensor->name;
    if (belongs_to_no_layer(tensor->name, ending))
        return NULL;
    Role role = tensor->shape.count > 1 ? ROLE_WEIGHTS : ROLE_BIAS;
    while (role < ROLE_COUNT && strcmp(ending, torch_role_name(role)) != 0)
        role++;
    if (role == ROLE_COUNT)
        return refuse_or_warn(
            dict, error_new("no kind of layer has a tensor like %s", tensor->name), "is left out");
    int length = dot ? (int)(dot - tensor->name) : 0;
    Module *module = module_named(dict, arena_format(dict->arena, "%.*s", length, tensor->name));
    const SafeTensor **tensors = module->tensors;
    tensors[role] = tensor;
    if (tensors[ROLE_WEIGHTS])
        module->kind = tensors[ROLE_WEIGHTS]->shape.count == 2 ? &dense_layer : &conv_layer;
    else if (tensors[ROLE_MEAN])
        module->kind = &batch_norm_layer;
    else if (tensors[ROLE_GAIN] && tensors[ROLE_BIAS])
        module->kind = &layer_norm_layer;
    return NULL;
}

static int by_natural_order(const void *left, const void *right) {
    return strverscmp(((const Module *)left)->name, ((const Module *)right)->name);
}

// A batch norm cancels the bias below it, unless a residual layer reads those values too.
static bool bias_moves_into_norm(const Layer *layer) {
    if (layer->parameters[ROLE_BIAS].rows || layer->activation != ACTIVATION_LINEAR)
        return false;
    return !layer_is_added_later(layer_is_implied(layer->above) ? layer->above : layer);
}

// Conv1d and a Conv2d of height 1 hold the same values.
static TorchShape without_unit_height(TorchShape shape) {
    if (shape.count == 4 && shape.sizes[2] == 1)
        return (TorchShape){3, {shape.sizes[0], shape.sizes[1], shape.sizes[3]}};
    return shape;
}

static bool same_shape(TorchShape a, TorchShape b) {
    a = without_unit_height(a);
    b = without_unit_height(b);
    return a.count == b.count && memcmp(a.sizes, b.sizes, a.count * sizeof *a.sizes) == 0;
}

static Error *compare(const Layer *layer, const Module *module) {
    SCOPED_ARENA(scratch);
    if (!module)
        return error_new("it has no %s layer left for layer %s",
                         config_layer_type_name(layer->settings->type), layer->name);
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Parameter *own = &layer->parameters[role];
        const SafeTensor *other = module->tensors[role];
        if (!other && own->rows && role != ROLE_BIAS)
            return error_new("layer %s is a %s layer, and the file's %s is not", layer->name,
                             config_layer_type_name(layer->settings->type), module->name);
        if (!other)
            continue;
        if (!own->rows && !(role == ROLE_BIAS && bias_moves_into_norm(layer)))
            return error_new("layer %s has no place for %s", layer->name, other->name);
        TorchShape shape = own->rows ? torch_shape(own) : (TorchShape){1, {layer->shape.channels}};
        if (!same_shape(shape, other->shape))
            return error_new("layer %s needs %s, but %s is %s", layer->name,
                             torch_shape_text(&scratch, shape), other->name,
                             torch_shape_text(&scratch, other->shape));
    }
    return NULL;
}

// A layer's name has no dots, so features_0 stands for features.0.
static bool has_name_of(const Module *module, const Layer *layer) {
    const char *own = layer->name, *other = module->name;
    while (*own && (*own == *other || (*own == '_' && *other == '.')))
        own++, other++;
    return !*own && !*other;
}

// Whether they first differ in a number. Words such as "head" and "body" say nothing of order.
static bool are_numbered(const char *a, const char *b) {
    bool in_number = false;
    for (; *a && *a == *b; a++, b++)
        in_number = isdigit((unsigned char)*a);
    return in_number + !!isdigit((unsigned char)*a) + !!isdigit((unsigned char)*b) >= 2;
}

typedef enum { FITS_NOT, FITS_OUTPUTS, FITS } Fit;

static Fit fit_of(const Layer *layer, const Module *module) {
    Error *mismatch = compare(layer, module);
    Fit fit = mismatch ? FITS_NOT : FITS;
    error_free(mismatch);
    const SafeTensor *weights = module->tensors[ROLE_WEIGHTS];
    return !fit && weights && weights->shape.sizes[0] == layer->shape.channels ? FITS_OUTPUTS : fit;
}

// Of the modules that may come next, the one that fits best. The output layer looks from the end.
static Error *choose_by_order(StateDict *dict, const Layer *layer, Module **chosen) {
    const Module *previous = NULL;
    Fit best = FITS_NOT;
    int left = 0;
    for (int i = 0; i < dict->count; i++) {
        Module *module = &dict->modules[layer->above ? i : dict->count - 1 - i];
        if (module->is_taken || module->kind != layer->kind)
            continue;
        left++;
        if (previous && are_numbered(previous->name, module->name))
            continue;
        previous = module;
        Fit fit = fit_of(layer, module);
        if (*chosen && fit == FITS && best == FITS)
            return error_new("%s: both %s and %s fit layer %s, and their names do not tell which "
                             "comes first; give the [layer] sections the file's names",
                             dict->file->path, (*chosen)->name, module->name, layer->name);
        if (!*chosen || fit > best) {
            *chosen = module;
            best = fit;
        }
    }
    const Layer *output = layer;
    while (output->above)
        output = output->above;
    if (layer != output && layer->kind == &dense_layer && left == 1 &&
        !dict->partners[output->index])
        *chosen = NULL;
    return NULL;
}

static Error *choose_partners(StateDict *dict, const Network *network) {
    for (int i = 0; i < dict->count; i++) {
        Module *module = &dict->modules[i];
        for (const Layer *layer = network->layers; layer && !module->is_taken; layer = layer->above)
            if (layer_parameter_count(layer) && !dict->partners[layer->index] &&
                has_name_of(module, layer)) {
                dict->partners[layer->index] = module;
                module->is_taken = true;
            }
    }
    for (const Layer *layer = network->layers; layer; layer = layer->above) {
        Module **partner = &dict->partners[layer->index];
        if (!layer_parameter_count(layer) || *partner)
            continue;
        TRY(choose_by_order(dict, layer, partner));
        if (*partner)
            (*partner)->is_taken = true;
    }
    return NULL;
}

static void release_held(void *dict) {
    arena_release(&((StateDict *)dict)->held_memory);
    ((StateDict *)dict)->held = NULL;
}

static Error *read_rows(const void *context, int first, int count, float *values) {
    SCOPED_ARENA(scratch);
    const TensorSource *source = context;
    StateDict *dict = source->dict;
    if (dict->held != source->tensor) {
        release_held(dict);
        TRY(safetensors_read(&dict->held_memory, dict->file, source->tensor, &dict->held_values));
        dict->held = source->tensor;
    }
    torch_to_rows(source->parameter, dict->held_values, (Span){first, count}, values);
    if (!source->subtracted)
        return NULL;
    float *subtracted;
    TRY(safetensors_read(&scratch, dict->file, source->subtracted, &subtracted));
    for (int i = 0; i < source->parameter->cols; i++)
        values[i] -= subtracted[i];
    return NULL;
}

// The layers below have been taken or dropped already.
static const StoredLayer *take(StateDict *dict, const Layer *layer) {
    const Module *module = dict->partners[layer->index];
    const Layer *feeder = layer_is_implied(layer->below) ? layer->below->below : layer->below;
    const Module *below = dict->partners[feeder->index];
    StoredLayer *stored = ARENA_NEW(dict->arena, StoredLayer, 1);
    stored->name = module->name;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Parameter *own = &layer->parameters[role];
        TensorSource source = {dict, own, module->tensors[role], NULL};
        if (role == ROLE_MEAN && below && bias_moves_into_norm(feeder))
            source.subtracted = below->tensors[ROLE_BIAS];
        if (own->rows && source.tensor)
            stored->tensors[role] = (StoredTensor){own->rows, own->cols, read_rows,
                                                   arena_copy(dict->arena, &source, sizeof source)};
    }
    return stored;
}

Error *state_dict_match(Arena *arena, const Safetensors *file, const Network *network,
                        InitLayers which, WeightMatch *match) {
    StateDict *dict = ARENA_NEW(arena, StateDict, 1);
    *dict = (StateDict){arena, file, which,
                        .partners = ARENA_NEW(arena, Module *, network->layer_count)};
    arena_defer(arena, release_held, dict);
    *match = ARENA_NEW(arena, const StoredLayer *, network->layer_count);
    for (int i = 0; i < file->count; i++)
        TRY(add_tensor(dict, &file->tensors[i]));
    if (!dict->count)
        return error_new("%s has no tensors named NAME.weight, as a state dict has", file->path);
    qsort(dict->modules, (size_t)dict->count, sizeof(Module), by_natural_order);
    TRY(choose_partners(dict, network));
    int taken = 0;
    for (const Layer *layer = network->layers->above; layer; layer = layer->above) {
        if (!layer_parameter_count(layer))
            continue;
        Error *mismatch = compare(layer, dict->partners[layer->index]);
        if (mismatch)
            dict->partners[layer->index] = NULL;
        else
            (*match)[layer->index] = take(dict, layer);
        taken += !mismatch;
        TRY(refuse_or_warn(dict, mismatch, "starts afresh"));
    }
    for (int i = 0; i < dict->count; i++)
        if (!dict->modules[i].is_taken)
            TRY(refuse_or_warn(
                dict, error_new("the network has no layer for its %s", dict->modules[i].name),
                "is left out"));
    return taken ? NULL : error_new("%s: none of its layers matches the network", file->path);
}
