/* The one instruction that the dot-product tiers add. */
#pragma once

#include "simd/simd.h"

/* What VNNI's instructions start with, where they aren't emulated. Unasked, the assembler gives AVX-512's encoding. */
#if HAS_DOT_PRODUCT && IS_X86 && !defined(ACL_EMULATE_VNNI)
#if VEC_BYTES == 64
#define VNNI_ENCODING ""
#else
#define VNNI_ENCODING "%{vex%} "
#endif
#endif

/* `add_dot_product` adds to each S32 lane the products of its four S8 weights with the four bytes at `inputs`. */
#if HAS_DOT_PRODUCT && IS_X86
#define QUAD_INPUT_LANE U8
/* VNNI multiplies U8 by S8. Either may be the weights. */
INLINE Vec add_mixed_dot_product(Vec sums, Vec unsigned_bytes, Vec signed_bytes) {
#ifdef ACL_EMULATE_VNNI
    /* With every other byte zeroed, no pair can saturate. */
    const Vec even = v_splat(U16, 0xff), ones = v_splat(S16, 1);
    sums = v_add(S32, sums, v_dot_pairs(v_dot_byte_pairs(v_and(unsigned_bytes, even), signed_bytes), ones));
    return v_add(S32, sums, v_dot_pairs(v_dot_byte_pairs(v_and_not(unsigned_bytes, even), signed_bytes), ones));
#else
    /* GCC copies the sums around the intrinsic. */
    __asm__(VNNI_ENCODING "vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sums;
#endif
}

INLINE Vec add_dot_product(Vec sums, const char *inputs, Vec weights) {
    return add_mixed_dot_product(sums, v_broadcast(S32, inputs), weights);
}
#elif HAS_DOT_PRODUCT
#define QUAD_INPUT_LANE S8
INLINE Vec add_dot_product(Vec sums, const char *inputs, Vec weights) {
    float input;
    memcpy(&input, inputs, 4);
    __asm__("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(weights), "w"(input));
    return sums;
}
#else
#define QUAD_INPUT_LANE U8
#endif
