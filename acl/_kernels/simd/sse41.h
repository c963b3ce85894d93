/* SSE4.1: one block, no fused multiply-add and no float16 instructions. */
#pragma once

#include "simd/one_block.h"
#include "simd/x86.h"

VERB Vec v_select(Lane lane, Vec mask, Vec yes, Vec no) {
    if (lane_bytes(lane) >= 4) return (Vec)_mm_blendv_ps((Floats)no, (Floats)yes, (Floats)mask);
    return (Vec)_mm_blendv_epi8((Ints)no, (Ints)yes, (Ints)mask);
}

VERB Vec v_either_nan(Lane lane, Vec a, Vec b) { return FLOATS(cmpunord, a, b); }
INLINE uint64_t v_byte_bits(Vec mask) { return (uint32_t)_mm_movemask_epi8((Ints)mask); }

VERB Vec v_widen_low(Lane lane, Vec a) {
    if (lane == F16) return emulated_f16_to_f32((Vec)_mm_cvtepu16_epi32((Ints)a));
    if (lane == F32) return (Vec)_mm_cvtps_pd((Floats)a);
    WIDENED_INTEGERS(lane, (Ints)a)
}

VERB Vec v_widen_high(Lane lane, Vec a) {
    if (!lane_is_float(lane) && !lane_is_signed(lane)) return v_zip_high(lane, a, v_zero());
    return v_widen_low(lane, v_zip_high(U64, a, a));
}

VERB Vec v_narrow_floats(Lane to, Vec a, Vec b) {
    if (to == F16) return v_pack(U16, emulated_f32_to_f16(a), emulated_f32_to_f16(b));
    return (Vec)_mm_movelh_ps(_mm_cvtpd_ps((Doubles)a), _mm_cvtpd_ps((Doubles)b));
}

VERB Vec v_load_first(const void *from, ptrdiff_t bytes) { return (Vec)load_block_first(from, bytes); }
VERB Vec v_gather(const void *base, Vec offsets) { return emulated_gather(base, offsets); }
