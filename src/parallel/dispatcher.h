// Hands the bunches of a round to groups that work at their own pace, and judges their pushes. Each
// bunch that is handed out is applied exactly once.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

enum { NO_BUNCH = -1 };

typedef struct {
    int64_t bunch;     // that it is working on, or NO_BUNCH
    int64_t pulled_at; // how many pushes had been applied when it took its weights
    int64_t lag;       // by how many its last push was late, if that was dropped; else 0
} Assignment;

typedef struct {
    int group_count, busy;
    Assignment *groups;
    int64_t *returned; // bunches whose push was dropped; at most two for each group
    int returned_count;
    int64_t next, end; // the shared counter; lower `end` to it to wind the round up
    int64_t applied, dropped;
} Dispatcher;

Dispatcher dispatcher_new(Arena *arena, int groups);

// The round is over when no group is busy and dispatcher_assign has nothing more.
void dispatcher_begin(Dispatcher *dispatcher, int64_t bunches);

// Gives a bunch to a group that has none, and returns that group; or -1.
int dispatcher_assign(Dispatcher *dispatcher);

// Whether a busy group's push is fresh enough to apply. The group is free afterwards.
bool dispatcher_accept(Dispatcher *dispatcher, int group);
