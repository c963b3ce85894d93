"""Values that vary between bindings, and the trace that records what Python code does with them.

Arithmetic is recorded. A comparison gives a plain bool and records a *guard*, so that the template is used only where
the code would have taken the same way. Any other use *settles* the value: it records a guard of equality.
"""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from acl._kernels.scheduler.recording import ON_SIZES, IntegerTrace, TracedInteger
from acl._kernels.scheduler.tape import (
    Call,
    FunctionRecipe,
    Pattern,
    Recipe,
    Template,
    Traced,
    has_traced,
    nearest_float32,
)
from acl._kernels.scheduler.tape import hint as _hint

_LOWEST, _HIGHEST = -(2**63), 2**63 - 1

_ON_REALS: dict[str, Callable[..., Any]] = {
    **{name: ON_SIZES[name] for name in ("add", "subtract", "multiply", "less", "equal")},
    "divide": operator.truediv,
    "less_equal": operator.le,
    "abs": abs,
    "to_float32": nearest_float32,
    "floor": math.floor,
    "round": round,
}
_FUNCTIONS = ON_SIZES | _ON_REALS
_COMPARISONS = ("less", "less_equal", "equal")


def _fits_register(value: object) -> bool:
    return type(value) is not int or _LOWEST <= value <= _HIGHEST


def _suits_real(name: str, operand: Any) -> bool:
    """Whether that instruction on reals takes the operand as Python would."""
    if type(operand) is Size or name in ("floor", "round"):
        return abs(_hint(operand)) <= 2**53
    return type(operand) is not int or (abs(operand) < 2**1000 and float(operand) == operand)


class Trace(IntegerTrace):
    """Gives values that vary, and afterwards a `Template` that repeats whatever was done with them."""

    def __init__(self) -> None:
        super().__init__(Size, late)

    def input(self, hint: Any) -> Any:
        """The next input of the template: a `Size` for an int, a `Real` for a float, and a `Late` for NumPy's."""
        traced = self._traced(self.recording.register(hint), hint)
        self.recording.inputs.append(traced.register)
        return traced

    def template(self, result: object) -> Template:
        """Ends the trace. `result` is any nest of tuples, lists, dicts, records and partials."""
        found: list[Traced] = []
        pattern = Pattern(result, found)
        template = self.recording.template(pattern, [self.register_of(each) for each in found])
        self._end()
        return template

    def apply(self, name: str, *operands: Any) -> Any:
        """One of `_FUNCTIONS`, with no guard: a comparison gives 0 or 1."""
        if name in ON_SIZES and type(operands[0]) in _INTEGERS and type(operands[1]) in _INTEGERS:
            return self.on_sizes(name, *operands)
        operands = tuple(map(self.simplest, operands))
        function, hints = _FUNCTIONS[name], _hint(operands)
        hint = int(function(*hints)) if name in _COMPARISONS else function(*hints)
        if not has_traced(operands):
            return hint
        if name not in _ON_REALS or not all(_suits_real(name, each) for each in operands):
            return late(lambda *values: type(hint)(function(*values)), *operands)  # No instruction does it exactly.
        register = self.recording.operation(f"real_{name}", tuple(map(self._real_register, operands)), hint)
        return self._traced(register, hint)

    def unguarded(self, name: str, a: Any, b: Any) -> Any:
        """A comparison as 0 or 1, or the minimum or maximum, of any two numbers."""
        if type(a) in _INTEGERS and type(b) in _INTEGERS:
            return self.on_sizes(name, a, b)
        a, b = python_number(a), python_number(b)
        if name in _COMPARISONS or not (isinstance(a, float) or isinstance(b, float)):
            return self.apply(name, a, b)
        return self.choose(self.apply("less", b, a) if name == "minimum" else self.apply("less", a, b), b, a)

    def choose(self, condition: Any, first: Any, second: Any) -> Any:
        if type(condition := self.simplest(condition)) is not Size:
            return first if condition else second
        first, second = python_number(first), python_number(second)
        if first is second or (type(first) is type(second) is int and first == second):
            return first
        if type(_hint(first)) is not type(_hint(second)) or not (_fits_register(first) and _fits_register(second)):
            return first if condition else second
        hint = _hint(first if condition.hint else second)
        sources = tuple(map(self.register_of, (condition, first, second)))
        return self._traced(self.recording.operation("choose", sources, hint), hint)

    def compare(self, name: str, a: Any, b: Any) -> bool:
        if type(a) in _INTEGERS and type(b) in _INTEGERS:
            return self.compare_sizes(name, a, b)
        holds = self.apply(name, a, b)
        if type(holds) is Size:
            self.guard(holds.register, holds.hint)
        return bool(_hint(holds))

    def settle(self, value: Any) -> Any:
        """The plain value, under a guard that it stays so."""
        value = self.simplest(value)
        if type(value) is Late:
            return value.settled()
        if type(value) not in _NUMBERS:
            return value
        self.guard(value.register, value.hint)
        if type(value) is Size:
            self._learn_equality(value, value.hint)
        return value.hint

    def call(self, recipe: Recipe, result: Any, sources: list[Any]) -> Any:
        """Records a recipe that reads those traced values, and that makes `result` of their hints."""
        targets: list[int] = []
        fixed: list[object] = []
        given, expected = self._results_of(result, sources, targets, fixed)
        registers = tuple({self.register_of(each) for each in sources})
        self.recording.call(Call(recipe, registers, expected), targets, registers, is_guard=bool(fixed))
        return given

    def _results_of(self, value: Any, sources: list[Any], targets: list[int], fixed: list[object]) -> tuple[Any, Any]:
        """What the caller gets, and what a replay expects. Each leaf adds to the `targets`, or is `fixed`."""
        if isinstance(value, tuple):
            pairs = [self._results_of(item, sources, targets, fixed) for item in value]
            return tuple.__new__(type(value), [item for item, _ in pairs]), tuple([each for _, each in pairs])
        if value is None or isinstance(value, (bool, str, enum.Enum)) or not _fits_register(value):
            fixed.append(value)
            return value, value
        targets.append(self.recording.register(value))
        return self._traced(targets[-1], value, sources), [targets[-1], type(value)]

    def _traced(self, register: int, hint: Any, sources: list[Any] | None = None) -> Any:
        if type(hint) is int:
            return self.simplest(self._new_size(register, hint))
        return Real(self, register, hint) if type(hint) is float else Late(self, register, hint, sources)

    def _real_register(self, value: Any) -> int:
        if type(value) is Size:
            return self.recording.operation("to_real", (self.register_of(value),), float(value.hint))
        return self.register_of(value if type(value) is Real else float(value))


