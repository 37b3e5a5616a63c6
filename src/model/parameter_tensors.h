// Parameters, and sums of their shape, as the matrices of an archive.
#pragma once

#include "model/archive.h"
#include "model/stored_weights.h"

// A parameter's matrix in a file is named `prefix` and then, for example, "weights12". With
// `copies`, it holds the rows of each of those ranks in turn.
void parameter_add_source(Arena *arena, TensorList *list, const Network *network,
                          const Parameter *parameter, const float *flat, const char *prefix,
                          Comm *copies);
Error *parameter_find_tensor(Arena *arena, const Archive *archive, const Parameter *parameter,
                             const char *prefix, StoredTensor *result) MUST_CHECK;
Error *parameter_find_copies(Arena *arena, const Archive *archive, const Parameter *parameter,
                             const char *prefix, int copies, StoredTensor *result) MUST_CHECK;
bool parameter_is_stored(const Archive *archive, const Parameter *parameter, const char *prefix);

// What a file holds for a layer that has no bias.
Tensor parameter_zero_bias(Arena *arena, const Layer *layer);

// Any matrix, to be read as `rows` packed rows of `cols`.
StoredTensor tensor_as_stored(Arena *arena, const Archive *archive, const Tensor *tensor, int rows,
                              int cols);
