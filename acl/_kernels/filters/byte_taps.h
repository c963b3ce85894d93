/* Weighted sums of bytes, in 16 bits. NEON widens as it multiplies, and x86 multiplies pairs. */
#pragma once

#include "simd/simd.h"

/* Adds two taps' products, for the bytes of `v_zip_low` or of `v_zip_high`. The weights add up to at most 127. */
INLINE Vec add_taps(int is_high, Vec total, Vec a, int a_weight, Vec b, int b_weight) {
#if IS_NEON
    const uint8x16_t x = (uint8x16_t)a, y = (uint8x16_t)b, p = vdupq_n_u8(a_weight), q = vdupq_n_u8(b_weight);
    if (is_high) return (Vec)vmlal_high_u8(vmlal_high_u8((uint16x8_t)total, x, p), y, q);
    return (Vec)vmlal_u8(vmlal_u8((uint16x8_t)total, vget_low_u8(x), vget_low_u8(p)), vget_low_u8(y), vget_low_u8(q));
#else
    const Vec pairs = is_high ? v_zip_high(U8, a, b) : v_zip_low(U8, a, b);
    return v_add(U16, total, v_dot_byte_pairs(pairs, v_splat(U16, b_weight << 8 | a_weight)));
#endif
}
