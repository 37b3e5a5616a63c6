// Max and average pooling. The channels of a place are the vector.
#include "cpu/operations.h"

enum { CHANNELS_AT_ONCE = 16 };

typedef struct {
    const Pool *pool;
    Matrix output_gradient, input_gradient; // none in the forward pass
} Job;

// The part of one output's kernel that lies on the image, for a run of channels.
typedef struct {
    int top, bottom, left, right; // bottom and right are just outside
    int width, stride, count;     // of the image; between places; channels
} Window;

INLINED Window window_at(const Sweep *sweep, int y, int x, int count) {
    int top = slide_input(sweep->down, y, 0), left = slide_input(sweep->across, x, 0);
    return (Window){MAX(top, 0),
                    MIN(top + sweep->down.size, sweep->input.height),
                    MAX(left, 0),
                    MIN(left + sweep->across.size, sweep->input.width),
                    sweep->input.width,
                    sweep->input.channels,
                    count};
}

INLINED int offset_of(Window window, int y, int x) {
    return (y * window.width + x) * window.stride;
}

INLINED float share_of(Window window) {
    return 1.0f / (float)MAX((window.bottom - window.top) * (window.right - window.left), 1);
}

// NaN wins, so that the loss reports it.
INLINED bool beats(float value, float best) {
    return (value > best) | (value != value);
}

INLINED void pool_window(PoolKind kind, Window window, const float *input, float *output) {
    float share = share_of(window);
    float pooled[CHANNELS_AT_ONCE];
    for (int i = 0; i < window.count; i++)
        pooled[i] = kind == POOL_MAX ? -INFINITY : -0.0f;
    for (int y = window.top; y < window.bottom; y++)
        for (int x = window.left; x < window.right; x++) {
            const float *values = input + offset_of(window, y, x);
#pragma omp simd
            for (int i = 0; i < window.count; i++)
                if (kind == POOL_MAX)
                    pooled[i] = beats(values[i], pooled[i]) ? values[i] : pooled[i];
                else
                    pooled[i] += share * values[i];
        }
    memcpy(output, pooled, window.count * sizeof *output);
}

INLINED void find_winners(Window window, const float *input, int *winners) {
    float best[CHANNELS_AT_ONCE];
    for (int i = 0; i < window.count; i++) {
        best[i] = -INFINITY;
        winners[i] = offset_of(window, window.top, window.left);
    }
    for (int y = window.top; y < window.bottom; y++)
        for (int x = window.left; x < window.right; x++) {
            int offset = offset_of(window, y, x);
#pragma omp simd
            for (int i = 0; i < window.count; i++) {
                float value = input[offset + i], leader = best[i];
                int winner = winners[i];
                winners[i] = beats(value, leader) ? offset : winner;
                best[i] = beats(value, leader) ? value : leader;
            }
        }
}

INLINED void spread_window(PoolKind kind, Window window, const float *input, const float *gradient,
                           float *input_gradient) {
    int winners[CHANNELS_AT_ONCE];
    if (kind == POOL_MAX)
        find_winners(window, input, winners);
    float share = share_of(window);
    for (int y = window.top; y < window.bottom; y++)
        for (int x = window.left; x < window.right; x++) {
            int offset = offset_of(window, y, x);
#pragma omp simd
            for (int i = 0; i < window.count; i++) {
                float value = gradient[i];
                if (kind == POOL_MAX)
                    input_gradient[offset + i] += winners[i] == offset ? value : 0.0f;
                else
                    input_gradient[offset + i] += share * value;
            }
        }
}

// Backward, `output` is its gradient.
INLINED void visit_window(PoolKind kind, Window window, const float *input, float *output,
                          float *input_gradient, int first) {
    if (input_gradient)
        spread_window(kind, window, input + first, output + first, input_gradient + first);
    else
        pool_window(kind, window, input + first, output + first);
}

INLINED void pool_sample(PoolKind kind, const Job *job, int64_t row) {
    Sweep sweep = job->pool->sweep;
    const float *input = row_of(job->pool->input, row);
    float *input_gradient = job->input_gradient.data ? row_of(job->input_gradient, row) : NULL;
    float *output = row_of(input_gradient ? job->output_gradient : job->pool->output, row);
    int channels = sweep.input.channels, rest = channels % CHANNELS_AT_ONCE;
    int values_a_window = shape_size(sweep.input) / shape_places(sweep.output);
    if (input_gradient)
        memset(input_gradient, 0, (size_t)shape_size(sweep.input) * sizeof(float));
    for (int y = 0; y < sweep.output.height; y++)
        for (int x = 0; x < sweep.output.width; x++, output += channels) {
            // Windows visit several lines in turn, which the processor does not foresee.
            int64_t ahead = (int64_t)(y + 2) * sweep.output.width + x;
            prefetch_floats(input + ahead * values_a_window, values_a_window);
            // With a constant count, a window's values stay in registers.
            for (int first = 0; first < channels - rest; first += CHANNELS_AT_ONCE)
                visit_window(kind, window_at(&sweep, y, x, CHANNELS_AT_ONCE), input, output,
                             input_gradient, first);
            if (rest)
                visit_window(kind, window_at(&sweep, y, x, rest), input, output, input_gradient,
                             channels - rest);
        }
}

VECTORISED static void pool_task(const void *argument, Task task) {
    const Job *job = argument;
    Span rows = task_share(task, job->pool->input.rows);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        if (job->pool->kind == POOL_MAX)
            pool_sample(POOL_MAX, job, row);
        else
            pool_sample(POOL_AVERAGE, job, row);
}

void cpu_pool_forward(Backend *backend, const Pool *pool) {
    cpu_run(cpu_of(backend), matrix_size(pool->input), pool_task, &(Job){.pool = pool});
}

void cpu_pool_backward(Backend *backend, const Pool *pool, Matrix output_gradient,
                       Matrix input_gradient) {
    if (input_gradient.data)
        cpu_run(cpu_of(backend), 2 * matrix_size(pool->input), pool_task,
                &(Job){pool, output_gradient, input_gradient});
}
