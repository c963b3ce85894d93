"""Replays what a trace recorded, for other inputs: its arithmetic, its guards and its calls. See acl.core.tracing."""

cimport cython
from cpython.object cimport PyObject_TypeCheck, PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF, Py_XINCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.math cimport fabs, floor, rint
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

import functools

from acl.core import types

cdef object partial = functools.partial, Record = types.Record

cdef extern from *:
    bint __builtin_add_overflow(int64_t a, int64_t b, int64_t *result)
    bint __builtin_sub_overflow(int64_t a, int64_t b, int64_t *result)
    bint __builtin_mul_overflow(int64_t a, int64_t b, int64_t *result)


cdef extern from "Python.h":
    object PyObject_Call(object function, object arguments, PyObject *options)


cdef enum Operation:
    ADD, SUBTRACT, MULTIPLY, FLOOR_DIVIDE, REMAINDER, MINIMUM, MAXIMUM, LESS, EQUAL, AND
    TO_REAL, REAL_ADD, REAL_SUBTRACT, REAL_MULTIPLY, REAL_DIVIDE, REAL_ABS, REAL_TO_FLOAT32
    REAL_LESS, REAL_LESS_EQUAL, REAL_EQUAL, REAL_FLOOR, REAL_ROUND
    CHOOSE, GUARD, CALL

cdef dict OPERATIONS = {
    "add": ADD, "subtract": SUBTRACT, "multiply": MULTIPLY, "floor_divide": FLOOR_DIVIDE, "remainder": REMAINDER,
    "minimum": MINIMUM, "maximum": MAXIMUM, "less": LESS, "equal": EQUAL, "to_real": TO_REAL, "real_add": REAL_ADD,
    "real_subtract": REAL_SUBTRACT, "real_multiply": REAL_MULTIPLY, "real_divide": REAL_DIVIDE, "real_abs": REAL_ABS,
    "real_to_float32": REAL_TO_FLOAT32, "real_less": REAL_LESS, "real_less_equal": REAL_LESS_EQUAL,
    "real_equal": REAL_EQUAL, "real_floor": REAL_FLOOR, "real_round": REAL_ROUND, "and": AND, "choose": CHOOSE,
    "guard": GUARD, "call": CALL,
}

cdef enum Form:
    FIXED, INTEGER, REAL, OBJECT, TUPLE, CONTAINER

cdef int DEEPEST_NEST = 24
cdef int64_t LARGEST_EXACT_INTEGER = 2 ** 53


def nearest_float32(double value):
    return <double><float>value


cdef class Traced:
    """A value that varies between bindings. `hint` is what it is now, and `register` where a replay keeps it."""

    def __init__(self, trace, register, hint):
        self.trace, self.register, self.hint = trace, register, hint


cdef inline bint is_leaf(value) noexcept:
    return type(value) is int or type(value) is float or type(value) is str or type(value) is bool or value is None


cdef inline items_in(value):
    """Of a container that a pattern can make again, as a new list or dict. None for anything else."""
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, (list, tuple)):
        return list(value)
    if PyObject_TypeCheck(value, <PyTypeObject *>Record):
        return dict(value.__dict__)
    return [value.func, value.args, value.keywords] if type(value) is partial else None


cdef inline named(kind, tuple arguments):
    """`tuple.__new__(kind, *arguments)`"""
    return (<PyTypeObject *>tuple).tp_new(kind, <PyObject *>arguments, NULL)


cdef remade(kind, items):
    """The inverse of `items_in`."""
    if kind is dict or kind is list:
        return items
    if kind is tuple:
        return tuple(<list>items)
    if kind is partial:
        return partial(items[0], *items[1], **items[2])
    if issubclass(kind, tuple):
        return named(kind, (items,))
    if not issubclass(kind, Record):
        return items
    record = object.__new__(kind)
    record.__dict__.update(items)
    return record


