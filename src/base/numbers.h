// Small integer helpers.
#pragma once

#include <stdint.h>
#include <sys/param.h> // MIN and MAX

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t divide_up(int64_t value, int64_t divisor) {
    return (value + divisor - 1) / divisor;
}

static inline int64_t round_up(int64_t value, int64_t multiple) {
    return divide_up(value, multiple) * multiple;
}

typedef struct {
    int64_t first, count;
} Span;

// Part `part` of `total` items cut into `parts` runs that differ by at most one.
static inline Span span_share(int64_t total, int64_t parts, int64_t part) {
    int64_t longer = total % parts;
    Span span = {total / parts * part + MIN(part, longer), total / parts + (part < longer)};
    return span;
}

// Which of `count` runs holds `item`, given where each starts. Empty runs are passed over.
static inline int64_t run_holding(const int64_t *starts, int64_t count, int64_t item) {
    int64_t low = 0, high = count;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        *(starts[middle] <= item ? &low : &high) = middle;
    }
    return low;
}
