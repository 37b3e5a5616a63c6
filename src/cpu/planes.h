#pragma once

#include "cpu/state.h"

// Matrices of one shape, `step` values apart.
typedef struct {
    Matrix first;
    size_t step;
} Planes;

static inline Matrix plane_of(Planes planes, int number) {
    planes.first.data = (float *)planes.first.data + number * planes.step;
    return planes.first;
}

void transpose_planes(Cpu *cpu, Planes from, Planes to, int count);
