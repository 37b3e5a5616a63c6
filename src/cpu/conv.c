// Convolution as oneDNN's products of filters and patches, a block at a time so that the patches
// stay in cache. Each thread takes whole samples.
#include "cpu/epilogue.h"
#include "cpu/narrow_conv.h"
#include "cpu/operations.h"
#include "cpu/patches.h"
#include "cpu/product.h"

enum { BLOCK_BYTES = 256 << 10, LEAST_BLOCK = 96 };

typedef struct {
    Plan plan;
    ConvSpec spec;
    bool winograd;
    int planes;
    int patches;        // of a sample
    int depth;          // values of a patch in one plane
    int block;          // patches in one product
    NarrowConv *narrow; // if not NULL, it does all the work
} ConvPlan;

typedef struct {
    Cpu *cpu;
    const ConvPlan *plan;
    Matrix input, output; // backward, the output's gradient
    Planes filters;       // forward, transposed
    Epilogue epilogue;
    const ProductBackward *backward;
    PartialSums filter_sums, bias;
} Job;

static Planes planes_at(void *memory, int rows, int cols) {
    return (Planes){matrix_packed(memory, rows, cols, ELEMENT_F32),
                    spread_stride((size_t)rows * cols, sizeof(float))};
}

static size_t planes_count(const ConvPlan *plan, int rows, int cols) {
    return plan->planes * planes_at(NULL, rows, cols).step;
}

static Planes filter_planes(const ConvPlan *plan, void *memory) {
    return planes_at(memory, plan->spec.filters.rows, plan->depth);
}

// How many values the filters have in the form that products use.
static size_t filter_count(const ConvPlan *plan) {
    return plan->winograd ? planes_count(plan, plan->spec.filters.rows, plan->depth)
                          : (size_t)matrix_size(plan->spec.filters);
}

typedef struct {
    int64_t first; // patch
    Planes inputs, outputs;
} Block;

static void move_inputs(const ConvPlan *plan, Matrix images, const Block *block, Direction way) {
    (plan->winograd ? winograd_inputs : plain_patches)(&plan->spec.sweep, images, block->first,
                                                       block->inputs, way);
}

static void multiply_planes(const Job *job, Planes left, bool left_transposed, Planes right,
                            Planes output, bool adds) {
    for (int i = 0; i < job->plan->planes; i++)
        multiply(job->cpu, &(Product){{plane_of(left, i), left_transposed},
                                      {plane_of(right, i), false},
                                      plane_of(output, i),
                                      1,
                                      adds});
}

static void forward_block(const Job *job, const Block *block) {
    move_inputs(job->plan, job->input, block, FORWARDS);
    multiply_planes(job, block->inputs, false, job->filters, block->outputs, false);
    if (job->plan->winograd)
        winograd_outputs(&job->plan->spec.sweep, job->output, block->first, block->outputs,
                         FORWARDS);
}

static void backward_block(const Job *job, const Block *block, Task task) {
    const ConvPlan *plan = job->plan;
    if (plan->winograd)
        winograd_outputs(&plan->spec.sweep, job->output, block->first, block->outputs, BACKWARDS);
    if (job->backward->weight_gradient) {
        move_inputs(plan, job->input, block, FORWARDS);
        multiply_planes(job, block->outputs, true, block->inputs,
                        filter_planes(plan, partial_sums_part(&job->filter_sums, task.number)),
                        true);
    }
    Matrix gradient = job->backward->input_gradient;
    if (!gradient.data)
        return;
    int64_t end = divide_up(block->first + block->inputs.first.rows, plan->patches);
    for (int64_t begun = divide_up(block->first, plan->patches); begun < end; begun++)
        memset(row_of(gradient, begun), 0, gradient.cols * sizeof(float));
    multiply_planes(job, block->outputs, false, job->filters, block->inputs, false);
    move_inputs(plan, gradient, block, BACKWARDS);
}

// Applies the epilogue or the derivative to the samples that are now whole.
static void finish_samples(const Job *job, int first, int count, Task task) {
    const ProductBackward *backward = job->backward;
    Shape shape = backward ? job->plan->spec.sweep.input : job->plan->spec.sweep.output;
    Tile tile = {first * shape_places(shape), count * shape_places(shape), 0, shape.channels};
    if (!backward) {
        activate_tile(matrix_by_channel(job->output, shape.channels), &job->epilogue, tile);
    } else if (backward->input_gradient.data) {
        Derivative below = backward->below;
        below.saved = matrix_by_channel(below.saved, shape.channels);
        derive_tile(matrix_by_channel(backward->input_gradient, shape.channels), &below, tile,
                    partial_sums_part(&job->bias, task.number));
    }
}

static void conv_task(const void *argument, Task task) {
    const Job *job = argument;
    const ConvPlan *plan = job->plan;
    int channels = plan->spec.sweep.output.channels;
    Span samples = task_share(task, job->input.rows);
    int64_t end = (samples.first + samples.count) * plan->patches;
    for (int64_t first = samples.first * plan->patches; first < end; first += plan->block) {
        int count = (int)MIN(plan->block, end - first);
        float *outputs = plan->winograd
                             ? (float *)task.scratch + planes_count(plan, plan->block, plan->depth)
                             : row_of(job->output, 0) + first * channels;
        Block block = {first, planes_at(task.scratch, count, plan->depth),
                       planes_at(outputs, count, channels)};
        if (job->backward)
            backward_block(job, &block, task);
        else
            forward_block(job, &block);
        int whole = (int)(first / plan->patches);
        finish_samples(job, whole, (int)((first + count) / plan->patches) - whole, task);
    }
}

