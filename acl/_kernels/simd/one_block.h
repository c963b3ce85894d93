/* The verbs that move data between blocks, for the tiers whose vector is a single block. */
#pragma once

#include "simd/operators.h"

INLINE Vec v_spread_halves(Vec a) { return a; }
INLINE Vec v_gather_halves(Vec a) { return a; }
INLINE Vec v_swap_blocks(Vec a, int distance) { return (void)distance, a; }
INLINE Vec v_repeat_block(const void *from) { return v_load(from); }
INLINE Vec v_load_blocks(const void *from, ptrdiff_t stride) { return (void)stride, v_load(from); }
INLINE Vec v_load_blocks_at(const void *base, const int32_t *offsets) { return v_load((const char *)base + *offsets); }
INLINE void v_store_blocks(void *to, ptrdiff_t stride, Vec a) { (void)stride, v_store(to, a); }

INLINE void v_store_first(void *to, Vec a, ptrdiff_t bytes) {
    if (__builtin_constant_p(bytes)) memcpy(to, &a, bytes);
    else copy_short(to, (const char *)&a, bytes);
}
