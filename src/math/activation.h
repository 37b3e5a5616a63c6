#pragma once

#include "math/scalar.h"

typedef enum {
    ACTIVATION_LINEAR,
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH,
    ACTIVATION_RELU,
    ACTIVATION_LEAKY_RELU,
    ACTIVATION_GELU,
    ACTIVATION_SILU,
    ACTIVATION_SOFTPLUS,
    ACTIVATION_COUNT
} Activation;

#define LEAKY_RELU_SLOPE 0.01f

FORMULA float normal_cdf(float x) {
    return 0.5f + 0.5f * scalar_erf(x * 0.70710678f);
}

// Every activation passes NaN on, so that the loss reports it.
FORMULA float activation_value(Activation activation, float x) {
    switch (activation) {
    case ACTIVATION_SIGMOID:
        return scalar_sigmoid(x);
    case ACTIVATION_TANH:
        return scalar_tanh(x);
    case ACTIVATION_RELU:
        return x < 0 ? 0.0f : x;
    case ACTIVATION_LEAKY_RELU:
        return x < 0 ? LEAKY_RELU_SLOPE * x : x;
    case ACTIVATION_GELU:
        return x * normal_cdf(x);
    case ACTIVATION_SILU:
        return x * scalar_sigmoid(x);
    case ACTIVATION_SOFTPLUS:
        return scalar_softplus(x);
    default:
        return x;
    }
}

// Most slopes follow from the output. These need the input kept as well.
FORMULA bool activation_needs_input(Activation activation) {
    return activation == ACTIVATION_GELU || activation == ACTIVATION_SILU;
}

// `saved` is the input where activation_needs_input says so, and otherwise the output.
FORMULA float activation_slope(Activation activation, float saved) {
    switch (activation) {
    case ACTIVATION_SIGMOID:
        return saved * (1.0f - saved);
    case ACTIVATION_TANH:
        return 1.0f - saved * saved;
    case ACTIVATION_RELU:
        return saved > 0 ? 1.0f : 0.0f;
    case ACTIVATION_LEAKY_RELU:
        return saved > 0 ? 1.0f : LEAKY_RELU_SLOPE;
    case ACTIVATION_GELU:
        return normal_cdf(saved) + saved * 0.39894228f * scalar_exp(-0.5f * saved * saved);
    case ACTIVATION_SILU: {
        float gate = scalar_sigmoid(saved);
        return gate * (1.0f + saved * (1.0f - gate));
    }
    case ACTIVATION_SOFTPLUS:
        return 1.0f - scalar_exp(-saved);
    default:
        return 1.0f;
    }
}
