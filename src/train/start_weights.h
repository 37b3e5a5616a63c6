// The weights that training starts or goes on from, and what the model inherits with them.
#pragma once

#include "train/job.h"

// Matches a weight file or a safetensors file to the job's network. Layers that are taken keep the
// scaling of inputs and targets that they were trained with, so this may change the job's model.
Error *start_weights_open(Arena *arena, Job *job, const char *path, InitLayers which,
                          WeightMatch *match) MUST_CHECK;

// Stands for the file's content in a Provenance.
Error *start_weights_checksum(const char *path, int64_t *checksum) MUST_CHECK;
