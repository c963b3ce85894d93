/* The bytes beside a vector's own, taken from the vectors before and after it instead of from memory. */
#pragma once

#include "simd/simd.h"

/* The last block of a, and then all but the last of b. */
INLINE Vec blocks_before(Vec a, Vec b) {
#if VEC_BYTES == 64
    return (Vec)_mm512_alignr_epi64((Ints)b, (Ints)a, 6);
#elif VEC_BYTES == 32
    return (Vec)_mm256_permute2x128_si256((Ints)a, (Ints)b, 0x21);
#else
    return (void)b, a;
#endif
}

/* All but the first block of a, and then the first of b. */
INLINE Vec blocks_after(Vec a, Vec b) {
#if VEC_BYTES == 64
    return (Vec)_mm512_alignr_epi64((Ints)b, (Ints)a, 2);
#elif VEC_BYTES == 32
    return blocks_before(a, b);
#else
    return (void)a, b;
#endif
}

typedef struct {
    Vec order, from_second;
    ptrdiff_t bytes;
} ByteShift;

/* By 0 to 16 bytes. */
INLINE ByteShift shift_by(ptrdiff_t bytes) {
    const Vec places = v_and(v_indices(U8), v_splat(U8, 15)), count = v_splat(U8, bytes);
    return (ByteShift){v_add(U8, places, count), v_less(S8, places, count), bytes};
}

/* In each block, 16 consecutive bytes of a's block followed by b's. */
INLINE Vec shifted_bytes(Vec a, Vec b, ByteShift shift) {
#if IS_NEON
#define BY(n) if (shift.bytes == n) return (Vec)vextq_u8((uint8x16_t)a, (uint8x16_t)b, n);
#elif IS_X86
#define BY(n) if (shift.bytes == n) return (Vec)MM(alignr_epi8)((Ints)b, (Ints)a, n);
#else
#define BY(n)
#endif
    if (__builtin_constant_p(shift.bytes)) {
        BY(1) BY(2) BY(4) BY(12) BY(14) BY(15)
    }
#undef BY
#if IS_NEON
    return (Vec)vqtbl2q_u8((uint8x16x2_t){{(uint8x16_t)a, (uint8x16_t)b}}, (uint8x16_t)shift.order);
#else
    return v_shuffle_bytes(v_select(U8, shift.from_second, b, a), v_and(shift.order, v_splat(U8, 15)));
#endif
}
