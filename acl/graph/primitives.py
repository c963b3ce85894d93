"""The primitives beyond views and elementwise arithmetic: each checks its inputs and gives its result's shape.

Axes are ONNX's, with channels first. How a tensor lies in memory is decided later, by `lowering`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.graph import formulas
from acl.graph.symbols import (
    FLOAT16,
    FLOAT32,
    INT32,
    INT64,
    Shape,
    Symbol,
    broadcast_shape,
    emit,
    placeholder,
    replace,
    same_type,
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

    def positions(self, sizes: Shape, ceil_mode: bool = False) -> Shape:
        counts = []
        for size, extent, stride, (before, after) in zip(sizes, self.extent, self.stride, self.padding, strict=True):
            count = (size + before + after - extent + (stride - 1) * ceil_mode) // stride + 1
            count -= ceil_mode and (count - 1) * stride >= size + before
            if count < 1:
                raise Error(f"a window of {list(self.extent)} doesn't fit in an input of {list(sizes)}")
            counts.append(count)
        return tuple(counts)


def scaling(scales: np.ndarray, offsets: np.ndarray, axis: int = 0) -> QuantizationInfo | None:
    """One scale and offset, or one for each index of `axis`. None unless the scales are positive and finite."""
    return _scaling(scales.astype(FLOAT32).tobytes(), offsets.astype(INT32).tobytes(), axis)


@lru_cache(1024)  # They recur from a layer to the next, and in the plans for every input shape.
def _scaling(scales: bytes, offsets: bytes, axis: int) -> QuantizationInfo | None:
    try:
        return QuantizationInfo(np.frombuffer(scales, FLOAT32), np.frombuffer(offsets, INT32), axis)
    except Error:
        return None


def has_kernels(x: Symbol) -> bool:
    """Whether it has one of the float types that the matrix and window kernels take."""
    return x.dtype in (FLOAT32, FLOAT16)


def concat(parts: Sequence[Symbol], axis: int) -> Symbol:
    axis, dtype = parts[0].axis(axis), same_type(*parts)
    if any(replace(part.shape, axis, 0) != replace(parts[0].shape, axis, 0) for part in parts):
        raise Error(f"can't join {', '.join(map(repr, parts))} on axis {axis}")
    shape = replace(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    parts = [part for part in parts if part.shape[axis]] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    return emit("concat", parts, shape, dtype, lambda *arrays: np.concatenate(arrays, axis), axis=axis)


def pad(x: Symbol, padding: Padding, fill: Symbol) -> Symbol:
    if not any(map(any, padding)):
        return x
    shape = [size + sum(pair) for size, pair in zip(x.shape, padding, strict=True)]
    inputs = [x, fill.reshape(()).astype(x.dtype)]
    return emit(
        "pad", inputs, shape, x.dtype, lambda a, value: np.pad(a, padding, constant_values=value), padding=padding
    )


def gather(x: Symbol, indices: Symbol, axis: int) -> Symbol:
    axis = x.axis(axis)
    if indices.dtype.kind != "i":
        raise Error(f"indices must be integers, got {indices}")
    shape = replace(x.shape, axis, *indices.shape)
    if indices.is_static and indices.size:
        taken, size = indices.value().ravel(), x.shape[axis]
        if taken.min() < -size or taken.max() >= size:
            raise Error(f"an index is out of range for axis {axis} of {x}")
        first = int(taken[0]) % size
        if not x.is_static and np.array_equal(taken % size, np.arange(first, first + taken.size)):
            return x.slice(axis, first, first + taken.size).reshape(shape)
    return emit("gather", [x, indices], shape, x.dtype, partial(np.take, axis=axis), axis=axis)


def _reduce_in_numpy(x: np.ndarray, how: str, axes: Shape) -> np.ndarray:
    if how.startswith("arg"):
        return getattr(np, how)(x, axes[0], keepdims=True)
    if how not in ("min", "max"):
        return getattr(np, how)(x, axes, keepdims=True)
    limits: Any = {"f": (-np.inf, np.inf), "b": (False, True)}.get(x.dtype.kind)
    lowest, highest = limits or (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return getattr(np, how)(x, axes, keepdims=True, initial=highest if how == "min" else lowest)


def reduce(x: Symbol, how: str, axes: Sequence[int]) -> Symbol:
    """The reduced axes stay, with size 1."""
    axes = tuple(sorted({x.axis(axis) for axis in axes}))
    if not axes:
        return x
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    dtype = INT64 if how.startswith("arg") else x.dtype
    return emit("reduce", [x], shape, dtype, partial(_reduce_in_numpy, how=how, axes=axes), how=how, axes=axes)


def _softmax_in_numpy(x: np.ndarray, axis: int, log: bool) -> np.ndarray:
    shifted = x - x.max(axis, keepdims=True)
    powers = np.exp(shifted)
    if not log:
        return powers / powers.sum(axis, keepdims=True)
    # Keeping the largest term, which is 1, out of the sum keeps the digits of probabilities near 1.
    others = np.where(shifted == 0, 0, powers).sum(axis, keepdims=True)
    return shifted - np.log1p(others + ((shifted == 0).sum(axis, keepdims=True) - 1))


def softmax(x: Symbol, axis: int, log: bool = False) -> Symbol:
    axis = x.axis(axis)
    return Symbol("softmax", [x], x.shape, x.dtype, partial(_softmax_in_numpy, axis=axis, log=log), axis=axis, log=log)


def standardize(x: Symbol, axes: Sequence[int], epsilon: float, centred: bool = True) -> Symbol:
    """Scale to unit variance over neighbouring `axes`, or without centring to a unit mean square.

    Over the last axis it is a layer norm: x, gamma, beta.
    """
    axes = tuple(sorted(x.axis(axis) for axis in axes))
    if has_kernels(x) and axes == (x.ndim - 1,):
        return Symbol("layer_norm", [x, None, None], x.shape, x.dtype, epsilon=epsilon, centred=centred)
    if has_kernels(x) and centred and axes:
        return Symbol("standardize", [x], x.shape, x.dtype, axes=axes, epsilon=epsilon)
    wide = x.astype(np.promote_types(x.dtype, FLOAT32))
    if centred:
        wide -= reduce(wide, "mean", axes)
    return (wide / unary("sqrt", reduce(wide * wide, "mean", axes) + epsilon)).astype(x.dtype)


def matmul(a: Symbol, b: Symbol) -> Symbol:
    """NumPy's product. With a constant matrix on the right it is a dense layer: x, weights, bias, residual."""
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise Error(f"can't multiply {a} by {b}")
    if b.ndim == 1:
        return matmul(a, b.reshape((b.size, 1))).reshape(a.shape[:-1])
    if a.ndim == 1:
        return matmul(a.reshape((1, a.size)), b).reshape(replace(b.shape, b.ndim - 2))
    shape = (*broadcast_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    if a.dtype.itemsize == b.dtype.itemsize == 1:
        return Symbol("matmul", [a, b], shape, INT32)
    dtype = same_type(a, b)
    if not has_kernels(a) or not a.shape[-1]:
        return emit("numpy", [a, b], shape, dtype, np.matmul)
    if b.is_static and b.ndim == 2:
        return Symbol("dense", [a, b.swapaxes(0, 1), None, None], shape, dtype)
    return Symbol("matmul", [a, b], shape, dtype)


def convolve(op: str, x: Symbol, weights: Symbol, bias: Symbol | None, sizes: Shape, **options: Any) -> Symbol:
    """A "conv" or "conv_transpose" with weights (out, in / groups, ...). Inputs: x, weights, bias, residual.

    With `reads`, the scalings of x and the weights, it sums their codes.
    """
    groups, channels = options["groups"], weights.shape[0]
    if groups < 1 or x.shape[1] != weights.shape[1] * groups or channels % groups:
        raise Error(f"weights {weights} in {groups} group(s) don't suit an input of {x}")
    if bias is not None and bias.shape != (channels,):
        raise Error(f"the bias must have shape [{channels}], got {bias}")
    dtype = INT32 if "reads" in options else same_type(x, weights, bias or x)
    return Symbol(op, [x, weights, bias, None], (x.shape[0], channels, *sizes), dtype, **options)


def pool(x: Symbol, how: str, sliding: Sliding, ceil_mode: bool = False, exclude_padding: bool = False) -> Symbol:
    shape = (*x.shape[:2], *sliding.positions(x.shape[2:], ceil_mode))
    options = {"how": how, "sliding": sliding, "ceil_mode": ceil_mode, "exclude_padding": exclude_padding}
    return Symbol("pool", [x], shape, x.dtype, None, **options)


def scan(
    cell: Callable[..., list[Symbol]],
    sequences: list[Symbol],
    states: list[Symbol],
    fixed: list[Symbol],
    backwards: bool,
) -> Symbol:
    """Repeat `states = cell(*items, *states, *fixed)` along the sequences' first axis.

    The result is each state's history, (states, steps + 1, ...), which starts at its end if it goes backwards.
    """
    items = [placeholder(x.shape[1:], x.dtype) for x in sequences]
    arguments = [*items, *(placeholder(x.shape, x.dtype) for x in states)]
    arguments += [x if x.is_static else placeholder(x.shape, x.dtype) for x in fixed]
    results, steps = cell(*arguments), sequences[0].shape[0]
    if len({(x.shape, x.dtype) for x in (*states, *results)}) > 1 or any(x.shape[0] != steps for x in sequences):
        raise Error(f"the states {states} don't suit the input and the weights")
    inputs = [*sequences, *states, *(x for x in fixed if not x.is_static)]
    options = {"cell": ([x for x in arguments if not x.is_static], results), "sequences": len(sequences)}
    shape = (len(states), steps + 1, *states[0].shape)
    return Symbol("scan", inputs, shape, states[0].dtype, None, backwards=backwards, **options)


def quantize(x: Symbol, writes: QuantizationInfo, dtype: np.dtype) -> Symbol:
    return emit("quantize", [x], x.shape, dtype, partial(formulas.quantize, writes, dtype), writes=writes)


def dequantize(codes: Symbol, reads: QuantizationInfo) -> Symbol:
    return emit("dequantize", [codes], codes.shape, FLOAT32, partial(formulas.dequantize, reads), reads=(reads,))
