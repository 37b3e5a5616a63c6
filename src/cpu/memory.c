// Memory comes straight from the kernel: it is zero, and costs nothing until it is touched.
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "cpu/state.h"

enum { ALIGNMENT = 256, HUGE_PAGE = 2 << 20, LEAST_MAPPING = 32 << 20 };

typedef struct {
    char *bytes;
    size_t size;
} Mapping;

static bool machine_holds(size_t size) {
    struct sysinfo machine;
    return sysinfo(&machine) != 0 ||
           size / machine.mem_unit <= (size_t)machine.totalram + machine.totalswap;
}

static char *map(Cpu *cpu, size_t size) {
    void *bytes = MAP_FAILED;
    if (!cpu->out_of_memory && machine_holds(cpu->backend.allocated))
        bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED) {
        cpu->out_of_memory = true;
        return NULL;
    }
    madvise(bytes, size, MADV_HUGEPAGE); // only advice: a refusal costs a little speed
    return bytes;
}

static void unmap(void *resource) {
    Mapping *mapping = resource;
    munmap(mapping->bytes, mapping->size);
}

static void count_allocation(Backend *backend, size_t size) {
    if (__builtin_add_overflow(backend->allocated, size, &backend->allocated))
        backend->allocated = SIZE_MAX;
}

void *cpu_alloc(Backend *backend, size_t size) {
    Cpu *cpu = cpu_of(backend);
    count_allocation(backend, size);
    // The gap keeps arrays of one size, which are often read together, out of one cache set.
    size = (MIN(size, SIZE_MAX / 2) / ALIGNMENT + 2) * ALIGNMENT;
    if (size > cpu->free_size) {
        Mapping mapping = {.size = MAX(size + HUGE_PAGE, LEAST_MAPPING)};
        mapping.bytes = map(cpu, mapping.size);
        if (!mapping.bytes)
            return cpu; // unusable, but not the NULL that stands for "none"
        arena_defer(&cpu->arena, unmap, arena_copy(&cpu->arena, &mapping, sizeof mapping));
        size_t skipped = -(uintptr_t)mapping.bytes % HUGE_PAGE;
        cpu->free_bytes = mapping.bytes + skipped;
        cpu->free_size = mapping.size - skipped;
    }
    void *bytes = cpu->free_bytes;
    cpu->free_bytes += size;
    cpu->free_size -= size;
    return bytes;
}

static void release(Scratch *scratch) {
    if (scratch->bytes)
        munmap(scratch->bytes, scratch->mapped);
    scratch->bytes = NULL;
}

static void reserve(Cpu *cpu, Scratch *scratch, size_t size) {
    if (size <= scratch->size)
        return;
    count_allocation(&cpu->backend, size - scratch->size);
    scratch->size = size;
    if (size > scratch->mapped) {
        release(scratch);
        scratch->mapped = (size / HUGE_PAGE + 2) * HUGE_PAGE;
        scratch->bytes = map(cpu, scratch->mapped);
    }
}

void *cpu_shared_scratch(Cpu *cpu, size_t size) {
    reserve(cpu, &cpu->shared, MAX(size, 1));
    return cpu->shared.bytes;
}

void cpu_reserve_worker_scratch(Cpu *cpu, size_t size) {
    reserve(cpu, &cpu->workers, (size / ALIGNMENT + 1) * ALIGNMENT * (size_t)cpu->threads);
}

void cpu_release_scratch(Cpu *cpu) {
    release(&cpu->shared);
    release(&cpu->workers);
}
