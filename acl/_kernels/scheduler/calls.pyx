"""The fast way from a Python call to a program: no Python code runs once the call's kind has been seen."""

cimport cython
cimport numpy as cnp
from libc.stdlib cimport free, malloc

from acl._kernels.scheduler.binder cimport (
    Binder,
    Key,
    Kind,
    close_key,
    key_bytes,
    open_key,
    put_layout,
    put_value,
    put_word,
)
from acl._kernels.scheduler.program cimport Program

import numpy as np

from acl._kernels.scheduler.binder import detached
from acl.core import errors, tensor

cnp.import_array()

cdef object Tensor = tensor.Tensor, as_operand = tensor.as_operand
cdef tuple NUMBERS = (int, float, np.generic)

cdef enum:
    USUAL_OPERANDS = 16
    CACHE_ENTRIES = 256
    CACHE_LINE = 64
    ALIGNED_FROM = 32768  # Bytes. Below this, a second array object costs more than split stores do.


cdef put_operand(Key *key, operand, list objects, list described):
    """Add all that a plan depends on, and return the operand's array, if it has one.

    `described` gets the same in the same order, as `acl.functions._call` takes it.
    """
    quantization = None
    if cnp.PyArray_CheckExact(operand):
        array = operand
    elif type(operand) is Tensor and operand._array is not None:
        array, quantization = operand._array, operand._quantization
        put_word(key, 0)
    elif operand is None or isinstance(operand, NUMBERS):
        put_value(key, operand, objects, 0)
        if described is not None:
            described.append(operand)
        return None
    else:
        key.is_opaque = True
        return None
    put_layout(key, <cnp.ndarray>array)
    if quantization is not None:
        put_value(key, quantization, None, 0)
    if described is not None:
        strides = None if cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>array) else array.strides
        is_aligned = bool(cnp.PyArray_ISALIGNED(<cnp.ndarray>array))
        described.append((array.shape, strides, quantization, array.dtype, is_aligned, array is not operand))
    return array


cdef inline own(operand, bint is_output):
    """An array or a Tensor in place of another library's tensor. What is wrong is left for the slow way to name."""
    if cnp.PyArray_CheckExact(operand) or type(operand) is Tensor or operand is None or isinstance(operand, NUMBERS):
        return operand
    try:
        return as_operand(operand, "", is_output)
    except errors.Error:
        return operand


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
    """A program for operands of one layout, to run whenever the outputs are writable and collide with nothing.

    For a one-shot call, `results` has a (shape, dtype, quantization, is a Tensor) per output.
    """

    cdef Program program
    cdef Py_ssize_t input_count
    cdef bint in_place, returns_tuple
    cdef object inspect
    cdef tuple results

    def __init__(self, Program program not None, input_count, in_place, inspect, tuple results=(), returns_tuple=False):
        self.program, self.input_count, self.in_place, self.inspect = program, input_count, in_place, inspect
        self.results, self.returns_tuple = results, returns_tuple

    cdef call(self, list arrays, out):
        """The one-shot call's result, or None if it has to take the slow way."""
        if out is not None:
            return out if self.may_write(arrays) and self.run(arrays) else None
        results = [new_result(result, arrays) for result in self.results]
        if not self.run(arrays):
            return None
        return tuple(results) if self.returns_tuple else results[0]

    cdef bint may_write(self, list arrays) except -1:
        cdef Py_ssize_t index, other
        for index in range(self.input_count, len(arrays)):
            if not cnp.PyArray_ISWRITEABLE(<cnp.ndarray>arrays[index]):
                return False
            for other in range(index):
                if arrays[other] is not None:
                    if collide(arrays[index], arrays[other], self.in_place and other < self.input_count):
                        return False
        return True

    cdef bint run(self, list arrays) except -1:
        cdef char *usual_slots[USUAL_OPERANDS]
        cdef char **slots = usual_slots
        cdef Py_ssize_t index, count = len(arrays)
        if self.inspect is not None:
            try:
                self.inspect(arrays[:self.input_count])
            except errors.Error:
                return False  # The slow way raises it again, under the function's name.
        if count > USUAL_OPERANDS:
            slots = <char **>malloc(count * sizeof(char *))
            if slots == NULL:
                raise MemoryError
        try:
            for index in range(count):
                array = arrays[index]
                slots[index] = NULL if array is None else <char *>cnp.PyArray_DATA(<cnp.ndarray>array)
            self.program.execute(slots)
        finally:
            if slots != usual_slots:
                free(slots)
        return True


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


cdef class DeviceOutput:
    """An `out` on another device, whose `call(name, operator_class, inputs, options)` does the whole call there."""


