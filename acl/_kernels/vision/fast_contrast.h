/* FAST-9's test, for a vector of pixels at once. */
#pragma once

#include "simd/simd.h"

/* Pixel `index` of the circle of radius 3, clockwise from the top. */
INLINE Vec on_circle(const uint8_t *centre, ptrdiff_t stride, int index) {
    static const int8_t across[16] = {0, 1, 2, 3, 3, 3, 2, 1, 0, -1, -2, -3, -3, -3, -2, -1};
    return v_load(centre + across[(index + 12) & 15] * stride + across[index & 15]);
}

INLINE Vec duller(int bright, Vec a, Vec b) { return bright ? v_min(U8, a, b) : v_max(U8, a, b); }
INLINE Vec keener(int bright, Vec a, Vec b) { return duller(!bright, a, b); }

INLINE Vec lead_over(int bright, Vec level, const uint8_t *centre) {
    return bright ? v_sub_sat(U8, level, v_load(centre)) : v_sub_sat(U8, v_load(centre), level);
}

/* An upper bound on `arc_contrast`: any nine in a row hold one of each two opposite pixels. */
INLINE Vec contrast_bound(int bright, const uint8_t *centre, ptrdiff_t stride) {
    Vec level = keener(bright, on_circle(centre, stride, 0), on_circle(centre, stride, 8));
    UNROLLED for (int i = 2; i < 8; i += 2)
        level = duller(bright, level, keener(bright, on_circle(centre, stride, i), on_circle(centre, stride, i + 8)));
    return lead_over(bright, level, centre);
}

/* By how much the best nine in a row are all brighter, or darker, than the centre. Two arcs share each eight. */
INLINE Vec arc_contrast(int bright, const uint8_t *centre, ptrdiff_t stride) {
    Vec twos[8], fours[8], best = v_load(centre);
    UNROLLED for (int i = 0; i < 8; i++)
        twos[i] = duller(bright, on_circle(centre, stride, 2 * i + 1), on_circle(centre, stride, 2 * i + 2));
    UNROLLED for (int i = 0; i < 8; i++) fours[i] = duller(bright, twos[i], twos[(i + 1) & 7]);
    UNROLLED for (int i = 0; i < 8; i++) {
        const Vec ninth = keener(bright, on_circle(centre, stride, 2 * i), on_circle(centre, stride, 2 * i + 9));
        best = keener(bright, best, duller(bright, duller(bright, fours[i], fours[(i + 2) & 7]), ninth));
    }
    return lead_over(bright, best, centre);
}

/* The contrast where it is above the threshold, else 0. */
INLINE Vec corner_contrast(const uint8_t *centre, ptrdiff_t stride, Vec threshold) {
    const Vec bound = v_max(U8, contrast_bound(1, centre, stride), contrast_bound(0, centre, stride));
    if (!v_any(v_less(U8, threshold, bound))) return v_zero();
    const Vec contrast = v_max(U8, arc_contrast(1, centre, stride), arc_contrast(0, centre, stride));
    return v_and_not(contrast, v_less_equal(U8, contrast, threshold));
}
