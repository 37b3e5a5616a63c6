// Convolution and pooling.
#include "checks.h"

typedef struct {
    int rows;
    Shape input;
    int channels;       // of the output
    Slide down, across; // size, stride, padding, dilation
} ImageCase;

static int steps(Slide slide, int inputs) {
    int count = 1, reach = (slide.size - 1) * slide.dilation; // every case fits at least once
    for (int start = slide.stride - slide.padding; start + reach < inputs + slide.padding;
         start += slide.stride)
        count++;
    return count;
}

static Sweep sweep_of(const ImageCase *test) {
    Shape output = {steps(test->down, test->input.height), steps(test->across, test->input.width),
                    test->channels};
    return (Sweep){test->input, output, test->down, test->across};
}

// The first value of the input place under one tap for one output place, or -1 for padding. Output
// places run on through the samples.
static int under(const Sweep *sweep, int place, int tap) {
    Slide down = sweep->down, across = sweep->across;
    Shape input = sweep->input, output = sweep->output;
    int sample = place / (output.height * output.width);
    int y = place / output.width % output.height * down.stride - down.padding +
            tap / across.size * down.dilation;
    int x =
        place % output.width * across.stride - across.padding + tap % across.size * across.dilation;
    if (y < 0 || y >= input.height || x < 0 || x >= input.width)
        return -1;
    return ((sample * input.height + y) * input.width + x) * input.channels;
}

static Tensor *images_new(Rig *rig, int rows, Shape shape) {
    return tensor_stored(rig, rows, shape_size(shape), PACKED);
}

enum { LARGE_CONVOLUTIONS = 11 };
static const ImageCase convolutions[] = {
    {2, {5, 6, 1}, 4, {3, 1, 1, 1}, {3, 1, 1, 1}},
    {3, {7, 6, 3}, 5, {3, 2, 0, 1}, {2, 2, 1, 1}},
    {2, {1, 11, 7}, 9, {1, 1, 0, 1}, {3, 1, 0, 3}},
    {1, {4, 4, 8}, 8, {1, 1, 0, 1}, {1, 1, 0, 1}},
    {0, {5, 5, 2}, 3, {3, 1, 1, 1}, {3, 1, 1, 1}},
    {2, {6, 8, 2}, 3, {2, 3, 2, 2}, {3, 1, 4, 2}},
    {2, {3, 3, 4}, 17, {3, 1, 0, 1}, {3, 1, 0, 1}},
    {9, {14, 14, 32}, 48, {3, 1, 1, 1}, {3, 1, 1, 1}},
    {7, {9, 7, 35}, 21, {3, 1, 0, 1}, {3, 1, 2, 1}},
    {37, {28, 28, 1}, 16, {3, 1, 1, 1}, {3, 1, 1, 1}},
    {41, {1, 15, 40}, 70, {1, 1, 0, 1}, {5, 1, 0, 2}},
    {5, {17, 13, 19}, 33, {5, 2, 2, 1}, {3, 2, 1, 1}},
    {2, {70, 66, 16}, 16, {3, 1, 1, 1}, {3, 1, 1, 1}},
    // Wide enough for integers, and the first with several pieces.
    {19, {14, 13, 17}, 65, {3, 1, 1, 1}, {3, 1, 1, 1}},
    {11, {25, 23, 9}, 77, {5, 2, 2, 1}, {3, 1, 3, 2}},
    {3, {8, 8, 100}, 100, {1, 1, 0, 1}, {1, 1, 0, 1}},
    {4, {9, 9, 1}, 200, {7, 1, 3, 1}, {7, 1, 3, 1}},
    {0, {30, 30, 40}, 48, {3, 2, 1, 1}, {3, 2, 1, 1}},
};

typedef struct {
    double *output, *input_gradient, *filter_gradient;
} Convolved;

static Convolved convolve(Rig *rig, const Sweep *sweep, const Tensor *input, const Tensor *filters,
                          const Tensor *gradient) {
    Convolved result = {rig_doubles(rig, tensor_count(gradient)),
                        rig_doubles(rig, tensor_count(input)),
                        rig_doubles(rig, tensor_count(filters))};
    int taps = sweep->down.size * sweep->across.size, channels = sweep->input.channels;
    for (int out = 0; out < tensor_count(gradient); out++)
        for (int tap = 0; tap < taps; tap++) {
            int in = under(sweep, out / sweep->output.channels, tap);
            int weight = (out % sweep->output.channels * taps + tap) * channels;
            for (int i = 0; in >= 0 && i < channels; i++) {
                result.output[out] += input->values[in + i] * filters->values[weight + i];
                result.input_gradient[in + i] +=
                    gradient->values[out] * filters->values[weight + i];
                result.filter_gradient[weight + i] += gradient->values[out] * input->values[in + i];
            }
        }
    return result;
}

