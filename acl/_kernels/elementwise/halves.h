/* Work on the halves of vectors and of 32-bit lanes, for which the wider tiers have better ways. */
#pragma once

#include "simd/narrowing.h"

/* For loops that only wait for memory. Past the second-level cache, two loads of 32 bytes can beat one of 64. */
INLINE Vec load_by_halves(const char *from) {
#if VEC_BYTES == 64
    return joined(_mm256_loadu_si256((const __m256i *)from), _mm256_loadu_si256((const __m256i *)(from + 32)));
#else
    return v_load(from);
#endif
}

/* Whether the low half of some lane is below `limit`, a power of two. */
INLINE int any_low_half_below(Vec a, int limit) {
    const Vec bits = v_splat(U32, 65536 - limit);
#if VEC_BYTES == 64
    return _mm512_testn_epi32_mask((Ints)a, (Ints)bits) != 0;
#else
    return v_any(v_equal(U32, v_and(a, bits), v_zero()));
#endif
}

/* The signed high halves of four vectors, saturated to bytes, in memory order. */
INLINE Vec high_halves_as_bytes(Lane to, Vec a, Vec b, Vec c, Vec d) {
#if VEC_BYTES == 64
    const Ints odd = (Ints)v_or(v_shift_left(U16, v_indices(U16), 1), v_splat(U16, 1));
    return v_narrow(to, (Vec)_mm512_permutex2var_epi16((Ints)a, odd, (Ints)b),
                    (Vec)_mm512_permutex2var_epi16((Ints)c, odd, (Ints)d));
#elif VEC_BYTES == 32 /* A blend can run on more ports than a shift and a pack, but leaves the pairs interleaved. */
    static const int8_t parted[16] = {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15};
    const Vec first = (Vec)_mm256_blend_epi16((Ints)v_shift_right(U32, a, 16), (Ints)b, 0xaa);
    const Vec second = (Vec)_mm256_blend_epi16((Ints)v_shift_right(U32, c, 16), (Ints)d, 0xaa);
    return join_quarters(v_shuffle_bytes(v_pack(to, first, second), v_repeat_block(parted)));
#else
    return join_quarters(v_pack(to, v_unzip_odd(U16, a, b), v_unzip_odd(U16, c, d)));
#endif
}
