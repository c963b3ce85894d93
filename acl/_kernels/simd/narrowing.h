/* Narrowing four vectors of S32 to one of bytes. Two rounds of `v_pack` do it, but leave a word of each vector in
 * every block. */
#pragma once

#include "simd/simd.h"

/* Puts those bytes in memory order. */
INLINE Vec join_quarters(Vec a) {
#if VEC_BYTES == 64
    return (Vec)_mm512_permutexvar_epi32((Ints)(S32_lanes){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}, (Ints)a);
#elif VEC_BYTES == 32
    return (Vec)_mm256_permutevar8x32_epi32((Ints)a, (Ints)(S32_lanes){0, 4, 1, 5, 2, 6, 3, 7});
#else
    return a;
#endif
}

/* Four vectors of S32 saturate to S16, get an `offset` of that type, and saturate to bytes. */
INLINE Vec pack_codes(Lane lane, const Vec *words, Vec offset) {
    const Vec front = v_add_sat(S16, v_pack(S16, words[0], words[1]), offset);
    const Vec back = v_add_sat(S16, v_pack(S16, words[2], words[3]), offset);
    return v_pack(lane, front, back);
}

/* Rounds four vectors of real values. Unless they are known to fit S32, they are clamped where any code saturates. */
INLINE void round_for_codes(int is_bounded, Vec *values) {
    if (__builtin_expect(!is_bounded, 0))
        UNROLLED for (int k = 0; k < 4; k++)
            values[k] = v_clamp(F32, values[k], v_splat_f32(-65536), v_splat_f32(65536));
    UNROLLED for (int k = 0; k < 4; k++) values[k] = v_round_to_s32(values[k]);
}
