"""The fast way from a Python call to a program: no Python code runs once the operands' layout has been seen."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.string cimport memcpy

from acl._kernels.scheduler.program cimport Program

import enum

import numpy as np

from acl.core import errors, quantization, tensor, types

cnp.import_array()

cdef object Tensor = tensor.Tensor, QuantizationInfo = quantization.QuantizationInfo, Record = types.Record
cdef tuple SINGLETONS = (enum.Enum, type, np.dtype)
cdef tuple NUMBERS = (int, float, np.generic)

cdef enum:
    KEY_BYTES = 32768
    MOST_OPERANDS = 64
    DEEPEST_OPTION = 8
    CACHE_ENTRIES = 256
    CACHE_LINE = 64
    ALIGNED_FROM = 32768  # Bytes. Below this, a second array object costs more than split stores do.


cdef struct Key:
    Py_ssize_t size  # Past KEY_BYTES if the call can't be cached.
    char[KEY_BYTES] data


cdef inline void put(Key *key, const void *data, Py_ssize_t size) noexcept:
    if key.size + size <= KEY_BYTES:
        memcpy(key.data + key.size, data, size)
    key.size += size


cdef inline void put_word(Key *key, long long word) noexcept:
    put(key, &word, sizeof(word))


cdef inline void put_sized(Key *key, const void *data, Py_ssize_t size) noexcept:
    put_word(key, size)
    put(key, data, size)


cdef inline void put_layout(Key *key, cnp.ndarray array) noexcept:
    cdef int rank = cnp.PyArray_NDIM(array)
    put_word(key, -1 - (cnp.PyArray_TYPE(array) << 9 | rank << 2 | cnp.PyArray_ISALIGNED(array) << 1
                        | cnp.PyArray_ISNOTSWAPPED(array)))
    if rank:
        put(key, cnp.PyArray_DIMS(array), rank * sizeof(cnp.npy_intp))
        put(key, cnp.PyArray_STRIDES(array), rank * sizeof(cnp.npy_intp))


cdef bint is_small_and_numeric(array) except -1:
    return array.dtype.kind in "biuf" and array.nbytes < KEY_BYTES


cdef int put_value(Key *key, value, int depth) except -1:
    """Add an option by type and value, so that 1, 1.0 and True differ. Unknown kinds make the call uncacheable."""
    cdef Py_ssize_t size
    cdef int overflow
    cdef double number
    cdef const char *text
    kind = type(value)
    put_word(key, <size_t><void *>kind)
    if value is None:
        pass
    elif kind is int or kind is bool:
        put_word(key, PyLong_AsLongLongAndOverflow(value, &overflow))
        key.size += KEY_BYTES * (overflow != 0)
    elif kind is float:
        number = value
        put(key, &number, sizeof(number))
    elif kind is str and value.isascii():
        text = PyUnicode_AsUTF8AndSize(value, &size)
        put_sized(key, text, size)
    elif kind is QuantizationInfo:
        encoded = <bytes?>value._key
        put_sized(key, <const char *>encoded, len(encoded))
    elif depth < DEEPEST_OPTION and (kind is tuple or kind is list or isinstance(value, Record)):
        items = value if kind is tuple or kind is list else value.__dict__.values()
        put_word(key, len(items))
        for item in items:
            if key.size <= KEY_BYTES:
                put_value(key, item, depth + 1)
    elif isinstance(value, SINGLETONS):
        put_word(key, <size_t><void *>value)  # The cached call keeps it alive.
    elif (kind is np.ndarray or isinstance(value, np.generic)) and is_small_and_numeric(value):
        put_layout(key, np.asarray(value))
        encoded = <bytes>value.tobytes()
        put_sized(key, <const char *>encoded, len(encoded))
    else:
        key.size += KEY_BYTES
    return 0


cdef put_operand(Key *key, operand):
    """Add all that a plan depends on, and return the operand's array, if it has one."""
    if type(operand) is Tensor:
        array = operand._array
        if cnp.PyArray_Check(array):
            put_value(key, operand._quantization, 0)
            put_layout(key, <cnp.ndarray>array)
            return array
    elif cnp.PyArray_Check(operand):
        put_layout(key, <cnp.ndarray>operand)
        return operand
    if operand is None or isinstance(operand, NUMBERS):
        put_value(key, operand, 0)
    else:
        key.size += KEY_BYTES
    return None


