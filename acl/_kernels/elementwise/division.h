/* Division by a number that stays the same for many vectors. */
#pragma once

#include "simd/simd.h"

/* The correctly rounded F32 quotient on every tier, as long as nothing overflows or underflows. `reciprocal` is the
 * float32 nearest 1 / divisor. A fused multiply-add gives the estimate's remainder exactly, which corrects it. */
INLINE Vec v_divide_by(Vec x, Vec divisor, Vec reciprocal) {
#if HAS_FMA
    const Vec estimate = v_mul(F32, x, reciprocal);
    return v_fma(F32, v_fma(F32, estimate, v_sub(F32, v_zero(), divisor), x), reciprocal, estimate);
#else
    return (void)reciprocal, v_div(F32, x, divisor);
#endif
}
