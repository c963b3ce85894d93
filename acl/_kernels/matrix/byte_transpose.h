/* Transposition of bytes, between the planes of an image and its pixels. */
#pragma once

#include "simd/simd.h"

/* At least 16 rows and columns. The last squares step back. */
static __attribute__((unused, noinline)) void transpose_bytes(char *target, ptrdiff_t target_stride, const char *source,
                                                              ptrdiff_t source_stride, ptrdiff_t rows,
                                                              ptrdiff_t columns) {
    const int side = BLOCK_BYTES;
    for (ptrdiff_t row = 0; row < rows; row += side) {
        for (ptrdiff_t column = 0; column < columns; column += side) {
            const ptrdiff_t top = row < rows - side ? row : rows - side;
            const ptrdiff_t left = column < columns - side ? column : columns - side;
            const char *from = source + top * source_stride + left;
            char *to = target + left * target_stride + top;
            Vec square[BLOCK_BYTES];
            UNROLLED for (int i = 0; i < side; i++, from += source_stride) square[i] = v_load_first(from, side);
            v_transpose_blocks(U8, square);
            UNROLLED for (int i = 0; i < side; i++, to += target_stride) v_store_first(to, square[i], side);
        }
    }
}
