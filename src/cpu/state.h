// What the files of the CPU back end share: its state, its memory and its threads.
#pragma once

#include "backend/backend.h"
#include "base/numbers.h"
#include "cpu/vector.h"

// Memory that operations use in turn, and that keeps nothing between them.
typedef struct {
    char *bytes;
    size_t size, mapped;
} Scratch;

typedef struct Crew Crew;
typedef struct IntegerEngine IntegerEngine;

typedef struct {
    Backend backend;
    Arena arena;
    int threads;
    Crew *crew;                    // all threads but the caller; NULL until they are needed
    const IntegerEngine *integers; // NULL when all is fp32
    struct Narrow *narrow_layers;
    const float **layer_starts; // where the weights of each large dense layer begin
    int layer_count;
    StepValues step;
    Error *_Atomic failure;
    bool out_of_memory;
    char *free_bytes; // what is left of the newest mapping
    size_t free_size;
    Scratch shared;  // for the operation in progress
    Scratch workers; // an equal part for each thread
} Cpu;

static inline Cpu *cpu_of(Backend *backend) {
    return (Cpu *)backend;
}

static inline bool cpu_failed(const Cpu *cpu) {
    return cpu->out_of_memory || cpu->failure;
}

// Latches the first failure. Any thread may call it.
void cpu_fail(Cpu *cpu, Error *error);

void *cpu_alloc(Backend *backend, size_t size);
void cpu_release_scratch(Cpu *cpu);

// Both make sure of at least `size` bytes, and may move what was there. Plans call them, so that
// steps need not allocate.
void *cpu_shared_scratch(Cpu *cpu, size_t size);
void cpu_reserve_worker_scratch(Cpu *cpu, size_t size);

// One of the parts that an operation is cut into. Its result never depends on the thread.
typedef struct {
    int number, count;
    void *scratch; // the thread's own
} Task;

typedef void TaskFunction(const void *job, Task task);

// How many threads are worth waking for about `cycles` of work.
int cpu_threads_for(const Cpu *cpu, double cycles);

// Runs `count` tasks, with denormal numbers taken as zero. After a failure it does nothing.
void cpu_run_tasks(Cpu *cpu, int threads, int count, TaskFunction *function, const void *job);

// Runs one task on each thread that `cycles` of work are worth.
void cpu_run(Cpu *cpu, double cycles, TaskFunction *function, const void *job);

static inline Span task_share(Task task, int64_t total) {
    return span_share(total, task.count, task.number);
}

static inline double matrix_size(Matrix matrix) {
    return (double)matrix.rows * matrix.cols;
}
