"""Reading a block of floats, or a row's packed codes, as a file has them."""

from libc.float cimport FLT_MAX
from libc.stdint cimport uint8_t

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F32, Vec


cdef inline Vec load_before(const float *x, Py_ssize_t at, Py_ssize_t end) noexcept nogil:
    """With zeros from `end` on."""
    if at + v.lanes(F32) <= end:
        return v.load(x + at)
    return v.load_first(x + min(at, end), 4 * max(0, end - at))


cdef inline Vec in_steps(Vec x, Vec scale) noexcept nogil:
    """`x / scale`, or 0 for a scale of 0 or one that isn't finite. Times such a scale, that gives 0 or NaN."""
    cdef Vec size = v.abs(F32, scale)
    cdef Vec is_usable = v.bit_and(v.less(F32, v.zero(), size), v.less(F32, size, v.splat_f32(FLT_MAX)))
    return v.bit_and(v.div(F32, x, scale), is_usable)


cdef inline int code_at(const char *row, Py_ssize_t index, int bits) noexcept nogil:
    """The first code is in a byte's lowest bits."""
    return (<uint8_t>row[index * bits >> 3] >> (index * bits & 7)) & ((1 << bits) - 1)
