/* The two transpositions that packing spends its time on, unrolled so that they stay in registers. */
#pragma once

#include "simd/transpose.h"

/* A vector of 4-byte words from each of a panel's columns becomes as many steps of the panel. */
INLINE void transpose_square(char *panel, const char *source, ptrdiff_t column_stride) {
    Vec steps[SQUARE_SIDE];
    load_square(steps, source, column_stride);
    UNROLLED for (int k = 0; k < SQUARE_SIDE; k++) v_store(panel + k * VEC_BYTES, steps[k]);
}

/* A vector of codes from each of four rows becomes one step of four panels. */
INLINE void interleave_quads(char *panels, ptrdiff_t panel_stride, const char *source, ptrdiff_t row_stride, Vec flip) {
    Vec rows[4];
    UNROLLED for (int i = 0; i < 4; i++) rows[i] = v_spread_halves(v_xor(v_load(source + i * row_stride), flip));
    UNROLLED for (int half = 0; half < 2; half++) {
        const Vec upper = half ? v_zip_high(U8, rows[0], rows[1]) : v_zip_low(U8, rows[0], rows[1]);
        const Vec lower = half ? v_zip_high(U8, rows[2], rows[3]) : v_zip_low(U8, rows[2], rows[3]);
        v_store(panels + 2 * half * panel_stride, v_interleave_low(U16, upper, lower));
        v_store(panels + (2 * half + 1) * panel_stride, v_interleave_high(U16, upper, lower));
    }
}
