// What the loops of this back end are written with.
#pragma once

#include <string.h>

#include "backend/matrix.h"
#include "base/floats.h"

enum { CACHE_LINE_FLOATS = 16 };

// Compiles a static function for each family of processors; the loader picks one. Its name must be
// unique in the program, for clang 14 exports the resolver.
#if !defined(__x86_64__) || defined(__SANITIZE_THREAD__)
#define VECTORISED
#elif defined(__clang__) || __GNUC__ < 12
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#endif

// Part of a VECTORISED function, and so compiled for the same processor.
#define INLINED static inline __attribute__((always_inline))

// INDEPENDENT says that no turn of the next loop depends on another. Unlike `omp simd`, it lets
// small arrays inside the loop live in registers.
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#define UNROLL_FULLY _Pragma("clang loop unroll(full)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#define UNROLL_FULLY _Pragma("GCC unroll 16")
#endif

// Stops the compiler from turning the enclosing loop into a call of memcpy or memset.
#define KEEP_LOOP __asm__ volatile("")

// NOLINTBEGIN(bugprone-macro-parentheses)

// A loop whose count is small, and known once its function is inlined.
#define UNROLLED(index, count) UNROLL_FULLY for (int index = 0; index < (count); index++)

// Runs a statement once, with `constant` equal to `value`, which is below `count`. The compiler
// makes a copy for each case, so that a formula's switch leaves the loops inside.
#define WITH_CONSTANT(constant, value, count)                                                      \
    UNROLLED (constant, count)                                                                     \
        if (constant == (int)(value))

// NOLINTEND(bugprone-macro-parentheses)

INLINED float *row_of(Matrix matrix, int64_t row) {
    return (float *)matrix.data + row * matrix.stride;
}

// For values that will be needed soon. It does not fault, even past an array's end.
INLINED void prefetch_floats(const float *values, int count) {
    for (int i = 0; i < count; i += CACHE_LINE_FLOATS)
        __builtin_prefetch(values + i, 0, 2);
}

// The least odd number of cache lines that holds `count` items, in items. Rows that far apart fall
// into different cache sets; at a power of two they would all compete for one.
static inline size_t spread_stride(size_t count, size_t item_size) {
    size_t line = CACHE_LINE_FLOATS * sizeof(float) / item_size;
    return ((count + line - 1) / line | 1) * line;
}
