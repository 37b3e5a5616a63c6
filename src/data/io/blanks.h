// For text whose items are parted by spaces and tabs.
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

#define BLANKS " \t"

static inline bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

static inline bool ends_item(char c) {
    return is_blank(c) || !c;
}

// There is mostly one, which is too few to pay for a call to strspn.
static inline size_t count_blanks(const char *text) {
    size_t count = 0;
    while (is_blank(text[count]))
        count++;
    return count;
}

// Quotes the item that `text` starts with.
static inline Error *error_wrong_item(const char *text, const char *wanted) {
    return error_new("\"%.*s\" is not %s", (int)MIN(40, strcspn(text, BLANKS)), text, wanted);
}
