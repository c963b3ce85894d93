/* Arithmetic in half precision: halves.pxd says which verbs take F16 where a tier has it.
 * ACL_EMULATE_HALVES lets any vector tier test it, by computing in F32 and rounding each result. */
#pragma once

#include "simd/simd.h"

#if HAS_FP16 || (defined(ACL_EMULATE_HALVES) && !IS_SCALAR)
#define HAS_HALF_ARITHMETIC 1
#else
#define HAS_HALF_ARITHMETIC 0
#endif

/* For F16 or F32. */
INLINE Vec splat_float(Lane lane, float value) {
#if HAS_FP16
    if (lane == F16) return (Vec)vdupq_n_f16(value); /* The compiler can work this out for a constant. */
#endif
    const Vec floats = v_splat_f32(value);
    return lane == F16 ? v_narrow(F16, floats, floats) : floats;
}

#define HALVES_IN_BLOCK (BLOCK_BYTES / 2)

#if HAS_FP16

#define ON_HALVES(name, a, b) ((Vec)v##name##q_f16((float16x8_t)(a), (float16x8_t)(b)))

INLINE Vec fma_of_halves(Vec a, Vec b, Vec c) { return (Vec)vfmaq_f16((float16x8_t)c, (float16x8_t)a, (float16x8_t)b); }

/* One half or a block of them, for `fma_by_lane`. A broadcast would use a vector pipe. */
INLINE Vec load_factors(const char *source, int count) {
    if (count == HALVES_IN_BLOCK) return v_load(source);
    Vec factors;
    __asm__("ldr %h0, %1" : "=x"(factors) : "m"(*(const uint16_t *)source));
    return factors;
}

/* `a * factors[index] + c`, for a constant index. Given the intrinsic, GCC broadcasts a factor that is used twice. */
INLINE Vec fma_by_lane(Vec a, Vec factors, int index, Vec c) {
#define BY_LANE(n) if (index == n) __asm__("fmla %0.8h, %1.8h, %2.h[" #n "]" : "+w"(c) : "w"(a), "x"(factors));
    BY_LANE(0) BY_LANE(1) BY_LANE(2) BY_LANE(3) BY_LANE(4) BY_LANE(5) BY_LANE(6) BY_LANE(7)
#undef BY_LANE
    return c;
}

#elif HAS_HALF_ARITHMETIC

#define ON_WIDENED(verb, half, a, b) verb(F32, v_widen_##half(F16, a), v_widen_##half(F16, b))
#define ON_HALVES(name, a, b) v_narrow(F16, ON_WIDENED(v_##name, low, a, b), ON_WIDENED(v_##name, high, a, b))

INLINE Vec fma_of_halves(Vec a, Vec b, Vec c) {
    const Vec low = v_add(F32, ON_WIDENED(v_mul, low, a, b), v_widen_low(F16, c));
    return v_narrow(F16, low, v_add(F32, ON_WIDENED(v_mul, high, a, b), v_widen_high(F16, c)));
}

INLINE Vec load_factors(const char *source, int count) { return v_load_first(source, 2 * count); }

/* Inlined, it would make the tiles slow to build. */
static __attribute__((noinline, unused)) Vec fma_by_lane(Vec a, Vec factors, int index, Vec c) {
    return fma_of_halves(a, v_broadcast(U16, (const char *)&factors + 2 * index), c);
}

#endif

#if HAS_HALF_ARITHMETIC

#define WITH_HALVES(name) \
    INLINE Vec name##_with_halves(Lane lane, Vec a, Vec b) { \
        return lane == F16 ? ON_HALVES(name, a, b) : v_##name(lane, a, b); \
    }
WITH_HALVES(add) WITH_HALVES(sub) WITH_HALVES(mul) WITH_HALVES(div) WITH_HALVES(min) WITH_HALVES(max)
#undef WITH_HALVES

INLINE Vec fma_with_halves(Lane lane, Vec a, Vec b, Vec c) {
    return lane == F16 ? fma_of_halves(a, b, c) : v_fma(lane, a, b, c);
}

#undef v_add
#undef v_sub
#undef v_mul
#undef v_div
#undef v_min
#undef v_max
#undef v_fma
#undef v_clamp
#define v_add add_with_halves
#define v_sub sub_with_halves
#define v_mul mul_with_halves
#define v_div div_with_halves
#define v_min min_with_halves
#define v_max max_with_halves
#define v_fma fma_with_halves
#define v_clamp(lane, a, low, high) v_min(lane, high, v_max(lane, low, a))

#endif
