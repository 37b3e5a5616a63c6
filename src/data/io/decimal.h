// fp32 to and from decimal text, exactly, and several times as fast as strtof and printf.
#pragma once

#include <stdbool.h>

// Reads the number that `text` starts with, whose decimal mark is `mark`, and returns its end.
// NULL if there is none, or if it is too large for fp32.
const char *decimal_parse(const char *text, char mark, float *value);

enum { DECIMAL_BYTES = 24 };

// Writes the fewest digits that read back as `value`, and a NUL, to which it returns a pointer.
char *decimal_print(char *text, float value);
