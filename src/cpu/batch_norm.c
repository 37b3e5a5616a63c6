// Batch norm: each column is standardised over the rows of all ranks.
#include "cpu/epilogue.h"
#include "cpu/operations.h"
#include "math/norm.h"

enum { VALUES_A_TILE = 4096, ROWS_AT_ONCE = 4 };

typedef struct {
    const Norm *norm;
    const Epilogue *epilogue;
    const NormBackward *backward;
    double count;          // rows over all ranks
    double *parts;         // two runs of sums for each task
    float *first, *second; // two values for each column, which the rows then use
} Job;

static size_t part_size(const Norm *norm) {
    return (size_t)round_up(2 * (int64_t)norm->input.cols, 16);
}

// In doubles: the variance is a small difference of these sums when the mean is large.
INLINED void add_inputs(const Norm *norm, int64_t first, int rows, double *sums) {
    int cols = norm->input.cols;
    INDEPENDENT
    for (int i = 0; i < cols; i++) {
        double sum = sums[i], square_sum = sums[cols + i];
        UNROLLED (row, rows) {
            double value = row_of(norm->input, first + row)[i];
            sum += value;
            square_sum += value * value;
        }
        sums[i] = sum;
        sums[cols + i] = square_sum;
    }
}

INLINED void add_gradients(const Norm *norm, Matrix gradient, int64_t first, int rows,
                           double *sums) {
    int cols = norm->input.cols;
    const float *mean = norm->mean, *scale = norm->scale;
    INDEPENDENT
    for (int i = 0; i < cols; i++) {
        float sum = 0, product_sum = 0;
        UNROLLED (row, rows) {
            float value = row_of(gradient, first + row)[i];
            sum += value;
            product_sum +=
                value * normalized(row_of(norm->input, first + row)[i], mean[i], scale[i]);
        }
        sums[i] += sum;
        sums[cols + i] += product_sum;
    }
}

INLINED void add_rows(const Job *job, int64_t first, int rows, double *sums) {
    Norm norm = *job->norm;
    if (job->backward)
        add_gradients(&norm, job->backward->output_gradient, first, rows, sums);
    else
        add_inputs(&norm, first, rows, sums);
}

VECTORISED static void sums_task(const void *argument, Task task) {
    const Job *job = argument;
    double *sums = job->parts + task.number * part_size(job->norm);
    memset(sums, 0, part_size(job->norm) * sizeof *sums);
    Span rows = task_share(task, job->norm->input.rows);
    int64_t row = rows.first, end = rows.first + rows.count;
    for (; row + ROWS_AT_ONCE <= end; row += ROWS_AT_ONCE)
        add_rows(job, row, ROWS_AT_ONCE, sums);
    for (; row < end; row++)
        add_rows(job, row, 1, sums);
}

static void take_sums(Cpu *cpu, const Norm *norm, const NormBackward *backward) {
    int threads = cpu_threads_for(cpu, matrix_size(norm->input));
    Job job = {.norm = norm, .backward = backward};
    job.parts = cpu_shared_scratch(cpu, threads * part_size(norm) * sizeof(double));
    cpu_run_tasks(cpu, threads, threads, sums_task, &job);
    if (cpu_failed(cpu))
        return;
    int cols = norm->input.cols;
    for (int i = 0; i < 2 * cols; i++) {
        norm->sums[i] = 0;
        for (int part = 0; part < threads; part++)
            norm->sums[i] += job.parts[part * part_size(norm) + i];
    }
    for (int i = 0; backward && backward->gain_gradient && i < cols; i++)
        backward->gain_gradient[i] = (float)norm->sums[cols + i];
}

void cpu_batch_norm_sums(Backend *backend, const Norm *norm) {
    take_sums(cpu_of(backend), norm, NULL);
}

void cpu_batch_norm_gradient_sums(Backend *backend, const Norm *norm,
                                  const NormBackward *backward) {
    take_sums(cpu_of(backend), norm, backward);
}

static Job job_with_columns(Cpu *cpu, const Norm *norm) {
    float *columns = cpu_shared_scratch(cpu, 2 * (size_t)norm->input.cols * sizeof(float));
    return (Job){.norm = norm,
                 .count = MAX((double)cpu->step.bunch_rows * norm->places, 1),
                 .first = columns,
                 .second = columns ? columns + norm->input.cols : NULL};
}

VECTORISED static void batch_forward_task(const void *argument, Task task) {
    const Job *job = argument;
    const Norm *norm = job->norm;
    const float *mean = job->first, *factor = job->second;
    int cols = norm->input.cols, tile_rows = VALUES_A_TILE / cols + 1;
    Span rows = task_share(task, norm->input.rows);
    for (int64_t done = 0; done < rows.count; done += tile_rows) {
        Span tile = {rows.first + done, MIN(tile_rows, rows.count - done)};
        for (int64_t row = tile.first; row < tile.first + tile.count; row++) {
            const float *input = row_of(norm->input, row);
            float *output = row_of(norm->output, row);
#pragma omp simd
            for (int i = 0; i < cols; i++)
                output[i] = normalized(input[i], mean[i], factor[i]);
        }
        activate_tile(norm->output, job->epilogue, tile_of_rows(norm->output, tile));
    }
}

void cpu_batch_norm_forward(Backend *backend, const Norm *norm, const Epilogue *epilogue) {
    Cpu *cpu = cpu_of(backend);
    Job job = job_with_columns(cpu, norm);
    job.epilogue = epilogue;
    if (cpu_failed(cpu))
        return;
    for (int i = 0, cols = norm->input.cols; i < cols; i++) {
        Moments moments = {norm->running_mean[i], norm->running_variance[i]};
        if (norm->sums) {
            Moments running = moments;
            moments = moments_from_sums(norm->sums[i], norm->sums[cols + i], job.count);
            running = moments_blend(running, moments, job.count);
            norm->running_mean[i] = running.mean;
            norm->running_variance[i] = running.variance;
        }
        norm->mean[i] = job.first[i] = moments.mean;
        norm->scale[i] = norm_scale(moments.variance);
        job.second[i] = norm->scale[i] * norm->gain[i];
    }
    cpu_run(cpu, matrix_size(norm->input), batch_forward_task, &job);
}

VECTORISED static void batch_backward_task(const void *argument, Task task) {
    const Job *job = argument;
    const Norm *norm = job->norm;
    const float *mean = norm->mean, *scale = norm->scale, *gain = norm->gain;
    const float *gradient_mean = job->first, *product_mean = job->second;
    int cols = norm->input.cols;
    Span rows = task_share(task, norm->input.rows);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const float *input = row_of(norm->input, row);
        const float *gradient = row_of(job->backward->output_gradient, row);
        float *result = row_of(job->backward->input_gradient, row);
#pragma omp simd
        for (int i = 0; i < cols; i++)
            result[i] =
                gain[i] * norm_input_gradient(gradient[i], normalized(input[i], mean[i], scale[i]),
                                              scale[i], gradient_mean[i], product_mean[i]);
    }
}

void cpu_batch_norm_backward(Backend *backend, const Norm *norm, const NormBackward *backward) {
    Cpu *cpu = cpu_of(backend);
    Job job = job_with_columns(cpu, norm);
    job.backward = backward;
    if (cpu_failed(cpu) || !backward->input_gradient.data)
        return;
    for (int i = 0; i < 2 * norm->input.cols; i++)
        job.first[i] = norm->sums ? (float)(norm->sums[i] / job.count) : 0.0f;
    cpu_run(cpu, matrix_size(norm->input), batch_backward_task, &job);
}
