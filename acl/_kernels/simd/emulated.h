/* Formulas for the lane types that an instruction set has no instruction for. */
#pragma once

#include "simd/operators.h"

VERB Vec emulated_select(Vec mask, Vec yes, Vec no) { return v_or(v_and(yes, mask), v_and_not(no, mask)); }
VERB Vec emulated_min(Lane lane, Vec a, Vec b) { return emulated_select(v_less(lane, a, b), a, b); }
VERB Vec emulated_max(Lane lane, Vec a, Vec b) { return emulated_select(v_less(lane, b, a), a, b); }

/* Where `overflow` is negative, the limit on the side of `a`; elsewhere `result`. */
VERB Vec saturated_toward(Lane lane, Vec a, Vec overflow, Vec result) {
    Vec limit = v_xor(v_less(lane, a, v_zero()), v_splat(lane, lane_highest(lane)));
    return emulated_select(v_less(lane, overflow, v_zero()), limit, result);
}

VERB Vec emulated_add_sat(Lane lane, Vec a, Vec b) {
    Vec sum = v_add(lane, a, b);
    if (lane_is_float(lane)) return sum;
    if (!lane_is_signed(lane)) return v_or(sum, v_less(lane, sum, a));
    return saturated_toward(lane, a, v_and_not(v_xor(a, sum), v_xor(a, b)), sum);
}

VERB Vec emulated_sub_sat(Lane lane, Vec a, Vec b) {
    Vec difference = v_sub(lane, a, b);
    if (lane_is_float(lane)) return difference;
    if (!lane_is_signed(lane)) return v_and_not(difference, v_less(lane, a, b));
    return saturated_toward(lane, a, v_and(v_xor(a, difference), v_xor(a, b)), difference);
}

VERB Vec emulated_abs(Lane lane, Vec a) {
    if (lane_is_float(lane)) return v_and(a, v_splat(lane, lane_highest(lane_signed(lane))));
    if (!lane_is_signed(lane)) return a;
    Vec negative = v_less(lane, a, v_zero());
    return v_sub(lane, v_xor(a, negative), negative);
}

/* `half` holds a float16 in the low bits of each 32-bit lane. */
VERB Vec emulated_f16_to_f32(Vec half) {
    const Vec rebias = v_splat(U32, 112 << 23), least_normal = v_splat(U32, 113 << 23);
    Vec magnitude = v_shift_left(U32, v_and(half, v_splat(U32, 0x7fff)), 13);
    Vec not_finite = v_less(S32, v_splat(S32, (31 << 23) - 1), magnitude);
    Vec normal = v_add(U32, v_add(U32, magnitude, rebias), v_and(not_finite, rebias));
    Vec subnormal = v_sub(F32, v_add(U32, magnitude, least_normal), least_normal);
    Vec sign = v_shift_left(U32, v_and(half, v_splat(U32, 0x8000)), 16);
    return v_or(emulated_select(v_less(S32, magnitude, v_splat(S32, 1 << 23)), subnormal, normal), sign);
}

/* The nearest float16, ties to even, in the low bits of each 32-bit lane. */
VERB Vec emulated_f32_to_f16(Vec a) {
    const Vec one_half = v_splat_f32(0.5f); /* Its last place is a float16 subnormal's, so adding it rounds. */
    Vec magnitude = emulated_abs(F32, a);
    Vec odd = v_and(v_shift_right(U32, magnitude, 13), v_splat(U32, 1));
    Vec normal = v_shift_right(U32, v_add(U32, v_add(U32, magnitude, odd), v_splat(S32, 0xfff - (112 << 23))), 13);
    Vec subnormal = v_sub(U32, v_add(F32, magnitude, one_half), one_half);
    Vec finite = emulated_select(v_less(S32, magnitude, v_splat(S32, 113 << 23)), subnormal, normal);
    Vec quiet = v_and_not(v_splat(U32, 0x200), v_equal(F32, a, a));
    Vec half = emulated_select(v_less(S32, magnitude, v_splat(S32, 143 << 23)), finite, v_or(v_splat(U32, 0x7c00), quiet));
    return v_or(half, v_shift_right(U32, v_xor(a, magnitude), 16));
}

/* For tiers without a gather: one load per lane. */
VERB Vec emulated_gather(const void *base, Vec offsets) {
    int32_t values[VEC_BYTES / 4];
    v_store(values, offsets);
    for (int i = 0; i < VEC_BYTES / 4; i++) memcpy(&values[i], (const char *)base + values[i], 4);
    return v_load(values);
}
