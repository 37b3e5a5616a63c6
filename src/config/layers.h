// The list of layers, from `hidden` or from [layer NAME] sections.
#pragma once

#include "config/options.h"

// Each section's record is a LayerSettings.
typedef struct {
    Section *items;
    int count;
} LayerSections;

Section layer_section(Arena *arena, LayerSettings *layer);

// Starts the section under a [layer NAME] header.
Error *layers_declare(Arena *arena, LayerSections *layers, const char *name,
                      const char *place) MUST_CHECK;

// Adds the layers that a resolved [net] implies, and puts the output layer last.
Error *layers_complete(Arena *arena, LayerSections *layers, const Section *net) MUST_CHECK;

Error *layers_find(Arena *arena, LayerSections layers, const char *name, const char *place,
                   Section **layer) MUST_CHECK;

// Fills the layers of [net]'s record.
Error *layers_resolve(Arena *arena, LayerSections layers, const Section *net) MUST_CHECK;
