"""The axes that only repeat a job, such as batches and heads, and the integers that are given along them."""

from libc.stdint cimport int32_t, int64_t

from acl._kernels.scheduler.plan cimport Address


cdef inline void locate(Address axes, Py_ssize_t index, int count, char **operands, char **found) noexcept nogil:
    """Where the `index`th job lies in each of `count` operands. An absent one stays NULL.

    `axes` is a table of int64: for each axis, innermost first, its extent and then each operand's stride.
    """
    cdef const int64_t *axis = <const int64_t *>axes
    cdef Py_ssize_t position
    cdef int operand
    for operand in range(count):
        found[operand] = operands[operand]
    while index:
        index, position = index // axis[0], index % axis[0]
        for operand in range(count):
            if found[operand]:
                found[operand] += position * axis[1 + operand]
        axis += 1 + count


cdef inline void step_inner_axis(Address axes, int count, char **found) noexcept nogil:
    """From one job to the next, without dividing. Both lie along the innermost axis."""
    cdef int operand
    for operand in range(count):
        if found[operand]:
            found[operand] += (<const int64_t *>axes)[1 + operand]


cdef inline int64_t read_integer(const char *source, int size) noexcept nogil:
    """An int32 or an int64, held far enough from the limits that sizes can be added to it."""
    cdef int64_t limit = <int64_t>1 << 60
    return (<const int32_t *>source)[0] if size == 4 else max(-limit, min((<const int64_t *>source)[0], limit))
