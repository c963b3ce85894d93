"""Compiling as much of a network as its inputs' shapes allow: trace, rewrite, schedule, and bind to a device.

Sizes that vary are traced, so the result serves every size that passes its guards.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from acl._kernels.scheduler.relay import is_followed
from acl._kernels.scheduler.values import Cache, Items
from acl.core.records import NamedTuple
from acl.core.sizes import Template, Trace, hint, identity, settle
from acl.graph import passes
from acl.graph.backends import cpu
from acl.graph.devices import Device
from acl.graph.ir.errors import TooLarge
from acl.graph.ir.shapes import Shape, extents
from acl.graph.ir.symbols import Input, Narrowed, Sizes, Symbol, constant, from_items, narrowed
from acl.graph.network.definitions import DEFINITIONS
from acl.graph.network.nodes import Node, Remaining
from acl.graph.network.tracing import Stop, UnknownSequence, listed, trace
from acl.graph.schedule import schedule

FIXED = "fixed"  # The label of a size that isn't expected to vary.

# For each value, what is known of its extents and then of its pinned numbers. Equal labels suggest equal sizes.
Labels = Mapping[str, Sequence[Hashable]]


class Source(NamedTuple):
    """Nodes to compile. A run gives the values of `names`, and has the elements of those that are `pinned` traced.

    The `halves` are float16 tensors that arrive in float32. The first `private` outputs must each be a new array.
    """

    nodes: Sequence[Node] | Remaining
    known: Mapping[str, Symbol]
    names: tuple[str, ...]
    outputs: tuple[str, ...]
    private: int = 0
    pinned: frozenset[str] = frozenset()
    halves: frozenset[str] = frozenset()


class Binding(NamedTuple):
    """A segment at one set of sizes. A growth is which of the segment's inputs grows, and to which of the `forms`."""

    executable: cpu.Executable
    growths: Sequence[tuple[int, int]]
    forms: Sequence[tuple[Shape, Shape]]  # A shape and the room for it. A decoder's many caches share a few.


class Handover(NamedTuple):
    """What a segment that stopped early leaves to the next: the `names` that it gives, and the constants so far."""

    stop: Stop
    names: tuple[str, ...]
    statics: dict[str, Any]
    pinned: frozenset[str]
    halves: frozenset[str]
    is_read_later: Callable[[str], bool]  # By the nodes after any eager one, or as an output.


class _Variables:
    """Makes a trace's inputs. Two that are likely to stay equal become one, under a guard, which saves plans."""

    def __init__(self) -> None:
        self.trace = Trace()
        self._first: dict[Hashable, tuple[str, int]] = {}

    def add(self, owner: str, value: int, label: Hashable, likeness: Hashable = None) -> int:
        size = self.trace.input(value)
        if label == FIXED:
            return settle(size)
        for key in filter(None, (label, likeness)):
            other, first = self._first.setdefault((key, value), (owner, size))
            # One tensor's axes may be equal by chance, as a square picture's are, whatever the file calls them.
            if (other != owner or not isinstance(key, str)) and first is not size and size == first:
                return first
        return size


class Segment:
    """`places` locate a run's results, among the given values, `fixed`, the new arrays and the grown caches."""

    def __init__(self, source: Source, values: Sequence[Any], labels: Labels, device: Device) -> None:
        start, variables = time.perf_counter(), _Variables()
        given = _symbols(source, values, labels, variables)
        symbols = {name: narrowed(x) if name in source.halves else x for name, x in given.items()}
        stop = trace(source.nodes, symbols, source.known)
        self.handover: Handover | None = None
        self.labels: Labels = {}  # For the next segment.
        if stop is None:
            live = [listed(symbols[name]) if name in symbols else source.known[name] for name in source.outputs]
            private = [index < source.private for index in range(len(live))]
        else:
            self.handover, live = _hand_over(stop, symbols, source)
            private = [False] * len(live)
            self.labels = {name: _labels_of(symbols[name]) for name in self.handover.names}
        plan = self._arrange(list(given.values()), live, private, device)
        self.is_idle = not (self.has_work or source.pinned) and _waits_at_once(source.nodes, stop)
        self.tracing_seconds = time.perf_counter() - start
        try:
            binding = Binding(device.build(plan), *_shared_forms(plan.growths))
        except OverflowError as cause:
            raise TooLarge(f"the model's tensors don't fit in memory: {cause}") from cause
        self.is_one_program = isinstance(binding.executable, cpu.Executable) and binding.executable.is_one_program
        self.first: Binding | None = hint(binding)
        self.template: Template = variables.trace.template(binding)

    def _arrange(self, given: list[Any], live: list[Any], private: list[bool], device: Device) -> Any:
        """Schedule what must be computed, and note where every result will be."""
        tensors = [
            x for value in live for x in (value if isinstance(value, list) else [value]) if isinstance(x, Symbol)
        ]
        optimized = dict(zip(tensors, passes.optimize(tensors, device.passes), strict=True))
        self.inputs = [index for index, x in enumerate(given) if isinstance(x, Input)]
        positions = {id(x): index for index, x in enumerate(given) if not (isinstance(x, Symbol) and x.is_static)}
        self.fixed: list[np.ndarray] = []
        computed: list[Symbol] = []
        shared: list[bool] = []
        found: dict[Symbol, tuple[str, int]] = {}

        def locate(value: Any, is_private: bool) -> Any:
            value = optimized.get(value, value)
            if id(value) in positions and not (is_private and isinstance(value, Symbol)):
                return "given", positions[id(value)]
            if value.is_static and not is_private:
                self.fixed.append(value.value())
                return "fixed", len(self.fixed) - 1
            if is_private or value not in found:
                computed.append(value)
                shared.append(not is_private)
                place = "computed", len(computed) - 1
                return place if is_private else found.setdefault(value, place)
            return found[value]

        located = [
            [locate(item, False) for item in value] if isinstance(value, list) else locate(value, is_private)
            for value, is_private in zip(live, private, strict=True)
        ]
        plan = schedule([given[index] for index in self.inputs], computed, shared)
        arrays = len(given) + len(self.fixed)
        caches = arrays + sum(not isinstance(result, int) for result in plan.results)
        counter = iter(range(arrays, caches))
        results = [caches + result if isinstance(result, int) else next(counter) for result in plan.results]

        def numbered(place: Any) -> Any:
            where, index = place
            return index if where == "given" else len(given) + index if where == "fixed" else results[index]

        self.places = [list(map(numbered, each)) if isinstance(each, list) else numbered(each) for each in located]
        self.has_work = bool(computed)
        return plan


