"""Collects the steps of a plan, and decides where each result lies.

Layout follows from one rule: a kernel that needs an order (channels last, for convolution) writes its result so, every
other keeps its input's, and a tensor is copied only when a kernel refuses its strides. So a network is transposed once
on the way in and once on the way out, at most.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from acl.core.quantization import QuantizationInfo
from acl.core.tensor import TensorInfo
from acl.graph.lowering.packing import packed_weights
from acl.graph.lowering.views import ARENA, Buffer, View, inverse
from acl.graph.symbols import Shape, Symbol
from acl.operators.base import Operator, PackedOnEveryRun
from acl.operators.movement import copy_plan
from acl.runtime.kernels import Program, Slot

Operand = Symbol | View | None


class Step(NamedTuple):
    work: Any  # A `Program`, or a Python function of arrays.
    views: Sequence[View | None]
    symbol: Symbol


class Emitter:
    def __init__(self, inputs: Sequence[Symbol], order: Sequence[Symbol]) -> None:
        self.steps: list[Step] = []
        self.checks: list[Step] = []  # Of indices, after the run: the kernels that use them stay within bounds.
        # A symbol has a view or, while it may yet be fused into its user, something that makes one when called.
        self.views: dict[Symbol, Any] = {x: View.new(x.shape, x.dtype, slot=slot) for slot, x in enumerate(inputs, 1)}
        self.own_bytes = 0  # Of the constants that other plans don't share, such as masks.
        self.second_results: dict[Symbol, View] = {}
        self.users = {source: symbol for symbol in reversed(order) for source in symbol.inputs}  # The first of each.
        self._homes = _places_in_concatenations(order)
        self._reserved: dict[Symbol, View] = {}
        self._copies: dict[View, View] = {}
        # Layers that are alike, as a transformer's are, share an operator and its programs.
        self.operator: Callable[..., Any] = cache(lambda kind, /, *inputs, **options: kind(*inputs, **options))
        self._program, self._copy_plan = cache(lambda operator, strides: operator.program(strides)), cache(copy_plan)

    def view(self, source: Symbol | View) -> View:
        if isinstance(source, View):
            return source
        view = self.views.get(source)
        if not isinstance(view, View):
            view = self.views[source] = view() if view else View.of(source.value())
            self.own_bytes += view.buffer.size if source.is_static and source.op != "weights" else 0
        return view

    def is_final(self, symbol: Symbol) -> bool:
        """Whether only steps that keep its order lie between it and an output, which is contiguous."""
        while (user := self.users.get(symbol)) and user.op in ("dequantize", "cast", "logistic", "softmax"):
            symbol = user
        return user is None

    def allocate(self, symbol: Symbol, order: Shape | None = None) -> View:
        """A place for a result: its part of a concatenation, which then needs no copy, or a buffer of its own."""
        if symbol not in self._reserved:
            order = order or tuple(range(symbol.ndim))
            if home := self._homes.get(symbol):
                whole, axes, start = home
                axis = whole.options["axis"]
                joined = self.allocate(whole, tuple(map(axes.index, order)))
                view = joined.slice(axis, range(start, start + symbol.shape[axes[axis]])).transpose(inverse(axes))
            else:
                view = View.new(symbol.shape, symbol.dtype, order)
            self._reserved[symbol] = view
        return self._reserved[symbol]

    def copy(self, source: View, target: View, symbol: Symbol) -> View:
        if source != target and 0 not in target.shape:
            source = source.broadcast_to(target.shape)
            plan = self._copy_plan(target.shape, target.dtype.itemsize, source.strides, target.strides)
            self.steps.append(Step(Program([(plan, [Slot(0), Slot(1)])]), [source, target], symbol))
        return target

    def contiguous(self, view: View, symbol: Symbol, order: Shape | None = None) -> View:
        """The tensor without gaps, and with its axes lying in that order. Its users share one copy."""
        if order:
            return self.contiguous(view.transpose(order), symbol).transpose(inverse(order))
        if view.is_contiguous:
            return view
        if view not in self._copies and view.buffer.array is not None:
            self._copies[view] = View.dense(view.array(()))
            self.own_bytes += self._copies[view].buffer.size
        elif view not in self._copies:
            self._copies[view] = self.copy(view, View.new(view.shape, view.dtype), symbol)
        return self._copies[view]

    def through_numpy(self, symbol: Symbol) -> View:
        formula, sources = symbol.formula, [self.view(source) for source in symbol.inputs]
        assert formula is not None
        result = self.allocate(symbol)
        self.steps.append(Step(partial(_evaluate, formula), [result, *sources], symbol))
        return result

    def run(self, symbol: Symbol, operator: Operator, operands: Sequence[Operand], order: Shape | None = None) -> View:
        """Compute a symbol with an operator that sees its axes in `order`, as it does those of `operands`."""
        order = order or tuple(range(symbol.ndim))
        result = self.allocate(symbol, order).transpose(order)
        if not (result.is_contiguous or operator.accepts(len(operands), result.tidy_strides)):
            result = View.new(result.shape, result.dtype)
        self.launch(symbol, operator, operands, [result])
        return result.transpose(inverse(order))

    def launch(self, symbol: Symbol, operator: Operator, operands: Sequence[Operand], results: Sequence[View]) -> None:
        """Add an operator's step, with its weights packed and a copy of each input whose strides it refuses."""
        if operator.packing:
            weights = [operands[index] for index in operator.weights]
            if all(x is None or (isinstance(x, Symbol) and x.is_static) for x in weights):
                packed = packed_weights(operator.packing, weights, self._program)  # type: ignore[arg-type]
                operands = operator.with_packed(operands, list(map(View.dense, packed)))
            else:
                operator = self.operator(PackedOnEveryRun, operator, operator.packing)
        views = [self.view(operand) if operand else None for operand in operands]
        for index, view in enumerate(views):
            if view and not view.is_contiguous and not operator.accepts(index, view.tidy_strides):
                views[index] = self.contiguous(view, symbol)
        if operator.in_place and results[0].is_whole:
            results[0].buffer.may_replace = _lying_as(results[0], list(filter(None, views)))
        views += results
        strides = tuple(view.tidy_strides if view else () for view in views)
        self.steps.append(Step(self._program(operator, strides), views, symbol))

    def deliver(self, symbol: Symbol, slot: int) -> None:
        """Put an output in its slot: by having its kernel write there if it is a whole contiguous buffer."""
        view = self.view(symbol)
        buffer = view.buffer
        if buffer.slot == ARENA and buffer.array is None and view.is_contiguous and view.is_whole:
            buffer.slot = slot
        else:
            self.copy(view, View.new(view.shape, view.dtype, slot=slot), symbol)


