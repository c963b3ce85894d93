/* What the tier being compiled can do. Headers test these macros, which are all defined, and never a tier's name.
 * The build defines ACL_CPU_<FEATURE> for each feature that the tier needs: see acl/runtime/tiers.py. */
#pragma once

#ifdef ACL_CPU_SSE4_1
#define IS_X86 1
#else
#define IS_X86 0
#endif

#ifdef ACL_CPU_NEON
#define IS_NEON 1
#else
#define IS_NEON 0
#endif

#define IS_SCALAR (!IS_X86 && !IS_NEON)

#if defined(ACL_CPU_AVX512F)
#define VEC_BYTES 64
#elif defined(ACL_CPU_AVX2)
#define VEC_BYTES 32
#else
#define VEC_BYTES 16
#endif

#if VEC_BYTES == 64 || IS_NEON
#define VEC_REGISTERS 32
#else
#define VEC_REGISTERS 16
#endif

/* Shuffles, zips and packs work within blocks of this many bytes, on every tier. */
#define BLOCK_BYTES 16
#define VEC_BLOCKS (VEC_BYTES / BLOCK_BYTES)

#define LINE_BYTES 64

/* Whether `v_fma` rounds once. */
#if defined(ACL_CPU_FMA) || IS_NEON
#define HAS_FMA 1
#else
#define HAS_FMA 0
#endif

/* Whether one instruction adds four products of bytes to each 32-bit lane: see dot_product.h. */
#if defined(ACL_CPU_AVXVNNI) || defined(ACL_CPU_AVX512VNNI) || defined(ACL_CPU_DOTPROD)
#define HAS_DOT_PRODUCT 1
#else
#define HAS_DOT_PRODUCT 0
#endif

/* Whether one instruction multiplies 2x8 bytes by 8x2: see matrix/gemm_octets.h. */
#ifdef ACL_CPU_I8MM
#define HAS_MATRIX_PRODUCT 1
#else
#define HAS_MATRIX_PRODUCT 0
#endif

/* Whether there are instructions for half precision: see halves.h. */
#ifdef ACL_CPU_FP16
#define HAS_FP16 1
#else
#define HAS_FP16 0
#endif

/* Whether a vector may be an operand of three-operand assembly. An emulated one fits no register. */
#if VEC_BYTES > 16 && !defined(ACL_EMULATE_AVX512)
#define HAS_AVX_ASSEMBLY 1
#else
#define HAS_AVX_ASSEMBLY 0
#endif

#define MAX_KEEPS_NAN IS_NEON
