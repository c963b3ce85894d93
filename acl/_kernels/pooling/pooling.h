/* What pooling adds to the vocabulary. */
#pragma once

#include "simd/permuting.h"

/* v_maximum in fewer steps, only one of which waits for `total`. */
INLINE Vec running_maximum(Lane lane, Vec total, Vec value) {
    if (!lane_is_float(lane) || MAX_KEEPS_NAN) return v_max(lane, total, value);
#if VEC_BYTES == 64
    const Floats floats = (Floats)value;
    if (lane == F32)
        return (Vec)_mm512_mask_max_ps(floats, _mm512_cmp_ps_mask(floats, floats, _CMP_ORD_Q), floats, (Floats)total);
#endif
    return v_or(v_max(lane, value, total), v_either_nan(lane, value, value));
}

/* NaN if any is, though not with its bits. x86's maximum keeps a NaN in its second operand, so one test serves. */
INLINE Vec maximum_of_three(Lane lane, Vec a, Vec b, Vec c) {
    if (!lane_is_float(lane) || MAX_KEEPS_NAN) return v_max(lane, v_max(lane, a, b), c);
    return v_or(v_max(lane, c, v_max(lane, b, a)), v_either_nan(lane, b, c));
}

/* Pixels of three lanes of `size` bytes (1 or 2), in the first three quarters of `a`, get a fourth lane of zeros. */
INLINE Vec pad_triples(Vec a, int size) {
    static const int32_t words[16] = {0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 0, 9, 10, 11, 0};
    static const int8_t bytes[2][16] = {
        {0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1},
        {0, 1, 2, 3, 4, 5, -1, -1, 6, 7, 8, 9, 10, 11, -1, -1},
    };
    return v_shuffle_bytes(VEC_BLOCKS > 1 ? permute_words(a, v_load(words)) : a, v_repeat_block(bytes[size - 1]));
}

/* The inverse of pad_triples. */
INLINE Vec close_triples(Vec a, int size) {
    static const int32_t words[16] = {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14};
    static const int8_t bytes[2][16] = {{0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14}, {0, 1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13}};
    a = v_shuffle_bytes(a, v_repeat_block(bytes[size - 1]));
    return VEC_BLOCKS > 1 ? permute_words(a, v_load(words)) : a;
}
