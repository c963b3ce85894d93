/* Stands in for the compiler's header, so that a CPU with only AVX2 can test the AVX-512 tiers. SIMDe has most of their
 * instructions. Those below it lacks or gets wrong. */
#pragma once

#include_next <immintrin.h>

#ifdef ACL_CPU_AVX512F
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_INLINE
#include <simde/x86/avx512.h>
#include <string.h>

#define EMULATED static __attribute__((noinline, unused))

typedef union {
    __m512i whole;
    __m512 floats;
    __m512d doubles;
    __m256i halves[2];
    __m256 float_halves[2];
    __m256d double_halves[2];
    __m128i blocks[4];
    __m128 float_blocks[4];
    int32_t words[16];
    uint8_t bytes[64];
} Emulated;

EMULATED Emulated emulated_load(uint64_t mask, const void *from) {
    Emulated result = {0};
    for (int i = 0; i < 64; i++) if (mask >> i & 1) result.bytes[i] = ((const uint8_t *)from)[i];
    return result;
}

EMULATED void emulated_store(void *to, uint64_t mask, Emulated a) {
    for (int i = 0; i < 64; i++) if (mask >> i & 1) ((uint8_t *)to)[i] = a.bytes[i];
}

/* Of each run of `span` bytes: those from `shift` on, of `low` followed by `high`. */
EMULATED __m512i emulated_align(__m512i high, __m512i low, int shift, int span) {
    const Emulated first = {low}, second = {high};
    Emulated result;
    for (int i = 0; i < 64; i++) {
        const int start = i - i % span, at = i % span + shift;
        result.bytes[i] = at < span ? first.bytes[start + at] : at < 2 * span ? second.bytes[start + at - span] : 0;
    }
    return result.whole;
}

EMULATED __m512i gathered_words(__m512i offsets, const void *base, int scale) {
    Emulated result = {offsets};
    for (int i = 0; i < 16; i++) memcpy(&result.words[i], (const char *)base + (ptrdiff_t)result.words[i] * scale, 4);
    return result.whole;
}

EMULATED __m256i emulated_halves(__m512 a) {
    const Emulated x = {.floats = a};
    return _mm256_set_m128i(_mm256_cvtps_ph(x.float_halves[1], 0), _mm256_cvtps_ph(x.float_halves[0], 0));
}

EMULATED __m256 emulated_singles(__m512d a) {
    const Emulated x = {.doubles = a};
    return _mm256_set_m128(_mm256_cvtpd_ps(x.double_halves[1]), _mm256_cvtpd_ps(x.double_halves[0]));
}

EMULATED __m512d emulated_doubles(__m256 a) {
    const Emulated x = {.float_halves = {a}};
    return (Emulated){.double_halves = {_mm256_cvtps_pd(x.float_blocks[0]), _mm256_cvtps_pd(x.float_blocks[1])}}.doubles;
}

EMULATED __m128i emulated_unsigned_bytes(__m512i a) {
    Emulated x = {a}, result = {0};
    for (int i = 0; i < 16; i++) result.bytes[i] = (uint32_t)x.words[i] > 255 ? 255 : x.words[i];
    return result.blocks[0];
}

#define WIDENING(name, Narrow, Wide, Source) \
    EMULATED __m512i emulated_##name(Source a) { \
        Narrow from[64 / sizeof(Wide)]; \
        Wide to[64 / sizeof(Wide)]; \
        Emulated result; \
        memcpy(from, &a, sizeof from); \
        for (size_t i = 0; i < 64 / sizeof(Wide); i++) to[i] = from[i]; \
        return memcpy(&result, to, 64), result.whole; \
    }
WIDENING(cvtepu8_epi16, uint8_t, int16_t, __m256i)
WIDENING(cvtepu8_epi32, uint8_t, int32_t, __m128i)
WIDENING(cvtepi8_epi32, int8_t, int32_t, __m128i)
WIDENING(cvtepu32_epi64, uint32_t, int64_t, __m256i)
WIDENING(cvtepi32_epi64, int32_t, int64_t, __m256i)

