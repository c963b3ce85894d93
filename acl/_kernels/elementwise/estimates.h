/* The last steps of quantizing by estimates. Each 16-bit word has a fraction in its low byte and a code in its high. */
#pragma once

#include "simd/narrowing.h"

/* The codes of two packed vectors, in memory order. */
INLINE Vec codes_of_estimates(Vec first, Vec second) {
#if VEC_BYTES == 64
    static const uint8_t odd[BLOCK_BYTES] = {1, 3, 5, 7, 9, 11, 13, 15, 1, 3, 5, 7, 9, 11, 13, 15};
    const Ints order = (Ints)v_repeat_block(odd), front = _mm512_shuffle_epi8((Ints)first, order);
    return join_quarters((Vec)_mm512_mask_shuffle_epi8(front, 0xff00ff00ff00ff00, (Ints)second, order));
#else
    return join_quarters(v_unzip_odd(U8, first, second));
#endif
}

INLINE int has_fraction_below(Vec estimates, int limit) {
#if VEC_BYTES == 64
    return _mm512_cmplt_epu8_mask((Ints)estimates, (Ints)v_splat(U16, limit)) != 0;
#else
    return v_any(v_less(S16, v_and(estimates, v_splat(S16, 255)), v_splat(S16, limit)));
#endif
}
