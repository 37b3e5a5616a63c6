// misuse NAME: breaks one of CUDA's rules, to show that the pretend machine notices.
#include <cublasLt.h>
#include <string.h>

#include "machine/fibers.h"
#include "machine/machine.h"

static cudaStream_t stream, side;
static cudaEvent_t event;
static char *memory;

static void begin_capture(void) {
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
}

static void run_threads(void (*thread)(const void *)) {
    cudaLaunchConfig_t config = {.gridDim = {1, 1, 1}, .blockDim = {64, 1, 1}, .stream = stream};
    fibers_launch(&config, thread, &memory, sizeof memory);
    cudaStreamSynchronize(stream);
}

static void do_nothing_wrong(void) {
    cudaMemsetAsync(memory, 0, 100, stream);
}

static void touch_from_host(void) {
    *(volatile char *)memory = 1;
}

static void allocate_in_capture(void) {
    begin_capture();
    cudaMalloc(&(void *){NULL}, 1);
}

static void wait_in_capture(void) {
    begin_capture();
    cudaStreamSynchronize(stream);
}

static void capture_waits_outside(void) {
    cudaEventRecord(event, side);
    begin_capture();
    cudaStreamWaitEvent(stream, event, 0);
}

static void leave_branch_open(void) {
    begin_capture();
    cudaEventRecord(event, stream);
    cudaStreamWaitEvent(side, event, 0);
    cudaMemsetAsync(memory, 0, 1, side);
    cudaStreamEndCapture(stream, &(cudaGraph_t){NULL});
}

static void short_leading_dimension(void) {
    cublasLtMatrixLayoutCreate(&(cublasLtMatrixLayout_t){NULL}, CUDA_R_32F, 8, 4, 4);
}

static void write_past_end(const void *arguments) {
    (*(char *const *)arguments)[100] = 0;
}

static void overrun(void) {
    run_threads(write_past_end);
}

static void meet_at_two_barriers(const void *arguments) {
    (void)arguments;
    fibers_barrier(threadIdx.x < 32 ? 1 : 2);
}

static void divergent_barrier(void) {
    run_threads(meet_at_two_barriers);
}

static void shuffle_without_one(const void *arguments) {
    (void)arguments;
    if (threadIdx.x != 5)
        fibers_shuffle_xor(~0u, 0, 1);
}

static void partial_shuffle(void) {
    run_threads(shuffle_without_one);
}

static const struct {
    const char *name;
    void (*run)(void);
} misuses[] = {
    {"nothing", do_nothing_wrong},
    {"touch-from-host", touch_from_host},
    {"allocate-in-capture", allocate_in_capture},
    {"wait-in-capture", wait_in_capture},
    {"capture-waits-outside", capture_waits_outside},
    {"leave-branch-open", leave_branch_open},
    {"short-leading-dimension", short_leading_dimension},
    {"overrun", overrun},
    {"divergent-barrier", divergent_barrier},
    {"partial-shuffle", partial_shuffle},
};

int main(int count, char **arguments) {
    cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, 0);
    cudaStreamCreateWithPriority(&side, cudaStreamNonBlocking, 0);
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    cudaMalloc((void **)&memory, 100);
    for (int i = 0; count == 2 && i < COUNT_OF(misuses); i++)
        if (strcmp(arguments[1], misuses[i].name) == 0) {
            misuses[i].run();
            return cudaFree(memory);
        }
    return EXIT_USAGE;
}
