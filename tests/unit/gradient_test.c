// Signed finite differences through whole networks: every layer, activation and loss.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cpu/cpu.h"
#include "model/stored_weights.h"
#include "nn/parameters.h"
#include "support/config_text.h"

enum { ROWS = 6, OUTPUTS = 3, PROBES = 6 };

static const Shape IMAGE = {5, 6, 2}, WINDOW = {1, 9, 3}, VECTOR = {1, 1, 7};

typedef struct {
    Backend *backend;
    Network *network;
    double weight; // of the bunch
} Bench;

static float *random_floats(Arena *arena, uint64_t key, int count, float least, float most) {
    float *values = ARENA_NEW(arena, float, count);
    for (int i = 0; i < count; i++)
        values[i] = least + (most - least) * random_uniform(random_key(key, 0), i);
    return values;
}

static void give_bunch(Arena *arena, Bench *bench, int width, bool has_classes) {
    Sample *samples = ARENA_NEW(arena, Sample, ROWS);
    float *targets = random_floats(arena, 2, ROWS * OUTPUTS, 0, 1);
    float *weights = random_floats(arena, 3, ROWS, 0.5f, 2);
    for (int row = 0; row < ROWS; row++) {
        samples[row].frame = row;
        targets[row] = has_classes ? (float)(row % OUTPUTS) : targets[row];
        bench->weight += weights[row];
    }
    StepValues step = {
        {samples, random_floats(arena, 1, ROWS * width, -1.5f, 1.5f), targets, weights},
        .bunch_rows = ROWS,
        .gradient_scale = (float)(1 / bench->weight),
        .random_key = 7,
        .number = 1};
    bench->backend->set_step(bench->backend, &step);
}

static Bench bench_new(Arena *arena, Shape shape, const char *config) {
    Settings *settings =
        config_accepted(arena, arena_format(arena, "[data]\ntrain=x\n%s", config), "");
    settings->net.outputs = OUTPUTS;
    int width = shape_size(shape);
    bool has_classes = settings->net.loss == LOSS_CROSS_ENTROPY;
    InputSpec input = {width, 1, shape, random_floats(arena, 4, width, -0.1f, 0.1f),
                       random_floats(arena, 5, width, 0.8f, 1.2f)};
    Bench bench = {0};
    NetworkBuild build = {.max_rows = ROWS,
                          .target_width = has_classes ? 1 : OUTPUTS,
                          .has_weights = true,
                          .training = true};
    assert_null(cpu_backend_open(arena, PRECISION_FP32, 1, &build.backend));
    assert_null(team_open(arena, comm_alone(arena), build.backend, &build.team));
    assert_null(network_describe(arena, &settings->net, &input, &bench.network));
    assert_null(network_build(arena, bench.network, &build));
    network_upload_normalization(bench.network);
    assert_null(weights_load(bench.network, NULL, 11));
    bench.backend = build.backend;
    give_bunch(arena, &bench, width, has_classes);
    return bench;
}

static double loss_of(const Bench *bench) {
    network_forward(bench->network, ROWS, true);
    network_loss(bench->network, ROWS, true);
    return network_take_totals(bench->network).loss / bench->weight;
}

static double loss_with(const Bench *bench, float *value, float moved) {
    float kept = *value;
    *value = moved;
    bench->backend->parameters_changed(bench->backend, value, 1);
    double loss = loss_of(bench);
    *value = kept;
    bench->backend->parameters_changed(bench->backend, value, 1);
    return loss;
}

// A kink of a ReLU or a maximum may lie within a step on one side, and rounding spoils a short
// step. A wrong gradient misses every one of these slopes.
static bool slope_matches(const Bench *bench, float *value, double gradient) {
    double here = loss_of(bench);
    for (int shrink = 0; shrink < 3; shrink++) {
        float step = 0.01f / (float)(1 << 2 * shrink), up = *value + step, down = *value - step;
        double above = loss_with(bench, value, up), below = loss_with(bench, value, down);
        double slopes[] = {(above - below) / (up - down), (above - here) / (up - *value),
                           (here - below) / (*value - down)};
        for (int i = 0; i < COUNT_OF(slopes); i++)
            if (fabs(slopes[i] - gradient) <= 1e-4 + 0.01 * fabs(gradient))
                return true;
    }
    return false;
}

static void check_gradients(Shape shape, const char *config) {
    SCOPED_ARENA(arena);
    Bench bench = bench_new(&arena, shape, config);
    loss_of(&bench);
    network_backward(bench.network, ROWS, NULL, NULL);
    for (int i = 0; i < bench.network->parameter_count; i++) {
        const Parameter *parameter = bench.network->parameters[i];
        double largest = 0;
        for (int probe = 0; probe < PROBES && parameter->gradient; probe++) {
            uint64_t key = random_key(i, probe);
            size_t place = random_bits(key, 0) % parameter->rows * parameter->values.stride +
                           random_bits(key, 1) % parameter->cols;
            largest = fmax(largest, fabsf(parameter->gradient[place]));
            if (!slope_matches(&bench, (float *)parameter->values.data + place,
                               parameter->gradient[place]))
                fail_msg("%s of %s, in:\n%s", parameter_role_name(parameter->role),
                         parameter->layer->name, config);
        }
        assert_true(!parameter->learns || largest > 1e-3); // or the check above proved nothing
    }
    assert_null(bench.backend->wait(bench.backend));
}

