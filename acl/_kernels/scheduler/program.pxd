cimport cython

from acl._kernels.scheduler.plan cimport Kernel, Window


cdef struct PlanRecord:
    Kernel run
    const void *parameters
    Window window
    int split_dimension
    Py_ssize_t minimum_workload
    Py_ssize_t scratch_bytes


cdef struct Reference:
    Py_ssize_t slot
    Py_ssize_t offset


cdef struct Step:
    const PlanRecord *plan
    int operand_count
    Reference *operands


@cython.final
cdef class Plan:
    cdef PlanRecord record
    cdef object tables
    cdef readonly str name
    cdef readonly tuple extents
    cdef readonly double nanoseconds


@cython.final
cdef class Program:
    cdef Step *records
    cdef Reference *references
    cdef Py_ssize_t step_count
    cdef readonly tuple steps
    cdef readonly Py_ssize_t slot_count, scratch_bytes, workspace_bytes
    cdef readonly double nanoseconds

    cdef int execute(self, char **slots) except -1
    cdef int execute_steps(self, char **slots, Py_ssize_t first, Py_ssize_t stop, const Window *part) except -1
