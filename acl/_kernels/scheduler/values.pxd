cimport cython


@cython.final
@cython.no_gc
cdef class Cache:
    cdef readonly object storage, dtype
    cdef readonly tuple shape
    cdef bint has_grown  # If it has, the room after it belongs to another cache.

    cpdef array(self)
    cpdef Cache grown(self, tuple shape, tuple room, pages)


@cython.final
cdef class Items:
    cdef list storage
    cdef Py_ssize_t count

    cpdef list listed(self)


@cython.final
cdef class Arenas:
    cdef readonly list idle

    cpdef take(self, Py_ssize_t size)
    cpdef list slots(self, Py_ssize_t arena_bytes, inputs, outputs)


cpdef as_array(value)
