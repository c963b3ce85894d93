/* The two forms whose weights are columns of float32, each dense along the depth. `panel_stride` leads from one column
 * to the next. Their sums are never final. */
#pragma once

#include "matrix/gemm_job.h"
#include "matrix/gemm_packing.h"

#define COLUMNS_MR (VEC_REGISTERS == 32 ? 4 : 3)
#define TRANSPOSED_MR 4

INLINE void add_vectors(int rows, int vectors, Sums sums, const char **inputs, ptrdiff_t at, const char *weights,
                        ptrdiff_t column_stride, ptrdiff_t bytes) {
    Vec loaded[COLUMNS_MR];
    EACH_ROW loaded[row] = v_load_first(inputs[row] + at, bytes);
    EACH_VECTOR {
        const Vec column = v_load_first(weights + i * column_stride, bytes);
        EACH_ROW sums[row][i] = v_fma(F32, loaded[row], column, sums[row][i]);
    }
}

/* For few columns, which would leave most of a panel's lanes idle, the vectors run along the depth. */
INLINE void run_columns(int vectors, const TileJob *t, ptrdiff_t count, ptrdiff_t column) {
    const int rows = COLUMNS_MR;
    const ptrdiff_t bytes = 4 * t->steps, whole = bytes & -VEC_BYTES, column_stride = t->panel_stride;
    for (ptrdiff_t first = 0; first < count; first += rows) {
        const char *inputs[COLUMNS_MR];
        Sums sums;
        EACH_ROW inputs[row] = t->inputs[first + row < count ? first + row : first];
        EACH_ROW UNROLLED for (int i = 0; i < MAX_NR_VECTORS; i++) sums[row][i] = v_zero();
        for (ptrdiff_t run = 0; run < t->runs; run++) {
            const char *weights = t->weights + column * column_stride + run * t->weight_run_stride;
            const ptrdiff_t start = t->input_shift + run * t->run_stride;
            for (ptrdiff_t at = 0; at < whole; at += VEC_BYTES)
                add_vectors(rows, vectors, sums, inputs, start + at, weights + at, column_stride, VEC_BYTES);
            if (whole < bytes)
                add_vectors(rows, vectors, sums, inputs, start + whole, weights + whole, column_stride, bytes - whole);
        }
        const Vec initial = v_load_first(t->initial + 4 * column, BLOCK_BYTES);
        EACH_ROW if (first + row < count)
            v_store_first(t->targets[first + row] + 4 * column, v_add(F32, totals_of(sums[row]), initial), BLOCK_BYTES);
    }
}

static __attribute__((unused)) void multiply_columns(const TileJob *t, ptrdiff_t count) {
    for (ptrdiff_t column = 0; column < t->columns; column += 4) {
        switch (t->columns - column) {
        case 1: run_columns(1, t, count, column); break;
        case 2: run_columns(2, t, count, column); break;
        case 3: run_columns(3, t, count, column); break;
        default: run_columns(4, t, count, column);
        }
    }
}

/* Up to a square's steps from up to a panel's columns, padded with zeros. */
static void stage_square(Vec *staged, const char *source, ptrdiff_t column_stride, ptrdiff_t columns,
                         ptrdiff_t steps) {
    for (int i = 0; i < 4 * VEC_BLOCKS; i++)
        staged[i] = i < columns ? v_load_first(source + i * column_stride, 4 * steps) : v_zero();
}

/* For too few rows to repay packing, a panel is transposed in registers. The sums are a packed one's, bit for bit. */
INLINE void run_transposed_panel(int rows, const TileJob *t, ptrdiff_t count, ptrdiff_t column) {
    const int lanes = 4 * VEC_BLOCKS;
    const char *weights = t->weights + column * t->panel_stride, *inputs[TRANSPOSED_MR];
    Vec sums[TRANSPOSED_MR], steps[4 * VEC_BLOCKS], staged[4 * VEC_BLOCKS];
    ptrdiff_t at = 0;
    EACH_ROW inputs[row] = t->inputs[row < count ? row : 0] + t->input_shift;
    EACH_ROW sums[row] = v_load(t->initial + 4 * column);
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

static __attribute__((unused)) void multiply_transposed(const TileJob *t, ptrdiff_t count) {
    for (ptrdiff_t column = 0; column < t->columns; column += v_lanes(F32)) {
        if (count == 1) run_transposed_panel(1, t, count, column);
        else run_transposed_panel(TRANSPOSED_MR, t, count, column);
    }
}
