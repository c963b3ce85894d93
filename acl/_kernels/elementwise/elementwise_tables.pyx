"""The constants of row kernels, made from numbers that may be new at every call."""

cimport numpy as cnp

import numpy as np

cnp.import_array()


def numbers(values, cnp.dtype dtype):
    """A number or a tuple of them, as an array. A float that is too large for the type becomes infinite."""
    if dtype.kind != b"f":
        return np.array(values, dtype)
    if dtype.itemsize == 2:
        with np.errstate(over="ignore", under="ignore"):
            return np.array(values, dtype)
    cdef bint is_tuple = type(values) is tuple
    cdef cnp.npy_intp index, count = len(values) if is_tuple else 1
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(is_tuple, &count, dtype.type_num, False)
    cdef double value
    for index in range(count):
        value = values[index] if is_tuple else values
        if dtype.itemsize == 4:
            (<float *>cnp.PyArray_DATA(array))[index] = <float>value
        else:
            (<double *>cnp.PyArray_DATA(array))[index] = value
    return array


def evaluated(program, tuple shape, cnp.dtype dtype):
    """The result of a program that has no other operand."""
    result = np.empty(shape, dtype)
    program.run((result,))
    return result
