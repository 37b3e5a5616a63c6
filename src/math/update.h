// Update rules, as PyTorch defines them.
#pragma once

#include "math/scalar.h"

typedef enum {
    OPTIMIZER_SGD,
    OPTIMIZER_ADAM,
    OPTIMIZER_ADAMW,
    OPTIMIZER_ADAGRAD,
    OPTIMIZER_RMSPROP,
    OPTIMIZER_COUNT
} OptimizerKind;

typedef struct {
    OptimizerKind kind;
    float momentum;     // Adam's beta1
    float square_decay; // Adam's beta2, RMSProp's alpha
    float epsilon;
    float weight_decay;
    bool nesterov;
} UpdateRule;

// What changes from step to step.
typedef struct {
    float rate;
    float velocity_correction; // 1 / (1 - momentum^t)
    float square_correction;   // 1 / sqrt(1 - square_decay^t)
} UpdateStep;

// A weight and the running sums that its rule keeps.
typedef struct {
    float weight, velocity, square;
} UpdateSlot;

FORMULA bool update_keeps_velocity(UpdateRule rule) {
    return rule.kind == OPTIMIZER_ADAM || rule.kind == OPTIMIZER_ADAMW ||
           (rule.kind != OPTIMIZER_ADAGRAD && rule.momentum > 0);
}

FORMULA bool update_keeps_square(UpdateRule rule) {
    return rule.kind != OPTIMIZER_SGD;
}

// What the gradient is multiplied by, so that its global norm is at most `limit`.
FORMULA float clip_factor(float limit, double squared_norm) {
    float factor = limit / (sqrtf((float)squared_norm) + 1e-6f);
    return factor > 1.0f ? 1.0f : factor;
}

// Sums that the rule does not keep are passed as zero and not stored.
FORMULA UpdateSlot update_slot(UpdateRule rule, UpdateStep step, UpdateSlot slot, float gradient) {
    if (rule.kind == OPTIMIZER_ADAMW)
        slot.weight *= 1.0f - step.rate * rule.weight_decay;
    else
        gradient += rule.weight_decay * slot.weight;
    float decayed_square =
        rule.square_decay * slot.square + (1.0f - rule.square_decay) * gradient * gradient;
    float direction;
    switch (rule.kind) {
    case OPTIMIZER_SGD:
        slot.velocity = rule.momentum * slot.velocity + gradient;
        direction = rule.nesterov ? gradient + rule.momentum * slot.velocity : slot.velocity;
        break;
    case OPTIMIZER_ADAGRAD:
        slot.square += gradient * gradient;
        direction = gradient / (sqrtf(slot.square) + rule.epsilon);
        break;
    case OPTIMIZER_RMSPROP:
        slot.square = decayed_square;
        slot.velocity =
            rule.momentum * slot.velocity + gradient / (sqrtf(slot.square) + rule.epsilon);
        direction = slot.velocity;
        break;
    default:
        slot.square = decayed_square;
        slot.velocity = rule.momentum * slot.velocity + (1.0f - rule.momentum) * gradient;
        direction = slot.velocity * step.velocity_correction /
                    (sqrtf(slot.square) * step.square_correction + rule.epsilon);
    }
    slot.weight -= step.rate * direction;
    return slot;
}
