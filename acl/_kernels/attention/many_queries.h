/* The register tile for many queries: a few rows of single factors, times lines of QUERY_VECTORS vectors. */
#pragma once

#include "simd/transpose.h"

enum { TILE_ROWS = IS_SCALAR ? 1 : 4, QUERY_VECTORS = IS_SCALAR ? 1 : VEC_REGISTERS == 32 ? 4 : 3 };

typedef struct {
    const char *start;
    ptrdiff_t rows, row_stride, depth, depth_stride;
} Factors;

INLINE void multiply_vectors(int vectors, Vec *lines, Factors a, const Vec *right, int adds) {
    for (ptrdiff_t first = 0; first < a.rows; first += TILE_ROWS, lines += TILE_ROWS * QUERY_VECTORS) {
        Vec sums[TILE_ROWS][QUERY_VECTORS], loaded[QUERY_VECTORS];
        const char *rows[TILE_ROWS];
        UNROLLED for (int row = 0; row < TILE_ROWS; row++) {
            rows[row] = a.start + (first + row < a.rows ? first + row : a.rows - 1) * a.row_stride;
            UNROLLED for (int i = 0; i < vectors; i++) sums[row][i] = adds ? lines[row * QUERY_VECTORS + i] : v_zero();
        }
        ptrdiff_t at = 0;
        for (const Vec *line = right; line < right + a.depth * QUERY_VECTORS; line += QUERY_VECTORS, at += a.depth_stride) {
            UNROLLED for (int i = 0; i < vectors; i++) loaded[i] = line[i];
            UNROLLED for (int row = 0; row < TILE_ROWS; row++) {
                const Vec factor = v_broadcast(F32, rows[row] + at);
                UNROLLED for (int i = 0; i < vectors; i++) sums[row][i] = v_fma(F32, factor, loaded[i], sums[row][i]);
            }
        }
        UNROLLED for (int row = 0; row < TILE_ROWS; row++) {
            UNROLLED for (int i = 0; i < vectors; i++) lines[row * QUERY_VECTORS + i] = sums[row][i];
        }
    }
}

/* lines = a @ right, or lines += a @ right, for the first `vectors` of each line. The last row repeats to fill its tile. */
static __attribute__((noinline, unused)) void multiply_tile(int vectors, Vec *lines, Factors a, const Vec *right, int adds) {
    if (vectors == QUERY_VECTORS) multiply_vectors(QUERY_VECTORS, lines, a, right, adds);
    else if (QUERY_VECTORS > 3 && vectors == 3) multiply_vectors(3, lines, a, right, adds);
    else if (QUERY_VECTORS > 2 && vectors == 2) multiply_vectors(2, lines, a, right, adds);
    else multiply_vectors(1, lines, a, right, adds);
}

/* Four columns of a vector's worth of rows, to and from four lines. */
INLINE void columns_to_lines(Vec *lines, const char *rows, ptrdiff_t pitch, Vec factor) {
    Vec square[4];
    load_rows(4, square, rows, pitch);
    v_transpose_blocks(F32, square);
    UNROLLED for (int i = 0; i < 4; i++) lines[i * QUERY_VECTORS] = v_mul(F32, square[i], factor);
}

INLINE void lines_to_columns(char *rows, ptrdiff_t pitch, const Vec *lines) {
    Vec square[4];
    UNROLLED for (int i = 0; i < 4; i++) square[i] = lines[i * QUERY_VECTORS];
    v_transpose_blocks(F32, square);
    store_rows(4, rows, pitch, square);
}

/* scores = (scores & kept) + added, for four keys. The masks have a row for each query, which is turned to match. */
INLINE void mask_lines(Vec *scores, const char *added, const char *kept, ptrdiff_t pitch) {
    Vec square[4];
    if (kept) {
        load_rows(4, square, kept, pitch);
        v_transpose_blocks(F32, square);
        UNROLLED for (int i = 0; i < 4; i++) scores[i * QUERY_VECTORS] = v_and(scores[i * QUERY_VECTORS], square[i]);
    }
    load_rows(4, square, added, pitch);
    v_transpose_blocks(F32, square);
    UNROLLED for (int i = 0; i < 4; i++) scores[i * QUERY_VECTORS] = v_add(F32, scores[i * QUERY_VECTORS], square[i]);
}
