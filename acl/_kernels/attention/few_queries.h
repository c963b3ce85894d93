/* The register tiles for few queries. Vectors run along the depth, and up to HEADS_AT_ONCE heads share each load. */
#pragma once

#include "simd/simd.h"

enum { HEADS_AT_ONCE = IS_SCALAR ? 1 : VEC_REGISTERS == 32 ? 4 : 3, VALUE_VECTORS = IS_SCALAR ? 1 : 4 };

/* Rows of floats, each dense. */
typedef struct {
    char *start;
    ptrdiff_t pitch;
} Pitched;

INLINE char *row_at(Pitched rows, ptrdiff_t row) { return rows.start + row * rows.pitch; }

/* The keys and values that come next. They are fetched at an even pace while a block is worked on, since memory would
 * otherwise rest: a line of each for every two that the arithmetic reads. */
typedef struct {
    Pitched keys, values;
    ptrdiff_t rows, row_bytes, at;
} Lookahead;

INLINE void fetch_lines(Lookahead *next, int lines) {
    if (!next->rows) return;
    UNROLLED for (int line = 0; line < lines; line++, next->at += 64) {
        v_prefetch(next->keys.start + next->at);
        v_prefetch(next->values.start + next->at);
    }
    if (next->at < next->row_bytes) return;
    next->keys.start += next->keys.pitch;
    next->values.start += next->values.pitch;
    next->at = 0;
    next->rows--;
}

/* The sums of all the lanes of each of four vectors, in the first four lanes. */
INLINE Vec sum_each(const Vec *four) {
    const Vec low = v_add(F32, v_unzip_even(F32, four[0], four[1]), v_unzip_odd(F32, four[0], four[1]));
    const Vec high = v_add(F32, v_unzip_even(F32, four[2], four[3]), v_unzip_odd(F32, four[2], four[3]));
    Vec sums = v_add(F32, v_unzip_even(F32, low, high), v_unzip_odd(F32, low, high));
    if (VEC_BLOCKS > 2) sums = v_add(F32, sums, v_swap_blocks(sums, 2));
    if (VEC_BLOCKS > 1) sums = v_add(F32, sums, v_swap_blocks(sums, 1));
    return sums;
}

INLINE void add_key_products(int heads, Vec (*sums)[4], Pitched queries, const char **keys, ptrdiff_t at, ptrdiff_t bytes) {
    Vec loaded[HEADS_AT_ONCE];
    UNROLLED for (int head = 0; head < heads; head++) loaded[head] = v_load(row_at(queries, head) + at);
    UNROLLED for (int i = 0; i < 4; i++) {
        const Vec key = v_load_first(keys[i] + at, bytes);
        UNROLLED for (int head = 0; head < heads; head++) sums[head][i] = v_fma(F32, loaded[head], key, sums[head][i]);
    }
}

INLINE void score_with(int heads, Pitched scores, Pitched queries, Pitched keys, ptrdiff_t count, ptrdiff_t depth,
                       Lookahead *next) {
    for (ptrdiff_t first = 0; first < count; first += 4) {
        Vec sums[HEADS_AT_ONCE][4];
        const char *four[4];
        UNROLLED for (int i = 0; i < 4; i++) {
            four[i] = row_at(keys, first + i < count ? first + i : count - 1);
            UNROLLED for (int head = 0; head < heads; head++) sums[head][i] = v_zero();
        }
        ptrdiff_t at = 0;
        for (; at + 64 <= 4 * depth; at += 64) {
            fetch_lines(next, 2);
            UNROLLED for (int part = 0; part < 64; part += VEC_BYTES)
                add_key_products(heads, sums, queries, four, at + part, VEC_BYTES);
        }
        for (; at < 4 * depth; at += VEC_BYTES)
            add_key_products(heads, sums, queries, four, at, 4 * depth - at < VEC_BYTES ? 4 * depth - at : VEC_BYTES);
        UNROLLED for (int head = 0; head < heads; head++)
            v_store_first(row_at(scores, head) + 4 * first, sum_each(sums[head]), 16);
    }
}

