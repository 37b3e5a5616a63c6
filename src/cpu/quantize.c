#include "cpu/quantize.h"

#include "cpu/integer.h"

// Values are rounded in fixed point, with this many bits below the unit.
enum { FRACTION = 22, COLUMNS_AT_ONCE = 2048 };
static const float least_range = 1e-28f; // a narrower line counts as zeros

// Scales are this much larger than they need be, so that rounding carries no value past a limit.
static const float margin = 1 + 0x1p-18f;

static size_t run_for(int rows, int cols) {
    return (size_t)round_up(MAX(rows, cols), CACHE_LINE_FLOATS);
}

// There is room after each row for the excess of a patch.
static size_t stride_for(int cols) {
    return spread_stride((size_t)cols + INTEGER_SLACK, 1);
}

size_t quantized_size(int rows, int cols, int most_parts) {
    return rows * stride_for(cols) + INTEGER_SLACK +
           run_for(rows, cols) * (sizeof(float) + 2 * sizeof(int32_t) * most_parts);
}

Quantized quantized_new(void *memory, int rows, int cols, int most_parts) {
    size_t run = run_for(rows, cols);
    float *scales = memory;
    int32_t *offsets = (int32_t *)(scales + run), *reaches = offsets + run * most_parts;
    return (Quantized){(uint8_t *)(reaches + run * most_parts),
                       (int)stride_for(cols),
                       scales,
                       offsets,
                       reaches,
                       1,
                       run};
}

// What is added before rounding down: `start + step * column`, in 32 bits of fraction. With a
// random start each is uniform, and steps of the golden ratio spread those of a row evenly.
typedef struct {
    uint32_t start, step;
} Dither;

INLINED Dither dither_for(const Quantizing *job, int64_t row) {
    return job->stochastic ? (Dither){(uint32_t)random_key(job->key, row), 0x9e3779b9u}
                           : (Dither){1u << 31, 0};
}

// `value` is in units of 2^-FRACTION.
INLINED int32_t rounded(float value, uint32_t dither) {
    return ((int32_t)value + (int32_t)(dither >> (32 - FRACTION))) >> FRACTION;
}

INLINED void quantize_row(const Quantizing *job, int64_t row, bool has_factors) {
    const float *source = row_of(job->source, row), *factors = job->factors;
    uint8_t *bytes = job->result.bytes + row * job->result.stride;
    int count = job->source.cols, limit = job->limit;
    // As signed bits the highest value is the largest, and as unsigned bits the lowest is.
    int32_t high = 0;
    uint32_t low = bits_of(-0.0f);
    for (int i = 0; i < count; i++) {
        int32_t bits = bits_of(has_factors ? source[i] * factors[i] : source[i]);
        high = MAX(high, bits);
        low = MAX(low, (uint32_t)bits);
    }
    float lowest = float_of((int32_t)low), range = float_of(high) - lowest;
    if (!isfinite(range) || range < least_range) {
        job->result.scales[row] = isfinite(range) ? 0 : NAN;
        job->result.offsets[row] = 0;
        memset(bytes, 0, count);
        return;
    }
    // One step is spare, so that 0 can fall on a whole number.
    float scale = range / (float)(limit - 1) * margin * margin, inverse = (1 << FRACTION) / scale;
    int32_t zero = (int32_t)ceilf(-lowest / scale * margin);
    job->result.scales[row] = scale;
    job->result.offsets[row] = zero;
    Dither dither = dither_for(job, row);
    for (int i = 0; i < count; i++, dither.start += dither.step) {
        float value = has_factors ? source[i] * factors[i] : source[i];
        bytes[i] = (uint8_t)(zero + rounded(value * inverse, dither.start));
    }
}

VECTORISED static void rows_to_bytes(const Quantizing *job, Span rows) {
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        if (job->factors)
            quantize_row(job, row, true);
        else
            quantize_row(job, row, false);
}

void quantize_rows(const Quantizing *job, Span rows) {
    rows_to_bytes(job, rows);
}

VECTORISED static void find_reaches(const Quantizing *job, Tile tile, int32_t *restrict reaches) {
    memset(reaches, 0, tile.cols * sizeof *reaches);
    for (int row = tile.first_row; row < tile.first_row + tile.rows; row++) {
        const float *source = row_of(job->source, row) + tile.first_col;
        float factor = job->factors ? job->factors[row] : 1.0f;
        for (int i = 0; i < tile.cols; i++)
            reaches[i] = MAX(reaches[i], bits_of(source[i] * factor) & INT32_MAX);
    }
}

void measure_columns(const Quantizing *job, Tile tile, int part) {
    find_reaches(job, tile, job->result.reaches + part * job->result.run + tile.first_col);
}

