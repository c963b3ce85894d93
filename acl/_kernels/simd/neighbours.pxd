"""The verbs of simd/neighbours.h."""

from acl._kernels cimport simd as v
from acl._kernels.simd cimport Vec


cdef extern from "simd/neighbours.h" nogil:
    ctypedef struct ByteShift:
        pass

    Vec blocks_before(Vec a, Vec b)
    Vec blocks_after(Vec a, Vec b)
    Vec moved_on(Vec current, Vec next, int size)
    Vec moved_back(Vec previous, Vec current, int size)
    ByteShift shift_by(Py_ssize_t size)
    Vec shifted_bytes(Vec a, Vec b, ByteShift shift)


cdef inline Vec end_block_beyond(Vec line, Vec shuffle, bint is_left) noexcept nogil:
    """An end block, shuffled, at the other end."""
    line = v.shuffle_bytes(line, shuffle)
    return blocks_after(line, line) if is_left else blocks_before(line, line)
