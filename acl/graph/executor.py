"""Runs a list of nodes, keeping their compiled segments and the latest bindings.

Most networks are one segment. Where a shape depends on elements (NonZero, a computed Reshape, a loop that can't be
repeated natively), the segment ends, and the sizes that then turn up are the inputs of the next.
"""

from __future__ import annotations

import time
import weakref
from collections import ChainMap
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from acl.core.records import NamedTuple
from acl.graph.backends.cpu import Executable
from acl.graph.backends.locking import planning
from acl.graph.backends.profiling import Profile, row
from acl.graph.caches import Cache
from acl.graph.devices import Device
from acl.graph.network.nodes import Node, Subgraph
from acl.graph.network.tracing import run_eager
from acl.graph.segments import Binding, Labels, Segment, Source, as_array, is_followed, sizes_of

MOST_SEGMENTS = 32  # For one stretch of nodes, under different guards.
MOST_BINDINGS = 32


class _Variant(NamedTuple):
    """A segment, the inputs that it is for, and what follows it."""

    kind: Hashable
    segment: Segment
    eager: _Eager | None
    rest: Executor | None


class Executor:
    """It takes and gives lists of values: arrays, caches, and for sequences lists of constants."""

    def __init__(self, source: Source, device: Device, rests: Any = None) -> None:
        self.source, self._device = source, device
        self._pinned = [index for index, name in enumerate(source.names) if name in source.pinned]
        self._variants: list[_Variant] = []
        self._idle: _Variant | None = None  # One that computes nothing, whatever the sizes, and so needs no binding.
        self._bindings: dict[Hashable, tuple[_Variant, Binding, float]] = {}
        # What follows a segment is shared by its variants, or a new size early on would have it all traced again.
        self._rests: weakref.WeakValueDictionary[object, Executor] = (
            weakref.WeakValueDictionary() if rests is None else rests
        )

    def run(self, values: list[Any], labels: Labels, profile: Profile | None = None) -> list[Any]:
        executor, device = self, self._device
        while True:
            if executor._idle:
                _, segment, eager, rest = executor._idle
                values = segment.arranged(values + segment.fixed)
            else:
                (_, segment, eager, rest), binding, seconds = executor.prepare(values, labels)
                if profile is not None:
                    profile.tracing_seconds += segment.tracing_seconds
                    profile.binding_seconds += seconds
                values = segment.run(binding, values, device, profile)
            if rest is None:
                return values
            executor, labels = rest, segment.labels
            if eager:
                values = eager.run(values) if profile is None else eager.profile(values, profile)

    def prepare(self, values: list[Any], labels: Labels) -> tuple[_Variant, Binding, float]:
        """The first segment for values like these, its binding, and how long that took to make."""
        forms: list[object] = [None if type(x) is list else (x.shape, x.dtype, type(x) is Cache) for x in values]
        if self._pinned:
            for index in self._pinned:
                values[index] = as_array(values[index])
                forms.append(values[index].tobytes())
        key = tuple(forms)
        found = self._bindings.get(key)
        if found is None:
            found = self._bind(values, labels)
            for oldest in list(self._bindings)[: 1 - MOST_BINDINGS]:  # A copy, since other threads may be adding.
                self._bindings.pop(oldest, None)
            self._bindings[key] = found
        return found

    def whole_program(self, values: list[Any], labels: Labels) -> Executable | None:
        """What runs for values like these, if it is all in one piece and gives each result a new array, in order."""
        (_, segment, _, rest), binding, _ = self.prepare(values, labels)
        start = len(values) + len(segment.fixed)
        is_in_order = segment.places == list(range(start, start + len(segment.places)))
        return binding.executable if rest is None and is_in_order and not binding.growths else None

    def _bind(self, values: list[Any], labels: Labels) -> tuple[_Variant, Binding, float]:
        start, pinned = time.perf_counter(), [values[index] for index in self._pinned]
        kind = (
            *[None if type(x) is list else (len(x.shape), x.dtype, type(x) is Cache) for x in values],
            *[x.shape if is_followed(x) else x.tobytes() for x in pinned],
        )
        sizes, tried = sizes_of(self.source, values), self._variants
        if found := _first_that_binds(tried, kind, sizes):
            if found[0] is not tried[0]:
                self._variants = [found[0], *(variant for variant in self._variants if variant is not found[0])]
            return *found, time.perf_counter() - start
        with planning(), np.errstate(all="ignore"):
            # Another thread may have traced it while this one waited.
            if self._variants is not tried and (found := _first_that_binds(self._variants, kind, sizes)):
                return *found, time.perf_counter() - start
            segment = Segment(self.source, values, labels, self._device)
            variant, binding = _Variant(kind, segment, *self._after(segment)), segment.first
            segment.first = None
            self._variants = [variant, *self._variants[: MOST_SEGMENTS - 1]]
            if segment.is_idle:
                self._idle = variant
        assert binding is not None
        return variant, binding, time.perf_counter() - start - segment.tracing_seconds

    def _after(self, segment: Segment) -> tuple[_Eager | None, Executor | None]:
        if segment.handover is None:
            return None, None
        stop, names, statics, pinned, halves, reads = segment.handover
        segment.handover = None  # A network of many segments would hold its nodes once for each.
        source, eager = self.source, None
        earlier = source.known.maps if isinstance(source.known, ChainMap) else [{}, source.known]
        statics = {**earlier[0], **statics}
        if stop.eager:
            eager = _Eager(stop.eager, names, reads, ChainMap(statics, *earlier[1:]), self._device)
            names = eager.names
        statics = {name: symbol for name, symbol in statics.items() if name in reads}
        known, pinned = ChainMap(statics, *earlier[1:]), pinned.intersection(names)
        nodes = _position(stop.nodes)
        key = (
            nodes,
            names,
            pinned,
            halves,
            *((name, symbol.key() if symbol else ()) for name, symbol in statics.items()),
        )
        if (rest := self._rests.get(key)) is None:
            following = source._replace(nodes=stop.nodes, known=known, names=names, pinned=pinned, halves=halves)
            rest = self._rests[key] = Executor(following, self._device, self._rests)
        return eager, rest


