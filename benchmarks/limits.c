/* Loops that do nothing but move memory or multiply, over the same vocabulary as the kernels. */
#include "simd/dot_product.h"

#define EXPORT __attribute__((visibility("default")))
#if IS_SCALAR /* OPAQUE keeps the compiler from hoisting a product out of its loop. */
#define OPAQUE(vector) __asm__ volatile("" : "+m"(vector))
#elif defined(__aarch64__)
#define OPAQUE(vector) __asm__ volatile("" : "+w"(vector))
#else
#define OPAQUE(vector) __asm__ volatile("" : "+x"(vector))
#endif
#define SUMS 12 /* Enough independent sums to hide a multiply-add's latency on two ports. */

/* Reads two thirds of the buffer and writes the last third. */
EXPORT void combine(char *buffer, ptrdiff_t bytes, long repeats) {
    const ptrdiff_t third = bytes / 3 / 64 * 64;
    while (repeats--)
        for (ptrdiff_t at = 0; at < third; at += VEC_BYTES)
            v_store(buffer + 2 * third + at, v_xor(v_load(buffer + at), v_load(buffer + third + at)));
}

/* Reads the buffer as four streams. */
EXPORT void read_all(char *buffer, ptrdiff_t bytes, long repeats) {
    const ptrdiff_t quarter = bytes / 4 / 64 * 64;
    while (repeats--) {
        Vec seen = v_zero();
        for (const char *at = buffer; at < buffer + quarter; at += VEC_BYTES)
            seen = v_or(seen, v_or(v_or(v_load(at), v_load(at + quarter)),
                                   v_or(v_load(at + 2 * quarter), v_load(at + 3 * quarter))));
        v_store(buffer, seen);
    }
}

/* Each returns how many multiply-adds it did. */
EXPORT long multiply_floats(char *buffer, long repeats) {
    Vec sums[SUMS], factor = v_load(buffer);
    UNROLLED for (int i = 0; i < SUMS; i++) sums[i] = v_load(buffer + i * VEC_BYTES);
    for (long step = 0; step < repeats; step++) UNROLLED for (int i = 0; i < SUMS; i++)
        sums[i] = v_fma(F32, sums[i], factor, factor);
    UNROLLED for (int i = 0; i < SUMS; i++) v_store(buffer + i * VEC_BYTES, sums[i]);
    return repeats * SUMS * v_lanes(F32);
}

EXPORT long multiply_codes(char *buffer, long repeats) {
    Vec sums[SUMS], factor = v_load(buffer);
    UNROLLED for (int i = 0; i < SUMS; i++) sums[i] = v_load(buffer + i * VEC_BYTES);
    for (long step = 0; step < repeats; step++) UNROLLED for (int i = 0; i < SUMS; i++) {
#if HAS_DOT_PRODUCT && IS_X86
        __asm__(VNNI_ENCODING "vpdpbusd %1, %1, %0" : "+v"(sums[i]) : "v"(factor));
#elif HAS_DOT_PRODUCT
        sums[i] = (Vec)vdotq_s32((int32x4_t)sums[i], (int8x16_t)factor, (int8x16_t)factor);
#else
        OPAQUE(factor);
        sums[i] = v_add(S32, sums[i], v_dot_pairs(factor, factor));
#endif
    }
    UNROLLED for (int i = 0; i < SUMS; i++) v_store(buffer + i * VEC_BYTES, sums[i]);
#if HAS_DOT_PRODUCT
    return repeats * SUMS * v_lanes(S8);
#else
    return repeats * SUMS * v_lanes(S16);
#endif
}
