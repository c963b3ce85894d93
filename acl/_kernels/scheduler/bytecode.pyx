"""Hides a module's constants from the cyclic collector.

They are in no cycle, and it would find that out by reading every name in them: for a model's modules, 2 ms on exit.
"""

from cpython.object cimport PyObject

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


cpdef untrack_constants(constant):
    """`constant` is code as `marshal` gives it, or one of its constants."""
    if PyCode_Check(constant):
        PyObject_GC_UnTrack((<PyCodeObject *>constant).co_names)
        PyObject_GC_UnTrack((<PyCodeObject *>constant).co_localsplusnames)
        untrack_constants(<object>(<PyCodeObject *>constant).co_consts)
    elif type(constant) is tuple:
        PyObject_GC_UnTrack(<PyObject *>constant)
        for item in <tuple>constant:
            untrack_constants(item)
