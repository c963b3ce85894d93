/* Plain C, one lane at a time: the fallback for any CPU, and the definition of what the other tiers do. */
#pragma once

#include <math.h>

#define NATIVE_LOOKUP

#include "simd/emulated.h"
#include "simd/one_block.h"

INLINE int64_t lane_at(Lane lane, const Vec *a, ptrdiff_t i) {
#define READ(L, type) case L: return (int64_t)a->L[i];
    switch (lane) {
    EACH_INTEGER_LANE(READ)
    default: return 0;
    }
#undef READ
}

INLINE void set_lane(Lane lane, Vec *a, ptrdiff_t i, int64_t value) {
    switch (lane_bytes(lane)) {
    case 1: a->U8[i] = (uint8_t)value; break;
    case 2: a->U16[i] = (uint16_t)value; break;
    case 4: a->U32[i] = (uint32_t)value; break;
    default: a->S64[i] = value;
    }
}

INLINE int64_t saturated(Lane lane, int64_t value) {
    return value < lane_lowest(lane) ? lane_lowest(lane) : value > lane_highest(lane) ? lane_highest(lane) : value;
}

/* A vector of integer lanes, from an expression in the index `i`. */
#define BUILD(lane, value) \
    ({ Vec built_ = {0}; for (ptrdiff_t i = 0; i < v_lanes(lane); i++) set_lane(lane, &built_, i, value); built_; })
#define A(index) lane_at(lane, &a, index)
#define B(index) lane_at(lane, &b, index)
#define WIDE(lane) (lane_is_float(lane) || lane_bytes(lane) == 8)

VERB Vec v_select(Lane lane, Vec mask, Vec yes, Vec no) { return (void)lane, emulated_select(mask, yes, no); }
VERB Vec v_either_nan(Lane lane, Vec a, Vec b) { return v_not(v_and(v_equal(lane, a, a), v_equal(lane, b, b))); }

VERB Vec v_min(Lane lane, Vec a, Vec b) { return WIDE(lane) ? emulated_min(lane, a, b) : BUILD(lane, A(i) < B(i) ? A(i) : B(i)); }
VERB Vec v_max(Lane lane, Vec a, Vec b) { return WIDE(lane) ? emulated_max(lane, a, b) : BUILD(lane, A(i) > B(i) ? A(i) : B(i)); }

VERB Vec v_add_sat(Lane lane, Vec a, Vec b) {
    return WIDE(lane) ? emulated_add_sat(lane, a, b) : BUILD(lane, saturated(lane, A(i) + B(i)));
}

VERB Vec v_sub_sat(Lane lane, Vec a, Vec b) {
    return WIDE(lane) ? emulated_sub_sat(lane, a, b) : BUILD(lane, saturated(lane, A(i) - B(i)));
}

VERB Vec v_abs(Lane lane, Vec a) { return emulated_abs(lane, a); }
VERB Vec v_average(Lane lane, Vec a, Vec b) { return BUILD(lane, (A(i) + B(i) + 1) >> 1); }
VERB Vec v_mul_high(Lane lane, Vec a, Vec b) { return BUILD(lane, A(i) * B(i) >> 16); }
VERB Vec v_mul_q15(Vec a, Vec b) { return EACH_INDEX(S16, (a.S16[i] * b.S16[i] + (1 << 14)) >> 15); }
VERB Vec v_mul_even(Lane lane, Vec a, Vec b) { return EACH_INDEX(U64, (uint64_t)A(2 * i) * (uint64_t)B(2 * i)); }

VERB Vec v_dot_pairs(Vec a, Vec b) {
    return EACH_INDEX(S32, (int64_t)a.S16[2 * i] * b.S16[2 * i] + a.S16[2 * i + 1] * b.S16[2 * i + 1]);
}

VERB Vec v_dot_byte_pairs(Vec a, Vec b) {
    return EACH_INDEX(S16, a.U8[2 * i] * b.S8[2 * i] + a.U8[2 * i + 1] * b.S8[2 * i + 1]);
}

VERB Vec v_sum_octets(Vec a) {
    Vec sums = {0};
    for (int i = 0; i < VEC_BYTES; i++) sums.U64[i / 8] += a.U8[i];
    return sums;
}

