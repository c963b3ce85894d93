"""Weights that a file stores in float16. NumPy widens them one by one, which takes longer than packing them."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uint16_t


cdef extern from "formats/widening.h":
    void widen_halves(const uint16_t *source, float *target, size_t count)


def widen(halves, singles):
    """Both are contiguous."""
    cdef Py_buffer source, target
    PyObject_GetBuffer(halves, &source, PyBUF_SIMPLE)
    try:
        PyObject_GetBuffer(singles, &target, PyBUF_WRITABLE)
        widen_halves(<const uint16_t *>source.buf, <float *>target.buf, min(source.len // 2, target.len // 4))
        PyBuffer_Release(&target)
    finally:
        PyBuffer_Release(&source)
    return singles
