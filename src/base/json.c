#include "base/json.h"

static void delete_json(void *json) {
    cJSON_Delete(json);
}

cJSON *json_own(Arena *arena, cJSON *json) {
    arena_defer(arena, delete_json, must_have(json));
    return json;
}

cJSON *json_parse(Arena *arena, const char *text) {
    cJSON *json = cJSON_Parse(text);
    return json ? json_own(arena, json) : NULL;
}

const char *json_print(Arena *arena, const cJSON *json) {
    char *text = must_have(cJSON_PrintUnformatted(json));
    arena_defer(arena, cJSON_free, text);
    return text;
}

TextList json_texts(Arena *arena, const cJSON *array) {
    TextList texts = {0};
    const cJSON *item;
    cJSON_ArrayForEach(item, array) {
        ARENA_PUSH(arena, texts.items, texts.count, cJSON_IsString(item) ? item->valuestring : "");
    }
    return texts;
}