cdef (size_t, size_t) span_of(cnp.ndarray array) noexcept:
    cdef size_t low = <size_t>cnp.PyArray_DATA(array), high = low + cnp.PyArray_ITEMSIZE(array)
    cdef Py_ssize_t reach
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        if cnp.PyArray_DIM(array, axis) == 0:
            return 0, 0
        reach = (cnp.PyArray_DIM(array, axis) - 1) * cnp.PyArray_STRIDE(array, axis)
        if reach < 0:
            low += reach
        else:
            high += reach
    return low, high


cpdef bint collide(cnp.ndarray target, cnp.ndarray other, bint in_place) noexcept:
    """Whether writing `target` may spoil `other`. An in-place kernel reads an element before it writes the same one."""
    cdef size_t low, high, other_low, other_high
    cdef int axis, rank = cnp.PyArray_NDIM(target)
    low, high = span_of(target)
    other_low, other_high = span_of(other)
    if low >= other_high or other_low >= high:
        return False
    if not in_place or (low, high) != (other_low, other_high) or rank != cnp.PyArray_NDIM(other):
        return True
    for axis in range(rank):
        if cnp.PyArray_DIM(target, axis) != cnp.PyArray_DIM(other, axis):
            return True
        if cnp.PyArray_DIM(target, axis) > 1 and cnp.PyArray_STRIDE(target, axis) != cnp.PyArray_STRIDE(other, axis):
            return True
    return False


@cython.final
cdef class Shortcut:
    """A program for operands of one layout, to run whenever the outputs are writable and collide with nothing."""

    cdef Program program
    cdef Py_ssize_t input_count
    cdef bint in_place
    cdef object inspect

    def __init__(self, Program program not None, input_count, in_place, inspect):
        self.program, self.input_count, self.in_place, self.inspect = program, input_count, in_place, inspect

    cdef bint run(self, list arrays) except -1:
        cdef char *slots[MOST_OPERANDS]
        cdef Py_ssize_t index, other
        cdef bint may_share
        if len(arrays) > MOST_OPERANDS:
            return False
        for index in range(len(arrays)):
            array = arrays[index]
            slots[index] = NULL if array is None else <char *>cnp.PyArray_DATA(<cnp.ndarray>array)
            if index >= self.input_count:
                if not cnp.PyArray_ISWRITEABLE(<cnp.ndarray>array):
                    return False
                for other in range(index):
                    may_share = self.in_place and other < self.input_count
                    if slots[other] != NULL and collide(array, arrays[other], may_share):
                        return False
        if self.inspect is not None:
            try:
                self.inspect(arrays[:self.input_count])
            except errors.Error:
                return False  # The slow way raises it again, under the function's name.
        self.program.execute(slots)
        return True


@cython.final
cdef class CachedCall:
    """What a one-shot call decided. `results` has a (shape, dtype, quantization, is a Tensor) per output."""

    cdef Shortcut shortcut
    cdef tuple results
    cdef bint returns_tuple
    cdef readonly object launcher
    cdef object kept

    def __init__(self, launcher, Shortcut shortcut, tuple results, returns_tuple):
        self.launcher, self.shortcut, self.results, self.returns_tuple = launcher, shortcut, results, returns_tuple

    cdef run(self, list arrays, out):
        """The call's result, or None if it has to take the slow way."""
        if self.shortcut is None:
            return None
        if out is not None:
            return out if self.shortcut.run(arrays) else None
        results = [new_result(result, arrays) for result in self.results]
        if not self.shortcut.run(arrays):
            return None
        return tuple(results) if self.returns_tuple else results[0]


cpdef new_array(tuple shape, cnp.dtype dtype):
    """An uninitialised array. A large one starts on a cache line, which NumPy's don't."""
    cdef cnp.npy_intp extents[64]
    cdef cnp.npy_intp padded_size
    cdef double size = dtype.itemsize
    cdef Py_ssize_t axis
    if len(shape) > 64:
        raise MemoryError(f"can't allocate an array of {len(shape)} dimensions")
    for axis in range(len(shape)):
        extents[axis] = shape[axis]
        size *= extents[axis]
    if size > 2.0 ** 52:
        raise MemoryError(f"can't allocate {dtype} {shape}")
    if size < ALIGNED_FROM:
        return cnp.PyArray_EMPTY(len(shape), extents, dtype.type_num, False)
    padded_size = <cnp.npy_intp>size + CACHE_LINE
    cdef cnp.ndarray padded = cnp.PyArray_EMPTY(1, &padded_size, cnp.NPY_UINT8, False)
    cdef size_t start = (<size_t>cnp.PyArray_DATA(padded) + CACHE_LINE - 1) & ~<size_t>(CACHE_LINE - 1)
    cdef cnp.ndarray array = cnp.PyArray_SimpleNewFromData(len(shape), extents, dtype.type_num, <void *>start)
    cnp.set_array_base(array, padded)
    return array


