/* The moves of bytes, 4-byte words and blocks that the image kernels need. */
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

/* The order that takes bytes from a block's two halves in turn. */
static const uint8_t ALTERNATE[16] = {0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15};

/* Shuffles each block by the 16 bytes of `order`, unless that is NULL. */
INLINE Vec shuffled(const uint8_t *order, Vec a) { return order ? v_shuffle_bytes(a, v_repeat_block(order)) : a; }

#if VEC_BYTES == 16
INLINE void load_triples(const char *from, Vec *planes) { v_load_interleaved(U8, 3, from, planes); }

INLINE void store_triples(char *to, const uint8_t *order, Vec first, Vec second, Vec third) {
    const Vec planes[3] = {shuffled(order, first), shuffled(order, second), shuffled(order, third)};
    v_store_interleaved(U8, 3, to, planes);
}
#else
/* Blocks of a and b, and of c where `from_c` says so. */
#define WOVEN(from_c, ...) \
    ({ const Ints order_ = (Ints)(S64_lanes){__VA_ARGS__}; \
       (Vec)_mm512_mask_permutexvar_epi64(_mm512_permutex2var_epi64((Ints)a, order_, (Ints)b), from_c, order_, (Ints)c); })

/* store_zipped for three vectors. */
INLINE void store_in_turn(char *to, Vec a, Vec b, Vec c) {
#if VEC_BYTES == 64
    v_store(to, WOVEN(0x30, 0, 1, 8, 9, 0, 1, 2, 3));
    v_store(to + 64, WOVEN(0x0c, 10, 11, 2, 3, 4, 5, 12, 13));
    v_store(to + 128, WOVEN(0xc3, 4, 5, 6, 7, 14, 15, 6, 7));
#else
    v_store(to, (Vec)_mm256_permute2x128_si256((Ints)a, (Ints)b, 0x20));
    v_store(to + 32, (Vec)_mm256_blend_epi32((Ints)c, (Ints)a, 0xf0));
    v_store(to + 64, (Vec)_mm256_permute2x128_si256((Ints)b, (Ints)c, 0x31));
#endif
}

/* Its inverse. */
INLINE void load_in_turn(const char *from, Vec *three) {
#if VEC_BYTES == 64
    const Vec a = v_load(from), b = v_load(from + 64), c = v_load(from + 128);
    three[0] = WOVEN(0xc0, 0, 1, 6, 7, 12, 13, 2, 3);
    three[1] = WOVEN(0xc0, 2, 3, 8, 9, 14, 15, 4, 5);
    three[2] = WOVEN(0xf0, 4, 5, 10, 11, 0, 1, 6, 7);
#else
    UNROLLED for (int i = 0; i < 3; i++) three[i] = v_load_blocks(from + i * BLOCK_BYTES, 3 * BLOCK_BYTES);
#endif
}
#undef WOVEN

/* Byte i of each block is a's, b's or c's, as i % 3 is 0, 1 or 2. */
INLINE Vec by_thirds(Vec a, Vec b, Vec c) {
    static const int8_t thirds[18] = {0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1};
    return v_select(U8, v_repeat_block(thirds + 2), a, v_select(U8, v_repeat_block(thirds + 1), b, c));
}

/* One shuffle for `shuffled` and then `places`. */
INLINE Vec placed(const uint8_t *order, Vec a, const uint8_t *places) {
    const Vec shuffle = v_repeat_block(places);
    return v_shuffle_bytes(a, order ? v_shuffle_bytes(v_repeat_block(order), shuffle) : shuffle);
}

/* v_store_interleaved for three planes of bytes, each `shuffled` first, in whole vectors. 3 and 16 share no factor, so
 * one shuffle puts every byte of a plane at its place in one of three blocks, and the blocks only have to select. */
INLINE void store_triples(char *to, const uint8_t *order, Vec first, Vec second, Vec third) {
    static const uint8_t places[18] = {10, 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5};
    const Vec a = placed(order, first, places + 2), b = placed(order, second, places + 1), c = placed(order, third, places);
    store_in_turn(to, by_thirds(a, b, c), by_thirds(b, c, a), by_thirds(c, a, b));
}

/* Its inverse. */
INLINE void load_triples(const char *from, Vec *planes) {
    static const uint8_t places[27] = {0, 3, 6, 9, 12, 15, 2, 5, 8, 11, 14, 1, 4, 7, 10, 13, 0, 3, 6, 9, 12, 15, 2, 5, 8, 11, 14};
    Vec x[3];
    load_in_turn(from, x);
    planes[0] = v_shuffle_bytes(by_thirds(x[0], x[2], x[1]), v_repeat_block(places));
    planes[1] = v_shuffle_bytes(by_thirds(x[1], x[0], x[2]), v_repeat_block(places + 11));
    planes[2] = v_shuffle_bytes(by_thirds(x[2], x[1], x[0]), v_repeat_block(places + 6));
}
#endif
