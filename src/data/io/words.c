#include "data/io/words.h"

#include <string.h>

#include "base/numbers.h"

uint64_t hash_text(uint64_t hash, const char *text) {
    hash ^= UINT64_C(0xcbf29ce484222325);
    do
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    while (*text++);
    return hash;
}

static int *find_slot(const Words *words, const char *word) {
    for (size_t at = hash_text(0, word) >> 20;; at++) {
        int *slot = &words->slots[at & (words->slot_count - 1)];
        if (!*slot || strcmp(words->list.items[*slot - 1], word) == 0)
            return slot;
    }
}

int words_find(const Words *words, const char *word) {
    return words->slot_count ? *find_slot(words, word) - 1 : -1;
}

int words_add(Arena *arena, Words *words, const char *word) {
    if ((size_t)words->list.count * 2 >= words->slot_count) {
        words->slot_count = MAX(16, 2 * words->slot_count);
        words->slots = arena_reserve(arena, words->slots, words->slot_count, sizeof(int));
        memset(words->slots, 0, words->slot_count * sizeof(int));
        for (int i = 0; i < words->list.count; i++)
            *find_slot(words, words->list.items[i]) = i + 1;
    }
    int *slot = find_slot(words, word);
    if (!*slot) {
        ARENA_PUSH(arena, words->list.items, words->list.count,
                   arena_copy(arena, word, strlen(word) + 1));
        *slot = words->list.count;
    }
    return *slot - 1;
}
