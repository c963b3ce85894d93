"""Any activation on a vector of F32 or F64 lanes. `acl.core.activation` has the formulas."""

from libc.math cimport INFINITY, M_2_SQRTPI, M_SQRT2

from acl._kernels cimport simd as v
from acl._kernels.simd cimport maths as m
from acl._kernels.simd cimport Lane, Vec

# The values of `ActivationFunction`, and one more for models.
cdef enum:
    NO_ACTIVATION, LOGISTIC, TANH, RELU, BOUNDED_RELU, LU_BOUNDED_RELU, LEAKY_RELU, SOFT_RELU, ELU, ABS, SQUARE, SQRT
    LINEAR, IDENTITY, HARD_SWISH, SWISH, GELU, GELU_TANH


cdef inline Vec gated(Lane lane, Vec x, Vec slope) noexcept nogil:
    """`x * logistic(slope * x)`, which is 0 where the gate is shut, even for an infinite x."""
    cdef Vec divisor = m.one_plus_exp(lane, v.mul(lane, x, m.negate(lane, slope)))
    return v.and_not(v.div(lane, x, divisor), v.equal(lane, divisor, m.number(lane, INFINITY)))


cdef inline Vec gelu_tanh(Lane lane, Vec x) noexcept nogil:
    cdef double slope = M_2_SQRTPI * M_SQRT2
    cdef Vec factor = v.fma(lane, v.mul(lane, x, x), m.number(lane, 0.044715 * slope), m.number(lane, slope))
    return gated(lane, x, factor)


cdef inline Vec hard_swish(Lane lane, Vec x) noexcept nogil:
    cdef Vec floored = v.max(lane, m.number(lane, -3), x)
    cdef Vec gate = v.mul(lane, v.add(lane, floored, m.number(lane, 3)), m.number(lane, 1.0 / 6))
    return v.mul(lane, floored, v.min(lane, m.number(lane, 1), gate))


cdef inline Vec activate(int function, Lane lane, Vec x, Vec a, Vec b) noexcept nogil:
    """`a` and `b` hold the parameters in every lane. With a constant `function`, only its own code remains."""
    if function == LOGISTIC:
        return m.logistic(lane, x)
    if function == TANH:
        return v.mul(lane, a, m.tanh(lane, v.mul(lane, b, x)))
    if function == RELU:
        return v.max(lane, v.zero(), x)
    if function == BOUNDED_RELU:
        return v.clamp(lane, x, v.zero(), a)
    if function == LU_BOUNDED_RELU:
        return v.clamp(lane, x, b, a)
    if function == LEAKY_RELU:
        return v.select(lane, v.less(lane, v.zero(), x), x, v.mul(lane, a, x))
    if function == SOFT_RELU:
        return m.softplus(lane, x)
    if function == ELU:
        return v.select(lane, v.less(lane, x, v.zero()), v.mul(lane, a, m.expm1_nonpositive(lane, x)), x)
    if function == ABS:
        return v.abs(lane, x)
    if function == SQUARE:
        return v.mul(lane, x, x)
    if function == SQRT:
        return v.sqrt(lane, x)
    if function == LINEAR:
        return v.add(lane, v.mul(lane, a, x), b)
    if function == HARD_SWISH:
        return hard_swish(lane, x)
    if function == SWISH:
        return gated(lane, x, a)
    if function == GELU:
        return m.gelu(lane, x)
    if function == GELU_TANH:
        return gelu_tanh(lane, x)
    return x
