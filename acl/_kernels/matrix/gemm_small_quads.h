/* QUADS without a dot product, two steps at a time. Their S16 sums are added before they are widened, which takes five
 * instructions in place of six, and three multiplications in place of four.
 *
 * That is exact if, of the four weights that meet in a lane, the positive and the negative ones each sum to at most
 * 128. Nearly all weights of 7 bits do. Other steps are taken singly. */
#pragma once

#include "matrix/gemm_job.h"
#include "matrix/gemm_store.h"

#define HAS_SMALL_QUADS (HAS_AVX_ASSEMBLY && VEC_BYTES == 32 && !HAS_DOT_PRODUCT)

#if HAS_SMALL_QUADS

enum {
    SMALL_QUADS_MR = 4,
    SMALL_QUADS_VECTORS = 2,
    SMALL_QUADS_FEWEST_ROWS = 24, /* They repay looking at the weights. */
    SMALL_QUADS_FEWEST_STEPS = 16,
    SMALL_QUADS_MOST_STEPS = 1024,
};

/* Twice the larger of the two sums is that of the magnitudes, plus the magnitude of the whole. */
INLINE Vec twice_one_sided_sums(const char *weights) {
    const Vec first = v_load(weights), second = v_load(weights + VEC_BYTES), ones = v_splat(U8, 1);
    const Vec magnitudes = v_dot_byte_pairs(v_add_sat(U8, v_abs(S8, first), v_abs(S8, second)), ones);
    const Vec whole = v_add(S16, v_dot_byte_pairs(ones, first), v_dot_byte_pairs(ones, second));
    return v_add(S16, magnitudes, v_abs(S16, whole));
}

/* Marks each pair of steps in a column of tiles, and counts the large ones. */
INLINE ptrdiff_t find_large_steps(const TileJob *t, ptrdiff_t column, int64_t *are_large) {
    const int vectors = SMALL_QUADS_VECTORS;
    const char *weights = t->weights + (size_t)column / v_lanes(F32) * t->panel_stride;
    ptrdiff_t count = 0;
    for (ptrdiff_t pair = 0, pairs = t->steps / 2; pair < pairs; pair++, weights += 2 * VEC_BYTES) {
        Vec largest = v_zero();
        EACH_VECTOR largest = v_max(S16, largest, twice_one_sided_sums(weights + i * t->panel_stride));
        count += are_large[pair] = v_any(v_less(S16, v_splat(S16, 256), largest));
    }
    return count;
}

INLINE Vec add_small_quads(Vec sums, const Vec *inputs, Vec first, Vec second) {
    Vec products, more;
    __asm__("vpmaddubsw %5, %3, %1; vpmaddubsw %6, %4, %2; vpaddw %2, %1, %1; vpmaddwd %7, %1, %1; vpaddd %1, %0, %0"
            : "+v"(sums), "=&v"(products), "=&v"(more)
            : "v"(inputs[0]), "v"(inputs[1]), "v"(first), "v"(second), "m"(S16_ONES));
    return sums;
}

INLINE void add_single_step(Sums sums, const char **inputs, ptrdiff_t at, const char *weights, ptrdiff_t panel_stride) {
    const int rows = SMALL_QUADS_MR, vectors = SMALL_QUADS_VECTORS;
    Vec loaded[MAX_NR_VECTORS];
    EACH_VECTOR loaded[i] = v_load(weights + i * panel_stride);
    EACH_ROW add_products(QUADS, vectors, sums[row], inputs[row] + at, loaded);
}

/* The tiles of one column, from row `first` down to `stop`. A pair of steps takes 8 bytes of an input and of
 * `are_large`, and 64 of a panel, so one register indexes them all. */
