cimport cython

from acl._kernels.scheduler.tape cimport Places, Recipe, Register


cdef struct Patch:
    Py_ssize_t offset, size, register
    char code  # The field's, as in Python's `struct`.
    char source  # What the register holds.


@cython.final
@cython.no_gc
cdef class Table:
    cdef object memory  # An array or bytes,
    cdef object kept  # and what those point to.
    cdef size_t address


@cython.final
cdef class Patcher(Recipe):
    cdef bytes first
    cdef object kept
    cdef Patch *patches
    cdef Py_ssize_t count
    cdef Places objects

    cdef int write(self, char *data, const Register *registers) except -1
    cdef bytes patched(self, const Register *registers)
    cdef pointed_to(self, const Register *registers)


cdef list tables_in(parameters)
cdef Table table_of(bytes packed, kept)
