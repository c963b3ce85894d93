/* Products whose columns are lines of float32. `steps` counts elements, and `panel_stride` leads from one column to the
 * next. Their sums are never final. */
#pragma once

#include "matrix/gemm_packing.h"

#define LINE_ROWS (VEC_REGISTERS == 32 ? 4 : 3)
#define TURNED_ROWS 4

INLINE void add_line_step(int rows, int vectors, Sums sums, const char **inputs, ptrdiff_t at, const char *weights,
                          ptrdiff_t line_stride, ptrdiff_t bytes) {
    Vec loaded[LINE_ROWS];
    EACH_ROW loaded[row] = v_load_first(inputs[row] + at, bytes);
    EACH_VECTOR {
        const Vec line = v_load_first(weights + i * line_stride, bytes);
        EACH_ROW sums[row][i] = v_fma(F32, loaded[row], line, sums[row][i]);
    }
}

/* The totals of four vectors, in the first four lanes. */
INLINE Vec totals_of(Vec *sums) {
    v_transpose_blocks(F32, sums);
    Vec totals = v_add(F32, v_add(F32, sums[0], sums[1]), v_add(F32, sums[2], sums[3]));
    if (VEC_BLOCKS > 2) totals = v_add(F32, totals, v_swap_blocks(totals, 2));
    return VEC_BLOCKS > 1 ? v_add(F32, totals, v_swap_blocks(totals, 1)) : totals;
}

/* For few columns, which would leave most of a panel's lanes idle, the vectors run along the depth. */
INLINE void run_lines(int vectors, const Tiles *t, ptrdiff_t count, ptrdiff_t column) {
    const int rows = LINE_ROWS;
    const ptrdiff_t bytes = 4 * t->steps, whole = bytes & -VEC_BYTES, line_stride = t->panel_stride;
    for (ptrdiff_t first = 0; first < count; first += rows) {
        const char *inputs[LINE_ROWS];
        Sums sums;
        EACH_ROW inputs[row] = t->inputs[first + row < count ? first + row : first];
        EACH_ROW UNROLLED for (int i = 0; i < WIDEST_TILE; i++) sums[row][i] = v_zero();
        for (ptrdiff_t run = 0; run < t->runs; run++) {
            const char *weights = t->weights + column * line_stride + run * t->weight_run_stride;
            const ptrdiff_t start = run * t->run_stride;
            for (ptrdiff_t at = 0; at < whole; at += VEC_BYTES)
                add_line_step(rows, vectors, sums, inputs, start + at, weights + at, line_stride, VEC_BYTES);
            if (whole < bytes)
                add_line_step(rows, vectors, sums, inputs, start + whole, weights + whole, line_stride, bytes - whole);
        }
        const Vec initial = v_load_first(t->initial + 4 * column, BLOCK_BYTES);
        EACH_ROW if (first + row < count)
            v_store_first(t->targets[first + row] + 4 * column, v_add(F32, totals_of(sums[row]), initial), BLOCK_BYTES);
    }
}

static void multiply_lines(const Tiles *t, ptrdiff_t count) {
    for (ptrdiff_t column = 0; column < t->columns; column += 4) {
        switch (t->columns - column) {
        case 1: run_lines(1, t, count, column); break;
        case 2: run_lines(2, t, count, column); break;
        case 3: run_lines(3, t, count, column); break;
        default: run_lines(4, t, count, column);
        }
    }
}

/* Up to a square's steps from up to a panel's columns, padded with zeros. */
static void stage_square(Vec *staged, const char *source, ptrdiff_t line_stride, ptrdiff_t columns, ptrdiff_t steps) {
    for (int i = 0; i < 4 * VEC_BLOCKS; i++)
        staged[i] = i < columns ? v_load_first(source + i * line_stride, 4 * steps) : v_zero();
}

/* For too few rows to repay packing, a panel is transposed in registers. The sums are a packed one's, bit for bit. */
INLINE void run_turned_panel(int rows, const Tiles *t, ptrdiff_t count, ptrdiff_t column) {
    const int lanes = 4 * VEC_BLOCKS;
    const char *weights = t->weights + column * t->panel_stride, *inputs[TURNED_ROWS];
    Vec sums[TURNED_ROWS], steps[4 * VEC_BLOCKS], staged[4 * VEC_BLOCKS];
    ptrdiff_t at = 0;
    EACH_ROW inputs[row] = t->inputs[row < count ? row : 0], sums[row] = v_load(t->initial + 4 * column);
    for (; !IS_SCALAR && column + lanes <= t->columns && at + lanes <= t->steps; at += lanes) {
        load_square(steps, opaque(weights + 4 * at), t->panel_stride);
        UNROLLED for (int k = 0; k < lanes; k++)
            EACH_ROW add_products(FLOATS, 1, sums + row, inputs[row] + 4 * (at + k), steps + k);
    }
    for (; at < t->steps; at += lanes) {
        const ptrdiff_t left = t->steps - at < lanes ? t->steps - at : lanes;
        stage_square(staged, weights + 4 * at, t->panel_stride, t->columns - column, left);
        transpose_square((char *)staged, (const char *)staged, VEC_BYTES);
        for (ptrdiff_t k = 0; k < left; k++)
            EACH_ROW add_products(FLOATS, 1, sums + row, inputs[row] + 4 * (at + k), staged + k);
    }
    EACH_ROW if (row < count) v_store(t->targets[row] + 4 * column, sums[row]);
}

static void multiply_turned(const Tiles *t, ptrdiff_t count) {
    for (ptrdiff_t column = 0; column < t->columns; column += v_lanes(F32)) {
        if (count == 1) run_turned_panel(1, t, count, column);
        else run_turned_panel(TURNED_ROWS, t, count, column);
    }
}
