"""Elementwise primitives. One whose only user is another joins it in a chain, which makes a single pass."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.records import NamedTuple
from acl.core.tensor import TensorInfo
from acl.graph.ir import formulas
from acl.graph.ir.primitives import CodedBinary, Dequantize, Lookup, Quantize
from acl.graph.ir.shapes import hints, is_one
from acl.graph.ir.symbols import FLOAT32, Binary, Cast, Layer, Narrowed, Symbol, Unary, Where
from acl.graph.schedule.emitter import Emitter, Rule
from acl.graph.schedule.products import ACTIVATIONS, activation_info
from acl.graph.schedule.steps import Launch
from acl.graph.schedule.views import View
from acl.operators import elementwise as operators

_LONGEST_CHAIN = 6  # In primitives. That is within the driver's limits on operands and values.
_WORTH_TRANSPOSING = 1024  # Elements.

# What a pass has recognised goes by the name that ONNX has for the whole.
_RECOGNISED = {"gelu": "Gelu", "gelu_tanh": "Gelu", "hard_swish": "HardSwish", "silu": "Swish"}
# By name, since naming a class would import its module.
_WRAPPING = {"add": "Addition", "subtract": "Subtraction", "multiply": "Multiplication"}
_PLAIN = {
    "divide": "Division",
    "minimum": "Minimum",
    "maximum": "Maximum",
    "power": "Power",
    "prelu": "PRelu",
    "bitwise_and": "BitwiseAnd",
    "bitwise_or": "BitwiseOr",
    "bitwise_xor": "BitwiseXor",
    "bitwise_not": "BitwiseNot",
    "logical_and": "LogicalAnd",
    "logical_or": "LogicalOr",
    "logical_not": "LogicalNot",
}


class Stage(NamedTuple):
    """An operator in a chain. `places` count in the chain's inputs, followed by the stages' results."""

    operator: type
    options: tuple[tuple[str, Any], ...] = ()
    scalings: tuple[QuantizationInfo | None, ...] = ()
    places: tuple[int, ...] = ()

    def over(self, inputs: Sequence[TensorInfo]) -> Any:
        scalings = self.scalings or [None] * len(inputs)
        infos = (TensorInfo(x.shape, x.dtype, scaling) for x, scaling in zip(inputs, scalings, strict=True))
        return self.operator(*infos, **dict(self.options))


class Fused(operators.Chain):
    def __init__(self, *inputs: TensorInfo, stages: Sequence[Stage]) -> None:
        infos, steps = list(inputs), []
        for stage in stages:
            steps.append((stage.over([infos[place] for place in stage.places]), stage.places))
            infos += steps[-1][0].outputs
        super().__init__(*inputs, steps=steps)


class _Lookup(operators.Elementwise, row="logic.lookup"):
    def __init__(self, codes: TensorInfo, *, entries: bytes, dtype: np.dtype) -> None:
        self.inputs, self.outputs = (codes,), (TensorInfo(codes.shape, dtype),)
        self._table = np.frombuffer(entries, dtype)

    def compute(self, codes: operators.Value) -> operators.Value:
        return operators.looked_up(codes, self._table)


def _stage(operator: type, scalings: tuple[QuantizationInfo | None, ...] = (), /, **options: Any) -> Stage:
    return Stage(operator, tuple(options.items()), scalings)


def _stages(symbol: Symbol) -> list[Stage]:
    """Those that compute the primitive, each from the one before. None for integers that ONNX wraps and they don't."""
    match symbol:
        case Binary(op=op) if op in _WRAPPING:
            return [_stage(getattr(operators, _WRAPPING[op]), policy="wrap")]
        case Binary(op=op) | Unary(op=op) if op in _PLAIN:
            return [_stage(getattr(operators, _PLAIN[op]))]
        case Binary(op=op) if op in formulas.PREDICATES:
            return [_stage(operators.Comparison, operation=op)]
        case CodedBinary(op=op, codes=codes):
            ties = {"ties_to_even": True} if op != "multiply" and codes.rounding == "nearest_even" else {}
            return [
                _stage(
                    getattr(operators, _WRAPPING[op]), codes.reads, policy="saturate", quantization=codes.writes, **ties
                )
            ]
        case Where():
            return [_stage(operators.Select)]
        case Quantize():
            return [_stage(operators.Quantization, quantization=symbol.scaling, dtype=symbol.dtype)]
        case Dequantize():
            return [_stage(operators.Dequantization, (symbol.scaling,))]
        case Lookup():
            return [_stage(_Lookup, entries=symbol.entries, dtype=symbol.dtype)]
        case Cast() if symbol.x.dtype.kind == "f" and symbol.dtype.kind in "iu":
            return [_stage(operators.unary_operator("trunc")), _stage(operators.Cast, dtype=symbol.dtype)]
        case Cast():
            return [_stage(operators.Cast, dtype=symbol.dtype, policy="wrap")]
        case Unary(op=op) if symbol.dtype.kind == "f":
            if op == "clamp" or op in ACTIVATIONS:
                return [_stage(operators.Activation, activation=activation_info(op, **symbol.parameters))]
            return [_stage(operators.unary_operator(op))]
    return []