static void conv_case(Rig *rig, const ImageCase *test, int number, bool whole) {
    Backend *backend = rig->backend;
    Sweep sweep = sweep_of(test);
    int rows = test->rows, taps = sweep.down.size * sweep.across.size;
    Activation activation = number % ACTIVATION_COUNT;
    Tensor *filters = tensor_parameters(rig, test->channels, taps * sweep.input.channels, PACKED);
    Plan *plan = backend->conv_plan(
        backend, &(ConvSpec){filters->matrix, sweep, rows + 1, .training = true});
    rig_wait(rig);
    tensor_spread(rig, filters, 0, 1); // a plan may not keep what it saw
    double noise = plan_noise(rig, plan);
    Tensor *input = images_new(rig, rows, sweep.input);
    Tensor *output = images_new(rig, rows, sweep.output);
    Tensor *gradient = images_new(rig, rows, sweep.output);
    Convolved expected = convolve(rig, &sweep, input, filters, gradient);

    EpilogueCase after = epilogue_case(rig, output, test->channels, activation, number % 3 != 1);
    backend->conv_forward(backend, plan, input->matrix, output->matrix, &after.epilogue);
    expect_epilogue(rig, &after, expected.output, noise * sqrt(filters->matrix.cols));

    DerivativeCase below = {0};
    Tensor *filter_gradient = NULL;
    if (whole || number % 4 == 1)
        below = derivative_case(rig, images_new(rig, rows, sweep.input), sweep.input.channels,
                                activation, number % 3 != 2);
    if (whole || number % 4 != 1)
        filter_gradient = tensor_gradient(rig, filters);
    backend->conv_backward(backend, plan,
                           &(ProductBackward){input->matrix, gradient->matrix,
                                              matrix_of(below.gradient), below.derivative,
                                              data_of(filter_gradient), 0});
    if (below.gradient)
        expect_derivative(rig, &below, expected.input_gradient,
                          noise * sqrt(taps * test->channels));
    if (filter_gradient)
        tensor_expect(rig, filter_gradient, expected.filter_gradient,
                      noise * sqrt(rows * shape_places(sweep.output)), "filter gradient");
}

void check_conv(Rig *rig) {
    for (int i = 0; i < case_count(rig, COUNT_OF(convolutions), LARGE_CONVOLUTIONS); i++) {
        rig_case(rig, "case %d, both gradients", i);
        conv_case(rig, &convolutions[i], i, true);
        rig_case(rig, "case %d, one gradient", i);
        conv_case(rig, &convolutions[i], i + 4, false);
    }
}

static const ImageCase pools[] = {
    {2, {4, 6, 3}, 3, {2, 2, 0, 1}, {2, 2, 0, 1}},
    {3, {7, 5, 9}, 9, {3, 2, 1, 1}, {3, 2, 1, 1}},
    {2, {5, 7, 1}, 1, {2, 2, 0, 1}, {2, 3, 0, 1}},
    {2, {1, 9, 17}, 17, {1, 1, 0, 1}, {4, 1, 2, 1}},
    {1, {3, 4, 261}, 261, {3, 1, 0, 1}, {4, 1, 0, 1}},
    {0, {4, 4, 2}, 2, {2, 2, 0, 1}, {2, 2, 0, 1}},
    {1, {2, 2, 2200}, 2200, {2, 1000, 0, 1}, {2, 1000, 0, 1}}, // strides far past the image
    {21, {15, 14, 40}, 40, {2, 2, 0, 1}, {2, 2, 0, 1}},
};

static void pool_case(Rig *rig, const ImageCase *test, PoolKind kind) {
    Sweep sweep = sweep_of(test);
    Tensor *input = images_new(rig, test->rows, sweep.input);
    for (int i = 0; i < tensor_count(input); i++) // few values, all below the padding's zero
        input->values[i] = round(3 * input->values[i]) - 4;
    tensor_put(rig, input);
    Tensor *output = images_new(rig, test->rows, sweep.output);
    Tensor *gradient = images_new(rig, test->rows, sweep.output);
    Tensor *input_gradient = images_new(rig, test->rows, sweep.input);
    Pool pool = {kind, sweep, input->matrix, output->matrix};
    rig->backend->pool_forward(rig->backend, &pool);
    rig->backend->pool_backward(rig->backend, &pool, gradient->matrix, input_gradient->matrix);

    double *pooled = rig_doubles(rig, tensor_count(output));
    double *spread = rig_doubles(rig, tensor_count(input));
    int taps = sweep.down.size * sweep.across.size, sources[taps];
    for (int out = 0; out < tensor_count(output); out++) {
        int count = 0;
        for (int tap = 0; tap < taps; tap++) {
            int place = under(&sweep, out / test->channels, tap), in = place + out % test->channels;
            if (place >= 0 && (kind == POOL_AVERAGE || !count))
                sources[count++] = in;
            else if (place >= 0 && input->values[in] > input->values[sources[0]])
                sources[0] = in;
        }
        for (int i = 0; i < count; i++) {
            pooled[out] += input->values[sources[i]] / count;
            spread[sources[i]] += gradient->values[out] / count;
        }
    }
    double noise = element_noise(rig->storage);
    tensor_expect(rig, output, pooled, noise, "output");
    tensor_expect(rig, input_gradient, spread, noise, "input gradient");
}

void check_pool(Rig *rig) {
    for (int i = 0; i < case_count(rig, COUNT_OF(pools), 1); i++)
        for (PoolKind kind = POOL_MAX; kind <= POOL_AVERAGE; kind++) {
            rig_case(rig, "case %d, kind %d", i, kind);
            pool_case(rig, &pools[i], kind);
        }
}
