#include "model/torch/safetensors.h"

#include <string.h>

#include "base/floats.h"
#include "base/json.h"
#include "data/io/grid.h"

enum { LENGTH_BYTES = 8, MOST_TENSORS = 10000 };

static const struct FloatType {
    const char *name;
    NumberType stored_as;
} TYPES[] = {{"F32", NUMBER_F32}, {"F16", NUMBER_F16}, {"BF16", NUMBER_U16}, {"F64", NUMBER_F64}};

Error *safetensors_recognise(const char *path, bool *answer) {
    SCOPED_ARENA(scratch);
    InputFile *file;
    char start[LENGTH_BYTES + 1] = {0};
    TRY(input_open(&scratch, path, &file));
    TRY(input_read(file, 0, start, (size_t)MIN(file->size, (int64_t)sizeof start)));
    // A weight file has its first matrix's rows where a header's length has only zeros.
    bool has_short_length = bytes_to_integer(start, LENGTH_BYTES, false) <= UINT32_MAX;
    *answer =
        (has_short_length && start[LENGTH_BYTES] == '{') || text_ends_with(path, ".safetensors");
    return NULL;
}

static bool get_sizes(const cJSON *array, int most, int64_t *sizes, int *count) {
    const cJSON *item;
    *count = 0;
    cJSON_ArrayForEach(item, array) {
        double size = cJSON_GetNumberValue(item);
        if (*count == most || !(size >= 0 && size < 0x1p53) || size != floor(size))
            return false;
        sizes[(*count)++] = (int64_t)size;
    }
    return cJSON_IsArray(array);
}

static Error *parse_tensor(const char *path, const cJSON *entry, Span data, SafeTensor *tensor) {
    int64_t ends[2];
    int end_count;
    TorchShape *shape = &tensor->shape;
    tensor->name = entry->string;
    tensor->type_name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(entry, "dtype"));
    if (!tensor->type_name ||
        !get_sizes(cJSON_GetObjectItemCaseSensitive(entry, "shape"), TORCH_MOST_DIMENSIONS,
                   shape->sizes, &shape->count) ||
        !get_sizes(cJSON_GetObjectItemCaseSensitive(entry, "data_offsets"), 2, ends, &end_count) ||
        end_count != 2 || ends[0] > ends[1])
        return error_new("%s is damaged: %s lacks a valid dtype, shape or data_offsets", path,
                         tensor->name);
    if (ends[1] > data.count)
        return error_new("%s is cut off before the end of %s", path, tensor->name);
    tensor->offset = data.first + ends[0];
    for (int i = 0; i < COUNT_OF(TYPES); i++)
        if (strcmp(tensor->type_name, TYPES[i].name) == 0)
            tensor->type = &TYPES[i];
    if (!tensor->type)
        return NULL;
    double bytes = number_size(tensor->type->stored_as);
    for (int i = 0; i < shape->count; i++)
        bytes *= (double)shape->sizes[i];
    if (bytes != (double)(ends[1] - ends[0]))
        return error_new("%s is damaged: the shape of %s does not fit its bytes", path,
                         tensor->name);
    if (!bytes)
        *shape = (TorchShape){1, {0}};
    return NULL;
}

static Error *parse_header(Arena *arena, const char *text, Span data, Safetensors *file) {
    const char *path = file->path;
    const cJSON *entry, *header = json_parse(arena, text);
    if (!cJSON_IsObject(header))
        return error_new("%s is damaged: its header is not a JSON object", path);
    if (cJSON_GetArraySize(header) > MOST_TENSORS)
        return error_new("%s has more than %s tensors", path, text_count(MOST_TENSORS).text);
    cJSON_ArrayForEach(entry, header) {
        if (strcmp(entry->string, "__metadata__") == 0) {
            file->metadata = entry;
            continue;
        }
        SafeTensor tensor = {0};
        TRY(parse_tensor(path, entry, data, &tensor));
        if (safetensors_find(file, tensor.name))
            return error_new("%s is damaged: it has %s twice", path, tensor.name);
        ARENA_PUSH(arena, file->tensors, file->count, tensor);
    }
    return NULL;
}

Error *safetensors_open(Arena *arena, const char *path, Safetensors **result) {
    SCOPED_ARENA(scratch);
    Safetensors *file = *result = ARENA_NEW(arena, Safetensors, 1);
    InputFile *input;
    uint64_t length;
    TRY(input_open(arena, path, &input));
    file->path = input->path;
    file->blob = (Blob){input->path, *input, .size = input->size};
    TRY(input_read(input, 0, &length, LENGTH_BYTES));
    if (length > SAFETENSORS_MOST_HEADER_BYTES)
        return error_new("%s is not a safetensors file: its header would have %s", path,
                         text_bytes((double)length).text);
    Span data = {LENGTH_BYTES + (int64_t)length, input->size - LENGTH_BYTES - (int64_t)length};
    if (data.count < 0)
        return error_new("%s is cut off in the middle of its header", path);
    char *text = arena_alloc(&scratch, length + 1, 1);
    TRY(input_read(input, LENGTH_BYTES, text, length));
    return parse_header(arena, text, data, file);
}

const SafeTensor *safetensors_find(const Safetensors *file, const char *name) {
    for (int i = 0; i < file->count; i++)
        if (strcmp(file->tensors[i].name, name) == 0)
            return &file->tensors[i];
    return NULL;
}

const char *safetensors_metadata(const Safetensors *file, const char *key) {
    return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(file->metadata, key));
}

Error *safetensors_read(Arena *arena, const Safetensors *file, const SafeTensor *tensor,
                        float **result) {
    if (!tensor->type)
        return error_new("%s: %s is of type %s; save it as F32, F16, BF16 or F64", file->path,
                         tensor->name, tensor->type_name);
    NumberType type = tensor->type->stored_as;
    int64_t count = torch_size(tensor->shape);
    float *values = *result = ARENA_NEW(arena, float, count);
    Grid grid = {&file->blob, tensor->offset, number_size(type), 1, .type = type};
    TRY(grid_read(&grid, 0, count, values));
    for (int64_t i = 0; i < count && type == NUMBER_U16; i++) { // the upper half of an fp32
        uint32_t bits = (uint32_t)values[i] << 16;
        memcpy(&values[i], &bits, sizeof bits);
    }
    if (!floats_are_finite(values, (size_t)count))
        return error_new("%s: %s has values that are not finite", file->path, tensor->name);
    return NULL;
}
