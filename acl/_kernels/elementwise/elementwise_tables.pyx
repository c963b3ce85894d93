"""The constants of row kernels, made from numbers that may be new at every call."""

cimport cython
cimport numpy as cnp

from acl._kernels.scheduler.parameters cimport Patcher
from acl._kernels.scheduler.tape cimport Recipe, Register

import numpy as np

cnp.import_array()


def numbers(values, cnp.dtype dtype):
    """As a new array. A float that is too large for the type becomes infinite."""
    if dtype.kind != b"f":
        return np.array(values, dtype)
    with np.errstate(over="ignore", under="ignore"):
        return np.array(values, dtype)


@cython.final
cdef class NumbersRecipe(Recipe):
    """An array like `first`, whose elements the patcher writes."""

    cdef cnp.ndarray first
    cdef Patcher patcher

    def __init__(self, cnp.ndarray first not None, Patcher patcher not None):
        self.first, self.patcher = first, patcher

    cdef make(self, const Register *registers):
        cdef int kind = cnp.PyArray_TYPE(self.first)
        cdef cnp.ndarray array = cnp.PyArray_SimpleNew(cnp.PyArray_NDIM(self.first), cnp.PyArray_DIMS(self.first), kind)
        self.patcher.write(<char *>cnp.PyArray_DATA(array), registers)
        return array


def evaluated(program, tuple shape, cnp.dtype dtype):
    """The result of a program that has no other operand."""
    result = np.empty(shape, dtype)
    program.run((result,))
    return result
