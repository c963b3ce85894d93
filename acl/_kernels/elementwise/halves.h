/* Work on the halves of vectors and of 32-bit lanes, for which AVX-512 has better ways. */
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
#else
    return join_quarters(v_pack(to, v_unzip_odd(U16, a, b), v_unzip_odd(U16, c, d)));
#endif
}
