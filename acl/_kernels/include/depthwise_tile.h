/* The register tile of a depthwise convolution: one vector of each of `rows` output rows. The tile slides down every
 * column of taps, so that a loaded input serves up to `size` outputs. */
#pragma once

#include "simd/simd.h"

enum { TILE_ROWS = 7, TALLEST_FILTER = 7 };

/* All steps are in bytes. */
typedef struct {
    ptrdiff_t source_row, target_row, weights_row;
    ptrdiff_t first_row, last_row; /* Inputs outside these are padding. Only size / 2 rows at either end may be. */
    int clamps, prefetches;
    float low, high;
} TileLayout;

/* Keeps a pointer in one register, where the compiler would give each of its values a variable, and spill them. */
#define ADVANCE(pointer, step) \
    do { \
        pointer += step; \
        __asm__("" : "+r"(pointer)); \
    } while (0)

/* `columns` holds the offsets from `source` of `count` columns of taps, and `weights` has `size` rows for each. */
INLINE void depthwise_tile(int size, int stride, int rows, const TileLayout *layout, const char *source,
                           const ptrdiff_t *columns, ptrdiff_t count, const char *weights, Vec initial, char *target) {
    const int span = (rows - 1) * stride + size;
    const char *input;
    Vec sums[TILE_ROWS], taps[TALLEST_FILTER];
    UNROLLED for (int row = 0; row < rows; row++) sums[row] = initial;
    for (const ptrdiff_t *end = columns + count; columns < end; columns++) {
        UNROLLED for (int tap = 0; tap < size; tap++) {
            taps[tap] = v_load(weights);
            ADVANCE(weights, layout->weights_row);
        }
        input = source + *columns;
        _Pragma("GCC unroll 32") for (int at = 0; at < span; at++) {
            if (at < size / 2 ? at >= layout->first_row : at < span - size / 2 || at < layout->last_row) {
                const Vec value = v_load(input);
                UNROLLED for (int row = 0; row < rows; row++) {
                    const int tap = at - row * stride;
                    if (tap >= 0 && tap < size) sums[row] = v_fma(F32, value, taps[tap], sums[row]);
                }
            }
            if (at < span - 1) ADVANCE(input, layout->source_row);
        }
    }
    if (layout->clamps) {
        const Vec low = v_splat_f32(layout->low), high = v_splat_f32(layout->high);
        UNROLLED for (int row = 0; row < rows; row++) sums[row] = v_clamp(F32, sums[row], low, high);
    }
    char *output = target;
    UNROLLED for (int row = 0; row < rows; row++) {
        v_store(output, sums[row]);
        if (row < rows - 1) ADVANCE(output, layout->target_row);
    }
    if (layout->prefetches & 1) {
        UNROLLED for (int row = 0; row < rows; row++) {
            v_prefetch(target + 256);
            ADVANCE(target, layout->target_row);
        }
    }
    if (layout->prefetches & 2 && count) {
        input = source + columns[-1];
        _Pragma("GCC unroll 32") for (int at = 0; at < span; at++) {
            v_prefetch(input + 256);
            ADVANCE(input, layout->source_row);
        }
    }
}

#undef ADVANCE
