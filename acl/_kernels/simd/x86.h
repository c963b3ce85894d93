/* What SSE4.1, AVX2 and AVX-512 share: instructions that differ only in width. */
#pragma once

#include "simd/emulated.h"

#if VEC_BYTES == 64
#include <immintrin.h>
#define MM(name) _mm512_##name
#define ROUND(type) _mm512_roundscale_##type
#define FIRST_BLOCK(a) _mm512_castsi512_si128((__m512i)(a))
typedef __m512i Ints;
typedef __m512 Floats;
typedef __m512d Doubles;
#elif VEC_BYTES == 32
#ifdef __clang__
#include <immintrin.h>
#else
/* GCC takes a third of a second to read all of immintrin.h, and gives out its parts only to one who has its guard. */
#include <smmintrin.h>
#define _IMMINTRIN_H_INCLUDED
#include <avxintrin.h>
#include <avx2intrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#undef _IMMINTRIN_H_INCLUDED
#endif
#define MM(name) _mm256_##name
#define ROUND(type) _mm256_round_##type
#define FIRST_BLOCK(a) _mm256_castsi256_si128((__m256i)(a))
typedef __m256i Ints;
typedef __m256 Floats;
typedef __m256d Doubles;
#else
#include <smmintrin.h>
#define MM(name) _mm_##name
#define ROUND(type) _mm_round_##type
#define FIRST_BLOCK(a) ((__m128i)(a))
typedef __m128i Ints;
typedef __m128 Floats;
typedef __m128d Doubles;
#endif

