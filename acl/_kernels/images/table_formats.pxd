"""The records in the tables that image_tables.pyx makes and the kernels read."""

from libc.stdint cimport uint8_t


# The head of a table of picking.pxd. The int32s that follow it say, for each vector of results, where its recipe lies,
# in vectors, and then, by part, where each window starts.
cdef struct Picking:
    Py_ssize_t parts
    Py_ssize_t step  # The bytes that a block yields.
    Py_ssize_t origin  # Where in a row the `source_bytes` start.
    Py_ssize_t source_bytes, target_bytes
    Py_ssize_t source_step  # The bytes of the row that a vector covers on average; 0 if it skips cache lines.
    # The offset of the recipes from this head. By part, each has a vector of shuffles and then any of weights.
    Py_ssize_t recipes
    uint8_t[16] compaction  # Closes the gaps that packing the lanes of weighted parts into bytes leaves.


cdef struct FixedPair:
    Py_ssize_t near, far  # Offsets of the nearer and the farther source row or pixel.
    Py_ssize_t weight  # Q15, of the farther.


cdef struct FloatPair:
    Py_ssize_t near, far
    float[2] weights


cdef struct RowPair:
    Py_ssize_t upper, lower  # Numbers of source rows.
    Py_ssize_t weight  # Q15, of the lower.


cdef struct ColumnGroup:
    Py_ssize_t source, weights  # Offsets in bytes.
