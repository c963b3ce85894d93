"""Turns arguments into words that can be compared and hashed quickly, and copies them with their numbers replaced."""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.ref cimport Py_INCREF
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH
from libc.stdlib cimport malloc
from libc.string cimport memcpy

from acl._kernels.scheduler.tape cimport Register, Traced, is_traced

import enum

import numpy as np

from acl.core import quantization, types

cnp.import_array()

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    object PyObject_GenericGetDict(object value, void *context)  # Its `__dict__`, without a lookup.

cdef object QuantizationInfo = quantization.QuantizationInfo, Record = types.Record, Enum = enum.Enum
cdef object ndarray = np.ndarray, DType = np.dtype
cdef object Boolean = np.bool_, Integer = np.integer, Floating = np.floating, LongDouble = np.longdouble

cdef enum:
    LARGEST_ARRAY_BYTES = 32768
    MOST_WORDS = 1 << 18
    DEEPEST_NEST = 8


cdef int grow(Key *key) except -1:
    cdef Py_ssize_t capacity = 4 * key.capacity
    if capacity > MOST_WORDS:
        key.is_opaque, key.size = True, 0
        return 0
    cdef int64_t *words = <int64_t *>malloc(capacity * (sizeof(int64_t) + 1))
    if words == NULL:
        raise MemoryError
    memcpy(words, key.words, key.size * sizeof(int64_t))
    memcpy(words + capacity, key.roles, key.size)
    free_words(key)
    key.words, key.roles, key.capacity = words, <unsigned char *>(words + capacity), capacity
    return 0


cdef int put_bytes(Key *key, const char *data, Py_ssize_t size, Role role) except -1:
    cdef int64_t word
    cdef Py_ssize_t whole = size & -8, at
    for at in range(0, whole, 8):
        memcpy(&word, data + at, 8)
        put(key, word, role)
    word = 0
    for at in range(whole, size):
        word = word << 8 | <unsigned char>data[at]
    return put(key, word, role) if whole < size else 0


cdef int put_by_index(Key *key, array) except -1:
    if key.arrays == NULL:
        arrays = []
        Py_INCREF(arrays)
        key.arrays = <PyObject *>arrays
    put(key, len(<list>key.arrays), ARRAY)
    (<list>key.arrays).append(array)
    return 0


cdef inline int put_integer(Key *key, value) except -1:
    cdef int overflow
    put(key, PyLong_AsLongLongAndOverflow(value, &overflow), NUMBER)
    key.is_opaque |= overflow != 0
    return 0


cdef inline int put_real(Key *key, double value) except -1:
    cdef Register register
    register.real = value
    return put(key, register.integer, NUMBER)


cdef int put_layout(Key *key, cnp.ndarray array) except -1:
    """An operand: its extents, then its strides unless it is contiguous."""
    cdef int axis, rank = cnp.PyArray_NDIM(array)
    cdef bint is_contiguous = cnp.PyArray_IS_C_CONTIGUOUS(array)
    cdef int flags = is_contiguous << 2 | cnp.PyArray_ISALIGNED(array) << 1 | cnp.PyArray_ISNOTSWAPPED(array)
    put(key, -1 - (cnp.PyArray_TYPE(array) << 10 | rank << 3 | flags), FIXED)
    for axis in range(rank):
        put(key, cnp.PyArray_DIM(array, axis), NUMBER)
    for axis in range(0 if is_contiguous else rank):
        put(key, cnp.PyArray_STRIDE(array, axis), NUMBER)
    return 0


cdef int put_array(Key *key, cnp.ndarray array) except -1:
    """An option, such as a matrix."""
    if array.dtype.kind not in "biuf" or cnp.PyArray_NBYTES(array) >= LARGEST_ARRAY_BYTES:
        key.is_opaque = True
        return 0
    put(key, cnp.PyArray_TYPE(array) << 8 | cnp.PyArray_NDIM(array) << 1 | cnp.PyArray_ISNOTSWAPPED(array), FIXED)
    put_bytes(key, <const char *>cnp.PyArray_DIMS(array), cnp.PyArray_NDIM(array) * sizeof(cnp.npy_intp), FIXED)
    put_by_index(key, array)
    array = cnp.PyArray_GETCONTIGUOUS(array)
    return put_bytes(key, <const char *>cnp.PyArray_DATA(array), cnp.PyArray_NBYTES(array), ELEMENTS)