static void every_activation(void **state) {
    (void)state;
    SCOPED_ARENA(arena);
    for (Activation activation = 0; activation < ACTIVATION_COUNT; activation++) {
        const char *name = config_activation_name(activation);
        check_gradients(VECTOR, arena_format(&arena, "[net]\nhidden=9,5\nactivation=%s", name));
        check_gradients(IMAGE,
                        arena_format(&arena,
                                     "[net]\nactivation=%s\n[layer a]\ntype=conv\nfilters=3\n"
                                     "[layer b]\ntype=conv\nfilters=2\nkernel=2",
                                     name));
    }
}

static void every_loss(void **state) {
    (void)state;
    check_gradients(VECTOR, "[net]\nhidden=5\nlabel_smoothing=0.2");
    check_gradients(VECTOR, "[net]\nhidden=5\nloss=binary_cross_entropy");
    check_gradients(VECTOR, "[net]\nhidden=5\nloss=binary_cross_entropy\nlabel_smoothing=0.2");
    check_gradients(VECTOR, "[net]\nhidden=5\nloss=squared_error");
    check_gradients(VECTOR, "[net]\nhidden=5\nloss=huber\nhuber_delta=0.4");
}

static void convolutions(void **state) {
    (void)state;
    check_gradients(IMAGE, "[layer a]\ntype=conv\nfilters=3\npadding=same\nactivation=tanh\n"
                           "[layer b]\ntype=conv\nfilters=4\nkernel=2x3\nstride=2\npadding=1x0");
    check_gradients(WINDOW, "[layer a]\ntype=conv\nfilters=4\nactivation=gelu\n"
                            "[layer b]\ntype=conv\nfilters=5\ndilation=3\nactivation=tanh");
}

#define TANH_CONV "[layer c]\ntype=conv\nfilters=3\npadding=same\nactivation=tanh\n"
#define TANH_DENSE "[layer d]\nunits=5\nactivation=tanh\n"

static void pools(void **state) {
    (void)state;
    check_gradients(IMAGE, TANH_CONV "[layer p]\ntype=max_pool");
    check_gradients(IMAGE, TANH_CONV "[layer p]\ntype=max_pool\nsize=3\nstride=2\npadding=1");
    check_gradients(IMAGE, TANH_CONV "[layer p]\ntype=average_pool\nsize=3\nstride=2\npadding=1");
    check_gradients(IMAGE, TANH_CONV "[layer p]\ntype=global_max_pool");
    check_gradients(WINDOW, TANH_CONV "[layer p]\ntype=global_average_pool");
}

static void norms(void **state) {
    (void)state;
    check_gradients(VECTOR, TANH_DENSE "[layer n]\ntype=batch_norm\nactivation=silu");
    check_gradients(VECTOR, TANH_DENSE "[layer n]\ntype=batch_norm\nfrozen=true");
    check_gradients(VECTOR, TANH_DENSE "[layer n]\ntype=layer_norm\nactivation=gelu");
    check_gradients(IMAGE, TANH_CONV "[layer n]\ntype=batch_norm\nactivation=relu");
    check_gradients(IMAGE, TANH_CONV "[layer n]\ntype=layer_norm");
    check_gradients(WINDOW, "[layer n]\ntype=batch_norm\n" TANH_DENSE);
    check_gradients(WINDOW, "[layer n]\ntype=layer_norm\n" TANH_DENSE);
}

static void dropout_residuals_and_frozen_layers(void **state) {
    (void)state;
    check_gradients(IMAGE,
                    TANH_CONV "dropout=0.3\n" TANH_DENSE "[layer o]\ntype=dropout\nrate=0.2");
    check_gradients(VECTOR, TANH_DENSE "[layer e]\nunits=5\n[layer r]\ntype=residual\nfrom=d\n"
                                       "[layer s]\ntype=residual\nfrom=d\nactivation=silu");
    check_gradients(IMAGE, "[layer c]\ntype=conv\nfilters=2\npadding=same\n"
                           "[layer r]\ntype=residual\nfrom=input\nactivation=tanh");
    check_gradients(VECTOR, TANH_DENSE "[layer r]\ntype=residual\nfrom=d");
    check_gradients(VECTOR, TANH_DENSE "[layer e]\nunits=4\nactivation=sigmoid\nfrozen=true");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_activation),
        cmocka_unit_test(every_loss),
        cmocka_unit_test(convolutions),
        cmocka_unit_test(pools),
        cmocka_unit_test(norms),
        cmocka_unit_test(dropout_residuals_and_frozen_layers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
