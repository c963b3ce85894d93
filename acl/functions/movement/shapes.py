"""Copying, reshaping, reordering and slicing. Every result is a new array, never a view."""

from __future__ import annotations

from collections.abc import Sequence

from acl.core.quantization import QuantizationInfo
from acl.functions._call import Result, TensorLike, call
from acl.functions._function import FROM_OUTPUT, Function
from acl.operators.movement import shapes
from acl.operators.movement.base import Bounds, Integers

__all__ = [
    "Copy",
    "FlattenLayer",
    "Permute",
    "ReshapeLayer",
    "Reverse",
    "Slice",
    "StridedSlice",
    "Tile",
    "Transpose",
    "copy",
    "flatten",
    "flip",
    "permute",
    "reshape",
    "slice",
    "strided_slice",
    "tile",
    "transpose",
]


class Copy(Function):
    """`out = x`, between any two layouts in memory."""

    _operator = shapes.Copy

    def configure(self, x: TensorLike, out: TensorLike) -> None:
        self._bind((x,), (out,), quantization=FROM_OUTPUT)


class ReshapeLayer(Function):
    """x's elements in the shape of `out`, or in `shape` if `out` is empty."""

    _operator = shapes.Reshape

    def configure(self, x: TensorLike, out: TensorLike, shape: Integers | None = None) -> None:
        self._bind((x,), (out,), shape=FROM_OUTPUT if shape is None else shape, quantization=FROM_OUTPUT)


class FlattenLayer(Function):
    """Makes one axis of those from `start_axis` on: by default, of all but the batch."""

    _operator = shapes.Flatten

    def configure(self, x: TensorLike, out: TensorLike, start_axis: int = 1) -> None:
        self._bind((x,), (out,), start_axis=start_axis, quantization=FROM_OUTPUT)


class Permute(Function):
    """Reorders the axes, as `permute` does."""

    _operator = shapes.Permute

    def configure(self, x: TensorLike, out: TensorLike, axes: Sequence[int]) -> None:
        self._bind((x,), (out,), axes=axes, quantization=FROM_OUTPUT)


class Transpose(Function):
    """Swaps the last two axes."""

    _operator = shapes.SwapLastAxes

    def configure(self, x: TensorLike, out: TensorLike) -> None:
        self._bind((x,), (out,), quantization=FROM_OUTPUT)


class Reverse(Function):
    """Reverses along some axes, as `flip` does."""

    _operator = shapes.Reverse

    def configure(self, x: TensorLike, out: TensorLike, axis: Integers | None = None) -> None:
        self._bind((x,), (out,), axis=axis, quantization=FROM_OUTPUT)


class Tile(Function):
    """Repeats x, as `tile` does."""

    _operator = shapes.Tile

    def configure(self, x: TensorLike, out: TensorLike, reps: Integers) -> None:
        self._bind((x,), (out,), reps=reps, quantization=FROM_OUTPUT)


class Slice(Function):
    """A box of x, as `slice` takes it."""

    _operator = shapes.StridedSlice

    def configure(self, x: TensorLike, out: TensorLike, starts: Bounds, ends: Bounds) -> None:
        self._bind((x,), (out,), starts=starts, ends=ends, quantization=FROM_OUTPUT)


class StridedSlice(Function):
    """Evenly spaced elements, as `strided_slice` takes them."""

    _operator = shapes.StridedSlice

    def configure(
        self, x: TensorLike, out: TensorLike, starts: Bounds, ends: Bounds, steps: Bounds = None, drop: Integers = ()
    ) -> None:
        self._bind((x,), (out,), starts=starts, ends=ends, steps=steps, drop=drop, quantization=FROM_OUTPUT)


def copy(x: TensorLike, *, quantization: QuantizationInfo | None = None, out: TensorLike = None) -> Result:
    """A contiguous copy. Here and in the other data movements, another `quantization` requantizes the codes."""
    return call("copy", shapes.Copy, (x,), out, quantization=quantization)


def reshape(
    x: TensorLike, shape: Integers, *, quantization: QuantizationInfo | None = None, out: TensorLike = None
) -> Result:
    """x's elements in another shape, of which one extent may be -1."""
    return call("reshape", shapes.Reshape, (x,), out, shape=shape, quantization=quantization)


def flatten(
    x: TensorLike, start_axis: int = 0, *, quantization: QuantizationInfo | None = None, out: TensorLike = None
) -> Result:
    """Makes one axis of those from `start_axis` on: by default, of all."""
    return call("flatten", shapes.Flatten, (x,), out, start_axis=start_axis, quantization=quantization)


def permute(
    x: TensorLike, axes: Sequence[int], *, quantization: QuantizationInfo | None = None, out: TensorLike = None
) -> Result:
    """A contiguous array whose axis `i` is x's axis `axes[i]`. A per-channel quantization follows its axis."""
    return call("permute", shapes.Permute, (x,), out, axes=axes, quantization=quantization)


def transpose(
    x: TensorLike,
    axes: Sequence[int] | None = None,
    *,
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """As `np.transpose`: `permute`, which by default reverses the order of the axes."""
    return call("transpose", shapes.Permute, (x,), out, axes=axes, quantization=quantization)


def flip(
    x: TensorLike, axis: Integers | None = None, *, quantization: QuantizationInfo | None = None, out: TensorLike = None
) -> Result:
    """As `np.flip`: reverses along an axis, several of them or all."""
    return call("flip", shapes.Reverse, (x,), out, axis=axis, quantization=quantization)


def tile(
    x: TensorLike, reps: Integers, *, quantization: QuantizationInfo | None = None, out: TensorLike = None
) -> Result:
    """As `np.tile`: x repeated so many times along each axis."""
    return call("tile", shapes.Tile, (x,), out, reps=reps, quantization=quantization)


def slice(
    x: TensorLike, starts: Bounds, ends: Bounds, *, quantization: QuantizationInfo | None = None, out: TensorLike = None
) -> Result:
    """`x[starts[0]:ends[0], starts[1]:ends[1], ...]` by Python's rules, None and negative bounds included."""
    return call("slice", shapes.StridedSlice, (x,), out, starts=starts, ends=ends, quantization=quantization)


def strided_slice(
    x: TensorLike,
    starts: Bounds,
    ends: Bounds,
    steps: Bounds = None,
    *,
    drop: Integers = (),
    quantization: QuantizationInfo | None = None,
    out: TensorLike = None,
) -> Result:
    """`slice` with a step per axis. The axes in `drop` take only their start, and leave the result's shape."""
    return call(
        "strided_slice",
        shapes.StridedSlice,
        (x,),
        out,
        starts=starts,
        ends=ends,
        steps=steps,
        drop=drop,
        quantization=quantization,
    )
