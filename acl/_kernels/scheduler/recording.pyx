"""The instructions that a trace writes down, and its arithmetic on integers, which is most of what it does.

`acl.core.tracing` builds the rest on these.
"""

cimport cython

from acl._kernels.scheduler cimport polynomials
from acl._kernels.scheduler.tape cimport Template, Traced, is_traced

import operator

cdef enum:
    MOST_TERMS = 12  # A longer polynomial becomes an atom, so that a long sum costs no more than its length.

cdef object LOWEST = -(2**63), HIGHEST = 2**63 - 1

ON_SIZES = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "floor_divide": operator.floordiv,
    "remainder": operator.mod, "minimum": min, "maximum": max, "less": operator.lt, "equal": operator.eq,
    "and": operator.and_,
}


@cython.final
cdef class Recording:
    """Each register is written once, and the same operation on the same registers is recorded once."""

    cdef readonly list hints, inputs
    cdef list instructions  # Each is its operation, the registers that it writes and reads, and its call if it is one.
    cdef dict recorded

    def __init__(self):
        self.hints, self.inputs, self.instructions, self.recorded = [], [], [], {}

    cpdef register(self, hint):
        self.hints.append(hint)
        return len(self.hints) - 1

    cdef constant(self, value):
        key = value if type(value) is int else repr(value)  # It tells 1 from 1.0, and 0.0 from -0.0.
        if (register := self.recorded.get(key)) is None:
            register = self.recorded[key] = self.register(value)
        return register

    cpdef operation(self, name, tuple sources, hint):
        """The register of the result. `tape.pyx` lists the names."""
        key = name, sources
        if (target := self.recorded.get(key)) is None:
            target = self.recorded[key] = self.register(hint)
            self.instructions.append((name, (target,), sources, None))
        return target

    def call(self, call, targets, sources, is_guard):
        """A call is a guard if part of its result must stay as it is."""
        self.instructions.append(("guard" if is_guard else "call", tuple(targets), tuple(sources), call))

    def template(self, result, needed):
        """Guards come first, with only what they need, so that a binding that fails costs little."""
        guards = self.needed_by("guard", ())
        rest = self.needed_by("call", needed) - guards  # A call may be a check, so it stays even if unused.
        cdef list calls = [], encoded = []
        for index in sorted(guards) + sorted(rest):
            name, targets, sources, call = <tuple>self.instructions[index]
            if call is None:
                encoded.append(((name,) + targets + sources + (0, 0))[:5])
            else:
                encoded.append(("call", 0, len(calls), 0, 0))
                calls.append(call)
        return Template(self.hints, self.inputs, encoded, calls, result)

    cdef set needed_by(self, str operation, registers):
        """The places of the instructions of that kind, and of all that they and those registers depend on."""
        cdef set live = set(registers), places = set()
        cdef Py_ssize_t place
        for place in reversed(range(len(self.instructions))):
            name, targets, sources, _ = <tuple>self.instructions[place]
            if name == operation or not live.isdisjoint(targets):
                places.add(place)
                live.update(sources)
        return places


cdef class TracedInteger(Traced):
    cdef readonly dict polynomial
    cdef object simplest  # The first size of the same polynomial, or an int.
    cdef Py_ssize_t simplified_at  # How many atoms had been solved when those two were last brought up to date.


cdef inline bint is_size(value) noexcept:
    return isinstance(value, TracedInteger)


cdef inline dict polynomial_in(value):
    return (<TracedInteger>value).polynomial if is_size(value) else polynomials.constant(value)


cdef inline hint_in(value):
    return (<Traced>value).hint if is_traced(value) else value


