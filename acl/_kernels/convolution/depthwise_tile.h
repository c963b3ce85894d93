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
    float low, high;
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
    if (layout->clamps) {
        const Vec low = splat_float(lane, layout->low), high = splat_float(lane, layout->high);
        UNROLLED for (int row = 0; row < rows; row++) sums[row] = v_clamp(lane, sums[row], low, high);
    }
    row_pointer = target;
    UNROLLED for (int row = 0; row < rows; row++) v_store(next_row(&row_pointer, layout->target_row, row), sums[row]);
}
