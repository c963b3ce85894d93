"""Sorts a few vectors, lane by lane."""

from acl._kernels cimport simd as v
from acl._kernels.simd cimport U8, VEC_BYTES, Lane, Vec


cdef inline void order(Lane lane, Vec *low, Vec *high) noexcept nogil:
    """AVX-512 has one port for integer extremes, but another for a three-way exclusive or."""
    cdef Vec least = v.min(lane, low[0], high[0])
    if lane == U8 and VEC_BYTES == 64:
        high[0] = v.bit_xor(v.bit_xor(low[0], high[0]), least)
    else:
        high[0] = v.max(lane, low[0], high[0])
    low[0] = least


cdef inline Vec middle(Lane lane, Vec a, Vec b, Vec c) noexcept nogil:
    order(lane, &a, &b)
    return v.max(lane, a, v.min(lane, b, c))


cdef inline void sort(Lane lane, Vec *x, int count) noexcept nogil:
    """Three or five. The compiler drops the steps whose results go unused."""
    if count == 3:
        order(lane, &x[0], &x[1])
        order(lane, &x[1], &x[2])
        order(lane, &x[0], &x[1])
        return
    order(lane, &x[0], &x[3])
    order(lane, &x[1], &x[4])
    order(lane, &x[0], &x[2])
    order(lane, &x[1], &x[3])
    order(lane, &x[0], &x[1])
    order(lane, &x[2], &x[4])
    order(lane, &x[1], &x[2])
    order(lane, &x[3], &x[4])
    order(lane, &x[2], &x[3])
