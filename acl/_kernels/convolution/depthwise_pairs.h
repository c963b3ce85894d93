/* Depthwise convolution of codes where they lie, two taps to a multiplication. A *group* is a vector of channels.
 *
 * Zipping two taps' codes, and taking the even and the odd bytes, gives four vectors of S16 pairs. In each block they
 * hold channels 0, 2, 4, 6; 1, 3, 5, 7; 8, 10, 12, 14; and 9, 11, 13, 15. Whatever goes with them lies so too. */
#pragma once

#include "simd/narrowing.h"

/* A packed group has four vectors of initial sums, four of what large biases have left over, and four for each pair. */
enum { QUAD_BYTES = 4 * VEC_BYTES, BIAS_QUADS = 2 };

typedef struct {
    Vec offset, low, high; /* As S16, and as codes. */
    int is_bounded;        /* Whether real values always fit int32. */
} CodeLimits;

/* Where a channel's four bytes lie among four vectors. */
static inline ptrdiff_t place_in_quad(size_t channel) {
    return (channel / 8 % 2 * 2 + channel % 2) * VEC_BYTES + channel / 16 * BLOCK_BYTES + channel / 2 % 4 * 4;
}

INLINE void reorder_multipliers(char *quad, const float *multipliers) {
    UNROLLED for (int half = 0; half < 2; half++) {
        const float *eight = multipliers + 8 * half;
        const Vec front = v_load_blocks(eight, 4 * BLOCK_BYTES), back = v_load_blocks(eight + 4, 4 * BLOCK_BYTES);
        v_store(quad + 2 * half * VEC_BYTES, v_unzip_even(F32, front, back));
        v_store(quad + (2 * half + 1) * VEC_BYTES, v_unzip_odd(F32, front, back));
    }
}

/* In assembly, since GCC copies the sums around the intrinsics. */
INLINE Vec add_pair_products(Vec sums, Vec pairs, const char *weights) {
#if HAS_AVX_ASSEMBLY
    __asm__("vpaddd %1, %0, %0" : "+v"(sums) : "v"(v_dot_pairs(pairs, v_load(weights))));
    return sums;
#else
    return v_add(S32, sums, v_dot_pairs(pairs, v_load(weights)));
#endif
}

/* A group of one pixel, `at` bytes into each tap. Signed codes stay in the high bytes, so their sums are 256 times too
 * large: 256 taps still fit. */
INLINE void pair_tile(Lane lane, const CodeLimits *limits, const char *const *taps, const char *const *end,
                      ptrdiff_t at, const char *group, const char *multipliers, char *target) {
    static const uint8_t in_order[BLOCK_BYTES] = {0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15};
    const Vec kept = v_splat(U16, lane == U8 ? 0x00ff : 0xff00);
    const char *weights = group + BIAS_QUADS * QUAD_BYTES;
    Vec sums[4];
    UNROLLED for (int k = 0; k < 4; k++) sums[k] = lane == U8 ? v_load(group + k * VEC_BYTES) : v_zero();
    do {
        const Vec first = v_load(taps[0] + at), second = v_load(taps[1] + at);
        UNROLLED for (int k = 0; k < 4; k += 2) {
            const Vec zipped = k ? v_zip_high(U16, first, second) : v_zip_low(U16, first, second);
            const Vec even = lane == U8 ? v_and(zipped, kept) : v_shift_left(U16, zipped, 8);
            const Vec odd = lane == U8 ? v_shift_right(U16, zipped, 8) : v_and(zipped, kept);
            sums[k] = add_pair_products(sums[k], even, weights + k * VEC_BYTES);
            sums[k + 1] = add_pair_products(sums[k + 1], odd, weights + (k + 1) * VEC_BYTES);
        }
        weights += QUAD_BYTES, taps += 2;
    } while (taps < end);
    UNROLLED for (int k = 0; k < 4; k++) {
        if (lane == S8) sums[k] = v_add(S32, v_shift_right(S32, sums[k], 8), v_load(group + k * VEC_BYTES));
        const Vec real = v_add(F32, v_s32_to_f32(sums[k]), v_load(group + QUAD_BYTES + k * VEC_BYTES));
        sums[k] = v_mul(F32, real, v_load(multipliers + k * VEC_BYTES));
    }
    round_for_codes(limits->is_bounded, sums);
    const Vec codes = v_clamp(lane, pack_codes(lane, sums, limits->offset), limits->low, limits->high);
    v_store(target, v_shuffle_bytes(codes, v_repeat_block(in_order)));
}
