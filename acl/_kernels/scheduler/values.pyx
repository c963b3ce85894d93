"""What a model's run holds: arenas, new arrays and views of them, and the values that grow in place."""

cimport cython
cimport numpy as cnp

import math

from acl._kernels.scheduler import pages

cnp.import_array()

cdef enum:
    MOST_AXES = 64  # NumPy's limit.

cdef object Pages = pages.Pages, prod = math.prod


@cython.final
@cython.no_gc
cdef class Cache:
    """A tensor at the start of a longer array, into which it can grow. Its elements never change."""

    def __init__(self, storage, tuple shape=None):
        self.storage, self.shape, self.dtype = storage, storage.shape if shape is None else shape, storage.dtype

    cpdef array(self):
        return self.storage if self.shape == self.storage.shape else self.storage[corner(self.shape)]

    cpdef Cache grown(self, tuple shape, tuple room, pages):
        """A cache that starts as this one does, in an array of the shape `room`. The caller writes the rest.

        A token reads a little of every cache, so those that move together share their `pages`.
        """
        if self.has_grown or self.storage.shape != room:
            storage = pages.take(prod(room) * self.dtype.itemsize).view(self.dtype).reshape(room)
            storage[corner(self.shape)] = self.array()
            self.storage = storage  # This one moves too, so that only one layer's cache exists twice at a time.
        self.has_grown = True
        cdef Cache grown = Cache.__new__(Cache)
        grown.storage, grown.shape, grown.dtype = self.storage, shape, self.dtype
        return grown


@cython.final
cdef class Items:
    """A sequence during a run: the first arrays of a list, into which it can grow. It never changes."""

    def __init__(self, list arrays not None):
        self.storage, self.count = arrays, len(arrays)

    def __len__(self):
        return self.count

    def at(self, position):
        if not -self.count <= position < self.count:
            raise IndexError(f"position {position} is out of range for {self.count} items")
        return self.storage[<Py_ssize_t>(position + self.count if position < 0 else position)]

    cpdef list listed(self):
        return self.storage[:self.count]

    def appended(self, array):
        """An empty one may be a model's constant, so it never grows in place."""
        cdef list storage = self.storage if 0 < self.count == len(self.storage) else self.listed()
        storage.append(array)
        return Items(storage)


cpdef as_array(value):
    return (<Cache>value).array() if type(value) is Cache else value


cdef tuple corner(tuple shape):
    return tuple([slice(extent) for extent in shape])


cdef int write_sizes(cnp.npy_intp *target, tuple sizes) except -1:
    cdef Py_ssize_t axis
    if len(sizes) > MOST_AXES:
        raise ValueError(f"an array can't have {len(sizes)} axes")
    for axis in range(len(sizes)):
        target[axis] = sizes[axis]
    return 0


cpdef empty(tuple shape, cnp.dtype dtype):
    cdef cnp.npy_intp[MOST_AXES] extents
    write_sizes(extents, shape)
    return cnp.PyArray_SimpleNew(len(shape), extents, dtype.type_num)


def views_of(places, slots):
    """An array for each `Place` of an executable."""
    return [view_of(place, slots) for place in places]


cpdef view_of(place, slots):
    """As `np.ndarray` over a buffer, in a fraction of the time."""
    cdef Py_ssize_t offset
    cdef tuple shape, strides
    cdef cnp.dtype dtype
    array, slot, offset, shape, strides, dtype = place[:]
    cdef cnp.ndarray memory = <cnp.ndarray?>(slots[slot] if array is None else array)
    cdef cnp.npy_intp[MOST_AXES] extents, steps
    cdef Py_ssize_t axis, start = offset, stop = offset + dtype.itemsize
    write_sizes(extents, shape)
    write_sizes(steps, strides)
    for axis in range(len(shape)):
        if extents[axis] == 0:
            return empty(shape, dtype)
        start += min((extents[axis] - 1) * steps[axis], 0)
        stop += max((extents[axis] - 1) * steps[axis], 0)
    if start < 0 or stop > cnp.PyArray_NBYTES(memory):
        raise ValueError(f"bytes {start} to {stop} aren't within {cnp.PyArray_NBYTES(memory)}")
    return view_at(memory, offset, len(shape), extents, steps, dtype.type_num)


cpdef bytes_from(cnp.ndarray memory, Py_ssize_t offset):
    """Those of a contiguous array, from an offset on."""
    cdef cnp.npy_intp count = max(cnp.PyArray_NBYTES(memory) - offset, 0)
    return view_at(memory, offset, 1, &count, NULL, cnp.NPY_UINT8)


cdef view_at(cnp.ndarray memory, Py_ssize_t offset, int rank, cnp.npy_intp *extents, cnp.npy_intp *steps, int kind):
    cdef char *data = <char *>cnp.PyArray_DATA(memory) + offset
    cdef int flags = cnp.PyArray_FLAGS(memory) & cnp.NPY_ARRAY_WRITEABLE
    cdef cnp.ndarray view = cnp.PyArray_New(cnp.ndarray, rank, extents, kind, steps, data, 0, flags, None)
    cnp.set_array_base(view, memory)
    return view


@cython.final
cdef class Arenas:
    """A model's arenas: one for each run that is under way at the same time, shared by all its programs."""

    def __init__(self):
        self.idle = []

    cpdef take(self, Py_ssize_t size):
        """Uninitialised bytes that start on a cache line."""
        with cython.critical_section(self):
            arena = self.idle.pop() if self.idle else None
        if arena is not None and cnp.PyArray_NBYTES(<cnp.ndarray?>arena) >= size:
            return arena
        length = <object>size if arena is None else <object>size + size // 4  # What has grown tends to go on growing.
        arena = None
        return Pages().take(length)

    cpdef list slots(self, Py_ssize_t arena_bytes, inputs, outputs):
        """An arena, the inputs, and a new array for the (shape, dtype) of each output."""
        cdef list slots = [None, *inputs]
        for shape, dtype in outputs:
            slots.append(empty(shape, dtype))
        slots[0] = self.take(arena_bytes)
        return slots