/* Each head's query, which is padded with zeros to whole vectors, times `count` keys. */
static __attribute__((noinline, unused)) void score_keys(int heads, Pitched scores, Pitched queries, Pitched keys,
                                                         ptrdiff_t count,
                                                         ptrdiff_t depth, Lookahead *following) {
    Lookahead next = *following;
    if (heads == HEADS_AT_ONCE) score_with(HEADS_AT_ONCE, scores, queries, keys, count, depth, &next);
    else if (HEADS_AT_ONCE > 3 && heads == 3) score_with(3, scores, queries, keys, count, depth, &next);
    else if (HEADS_AT_ONCE > 2 && heads == 2) score_with(2, scores, queries, keys, count, depth, &next);
    else score_with(1, scores, queries, keys, count, depth, &next);
    *following = next;
}

/* For `vectors` vectors of each row, from `at` on, which hold `bytes` each. */
INLINE void add_value_strip(int heads, int vectors, Pitched sums, Pitched weights, Pitched values, ptrdiff_t count,
                            Lookahead *next,
                            ptrdiff_t at, ptrdiff_t bytes) {
    Vec held[HEADS_AT_ONCE][VALUE_VECTORS], weight[HEADS_AT_ONCE];
    UNROLLED for (int head = 0; head < heads; head++) {
        UNROLLED for (int i = 0; i < vectors; i++) held[head][i] = v_load(row_at(sums, head) + at + i * VEC_BYTES);
    }
    const int strip_bytes = vectors * VEC_BYTES;
    for (ptrdiff_t key = 0; key < count; key++) {
        if (strip_bytes >= 128) fetch_lines(next, strip_bytes / 128);
        else if (key % (128 / strip_bytes) == 0) fetch_lines(next, 1);
        UNROLLED for (int head = 0; head < heads; head++) weight[head] = v_broadcast(F32, row_at(weights, head) + 4 * key);
        UNROLLED for (int i = 0; i < vectors; i++) {
            const Vec value = v_load_first(row_at(values, key) + at + i * VEC_BYTES, bytes);
            UNROLLED for (int head = 0; head < heads; head++) held[head][i] = v_fma(F32, weight[head], value, held[head][i]);
        }
    }
    UNROLLED for (int head = 0; head < heads; head++) {
        UNROLLED for (int i = 0; i < vectors; i++) v_store(row_at(sums, head) + at + i * VEC_BYTES, held[head][i]);
    }
}

INLINE void add_values_with(int heads, Pitched sums, Pitched weights, Pitched values, ptrdiff_t count, ptrdiff_t depth,
                            Lookahead *next) {
    ptrdiff_t at = 0;
    for (; at + VALUE_VECTORS * VEC_BYTES <= 4 * depth; at += VALUE_VECTORS * VEC_BYTES)
        add_value_strip(heads, VALUE_VECTORS, sums, weights, values, count, next, at, VEC_BYTES);
    for (; at < 4 * depth; at += VEC_BYTES)
        add_value_strip(heads, 1, sums, weights, values, count, next, at,
                        4 * depth - at < VEC_BYTES ? 4 * depth - at : VEC_BYTES);
}

/* Add `count` values, by each head's weights, to its sums, which are whole vectors. */
static __attribute__((noinline, unused)) void add_values(int heads, Pitched sums, Pitched weights, Pitched values,
                                                         ptrdiff_t count,
                                                         ptrdiff_t depth, Lookahead *following) {
    Lookahead next = *following;
    if (heads == HEADS_AT_ONCE) add_values_with(HEADS_AT_ONCE, sums, weights, values, count, depth, &next);
    else if (HEADS_AT_ONCE > 3 && heads == 3) add_values_with(3, sums, weights, values, count, depth, &next);
    else if (HEADS_AT_ONCE > 2 && heads == 2) add_values_with(2, sums, weights, values, count, depth, &next);
    else add_values_with(1, sums, weights, values, count, depth, &next);
    *following = next;
}
