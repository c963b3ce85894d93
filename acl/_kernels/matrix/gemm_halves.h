/* The register tile in half precision, whose multiplies each do twice the work of float32's.
 *
 * A half has 11 bits, so a long sum would stall or overflow. Every HALF_BLOCK_STEPS the sums are therefore added to
 * float32 *totals*, and start again. Initial sums, and sums that aren't final, are float32 as in any other tile. Final
 * ones are halves, in whole vectors. */
#pragma once

#include "matrix/gemm_job.h"

/* A Cortex-A76 takes as long to add a vector to its totals as for 8 steps. */
#define HALF_BLOCK_STEPS 128

#if HAS_HALF_ARITHMETIC

/* What the tiles of one column share. It stays in memory, since loads leave the vector pipes to the multiplies. */
typedef struct {
    volatile Vec starts[MAX_NR_VECTORS];
    Vec low, high;
    Vec totals[MAX_MR * 2 * MAX_NR_VECTORS]; /* Of a final tile. Any other's are its targets. */
    int has_totals;
} HalfColumn;

/* One load brings a row's inputs for a block of steps. */
INLINE void add_block_of_steps(int rows, int vectors, Sums sums, const char **inputs, ptrdiff_t at, const char *weights,
                               ptrdiff_t panel_stride) {
    Vec factors[MAX_MR];
    EACH_ROW factors[row] = load_factors(inputs[row] + at, HALVES_IN_BLOCK);
    UNROLLED for (int k = 0; k < HALVES_IN_BLOCK; k++) {
        Vec loaded[MAX_NR_VECTORS];
        EACH_VECTOR loaded[i] = v_load(weights + i * panel_stride + k * VEC_BYTES);
        EACH_ROW EACH_VECTOR sums[row][i] = fma_by_lane(loaded[i], factors[row], k, sums[row][i]);
    }
}

INLINE void add_half_step(int rows, int vectors, Sums sums, const char **inputs, ptrdiff_t at, const char *weights,
                          ptrdiff_t panel_stride) {
    Vec loaded[MAX_NR_VECTORS];
    EACH_VECTOR loaded[i] = v_load(weights + i * panel_stride);
    EACH_ROW {
        const Vec factor = load_factors(inputs[row] + at, 1);
        EACH_VECTOR sums[row][i] = fma_by_lane(loaded[i], factor, 0, sums[row][i]);
    }
}

INLINE void move_to_totals(int rows, int vectors, const TileJob *t, Sums sums, Vec *spare, ptrdiff_t first,
                           ptrdiff_t column, int is_first) {
    const ptrdiff_t shift = t->target_shift + 4 * column, initial_stride = t->initial_stride;
    const char *initial = t->initial + first * initial_stride + 4 * column;
    char *const *targets = t->is_final ? NULL : t->targets + first;
    EACH_ROW {
        char *totals = targets ? targets[row] + shift : (char *)(spare + 2 * row * vectors);
        const char *earlier = is_first ? initial : totals;
        EACH_VECTOR {
            const int low = 2 * i * VEC_BYTES, high = low + VEC_BYTES;
            const Vec front = v_add(F32, v_load(earlier + low), v_widen_low(F16, sums[row][i]));
            const Vec back = v_add(F32, v_load(earlier + high), v_widen_high(F16, sums[row][i]));
            v_store(totals + low, front), v_store(totals + high, back);
            sums[row][i] = v_zero();
        }
        initial = opaque(initial + initial_stride);
    }
}

