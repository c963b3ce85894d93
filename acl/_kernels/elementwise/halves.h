/* Loading a vector in two halves. */
#pragma once

#include "simd/narrowing.h"

/* For loops that only wait for memory. Past the second-level cache, two loads of 32 bytes can beat one of 64. */
INLINE Vec load_by_halves(const char *from) {
#if VEC_BYTES == 64
    return joined(_mm256_loadu_si256((const __m256i *)from), _mm256_loadu_si256((const __m256i *)(from + 32)));
#else
    return v_load(from);
#endif
}
