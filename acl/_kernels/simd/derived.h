/* The verbs that are written once, in terms of the others. */
#pragma once

#include "simd/native.h"

INLINE void v_prefetch(const void *address) { __builtin_prefetch(address); }
INLINE int v_any(Vec mask) { return v_byte_bits(mask) != 0; }
INLINE int v_first_set(Lane lane, Vec mask) { return __builtin_ctzll(v_byte_bits(mask)) / lane_bytes(lane); }
VERB Vec v_clamp(Lane lane, Vec a, Vec low, Vec high) { return v_min(lane, high, v_max(lane, low, a)); }

/* On Zen, a float's broadcast is only a load, where an integer's takes a vector port too. The bits are the same. */
INLINE Vec v_broadcast(Lane lane, const void *from) {
    if (lane == F32 || (IS_X86 && lane_bytes(lane) == 4)) {
        float value;
        memcpy(&value, from, 4);
        return v_splat_f32(value);
    }
#define READ(type) ({ type bits_; memcpy(&bits_, from, sizeof bits_); bits_; })
    const int bytes = lane_bytes(lane);
    return v_splat(lane, bytes == 1 ? READ(int8_t) : bytes == 2 ? READ(int16_t) : bytes == 4 ? READ(int32_t) : READ(int64_t));
#undef READ
}

/* A lane of all ones is a NaN. */
VERB Vec with_nan_of(Lane lane, Vec a, Vec b, Vec result) {
    return lane_is_float(lane) && !MAX_KEEPS_NAN ? v_or(result, v_either_nan(lane, a, b)) : result;
}

VERB Vec v_minimum(Lane lane, Vec a, Vec b) { return with_nan_of(lane, a, b, v_min(lane, a, b)); }
VERB Vec v_maximum(Lane lane, Vec a, Vec b) { return with_nan_of(lane, a, b, v_max(lane, a, b)); }

VERB Vec v_indices(Lane lane) {
#define EIGHT(n) n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7
    static const uint8_t counting[64] = {EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24), EIGHT(32), EIGHT(40), EIGHT(48), EIGHT(56)};
#undef EIGHT
    const Vec bytes = v_load(counting);
    if (lane_bytes(lane) <= 2) return lane_bytes(lane) == 1 ? bytes : v_widen_low(U8, bytes);
    return lane_bytes(lane) == 4 ? v_widen_quarter(U8, bytes) : v_widen_low(U32, v_widen_quarter(U8, bytes));
}

VERB Vec v_first_lanes(Lane lane, ptrdiff_t count) {
    return v_less(S8, v_indices(U8), v_splat(S8, count * lane_bytes(lane)));
}

/* ---- Moves in memory order, across blocks ---- */

VERB Vec v_narrow(Lane to, Vec a, Vec b) {
    return lane_is_float(to) ? v_narrow_floats(to, a, b) : v_gather_halves(v_pack(to, a, b));
}

VERB Vec v_even(Lane lane, Vec a, Vec b) { return v_gather_halves(v_unzip_even(lane, a, b)); }
VERB Vec v_odd(Lane lane, Vec a, Vec b) { return v_gather_halves(v_unzip_odd(lane, a, b)); }
VERB Vec v_interleave_low(Lane lane, Vec a, Vec b) { return v_zip_low(lane, v_spread_halves(a), v_spread_halves(b)); }
VERB Vec v_interleave_high(Lane lane, Vec a, Vec b) { return v_zip_high(lane, v_spread_halves(a), v_spread_halves(b)); }

INLINE Vec v_fold(Lane lane, Vec a, Vec (*combine)(Lane, Vec, Vec)) {
    if (VEC_BLOCKS > 2) a = combine(lane, a, v_swap_blocks(a, 2));
    if (VEC_BLOCKS > 1) a = combine(lane, a, v_swap_blocks(a, 1));
    UNROLLED for (int bytes = lane_bytes(lane); bytes < BLOCK_BYTES; bytes *= 2)
        a = combine(lane, v_zip_low(lane, a, a), v_zip_high(lane, a, a));
    return a;
}

INLINE void v_transpose_blocks(Lane lane, Vec *rows) {
    const int count = BLOCK_BYTES / lane_bytes(lane);
    Vec zipped[BLOCK_BYTES];
    UNROLLED for (int round = 1; round < count; round *= 2) {
        UNROLLED for (int i = 0; i < count / 2; i++) {
            zipped[2 * i] = v_zip_low(lane, rows[i], rows[i + count / 2]);
            zipped[2 * i + 1] = v_zip_high(lane, rows[i], rows[i + count / 2]);
        }
        UNROLLED for (int i = 0; i < count; i++) rows[i] = zipped[i];
    }
}