@lru_cache(256)
def _has_kernel(stage: Stage, forms: tuple[tuple[tuple[int, ...], np.dtype], ...]) -> bool:
    try:
        stage.over([TensorInfo(*form) for form in forms])
    except Error:
        return False
    return True


class _Link:
    """A result that hasn't been computed yet, from views and other links. Calling it does so."""

    def __init__(self, emitter: Emitter, symbol: Symbol, stages: list[Stage], sources: list[_Link | View]) -> None:
        self._emitter, self.symbol, self.stages, self.sources = emitter, symbol, stages, sources
        links = [source for source in sources if isinstance(source, _Link)]
        self._earlier = [earlier for link in links for earlier in link.chain]

    @property
    def chain(self) -> list[_Link]:
        return [*self._earlier, self]

    def __call__(self) -> View:
        emitter, symbol = self._emitter, self.symbol
        leaves = list({id(x): x for link in self.chain for x in link.sources if isinstance(x, View)}.values())
        places: dict[Hashable, int] = {id(leaf): index for index, leaf in enumerate(leaves)}
        stages: list[Stage] = []
        for link in self.chain:
            sources = tuple(places[id(source)] for source in link.sources)
            for stage in link.stages:
                stages.append(stage._replace(places=sources))
                sources = (len(leaves) + len(stages) - 1,)
            (places[id(link)],) = sources
        whole = (leaf.broadcast_to(symbol.shape) for leaf in leaves)
        leader = max(whole, key=lambda view: (view.without_repeats.count, view.buffer.known is None))
        result, layer = emitter.allocate(symbol, leader.order), symbol.layer
        if layer and isinstance(symbol, Unary):
            layer = Layer(layer.name, _RECOGNISED.get(symbol.op, layer.op))
        leaves = [self._lying_like(result, leaf) for leaf in leaves]
        if len(stages) > 1:
            emitter.launch(Launch(layer, Fused, {"stages": tuple(stages)}, leaves, [result]))
        else:
            operator, options, scalings, sources = stages[0]
            emitter.launch(Launch(layer, operator, dict(options), [leaves[at] for at in sources], [result], scalings))
        return result

    def _lying_like(self, result: View, view: View) -> View:
        """A transposing copy is much faster than reading across the grain."""
        added, axis = len(result.shape) - len(view.shape), result.innermost
        padded = view.broadcast_to((1,) * added + view.shape).without_repeats
        if axis is None or is_one(padded.shape[axis]) or padded.innermost == axis or padded.count < _WORTH_TRANSPOSING:
            return view
        copy = self._emitter.contiguous(padded, self.symbol, result.order)
        return copy._replace(shape=copy.shape[added:], strides=copy.strides[added:]).broadcast_to(view.shape)


def _link(emitter: Emitter, symbol: Symbol) -> _Link | None:
    try:
        stages = _stages(symbol)
    except Error:  # A parameter that the kernels refuse, such as an infinite slope.
        return None
    if symbol.has_formula and any(x.dtype != FLOAT32 for x in (symbol, *symbol.inputs)) and stages:
        stages = stages if _has_kernel(stages[0], tuple((hints(x.shape), x.dtype) for x in symbol.inputs)) else []
    if not stages:
        return None
    sources: list[_Link | View] = []
    length = 1
    for source in symbol.inputs:
        link = emitter.views.get(source)
        is_open = isinstance(link, _Link) and source.uses == 1 and hints(source.shape) == hints(symbol.shape)
        if isinstance(link, _Link) and is_open and length + len(link.chain) <= _LONGEST_CHAIN:
            sources.append(link)
            length += len(link.chain)
        else:
            sources.append(emitter.view(source))
    return _Link(emitter, symbol, stages, sources)


RULES: dict[type[Symbol], Rule] = dict.fromkeys(
    [Unary, Binary, Where, Cast, Narrowed, Quantize, Dequantize, Lookup, CodedBinary], _link
)