#define FLOAT_FUNCTION(verb, name) \
    VERB Vec verb(Lane lane, Vec a) { \
        return lane == F32 ? EACH_INDEX(F32, name##f(a.F32[i])) : EACH_INDEX(F64, name(a.F64[i])); \
    }
FLOAT_FUNCTION(v_sqrt, sqrt)
FLOAT_FUNCTION(v_round, rint)
FLOAT_FUNCTION(v_floor, floor)
FLOAT_FUNCTION(v_ceil, ceil)
FLOAT_FUNCTION(v_trunc, trunc)
#undef FLOAT_FUNCTION

VERB Vec v_round_to_s32(Vec a) { return EACH_INDEX(S32, fabsf(a.F32[i]) < 0x1p31f ? (int32_t)rintf(a.F32[i]) : INT32_MIN); }
INLINE Vec v_fma(Lane lane, Vec a, Vec b, Vec c) { return v_add(lane, v_mul(lane, a, b), c); }

VERB Vec widened(Lane lane, Vec a, ptrdiff_t first) {
    if (lane == F16) return emulated_f16_to_f32(EACH_INDEX(U32, a.U16[first + i]));
    if (lane == F32) return EACH_INDEX(F64, a.F32[first + i]);
    return BUILD(lane_wider(lane), A(first + i));
}

INLINE Vec v_widen_low(Lane lane, Vec a) { return widened(lane, a, 0); }
INLINE Vec v_widen_high(Lane lane, Vec a) { return widened(lane, a, v_lanes(lane) / 2); }
VERB Vec v_widen_quarter(Lane lane, Vec a) { return EACH_INDEX(S32, A(i)); }

VERB Vec v_pack(Lane to, Vec a, Vec b) {
    const Lane lane = lane_signed(lane_wider(to));
    return BUILD(to, saturated(to, i < v_lanes(lane) ? A(i) : B(i - v_lanes(lane))));
}

VERB Vec v_narrow_floats(Lane to, Vec a, Vec b) {
    if (to == F16) return v_pack(U16, emulated_f32_to_f16(a), emulated_f32_to_f16(b));
    return EACH_INDEX(F32, i < 2 ? a.F64[i] : b.F64[i - 2]);
}

VERB Vec zipped(Lane lane, Vec a, Vec b, ptrdiff_t first) { return BUILD(lane, i & 1 ? B(first + i / 2) : A(first + i / 2)); }

VERB Vec unzipped(Lane lane, Vec a, Vec b, ptrdiff_t first) {
    return BUILD(lane, 2 * i < v_lanes(lane) ? A(2 * i + first) : B(2 * i + first - v_lanes(lane)));
}

INLINE Vec v_zip_low(Lane lane, Vec a, Vec b) { return zipped(lane_unsigned(lane), a, b, 0); }
INLINE Vec v_zip_high(Lane lane, Vec a, Vec b) { return zipped(lane_unsigned(lane), a, b, v_lanes(lane) / 2); }
INLINE Vec v_unzip_even(Lane lane, Vec a, Vec b) { return unzipped(lane_unsigned(lane), a, b, 0); }
INLINE Vec v_unzip_odd(Lane lane, Vec a, Vec b) { return unzipped(lane_unsigned(lane), a, b, 1); }

VERB Vec v_shuffle_bytes(Vec a, Vec indices) { return EACH_INDEX(U8, indices.U8[i] < 16 ? a.U8[indices.U8[i]] : 0); }
VERB Vec v_lookup(const uint8_t *table, Vec indices) { return EACH_INDEX(U8, table[indices.U8[i]]); }
VERB Vec v_gather(const void *base, Vec offsets) { return emulated_gather(base, offsets); }

VERB uint64_t v_byte_bits(Vec mask) {
    uint64_t bits = 0;
    for (int i = 0; i < VEC_BYTES; i++) bits |= (uint64_t)(mask.U8[i] >> 7) << i;
    return bits;
}

INLINE Vec v_load_first(const void *from, ptrdiff_t bytes) {
    Vec a = {0};
    memcpy(&a, from, bytes);
    return a;
}

#undef A
#undef B
#undef BUILD
#undef WIDE
