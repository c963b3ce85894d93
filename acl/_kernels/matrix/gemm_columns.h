/* The forms whose weights are columns of float32, each dense along the depth. `panel_stride` leads from one column
 * to the next. Their sums are never final. */
#pragma once

#include "matrix/gemm_job.h"
#include "matrix/gemm_packing.h"

#define COLUMNS_MR (VEC_REGISTERS == 32 ? 4 : 3)
#define TRANSPOSED_MR 4

INLINE void add_vectors(int rows, int vectors, Sums sums, const char **inputs, ptrdiff_t at, const char *weights,
                        ptrdiff_t column_stride, ptrdiff_t bytes) {
    Vec loaded[4];
    EACH_ROW loaded[row] = v_load_first(inputs[row] + at, bytes);
    EACH_VECTOR {
        const Vec column = v_load_first(weights + i * column_stride, bytes);
        EACH_ROW sums[row][i] = v_fma(F32, loaded[row], column, sums[row][i]);
    }
}

/* Two rows of two columns are totalled together. Only the first `count` of the four rows are stored. */
INLINE void store_column_pairs(Sums sums, Vec initial, char *const *targets, ptrdiff_t shift, ptrdiff_t count) {
    UNROLLED for (int row = 0; row < 4; row += 2) {
        Vec four[4] = {sums[row][0], sums[row][1], sums[row + 1][0], sums[row + 1][1]};
        const Vec totals = v_add(F32, totals_of(F32, four), v_zip_low(U64, initial, initial));
        if (row < count) v_store_first(targets[row] + shift, totals, 8);
        if (row + 1 < count) v_store_first(targets[row + 1] + shift, v_zip_high(U64, totals, totals), 8);
    }
}

