// Shapes that take a kernel's other paths: sums over many blocks, more work than blocks, rows
// longer than a block, and work on two streams. The CPU back end, which the conformance suite
// checks, is the reference.
#include "../unit/support/conformance/rig.h"
#include "cpu/cpu.h"
#include "cuda_backend.h"

typedef struct {
    const char *name;
    void (*run)(Rig *, int rows, int cols);
    int rows, cols;
    double allowed;
} Case;

static void derive(Rig *rig, int rows, int cols) {
    Matrix gradient = tensor_stored(rig, rows, cols, PADDED)->matrix;
    Derivative derivative = {ACTIVATION_TANH, tensor_stored(rig, rows, cols, PADDED)->matrix,
                             data_of(tensor_vector(rig, cols))};
    rig->backend->derive(rig->backend, gradient, &derivative);
}

static Norm norm_new(Rig *rig, int rows, int cols, int moments) {
    return (Norm){.input = tensor_stored(rig, rows, cols, PACKED)->matrix,
                  .output = tensor_stored(rig, rows, cols, PACKED)->matrix,
                  .gain = data_of(tensor_vector(rig, cols)),
                  .mean = data_of(tensor_vector(rig, moments)),
                  .scale = data_of(tensor_vector(rig, moments))};
}

static NormBackward norm_backward_new(Rig *rig, int rows, int cols) {
    return (NormBackward){tensor_stored(rig, rows, cols, PACKED)->matrix,
                          tensor_stored(rig, rows, cols, PACKED)->matrix,
                          data_of(tensor_vector(rig, cols))};
}

static void batch_norm(Rig *rig, int rows, int cols) {
    Backend *backend = rig->backend;
    Norm norm = norm_new(rig, rows, cols, cols);
    norm.running_mean = data_of(tensor_vector(rig, cols));
    norm.running_variance = data_of(tensor_vector(rig, cols));
    norm.sums = data_of(tensor_new(rig, 2, cols, ELEMENT_F64, PACKED));
    norm.places = 1;
    NormBackward pass = norm_backward_new(rig, rows, cols);
    backend->set_step(backend, &(StepValues){.bunch_rows = rows});
    backend->batch_norm_sums(backend, &norm);
    backend->batch_norm_forward(backend, &norm, &(Epilogue){0});
    backend->batch_norm_gradient_sums(backend, &norm, &pass);
    backend->batch_norm_backward(backend, &norm, &pass);
}

static void layer_norm(Rig *rig, int rows, int cols) {
    Norm norm = norm_new(rig, rows, cols, rows);
    NormBackward pass = norm_backward_new(rig, rows, cols);
    rig->backend->layer_norm_forward(rig->backend, &norm, &(Epilogue){0});
    rig->backend->layer_norm_backward(rig->backend, &norm, &pass);
}

static void cross_entropy(Rig *rig, int rows, int cols) {
    Tensor *logits = tensor_stored(rig, rows, cols, PADDED);
    Tensor *labels = tensor_new(rig, rows, 1, ELEMENT_F32, PACKED);
    tensor_spread(rig, logits, 0, 9);
    for (int row = 0; row < rows; row++)
        labels->values[row] = cols - 1 - row * 997 % cols;
    tensor_put(rig, labels);
    Tensor *totals = tensor_new(rig, rows, sizeof(RowTotals) / sizeof(double), ELEMENT_F64, PACKED);
    rig->backend->set_step(rig->backend, &(StepValues){.gradient_scale = 100});
    rig->backend->loss(rig->backend, &(Loss){.rule = {LOSS_CROSS_ENTROPY, .smoothing = 0.1f},
                                             .outputs = logits->matrix,
                                             .targets = labels->matrix,
                                             .gradient = logits->matrix,
                                             .totals = data_of(totals),
                                             .all_outputs = cols});
}

static void add_squares(Rig *rig, int rows, int cols) {
    Tensor *values = tensor_vector(rig, rows * cols);
    tensor_spread(rig, values, 0, 0.01);
    rig->backend->add_squares(rig->backend, data_of(values), (size_t)rows * cols,
                              data_of(tensor_new(rig, 1, 1, ELEMENT_F64, PACKED)));
}

