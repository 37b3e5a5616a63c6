// Inputs X get a scale for each sample and weights W one for each output, and both are quantised
// once a step. In the backward products those scales run along the depth, so the gradient G takes
// them on before it is quantised: W's for G x W', and X's for X' x G.
#include "cpu/narrow.h"

#include "cpu/operations.h"

enum { SUMS_STRIDE = INTEGER_TILE + 16, SUMS_SIZE = INTEGER_TILE * SUMS_STRIDE * sizeof(int32_t) };

// Below these, quantising costs more than it saves.
enum { LEAST_ROWS = 16, LEAST_WIDTH = 48, LEAST_WEIGHTS = 96 * 96 };

struct Narrow {
    Narrow *next;
    int number;
    DenseSpec spec;
    int left_limit;
    Quantized weights, input;
    int32_t *weight_sums; // of each row
    bool weights_are_current;
    Matrix source; // what `input` was made from
};

static Quantized quantized_alloc(Cpu *cpu, int rows, int cols, int most_parts) {
    void *memory = cpu_alloc(&cpu->backend, quantized_size(rows, cols, most_parts));
    return quantized_new(memory, rows, cols, most_parts);
}

// No sum may pass 32 bits, so a very deep product gets coarser steps.
static int left_limit_for(const IntegerEngine *engine, const DenseSpec *spec) {
    int deepest =
        MAX(spec->weights.rows, spec->training ? MAX(spec->max_rows, spec->weights.cols) : 1);
    return MIN(engine->left_limit, INT32_MAX / engine->right_limit / deepest);
}

bool narrow_suits(const Cpu *cpu, const DenseSpec *spec) {
    Matrix weights = spec->weights;
    if (!cpu->integers || (spec->training && spec->max_rows < LEAST_ROWS) ||
        MIN(weights.rows, weights.cols) < LEAST_WIDTH || matrix_size(weights) < LEAST_WEIGHTS)
        return false;
    // Regression fits its targets more finely than a byte resolves, so only its gradients are
    // narrow.
    if (loss_is_regression(spec->loss) && !spec->training)
        return false;
    return left_limit_for(cpu->integers, spec) >= INT8_MAX;
}

Narrow *narrow_new(Cpu *cpu, const DenseSpec *spec) {
    const IntegerEngine *engine = cpu->integers;
    int rows = spec->max_rows, inputs = spec->weights.rows, outputs = spec->weights.cols;
    Backend *backend = &cpu->backend;
    Narrow *narrow = ARENA_NEW(&cpu->arena, Narrow, 1);
    *narrow = (Narrow){.next = cpu->narrow_layers,
                       .number = cpu->narrow_layers ? cpu->narrow_layers->number + 1 : 0,
                       .spec = *spec,
                       .left_limit = left_limit_for(engine, spec),
                       .weights = quantized_alloc(cpu, inputs, outputs, cpu->threads),
                       .input = quantized_alloc(cpu, rows, inputs, 1),
                       .weight_sums = cpu_alloc(backend, inputs * sizeof(int32_t))};
    cpu->narrow_layers = narrow;
    cpu_reserve_worker_scratch(cpu, SUMS_SIZE + engine->scratch_size);
    return narrow;
}

void cpu_parameters_changed(Backend *backend, const float *first, size_t count) {
    for (Narrow *narrow = cpu_of(backend)->narrow_layers; narrow; narrow = narrow->next) {
        Matrix weights = narrow->spec.weights;
        if (first < row_of(weights, weights.rows) && first + count > row_of(weights, 0))
            narrow->weights_are_current = false;
    }
}

// What the threads do before a product. Any part may be absent.
typedef struct {
    Quantizing by_rows, by_columns;
    const Narrow *summed;
    Tiling tiling; // of by_columns, with a tile for each thread
} Preparation;

static void first_pass(const void *argument, Task task) {
    const Preparation *job = argument;
    quantize_rows(&job->by_rows, task_share(task, job->by_rows.source.rows));
    if (job->by_columns.source.data)
        measure_columns(&job->by_columns, tiling_tile(&job->tiling, task.number),
                        task.number % job->tiling.row_parts);
    if (job->summed) {
        Matrix weights = job->summed->spec.weights;
        sum_rows(job->summed->weights, weights.cols, task_share(task, weights.rows),
                 job->summed->weight_sums);
    }
}

static void second_pass(const void *argument, Task task) {
    const Preparation *job = argument;
    quantize_columns(&job->by_columns, tiling_tile(&job->tiling, task.number),
                     task.number % job->tiling.row_parts);
}

static void prepare(Cpu *cpu, Preparation *job) {
    Matrix source = job->by_columns.source;
    int threads =
        cpu_threads_for(cpu, 2 * (matrix_size(job->by_rows.source) + matrix_size(source)));
    job->tiling = tiling_new(source.rows, source.cols, INT_MAX, threads);
    job->by_columns.result.parts = job->tiling.row_parts;
    cpu_run_tasks(cpu, threads, threads, first_pass, job);
    if (source.data)
        cpu_run_tasks(cpu, threads, threads, second_pass, job);
}