def _position(nodes: Sequence[Node]) -> object:
    """What tells these remaining nodes from any others of the network. The ends of two branches may look alike."""
    count = next((index for index, node in enumerate(nodes) if node.op != "Identity"), len(nodes))
    return len(nodes), *((node.inputs, node.outputs) for node in nodes[: count + 1])


def _first_that_binds(
    variants: Sequence[_Variant], kind: Hashable, sizes: list[int]
) -> tuple[_Variant, Binding] | None:
    for variant in variants:
        if variant.kind == kind and (binding := variant.segment.template.bind(*sizes)) is not None:
            return variant, binding
    return None


class _Body:
    """A subgraph as a function of arrays. `captured` has the values of the outer names that it reads."""

    def __init__(self, subgraph: Subgraph, executor: Executor, captured: list[Any]) -> None:
        self.subgraph, self._executor, self._captured = subgraph, executor, captured

    def __call__(self, *inputs: Any) -> list[Any]:
        if len(inputs) != len(self.subgraph.inputs):
            raise ValueError(f"its body takes {len(self.subgraph.inputs)} inputs, got {len(inputs)}")
        return self._executor.run([*inputs, *self._captured], {})


class _Eager:
    """A node that runs on arrays, between two segments. It gets the values of `given`, and leaves those of `names`."""

    def __init__(
        self, node: Node, given: Sequence[str], kept: set[str], known: Mapping[str, Any], device: Device
    ) -> None:
        self._node, self._known = node, known
        places = {name: index for index, name in enumerate(given)}
        self._inputs = [places.get(name, name) for name in node.inputs]
        captures = [name for name in node.captures if name in places]
        self._captures = [places[name] for name in captures]
        self._bodies: dict[str, Any] = {
            key: Executor(Source(body.nodes, known, (*body.inputs, *captures), body.outputs), device)
            for key, body in node.attributes.items()
            if isinstance(body, Subgraph)
        }
        made = [(index, name) for index, name in enumerate((*given, *node.outputs)) if name and name in kept]
        self._kept, self.names = [index for index, _ in made], tuple(name for _, name in made)
        self._fewest_values = max(self._kept, default=-1) + 1

    def run(self, values: list[Any]) -> list[Any]:
        node, bodies = self._node, self._bodies
        inputs = [values[at] if type(at) is int else self._constant(at) for at in self._inputs]
        if Cache in map(type, inputs):
            inputs = list(map(as_array, inputs))
        if bodies:
            captured = [as_array(values[at]) for at in self._captures]
            bodies = {key: _Body(node.attributes[key], executor, captured) for key, executor in bodies.items()}
        values += run_eager(node, inputs, bodies)
        if len(values) < self._fewest_values:
            raise node.error(f"it has fewer than {len(node.outputs)} outputs")
        return [values[at] for at in self._kept]

    def profile(self, values: list[Any], profile: Profile) -> list[Any]:
        start = time.perf_counter()
        results = self.run(values)
        profile.append(row(self._node.layer, "subgraph" if self._bodies else "numpy", time.perf_counter() - start))
        return results

    def _constant(self, name: Any) -> Any:
        """Nothing for an absent input, and an empty sequence as itself."""
        known = self._known[name] if name else None
        return known.value() if known else known
