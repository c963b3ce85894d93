"""Takes a run from segment to segment: binds each to the sizes that turned up, runs it, and hands its values on.

A loop's body may take well under a microsecond, so this is compiled. `acl.graph.executor` traces what isn't there yet.
"""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_GetItem, PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t

from acl._kernels.scheduler.program cimport Program
from acl._kernels.scheduler.tape cimport Places, Register, Template
from acl._kernels.scheduler.threading cimport nanoseconds_now
from acl._kernels.scheduler.values cimport Arenas, Cache, Items, as_array

from acl._kernels.scheduler.pages import Pages

cnp.import_array()

cdef dict NO_LABELS = {}

cdef enum:
    FEW_SLOTS = 32
    MOST_BINDINGS = 32
    MOST_FOLLOWED = 64  # As many as a trace follows of any tensor of sizes.
    SEQUENCE = -1  # In the place of a tensor's rank and type.


cdef dense(value):
    """A device's tensor stays as it is."""
    if cnp.PyArray_Check(value) and not cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>value):
        return cnp.PyArray_NewCopy(<cnp.ndarray>value, cnp.NPY_CORDER)
    return value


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
    cdef bint has_work, is_one_program

    def __init__(self, kind, segment, Eager eager, Relay rest):
        self.kind, self.segment, self.eager, self.rest = kind, segment, eager, rest
        self.labels, self.template, self.inputs = segment.labels, segment.template, Places(segment.inputs)
        self.fixed, self.places, self.has_work = segment.fixed, segment.places, segment.has_work
        self.is_one_program = segment.is_one_program

    cdef list run(self, binding, list values, Arenas arenas, profile):
        cdef list made = self.computed(binding, values, arenas, profile) if self.has_work else None
        cdef list results = PyList_New(len(self.places))
        cdef Py_ssize_t index
        for index in range(len(self.places)):
            place = self.places[index]
            if type(place) is int:
                result = self.value_at(place, values, made)
            else:
                result = Items([as_array(self.value_at(at, values, made)) for at in place])
            Py_INCREF(result)
            PyList_SET_ITEM(results, index, result)
        return results

    cdef value_at(self, Py_ssize_t place, list values, list made):
        if place < len(values):
            return values[place]
        place -= len(values)
        return self.fixed[place] if place < len(self.fixed) else made[place - len(self.fixed)]

    cdef list computed(self, binding, list values, Arenas arenas, profile):
        """The new arrays, and then the grown caches."""
        cdef list arrays = PyList_New(self.inputs.count), grown = [], made = None
        cdef Py_ssize_t index
        for index in range(self.inputs.count):
            value = values[self.inputs.items[index]]
            Py_INCREF(value)
            PyList_SET_ITEM(arrays, index, value)
        executable, growths = field(binding, 0), field(binding, 1)
        pages = Pages() if growths else None
        for index, form in growths:
            shape, room = field(binding, 2)[form]
            cache = (<Cache?>arrays[index]).grown(shape, room, pages)
            arrays[index] = cache.storage
            grown.append(cache)
        for index in range(len(arrays)):
            arrays[index] = dense(as_array(arrays[index]))
        if self.is_one_program and profile is None:
            made = run_program(executable, arrays, arenas)
        if made is None:
            made = executable.run(arrays, arenas, profile)
        return made + grown if grown else made


cdef inline field(record, Py_ssize_t place):
    return <object>PyTuple_GetItem(record, place)


cdef list run_executable(executable, list inputs, Arenas arenas):
    """One of the CPU's."""
    cdef list made = run_program(executable, inputs, arenas) if executable.is_one_program else None
    return executable.run(inputs, arenas) if made is None else made


cdef list run_program(executable, list inputs, Arenas arenas):
    """`Executable.run`, for one that is one program. None if memory is short, which that then reports."""
    cdef Program program = field(field(executable, 0)[0], 0)
    cdef char *addresses[FEW_SLOTS]
    cdef Py_ssize_t index
    try:
        slots = arenas.slots(field(executable, 2), inputs, field(executable, 3))
    except (MemoryError, ValueError, OverflowError):
        return None
    try:
        if len(slots) > FEW_SLOTS:
            program.run(slots)
        else:
            for index in range(len(slots)):
                addresses[index] = <char *>cnp.PyArray_DATA(<cnp.ndarray?>slots[index])
            program.run_at(addresses)
    except MemoryError:
        return None
    for check in field(executable, 1):
        check.run(slots)
    arenas.idle.append(slots[0])
    return slots[1 + len(inputs):]


cdef class Relay:
    """The variants of one segment, and their latest bindings. Values are arrays, caches and sequences."""

    cdef Places pinned
    cdef Arenas arenas
    cdef tuple latest  # A key and what `prepare` gave for it.
    cdef dict bindings  # The same, for keys that have come twice.
    cdef Py_hash_t[MOST_BINDINGS] seen
    cdef int oldest_seen
    cdef tuple variants  # The latest to be used is first.
    cdef Variant idle  # One that computes nothing, whatever the sizes, and so needs no binding.

    def __init__(self, pinned, Arenas arenas not None):
        """The elements of the values at the `pinned` places are traced too."""
        self.pinned, self.arenas, self.bindings, self.variants = Places(pinned), arenas, {}, ()

    def run(self, list values not None, labels, profile=None):
        """This segment and all that follow it."""
        return self.results(values, labels, profile)

    cdef list results(self, list values, labels, profile):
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
        cdef tuple key = (kind, sizes), latest, found
        with cython.critical_section(self):
            latest = self.latest
        if latest is not None and latest[0] == key:
            return latest[1]
        found = self.bindings.get(key) if self.bindings else None
        cdef bint is_new = found is None
        if is_new:
            found = self.bind(kind, sizes) or self.trace(values, labels, kind, sizes)
        with cython.critical_section(self):
            self.latest = key, found
            if is_new and self.has_come_before(hash(key)):
                if len(self.bindings) >= MOST_BINDINGS:
                    del self.bindings[next(iter(self.bindings))]
                self.bindings[key] = found
        return found

    cdef bint has_come_before(self, Py_hash_t digest) noexcept:
        """Lately. Keeping the bindings of sizes that never come again would only push other things from the cache."""
        cdef int index
        for index in range(MOST_BINDINGS):
            if self.seen[index] == digest:
                return True
        self.seen[self.oldest_seen], self.oldest_seen = digest, (self.oldest_seen + 1) % MOST_BINDINGS
        return False


@cython.final
cdef class Body:
    """A subgraph as a function of arrays. `captured` has the values of the outer names that it reads."""

    cdef readonly object subgraph
    cdef Relay relay
    cdef tuple captured
    cdef Py_ssize_t count

    def __init__(self, subgraph, Relay relay not None, tuple captured not None):
        self.subgraph, self.relay, self.captured, self.count = subgraph, relay, captured, len(subgraph.inputs)

    def __call__(self, *inputs):
        if len(inputs) != self.count:
            raise ValueError(f"its body takes {self.count} inputs, got {len(inputs)}")
        return self.relay.results(list(inputs + self.captured), NO_LABELS, None)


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
