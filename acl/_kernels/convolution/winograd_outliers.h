/* Winograd's transforms mix all the pixels of a float tile, so each output gets the rounding errors of the largest,
 * and any infinity or NaN. These notice the tiles where that would show, and convolve them directly.
 *
 * A pixel's *energy* is the sum of its channels' squares. A tile is *even* if each output's window has at least
 * LEAST_SHARE of its energy. No tile with an infinity or a NaN is, since the comparisons subtract. */
#pragma once

#include "matrix/gemm_job.h"

#define LEAST_SHARE (1.f / 2048) /* Of a uniform 6x6 tile's, a window has a quarter. */

typedef struct {
    const char *corner;
    ptrdiff_t row_stride, pixel_stride, channels;
} Pixels;

/* The last vector of channels steps back, as in the transform. Lanes past the channels are left for the caller. */
INLINE void add_energies(int count, Vec *energies, const Pixels *x, const ptrdiff_t *offsets) {
    const ptrdiff_t end = 4 * x->channels, last = end > VEC_BYTES ? end - VEC_BYTES : 0;
    for (ptrdiff_t at = 0; at < end; at += VEC_BYTES) {
        UNROLLED for (int i = 0; i < count; i++) {
            const Vec values = v_load(x->corner + offsets[i] + (at < last ? at : last));
            energies[i] = v_fma(F32, values, values, energies[i]);
        }
    }
}

/* Whether four sets of pixels each have their share of the tile's energy. */
INLINE int have_their_share(const Pixels *x, Vec *energies, Vec tile_energy) {
    const Vec used = v_first_lanes(F32, x->channels < v_lanes(F32) ? x->channels : v_lanes(F32));
    const Vec share = v_mul(F32, tile_energy, v_splat_f32(LEAST_SHARE));
    UNROLLED for (int i = 0; i < 4; i++) energies[i] = v_and(v_sub(F32, energies[i], share), used);
    return !v_any(v_not(v_less_equal(F32, v_zero(), totals_of(F32, energies))));
}

/* For the windows of the first `rows` by `columns` outputs, which are those that the result has. */
static __attribute__((noinline)) int windows_have_their_share(int size, const Pixels *x, Vec tile_energy, int rows,
                                                              int columns) {
    Vec across[6][4]; /* The energy of three pixels side by side. */
    for (int row = 0; row < rows + 2; row++) {
        Vec line[6];
        ptrdiff_t offsets[6];
        for (int i = 0; i < 6; i++)
            line[i] = v_zero(), offsets[i] = row * x->row_stride + (i < size + 2 ? i : 0) * x->pixel_stride;
        add_energies(6, line, x, offsets);
        for (int i = 0; i < 4; i++) {
            const Vec *three = line + (i < columns ? i : 0);
            across[row][i] = v_add(F32, v_add(F32, three[0], three[1]), three[2]);
        }
    }
    for (int row = 0; row < rows; row++) {
        Vec windows[4];
        for (int i = 0; i < 4; i++)
            windows[i] = v_add(F32, v_add(F32, across[row][i], across[row + 1][i]), across[row + 2][i]);
        if (!have_their_share(x, windows, tile_energy)) return 0;
    }
    return 1;
}

/* Every window holds one of the four middle pixels, so those settle nearly every tile. */
INLINE int is_even(int size, const Pixels *x, Vec tile_energy, int rows, int columns) {
    const ptrdiff_t first = size / 2 * (x->row_stride + x->pixel_stride), below = first + x->row_stride;
    const ptrdiff_t offsets[4] = {first, first + x->pixel_stride, below, below + x->pixel_stride};
    Vec middle[4] = {v_zero(), v_zero(), v_zero(), v_zero()};
    add_energies(4, middle, x, offsets);
    return have_their_share(x, middle, tile_energy) || windows_have_their_share(size, x, tile_energy, rows, columns);
}

/* One panel of untransformed weights. */
typedef struct {
    const char *first;
    ptrdiff_t row_stride, column_stride, channel_stride;
} Taps;

/* Adds one tap's products to two rows of outputs, in the lanes of `kept`. */
INLINE void add_tap(int size, const Pixels *x, const char *inputs, const char *weights, ptrdiff_t weights_stride,
                    Vec kept, char *outputs, ptrdiff_t output_stride) {
    Vec sums[2 * 4];
    UNROLLED for (int i = 0; i < 2 * size; i++) sums[i] = v_zero();
    for (const char *end = inputs + 4 * x->channels; inputs < end; inputs += 4, weights += weights_stride) {
        const Vec loaded = v_load(weights);
        UNROLLED for (int i = 0; i < 2 * size; i++)
            add_products(FLOATS, 1, sums + i, inputs + i / size * x->row_stride + i % size * x->pixel_stride, &loaded);
    }
    UNROLLED for (int i = 0; i < 2 * size; i++, outputs += output_stride)
        v_store(outputs, v_add(F32, v_load(outputs), v_and(sums[i], kept)));
}

/* Adds to a vector for each of a tile's outputs, which lie `output_stride` apart in reading order. */
static __attribute__((noinline, unused)) void add_windows(int size, const Pixels *x, const Taps *taps, Vec kept,
                                                          char *outputs, ptrdiff_t output_stride) {
    for (int top = 0; top < size; top += 2, outputs += 2 * size * output_stride) {
        for (int tap = 0; tap < 9; tap++) {
            const char *inputs = x->corner + (top + tap / 3) * x->row_stride + tap % 3 * x->pixel_stride;
            const char *weights = taps->first + tap / 3 * taps->row_stride + tap % 3 * taps->column_stride;
            if (size == 4) add_tap(4, x, inputs, weights, taps->channel_stride, kept, outputs, output_stride);
            else add_tap(2, x, inputs, weights, taps->channel_stride, kept, outputs, output_stride);
        }
    }
}
