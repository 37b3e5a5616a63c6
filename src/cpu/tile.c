#include "cpu/tile.h"

enum { ROW_UNIT = 4, COL_UNIT = 16 }; // threads then share no cache line of the result

Tiling tiling_new(int rows, int cols, int largest, int threads) {
    Tiling least = {rows, cols, (int)divide_up(MAX(rows, 1), largest),
                    (int)divide_up(MAX(cols, 1), largest), threads};
    Tiling best = least;
    double best_cost = INFINITY;
    for (int down = 1; down <= threads; down++) {
        if (threads % down)
            continue;
        Tiling tiling = least;
        tiling.row_parts = (int)round_up(least.row_parts, down);
        tiling.col_parts = (int)round_up(least.col_parts, threads / down);
        // A tile costs its area, and the packing of an operand along each edge. Other operations
        // share out rows, so a cut between columns also moves values from one core to another.
        double height = (double)round_up(divide_up(rows, tiling.row_parts), ROW_UNIT);
        double width = (double)round_up(divide_up(cols, tiling.col_parts), COL_UNIT);
        double cost = tiling_count(&tiling) * (height * width + 20 * height + 8 * width);
        if (cost <= best_cost)
            best = tiling, best_cost = cost;
    }
    return best;
}

Tile tiling_tile(const Tiling *tiling, int number) {
    Span rows =
        share_in_units(tiling->rows, ROW_UNIT, tiling->row_parts, number % tiling->row_parts);
    Span cols =
        share_in_units(tiling->cols, COL_UNIT, tiling->col_parts, number / tiling->row_parts);
    return (Tile){(int)rows.first, (int)rows.count, (int)cols.first, (int)cols.count};
}
