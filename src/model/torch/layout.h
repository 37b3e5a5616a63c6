// How PyTorch names, shapes and orders the values of a parameter.
#pragma once

#include "nn/layer.h"

enum { TORCH_MOST_DIMENSIONS = 8 };

typedef struct {
    int count;
    int64_t sizes[TORCH_MOST_DIMENSIONS];
} TorchShape;

const char *torch_role_name(Role role);
TorchShape torch_shape(const Parameter *parameter);
int64_t torch_size(TorchShape shape);
const char *torch_shape_text(Arena *arena, TorchShape shape); // "[32, 1, 3, 3]"

// Between a parameter's packed rows and a whole tensor.
void torch_from_rows(const Parameter *parameter, const float *rows, float *tensor);
void torch_to_rows(const Parameter *parameter, const float *tensor, Span span, float *rows);
