"""The fast way from a Python call to a program: no Python code runs once the call's kind has been seen."""

cimport cython
cimport numpy as cnp
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc

from acl._kernels.scheduler.binder cimport Binder, Kind
from acl._kernels.scheduler.cache_line cimport LINE_BYTES, up_to_line
from acl._kernels.scheduler.dlpack cimport exchanged
from acl._kernels.scheduler.keys cimport (
    FIXED,
    Key,
    close_key,
    has_words,
    hash_of,
    is_a,
    key_bytes,
    open_key,
    put,
    put_layout,
    put_value,
)
from acl._kernels.scheduler.program cimport Program
from acl._kernels.scheduler.records cimport TensorFields
from acl._kernels.scheduler.tape cimport Pattern, Recipe, Register

import numpy as np

from acl._kernels.scheduler.keys import detached
from acl.core import errors, tensor

cnp.import_array()

cdef extern from "Python.h":
    ctypedef struct PyMethodDef:
        const char *ml_name
        void *ml_meth
        int ml_flags
        const char *ml_doc

    const int METH_FASTCALL, METH_KEYWORDS
    object PyCFunction_NewEx(PyMethodDef *definition, object self, PyObject *module)

cdef object Tensor = tensor.Tensor, as_operand = tensor.as_operand, NumpyNumber = np.generic

cdef enum:
    USUAL_OPERANDS = 16
    CACHE_ENTRIES = 256
    SEEN_ENTRIES = 1024
    ALIGNED_FROM = 32768  # Bytes. Below this, a second object costs more than split stores do.
    HUGE_PAGES_FROM = 4 << 20  # NumPy asks the system for them. Below this, a bytearray is quicker to make.


cdef inline bint is_number(operand) noexcept:
    return isinstance(operand, (int, float)) or is_a(operand, NumpyNumber)


cdef put_operand(Key *key, operand, list described):
    """Add all that a plan depends on, and return the operand's array, if it has one.

    `described` gets the same in the same order, as `acl.functions._call` takes it.
    """
    quantization = None
    if cnp.PyArray_CheckExact(operand):
        array = operand
    elif type(operand) is Tensor and (array := (<TensorFields>operand)._array) is not None:
        quantization = (<TensorFields>operand)._quantization
        put(key, 0, FIXED)
    elif operand is None or is_number(operand):
        put_value(key, operand, 0)
        if described is not None:
            described.append(operand)
        return None
    else:
        key.is_opaque = True
        return None
    put_layout(key, <cnp.ndarray>array)
    if quantization is not None:
        put_value(key, quantization, 0)
    if described is not None:
        strides = None if cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>array) else array.strides
        is_aligned = bool(cnp.PyArray_ISALIGNED(<cnp.ndarray>array))
        described.append((array.shape, strides, quantization, array.dtype, is_aligned, array is not operand))
    return array


cdef inline own(operand, bint is_output):
    """An array or a Tensor in place of another library's tensor. What is wrong is left for the slow way to name."""
    if cnp.PyArray_CheckExact(operand) or type(operand) is Tensor or operand is None or is_number(operand):
        return operand
    if (array := exchanged(operand)) is not None:
        return array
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
@cython.no_gc
@cython.freelist(8)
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
        if self.returns_tuple:
            made = tuple([new_result(result, arrays) for result in self.results])
        else:
            made = new_result(self.results[0], arrays)
        return made if self.run(arrays) else None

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
            self.program.run_at(slots)
        finally:
            if slots != usual_slots:
                free(slots)
        return True


@cython.final
cdef class ShortcutRecipe(Recipe):
    """A shortcut again, with the program in a register. `rest` is a pattern of its `inspect` and `results`."""

    cdef Shortcut first
    cdef Py_ssize_t program
    cdef Pattern rest

    def __init__(self, Shortcut first not None, program, Pattern rest not None):
        self.first, self.program, self.rest = first, program, rest

    cdef make(self, const Register *registers):
        cdef Shortcut made = Shortcut.__new__(Shortcut), first = self.first
        made.program = <Program><object>registers[self.program].pointer
        made.inspect, made.results = <tuple>self.rest.fill(registers)
        made.input_count, made.in_place, made.returns_tuple = first.input_count, first.in_place, first.returns_tuple
        return made


