"""A session's short way from token to token, while its caches have room.

A token's weights push everything else out of the CPU's caches, so all that runs between two tokens is several times
slower than usual. This way does nothing for each cache, and binds several tokens' sizes in one go.
"""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t

from acl._kernels.scheduler.relay cimport dense, run_executable
from acl._kernels.scheduler.tape cimport Places, Register, Template
from acl._kernels.scheduler.values cimport Arenas, Cache

cnp.import_array()

cdef enum:
    MOST_AHEAD = 16


# Sizes are bytes that hold the extents of all the values, as a template takes them.
cdef inline int64_t *extents_in(bytes sizes) noexcept:
    return <int64_t *>PyBytes_AS_STRING(sizes)


cdef inline bytes copy_of(bytes sizes):
    return PyBytes_FromStringAndSize(PyBytes_AS_STRING(sizes), len(sizes))


@cython.final
cdef class Step:
    """A run that is bound to the sizes `before` it. Those `after` it have longer caches."""

    cdef bytes before, after
    cdef object executable


@cython.final
cdef class Stepper:
    """Runs a segment that lengthens each of its caches in place. It has the session's state until `state` is taken."""

    cdef Template template
    cdef Arenas arenas
    cdef tuple specs, outputs
    cdef list rooms
    cdef list storages  # None for the values that a run is given.
    cdef Places given
    cdef Places starts  # Of each value's extents among the sizes, and then their end.
    cdef bytes sizes
    cdef list ahead  # The next is last.
    cdef list spent  # Freeing them is quicker in one go too.
    cdef Py_ssize_t streak  # How many runs have gone this way.

    def __init__(self, Template template not None, binding, specs, list values, outputs, Arenas arenas not None):
        """After a run of that binding. `values` has the caches that it left, and its other inputs."""
        self.template, self.specs, self.outputs, self.arenas = template, tuple(specs), tuple(outputs), arenas
        self.rooms = [room for _, room in binding.forms]
        self.storages = [x.storage if type(x) is Cache else None for x in values]
        self.given = Places([place for place, x in enumerate(values) if type(x) is not Cache])
        self.ahead, self.spent, extents, starts = [], [], [], [0]
        for x in values:
            extents += x.shape
            starts.append(len(extents))
        self.starts, self.sizes = Places(starts), PyBytes_FromStringAndSize(NULL, len(extents) * sizeof(int64_t))
        for index, extent in enumerate(extents):
            extents_in(self.sizes)[<Py_ssize_t>index] = extent

    def state(self):
        """The caches by their inputs' names."""
        cdef Py_ssize_t place, at
        caches = {}
        for place, storage in enumerate(self.storages):
            if storage is not None:
                first, stop = self.starts.items[place], self.starts.items[place + 1]
                shape = tuple([extents_in(self.sizes)[at] for at in range(first, stop)])
                caches[self.specs[place].name] = Cache(storage, shape)
        return caches

    def run(self, inputs):
        """None for other inputs, for sizes that need another trace, and if a cache is full."""
        if type(inputs) is not dict or len(inputs) != self.given.count:
            return None
        cdef list arrays = self.storages[:]
        cdef bytes sizes = copy_of(self.sizes)
        cdef Py_ssize_t index
        for index in range(self.given.count):
            if not self.take(inputs, self.given.items[index], arrays, extents_in(sizes)):
                return None
        if not (self.ahead and (<Step>self.ahead[len(self.ahead) - 1]).before == sizes) and not self.bind_ahead(sizes):
            return None
        cdef Step step = self.ahead.pop()
        self.spent.append(step)
        results = dict(zip(self.outputs, run_executable(step.executable, arrays, self.arenas)))
        PyErr_CheckSignals()  # Or Python would raise a Ctrl-C from the run only once the state had moved on.
        self.sizes, self.streak = step.after, self.streak + 1
        return results

    cdef bint take(self, dict inputs, Py_ssize_t place, list arrays, int64_t *extents) except -1:
        """Whether that input has its type and rank. The template's guards see to its extents."""
        cdef Py_ssize_t first = self.starts.items[place], rank = self.starts.items[place + 1] - first, axis
        spec = self.specs[place]
        x = inputs.get(spec.name)
        if not cnp.PyArray_CheckExact(x) or cnp.PyArray_NDIM(x) != rank or (<cnp.ndarray>x).descr != spec.dtype:
            return False
        for axis in range(rank):
            extents[first + axis] = cnp.PyArray_DIM(x, axis)
        arrays[place] = dense(x)
        return True

    cdef bint bind_ahead(self, bytes sizes) except -1:
        """This run, and some more in which the inputs go on changing as they just have."""
        cdef Py_ssize_t most = min(self.streak, <Py_ssize_t>MOST_AHEAD) if not self.ahead else 1
        cdef bytes earlier = self.sizes
        cdef Step step = self.bound(sizes)
        self.spent, self.ahead = [], []
        while step is not None:
            self.ahead.insert(0, step)
            if len(self.ahead) >= most or (sizes := self.foreseen(step, earlier)) is None:
                break
            earlier, step = step.before, self.bound(sizes)
        return len(self.ahead) > 0

    cdef bytes foreseen(self, Step step, bytes earlier):
        """The sizes of the run after a step, which itself followed the `earlier` ones. None if an input runs out."""
        cdef bytes sizes = copy_of(step.after)
        cdef Py_ssize_t index, place, at
        for index in range(self.given.count):
            place = self.given.items[index]
            for at in range(self.starts.items[place], self.starts.items[place + 1]):
                extents_in(sizes)[at] += extents_in(step.before)[at] - extents_in(earlier)[at]
                if extents_in(sizes)[at] < 1:
                    return None
        return sizes

    cdef Step bound(self, bytes sizes):
        cdef Py_ssize_t place, axis
        cdef tuple shape
        binding = self.template.replay(<const Register *>extents_in(sizes))
        if binding is None:
            return None
        executable, growths, forms = binding
        if [room for _, room in forms] != self.rooms:
            return None
        cdef Step step = Step.__new__(Step)
        cdef list shapes = [shape for shape, _ in forms]
        step.before, step.after, step.executable = sizes, copy_of(sizes), executable
        for place, form in growths:
            shape = shapes[form]
            for axis in range(len(shape)):
                extents_in(step.after)[self.starts.items[place] + axis] = shape[axis]
        return step
