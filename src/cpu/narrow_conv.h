// Convolution in 8-bit integers, as a dense layer whose samples are the patches.
#pragma once

#include "cpu/state.h"

typedef struct NarrowConv NarrowConv;

// NULL if the layer is better off in fp32.
NarrowConv *narrow_conv_new(Cpu *cpu, const ConvSpec *spec);
void narrow_conv_forward(const NarrowConv *conv, Matrix input, Matrix output, Epilogue epilogue);
void narrow_conv_backward(const NarrowConv *conv, const ProductBackward *backward);