cpdef new_array(tuple shape, cnp.dtype dtype):
    """An uninitialised array. A large one starts on a cache line, which NumPy's don't."""
    cdef cnp.npy_intp extents[64]
    cdef cnp.npy_intp padded_size
    cdef char *start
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
    padded_size = <cnp.npy_intp>size + LINE_BYTES
    if size < HUGE_PAGES_FROM:
        padded = PyByteArray_FromStringAndSize(NULL, padded_size)
        start = PyByteArray_AS_STRING(padded)
    else:
        padded = cnp.PyArray_EMPTY(1, &padded_size, cnp.NPY_UINT8, False)
        start = <char *>cnp.PyArray_DATA(padded)
    start = <char *>up_to_line(<size_t>start)
    cdef cnp.ndarray array = cnp.PyArray_SimpleNewFromData(len(shape), extents, dtype.type_num, start)
    cnp.set_array_base(array, padded)
    return array


cdef new_result(tuple result, list arrays):
    array = new_array(result[0], result[1])
    arrays.append(array)
    if not result[3]:
        return array
    cdef TensorFields wrapped = Tensor.__new__(Tensor)
    wrapped._array, wrapped._quantization = array, result[2]
    return wrapped


cdef class DeviceOutput:
    """An `out` on another device, whose `call(name, operator_class, inputs, options)` does the whole call there."""


@cython.final
cdef class CachedCall:
    """What a call decided. `launcher` serves operands that `shortcut` can't; either may be None."""

    cdef Shortcut shortcut
    cdef readonly object launcher
    cdef bytes words  # Its key.
    cdef object kept  # What the key names by its address.

    def __init__(self, launcher, Shortcut shortcut):
        self.launcher, self.shortcut = launcher, shortcut


# A one-shot call's, borrowed.
cdef struct Arguments:
    PyObject *name
    PyObject *operator_class
    PyObject *inputs
    PyObject *out
    PyObject *option_names  # A tuple, or NULL.
    PyObject **options


