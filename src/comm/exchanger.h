// Runs collectives on host memory in order, on a thread of its own, while the caller computes.
#pragma once

#include "comm/comm.h"

typedef enum {
    COLLECTIVE_ALL_REDUCE,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_ALL_GATHER
} CollectiveKind;

typedef struct {
    CollectiveKind kind;
    char *bytes;
    size_t size; // of the whole array
    Element element;
} Collective;

typedef struct Exchanger Exchanger;

// Nobody else may use `comm` for collectives between an add and the next finish.
Exchanger *exchanger_start(Arena *arena, Comm *comm);
void exchanger_add(Exchanger *exchanger, Collective job);
void exchanger_finish(Exchanger *exchanger);
