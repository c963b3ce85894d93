/* The register tile of float convolutions with few channels: many pixels of a row, by one or two vectors of filters. */
#pragma once

#include "gemm_step.h"

#define LONG_TILE (IS_SCALAR ? 4 : 3 * VEC_REGISTERS / 8)
#define SHORT_TILE 4

/* Only here is a store of part of a vector as quick as a whole one. */
#define HAS_MASKS (VEC_BYTES == 64)

typedef struct {
    /* Weight k multiplies the float at `inputs + taps[k] + pixel * input_step`. */
    const char *inputs;
    const ptrdiff_t *taps;
    ptrdiff_t depth, input_step;
    const char *weights, *biases;
    ptrdiff_t panel_stride, columns;
    char *targets;
    ptrdiff_t target_step;
    float low, high;
} PixelTiles;

#define EACH_PIXEL UNROLLED for (int pixel = 0; pixel < pixels; pixel++)
#define EACH_PANEL UNROLLED for (int i = 0; i < panels; i++)

/* Keeps the compiler from working out every pixel's offset before the loop, and spilling them. */
INLINE char *stepped(const char *pointer, ptrdiff_t step) {
    __asm__("" : "+r"(pointer));
    return (char *)pointer + step;
}

INLINE void run_pixel_tile(int pixels, int panels, const PixelTiles *t, ptrdiff_t first, ptrdiff_t column) {
    const ptrdiff_t lanes = v_lanes(F32), step = t->input_step, panel_stride = t->panel_stride;
    const char *weights = t->weights + (size_t)column / lanes * panel_stride, *inputs = t->inputs + first * step;
    Vec sums[LONG_TILE][2];
    EACH_PIXEL EACH_PANEL sums[pixel][i] = v_load(t->biases + 4 * column + i * VEC_BYTES);
    const ptrdiff_t *tap = t->taps, *end = tap + t->depth;
    do {
        const char *input = inputs + *tap;
        Vec loaded[2];
        EACH_PANEL loaded[i] = v_load(weights + i * panel_stride);
        EACH_PIXEL {
            add_products(FLOATS, panels, sums[pixel], input + pixel % 2 * step, loaded);
            if (pixel % 2) input = stepped(input, 2 * step);
        }
        weights += VEC_BYTES;
    } while (++tap < end);

    const ptrdiff_t left = t->columns - column - (panels - 1) * lanes;
    const ptrdiff_t last_bytes = HAS_MASKS && left < lanes ? 4 * left : VEC_BYTES;
    const Vec low = v_splat_f32(t->low), high = v_splat_f32(t->high);
    if (t->low > -__builtin_inff()) EACH_PIXEL EACH_PANEL sums[pixel][i] = v_max(F32, low, sums[pixel][i]);
    if (t->high < __builtin_inff()) EACH_PIXEL EACH_PANEL sums[pixel][i] = v_min(F32, high, sums[pixel][i]);
    const ptrdiff_t target_step = t->target_step;
    char *target = t->targets + first * target_step + 4 * column;
    EACH_PIXEL {
        EACH_PANEL v_store_first(target + i * VEC_BYTES, sums[pixel][i], i + 1 < panels ? VEC_BYTES : last_bytes);
        target = stepped(target, target_step);
    }
}

INLINE void run_pixel_tiles(int pixels, const PixelTiles *t, ptrdiff_t first) {
    const ptrdiff_t lanes = v_lanes(F32);
    ptrdiff_t column = 0;
    for (; !IS_SCALAR && column + lanes < t->columns; column += 2 * lanes) run_pixel_tile(pixels, 2, t, first, column);
    for (; column < t->columns; column += lanes) run_pixel_tile(pixels, 1, t, first, column);
}

/* At least a short tile of pixels. The last tile steps back. */
static __attribute__((noinline)) void multiply_pixels(const PixelTiles *t, ptrdiff_t count) {
    ptrdiff_t first = 0;
    for (; !IS_SCALAR && first + LONG_TILE <= count; first += LONG_TILE) run_pixel_tiles(LONG_TILE, t, first);
    for (; first < count; first += SHORT_TILE)
        run_pixel_tiles(SHORT_TILE, t, first + SHORT_TILE < count ? first : count - SHORT_TILE);
}
