// How the result of a product is cut into tasks.
#pragma once

#include "cpu/state.h"

typedef struct {
    int first_row, rows, first_col, cols;
} Tile;

static inline Tile tile_of_rows(Matrix matrix, Span rows) {
    return (Tile){(int)rows.first, (int)rows.count, 0, matrix.cols};
}

static inline Matrix matrix_tile(Matrix matrix, Tile tile) {
    return matrix_columns(matrix_rows(matrix, tile.first_row, tile.rows), tile.first_col,
                          tile.cols);
}

typedef struct {
    int rows, cols;
    int row_parts, col_parts;
    int threads;
} Tiling;

// Tiles near to square, of at most `largest` rows and columns, and as many for each thread.
Tiling tiling_new(int rows, int cols, int largest, int threads);
Tile tiling_tile(const Tiling *tiling, int number);

static inline int tiling_count(const Tiling *tiling) {
    return tiling->row_parts * tiling->col_parts;
}

// Like span_share, but every run starts at a multiple of `unit`.
static inline Span share_in_units(int64_t total, int unit, int parts, int part) {
    Span units = span_share(divide_up(total, unit), parts, part);
    int64_t first = MIN(units.first * unit, total);
    return (Span){first, MIN(units.count * unit, total - first)};
}
