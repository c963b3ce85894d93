/* 2^(t + 43) to 4e-6 relative, and exactly at whole t. It is 0 from t = -170 down and not finite from 85 up.
 * The raise centres float32's range on what a sum of exponentials needs: it must reach 1, and must not overflow. */
#pragma once

#include "simd/simd.h"

#define RAISE_BITS 43
#define RAISE ((float)(INT64_C(1) << RAISE_BITS))

INLINE Vec power_of_fraction(Vec f, float gain) {
    static const float coefficients[] = {0.055906426f, 0.24024099f, 0.6931242f, 1};
    Vec sum = v_splat_f32(gain * 0.009582853f);
    UNROLLED for (int i = 0; i < 4; i++) sum = v_fma(F32, sum, f, v_splat_f32(gain * coefficients[i]));
    return sum;
}

INLINE Vec raised_power(Vec t) {
#if VEC_BYTES == 64
    const Vec n = v_round(F32, t), power = power_of_fraction(v_sub(F32, t, n), RAISE);
    const __mmask16 is_normal = _mm512_cmp_ps_mask((Floats)t, _mm512_set1_ps(-126 - RAISE_BITS), _CMP_NLT_UQ);
    return (Vec)_mm512_maskz_scalef_ps(is_normal, (Floats)power, (Floats)n);
#else
    /* Adding this rounds to an integer, and leaves the exponent field in the lowest bits. */
    const Vec shift = v_splat_f32(0x1.8p23f + 127 + RAISE_BITS);
    t = v_max(F32, v_splat_f32(-127 - RAISE_BITS), t);
    const Vec shifted = v_add(F32, t, shift), fraction = v_sub(F32, t, v_sub(F32, shifted, shift));
    /* An infinite factor spoils any fraction, so the polynomial needn't wait for this limit. */
    const Vec exponent = v_min(S32, shifted, v_splat_f32(0x1.8p23f + 255));
    return v_mul(F32, power_of_fraction(fraction, 1), v_shift_left(U32, exponent, 23));
#endif
}
