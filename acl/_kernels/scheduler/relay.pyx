"""Takes a run from segment to segment: binds each to the sizes that turned up, runs it, and hands its values on.

A loop's body may take well under a microsecond, so this is compiled. `acl.graph.executor` traces what isn't there yet.
"""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t

from acl._kernels.scheduler.tape cimport Places, Register, Template
from acl._kernels.scheduler.threading cimport nanoseconds_now

cnp.import_array()

cdef enum:
    MOST_AXES = 64  # NumPy's limit.
    MOST_FOLLOWED = 64  # As many as a trace follows of any tensor of sizes.
    SEQUENCE = -1  # In the place of a tensor's rank and type.


@cython.final
@cython.no_gc
cdef class Cache:
    """A tensor at the start of a longer array, into which it can grow. Its elements never change."""

    cdef readonly object storage, dtype
    cdef readonly tuple shape
    cdef bint has_grown  # If it has, the room after it belongs to another cache.

    def __init__(self, storage, tuple shape=None):
        self.storage, self.shape, self.dtype = storage, storage.shape if shape is None else shape, storage.dtype

    cpdef array(self):
        return self.storage if self.shape == self.storage.shape else self.storage[self.corner()]

    cpdef Cache grown(self, tuple shape, tuple room):
        """A cache that starts as this one does, in an array of the shape `room`. The caller writes the rest."""
        if self.has_grown or self.storage.shape != room:
            storage = empty(room, self.dtype)
            storage[self.corner()] = self.array()
            self.storage = storage  # This one moves too, so that only one layer's cache exists twice at a time.
        self.has_grown = True
        cdef Cache grown = Cache.__new__(Cache)
        grown.storage, grown.shape, grown.dtype = self.storage, shape, self.dtype
        return grown

    cdef tuple corner(self):
        return tuple([slice(extent) for extent in self.shape])


@cython.final
cdef class Items:
    """A sequence during a run: the first arrays of a list, into which it can grow. It never changes."""

    cdef list storage
    cdef Py_ssize_t count

    def __init__(self, list arrays not None):
        self.storage, self.count = arrays, len(arrays)

    def __len__(self):
        return self.count

    def at(self, position):
        if not -self.count <= position < self.count:
            raise IndexError(f"position {position} is out of range for {self.count} items")
        return self.storage[<Py_ssize_t>(position + self.count if position < 0 else position)]

    cpdef list listed(self):
        return self.storage[:self.count]

    def appended(self, array):
        """An empty one may be a model's constant, so it never grows in place."""
        cdef list storage = self.storage if 0 < self.count == len(self.storage) else self.listed()
        storage.append(array)
        return Items(storage)


cpdef as_array(value):
    return (<Cache>value).array() if type(value) is Cache else value


cdef dense(value):
    """A device's tensor stays as it is."""
    if cnp.PyArray_Check(value) and not cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>value):
        return cnp.PyArray_NewCopy(<cnp.ndarray>value, cnp.NPY_CORDER)
    return value


cdef empty(tuple shape, cnp.dtype dtype):
    cdef cnp.npy_intp[MOST_AXES] extents
    cdef Py_ssize_t axis
    if len(shape) > MOST_AXES:
        raise ValueError(f"an array can't have {len(shape)} axes")
    for axis in range(len(shape)):
        extents[axis] = shape[axis]
    return cnp.PyArray_EMPTY(len(shape), extents, dtype.type_num, False)


def empty_arrays(forms):
    """One for each (shape, dtype)."""
    return [empty(shape, dtype) for shape, dtype in forms]


cpdef bint is_followed(cnp.ndarray value) except -1:
    """Whether a pinned value is traced as sizes. Any other is a constant of its segment."""
    return cnp.PyArray_ISSIGNED(value) and cnp.PyArray_SIZE(value) <= MOST_FOLLOWED


