"""Exact scaling, for values whose squares would overflow or underflow."""

from libc.stdint cimport int64_t

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F32, Lane, Vec


cdef inline Vec scale_for(Lane lane, Vec magnitude) noexcept nogil:
    """The power of two that brings a magnitude near 1, or the nearest one that is a normal number."""
    cdef Lane bits = v.as_signed(lane)
    cdef int64_t step = <int64_t>1 << (23 if lane == F32 else 52), bias = 127 if lane == F32 else 1023
    cdef Vec exponent = v.bit_and(magnitude, v.splat(bits, (2 * bias + 1) * step))
    exponent = v.clamp(bits, exponent, v.splat(bits, step), v.splat(bits, (2 * bias - 1) * step))
    return v.sub(bits, v.splat(bits, 2 * bias * step), exponent)
