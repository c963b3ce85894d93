"""A program as the scheduler runs it."""

from acl._kernels.scheduler.plan cimport Kernel, Window
from acl._kernels.scheduler.pool cimport COMING_WEIGHTS

# In place of a slot's index.
cdef enum:
    CONSTANT = -1  # The offset is an address.
    WORKSPACE = -2


cdef struct PlanRecord:
    Kernel run
    bint is_empty
    bint is_brief
    const void *parameters
    Window window
    int split_dimension
    Py_ssize_t minimum_workload
    Py_ssize_t scratch_bytes


cdef struct Reference:
    Py_ssize_t slot
    Py_ssize_t offset
    Py_ssize_t stride  # From one turn of a repeated step to the next.


# A large constant that a step reads whole.
cdef struct Weights:
    int reference
    int size  # In bytes, or 0 for none.


cdef struct Step:
    const PlanRecord *plan
    const Listing *body  # In place of a plan.
    Py_ssize_t turns
    int first_reference
    int reference_count
    Weights[COMING_WEIGHTS] coming  # Those of the next steps that have any, in this run or the next.


cdef struct Listing:
    Step *steps
    Reference *references
    Py_ssize_t step_count
    Py_ssize_t reference_count
    Py_ssize_t own_workspace_bytes  # A nested program's workspace follows these.
    bint is_sparse  # Its workspace, or a nested one, has room for the worst case and is mostly never touched.


cdef struct Run:
    const Window *part  # Of the only plan's window, or NULL for all of it.
    bint is_alone  # On the caller's thread.
    double *seconds  # If not NULL, each plan's time is added to its item.


cdef int execute(
    const Listing *listing, char **slots, Py_ssize_t scratch_bytes, Py_ssize_t workspace_bytes, double nanoseconds,
    const Run *run
) except -1
