"""Memory for the modules that make tables. Python owns all of it, so an exception leaks nothing."""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize


cdef inline cnp.ndarray new_table(cnp.npy_intp count, int type_number):
    """An uninitialised array."""
    return cnp.PyArray_EMPTY(1, &count, type_number, False)


cdef inline void *temporary(list owner, Py_ssize_t size) except NULL:
    """Uninitialised bytes that last as long as the list."""
    memory = PyBytes_FromStringAndSize(NULL, size + 8)
    owner.append(memory)
    return PyBytes_AS_STRING(memory)


cdef inline Py_ssize_t ceil_div(Py_ssize_t total, Py_ssize_t part) noexcept:
    return (total + part - 1) // part


cdef inline cnp.ndarray as_doubles(value):
    """An array of numbers, or nested lists of them, as contiguous float64. Anything else has no elements."""
    cdef cnp.ndarray array
    try:
        array = value if cnp.PyArray_CheckExact(value) else cnp.PyArray_FROM_O(value)
    except (TypeError, ValueError):
        return new_table(0, cnp.NPY_FLOAT64)
    if not (cnp.PyArray_ISBOOL(array) or cnp.PyArray_ISINTEGER(array) or cnp.PyArray_ISFLOAT(array)):
        return new_table(0, cnp.NPY_FLOAT64)
    cdef int flags = cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    if not cnp.PyArray_ISFLOAT(array) or cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT64:
        return cnp.PyArray_FROM_OTF(array, cnp.NPY_FLOAT64, flags)
    import numpy
    with numpy.errstate(all="ignore"):  # A signalling NaN would warn, before the caller refuses it.
        return cnp.PyArray_FROM_OTF(array, cnp.NPY_FLOAT64, flags)
