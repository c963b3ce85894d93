"""Axes that only repeat a job, such as batches and groups."""

from libc.stdint cimport int64_t

from acl._kernels.scheduler.plan cimport Address


cdef struct OuterAxes:
    Py_ssize_t rank, operands
    Address table  # int64: for each axis, innermost first, its extent and then each operand's stride.


cdef inline void locate(const OuterAxes *axes, Py_ssize_t index, Py_ssize_t *offsets) noexcept nogil:
    """Each operand's offset for the `index`th job."""
    cdef const int64_t *axis = <const int64_t *>axes.table
    cdef Py_ssize_t operand, position, _
    for operand in range(axes.operands):
        offsets[operand] = 0
    for _ in range(axes.rank):
        index, position = index // axis[0], index % axis[0]
        for operand in range(axes.operands):
            offsets[operand] += position * axis[1 + operand]
        axis += 1 + axes.operands
