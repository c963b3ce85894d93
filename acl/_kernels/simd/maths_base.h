/* What the maths headers share: shorthand for F32 lanes, polynomials, and the range reduction of exp. */
#pragma once

#include <math.h>

#include "simd/simd.h"

/* maths.h undefines these at its end. */
#define K(value) v_splat_f32(value)
#define ADD(a, b) v_add(F32, a, b)
#define SUB(a, b) v_sub(F32, a, b)
#define MUL(a, b) v_mul(F32, a, b)
#define FMA(a, b, c) v_fma(F32, a, b, c)
#define SIGN_BIT K(-0.0f)

INLINE Vec v_number(Lane lane, double value) { return lane == F32 ? K((float)value) : v_splat_f64(value); }
INLINE Vec v_negate(Lane lane, Vec x) { return v_xor(x, v_number(lane, -0.0)); }

/* `usual` where x is positive and finite, and the logarithm's special values elsewhere. */
INLINE Vec with_log_limits(Lane lane, Vec x, Vec usual) {
    usual = v_select(lane, v_less(lane, x, v_number(lane, INFINITY)), usual, x);
    usual = v_select(lane, v_equal(lane, x, v_zero()), v_number(lane, -INFINITY), usual);
    return v_or(usual, v_less(lane, x, v_zero()));
}

INLINE Vec horner(Lane lane, int fused, Vec x, const double *coefficients, int count) {
    Vec sum = v_number(lane, coefficients[count - 1]);
    UNROLLED for (int i = count - 2; i >= 0; i--) {
        const Vec next = v_number(lane, coefficients[i]);
        sum = fused ? v_fma(lane, sum, x, next) : v_add(lane, v_mul(lane, sum, x), next);
    }
    return sum;
}

/* The coefficients go from the lowest power up. */
#define HORNER(lane, fused, x, ...) \
    ({ static const double each_[] = {__VA_ARGS__}; horner(lane, fused, x, each_, sizeof each_ / sizeof *each_); })
#define POLYNOMIAL(x, ...) HORNER(F32, 1, x, __VA_ARGS__)

/* Adding this rounds to an integer n, and leaves the exponent field of 2^n in the lowest bits. */
#define EXPONENT_SHIFT K(0x1.8p23f + 127)
/* ln 2 in two parts, the first short enough for its product with an exponent to be exact. */
#define LN2_HIGH 0x1.62e4p-1f
#define LN2_LOW 1.4286068e-6f

/* x - n ln 2 for the nearest whole n. `shifted` is n + EXPONENT_SHIFT. */
INLINE Vec exp_remainder(Vec x, Vec *shifted) {
    *shifted = FMA(x, K((float)M_LOG2E), EXPONENT_SHIFT);
    const Vec n = SUB(*shifted, EXPONENT_SHIFT);
    return FMA(n, K(-LN2_LOW), FMA(n, K(-LN2_HIGH), x));
}

/* exp(r) - 1 for such a remainder. */
INLINE Vec exp_fraction(Vec r) {
    return FMA(POLYNOMIAL(r, 0.49999997f, 0.16666543f, 0.0416672f, 0.008366538f, 0.0013882518f), MUL(r, r), r);
}

/* 0 for n = -127, and infinity for n = 128. */
INLINE Vec power_of_two(Vec shifted) { return v_shift_left(U32, shifted, 23); }
