"""Layers: reductions, normalisation, products, convolution, pooling and resizing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.records import NamedTuple
from acl.core.sliding import slide
from acl.graph.ir.primitives.calls import through_numpy
from acl.graph.ir.primitives.movement import Padding
from acl.graph.ir.shapes import Shape, agree, broadcast_shape, hints, replace, varies
from acl.graph.ir.symbols import (
    FLOAT32,
    INT32,
    INT64,
    Symbol,
    constant,
    folded,
    same_type,
    unary,
)


class Sliding(NamedTuple):
    """How a window moves over each spatial axis."""

    size: Shape
    stride: Shape
    dilation: Shape
    padding: Padding

    @property
    def extent(self) -> Shape:
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilation, strict=True))

    def positions(self, sizes: Shape, ceil_mode: bool = False, fewest: int = 1) -> Shape:
        counts = tuple(slide(*axis, ceil_mode).outputs for axis in zip(sizes, *self, strict=True))
        if any(count < fewest for count in counts):
            raise Error(f"a window of {list(hints(self.extent))} doesn't fit in an input of {list(hints(sizes))}")
        return counts


class Codes(NamedTuple):
    """How a primitive that works on 8-bit codes `reads` each input, and `writes` its result unless that is real."""

    reads: tuple[QuantizationInfo | None, ...]
    writes: QuantizationInfo | None = None
    rounding: str = "nearest_even"


class Activation(NamedTuple):
    """A `Unary` that a layer applies itself. A convolution may then multiply it by a `factor` and add a `shift`."""

    op: str
    a: float | None = None
    b: float | None = None
    factor: float | None = None
    shift: float | None = None


def has_kernels(x: Symbol) -> bool:
    """Whether it has the type that the matrix and window kernels take. float16 is widened before it gets here."""
    return x.dtype == FLOAT32


class Reduce(Symbol):
    """The reduced axes stay, with size 1."""

    x: Symbol
    how: str
    axes: Shape
    codes: Codes | None = None

    def formula(self, x: np.ndarray) -> np.ndarray:
        function = getattr(np, self.how)
        if self.how.startswith("arg"):
            return function(x, self.axes[0], keepdims=True)
        if self.how == "mean":
            return x.sum(self.axes, np.float64, keepdims=True) / math.prod(x.shape[axis] for axis in self.axes)
        if self.how not in ("min", "max"):
            return function(x, self.axes, np.float64 if x.dtype.kind == "f" else x.dtype, keepdims=True)
        limits: Any = {"f": (-np.inf, np.inf), "b": (False, True)}.get(x.dtype.kind)
        lowest, highest = limits or (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        return function(x, self.axes, keepdims=True, initial=highest if self.how == "min" else lowest)


def reduce(x: Symbol, how: str, axes: Sequence[int]) -> Symbol:
    axes = tuple(sorted({x.axis(axis) for axis in axes}))
    if not axes:
        return x
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return folded(Reduce(shape, INT64 if how.startswith("arg") else x.dtype, x, how, axes))


class Softmax(Symbol):
    x: Symbol
    along: int
    log: bool
    codes: Codes | None = None

    def formula(self, x: np.ndarray) -> np.ndarray:
        shifted = x - x.max(self.along, keepdims=True)
        powers = np.exp(shifted)
        if not self.log:
            return powers / powers.sum(self.along, keepdims=True)
        # Keeping the largest term, which is 1, out of the sum keeps the digits of probabilities near 1.
        others = np.where(shifted == 0, 0, powers).sum(self.along, keepdims=True)
        return shifted - np.log1p(others + ((shifted == 0).sum(self.along, keepdims=True) - 1))


def softmax(x: Symbol, axis: int, log: bool = False) -> Symbol:
    return Softmax(x.shape, x.dtype, x, x.axis(axis), log)


class LayerNorm(Symbol):
    """Over the last axis. If it isn't `centred` it is an RMS norm, which has no `bias`."""

    x: Symbol
    epsilon: float
    centred: bool
    gamma: Symbol | None = None
    bias: Symbol | None = None


class Standardize(Symbol):
    x: Symbol
    axes: Shape
    epsilon: float


def standardize(x: Symbol, axes: Sequence[int], epsilon: float, centred: bool = True) -> Symbol:
    """Scale to unit variance over neighbouring `axes`, or without centring to a unit mean square."""
    axes = tuple(sorted(x.axis(axis) for axis in axes))
    if has_kernels(x) and axes == (x.ndim - 1,):
        return LayerNorm(x.shape, x.dtype, x, epsilon, centred)
    if has_kernels(x) and centred and axes:
        return Standardize(x.shape, x.dtype, x, axes, epsilon)
    wide = x.astype(np.promote_types(x.dtype, FLOAT32))
    if centred:
        wide -= reduce(wide, "mean", axes)
    return (wide / unary("sqrt", reduce(wide * wide, "mean", axes) + epsilon)).astype(x.dtype)