def late(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, now and at each binding where they have changed. It must depend on nothing else.

    An int comes back as a `Size`, a float as a `Real` and a tuple item by item. A bool, string, enum member or None
    comes back as it is, under a guard, and anything else as a `Late`. At a binding, a `ValueError` is a failed guard.
    """
    if not has_traced(arguments):
        return function(*arguments)
    found: list[Traced] = []
    recipe = FunctionRecipe(function, Pattern(arguments, found))
    return found[0].trace.call(recipe, function(*_hint(arguments)), found)


def late_recipe(result: Any, values: Sequence[Any], recipe_for: Callable[[list[int]], Recipe]) -> Any:
    """Like `late`, for compiled code that reads the registers of `values` itself. `result` is what the hints give."""
    sources = [each for each in values if issubclass(type(each), Traced)]
    if not sources:
        return result
    trace = sources[0].trace
    return trace.call(recipe_for([trace.register_of(each) for each in values]), result, sources)


def settle(value: Any) -> Any:
    """A value, or a nest of them, with nothing traced in it, under guards that it stays so."""
    if not has_traced(value):
        return value
    found: list[Traced] = []
    Pattern(value, found)
    for each in found:
        each.trace.settle(each)
    return _hint(value)


def python_number(value: Any) -> Any:
    """Bools and NumPy's numbers as Python's."""
    if type(value) in (int, float, Size, Real):
        return value
    return int(value) if isinstance(value, int) else python_number(value.item())


def _item(number: np.generic) -> object:
    return number.item()


class _Value(Traced):
    """To `isinstance` it is what its hint is. It is no subclass of that, or C would read it with no guard."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.hint)

    def __hash__(self) -> int:
        return hash(settle(self))

    def __int__(self) -> int:
        return int(settle(self))

    def __float__(self) -> float:
        return float(settle(self))

    def __index__(self) -> int:
        return operator.index(settle(self))

    def __str__(self) -> str:
        return str(settle(self) if self.trace.is_open else self.hint)

    def __repr__(self) -> str:
        return repr(settle(self) if self.trace.is_open else self.hint)

    def __format__(self, specification: str) -> str:
        return format(settle(self), specification)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return settle, (settle(self),)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(self.hint, name):
            raise AttributeError(f"{type(self.hint).__name__!r} object has no attribute {name!r}")
        return getattr(settle(self), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(settle(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*settle(inputs), **settle(options))

    def __array_function__(self, function: Callable[..., Any], types: object, inputs: Any, options: Any) -> Any:
        return function(*settle(inputs), **settle(options))


def _binary(compute: Callable[[Trace, Any, Any], Any], is_reflected: bool = False) -> Any:
    def method(self: _Number, other: Any) -> Any:
        if type(other) not in _OPERANDS:
            if not issubclass(type(other), (bool, np.integer, np.float64)):
                return NotImplemented
            other = float(other) if isinstance(other, float) else int(other)
        return compute(self.trace, other, self) if is_reflected else compute(self.trace, self, other)

    return method


def _arithmetic(operation: str | Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """A method and its reflection, for an instruction's name or else for a function that a replay calls."""

    def compute(trace: Trace, a: Any, b: Any) -> Any:
        return trace.apply(operation, a, b) if isinstance(operation, str) else late(operation, a, b)

    general, reflected = _binary(compute), _binary(compute, is_reflected=True)
    if not isinstance(operation, str) or operation not in ON_SIZES:
        return general, reflected

    def method(self: _Number, other: Any) -> Any:
        is_on_sizes = type(self) is Size and type(other) in _INTEGERS
        return self.trace.on_sizes(operation, self, other) if is_on_sizes else general(self, other)

    def reflection(self: _Number, other: Any) -> Any:
        is_on_sizes = type(self) is Size and type(other) is int
        return self.trace.on_sizes(operation, other, self) if is_on_sizes else reflected(self, other)

    return method, reflection


def _less(trace: Trace, a: Any, b: Any) -> bool:
    return trace.compare("less", a, b)


def _less_equal(trace: Trace, a: Any, b: Any) -> bool:
    if type(a) in _INTEGERS and type(b) in _INTEGERS:
        return not trace.compare_sizes("less", b, a)
    return trace.compare("less_equal", a, b)


class _Number(_Value):
    __slots__ = ()

    __add__, __radd__ = _arithmetic("add")
    __sub__, __rsub__ = _arithmetic("subtract")
    __mul__, __rmul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__ = _arithmetic("divide")
    __floordiv__, __rfloordiv__ = _arithmetic("floor_divide")
    __mod__, __rmod__ = _arithmetic("remainder")
    __pow__, __rpow__ = _arithmetic(operator.pow)
    __divmod__ = _binary(lambda _, a, b: (a // b, a % b))
    __rdivmod__ = _binary(lambda _, a, b: (a // b, a % b), is_reflected=True)
    __lt__, __gt__ = _binary(_less), _binary(_less, is_reflected=True)
    __le__, __ge__ = _binary(_less_equal), _binary(_less_equal, is_reflected=True)
    __eq__ = _binary(lambda trace, a, b: trace.compare("equal", a, b))
    __hash__ = _Value.__hash__

    def __bool__(self) -> bool:
        return not self.trace.compare("equal", self, 0)

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __round__(self, digits: int | None = None) -> Any:
        return self._whole("round") if digits is None else late(round, self, digits)

    def __floor__(self) -> Any:
        return self._whole("floor")

    def __ceil__(self) -> Any:
        return -math.floor(-self)

    def __trunc__(self) -> Any:
        return math.ceil(self) if self < 0 else math.floor(self)

    def _whole(self, rounding: str) -> Any:
        return self if type(self) is Size else self.trace.apply(rounding, self)


class Size(_Number, TracedInteger):
    """An int that varies."""

    __slots__ = ()

    __and__, __rand__ = _arithmetic("and")
    __or__, __ror__ = _arithmetic(operator.or_)
    __xor__, __rxor__ = _arithmetic(operator.xor)
    __lshift__, __rlshift__ = _arithmetic(operator.lshift)
    __rshift__, __rrshift__ = _arithmetic(operator.rshift)

    def __abs__(self) -> Any:
        return self.trace.apply("maximum", self, -self)

    def __invert__(self) -> Any:
        return -1 - self

    def bit_length(self) -> Any:
        return late(int.bit_length, self)


class Real(_Number):
    """A float that varies."""

    __slots__ = ()

    def __abs__(self) -> Any:
        return self.trace.apply("abs", self)

    def is_integer(self) -> bool:
        return bool(late(float.is_integer, self))


class Late(_Value):
    """Any other value that varies, such as a table or a plan. Its type doesn't, nor does an array's `dtype`."""

    __slots__ = ("_sources",)

    def __init__(self, trace: Trace, register: int, hint: object, sources: list[Any] | None) -> None:
        """`sources` are what it was computed from. An input has none, and keeps its shape."""
        super().__init__(trace, register, hint)
        self._sources = sources

    def settled(self) -> Any:
        if self._sources is None:
            first = self.hint.tobytes()
            late(lambda array: array.tobytes() == first, self)
        for source in self._sources or ():
            self.trace.settle(source)
        self._sources = []
        return self.hint

    def __getattr__(self, name: str) -> Any:
        is_fixed = name in ("dtype", "itemsize") or (name in ("shape", "ndim", "size") and self._sources is None)
        return getattr(self.hint, name) if is_fixed else super().__getattr__(name)

    def item(self) -> Any:
        """A NumPy number as a `Size` or a `Real`."""
        return late(_item, self)

    def __bool__(self) -> bool:
        can_be_false = hasattr(self.hint, "__bool__") or hasattr(self.hint, "__len__")
        return bool(settle(self)) if can_be_false else True

    def __eq__(self, other: object) -> Any:
        return settle(self) == settle(other)

    def __ne__(self, other: object) -> Any:
        return settle(self) != settle(other)

    __hash__ = _Value.__hash__

    def __len__(self) -> int:
        return len(self.hint if self._sources is None else settle(self))

    def __iter__(self) -> Iterator[Any]:
        return iter(settle(self))

    def __getitem__(self, index: Any) -> Any:
        return settle(self)[settle(index)]


_NUMBERS, _INTEGERS = (Size, Real), (int, Size)
_OPERANDS = (int, float, Size, Real)
