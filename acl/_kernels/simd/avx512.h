/* AVX-512 F, BW, DQ and VL: four blocks, and masks that suppress faults in a tail. */
#pragma once

#include "simd/x86.h"

VERB Vec joined(__m256i low, __m256i high) { return (Vec)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1); }

VERB Vec v_select(Lane lane, Vec mask, Vec yes, Vec no) {
    return (void)lane, (Vec)_mm512_ternarylogic_epi32((Ints)mask, (Ints)yes, (Ints)no, 0xca);
}

VERB Vec v_either_nan(Lane lane, Vec a, Vec b) {
    return lane == F32 ? (Vec)_mm512_movm_epi32(_mm512_cmp_ps_mask((Floats)a, (Floats)b, _CMP_UNORD_Q))
                       : (Vec)_mm512_movm_epi64(_mm512_cmp_pd_mask((Doubles)a, (Doubles)b, _CMP_UNORD_Q));
}

INLINE uint64_t v_byte_bits(Vec mask) { return _mm512_movepi8_mask((Ints)mask); }

INLINE __m256i load_half(const void *from) { return _mm256_loadu_si256((const __m256i *)from); }

VERB Vec widened(Lane lane, __m256i half) {
    if (lane == F16) return (Vec)_mm512_cvtph_ps(half);
    if (lane == F32) return (Vec)_mm512_cvtps_pd((__m256)half);
    WIDENED_INTEGERS(lane, half)
}

VERB Vec v_widen_low(Lane lane, Vec a) { return widened(lane, _mm512_castsi512_si256((Ints)a)); }
VERB Vec v_widen_high(Lane lane, Vec a) { return widened(lane, _mm512_extracti64x4_epi64((Ints)a, 1)); }

INLINE __m256i narrowed_floats(Lane to, Vec a) {
    return to == F16 ? _mm512_cvtps_ph((Floats)a, _MM_FROUND_TO_NEAREST_INT) : (__m256i)_mm512_cvtpd_ps((Doubles)a);
}

VERB Vec v_narrow_floats(Lane to, Vec a, Vec b) { return joined(narrowed_floats(to, a), narrowed_floats(to, b)); }

#define NATIVE_QUARTERING
VERB Vec quartered(Lane to, Vec a) {
    const __m128i bytes = to == S8 ? _mm512_cvtsepi32_epi8((Ints)a) : _mm512_cvtusepi32_epi8((Ints)v_max(S32, a, v_zero()));
    return (Vec)_mm512_castsi128_si512(bytes);
}

VERB Vec v_spread_halves(Vec a) { return (Vec)_mm512_permutexvar_epi64((Ints)(S64_lanes){0, 4, 1, 5, 2, 6, 3, 7}, (Ints)a); }
VERB Vec v_gather_halves(Vec a) { return (Vec)_mm512_permutexvar_epi64((Ints)(S64_lanes){0, 2, 4, 6, 1, 3, 5, 7}, (Ints)a); }

VERB Vec v_swap_blocks(Vec a, int distance) {
    return distance == 1 ? (Vec)_mm512_shuffle_i32x4((Ints)a, (Ints)a, 0xb1) : (Vec)_mm512_shuffle_i32x4((Ints)a, (Ints)a, 0x4e);
}

VERB Vec v_repeat_block(const void *from) { return (Vec)_mm512_broadcast_i32x4(load_block(from)); }

VERB Vec four_blocks(const char *first, const char *second, const char *third, const char *fourth) {
    Ints blocks = _mm512_inserti32x4(_mm512_castsi128_si512(load_block(first)), load_block(second), 1);
    return (Vec)_mm512_inserti32x4(_mm512_inserti32x4(blocks, load_block(third), 2), load_block(fourth), 3);
}

VERB Vec v_load_blocks(const void *from, ptrdiff_t stride) {
    const char *first = from;
    return four_blocks(first, first + stride, first + 2 * stride, first + 3 * stride);
}

VERB Vec v_load_blocks_at(const void *base, const int32_t *offsets) {
    const char *origin = base;
    return four_blocks(origin + offsets[0], origin + offsets[1], origin + offsets[2], origin + offsets[3]);
}

VERB void v_store_blocks(void *to, ptrdiff_t stride, Vec a) {
    store_block(to, FIRST_BLOCK(a));
    store_block((char *)to + stride, _mm512_extracti32x4_epi32((Ints)a, 1));
    store_block((char *)to + 2 * stride, _mm512_extracti32x4_epi32((Ints)a, 2));
    store_block((char *)to + 3 * stride, _mm512_extracti32x4_epi32((Ints)a, 3));
}

INLINE __mmask64 first_bytes(ptrdiff_t bytes) { return bytes >= 64 ? UINT64_MAX : (UINT64_C(1) << bytes) - 1; }

VERB Vec v_load_first(const void *from, ptrdiff_t bytes) {
    if (__builtin_constant_p(bytes)) {
        if (bytes == 64) return v_load(from);
        if (bytes == 32) return (Vec)_mm512_zextsi256_si512(load_half(from));
        if (bytes == 16) return (Vec)_mm512_zextsi128_si512(load_block(from));
    }
    return (Vec)_mm512_maskz_loadu_epi8(first_bytes(bytes), from);
}

VERB void v_store_first(void *to, Vec a, ptrdiff_t bytes) {
    const int known = __builtin_constant_p(bytes);
    if (known && bytes == 64) v_store(to, a);
    else if (known && bytes == 32) _mm256_storeu_si256((__m256i *)to, _mm512_castsi512_si256((Ints)a));
    else if (known && bytes == 16) store_block(to, FIRST_BLOCK(a));
    else _mm512_mask_storeu_epi8(to, first_bytes(bytes), (Ints)a);
}

VERB Vec v_gather(const void *base, Vec offsets) { return (Vec)_mm512_i32gather_epi32((Ints)offsets, base, 1); }

#define NATIVE_LOOKUP
/* Permutations pick words, so each byte fetches the pair of entries that holds its own. */
VERB Ints entry_pairs(const uint8_t *table, Ints pair, __mmask32 is_upper) {
    const Ints lower = _mm512_permutex2var_epi16((Ints)v_load(table), pair, (Ints)v_load(table + 64));
    const Ints upper = _mm512_permutex2var_epi16((Ints)v_load(table + 128), pair, (Ints)v_load(table + 192));
    return _mm512_mask_blend_epi16(is_upper, lower, upper);
}

VERB Vec v_lookup(const uint8_t *table, Vec indices) {
    const Ints x = (Ints)indices;
    const __mmask64 odd_bytes = 0xaaaaaaaaaaaaaaaa;
    const Ints even = entry_pairs(table, _mm512_srli_epi16(x, 1), _mm512_test_epi16_mask(x, _mm512_set1_epi16(128)));
    const Ints odd = entry_pairs(table, _mm512_srli_epi16(x, 9), _mm512_movepi16_mask(x));
    const Ints firsts = _mm512_mask_blend_epi8(odd_bytes, even, _mm512_slli_epi16(odd, 8));
    const Ints seconds = _mm512_mask_blend_epi8(odd_bytes, _mm512_srli_epi16(even, 8), odd);
    return (Vec)_mm512_mask_blend_epi8(_mm512_test_epi8_mask(x, _mm512_set1_epi8(1)), firsts, seconds);
}
