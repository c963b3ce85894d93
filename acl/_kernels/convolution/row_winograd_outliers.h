/* The test of winograd_outliers.h, for tiles that lie along a row. A *cell* is a stride's worth of pixels. */
#pragma once

#include "convolution/winograd_outliers.h" /* For LEAST_SHARE. */

/* The energies of a line's cells, four at a time. */
static void measure_cells(float *energies, const char *line, ptrdiff_t cell_bytes, ptrdiff_t count) {
    const ptrdiff_t last = (cell_bytes - 1) & -VEC_BYTES;
    const Vec used = v_first_lanes(U8, cell_bytes - last);
    for (ptrdiff_t first = 0; first < count; first += 4, line += 4 * cell_bytes) {
        Vec sums[4];
        UNROLLED for (int i = 0; i < 4; i++) {
            const Vec values = v_and(v_load(line + i * cell_bytes + last), used);
            sums[i] = v_mul(F32, values, values);
        }
        for (ptrdiff_t at = 0; at < last; at += VEC_BYTES) {
            UNROLLED for (int i = 0; i < 4; i++) {
                const Vec values = v_load(line + i * cell_bytes + at);
                sums[i] = v_fma(F32, values, values, sums[i]);
            }
        }
        v_store_first(energies + first, totals_of(F32, sums), BLOCK_BYTES);
    }
}

/* `to[i]` becomes the sum of `terms` values, `step` apart from `from[i]` on. It works in whole vectors. */
static void sum_energies(float *to, const float *from, ptrdiff_t count, ptrdiff_t terms, ptrdiff_t step) {
    for (ptrdiff_t at = 0; at < count; at += v_lanes(F32)) {
        Vec sums = v_load(from + at);
        for (ptrdiff_t term = 1; term < terms; term++) sums = v_add(F32, sums, v_load(from + at + term * step));
        v_store(to + at, sums);
    }
}

INLINE int windows_are_even(const float *windows, ptrdiff_t count, float tile_energy) {
    int are_even = 1;
    for (ptrdiff_t i = 0; i < count; i++) are_even &= windows[i] - tile_energy * LEAST_SHARE >= 0;
    return are_even;
}
