"""Operators that ONNX itself defines as functions of others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl._kernels.scheduler.values import Items
from acl.core.errors import Error
from acl.graph.ir import primitives
from acl.graph.ir.primitives import along, arange, reduce, table, through_numpy
from acl.graph.ir.symbols import FLOAT32, INT64, Symbol, binary, constant, unary, where
from acl.graph.network.definitions.control import Body
from acl.graph.network.definitions.elementwise import gelu, swish
from acl.graph.network.definitions.indexing import gather_elements
from acl.graph.network.definitions.registry import define, integers, number

_LOSS_REDUCTIONS = "none", "sum", "mean"


@define("Mish")
def mish(x: Symbol) -> Symbol:
    return x * unary("tanh", unary("softplus", x))


@define("Celu")
def celu(x: Symbol, *, alpha: float = 1.0) -> Symbol:
    if alpha == 1:
        return unary("elu", x, a=1.0)
    if alpha < 0:
        return where(binary("less", x, 0), (unary("exp", x / alpha) - 1) * alpha, x)
    return unary("elu", x / alpha, a=1.0) * alpha


@define("GeGLU", approximate=("none", "tanh"))
def gated_gelu(gate: Symbol, x: Symbol, *, approximate: str = "none") -> Symbol:
    return gelu(gate, approximate=approximate) * x


@define("SwiGLU")
def gated_swish(gate: Symbol, x: Symbol, *, alpha: float = 1.0) -> Symbol:
    return swish(gate, alpha=alpha) * x


@define("MeanVarianceNormalization")
def mean_variance_normalization(x: Symbol, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9) -> Symbol:
    axes = axes or range(x.ndim)
    deviation = x - reduce(x, "mean", axes)
    return deviation / (unary("sqrt", reduce(deviation * deviation, "mean", axes)) + epsilon)


@define("CenterCropPad", own_types=True)
def centre_crop_or_pad(x: Symbol, shape: Symbol, *, axes: Sequence[int] = ()) -> Symbol:
    padding = [(0, 0)] * x.ndim
    for axis, size in zip(axes or range(x.ndim), integers(shape), strict=True):
        if size < 0:
            raise Error(f"a size can't be negative, got {size}")
        if (spare := x.shape[x.axis(axis)] - size) >= 0:
            x = x.slice(axis, spare // 2, spare // 2 + size)
        else:
            padding[axis] = -spare // 2, -spare - -spare // 2
    return primitives.pad(x, tuple(padding), constant(0))


def _sum_of_cosines(count: int, period: int, terms: tuple[float, ...]) -> np.ndarray:
    angles = 2 * math.pi * np.arange(count) / np.float64(period)
    return sum(((-1) ** order * term * np.cos(order * angles) for order, term in enumerate(terms)), np.zeros(count))


def _window(size: Symbol, periodic: int, dtype: Any, *terms: float) -> Symbol:
    if (count := number(size)) < 0:
        raise Error(f"the size can't be negative, got {count}")
    period = count if periodic else count - 1
    return table(_sum_of_cosines, (count,), dtype or FLOAT32, count=count, period=period, terms=terms)


@define("HannWindow")
def hann_window(size: Symbol, *, periodic: int = 1, output_datatype: Any = None) -> Symbol:
    return _window(size, periodic, output_datatype, 0.5, 0.5)


@define("HammingWindow")
def hamming_window(
    size: Symbol, *, periodic: int = 1, output_datatype: Any = None, alpha: float = 0.54, beta: float = 0.46, opset: int
) -> Symbol:
    return _window(size, periodic, output_datatype, *((alpha, beta) if opset >= 29 else (25 / 46, 21 / 46)))


@define("BlackmanWindow")
def blackman_window(size: Symbol, *, periodic: int = 1, output_datatype: Any = None) -> Symbol:
    return _window(size, periodic, output_datatype, 0.42, 0.5, 0.08)


@define("NegativeLogLikelihoodLoss", reduction=_LOSS_REDUCTIONS)
def negative_log_likelihood(
    x: Symbol,
    target: Symbol,
    weights: Symbol | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Symbol:
    target, zero = target.astype(INT64), constant(0, x.dtype)
    counted = constant(True) if ignore_index is None else binary("not_equal", target, ignore_index)
    classes = where(counted, target, constant(0, INT64))
    picked = gather_elements(x, classes.reshape((classes.shape[0], 1, *classes.shape[1:])), axis=1)
    shares = (
        constant(1, x.dtype).broadcast_to(target.shape) if weights is None else primitives.gather(weights, classes, 0)
    )
    losses = where(counted, unary("negative", picked.reshape(target.shape)) * shares, zero)
    if reduction == "none":
        return losses
    total = reduce(losses, "sum", range(losses.ndim))
    if reduction == "mean":
        total /= reduce(where(counted, shares, zero), "sum", range(losses.ndim))
    return total.reshape(())


@define("SoftmaxCrossEntropyLoss", reduction=_LOSS_REDUCTIONS)
def softmax_cross_entropy(
    x: Symbol,
    target: Symbol,
    weights: Symbol | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> tuple[Symbol, Symbol]:
    logs = primitives.softmax(x, 1, log=True)
    return negative_log_likelihood(logs, target, weights, ignore_index=ignore_index, reduction=reduction), logs


def _running_log_sum_exp(x: np.ndarray, axis: int) -> np.ndarray:
    return np.logaddexp.accumulate(x.astype(np.float64), axis)


@define("LogCumSumExp")
def running_log_sum_exp(x: Symbol, *, axis: int = 0) -> Symbol:
    return through_numpy(_running_log_sum_exp, [x], x.shape, x.dtype, axis=x.axis(axis))


@define("GroupedMatMul")
def grouped_matmul(
    x: Symbol, weights: Symbol, groups: Symbol, bias: Symbol | None = None, *, transB: int = 0
) -> Symbol:
    """Every group's product, of which the chosen ones are kept: gathering the weights would copy them for each row."""
    weights = weights if transB else weights.swapaxes(1, 2)
    (rows, _), (count, columns, depth) = x.shape, weights.shape
    products = primitives.matmul(x, weights.reshape((count * columns, depth)).swapaxes(0, 1))
    if bias is not None:
        products += bias.reshape((count * columns,))
    places = primitives.gather(arange(count), groups, 0) + along(arange(rows, step=count), 0, 2)
    return primitives.gather(products.reshape((rows * count, columns)), places, 0)


def _map_symbols(*inputs: Any, body: Body) -> tuple[list[Any], ...]:
    """Tensors among the inputs are given whole to each call."""
    sequences = [each if isinstance(each, list) else [each] * len(inputs[0]) for each in inputs]
    results = [body(*items) for items in zip(*sequences, strict=True)]
    return tuple([row[index] for row in results] for index in range(len(body.subgraph.outputs)))


@define("SequenceMap", eager=True, attempt=_map_symbols, own_types=True)
def sequence_map(*inputs: Any, body: Body) -> tuple[Items, ...]:
    arrays = (each.listed() if type(each) is Items else each for each in inputs)
    return tuple(map(Items, _map_symbols(*arrays, body=body)))