static void prepare_operands(Cpu *cpu, Narrow *narrow, Matrix input) {
    Preparation job = {.by_rows = narrow_input(narrow)};
    if (input.data)
        job.by_rows.source = input;
    if (!narrow->weights_are_current)
        job.by_columns = (Quantizing){narrow->spec.weights, .limit = cpu->integers->right_limit,
                                      .result = narrow->weights};
    prepare(cpu, &job);
    if (!narrow->weights_are_current)
        narrow->weights = job.by_columns.result;
    narrow->weights_are_current = true;
    narrow->source = input;
}

static Bytes bytes_of(Quantized matrix, bool transposed) {
    return (Bytes){matrix.bytes, matrix.stride, transposed};
}

Quantizing narrow_input(const Narrow *narrow) {
    return (Quantizing){.limit = narrow->left_limit, .result = narrow->input};
}

bool narrow_forward(Cpu *cpu, Narrow *narrow, Matrix input, NarrowProduct *product) {
    narrow->source = (Matrix){0};
    if (loss_is_regression(narrow->spec.loss))
        return false;
    prepare_operands(cpu, narrow, input);
    Quantized left = narrow->input, right = narrow->weights;
    *product = (NarrowProduct){
        bytes_of(left, false),
        bytes_of(right, false),
        {left.offsets, right.offsets, left.scales, right.scales, right.parts, right.run, 1, false}};
    return true;
}

size_t narrow_backward_size(const Cpu *cpu, const Narrow *narrow) {
    return 2 * quantized_size(narrow->spec.max_rows, narrow->spec.weights.cols, cpu->threads);
}

NarrowGradients narrow_backward(Cpu *cpu, Narrow *narrow, const ProductBackward *backward,
                                int first_sample, size_t kept) {
    Matrix input = backward->input, gradient = backward->output_gradient;
    // The pieces of a bunch may all go forward before the first comes back.
    if (!narrow->weights_are_current || narrow->source.data != input.data ||
        narrow->source.rows != input.rows)
        prepare_operands(cpu, narrow, input);
    size_t size = narrow_backward_size(cpu, narrow);
    char *scratch = cpu_shared_scratch(cpu, kept + size);
    if (cpu_failed(cpu))
        return (NarrowGradients){0};
    Quantized by_rows = quantized_new(scratch + kept, gradient.rows, gradient.cols, cpu->threads);
    Quantized by_columns =
        quantized_new(scratch + kept + size / 2, gradient.rows, gradient.cols, cpu->threads);
    uint64_t key = random_key(random_key(cpu->step.random_key, RANDOM_ROUNDING), narrow->number);
    key = random_key(key, cpu->step.first_row + first_sample);

    Preparation job = {0};
    if (backward->input_gradient.data) {
        job.by_rows = (Quantizing){gradient, narrow->weights.scales, NULL,   narrow->left_limit,
                                   true,     random_key(key, 0),     by_rows};
        job.summed = narrow;
    }
    if (backward->weight_gradient || backward->descent != 0)
        job.by_columns = (Quantizing){gradient,
                                      narrow->input.scales,
                                      narrow->input.offsets,
                                      cpu->integers->right_limit,
                                      true,
                                      random_key(key, 1),
                                      by_columns};
    prepare(cpu, &job);
    return (NarrowGradients){
        {bytes_of(by_rows, false),
         bytes_of(narrow->weights, true),
         {by_rows.offsets, narrow->weight_sums, by_rows.scales, NULL, 1, 0, 1, false}},
        {bytes_of(narrow->input, true),
         bytes_of(by_columns, false),
         {NULL, by_columns.offsets, NULL, by_columns.scales, job.by_columns.result.parts,
          by_columns.run, 1, false}}};
}

static Bytes from_line(Bytes bytes, bool lines_are_rows, size_t first) {
    bytes.data = (const char *)bytes.data + first * (lines_are_rows ? bytes.stride : 1);
    return bytes;
}

void narrow_multiply(Cpu *cpu, const NarrowProduct *product, int depth, Matrix output, Tile tile,
                     void *scratch) {
    Bytes left = product->left, right = product->right;
    IntegerProduct part = {from_line(left, !left.transposed, tile.first_row),
                           from_line(right, right.transposed, tile.first_col),
                           tile.rows,
                           tile.cols,
                           depth,
                           scratch,
                           (int)spread_stride(tile.cols, sizeof(int32_t))};
    cpu->integers->multiply(cpu, &part, (char *)scratch + SUMS_SIZE);
    dequantize(&product->scaling, part.sums, part.stride, output, tile);
}
