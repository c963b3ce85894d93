"""Joins and splits small contiguous arrays at once, with no plan: their number may be new in every call.

Each function gives None for anything else, bad arguments included. The operators then do the job, or refuse it.
"""

cimport numpy as cnp
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memcpy

from acl._kernels.movement.copy_layout cimport CopyAxis
from acl._kernels.movement.strided cimport SpacedUnits, copy_spaced_units

cdef object new_array
from acl._kernels.scheduler.calls import new_array

cnp.import_array()

cdef enum:
    MOST_AXES = 31
    MOST_PARTS = 65535
    LARGEST_PART = 1 << 17  # Bytes, on average. Threads share the copy of a larger one.
    MOST_CHANNELS = 4  # So few narrow parts are the channels of pixels, which a planned copy shuffles.
    NARROW_BYTES = 32
    TINY_BYTES = 1024  # In all. No shuffle would save what looking up its plan costs.
    ROWS_TOGETHER = 64  # Each part copies so many while those of the whole are in the first cache.
    BRIEF_BYTES = 1 << 16  # A shorter copy keeps the GIL.
    SLAB_BYTES = 4096  # Small parts share so much memory, all of which any of them keeps alive.
    SLAB_PARTS = 16  # Fewer wouldn't repay it.


cdef struct Part:  # A dense matrix, whose rows lie beside those of the other parts in the whole.
    char *data
    Py_ssize_t row_bytes


cdef void copy_rows(char *whole, const Part *parts, Py_ssize_t count, Py_ssize_t rows, bint joins) noexcept nogil:
    cdef Py_ssize_t row_bytes = 0, row = 0, taken, index, width
    cdef char *place
    cdef char *part
    for index in range(count):
        row_bytes += parts[index].row_bytes
    while row < rows and row_bytes:
        place, taken = whole + row * row_bytes, min(<Py_ssize_t>ROWS_TOGETHER, rows - row)
        for index in range(count):
            width = parts[index].row_bytes
            part = parts[index].data + row * width
            if width and joins:
                copy_spaced_units(SpacedUnits(place, part, CopyAxis(taken, width, row_bytes)), width)
            elif width:
                copy_spaced_units(SpacedUnits(part, place, CopyAxis(taken, row_bytes, width)), width)
            place += width
        row += taken


cdef int copy_parts(cnp.ndarray whole, tuple arrays, Py_ssize_t rows, bint joins) except -1:
    cdef Py_ssize_t count = len(arrays), index
    cdef char *data = <char *>cnp.PyArray_DATA(whole)
    cdef Part *parts = <Part *>PyMem_Malloc(count * sizeof(Part))
    if parts == NULL:
        raise MemoryError
    for index in range(count):
        parts[index].data = <char *>cnp.PyArray_DATA(<cnp.ndarray>arrays[index])
        parts[index].row_bytes = bytes_of(<cnp.ndarray>arrays[index], 0) // rows
    if bytes_of(whole, 0) < BRIEF_BYTES:
        copy_rows(data, parts, count, rows, joins)
    else:
        with nogil:
            copy_rows(data, parts, count, rows, joins)
    PyMem_Free(parts)
    return 0


cdef inline Py_ssize_t bytes_of(cnp.ndarray array, int first_axis) noexcept:
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    cdef int axis
    for axis in range(first_axis, cnp.PyArray_NDIM(array)):
        size *= cnp.PyArray_DIM(array, axis)
    return size


cdef inline Py_ssize_t rows_before(cnp.ndarray array, int axis) noexcept:
    cdef Py_ssize_t rows = 1
    for axis in range(axis):
        rows *= cnp.PyArray_DIM(array, axis)
    return rows


cdef inline bint is_plain(value) noexcept:
    if not cnp.PyArray_CheckExact(value):
        return False
    cdef cnp.ndarray array = <cnp.ndarray>value
    cdef int kind = cnp.PyArray_TYPE(array)
    cdef bint is_supported = kind <= cnp.NPY_DOUBLE or kind == cnp.NPY_FLOAT16
    return is_supported and cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_NDIM(array) <= MOST_AXES


cdef inline int axis_of(value, int rank) except? -1:
    """From the front, or -1 if it isn't an axis."""
    return <int>(value % rank) if type(value) is int and -rank <= value < rank else -1


cdef inline bint is_suited(Py_ssize_t size, Py_ssize_t rows, Py_ssize_t count) noexcept:
    if not size or size > count * LARGEST_PART:
        return False
    return count > MOST_CHANNELS or size <= TINY_BYTES or rows == 1 or size // rows >= count * NARROW_BYTES


