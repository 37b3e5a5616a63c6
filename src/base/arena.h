// An arena owns memory and other resources and releases them together, newest first, so that an
// early return leaks nothing. One thread uses an arena at a time.
#pragma once

#include <stddef.h>

#include "base/error.h"

typedef struct {
    struct ArenaEntry *newest;
} Arena;

void arena_release(Arena *arena);

// Declares an arena that is released when the scope ends.
#define SCOPED_ARENA(name) Arena name __attribute__((cleanup(arena_release))) = {0}

// Calls `cleanup(resource)` on release.
void arena_defer(Arena *arena, void (*cleanup)(void *), void *resource);

// An arena that goes with `arena`, and may be released sooner, any number of times.
Arena *arena_nested(Arena *arena) NEVER_NULL;

// Zeroed memory. Check sizes that come from a file first: running out ends the process.
void *arena_alloc(Arena *arena, size_t count, size_t size) NEVER_NULL;
#define ARENA_NEW(arena, Type, count) ((Type *)arena_alloc(arena, count, sizeof(Type)))

// Makes room for `count` items in an array that is NULL or came from this arena. It may move, and
// doubles when it does; the added items are not zeroed.
void *arena_reserve(Arena *arena, void *items, size_t count, size_t size) NEVER_NULL;
#define ARENA_PUSH(arena, items, count, ...)                                                       \
    do {                                                                                           \
        (items) = arena_reserve(arena, items, (size_t)(count) + 1, sizeof *(items));               \
        (items)[count] = (__VA_ARGS__);                                                            \
        (count)++;                                                                                 \
    } while (0)

void *arena_copy(Arena *arena, const void *bytes, size_t size) NEVER_NULL;
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3) NEVER_NULL;

// Ends the process with a message if an allocation returned NULL.
void *must_have(void *allocation) NEVER_NULL;