@cython.final
cdef class Eager:
    """A node that runs on arrays, between two segments.

    `function` takes the values at the `inputs`, where -1 is the first of the `constants`, and so on. `kept` picks the
    next segment's values from the present ones followed by the results. `blame` may raise an exception as the
    node's, and `row` is its row in a profile.
    """

    cdef object function, blame, row
    cdef Places inputs, kept
    cdef tuple constants

    def __init__(self, function, inputs, constants, kept, blame, row):
        self.function, self.blame, self.row = function, blame, row
        self.inputs, self.constants, self.kept = Places(inputs), tuple(constants), Places(kept)

    cdef list run(self, list values):
        cdef Py_ssize_t index, at, given = len(values)
        arguments = PyTuple_New(self.inputs.count)
        for index in range(self.inputs.count):
            at = self.inputs.items[index]
            argument = self.constants[~at] if at < 0 else as_array(values[at])
            Py_INCREF(argument)
            PyTuple_SET_ITEM(arguments, index, argument)
        cdef list following = []
        try:
            made = self.function(*arguments)
            results = <tuple>made if type(made) is tuple else (made,)
            for index in range(self.kept.count):
                at = self.kept.items[index]
                if at - given >= len(results):
                    raise ValueError(f"it has only {len(results)} output(s)")
                following.append(values[at] if at < given else results[at - given])
        except Exception as cause:
            self.blame(cause)
            raise
        return following


@cython.final
cdef class Variant:
    """A segment, the kind of values that it is for, and what follows it."""

    cdef readonly object segment
    cdef readonly Eager eager
    cdef readonly Relay rest
    cdef object kind, labels
    cdef Template template
    cdef Places inputs
    cdef list fixed, places
    cdef bint has_work

    def __init__(self, kind, segment, Eager eager, Relay rest):
        self.kind, self.segment, self.eager, self.rest = kind, segment, eager, rest
        self.labels, self.template, self.inputs = segment.labels, segment.template, Places(segment.inputs)
        self.fixed, self.places, self.has_work = segment.fixed, segment.places, segment.has_work

    cdef list run(self, binding, list values, arenas, profile):
        cdef list results = values + self.fixed if self.has_work or self.fixed else values
        cdef list arrays, grown
        cdef Py_ssize_t index
        if self.has_work:
            executable, growths = binding
            arrays, grown = [values[self.inputs.items[index]] for index in range(self.inputs.count)], []
            for index, shape, room in growths:
                cache = (<Cache?>arrays[index]).grown(shape, room)
                arrays[index] = cache.storage
                grown.append(cache)
            for index in range(len(arrays)):
                arrays[index] = dense(as_array(arrays[index]))
            results.extend(executable.run(arrays, arenas, profile))
            results.extend(grown)
        return [
            results[<Py_ssize_t>at] if type(at) is int else Items([as_array(results[index]) for index in at])
            for at in self.places
        ]


