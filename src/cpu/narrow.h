// The three products of a dense layer in 8-bit integers, from and to fp32.
#pragma once

#include "cpu/integer.h"
#include "cpu/quantize.h"

typedef struct Narrow Narrow;

// A product whose operands have been quantised.
typedef struct {
    Bytes left, right;
    Scaling scaling;
} NarrowProduct;

// False if the layer is better off in fp32.
bool narrow_suits(const Cpu *cpu, const DenseSpec *spec);
Narrow *narrow_new(Cpu *cpu, const DenseSpec *spec);

// How and where the input is quantised. Whoever does that themselves passes an input without data.
Quantizing narrow_input(const Narrow *narrow);

// False if this product must stay in fp32.
bool narrow_forward(Cpu *cpu, Narrow *narrow, Matrix input, NarrowProduct *product);

typedef struct {
    NarrowProduct input, weights;
} NarrowGradients;

// It uses the shared scratch memory, all but the first `kept` bytes. `first_sample` keys the
// rounding.
NarrowGradients narrow_backward(Cpu *cpu, Narrow *narrow, const ProductBackward *backward,
                                int first_sample, size_t kept);
size_t narrow_backward_size(const Cpu *cpu, const Narrow *narrow);

// `scratch` is a task's.
void narrow_multiply(Cpu *cpu, const NarrowProduct *product, int depth, Matrix output, Tile tile,
                     void *scratch);
