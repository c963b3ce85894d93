cimport cython

from acl._kernels.scheduler.execution cimport Listing, PlanRecord


@cython.final
@cython.no_gc
cdef class Plan:
    cdef PlanRecord record
    cdef readonly bytes packed  # The kernel's struct,
    cdef object kept  # and what it points to.
    cdef readonly str name
    cdef int rank
    cdef readonly double nanoseconds


@cython.no_gc
cdef class Program:
    cdef Listing listing
    cdef list runnables, constants, traced
    cdef list replaced  # A copy shares the first program's `constants`, and keeps its own arrays here.
    cdef readonly Py_ssize_t slot_count, scratch_bytes, workspace_bytes
    cdef readonly double nanoseconds
    cdef readonly double launches  # How many times a run starts a plan.

    cdef int run_at(self, char **slots) except -1
