"""Makes the named tuples of `acl.core.records`, with one constructor for every kind."""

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


def replaced(record, /, **changes):
    cdef list values = list(record)
    cdef tuple fields = record._fields
    for name, value in changes.items():
        values[fields.index(name)] = value
    return made(type(record), values)
