// Batch and layer normalisation.
#include "checks.h"

static const double epsilon = 1e-5, momentum = 0.1;

typedef struct {
    Tensor *input, *output, *gain, *mean, *scale;
    Tensor *gradient, *input_gradient, *gain_gradient;
    EpilogueCase after;
    Norm norm;
    NormBackward backward;
    bool by_row;
    int rows, cols;
} NormCase;

static NormCase norm_case(Rig *rig, Size size, int number, bool by_row) {
    Layout layout = number % LAYOUT_COUNT;
    NormCase test = {.by_row = by_row, .rows = size.rows, .cols = size.cols};
    test.input = tensor_stored(rig, size.rows, size.cols, layout);
    tensor_spread(rig, test.input, 1, 2);
    test.output = tensor_stored(rig, size.rows, size.cols, layout);
    test.gradient = tensor_stored(rig, size.rows, size.cols, layout);
    test.gain = tensor_parameters(rig, 1, size.cols, PACKED);
    test.mean = tensor_vector(rig, by_row ? size.rows : size.cols);
    test.scale = tensor_vector(rig, by_row ? size.rows : size.cols);
    if (number % 5 != 3)
        test.input_gradient = tensor_stored(rig, size.rows, size.cols, layout);
    if (number % 5 != 2)
        test.gain_gradient = tensor_vector(rig, size.cols);
    test.after =
        epilogue_case(rig, test.output, size.cols, number % ACTIVATION_COUNT, number % 4 != 2);
    test.norm = (Norm){test.input->matrix, test.output->matrix, data_of(test.gain),
                       data_of(test.mean), data_of(test.scale), .places = 1};
    test.backward = (NormBackward){test.gradient->matrix, matrix_of(test.input_gradient),
                                   data_of(test.gain_gradient)};
    return test;
}

// The row or column with which a value is standardised.
static int group_of(const NormCase *test, int index) {
    return test->by_row ? index / test->cols : index % test->cols;
}

static double standard(const NormCase *test, int index) {
    int group = group_of(test, index);
    return (test->input->values[index] - test->mean->values[group]) * test->scale->values[group];
}

static void expect_forward(Rig *rig, NormCase *test, const double *mean, const double *variance) {
    for (int i = 0; i < tensor_count(test->scale); i++)
        test->scale->values[i] = pow(variance[i] + epsilon, -0.5);
    tensor_expect(rig, test->mean, mean, 5e-6, "mean");
    tensor_expect(rig, test->scale, test->scale->values, 1e-4, "scale");
    double *values = rig_doubles(rig, tensor_count(test->input));
    for (int i = 0; i < tensor_count(test->input); i++)
        values[i] = test->gain->values[i % test->cols] * standard(test, i);
    expect_epilogue(rig, &test->after, values, 4 * element_noise(rig->storage));
}

// Two runs of a sum for each column: of the gradient, and of its product with the standard value.
static double *gradient_sums(Rig *rig, const NormCase *test) {
    double *sums = rig_doubles(rig, 2 * (size_t)test->cols);
    for (int i = 0; i < tensor_count(test->input); i++) {
        sums[i % test->cols] += test->gradient->values[i];
        sums[test->cols + i % test->cols] += test->gradient->values[i] * standard(test, i);
    }
    if (test->gain_gradient)
        tensor_expect(rig, test->gain_gradient, sums + test->cols, 1e-5 * sqrt(test->rows),
                      "gain gradient");
    return sums;
}

// `pulls` has, for each group, the mean gradient of its standard values, and then that of their
// products.
static void expect_input_gradient(Rig *rig, const NormCase *test, const double *pulls) {
    if (!test->input_gradient)
        return;
    double *expected = rig_doubles(rig, tensor_count(test->input)), largest = 1;
    for (int i = 0; i < tensor_count(test->input); i++) {
        int group = group_of(test, i);
        double own = test->gradient->values[i] * test->gain->values[i % test->cols];
        double pull = pulls[group] + standard(test, i) * pulls[tensor_count(test->mean) + group];
        expected[i] = (own - pull) * test->scale->values[group];
        largest = fmax(largest, test->scale->values[group]);
    }
    tensor_expect(rig, test->input_gradient, expected, 1e-5 * largest, "input gradient");
}

// Adds the share of ranks that hold `count` more rows, of values with this mean and mean square.
static void add_other_ranks(Rig *rig, Tensor *sums, double count, double first, double second) {
    for (int i = 0; i < tensor_count(sums); i++)
        sums->values[i] += count * (i < sums->matrix.cols ? first : second);
    tensor_put(rig, sums);
}

