/* Vector maths. maths.pxd states each function's error, and tools/fit_maths.py makes the coefficients. */
#pragma once

#include <math.h>

#include "simd/maths_avx512.h"
#include "simd/maths_base.h"
#include "simd/maths_f64.h"

/* ---- Exponentials ---- */

/* 2^n * (1 + fraction), given n + 127 in the lowest bits. Two factors reach the subnormals and the largest numbers. */
INLINE Vec scaled_fraction(Vec fraction, Vec shifted) {
    const Vec twice_biased = v_add(U32, shifted, v_splat(U32, 127)), half = v_shift_right(U32, twice_biased, 1);
    const Vec factor = power_of_two(half);
    return MUL(FMA(fraction, factor, factor), power_of_two(v_sub(U32, twice_biased, half)));
}

INLINE Vec v_exp(Lane lane, Vec x) {
    if (lane == F64) return exp_f64(x, 0);
    Vec shifted;
    const Vec fraction = exp_fraction(exp_remainder(v_clamp(F32, x, K(-104), K(89)), &shifted));
    return scaled_fraction(fraction, shifted);
}

/* For x from -88 to 89; the results that float32 barely holds become 0 or infinity. */
INLINE Vec exp_in_range(Vec x) {
    Vec shifted;
    const Vec fraction = exp_fraction(exp_remainder(x, &shifted));
    return MUL(ADD(fraction, K(1)), power_of_two(shifted));
}

INLINE Vec v_exp_nonpositive(Vec x) {
    x = v_max(F32, K(-88), x);
    const Vec shifted = FMA(x, K((float)M_LOG2E), EXPONENT_SHIFT);
    const Vec f = FMA(x, K((float)M_LOG2E), SUB(EXPONENT_SHIFT, shifted));
    return MUL(POLYNOMIAL(f, 1, 0.6931242f, 0.24024099f, 0.055906426f, 0.009582853f), power_of_two(shifted));
}

INLINE Vec v_expm1_nonpositive(Lane lane, Vec x) {
    if (lane == F64) return exp_f64(x, 1);
    Vec shifted;
    const Vec fraction = exp_fraction(exp_remainder(v_max(F32, K(-20), x), &shifted)), factor = power_of_two(shifted);
    return FMA(fraction, factor, SUB(factor, K(1)));
}

INLINE Vec v_one_plus_exp(Lane lane, Vec x) {
    if (lane == F64) return v_add(F64, exp_f64(x, 0), v_splat_f64(1));
    Vec shifted;
    const Vec r = exp_remainder(v_clamp(F32, x, K(-20), K(89)), &shifted);
    return FMA(POLYNOMIAL(r, 1, 0.9999997f, 0.49999148f, 0.16667637f, 0.041898098f, 0.008290283f), power_of_two(shifted), K(1));
}

INLINE Vec v_logistic(Lane lane, Vec x) { return v_div(lane, v_number(lane, 1), v_one_plus_exp(lane, v_negate(lane, x))); }

/* ---- Logarithms and powers ---- */

/* A positive normal x is 2^exponent * result, and the result lies between the square roots of 1/2 and 2. */
INLINE Vec split_near_one(Vec x, Vec *exponent) {
    *exponent = v_shift_right(S32, v_sub(S32, x, K((float)M_SQRT1_2)), 23);
    return v_sub(S32, x, v_shift_left(U32, *exponent, 23));
}

/* The same for subnormals too, with the exponent as a float. */
INLINE Vec split_any_positive(Vec x, Vec *exponent) {
    const Vec is_subnormal = v_less(F32, x, K(0x1p-126f));
    const Vec mantissa = split_near_one(v_select(F32, is_subnormal, MUL(x, K(0x1p24f)), x), exponent);
    *exponent = v_s32_to_f32(v_sub(S32, *exponent, v_and(is_subnormal, v_splat(S32, 24))));
    return mantissa;
}

INLINE Vec v_log(Lane lane, Vec x) {
    if (lane == F64) return log_f64(x);
    Vec n;
    const Vec m = SUB(split_any_positive(x, &n), K(1));
    const Vec rest = POLYNOMIAL(
        m, -0.4999999f, 0.3333395f, -0.25001755f, 0.19962072f, -0.16570508f, 0.14917974f, -0.14307518f, 0.08734836f);
    return with_log_limits(F32, x, FMA(n, K((float)M_LN2), FMA(rest, MUL(m, m), m)));
}