cpdef bint has_traced(value, int depth=0) except -1:
    """Whether a value, or any in a nest of them, varies."""
    if is_traced(value):
        return True
    if depth > DEEPEST_NEST:
        return False  # No planner makes such a nest, and a caller's list may hold itself.
    items = value if type(value) is tuple or type(value) is list or type(value) is dict else items_in(value)
    for item in (<dict>items).values() if type(items) is dict else items or ():
        if not is_leaf(item) and has_traced(item, depth + 1):
            return True
    return False


cpdef hint(value):
    """What a value or a nest of them is now. With no guard, it mustn't decide anything that changes a result."""
    if is_traced(value):
        return (<Traced>value).hint
    if is_leaf(value) or not has_traced(value):
        return value
    items = items_in(value)
    for place in list(items) if type(items) is dict else range(len(items)):
        items[place] = hint(items[place])
    return remade(type(value), items)


@cython.final
cdef class Pattern:
    """Nested containers with traced values among their leaves. Parts that have none are shared by every filling."""

    def __init__(self, value, list found):
        """Adds each traced value to `found`."""
        self.value, self.form = value, FIXED
        if is_traced(value):
            found.append(value)
            kind, self.value, self.register = type((<Traced>value).hint), None, (<Traced>value).register
            self.form = INTEGER if kind is int else REAL if kind is float else OBJECT
            return
        if is_leaf(value) or not has_traced(value):
            return
        items = items_in(value)
        if isinstance(value, tuple):
            self.form, self.value, self.parts = TUPLE, type(value), tuple([Pattern(item, found) for item in items])
            return
        places, parts = [], []
        for place in list(items) if type(items) is dict else range(len(items)):
            if not is_leaf(items[place]) and has_traced(items[place]):
                places.append(place)
                parts.append(Pattern(items[place], found))
                items[place] = None  # A traced value would keep its whole trace alive.
        self.form, self.value, self.places, self.parts = CONTAINER, (type(value), items), tuple(places), tuple(parts)

    cdef fill(self, const Register *registers):
        cdef Py_ssize_t index
        if self.form == FIXED:
            return self.value
        if self.form == INTEGER:
            return registers[self.register].integer
        if self.form == REAL:
            return registers[self.register].real
        if self.form == OBJECT:
            return <object>registers[self.register].pointer
        if self.form == TUPLE:
            items = PyTuple_New(len(self.parts))
            for index in range(len(self.parts)):
                item = (<Pattern>self.parts[index]).fill(registers)
                Py_INCREF(item)
                PyTuple_SET_ITEM(items, index, item)
            return items if self.value is tuple else named(self.value, (items,))
        kind, items = <tuple>self.value
        items = (<dict>items).copy() if type(items) is dict else (<list>items)[:]
        for index in range(len(self.parts)):
            items[self.places[index]] = (<Pattern>self.parts[index]).fill(registers)
        return remade(kind, items)


@cython.final
cdef class Places:
    """Numbers of registers, as a C array."""

    def __cinit__(self, places):
        self.items = <Py_ssize_t *>malloc((len(places) + 1) * sizeof(Py_ssize_t))
        if self.items == NULL:
            raise MemoryError
        for place in places:
            self.items[self.count] = place
            self.count += 1

    def __dealloc__(self):
        free(self.items)


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Frame:
    """The registers of one replay. It owns what the `objects` among them point to."""

    def __dealloc__(self):
        cdef Py_ssize_t index
        for index in range(0 if self.objects is None else self.objects.count):
            Py_XDECREF(self.registers[self.objects.items[index]].pointer)
        free(self.registers)


cdef Frame new_frame(Py_ssize_t size):
    cdef Frame frame = Frame.__new__(Frame)
    frame.registers, frame.size = <Register *>malloc((size + 1) * sizeof(Register)), size
    if frame.registers == NULL:
        raise MemoryError
    return frame


cdef inline int take_objects(Frame frame, Places objects) except -1:
    cdef Py_ssize_t index
    frame.objects = objects
    for index in range(objects.count):
        Py_XINCREF(frame.registers[objects.items[index]].pointer)
    return 0


cdef inline bint is_number(kind) noexcept:
    return kind is int or kind is float


