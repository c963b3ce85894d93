/* Moves of 4-byte words and of blocks across a whole vector, which the image kernels need. */
#pragma once

#include "simd/simd.h"

/* Lane i is lane indices[i] of `a`. Both have 32-bit lanes. */
INLINE Vec permute_words(Vec a, Vec indices) {
#if VEC_BYTES == 64
    return (Vec)_mm512_permutexvar_epi32((Ints)indices, (Ints)a);
#elif VEC_BYTES == 32
    return (Vec)_mm256_permutevar8x32_epi32((Ints)a, (Ints)indices);
#else
    return v_shuffle_bytes(a, v_add(U32, v_mul(U32, indices, v_splat(U32, 0x04040404)), v_splat(U32, 0x03020100)));
#endif
}

/* Stores the first block of a and of b, then the second of each, and so on: memory order, after a zip. */
INLINE void store_zipped(char *to, Vec a, Vec b) {
#if VEC_BYTES == 64
    v_store(to, (Vec)_mm512_permutex2var_epi64((Ints)a, (Ints)(S64_lanes){0, 1, 8, 9, 2, 3, 10, 11}, (Ints)b));
    v_store(to + 64, (Vec)_mm512_permutex2var_epi64((Ints)a, (Ints)(S64_lanes){4, 5, 12, 13, 6, 7, 14, 15}, (Ints)b));
#elif VEC_BYTES == 32
    v_store(to, (Vec)_mm256_permute2x128_si256((Ints)a, (Ints)b, 0x20));
    v_store(to + 32, (Vec)_mm256_permute2x128_si256((Ints)a, (Ints)b, 0x31));
#else
    v_store(to, a);
    v_store(to + VEC_BYTES, b);
#endif
}

#if VEC_BYTES == 16
INLINE void store_triples(char *to, Vec first, Vec second, Vec third) {
    const Vec planes[3] = {first, second, third};
    v_store_interleaved(U8, 3, to, planes);
}
#else
/* store_zipped for three vectors. */
INLINE void store_in_turn(char *to, Vec a, Vec b, Vec c) {
#if VEC_BYTES == 64
#define WOVEN(from_c, ...) \
    ({ const Ints order_ = (Ints)(S64_lanes){__VA_ARGS__}; \
       (Vec)_mm512_mask_permutexvar_epi64(_mm512_permutex2var_epi64((Ints)a, order_, (Ints)b), from_c, order_, (Ints)c); })
    v_store(to, WOVEN(0x30, 0, 1, 8, 9, 0, 1, 2, 3));
    v_store(to + 64, WOVEN(0x0c, 10, 11, 2, 3, 4, 5, 12, 13));
    v_store(to + 128, WOVEN(0xc3, 4, 5, 6, 7, 14, 15, 6, 7));
#undef WOVEN
#else
    v_store(to, (Vec)_mm256_permute2x128_si256((Ints)a, (Ints)b, 0x20));
    v_store(to + 32, (Vec)_mm256_blend_epi32((Ints)c, (Ints)a, 0xf0));
    v_store(to + 64, (Vec)_mm256_permute2x128_si256((Ints)b, (Ints)c, 0x31));
#endif
}

/* v_store_interleaved for three planes of bytes, in whole vectors. 3 and 16 share no factor, so one shuffle puts every
 * byte of a plane at its place in one of three blocks, and the blocks only have to select. */
INLINE void store_triples(char *to, Vec first, Vec second, Vec third) {
    static const uint8_t places[18] = {10, 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5};
    static const int8_t thirds[18] = {0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1};
    const Vec a = v_shuffle_bytes(first, v_repeat_block(places + 2)), b = v_shuffle_bytes(second, v_repeat_block(places + 1));
    const Vec c = v_shuffle_bytes(third, v_repeat_block(places));
    const Vec at_0 = v_repeat_block(thirds + 2), at_1 = v_repeat_block(thirds + 1);
    store_in_turn(to, v_select(U8, at_0, a, v_select(U8, at_1, b, c)), v_select(U8, at_0, b, v_select(U8, at_1, c, a)),
                  v_select(U8, at_0, c, v_select(U8, at_1, a, b)));
}
#endif
