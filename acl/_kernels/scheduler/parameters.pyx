"""Where a kernel's parameters cross into C. Cython fills a struct from a dict; this adds tables, and checks the keys."""

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int64_t

import numpy as np

cnp.import_array()


@cython.final
cdef class Table:
    """Memory that a kernel reads. In its parameters it stands for the address, and the plan keeps it alive."""

    cdef object kept
    cdef size_t address

    def __init__(self, values, cnp.dtype dtype not None):
        cdef cnp.ndarray array
        if not cnp.PyArray_Check(values):
            array = numbers(values, dtype)
        elif values.dtype == dtype:
            array = cnp.PyArray_FROM_OF(values, cnp.NPY_ARRAY_C_CONTIGUOUS | cnp.NPY_ARRAY_ALIGNED)
        else:
            raise TypeError(f"a kernel's table must be {dtype}, got {values.dtype}")
        self.kept, self.address = array, <size_t>cnp.PyArray_DATA(array)

    def __index__(self):
        return self.address

    def __int__(self):
        return self.address


cdef cnp.ndarray numbers(values, cnp.dtype dtype):
    """Flattened. Most are sizes and strides, for which NumPy's own conversion takes longer than the rest of a plan."""
    if dtype.kind != b"i" or dtype.itemsize != 8:
        return np.array(values, dtype, order="C")
    cdef list flat = []
    flatten(values, flat)
    cdef cnp.npy_intp index, count = len(flat)
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(1, &count, cnp.NPY_INT64, False)
    for index in range(count):
        (<int64_t *>cnp.PyArray_DATA(array))[index] = flat[index]
    return array


cdef int flatten(values, list flat) except -1:
    for item in values:
        if isinstance(item, (tuple, list)):
            flatten(item, flat)
        else:
            flat.append(item)
    return 0


def packed_structs(pack, records):
    """A table of structs. `pack` is a kernel module's function from a struct to its bytes."""
    cdef Table table = Table.__new__(Table)
    cdef bytes packed = b"".join([pack(record) for record in records])
    table.kept, table.address = (packed, records), <size_t><const char *>packed
    return table


def address_of_function(module, name):
    capsule = module.__pyx_capi__[name]
    return <size_t>PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


@cython.final
cdef class Watched:
    """A struct's fields, which notes the ones that are read."""

    cdef dict fields, unread
    cdef str path

    def __getitem__(self, key):
        path = f"{self.path}.{key}"
        self.unread.pop(path, None)
        return watched(self.fields[key], path, self.unread)


cdef watched(value, str path, dict unread):
    cdef Watched struct
    if type(value) is list or type(value) is tuple:
        return [watched(item, f"{path}[{index}]", unread) for index, item in enumerate(value)]
    if cnp.PyArray_Check(value):
        raise TypeError(f"{path} is a bare array, whose type nothing checks: pass table(array, dtype)")
    if type(value) is not dict:
        return value
    struct = Watched.__new__(Watched)
    struct.fields, struct.unread, struct.path = value, unread, path
    for key in <dict>value:
        unread[f"{path}.{key}"] = None
    return struct


def check_fields(function, dict fields):
    """Refuses what a kernel module's function would take without a word: a key that its struct lacks, a bare array."""
    cdef dict unread = {}
    function(watched(fields, function.__name__, unread))
    if unread:
        raise TypeError(f"the kernel has no parameter {', '.join(unread)}")