// A weight gradient runs beside later work, which must not take its operands away. Here two
// gradient buffers take turns, and the last layer is visited twice.
static void dense_chain(Rig *rig, int rows, int cols) {
    Backend *backend = rig->backend;
    Matrix input = tensor_stored(rig, rows, cols, PADDED)->matrix, gradients[4];
    for (int i = 0; i < COUNT_OF(gradients); i++)
        gradients[i] = tensor_stored(rig, rows, cols, PADDED)->matrix;
    Plan *plans[2];
    for (int i = 0; i < COUNT_OF(plans); i++)
        plans[i] = backend->dense_plan(
            backend, &(DenseSpec){tensor_parameters(rig, cols, cols, PADDED)->matrix, rows,
                                  .training = true});
    const struct { int plan, from, to; } visits[] = {{0, 0, 1}, {1, 1, 0}, {1, 2, 3}};
    backend->set_step(backend, &(StepValues){.update.rate = 0.1f});
    for (int i = 0; i < COUNT_OF(visits); i++)
        backend->dense_backward(backend, plans[visits[i].plan],
                                &(ProductBackward){input, gradients[visits[i].from],
                                                   gradients[visits[i].to], .descent = 1});
}

static const Case cases[] = {
    {"derive, tall and narrow", derive, 9000, 3, 2e-3},
    {"derive, more bands than a block has rows", derive, 2500, 70, 1e-3},
    {"derive, more rows than blocks", derive, 530, 8200, 2e-4},
    {"batch norm, tall and narrow", batch_norm, 5000, 12, 1e-3},
    {"batch norm, several strips", batch_norm, 300, 150, 2e-4},
    {"layer norm, long rows", layer_norm, 70, 2100, 1e-4},
    {"cross-entropy, long rows", cross_entropy, 11, 8991, 1e-4},
    {"add squares, more values than threads", add_squares, 1100, 2001, 1e-4},
    {"dense layers that reuse buffers", dense_chain, 9, 13, 1e-4},
};

typedef struct {
    const Case *test;
    Rig cpu, gpu;
} Trial;

static const double *values_held(Rig *cpu, const Tensor *tensor) {
    Matrix matrix = tensor->matrix;
    double *values = rig_doubles(cpu, tensor_count(tensor));
    for (int i = 0; i < tensor_count(tensor); i++) {
        int index = i / matrix.cols * matrix.stride + i % matrix.cols;
        values[i] = matrix.element == ELEMENT_F64 ? ((const double *)matrix.data)[index]
                                                  : ((const float *)matrix.data)[index];
    }
    return values;
}

static void run_trial(void **state) {
    Trial *trial = *state;
    Rig *cpu = &trial->cpu, *gpu = &trial->gpu;
    int gpus;
    Error *error = cuda_device_count(&gpus);
    if (error) {
        error_free(error);
        skip();
    }
    assert_null(cpu_backend_open(&cpu->arena, PRECISION_FP32, 1, &cpu->backend));
    assert_null(cuda_backend_open(&gpu->arena, PRECISION_FP32, 0, &gpu->backend));
    // A kernel that sums must leave things as the next one needs them.
    derive(gpu, 600, 9);
    gpu->tensor_count = 0;
    gpu->random = cpu->random;
    rig_case(gpu, "%s", trial->test->name);
    trial->test->run(cpu, trial->test->rows, trial->test->cols);
    trial->test->run(gpu, trial->test->rows, trial->test->cols);
    for (int i = 0; i < cpu->tensor_count; i++)
        tensor_expect(gpu, gpu->tensors[i], values_held(cpu, cpu->tensors[i]), trial->test->allowed,
                      arena_format(&gpu->arena, "tensor %d", i));
    rig_case(gpu, "the end");
}

static int end_trial(void **state) {
    Trial *trial = *state;
    arena_release(&trial->gpu.arena);
    arena_release(&trial->cpu.arena);
    return 0;
}

int main(void) {
    static Trial trials[COUNT_OF(cases)];
    static struct CMUnitTest tests[COUNT_OF(cases)];
    for (int i = 0; i < COUNT_OF(cases); i++) {
        trials[i].test = &cases[i];
        tests[i] = (struct CMUnitTest){cases[i].name, run_trial, NULL, end_trial, &trials[i]};
    }
    return cmocka_run_group_tests_name("gpu", tests, NULL, NULL) != 0;
}
