// Dropout, and weighted sums of matrices.
#include "cpu/operations.h"

typedef struct {
    Matrix input, output;
    float rate;
    int layer;
    const StepValues *step;
} Dropout;

VECTORISED static void dropout_task(const void *job, Task task) {
    const Dropout *dropout = job;
    Span rows = task_share(task, dropout->input.rows);
    float rate = dropout->rate;
    int cols = dropout->input.cols;
    for (int row = (int)rows.first; row < rows.first + rows.count; row++) {
        uint64_t key = dropout_row_key(dropout->step->random_key, dropout->layer,
                                       dropout->step->first_row + row);
        const float *input = row_of(dropout->input, row);
        float *output = row_of(dropout->output, row);
#pragma omp simd
        for (int i = 0; i < cols; i++)
            output[i] = input[i] * dropout_factor(key, i, rate);
    }
}

void cpu_dropout(Backend *backend, Matrix input, Matrix output, float rate, int layer) {
    Cpu *cpu = cpu_of(backend);
    cpu_run(cpu, matrix_size(input), dropout_task,
            &(Dropout){input, output, rate, layer, &cpu->step});
}

INLINED float load(bool is_bf16, const void *values, int64_t index) {
    if (!is_bf16)
        return ((const float *)values)[index];
    return float_of((int32_t)((uint32_t)((const uint16_t *)values)[index] << 16));
}

// Rounds to the nearest, and of two to the even one.
INLINED void store(bool is_bf16, void *values, int64_t index, float value) {
    uint32_t bits = bits_of(value);
    if (is_bf16)
        ((uint16_t *)values)[index] =
            (uint16_t)(isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    else
        ((float *)values)[index] = value;
}

typedef struct {
    Matrix output, a, b;
    float a_factor, b_factor;
} Combination;

enum { OUTPUT_BF16 = 1, A_BF16 = 2, B_BF16 = 4, NO_B = 8, VARIANTS = 12 };

INLINED void combine_run(int variant, const Combination *job, int64_t row, Span cols) {
    Combination own = *job;
#pragma omp simd
    for (int64_t i = cols.first; i < cols.first + cols.count; i++) {
        float sum = own.a_factor * load(variant & A_BF16, own.a.data, row * own.a.stride + i);
        if (!(variant & NO_B))
            sum += own.b_factor * load(variant & B_BF16, own.b.data, row * own.b.stride + i);
        store(variant & OUTPUT_BF16, own.output.data, row * own.output.stride + i, sum);
    }
}

VECTORISED static void combine_task(const void *argument, Task task) {
    const Combination *job = argument;
    Span rows = {0, job->output.rows}, cols = {0, job->output.cols};
    if (rows.count < task.count) // a flat buffer is one long row
        cols = task_share(task, cols.count);
    else
        rows = task_share(task, rows.count);
    int variant = (job->output.element == ELEMENT_BF16 ? OUTPUT_BF16 : 0) |
                  (job->a.element == ELEMENT_BF16 ? A_BF16 : 0);
    if (!job->b.data)
        variant |= NO_B;
    else if (job->b.element == ELEMENT_BF16)
        variant |= B_BF16;
    WITH_CONSTANT (known, variant, VARIANTS) {
        for (int64_t row = rows.first; row < rows.first + rows.count; row++)
            combine_run(known, job, row, cols);
    }
}

void cpu_combine(Backend *backend, Matrix output, float a_factor, Matrix a, float b_factor,
                 Matrix b) {
    cpu_run(cpu_of(backend), matrix_size(output), combine_task,
            &(Combination){output, a, b, a_factor, b_factor});
}
