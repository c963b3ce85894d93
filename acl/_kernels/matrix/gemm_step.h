/* One step of a matrix product: four bytes of an input row times a vector of weights, added to 32-bit sums. */
#pragma once

#include "matrix/gemm_shapes.h"
#include "simd/dot_product.h"

/* NEON multiplies half a vector at a time, so a pair's first weights fill one half and its second ones the other. */
#define PAIRS_ARE_APART IS_NEON

INLINE int is_float_form(Form form) { return form == FLOATS || form == UNPACKED; }
INLINE int has_bytes(Form form) { return form == S8_PAIRS || form == QUADS || form == OCTETS; }

/* Of a step's weights in a panel or a column. */
INLINE ptrdiff_t step_bytes(Form form) {
    if (form >= COLUMNS) return 4;
    return form == S8_PAIRS ? VEC_BYTES / 2 : VEC_BYTES;
}

INLINE Vec load_weights(Form form, const char *weights) {
    if (form != S8_PAIRS) return v_load(weights);
#if IS_NEON
    return (Vec)vmovl_s8(vld1_s8((const int8_t *)weights));
#else
    return v_load_as(S16, S8, weights, v_lanes(S16));
#endif
}

#if IS_NEON

/* The forms by element take an input straight from a scalar load. A broadcast would use a vector pipe. */
INLINE void add_products(Form form, int count, Vec *sums, const char *inputs, const Vec *weights) {
    float input;
    memcpy(&input, inputs, 4);
#ifdef __clang__ /* Its "x" constraint takes only whole vectors. */
    const float32x4_t pair = vdupq_n_f32(input);
#else
    const float pair = input;
#endif
    UNROLLED for (int i = 0; i < count; i++) {
        if (is_float_form(form)) {
            __asm__("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sums[i]) : "w"(weights[i]), "w"(input));
#if HAS_DOT_PRODUCT
        } else if (form == QUADS) {
            sums[i] = add_dot_product(sums[i], inputs, weights[i]);
#endif
        } else {
            __asm__("smlal %0.4s, %1.4h, %2.h[0]" : "+w"(sums[i]) : "w"(weights[i]), "x"(pair));
        }
    }
    UNROLLED for (int i = 0; i < count; i++) {
        if (form == S16_PAIRS || form == S8_PAIRS)
            __asm__("smlal2 %0.4s, %1.8h, %2.h[1]" : "+w"(sums[i]) : "w"(weights[i]), "x"(pair));
    }
}

#else

/* A tile has few registers to spare. Left to itself, the compiler copies the sums about, or spills them. */
INLINE Vec add_float_products(Vec sums, Vec input, Vec weights) {
#if HAS_AVX_ASSEMBLY
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sums) : "v"(input), "v"(weights));
    return sums;
#else
    return v_fma(F32, input, weights, sums);
#endif
}

static const int32_t S16_ONES[16] __attribute__((aligned(64), unused)) = {[0 ... 15] = 0x10001};

/* The register for products. Free to choose one, GCC swaps it with the sums' on every step. */
#if VEC_REGISTERS == 32
#define SPARE "zmm31"
#else
#define SPARE "ymm15"
#endif

