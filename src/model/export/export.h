// Writes a model for other programs. A format is one file here, and one line in export.c.
#pragma once

#include "base/file.h"
#include "model/model.h"
#include "model/stored_weights.h"

typedef struct {
    const Model *model;
    const Network *network; // described, not built
    WeightMatch match;
    bool log_likelihoods; // in place of probabilities
} Export;

typedef struct {
    const char *name; // and the ending of its files
    Error *(*write)(const Export *export, FILE *stream);
    bool needs_priors, gives_log_likelihoods;
} ExportFormat;

// By `name`, or if that is NULL by the ending of `path`.
Error *export_format(const char *path, const char *name, const ExportFormat **format) MUST_CHECK;

// Writes the file whole or not at all.
Error *export_write(const Export *export, const ExportFormat *format, const char *path) MUST_CHECK;

// What formats share.

Error *export_onnx(const Export *export, FILE *stream);
Error *export_safetensors(const Export *export, FILE *stream);
Error *export_nnet1(const Export *export, FILE *stream);
Error *export_counts(const Export *export, FILE *stream);

// The packed rows of a parameter. A bias that the layer or the file lacks is all zeros.
Error *export_values(Arena *arena, const Export *export, const Layer *layer, Role role,
                     float **values) MUST_CHECK;

// `count` values, `times` over.
float *export_repeat(Arena *arena, const float *values, int count, int times);

typedef struct {
    const char *key, *value;
} Fact;

// What a reader must know beside the numbers, for a format's metadata. Returns how many there are.
int export_facts(Arena *arena, const Model *model, Fact **facts);
