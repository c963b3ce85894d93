/* Barriers to the compiler's optimizer, for loops that are short of registers. */
#pragma once

#include "simd/simd.h"

/* Hides where a pointer comes from. Otherwise the compiler works out each offset from it early, and spills them. */
INLINE const void *opaque(const void *pointer) {
    __asm__ volatile("" : "+r"(pointer));
    return pointer;
}

INLINE ptrdiff_t opaque_number(ptrdiff_t number) { return (ptrdiff_t)opaque((void *)number); }

/* For integer sums. Left to itself, the compiler makes all of a run's products first, or carries a sum through a loop in
 * two registers, and spills them. */
INLINE Vec kept_in_order(Vec sums) {
#if IS_X86 && (VEC_BYTES == 16 || HAS_AVX_ASSEMBLY)
    __asm__ volatile("" : "+x"(sums));
#endif
    return sums;
}