def _shared_forms(growths: Sequence[Any]) -> tuple[list[tuple[int, int]], list[tuple[Shape, Shape]]]:
    every = [(index, (whole.shape, room)) for index, whole, room in growths]
    forms = {identity(form): form for _, form in every}
    return [(index, list(forms).index(identity(form))) for index, form in every], list(forms.values())


def _symbols(source: Source, values: Sequence[Any], labels: Labels, variables: _Variables) -> dict[str, Any]:
    """The trace's inputs are the extents of all the values, and then the numbers of those that are followed."""
    symbols: dict[str, Any] = {}
    for name, value in zip(source.names, values, strict=True):
        if type(value) is Items:
            symbols[name] = UnknownSequence()
            continue
        own = labels.get(name) or ()
        sizes = [
            variables.add(name, size, FIXED if name in source.pinned else _label(own, axis), (axis, value.shape))
            for axis, size in enumerate(value.shape)
        ]
        symbols[name] = Input(extents(sizes), value.dtype, type(value) is Cache)
    for name, value in zip(source.names, values, strict=True):
        if name in source.pinned and is_followed(value):
            own, numbers = labels.get(name) or (), enumerate(value.ravel().tolist(), value.ndim)
            items = [variables.add(name, number, _label(own, place)) for place, number in numbers]
            symbols[name] = from_items(items, value.shape, value.dtype)
        elif name in source.pinned:
            symbols[name] = constant(value.copy())
    return symbols


def _label(labels: Sequence[Hashable], place: int) -> Hashable:
    return labels[place] if place < len(labels) else None


def _hand_over(stop: Stop, symbols: dict[str, Any], source: Source) -> tuple[Handover, list[Any]]:
    """What follows a segment, and the run-time values that it needs."""
    eager_reads = stop.eager.reads if stop.eager else ()
    outputs = set(source.outputs)

    def is_read_later(name: str) -> bool:
        return name in outputs or stop.nodes.reads(name)

    live = {name: listed(x) for name, x in symbols.items() if is_read_later(name) or name in eager_reads}
    statics = {name: x for name, x in live.items() if (isinstance(x, Symbol) and x.is_static) or x == []}
    live = {name: x for name, x in live.items() if name not in statics}
    halves = frozenset(name for name, x in live.items() if isinstance(x, Narrowed) and name not in eager_reads)
    pinned = frozenset([*stop.pinned, *(name for name, x in live.items() if isinstance(x, Sizes))])
    handover = Handover(stop, tuple(live), statics, pinned, halves, is_read_later)
    return handover, [x.x if name in halves else x for name, x in live.items()]


def _labels_of(value: Any) -> list[Hashable]:
    numbers = value.numbers if isinstance(value, Sizes) and value.dtype.kind == "i" else ()
    keys = map(identity, (*value.shape, *numbers) if isinstance(value, Symbol) else ())
    return [FIXED if type(key) is int else key for key in keys]


def _waits_at_once(nodes: Iterable[Node], stop: Stop | None) -> bool:
    """Whether the trace passed only nodes that look at no size, and would stop where it did for any."""
    waits_anyway = stop is None or (stop.eager is not None and DEFINITIONS[stop.eager.op].attempt is None)
    passed = itertools.takewhile(lambda node: stop is None or node is not stop.eager, nodes)
    return waits_anyway and all(node.op == "Identity" for node in passed)