INLINE int32_t v_first_s32(Vec a) { int32_t value; return memcpy(&value, &a, sizeof value), value; }
INLINE int64_t v_first_s64(Vec a) { int64_t value; return memcpy(&value, &a, sizeof value), value; }
INLINE float v_first_f32(Vec a) { float value; return memcpy(&value, &a, sizeof value), value; }
INLINE double v_first_f64(Vec a) { double value; return memcpy(&value, &a, sizeof value), value; }

#ifdef NATIVE_LOOKUP
INLINE const uint8_t *v_prepare_table(uint8_t *room, const uint8_t *table) { return (void)room, table; }
#else
/* Within each half of the table, a block is XORed with the one before it. */
INLINE const uint8_t *v_prepare_table(uint8_t *room, const uint8_t *table) {
    UNROLLED for (int at = 0; at < 256; at += BLOCK_BYTES) {
        const Vec before = at % 128 ? v_repeat_block(table + at - BLOCK_BYTES) : v_zero();
        v_store_first(room + at, v_xor(v_repeat_block(table + at), before), BLOCK_BYTES);
    }
    return room;
}

/* A negative place shuffles to 0, so the blocks up to an index's own add up to its entry. */
VERB Vec v_lookup(const uint8_t *prepared, Vec indices) {
    Vec lower = v_zero(), upper = v_zero(), place = v_and(indices, v_splat(U8, 127));
    UNROLLED for (int start = 0; start < 128; start += BLOCK_BYTES) {
        lower = v_xor(lower, v_shuffle_bytes(v_repeat_block(prepared + start), place));
        upper = v_xor(upper, v_shuffle_bytes(v_repeat_block(prepared + 128 + start), place));
        place = v_sub(U8, place, v_splat(U8, BLOCK_BYTES));
        __asm__("" : "+x"(lower), "+x"(upper), "+x"(place)); /* Or GCC shuffles everything first, and spills it. */
    }
    return v_select(U8, v_less(S8, indices, v_zero()), upper, lower);
}
#endif

/* ---- Loads and stores that change the lane type ---- */

/* Integers below 2^51 sit in the low bits of a float64 once this is added. */
#define F64_INTEGER_SHIFT 0x1.8p52

VERB Vec v_s64_to_f64(Vec a) {
    const Vec shift = v_splat_f64(F64_INTEGER_SHIFT);
    return v_sub(F64, v_add(S64, a, shift), shift);
}

VERB Vec v_round_to_s64(Vec a) {
    const Vec shift = v_splat_f64(F64_INTEGER_SHIFT);
    return v_sub(S64, v_add(F64, a, shift), shift);
}

/* From integers of its size. */
VERB Vec converted(Lane to, Vec a) { return to == F32 ? v_s32_to_f32(a) : to == F64 ? v_s64_to_f64(a) : a; }

VERB Vec converted_up(Lane to, Lane from, Vec a) {
    const int growth = lane_bytes(to) / lane_bytes(from);
    if (lane_is_float(from)) return growth == 2 ? v_widen_low(from, a) : v_widen_low(F32, v_widen_low(from, a));
    if (growth >= 4 && lane_bytes(from) == 1) a = v_widen_quarter(from, a);
    else if (growth >= 2) a = v_widen_low(from, a);
    if (lane_bytes(to) == 8 && growth >= 4) a = v_widen_low(S32, a);
    return converted(to, a);
}

#ifndef NATIVE_QUARTERING
VERB Vec quartered(Lane to, Vec a) { return a = v_narrow(S16, a, a), v_narrow(to, a, a); }
#endif

VERB Vec converted_down(Lane to, Lane from, Vec a) {
    if (lane_bytes(from) == 8) a = lane_is_float(from) ? v_narrow(F32, a, a) : v_even(U32, a, a);
    if (lane_bytes(to) == 4) return a;
    return lane_bytes(to) == 1 && lane_bytes(from) >= 4 ? quartered(to, a) : v_narrow(to, a, a);
}

INLINE Vec v_load_as(Lane to, Lane from, const void *source, ptrdiff_t count) {
    const ptrdiff_t bytes = count * lane_bytes(from);
#if VEC_BYTES > 16 /* GCC makes a load part of its widening only if no whole vector lies between them. */
    if (__builtin_constant_p(bytes) && count == v_lanes(to)) {
        if (lane_bytes(to) == 2 * lane_bytes(from)) {
            const Vec wide = widened(from, load_half(source));
            return lane_is_float(from) ? wide : converted(to, wide);
        }
        if (lane_bytes(to) == 4 && lane_bytes(from) == 1)
            return converted(to, widened_quarter(from, load_block_first(source, bytes)));
    }
#endif
    const Vec a = v_load_first(source, bytes);
    return to == from ? a : converted_up(to, from, a);
}

INLINE void v_store_as(Lane to, Lane from, void *target, Vec a, ptrdiff_t count) {
    v_store_first(target, lane_bytes(to) < lane_bytes(from) ? converted_down(to, from, a) : a, count * lane_bytes(to));
}
