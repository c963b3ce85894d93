"""Packs a matrix of floats whose columns are adjacent."""

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F32, VEC_BYTES, Lane

cdef enum:
    ROWS_AT_ONCE = 4  # They fill whole lines of a panel. More may evict each other, if they lie 4 KiB apart.


cdef inline void pack_row_group(
    Lane lane, int rows, char *target, Py_ssize_t panel_stride, const char *source, Py_ssize_t row_stride,
    Py_ssize_t columns
) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F32)
    cdef int row
    while columns >= lanes:
        for row in range(rows):
            v.prefetch(source + (ROWS_AT_ONCE + row) * row_stride)
            v.store(target + row * VEC_BYTES, v.load_as(F32, lane, source + row * row_stride, lanes))
        target, source, columns = target + panel_stride, source + lanes * v.size_of(lane), columns - lanes
    for row in range(rows if columns > 0 else 0):
        v.store(target + row * VEC_BYTES, v.load_as(F32, lane, source + row * row_stride, columns))


cdef inline void pack_float_rows(
    Lane lane, char *panels, Py_ssize_t panel_stride, const char *source, Py_ssize_t row_stride, Py_ssize_t rows,
    Py_ssize_t columns
) noexcept nogil:
    """A few rows go to all panels at a time, so that reads are sequential. The last panel is padded with zeros."""
    while rows >= ROWS_AT_ONCE:
        pack_row_group(lane, ROWS_AT_ONCE, panels, panel_stride, source, row_stride, columns)
        panels += ROWS_AT_ONCE * VEC_BYTES
        source += ROWS_AT_ONCE * row_stride
        rows -= ROWS_AT_ONCE
    if rows:
        pack_row_group(lane, rows, panels, panel_stride, source, row_stride, columns)
