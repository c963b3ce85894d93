"""Where a kernel's parameters cross into C. `layout.h` fills a struct from a dict; this adds tables and patches."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int8_t, int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

import numpy as np

cnp.import_array()


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Table:
    """Memory that a kernel reads. In its parameters it stands for the address, and the plan keeps it alive."""

    def __init__(self, values, cnp.dtype dtype not None):
        if cnp.PyArray_Check(values) and values.dtype != dtype:
            raise TypeError(f"a kernel's table must be {dtype}, got {values.dtype}")
        holding(self, values if cnp.PyArray_Check(values) else np.array(values, dtype))

    @property
    def packed(self):
        """Its bytes."""
        return self.memory if type(self.memory) is bytes else self.memory.tobytes()

    def __index__(self):
        return self.address

    def __int__(self):
        return self.address


cdef Table holding(Table table, cnp.ndarray array):
    if not cnp.PyArray_ISCARRAY_RO(array):
        array = cnp.PyArray_NewCopy(array, cnp.NPY_CORDER)
    table.memory, table.address = array, <size_t>cnp.PyArray_DATA(array)
    return table


cdef list tables_in(parameters):
    """What a struct that was filled from them points to. Their numbers and containers needn't be kept."""
    cdef list tables = []
    add_tables(parameters, tables)
    return tables


cdef add_tables(value, list tables):
    if isinstance(value, dict):
        for item in (<dict>value).values():
            add_tables(item, tables)
    elif isinstance(value, (list, tuple)):
        for item in value:
            add_tables(item, tables)
    elif not isinstance(value, (int, float)):
        tables.append(value)


cdef Table table_of(bytes packed, kept):
    cdef Table table = Table.__new__(Table)
    table.memory, table.kept, table.address = packed, kept, <size_t><const char *>packed
    return table


@cython.final
cdef class TableRecipe(Recipe):
    """`Table(array, dtype)` again, for the array in a register."""

    cdef Py_ssize_t register
    cdef cnp.dtype dtype

    def __init__(self, register, cnp.dtype dtype not None):
        self.register, self.dtype = register, dtype

    cdef make(self, const Register *registers):
        cdef cnp.ndarray array = <object>registers[self.register].pointer
        return holding(Table.__new__(Table), array) if array.descr is self.dtype else Table(array, self.dtype)


def packed_structs(pack, records):
    """A table of structs. `pack` is a kernel module's function from a struct to its bytes."""
    return table_of(b"".join([pack(record) for record in records]), tables_in(records))


@cython.final
cdef class Patcher(Recipe):
    """Copies packed structs or numbers, with new values in some fields. As a recipe, it makes a table of them.

    `fields` has the offset, `struct` code and hint of each register's field. `kept` is what the other fields point to.
    """

    def __cinit__(self, bytes first not None, kept, list fields, list registers):
        self.first, self.kept, self.patches = first, kept, <Patch *>calloc(len(fields) + 1, sizeof(Patch))
        if self.patches == NULL:
            raise MemoryError
        objects = []
        for (offset, code, hint), register in zip(fields, registers):
            source = "n" if type(hint) is int else "r" if type(hint) is float else "s" if code == "s" else "t"
            size = len(hint) if code == "s" else np.dtype(code).itemsize
            suits = type(hint) is Table if source == "t" else source != "r" or code in "fd?"
            if not suits or not 0 <= offset <= len(first) - size:
                raise TypeError(f"can't patch a field at {offset} with {type(hint).__name__}")
            self.patches[self.count] = Patch(offset, size, register, ord(code), ord(source))
            self.count += 1
            objects += [register] * (source == "t")
        self.objects = Places(objects)

    def __dealloc__(self):
        free(self.patches)

    cdef make(self, const Register *registers):
        return table_of(self.patched(registers), self.pointed_to(registers))

    cdef int write(self, char *data, const Register *registers) except -1:
        cdef Py_ssize_t index
        memcpy(data, <const char *>self.first, len(self.first))
        for index in range(self.count):
            write_field(data, &self.patches[index], registers[self.patches[index].register])
        return 0

    cdef bytes patched(self, const Register *registers):
        cdef bytes packed = PyBytes_FromStringAndSize(NULL, len(self.first))
        self.write(packed, registers)
        return packed

    cdef pointed_to(self, const Register *registers):
        """What the patched bytes need kept alive."""
        cdef Py_ssize_t index
        if self.objects.count == 0:
            return self.kept
        if self.objects.count == 1:  # As in every copy. A list would slow its binding.
            return self.kept, <object>registers[self.objects.items[0]].pointer
        return self.kept, [<object>registers[self.objects.items[index]].pointer for index in range(self.objects.count)]


cdef union Field:
    int8_t int8
    int64_t int64
    float float32
    double float64


cdef inline int write_field(char *data, const Patch *patch, Register value) except -1:
    cdef char *target = data + patch.offset
    cdef Field field
    cdef bytes text
    if patch.source == b"s":
        text = <bytes><object>value.pointer
        if len(text) != patch.size:
            raise OverflowError("a field of bytes changed its length")
        memcpy(target, <const char *>text, patch.size)
        return 0
    if patch.source == b"t":
        field.int64 = (<Table><object>value.pointer).address
    elif patch.code == b"d":
        field.float64 = value.real if patch.source == b"r" else <double>value.integer
    elif patch.code == b"f":
        field.float32 = <float>(value.real if patch.source == b"r" else <double>value.integer)
    elif patch.code == b"?":
        field.int8 = value.real != 0 if patch.source == b"r" else value.integer != 0
    else:
        require_range(patch, value.integer)
        field.int64 = value.integer  # Both architectures keep the low bytes first.
    if patch.size == 8:
        memcpy(target, &field, 8)
    else:
        memcpy(target, &field, patch.size)
    return 0


cdef inline int require_range(const Patch *patch, int64_t value) except -1:
    cdef bint is_signed = patch.code >= b"a"
    cdef int64_t above = value >> (8 * patch.size - is_signed) if patch.size < 8 else -(value < 0)
    if above != 0 and not (is_signed and above == -1):
        raise OverflowError("a kernel's parameter doesn't fit its field")
    return 0


def address_of_function(module, name):
    capsule = module.__pyx_capi__[name]
    return <size_t>PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
