// What the conformance suite cannot see of the CPU back end: its integer arithmetic, that it
// repeats itself, and what its memory costs.
#include <float.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cpu/cpu.h"
#include "cpu/integer.h"
#include "cpu/product.h"
#include "cpu/quantize.h"
#include "support/conformance/checks.h"

static int open_rig(void **state) {
    Rig *rig = *state = test_calloc(1, sizeof *rig);
    return cpu_backend_open(&rig->arena, PRECISION_FAST, 3, &rig->backend) != NULL;
}

static int close_rig(void **state) {
    arena_release(&((Rig *)*state)->arena);
    test_free(*state);
    return 0;
}

static void multiply_plainly(Cpu *cpu, const IntegerProduct *product, void *scratch) {
    (void)cpu, (void)scratch;
    Bytes a = product->left, b = product->right;
    const uint8_t *left = a.data;
    const int8_t *right = b.data;
    for (int row = 0; row < product->rows; row++)
        for (int col = 0; col < product->cols; col++) {
            int32_t sum = 0;
            for (int k = 0; k < product->depth; k++)
                sum += left[a.transposed ? k * a.stride + row : row * a.stride + k] *
                       right[b.transposed ? col * b.stride + k : k * b.stride + col];
            product->sums[row * product->stride + col] = sum;
        }
}

// The operands that a processor with VNNI is given.
static IntegerEngine plain_engine(void) {
    IntegerEngine engine = onednn_integers;
    engine.multiply = multiply_plainly;
    return engine;
}

// oneDNN's product, with operands too small to saturate it on any processor.
static IntegerEngine cautious_onednn_engine(void) {
    IntegerEngine engine = onednn_integers;
    engine.left_limit = INT8_MAX;
    return engine;
}

// A third of the lines are all at a limit, where a sum would saturate if it could.
static Bytes random_bytes(Rig *rig, int lines, int depth, bool by_line, int least, int most) {
    int stride = (by_line ? depth : lines) + 3;
    size_t size = (size_t)stride * (by_line ? lines : depth) + INTEGER_SLACK;
    uint8_t *bytes = memset(arena_alloc(&rig->arena, size, 1), 0x7f, size);
    for (int line = 0; line < lines; line++)
        for (int k = 0; k < depth; k++) {
            double share = line % 3 ? (rig_uniform(rig) + 1) / 2 : line % 2 == 0;
            bytes[by_line ? line * stride + k : k * stride + line] =
                (uint8_t)(least + (int)(share * (most - least)));
        }
    return (Bytes){bytes, stride, false};
}

static void expect_exact(Rig *rig, const IntegerEngine *engine) {
    static const int sizes[][3] = {
        {1, 1, 1}, {5, 17, 7}, {16, 48, 64}, {7, 9, 2091}, {512, 511, 37}};
    void *scratch = rig->backend->alloc(rig->backend, engine->scratch_size);
    for (int i = 0; i < 3 * COUNT_OF(sizes); i++) {
        int rows = sizes[i / 3][0], cols = sizes[i / 3][1], depth = sizes[i / 3][2];
        IntegerProduct product = {
            random_bytes(rig, rows, depth, i % 3 != 1, 0, engine->left_limit),
            random_bytes(rig, cols, depth, i % 3 == 2, -engine->right_limit, engine->right_limit),
            rows,
            cols,
            depth,
            .stride = INTEGER_TILE};
        product.left.transposed = i % 3 == 1;
        product.right.transposed = i % 3 == 2;
        IntegerProduct reference = product;
        product.sums = ARENA_NEW(&rig->arena, int32_t, round_up(rows, 16) * INTEGER_TILE);
        reference.sums = ARENA_NEW(&rig->arena, int32_t, (size_t)rows * INTEGER_TILE);
        engine->multiply(cpu_of(rig->backend), &product, scratch);
        multiply_plainly(NULL, &reference, NULL);
        for (int row = 0; row < rows; row++)
            assert_memory_equal(product.sums + row * INTEGER_TILE,
                                reference.sums + row * INTEGER_TILE, cols * sizeof(int32_t));
    }
    rig_wait(rig);
}

static void this_processors_integers_are_exact(void **state) {
    if (!integer_engine())
        skip();
    expect_exact(*state, integer_engine());
}

static void avx2_integers_are_exact(void **state) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        expect_exact(*state, &avx2_integers);
        return;
    }
