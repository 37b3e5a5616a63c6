// What a convolution in integers needs of a dense layer, beyond the back end's operations.
#pragma once

#include "cpu/quantize.h"

// For a plan in integers. See narrow_input.
Quantizing cpu_dense_narrow_input(const Plan *plan);

// Every piece of a bunch but the first adds to the weight gradient.
void cpu_dense_backward_piece(Backend *backend, Plan *plan, const ProductBackward *backward,
                              int first_sample);