INLINE void run_column_of_small_quads(int fetches, const TileJob *t, ptrdiff_t first, ptrdiff_t stop, ptrdiff_t column,
                                      const int64_t *are_large) {
    const int rows = SMALL_QUADS_MR, vectors = SMALL_QUADS_VECTORS;
    const ptrdiff_t panel_stride = t->panel_stride, end = t->steps / 2 * 8;
    const char *panel = t->weights + (size_t)column / v_lanes(F32) * panel_stride;
    const char *panels[SMALL_QUADS_VECTORS] = {panel, opaque(panel + panel_stride)};
    for (; first < stop; first += rows) {
        const char *next = panel + bytes_ahead(t, vectors, t->fetched + first / rows), *inputs[MAX_MR];
        const char *initial = t->initial + first * t->initial_stride + 4 * column;
        Sums sums;
        EACH_ROW inputs[row] = t->inputs[first + row] + t->input_shift;
        EACH_ROW EACH_VECTOR sums[row][i] = v_load(initial + row * t->initial_stride + i * VEC_BYTES);
        for (ptrdiff_t at = 0; at < end; at += 8) {
            if (fetches) __builtin_prefetch(next + 8 * at, 0, 2);
            if (__builtin_expect(*(const int64_t *)((const char *)are_large + at), 0)) {
                const ptrdiff_t hidden = opaque_number(at); /* Or it gets counters of its own. */
                _Pragma("GCC unroll 1") for (ptrdiff_t step = hidden; step < hidden + 8; step += 4)
                    add_single_step(sums, inputs, step, panel + 8 * step, panel_stride);
                continue;
            }
            Vec loaded[2][MAX_NR_VECTORS];
            EACH_VECTOR UNROLLED for (int k = 0; k < 2; k++) loaded[k][i] = v_load(panels[i] + 8 * at + k * VEC_BYTES);
            EACH_ROW {
                const Vec both[2] = {v_broadcast(S32, inputs[row] + at), v_broadcast(S32, inputs[row] + at + 4)};
                EACH_VECTOR sums[row][i] = add_small_quads(sums[row][i], both, loaded[0][i], loaded[1][i]);
            }
        }
        if (t->steps % 2) add_single_step(sums, inputs, end, panel + 8 * end, panel_stride);
        const TileJob *job = opaque(t);
        finish_tile(QUADS, rows, vectors, job, ending_of(QUADS, vectors, job, column), sums, first, column);
    }
}

static __attribute__((noinline)) void run_small_quads(const TileJob *t, ptrdiff_t first, ptrdiff_t stop, ptrdiff_t column,
                                                      const int64_t *are_large) {
    run_column_of_small_quads(0, t, first, stop, column, are_large);
}

static __attribute__((noinline)) void fetch_and_run_small_quads(const TileJob *t, ptrdiff_t first, ptrdiff_t stop,
                                                                ptrdiff_t column, const int64_t *are_large) {
    run_column_of_small_quads(1, t, first, stop, column, are_large);
}

/* Returns how many of the rows it has done: whole tiles, or none. */
INLINE ptrdiff_t multiply_small_quads(TileJob *t, ptrdiff_t count) {
    const ptrdiff_t nr = SMALL_QUADS_VECTORS * v_lanes(F32), done = count & -SMALL_QUADS_MR;
    if (count < SMALL_QUADS_FEWEST_ROWS || t->runs > 1 || t->columns % nr) return 0;
    if (t->steps < SMALL_QUADS_FEWEST_STEPS || t->steps > SMALL_QUADS_MOST_STEPS) return 0;
    const ptrdiff_t fetching = t->fetched < SMALL_QUADS_VECTORS ? SMALL_QUADS_VECTORS * SMALL_QUADS_MR : 0;
    int64_t are_large[SMALL_QUADS_MOST_STEPS / 2];
    for (ptrdiff_t column = 0; column < t->columns; column += nr) {
        const ptrdiff_t large = find_large_steps(t, column, are_large);
        if (column == 0 && large > t->steps / 6) return 0; /* With a third of them large, nothing is gained. */
        if (fetching) fetch_and_run_small_quads(t, 0, fetching, column, are_large);
        run_small_quads(t, fetching, done, column, are_large);
    }
    t->fetched += done / SMALL_QUADS_MR;
    return done;
}

#endif
