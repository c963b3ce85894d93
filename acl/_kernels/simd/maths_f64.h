/* Vector maths on F64 lanes. Tables of codes come from these, so they fuse no multiply. Functions that aren't here go
 * through the C library. */
#pragma once

#include "simd/maths_base.h"

static __attribute__((noinline, unused)) Vec each_double(double (*function)(double), Vec x) {
    double values[VEC_BYTES / 8];
    v_store(values, x);
    for (int i = 0; i < VEC_BYTES / 8; i++) values[i] = function(values[i]);
    return v_load(values);
}

static __attribute__((noinline, unused)) Vec each_pair(double (*function)(double, double), Vec x, Vec y) {
    double first[VEC_BYTES / 8], second[VEC_BYTES / 8];
    v_store(first, x);
    v_store(second, y);
    for (int i = 0; i < VEC_BYTES / 8; i++) first[i] = function(first[i], second[i]);
    return v_load(first);
}

#define D(value) v_splat_f64(value)
#define LN2_HIGH_F64 0x1.62e42feep-1
#define LN2_LOW_F64 0x1.a39ef35793c76p-33

/* For a whole n from -1022 to 1023. */
INLINE Vec power_of_two_f64(Vec n) { return v_shift_left(U64, v_add(F64, n, D(F64_INTEGER_SHIFT + 1023)), 52); }

/* exp(x) - less, which is 0 or 1. The series is split by parity, to halve its chain of dependent steps. */
static __attribute__((noinline, unused)) Vec exp_f64(Vec x, double less) {
    x = v_clamp(F64, x, D(-746), D(710));
    const Vec n = v_round(F64, v_mul(F64, x, D(M_LOG2E))), half = v_trunc(F64, v_mul(F64, n, D(0.5)));
    const Vec r = v_sub(F64, v_sub(F64, x, v_mul(F64, n, D(LN2_HIGH_F64))), v_mul(F64, n, D(LN2_LOW_F64)));
    const Vec square = v_mul(F64, r, r);
    const Vec even = HORNER(F64, 0, square, 1. / 2, 1. / 24, 1. / 720, 1. / 40320, 1. / 3628800, 1. / 479001600);
    const Vec odd = HORNER(F64, 0, square, 1. / 6, 1. / 120, 1. / 5040, 1. / 362880, 1. / 39916800, 1. / 6227020800);
    const Vec fraction = v_add(F64, r, v_mul(F64, square, v_add(F64, even, v_mul(F64, r, odd))));
    const Vec first = power_of_two_f64(half), second = power_of_two_f64(v_sub(F64, n, half));
    if (less == 0) return v_mul(F64, v_mul(F64, v_add(F64, fraction, D(1)), first), second);
    const Vec factor = v_mul(F64, first, second);
    return v_add(F64, v_mul(F64, fraction, factor), v_sub(F64, factor, D(1)));
}

/* x = 2^n * (1 + f), and log(1 + f) = 2 atanh(s). */
static __attribute__((noinline, unused)) Vec log_f64(Vec x) {
    const Vec is_subnormal = v_less(F64, x, D(0x1p-1022));
    const Vec normal = v_select(F64, is_subnormal, v_mul(F64, x, D(0x1p54)), x);
    const Vec biased = v_shift_right(U64, v_add(U64, normal, v_sub(U64, D(1), D(M_SQRT1_2))), 52);
    const Vec exponent = v_sub(S64, biased, v_splat(S64, 1023));
    const Vec n = v_sub(F64, v_s64_to_f64(exponent), v_and(is_subnormal, D(54)));
    const Vec f = v_sub(F64, v_sub(U64, normal, v_shift_left(U64, exponent, 52)), D(1));
    const Vec s = v_div(F64, f, v_add(F64, f, D(2))), z = v_mul(F64, s, s), square = v_mul(F64, z, z);
    const Vec rest = v_add(F64, v_mul(F64, z, HORNER(F64, 0, square, 2. / 3, 2. / 7, 2. / 11, 2. / 15, 2. / 19)),
                           v_mul(F64, square, HORNER(F64, 0, square, 2. / 5, 2. / 9, 2. / 13, 2. / 17, 2. / 21)));
    const Vec small = v_sub(F64, v_mul(F64, n, D(LN2_LOW_F64)), v_mul(F64, s, v_sub(F64, f, rest)));
    return with_log_limits(F64, x, v_add(F64, v_mul(F64, n, D(LN2_HIGH_F64)), v_add(F64, f, small)));
}

