/* NEON on AArch64 (Armv8.0): one block. */
#pragma once

#include <arm_neon.h>

#define NATIVE_INTERLEAVING
#define NATIVE_LOOKUP

#include "simd/emulated.h"
#include "simd/one_block.h"

/* GCC takes a memcpy of 16 bytes for a 128-bit integer, which it moves through general registers or the stack. */
INLINE void store_vector(void *to, Vec a) { vst1q_u8(to, (uint8x16_t)a); }
#define v_store store_vector

#define PAIR(name, suffix, type) return (Vec)name##_##suffix((type)a, (type)b)
#define UP_TO_32_BITS(name) \
    case U8: PAIR(name, u8, uint8x16_t); \
    case S8: PAIR(name, s8, int8x16_t); \
    case U16: PAIR(name, u16, uint16x8_t); \
    case S16: PAIR(name, s16, int16x8_t); \
    case U32: PAIR(name, u32, uint32x4_t); \
    case S32: PAIR(name, s32, int32x4_t);

#define EXTREME(name) \
    VERB Vec v_##name(Lane lane, Vec a, Vec b) { \
        switch (lane) { \
        UP_TO_32_BITS(v##name##q) \
        case F32: PAIR(v##name##q, f32, float32x4_t); \
        case F64: PAIR(v##name##q, f64, float64x2_t); \
        default: return emulated_##name(lane, a, b); \
        } \
    }
EXTREME(min)
EXTREME(max)
#undef EXTREME

#define SATURATING(name) \
    VERB Vec v_##name##_sat(Lane lane, Vec a, Vec b) { \
        switch (lane) { \
        UP_TO_32_BITS(vq##name##q) \
        case U64: PAIR(vq##name##q, u64, uint64x2_t); \
        case S64: PAIR(vq##name##q, s64, int64x2_t); \
        default: return v_##name(lane, a, b); \
        } \
    }
SATURATING(add)
SATURATING(sub)
#undef SATURATING

#define PERMUTATION(verb, name) \
    VERB Vec verb(Lane lane, Vec a, Vec b) { \
        switch (lane_bytes(lane)) { \
        case 1: PAIR(name, u8, uint8x16_t); \
        case 2: PAIR(name, u16, uint16x8_t); \
        case 4: PAIR(name, u32, uint32x4_t); \
        default: PAIR(name, u64, uint64x2_t); \
        } \
    }
PERMUTATION(v_zip_low, vzip1q)
PERMUTATION(v_zip_high, vzip2q)
PERMUTATION(v_unzip_even, vuzp1q)
PERMUTATION(v_unzip_odd, vuzp2q)
#undef PERMUTATION

#define FLOAT_FUNCTION(verb, name) \
    VERB Vec verb(Lane lane, Vec a) { \
        return lane == F32 ? (Vec)name##_f32((float32x4_t)a) : (Vec)name##_f64((float64x2_t)a); \
    }
FLOAT_FUNCTION(v_sqrt, vsqrtq)
FLOAT_FUNCTION(v_round, vrndnq)
FLOAT_FUNCTION(v_floor, vrndmq)
FLOAT_FUNCTION(v_ceil, vrndpq)
FLOAT_FUNCTION(v_trunc, vrndq)
#undef FLOAT_FUNCTION

VERB Vec v_select(Lane lane, Vec mask, Vec yes, Vec no) {
    return (void)lane, (Vec)vbslq_u8((uint8x16_t)mask, (uint8x16_t)yes, (uint8x16_t)no);
}

VERB Vec v_either_nan(Lane lane, Vec a, Vec b) {
    Vec larger = v_max(lane, a, b);
    return v_not(v_equal(lane, larger, larger));
}

VERB Vec v_abs(Lane lane, Vec a) {
    switch (lane) {
    case S8: return (Vec)vabsq_s8((int8x16_t)a);
    case S16: return (Vec)vabsq_s16((int16x8_t)a);
    case S32: return (Vec)vabsq_s32((int32x4_t)a);
    case F32: return (Vec)vabsq_f32((float32x4_t)a);
    default: return emulated_abs(lane, a);
    }
}

VERB Vec v_average(Lane lane, Vec a, Vec b) {
    if (lane == U8) PAIR(vrhaddq, u8, uint8x16_t);
    PAIR(vrhaddq, u16, uint16x8_t);
}

/* The 32-bit products of the low, and of the high, four 16-bit lanes. */
VERB Vec low_products(Lane lane, Vec a, Vec b) {
    if (lane == U16) return (Vec)vmull_u16(vget_low_u16((uint16x8_t)a), vget_low_u16((uint16x8_t)b));
    return (Vec)vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
}

VERB Vec high_products(Lane lane, Vec a, Vec b) {
    if (lane == U16) PAIR(vmull_high, u16, uint16x8_t);
    PAIR(vmull_high, s16, int16x8_t);
}

VERB Vec v_mul_high(Lane lane, Vec a, Vec b) {
    return v_unzip_odd(U16, low_products(lane, a, b), high_products(lane, a, b));
}

VERB Vec v_mul_q15(Vec a, Vec b) { PAIR(vqrdmulhq, s16, int16x8_t); }

VERB Vec v_mul_even(Lane lane, Vec a, Vec b) {
    if (lane == U32) return (Vec)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
    return (Vec)vmull_s32(vmovn_s64((int64x2_t)a), vmovn_s64((int64x2_t)b));
}

VERB Vec v_dot_pairs(Vec a, Vec b) {
    return (Vec)vpaddq_s32((int32x4_t)low_products(S16, a, b), (int32x4_t)high_products(S16, a, b));
}

VERB Vec v_dot_byte_pairs(Vec a, Vec b) {
    Vec even = v_mul(S16, v_and(a, v_splat(U16, 0xff)), v_shift_right(S16, v_shift_left(S16, b, 8), 8));
    return (Vec)vmlaq_s16((int16x8_t)even, (int16x8_t)v_shift_right(U16, a, 8), (int16x8_t)v_shift_right(S16, b, 8));
}

VERB Vec v_sum_octets(Vec a) { return (Vec)vpaddlq_u32(vpaddlq_u16(vpaddlq_u8((uint8x16_t)a))); }
VERB Vec v_round_to_s32(Vec a) { return (Vec)vcvtnq_s32_f32((float32x4_t)a); }

VERB Vec v_fma(Lane lane, Vec a, Vec b, Vec c) {
    return lane == F32 ? (Vec)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b)
                       : (Vec)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
}

VERB Vec v_widen_low(Lane lane, Vec a) {
    switch (lane) {
    case U8: return (Vec)vmovl_u8(vget_low_u8((uint8x16_t)a));
    case S8: return (Vec)vmovl_s8(vget_low_s8((int8x16_t)a));
    case U16: return (Vec)vmovl_u16(vget_low_u16((uint16x8_t)a));
    case S16: return (Vec)vmovl_s16(vget_low_s16((int16x8_t)a));
    case U32: return (Vec)vmovl_u32(vget_low_u32((uint32x4_t)a));
    case S32: return (Vec)vmovl_s32(vget_low_s32((int32x4_t)a));
    case F16: return (Vec)vcvt_f32_f16(vget_low_f16((float16x8_t)a));
    default: return (Vec)vcvt_f64_f32(vget_low_f32((float32x4_t)a));
    }
}

VERB Vec v_widen_high(Lane lane, Vec a) {
    switch (lane) {
    case U8: return (Vec)vmovl_high_u8((uint8x16_t)a);
    case S8: return (Vec)vmovl_high_s8((int8x16_t)a);
    case U16: return (Vec)vmovl_high_u16((uint16x8_t)a);
    case S16: return (Vec)vmovl_high_s16((int16x8_t)a);
    case U32: return (Vec)vmovl_high_u32((uint32x4_t)a);
    case S32: return (Vec)vmovl_high_s32((int32x4_t)a);
    case F16: return (Vec)vcvt_high_f32_f16((float16x8_t)a);
    default: return (Vec)vcvt_high_f64_f32((float32x4_t)a);
    }
}

VERB Vec v_widen_quarter(Lane lane, Vec a) { return v_widen_low(lane_wider(lane), v_widen_low(lane, a)); }

VERB Vec v_pack(Lane to, Vec a, Vec b) {
    switch (to) {
    case U8: return (Vec)vqmovun_high_s16(vqmovun_s16((int16x8_t)a), (int16x8_t)b);
    case S8: return (Vec)vqmovn_high_s16(vqmovn_s16((int16x8_t)a), (int16x8_t)b);
    case U16: return (Vec)vqmovun_high_s32(vqmovun_s32((int32x4_t)a), (int32x4_t)b);
    default: return (Vec)vqmovn_high_s32(vqmovn_s32((int32x4_t)a), (int32x4_t)b);
    }
}

VERB Vec v_narrow_floats(Lane to, Vec a, Vec b) {
    if (to == F16) return (Vec)vcvt_high_f16_f32(vcvt_f16_f32((float32x4_t)a), (float32x4_t)b);
    return (Vec)vcvt_high_f32_f64(vcvt_f32_f64((float64x2_t)a), (float64x2_t)b);
}

VERB Vec v_shuffle_bytes(Vec a, Vec indices) { return (Vec)vqtbl1q_u8((uint8x16_t)a, (uint8x16_t)indices); }

INLINE uint64_t v_byte_bits(Vec mask) {
    const uint8x16_t bits = (uint8x16_t)v_and(mask, v_splat(U64, (int64_t)UINT64_C(0x8040201008040201)));
    return vaddvq_u16((uint16x8_t)vzip1q_u8(bits, vextq_u8(bits, bits, 8)));
}

VERB Vec v_load_first(const void *from, ptrdiff_t bytes) {
    if (bytes == 16) return v_load(from);
    if (bytes < 8) return (Vec)vcombine_u64(vcreate_u64(read_bytes(from, bytes)), vcreate_u64(0));
    return (Vec)vcombine_u8(vld1_u8(from), vcreate_u8(read_bytes((const char *)from + 8, bytes - 8)));
}

VERB Vec v_gather(const void *base, Vec offsets) { return emulated_gather(base, offsets); }

VERB Vec v_lookup(const uint8_t *table, Vec indices) {
    uint8x16_t found = vqtbl4q_u8(vld1q_u8_x4(table), (uint8x16_t)indices);
    for (int start = 64; start < 256; start += 64)
        found = vqtbx4q_u8(found, vld1q_u8_x4(table + start), (uint8x16_t)v_sub(U8, indices, v_splat(U8, start)));
    return (Vec)found;
}

#define LOAD_PLANES(count, suffix, type) \
    { \
        type##x##count##_t loaded = vld##count##q_##suffix(from); \
        for (int i = 0; i < count; i++) planes[i] = (Vec)loaded.val[i]; \
    }
#define STORE_PLANES(count, suffix, type) \
    { \
        type##x##count##_t stored; \
        for (int i = 0; i < count; i++) stored.val[i] = (type##_t)planes[i]; \
        vst##count##q_##suffix(to, stored); \
    }
#define BY_SIZE(ACCESS, count) \
    { \
        if (lane_bytes(lane) == 1) ACCESS(count, u8, uint8x16) \
        else if (lane_bytes(lane) == 2) ACCESS(count, u16, uint16x8) \
        else ACCESS(count, u32, uint32x4) \
    }
#define BY_COUNT(ACCESS) \
    if (count == 2) BY_SIZE(ACCESS, 2) else if (count == 3) BY_SIZE(ACCESS, 3) else BY_SIZE(ACCESS, 4)

INLINE void v_load_interleaved(Lane lane, int count, const void *from, Vec *planes) { BY_COUNT(LOAD_PLANES) }
INLINE void v_store_interleaved(Lane lane, int count, void *to, const Vec *planes) { BY_COUNT(STORE_PLANES) }
