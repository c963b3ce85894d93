"""The byte shuffle that `repack.pxd` runs. It is the same on every tier."""

from libc.stdint cimport uint8_t
from libc.string cimport memset

cdef enum:
    PATTERN_BYTES = 16  # A block of a vector.


cdef struct Repack:
    Py_ssize_t units_per_block  # 0 if a unit doesn't fit a block.
    Py_ssize_t unit_bytes  # What one unit becomes.
    Py_ssize_t unit_stride
    Py_ssize_t lowest  # The offset of a unit's lowest byte, which is negative if the unit is reversed.
    Py_ssize_t margin  # How many units after a vector's last one its loads and stores may touch.
    uint8_t[PATTERN_BYTES] pattern


cdef inline Repack find_repack(const Py_ssize_t *offsets, Py_ssize_t unit_bytes, Py_ssize_t unit_stride) noexcept nogil:
    """For units that lie `unit_stride` bytes apart, each made of the bytes at these offsets."""
    cdef Py_ssize_t lowest = offsets[0], highest = offsets[0], unit, byte
    cdef Repack how
    memset(&how, 0, sizeof(how))
    for byte in range(unit_bytes):
        lowest, highest = min(lowest, offsets[byte]), max(highest, offsets[byte])
    cdef Py_ssize_t spare = PATTERN_BYTES - (highest - lowest + 1)  # Of a block that starts with a unit.
    if unit_stride <= 0 or spare < 0:
        return how
    how.units_per_block = min(PATTERN_BYTES // unit_bytes, spare // unit_stride + 1)
    how.unit_bytes, how.unit_stride, how.lowest = unit_bytes, unit_stride, lowest
    cdef Py_ssize_t stored_units = (PATTERN_BYTES + unit_bytes - 1) // unit_bytes
    cdef Py_ssize_t loaded_units = (spare + unit_stride - 1) // unit_stride + 1
    how.margin = max(stored_units, loaded_units) - how.units_per_block
    for unit in range(how.units_per_block):
        for byte in range(unit_bytes):
            how.pattern[unit * unit_bytes + byte] = unit * unit_stride + offsets[byte] - lowest
    return how
