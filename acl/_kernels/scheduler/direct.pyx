"""The shortest way to run a model of fixed sizes. The smallest take microseconds, so each line of Python would show."""

cimport cython
cimport numpy as cnp

from acl._kernels.scheduler.program cimport Program
from acl._kernels.scheduler.values cimport Arenas

from acl._kernels.scheduler import execution

cnp.import_array()

cdef object swap_thread_cap = execution.swap_thread_cap


cdef bint is_like(value, cnp.ndarray like) except -1:
    """Whether it is a plain, contiguous and aligned array of that shape and type."""
    if type(value) is not type(like) or not cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>value):
        return False
    return cnp.PyArray_SAMESHAPE(<cnp.ndarray>value, like) and cnp.PyArray_EquivArrTypes(<cnp.ndarray>value, like)


@cython.final
cdef class DirectRun:
    """An executable of one program, over the `inputs` and any old states. It writes the `outputs` and new states.

    `inputs` and `outputs` pair each name with an array of the right shape and type. A `threads` of 0 sets no cap.
    """

    cdef Program program
    cdef Arenas arenas
    cdef Py_ssize_t arena_bytes
    cdef int threads
    cdef tuple inputs, outputs, checks

    def __init__(self, executable, inputs, outputs, Arenas arenas not None, int threads):
        self.program, self.checks = executable.stages[0].program, tuple(executable.checks)
        self.arenas, self.arena_bytes, self.threads = arenas, executable.arena_bytes, threads
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)

    def run(self, inputs, old=(), new=()):
        """None unless the inputs are exactly what the program reads. The usual way then converts or refuses them."""
        cdef bint is_named = type(inputs) is dict
        cdef cnp.ndarray like
        cdef list slots = [None]
        cdef dict results = {}
        if (len(inputs) if is_named else 1) != len(self.inputs):
            return None
        for name, like in self.inputs:
            value = (<dict>inputs).get(name) if is_named else inputs
            if not is_like(value, like):
                return None
            slots.append(value)
        slots.extend(old)
        for name, like in self.outputs:
            value = cnp.PyArray_SimpleNew(cnp.PyArray_NDIM(like), cnp.PyArray_DIMS(like), cnp.PyArray_TYPE(like))
            results[name] = value
            slots.append(value)
        slots.extend(new)
        slots[0] = self.arenas.take(self.arena_bytes)
        cap = swap_thread_cap(self.threads) if self.threads else None
        try:
            self.program.run(slots)
        finally:
            if cap is not None:
                swap_thread_cap(cap)
        for check in self.checks:
            check.run(slots)
        self.arenas.idle.append(slots[0])
        return results
