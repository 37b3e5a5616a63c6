// Layer norm: each row is standardised by itself.
#include "cpu/epilogue.h"
#include "cpu/operations.h"
#include "math/norm.h"

typedef struct {
    const Norm *norm;
    const Epilogue *epilogue;
    const NormBackward *backward;
    PartialSums gain;
} Job;

VECTORISED static void layer_forward_task(const void *argument, Task task) {
    const Job *job = argument;
    const Norm *norm = job->norm;
    const float *gain = norm->gain;
    int cols = norm->input.cols;
    Span rows = task_share(task, norm->input.rows);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const float *input = row_of(norm->input, row);
        float *output = row_of(norm->output, row);
        double sum = 0, square_sum = 0;
#pragma omp simd reduction(+ : sum, square_sum)
        for (int i = 0; i < cols; i++) {
            sum += input[i];
            square_sum += (double)input[i] * input[i];
        }
        Moments moments = moments_from_sums(sum, square_sum, cols);
        float mean = norm->mean[row] = moments.mean;
        float scale = norm->scale[row] = norm_scale(moments.variance);
#pragma omp simd
        for (int i = 0; i < cols; i++)
            output[i] = gain[i] * normalized(input[i], mean, scale);
        activate_tile(norm->output, job->epilogue, (Tile){(int)row, 1, 0, cols});
    }
}

void cpu_layer_norm_forward(Backend *backend, const Norm *norm, const Epilogue *epilogue) {
    cpu_run(cpu_of(backend), 2 * matrix_size(norm->input), layer_forward_task,
            &(Job){.norm = norm, .epilogue = epilogue});
}

VECTORISED static void layer_backward_task(const void *argument, Task task) {
    const Job *job = argument;
    const Norm *norm = job->norm;
    const float *gain = norm->gain;
    float *gain_gradient = partial_sums_part(&job->gain, task.number);
    int cols = norm->input.cols;
    Span rows = task_share(task, norm->input.rows);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const float *input = row_of(norm->input, row);
        const float *gradient = row_of(job->backward->output_gradient, row);
        float mean = norm->mean[row], scale = norm->scale[row], sum = 0, product_sum = 0;
        if (gain_gradient)
#pragma omp simd
            for (int i = 0; i < cols; i++)
                gain_gradient[i] += gradient[i] * normalized(input[i], mean, scale);
        if (!job->backward->input_gradient.data)
            continue;
#pragma omp simd reduction(+ : sum, product_sum)
        for (int i = 0; i < cols; i++) {
            sum += gain[i] * gradient[i];
            product_sum += gain[i] * gradient[i] * normalized(input[i], mean, scale);
        }
        float *result = row_of(job->backward->input_gradient, row);
#pragma omp simd
        for (int i = 0; i < cols; i++)
            result[i] =
                norm_input_gradient(gain[i] * gradient[i], normalized(input[i], mean, scale), scale,
                                    sum / (float)cols, product_sum / (float)cols);
    }
}

void cpu_layer_norm_backward(Backend *backend, const Norm *norm, const NormBackward *backward) {
    Cpu *cpu = cpu_of(backend);
    int threads = cpu_threads_for(cpu, 2 * matrix_size(norm->input)), cols = norm->input.cols;
    void *scratch = cpu_shared_scratch(cpu, partial_sums_size(threads, cols));
    Job job = {.norm = norm,
               .backward = backward,
               .gain = partial_sums_new(scratch, backward->gain_gradient, threads, cols)};
    cpu_run_tasks(cpu, threads, threads, layer_backward_task, &job);
    partial_sums_finish(cpu, &job.gain);
}
