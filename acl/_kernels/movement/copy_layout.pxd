"""How one strided copy goes: a walk over outer axes, and at each place a tile of rows by columns of units.

A unit is a run of bytes that is contiguous on both sides. movement_tables.pyx lays a copy out, and copy.pyx runs it.
"""

from acl._kernels.movement.repack_pattern cimport Repack


cdef struct CopyAxis:
    Py_ssize_t extent
    Py_ssize_t source  # Byte strides.
    Py_ssize_t target


cdef enum CopyMethod:  # Each is a function of copy.pyx.
    UNITS, LISTED, RUNS, SHUFFLED, SPLAT, REPEATED, TRANSPOSED, STAGED, DEINTERLEAVED, INTERLEAVED


cdef struct CopyLayout:  # The outer axes follow it, the fastest first, and then the listed offsets.
    CopyMethod method
    CopyAxis rows
    CopyAxis columns
    Py_ssize_t unit
    Py_ssize_t source_start
    Py_ssize_t target_start
    bint keeps_rows_whole  # The window's second dimension then has one iteration.
    bint rows_are_operands  # Each row has a source of its own; those after the first follow the target.
    bint is_identity  # Onto the source itself there is nothing to do.
    Repack shuffle
    Py_ssize_t outer_count
    Py_ssize_t listed_count


cdef inline CopyAxis *outer_axes(const CopyLayout *layout) noexcept nogil:
    return <CopyAxis *>(layout + 1)


cdef inline Py_ssize_t *listed_offsets(const CopyLayout *layout) noexcept nogil:
    return <Py_ssize_t *>(outer_axes(layout) + layout.outer_count)