cdef int put_quantization(Key *key, dict fields) except -1:
    """One scale and offset are numbers; those of each channel belong to the kind."""
    cdef bytes encoded
    scale = fields["scale"]
    if type(scale) is ndarray:
        encoded = fields["_key"]
        put(key, len(encoded), FIXED)
        return put_bytes(key, <const char *>encoded, len(encoded), FIXED)
    put_value(key, scale, 0)
    put_value(key, fields["offset"], 0)
    return put_value(key, fields["axis"], 0)


cdef int put_value(Key *key, value, int depth) except -1:
    """By type and value, so that 1, 1.0 and True differ. `rebuilt` walks a value in the same order."""
    cdef Py_ssize_t start
    kind = type(value)
    if is_traced(value):
        start, key.has_traced = key.size, True
        put_value(key, (<Traced>value).hint, depth)
        for start in range(start, key.size):
            key.roles[start] |= IS_TRACED if key.roles[start] != FIXED else 0
        return 0
    put(key, <size_t><void *>kind, FIXED)
    if value is None:
        pass
    elif kind is int:
        put_integer(key, value)
    elif kind is float:
        put_real(key, value)
    elif kind is bool or kind is Boolean:
        put(key, bool(value), FIXED)
    elif kind is str and PyUnicode_IS_ASCII(value):
        put(key, PyUnicode_GET_LENGTH(value), FIXED)
        put_bytes(key, <const char *>PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value), FIXED)
    elif kind is QuantizationInfo:
        put_quantization(key, PyObject_GenericGetDict(value, NULL))
    elif is_a(value, Enum) or is_a(value, type) or is_a(value, DType):
        put(key, <size_t><void *>value, FIXED)  # Whatever is kept under the key keeps it alive.
    elif kind is ndarray:
        put_array(key, <cnp.ndarray>value)
    elif depth < DEEPEST_NEST and (items := items_of(value)) is not None:
        put(key, -len(items), FIXED)
        for item in items:
            if not key.is_opaque:
                put_value(key, item, depth + 1)
    elif is_numpy_number(value) and kind is not LongDouble:
        put_by_index(key, value)  # As an object, since its type may choose the result's.
        put(key, 0, ELEMENTS)
        cnp.PyArray_ScalarAsCtype(value, &key.words[key.size - 1])
    else:
        key.is_opaque = True
    return 0


cdef inline bint is_numpy_number(value) noexcept:
    return is_a(value, Integer) or is_a(value, Floating)


cdef inline items_of(value):
    """Those of a container that `rebuilt` can make again."""
    kind = type(value)
    if kind is tuple or kind is list:
        return value
    if is_a(value, Record):
        return (<dict>PyObject_GenericGetDict(value, NULL)).values()
    if kind is dict:
        return [*(<dict>value).keys(), *(<dict>value).values()]
    return value if isinstance(value, tuple) and hasattr(value, "_fields") else None


def rebuilt(value, replace, int depth=0):
    """A copy in which `replace(x)` stands for each number and array."""
    kind = type(value)
    if kind is int or kind is float or kind is ndarray or is_numpy_number(value):
        return replace(value)
    if depth > 2 * DEEPEST_NEST or items_of(value) is None or (kind is QuantizationInfo and value._key is not None):
        return value
    items = [rebuilt(item, replace, depth + 1) for item in items_of(value)]
    if kind is dict:
        return dict(zip(items[:len(value)], items[len(value):]))
    if not is_a(value, Record):
        return items if kind is list else tuple.__new__(kind, items)
    record = object.__new__(kind)
    record.__dict__.update(zip(value.__dict__, items))
    return record


def detached(value):
    """A copy that shares no array or list with the caller, who may change them, and whose views may hold much more."""
    return rebuilt(value, lambda leaf: leaf.copy() if type(leaf) is ndarray else leaf)


cdef bytes key_bytes(const Key *key):
    return PyBytes_FromStringAndSize(<const char *>key.words, key.size * sizeof(int64_t))
