"""The primitives beyond views and elementwise arithmetic, each with a function that checks its inputs and makes it.

Axes are ONNX's, with channels first. How a tensor lies in memory is decided later, by `schedule`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.records import NamedTuple
from acl.core.sliding import slide
from acl.graph.ir import formulas
from acl.graph.ir.shapes import Shape, agree, broadcast_shape, extents, hints, is_fixed, replace, varies
from acl.graph.ir.symbols import (
    BOOL,
    FLOAT32,
    INT32,
    INT64,
    MOST_FOLDED,
    Elementwise,
    Symbol,
    constant,
    folded,
    same_type,
    table,
    through_numpy,
    unary,
)

Padding = tuple[tuple[int, int], ...]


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
    """A `Unary` that a layer applies itself."""

    op: str
    a: float | None = None
    b: float | None = None


class Result(Symbol):
    """One output of a primitive that has several."""

    of: Symbol
    index: int


def has_kernels(x: Symbol) -> bool:
    """Whether it has the type that the matrix and window kernels take. float16 is widened before it gets here."""
    return x.dtype == FLOAT32


def _count(symbol: Symbol) -> int:
    return math.prod(hints(symbol.shape))


def _arange(start: float, step: float, count: int) -> np.ndarray:
    return start + step * np.arange(count)


def arange(count: int, dtype: Any = INT64, start: float = 0, step: float = 1) -> Symbol:
    return table(_arange, (count,), dtype, start=start, step=step, count=count)


def along(vector: Symbol, axis: int, ndim: int) -> Symbol:
    """Shaped to broadcast along one axis of a tensor of that rank."""
    return vector.reshape((vector.size, *[1] * (ndim - 1 - axis % ndim)))


class Concat(Symbol):
    parts: tuple[Symbol, ...]
    along: int

    moves = True

    def formula(self, *parts: np.ndarray) -> np.ndarray:
        return np.concatenate(parts, self.along)


def concat(parts: Sequence[Symbol], axis: int) -> Symbol:
    axis, dtype = parts[0].axis(axis), same_type(*parts)
    others = replace(parts[0].shape, axis)
    if any(part.ndim != parts[0].ndim or replace(part.shape, axis) != others for part in parts):
        raise Error(f"can't join {', '.join(map(repr, parts))} on axis {axis}")
    shape = replace(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    parts = [part for part in parts if not agree(part.shape[axis], 0)] or parts[:1]
    return parts[0] if len(parts) == 1 else folded(Concat(shape, dtype, tuple(parts), axis))


class Pad(Symbol):
    x: Symbol
    fill: Symbol
    padding: Padding

    moves = True

    @property
    def is_settled(self) -> bool:
        return is_fixed(self.shape) and all(map(is_fixed, self.padding))

    def formula(self, x: np.ndarray, fill: np.ndarray) -> np.ndarray:
        padded = np.broadcast_to(fill, self.shape).copy()
        padded[tuple(slice(pair[0], pair[0] + size) for pair, size in zip(self.padding, x.shape, strict=True))] = x
        return padded


def pad(x: Symbol, padding: Padding, fill: Symbol) -> Symbol:
    if all(agree(amount, 0) for pair in padding for amount in pair):
        return x
    shape = tuple(size + sum(pair) for size, pair in zip(x.shape, padding, strict=True))
    return folded(Pad(shape, x.dtype, x, fill.reshape(()).astype(x.dtype), padding))


class Gather(Symbol):
    x: Symbol
    indices: Symbol
    along: int

    moves = True

    @property
    def work(self) -> int:
        return 2 * _count(self) + (_count(self.x) if self.x.inputs else 0)

    def formula(self, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
        index: list[Any] = [slice(None)] * self.along
        return x[(*index, indices)]


def gather(x: Symbol, indices: Symbol, axis: int) -> Symbol:
    axis = x.axis(axis)
    if indices.dtype.kind != "i":
        raise Error(f"indices must be integers, got {indices}")
    shape, size = replace(x.shape, axis, *indices.shape), x.shape[axis]
    if indices.is_static and 0 < indices.size <= MOST_FOLDED:
        taken = indices.value().ravel()
        lowest, highest = int(taken.min()), int(taken.max())
        if lowest < -size or highest >= size:
            raise Error(f"an index is out of range for axis {axis} of {x}")
        is_run = (lowest >= 0 or highest < 0) and (taken.size == 1 or (np.diff(taken) == 1).all())
        if is_run and not x.is_static:
            return x.slice(axis, lowest, (highest + 1) or None).reshape(shape)
    return folded(Gather(shape, x.dtype, x, indices, axis))


class Scatter(Symbol):
    """ONNX's ScatterND, where each update replaces what was there."""

    x: Symbol
    indices: Symbol
    updates: Symbol

    def formula(self, x: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
        result = x.copy()
        result[tuple(np.moveaxis(indices, -1, 0))] = updates
        return result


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
    """`activation(x * weights + bias + residual)`, for weights of (outputs, inputs, ...)."""

    x: Symbol
    weights: Symbol
    bias: Symbol | None = None
    residual: Symbol | None = None
    activation: Activation | None = None
    codes: Codes | None = None
    in_halves: bool = False  # It may compute in half precision. Then x and the result may each be float16.

    channel_axis = -1

    @property
    def work(self) -> int:
        return _count(self.x) + _count(self) * math.prod(hints(self.weights.shape[1:]))


class Dense(Weighted):
    """Over the last axis. `x_scaling` is the scale and offset of codes that were quantized during the run.

    Their weights' scales may then be an input too, so that layers which differ only in those are planned once.
    """

    x_scaling: Symbol | None = None
    weight_scales: Symbol | None = None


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
        return _count(self.a) + _count(self.b) + _count(self) * hints(self.a.shape)[-1]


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
    shape = (x.shape[0], channels, *sizes)
    return Conv(shape, dtype, x, weights, bias, codes=codes, window=window, groups=groups, transposed=transposed)


class Pool(Symbol):
    x: Symbol
    how: str
    window: Sliding
    ceil_mode: bool
    exclude_padding: bool
    codes: Codes | None = None

    @property
    def work(self) -> int:
        return _count(self.x) + _count(self) * math.prod(self.window.size)


def pool(x: Symbol, how: str, window: Sliding, ceil_mode: bool = False, exclude_padding: bool = False) -> Symbol:
    shape = (*x.shape[:2], *window.positions(x.shape[2:], ceil_mode, fewest=0))
    return Pool(shape, x.dtype, x, how, window, ceil_mode, exclude_padding)


class Resize(Symbol):
    """Of the last two of four axes. `sampling` has the fields of the image kernel's `Sampling`."""

    x: Symbol
    mode: str
    sampling: dict[str, Any]
    codes: Codes | None = None


def scaling(scales: np.ndarray, offsets: np.ndarray, axis: int = 0) -> QuantizationInfo | None:
    """One scale and offset, or one for each index of `axis`. None unless the scales are positive and finite."""
    return _scaling(scales.astype(FLOAT32).tobytes(), offsets.astype(INT32).tobytes(), axis)


@lru_cache(1024)  # They recur from a layer to the next.
def _scaling(scales: bytes, offsets: bytes, axis: int) -> QuantizationInfo | None:
    try:
        return QuantizationInfo(np.frombuffer(scales, FLOAT32), np.frombuffer(offsets, INT32), axis)
    except Error:
        return None


class Quantize(Elementwise):
    """`rounding` is for a layer before it that works on codes, and so scales its own sums."""

    x: Symbol
    scaling: QuantizationInfo
    rounding: str = "nearest_even"

    def formula(self, x: np.ndarray) -> np.ndarray:
        return formulas.quantize(self.scaling, self.dtype, x)


def quantize(x: Symbol, scaling: QuantizationInfo, dtype: np.dtype, rounding: str = "nearest_even") -> Symbol:
    return folded(Quantize(x.shape, dtype, x, scaling, rounding))


class Dequantize(Elementwise):
    x: Symbol
    scaling: QuantizationInfo

    is_lazy = True

    def formula(self, x: np.ndarray) -> np.ndarray:
        return formulas.dequantize(self.scaling, x)


def dequantize(codes: Symbol, scaling: QuantizationInfo) -> Symbol:
    return folded(Dequantize(codes.shape, FLOAT32, codes, scaling))


class Lookup(Elementwise):
    """`entries` has one for each value of x's 8-bit type, from the lowest on."""

    x: Symbol
    entries: bytes

    def formula(self, x: np.ndarray) -> np.ndarray:
        return np.frombuffer(self.entries, self.dtype)[x.astype(np.intp) - np.iinfo(x.dtype).min]


class CodedBinary(Elementwise):
    """A sum, difference or product of codes."""

    a: Symbol
    b: Symbol
    op: str
    codes: Codes


class DynamicScaling(Symbol):
    """The float32 pair (scale, offset) with which uint8 codes span `x` and zero."""

    x: Symbol


class DynamicCodes(Symbol):
    x: Symbol
    scaling: Symbol


class Composite(Symbol):
    """A step that a pass may recognise. If none does, it is written out."""

    def expanded(self) -> Symbol:
        raise NotImplementedError


class DynamicParameter(Composite):
    """The scale or the offset of a `DynamicScaling`."""

    scaling: Symbol
    index: int

    def expanded(self) -> Symbol:
        return self.scaling.slice(0, self.index, self.index + 1).reshape(()).astype(self.dtype)


class IntegerProduct(Composite):
    """The exact product of codes less their offsets."""

    a: Symbol
    b: Symbol
    a_zero: Symbol | None
    b_zero: Symbol | None

    def expanded(self) -> Symbol:
        """The offsets stay out of the kernel's loop."""
        a, b, depth = self.a, self.b, self.a.shape[-1]
        a_zero, b_zero = ((zero or constant(0)).astype(INT32) for zero in (self.a_zero, self.b_zero))
        if a_zero.ndim == 1:
            a_zero = a_zero.reshape((a_zero.size, 1)[: a.ndim])
        result, one = matmul(a, b), constant(1, np.uint8)
        if not a_zero.is_static or a_zero.value().any():
            result -= a_zero * matmul(one.broadcast_to((1, depth)[-a.ndim :]), b)
        if not b_zero.is_static or b_zero.value().any():
            result -= b_zero * (matmul(a, one.broadcast_to((depth, 1)[: b.ndim])) - a_zero * depth)
        return result.reshape(self.shape)


def integer_product(a: Symbol, b: Symbol, a_zero: Symbol | None = None, b_zero: Symbol | None = None, /) -> Symbol:
    if not all(x.dtype.kind in "iu" and x.dtype.itemsize == 1 for x in (a, b)):
        raise Error(f"the factors must be int8 or uint8, got {a} and {b}")
    return IntegerProduct(matmul(a, b).shape, INT32, a, b, a_zero, b_zero)


class Call(Symbol):
    """An operator that no pass looks into, named by its path in `acl.operators`. Each of its outputs is a `Result`."""

    operands: tuple[Symbol, ...]
    operator: str
    options: dict[str, Any]
    scalings: tuple[QuantizationInfo | None, ...]
    results: tuple[tuple[Shape, np.dtype], ...]


def call(
    operator: str,
    operands: Sequence[Symbol],
    results: Sequence[tuple[Shape, np.dtype]],
    scalings: Sequence[QuantizationInfo | None] = (),
    /,
    **options: Any,
) -> tuple[Symbol, ...]:
    """`results` has the shape and type of each output, and `scalings` the quantization of the first operands."""
    forms = tuple((extents(shape), dtype) for shape, dtype in results)
    whole = Call((), BOOL, tuple(operands), operator, options, tuple(scalings), forms)
    return tuple(Result(shape, dtype, whole, index) for index, (shape, dtype) in enumerate(forms))
