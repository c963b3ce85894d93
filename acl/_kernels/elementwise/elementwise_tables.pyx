"""The constants of row kernels, made from numbers that may be new at every call."""

cimport cython
cimport numpy as cnp

from acl._kernels.scheduler.tape cimport Places, Recipe, Register

import numpy as np

cnp.import_array()


def numbers(values, cnp.dtype dtype):
    """As a new array. A float that is too large for the type becomes infinite."""
    if dtype.kind != b"f":
        return np.array(values, dtype)
    with np.errstate(over="ignore", under="ignore"):
        return np.array(values, dtype)


@cython.final
cdef class FloatsRecipe(Recipe):
    """An array like `first`, which is float32 or float64, of the reals in those registers."""

    cdef cnp.ndarray first
    cdef Places places

    def __init__(self, cnp.ndarray first not None, places):
        self.first, self.places = first, Places(places)

    cdef make(self, const Register *registers):
        cdef int kind = cnp.PyArray_TYPE(self.first)
        cdef cnp.ndarray array = cnp.PyArray_SimpleNew(cnp.PyArray_NDIM(self.first), cnp.PyArray_DIMS(self.first), kind)
        cdef Py_ssize_t index
        for index in range(self.places.count):
            if kind == cnp.NPY_FLOAT32:
                (<float *>cnp.PyArray_DATA(array))[index] = <float>registers[self.places.items[index]].real
            else:
                (<double *>cnp.PyArray_DATA(array))[index] = registers[self.places.items[index]].real
        return array


def evaluated(program, tuple shape, cnp.dtype dtype):
    """The result of a program that has no other operand."""
    result = np.empty(shape, dtype)
    program.run((result,))
    return result
