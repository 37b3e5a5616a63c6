// Views of device memory.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { ELEMENT_F32, ELEMENT_BF16, ELEMENT_F64 } Element;

// Padded sizes are multiples of this, which keeps tensor cores and vector loads at full speed.
enum { MATRIX_PADDING = 8 };

// Row-major fp32 or bf16 values. One with NULL data stands for "none".
//
// `padded` promises that `cols` is followed by zeros up to the next multiple of MATRIX_PADDING,
// which an operation may read, and overwrite with zeros. Otherwise it touches `cols` values a row.
typedef struct {
    void *data;
    int rows, cols, stride;
    Element element;
    bool padded;
} Matrix;

static inline size_t element_size(Element element) {
    return element == ELEMENT_BF16 ? 2 : element == ELEMENT_F32 ? 4 : 8;
}

static inline int padded_size(int size) {
    return (size + MATRIX_PADDING - 1) / MATRIX_PADDING * MATRIX_PADDING;
}

static inline Matrix matrix_packed(void *data, int rows, int cols, Element element) {
    Matrix matrix = {data, rows, cols, cols, element, false};
    return matrix;
}

static inline Matrix matrix_rows(Matrix matrix, int first, int count) {
    if (matrix.data)
        matrix.data = (char *)matrix.data +
                      (size_t)first * (size_t)matrix.stride * element_size(matrix.element);
    matrix.rows = count;
    return matrix;
}

static inline Matrix matrix_columns(Matrix matrix, int first, int count) {
    matrix.data = (char *)matrix.data + (size_t)first * element_size(matrix.element);
    matrix.cols = count;
    matrix.padded = false;
    return matrix;
}

// A row for each place of each sample. Images are never padded, which makes this view possible.
static inline Matrix matrix_by_channel(Matrix matrix, int channels) {
    if (!matrix.data || matrix.cols == channels)
        return matrix;
    return matrix_packed(matrix.data, matrix.rows * (matrix.cols / channels), channels,
                         matrix.element);
}
