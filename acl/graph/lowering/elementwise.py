"""Elementwise primitives. One whose only user is another joins it in a chain, which makes a single pass."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from acl.core.activation import ActivationLayerInfo
from acl.core.errors import Error
from acl.core.tensor import TensorInfo
from acl.graph import formulas
from acl.graph.lowering.emitter import Emitter, info
from acl.graph.lowering.views import View
from acl.graph.symbols import Symbol
from acl.operators import elementwise as operators

_LONGEST_CHAIN = 6  # In primitives. That is within the driver's limits on operands and values.
_WORTH_TRANSPOSING = 1024  # Elements.

_ACTIVATIONS = {"softplus": "soft_relu"} | {
    name: name for name in ("tanh", "logistic", "leaky_relu", "elu", "silu", "hard_swish", "gelu")
}
_WRAPPING = {"add": operators.Addition, "subtract": operators.Subtraction, "multiply": operators.Multiplication}
_PLAIN = {
    "divide": operators.Division,
    "minimum": operators.Minimum,
    "maximum": operators.Maximum,
    "power": operators.Power,
    "prelu": operators.PRelu,
    "bitwise_and": operators.BitwiseAnd,
    "bitwise_or": operators.BitwiseOr,
    "bitwise_xor": operators.BitwiseXor,
    "bitwise_not": operators.BitwiseNot,
    "logical_and": operators.LogicalAnd,
    "logical_or": operators.LogicalOr,
    "logical_not": operators.LogicalNot,
    "where": operators.Select,
}


class _Lookup(operators.Elementwise, row="logic.lookup"):
    def __init__(self, codes: TensorInfo, table: np.ndarray) -> None:
        self.inputs, self.outputs, self._table = (codes,), (TensorInfo(codes.shape, table.dtype),), table

    def compute(self, codes: operators.Value) -> operators.Value:
        return operators.looked_up(codes, self._table)


@lru_cache(64)
def activation_info(op: str, a: float | None = None, b: float | None = None) -> ActivationLayerInfo:
    if op != "clamp":
        return ActivationLayerInfo(_ACTIVATIONS[op], a)
    return ActivationLayerInfo("relu") if (a, b) == (0, math.inf) else ActivationLayerInfo("lu_bounded_relu", b, a)


def _operators(make: Callable[..., Any], symbol: Symbol, *infos: TensorInfo) -> list[Any]:
    """Those that compute the primitive, each from the one before. None for integers that ONNX wraps and they don't."""
    op, options, (x, *_) = symbol.op, symbol.options, infos
    writes = options.get("writes")
    if op in _WRAPPING:
        return [make(_WRAPPING[op], *infos, policy="saturate" if writes else "wrap", quantization=writes)]
    if op in _PLAIN:
        return [make(_PLAIN[op], *infos)]
    if op in formulas.PREDICATES:
        return [make(operators.Comparison, *infos, operation=op)]
    if op == "quantize":
        return [make(operators.Quantization, x, quantization=writes, dtype=symbol.dtype)]
    if op == "dequantize":
        return [make(operators.Dequantization, x)]
    if op == "lookup":
        return [_Lookup(x, options["table"])]
    if op == "cast" and x.dtype.kind == "f" and symbol.dtype.kind in "iu":
        return [make(operators.unary_operator("trunc"), x), make(operators.Cast, x, dtype=symbol.dtype)]
    if op == "cast":
        return [make(operators.Cast, x, dtype=symbol.dtype, policy="wrap")]
    if x.dtype.kind != "f":
        return []
    if op == "clamp" or op in _ACTIVATIONS:
        return [make(operators.Activation, x, activation=activation_info(op, **options))]
    return [make(operators.unary_operator(op), x)]


class _Link:
    """A result that hasn't been computed yet, from views and other links. Calling it does so."""

    def __init__(self, emitter: Emitter, symbol: Symbol, steps: list[Any], sources: list[_Link | View]) -> None:
        self._emitter, self.symbol, self.steps, self.sources = emitter, symbol, steps, sources
        links = [source for source in sources if isinstance(source, _Link)]
        self.chain: list[_Link] = [*(earlier for link in links for earlier in link.chain), self]

    def __call__(self) -> View:
        emitter, symbol = self._emitter, self.symbol
        leaves = list(dict.fromkeys(x for link in self.chain for x in link.sources if isinstance(x, View)))
        places: dict[Any, int] = {leaf: index for index, leaf in enumerate(leaves)}
        steps: list[tuple[Any, tuple[int, ...]]] = []
        for link in self.chain:
            sources = tuple(places[source] for source in link.sources)
            for operator in link.steps:
                steps.append((operator, sources))
                sources = (len(leaves) + len(steps) - 1,)
            (places[link],) = sources
        if len(steps) == 1:
            operator, leaves = steps[0][0], [leaves[index] for index in steps[0][1]]
        else:
            operator = emitter.operator(operators.Chain, *map(info, leaves), steps=tuple(steps))
        whole = (leaf.broadcast_to(symbol.shape) for leaf in leaves)
        leader = max(whole, key=lambda view: (math.prod(view.without_repeats.shape), view.buffer.array is None))
        result = emitter.allocate(symbol, leader.order)
        emitter.launch(symbol, operator, list(map(partial(self._lying_like, result), leaves)), [result])
        return result

    def _lying_like(self, result: View, view: View) -> View:
        """A transposing copy is much faster than reading across the grain."""
        padded = view.broadcast_to((*[1] * (len(result.shape) - len(view.shape)), *view.shape)).without_repeats
        axis = result.innermost
        if axis is None or padded.shape[axis] == 1 or padded.innermost == axis:
            return view
        if math.prod(padded.shape) < _WORTH_TRANSPOSING:
            return view
        copy, added = self._emitter.contiguous(padded, self.symbol, result.order), len(result.shape) - len(view.shape)
        return copy._replace(shape=copy.shape[added:], strides=copy.strides[added:]).broadcast_to(view.shape)


def _link(emitter: Emitter, symbol: Symbol) -> Callable[[], View] | None:
    scalings = symbol.options.get("reads") or [None] * len(symbol.inputs)
    try:
        steps = _operators(emitter.operator, symbol, *map(info, symbol.inputs, scalings))
    except Error:  # A type that the kernels lack.
        if symbol.formula is None:
            raise
        return None
    if not steps:
        return None
    sources: list[_Link | View] = []
    length = 1
    for source in symbol.inputs:
        link: Any = emitter.views.get(source)
        is_open = isinstance(link, _Link) and source.uses == 1 and source.shape == symbol.shape
        if is_open and length + len(link.chain) <= _LONGEST_CHAIN:
            sources.append(link)
            length += len(link.chain)
        else:
            sources.append(emitter.view(source))
    return _Link(emitter, symbol, steps, sources)


RULES = dict.fromkeys([*formulas.ELEMENTWISE, "quantize", "dequantize", "lookup"], _link)
