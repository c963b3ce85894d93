/* How narrow weights are packed.
 *
 * A panel holds two vectors' worth of the result's columns, over the whole depth, so that it is read straight through.
 * A panel of floats is a 16-bit value of each column, for each step along the depth. A panel of codes is a row of blocks:
 *
 *     | a scale per column | a zero point per column, if any | 32 bits of codes per column | the next 32 bits | ...
 *
 * Those 32 bits are four 8-bit codes, or eight 4-bit ones: the first four in the bytes' low halves, the others in the high. */
#pragma once

#include "simd/simd.h"

typedef enum { AS_FLOAT32, AS_FLOAT16, AS_BFLOAT16 } Storage;
typedef enum { NO_ZERO_POINTS, BYTE_ZERO_POINTS, FLOAT_ZERO_POINTS } ZeroPoints;

enum { PANEL_COLUMNS = VEC_BYTES / 2, PAIR_BYTES = 2 * VEC_BYTES };

/* One row reads several distant panels at once, since the hardware fetches only so far ahead in each stream. The planner
 * says how many. Prefetches are evenly spread: each holds one of the first cache's miss buffers until its line comes, so
 * bursts stall the loads. */
enum { MOST_STREAMS = IS_SCALAR ? 1 : 4 };

typedef struct {
    ptrdiff_t columns, depth, panel_bytes;
    int bits;        /* 4 or 8 for codes, and 16 for floats. */
    Storage storage; /* Of the floats, or of the codes' scales. */
    ptrdiff_t blocks, block_size, block_bytes, zero_points_start, codes_start;
    ZeroPoints zero_points;
    int centre; /* The zero point, if there are none. */
} Panels;

/* Up to MOST_STREAMS panels, each prefetched so many bytes `ahead`. */
typedef struct {
    const char *first;
    ptrdiff_t apart, ahead;
    int count;
} Streams;

/* 32 bits for each column of a panel. */
typedef struct {
    Vec half[2];
} Pair;

/* bfloat16 keeps the second half's values in the top of each lane, so that each half takes one instruction. */
INLINE Pair load_floats(Storage storage, const char *source) {
    const Vec first = v_load(source);
    if (storage == AS_FLOAT32) return (Pair){{first, v_load(source + VEC_BYTES)}};
    if (storage == AS_BFLOAT16) return (Pair){{v_shift_left(U32, first, 16), v_and(first, v_splat(U32, 0xffff0000))}};
    return (Pair){{v_load_as(F32, F16, source, v_lanes(F32)), v_load_as(F32, F16, source + VEC_BYTES / 2, v_lanes(F32))}};
}

/* To the nearest, with ties to even. NaN stays NaN. */
INLINE Vec rounded_to_bfloat16(Vec x) {
    const Vec is_odd = v_and(v_shift_right(U32, x, 16), v_splat(U32, 1));
    const Vec rounded = v_add(U32, x, v_add(U32, is_odd, v_splat(U32, 0x7fff)));
    return v_and(v_or(rounded, v_either_nan(F32, x, x)), v_splat(U32, 0xffff0000));
}

INLINE void store_floats(Storage storage, char *target, Pair x) {
    if (storage == AS_FLOAT32) {
        v_store(target, x.half[0]);
        v_store(target + VEC_BYTES, x.half[1]);
    } else if (storage == AS_BFLOAT16) {
        v_store(target, v_or(v_shift_right(U32, rounded_to_bfloat16(x.half[0]), 16), rounded_to_bfloat16(x.half[1])));
    } else {
        v_store(target, v_narrow(F16, x.half[0], x.half[1]));
    }
}

/* A block's zero points as S32, unless they are floats. */
INLINE Pair whole_zero_points(const Panels *panels, const char *block) {
    const char *bytes = block + panels->zero_points_start;
    if (panels->zero_points == NO_ZERO_POINTS) return (Pair){{v_splat(S32, panels->centre), v_splat(S32, panels->centre)}};
    return (Pair){{v_load_as(S32, U8, bytes, v_lanes(S32)), v_load_as(S32, U8, bytes + v_lanes(S32), v_lanes(S32))}};
}

INLINE void prefetch_lines(const char *weights, int bytes) {
    UNROLLED for (int at = 0; at < bytes; at += 64) v_prefetch(weights + at);
}
