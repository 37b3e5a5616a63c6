// Brings a layer's values to the host, as packed fp32 rows.
#pragma once

#include "nn/network.h"

typedef enum { READ_VALUES, READ_SIGMOID, READ_SOFTMAX, READ_LOG_SOFTMAX } Reading;

typedef struct {
    Backend *backend;
    const Layer *layer;
    Reading reading;
    Matrix device;
    float *host;
} Readout;

Readout readout_new(Arena *arena, const Network *network, const Layer *layer, Reading reading);

// The rows of the last forward pass. They last until the next call.
float *readout_fetch(const Readout *readout, int rows);
