/* The register tile of codes for Arm's `smmla`, which multiplies two rows by two columns over eight bytes of depth.
 *
 * Packing zips every two steps of a run, so that one vector has eight bytes of a panel's first two columns, and the
 * next those of its last two. An odd last step stays as it is. */
#pragma once

#include "matrix/gemm_job.h"

#if HAS_MATRIX_PRODUCT

#define EACH_PAIR UNROLLED for (int row = 0; row < rows; row += 2)

/* Between a vector for each of two rows, and one for each two columns of both. It is its own inverse. */
INLINE void exchange_halves(int rows, int vectors, Sums sums) {
    EACH_PAIR EACH_VECTOR {
        const Vec upper = sums[row][i], lower = sums[row + 1][i];
        sums[row][i] = v_zip_low(U64, upper, lower), sums[row + 1][i] = v_zip_high(U64, upper, lower);
    }
}

/* `bytes` is 8, or 4 for an odd step. An odd last row pairs with itself. */
INLINE void add_octets(int rows, int vectors, int bytes, Sums sums, const char **inputs, ptrdiff_t at,
                       const char *weights, ptrdiff_t panel_stride) {
    Vec pairs[MAX_MR / 2];
    EACH_PAIR {
        const char *upper = inputs[row] + at, *lower = inputs[row + 1 < rows ? row + 1 : row] + at;
        pairs[row / 2] = v_zip_low(U64, v_load_first(upper, bytes), v_load_first(lower, bytes));
    }
    EACH_VECTOR UNROLLED for (int half = 0; half < 2; half++) {
        Vec columns = v_load(weights + i * panel_stride + (bytes == 8 ? half * VEC_BYTES : 0));
        if (bytes == 4) columns = half ? v_zip_high(U32, columns, v_zero()) : v_zip_low(U32, columns, v_zero());
        EACH_PAIR
            __asm__("smmla %0.4s, %1.16b, %2.16b" : "+w"(sums[row + half][i]) : "w"(pairs[row / 2]), "w"(columns));
    }
}

INLINE void sum_octet_tile(int rows, int vectors, const TileJob *t, Sums sums, const char **inputs, ptrdiff_t column,
                           ptrdiff_t ahead) {
    const ptrdiff_t panel_stride = t->panel_stride;
    const char *run = t->weights + (size_t)column / v_lanes(F32) * panel_stride;
    ptrdiff_t start = t->input_shift, runs = t->runs;
    if (rows % 2) EACH_VECTOR sums[rows][i] = v_zero();
    exchange_halves(rows, vectors, sums);
    do {
        const ptrdiff_t stop = start + 4 * t->steps;
        const char *weights = run;
        ptrdiff_t at = start;
        for (; at + 8 <= stop; at += 8, weights += 2 * VEC_BYTES) {
            if (is_full_height(OCTETS, rows)) __builtin_prefetch(weights + ahead, 0, 2);
            add_octets(rows, vectors, 8, sums, inputs, at, weights, panel_stride);
        }
        if (at < stop) add_octets(rows, vectors, 4, sums, inputs, at, weights, panel_stride);
        start += t->run_stride, run += t->weight_run_stride;
    } while (--runs);
    exchange_halves(rows, vectors, sums);
}

#endif
