/* A barrier to the compiler's optimizer, for loops that are short of registers. */
#pragma once

#include "simd/simd.h"

/* Hides where a pointer comes from. Otherwise the compiler works out each offset from it early, and spills them. */
INLINE const void *opaque(const void *pointer) {
    __asm__ volatile("" : "+r"(pointer));
    return pointer;
}

INLINE ptrdiff_t opaque_number(ptrdiff_t number) { return (ptrdiff_t)opaque((void *)number); }
