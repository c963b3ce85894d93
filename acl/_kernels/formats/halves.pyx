"""Weights that a file stores in float16. NumPy widens them one by one, which takes longer than packing them."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, uint16_t, uint32_t
from libc.string cimport memcpy


cdef inline uint32_t single_of(uint16_t half) noexcept nogil:
    """It has no branch, so that the compiler can use vectors."""
    cdef int32_t magnitude = half & 0x7FFF
    cdef uint32_t rebias = (127 - 15) << 23, subnormal
    cdef float tiny = <float>magnitude * <float>2.0**-24
    memcpy(&subnormal, &tiny, 4)
    cdef uint32_t is_subnormal = -<uint32_t>(magnitude < 0x400), is_special = -<uint32_t>(magnitude >= 0x7C00)
    cdef uint32_t normal = (<uint32_t>magnitude << 13) + rebias + (rebias & is_special)
    return <uint32_t>(half >> 15) << 31 | subnormal & is_subnormal | normal & ~is_subnormal


def widen(halves, singles):
    """Both are contiguous and aligned."""
    cdef Py_buffer source, target
    cdef Py_ssize_t index
    PyObject_GetBuffer(halves, &source, PyBUF_SIMPLE)
    try:
        PyObject_GetBuffer(singles, &target, PyBUF_WRITABLE)
        for index in range(min(source.len // 2, target.len // 4)):
            (<uint32_t *>target.buf)[index] = single_of((<const uint16_t *>source.buf)[index])
        PyBuffer_Release(&target)
    finally:
        PyBuffer_Release(&source)
    return singles
