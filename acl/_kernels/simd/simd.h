/* The SIMD vocabulary: one opaque vector type, and verbs that take the lane type as a constant.
 * simd/__init__.pxd states each verb's contract. The build defines one ACL_TIER_* and that tier's compiler flags. */
#pragma once

#include "simd/lanes.h"

#if defined(ACL_TIER_AVX512) || defined(ACL_TIER_AVX512VNNI)
#include "simd/avx512.h"
#elif defined(ACL_TIER_AVX2)
#include "simd/avx2.h"
#elif defined(ACL_TIER_SSE41)
#include "simd/sse41.h"
#elif defined(ACL_TIER_NEON) || defined(ACL_TIER_NEONDOT)
#include "simd/neon.h"
#elif defined(ACL_TIER_SCALAR)
#include "simd/scalar.h"
#else
#error "no tier is defined"
#endif

#include "simd/derived.h"

/* Drivers take their operation and lane type as constants, which fold only if every `cdef inline` is inlined. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline, unused))
