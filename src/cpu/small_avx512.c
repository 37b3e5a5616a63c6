// Small products in fp32 on AVX-512. oneDNN spends a third or more of their time on choosing a
// kernel and on transposing, and 26 ms on generating its code before the first.
#include "cpu/product.h"

#ifdef __x86_64__

#include <immintrin.h>

#define AVX512 __attribute__((target("avx512f")))

enum { LANES = 16, MOST_VECTORS = 4, STRIP = MOST_VECTORS * LANES, MOST_ROWS = 8, FEW_ROWS = 32 };

// So much of the right operand stays in the first cache.
enum { HELD_VALUES = 8192, DEPTH_BLOCK = HELD_VALUES / STRIP };

INLINED __mmask16 first_lanes(int count) {
    return (__mmask16)((1 << MIN(count, LANES)) - 1);
}

// Rows past the end repeat the last, and are not stored.
AVX512 INLINED void kernel(const Product *product, int first_row, int rows, int first_col,
                           int vectors) {
    Matrix left = product->left.matrix, right = product->right.matrix, output = product->output;
    size_t row_step = product->left.transposed ? 1 : left.stride;
    size_t depth_step = product->left.transposed ? left.stride : 1;
    __mmask16 last = first_lanes(output.cols - first_col - (vectors - 1) * LANES);
    const float *lines[MOST_ROWS];
    __m512 sums[MOST_ROWS][MOST_VECTORS];
    UNROLLED (row, rows) {
        lines[row] = row_of(left, 0) + MIN(first_row + row, output.rows - 1) * row_step;
        UNROLLED (i, vectors)
            sums[row][i] = _mm512_setzero_ps();
    }
    for (int step = 0; step < right.rows; step++) {
        __m512 values[MOST_VECTORS];
        UNROLLED (i, vectors)
            values[i] = _mm512_maskz_loadu_ps(i + 1 < vectors ? UINT16_MAX : last,
                                              row_of(right, step) + first_col + i * LANES);
        UNROLLED (row, rows) {
            __m512 factor = _mm512_set1_ps(lines[row][step * depth_step]);
            UNROLLED (i, vectors)
                sums[row][i] = _mm512_fmadd_ps(factor, values[i], sums[row][i]);
        }
    }
    __m512 factor = _mm512_set1_ps(product->factor);
    __mmask16 kept = product->adds ? UINT16_MAX : 0;
    UNROLLED (row, rows)
        UNROLLED (i, vectors)
            if (first_row + row < output.rows) {
                float *values = row_of(output, first_row + row) + first_col + i * LANES;
                __mmask16 lanes = i + 1 < vectors ? UINT16_MAX : last;
                __m512 before = _mm512_maskz_loadu_ps(lanes & kept, values);
                _mm512_mask_storeu_ps(values, lanes, _mm512_fmadd_ps(factor, sums[row][i], before));
            }
}

// The right operand is not transposed.
AVX512 static void multiply_held(const Product *product) {
    Matrix output = product->output;
    for (int row = 0; row < output.rows; row += MOST_ROWS)
        for (int col = 0; col < output.cols; col += STRIP)
            WITH_CONSTANT (more, (MIN(output.cols - col, STRIP) - 1) / LANES, MOST_VECTORS) {
                int rows = more < 2 ? MOST_ROWS : MOST_ROWS / 2; // as the registers allow
                for (int first = row; first < MIN(row + MOST_ROWS, output.rows); first += rows)
                    kernel(product, first, rows, col, more + 1);
            }
}

// Of at most 16 x 16 values, by four perfect shuffles. All 16 rows of `to` are written.
AVX512 static void transpose_vectors(Matrix from, float *to) {
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(LANES / 2));
    __m512 rows[5][LANES];
    UNROLLED (i, LANES)
        rows[0][i] =
            _mm512_maskz_loadu_ps(first_lanes(from.cols), row_of(from, MIN(i, from.rows - 1)));
    UNROLLED (round, 4)
        UNROLLED (i, LANES)
            rows[round + 1][i] = _mm512_permutex2var_ps(rows[round][i / 2], i % 2 ? high : low,
                                                        rows[round][i / 2 + LANES / 2]);
    UNROLLED (i, LANES)
        _mm512_store_ps(to + i * STRIP, rows[4][i]);
}

static void multiply_transposed(const Product *product) {
    _Alignas(64) float held[DEPTH_BLOCK][STRIP];
    Matrix right = product->right.matrix;
    for (int col = 0; col < right.rows; col += STRIP) {
        Product part = *product;
        int cols = MIN(right.rows - col, STRIP);
        part.output = matrix_columns(product->output, col, cols);
        for (int first = 0; first < right.cols; first += DEPTH_BLOCK, part.adds = true) {
            int depth = MIN(right.cols - first, DEPTH_BLOCK);
            for (int line = 0; line < cols; line += LANES)
                for (int step = 0; step < depth; step += LANES) {
                    Matrix lines = matrix_rows(right, col + line, cols - line);
                    transpose_vectors(matrix_columns(lines, first + step, depth - step),
                                      &held[step][line]);
                }
            part.left.matrix = operand_lines(product->left, false, first, depth);
            part.right = (Operand){{held, depth, cols, STRIP, ELEMENT_F32, false}, false};
            multiply_held(&part);
        }
    }
}

bool multiply_if_small(const Product *product) {
    bool is_small = matrix_size(product->right.matrix) <= HELD_VALUES;
    if (product->right.transposed && (is_small || product->output.rows <= FEW_ROWS))
        multiply_transposed(product);
    else if (is_small)
        multiply_held(product);
    else
        return false;
    return true;
}

#else

bool multiply_if_small(const Product *product) {
    (void)product;
    return false;
}

#endif
