"""The table of where a tensor isn't zero. Its length depends on the elements, so no plan can make it."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset

cnp.import_array()

cdef enum:
    BRIEF_ELEMENTS = 4096  # Fewer keep the GIL, since releasing it costs more than it frees.

ctypedef Py_ssize_t (*Find)(
    const char *x, Py_ssize_t count, int item_bytes, bint is_float, int64_t *places, Py_ssize_t room
) noexcept nogil


@cython.final
cdef class NonZero:
    """`find` is the address of a tier's `indexing.find_nonzero`."""

    cdef Find find

    def __init__(self, size_t find):
        self.find = <Find>find

    def indices(self, cnp.ndarray x not None):
        """(axes, count), in the order of the elements."""
        if not cnp.PyArray_IS_C_CONTIGUOUS(x):
            x = cnp.PyArray_NewCopy(x, cnp.NPY_CORDER)
        cdef cnp.npy_intp[2] shape = [cnp.PyArray_NDIM(x), self.search(x, NULL, 0)]
        cdef cnp.ndarray indices = cnp.PyArray_EMPTY(2, shape, cnp.NPY_INT64, False)
        cdef int64_t *rows = <int64_t *>cnp.PyArray_DATA(indices)
        cdef int64_t *last_row = rows + (shape[0] - 1) * shape[1]
        if shape[0] and shape[1]:
            memset(last_row, 0, shape[1] * sizeof(int64_t))  # Another thread may be clearing elements.
            self.search(x, last_row, shape[1])
            if shape[0] > 1:
                unravel(rows, shape[1], cnp.PyArray_DIMS(x), shape[0])
        return indices

    cdef Py_ssize_t search(self, cnp.ndarray x, int64_t *places, Py_ssize_t room) noexcept:
        cdef const char *data = <const char *>cnp.PyArray_DATA(x)
        cdef Py_ssize_t count = cnp.PyArray_SIZE(x)
        cdef int item_bytes = cnp.PyArray_ITEMSIZE(x)
        cdef bint is_float = cnp.PyArray_ISFLOAT(x)
        if count < BRIEF_ELEMENTS:
            return self.find(data, count, item_bytes, is_float, places, room)
        with nogil:
            return self.find(data, count, item_bytes, is_float, places, room)


cdef void unravel(int64_t *rows, Py_ssize_t count, const cnp.npy_intp *extents, int rank) noexcept nogil:
    """From flat places in the last row to an index in each row. It divides only where a place starts a new line."""
    cdef int64_t *places
    cdef int64_t *lines
    cdef int64_t line, start, extent
    cdef Py_ssize_t at
    cdef int axis
    for axis in range(rank - 1, 0, -1):
        places, lines, extent = rows + axis * count, rows + (axis - 1) * count, extents[axis]
        line = start = 0
        for at in range(count):
            if <size_t>(places[at] - start) >= <size_t>extent:
                line = line + 1 if <size_t>(places[at] - start - extent) < <size_t>extent else places[at] // extent
                start = line * extent
            lines[at] = line
            places[at] -= start
