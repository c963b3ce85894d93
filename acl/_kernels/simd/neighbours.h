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

/* The instructions take only a literal. */
#if IS_X86
#define BYTES_FROM(start) (Vec) MM(alignr_epi8)((Ints)b, (Ints)a, start)
#elif IS_NEON
#define BYTES_FROM(start) (Vec) vextq_u8((uint8x16_t)a, (uint8x16_t)b, start)
#else
#define BYTES_FROM(start) ({ const Vec pair_[2] = {a, b}; v_load((const char *)pair_ + start); })
#endif

/* In each block, the 16 bytes from `start` on of a's block followed by b's. `start` is 1, 2, 4 or 8 from either end. */
INLINE Vec bytes_from(Vec a, Vec b, int start) {
    switch (start) {
    case 1: return BYTES_FROM(1);
    case 2: return BYTES_FROM(2);
    case 4: return BYTES_FROM(4);
    case 8: return BYTES_FROM(8);
    case 12: return BYTES_FROM(12);
    case 14: return BYTES_FROM(14);
    case 15: return BYTES_FROM(15);
    default: __builtin_trap();
    }
}

#undef BYTES_FROM

/* The vector that starts `size` bytes (1, 2, 4 or 8) after `current`, in a row of vectors. */
INLINE Vec moved_on(Vec current, Vec next, int size) {
#if VEC_BYTES == 64
    if (size == 4) return (Vec)_mm512_alignr_epi32((Ints)next, (Ints)current, 1);
#endif
    return bytes_from(current, blocks_after(current, next), size);
}

/* The one that starts so far before it. */
INLINE Vec moved_back(Vec previous, Vec current, int size) {
#if VEC_BYTES == 64
    if (size == 4) return (Vec)_mm512_alignr_epi32((Ints)current, (Ints)previous, 15);
#endif
    return bytes_from(blocks_before(previous, current), current, BLOCK_BYTES - size);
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

/* As `bytes_from`, for any shift. */
INLINE Vec shifted_bytes(Vec a, Vec b, ByteShift shift) {
    const ptrdiff_t from_end = shift.bytes < 8 ? shift.bytes : BLOCK_BYTES - shift.bytes;
    if (__builtin_constant_p(from_end) && __builtin_popcount(from_end) == 1) return bytes_from(a, b, shift.bytes);
#if IS_NEON
    return (Vec)vqtbl2q_u8((uint8x16x2_t){{(uint8x16_t)a, (uint8x16_t)b}}, (uint8x16_t)shift.order);
#else
    return v_shuffle_bytes(v_select(U8, shift.from_second, b, a), v_and(shift.order, v_splat(U8, 15)));
#endif
}