@cython.final
cdef class CachedCall:
    """What a call decided. `launcher` serves operands that `shortcut` can't; either may be None."""

    cdef Shortcut shortcut
    cdef readonly object launcher
    cdef object kept  # What the key names by its address.

    def __init__(self, launcher, Shortcut shortcut):
        self.launcher, self.shortcut = launcher, shortcut


@cython.final
cdef class CallCache:
    """The bounded cache of one-shot calls: by their exact operator, options and layouts, and then by their kind.

    `slow_call(name, operator_class, inputs, out, options, cached)` does a call in Python, and returns its result and
    the `CachedCall` to keep. `shortcut_for(operator_class, inputs, out, options)` plans one from descriptions.
    """

    cdef dict entries
    cdef object slow_call
    cdef readonly Binder binder
    cdef readonly Py_ssize_t slow_calls

    def __init__(self, slow_call, shortcut_for):
        self.entries, self.slow_call, self.binder = {}, slow_call, Binder(shortcut_for)

    def clear(self):
        self.entries.clear()
        self.binder.clear()

    def __len__(self):
        return len(self.entries)

    def call(self, name, operator_class, tuple inputs not None, out, /, **options):
        cdef Key key
        cdef CachedCall cached = None
        if isinstance(out, DeviceOutput):
            return out.call(name, operator_class, inputs, options)
        cdef list objects = []
        open_key(&key)
        try:
            arrays = put_call(&key, operator_class, inputs, out, options, objects, None)
            if key.is_opaque:
                self.slow_calls += 1
                return self.slow_call(name, operator_class, inputs, out, options, None)[0]
            exact = key_bytes(&key)
            cached = self.entries.get(exact)
            if cached is None:
                cached = self.bound(&key, operator_class, inputs, out, options, objects)
                self.keep(exact, cached)
        finally:
            close_key(&key)
        result = None if cached.shortcut is None else cached.shortcut.call(arrays, out)
        if result is None:
            self.slow_calls += 1
            kept = cached.kept if cached.launcher is not None else (operator_class, detached(options))
            result, cached = self.slow_call(name, operator_class, inputs, out, kept[1], cached)
            cached.kept = kept
            self.keep(exact, cached)
        return result

    cdef CachedCall bound(self, Key *key, operator_class, tuple inputs, out, dict options, list objects):
        """For new sizes or numbers. It has no shortcut if the kind is new."""
        cdef Kind kind = self.binder.kind_of(key, (operator_class, options))
        cdef CachedCall cached = CachedCall.__new__(CachedCall)
        cdef list described
        cached.kept, cached.shortcut = kind.kept, self.binder.replayed(kind, key, objects)
        if cached.shortcut is None:
            described, key.size = [], 0
            put_call(key, operator_class, inputs, out, options, [], described)
            outputs = None if out is None else described[len(inputs):]
            cached.shortcut = self.binder.traced(kind, key, (operator_class, described[:len(inputs)], outputs, options))
        return cached

    cdef int keep(self, bytes exact, CachedCall cached) except -1:
        if len(self.entries) >= CACHE_ENTRIES:
            for oldest in list(self.entries)[:CACHE_ENTRIES // 4]:
                self.entries.pop(oldest, None)
        self.entries[exact] = cached
        return 0


cdef list put_call(Key *key, operator_class, tuple inputs, out, dict options, list objects, list described):
    """Returns the operands' arrays."""
    put_word(key, <size_t><void *>operator_class)
    put_word(key, len(inputs) << 1 | (type(out) is tuple))
    cdef list arrays = [put_operand(key, own(operand, False), objects, described) for operand in inputs]
    if out is not None:
        outputs = <tuple>out if type(out) is tuple else (out,)
        put_word(key, len(outputs))
        for operand in outputs:
            arrays.append(put_operand(key, own(operand, True), objects, described))
            key.is_opaque |= arrays[len(arrays) - 1] is None
    for option, value in options.items():
        put_word(key, <size_t><void *>option)
        put_value(key, value, objects, 0)
    return arrays


cdef bytes layouts_of(tuple tensors, list arrays):
    cdef Key key
    open_key(&key)
    try:
        for operand in tensors:
            if type(operand) is Tensor and operand._quantization is None:
                operand = operand._array
            arrays.append(put_operand(&key, operand, [], None))
        return None if key.is_opaque else key_bytes(&key)
    finally:
        close_key(&key)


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
            return self.shortcut.may_write(self.arrays) and self.shortcut.run(self.arrays)
        cdef list given = []
        if self.layouts is None or layouts_of(tensors, given) != self.layouts:
            return False
        cdef list arrays = self.arrays[:]
        for index in range(len(given)):
            arrays[self.positions[index]] = given[index]
        return self.shortcut.may_write(arrays) and self.shortcut.run(arrays)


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
