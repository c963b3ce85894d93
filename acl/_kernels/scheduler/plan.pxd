"""What every kernel family shares with the scheduler."""

from cpython.bytes cimport PyBytes_FromStringAndSize

cdef enum:
    WINDOW_RANK = 4
    MAX_OPERANDS = 16

# In a family's parameters, a table that the operator passed as a NumPy array. The plan keeps the array alive.
ctypedef size_t Address


cdef struct Window:
    Py_ssize_t[WINDOW_RANK] start
    Py_ssize_t[WINDOW_RANK] stop


# Computes a non-empty part of the window. `scratch` is the thread's own, on a cache line, with arbitrary contents.
ctypedef void (*Kernel)(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil


cdef inline tuple bind(Kernel kernel, const void *parameters, size_t size):
    """What a family's entry point returns: the kernel and a copy of its parameters."""
    return <size_t>kernel, PyBytes_FromStringAndSize(<const char *>parameters, size)