def _lying_as(result: View, views: Sequence[View]) -> list[Buffer]:
    """The buffers that are read only where the result has the same element."""
    form = result.shape, result.strides, result.offset, result.buffer.size
    others = {x.buffer for x in views if not x.is_whole or (x.shape, x.strides, x.offset, x.buffer.size) != form}
    return [x.buffer for x in views if x.buffer not in others]


def _evaluate(formula: Callable[..., Any], result: np.ndarray, *arrays: np.ndarray) -> None:
    np.copyto(result, formula(*arrays), "unsafe")


def info(tensor: Any, scaling: QuantizationInfo | None = None) -> Any:
    """The `TensorInfo` of a symbol or view, if there is one."""
    return tensor and _tensor_info(tensor.shape, tensor.dtype, scaling)


_tensor_info = lru_cache(256)(TensorInfo)


def _places_in_concatenations(order: Sequence[Symbol]) -> dict[Symbol, tuple[Symbol, Shape, int]]:
    """For the parts of concatenations: the whole, the transposition on the way there, and where the part starts."""
    homes: dict[Symbol, tuple[Symbol, Shape, int]] = {}
    for whole in order:
        start = 0
        for part in whole.inputs if whole.op == "concat" else ():
            source, axes = (
                (part.inputs[0], part.options["axes"]) if part.op == "transpose" else (part, range(part.ndim))
            )
            if source.op != "concat":  # Those of a growing chain are copied, or the first would lie in the last.
                homes.setdefault(source, (whole, tuple(axes), start))
            start += part.shape[whole.options["axis"]]
    return homes