INLINE Vec v_softplus(Lane lane, Vec x) {
    const Vec below = v_or(x, v_number(lane, -0.0)), ramp = v_max(lane, v_zero(), x);
    if (lane == F64) return v_add(F64, ramp, log1p_f64(exp_f64(below, 0)));
    const Vec e = exp_in_range(v_max(F32, K(-88), below));
    const Vec rest = POLYNOMIAL(
        e, -0.49999648f, 0.33321324f, -0.24857163f, 0.19153653f, -0.13753799f, 0.07920449f, -0.030065766f, 0.0053648176f);
    return ADD(ramp, FMA(MUL(rest, e), e, e));
}

/* y * log2(2^exponent * mantissa) in F64 lanes, by the series of atanh: the power needs 25 bits after its point. */
INLINE Vec log2_of_power(Vec mantissa, Vec exponent, Vec y) {
    const Vec one = v_splat_f64(1), s = v_div(F64, v_sub(F64, mantissa, one), v_add(F64, mantissa, one));
    const Vec series = HORNER(F64, 1, v_mul(F64, s, s), 2 * M_LOG2E, 2 * M_LOG2E / 3, 2 * M_LOG2E / 5, 2 * M_LOG2E / 7,
                              2 * M_LOG2E / 9, 2 * M_LOG2E / 11);
    return v_clamp(F64, v_mul(F64, y, v_fma(F64, s, series, exponent)), v_splat_f64(-160), v_splat_f64(160));
}

/* (2^n * m)^y. */
INLINE Vec power_of_parts(Vec m, Vec n, Vec y) {
    const Vec low = log2_of_power(v_widen_low(F32, m), v_widen_low(F32, n), v_widen_low(F32, y));
    const Vec high = log2_of_power(v_widen_high(F32, m), v_widen_high(F32, n), v_widen_high(F32, y));
    const Vec shift = v_splat_f64(F64_INTEGER_SHIFT + 127);
    const Vec low_shifted = v_add(F64, low, shift), high_shifted = v_add(F64, high, shift);
    const Vec f = v_narrow(F32, v_sub(F64, low, v_sub(F64, low_shifted, shift)),
                           v_sub(F64, high, v_sub(F64, high_shifted, shift)));
    return scaled_fraction(exp_fraction(MUL(f, K((float)M_LN2))), v_even(U32, low_shifted, high_shifted));
}

static __attribute__((noinline, unused)) Vec power_of_anything(Vec x, Vec y) {
    Vec n;
    const Vec size = v_abs(F32, x), m = split_any_positive(size, &n), half_y = MUL(y, K(0.5f));
    Vec result = power_of_parts(m, with_log_limits(F32, size, n), y);
    const Vec is_whole = v_equal(F32, y, v_round(F32, y)), is_even = v_equal(F32, half_y, v_round(F32, half_y));
    const Vec is_one = v_or(v_equal(F32, x, K(1)), v_and(v_equal(F32, x, K(-1)), is_whole));
    result = v_select(F32, v_or(is_one, v_equal(F32, y, v_zero())), K(1), result);
    result = v_or(result, v_and(v_and_not(is_whole, is_even), v_and(x, SIGN_BIT)));
    return v_or(result, v_and_not(v_and(v_less(F32, x, v_zero()), v_less(F32, size, K(INFINITY))), is_whole));
}

INLINE Vec v_power(Lane lane, Vec x, Vec y) {
    if (lane == F64) return each_pair(pow, x, y);
#if VEC_BYTES == 64
    Vec is_usual;
    const Vec usual = power_by_pieces(x, y, &is_usual);
#else
    Vec n;
    const Vec m = split_near_one(x, &n), usual = power_of_parts(m, v_s32_to_f32(n), y);
    const Vec is_usual = v_and(v_less(F32, K(0x1p-126f), x), v_less(F32, ADD(x, v_abs(F32, y)), K(INFINITY)));
#endif
    if (__builtin_expect(!v_any(v_not(is_usual)), 1)) return usual;
    return v_select(F32, is_usual, usual, power_of_anything(x, y));
}

/* ---- S-shaped functions ---- */

/* Both ratios pass 1 just before the end of their range. */
INLINE Vec v_tanh(Lane lane, Vec x) {
    if (lane == F64) return tanh_f64(x);
    x = v_clamp(F32, x, K(-9.5f), K(9.5f));
    const Vec square = MUL(x, x);
    const Vec above = POLYNOMIAL(square, 1, 0.13413249f, 0.0035340285f, 2.1251071e-05f, 1.4269264e-08f);
    const Vec below = POLYNOMIAL(square, 1, 0.4674657f, 0.026022758f, 0.00033488675f, 8.1451384e-07f);
    return v_clamp(F32, v_div(F32, MUL(x, above), below), K(-1), K(1));
}