cdef inline int write(Register *register, value) except -1:
    if type(value) is int:
        register.integer = value
    elif type(value) is float:
        register.real = value
    else:
        register.pointer = <PyObject *>value
    return 0


cdef inline int replace(Register *register, value) except -1:
    """In a frame, with a value of the type that was there."""
    if is_number(type(value)):
        return write(register, value)
    cdef PyObject *before = register.pointer
    Py_INCREF(value)
    register.pointer = <PyObject *>value
    Py_XDECREF(before)
    return 0


cdef class Recipe:
    """Makes a value from the registers."""

    cdef make(self, const Register *registers):
        raise NotImplementedError


@cython.final
cdef class FunctionRecipe(Recipe):
    cdef object function
    cdef Pattern arguments

    def __init__(self, function, Pattern arguments not None):
        self.function, self.arguments = function, arguments

    cdef make(self, const Register *registers):
        return PyObject_Call(self.function, <tuple>self.arguments.fill(registers), NULL)


@cython.final
cdef class Call:
    """Follows a recipe when any of its sources has changed.

    `expected` mirrors the result: a tuple for a tuple, [register, type] for a value that may vary, and anything else
    for a value that must stay as it is.
    """

    cdef Recipe recipe
    cdef Places sources
    cdef object expected

    def __init__(self, Recipe recipe not None, sources, expected):
        self.recipe, self.sources, self.expected = recipe, Places(sources), expected

    cdef inline bint has_new_sources(self, Frame frame, Frame last) noexcept:
        cdef Py_ssize_t index
        for index in range(self.sources.count):
            if frame.registers[self.sources.items[index]].integer != last.registers[self.sources.items[index]].integer:
                return True
        return False

    cdef bint run(self, Frame frame) except -1:
        try:
            return unpack(frame, self.expected, self.recipe.make(frame.registers))
        except (ValueError, ArithmeticError):
            return False  # A refusal. Planning afresh raises it again, in the words of whatever was being done.


cdef bint unpack(Frame frame, expected, value) except -1:
    if type(expected) is list:
        if type(value) is not (<list>expected)[1]:
            return False
        replace(&frame.registers[<Py_ssize_t>(<list>expected)[0]], value)
        return True
    if type(expected) is not tuple:
        return type(value) is type(expected) and value == expected
    if not isinstance(value, tuple) or len(<tuple>value) != len(<tuple>expected):
        return False
    for index in range(len(<tuple>expected)):
        if not unpack(frame, (<tuple>expected)[index], (<tuple>value)[index]):
            return False
    return True


cdef inline bint compute(const Instruction *instruction, Register *registers) noexcept:
    """False where a guard fails, and where Python's arithmetic would raise an error or leave 64 bits."""
    cdef Register a = registers[instruction.a], b = registers[instruction.b]
    cdef Register *result = &registers[instruction.target]
    cdef Operation operation = <Operation>instruction.operation
    cdef int64_t quotient, remainder
    if operation == GUARD:
        return a.integer == b.integer
    elif operation == ADD:
        return not __builtin_add_overflow(a.integer, b.integer, &result.integer)
    elif operation == SUBTRACT:
        return not __builtin_sub_overflow(a.integer, b.integer, &result.integer)
    elif operation == MULTIPLY:
        return not __builtin_mul_overflow(a.integer, b.integer, &result.integer)
    elif operation == FLOOR_DIVIDE or operation == REMAINDER:
        if b.integer == 0 or (b.integer == -1 and __builtin_sub_overflow(0, a.integer, &quotient)):
            return False
        quotient, remainder = a.integer // b.integer, a.integer % b.integer
        if remainder and (remainder < 0) != (b.integer < 0):  # C rounds towards zero, and Python down.
            quotient, remainder = quotient - 1, remainder + b.integer
        result.integer = quotient if operation == FLOOR_DIVIDE else remainder
    elif operation == MINIMUM:
        result.integer = min(a.integer, b.integer)
    elif operation == MAXIMUM:
        result.integer = max(a.integer, b.integer)
    elif operation == LESS:
        result.integer = a.integer < b.integer
    elif operation == EQUAL:
        result.integer = a.integer == b.integer
    elif operation == AND:
        result.integer = a.integer & b.integer
    elif operation == TO_REAL:
        result.real = a.integer
        return -LARGEST_EXACT_INTEGER <= a.integer <= LARGEST_EXACT_INTEGER
    elif operation == REAL_ADD:
        result.real = a.real + b.real
    elif operation == REAL_SUBTRACT:
        result.real = a.real - b.real
    elif operation == REAL_MULTIPLY:
        result.real = a.real * b.real
    elif operation == REAL_DIVIDE:
        result.real = a.real / b.real
        return b.real != 0
    elif operation == REAL_ABS:
        result.real = fabs(a.real)
    elif operation == REAL_TO_FLOAT32:
        result.real = <float>a.real
    elif operation == REAL_LESS:
        result.integer = a.real < b.real
    elif operation == REAL_LESS_EQUAL:
        result.integer = a.real <= b.real
    elif operation == REAL_EQUAL:
        result.integer = a.real == b.real
    elif operation == REAL_FLOOR or operation == REAL_ROUND:
        if not fabs(a.real) <= LARGEST_EXACT_INTEGER:
            return False
        result.integer = <int64_t>(floor(a.real) if operation == REAL_FLOOR else rint(a.real))
    elif operation == CHOOSE:
        result[0] = b if a.integer else registers[instruction.c]
    return True


