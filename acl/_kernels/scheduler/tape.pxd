cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t


cdef union Register:
    int64_t integer
    double real
    PyObject *pointer


cdef struct Instruction:
    int operation, target, a, b, c


cdef class Traced:
    cdef readonly object trace, hint
    cdef readonly Py_ssize_t register


@cython.final
cdef class Places:
    cdef Py_ssize_t *items
    cdef Py_ssize_t count


@cython.final
@cython.no_gc
cdef class Frame:
    cdef Register *registers
    cdef Py_ssize_t size
    cdef Places objects


@cython.final
cdef class Pattern:
    cdef int form
    cdef Py_ssize_t register
    cdef object value
    cdef tuple places, parts

    cdef fill(self, const Register *registers)


cdef class Recipe:
    cdef make(self, const Register *registers)


@cython.final
cdef class Template:
    cdef Instruction *instructions
    cdef Py_ssize_t instruction_count
    cdef Places inputs
    cdef tuple input_types, calls
    cdef Pattern result
    cdef Frame last

    cdef replay(self, const Register *inputs)


cdef inline bint is_traced(value) noexcept:
    """By the true type: a traced value claims the class of its hint."""
    return isinstance(value, Traced)
