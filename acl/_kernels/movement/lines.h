/* Whole vectors to and from the first `count` of a square's `side` lines, unrolled like the moves of transpose.h. */
#pragma once

#include "simd/transpose.h"

INLINE void load_lines(int side, ptrdiff_t count, Vec *square, const char *lines, ptrdiff_t pitch) {
    UNROLLED for (int i = 0; i < side; i++) square[i] = i < count ? v_load(lines + i * pitch) : v_zero();
}

INLINE void store_lines(int side, ptrdiff_t count, char *lines, ptrdiff_t pitch, const Vec *square) {
    UNROLLED for (int i = 0; i < side; i++)
        if (i < count) v_store(lines + i * pitch, square[i]);
}
