// A PyTorch state dict, whose modules have the names of the layers.
#include <string.h>

#include "base/json.h"
#include "model/export/export.h"
#include "model/torch/state_dict.h"

typedef struct {
    const char *name;
    const float *values; // NULL if the model has none
    int count;
} Vector;

static void add_entry(cJSON *header, const char *name, TorchShape shape, int64_t *offset) {
    double sizes[TORCH_MOST_DIMENSIONS], ends[2] = {(double)*offset};
    for (int i = 0; i < shape.count; i++)
        sizes[i] = (double)shape.sizes[i];
    *offset += torch_size(shape) * (int64_t)sizeof(float);
    ends[1] = (double)*offset;
    cJSON *entry = must_have(cJSON_AddObjectToObject(header, name));
    cJSON_AddStringToObject(entry, "dtype", "F32");
    cJSON_AddItemToObject(entry, "shape", cJSON_CreateDoubleArray(sizes, shape.count));
    cJSON_AddItemToObject(entry, "data_offsets", cJSON_CreateDoubleArray(ends, 2));
}

static Error *write_header(const Export *export, const Vector *vectors, int count, FILE *stream) {
    SCOPED_ARENA(scratch);
    cJSON *header = json_own(&scratch, cJSON_CreateObject());
    cJSON *metadata = must_have(cJSON_AddObjectToObject(header, "__metadata__"));
    cJSON_AddStringToObject(metadata, "format", "pt");
    Fact *facts;
    int fact_count = export_facts(&scratch, export->model, &facts);
    for (int i = 0; i < fact_count; i++)
        cJSON_AddStringToObject(metadata, facts[i].key, facts[i].value);
    int64_t offset = 0;
    for (int i = 0; i < count; i++)
        if (vectors[i].values)
            add_entry(header, vectors[i].name, (TorchShape){1, {vectors[i].count}}, &offset);
    for (int i = 0; i < export->network->parameter_count; i++) {
        const Parameter *parameter = export->network->parameters[i];
        add_entry(header,
                  arena_format(&scratch, "%s.%s", parameter->layer->name,
                               torch_role_name(parameter->role)),
                  torch_shape(parameter), &offset);
    }
    const char *text = json_print(&scratch, header);
    int64_t length = round_up((int64_t)strlen(text), sizeof length); // aligns the values
    if (length > SAFETENSORS_MOST_HEADER_BYTES)
        return error_new("the names of columns and classes take %s, and the format allows %s",
                         text_bytes((double)length).text,
                         text_bytes(SAFETENSORS_MOST_HEADER_BYTES).text);
    fwrite(&length, sizeof length, 1, stream);
    fprintf(stream, "%-*s", (int)length, text);
    return NULL;
}

static Error *write_parameter(const Export *export, const Parameter *parameter, FILE *stream) {
    SCOPED_ARENA(scratch);
    size_t count = (size_t)parameter->rows * parameter->cols;
    float *rows, *tensor = ARENA_NEW(&scratch, float, count);
    TRY(export_values(&scratch, export, parameter->layer, parameter->role, &rows));
    torch_from_rows(parameter, rows, tensor);
    fwrite(tensor, sizeof(float), count, stream);
    return NULL;
}

Error *export_safetensors(const Export *export, FILE *stream) {
    const Model *model = export->model;
    Vector vectors[] = {
        {TENSOR_INPUT_MEAN, model->mean, model->width},
        {TENSOR_INPUT_SCALE, model->scale, model->width},
        {TENSOR_INPUT_FILL, model->fill, model->width},
        {TENSOR_TARGET_MEAN, model->target_mean, model->net.outputs},
        {TENSOR_TARGET_SCALE, model->target_scale, model->net.outputs},
        {TENSOR_TARGET_PRIORS, model->priors, model->net.outputs},
    };
    TRY(write_header(export, vectors, COUNT_OF(vectors), stream));
    for (int i = 0; i < COUNT_OF(vectors); i++)
        if (vectors[i].values)
            fwrite(vectors[i].values, sizeof(float), (size_t)vectors[i].count, stream);
    for (int i = 0; i < export->network->parameter_count; i++)
        TRY(write_parameter(export, export->network->parameters[i], stream));
    return NULL;
}