cdef class IntegerTrace:
    """It makes its sizes as `size_class`. Its `late` does what no instruction can, with numbers past 64 bits."""

    cdef Recording open_recording
    cdef object size_class, late
    cdef dict sizes, results
    cdef dict solved  # The atoms that guards of equality have fixed.

    def __init__(self, type size_class, late):
        assert issubclass(size_class, TracedInteger)
        self.open_recording, self.size_class, self.late = Recording(), size_class, late
        self.sizes, self.results, self.solved = {}, {}, {}

    def _end(self):
        self.open_recording, self.sizes, self.results = None, {}, {}

    @property
    def is_open(self):
        return self.open_recording is not None

    @property
    def recording(self):
        return self.current()

    cdef Recording current(self):
        if self.open_recording is None:
            raise RuntimeError("a traced value was used after its trace had ended")
        return self.open_recording

    cpdef register_of(self, value):
        if type(value) is int or type(value) is float:
            return self.current().constant(value)
        if not is_traced(value):
            return self.current().register(value)
        if (<Traced>value).trace is not self:
            raise RuntimeError("values of two traces were mixed")
        return (<Traced>value).register

    cpdef guard(self, register, value):
        self.current().operation("guard", (register, self.current().constant(value)), 0)

    cpdef simplest(self, value):
        """A size as the guards so far let it be written: perhaps as an earlier one, or as a plain int."""
        if not is_size(value):
            return value
        cdef TracedInteger size = <TracedInteger>value
        if size.simplified_at != len(self.solved):
            size.polynomial, size.simplified_at = polynomials.substitute(size.polynomial, self.solved), len(self.solved)
            if polynomials.is_constant(size.polynomial):
                size.simplest = size.hint
            else:
                size.simplest = self.sizes.setdefault(frozenset(size.polynomial.items()), size)
        return size.simplest

    cpdef on_sizes(self, str name, a, b):
        """One of `ON_SIZES`, of two ints or sizes. A comparison gives 0 or 1, with no guard."""
        a, b = self.simplest(a), self.simplest(b)
        key = name, ((<Traced>a).register,) if is_size(a) else a, ((<Traced>b).register,) if is_size(b) else b
        if (result := self.results.get(key)) is None:
            result = self.results[key] = self.computed(name, a, b)
        return self.simplest(result)

    cpdef bint compare_sizes(self, str name, a, b) except -1:
        holds = self.on_sizes(name, a, b)
        if is_size(holds):
            self.guard((<Traced>holds).register, (<Traced>holds).hint)
        if hint_in(holds) and name == "equal":
            self._learn_equality(a, b)
        return hint_in(holds)

    cpdef _learn_equality(self, a, b):
        difference = polynomials.add(polynomial_in(self.simplest(a)), polynomial_in(self.simplest(b)), -1)
        if solution := polynomials.solve(difference):
            self.solved[solution[0]] = solution[1]

    cpdef _new_size(self, register, hint, dict polynomial=None):
        """It is a new atom unless it has a polynomial, which must be of unsolved atoms."""
        cdef TracedInteger size = self.size_class(self, register, hint)
        size.polynomial = polynomial or polynomials.atom(register)
        size.simplest = self.sizes.setdefault(frozenset(size.polynomial.items()), size)
        size.simplified_at = -1 if register in self.solved else len(self.solved)
        return size

    cdef computed(self, str name, a, b):
        function, a_hint, b_hint = ON_SIZES[name], hint_in(a), hint_in(b)
        hint = +function(a_hint, b_hint)  # A bool becomes an int.
        if not (is_size(a) or is_size(b)):
            return hint
        if not (LOWEST <= hint <= HIGHEST and LOWEST <= a_hint <= HIGHEST and LOWEST <= b_hint <= HIGHEST):
            return self.late(plain_result, function, a, b)
        sources = self.register_of(a), self.register_of(b)
        polynomial = polynomial_of(name, a, b, hint)
        if polynomial is None or len(polynomial) > MOST_TERMS:
            polynomial = None
        elif polynomials.is_constant(polynomial):
            return hint
        elif (known := self.sizes.get(frozenset(polynomial.items()))) is not None:
            return known
        return self._new_size(self.current().operation(name, sources, hint), hint, polynomial)


def plain_result(function, a, b):
    return int(function(a, b))


cdef dict polynomial_of(str name, a, b, hint):
    """None if the result is a new atom."""
    cdef dict p = polynomial_in(a), q = polynomial_in(b)
    if name == "multiply":
        return polynomials.multiply(p, q) if is_size(a) else polynomials.multiply(q, p)
    if name == "add" or name == "subtract":
        return polynomials.add(p, q, 1 if name == "add" else -1)
    if name == "floor_divide" or name == "remainder":
        quotient, rest = polynomials.divide(p, q)
        if not is_size(b) and polynomials.is_constant(rest):
            carry, left = divmod(rest.get((), 0), b)
        elif not rest and b != 0:  # The comparison guards against a division by zero.
            carry, left = 0, 0
        else:
            return None
        if name == "remainder":
            return polynomials.constant(left)
        return polynomials.add(quotient, polynomials.constant(carry), 1)
    if name == "and" or not polynomials.is_constant(polynomials.add(p, q, -1)):
        return None
    return polynomials.constant(hint) if name == "less" or name == "equal" else p if hint == hint_in(a) else q
