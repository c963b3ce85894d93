"""Reads the bytecode of acl's modules, for `acl.core.importing`."""

from cpython.object cimport PyObject
from libc.stdint cimport uint32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open
from posix.stat cimport stat, struct_stat
from posix.unistd cimport close, read

cdef extern from *:
    """
    #if PY_VERSION_HEX < 0x030B0000
    #define co_localsplusnames co_varnames
    #endif
    """
    ctypedef struct PyCodeObject:
        PyObject *co_consts
        PyObject *co_names
        PyObject *co_localsplusnames

    bint PyCode_Check(object)
    void PyObject_GC_UnTrack(void *)
    long PyImport_GetMagicNumber()
    bytes PyUnicode_EncodeFSDefault(object)

cdef extern from "marshal.h":
    object PyMarshal_ReadObjectFromString(const char *data, Py_ssize_t size)

cdef enum:
    HEADER_BYTES = 16
    LONGEST_BYTECODE = 96 << 10  # malloc maps larger buffers, which is slow.


def header_for(path):
    """What fresh bytecode of that source file starts with (PEP 552), or None if there is no such file."""
    cdef struct_stat source
    cdef bytes name = PyUnicode_EncodeFSDefault(path)
    if stat(name, &source) != 0:
        return None
    cdef uint32_t[4] header = [PyImport_GetMagicNumber(), 0, <uint32_t>source.st_mtime, <uint32_t>source.st_size]
    return (<char *>header)[:HEADER_BYTES]


def code_in(path, bytes header):
    """The code in a file that starts with the header. It is None if the file doesn't, or is missing or very long."""
    cdef bytes name = PyUnicode_EncodeFSDefault(path)
    cdef int file = open(name, O_RDONLY | O_CLOEXEC)
    if file < 0:
        return None
    cdef char *data = <char *>malloc(LONGEST_BYTECODE)
    cdef Py_ssize_t size = read(file, data, LONGEST_BYTECODE) if data != NULL else 0
    close(file)
    try:
        if not HEADER_BYTES < size < LONGEST_BYTECODE or memcmp(data, <char *>header, HEADER_BYTES) != 0:
            return None
        code = PyMarshal_ReadObjectFromString(data + HEADER_BYTES, size - HEADER_BYTES)
    finally:
        free(data)
    untrack_constants(code)
    return code


cdef untrack_constants(constant):
    """They are in no cycle, which the collector would find out by reading every name in them: 2 ms on exit."""
    if PyCode_Check(constant):
        PyObject_GC_UnTrack((<PyCodeObject *>constant).co_names)
        PyObject_GC_UnTrack((<PyCodeObject *>constant).co_localsplusnames)
        untrack_constants(<object>(<PyCodeObject *>constant).co_consts)
    elif type(constant) is tuple:
        PyObject_GC_UnTrack(<PyObject *>constant)
        for item in <tuple>constant:
            untrack_constants(item)
