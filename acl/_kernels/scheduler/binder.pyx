"""Decides by kind, and binds by size.

Arguments are of one *kind* if they differ only in their ints, floats and the elements of small arrays. The first of a
kind is planned plainly. Once some of those values have varied, the planner is traced with them, and the template
serves all later ones that pass its guards.
"""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from acl._kernels.scheduler.tape cimport Pattern, Register, Template, Traced, is_traced

import enum

import numpy as np

from acl.core import quantization, tracing, types

cnp.import_array()

cdef object QuantizationInfo = quantization.QuantizationInfo, Record = types.Record, ndarray = np.ndarray
cdef object Boolean = np.bool_
cdef tuple NUMPY_NUMBERS = (np.integer, np.floating)
cdef tuple SINGLETONS = (enum.Enum, type, np.dtype)

cdef enum Role:
    FIXED  # Part of the kind.
    NUMBER  # An int or a float.
    ARRAY  # Stands for an array or a NumPy number, whose bytes follow it.
    ELEMENTS
    IS_TRACED = 4  # A flag: the caller knows that it will vary.

cdef enum:
    LARGEST_ARRAY_BYTES = 32768
    MOST_WORDS = 1 << 17
    DEEPEST_NEST = 8
    MOST_KINDS = 256
    MOST_TEMPLATES = 32
    # A trace costs more than a plain plan. A kind that never reuses its templates runs out of credit for them.
    FULL_CREDIT = 48
    PLANS_PER_CREDIT = 16


cdef void close_key(Key *key) noexcept:
    if key.words != key.inline_words:
        free(key.words)


cdef int grow(Key *key) except -1:
    cdef Py_ssize_t capacity = 4 * key.capacity
    if capacity > MOST_WORDS:
        key.is_opaque, key.size = True, 0
        return 0
    cdef int64_t *words = <int64_t *>malloc(capacity * (sizeof(int64_t) + 1))
    if words == NULL:
        raise MemoryError
    memcpy(words, key.words, key.size * sizeof(int64_t))
    memcpy(words + capacity, key.roles, key.size)
    close_key(key)
    key.words, key.roles, key.capacity = words, <unsigned char *>(words + capacity), capacity
    return 0


cdef inline int put(Key *key, int64_t word, Role role) except -1:
    if key.size == key.capacity:
        grow(key)
    key.words[key.size], key.roles[key.size] = word, role
    key.size += 1
    return 0


cdef int put_word(Key *key, int64_t word) except -1:
    return put(key, word, FIXED)


cdef int put_bytes(Key *key, const char *data, Py_ssize_t size, Role role) except -1:
    cdef int64_t word
    cdef Py_ssize_t start
    for start in range(0, size, 8):
        word = 0
        memcpy(&word, data + start, min(8, size - start))
        put(key, word, role)
    return 0


cdef inline int put_integer(Key *key, value) except -1:
    cdef int overflow
    put(key, PyLong_AsLongLongAndOverflow(value, &overflow), NUMBER)
    key.is_opaque |= overflow != 0
    return 0


cdef inline int put_real(Key *key, double value) except -1:
    cdef Register register
    register.real = value
    return put(key, register.integer, NUMBER)


cdef int put_layout(Key *key, cnp.ndarray array) except -1:
    """An operand: its extents, then its strides unless it is contiguous."""
    cdef int axis, rank = cnp.PyArray_NDIM(array)
    cdef bint is_contiguous = cnp.PyArray_IS_C_CONTIGUOUS(array)
    cdef int flags = is_contiguous << 2 | cnp.PyArray_ISALIGNED(array) << 1 | cnp.PyArray_ISNOTSWAPPED(array)
    put(key, -1 - (cnp.PyArray_TYPE(array) << 10 | rank << 3 | flags), FIXED)
    for axis in range(rank):
        put(key, cnp.PyArray_DIM(array, axis), NUMBER)
    for axis in range(0 if is_contiguous else rank):
        put(key, cnp.PyArray_STRIDE(array, axis), NUMBER)
    return 0