INLINE void sum_half_tile(int rows, int vectors, const TileJob *t, HalfColumn *shared, Sums sums, ptrdiff_t first,
                          ptrdiff_t column, ptrdiff_t ahead) {
    const ptrdiff_t panel_stride = t->panel_stride;
    const char *weights = t->weights + (size_t)column / v_lanes(F16) * panel_stride, *inputs[MAX_MR];
    char *const *listed = opaque(t->inputs + first);
    ptrdiff_t runs = t->runs, at = t->input_shift, stop = at + 2 * t->steps, room = 2 * HALF_BLOCK_STEPS;
    int is_first = 1;
    EACH_ROW inputs[row] = listed[row];
    do {
        const ptrdiff_t end = stop - at < room ? stop : at + room;
        room -= end - at;
        for (; at <= end - BLOCK_BYTES; at += BLOCK_BYTES, weights += HALVES_IN_BLOCK * VEC_BYTES) {
            const char *next = opaque(weights + ahead);
            UNROLLED for (int line = 0; line < HALVES_IN_BLOCK * VEC_BYTES; line += 64)
                if (is_full_height(HALVES, rows)) __builtin_prefetch(next + line, 0, 2);
            add_block_of_steps(rows, vectors, sums, inputs, at, weights, panel_stride);
        }
        for (; at < end; at += 2, weights += VEC_BYTES)
            add_half_step(rows, vectors, sums, inputs, at, weights, panel_stride);
        t = opaque(t), shared = (HalfColumn *)opaque(shared);
        if (at == stop && --runs) {
            stop += t->run_stride, at = stop - 2 * t->steps;
            weights += t->weight_run_stride - t->steps * VEC_BYTES;
        }
        if (runs ? !room : shared->has_totals) {
            move_to_totals(rows, vectors, t, sums, shared->totals, first, column, is_first);
            room = 2 * HALF_BLOCK_STEPS, is_first = 0;
        }
    } while (runs);
}

INLINE void finish_half_tile(int rows, int vectors, const TileJob *t, const HalfColumn *shared, Sums sums,
                             ptrdiff_t first, ptrdiff_t column) {
    const ptrdiff_t shift = t->target_shift + 2 * column;
    if (shared->has_totals) EACH_ROW EACH_VECTOR {
        const Vec *pair = shared->totals + 2 * (row * vectors + i);
        sums[row][i] = v_narrow(F16, pair[0], pair[1]);
    }
    if (t->residuals) {
        char *const *residuals = opaque(t->residuals + first);
        EACH_ROW EACH_VECTOR sums[row][i] = v_add(F16, sums[row][i], v_load(residuals[row] + shift + i * VEC_BYTES));
    }
    if (has_limits(t->low, t->high))
        EACH_ROW EACH_VECTOR sums[row][i] = v_clamp(F16, sums[row][i], shared->low, shared->high);
    char *const *targets = opaque(t->targets + first);
    EACH_ROW {
        char *target = targets[row] + shift;
        EACH_VECTOR v_store(target + i * VEC_BYTES, sums[row][i]);
    }
}

/* The tiles of one column, from row `first` down to `stop`. Final ones no deeper than a block convert nothing. */
INLINE void run_half_tiles(int rows, int vectors, const TileJob *t, ptrdiff_t first, ptrdiff_t stop, ptrdiff_t column) {
    ptrdiff_t fetched = t->fetched;
    HalfColumn shared;
    shared.low = splat_float(F16, t->low), shared.high = splat_float(F16, t->high);
    shared.has_totals = !t->is_final || t->initial_stride || t->runs * t->steps > HALF_BLOCK_STEPS;
    EACH_VECTOR {
        const char *biases = t->initial + 4 * column + 2 * i * VEC_BYTES;
        shared.starts[i] = shared.has_totals ? v_zero() : v_narrow(F16, v_load(biases), v_load(biases + VEC_BYTES));
    }
    do {
        Sums sums;
        EACH_ROW EACH_VECTOR sums[row][i] = shared.starts[i];
        sum_half_tile(rows, vectors, opaque(t), &shared, sums, first, column, bytes_ahead(t, vectors, fetched));
        if (t->is_final) finish_half_tile(rows, vectors, opaque(t), opaque(&shared), sums, first, column);
        first += rows, fetched++;
    } while (first < stop);
}

#endif