/* For few columns, which would leave most of a panel's lanes idle, the vectors run along the depth. */
INLINE void run_columns(int vectors, const TileJob *t, ptrdiff_t count, ptrdiff_t column) {
    const int rows = vectors <= 2 ? 4 : COLUMNS_MR;
    const ptrdiff_t bytes = 4 * t->steps, whole = bytes & -VEC_BYTES, column_stride = t->panel_stride;
    for (ptrdiff_t first = 0; first < count; first += rows) {
        const char *inputs[4];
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
        if (vectors <= 2) store_column_pairs(sums, initial, t->targets + first, 4 * column, count - first);
        else EACH_ROW if (first + row < count) {
            const Vec totals = v_add(F32, totals_of(F32, sums[row]), initial);
            v_store_first(t->targets[first + row] + 4 * column, totals, BLOCK_BYTES);
        }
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

/* Four rows at a time, so that their sums don't wait on each other and are totalled together. There is one run. */
static __attribute__((unused)) void multiply_column_per_row(const TileJob *t, ptrdiff_t count) {
    const int rows = 4;
    const ptrdiff_t bytes = 4 * t->steps, whole = bytes & -VEC_BYTES;
    for (ptrdiff_t first = 0; first < count; first += rows) {
        const char *inputs[4], *weights[4];
        Vec sums[4];
        EACH_ROW {
            const ptrdiff_t index = first + row < count ? first + row : first;
            inputs[row] = t->inputs[index] + t->input_shift, weights[row] = t->weights + index * t->panel_stride;
            sums[row] = v_zero();
        }
        for (ptrdiff_t at = 0; at < whole; at += VEC_BYTES)
            EACH_ROW sums[row] = v_fma(F32, v_load(inputs[row] + at), v_load(weights[row] + at), sums[row]);
        if (whole < bytes) EACH_ROW {
            const Vec rest = v_load_first(inputs[row] + whole, bytes - whole);
            sums[row] = v_fma(F32, rest, v_load_first(weights[row] + whole, bytes - whole), sums[row]);
        }
        const Vec totals = v_add(F32, totals_of(F32, sums), v_broadcast(F32, t->initial));
        EACH_ROW if (first + row < count) memcpy(t->targets[first + row], (const char *)&totals + 4 * row, 4);
    }
}

/* Of rows side by side. The hardware fetches whole pages far better than parts. Their partial sums take 32 KiB. */
#define TRANSPOSED_BYTES (VEC_BYTES == 64 ? 2048 : 4096)

/* Adds `count` steps that are a vector's lanes apart, and so would share a lane in `run_columns`. */
INLINE void add_steps_of_lane(int count, int is_short, char *sums, const char *inputs, ptrdiff_t step_stride,
                              const char *weights, ptrdiff_t bytes) {
    const ptrdiff_t stride = v_lanes(F32) * step_stride;
    Vec factors[4];
    UNROLLED for (int k = 0; k < count; k++) factors[k] = v_broadcast(F32, weights + k * VEC_BYTES);
    ptrdiff_t at = 0;
    for (; at + VEC_BYTES <= bytes; at += VEC_BYTES) {
        Vec sum = v_load(sums + at);
        UNROLLED for (int k = 0; k < count; k++) {
            if (is_short) __builtin_prefetch(inputs + k * stride + step_stride + at);
            sum = v_fma(F32, v_load(inputs + k * stride + at), factors[k], sum);
        }
        v_store(sums + at, sum);
    }
    for (int k = 0; at < bytes && k < count; k++) {
        const Vec rest = v_load_first(inputs + k * stride + at, bytes - at);
        v_store(sums + at, v_fma(F32, rest, factors[k], v_load(sums + at)));
    }
}

/* In the order of `totals_of`. */
INLINE Vec total_of_lanes(const char *sums) {
    Vec blocks[4];
    UNROLLED for (int block = 0; block < VEC_BLOCKS; block++, sums += 4 * TRANSPOSED_BYTES) {
        const Vec front = v_add(F32, v_load(sums), v_load(sums + TRANSPOSED_BYTES));
        const Vec back = v_add(F32, v_load(sums + 2 * TRANSPOSED_BYTES), v_load(sums + 3 * TRANSPOSED_BYTES));
        blocks[block] = v_add(F32, front, back);
    }
    if (VEC_BLOCKS > 2) UNROLLED for (int i = 0; i < 2; i++) blocks[i] = v_add(F32, blocks[i], blocks[i + 2]);
    return VEC_BLOCKS > 1 ? v_add(F32, blocks[0], blocks[1]) : blocks[0];
}

/* The sums of `multiply_columns`, bit for bit, with the vectors along the rows: each of its lanes is a line of partial
 * sums here. There is one run, and `run_stride` leads from one step's inputs to the next's. */
static __attribute__((unused)) void multiply_columns_by_transposed(const TileJob *t, ptrdiff_t count) {
    const ptrdiff_t lanes = v_lanes(F32), stride = t->run_stride, most = TRANSPOSED_BYTES / 4;
    char sums[VEC_BYTES / 4][TRANSPOSED_BYTES] __attribute__((aligned(64)));
    for (ptrdiff_t first = 0; first < count; first += most) {
        const ptrdiff_t rows = count - first < most ? count - first : most, bytes = 4 * rows;
        const char *inputs = t->inputs[first] + t->input_shift / 4 * stride;
        for (ptrdiff_t column = 0; column < t->columns; column++) {
            const char *weights = t->weights + column * t->panel_stride;
            ptrdiff_t step = 0;
            for (ptrdiff_t lane = 0; lane < lanes; lane++) memset(sums[lane], 0, (bytes + VEC_BYTES - 1) & -VEC_BYTES);
            for (; step + 4 * lanes <= t->steps; step += 4 * lanes) {
                for (ptrdiff_t k = step; k < step + lanes; k++) {
                    const char *first_inputs = inputs + k * stride, *factors = weights + 4 * k;
                    if (bytes <= 2048) add_steps_of_lane(4, 1, sums[k - step], first_inputs, stride, factors, bytes);
                    else add_steps_of_lane(4, 0, sums[k - step], first_inputs, stride, factors, bytes);
                }
            }
            for (; step < t->steps; step++)
                add_steps_of_lane(1, 1, sums[step % lanes], inputs + step * stride, stride, weights + 4 * step, bytes);
            const Vec initial = v_broadcast(F32, t->initial + 4 * column);
            for (ptrdiff_t at = 0; at < bytes; at += VEC_BYTES)
                v_store(sums[0] + at, v_add(F32, total_of_lanes((const char *)sums + at), initial));
            for (ptrdiff_t row = 0; row < rows; row++)
                memcpy(t->targets[first + row] + 4 * column, sums[0] + 4 * row, 4);
        }
    }
}

/* Up to a square's steps from up to a panel's columns, padded with zeros. */
static void stage_square(Vec *staged, const char *source, ptrdiff_t column_stride, ptrdiff_t columns,
                         ptrdiff_t steps) {
    for (int i = 0; i < SQUARE_SIDE; i++)
        staged[i] = i < columns ? v_load_first(source + i * column_stride, 4 * steps) : v_zero();
}

/* One panel's steps from `start` up to `stop`, in whole squares. */
INLINE void add_squares(int rows, Vec *sums, const char **inputs, const char *weights, ptrdiff_t stride,
                        ptrdiff_t start, ptrdiff_t stop) {
    Vec steps[SQUARE_SIDE];
    for (ptrdiff_t at = start; at < stop; at += SQUARE_SIDE) {
        load_square(steps, opaque(weights + 4 * at), stride);
        UNROLLED for (int k = 0; k < SQUARE_SIDE; k++)
            EACH_ROW add_products(FLOATS, 1, sums + row, inputs[row] + 4 * (at + k), steps + k);
    }
}

/* Adds a panel's steps from `start` on, and stores its sums. */
INLINE void finish_transposed_panel(int rows, const TileJob *t, Vec *sums, const char **inputs, ptrdiff_t count,
                                    ptrdiff_t column, ptrdiff_t start) {
    const ptrdiff_t lanes = v_lanes(F32), stride = t->panel_stride;
    const ptrdiff_t whole = IS_SCALAR || column + lanes > t->columns ? start : t->steps & -lanes;
    const char *weights = t->weights + column * stride;
    Vec staged[SQUARE_SIDE];
    add_squares(rows, sums, inputs, weights, stride, start, whole);
    for (ptrdiff_t at = whole; at < t->steps; at += lanes) {
        const ptrdiff_t left = t->steps - at < lanes ? t->steps - at : lanes;
        stage_square(staged, weights + 4 * at, stride, t->columns - column, left);
        transpose_square((char *)staged, (const char *)staged, VEC_BYTES);
        for (ptrdiff_t k = 0; k < left; k++)
            EACH_ROW add_products(FLOATS, 1, sums + row, inputs[row] + 4 * (at + k), staged + k);
    }
    EACH_ROW if (row < count) v_store(t->targets[row] + 4 * column, sums[row]);
}

/* One row's sum would wait on itself, so each panel's first half goes with the second half of the one before. Bytes a
 * multiple of 4 KiB apart share a set of the cache, so the halves are never that long. `columns` fills whole panels. */
INLINE void run_overlapping_panels(const TileJob *t, const char **inputs, ptrdiff_t columns) {
    const ptrdiff_t lanes = v_lanes(F32), stride = t->panel_stride, middle = t->steps / 2 & -lanes;
    const ptrdiff_t half = middle && middle % 1024 == 0 ? middle - 128 : middle;
    Vec earlier = v_load(t->initial);
    add_squares(1, &earlier, inputs, t->weights, stride, 0, half);
    for (ptrdiff_t column = lanes; column <= columns; column += lanes) {
        const ptrdiff_t shared = column < columns ? half : 0;
        const char *weights = t->weights + column * stride;
        Vec later = column < columns ? v_load(t->initial + 4 * column) : v_zero();
        for (ptrdiff_t at = 0; at < shared; at += lanes) {
            add_squares(1, &earlier, inputs, weights - lanes * stride, stride, half + at, half + at + lanes);
            add_squares(1, &later, inputs, weights, stride, at, at + lanes);
        }
        finish_transposed_panel(1, t, &earlier, inputs, 1, column - lanes, half + shared);
        earlier = later;
    }
}

/* For too few rows to repay packing, panels are transposed in registers. The sums are packed ones', bit for bit. */
static __attribute__((unused)) void multiply_transposed(const TileJob *t, ptrdiff_t count) {
    const int rows = TRANSPOSED_MR;
    const char *inputs[TRANSPOSED_MR];
    EACH_ROW inputs[row] = t->inputs[row < count ? row : 0] + t->input_shift;
    ptrdiff_t column = !IS_SCALAR && count == 1 ? t->columns & -v_lanes(F32) : 0;
    if (column) run_overlapping_panels(t, inputs, column);
    for (; column < t->columns; column += v_lanes(F32)) {
        Vec sums[TRANSPOSED_MR];
        EACH_ROW sums[row] = v_load(t->initial + 4 * column);
        finish_transposed_panel(rows, t, sums, inputs, count, column, 0);
    }
}
