// Epilogues and derivatives of one tile, for operations that finish it while it is in cache.
#pragma once

#include "cpu/tile.h"

void activate_tile(Matrix values, const Epilogue *epilogue, Tile tile);

// Adds the column sums to `sums`, which is as wide as the matrix and may be NULL.
void derive_tile(Matrix gradient, const Derivative *derivative, Tile tile, float *sums);

// Sums that tasks make apart and that are then added in a fixed order.
typedef struct {
    float *values; // NULL if no total is wanted
    float *total;
    int parts;
    size_t count;
} PartialSums;

// Bytes of scratch memory that partial_sums_new needs.
size_t partial_sums_size(int parts, size_t count);
PartialSums partial_sums_new(void *scratch, float *total, int parts, size_t count);
float *partial_sums_part(const PartialSums *sums, int part);
void partial_sums_finish(Cpu *cpu, const PartialSums *sums);
