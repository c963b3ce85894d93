"""Operators that are a list of copies between views of their operands."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.records import NamedTuple
from acl.core.sizes import choose, late, less
from acl.core.strides import broadcast_strides, dense_strides
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.core.types import DTypeLike
from acl.operators.base import Operator, require_per_tensor
from acl.operators.movement.strided import KERNEL, copy_plan
from acl.operators.steps import Step
from acl.runtime.kernels import Program, Slot

MOST_AXES = 64 if np.lib.NumpyVersion(np.__version__) >= "2.0.0" else 32
LARGEST_EXTENT = 2**63 - 1

Integers = int | Sequence[int]
Bounds = int | Sequence[int | None] | None  # Of slices, for the leading axes.


class Filler(NamedTuple):
    """Constant elements. The shape is kept apart, since the array may be traced."""

    elements: np.ndarray
    shape: Shape = ()


class View(NamedTuple):
    """Some elements of an operand, given by its index, or of a constant array. It holds no others' memory."""

    base: int | np.ndarray
    info: TensorInfo
    shape: Shape
    strides: Strides
    offset: int = 0

    @property
    def operand(self) -> Slot | np.ndarray:
        return Slot(self.base, self.offset) if isinstance(self.base, int) else self.base

    def part(self, axis: int, start: int, count: int, step: int = 1) -> View:
        """`count` indices along an axis. A step of 0 repeats one."""
        moved = self._replace(offset=self.offset + start * self.strides[axis])
        return moved._with_axes(axis, [count], [self.strides[axis] * choose(less(1, count), step, 1)])

    def at(self, axis: int, index: int) -> View:
        return self.part(axis, index, 1)._with_axes(axis, [], [])

    def split(self, axis: int, *extents: int) -> View:
        """One axis as several."""
        strides = [self.strides[axis] * math.prod(extents[index + 1 :]) for index in range(len(extents))]
        return self._with_axes(axis, extents, strides)

    def repeated(self, axis: int, count: int, stride: int = 0) -> View:
        """With a new axis, along which the elements repeat, or recur every `stride` bytes."""
        return self._with_axes(axis, [count], [stride], replaced=0)

    def permuted(self, axes: Iterable[int | None]) -> View:
        """None stands for a new axis of one element."""
        pairs = [(1, 0) if axis is None else (self.shape[axis], self.strides[axis]) for axis in axes]
        return self._replace(shape=tuple(pair[0] for pair in pairs), strides=tuple(pair[1] for pair in pairs))

    def filled_with(self, filler: Filler) -> View:
        """A source for this view, which the filler's elements are broadcast to."""
        strides = dense_strides(filler.shape, self.info.dtype.itemsize)
        return View(filler.elements, self.info, self.shape, broadcast_strides(filler.shape, strides, self.shape))

    def _with_axes(self, axis: int, extents: Sequence[int], strides: Sequence[int], replaced: int = 1) -> View:
        return self._replace(
            shape=(*self.shape[:axis], *extents, *self.shape[axis + replaced :]),
            strides=(*self.strides[:axis], *strides, *self.strides[axis + replaced :]),
        )


Moves = Iterable[tuple[View, View]]


class Movement(Operator):
    """A subclass lists its `moves`. Codes are copied as they are, unless the result has another quantization."""

    kernels = (KERNEL,)

    def moves(self, *views: View) -> Moves:
        """(source, target) pairs of one shape, in order, given a view of each input and output."""
        raise NotImplementedError

    def accepts(self, index: int, strides: Strides) -> bool:
        return True

    def plan(self, strides: Sequence[Strides]) -> Program:
        return Program(steps_of(self.moves(*self._views(strides))))

    def _views(self, strides: Sequence[Strides]) -> list[View]:
        operands = enumerate(zip(self.operands, strides, strict=True))
        return [View(index, info, info.shape, each) for index, (info, each) in operands if info]


def steps_of(moves: Moves) -> list[Step]:
    """A move that is empty only for some of its traced sizes stays, and needs no guard."""
    return [_step(source, target) for source, target in moves if not any(map(is_always_zero, target.shape))]


def is_always_zero(size: int) -> bool:
    return type(size) is int and size == 0


