"""Tensors whose shape and type are known but whose elements may not be: what a network is traced into.

A symbol is a record of the primitive that computes it, so the outputs of a trace are its whole graph. Work on constants
and on sizes is done at once, which is how shape arithmetic leaves nothing to run. This file has what that takes: the
leaves, the views and the elementwise primitives. `primitives/` has the others.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from acl._kernels.scheduler.symbols import fields_of, initialize, inputs_of, is_identity, is_permutation
from acl.core import sizes
from acl.core.errors import Error
from acl.core.records import NamedTuple
from acl.core.sizes import Real, Size, late, settle
from acl.core.strides import picked
from acl.graph.ir import formulas
from acl.graph.ir.shapes import (
    Shape,
    agree,
    all_agree,
    broadcast_shape,
    extents,
    hints,
    is_empty,
    is_fixed,
    replace,
    varies,
)
from acl.graph.ir.weights import Weights

if TYPE_CHECKING:
    from typing_extensions import Self, dataclass_transform
else:

    def dataclass_transform(**options: bool) -> Callable[[type], type]:
        return lambda kind: kind


BOOL, UINT8, INT32, INT64 = map(np.dtype, (np.bool_, np.uint8, np.int32, np.int64))
FLOAT16, FLOAT32 = np.dtype(np.float16), np.dtype(np.float32)

MOST_FOLDED = 1 << 22  # Elements that one primitive may read and write before the run.
MOST_SIZES = 64  # Elements of a tensor that is followed as sizes.
_MOST_COMPARED = 8  # Each comparison of sizes is a guard.
_FEWEST_WEIGHTS = 64
_MANY_HALVES = 4096
_LONGEST_DERIVATION = 12  # Primitives between weights and a constant that is made from them on demand.
_LARGEST_BY_VALUE = 1 << 20  # Bytes of a constant whose key is its elements.


class NeedsValue(Exception):
    """A shape depends on the elements of a symbol that is only known at run time."""

    def __init__(self, symbol: Symbol) -> None:
        self.symbol = symbol


class Layer(NamedTuple):
    """The node of the network that a symbol came from."""

    name: str
    op: str


@dataclass_transform(eq_default=False)
class _State:
    """What a symbol has beside its fields."""

    inputs: tuple[Symbol, ...] = ()  # The symbols in its fields.
    is_static = False  # Whether its elements are known before any run.
    is_random = False  # Whether it has other elements each time that it is computed.
    uses = 0  # Counted by `in_order`.
    layer: Layer | None = None


class Symbol(_State):
    """A subclass is a primitive. Its annotated fields are its inputs, if they hold symbols, and its parameters.

    As dataclasses, the primitives would add 30 ms to a cold start.
    """

    shape: Shape
    dtype: np.dtype

    _fields: ClassVar[tuple[str, ...]] = ()
    _sources: ClassVar[tuple[str, ...]] = ()
    has_formula: ClassVar[bool] = False  # Whether `formula` gives it in NumPy.
    moves: ClassVar[bool] = False  # Whether it only rearranges elements.
    is_given: ClassVar[bool] = False  # Whether it is an input of the run.
    is_lazy: ClassVar[bool] = False  # Of a constant, it stays a primitive for the passes to see.

    def __init_subclass__(cls) -> None:
        own = cls.__annotations__
        cls._fields += tuple(own)
        cls._sources += tuple([name for name, kind in own.items() if "Symbol" in kind])
        cls.has_formula = cls.formula is not Symbol.formula

    if TYPE_CHECKING:

        def __init__(self, shape: Iterable[int], dtype: np.dtype, *values: object, **named: object) -> None: ...
    else:
        __init__ = initialize

    def but(self, shape: Shape | None = None, dtype: np.dtype | None = None, **changes: object) -> Self:
        """The same primitive and layer, with some fields changed."""
        fields = fields_of(self) | changes
        changed = type(self)(self.shape if shape is None else shape, dtype or self.dtype, **fields)
        changed.layer = self.layer
        return changed

    def rewire(self, replaced: Mapping[Symbol, Symbol]) -> None:
        """Read other symbols of the same shapes from now on."""
        for name in self._sources:
            source = getattr(self, name)
            if isinstance(source, Symbol):
                setattr(self, name, replaced.get(source, source))
            elif source:
                setattr(self, name, tuple(replaced.get(each, each) for each in source))
        self.inputs = inputs_of(self)

    def settings(self) -> list[Any]:
        """The fields that aren't inputs."""
        return [getattr(self, name) for name in self._fields if name not in self._sources]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def size_now(self) -> int:
        """At the present sizes, with no guard."""
        return math.prod(hints(self.shape))

    @property
    def is_empty(self) -> bool:
        return is_empty(self.shape)

    @property
    def is_single(self) -> bool:
        """Whether it has one element."""
        return is_fixed(self.shape) and self.size == 1

    @property
    def is_settled(self) -> bool:
        """Whether nothing about this primitive varies with the sizes."""
        return is_fixed(self.shape)

    @property
    def work(self) -> int:
        """Roughly how many operations it takes, at the present sizes."""
        return sum(each.size_now for each in (self, *self.inputs))

    def __repr__(self) -> str:
        return f"{self.dtype} {list(hints(self.shape))}"

    def formula(self, *arrays: Any) -> Any:
        """The primitive in NumPy, over the arrays of its `inputs`."""
        raise NotImplementedError

    def evaluate(self, *arrays: np.ndarray) -> np.ndarray:
        return np.asarray(self.formula(*arrays)).astype(self.dtype, copy=False)

    def value(self) -> np.ndarray:
        """The elements. If they aren't known yet, the tracer runs the network up to here and asks again."""
        if not self.is_static:
            raise NeedsValue(self)
        arrays = [source.value() for source in self.inputs]
        try:
            with np.errstate(all="ignore"):
                return self.evaluate(*arrays).reshape(self.shape)
        except (ValueError, TypeError, IndexError) as cause:  # NumPy's refusals, of such as an index out of range.
            raise Error(f"a constant of {self} can't be worked out: {cause}") from cause

    def items(self) -> list[Any]:
        """The elements as a flat list, in which sizes go on varying."""
        return self.value().ravel().tolist()

    def scalar(self) -> float | None:
        """The one element of a constant, else None."""
        return self.value().item() if self.is_static and self.size == 1 else None

    def key(self) -> object:
        """For a constant: equal keys mean equal elements, in any trace of a model."""
        frozen = [tuple(each.items()) if isinstance(each, dict) else each for each in self.settings()]
        return type(self), self.shape, self.dtype, *frozen, *[source.key() for source in self.inputs]

    def axis(self, axis: int, extra: int = 0) -> int:
        """A checked, non-negative axis, of a rank that is higher by `extra`."""
        rank = self.ndim + extra
        if not -rank <= axis < rank:
            raise Error(f"axis {axis} is out of range for {self}")
        return operator.index(axis) % rank

    def transpose(self, axes: Iterable[int]) -> Symbol:
        axes = tuple(axes)
        if not is_permutation(axes, len(self.shape)):
            axes = tuple(map(self.axis, axes))
            if not is_permutation(axes, len(self.shape)):
                raise Error(f"{list(axes)} is not a permutation of the axes of {self}")
        source: Symbol = self
        while isinstance(source, Transpose):
            axes, source = picked(source.axes, axes), source.x
        if is_identity(axes):
            return source
        return folded(Transpose(picked(source.shape, axes), self.dtype, source, axes))

    def swapaxes(self, first: int, second: int) -> Symbol:
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.transpose(axes)

    def reshape(self, shape: Iterable[int]) -> Symbol:
        shape = extents(shape)
        if not isinstance(self, Reshape) and is_fixed(shape + self.shape) and shape == self.shape:
            return self
        open_axes = [axis for axis, size in enumerate(shape) if not varies(size) and size < 0]
        if len(open_axes) == 1 and shape[open_axes[0]] == -1 and not is_empty(shape):
            shape = replace(shape, open_axes[0], self.size // math.prod(replace(shape, open_axes[0])))
        elif open_axes:
            raise Error(f"can't reshape {self} to {list(hints(shape))}")
        if math.prod(shape) != self.size:
            raise Error(f"can't reshape {self} to {list(hints(shape))}")
        source = self.x if isinstance(self, Reshape) else self
        return source if all_agree(shape, source.shape) else folded(Reshape(shape, self.dtype, source))

    def broadcast_to(self, shape: Iterable[int]) -> Symbol:
        shape = extents(shape)
        if min(hints(shape), default=0) < 0 or broadcast_shape(self.shape, shape) != shape:
            raise Error(f"can't broadcast {self} to {list(hints(shape))}")
        if hints((1,) * (len(shape) - self.ndim) + self.shape) == hints(shape):
            return self.reshape(shape)
        return folded(Broadcast(shape, self.dtype, self))

    def slice(self, axis: int, start: int | None, stop: int | None, step: int = 1) -> Symbol:
        """By Python's rules."""
        axis, step = self.axis(axis), operator.index(step)
        if not step:
            raise Error("a slice's step can't be 0")
        extent = self.shape[axis]
        low, high = (0, extent) if step > 0 else (-1, extent - 1)
        first = (low if step > 0 else high) if start is None else _clamped(start, extent, low, high)
        end = (high if step > 0 else low) if stop is None else _clamped(stop, extent, low, high)
        distance = end - first if step > 0 else first - end
        count = sizes.ceil_div(distance, abs(step)) if distance > 0 else 0
        if step == 1 and agree(first, 0) and agree(count, extent):
            return self
        shape = extents(replace(self.shape, axis, count))
        if not varies(shape[axis]) and shape[axis] <= 1:
            first, step = (first if shape[axis] else 0), 1
        return folded(Slice(shape, self.dtype, self, axis, first, step))

    def astype(self, dtype: Any) -> Symbol:
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        if isinstance(self, Narrowed):
            return self.x.astype(dtype)
        return folded(Cast(self.shape, dtype, self))

    def __add__(self, other: Symbol | float) -> Symbol:
        return binary("add", self, other)

    def __sub__(self, other: Symbol | float) -> Symbol:
        return binary("subtract", self, other)

    def __mul__(self, other: Symbol | float) -> Symbol:
        return binary("multiply", self, other)

    def __truediv__(self, other: Symbol | float) -> Symbol:
        return binary("divide", self, other)


def _clamped(index: int, extent: int, low: int, high: int) -> int:
    if not varies(index) and abs(index) >= 2**62:  # How exporters write "to the end".
        return high if index > 0 else low
    if index < 0:
        index += extent
        return low if index < low else index
    return high if index > high else index


class Input(Symbol):
    """A tensor that the run is given. A session's cache has room to grow in place."""

    is_cache: bool = False

    is_given = True


class Constant(Symbol):
    array: np.ndarray

    is_static = True

    def value(self) -> np.ndarray:
        return self.array

    def key(self) -> object:
        is_small = self.array.nbytes <= _LARGEST_BY_VALUE
        return (self.shape, self.dtype, self.array.tobytes()) if is_small else self


class Stored(Symbol):
    """A constant that could be a layer's weights. What is made from it is made on demand, and packed only once."""

    weights: Weights

    is_static = True

    def value(self) -> np.ndarray:
        return self.weights.array()

    def key(self) -> object:
        return self.weights


class Sizes(Symbol):
    """A few numbers that follow from the inputs' sizes, such as a shape."""

    numbers: tuple[Any, ...]

    def items(self) -> list[Any]:
        return list(self.numbers)

    def value(self) -> np.ndarray:
        return np.array([settle(number) for number in self.numbers], self.dtype).reshape(self.shape)


class View(Symbol):
    """A primitive that changes only how the elements of `x` are addressed."""

    x: Symbol

    moves = True


class Transpose(View):
    axes: Shape

    def formula(self, x: np.ndarray) -> np.ndarray:
        return x.transpose(self.axes)

    def value(self) -> np.ndarray:
        return self.formula(self.x.value()) if self.is_static else super().value()


class Reshape(View):
    def formula(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(self.shape)


class Broadcast(View):
    def formula(self, x: np.ndarray) -> np.ndarray:
        return np.broadcast_to(x, self.shape)


class Slice(View):
    along: int
    start: int
    step: int

    @property
    def is_settled(self) -> bool:
        return is_fixed((*self.shape, self.start))

    def formula(self, x: np.ndarray) -> np.ndarray:
        before = (slice(None),) * self.along
        return x[(*before, slice(self.start, None, self.step))][(*before, slice(self.shape[self.along]))]


class Elementwise(Symbol):
    """A primitive whose every element comes from the same place in its inputs, which broadcast."""


class Cast(Elementwise):
    x: Symbol

    def formula(self, x: np.ndarray) -> np.ndarray:
        if x.size >= _MANY_HALVES and (x.dtype, self.dtype) == (FLOAT16, FLOAT32) and x.flags.c_contiguous:
            from acl._kernels.formats.widening import widen

            return widen(x, np.empty(x.shape, FLOAT32))
        return x


class Narrowed(Cast):
    """A float16 tensor that is still held in float32. It is rounded only if it leaves the model."""

    is_lazy = True


class Unary(Elementwise):
    x: Symbol
    op: str
    parameters: dict[str, float]

    def formula(self, x: np.ndarray) -> np.ndarray:
        return formulas.rounded_once(formulas.UNARY[self.op], x, **self.parameters)


class Binary(Elementwise):
    a: Symbol
    b: Symbol
    op: str

    def formula(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return formulas.BINARY[self.op](a, b)


class Where(Elementwise):
    condition: Symbol
    a: Symbol
    b: Symbol

    def formula(self, condition: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(condition, a, b)


def constant(values: Any, dtype: Any = None) -> Symbol:
    """An array or a number. A size that varies is a number too."""
    if type(values) in (Size, Real):
        return from_items([values], (), np.dtype(dtype or (INT64 if varies(values) else FLOAT32)))
    array = np.asarray(values, dtype)
    return Constant(array.shape, array.dtype, array)


def stored(array: np.ndarray) -> Symbol:
    """A constant of the model."""
    could_be_weights = array.dtype.kind == "f" or (array.dtype.kind in "iu" and array.itemsize == 1)
    if array.ndim < 2 or array.size < _FEWEST_WEIGHTS or not could_be_weights or 0 in array.strides:
        return constant(array)
    return Stored(array.shape, array.dtype, Weights(array))


def from_items(items: Sequence[Any], shape: Shape, dtype: np.dtype) -> Symbol:
    """A tensor of a few numbers, some of which may vary with the sizes."""
    items = [item.trace.simplest(item) if type(item) is Size else item for item in items]
    if not formulas.holds_sizes(tuple(items)):
        return constant(np.array(items, np.float64 if dtype.kind == "f" else None).astype(dtype).reshape(shape))
    if dtype.kind == "f":
        items = [item if type(item) is Real else late(_rounded, item, dtype) for item in items]
    return Sizes(shape, dtype, tuple(items))


def _rounded(number: float, dtype: np.dtype) -> float:
    return float(dtype.type(number))


def folded(symbol: Symbol) -> Symbol:
    """The symbol, or its value if the inputs are constants or sizes and the work is bounded."""
    has_sizes = False
    for source in symbol.inputs:
        if not source.is_static:
            if not isinstance(source, Sizes):
                return symbol
            has_sizes = True
    if not symbol.is_settled:
        return symbol
    if has_sizes:
        return _over_sizes(symbol)
    is_view = isinstance(symbol, View)
    if symbol.is_lazy or not all(isinstance(source, Constant) for source in symbol.inputs):
        roots, steps = derivation(symbol)
        is_affordable = is_view or symbol.is_lazy or symbol.work <= max(MOST_FOLDED, 4 * sum(x.size for x in roots))
        if steps > _LONGEST_DERIVATION or not is_affordable:
            return constant(_value_of(symbol)) if is_view or symbol.work <= MOST_FOLDED else symbol
        if is_view or symbol.is_lazy or symbol.size >= _FEWEST_WEIGHTS:
            symbol.is_static = True
            return symbol
    elif symbol.work > MOST_FOLDED and not _costs_nothing(symbol):
        return symbol
    return constant(_value_of(symbol))


def _value_of(symbol: Symbol) -> np.ndarray:
    return symbol.evaluate(*(source.value() for source in symbol.inputs))


def _costs_nothing(symbol: Symbol) -> bool:
    """NumPy's views do, but it copies to reshape what was broadcast."""
    return isinstance(symbol, View) and (not isinstance(symbol, Reshape) or symbol.x.value().flags.c_contiguous)


def derivation(symbol: Symbol) -> tuple[set[Symbol], int]:
    """The weights that a constant is made from, and how many primitives that takes."""
    roots: set[Symbol] = set()
    steps, pending = 0, [symbol]
    while pending:
        symbol = pending.pop()
        if isinstance(symbol, Stored):
            roots.add(symbol)
        steps += bool(symbol.inputs)
        pending += symbol.inputs
    return roots, steps


def _objects(symbol: Symbol) -> np.ndarray:
    array = np.empty(symbol.size, object)
    for index, item in enumerate(symbol.items()):
        array[index] = item
    return array.reshape(symbol.shape)


def _over_sizes(symbol: Symbol) -> Symbol:
    """Follow a primitive over tensors of sizes, if they are small."""
    most = _MOST_COMPARED if symbol.dtype == BOOL else MOST_SIZES
    sources, kinds = symbol.inputs, {each.dtype.kind for each in symbol.inputs}
    if symbol.size > most or any(source.size > MOST_SIZES for source in sources) or isinstance(symbol, Narrowed):
        return symbol
    items: Any
    if isinstance(symbol, Cast) and kinds == {"i"} and symbol.dtype in (INT32, INT64):
        items = symbol.x.items()
    elif isinstance(symbol, Binary) and kinds == {"i"} and symbol.op in formulas.OF_SIZES:
        a, b = (np.broadcast_to(_objects(source), symbol.shape).flat for source in sources)
        items = list(map(formulas.OF_SIZES[symbol.op], a, b))
    elif isinstance(symbol, Unary) and kinds == {"i"} and symbol.op == "negative":
        items = [-item for item in symbol.x.items()]
    elif isinstance(symbol, Where):
        items = list(symbol.formula(symbol.condition.value(), _objects(symbol.a), _objects(symbol.b)).flat)
    elif symbol.moves and all(source.is_static for source in sources if source not in _moved_by(symbol)):
        moved = symbol.formula(*(_objects(x) if x in _moved_by(symbol) else x.value() for x in sources))
        items = list(moved.flat) if isinstance(moved, np.ndarray) else [moved]
    elif symbol.moves:
        return symbol
    else:
        items = None
    if items is None or (symbol.dtype.kind == "i" and not formulas.fit(items, symbol.dtype)):
        items = late(_evaluate_items, symbol, tuple(tuple(source.items()) for source in sources))
    return from_items(items, symbol.shape, symbol.dtype)


def _moved_by(symbol: Symbol) -> tuple[Symbol, ...]:
    """The inputs whose elements a primitive rearranges: all but the indices."""
    indices = getattr(symbol, "indices", None)
    return tuple(source for source in symbol.inputs if source is not indices)


def _evaluate_items(symbol: Symbol, items: tuple[tuple[Any, ...], ...]) -> tuple[Any, ...]:
    arrays = (np.array(each).astype(x.dtype).reshape(x.shape) for each, x in zip(items, symbol.inputs, strict=True))
    with np.errstate(all="ignore"):
        return tuple(symbol.evaluate(*arrays).ravel().tolist())


def same_type(*symbols: Symbol) -> np.dtype:
    dtype = symbols[0].dtype
    for symbol in symbols:
        if symbol.dtype != dtype:
            raise Error(f"the inputs must have one type, got {', '.join(map(repr, symbols))}")
    return dtype


def unary(op: str, x: Symbol, **parameters: float) -> Symbol:
    return folded(Unary(x.shape, x.dtype, x, op, parameters))


def binary(op: str, a: Symbol, b: Symbol | float) -> Symbol:
    if not isinstance(b, Symbol):
        b = constant(b, a.dtype)
    dtype = same_type(a, b)
    return folded(Binary(broadcast_shape(a.shape, b.shape), BOOL if op in formulas.PREDICATES else dtype, a, b, op))


def where(condition: Symbol, a: Symbol, b: Symbol) -> Symbol:
    shape = broadcast_shape(condition.shape, a.shape, b.shape)
    dtype = same_type(a, b)
    if isinstance(condition, Constant) and condition.size <= MOST_FOLDED:
        always = condition.array.all()
        if always or not condition.array.any():
            return (a if always else b).broadcast_to(shape)
    return folded(Where(shape, dtype, condition, a, b))


def narrowed(x: Symbol) -> Symbol:
    """A float32 result as the float16 that the network says it is."""
    if type(x) is Cast and x.dtype == FLOAT32 and x.x.dtype == FLOAT16:
        return x.x
    return folded(Narrowed(x.shape, FLOAT16, x)) if x.dtype == FLOAT32 else x


def widened(x: Symbol) -> Symbol:
    return x.astype(FLOAT32) if x.dtype == FLOAT16 else x
