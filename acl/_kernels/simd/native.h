/* The verbs that each instruction set writes for itself. */
#pragma once

#include "simd/features.h"

#if IS_SCALAR
#include "simd/scalar.h"
#elif IS_NEON
#include "simd/neon.h"
#elif VEC_BYTES == 64
#include "simd/avx512.h"
#elif VEC_BYTES == 32
#include "simd/avx2.h"
#else
#include "simd/sse41.h"
#endif
