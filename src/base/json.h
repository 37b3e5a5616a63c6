// cJSON's trees and texts, owned by an arena.
#pragma once

#include <cjson/cJSON.h>

#include "base/text.h"

cJSON *json_own(Arena *arena, cJSON *json) NEVER_NULL;

// NULL if `text` is NULL or is not JSON.
cJSON *json_parse(Arena *arena, const char *text);
const char *json_print(Arena *arena, const cJSON *json);

// The strings of an array, which may be NULL. Any other item counts as "".
TextList json_texts(Arena *arena, const cJSON *array);
