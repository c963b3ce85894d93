"""Gathers short, evenly spaced units of bytes into a dense run, several per shuffle. See acl.operators.repack."""

from acl._kernels cimport simd as v
from acl._kernels.movement.repack_pattern cimport Repack


cdef inline void repack(const Repack *how, char *target, const char *source, Py_ssize_t units) noexcept nogil:
    """It touches nothing outside the first and last unit, on either side."""
    cdef Py_ssize_t unit_bytes = how.unit_bytes, unit_stride = how.unit_stride, byte
    cdef Py_ssize_t source_step = how.units_per_block * unit_stride, target_step = how.units_per_block * unit_bytes
    cdef Py_ssize_t per_vector = how.units_per_block * v.VEC_BLOCKS, enough = per_vector + how.margin
    cdef v.Vec pattern = v.repeat_block(how.pattern)
    source += how.lowest
    while units >= enough:
        v.store_blocks(target, target_step, v.shuffle_bytes(v.load_blocks(source, source_step), pattern))
        source += source_step * v.VEC_BLOCKS
        target += target_step * v.VEC_BLOCKS
        units -= per_vector
    while units > 0:
        for byte in range(unit_bytes):
            target[byte] = source[how.pattern[byte]]
        source += unit_stride
        target += unit_bytes
        units -= 1