#define INTS(name, a, b) ((Vec)MM(name)((Ints)(a), (Ints)(b)))
#define FLOATS(name, a, b) \
    (lane == F32 ? (Vec)MM(name##_ps)((Floats)(a), (Floats)(b)) : (Vec)MM(name##_pd)((Doubles)(a), (Doubles)(b)))

#define EXTREME(name) \
    VERB Vec v_##name(Lane lane, Vec a, Vec b) { \
        switch (lane) { \
        case U8: return INTS(name##_epu8, a, b); \
        case S8: return INTS(name##_epi8, a, b); \
        case U16: return INTS(name##_epu16, a, b); \
        case S16: return INTS(name##_epi16, a, b); \
        case U32: return INTS(name##_epu32, a, b); \
        case S32: return INTS(name##_epi32, a, b); \
        case U64: case S64: return emulated_##name(lane, a, b); \
        default: return FLOATS(name, a, b); \
        } \
    }
EXTREME(min)
EXTREME(max)
#undef EXTREME

#define SATURATING(name) \
    VERB Vec v_##name##_sat(Lane lane, Vec a, Vec b) { \
        switch (lane) { \
        case U8: return INTS(name##s_epu8, a, b); \
        case S8: return INTS(name##s_epi8, a, b); \
        case U16: return INTS(name##s_epu16, a, b); \
        case S16: return INTS(name##s_epi16, a, b); \
        default: return emulated_##name##_sat(lane, a, b); \
        } \
    }
SATURATING(add)
SATURATING(sub)
#undef SATURATING

VERB Vec v_abs(Lane lane, Vec a) {
    switch (lane) {
    case S8: return (Vec)MM(abs_epi8)((Ints)a);
    case S16: return (Vec)MM(abs_epi16)((Ints)a);
    case S32: return (Vec)MM(abs_epi32)((Ints)a);
    default: return emulated_abs(lane, a);
    }
}

VERB Vec v_average(Lane lane, Vec a, Vec b) { return lane == U8 ? INTS(avg_epu8, a, b) : INTS(avg_epu16, a, b); }
VERB Vec v_mul_high(Lane lane, Vec a, Vec b) { return lane == U16 ? INTS(mulhi_epu16, a, b) : INTS(mulhi_epi16, a, b); }
VERB Vec v_mul_q15(Vec a, Vec b) { return INTS(mulhrs_epi16, a, b); }
VERB Vec v_mul_even(Lane lane, Vec a, Vec b) { return lane == U32 ? INTS(mul_epu32, a, b) : INTS(mul_epi32, a, b); }
VERB Vec v_dot_pairs(Vec a, Vec b) { return INTS(madd_epi16, a, b); }
VERB Vec v_dot_byte_pairs(Vec a, Vec b) { return INTS(maddubs_epi16, a, b); }
VERB Vec v_sum_octets(Vec a) { return INTS(sad_epu8, a, v_zero()); }
VERB Vec v_round_to_s32(Vec a) { return (Vec)MM(cvtps_epi32)((Floats)a); }
VERB Vec v_sqrt(Lane lane, Vec a) { return lane == F32 ? (Vec)MM(sqrt_ps)((Floats)a) : (Vec)MM(sqrt_pd)((Doubles)a); }

#define ROUNDING(name, mode) \
    VERB Vec name(Lane lane, Vec a) { \
        return lane == F32 ? (Vec)ROUND(ps)((Floats)a, mode | _MM_FROUND_NO_EXC) \
                           : (Vec)ROUND(pd)((Doubles)a, mode | _MM_FROUND_NO_EXC); \
    }
ROUNDING(v_round, _MM_FROUND_TO_NEAREST_INT)
ROUNDING(v_floor, _MM_FROUND_TO_NEG_INF)
ROUNDING(v_ceil, _MM_FROUND_TO_POS_INF)
ROUNDING(v_trunc, _MM_FROUND_TO_ZERO)
#undef ROUNDING

VERB Vec v_fma(Lane lane, Vec a, Vec b, Vec c) {
#if !HAS_FMA
    return v_add(lane, v_mul(lane, a, b), c);
#else
    return lane == F32 ? (Vec)MM(fmadd_ps)((Floats)a, (Floats)b, (Floats)c)
                       : (Vec)MM(fmadd_pd)((Doubles)a, (Doubles)b, (Doubles)c);
#endif
}

#define ZIP(name, half) \
    VERB Vec name(Lane lane, Vec a, Vec b) { \
        switch (lane_bytes(lane)) { \
        case 1: return INTS(unpack##half##_epi8, a, b); \
        case 2: return INTS(unpack##half##_epi16, a, b); \
        case 4: return INTS(unpack##half##_epi32, a, b); \
        default: return INTS(unpack##half##_epi64, a, b); \
        } \
    }
ZIP(v_zip_low, lo)
ZIP(v_zip_high, hi)
#undef ZIP

VERB Vec v_pack(Lane to, Vec a, Vec b) {
    switch (to) {
    case U8: return INTS(packus_epi16, a, b);
    case S8: return INTS(packs_epi16, a, b);
    case U16: return INTS(packus_epi32, a, b);
    default: return INTS(packs_epi32, a, b);
    }
}

VERB Vec v_unzip_even(Lane lane, Vec a, Vec b) {
    if (lane_bytes(lane) == 8) return v_zip_low(U64, a, b);
    if (lane_bytes(lane) == 4) return (Vec)MM(shuffle_ps)((Floats)a, (Floats)b, 0x88);
    const Lane half = lane_unsigned(lane);
    const Vec low = v_splat(lane_wider(half), lane_highest(half));
    return v_pack(half, v_and(a, low), v_and(b, low));
}

VERB Vec v_unzip_odd(Lane lane, Vec a, Vec b) {
    if (lane_bytes(lane) == 8) return v_zip_high(U64, a, b);
    if (lane_bytes(lane) == 4) return (Vec)MM(shuffle_ps)((Floats)a, (Floats)b, 0xdd);
    const Lane half = lane_unsigned(lane), whole = lane_wider(half);
    return v_pack(half, v_shift_right(whole, a, 8 * lane_bytes(half)), v_shift_right(whole, b, 8 * lane_bytes(half)));
}

VERB Vec v_shuffle_bytes(Vec a, Vec indices) { return INTS(shuffle_epi8, a, indices); }

INLINE __m128i load_block(const void *from) { return _mm_loadu_si128((const __m128i *)from); }
VERB void store_block(void *to, __m128i block) { _mm_storeu_si128((__m128i *)to, block); }

INLINE __m128i load_block_first(const char *from, ptrdiff_t bytes) {
    if (bytes == 16) return load_block(from);
    if (bytes < 8) return _mm_cvtsi64_si128((int64_t)read_bytes(from, bytes));
    __m128i low = _mm_loadl_epi64((const __m128i *)from);
    return bytes == 8 ? low : _mm_insert_epi64(low, (int64_t)read_bytes(from + 8, bytes - 8), 1);
}

/* Integer widening, from the register half or quarter that the width's own header has picked. */
#define WIDENED_INTEGERS(lane, half) \
    switch (lane) { \
    case U8: return (Vec)MM(cvtepu8_epi16)(half); \
    case S8: return (Vec)MM(cvtepi8_epi16)(half); \
    case U16: return (Vec)MM(cvtepu16_epi32)(half); \
    case S16: return (Vec)MM(cvtepi16_epi32)(half); \
    case U32: return (Vec)MM(cvtepu32_epi64)(half); \
    default: return (Vec)MM(cvtepi32_epi64)(half); \
    }

VERB Vec widened_quarter(Lane lane, __m128i quarter) {
    return lane == U8 ? (Vec)MM(cvtepu8_epi32)(quarter) : (Vec)MM(cvtepi8_epi32)(quarter);
}

VERB Vec v_widen_quarter(Lane lane, Vec a) { return widened_quarter(lane, FIRST_BLOCK(a)); }
