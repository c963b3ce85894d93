/* Interleaved loads and stores for the tiers that have none: each block transposes its own pixels. */
#pragma once

#include "simd/native.h"

#ifndef NATIVE_INTERLEAVING

/* Shuffles between three blocks of pixels and three planes, by [log2 of the lane's size][block][plane]. */
#define FROM_BLOCK(n, block, plane, i) \
    (((i) / n * 3 + plane) * n / 16 == block ? ((i) / n * 3 + plane) * n % 16 + (i) % n : 0x80)
#define FROM_PLANE(n, block, plane, i) \
    ((16 * block + (i)) / n % 3 == plane ? (16 * block + (i)) / n / 3 * n + (i) % n : 0x80)
#define FOUR(F, n, b, p, i) F(n, b, p, i), F(n, b, p, i + 1), F(n, b, p, i + 2), F(n, b, p, i + 3)
#define PATTERN(F, n, b, p) {FOUR(F, n, b, p, 0), FOUR(F, n, b, p, 4), FOUR(F, n, b, p, 8), FOUR(F, n, b, p, 12)}
#define PLANES(F, n, b) {PATTERN(F, n, b, 0), PATTERN(F, n, b, 1), PATTERN(F, n, b, 2)}
#define BLOCKS(F, n) {PLANES(F, n, 0), PLANES(F, n, 1), PLANES(F, n, 2)}
typedef const uint8_t TripleShuffles[3][3][3][BLOCK_BYTES];
static TripleShuffles block_to_plane = {BLOCKS(FROM_BLOCK, 1), BLOCKS(FROM_BLOCK, 2), BLOCKS(FROM_BLOCK, 4)};
static TripleShuffles plane_to_block = {BLOCKS(FROM_PLANE, 1), BLOCKS(FROM_PLANE, 2), BLOCKS(FROM_PLANE, 4)};
#undef FROM_BLOCK
#undef FROM_PLANE
#undef FOUR
#undef PATTERN
#undef PLANES
#undef BLOCKS

INLINE Vec merged_shuffles(const Vec *three, const uint8_t *first, const uint8_t *second, const uint8_t *third) {
    Vec two = v_or(v_shuffle_bytes(three[0], v_repeat_block(first)), v_shuffle_bytes(three[1], v_repeat_block(second)));
    return v_or(two, v_shuffle_bytes(three[2], v_repeat_block(third)));
}

INLINE void v_load_interleaved(Lane lane, int count, const void *from, Vec *planes) {
    Vec blocks[4];
    UNROLLED for (int i = 0; i < count; i++)
        blocks[i] = v_load_blocks((const char *)from + i * BLOCK_BYTES, count * BLOCK_BYTES);
    if (count == 2) {
        planes[0] = v_unzip_even(lane, blocks[0], blocks[1]);
        planes[1] = v_unzip_odd(lane, blocks[0], blocks[1]);
    } else if (count == 3) {
        const uint8_t(*shuffle)[3][BLOCK_BYTES] = block_to_plane[lane_bytes(lane) / 2];
        UNROLLED for (int i = 0; i < 3; i++) planes[i] = merged_shuffles(blocks, shuffle[0][i], shuffle[1][i], shuffle[2][i]);
    } else {
        const Lane pair = lane_wider(lane_unsigned(lane));
        UNROLLED for (int i = 0; i < 2; i++) {
            Vec left = i ? v_unzip_odd(pair, blocks[0], blocks[1]) : v_unzip_even(pair, blocks[0], blocks[1]);
            Vec right = i ? v_unzip_odd(pair, blocks[2], blocks[3]) : v_unzip_even(pair, blocks[2], blocks[3]);
            planes[2 * i] = v_unzip_even(lane, left, right);
            planes[2 * i + 1] = v_unzip_odd(lane, left, right);
        }
    }
}

INLINE void v_store_interleaved(Lane lane, int count, void *to, const Vec *planes) {
    Vec blocks[4];
    if (count == 2) {
        blocks[0] = v_zip_low(lane, planes[0], planes[1]);
        blocks[1] = v_zip_high(lane, planes[0], planes[1]);
    } else if (count == 3) {
        const uint8_t(*shuffle)[3][BLOCK_BYTES] = plane_to_block[lane_bytes(lane) / 2];
        UNROLLED for (int i = 0; i < 3; i++) blocks[i] = merged_shuffles(planes, shuffle[i][0], shuffle[i][1], shuffle[i][2]);
    } else {
        const Lane pair = lane_wider(lane_unsigned(lane));
        UNROLLED for (int i = 0; i < 2; i++) {
            Vec front = i ? v_zip_high(lane, planes[0], planes[1]) : v_zip_low(lane, planes[0], planes[1]);
            Vec back = i ? v_zip_high(lane, planes[2], planes[3]) : v_zip_low(lane, planes[2], planes[3]);
            blocks[2 * i] = v_zip_low(pair, front, back);
            blocks[2 * i + 1] = v_zip_high(pair, front, back);
        }
    }
    UNROLLED for (int i = 0; i < count; i++) v_store_blocks((char *)to + i * BLOCK_BYTES, count * BLOCK_BYTES, blocks[i]);
}

#endif
