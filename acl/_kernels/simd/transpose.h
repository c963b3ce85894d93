/* The loads and stores around v_transpose_blocks, unrolled so that a square of `side` vectors stays in registers.
 * Block b of vector i belongs to row b * side + i. */
#pragma once

#include "simd/simd.h"

INLINE void load_rows(int side, Vec *square, const char *rows, ptrdiff_t pitch) {
    UNROLLED for (int i = 0; i < side; i++) square[i] = v_load_blocks(rows + i * pitch, side * pitch);
}

INLINE void store_rows(int side, char *rows, ptrdiff_t pitch, const Vec *square) {
    UNROLLED for (int i = 0; i < side; i++) v_store_blocks(rows + i * pitch, side * pitch, square[i]);
}
