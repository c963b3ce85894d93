"""Row kernels for functions of one float32 or float64 operand."""

from acl._kernels cimport simd as v
from acl._kernels.elementwise cimport activations
from acl._kernels.simd cimport maths as m
from acl._kernels.elementwise.rows cimport Row, map_reals
from acl._kernels.simd cimport Lane, Vec


cdef inline Vec abs_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.abs(lane, x)


cdef api void abs(const Row *row) noexcept nogil:
    map_reals(row, abs_of, 0)


cdef inline Vec negative_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return m.negate(lane, x)


cdef api void negative(const Row *row) noexcept nogil:
    map_reals(row, negative_of, 0)


cdef inline Vec round_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.round(lane, x)


cdef api void round(const Row *row) noexcept nogil:
    map_reals(row, round_of, 0)


cdef inline Vec floor_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.floor(lane, x)


cdef api void floor(const Row *row) noexcept nogil:
    map_reals(row, floor_of, 0)


cdef inline Vec ceil_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.ceil(lane, x)


cdef api void ceil(const Row *row) noexcept nogil:
    map_reals(row, ceil_of, 0)


cdef inline Vec trunc_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.trunc(lane, x)


cdef api void trunc(const Row *row) noexcept nogil:
    map_reals(row, trunc_of, 0)


cdef inline Vec square_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.mul(lane, x, x)


cdef api void square(const Row *row) noexcept nogil:
    map_reals(row, square_of, 0)


cdef inline Vec cube_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.mul(lane, v.mul(lane, x, x), x)


cdef api void cube(const Row *row) noexcept nogil:
    map_reals(row, cube_of, 0)


cdef inline Vec sqrt_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.sqrt(lane, x)


cdef api void sqrt(const Row *row) noexcept nogil:
    map_reals(row, sqrt_of, 0)


cdef inline Vec rsqrt_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.div(lane, m.number(lane, 1), v.sqrt(lane, x))


cdef api void rsqrt(const Row *row) noexcept nogil:
    map_reals(row, rsqrt_of, 0)


cdef inline Vec exp_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return m.exp(lane, x)


cdef api void exp(const Row *row) noexcept nogil:
    map_reals(row, exp_of, 0)


cdef inline Vec log_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return m.log(lane, x)


cdef api void log(const Row *row) noexcept nogil:
    map_reals(row, log_of, 0)


cdef inline Vec sin_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return m.sin(lane, x)


cdef api void sin(const Row *row) noexcept nogil:
    map_reals(row, sin_of, 0)


cdef inline Vec cos_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return m.cos(lane, x)


cdef api void cos(const Row *row) noexcept nogil:
    map_reals(row, cos_of, 0)


cdef inline Vec erf_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return m.erf(lane, x)


cdef api void erf(const Row *row) noexcept nogil:
    map_reals(row, erf_of, 0)


cdef inline Vec logistic_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return m.logistic(lane, x)


cdef api void logistic(const Row *row) noexcept nogil:
    map_reals(row, logistic_of, 0)


cdef inline Vec soft_relu_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return m.softplus(lane, x)


cdef api void soft_relu(const Row *row) noexcept nogil:
    map_reals(row, soft_relu_of, 0)


cdef inline Vec hard_swish_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return activations.hard_swish(lane, x)


cdef api void hard_swish(const Row *row) noexcept nogil:
    map_reals(row, hard_swish_of, 0)


cdef inline Vec gelu_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return m.gelu(lane, x)


cdef api void gelu(const Row *row) noexcept nogil:
    map_reals(row, gelu_of, 0)


cdef inline Vec gelu_tanh_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return activations.gelu_tanh(lane, x)


cdef api void gelu_tanh(const Row *row) noexcept nogil:
    map_reals(row, gelu_tanh_of, 0)


cdef inline Vec tanh_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return activations.activate(activations.TANH, lane, x, k[0], k[1])


cdef api void tanh(const Row *row) noexcept nogil:
    map_reals(row, tanh_of, 2)


cdef inline Vec leaky_relu_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return activations.activate(activations.LEAKY_RELU, lane, x, k[0], k[1])


cdef api void leaky_relu(const Row *row) noexcept nogil:
    map_reals(row, leaky_relu_of, 2)


cdef inline Vec elu_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return activations.activate(activations.ELU, lane, x, k[0], k[1])


cdef api void elu(const Row *row) noexcept nogil:
    map_reals(row, elu_of, 2)


cdef inline Vec linear_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return activations.activate(activations.LINEAR, lane, x, k[0], k[1])


cdef api void linear(const Row *row) noexcept nogil:
    map_reals(row, linear_of, 2)


cdef inline Vec swish_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return activations.activate(activations.SWISH, lane, x, k[0], k[1])


cdef api void swish(const Row *row) noexcept nogil:
    map_reals(row, swish_of, 2)
