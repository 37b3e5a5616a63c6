// Counter-based random numbers: a value depends only on its key and its number, so it is the same
// on any device, at any rank count and after any resume.
#pragma once

#include "math/scalar.h"

typedef enum {
    RANDOM_WEIGHTS = 1,
    RANDOM_BLOCK_ORDER,
    RANDOM_SAMPLE_ORDER,
    RANDOM_DISCARD,
    RANDOM_HOLD_OUT,
    RANDOM_STEP,
    RANDOM_AUGMENT,
    RANDOM_DROPOUT,
    RANDOM_ROUNDING
} RandomUse;

// The key numbered `number` under `key` (SplitMix64). It serves as 64 random bits too.
FORMULA uint64_t random_key(uint64_t key, uint64_t number) {
    uint64_t bits = key * 0xd1342543de82ef95u + (number + 1) * 0x9e3779b97f4a7c15u;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    return bits ^ (bits >> 31);
}

// Uses 32-bit arithmetic only, so that loops over `number` vectorise.
FORMULA uint32_t random_bits(uint64_t key, uint32_t number) {
    uint32_t bits = number + (uint32_t)key;
    bits = (bits ^ (bits >> 16)) * 0x7feb352du + (uint32_t)(key >> 32);
    bits = (bits ^ (bits >> 15)) * 0x846ca68bu;
    return bits ^ (bits >> 16);
}

// From 0 up to, not including, 1.
FORMULA float random_uniform(uint64_t key, uint32_t number) {
    return (float)(int32_t)(random_bits(key, number) >> 8) * (1.0f / 16777216.0f);
}

// The key of one layer's mask for one row of the whole bunch.
FORMULA uint64_t dropout_row_key(uint64_t step_key, int layer, int row) {
    return random_key(random_key(random_key(step_key, RANDOM_DROPOUT), (uint64_t)layer),
                      (uint64_t)row);
}

FORMULA float dropout_factor(uint64_t row_key, int column, float rate) {
    return random_uniform(row_key, (uint32_t)column) < rate ? 0.0f : 1.0f / (1.0f - rate);
}
