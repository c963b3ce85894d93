/* The SIMD vocabulary: one opaque vector type, and verbs that take the lane type as a constant.
 * simd/__init__.pxd states each verb's contract, and features.h has the macros that say what the tier can do. */
#pragma once

#include "simd/lane_checks.h"

/* Drivers take their operation and lane type as constants, which fold only if every `cdef inline` is inlined. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline, unused))
