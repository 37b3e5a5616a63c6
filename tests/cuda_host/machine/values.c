// The number formats of tensor cores.
#include <math.h>
#include <string.h>

#include "machine.h"

// To the nearest value whose lowest `dropped` bits are zero; ties go to the even one.
static uint32_t rounded_bits(float value, int dropped) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = isnan(value) ? 0x7fffffff : bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1);
    return bits >> dropped << dropped;
}

size_t value_size(Values kind) {
    return kind == VALUES_BF16 ? 2 : 4;
}

float value_load(Values kind, const void *array, size_t index) {
    if (kind == VALUES_FP32)
        return ((const float *)array)[index];
    uint32_t bits = kind == VALUES_BF16 ? (uint32_t)((const uint16_t *)array)[index] << 16
                                        : rounded_bits(((const float *)array)[index], 13);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

void value_store(Values kind, void *array, size_t index, float value) {
    if (kind == VALUES_BF16)
        ((uint16_t *)array)[index] = (uint16_t)(rounded_bits(value, 16) >> 16);
    else
        ((float *)array)[index] = value;
}
