"""Tensors whose shape and type are known but whose elements may not be: what a network is traced into.

A symbol names the primitive that computes it and that primitive's inputs, so the outputs of a trace are its whole
graph. Work on constants is done at once, which is how shape arithmetic leaves nothing to run.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from acl.core.errors import Error
from acl.graph import formulas
from acl.graph.weights import Weights

if TYPE_CHECKING:
    from acl.graph.network.nodes import Node

Shape = tuple[int, ...]
VIEWS = frozenset(["transpose", "reshape", "slice", "broadcast"])
BOOL, INT32, INT64 = np.dtype(np.bool_), np.dtype(np.int32), np.dtype(np.int64)
FLOAT16, FLOAT32 = np.dtype(np.float16), np.dtype(np.float32)


class NeedsValue(Exception):
    """A shape depends on the elements of a symbol that is only known at run time."""

    def __init__(self, symbol: Symbol) -> None:
        self.symbol = symbol


class Symbol:
    __slots__ = ("data", "dtype", "formula", "inputs", "is_static", "node", "op", "options", "shape", "uses")

    def __init__(
        self,
        op: str,
        inputs: Sequence[Any],
        shape: Sequence[int],
        dtype: np.dtype,
        formula: formulas.Formula | None = None,
        **options: Any,
    ) -> None:
        self.op = op
        self.inputs = tuple(inputs)  # Symbols, and None for an optional one that is left out.
        self.shape = tuple(shape)
        self.dtype = dtype
        self.formula = formula  # The primitive in NumPy, if it has such a form.
        self.options = options
        self.data: np.ndarray | None = None
        self.is_static = False  # Whether `value()` can tell its elements.
        self.node: Node | None = None  # The layer that it came from.
        self.uses = 0

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"{self.dtype} {list(self.shape)}"

    def value(self) -> np.ndarray:
        """The elements. If they aren't known yet, the tracer runs the network up to here and asks again."""
        if self.data is not None:
            return self.data
        if not self.is_static:
            raise NeedsValue(self)
        return self.evaluate(*(source.value() for source in self.inputs))

    def evaluate(self, *arrays: np.ndarray) -> np.ndarray:
        assert self.formula is not None
        return np.asarray(self.formula(*arrays), self.dtype)

    def scalar(self) -> float | None:
        """The one element of a constant, else None."""
        return self.value().item() if self.is_static and self.size == 1 else None

    def axis(self, axis: int, extra: int = 0) -> int:
        """A checked, non-negative axis, of a rank that is higher by `extra`."""
        rank = self.ndim + extra
        if not -rank <= axis < rank:
            raise Error(f"axis {axis} is out of range for {self}")
        return axis % rank

    def with_inputs(self, inputs: Sequence[Any], dtype: np.dtype | None = None, **options: Any) -> Symbol:
        """The same primitive and layer over other inputs, or with other options."""
        changed = Symbol(self.op, inputs, self.shape, dtype or self.dtype, self.formula, **self.options | options)
        changed.node = self.node
        return changed

    def transpose(self, axes: Iterable[int]) -> Symbol:
        axes = tuple(self.axis(axis) for axis in axes)
        if sorted(axes) != list(range(self.ndim)):
            raise Error(f"{list(axes)} is not a permutation of the axes of {self}")
        if self.op == "transpose":
            return self.inputs[0].transpose(self.options["axes"][axis] for axis in axes)
        if axes == tuple(range(self.ndim)):
            return self
        return emit(
            "transpose", [self], [self.shape[a] for a in axes], self.dtype, _method("transpose", axes), axes=axes
        )

    def swapaxes(self, first: int, second: int) -> Symbol:
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.transpose(axes)

    def reshape(self, shape: Iterable[int]) -> Symbol:
        shape = tuple(shape)
        if shape.count(-1) == 1 and 0 not in shape:
            shape = tuple(self.size // -math.prod(shape) if size == -1 else size for size in shape)
        if math.prod(shape) != self.size or min(shape, default=0) < 0:
            raise Error(f"can't reshape {self} to {list(shape)}")
        source = self.inputs[0] if self.op == "reshape" else self
        if shape == source.shape:
            return source
        return emit("reshape", [source], shape, self.dtype, _method("reshape", shape))

    def broadcast_to(self, shape: Iterable[int]) -> Symbol:
        shape = tuple(shape)
        if broadcast_shape(self.shape, shape) != shape:
            raise Error(f"can't broadcast {self} to {list(shape)}")
        if math.prod(shape) == self.size:
            return self.reshape(shape)
        return emit("broadcast", [self], shape, self.dtype, partial(np.broadcast_to, shape=shape))

    def slice(self, axis: int, start: int | None, stop: int | None, step: int = 1) -> Symbol:
        axis = self.axis(axis)
        index = slice(start, stop, step)
        taken = range(self.shape[axis])[index]
        if taken == range(self.shape[axis]):
            return self
        shape = replace(self.shape, axis, len(taken))
        formula = operator.itemgetter((*[slice(None)] * axis, index))
        return emit("slice", [self], shape, self.dtype, formula, axis=axis, taken=taken)

    def astype(self, dtype: Any) -> Symbol:
        dtype = np.dtype(dtype)
        return self if dtype == self.dtype else emit("cast", [self], self.shape, dtype, _method("astype", dtype))

    def __add__(self, other: Symbol | float) -> Symbol:
        return binary("add", self, other)

    def __sub__(self, other: Symbol | float) -> Symbol:
        return binary("subtract", self, other)

    def __mul__(self, other: Symbol | float) -> Symbol:
        return binary("multiply", self, other)

    def __truediv__(self, other: Symbol | float) -> Symbol:
        return binary("divide", self, other)


_method = operator.methodcaller


def replace(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with any number of sizes in place of one."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def broadcast_shape(*shapes: Shape) -> Shape:
    result = shapes[0]
    for shape in shapes[1:]:
        if shape and shape != result:
            extra = len(shape) - len(result)
            pairs = list(zip((1,) * extra + result, (1,) * -extra + shape, strict=True))
            if any(a != b and a != 1 and b != 1 for a, b in pairs):
                raise Error(f"shapes {list(result)} and {list(shape)} don't broadcast")
            result = tuple(b if a == 1 else a for a, b in pairs)
    return result


def placeholder(shape: Sequence[int], dtype: np.dtype) -> Symbol:
    return Symbol("input", (), shape, dtype)


def constant(values: Any, dtype: Any = None) -> Symbol:
    array = np.asarray(values, dtype)
    symbol = Symbol("constant", (), array.shape, array.dtype)
    symbol.data, symbol.is_static = array, True
    return symbol


def stored(array: np.ndarray) -> Symbol:
    """A constant of the model. One that could be a layer's weights can be freed, and views of it stay lazy."""
    if array.ndim < 2 or array.size < 64 or not (array.dtype.kind == "f" or array.dtype.name.endswith("int8")):
        return constant(array)
    weights = Weights(array)
    symbol = Symbol("weights", (), array.shape, array.dtype, weights.array, weights=weights)
    symbol.is_static = True
    return symbol


def emit(
    op: str, inputs: Sequence[Symbol], shape: Sequence[int], dtype: np.dtype, formula: formulas.Formula, **options: Any
) -> Symbol:
    """Apply a primitive that has a NumPy form: at once if the inputs are constants, unless they may yet be packed."""
    symbol = Symbol(op, inputs, shape, dtype, formula, **options)
    if all(source.is_static for source in inputs):
        symbol.is_static = True
        if not (op == "dequantize" or (op in VIEWS and inputs[0].data is None)):
            return constant(symbol.value())
    return symbol


def same_type(*symbols: Symbol) -> np.dtype:
    if any(symbol.dtype != symbols[0].dtype for symbol in symbols):
        raise Error(f"the inputs must have one type, got {', '.join(map(repr, symbols))}")
    return symbols[0].dtype


def unary(op: str, x: Symbol, **parameters: float) -> Symbol:
    return emit(op, [x], x.shape, x.dtype, partial(formulas.UNARY[op], **parameters), **parameters)


def binary(op: str, a: Symbol, b: Symbol | float) -> Symbol:
    if not isinstance(b, Symbol):
        b = constant(b, a.dtype)
    dtype = same_type(a, b)
    shape = broadcast_shape(a.shape, b.shape)
    return emit(op, [a, b], shape, BOOL if op in formulas.PREDICATES else dtype, formulas.BINARY[op])


def where(condition: Symbol, a: Symbol, b: Symbol) -> Symbol:
    shape = broadcast_shape(condition.shape, a.shape, b.shape)
    dtype = same_type(a, b)
    if condition.data is not None and ((always := condition.data.all()) or not condition.data.any()):
        return (a if always else b).broadcast_to(shape)
    return emit("where", [condition, a, b], shape, dtype, np.where)


def through_numpy(function: Callable[..., Any], *inputs: Symbol) -> Symbol:
    """A rare operator, run by NumPy. A trial on zeros tells the result's shape, which the elements mustn't change."""
    samples = (x.value() if x.is_static else np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in inputs)
    trial = np.asarray(function(*samples))
    if all(x.is_static for x in inputs):
        return constant(trial)
    return Symbol("numpy", inputs, trial.shape, trial.dtype, function)


def composite(
    op: str, inputs: Sequence[Any], shape: Sequence[int], dtype: np.dtype, expand: Any, **options: Any
) -> Symbol:
    """A step that a pass may recognise. If none does, it becomes `expand(*inputs)`."""
    return Symbol(op, inputs, shape, dtype, expand=expand, **options)


def schedule(outputs: Sequence[Symbol]) -> list[Symbol]:
    """The run-time symbols behind the outputs, each after its inputs and with its `uses` counted."""
    order: list[Symbol] = []
    seen, stack = set(), [(None, iter(outputs))]
    while stack:
        for symbol in stack[-1][1]:
            if symbol is None or symbol.is_static:
                continue
            if symbol in seen:
                symbol.uses += 1
                continue
            seen.add(symbol)
            symbol.uses = 1
            stack.append((symbol, iter(symbol.inputs)))  # type: ignore[arg-type]
            break
        else:
            order.append(stack.pop()[0])  # type: ignore[arg-type]
    return order[:-1]
