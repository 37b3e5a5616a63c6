// The fast decimal conversions, against the C library's.
#include "support/data_files.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "data/io/decimal.h"

enum { TRIALS = 100000 };

static float random_float(void) {
    for (;;) {
        uint32_t bits = (uint32_t)mrand48();
        float value;
        memcpy(&value, &bits, sizeof value);
        if (isfinite(value))
            return value;
    }
}

static void parses_as_strtof(const char *text) {
    char *end;
    float value, expected = strtof(text, &end);
    assert_ptr_equal(decimal_parse(text, '.', &value), isfinite(expected) ? end : NULL);
    assert_memory_equal(&value, &expected, sizeof value);
}

static void test_parsing(void **state) {
    (void)state;
    // The first is rounded wrongly by way of a double, and the next two lie around a tie.
    const char *texts[] = {"7.038531e-26", "16777217",     "16777217.000000000000000001",
                           "-0",           "+.5",          "5.",
                           "1e",           "1e+",          "1e-46",
                           "1e39",         "1e0000001",    "0e99999",
                           "1.4e-45",      "3.4028235e38", "0.000000000000000000000000000001234",
                           "12x"};
    for (int i = 0; i < COUNT_OF(texts); i++)
        parses_as_strtof(texts[i]);
    float value;
    assert_null(decimal_parse("-.", '.', &value));
    srand48(1);
    for (int i = 0; i < TRIALS; i++) {
        char text[64];
        double low = random_float(), halfway = (low + nextafterf((float)low, 0)) / 2;
        snprintf(text, sizeof text, "%.*g", 1 + i % 22, i % 3 ? halfway : drand48() * 1000);
        parses_as_strtof(text);
    }
}

static int count_digits(const char *text) {
    int count = 0, zeros = 0;
    for (text += strcspn(text, "123456789"); *text && *text != 'e'; text++) {
        count += *text != '.';
        zeros = *text == '0' ? zeros + 1 : *text == '.' ? zeros : 0;
    }
    return count - zeros;
}

static void test_printing(void **state) {
    (void)state;
    const struct {
        float value;
        const char *text;
    } cases[] = {{0, "0"},
                 {-0.0F, "-0"},
                 {0.1F, "0.1"},
                 {100, "100"},
                 {1e-4F, "0.0001"},
                 {1e-5F, "1e-05"},
                 {1e10F, "1e+10"},
                 {-12.75F, "-12.75"},
                 {NAN, "nan"},
                 {-INFINITY, "-inf"},
                 {FLT_MAX, "3.4028235e+38"},
                 {FLT_TRUE_MIN, "1e-45"}};
    char text[DECIMAL_BYTES], shorter[320];
    for (int i = 0; i < COUNT_OF(cases); i++) {
        decimal_print(text, cases[i].value);
        assert_string_equal(text, cases[i].text);
    }
    srand48(2);
    for (int i = 0; i < TRIALS; i++) {
        float value = i % 2 ? random_float() : (float)drand48();
        const char *end = decimal_print(text, value);
        assert_ptr_equal(end, text + strlen(text));
        assert_true(strtof(text, NULL) == value);
        snprintf(shorter, sizeof shorter, "%.*g", count_digits(text) - 1, value);
        assert_true(count_digits(text) == 1 || strtof(shorter, NULL) != value);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_parsing),
                                       cmocka_unit_test(test_printing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
