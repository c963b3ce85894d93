/* AVX2 with FMA and F16C: two blocks. Its masked loads may fault on AMD, so tails are read in pieces. */
#pragma once

#include "simd/x86.h"

INLINE __m128i second_block(Vec a) { return _mm256_extracti128_si256((Ints)a, 1); }
VERB Vec joined(__m128i low, __m128i high) { return (Vec)_mm256_set_m128i(high, low); }

VERB Vec v_select(Lane lane, Vec mask, Vec yes, Vec no) {
    if (lane_bytes(lane) >= 4) return (Vec)_mm256_blendv_ps((Floats)no, (Floats)yes, (Floats)mask);
    return (Vec)_mm256_blendv_epi8((Ints)no, (Ints)yes, (Ints)mask);
}

VERB Vec v_either_nan(Lane lane, Vec a, Vec b) {
    return lane == F32 ? (Vec)_mm256_cmp_ps((Floats)a, (Floats)b, _CMP_UNORD_Q)
                       : (Vec)_mm256_cmp_pd((Doubles)a, (Doubles)b, _CMP_UNORD_Q);
}

INLINE uint64_t v_byte_bits(Vec mask) { return (uint32_t)_mm256_movemask_epi8((Ints)mask); }

INLINE __m128i load_half(const void *from) { return load_block(from); }

VERB Vec widened(Lane lane, __m128i half) {
    if (lane == F16) return (Vec)_mm256_cvtph_ps(half);
    if (lane == F32) return (Vec)_mm256_cvtps_pd((__m128)half);
    WIDENED_INTEGERS(lane, half)
}

VERB Vec v_widen_low(Lane lane, Vec a) { return widened(lane, FIRST_BLOCK(a)); }
VERB Vec v_widen_high(Lane lane, Vec a) { return widened(lane, second_block(a)); }

INLINE __m128i narrowed_floats(Lane to, Vec a) {
    return to == F16 ? _mm256_cvtps_ph((Floats)a, _MM_FROUND_TO_NEAREST_INT) : (__m128i)_mm256_cvtpd_ps((Doubles)a);
}

VERB Vec v_narrow_floats(Lane to, Vec a, Vec b) { return joined(narrowed_floats(to, a), narrowed_floats(to, b)); }

VERB Vec v_spread_halves(Vec a) { return (Vec)_mm256_permute4x64_epi64((Ints)a, 0xd8); }
VERB Vec v_gather_halves(Vec a) { return v_spread_halves(a); }
VERB Vec v_swap_blocks(Vec a, int distance) { return (void)distance, (Vec)_mm256_permute4x64_epi64((Ints)a, 0x4e); }
VERB Vec v_repeat_block(const void *from) { return (Vec)_mm256_broadcastsi128_si256(load_block(from)); }

VERB Vec v_load_blocks(const void *from, ptrdiff_t stride) {
    return joined(load_block(from), load_block((const char *)from + stride));
}

VERB Vec v_load_blocks_at(const void *base, const int32_t *offsets) {
    return joined(load_block((const char *)base + offsets[0]), load_block((const char *)base + offsets[1]));
}

VERB void v_store_blocks(void *to, ptrdiff_t stride, Vec a) {
    store_block(to, FIRST_BLOCK(a));
    store_block((char *)to + stride, second_block(a));
}

VERB Vec v_load_first(const void *from, ptrdiff_t bytes) {
    if (__builtin_constant_p(bytes) && bytes == 32) return v_load(from);
    if (bytes <= 16) return (Vec)_mm256_zextsi128_si256(load_block_first(from, bytes));
    return joined(load_block(from), load_block_first((const char *)from + 16, bytes - 16));
}

VERB void v_store_first(void *to, Vec a, ptrdiff_t bytes) {
    if (!__builtin_constant_p(bytes)) {
        copy_short(to, (const char *)&a, bytes);
    } else if (bytes <= 16) {
        const __m128i block = FIRST_BLOCK(a);
        memcpy(to, &block, bytes);
    } else {
        memcpy(to, &a, bytes);
    }
}

VERB Vec v_gather(const void *base, Vec offsets) { return (Vec)_mm256_i32gather_epi32(base, (Ints)offsets, 1); }