@cython.final
cdef class CallCache:
    """The bounded cache of one-shot calls: by their exact operator, options and layouts, and then by their kind.

    `slow_call(name, operator_class, inputs, out, options, cached)` does a call in Python, and returns its result and
    the `CachedCall` to keep. `shortcut_for(operator_class, inputs, out, options)` plans one from descriptions.
    """

    cdef dict entries  # By the hash of their keys.
    cdef unsigned int[SEEN_ENTRIES] seen  # The hashes of calls that were bound late.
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

    def caller(self):
        """The function `call(name, operator_class, inputs, out, /, **options)`."""
        return PyCFunction_NewEx(&CALL, self, NULL)

    cdef answer(self, const Arguments *call):
        cdef Key key
        cdef CachedCall cached = None
        cdef Shortcut shortcut
        cdef uint64_t digest
        open_key(&key)
        try:
            arrays = put_call(&key, call, None)
            if key.is_opaque:
                return self.slowly(call, options_of(call), None)[0]
            digest = hash_of(&key, False)
            cached = self.entries.get(digest)
            if cached is not None and has_words(&key, cached.words):
                shortcut = cached.shortcut
            else:
                kind = self.binder.known_kind(&key)
                if kind is None:
                    kind = self.binder.kind_of(&key, (<object>call.operator_class, options_of(call)))
                shortcut = self.binder.replayed(kind, &key) or self.traced(kind, &key, call)
                cached = None
                # A call earns its entry by coming twice, so those that never repeat don't push out those that do.
                if shortcut is None or self.seen[digest % SEEN_ENTRIES] == digest:
                    cached = self.keep(&key, CachedCall(None, shortcut), kind.kept)
                self.seen[digest % SEEN_ENTRIES] = digest
            if shortcut is not None and (result := shortcut.call(arrays, <object>call.out)) is not None:
                return result
            if cached is not None and cached.launcher is not None:
                return self.slowly(call, cached.kept[1], cached)[0]
            options = detached(options_of(call))
            result, cached = self.slowly(call, options, CachedCall(None, None))
            self.keep(&key, cached, (<object>call.operator_class, options))
            return result
        finally:
            close_key(&key)

    cdef tuple slowly(self, const Arguments *call, dict options, CachedCall cached):
        self.slow_calls += 1
        name, operator_class = <object>call.name, <object>call.operator_class
        return self.slow_call(name, operator_class, <object>call.inputs, <object>call.out, options, cached)

    cdef traced(self, Kind kind, Key *key, const Arguments *call):
        cdef list described = []
        cdef Py_ssize_t count = len(<tuple>call.inputs)
        words = key_bytes(key)
        close_key(key)
        open_key(key)
        put_call(key, call, described)
        if not has_words(key, words):
            raise errors.Error(f"{<object>call.name}: an operand changed its shape or type while it was being read")
        outputs = None if <object>call.out is None else described[count:]
        arguments = <object>call.operator_class, described[:count], outputs, options_of(call)
        return self.binder.traced(kind, key, arguments)

    cdef CachedCall keep(self, const Key *key, CachedCall cached, kept):
        cached.words, cached.kept = key_bytes(key), kept
        if len(self.entries) >= CACHE_ENTRIES:
            for oldest in list(self.entries)[:CACHE_ENTRIES // 4]:
                self.entries.pop(oldest, None)
        self.entries[hash_of(key, False)] = cached
        return cached


cdef answer_call(cache, PyObject **arguments, Py_ssize_t count, PyObject *option_names):
    """Python's fast calling convention. As a `def`, it would spend a fifth of a small call on a dict of the options."""
    if count != 4 or type(<object>arguments[2]) is not tuple:
        raise TypeError("call takes a name, an operator class, a tuple of inputs, out, and options by keyword")
    cdef Arguments call = Arguments(arguments[0], arguments[1], arguments[2], arguments[3], option_names, arguments + 4)
    if isinstance(<object>call.out, DeviceOutput):
        name, operator_class = <object>call.name, <object>call.operator_class
        return (<object>call.out).call(name, operator_class, <object>call.inputs, options_of(&call))
    return (<CallCache>cache).answer(&call)


cdef PyMethodDef CALL = PyMethodDef("call", <void *>answer_call, METH_FASTCALL | METH_KEYWORDS, NULL)


cdef dict options_of(const Arguments *call):
    if call.option_names == NULL:
        return {}
    return {name: <object>call.options[index] for index, name in enumerate(<tuple>call.option_names)}


cdef inline put_output(Key *key, operand, list described):
    array = put_operand(key, own(operand, True), described)
    key.is_opaque |= array is None
    return array


cdef list put_call(Key *key, const Arguments *call, list described):
    """Returns the operands' arrays."""
    cdef tuple inputs = <tuple>call.inputs
    cdef Py_ssize_t index
    out = <object>call.out
    put(key, <size_t>call.operator_class, FIXED)
    put(key, len(inputs) << 1 | (type(out) is tuple), FIXED)
    cdef list arrays = [put_operand(key, own(operand, False), described) for operand in inputs]
    if type(out) is tuple:
        put(key, len(<tuple>out), FIXED)
        arrays += [put_output(key, operand, described) for operand in <tuple>out]
    elif out is not None:
        put(key, 1, FIXED)
        arrays.append(put_output(key, out, described))
    for index in range(0 if call.option_names == NULL else len(<tuple>call.option_names)):
        put(key, <size_t>PyTuple_GET_ITEM(<tuple>call.option_names, index), FIXED)
        put_value(key, <object>call.options[index], 0)
    return arrays


cdef bytes layouts_of(tuple tensors, list arrays):
    cdef Key key
    open_key(&key)
    try:
        for operand in tensors:
            if type(operand) is Tensor and operand._quantization is None:
                operand = operand._array
            arrays.append(put_operand(&key, operand, None))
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
