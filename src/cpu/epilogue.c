#include "cpu/epilogue.h"

#include "cpu/operations.h"

INLINED void activate_row(Activation activation, float *values, const float *bias, float *kept,
                          int count) {
    if (bias && !kept) {
#pragma omp simd
        for (int i = 0; i < count; i++)
            values[i] = activation_value(activation, values[i] + bias[i]);
        return;
    }
    if (bias)
#pragma omp simd
        for (int i = 0; i < count; i++)
            values[i] += bias[i];
    if (kept)
        memcpy(kept, values, (size_t)count * sizeof *kept);
#pragma omp simd
    for (int i = 0; i < count; i++)
        values[i] = activation_value(activation, values[i]);
}

VECTORISED static void activate_rows(Matrix values, Activation activation, const float *bias,
                                     Matrix kept) {
    WITH_CONSTANT (known, activation, ACTIVATION_COUNT) {
        for (int row = 0; row < values.rows; row++)
            activate_row(known, row_of(values, row), bias, kept.data ? row_of(kept, row) : NULL,
                         values.cols);
    }
}

void activate_tile(Matrix values, const Epilogue *epilogue, Tile tile) {
    if (!epilogue || (!epilogue->bias && !epilogue->activation && !epilogue->kept.data))
        return;
    activate_rows(matrix_tile(values, tile), epilogue->activation,
                  epilogue->bias ? epilogue->bias + tile.first_col : NULL,
                  epilogue->kept.data ? matrix_tile(epilogue->kept, tile) : epilogue->kept);
}

INLINED void derive_row(Activation activation, float *gradient, const float *saved, float *sums,
                        int count) {
    if (sums) {
#pragma omp simd
        for (int i = 0; i < count; i++) {
            gradient[i] *= activation_slope(activation, saved[i]);
            sums[i] += gradient[i];
        }
    } else {
#pragma omp simd
        for (int i = 0; i < count; i++)
            gradient[i] *= activation_slope(activation, saved[i]);
    }
}

VECTORISED static void derive_rows(Matrix gradient, Activation activation, Matrix saved,
                                   float *sums) {
    WITH_CONSTANT (known, activation, ACTIVATION_COUNT) {
        for (int row = 0; row < gradient.rows; row++)
            derive_row(known, row_of(gradient, row), row_of(saved, row), sums, gradient.cols);
    }
}

void derive_tile(Matrix gradient, const Derivative *derivative, Tile tile, float *sums) {
    if (!derivative->activation && !sums)
        return;
    Matrix saved = derivative->activation ? derivative->saved : gradient;
    derive_rows(matrix_tile(gradient, tile), derivative->activation, matrix_tile(saved, tile),
                sums ? sums + tile.first_col : NULL);
}

static size_t part_size(size_t count) {
    return (size_t)round_up((int64_t)count, CACHE_LINE_FLOATS);
}

size_t partial_sums_size(int parts, size_t count) {
    return (size_t)parts * part_size(count) * sizeof(float);
}

PartialSums partial_sums_new(void *scratch, float *total, int parts, size_t count) {
    PartialSums sums = {total ? scratch : NULL, total, MAX(parts, 1), count};
    if (sums.values)
        memset(sums.values, 0, partial_sums_size(sums.parts, count));
    return sums;
}

float *partial_sums_part(const PartialSums *sums, int part) {
    return sums->values ? sums->values + (size_t)part * part_size(sums->count) : NULL;
}

VECTORISED static void add_parts(const void *job, Task task) {
    const PartialSums *sums = job;
    Span span = task_share(task, (int64_t)sums->count);
    float *total = sums->total + span.first;
    memcpy(total, sums->values + span.first, (size_t)span.count * sizeof *total);
    for (int part = 1; part < sums->parts; part++) {
        const float *values = partial_sums_part(sums, part) + span.first;
#pragma omp simd
        for (int64_t i = 0; i < span.count; i++)
            total[i] += values[i];
    }
}

void partial_sums_finish(Cpu *cpu, const PartialSums *sums) {
    if (sums->values)
        cpu_run(cpu, 0.5 * sums->parts * (double)sums->count, add_parts, sums);
}

typedef struct {
    Matrix values;
    const Epilogue *epilogue;
    const Derivative *derivative;
    PartialSums bias;
} Job;

static void activate_task(const void *argument, Task task) {
    const Job *job = argument;
    activate_tile(job->values, job->epilogue,
                  tile_of_rows(job->values, task_share(task, job->values.rows)));
}

void cpu_activate(Backend *backend, Matrix values, const Epilogue *epilogue) {
    Job job = {.values = values, .epilogue = epilogue};
    cpu_run(cpu_of(backend), matrix_size(values), activate_task, &job);
}

static void derive_task(const void *argument, Task task) {
    const Job *job = argument;
    derive_tile(job->values, job->derivative,
                tile_of_rows(job->values, task_share(task, job->values.rows)),
                partial_sums_part(&job->bias, task.number));
}

void cpu_derive(Backend *backend, Matrix gradient, const Derivative *derivative) {
    Cpu *cpu = cpu_of(backend);
    int threads = cpu_threads_for(cpu, matrix_size(gradient));
    void *scratch = cpu_shared_scratch(cpu, partial_sums_size(threads, gradient.cols));
    Job job = {.values = gradient,
               .derivative = derivative,
               .bias =
                   partial_sums_new(scratch, derivative->bias_gradient, threads, gradient.cols)};
    cpu_run_tasks(cpu, threads, threads, derive_task, &job);
    partial_sums_finish(cpu, &job.bias);
}
