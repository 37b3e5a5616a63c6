#include "cpu/planes.h"

#include "cpu/tile.h"

typedef struct {
    Planes from, to;
    int count;
} Job;

enum { SIDE = CACHE_LINE_FLOATS };

// Through a copy, since the lines of a square may all compete for one cache set.
INLINED void transpose_square(Matrix from, Matrix to, int first_row, int first_col, int rows,
                              int cols) {
    float square[SIDE][SIDE];
    for (int row = 0; row < rows; row++)
        memcpy(square[row], row_of(from, first_row + row) + first_col, cols * sizeof(float));
    for (int col = 0; col < cols; col++)
        for (int row = 0; row < rows; row++)
            row_of(to, first_col + col)[first_row + row] = square[row][col];
}

VECTORISED static void transpose_task(const void *argument, Task task) {
    const Job *job = argument;
    Span own = share_in_units(job->from.first.cols, SIDE, task.count, task.number);
    int end = (int)(own.first + own.count);
    for (int plane = 0; plane < job->count; plane++) {
        Matrix from = plane_of(job->from, plane), to = plane_of(job->to, plane);
        for (int col = (int)own.first; col < end; col += SIDE)
            for (int row = 0; row < from.rows; row += SIDE)
                if (row + SIDE <= from.rows && col + SIDE <= end)
                    transpose_square(from, to, row, col, SIDE, SIDE);
                else
                    transpose_square(from, to, row, col, MIN(from.rows - row, SIDE),
                                     MIN(end - col, SIDE));
    }
}

void transpose_planes(Cpu *cpu, Planes from, Planes to, int count) {
    cpu_run(cpu, count * matrix_size(from.first), transpose_task, &(Job){from, to, count});
}