static void batch_norm_case(Rig *rig, Size size, int number, bool training) {
    Backend *backend = rig->backend;
    int places = size.rows % 5 == 0 ? 5 : 1, other_rows = size.rows == 1 ? 0 : 2 * places;
    int cols = size.cols, count = size.rows + other_rows;
    NormCase test = norm_case(rig, size, number, false);
    Tensor *running_mean = tensor_vector(rig, cols), *running_variance = tensor_vector(rig, cols);
    tensor_spread(rig, running_variance, 1, 0.5);
    Tensor *sums = tensor_new(rig, 2, cols, ELEMENT_F64, PACKED);
    Norm *norm = &test.norm;
    norm->running_mean = data_of(running_mean);
    norm->running_variance = data_of(running_variance);
    norm->places = places;
    backend->set_step(backend, &(StepValues){.bunch_rows = count / places});

    double *mean = running_mean->values, *variance = running_variance->values;
    if (training) {
        norm->sums = data_of(sums);
        backend->batch_norm_sums(backend, norm);
        double *own = rig_doubles(rig, 2 * (size_t)cols);
        for (int i = 0; i < tensor_count(test.input); i++) {
            own[i % cols] += test.input->values[i];
            own[cols + i % cols] += pow(test.input->values[i], 2);
        }
        tensor_expect(rig, sums, own, 1e-6 * size.rows, "sums");
        add_other_ranks(rig, sums, other_rows, 0.5, 2);
        mean = rig_doubles(rig, cols), variance = rig_doubles(rig, cols);
        for (int i = 0; i < cols; i++) {
            mean[i] = sums->values[i] / count;
            variance[i] = fmax(sums->values[cols + i] / count - mean[i] * mean[i], 0);
            if (count == 1)
                continue;
            running_mean->values[i] += momentum * (mean[i] - running_mean->values[i]);
            running_variance->values[i] +=
                momentum * (variance[i] * count / (count - 1) - running_variance->values[i]);
        }
    }
    backend->batch_norm_forward(backend, norm, &test.after.epilogue);
    expect_forward(rig, &test, mean, variance);
    tensor_expect(rig, running_mean, running_mean->values, 1e-6, "running mean");
    tensor_expect(rig, running_variance, running_variance->values, 1e-6, "running variance");

    norm->sums = data_of(sums);
    backend->batch_norm_gradient_sums(backend, norm, &test.backward);
    tensor_expect(rig, sums, gradient_sums(rig, &test), 1e-5 * sqrt(size.rows), "gradient sums");
    add_other_ranks(rig, sums, other_rows, 0.25, -0.5);
    norm->sums = training ? norm->sums : NULL;
    backend->batch_norm_backward(backend, norm, &test.backward);
    double *pulls = rig_doubles(rig, 2 * (size_t)cols);
    for (int i = 0; training && i < 2 * cols; i++)
        pulls[i] = test.gain->values[i % cols] * sums->values[i] / count;
    expect_input_gradient(rig, &test, pulls);
}

void check_batch_norm(Rig *rig) {
    for (int number = 0; number < 2 * case_count(rig, COUNT_OF(matrix_sizes), 1); number++) {
        Size size = matrix_sizes[number / 2];
        rig_case(rig, "%d x %d, variant %d", size.rows, size.cols, number);
        batch_norm_case(rig, size, number, number % 2 == 0);
    }
}

static void layer_norm_case(Rig *rig, Size size, int number) {
    NormCase test = norm_case(rig, size, number, true);
    int rows = size.rows, cols = size.cols;
    double *mean = rig_doubles(rig, rows), *variance = rig_doubles(rig, rows);
    for (int i = 0; i < rows * cols; i++)
        mean[i / cols] += test.input->values[i] / cols;
    for (int i = 0; i < rows * cols; i++)
        variance[i / cols] += pow(test.input->values[i] - mean[i / cols], 2) / cols;
    rig->backend->layer_norm_forward(rig->backend, &test.norm, &test.after.epilogue);
    expect_forward(rig, &test, mean, variance);

    rig->backend->layer_norm_backward(rig->backend, &test.norm, &test.backward);
    gradient_sums(rig, &test);
    double *pulls = rig_doubles(rig, 2 * (size_t)rows);
    for (int i = 0; i < rows * cols; i++) {
        double own = test.gradient->values[i] * test.gain->values[i % cols];
        pulls[i / cols] += own / cols;
        pulls[rows + i / cols] += own * standard(&test, i) / cols;
    }
    expect_input_gradient(rig, &test, pulls);
}

void check_layer_norm(Rig *rig) {
    for (int number = 0; number < 2 * case_count(rig, COUNT_OF(matrix_sizes), 1); number++) {
        Size size = matrix_sizes[number / 2];
        rig_case(rig, "%d x %d, variant %d", size.rows, size.cols, number);
        layer_norm_case(rig, size, number);
    }
}