class LocalResponse(Symbol):
    x: Symbol
    window: int
    alpha: float
    beta: float
    kappa: float


class Weighted(Symbol):
    """`activation(x * weights + bias + residual)`, for weights of (outputs, inputs, ...).

    `x_scaling` is the scale and offset of codes that were quantized during the run. Their weights' scales may then be
    an input too, so that layers which differ only in those are planned once.
    """

    x: Symbol
    weights: Symbol
    bias: Symbol | None = None
    residual: Symbol | None = None
    activation: Activation | None = None
    codes: Codes | None = None
    in_halves: bool = False  # It may compute in half precision. Then x and the result may each be float16.
    x_scaling: Symbol | None = None
    weight_scales: Symbol | None = None

    channel_axis = -1

    @property
    def work(self) -> int:
        return self.x.size_now + self.size_now * math.prod(hints(self.weights.shape[1:]))


class Dense(Weighted):
    """Over the last axis."""


class Conv(Weighted):
    """If it is `transposed`, the window's padding is cropped from the result, or where negative added to it."""

    window: Sliding = Sliding((), (), (), ())
    groups: int = 1
    transposed: bool = False

    channel_axis = 1


class MatMul(Symbol):
    a: Symbol
    b: Symbol
    codes: Codes | None = None
    in_halves: bool = False

    @property
    def work(self) -> int:
        return self.a.size_now + self.b.size_now + self.size_now * hints(self.a.shape)[-1]


def matmul(a: Symbol, b: Symbol) -> Symbol:
    """NumPy's product, in int32 for bytes. With a constant matrix on the right it is a dense layer."""
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise Error(f"can't multiply {a} by {b}")
    if b.ndim == 1:
        return matmul(a, b.reshape((b.size, 1))).reshape(a.shape[:-1])
    if a.ndim == 1:
        return matmul(a.reshape((1, a.size)), b).reshape(replace(b.shape, b.ndim - 2))
    shape = (*broadcast_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    is_of_bytes = all(x.dtype.kind in "iu" and x.dtype.itemsize == 1 for x in (a, b))
    dtype = INT32 if is_of_bytes else same_type(a, b)
    if agree(a.shape[-1], 0):
        return constant(0, dtype).broadcast_to(shape)
    if not (is_of_bytes or has_kernels(a)):
        return through_numpy(np.matmul, [a, b], shape, dtype)
    if b.is_static and b.ndim == 2 and not is_of_bytes:
        return Dense(shape, dtype, a, b.swapaxes(0, 1))
    return MatMul(shape, dtype, a, b)


def as_planes(x: Symbol) -> Symbol:
    """A signal is an image of one row."""
    return x.reshape((*x.shape[:2], 1, x.shape[2])) if x.ndim == 3 else x


def over_planes(window: Sliding) -> Sliding:
    if len(window.size) > 1:
        return window
    return Sliding((1, *window.size), (1, *window.stride), (1, *window.dilation), ((0, 0), *window.padding))


def convolve(
    x: Symbol,
    weights: Symbol,
    bias: Symbol | None,
    sizes: Shape,
    window: Sliding,
    groups: int,
    transposed: bool = False,
    codes: Codes | None = None,
) -> Symbol:
    """Weights are (out, in / groups, ...). With `codes`, the result is the int32 sums."""
    channels = weights.shape[0]
    if groups < 1 or weights.ndim != x.ndim or x.shape[1] != weights.shape[1] * groups or channels % groups:
        raise Error(f"weights {weights} in {groups} group(s) don't suit an input of {x}")
    if bias is not None and bias.shape != (channels,):
        raise Error(f"the bias must have shape [{channels}], got {bias}")
    if varies(x.shape[1]):
        x = x.reshape(replace(x.shape, 1, weights.shape[1] * groups))
    dtype = INT32 if codes else same_type(x, weights, bias or x)
    shape = (x.shape[0], channels, 1, *sizes) if x.ndim == 3 else (x.shape[0], channels, *sizes)
    x, weights, window = as_planes(x), as_planes(weights), over_planes(window)
    layer = Conv(shape, dtype, x, weights, bias, codes=codes, window=window, groups=groups, transposed=transposed)
    return layer.reshape((*shape[:2], *sizes))


class Pool(Symbol):
    x: Symbol
    how: str
    window: Sliding
    ceil_mode: bool
    exclude_padding: bool
    codes: Codes | None = None

    @property
    def work(self) -> int:
        return self.x.size_now + self.size_now * math.prod(self.window.size)


def pool(x: Symbol, how: str, window: Sliding, ceil_mode: bool = False, exclude_padding: bool = False) -> Symbol:
    shape = (*x.shape[:2], *window.positions(x.shape[2:], ceil_mode, fewest=0))
    return Pool(shape, x.dtype, x, how, window, ceil_mode, exclude_padding)


class Resize(Symbol):
    """Of the last two of four axes. `sampling` has the fields of the image kernel's `Sampling`."""

    x: Symbol
    mode: str
    sampling: dict[str, Any]
    codes: Codes | None = None
