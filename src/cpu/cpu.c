#include "cpu/cpu.h"

#include <dnnl.h>
#include <string.h>

#include "base/text.h"
#include "cpu/integer.h"
#include "cpu/operations.h"

static float *alloc_parameters(Backend *backend, size_t count) {
    return cpu_alloc(backend, count * sizeof(float));
}

static Error *report(Backend *backend) {
    Cpu *cpu = cpu_of(backend);
    if (cpu->out_of_memory)
        return error_new("out of memory: %s are needed; lower train.bunch or data.chunk, or use "
                         "a smaller network",
                         text_bytes((double)backend->allocated).text);
    const Error *failure = cpu->failure;
    return failure ? error_new("%s", failure->message) : NULL;
}

static void copy(Backend *backend, void *to, const void *from, size_t size) {
    if (size && !cpu_failed(cpu_of(backend)))
        memmove(to, from, size);
}

static void zero(Backend *backend, void *device, size_t size) {
    if (size && !cpu_failed(cpu_of(backend)))
        memset(device, 0, size);
}

static Staging *staging_new(Backend *backend, size_t size) {
    void *bytes = cpu_alloc(backend, size);
    return arena_copy(&cpu_of(backend)->arena, &(Staging){bytes, bytes, size}, sizeof(Staging));
}

static void staging_in_place(Backend *backend, Staging *staging) {
    (void)backend, (void)staging;
}

static void set_step(Backend *backend, const StepValues *values) {
    cpu_of(backend)->step = *values;
}

static void replay(Backend *backend, int key, void (*step)(void *), void *context) {
    (void)backend, (void)key;
    step(context);
}

// It runs after a failure too: other ranks may be waiting for an exchange.
static void host_call(Backend *backend, void (*function)(void *), const void *arguments,
                      size_t size) {
    (void)backend;
    max_align_t copied[size / sizeof(max_align_t) + 1];
    if (size)
        memcpy(copied, arguments, size);
    function(copied);
}

static const Backend operations = {
    .storage = ELEMENT_F32,
    .is_host = true,
    .alloc = cpu_alloc,
    .alloc_parameters = alloc_parameters,
    .parameters_changed = cpu_parameters_changed,
    .wait = report,
    .upload = copy,
    .download = copy,
    .zero = zero,
    .staging_new = staging_new,
    .staging_upload = staging_in_place,
    .staging_release = staging_in_place,
    .set_step = set_step,
    .replay = replay,
    .host_call = host_call,
    .gather = cpu_gather,
    .dense_plan = cpu_dense_plan,
    .dense_forward = cpu_dense_forward,
    .dense_backward = cpu_dense_backward,
    .conv_plan = cpu_conv_plan,
    .conv_forward = cpu_conv_forward,
    .conv_backward = cpu_conv_backward,
    .activate = cpu_activate,
    .derive = cpu_derive,
    .pool_forward = cpu_pool_forward,
    .pool_backward = cpu_pool_backward,
    .batch_norm_sums = cpu_batch_norm_sums,
    .batch_norm_forward = cpu_batch_norm_forward,
    .batch_norm_gradient_sums = cpu_batch_norm_gradient_sums,
    .batch_norm_backward = cpu_batch_norm_backward,
    .layer_norm_forward = cpu_layer_norm_forward,
    .layer_norm_backward = cpu_layer_norm_backward,
    .dropout = cpu_dropout,
    .combine = cpu_combine,
    .softmax_parts = cpu_softmax_parts,
    .loss = cpu_loss,
    .softmax = cpu_softmax,
    .add_squares = cpu_add_squares,
    .update = cpu_update,
};

static void close_backend(void *resource) {
    Cpu *cpu = resource;
    cpu_release_scratch(cpu);
    error_free(cpu->failure);
    arena_release(&cpu->arena);
}

Error *cpu_backend_open(Arena *arena, Precision precision, int threads, Backend **backend) {
    if (precision == PRECISION_TF32 || precision == PRECISION_BF16)
        return error_usage("precision %s needs a GPU; on the CPU use fp32 or fast",
                           precision == PRECISION_TF32 ? "tf32" : "bf16");
    Cpu *cpu = ARENA_NEW(arena, Cpu, 1);
    arena_defer(arena, close_backend, cpu);
    cpu->backend = operations;
    cpu->threads = MAX(threads, 1);
    cpu->integers = precision == PRECISION_FAST ? integer_engine() : NULL;
    const dnnl_version_t *version = dnnl_version();
    cpu->backend.description = arena_format(
        arena, "CPU, %d thread%s, oneDNN %d.%d, %s", cpu->threads, cpu->threads == 1 ? "" : "s",
        version->major, version->minor, cpu->integers ? cpu->integers->name : "fp32");
    *backend = &cpu->backend;
    return NULL;
}