EMULATED __m512i emulated_high_products(__m512i a, __m512i b) {
    Emulated x = {a}, y = {b};
    for (int i = 0; i < 2; i++) x.halves[i] = _mm256_mulhi_epu16(x.halves[i], y.halves[i]);
    return x.whole;
}

/* As macros with arguments, they would split a vector literal at its commas. */
#undef _mm512_permutexvar_epi64
#define _mm512_permutexvar_epi64 simde_mm512_permutexvar_epi64
#undef _mm512_permutexvar_epi32
#define _mm512_permutexvar_epi32 simde_mm512_permutexvar_epi32
#undef _mm512_permutex2var_epi64
#define _mm512_permutex2var_epi64 simde_mm512_permutex2var_epi64
#undef _mm512_permutex2var_ps
#define _mm512_permutex2var_ps simde_mm512_permutex2var_ps

#undef _mm512_roundscale_ps
#undef _mm512_roundscale_pd
#define ROUNDED(field, half, round, a, mode) \
    ({ \
        const Emulated whole_ = {.field = (a)}; \
        (Emulated){.half = {round(whole_.half[0], mode), round(whole_.half[1], mode)}}.field; \
    })
#define _mm512_roundscale_ps(a, mode) ROUNDED(floats, float_halves, _mm256_round_ps, a, mode)
#define _mm512_roundscale_pd(a, mode) ROUNDED(doubles, double_halves, _mm256_round_pd, a, mode)

#undef _mm512_alignr_epi8
#undef _mm512_alignr_epi32
#undef _mm512_alignr_epi64
#undef _mm512_cvtps_ph
#undef _mm512_i32gather_epi32
#define _mm512_maskz_loadu_epi8(mask, from) emulated_load(mask, from).whole
#define _mm_maskz_loadu_epi8(mask, from) emulated_load((uint16_t)(mask), from).blocks[0]
#define _mm512_mask_storeu_epi8(to, mask, a) emulated_store(to, mask, (Emulated){a})
#define _mm256_mask_storeu_epi8(to, mask, a) emulated_store(to, (uint32_t)(mask), (Emulated){.halves = {a}})
#define _mm_mask_storeu_epi8(to, mask, a) emulated_store(to, (uint16_t)(mask), (Emulated){.blocks = {a}})
#define _mm512_alignr_epi8(high, low, count) emulated_align(high, low, count, 16)
#define _mm512_alignr_epi32(high, low, count) emulated_align(high, low, (count) % 16 * 4, 64)
#define _mm512_alignr_epi64(high, low, count) emulated_align(high, low, (count) % 8 * 8, 64)
#define _mm512_i32gather_epi32 gathered_words
#define _mm512_cvtps_ph(a, rounding) emulated_halves(a)
#define _mm512_cvtepu8_epi16 emulated_cvtepu8_epi16
#define _mm512_cvtepu8_epi32 emulated_cvtepu8_epi32
#define _mm512_cvtepi8_epi32 emulated_cvtepi8_epi32
#define _mm512_cvtepu32_epi64 emulated_cvtepu32_epi64
#define _mm512_cvtepi32_epi64 emulated_cvtepi32_epi64
#define _mm512_mulhi_epu16 emulated_high_products
#define _mm512_cvtpd_ps emulated_singles
#define _mm512_cvtps_pd emulated_doubles
#define _mm512_cvtusepi32_epi8 emulated_unsigned_bytes
#define _mm512_testn_epi32_mask(a, b) ((__mmask16)~_mm512_test_epi32_mask(a, b))
#define _mm512_zextsi128_si512(a) (Emulated){.blocks = {a}}.whole
#define _mm512_zextsi256_si512(a) (Emulated){.halves = {a}}.whole
#endif