INLINE Vec add_integer_products(Form form, Vec sums, Vec input, Vec weights) {
#ifdef VNNI_ENCODING
    (void)form;
    __asm__(VNNI_ENCODING "vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(input), "v"(weights));
#elif HAS_AVX_ASSEMBLY
    if (form == QUADS) {
        __asm__("vpmaddubsw %2, %1, %%" SPARE "; vpmaddwd %3, %%" SPARE ", %%" SPARE "; vpaddd %%" SPARE ", %0, %0"
                : "+v"(sums)
#if VEC_REGISTERS == 32
                : "v"(input), "v"(weights), "v"(v_load(S16_ONES))
#else
                : "v"(input), "v"(weights), "m"(S16_ONES)
#endif
                : SPARE);
    } else {
        __asm__("vpmaddwd %2, %1, %%" SPARE "; vpaddd %%" SPARE ", %0, %0"
                : "+v"(sums)
                : "v"(input), "v"(weights)
                : SPARE);
    }
#else
    if (form == QUADS) sums = v_add(S32, sums, v_dot_pairs(v_dot_byte_pairs(input, weights), v_splat(S16, 1)));
    else sums = v_add(S32, sums, v_dot_pairs(input, weights));
#if IS_X86 && VEC_BYTES == 16
    __asm__("" : "+x"(sums));
#endif
#endif
    return sums;
}

#define HAS_WHOLE_ROWS (HAS_AVX_ASSEMBLY && VEC_REGISTERS == 16)

#if HAS_WHOLE_ROWS

/* The widest tiles take all sixteen registers. Unless a row's step is one statement, with a fixed register for its
 * input, the compiler moves and spills sums in the loop. That costs a twentieth where two threads share a core. */
#define BROADCAST "vbroadcastss %[input], %%ymm15;"
#define FLOAT_PRODUCT(sums, weights) "vfmadd231ps " weights ", %%ymm15, " sums ";"
#define ADDED_TO(sums) "vpaddd %%ymm14, " sums ", " sums ";"
#define PAIR_PRODUCT(sums, weights) "vpmaddwd " weights ", %%ymm15, %%ymm14;" ADDED_TO(sums)
#define QUAD_PRODUCT(sums, weights) \
    "vpmaddubsw " weights ", %%ymm15, %%ymm14; vpmaddwd %[ones], %%ymm14, %%ymm14;" ADDED_TO(sums)

INLINE void add_two_products(Form form, Vec *sums, const char *inputs, const Vec *weights) {
#define ADD_TWO(product) \
    __asm__(BROADCAST product("%0", "%2") product("%1", "%3") \
            : "+&x"(sums[0]), "+x"(sums[1]) \
            : "x"(weights[0]), "x"(weights[1]), [input] "m"(*(const char (*)[4])inputs), [ones] "m"(S16_ONES) \
            : "ymm14", "ymm15")
    if (is_float_form(form)) ADD_TWO(FLOAT_PRODUCT);
    else if (form == QUADS) ADD_TWO(QUAD_PRODUCT);
    else ADD_TWO(PAIR_PRODUCT);
#undef ADD_TWO
}

INLINE void add_three_float_products(Vec *sums, const char *inputs, const Vec *weights) {
    __asm__(BROADCAST FLOAT_PRODUCT("%0", "%3") FLOAT_PRODUCT("%1", "%4") FLOAT_PRODUCT("%2", "%5")
            : "+&x"(sums[0]), "+&x"(sums[1]), "+x"(sums[2])
            : "x"(weights[0]), "x"(weights[1]), "x"(weights[2]), [input] "m"(*(const char (*)[4])inputs)
            : "ymm15");
}

#endif

INLINE void add_products(Form form, int count, Vec *sums, const char *inputs, const Vec *weights) {
#if HAS_WHOLE_ROWS
    if (count == 2 && (is_float_form(form) || !HAS_DOT_PRODUCT)) return add_two_products(form, sums, inputs, weights);
    if (count == 3 && is_float_form(form)) return add_three_float_products(sums, inputs, weights);
#endif
#if VEC_BYTES == 64 && HAS_AVX_ASSEMBLY
    if (is_float_form(form) && count == 1) { /* A broadcast of its own would take as long as the one product. */
        __asm__("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sums[0]) : "v"(weights[0]), "m"(*(const float *)inputs));
        return;
    }
#endif
    const Vec input = v_broadcast(is_float_form(form) ? F32 : S32, inputs);
    UNROLLED for (int i = 0; i < count; i++) {
        if (is_float_form(form)) sums[i] = add_float_products(sums[i], input, weights[i]);
#if HAS_DOT_PRODUCT
        else if (form == QUADS) sums[i] = add_dot_product(sums[i], inputs, weights[i]);
#endif
        else sums[i] = add_integer_products(form, sums[i], input, weights[i]);
    }
}

#endif
