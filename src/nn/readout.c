#include "nn/readout.h"

Readout readout_new(Arena *arena, const Network *network, const Layer *layer, Reading reading) {
    Backend *backend = network->backend;
    int size = shape_size(layer->shape);
    Matrix device = matrix_new(backend, network->max_rows, size, ELEMENT_F32, false);
    float *host =
        backend->is_host ? device.data : ARENA_NEW(arena, float, (size_t)network->max_rows *size);
    return (Readout){backend, layer, reading, device, host};
}

float *readout_fetch(const Readout *readout, int rows) {
    Backend *backend = readout->backend;
    Matrix values = matrix_rows(readout->layer->output, 0, rows);
    Matrix result = matrix_rows(readout->device, 0, rows);
    size_t count = (size_t)rows * result.cols;
    if (readout->reading == READ_SOFTMAX || readout->reading == READ_LOG_SOFTMAX)
        backend->softmax(backend, values, result, readout->reading == READ_LOG_SOFTMAX);
    else
        backend->combine(backend, result, 1, values, 0, (Matrix){0});
    if (!backend->is_host)
        backend->download(backend, readout->host, result.data, count * sizeof(float));
    for (size_t i = 0; i < count && readout->reading == READ_SIGMOID; i++)
        readout->host[i] = scalar_sigmoid(readout->host[i]);
    return readout->host;
}
