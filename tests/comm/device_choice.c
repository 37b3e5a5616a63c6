// Runs device_open over stand-ins for both back ends, which only describe themselves:
// device_choice auto|cpu|cuda VISIBLE_GPUS [GPU [preferred]]
// The GPU numbered BROKEN_GPU in the environment fails to open.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cpu/cpu.h"
#include "cuda_backend.h"
#include "device/device.h"

static int visible_gpus;

static Error *describe(Arena *arena, const char *label, int number, Backend **backend) {
    *backend = ARENA_NEW(arena, Backend, 1);
    (*backend)->description = arena_format(arena, "%s %d", label, number);
    return NULL;
}

Error *cpu_backend_open(Arena *arena, Precision precision, int threads, Backend **backend) {
    (void)precision;
    return describe(arena, "threads", threads, backend);
}

Error *cuda_device_count(int *count) {
    *count = visible_gpus;
    return visible_gpus ? NULL : error_new("no driver");
}

Error *cuda_backend_open(Arena *arena, Precision precision, int device, Backend **backend) {
    (void)precision;
    const char *broken = getenv("BROKEN_GPU");
    if (broken && strtol(broken, NULL, 10) == device)
        return error_new("GPU %d is busy", device);
    return describe(arena, "GPU", device, backend);
}

static Error *choose(Arena *arena, const DeviceRequest *request) {
    Comm *world;
    TRY(comm_start(arena, &world));
    log_set_level(world->rank == 0 ? LOG_ALL : LOG_NOTHING);
    Backend *backend;
    return device_open(arena, world, request, &backend);
}

int main(int argc, char **argv) {
    if (argc < 3)
        return EXIT_USAGE;
    visible_gpus = (int)strtol(argv[2], NULL, 10);
    DeviceRequest request = {.kind = strcmp(argv[1], "cuda") == 0  ? DEVICE_CUDA
                                     : strcmp(argv[1], "cpu") == 0 ? DEVICE_CPU
                                                                   : DEVICE_AUTO,
                             .gpu = argc > 3 ? (int)strtol(argv[3], NULL, 10) : -1,
                             .gpu_is_preferred = argc > 4};
    SCOPED_ARENA(arena);
    Error *error = choose(&arena, &request);
    if (error)
        log_info("error: %s", error->message);
    ExitStatus status = error ? error->status : EXIT_DONE;
    error_free(error);
    log_close();
    return (int)status;
}
