// The matrices of a weight file that hold a Model and its Provenance.
#pragma once

#include "model/model_file.h"

void description_add(Arena *arena, TensorList *list, const Model *model,
                     const Provenance *provenance);

bool description_is_present(const Archive *archive);
Error *description_read(Arena *arena, const Archive *archive, Model *model,
                        Provenance *provenance) MUST_CHECK;