cdef class Relay:
    """The variants of one segment, and their latest bindings. Values are arrays, caches and sequences."""

    cdef Places pinned
    cdef object arenas
    cdef Py_ssize_t most_bindings
    cdef dict bindings
    cdef tuple variants  # The latest to be used is first.
    cdef Variant idle  # One that computes nothing, whatever the sizes, and so needs no binding.

    def __init__(self, pinned, arenas, most_bindings):
        """The elements of the values at the `pinned` places are traced too."""
        self.pinned, self.arenas, self.most_bindings = Places(pinned), arenas, most_bindings
        self.bindings, self.variants = {}, ()

    def run(self, list values not None, labels, profile=None):
        """This segment and all that follow it."""
        cdef Relay relay = self
        cdef Variant variant
        cdef int64_t start = 0
        while True:
            variant, binding = relay.idle, None
            if variant is None:
                variant, binding, seconds = relay.prepared(values, labels)
                if profile is not None:
                    profile.tracing_seconds += variant.segment.tracing_seconds
                    profile.binding_seconds += seconds
            values = variant.run(binding, values, self.arenas, profile)
            if variant.rest is None:
                return values
            relay, labels = variant.rest, variant.labels
            if variant.eager is not None and profile is None:
                values = variant.eager.run(values)
            elif variant.eager is not None:
                start = nanoseconds_now()
                values = variant.eager.run(values)
                profile.append(variant.eager.row._replace(seconds=(nanoseconds_now() - start) * 1e-9))

    def prepare(self, list values not None, labels):
        """This segment's variant for values like these, its binding, and how long that took to make."""
        return self.prepared(values, labels)

    def trace(self, values, labels, kind, sizes):
        """For values that no variant takes: gives what `prepare` does, and `add`s the variant."""
        raise NotImplementedError

    def add(self, Variant variant not None, Py_ssize_t most):
        with cython.critical_section(self):
            self.variants = (variant, *self.variants[:most - 1])
        if variant.segment.is_idle and self.idle is None:
            self.idle = variant

    cpdef tuple bind(self, kind, bytes sizes):
        """What `prepare` gives, from the first variant whose guards pass; or None."""
        cdef int64_t start = nanoseconds_now()
        cdef Py_ssize_t index
        cdef Variant variant
        cdef tuple variants
        with cython.critical_section(self):
            variants = self.variants
        for index in range(len(variants)):
            variant = variants[index]
            if variant.kind != kind:
                continue
            binding = variant.template.replay(<const Register *>PyBytes_AS_STRING(sizes))
            if binding is None:
                continue
            with cython.critical_section(self):
                if index and self.variants is variants:
                    self.variants = (variant, *variants[:index], *variants[index + 1:])
            return variant, binding, (nanoseconds_now() - start) * 1e-9
        return None

    cdef tuple prepared(self, list values, labels):
        cdef Py_ssize_t index, at
        cdef object kind = ranks_and_types(values)
        cdef bytes sizes = extents(values, PyBytes_AS_STRING(kind))
        cdef cnp.ndarray pinned
        for index in range(self.pinned.count):
            at = self.pinned.items[index]
            values[at] = pinned = as_array(values[at])
            if is_followed(pinned):
                kind = kind, cnp.PyArray_SIZE(pinned)
                wide = pinned if cnp.PyArray_ITEMSIZE(pinned) == 8 else cnp.PyArray_Cast(pinned, cnp.NPY_INT64)
                sizes += <bytes>cnp.PyArray_ToString(wide, cnp.NPY_CORDER)
            else:
                kind = kind, cnp.PyArray_ToString(pinned, cnp.NPY_CORDER)
        key = kind, sizes
        cdef tuple found = self.bindings.get(key)
        if found is None:
            found = self.bind(kind, sizes) or self.trace(values, labels, kind, sizes)
            with cython.critical_section(self):
                if len(self.bindings) >= self.most_bindings:
                    del self.bindings[next(iter(self.bindings))]
                self.bindings[key] = found
        return found


# What a segment's variants are told apart by, for each value.
cdef packed struct Form:
    signed char rank
    char kind
    char item_bytes
    char is_cache


cdef bytes ranks_and_types(list values):
    """A `Form` for each value. One that is neither an array nor ours needs only a `shape` and a `dtype`."""
    cdef bytes packed = PyBytes_FromStringAndSize(NULL, len(values) * sizeof(Form))
    cdef Form *form = <Form *>PyBytes_AS_STRING(packed)
    cdef cnp.dtype dtype
    for value in values:
        if cnp.PyArray_Check(value):
            dtype = (<cnp.ndarray>value).descr
            form[0] = Form(cnp.PyArray_NDIM(<cnp.ndarray>value), dtype.kind, dtype.itemsize, False)
        elif type(value) is Items:
            form[0] = Form(SEQUENCE, 0, 0, False)
        else:
            dtype = <cnp.dtype?>value.dtype
            form[0] = Form(len(value.shape), dtype.kind, dtype.itemsize, type(value) is Cache)
        form += 1
    return packed


cdef bytes extents(list values, const char *packed_forms):
    """Those of all the values, as a template's inputs."""
    cdef const Form *forms = <const Form *>packed_forms
    cdef Py_ssize_t index, axis, count = 0
    for index in range(len(values)):
        count += max(forms[index].rank, 0)
    cdef bytes packed = PyBytes_FromStringAndSize(NULL, count * sizeof(int64_t))
    cdef int64_t *sizes = <int64_t *>PyBytes_AS_STRING(packed)
    for index in range(len(values)):
        value = values[index]
        shape = None if cnp.PyArray_Check(value) or forms[index].rank == SEQUENCE else value.shape
        for axis in range(forms[index].rank):
            sizes[0] = cnp.PyArray_DIM(<cnp.ndarray>value, axis) if shape is None else <int64_t>shape[axis]
            sizes += 1
    return packed