@cython.final
cdef class Template:
    """A finished trace. Any number of threads may bind it at once."""

    def __cinit__(self, list hints, inputs, list instructions, calls, Pattern result):
        """An instruction is (operation, target, a, b, c), all registers but a call's `a`, which counts in `calls`."""
        cdef Instruction *instruction
        self.inputs, self.input_types = Places(inputs), tuple([type(hints[register]) for register in inputs])
        self.calls, self.result, self.last = tuple(calls), result, new_frame(len(hints))
        for register, hint in enumerate(hints):
            write(&self.last.registers[<Py_ssize_t>register], hint)
        take_objects(self.last, Places([register for register, hint in enumerate(hints) if not is_number(type(hint))]))
        self.instructions = <Instruction *>malloc((len(instructions) + 1) * sizeof(Instruction))
        if self.instructions == NULL:
            raise MemoryError
        for operation, target, a, b, c in instructions:
            instruction = &self.instructions[self.instruction_count]
            instruction[0] = Instruction(OPERATIONS[operation], target, a, b, c)
            self.instruction_count += 1

    def __dealloc__(self):
        free(self.instructions)

    def bind(self, *inputs):
        """The trace's result for these inputs, or None if a guard fails. They have the types of the traced ones."""
        cdef Frame given = new_frame(len(inputs))
        if tuple(map(type, inputs)) != self.input_types:
            raise TypeError(f"the template takes {self.input_types}, got {tuple(map(type, inputs))}")
        for index in range(len(inputs)):
            write(&given.registers[index], inputs[index])
        return self.replay(given.registers)

    cdef replay(self, const Register *inputs):
        cdef Frame last
        with cython.critical_section(self):
            last = self.last
        # Starting from the last frame leaves in place the results of the calls whose arguments are the same.
        cdef Frame frame = new_frame(last.size)
        memcpy(frame.registers, last.registers, last.size * sizeof(Register))
        take_objects(frame, last.objects)
        cdef Py_ssize_t index
        for index in range(self.inputs.count):
            if is_number(self.input_types[index]):
                frame.registers[self.inputs.items[index]] = inputs[index]
            else:
                replace(&frame.registers[self.inputs.items[index]], <object>inputs[index].pointer)

        cdef const Instruction *instruction
        cdef Call call
        for index in range(self.instruction_count):
            instruction = &self.instructions[index]
            if instruction.operation != CALL:
                if not compute(instruction, frame.registers):
                    return None
                continue
            call = <Call>self.calls[instruction.a]
            if call.has_new_sources(frame, last) and not call.run(frame):
                return None
        with cython.critical_section(self):
            self.last = frame
        return self.result.fill(frame.registers)
