"""Normalisation layers."""

from __future__ import annotations

import math

import numpy as np

from acl.graph.ir import primitives
from acl.graph.ir.primitives import LocalResponse, Sliding, reduce, standardize
from acl.graph.ir.symbols import FLOAT32, Symbol, binary, constant, unary, where
from acl.graph.network.definitions.registry import define

_STASH_TYPES = 1, 10, 11, 16  # Any float. The kernels' statistics are right at any magnitude.


def _per_channel(values: Symbol, x: Symbol) -> Symbol:
    """A vector is one channel."""
    return values.astype(x.dtype).reshape((x.shape[1] if x.ndim > 1 else 1, *[1] * (x.ndim - 2)))


@define("BatchNormalization", since=7, max_outputs=1, training_mode=(0,))
def batch_normalization(
    x: Symbol,
    scale: Symbol,
    bias: Symbol,
    mean: Symbol,
    variance: Symbol,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
) -> Symbol:
    wide = np.promote_types(x.dtype, FLOAT32)
    factor = scale.astype(wide) / unary("sqrt", variance.astype(wide) + epsilon)
    shift = bias.astype(wide) - mean.astype(wide) * factor
    if not spatial:  # Each element of a sample has its own statistics.
        return x * factor.astype(x.dtype).reshape(x.shape[1:]) + shift.astype(x.dtype).reshape(x.shape[1:])
    return x * _per_channel(factor, x) + _per_channel(shift, x)


def _over_trailing_axes(x: Symbol, axis: int, epsilon: float, centred: bool) -> Symbol:
    axis = x.axis(axis)
    rows = x.reshape((*x.shape[:axis], math.prod(x.shape[axis:])))
    return standardize(rows, [-1], epsilon, centred).reshape(x.shape)


@define("LayerNormalization", stash_type=(1, 11), wide=(1, 2))
def layer_normalization(
    x: Symbol,
    scale: Symbol,
    bias: Symbol | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
) -> tuple[Symbol, ...]:
    y = _over_trailing_axes(x, axis, epsilon, centred=True) * scale
    y = y if bias is None else y + bias
    if outputs == 1:
        return (y,)
    wide, axes = x.astype(FLOAT32 if stash_type == 1 else np.float64), range(x.axis(axis), x.ndim)
    mean = reduce(wide, "mean", axes)
    deviation = wide - mean
    return y, mean, constant(1, wide.dtype) / unary("sqrt", reduce(deviation * deviation, "mean", axes) + epsilon)


@define("RMSNormalization", stash_type=_STASH_TYPES, typed_by=1)
def rms_normalization(
    x: Symbol, scale: Symbol, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Symbol:
    return _over_trailing_axes(x, axis, epsilon, centred=False).astype(scale.dtype) * scale


@define("InstanceNormalization")
def instance_normalization(x: Symbol, scale: Symbol, bias: Symbol, *, epsilon: float = 1e-5) -> Symbol:
    return standardize(x, range(2, x.ndim), epsilon) * _per_channel(scale, x) + _per_channel(bias, x)


@define("GroupNormalization", stash_type=_STASH_TYPES)
def group_normalization(
    x: Symbol, scale: Symbol, bias: Symbol, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1, opset: int
) -> Symbol:
    groups = x.reshape((x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:]))
    y = standardize(groups, range(2, groups.ndim), epsilon)
    if opset >= 21:  # Until then, scale and bias had one value per group.
        y = y.reshape(x.shape)
    return (y * _per_channel(scale, y) + _per_channel(bias, y)).reshape(x.shape)


@define("LpNormalization", p=(1, 2))
def lp_normalization(x: Symbol, *, axis: int = -1, p: int = 2) -> Symbol:
    norm = reduce(unary("abs", x), "sum", [axis]) if p == 1 else unary("sqrt", reduce(x * x, "sum", [axis]))
    return x / where(binary("equal", norm, 0), constant(1, x.dtype), norm)


@define("LRN")
def local_response_normalization(
    x: Symbol, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Symbol:
    if x.ndim == 4 and size % 2 and primitives.has_kernels(x):
        return LocalResponse(x.shape, x.dtype, x, size, alpha, beta, bias)
    n, channels = x.shape[:2]
    across_channels = Sliding((size, 1), (1, 1), (1, 1), (((size - 1) // 2, size // 2), (0, 0)))
    squares = (x * x).reshape((n, channels, math.prod(x.shape[2:]), 1)).transpose((0, 2, 1, 3))
    mean = primitives.pool(squares, "avg", across_channels).transpose((0, 2, 1, 3)).reshape(x.shape)
    return x * binary("power", mean * alpha + bias, -beta)
