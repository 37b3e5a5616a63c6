#pragma once

#include "math/scalar.h"

typedef enum {
    LOSS_CROSS_ENTROPY,        // softmax over the outputs, against one label
    LOSS_BINARY_CROSS_ENTROPY, // a sigmoid on each output, against a target from 0 to 1
    LOSS_SQUARED_ERROR,
    LOSS_HUBER,
    LOSS_COUNT
} LossKind;

typedef struct {
    LossKind kind;
    float smoothing; // the share of a label that is spread evenly over all classes
    float huber_delta;
} LossRule;

typedef struct {
    float value, slope;
} LossTerm;

FORMULA bool loss_is_regression(LossKind kind) {
    return kind == LOSS_SQUARED_ERROR || kind == LOSS_HUBER;
}

FORMULA float smoothed_target(float target, float smoothing, int classes) {
    return target * (1.0f - smoothing) + smoothing / (float)classes;
}

// Cross-entropy of a sample is the sum over classes of target * (log_sum - logit), where log_sum
// is the logarithm of the sum of exp(logit). Given the sum of all logits it needs no loop.
FORMULA float cross_entropy_value(float smoothing, int classes, float log_sum, float label_logit,
                                  float logit_sum) {
    float spread = smoothing > 0 ? smoothing * (log_sum - logit_sum / (float)classes) : 0.0f;
    return (1.0f - smoothing) * (log_sum - label_logit) + spread;
}

FORMULA float cross_entropy_slope(float smoothing, int classes, float probability, bool is_label) {
    return probability - smoothed_target(is_label ? 1.0f : 0.0f, smoothing, classes);
}

// The other losses treat each output alone; a sample's loss is the mean of its terms.
FORMULA LossTerm loss_term(LossRule rule, float output, float target) {
    LossTerm term;
    float miss = output - target;
    if (rule.kind == LOSS_BINARY_CROSS_ENTROPY) {
        target = smoothed_target(target, rule.smoothing, 2);
        term.value = scalar_softplus(output) - output * target;
        float small = scalar_exp(-fabsf(output)); // the sigmoid, from the softplus's exponential
        term.slope = (output < 0 ? small : 1.0f) / (1.0f + small) - target;
    } else if (rule.kind == LOSS_HUBER) {
        float delta = rule.huber_delta;
        term.slope = miss > delta ? delta : miss < -delta ? -delta : miss;
        term.value = term.slope * (miss - 0.5f * term.slope);
    } else {
        term.value = miss * miss;
        term.slope = 2.0f * miss;
    }
    return term;
}

FORMULA bool binary_is_hit(float output, float target) {
    return (output > 0) == (target > 0.5f);
}

// What one run of a row's logits contributes to its softmax. A row is one run, unless the output
// layer is split among ranks.
typedef struct {
    float max;
    float exp_sum; // of exp(logit - max)
    float logit_sum;
    float best; // the first class that has `max`; exact, as there are at most 2^24
} SoftmaxPart;

FORMULA SoftmaxPart softmax_merge(SoftmaxPart a, SoftmaxPart b) {
    bool a_leads = a.max > b.max || (a.max == b.max && a.best < b.best);
    SoftmaxPart lead = a_leads ? a : b, other = a_leads ? b : a;
    lead.exp_sum += other.exp_sum * scalar_exp(other.max - lead.max);
    lead.logit_sum += other.logit_sum;
    return lead;
}
