"""The few helpers on sizes and shapes that planning calls thousands of times. Any number in them may be traced."""

from cpython.object cimport PyObject_TypeCheck, PyTypeObject

from acl._kernels.scheduler.tape cimport Traced, is_traced

from acl._kernels.scheduler import tape
from acl.core import types

cdef object Record = types.Record, has_traced = tape.has_traced


cdef inline bint is_size(value) noexcept:
    return is_traced(value) and type((<Traced>value).hint) is int


cdef trace_of(a, b):
    """That of either, if it is a traced number."""
    for value in (a, b):
        if is_traced(value) and type((<Traced>value).hint) in (int, float):
            return (<Traced>value).trace
    return None


cpdef identity(value):
    """A key that is equal for two nests of one trace only if they are equal at every binding."""
    if is_size(value):
        value = (<Traced>value).trace.simplest(value)
    if is_traced(value):
        return Traced, (<Traced>value).register
    if isinstance(value, (tuple, list)):
        return tuple([identity(item) for item in value])
    if isinstance(value, dict):
        return tuple([(key, identity(item)) for key, item in value.items()])
    if PyObject_TypeCheck(value, <PyTypeObject *>Record) and has_traced(value):
        return type(value), identity(value.__dict__)
    return value


def identities(sizes):
    """A key for the sizes, which records no guard."""
    return tuple([identity(size) for size in sizes])


def hints(sizes):
    return tuple([(<Traced>size).hint if is_size(size) else size for size in sizes])


def is_fixed(sizes):
    for size in sizes:
        if is_size(size):
            return False
    return True


def are_within(values, low, high):
    """Whether it is a tuple of plain ints, each from `low` to `high`."""
    if type(values) is not tuple:
        return False
    for value in <tuple>values:
        if type(value) is not int or not low <= value <= high:
            return False
    return True


def is_empty(shape):
    """It records no guard."""
    for size in shape:
        if identity(size) == 0:
            return True
    return False


def picked(sizes, places, missing=None):
    """The sizes at those places, and `missing` for a place that is None."""
    return tuple([missing if place is None else sizes[place] for place in places])


def extents(sizes):
    """The sizes as a shape. 0 and 1 change what broadcasting means, so an extent that varies is always above 1."""
    cdef list shape = []
    for size in sizes:
        if is_size(size):
            size = size.trace.simplest(size) if size > 1 else size.trace.settle(size)
        shape.append(size)
    return tuple(shape)


cpdef ceil_div(count, unit):
    """For a positive unit."""
    return (count + (unit - 1)) // unit


def round_up(count, unit):
    return ceil_div(count, unit) * unit


def less(a, b):
    """1 if `a < b`, else 0. Their product is "and", and their maximum "or"."""
    trace = trace_of(a, b)
    return (1 if a < b else 0) if trace is None else trace.unguarded("less", a, b)


def equal(a, b):
    """1 if `a == b`, else 0."""
    trace = trace_of(a, b)
    return (1 if a == b else 0) if trace is None else trace.unguarded("equal", a, b)


def choose(condition, first, second):
    """`first if condition else second`. Only a choice between an int and a float needs a guard."""
    if is_size(condition):
        return (<Traced>condition).trace.choose(condition, first, second)
    return first if condition else second


def minimum(first, *others):
    for other in others:
        trace = trace_of(first, other)
        first = (other if other < first else first) if trace is None else trace.unguarded("minimum", first, other)
    return first


def maximum(first, *others):
    for other in others:
        trace = trace_of(first, other)
        first = (other if other > first else first) if trace is None else trace.unguarded("maximum", first, other)
    return first


def dense_strides(shape, item_bytes):
    """Those of a contiguous tensor."""
    cdef list strides = list(shape)
    cdef Py_ssize_t axis
    for axis in reversed(range(len(strides))):
        strides[axis], item_bytes = item_bytes, item_bytes * strides[axis] if axis else None
    return tuple(strides)


def canonical_strides(shape, strides, item_bytes):
    """The stride of an axis of one element is arbitrary; give it the one that continues the axes after it."""
    cdef list canonical = list(strides)
    cdef Py_ssize_t axis
    if len(shape) != len(canonical):
        raise ValueError(f"{len(shape)} axes can't have {len(canonical)} strides")
    following = item_bytes
    for axis in reversed(range(len(canonical))):
        if shape[axis] == 1:
            canonical[axis] = following
        else:
            following = canonical[axis] * shape[axis]
    return tuple(canonical)


def traced_leaves(value):
    """The path and the value of each traced one in a nest of dicts, lists and tuples."""
    cdef list found = []
    find_leaves(value, (), found)
    return found


cdef find_leaves(value, tuple path, list found):
    if is_traced(value):
        found.append((path, value))
    elif isinstance(value, (dict, list, tuple)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if type(item) is not int and has_traced(item):
                find_leaves(item, path + (key,), found)
