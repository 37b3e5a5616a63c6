#include "data/io/spelling.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

static char *keep_result(Arena *arena, utf8proc_uint8_t *result) {
    char *text = result ? arena_format(arena, "%s", (char *)result) : NULL;
    free(result);
    return text;
}

const char *spelling_normal(Arena *arena, const char *text) {
    return keep_result(arena, utf8proc_NFC((const utf8proc_uint8_t *)text));
}

const char *spelling_key(Arena *arena, const char *name) {
    char *key = keep_result(arena, utf8proc_NFKC_Casefold((const utf8proc_uint8_t *)name));
    if (!key)
        return name;
    size_t length = strlen(key), characters = 0;
    if (length && key[length - 1] == '.')
        key[--length] = '\0';
    for (size_t i = 0; i < length; i++)
        characters += (key[i] & 0xc0) != 0x80;
    return characters > 2 ? key : spelling_normal(arena, name);
}
