// Batch and layer normalisation. A standard value is (value - mean) * scale.
#pragma once

#include "math/scalar.h"

#define NORM_EPSILON 1e-5f
#define NORM_MOMENTUM 0.1f

typedef struct {
    float mean, variance;
} Moments;

FORMULA Moments moments_from_sums(double sum, double square_sum, double count) {
    double mean = sum / count, variance = square_sum / count - mean * mean;
    Moments moments = {(float)mean, (float)(variance < 0 ? 0 : variance)};
    return moments;
}

FORMULA float norm_scale(float variance) {
    return 1.0f / sqrtf(variance + NORM_EPSILON);
}

// The running variance is unbiased, so one value alone leaves the moments as they are.
FORMULA Moments moments_blend(Moments running, Moments bunch, double count) {
    if (count > 1) {
        float unbiased = bunch.variance * (float)(count / (count - 1));
        running.mean += NORM_MOMENTUM * (bunch.mean - running.mean);
        running.variance += NORM_MOMENTUM * (unbiased - running.variance);
    }
    return running;
}

// The gradient of a value, given that of its standard value, and the means of that gradient and
// of its product with the standard value over all that were normalised together.
FORMULA float norm_input_gradient(float gradient, float standard, float scale, float gradient_mean,
                                  float product_mean) {
    return scale * (gradient - gradient_mean - standard * product_mean);
}