#endif
    (void)state;
    skip();
}

static void onednn_is_called_rightly(void **state) {
    IntegerEngine engine = cautious_onednn_engine();
    expect_exact(*state, &engine);
}

static void full_bytes_conform(void **state) {
    IntegerEngine engine = plain_engine();
    cpu_of(((Rig *)*state)->backend)->integers = &engine;
    check_dense(*state);
    check_dense_weight_changes(*state);
    check_dense_passes_nan(*state);
    rig_case(*state, "the end");
}

static double value_at(const Tensor *tensor, bool transposed, int row, int col) {
    int cols = tensor->matrix.cols;
    return tensor->values[transposed ? col * cols + row : row * cols + col];
}

// The sizes lie on both sides of every block and vector of the kernel for small products.
static void small_products_are_right(void **state) {
    static const int sizes[] = {1, 3, 8, 15, 16, 17, 32, 33, 49, 64, 65, 129, 270};
    Rig *rig = *state;
    for (int i = 0; i < 300; i++) {
        int size[3];
        for (int j = 0; j < 3; j++)
            size[j] = sizes[(int)((rig_uniform(rig) + 1) * 1000) % COUNT_OF(sizes)];
        int rows = size[0], cols = size[1], depth = size[2];
        bool left_turned = i % 3 == 1, right_turned = i % 3 == 2, adds = i % 2;
        rig_case(rig, "%d x %d x %d, number %d", rows, cols, depth, i);
        Tensor *left =
            tensor_stored(rig, left_turned ? depth : rows, left_turned ? rows : depth, PACKED);
        Tensor *right =
            tensor_stored(rig, right_turned ? cols : depth, right_turned ? depth : cols, PACKED);
        Tensor *output = tensor_stored(rig, rows, cols, PACKED);
        double *expected = rig_doubles(rig, (size_t)rows * cols);
        for (int place = 0; place < rows * cols; place++) {
            expected[place] = adds ? output->values[place] : 0;
            for (int k = 0; k < depth; k++)
                expected[place] -= 0.5 * value_at(left, left_turned, place / cols, k) *
                                   value_at(right, right_turned, k, place % cols);
        }
        multiply(cpu_of(rig->backend), &(Product){{left->matrix, left_turned},
                                                  {right->matrix, right_turned},
                                                  output->matrix,
                                                  -0.5f,
                                                  adds});
        tensor_expect(rig, output, expected, 1e-5 * sqrt(depth), "product");
    }
}

static void only_wide_convolutions_are_narrow(void **state) {
    static const struct {
        int channels, kernel;
        LossKind loss;
        const char *arithmetic;
    } cases[] = {{48, 5, LOSS_CROSS_ENTROPY, "int8"},
                 {47, 5, LOSS_CROSS_ENTROPY, "fp32"},
                 {64, 3, LOSS_CROSS_ENTROPY, "int8"},
                 {63, 3, LOSS_CROSS_ENTROPY, "fp32"},
                 {64, 3, LOSS_HUBER, "fp32"}};
    Backend *backend = ((Rig *)*state)->backend;
    cpu_of(backend)->integers = &onednn_integers;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        int channels = cases[i].channels, kernel = cases[i].kernel;
        Slide slide = {kernel, 1, kernel / 2, 1};
        ConvSpec spec = {matrix_new(backend, channels, kernel * kernel * 32, ELEMENT_F32, false),
                         {{8, 8, 32}, {8, 8, channels}, slide, slide},
                         16,
                         true,
                         cases[i].loss};
        assert_string_equal(backend->conv_plan(backend, &spec)->arithmetic, cases[i].arithmetic);
    }
}

