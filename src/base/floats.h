#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline __attribute__((always_inline)) int32_t bits_of(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline __attribute__((always_inline)) float float_of(int32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// NaN lies within no limits. It has no early exit, so that it vectorises.
static inline bool floats_are_within(const float *values, size_t count, float least, float most) {
    int good = 1;
    for (size_t i = 0; i < count; i++)
        good &= (values[i] >= least) & (values[i] <= most);
    return good;
}

static inline bool floats_are_finite(const float *values, size_t count) {
    return floats_are_within(values, count, -FLT_MAX, FLT_MAX);
}
