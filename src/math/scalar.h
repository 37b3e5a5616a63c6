// What the formulas in this folder share. They compile as C and as CUDA; back ends supply the
// loops, loads and stores.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define FORMULA static inline __host__ __device__
#else
#define FORMULA static inline __attribute__((always_inline))
#endif

#ifdef __CUDACC__

FORMULA float scalar_exp(float x) {
    return expf(x);
}

FORMULA float scalar_tanh(float x) {
    return tanhf(x);
}

FORMULA float scalar_erf(float x) {
    return erff(x);
}

FORMULA float scalar_log1p_unit(float x) {
    return log1pf(x);
}

#else

// A call to the C library would keep a loop from being vectorised, so the host has these. They
// pass NaN on, and are good to a few units in the last place (erf: to 1e-6).

// 2^n * exp(r), for r near 0. It reaches 0 at -87.7 and infinity at 88.4.
FORMULA float scalar_exp(float x) {
    x = x < -88.0f ? -88.0f : x;
    x = x > 89.0f ? 89.0f : x;
    const float rounder = 12582912.0f + 127.0f; // leaves n, with its bias, in the lowest bits
    float shifted = x * 1.44269504f + rounder, n = shifted - rounder;
    float r = x - n * 0.693359375f + n * 2.12194440e-4f;
    float series = 0.166665211f + r * (0.0416683890f + r * (0.00836871006f + r * 0.00138146128f));
    uint32_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    bits <<= 23;
    float power;
    memcpy(&power, &bits, sizeof power);
    return power * (1.0f + r * (1.0f + r * (0.499999940f + r * series)));
}

FORMULA float scalar_tanh(float x) {
    float s = x * x;
    float near = 1.0f + s * (-1.0f / 3 + s * (2.0f / 15 + s * (-17.0f / 315 + s * (62.0f / 2835))));
    float far = copysignf(1.0f - 2.0f / (scalar_exp(2.0f * fabsf(x)) + 1.0f), x);
    return s < 0.0625f ? x * near : far;
}

// Abramowitz and Stegun, 7.1.26.
FORMULA float scalar_erf(float x) {
    float t = 1.0f / (1.0f + 0.3275911f * fabsf(x));
    float series = -0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f));
    return copysignf(1.0f - t * (0.254829592f + t * series) * scalar_exp(-x * x), x);
}

// log(1 + x) for x from 0 to 1, as 2 atanh(x / (2 + x)).
FORMULA float scalar_log1p_unit(float x) {
    float t = x / (2.0f + x), s = t * t;
    float series = 1.0f / 7 + s * (1.0f / 9 + s * (1.0f / 11 + s * (1.0f / 13)));
    return 2.0f * t * (1.0f + s * (1.0f / 3 + s * (1.0f / 5 + s * series)));
}

#endif

FORMULA float scalar_sigmoid(float x) {
    return 1.0f / (1.0f + scalar_exp(-x));
}

// log(1 + exp(x)), without overflow.
FORMULA float scalar_softplus(float x) {
    return (x > 0 ? x : 0.0f) + scalar_log1p_unit(scalar_exp(-fabsf(x)));
}
