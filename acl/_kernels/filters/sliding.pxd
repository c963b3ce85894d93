"""The verbs of filters/sliding.h."""

from acl._kernels cimport simd as v
from acl._kernels.simd cimport Vec


cdef extern from "filters/sliding.h" nogil:
    ctypedef struct Slide:
        pass

    Vec blocks_before(Vec a, Vec b)
    Vec blocks_after(Vec a, Vec b)
    Slide slide_by(Py_ssize_t size)
    Vec slid(Vec a, Vec b, Slide slide)


cdef inline Vec turned(Vec line, Vec shuffle, bint is_left) noexcept nogil:
    """An end block, shuffled, at the other end."""
    line = v.shuffle_bytes(line, shuffle)
    return blocks_after(line, line) if is_left else blocks_before(line, line)
