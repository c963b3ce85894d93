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

/* A whole square of 4-byte words has a vector for each lane. Each row is moved in one go, since rows a multiple of 4 KiB
 * apart evict each other from the cache. */
enum { SQUARE_SIDE = 4 * VEC_BLOCKS };

#if VEC_BYTES == 64
/* Transposes the square of blocks in every fourth vector. */
INLINE void trade_blocks(Vec *vectors) {
    const Vec fronts[2] = {_mm512_shuffle_f32x4(vectors[0], vectors[4], 0x44),
                           _mm512_shuffle_f32x4(vectors[8], vectors[12], 0x44)};
    const Vec backs[2] = {_mm512_shuffle_f32x4(vectors[0], vectors[4], 0xee),
                          _mm512_shuffle_f32x4(vectors[8], vectors[12], 0xee)};
    vectors[0] = _mm512_shuffle_f32x4(fronts[0], fronts[1], 0x88);
    vectors[4] = _mm512_shuffle_f32x4(fronts[0], fronts[1], 0xdd);
    vectors[8] = _mm512_shuffle_f32x4(backs[0], backs[1], 0x88);
    vectors[12] = _mm512_shuffle_f32x4(backs[0], backs[1], 0xdd);
}
#endif

/* The columns of a square of rows. */
INLINE void load_square(Vec *columns, const char *rows, ptrdiff_t pitch) {
    UNROLLED for (int i = 0; i < 4; i++) {
#if VEC_BYTES == 64
        UNROLLED for (int row = i; row < SQUARE_SIDE; row += 4) columns[row] = v_load(rows + row * pitch);
        trade_blocks(columns + i);
#else
        UNROLLED for (int block = 0; block < VEC_BLOCKS; block++)
            columns[4 * block + i] = v_load_blocks(rows + i * pitch + block * BLOCK_BYTES, 4 * pitch);
#endif
    }
    UNROLLED for (int block = 0; block < VEC_BLOCKS; block++) v_transpose_blocks(U32, columns + 4 * block);
}

/* The reverse. It overwrites the columns. */
INLINE void store_square(char *rows, ptrdiff_t pitch, Vec *columns) {
    UNROLLED for (int block = 0; block < VEC_BLOCKS; block++) v_transpose_blocks(U32, columns + 4 * block);
    UNROLLED for (int i = 0; i < 4; i++) {
#if VEC_BYTES == 64
        trade_blocks(columns + i);
        UNROLLED for (int row = i; row < SQUARE_SIDE; row += 4) v_store(rows + row * pitch, columns[row]);
#else
        UNROLLED for (int block = 0; block < VEC_BLOCKS; block++)
            v_store_blocks(rows + i * pitch + block * BLOCK_BYTES, 4 * pitch, columns[4 * block + i]);
#endif
    }
}
