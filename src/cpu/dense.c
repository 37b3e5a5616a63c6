// Dense layers: three products, each cut into tiles that are finished while they are in cache.
#include "cpu/dense.h"

#include "cpu/epilogue.h"
#include "cpu/narrow.h"
#include "cpu/operations.h"
#include "cpu/product.h"

enum { FLOAT_TILE = 1024, LARGE_LAYER = 1 << 14 };

typedef struct {
    Plan plan;
    Matrix weights;
    Narrow *narrow; // NULL in fp32
} DensePlan;

typedef struct {
    Product product;
    const NarrowProduct *narrow; // if not NULL, the operands as bytes
    const Epilogue *epilogue;
    const Derivative *derivative;
    Cpu *cpu;
    Tiling tiling;
    PartialSums bias;
} Job;

static void tile_task(const void *argument, Task task) {
    const Job *job = argument;
    Product part = job->product;
    Matrix output = part.output;
    Tile tile = tiling_tile(&job->tiling, task.number);
    if (!tile.rows || !tile.cols)
        return;
    if (job->narrow) {
        narrow_multiply(job->cpu, job->narrow, product_depth(&part), output, tile, task.scratch);
    } else {
        part.left.matrix = operand_lines(part.left, true, tile.first_row, tile.rows);
        part.right.matrix = operand_lines(part.right, false, tile.first_col, tile.cols);
        part.output = matrix_tile(output, tile);
        multiply_through(job->cpu, &part, task.scratch);
    }
    activate_tile(output, job->epilogue, tile);
    if (job->derivative)
        derive_tile(output, job->derivative, tile,
                    partial_sums_part(&job->bias, task.number % job->tiling.row_parts));
}

// Enough for the bias gradient below, however its rows are tiled.
static size_t bias_sums_size(const Cpu *cpu, int rows, int inputs) {
    return partial_sums_size((int)divide_up(rows, INTEGER_TILE) + cpu->threads, inputs);
}

static void run(Cpu *cpu, Job job) {
    Matrix output = job.product.output;
    int threads =
        cpu_threads_for(cpu, matrix_size(output) * (product_depth(&job.product) + 16) / 16);
    job.cpu = cpu;
    job.tiling =
        tiling_new(output.rows, output.cols, job.narrow ? INTEGER_TILE : FLOAT_TILE, threads);
    if (job.derivative)
        job.bias =
            partial_sums_new(cpu_shared_scratch(cpu, bias_sums_size(cpu, output.rows, output.cols)),
                             job.derivative->bias_gradient, job.tiling.row_parts, output.cols);
    cpu_run_tasks(cpu, threads, tiling_count(&job.tiling), tile_task, &job);
    partial_sums_finish(cpu, &job.bias);
}

Plan *cpu_dense_plan(Backend *backend, const DenseSpec *spec) {
    Cpu *cpu = cpu_of(backend);
    DensePlan *plan = ARENA_NEW(&cpu->arena, DensePlan, 1);
    Narrow *narrow = narrow_suits(cpu, spec) ? narrow_new(cpu, spec) : NULL;
    *plan = (DensePlan){{narrow ? "int8" : "fp32"}, spec->weights, narrow};
    cpu_reserve_worker_scratch(cpu, PRODUCT_SCRATCH);
    if (matrix_size(spec->weights) >= LARGE_LAYER)
        ARENA_PUSH(&cpu->arena, cpu->layer_starts, cpu->layer_count, spec->weights.data);
    if (spec->training)
        cpu_shared_scratch(cpu, bias_sums_size(cpu, spec->max_rows, spec->weights.rows) +
                                    (narrow ? narrow_backward_size(cpu, narrow) : 0));
    return &plan->plan;
}

void cpu_dense_forward(Backend *backend, Plan *plan, Matrix input, Matrix output,
                       const Epilogue *epilogue) {
    Cpu *cpu = cpu_of(backend);
    const DensePlan *dense = (DensePlan *)plan;
    Job job = {{{input, false}, {dense->weights, false}, output, 1, false}, .epilogue = epilogue};
    NarrowProduct narrow;
    if (dense->narrow && narrow_forward(cpu, dense->narrow, input, &narrow))
        job.narrow = &narrow;
    run(cpu, job);
}

void cpu_dense_backward_piece(Backend *backend, Plan *plan, const ProductBackward *backward,
                              int first_sample) {
    Cpu *cpu = cpu_of(backend);
    const DensePlan *dense = (DensePlan *)plan;
    Matrix weights = dense->weights, input = backward->input;
    Operand gradient = {backward->output_gradient, false};
    bool is_narrow = dense->narrow && input.rows;
    NarrowGradients narrow = {0};
    if (is_narrow)
        narrow = narrow_backward(cpu, dense->narrow, backward, first_sample,
                                 bias_sums_size(cpu, input.rows, input.cols));
    if (backward->input_gradient.data)
        run(cpu, (Job){{gradient, {weights, true}, backward->input_gradient, 1, false},
                       is_narrow ? &narrow.input : NULL,
                       .derivative = &backward->below});

    Product product = {{input, true}, gradient, weights, 1, false};
    if (backward->weight_gradient) {
        product.output.data = backward->weight_gradient;
        product.adds = narrow.weights.scaling.adds = first_sample > 0;
    } else if (backward->descent != 0) {
        product.factor = narrow.weights.scaling.factor = -backward->descent * cpu->step.update.rate;
        product.adds = narrow.weights.scaling.adds = true;
        cpu_parameters_changed(backend, weights.data, (size_t)weights.rows * weights.stride);
    } else {
        return;
    }
    run(cpu, (Job){product, .narrow = is_narrow ? &narrow.weights : NULL});
}

void cpu_dense_backward(Backend *backend, Plan *plan, const ProductBackward *backward) {
    cpu_dense_backward_piece(backend, plan, backward, 0);
}

Quantizing cpu_dense_narrow_input(const Plan *plan) {
    return narrow_input(((const DensePlan *)plan)->narrow);
}
