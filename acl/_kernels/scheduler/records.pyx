"""The compiled parts of `acl.core`'s records: named tuples' constructor, lazy fields, and the base of `Tensor`."""

cimport cython
from cpython.object cimport PyObject, PyTypeObject


cdef inline made(kind, values):
    cdef tuple arguments = (values,)
    return (<PyTypeObject *>tuple).tp_new(kind, <PyObject *>arguments, NULL)


def new(kind, /, *values, **named):
    if named or len(values) != len(kind._fields):
        values = bound(kind, values, named)
    return made(kind, values)


cdef tuple bound(kind, tuple values, dict named):
    """A value for every field."""
    cdef tuple fields = kind._fields
    cdef dict defaults = kind._field_defaults
    cdef list rest = []
    if len(values) > len(fields):
        raise TypeError(f"{kind.__name__} has {len(fields)} fields, got {len(values)} values")
    for field in fields[len(values):]:
        if field not in named and field not in defaults:
            raise TypeError(f"{kind.__name__} needs a value for {field}")
        rest.append(named.pop(field) if field in named else defaults[field])
    if named:
        raise TypeError(f"{kind.__name__} has no field left for {', '.join(named)}")
    return values + tuple(rest)


@cython.binding(True)
def as_dict(record):
    cdef tuple fields = record._fields
    return {fields[place]: record[place] for place in range(len(fields))}


@cython.binding(True)
def replaced(record, /, **changes):
    cdef list values = list(record)
    cdef tuple fields = record._fields
    for name, value in changes.items():
        if name not in fields:
            raise TypeError(f"{type(record).__name__} has no field {name}")
        values[fields.index(name)] = value
    return made(type(record), values)


@cython.final
cdef class cached_property:
    """As in `functools` since Python 3.12. Before that it takes a lock, in Python."""

    cdef object function, name

    def __init__(self, function):
        self.function, self.name = function, function.__name__

    def __get__(self, instance, owner):
        if instance is None:
            return self
        value = instance.__dict__[self.name] = self.function(instance)
        return value


cdef class TensorFields:
    """A call reads these without looking them up."""