cdef int put_array(Key *key, cnp.ndarray array, list arrays) except -1:
    """An option, such as a matrix."""
    if array.dtype.kind not in "biuf" or cnp.PyArray_NBYTES(array) >= LARGEST_ARRAY_BYTES:
        key.is_opaque = True
        return 0
    put(key, cnp.PyArray_TYPE(array) << 8 | cnp.PyArray_NDIM(array) << 1 | cnp.PyArray_ISNOTSWAPPED(array), FIXED)
    put_bytes(key, <const char *>cnp.PyArray_DIMS(array), cnp.PyArray_NDIM(array) * sizeof(cnp.npy_intp), FIXED)
    put(key, len(arrays), ARRAY)
    arrays.append(array)
    array = cnp.PyArray_GETCONTIGUOUS(array)
    return put_bytes(key, <const char *>cnp.PyArray_DATA(array), cnp.PyArray_NBYTES(array), ELEMENTS)


cdef int put_quantization(Key *key, dict fields) except -1:
    """One scale and offset are numbers; those of each channel belong to the kind."""
    cdef bytes encoded = fields["_key"]
    if encoded is not None:
        put(key, len(encoded), FIXED)
        return put_bytes(key, <const char *>encoded, len(encoded), FIXED)
    put_value(key, fields["scale"], None, 0)
    put_value(key, fields["offset"], None, 0)
    return put_integer(key, fields["axis"])


cdef int put_value(Key *key, value, list arrays, int depth) except -1:
    """By type and value, so that 1, 1.0 and True differ. `rebuilt` walks a value in the same order."""
    cdef Py_ssize_t size, start
    cdef const char *text
    kind = type(value)
    if is_traced(value):
        start, key.has_traced = key.size, True
        put_value(key, (<Traced>value).hint, arrays, depth)
        for start in range(start, key.size):
            key.roles[start] |= IS_TRACED if key.roles[start] != FIXED else 0
        return 0
    put(key, <size_t><void *>kind, FIXED)
    if value is None:
        pass
    elif kind is int:
        put_integer(key, value)
    elif kind is float:
        put_real(key, value)
    elif kind is bool or kind is Boolean:
        put(key, bool(value), FIXED)
    elif kind is str and value.isascii():
        text = PyUnicode_AsUTF8AndSize(value, &size)
        put(key, size, FIXED)
        put_bytes(key, text, size, FIXED)
    elif kind is QuantizationInfo:
        put_quantization(key, value.__dict__)
    elif kind is ndarray:
        put_array(key, <cnp.ndarray>value, arrays)
    elif depth < DEEPEST_NEST and (items := items_of(value)) is not None:
        put(key, -len(items), FIXED)
        for item in items:
            if not key.is_opaque:
                put_value(key, item, arrays, depth + 1)
    elif isinstance(value, SINGLETONS):
        put(key, <size_t><void *>value, FIXED)  # Whatever is kept under the key keeps it alive.
    elif isinstance(value, NUMPY_NUMBERS) and value.itemsize <= 8:
        put(key, len(arrays), ARRAY)  # As an object, since its type may choose the result's.
        arrays.append(value)
        put(key, 0, ELEMENTS)
        cnp.PyArray_ScalarAsCtype(value, &key.words[key.size - 1])
    else:
        key.is_opaque = True
    return 0


cdef inline items_of(value):
    """Those of a container that `rebuilt` can make again."""
    kind = type(value)
    if kind is tuple or kind is list:
        return value
    if isinstance(value, Record):
        return value.__dict__.values()
    if kind is dict:
        return [*(<dict>value).keys(), *(<dict>value).values()]
    return value if isinstance(value, tuple) and hasattr(value, "_fields") else None


def rebuilt(value, replace, int depth=0):
    """A copy in which `replace(x)` stands for each number and array."""
    kind = type(value)
    if kind is int or kind is float or kind is ndarray or isinstance(value, NUMPY_NUMBERS):
        return replace(value)
    if depth > 2 * DEEPEST_NEST or items_of(value) is None or (kind is QuantizationInfo and value._key is not None):
        return value
    items = [rebuilt(item, replace, depth + 1) for item in items_of(value)]
    if kind is dict:
        return dict(zip(items[:len(value)], items[len(value):]))
    if not isinstance(value, Record):
        return items if kind is list else tuple.__new__(kind, items)
    record = object.__new__(kind)
    record.__dict__.update(zip(value.__dict__, items))
    return record


