// Reads safetensors files: the length of a JSON header, that header, and the tensors' bytes.
#pragma once

#include <cjson/cJSON.h>

#include "data/io/blob.h"
#include "model/torch/layout.h"

enum { SAFETENSORS_MOST_HEADER_BYTES = 100000000 }; // the format's own limit

typedef struct {
    const char *name;
    const char *type_name;
    const struct FloatType *type; // NULL for any other, whose values cannot be read
    TorchShape shape;
    int64_t offset; // in the file
} SafeTensor;

typedef struct {
    const char *path;
    Blob blob;
    SafeTensor *tensors;
    int count;
    const cJSON *metadata;
} Safetensors;

// Goes by the file's first bytes, or else by its ending.
Error *safetensors_recognise(const char *path, bool *answer) MUST_CHECK;

// Checks the place and size of each tensor against the file.
Error *safetensors_open(Arena *arena, const char *path, Safetensors **result) MUST_CHECK;

// Both give NULL if the file has none of that name.
const SafeTensor *safetensors_find(const Safetensors *file, const char *name);
const char *safetensors_metadata(const Safetensors *file, const char *key);

// All its values, which must be finite in fp32.
Error *safetensors_read(Arena *arena, const Safetensors *file, const SafeTensor *tensor,
                        float **result) MUST_CHECK;
