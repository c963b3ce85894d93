"""Decides by kind, and binds by size.

Arguments are of one *kind* if they differ only in their ints, floats and the elements of small arrays. The first of a
kind is planned plainly. Once some of those values have varied, the planner is traced with them, and the template
serves all later ones that pass its guards.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp

from acl._kernels.scheduler.keys cimport (
    ARRAY,
    ELEMENTS,
    FIXED,
    INLINE_WORDS,
    IS_TRACED,
    NUMBER,
    close_key,
    hash_of,
    key_bytes,
    open_key,
    put_value,
)
from acl._kernels.scheduler.tape cimport Register, Template

from acl._kernels.scheduler.keys import detached, rebuilt
from acl._kernels.scheduler.tape import hint
from acl.core import tracing

cnp.import_array()

cdef enum:
    MOST_KINDS = 256
    MOST_TEMPLATES = 32
    # A trace costs more than a plain plan. A kind that never reuses its templates runs out of credit for them.
    FULL_CREDIT = 48
    PLANS_PER_CREDIT = 16


@cython.final
cdef class Kind:
    """`first` has the words of its first arguments. `varies` flags those that have differed since, or stand for one.

    Only `templates`, latest first, and `credit` change, since another thread may be using the rest.
    """


cdef bint is_of_kind(const Key *key, Kind kind) noexcept:
    cdef const int64_t *first = <const int64_t *><const char *>kind.first
    cdef const unsigned char *roles = kind.roles
    cdef Py_ssize_t index
    if len(kind.roles) != key.size:
        return False
    for index in range(key.size):
        if key.roles[index] & ~IS_TRACED != roles[index]:
            return False
        if roles[index] == FIXED and key.words[index] != first[index]:
            return False
    return True


cdef inline bint has_nothing_new(const Key *key, Kind kind) noexcept:
    """Whether it is of that kind, and differs from the first only where others have."""
    cdef const int64_t *first = <const int64_t *><const char *>kind.first
    cdef const char *varies = kind.varies
    cdef Py_ssize_t index
    cdef bint is_new = False
    if len(kind.roles) != key.size or memcmp(<const char *>kind.roles, key.roles, key.size):
        return False
    for index in range(key.size):
        is_new |= (key.words[index] != first[index]) & (varies[index] == 0)
    return not is_new


cdef bytes varying(const Key *key, Kind kind, bint is_all):
    """The kind's flags, with those of this key's new values. An array and its elements vary together."""
    cdef const int64_t *first = <const int64_t *><const char *>kind.first
    cdef bytearray varies = bytearray(kind.varies)
    cdef const unsigned char *roles = kind.roles
    cdef Py_ssize_t index, owner = 0
    for index in range(key.size):
        owner = owner if roles[index] == ELEMENTS else index
        if key.roles[index] & IS_TRACED or (is_all and roles[index] != FIXED) or key.words[index] != first[index]:
            varies[owner] = True
    for index in range(key.size):
        if roles[index] == ELEMENTS:
            varies[index] = varies[index - 1]
    return bytes(varies)


@cython.final
cdef class Binder:
    """`bind(*arguments)` gives `build(*arguments)`, mostly without running it.

    Arguments are nests of numbers, strings, enum members, types, records and small arrays. What `build` returns must be
    a nest too, in which every plan, program or table that depends on them was made by `late`. `builds` counts its runs.
    With `traces_all`, every number is traced from the start, whether or not it has varied.
    """

    def __init__(self, build):
        self.build, self.kinds = build, {}

    def clear(self):
        self.kinds.clear()

    def bind(self, *arguments):
        """With traced arguments it is a `late` call, so the guards of `build` stay out of the caller's trace."""
        cdef Key key
        open_key(&key)
        try:
            put_value(&key, arguments, 0)
            kind = None if key.is_opaque else self.known_kind(&key) or self.kind_of(&key, arguments)
            if key.has_traced:
                return tracing.late(self.bind, *arguments)
            result = None if kind is None else self.replayed(kind, &key)
            if result is None and kind is not None:
                result = self.traced(kind, &key, arguments)
        finally:
            close_key(&key)
        if result is None:
            self.builds += 1
            result = self.build(*arguments)
        return result

    cdef Kind known_kind(self, const Key *key):
        """The quick way to a kind, for a key that has nothing to add to it."""
        cdef Kind kind = self.kinds.get(hash_of(key, True))
        return kind if kind is not None and has_nothing_new(key, kind) else None

    cdef Kind kind_of(self, const Key *key, kept):
        """Finds or adds the kind, and notes which of its values vary. It keeps a copy of `kept`."""
        cdef Kind known = self.kinds.get(hash_of(key, True)), kind = Kind.__new__(Kind)
        if known is None or not is_of_kind(key, known):
            known = Kind.__new__(Kind)
            known.first, known.varies, known.credit = key_bytes(key), bytes(key.size), FULL_CREDIT
            known.roles = bytes([role & ~IS_TRACED for role in key.roles[:key.size]])
            known.kept = detached(hint(kept))
            if len(self.kinds) >= MOST_KINDS:
                for oldest in list(self.kinds)[:MOST_KINDS // 4]:
                    self.kinds.pop(oldest, None)
        kind.varies = varying(key, known, self.traces_all)
        if known.templates is not None and kind.varies == known.varies:
            return known
        kind.first, kind.roles, kind.kept, kind.credit = known.first, known.roles, known.kept, known.credit
        kind.templates = ()
        self.kinds[hash_of(key, True)] = kind
        return kind

    cdef replayed(self, Kind kind, const Key *key):
        """The result of the first template whose guards pass, or None."""
        cdef tuple templates
        with cython.critical_section(kind):
            templates = kind.templates
        if not templates:
            return None
        cdef Register usual_inputs[INLINE_WORDS]
        cdef Register *inputs = usual_inputs
        if key.size > INLINE_WORDS:
            inputs = <Register *>malloc(key.size * sizeof(Register))
        if inputs == NULL:
            raise MemoryError
        cdef const char *varies = kind.varies
        cdef Py_ssize_t index, count = 0
        try:
            for index in range(key.size):
                if not varies[index] or key.roles[index] == ELEMENTS:
                    continue
                inputs[count].integer = key.words[index]
                if key.roles[index] == ARRAY:
                    arrays = <list>key.arrays
                    array = arrays[key.words[index]]
                    if cnp.PyArray_Check(array):  # The caller may change it, and a template keeps its last inputs.
                        array = arrays[key.words[index]] = cnp.PyArray_NewCopy(array, cnp.NPY_CORDER)
                    inputs[count].pointer = <PyObject *>array
                count += 1
            for index in range(len(templates)):
                result = (<Template>templates[index]).replay(inputs)
                if result is not None:
                    kind.credit = min(kind.credit + 1, FULL_CREDIT)
                    if index:
                        with cython.critical_section(kind):
                            kind.templates = (templates[index], *templates[:index], *templates[index + 1:])
                    return result
        finally:
            if inputs != usual_inputs:
                free(inputs)
        return None

    cdef traced(self, Kind kind, const Key *key, tuple arguments):
        """Traces `build` and keeps the template. None if the caller has to plan plainly."""
        cdef Py_ssize_t index
        cdef list flags = [kind.varies[index] for index in range(key.size) if NUMBER <= key.roles[index] <= ARRAY]
        if not any(flags):
            return None
        if kind.credit < 1:
            kind.credit += 1.0 / PLANS_PER_CREDIT
            return None
        kind.credit -= 1
        self.builds += 1
        trace = tracing.Trace()
        try:
            result = self.build(*with_inputs(arguments, flags, trace))
            template = trace.template(result)
        except Exception:
            return None  # Planning plainly raises it again with plain values, unless only tracing caused it.
        if result is not None:
            with cython.critical_section(kind):
                kind.templates = (template, *kind.templates[:MOST_TEMPLATES - 1])
        return hint(result)


cdef with_inputs(tuple arguments, list flags, trace):
    """Each number and array has a flag, and becomes an input of the trace if that is set."""
    flags = flags[::-1]

    def replace(leaf):
        if cnp.PyArray_Check(leaf):
            leaf = leaf.copy()
        if not flags.pop():
            return leaf
        return trace.input(leaf)

    return rebuilt(arguments, replace)
