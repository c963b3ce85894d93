"""Collects the steps of a schedule, and decides where each result lies.

Layout follows from one rule: a kernel that needs an order (channels last, for convolution) writes its result so, and
every other keeps its input's. So a network is transposed once on the way in and once on the way out, at most. A back
end copies whatever operand a kernel still refuses.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from acl.core.quantization import QuantizationInfo
from acl.core.sizes import identity, late, round_up
from acl.graph.ir.decoding import WriteRows
from acl.graph.ir.primitives import Concat, Dequantize, Softmax, ThroughNumpy
from acl.graph.ir.shapes import Shape, identities, inverse, is_empty, is_fixed, replace
from acl.graph.ir.symbols import MOST_FOLDED, Cast, Constant, Input, Symbol, Transpose, Unary, constant
from acl.graph.schedule import memory
from acl.graph.schedule.copying import Copy
from acl.graph.schedule.steps import Bounds, Growth, InNumpy, Launch, Operand, Schedule, Step
from acl.graph.schedule.views import Buffer, View

# A rule adds a primitive's steps and returns its view, or something that does so when called, or None to decline.
Rule = Callable[["Emitter", Any], Any]

_SMALLEST_CACHE = 128


class Emitter:
    def __init__(
        self, rules: Mapping[type[Symbol], Rule | None], order: Sequence[Symbol], outputs: Sequence[Symbol]
    ) -> None:
        self.rules = rules
        self.steps: list[Step] = []
        self.checks: list[Bounds] = []
        # A symbol has a view or, while it may yet be fused into its user, something that makes one when called.
        self.views: dict[Symbol, Any] = {}
        self.results: dict[Symbol, Sequence[View]] = {}  # Of the primitives that have several.
        self.users = {source: symbol for symbol in reversed(order) for source in symbol.inputs}  # The first of each.
        self.outputs = set(outputs)
        self._order = order
        self._homes = _places_in_concatenations(order)
        self._reserved: dict[Symbol, View] = {}
        self._checked: set[Hashable] = set()
        self._copies: dict[Hashable, View] = {}

    def take_inputs(self, inputs: Sequence[Symbol]) -> list[Growth]:
        """Give each its slot. A cache that the run lengthens lies at the start of what it becomes."""
        slots = {symbol: slot for slot, symbol in enumerate(inputs, 1)}
        growths, capacities = [], dict[Hashable, int]()
        for whole in self._order:
            if not isinstance(whole, Concat | WriteRows):
                continue
            cache, axis = whole.inputs[0], whole.along if isinstance(whole, Concat) else whole.ndim - 2
            is_first_part = isinstance(whole, Concat) or cache is whole.cache
            if isinstance(cache, Input) and cache.is_cache and is_first_part and cache not in self.views:
                if (length := identity(whole.shape[axis])) not in capacities:
                    capacities[length] = late(_capacity, whole.shape[axis])
                room = View.new(replace(whole.shape, axis, capacities[length]), whole.dtype, slot=slots[cache])
                self.views[cache] = room.slice(axis, 0, cache.shape[axis])
                self._reserved[whole] = room.slice(axis, 0, whole.shape[axis])
                growths.append(Growth(slots[cache] - 1, whole, room.shape))
        for symbol, slot in slots.items():
            if symbol not in self.views:
                self.views[symbol] = View.new(symbol.shape, symbol.dtype, slot=slot)
        return growths

    def lower(self, order: Sequence[Symbol]) -> None:
        """A primitive with a NumPy form falls back on it for empty inputs, and for types that its rule declines."""
        for symbol in order:
            if isinstance(symbol, Input):
                continue
            if symbol.is_empty:
                self.views[symbol] = View.new(symbol.shape, symbol.dtype)
                continue
            reads_nothing = any(source.is_empty for source in symbol.inputs)
            rule = None if reads_nothing and symbol.has_formula and not symbol.moves else self.rules[type(symbol)]
            self.views[symbol] = (rule and rule(self, symbol)) or self.through_numpy(symbol)

    def finish(self) -> Schedule:
        buffers = [[view.buffer for view in step.views()] for step in self.steps]
        arena_bytes = memory.place([*buffers, [check.indices.buffer for check in self.checks]])
        self.views.clear()  # Those that were never made refer to the emitter, and would keep it all from being freed.
        return Schedule(self.steps, self.checks, arena_bytes)

    def view(self, symbol: Symbol) -> View:
        view = self.views.get(symbol)
        if not isinstance(view, View):
            view = self.views[symbol] = view() if view else _view_of_constant(symbol)
        return view

    def optional(self, symbol: Symbol | None) -> View | None:
        return None if symbol is None else self.view(symbol)

    def operand(self, symbol: Symbol | None) -> Operand:
        """A constant stays itself, so that it can be packed, unless that would blow up what was broadcast."""
        is_vast = isinstance(symbol, Constant) and 0 in symbol.array.strides and symbol.size > MOST_FOLDED
        return symbol if symbol is None or (symbol.is_static and not is_vast) else self.view(symbol)

    def is_final(self, symbol: Symbol) -> bool:
        """Whether only steps that keep its order lie between it and an output, which is contiguous."""
        while isinstance(user := self.users.get(symbol), Dequantize | Cast | Unary | Softmax):
            symbol = user
        return user is None

    def allocate(self, symbol: Symbol, order: Shape | None = None) -> View:
        """A place for a result: its part of a concatenation, which then needs no copy, or a buffer of its own."""
        if symbol not in self._reserved:
            order = order or tuple(range(symbol.ndim))
            if home := self._homes.get(symbol):
                whole, axes, start = home
                joined = self.allocate(whole, None if whole in self.outputs else tuple(map(axes.index, order)))
                view = joined.slice(whole.along, start, symbol.shape[axes[whole.along]]).transpose(inverse(axes))
            else:
                view = View.new(symbol.shape, symbol.dtype, order)
            self._reserved[symbol] = view
        return self._reserved[symbol]

    def copy(self, source: View, target: View, symbol: Symbol) -> View:
        if not is_empty(target.shape) and (source.buffer is not target.buffer or source.key != target.key):
            self.steps.append(Launch(symbol.layer, Copy, {}, [source.broadcast_to(target.shape)], [target]))
        return target

    def contiguous(self, view: View, symbol: Symbol, order: Shape | None = None) -> View:
        """The tensor without gaps, and with its axes lying in that order. Its users share one copy."""
        if order:
            return self.contiguous(view.transpose(order), symbol).transpose(inverse(order))
        if view.is_contiguous:
            return view
        key, known = view.key, view.buffer.known
        if key not in self._copies:
            is_settled = is_fixed((view.offset, *view.shape, *view.strides))
            if known and known.is_static and is_settled and view.count <= MOST_FOLDED:
                array = np.ndarray(
                    view.shape, view.dtype, np.ascontiguousarray(known.value()), view.offset, view.strides
                )
                self._copies[key] = View.known(constant(array.copy()))
            else:
                self._copies[key] = self.copy(view, View.new(view.shape, view.dtype), symbol)
        return self._copies[key]

    def rows(self, view: View, symbol: Symbol) -> View:
        """The tensor, dense along its last axis."""
        return view if view.has_dense_rows else self.contiguous(view, symbol)

    def through_numpy(self, symbol: Symbol) -> View:
        assert symbol.has_formula
        function, options = (
            (symbol.function, symbol.options) if isinstance(symbol, ThroughNumpy) else (symbol.formula, {})
        )
        sources, result = list(map(self.view, symbol.inputs)), self.allocate(symbol)
        self.steps.append(InNumpy(symbol.layer, function, options, sources, result))
        return result

    def run(
        self,
        symbol: Symbol,
        operator: type,
        inputs: Sequence[Operand],
        order: Shape | None = None,
        scalings: Sequence[QuantizationInfo | None] = (),
        /,
        **options: Any,
    ) -> View:
        """Compute a symbol with an operator that sees its axes in `order`, as it does those of the `inputs`."""
        result = self.allocate(symbol, order)
        seen = result.transpose(order) if order else result
        self.launch(Launch(symbol.layer, operator, options, inputs, [seen], scalings))
        return result

    def launch(self, step: Launch) -> None:
        result = step.outputs[0]
        if getattr(step.operator, "in_place", False) and result.is_whole:
            result.buffer.may_replace = _lying_as(result, [x for x in step.inputs if isinstance(x, View)])
        self.steps.append(step)

    def check(self, symbol: Symbol, indices: View, lowest: int, highest: int) -> None:
        indices = indices.without_repeats
        if (key := (indices.key, identities((lowest, highest)))) not in self._checked:
            self._checked.add(key)
            self.checks.append(Bounds(symbol.layer, indices, lowest, highest))

    def deliver(self, symbol: Symbol, slot: int) -> View:
        """Put an output in its slot: by having its kernel write there if it is a whole contiguous buffer."""
        view = self.view(symbol)
        if view.buffer.is_in_arena and view.is_contiguous and view.is_whole:
            view.buffer.slot = slot
            return view
        return self.copy(view, View.new(view.shape, view.dtype, slot=slot), symbol)


def _capacity(length: int) -> int:
    """A cache grows by about a quarter at a time."""
    return round_up(length, max(_SMALLEST_CACHE, 1 << length.bit_length() >> 3))


def _view_of_constant(symbol: Symbol) -> View:
    """Axes that were broadcast take no memory."""
    if isinstance(symbol, Constant) and 0 in symbol.array.strides and not symbol.is_empty:
        once = symbol.array[tuple(slice(None if stride else 1) for stride in symbol.array.strides)]
        return View.known(constant(once)).broadcast_to(symbol.shape)
    return View.known(symbol)


def _lying_as(result: View, views: Sequence[View]) -> list[Buffer]:
    """The buffers that are read only where the result has the same element."""
    views = [view for view in views if view.buffer.is_in_arena]
    others = {view.buffer for view in views if not (view.lies_as(result) and view.is_whole)}
    return [view.buffer for view in views if view.buffer not in others]


def _places_in_concatenations(order: Sequence[Symbol]) -> dict[Symbol, tuple[Concat, Shape, int]]:
    """For the parts of concatenations: the whole, the transposition on the way there, and where the part starts."""
    homes: dict[Symbol, tuple[Concat, Shape, int]] = {}
    for whole in order:
        if not isinstance(whole, Concat):
            continue
        start = 0
        for part in whole.parts:
            source, axes = (part.x, part.axes) if isinstance(part, Transpose) else (part, tuple(range(part.ndim)))
            # In a chain of concatenations each would lie in the next, and the longest would live from the first step.
            if not isinstance(source, Concat):
                homes.setdefault(source, (whole, axes, start))
            start += part.shape[whole.along]
    return homes
