// Matrix products in fp32, on the calling thread.
#pragma once

#include "cpu/state.h"

// A matrix as it enters a product.
typedef struct {
    Matrix matrix;
    bool transposed;
} Operand;

// output = factor * left x right, added to what is there if `adds`.
typedef struct {
    Operand left, right;
    Matrix output;
    float factor;
    bool adds;
} Product;

static inline int product_depth(const Product *product) {
    return product->left.transposed ? product->left.matrix.rows : product->left.matrix.cols;
}

static inline Matrix operand_lines(Operand operand, bool rows, int first, int count) {
    return rows != operand.transposed ? matrix_rows(operand.matrix, first, count)
                                      : matrix_columns(operand.matrix, first, count);
}

void multiply(Cpu *cpu, const Product *product);

// Part of `multiply`. It needs AVX-512 and a product that is not empty; false if it did nothing.
bool multiply_if_small(const Product *product);

// `multiply`, for a right operand that may be large, or in another core's cache.
enum {
    PRODUCT_BLOCK = 256,
    PRODUCT_SCRATCH = 2 * sizeof(float) * PRODUCT_BLOCK * (PRODUCT_BLOCK + CACHE_LINE_FLOATS)
};
void multiply_through(Cpu *cpu, const Product *product, void *scratch);
