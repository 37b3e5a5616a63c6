// Builds an ONNX graph node by node, and writes it. Values go by their names.
#pragma once

#include "model/export/export.h"
#include "model/torch/layout.h"

typedef struct {
    Arena *arena;
    struct Onnx__Graph *message;
    const char *scope; // starts the names of what is added
} Graph;

#define GRAPH_INPUT "input"

Graph graph_new(Arena *arena);

// Constants. The values of the first must last until the graph is written.
const char *graph_floats(Graph *graph, const char *name, TorchShape shape, const float *values);
const char *graph_number(Graph *graph, float value);

// Adds a node, given the names of its inputs, and returns the name of its output.
#define graph_apply(graph, operation, ...)                                                         \
    graph_add_node(graph, operation, (const char *[]){__VA_ARGS__, NULL})
const char *graph_add_node(Graph *graph, const char *operation, const char *const *inputs);

// A size of 0 keeps that of the input.
const char *graph_reshape(Graph *graph, const char *input, TorchShape shape);

// Attributes of the newest node.
void graph_set_number(Graph *graph, const char *name, float value);
void graph_set_integers(Graph *graph, const char *name, TorchShape values);

// Refuses a model of more than protobuf can hold.
Error *graph_check_size(double bytes) MUST_CHECK;

// The newest node gives the output.
Error *graph_write(Graph *graph, const Model *model, FILE *stream) MUST_CHECK;
