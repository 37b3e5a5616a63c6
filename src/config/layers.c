#include "config/layers.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static LayerSettings *settings_of(const Section *layer) {
    return layer->record;
}

Section layer_section(Arena *arena, LayerSettings *layer) {
    Section section = section_new(arena, &layer_table, layer->place, layer);
    section.name = arena_format(arena, "layer.%s", layer->name);
    section.is_output_layer = strcmp(layer->name, "output") == 0;
    return section;
}

static Section *find(LayerSections layers, const char *name) {
    for (int i = 0; i < layers.count; i++)
        if (strcasecmp(settings_of(&layers.items[i])->name, name) == 0)
            return &layers.items[i];
    return NULL;
}

static TextList names_of(Arena *arena, LayerSections layers) {
    TextList names = {0};
    for (int i = 0; i < layers.count; i++)
        ARENA_PUSH(arena, names.items, names.count, settings_of(&layers.items[i])->name);
    return names;
}

// Names go into weight files, ONNX graphs and --set, so they are kept plain.
static bool is_plain_name(const char *name) {
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || name[length] == '_' || name[length] == '-')
        length++;
    return length && length <= LONGEST_LAYER_NAME && !name[length];
}

Error *layers_declare(Arena *arena, LayerSections *layers, const char *name, const char *place) {
    if (!is_plain_name(name) || strcasecmp(name, "input") == 0)
        return error_usage("%s: write [layer NAME], with a name other than \"input\" of up to %d "
                           "letters, digits, '_' and '-'",
                           place, LONGEST_LAYER_NAME);
    const Section *twin = find(*layers, name);
    if (twin)
        return error_usage("%s: there is already a layer %s at %s; rename one of the two", place,
                           name, twin->place);
    if (layers->count == MOST_LAYERS)
        return error_usage("%s: a network has at most %s layers, the output included", place,
                           text_count(MOST_LAYERS).text);
    LayerSettings *layer = ARENA_NEW(arena, LayerSettings, 1);
    layer->name = strcasecmp(name, "output") == 0 ? "output" : name;
    layer->place = place;
    ARENA_PUSH(arena, layers->items, layers->count, layer_section(arena, layer));
    return NULL;
}

static Error *declare_hidden(Arena *arena, LayerSections *layers, const Section *net) {
    const IntegerList *sizes = &((NetDraft *)net->record)->hidden;
    const Entry *typed = section_typed(net, "hidden");
    for (int i = 0; i < sizes->count; i++) {
        TRY(layers_declare(arena, layers, arena_format(arena, "hidden%d", i + 1),
                           typed ? typed->place : net->place));
        section_inherit(arena, &layers->items[layers->count - 1], "units",
                        arena_format(arena, "%d", sizes->items[i]));
    }
    return NULL;
}

Error *layers_complete(Arena *arena, LayerSections *layers, const Section *net) {
    if (!find(*layers, "output"))
        TRY(layers_declare(arena, layers, "output", net->place));
    const Entry *hidden = section_typed(net, "hidden");
    if (layers->count == 1)
        TRY(declare_hidden(arena, layers, net));
    else if (hidden)
        return entry_error(hidden,
                           "the layers are also spelled out at %s; use hidden or [layer] "
                           "sections, not both",
                           layers->items[layers->items[0].is_output_layer].place);
    Section *output = find(*layers, "output"), *last = &layers->items[layers->count - 1];
    Section moved = *output;
    memmove(output, output + 1, (size_t)(last - output) * sizeof *output);
    *last = moved;
    return NULL;
}

Error *layers_find(Arena *arena, LayerSections layers, const char *name, const char *place,
                   Section **layer) {
    *layer = find(layers, name);
    if (*layer)
        return NULL;
    return error_usage("%s: there is no layer %s; the nearest is %s", place, excerpt(arena, name),
                       text_nearest(names_of(arena, layers), name));
}

static bool is_norm(const LayerSettings *layer) {
    return layer->type == LAYER_BATCH_NORM || layer->type == LAYER_LAYER_NORM;
}

// [net]'s activation and dropout come after a dense or conv layer, or after its norm if it has one.
static void apply_shorthand(Section *layer, Section *next, const NetDraft *draft) {
    LayerSettings *settings = settings_of(layer);
    if (settings->type == LAYER_DENSE && !section_typed(layer, "split"))
        settings->split = draft->split;
    if (layer->is_output_layer || (settings->type != LAYER_DENSE && settings->type != LAYER_CONV))
        return;
    Section *last = is_norm(settings_of(next)) ? next : layer;
    if (!section_typed(layer, "activation")) {
        settings->activation = ACTIVATION_LINEAR;
        if (!section_typed(last, "activation"))
            settings_of(last)->activation = draft->activation;
    }
    if (settings->type == LAYER_DENSE && !section_typed(layer, "dropout") &&
        !section_typed(last, "dropout"))
        settings_of(last)->dropout = draft->dropout;
}

static Error *link_residual(Arena *arena, LayerSections earlier, Section *layer) {
    const char **from = &settings_of(layer)->from;
    const Section *source = find(earlier, *from);
    if (source || strcasecmp(*from, "input") == 0) {
        *from = source ? settings_of(source)->name : "input";
        return NULL;
    }
    TextList names = names_of(arena, earlier);
    ARENA_PUSH(arena, names.items, names.count, "input");
    return entry_error(section_typed(layer, "from"),
                       "expected an earlier layer, or input; the nearest is %s",
                       text_nearest(names, *from));
}

Error *layers_resolve(Arena *arena, LayerSections layers, const Section *net) {
    NetDraft *draft = net->record;
    for (int i = 0; i < layers.count; i++) {
        Section *layer = &layers.items[i];
        const Entry *type = section_typed(layer, "type");
        if (layer->is_output_layer && type &&
            strcasecmp(unquoted(arena, type->value), "dense") != 0)
            return entry_error(type, "the output layer is always dense; rename this layer");
        TRY(section_resolve(arena, layer));
        if (settings_of(layer)->type == LAYER_RESIDUAL)
            TRY(link_residual(arena, (LayerSections){layers.items, i}, layer));
    }
    draft->net.layers = ARENA_NEW(arena, LayerSettings, layers.count);
    draft->net.layer_count = layers.count;
    for (int i = 0; i < layers.count; i++) {
        apply_shorthand(&layers.items[i], &layers.items[i + 1], draft);
        draft->net.layers[i] = *settings_of(&layers.items[i]);
    }
    return NULL;
}
