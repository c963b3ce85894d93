/* The register tile of float convolutions with few channels: many pixels of a row, by a few vectors of filters. */
#pragma once

#include "matrix/gemm_job.h"
#include "matrix/gemm_store.h"

#define LONG_TILE (IS_SCALAR ? 4 : 3 * VEC_REGISTERS / 8)
#define SHORT_TILE 4
#define POINTED_ROWS 6 /* So many pixels have a pointer of their own, which those so much further on share. */
#define TAP_BYTES ((ptrdiff_t)sizeof(ptrdiff_t))

typedef struct {
    /* Weight k multiplies the float at `inputs + taps[k] + pixel * input_step`. */
    const char *inputs;
    const ptrdiff_t *taps;
    ptrdiff_t depth, input_step;
    ptrdiff_t below; /* From an input to the next output row's. The hardware doesn't follow planes' many short rows. */
    const char *weights, *biases;
    ptrdiff_t panel_stride, columns;
    char *targets;
    ptrdiff_t target_step;
    float low, high;
    const char *results; /* If the targets are a slab: where it goes next, so that the tiles can fetch that. */
    ptrdiff_t result_step;
} PixelJob;

INLINE void run_pixel_tile(int rows, int vectors, const PixelJob *t, ptrdiff_t first, ptrdiff_t column) {
    const ptrdiff_t lanes = v_lanes(F32), step = t->input_step, panel_stride = t->panel_stride;
    const char *weights = t->weights + (size_t)column / lanes * panel_stride, *inputs = t->inputs + first * step;
    Vec sums[LONG_TILE][3];
    EACH_ROW EACH_VECTOR sums[row][i] = v_load(t->biases + 4 * column + i * VEC_BYTES);
    if (t->results) {
        const char *last = t->results + first * t->result_step + 4 * column + (vectors - 1) * VEC_BYTES;
        EACH_ROW v_prefetch(last + row * t->result_step);
    }
    /* A step has so few products that its other instructions count. One counter finds the tap and the weights. */
    const char *taps_end = (const char *)(t->taps + t->depth), *below = opaque(inputs + t->below + LINE_BYTES);
    const char *pixels[POINTED_ROWS], *panel_ends[3];
    EACH_ROW if (row < POINTED_ROWS) pixels[row] = opaque(inputs + row * step);
    EACH_VECTOR panel_ends[i] = opaque(weights + i * panel_stride + t->depth * VEC_BYTES);
    ptrdiff_t at = -TAP_BYTES * t->depth;
    do {
        const ptrdiff_t tap = *(const ptrdiff_t *)(taps_end + at);
        const ptrdiff_t far_tap = rows > POINTED_ROWS ? opaque_number(tap + POINTED_ROWS * step) : 0;
        v_prefetch(below + tap);
        Vec loaded[3];
        EACH_VECTOR loaded[i] = v_load(panel_ends[i] + at * (VEC_BYTES / TAP_BYTES));
        EACH_ROW {
            const char *input = pixels[row % POINTED_ROWS] + (row < POINTED_ROWS ? tap : far_tap);
            add_products(FLOATS, vectors, sums[row], input, loaded);
        }
        at = opaque_number(at + TAP_BYTES);
    } while (at);

    const ptrdiff_t left = t->columns - column - (vectors - 1) * lanes;
    const ptrdiff_t last_bytes = STORES_PARTS && left < lanes ? 4 * left : VEC_BYTES;
    const Vec low = v_splat_f32(t->low), high = v_splat_f32(t->high);
    if (t->low > -__builtin_inff()) EACH_ROW EACH_VECTOR sums[row][i] = v_max(F32, low, sums[row][i]);
    if (t->high < __builtin_inff()) EACH_ROW EACH_VECTOR sums[row][i] = v_min(F32, high, sums[row][i]);
    const ptrdiff_t target_step = t->target_step;
    char *target = t->targets + first * target_step + 4 * column;
    EACH_ROW {
        EACH_VECTOR v_store_first(target + i * VEC_BYTES, sums[row][i], i + 1 < vectors ? VEC_BYTES : last_bytes);
        target = (char *)opaque(target) + target_step;
    }
}

INLINE void run_pixel_tiles(int rows, const PixelJob *t, ptrdiff_t first) {
    const ptrdiff_t lanes = v_lanes(F32);
    ptrdiff_t column = 0;
    for (; !IS_SCALAR && column + lanes < t->columns; column += 2 * lanes) run_pixel_tile(rows, 2, t, first, column);
    for (; column < t->columns; column += lanes) run_pixel_tile(rows, 1, t, first, column);
}

/* At least a short tile of pixels. The last tile steps back. */
static __attribute__((noinline)) void multiply_pixels(const PixelJob *t, ptrdiff_t count) {
    ptrdiff_t first = 0;
    if (IS_TRIPLE(FLOATS, SHORT_TILE, (t->columns + v_lanes(F32) - 1) / v_lanes(F32)))
        for (; first + SHORT_TILE <= count; first += SHORT_TILE) run_pixel_tile(SHORT_TILE, 3, t, first, 0);
    for (; !IS_SCALAR && first + LONG_TILE <= count; first += LONG_TILE) run_pixel_tiles(LONG_TILE, t, first);
    for (; first < count; first += SHORT_TILE)
        run_pixel_tiles(SHORT_TILE, t, first + SHORT_TILE < count ? first : count - SHORT_TILE);
}