/* For x from 0 to 1. What 1 + x loses to rounding is put back. */
INLINE Vec log1p_f64(Vec x) {
    const Vec sum = v_add(F64, x, D(1));
    return v_add(F64, log_f64(sum), v_div(F64, v_sub(F64, x, v_sub(F64, sum, D(1))), sum));
}

INLINE Vec tanh_f64(Vec x) {
    const Vec e = exp_f64(v_or(v_add(F64, x, x), D(-0.0)), 1);
    return v_or(v_abs(F64, v_div(F64, e, v_add(F64, e, D(2)))), v_and(x, D(-0.0)));
}

/* max(x, 0) - |x| * tail(|x|). The tail's exponent is taken of a square that is exact, and then corrected. */
static __attribute__((noinline, unused)) Vec gelu_f64(Vec x) {
    const Vec t = v_min(F64, D(39), v_abs(F64, x)), z = v_mul(F64, t, D(M_SQRT1_2));
    const Vec u = v_div(F64, v_sub(F64, z, D(4)), v_add(F64, z, D(4))), square = v_mul(F64, u, u);
    const Vec even = HORNER(
        F64, 0, square, 1.2329951186255526, 0.015379652102620128, -0.10103906603634416, -0.06633036581132898,
        -0.016197734065274087, -0.0007577732759382878, 0.00015062188518901452, -1.1223676638186759e-05,
        2.993909764144427e-07, 6.450159755485098e-08, -8.310113330513154e-09, -1.9087687076300995e-09);
    const Vec odd = HORNER(
        F64, 0, square, -0.1396211168405624, 0.06809705425469867, 0.09373283499781487, 0.0371675155496618,
        0.005031969844282023, -0.00019925586234166595, -2.4402343636048336e-05, 5.716894941223174e-06,
        -8.348870433802805e-07, 1.1594016279192832e-07, -1.4126448060590014e-08);
    const Vec scaled = v_div(F64, v_mul(F64, t, v_add(F64, even, v_mul(F64, u, odd))), v_add(F64, D(2), v_mul(F64, z, D(4))));
    const Vec high = v_and(t, v_splat(U64, -((int64_t)1 << 27)));
    const Vec rest = v_mul(F64, v_mul(F64, v_sub(F64, high, t), D(0.5)), v_add(F64, high, t));
    const Vec corrected = v_add(F64, scaled, v_mul(F64, scaled, HORNER(F64, 0, rest, 0, 1, 1. / 2, 1. / 6)));
    const Vec tail = v_mul(F64, corrected, exp_f64(v_mul(F64, v_mul(F64, high, high), D(-0.5)), 0));
    return v_sub(F64, v_max(F64, v_zero(), x), tail);
}

/* Pi is in five parts. The first four have 26 bits, so their products are exact below the limit. */
static __attribute__((noinline, unused)) Vec sine_f64(Vec x, int is_cosine) {
    static const double pi[] = {0x1.921fb5p+1, 0x1.110b46p-25, 0x1.1a6263p-53, 0x1.8a2e03p-80, 0x1.c1cd129024e09p-106};
    const Vec size = v_abs(F64, x), phase = D(0.5 * is_cosine), is_far = v_less(F64, D(1e8), size);
    const Vec shifted = v_add(F64, v_add(F64, v_mul(F64, size, D(M_1_PI)), phase), D(F64_INTEGER_SHIFT));
    const Vec half_turns = v_sub(F64, v_sub(F64, shifted, D(F64_INTEGER_SHIFT)), phase);
    Vec r = size;
    UNROLLED for (int i = 0; i < 5; i++) r = v_sub(F64, r, v_mul(F64, half_turns, D(pi[i])));
    const Vec square = v_mul(F64, r, r), fourth = v_mul(F64, square, square);
    const Vec falling = HORNER(F64, 0, fourth, 1. / 6, 1. / 5040, 1. / 39916800, 1. / 1307674368000, 1 / 121645100408832e3);
    const Vec rising = HORNER(F64, 0, fourth, 1. / 120, 1. / 362880, 1. / 6227020800, 1. / 355687428096000, 1 / 5109094217170944e4);
    const Vec series = v_add(F64, r, v_mul(F64, v_mul(F64, r, square), v_sub(F64, v_mul(F64, square, rising), falling)));
    const Vec sign = v_xor(v_shift_left(U64, shifted, 63), is_cosine ? v_zero() : v_xor(x, size));
    const Vec near = v_xor(v_clamp(F64, series, D(-1), D(1)), sign);
    return v_any(is_far) ? v_select(F64, is_far, each_double(is_cosine ? cos : sin, x), near) : near;
}

#undef D
