cimport cython

from acl._kernels.scheduler.keys cimport Key


@cython.final
cdef class Kind:
    cdef bytes first, roles
    cdef bytes varies
    cdef tuple templates
    cdef object kept
    cdef double credit


@cython.final
cdef class Binder:
    cdef object __weakref__
    cdef readonly object build
    cdef dict kinds
    cdef readonly Py_ssize_t builds
    cdef public bint traces_all

    cdef Kind known_kind(self, const Key *key)
    cdef Kind kind_of(self, const Key *key, kept)
    cdef replayed(self, Kind kind, const Key *key)
    cdef traced(self, Kind kind, const Key *key, tuple arguments)