cdef inline bint is_like(cnp.ndarray array, cnp.ndarray first, int free_axis) noexcept:
    cdef int axis
    if cnp.PyArray_TYPE(array) != cnp.PyArray_TYPE(first) or cnp.PyArray_NDIM(array) != cnp.PyArray_NDIM(first):
        return False
    for axis in range(cnp.PyArray_NDIM(first)):
        if axis != free_axis and cnp.PyArray_DIM(array, axis) != cnp.PyArray_DIM(first, axis):
            return False
    return True


cdef list shape_of(cnp.ndarray array):
    return [cnp.PyArray_DIM(array, axis) for axis in range(cnp.PyArray_NDIM(array))]


def joined(given, given_axis, bint stacks):
    """As `np.concatenate`, or as `np.stack`."""
    cdef tuple arrays = tuple(given) if type(given) in (list, tuple) else ()
    if not arrays or not is_plain(arrays[0]):
        return None
    cdef cnp.ndarray first = <cnp.ndarray>arrays[0]
    cdef int axis = axis_of(given_axis, cnp.PyArray_NDIM(first) + stacks)
    cdef Py_ssize_t extent = 0, size = 0
    if axis < 0:
        return None
    for array in arrays:
        if not is_plain(array) or not is_like(<cnp.ndarray>array, first, -1 if stacks else axis):
            return None
        extent += 1 if stacks else cnp.PyArray_DIM(<cnp.ndarray>array, axis)
        size += bytes_of(<cnp.ndarray>array, 0)
    if not is_suited(size, rows_before(first, axis), len(arrays)):
        return None
    cdef list shape = shape_of(first)
    shape[axis : axis + (not stacks)] = [extent]
    whole = new_array(tuple(shape), first.dtype)
    copy_parts(whole, arrays, rows_before(first, axis), True)
    return whole


cdef list lengths_of(sections, Py_ssize_t extent):
    """Of so many equal parts, or of those between indices that are in order."""
    if type(sections) is int:
        return [extent // sections] * sections if 0 < sections <= MOST_PARTS and extent % sections == 0 else None
    if type(sections) not in (list, tuple) or len(sections) >= MOST_PARTS:
        return None
    cdef list lengths = []
    start = 0
    for stop in (*sections, extent):
        if type(stop) is not int or stop < start:
            return None
        lengths.append(stop - start)
        start = stop
    return lengths


cdef list equal_parts(Py_ssize_t count, Py_ssize_t size, int rank, cnp.npy_intp *shape, int kind):
    """New arrays of `size` bytes. Allocating for each small one would take longer than all the rest."""
    cdef Py_ssize_t together = min(SLAB_BYTES // size, count), index
    if together < SLAB_PARTS:
        return [cnp.PyArray_SimpleNew(rank, shape, kind) for _ in range(count)]
    cdef list parts = []
    for index in range(count):
        if index % together == 0:
            slab = PyByteArray_FromStringAndSize(NULL, min(together, count - index) * size)
        part = cnp.PyArray_SimpleNewFromData(rank, shape, kind, PyByteArray_AS_STRING(slab) + index % together * size)
        cnp.set_array_base(part, slab)
        parts.append(part)
    return parts


def parted(x, given_axis, sections, bint unstacks):
    """As `np.split`, or as `np.unstack`, but into new arrays."""
    if not is_plain(x):
        return None
    cdef cnp.ndarray whole = <cnp.ndarray>x
    cdef int rank = cnp.PyArray_NDIM(whole), axis = axis_of(given_axis, rank), kind = cnp.PyArray_TYPE(whole)
    cdef cnp.npy_intp[MOST_AXES] shape
    if axis < 0:
        return None
    cdef Py_ssize_t extent = cnp.PyArray_DIM(whole, axis), rows = rows_before(whole, axis)
    cdef list lengths = lengths_of(extent if unstacks else sections, extent), parts = []
    if lengths is None or not is_suited(bytes_of(whole, 0), rows, len(lengths)):
        return None
    memcpy(shape, cnp.PyArray_DIMS(whole), rank * sizeof(cnp.npy_intp))
    if unstacks:
        rank -= 1
        memcpy(&shape[axis], cnp.PyArray_DIMS(whole) + axis + 1, (rank - axis) * sizeof(cnp.npy_intp))
    else:
        shape[axis] = lengths[0]
    if unstacks or type(sections) is int:
        parts = equal_parts(len(lengths), bytes_of(whole, 0) // len(lengths), rank, shape, kind)
    else:
        for length in lengths:
            shape[axis] = length
            parts.append(cnp.PyArray_SimpleNew(rank, shape, kind))
    arrays = tuple(parts)
    copy_parts(whole, arrays, rows, False)
    return arrays
