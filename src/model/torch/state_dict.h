// Finds a network's layers among the tensors of a PyTorch state dict.
#pragma once

#include "model/stored_weights.h"
#include "model/torch/safetensors.h"

// The tensors that scale a model's inputs and targets. They belong to no layer.
#define TENSOR_INPUT_MEAN "input.mean"
#define TENSOR_INPUT_SCALE "input.scale"
#define TENSOR_INPUT_FILL "input.fill"
#define TENSOR_TARGET_MEAN "target.mean"
#define TENSOR_TARGET_SCALE "target.scale"
#define TENSOR_TARGET_PRIORS "target.priors"

// As weights_match, for a file that keeps no order. A layer takes the module of its own name, or
// else the next of its kind. Each StoredLayer has the name of its module.
Error *state_dict_match(Arena *arena, const Safetensors *file, const Network *network,
                        InitLayers which, WeightMatch *match) MUST_CHECK;
