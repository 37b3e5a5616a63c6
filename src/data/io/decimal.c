#include "data/io/decimal.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/floats.h"

enum { MOST_EXACT_POWER = 22, MOST_DIGITS = 19 };
static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
static const double inverse_powers[] = {1e0,   1e-1,  1e-2,  1e-3,  1e-4,  1e-5,  1e-6,  1e-7,
                                        1e-8,  1e-9,  1e-10, 1e-11, 1e-12, 1e-13, 1e-14, 1e-15,
                                        1e-16, 1e-17, 1e-18, 1e-19, 1e-20, 1e-21, 1e-22};

// value × 10^exponent, to within a few units in the last place of a double.
static inline double scale(double value, int exponent) {
    for (; exponent > MOST_EXACT_POWER; exponent -= MOST_EXACT_POWER)
        value *= powers[MOST_EXACT_POWER];
    for (; exponent < -MOST_EXACT_POWER; exponent += MOST_EXACT_POWER)
        value *= inverse_powers[MOST_EXACT_POWER];
    return value * (exponent < 0 ? inverse_powers[-exponent] : powers[exponent]);
}

// Whether `value` is a normal fp32 number, and far enough from halfway between two of them that
// the error of `scale` cannot change how it rounds.
static inline bool rounds_surely(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value > 1e-37 && value < 1e38 && (bits & 0x1fffffff) - (0x10000000 - 16) > 32;
}

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline const char *take_digits(const char *at, uint64_t *digits) {
    uint64_t value = *digits;
    for (uint64_t digit; (digit = (uint64_t)(unsigned char)*at - '0') <= 9; at++)
        value = value * 10 + digit;
    *digits = value;
    return at;
}

// Signs come at random, so a branch on them would be guessed wrong half of the time.
static inline float with_sign(float size, bool is_negative) {
    return float_of(bits_of(size) | (int32_t)((uint32_t)is_negative << 31));
}

// Out of line, or every call would set up its stack frame.
__attribute__((noinline)) static const char *parse_slowly(const char *text, const char *end,
                                                          char mark, float *value) {
    char *copy = must_have(strndup(text, (size_t)(end - text))), *point = strchr(copy, mark);
    if (point)
        *point = '.';
    *value = strtof(copy, NULL);
    free(copy);
    return isfinite(*value) ? end : NULL;
}

const char *decimal_parse(const char *text, char mark, float *value) {
    const char *start = text + (*text == '-' || *text == '+');
    uint64_t digits = 0;
    const char *at = take_digits(start, &digits);
    int64_t count = at - start, exponent = 0;
    if (!*at && count && count < 8) { // a small integer is exact as it is
        *value = with_sign((float)(int32_t)digits, *text == '-');
        return at;
    }
    if (*at == mark) {
        const char *fraction = at + 1;
        at = take_digits(fraction, &digits);
        exponent = fraction - at;
        count -= exponent;
    }
    if (!count)
        return NULL;
    for (; count > MOST_DIGITS && (*start == '0' || *start == mark); start++)
        count -= *start == '0';
    bool is_short = count <= MOST_DIGITS;
    if (*at == 'e' || *at == 'E') {
        const char *sign = at + 1, *first = sign + (*sign == '-' || *sign == '+');
        uint64_t power = 0;
        at = is_digit(*first) ? take_digits(first, &power) : at;
        is_short &= at - first < 4;
        exponent += (*sign == '-' ? -1 : 1) * (int64_t)(power % 1000);
    }
    if (is_short && exponent > -80 && exponent < 80) {
        double size = scale((double)digits, (int)exponent);
        if (!digits || rounds_surely(size)) {
            *value = with_sign((float)size, *text == '-');
            return at;
        }
    }
    return parse_slowly(text, at, mark, value);
}

static bool reads_back(uint64_t digits, int exponent, float value) {
    double size = scale((double)digits, exponent);
    if (rounds_surely(size))
        return (float)size == value;
    char text[48];
    snprintf(text, sizeof text, "%llue%d", (unsigned long long)digits, exponent);
    return strtof(text, NULL) == value;
}

// The fewest digits with digits × 10^exponent reading back as `value`, which is above zero.
static uint64_t shortest(float value, int *exponent) {
    int binary;
    frexpf(value, &binary);
    int last = (int)floor((binary - 1) * 0.30102999566398120) - 8; // leaves nine or ten digits
    double whole = scale(value, -last);
    uint64_t best = (uint64_t)(whole + 0.5);
    *exponent = last;
    for (int dropped = 1; dropped <= 10; dropped++) {
        uint64_t digits = (uint64_t)(whole / powers[dropped] + 0.5);
        if (!reads_back(digits, last + dropped, value))
            break;
        best = digits;
        *exponent = last + dropped;
    }
    return best;
}

static char *put_integer(char *text, uint64_t value) {
    char reversed[20];
    int count = 0;
    do
        reversed[count++] = (char)('0' + value % 10);
    while (value /= 10);
    while (count)
        *text++ = reversed[--count];
    *text = '\0';
    return text;
}

char *decimal_print(char *text, float value) {
    if (isnan(value))
        return stpcpy(text, "nan");
    if (signbit(value))
        *text++ = '-';
    value = fabsf(value);
    if (isinf(value))
        return stpcpy(text, "inf");
    if (value <= 0x1p24F && value == (float)(int32_t)value)
        return put_integer(text, (uint64_t)value);

    char digits[DECIMAL_BYTES];
    int exponent, count = (int)(put_integer(digits, shortest(value, &exponent)) - digits);
    int before_point = count + exponent;
    bool is_plain = before_point > -4 && before_point <= count;
    int lead = is_plain ? before_point : 1;
    if (lead <= 0)
        text = mempcpy(text, "0.000", (size_t)(2 - lead));
    for (int i = 0; i < count; i++) {
        if (i && i == lead)
            *text++ = '.';
        *text++ = digits[i];
    }
    *text = '\0';
    if (is_plain)
        return text;
    text = stpcpy(text, before_point > 0 ? "e+" : "e-");
    if (abs(before_point - 1) < 10)
        *text++ = '0';
    return put_integer(text, (uint64_t)abs(before_point - 1));
}