def detached(value):
    """A copy that shares no array or list with the caller, who may change them, and whose views may hold much more."""
    return rebuilt(value, lambda leaf: leaf.copy() if type(leaf) is ndarray else leaf)


cdef bytes key_bytes(const Key *key):
    return PyBytes_FromStringAndSize(<const char *>key.words, key.size * sizeof(int64_t))


@cython.final
cdef class Kind:
    """`first` has the words of its first arguments, and `varies` a flag for each. Templates come latest first."""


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
        cdef list arrays = []
        open_key(&key)
        try:
            put_value(&key, arguments, arrays, 0)
            kind = None if key.is_opaque else self.kind_of(&key, arguments)
            if key.has_traced:
                return tracing.late(self.bind, *arguments)
            result = None if kind is None else self.replayed(kind, &key, arrays)
            if result is None and kind is not None:
                result = self.traced(kind, &key, arguments)
        finally:
            close_key(&key)
        if result is None:
            self.builds += 1
            result = self.build(*arguments)
        return result

    cdef Kind kind_of(self, const Key *key, kept):
        """Finds or adds the kind, and notes which of its values vary."""
        cdef bytes name = PyBytes_FromStringAndSize(NULL, key.size * sizeof(int64_t))
        cdef int64_t *words = <int64_t *><char *>name
        cdef Py_ssize_t index, owner = 0
        for index in range(key.size):
            words[index] = key.words[index] if key.roles[index] == FIXED else 0
        cdef Kind kind = self.kinds.get(name)
        if kind is None:
            kind = Kind.__new__(Kind)
            kind.first, kind.varies, kind.templates, kind.credit = key_bytes(key), bytearray(key.size), (), FULL_CREDIT
            kind.kept = detached(Pattern(kept, []).hints())
            if len(self.kinds) >= MOST_KINDS:
                for oldest in list(self.kinds)[:MOST_KINDS // 4]:
                    self.kinds.pop(oldest, None)
            self.kinds[name] = kind
        cdef const int64_t *first = <const int64_t *><const char *>kind.first
        cdef bytearray varies = kind.varies
        cdef bint is_marked
        for index in range(key.size):
            if key.roles[index] & ~IS_TRACED != ELEMENTS:
                owner = index
            is_marked = key.roles[index] & IS_TRACED or (self.traces_all and key.roles[index] != FIXED)
            if (is_marked or key.words[index] != first[index]) and not varies[owner]:
                varies = bytearray(varies) if varies is kind.varies else varies
                varies[owner] = True
        if varies is not kind.varies:
            # Another thread may be using this kind, so its successor is a new one.
            first_words, kept, credit = kind.first, kind.kept, kind.credit
            kind = self.kinds[name] = Kind.__new__(Kind)
            kind.first, kind.varies, kind.templates, kind.kept, kind.credit = first_words, varies, (), kept, credit
        return kind

    cdef replayed(self, Kind kind, const Key *key, list arrays):
        """The result of the first template whose guards pass, or None."""
        cdef tuple templates
        with cython.critical_section(kind):
            templates = kind.templates
        if not templates:
            return None
        cdef Register *inputs = <Register *>malloc((key.size + 1) * sizeof(Register))
        if inputs == NULL:
            raise MemoryError
        cdef const char *varies = kind.varies
        cdef Py_ssize_t index, count = 0
        try:
            for index in range(key.size):
                if not varies[index]:
                    continue
                inputs[count].integer = key.words[index]
                if key.roles[index] == ARRAY:
                    array = arrays[key.words[index]]
                    if type(array) is ndarray:  # The caller may change it, and a template keeps its last inputs.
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
        return Pattern(result, []).hints()


cdef with_inputs(tuple arguments, list flags, trace):
    """Each number and array has a flag, and becomes an input of the trace if that is set."""
    flags = flags[::-1]

    def replace(leaf):
        if type(leaf) is ndarray:
            leaf = leaf.copy()
        if not flags.pop():
            return leaf
        return trace.input(leaf)

    return rebuilt(arguments, replace)
