"""The output stage for sums that are halves. Converting them would take longer than all of it does."""

from libc.math cimport M_LOG2E

from acl._kernels cimport simd as v
from acl._kernels.elementwise.activations cimport HARD_SWISH, LEAKY_RELU, SWISH
from acl._kernels.matrix.output_stage cimport OutputStage, SumRows
from acl._kernels.simd cimport F16, U16, VEC_BYTES, Vec
from acl._kernels.simd.halves cimport splat_float


cdef inline Vec half(float value) noexcept nogil:
    return splat_float(F16, value)


cdef inline Vec silu(Vec x) noexcept nogil:
    """`x / (1 + 2^n * exp(-r))`, where r is within ln 2 / 2 of 0. Below -10.7, 2^n is infinite and the result 0."""
    cdef Vec floored = v.max(F16, half(-11), x), gate = v.min(F16, half(9.5), floored)
    # Adding this rounds to a whole n, and leaves the exponent field of 2^n in the lowest bits.
    cdef Vec shift = half(1536 + 15), shifted = v.fma(F16, gate, half(-M_LOG2E), shift)
    cdef Vec n = v.sub(F16, shifted, shift)
    cdef Vec r = v.fma(F16, n, half(-2.122e-4), v.fma(F16, n, half(0.693359375), gate))  # ln 2, in two parts.
    cdef Vec power = v.fma(F16, v.fma(F16, v.fma(F16, r, half(-0.1677), half(0.5039)), r, half(-1)), r, half(1))
    return v.div(F16, floored, v.fma(F16, v.shift_left(U16, shifted, 10), power, half(1)))


cdef inline Vec hard_swish(Vec x) noexcept nogil:
    cdef Vec floored = v.max(F16, half(-3), x)
    return v.mul(F16, floored, v.min(F16, half(1), v.mul(F16, v.add(F16, floored, half(3)), half(1.0 / 6))))


cdef inline Vec activated(int function, Vec x, Vec slope, Vec low, Vec high) noexcept nogil:
    if function == SWISH:
        return silu(x)
    if function == HARD_SWISH:
        return hard_swish(x)
    if function == LEAKY_RELU:
        return v.fma(F16, v.min(F16, v.zero(), x), slope, v.max(F16, v.zero(), x))
    return v.clamp(F16, x, low, high)


cdef inline void store_activated(int function, const OutputStage *stage, SumRows rows) noexcept nogil:
    cdef Vec slope = half(stage.activation_parameters[0]), low = half(stage.low), high = half(stage.high)
    cdef Py_ssize_t end = 2 * rows.columns, row, at
    cdef char *target
    for row in range(rows.count):
        target, at = rows.targets[row] + rows.shift, 0
        while at + VEC_BYTES <= end:
            v.store(target + at, activated(function, v.load(rows.sums + at), slope, low, high))
            at += VEC_BYTES
        if at < end:
            v.store_first(target + at, activated(function, v.load(rows.sums + at), slope, low, high), end - at)
        rows.sums += rows.sums_stride


cdef inline void add_residual(SumRows rows) noexcept nogil:
    cdef Py_ssize_t end = 2 * rows.columns, row, at
    cdef const char *residual
    cdef Vec extra
    for row in range(rows.count):
        residual, at = rows.residuals[row] + rows.shift, 0
        while at < end:
            extra = v.load(residual + at) if at + VEC_BYTES <= end else v.load_first(residual + at, end - at)
            v.store(rows.sums + at, v.add(F16, v.load(rows.sums + at), extra))
            at += VEC_BYTES
        rows.sums += rows.sums_stride


cdef inline void finish_halves(const OutputStage *stage, const SumRows *rows) noexcept nogil:
    """For a stage that `has_half_sums`. Its bits are those of a register tile that does the same."""
    if stage.has_residual:
        add_residual(rows[0])
    if stage.activation == SWISH:
        store_activated(SWISH, stage, rows[0])
    elif stage.activation == HARD_SWISH:
        store_activated(HARD_SWISH, stage, rows[0])
    elif stage.activation == LEAKY_RELU:
        store_activated(LEAKY_RELU, stage, rows[0])
    else:
        store_activated(-1, stage, rows[0])
