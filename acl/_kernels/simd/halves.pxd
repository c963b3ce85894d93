"""Arithmetic in half precision.

Where a tier has it, `add`, `sub`, `mul`, `div`, `fma`, `min`, `max` and `clamp` take F16 too.
"""

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F16, VEC_BYTES, Lane, Vec


cdef extern from "simd/halves.h" nogil:
    enum:
        HAS_HALF_ARITHMETIC

    Vec splat_float(Lane lane, float value)  # F16 or F32.


cdef inline void narrow_floats(char *target, const char *source, Py_ssize_t count) noexcept nogil:
    """In whole vectors of halves. The target may be the source."""
    cdef Py_ssize_t at = 0
    while at < 2 * count:
        v.store(target + at, v.narrow(F16, v.load(source + 2 * at), v.load(source + 2 * at + VEC_BYTES)))
        at += VEC_BYTES


cdef inline void widen_rows(char *rows, Py_ssize_t stride, Py_ssize_t count, Py_ssize_t columns) noexcept nogil:
    """Rows of halves become F32 where they lie, in whole vectors of halves."""
    cdef Py_ssize_t at, _
    cdef Vec halves
    for _ in range(count):
        at = (2 * columns - 1) & -VEC_BYTES
        while at >= 0:
            halves = v.load(rows + at)
            v.store(rows + 2 * at, v.widen_low(F16, halves))
            v.store(rows + 2 * at + VEC_BYTES, v.widen_high(F16, halves))
            at -= VEC_BYTES
        rows += stride