def _step(source: View, target: View) -> Step:
    old, new = source.info.quantization, target.info.quantization
    if old is None or new is None or old == new or old.is_per_channel:
        plan = copy_plan(target.shape, target.info.dtype.itemsize, source.strides, target.strides)
        return plan, [source.operand, target.operand]
    from acl.operators.elementwise.addition import Addition  # Plain copies needn't import that family.

    requantization = Addition(TensorInfo(source.shape, source.info.dtype, old), 0, quantization=new)
    return requantization.program([source.strides, (), target.strides]), [source.operand, None, target.operand]


def result_like(x: TensorInfo, shape: Iterable[int], quantization: QuantizationInfo | None) -> TensorInfo:
    """The result that holds x's elements, in x's quantization unless there is another."""
    if quantization is not None and x.quantization is None:
        raise Error(f"the result can't have a quantization, since the input has none: {x}")
    result = checked_info(shape, x.dtype, x.quantization if quantization is None else quantization)
    if x.quantization and (x.quantization.is_per_channel or x.quantization != result.quantization):
        require_per_tensor("x", x)
        require_per_tensor("the result", result)
    return result


def checked_info(shape: Iterable[int], dtype: DTypeLike, quantization: QuantizationInfo | None) -> TensorInfo:
    shape = tuple(shape)
    if len(shape) > MOST_AXES:
        raise Error(f"the result must have at most {MOST_AXES} axes, got {len(shape)}")
    return TensorInfo(shape, dtype, quantization)


def integer_list(name: str, value: Any, low: int = 0, high: int = LARGEST_EXTENT) -> tuple[int, ...]:
    """An integer, or one for each of some axes."""
    items = value if arguments.is_sequence(value) else (value,)
    if len(items[: MOST_AXES + 1]) > MOST_AXES:
        raise arguments.refusal(name, value, f"at most {MOST_AXES} integers")
    return tuple(arguments.integer(name, item, low, high) for item in items)


def distinct_axes(name: str, value: Any, rank: int) -> tuple[int, ...]:
    axes = tuple(arguments.axis(name, axis, rank) for axis in integer_list(name, value, -MOST_AXES, MOST_AXES))
    if len(set(axes)) != len(axes):
        raise arguments.refusal(name, value, "axes that differ")
    return axes


def filler(name: str, value: object, info: TensorInfo) -> Filler:
    """A number as one element of the tensor. For codes it is a real value; other integers must fit."""
    return Filler(late(_elements, name, [value], info.dtype, info.quantization))


def fillers(name: str, values: Any, info: TensorInfo) -> Filler:
    """Likewise for a number, or for nested sequences of them."""
    shape: list[int] = []
    first = values
    while arguments.is_sequence(first) and not isinstance(first, np.ndarray) and first and len(shape) < MOST_AXES:
        shape.append(len(first))
        first = first[0]
    shape += first.shape if isinstance(first, np.ndarray) else ()
    return Filler(late(_nested_elements, name, values, tuple(shape), info.dtype, info.quantization), tuple(shape))


def _nested_elements(
    name: str, values: object, shape: Shape, dtype: np.dtype[Any], quantization: QuantizationInfo | None
) -> np.ndarray:
    items: list[Any] = [values]
    for extent in shape:
        if not all(arguments.is_sequence(item) and len(item) == extent for item in items):
            raise arguments.refusal(name, values, "a number or an array of them")
        items = [each for item in items for each in item]
    return _elements(name, items, dtype, quantization)


def _elements(
    name: str, values: Sequence[Any], dtype: np.dtype[Any], quantization: QuantizationInfo | None
) -> np.ndarray:
    values = [value[()] if isinstance(value, np.ndarray) else value for value in values]
    for value in values:
        if not isinstance(value, (numbers.Real, np.bool_)):
            raise arguments.refusal(name, value, "a number")
    reals = [arguments.to_float(value) for value in values]
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.array(reals).astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if quantization:
        codes = np.rint([arguments.real(name, each) / quantization.scale for each in reals]) + quantization.offset
        return np.clip(codes, low, high).astype(dtype)
    for value, real in zip(values, reals, strict=True):
        if not real.is_integer() or not low <= int(value) <= high:
            raise arguments.refusal(name, value, f"a whole number from {low} to {high} for {dtype}")
    return np.array([int(value) for value in values], dtype)
