/* Winograd's transforms along one axis, at the eight points 0, 1, -1, 2, -2, 1/2, -1/2 and infinity. They give `size`
 * outputs of a filter of 9 - `size` taps.
 *
 * All coefficients are integers, so that codes are transformed exactly. That makes the results ROW_GAIN times too
 * large, which float weights undo beforehand, and integer sums at the end. */
#pragma once

#include "convolution/winograd_transforms.h"

enum { POSITIONS = 8, ROW_GAIN = 360 };

/* What a tap is multiplied by in a position's weight. The weights of codes then fit S16. */
static inline int tap_factor(int position, int tap, int taps) {
    if (position == 0 || position == POSITIONS - 1) return tap == (position ? taps - 1 : 0) ? 90 : 0;
    const int magnitude = position <= 2 ? -20 : 1 << (position <= 4 ? tap : taps - 1 - tap);
    return position % 2 == 0 && tap % 2 ? -magnitude : magnitude;
}

/* a + b * factor. */
INLINE Vec plus_multiple(Lane lane, Vec a, Vec b, int factor) {
    if (lane == F32) return v_fma(F32, b, v_splat_f32(factor), a);
    return v_add(lane, a, v_mul(lane, b, v_splat(lane, factor)));
}

INLINE Vec doubled(Lane lane, Vec a) { return v_add(lane, a, a); }
INLINE Vec quadrupled(Lane lane, Vec a) { return doubled(lane, doubled(lane, a)); }

/* All positions but the last go `step` apart from `target` on, and that one is returned. Magnitudes grow at most 50
 * times. */
INLINE Vec transform_row_tile(Lane lane, char *target, ptrdiff_t step, char *source, ptrdiff_t source_step) {
    Vec d[POSITIONS], even[3], odd[3];
    load_line(POSITIONS, d, source, source_step);
    even[0] = plus_multiple(lane, quadrupled(lane, v_add(lane, d[2], d[6])), d[4], -17);
    odd[0] = plus_multiple(lane, quadrupled(lane, v_add(lane, d[1], d[5])), d[3], -17);
    even[1] = plus_multiple(lane, plus_times(lane, d[2], d[6], 4), d[4], -5);
    odd[1] = doubled(lane, plus_multiple(lane, plus_times(lane, d[1], d[5], 4), d[3], -5));
    even[2] = doubled(lane, plus_multiple(lane, plus_times(lane, d[6], d[2], 4), d[4], -5));
    odd[2] = plus_multiple(lane, plus_times(lane, d[5], d[1], 4), d[3], -5);
    v_store(target, plus_multiple(lane, quadrupled(lane, v_sub(lane, d[0], d[6])), v_sub(lane, d[4], d[2]), 21));
    UNROLLED for (int pair = 0; pair < 3; pair++) {
        v_store(target = stepped(target, step), v_add(lane, even[pair], odd[pair]));
        v_store(target = stepped(target, step), v_sub(lane, even[pair], odd[pair]));
    }
    return plus_multiple(lane, quadrupled(lane, v_sub(lane, d[7], d[1])), v_sub(lane, d[3], d[5]), 21);
}

/* Floats are clamped. Integer sums have wrapped, but 45 has an inverse modulo 2^32, so they lose just 3 bits. */
INLINE void restore_row_tile(Lane lane, int size, char *target, ptrdiff_t target_step, char *sums, ptrdiff_t step,
                             Vec bias, Vec low, Vec high) {
    Vec m[POSITIONS], pairs[2][3];
    load_line(POSITIONS, m, sums, step);
    UNROLLED for (int pair = 0; pair < 3; pair++) {
        pairs[0][pair] = v_add(lane, m[2 * pair + 1], m[2 * pair + 2]);
        pairs[1][pair] = v_sub(lane, m[2 * pair + 1], m[2 * pair + 2]);
    }
    UNROLLED for (int i = 0; i < size; i++, target = stepped(target, target_step)) {
        const Vec *terms = pairs[i % 2];
        Vec result = i == 0 ? v_add(lane, m[0], terms[1]) : plus_times(lane, terms[0], terms[1], 1 << i);
        if (i == 0) result = v_add(lane, result, terms[0]);
        if (i < size - 1) result = plus_times(lane, result, terms[2], 1 << (size - 1 - i));
        else result = v_add(lane, v_add(lane, result, terms[2]), m[POSITIONS - 1]);
        if (lane == S32) result = v_shift_right(lane, v_mul(lane, result, v_splat(lane, 0xa4fa4fa5)), 3);
        result = v_add(lane, result, bias);
        v_store(target, lane == F32 ? v_clamp(F32, result, low, high) : result);
    }
}