// False if a column is not finite. All of these then get a scale of NaN.
INLINED bool choose_scales(const Quantizing *job, Tile tile, int part, float *inverses) {
    Quantized result = job->result;
    int32_t reaches[COLUMNS_AT_ONCE] = {0}, most = 0;
    for (int other = 0; other < result.parts; other++)
        for (int i = 0; i < tile.cols; i++) {
            reaches[i] = MAX(reaches[i], result.reaches[other * result.run + tile.first_col + i]);
            most = MAX(most, reaches[i]);
        }
    bool finite = isfinite(float_of(most));
    float step = finite ? margin / (float)job->limit : NAN;
    for (int i = 0; i < tile.cols; i++) {
        float range = float_of(reaches[i]);
        inverses[i] = range < least_range ? 0 : (1 << FRACTION) / (range * step);
    }
    for (int i = 0; part == 0 && i < tile.cols; i++)
        result.scales[tile.first_col + i] = float_of(reaches[i]) * step;
    return finite;
}

VECTORISED static void columns_to_bytes(const Quantizing *job, Tile tile, int part) {
    int32_t sums[COLUMNS_AT_ONCE] = {0};
    float inverses[COLUMNS_AT_ONCE];
    int rows = choose_scales(job, tile, part, inverses) ? tile.rows : 0;
    for (int64_t row = tile.first_row; row < tile.first_row + rows; row++) {
        const float *source = row_of(job->source, row) + tile.first_col;
        int8_t *bytes = (int8_t *)job->result.bytes + row * job->result.stride + tile.first_col;
        float factor = job->factors ? job->factors[row] : 1.0f;
        int32_t weight = job->zeros ? job->zeros[row] : 1;
        Dither dither = dither_for(job, row);
        dither.start += dither.step * (uint32_t)tile.first_col;
        INDEPENDENT
        for (int i = 0; i < tile.cols; i++, dither.start += dither.step) {
            int32_t whole = rounded(source[i] * factor * inverses[i], dither.start);
            bytes[i] = (int8_t)whole;
            sums[i] += weight * whole;
        }
    }
    memcpy(job->result.offsets + part * job->result.run + tile.first_col, sums,
           tile.cols * sizeof *sums);
}

void quantize_columns(const Quantizing *job, Tile tile, int part) {
    for (int end = tile.first_col + tile.cols; tile.first_col < end; tile.first_col += tile.cols) {
        tile.cols = MIN(end - tile.first_col, COLUMNS_AT_ONCE);
        columns_to_bytes(job, tile, part);
    }
}

VECTORISED static int32_t sum_of(const int8_t *bytes, int count) {
    int32_t sum = 0;
    for (int i = 0; i < count; i++)
        sum += bytes[i];
    return sum;
}

void sum_rows(Quantized matrix, int cols, Span rows, int32_t *sums) {
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        sums[row] = sum_of((const int8_t *)matrix.bytes + row * matrix.stride, cols);
}

VECTORISED static void sums_to_values(const Scaling *scaling, const int32_t *sums, int stride,
                                      Matrix output, Tile tile) {
    int32_t offsets[INTEGER_TILE] = {0};
    for (int part = 0; part < scaling->parts; part++) {
        const int32_t *run = scaling->col_offsets + part * scaling->run + tile.first_col;
        for (int i = 0; i < tile.cols; i++)
            offsets[i] += run[i];
    }
    float scales[INTEGER_TILE];
    for (int i = 0; i < tile.cols; i++)
        scales[i] = scaling->col_scales ? scaling->col_scales[tile.first_col + i] : 1.0f;
    WITH_CONSTANT (adds, scaling->adds, 2) {
        for (int row = tile.first_row; row < tile.first_row + tile.rows; row++, sums += stride) {
            float *values = row_of(output, row) + tile.first_col;
            int32_t offset = scaling->row_offsets ? scaling->row_offsets[row] : 1;
            float scale = scaling->factor * (scaling->row_scales ? scaling->row_scales[row] : 1.0f);
            // The rows of a tile are too far apart for the processor to foresee.
            if (tile.cols < output.cols)
                prefetch_floats(values + 2 * (size_t)output.stride, tile.cols);
#pragma omp simd
            for (int i = 0; i < tile.cols; i++) {
                float value = (float)(sums[i] - offset * offsets[i]) * scale * scales[i];
                values[i] = adds ? values[i] + value : value;
            }
        }
    }
}

void dequantize(const Scaling *scaling, const int32_t *sums, int stride, Matrix output, Tile tile) {
    sums_to_values(scaling, sums, stride, output, tile);
}
