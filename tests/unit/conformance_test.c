// Runs every operation of backend.h on each back end and precision, against references in doubles.
// Usage: conformance_test [PATTERN], such as 'cuda*' or '*fp32*dense'.
#include <fnmatch.h>

#include "cpu/cpu.h"
#include "cuda_backend.h"
#include "support/conformance/checks.h"

typedef struct {
    const char *name;
    Precision precision;
    int threads; // 0 for the GPU
} Target;

static const Target targets[] = {
    {"cpu fp32", PRECISION_FP32, 1},  {"cpu fp32, 3 threads", PRECISION_FP32, 3},
    {"cpu fast", PRECISION_FAST, 2},  {"cuda fp32", PRECISION_FP32, 0},
    {"cuda tf32", PRECISION_TF32, 0}, {"cuda bf16", PRECISION_BF16, 0},
    {"cuda fast", PRECISION_FAST, 0},
};

typedef struct {
    const char *name;
    void (*run)(Rig *);
} Check;

static const Check checks[] = {
    {"memory", check_memory},
    {"exhaustion", check_exhaustion},
    {"staging", check_staging},
    {"replay", check_replay},
    {"gather", check_gather},
    {"dense", check_dense},
    {"dense weight changes", check_dense_weight_changes},
    {"dense passes NaN", check_dense_passes_nan},
    {"conv", check_conv},
    {"pool", check_pool},
    {"activate", check_activate},
    {"activation extremes", check_activation_extremes},
    {"derive", check_derive},
    {"batch norm", check_batch_norm},
    {"layer norm", check_layer_norm},
    {"dropout", check_dropout},
    {"combine", check_combine},
    {"loss", check_loss},
    {"split loss", check_split_loss},
    {"bad loss", check_bad_loss},
    {"softmax", check_softmax},
    {"add squares", check_add_squares},
    {"update", check_update},
};

typedef struct {
    const Target *target;
    const Check *check;
    Rig rig;
} Trial;

// Skips where there is no GPU, or it lacks the precision. Any other refusal is a failure.
static void open_target(const Target *target, Rig *rig) {
    int gpus;
    Error *error = target->threads ? NULL : cuda_device_count(&gpus);
    bool absent = error != NULL;
    if (target->threads)
        error = cpu_backend_open(&rig->arena, target->precision, target->threads, &rig->backend);
    else if (!absent)
        error = cuda_backend_open(&rig->arena, target->precision, 0, &rig->backend);
    if (!error)
        return;
    absent |= !target->threads && error->status == EXIT_USAGE;
    print_message("%s\n", error->message);
    error_free(error);
    if (absent)
        skip();
    fail();
}

static void run_trial(void **state) {
    Trial *trial = *state;
    Rig *rig = &trial->rig;
    open_target(trial->target, rig);
    rig->storage = rig->backend->storage;
    rig_case(rig, "%s", trial->check->name);
    trial->check->run(rig);
    rig_case(rig, "the end");
}

static int end_trial(void **state) {
    arena_release(&((Trial *)*state)->rig.arena);
    return 0;
}

int main(int count, char **arguments) {
    enum { MOST = COUNT_OF(targets) * COUNT_OF(checks) };
    static Trial trials[MOST];
    static struct CMUnitTest tests[MOST];
    SCOPED_ARENA(arena);
    size_t chosen = 0;
    for (int i = 0; i < MOST; i++) {
        Trial *trial = &trials[i];
        trial->target = &targets[i / COUNT_OF(checks)];
        trial->check = &checks[i % COUNT_OF(checks)];
        const char *name = arena_format(&arena, "%s: %s", trial->target->name, trial->check->name);
        if (count < 2 || fnmatch(arguments[1], name, 0) == 0)
            tests[chosen++] = (struct CMUnitTest){name, run_trial, NULL, end_trial, trial};
    }
    return !chosen || _cmocka_run_group_tests("conformance", tests, chosen, NULL, NULL) != 0;
}