cdef new_result(tuple result, list arrays):
    array = new_array(result[0], result[1])
    arrays.append(array)
    if not result[3]:
        return array
    wrapped = Tensor.__new__(Tensor)
    wrapped._array, wrapped._quantization = array, result[2]
    return wrapped


@cython.final
cdef class CallCache:
    """The one bounded cache of one-shot calls, keyed by operator, options and the operands' layouts.

    `slow_call(name, operator_class, inputs, out, options, cached)` does a call in Python, and returns its result and
    the `CachedCall` to keep.
    """

    cdef dict entries
    cdef object slow_call

    def __init__(self, slow_call):
        self.entries, self.slow_call = {}, slow_call

    def clear(self):
        self.entries.clear()

    def __len__(self):
        return len(self.entries)

    def call(self, name, operator_class, tuple inputs not None, out, /, **options):
        cdef Key key
        cdef CachedCall cached = None
        key.size = 0
        put_word(&key, <size_t><void *>operator_class)
        put_word(&key, len(inputs) << 1 | (type(out) is tuple))
        cdef list arrays = [put_operand(&key, operand) for operand in inputs]
        if type(out) is tuple:
            put_word(&key, len(<tuple>out))
            arrays += [put_operand(&key, operand) for operand in <tuple>out]
        elif out is not None:
            arrays.append(put_operand(&key, out))
        for option, value in (<dict>options).items():
            put_word(&key, <size_t><void *>option)
            put_value(&key, value, 0)
        if key.size > KEY_BYTES:
            return self.slow_call(name, operator_class, inputs, out, options, None)[0]
        encoded = PyBytes_FromStringAndSize(key.data, key.size)
        cached = self.entries.get(encoded)
        if cached is not None:
            result = cached.run(arrays, out)
            if result is None:
                result = self.slow_call(name, operator_class, inputs, out, options, cached)[0]
            return result
        result, cached = self.slow_call(name, operator_class, inputs, out, options, None)
        cached.kept = options
        if len(self.entries) >= CACHE_ENTRIES:
            for oldest in list(self.entries)[:CACHE_ENTRIES // 4]:
                self.entries.pop(oldest, None)
        self.entries[encoded] = cached
        return result


cdef bytes layouts_of(tuple tensors, list arrays):
    cdef Key key
    key.size = 0
    for operand in tensors:
        if type(operand) is Tensor and operand._quantization is None:
            operand = operand._array
        arrays.append(put_operand(&key, operand))
    return PyBytes_FromStringAndSize(key.data, key.size) if key.size <= KEY_BYTES else None


@cython.final
cdef class Bound:
    """A shortcut with the configured arrays. `run` takes `tensors`, which stand at `positions` among them."""

    cdef Shortcut shortcut
    cdef list arrays
    cdef tuple positions
    cdef bytes layouts

    def __init__(self, Shortcut shortcut not None, arrays, tensors, positions):
        self.shortcut, self.arrays, self.positions = shortcut, list(arrays), tuple(positions)
        self.layouts = layouts_of(tuple(tensors), [])

    cdef bint run(self, tuple tensors) except -1:
        cdef Py_ssize_t index
        if not tensors:
            return self.shortcut.run(self.arrays)
        cdef list given = []
        if self.layouts is None or layouts_of(tensors, given) != self.layouts:
            return False
        cdef list arrays = self.arrays[:]
        for index in range(len(given)):
            arrays[self.positions[index]] = given[index]
        return self.shortcut.run(arrays)


cdef class Runnable:
    """The compiled part of a function class."""

    cdef Bound bound

    def _use(self, Bound bound):
        with cython.critical_section(self):
            self.bound = bound

    def run(self, *tensors):
        """Run on the configured tensors, or on others of the same infos, given in `configure`'s order.

        Weights and options aren't given again. Many threads may run one function at once, on outputs of their own.
        """
        cdef Bound bound
        with cython.critical_section(self):
            bound = self.bound
        if bound is None or not bound.run(tensors):
            self._run_slowly(tensors)
