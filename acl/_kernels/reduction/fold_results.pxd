"""Kernels that turn a reduction's dense totals into its results. Their windows are (results,)."""

from libc.stdint cimport int64_t, uint64_t

from acl._kernels.reduction.stream cimport Stream, write
from acl._kernels.scheduler.plan cimport Address, Window


cdef extern from *:
    ctypedef long long int128 "__int128"

cdef enum:
    BATCH = 256


cdef struct WideMean:
    Stream target
    Py_ssize_t count


cdef inline void run_wide_mean(
    const void *parameters, char **operands, const Window *window, char *scratch
) noexcept nogil:
    """Rounded means of 32-bit or 64-bit integers, from their wrapped sums and, for the latter, those of their words."""
    cdef const WideMean *p = <const WideMean *>parameters
    cdef Py_ssize_t first = window.start[0], count, at
    cdef int64_t exact_in_float64 = <int64_t>1 << 51
    cdef int64_t means[BATCH]
    cdef int128 total, high
    while first < window.stop[0]:
        count = min(<Py_ssize_t>BATCH, window.stop[0] - first)
        for at in range(count):
            total = (<const int64_t *>operands[0])[first + at]
            if operands[1] != NULL:
                high = <int128>(<const int64_t *>operands[1])[2 * (first + at) + 1] * (<int64_t>1 << 32)
                total = high + <uint64_t>(total - high)
            total += -(p.count // 2) if total < 0 else p.count // 2  # Truncation then rounds ties away from zero.
            if -exact_in_float64 < total < exact_in_float64:
                means[at] = <int64_t>(<double><int64_t>total / p.count)
            else:
                means[at] = <int64_t>(total // p.count)
        write(&p.target, operands[2], first, count, <char *>means)
        first += count


cdef struct Coordinates:
    Py_ssize_t rank
    Address shape


cdef inline void run_coordinates(
    const void *parameters, char **operands, const Window *window, char *scratch
) noexcept nogil:
    """From the positions in the first two operands to coordinates in the next two."""
    cdef const Coordinates *p = <const Coordinates *>parameters
    cdef Py_ssize_t result, axis, position
    for result in range(window.start[0], window.stop[0]):
        position = (<const int64_t *>operands[result])[0]
        for axis in reversed(range(p.rank)):
            (<int64_t *>operands[2 + result])[axis] = position % (<const Py_ssize_t *>p.shape)[axis]
            position //= (<const Py_ssize_t *>p.shape)[axis]