// Gradients of a softmax with thousands of classes are far below one step, yet add up.
static void rounding_keeps_small_values(void **state) {
    enum { SIDE = 1000, LIMIT = 64 };
    const float small = 1e-3f;
    Rig *rig = *state;
    Matrix source = matrix_new(rig->backend, SIDE, SIDE, ELEMENT_F32, false);
    for (int i = 0; i < SIDE * SIDE; i++)
        ((float *)source.data)[i] = i / SIDE == i % SIDE ? -1 : small;
    void *memory = rig->backend->alloc(rig->backend, quantized_size(SIDE, SIDE, 1));
    Quantizing job = {source, .limit = LIMIT, .stochastic = true, .key = 9,
                      .result = quantized_new(memory, SIDE, SIDE, 1)};
    for (int by_rows = 0; by_rows < 2; by_rows++) {
        if (by_rows) {
            quantize_rows(&job, (Span){0, SIDE});
        } else {
            measure_columns(&job, (Tile){0, SIDE, 0, SIDE}, 0);
            quantize_columns(&job, (Tile){0, SIDE, 0, SIDE}, 0);
        }
        double sum = 0;
        for (int row = 0; row < SIDE; row++)
            for (int col = 0; col < SIDE; col++) {
                double byte = ((int8_t *)job.result.bytes)[row * job.result.stride + col];
                if (row != col)
                    sum += by_rows ? job.result.scales[row] * (byte - job.result.offsets[row])
                                   : job.result.scales[col] * byte;
            }
        expect_near(rig, sum / SIDE / (SIDE - 1), small, small / 100, "the mean");
    }
}

static void a_step_repeats_itself(void **state) {
    enum { ROWS = 600, INPUTS = 700, OUTPUTS = 530 };
    Rig *rig = *state;
    Backend *backend = rig->backend;
    Tensor *weights = tensor_parameters(rig, INPUTS, OUTPUTS, PADDED);
    Matrix input = tensor_stored(rig, ROWS, INPUTS, PACKED)->matrix;
    Matrix output = matrix_new(backend, ROWS, OUTPUTS, ELEMENT_F32, false);
    Plan *plan =
        backend->dense_plan(backend, &(DenseSpec){weights->matrix, ROWS, .training = true});
    size_t count = (size_t)(ROWS + 1) * INPUTS + (size_t)INPUTS * weights->matrix.stride;
    size_t planned = backend->allocated + 4 * count * sizeof(float);
    float *first = NULL;
    for (int run = 0; run < 4; run++) {
        float *results = backend->alloc(backend, count * sizeof *results);
        float *bias_gradient = results + ROWS * INPUTS;
        backend->dense_forward(backend, plan, input, output, &(Epilogue){0});
        backend->dense_backward(
            backend, plan,
            &(ProductBackward){input,
                               output,
                               matrix_packed(results, ROWS, INPUTS, ELEMENT_F32),
                               {.bias_gradient = bias_gradient},
                               bias_gradient + INPUTS,
                               0});
        first = first ? first : results;
        assert_memory_equal(results, first, count * sizeof *results);
    }
    assert_int_equal(backend->allocated, planned); // the steps took no more
}

static void untouched_memory_costs_nothing(void **state) {
    Rig *rig = *state;
    size_t size = 256 << 20, page = (size_t)sysconf(_SC_PAGESIZE);
    char *bytes = rig->backend->alloc(rig->backend, size);
    unsigned char *resident = arena_alloc(&rig->arena, size / page, 1);
    assert_int_equal(mincore(bytes - (uintptr_t)bytes % page, size, resident), 0);
    assert_null(memchr(resident, 1, size / page));
}

static void denormals_are_flushed_only_inside(void **state) {
#ifndef __x86_64__
    skip();
#endif
    Rig *rig = *state;
    volatile float least = FLT_MIN;
    float value = least;
    Matrix matrix = matrix_packed(&value, 1, 1, ELEMENT_F32);
    rig->backend->combine(rig->backend, matrix, 0.5f, matrix, 0, (Matrix){0});
    assert_true(value == 0);
    assert_true(least / 2 > 0);
}

static void gpu_precisions_are_refused(void **state) {
    Rig *rig = *state;
    Backend *backend;
    Error *error = cpu_backend_open(&rig->arena, PRECISION_TF32, 1, &backend);
    assert_non_null(error);
    assert_int_equal(error->status, EXIT_USAGE);
    error_free(error);
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, open_rig, close_rig)

int main(void) {
    const struct CMUnitTest tests[] = {
        RIGGED(this_processors_integers_are_exact), RIGGED(avx2_integers_are_exact),
        RIGGED(onednn_is_called_rightly),           RIGGED(full_bytes_conform),
        RIGGED(rounding_keeps_small_values),        RIGGED(a_step_repeats_itself),
        RIGGED(untouched_memory_costs_nothing),     RIGGED(denormals_are_flushed_only_inside),
        RIGGED(gpu_precisions_are_refused),         RIGGED(small_products_are_right),
        RIGGED(only_wide_convolutions_are_narrow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