typedef struct {
    Matrix filters;
    Planes planes;
    Direction direction;
} FilterJob;

static void filter_task(const void *argument, Task task) {
    const FilterJob *job = argument;
    winograd_filters(job->filters, task_share(task, job->filters.rows), job->planes,
                     job->direction);
}

static void transform_filters(const Job *job, void *filters, Direction direction) {
    FilterJob transform = {job->plan->spec.filters, job->filters, direction};
    transform.filters.data = filters;
    cpu_run(job->cpu, matrix_size(transform.filters), filter_task, &transform);
}

// Once for all blocks: oneDNN would otherwise do it in each product.
static Planes transposed_filters(const Job *job) {
    Matrix filters = job->filters.first;
    char *memory = job->cpu->shared.bytes + partial_sums_size(1, filter_count(job->plan));
    Planes result = planes_at(memory, filters.cols, filters.rows);
    transpose_planes(job->cpu, job->filters, result, job->plan->planes);
    return result;
}

// The shared scratch memory holds Winograd's filters, and then either the transposed filters or
// both partial sums.
static char *shared_scratch(Cpu *cpu, const ConvPlan *plan) {
    size_t size = partial_sums_size(2, filter_count(plan));
    if (plan->spec.training)
        size += partial_sums_size(cpu->threads - 1, filter_count(plan)) +
                partial_sums_size(cpu->threads, plan->spec.sweep.input.channels);
    return cpu_shared_scratch(cpu, size);
}

Plan *cpu_conv_plan(Backend *backend, const ConvSpec *spec) {
    Cpu *cpu = cpu_of(backend);
    const Sweep *sweep = &spec->sweep;
    ConvPlan *plan = ARENA_NEW(&cpu->arena, ConvPlan, 1);
    NarrowConv *narrow = narrow_conv_new(cpu, spec);
    *plan = (ConvPlan){{narrow ? "int8" : "fp32"},
                       *spec,
                       .planes = 1,
                       .patches = shape_places(sweep->output),
                       .depth = spec->filters.cols,
                       .narrow = narrow};
    if (narrow)
        return &plan->plan;
    if (winograd_suits(sweep)) {
        plan->winograd = true;
        plan->planes = WINOGRAD_PLANES;
        plan->patches = winograd_patches_an_image(sweep);
        plan->depth = sweep->input.channels;
    }
    size_t patch_size = plan->planes * sizeof(float) * (plan->depth + sweep->output.channels);
    plan->block = (int)MAX(BLOCK_BYTES / patch_size / 12 * 12, LEAST_BLOCK);
    // The room for outputs also takes the excess of the last plain patch.
    cpu_reserve_worker_scratch(cpu, sizeof(float) *
                                        (planes_count(plan, plan->block, plan->depth) +
                                         planes_count(plan, plan->block, sweep->output.channels)));
    shared_scratch(cpu, plan);
    return &plan->plan;
}

static Job job_new(Backend *backend, const Plan *plan, Matrix input, Matrix output) {
    Job job = {cpu_of(backend), (const ConvPlan *)plan, input, .output = output};
    void *filters = job.plan->spec.filters.data;
    job.filters = filter_planes(job.plan, job.plan->winograd ? job.cpu->shared.bytes : filters);
    if (job.plan->winograd)
        transform_filters(&job, filters, FORWARDS);
    return job;
}

static int threads_for(const Job *job) {
    double cycles = matrix_size(job->output) * (job->plan->spec.filters.cols + 16) / 16;
    return MIN(cpu_threads_for(job->cpu, cycles), MAX(job->input.rows, 1));
}

void cpu_conv_forward(Backend *backend, Plan *plan, Matrix input, Matrix output,
                      const Epilogue *epilogue) {
    if (((ConvPlan *)plan)->narrow) {
        narrow_conv_forward(((ConvPlan *)plan)->narrow, input, output, *epilogue);
        return;
    }
    Job job = job_new(backend, plan, input, output);
    job.filters = transposed_filters(&job);
    job.epilogue = *epilogue;
    job.epilogue.kept = matrix_by_channel(epilogue->kept, job.plan->spec.sweep.output.channels);
    int threads = threads_for(&job);
    cpu_run_tasks(job.cpu, threads, threads, conv_task, &job);
}

void cpu_conv_backward(Backend *backend, Plan *plan, const ProductBackward *backward) {
    if (((ConvPlan *)plan)->narrow) {
        narrow_conv_backward(((ConvPlan *)plan)->narrow, backward);
        return;
    }
    Job job = job_new(backend, plan, backward->input, backward->output_gradient);
    job.backward = backward;
    if (cpu_failed(job.cpu))
        return;
    int threads = threads_for(&job);
    size_t count = filter_count(job.plan);
    float *total = backward->weight_gradient;
    bool transforms = total && job.plan->winograd;
    char *scratch = job.cpu->shared.bytes + partial_sums_size(1, count);
    // Winograd's gradient takes the place of its filters, which are done with by then.
    job.filter_sums =
        partial_sums_new(scratch, transforms ? job.filters.first.data : total, threads, count);
    if (backward->input_gradient.data)
        job.bias = partial_sums_new(scratch + partial_sums_size(threads, count),
                                    backward->below.bias_gradient, threads,
                                    job.plan->spec.sweep.input.channels);
    cpu_run_tasks(job.cpu, threads, threads, conv_task, &job);
    partial_sums_finish(job.cpu, &job.filter_sums);
    partial_sums_finish(job.cpu, &job.bias);
    if (transforms)
        transform_filters(&job, total, BACKWARDS);
}
