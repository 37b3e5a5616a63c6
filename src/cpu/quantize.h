// Matrices as bytes. A scale can be taken out of a product only if it is constant along the depth,
// so the left operand has one for each row, and the right one for each column.
#pragma once

#include "cpu/tile.h"

typedef struct {
    uint8_t *bytes;
    int stride;
    float *scales;
    // By rows: the byte that stands for 0. By columns: the sum of the column's bytes, each times
    // the `zeros` of its row if there are any, in a run for each of the `parts` of the rows.
    int32_t *offsets;
    int32_t *reaches; // by columns: the bits of the largest magnitude, in runs likewise
    int parts;
    size_t run; // from one to the next
} Quantized;

typedef struct {
    Matrix source;
    // If not NULL, they multiply the source first: one for each place along a scale's line.
    const float *factors;
    const int32_t *zeros;
    int limit;
    // Rounds up or down at random, without bias. Rounding to the nearest would erase a softmax's
    // many small gradients.
    bool stochastic;
    uint64_t key;
    Quantized result;
} Quantizing;

// Bytes that a matrix needs, and that matrix laid out in them.
size_t quantized_size(int rows, int cols, int most_parts);
Quantized quantized_new(void *memory, int rows, int cols, int most_parts);

// To unsigned bytes up to `limit`. A line with a value that is not finite gets a scale of NaN.
void quantize_rows(const Quantizing *job, Span rows);

// To signed bytes within `limit` of 0, once every tile has been measured. `part` numbers a tile's
// rows among the result's `parts`.
void measure_columns(const Quantizing *job, Tile tile, int part);
void quantize_columns(const Quantizing *job, Tile tile, int part);

// The sum of each row of signed bytes.
void sum_rows(Quantized matrix, int cols, Span rows, int32_t *sums);

// What turns sums of bytes into values, for each row and each column of a product:
// value = (sum - row offset * column offset) * row scale * column scale * factor.
// NULL stands for ones, except in the column offsets, which are the sum of `parts` runs.
typedef struct {
    const int32_t *row_offsets, *col_offsets;
    const float *row_scales, *col_scales;
    int parts;
    size_t run;
    float factor;
    bool adds;
} Scaling;

// `sums` holds the tile alone.
void dequantize(const Scaling *scaling, const int32_t *sums, int stride, Matrix output, Tile tile);
