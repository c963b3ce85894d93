/* The register tile of a depthwise convolution: one vector of each of `rows` output rows. The tile slides down every
 * column of taps, so that a loaded input serves up to `size` outputs. */
#pragma once

#include "simd/halves.h"

enum { TILE_ROWS = 7, TALLEST_FILTER = 7 };

typedef enum {
    PLAIN_TILE, /* All rows start from one vector, and only size / 2 inputs at either end may be padding. */
    INNER_TILE, /* Each row starts from its own partial sums, and no input is padding. */
    EDGE_TILE   /* As that, but any input may be padding. */
} TileKind;

/* All steps are in bytes. */
typedef struct {
    ptrdiff_t source_row, target_row, weights_row;
    ptrdiff_t partial_row; /* 0 if there are no partial sums yet, and all rows start from the bias. */
    ptrdiff_t first_row, last_row; /* Inputs outside these are padding. */
    int clamps;
    const float *low, *high; /* As values, the compiler would keep them in registers and spill the taps. */
} TileLayout;

/* The `index`th of some rows, which must be asked for in order. One pointer serves three of them; left to itself, the
 * compiler keeps one for every row, and spills them. */
INLINE char *next_row(const char **rows, ptrdiff_t step, int index) {
    if (index % 3 == 0) {
        *rows += index ? 3 * step : 0;
        __asm__("" : "+r"(*rows));
    }
    return (char *)*rows + index % 3 * step;
}

/* On x86 the compiler would overwrite an input with the new sums, and copy them back. */
INLINE Vec add_product(Lane lane, Vec sums, Vec input, Vec weights) {
#if HAS_AVX_ASSEMBLY
    if (lane == F32) {
        __asm__("vfmadd231ps %2, %1, %0" : "+v"(sums) : "v"(input), "v"(weights));
        return sums;
    }
#endif
    return v_fma(lane, input, weights, sums);
}

INLINE void store_sums(Lane lane, int rows, const TileLayout *layout, Vec *sums, const char *target) {
    if (layout->clamps) {
        const Vec low = splat_float(lane, *layout->low), high = splat_float(lane, *layout->high);
        UNROLLED for (int row = 0; row < rows; row++) sums[row] = v_clamp(lane, sums[row], low, high);
    }
    UNROLLED for (int row = 0; row < rows; row++) v_store(next_row(&target, layout->target_row, row), sums[row]);
}

/* `columns` holds the offsets from `source` of `count` columns of taps, and `weights` has `size` rows for each. */
INLINE void depthwise_tile(Lane lane, int size, int stride, int rows, TileKind kind, const TileLayout *layout,
                           const char *source, const ptrdiff_t *columns, ptrdiff_t count, const char *weights,
                           const char *initial, char *target) {
    const int span = (rows - 1) * stride + size, rim = kind == PLAIN_TILE ? size / 2 : kind == EDGE_TILE ? span : 0;
    const char *row_pointer;
    Vec sums[TILE_ROWS], taps[TALLEST_FILTER];
    UNROLLED for (int row = 0; row < rows; row++)
        sums[row] = v_load(kind == PLAIN_TILE ? initial : next_row(&initial, layout->partial_row, row));
    for (const ptrdiff_t *end = columns + count; columns < end; columns++) {
        UNROLLED for (int tap = 0; tap < size; tap++) taps[tap] = v_load(next_row(&weights, layout->weights_row, tap));
        weights += ((size - 1) % 3 + 1) * layout->weights_row;
        row_pointer = source + *columns;
        _Pragma("GCC unroll 32") for (int at = 0; at < span; at++) {
            const char *input = next_row(&row_pointer, layout->source_row, at);
            if ((at < rim && at < layout->first_row) || (at >= span - rim && at >= layout->last_row)) continue;
            const Vec value = v_load(input);
            UNROLLED for (int row = 0; row < rows; row++) {
                const int tap = at - row * stride;
                if (tap >= 0 && tap < size) sums[row] = add_product(lane, sums[row], value, taps[tap]);
            }
        }
    }
    store_sums(lane, rows, layout, sums, target);
}

enum { HAS_TWIN_TILES = VEC_BYTES == 64 }; /* They take 32 registers, and on NEON GCC spills their sums. */

/* Two plain tiles of a 3x3 float filter, side by side. They share the weights and two of their four columns of inputs,
 * which are `source_pixel` apart. The outer columns may be padding. Sums are made in the order of `depthwise_tile`. */
INLINE void twin_tiles(int rows, const TileLayout *layout, const char *source, ptrdiff_t source_pixel, int has_first,
                       int has_last, const char *weights, const char *initial, char *target, ptrdiff_t target_pixel) {
    const int span = rows + 2;
    const char *row_pointer;
    Vec sums[2][TILE_ROWS], taps[3][3];
    UNROLLED for (int row = 0; row < rows; row++) sums[0][row] = sums[1][row] = v_load(initial);
    UNROLLED for (int column = 0; column < 4; column++, source += source_pixel) {
        UNROLLED for (int tap = 0; tap < 3; tap++)
            if (column < 3) taps[column][tap] = v_load(next_row(&weights, layout->weights_row, 3 * column + tap));
        if ((column == 0 && !has_first) || (column == 3 && !has_last)) continue;
        row_pointer = source;
        _Pragma("GCC unroll 32") for (int at = 0; at < span; at++) {
            const char *input = next_row(&row_pointer, layout->source_row, at);
            if ((at == 0 && layout->first_row > 0) || (at == span - 1 && layout->last_row < span)) continue;
            const Vec value = v_load(input);
            UNROLLED for (int pixel = 0; pixel < 2; pixel++) UNROLLED for (int tap = 0; tap < 3; tap++) {
                const int row = at - tap, own = column - pixel;
                if (row >= 0 && row < rows && own >= 0 && own < 3)
                    sums[pixel][row] = add_product(F32, sums[pixel][row], value, taps[own][tap]);
            }
        }
    }
    UNROLLED for (int pixel = 0; pixel < 2; pixel++)
        store_sums(F32, rows, layout, sums[pixel], target + pixel * target_pixel);
}

/* Fetches a line of each of some rows into the second cache. */
INLINE void fetch_rows(int count, const char *rows, ptrdiff_t step) {
    _Pragma("GCC unroll 32") for (int row = 0; row < count; row++) __builtin_prefetch(next_row(&rows, step, row), 0, 2);
}