INLINE Vec v_erf(Lane lane, Vec x) {
    if (lane == F64) return each_double(erf, x);
    x = v_clamp(F32, x, K(-4.25f), K(4.25f));
    const Vec square = MUL(x, x);
    const Vec above = POLYNOMIAL(square, 1.1283791f, 0.19354516f, 0.053101763f, 0.00388335f, 0.00028456634f, 1.9867855e-06f);
    const Vec below = POLYNOMIAL(square, 1, 0.5048575f, 0.115350045f, 0.015207262f, 0.0011855732f, 3.7420232e-05f);
    return v_clamp(F32, v_div(F32, MUL(x, above), below), K(-1), K(1));
}

INLINE Vec v_gelu(Lane lane, Vec x) {
    if (lane == F64) return gelu_f64(x);
#if VEC_BYTES == 64
    return gelu_by_pieces(x);
#else
    /* max(x, 0) - |x| * tail(|x|). The normal tail's 32nd root is nearly a quintic, so nothing is divided. */
    const Vec below = v_min(U32, v_or(x, SIGN_BIT), K(-10.4f)); /* The quintic's root. */
    Vec tail = POLYNOMIAL(below, 0.97857213f, 0.024401665f, -0.009418603f, 0.0008966263f, 0.00024951383f, 1.3034614e-05f);
    UNROLLED for (int i = 0; i < 5; i++) tail = MUL(tail, tail);
    return FMA(below, tail, v_max(F32, v_zero(), x));
#endif
}

/* ---- Angles ---- */

/* sin(x - half_turns * pi), with the sign flipped where the lowest bit of `parity` is set. */
INLINE Vec reduced_sine(int is_cosine, Vec x, Vec half_turns, Vec parity) {
    /* Pi in three parts. The first two have 8 and 9 bits, so their products are exact below the limit. */
    const Vec r = FMA(half_turns, K(-6.2783295e-7f), FMA(half_turns, K(-0x1.fbp-11f), FMA(half_turns, K(-3.140625f), x)));
    const Vec square = MUL(r, r), is_far = v_less(F32, K(30000), v_abs(F32, x));
    const Vec rest = POLYNOMIAL(square, 1, -0.16666658f, 0.008333046f, -0.00019808012f, 2.6021032e-06f);
    const Vec near = v_xor(v_clamp(F32, MUL(r, rest), K(-1), K(1)), v_shift_left(U32, parity, 31));
    if (__builtin_expect(!v_any(is_far), 1)) return near;
    const Vec far = v_narrow(F32, sine_f64(v_widen_low(F32, x), is_cosine), sine_f64(v_widen_high(F32, x), is_cosine));
    return v_select(F32, is_far, far, near);
}

INLINE Vec v_sin(Lane lane, Vec x) {
    if (lane == F64) return sine_f64(x, 0);
    const Vec size = v_abs(F32, x), shifted = FMA(size, K((float)M_1_PI), K(0x1.8p23f));
    return v_xor(reduced_sine(0, size, SUB(shifted, K(0x1.8p23f)), shifted), v_and(x, SIGN_BIT));
}

INLINE Vec v_cos(Lane lane, Vec x) {
    if (lane == F64) return sine_f64(x, 1);
    const Vec shifted = ADD(FMA(x, K((float)M_1_PI), K(0.5f)), K(0x1.8p23f));
    return reduced_sine(1, x, SUB(SUB(shifted, K(0x1.8p23f)), K(0.5f)), shifted);
}

static __attribute__((unused)) double turns_of(double x, double y) {
    const double turns = atan2(y + 0.0, x + 0.0) / (2 * M_PI);
    return turns < 0 ? turns + 1 : turns;
}

/* Integer results come from this, so it fuses no multiply. */
INLINE Vec v_turns(Lane lane, Vec x, Vec y) {
    if (lane == F64) return each_pair(turns_of, x, y);
    const Vec across = v_min(F32, K(0x1.fffffep127f), v_abs(F32, x)), up = v_min(F32, K(0x1.fffffep127f), v_abs(F32, y));
    const Vec slope = v_div(F32, v_min(F32, across, up), v_max(F32, K(0x1p-149f), v_max(F32, across, up)));
    Vec turns = MUL(slope, HORNER(F32, 0, MUL(slope, slope), 0.15915494f, -0.053051233f, 0.031819243f, -0.022605816f,
                                  0.016935615f, -0.011943538f, 0.0067946543f, -0.002557452f, 0.0004535859f));
    turns = v_select(F32, v_less(F32, across, up), SUB(K(0.25f), turns), turns);
    turns = v_select(F32, v_less(F32, x, v_zero()), SUB(K(0.5f), turns), turns);
    return v_or(v_select(F32, v_less(F32, y, v_zero()), SUB(K(1), turns), turns), v_either_nan(F32, x, y));
}

#undef K
#undef ADD
#undef SUB
#undef MUL
#undef FMA
#undef SIGN_BIT
