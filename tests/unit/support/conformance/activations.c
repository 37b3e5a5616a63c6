#include "checks.h"

static double activated(Activation activation, double x) {
    switch (activation) {
    case ACTIVATION_SIGMOID:
        return 0.5 + 0.5 * tanh(x / 2);
    case ACTIVATION_TANH:
        return tanh(x);
    case ACTIVATION_RELU:
        return (x + fabs(x)) / 2;
    case ACTIVATION_LEAKY_RELU:
        return x > 0 ? x : x / 100;
    case ACTIVATION_GELU:
        return x * erfc(-x / M_SQRT2) / 2;
    case ACTIVATION_SILU:
        return x / (1 + exp(-x));
    case ACTIVATION_SOFTPLUS:
        return x > 40 ? x : log1p(exp(x));
    default:
        return x;
    }
}

static bool saves_input(Activation activation) {
    return activation == ACTIVATION_GELU || activation == ACTIVATION_SILU;
}

// Finds the input again, and takes a central difference there.
static double slope(Activation activation, double saved) {
    double x = saved, step = 1e-6;
    if (activation == ACTIVATION_SIGMOID)
        x = log(saved / (1 - saved));
    else if (activation == ACTIVATION_TANH)
        x = atanh(saved);
    else if (activation == ACTIVATION_SOFTPLUS)
        x = log(expm1(saved));
    else if (activation == ACTIVATION_RELU || activation == ACTIVATION_LEAKY_RELU)
        x = saved > 0 ? 1 : -1;
    return (activated(activation, x + step) - activated(activation, x - step)) / (2 * step);
}

static Tensor *tensor_like(Rig *rig, const Tensor *other) {
    Matrix matrix = other->matrix;
    Layout layout = matrix.padded ? PADDED : matrix.stride == matrix.cols ? PACKED : STRIDED;
    return tensor_stored(rig, matrix.rows, matrix.cols, layout);
}

EpilogueCase epilogue_case(Rig *rig, Tensor *output, int channels, Activation activation,
                           bool has_bias) {
    EpilogueCase test = {.output = output};
    test.bias = has_bias ? tensor_parameters(rig, 1, channels, PACKED) : NULL;
    test.kept = saves_input(activation) ? tensor_like(rig, output) : NULL;
    test.epilogue = (Epilogue){data_of(test.bias), activation, matrix_of(test.kept)};
    return test;
}

void expect_epilogue(Rig *rig, const EpilogueCase *test, const double *values, double allowed) {
    int count = tensor_count(test->output);
    double *kept = rig_doubles(rig, count), *output = rig_doubles(rig, count);
    for (int i = 0; i < count; i++) {
        kept[i] = values[i] + (test->bias ? test->bias->values[i % tensor_count(test->bias)] : 0);
        output[i] = activated(test->epilogue.activation, kept[i]);
    }
    tensor_expect(rig, test->output, output, allowed, "output");
    if (test->kept)
        tensor_expect(rig, test->kept, kept, allowed, "kept");
}

DerivativeCase derivative_case(Rig *rig, Tensor *gradient, int channels, Activation activation,
                               bool has_bias) {
    DerivativeCase test = {.gradient = gradient};
    if (activation != ACTIVATION_LINEAR) {
        test.saved = tensor_like(rig, gradient);
        for (int i = 0; i < tensor_count(gradient); i++) {
            double x = 3 * rig_uniform(rig);
            test.saved->values[i] = saves_input(activation) ? x : activated(activation, x);
        }
        tensor_put(rig, test.saved);
    }
    test.bias_gradient = has_bias ? tensor_vector(rig, channels) : NULL;
    test.derivative = (Derivative){activation, matrix_of(test.saved), data_of(test.bias_gradient)};
    return test;
}

void expect_derivative(Rig *rig, const DerivativeCase *test, const double *values, double allowed) {
    int count = tensor_count(test->gradient);
    double *gradient = rig_doubles(rig, count);
    for (int i = 0; i < count; i++)
        gradient[i] =
            values[i] *
            (test->saved ? slope(test->derivative.activation, test->saved->values[i]) : 1);
    tensor_expect(rig, test->gradient, gradient, allowed, "gradient");
    if (!test->bias_gradient)
        return;
    int channels = tensor_count(test->bias_gradient);
    double *sums = rig_doubles(rig, channels);
    for (int i = 0; i < count; i++)
        sums[i % channels] += gradient[i];
    tensor_expect(rig, test->bias_gradient, sums, allowed * sqrt((double)count / channels),
                  "bias gradient");
}

static void for_each_case(Rig *rig, void (*check)(Rig *, Tensor *, Activation, bool has_bias)) {
    for (int activation = 0; activation < ACTIVATION_COUNT; activation++)
        for (int i = 0; i < case_count(rig, COUNT_OF(matrix_sizes), 1); i++) {
            Size size = matrix_sizes[i];
            Layout layout = (i + activation) % LAYOUT_COUNT;
            rig_case(rig, "activation %d, %d x %d, layout %d", activation, size.rows, size.cols,
                     layout);
            check(rig, tensor_stored(rig, size.rows, size.cols, layout), activation,
                  (i + activation) % 4 != 3);
        }
}

static void activate_case(Rig *rig, Tensor *values, Activation activation, bool has_bias) {
    tensor_spread(rig, values, 0, 4);
    EpilogueCase test = epilogue_case(rig, values, values->matrix.cols, activation, has_bias);
    rig->backend->activate(rig->backend, values->matrix, &test.epilogue);
    expect_epilogue(rig, &test, values->values, element_noise(rig->storage));
}

void check_activate(Rig *rig) {
    for_each_case(rig, activate_case);
}

void check_activation_extremes(Rig *rig) {
    static const double inputs[] = {0,   1e-20, -1e-4, 0.249, 0.251, 17,    -17,  87,  -87, 88.5,
                                    -89, 100,   -104,  1e4,   -1e4,  -1e30, 1e30, NAN, -NAN};
    for (int activation = 0; activation < ACTIVATION_COUNT; activation++) {
        rig_case(rig, "activation %d", activation);
        Tensor *values = tensor_stored(rig, 1, COUNT_OF(inputs), PADDED);
        memcpy(values->values, inputs, sizeof inputs);
        tensor_put(rig, values);
        EpilogueCase test = epilogue_case(rig, values, COUNT_OF(inputs), activation, false);
        rig->backend->activate(rig->backend, values->matrix, &test.epilogue);
        expect_epilogue(rig, &test, values->values, 1e-6);
    }
}

static void derive_case(Rig *rig, Tensor *gradient, Activation activation, bool has_bias) {
    DerivativeCase test =
        derivative_case(rig, gradient, gradient->matrix.cols, activation, has_bias);
    rig->backend->derive(rig->backend, gradient->matrix, &test.derivative);
    expect_derivative(rig, &test, gradient->values, element_noise(rig->storage));
}

void check_derive(Rig *rig) {
    for_each_case(rig, derive_case);
}
