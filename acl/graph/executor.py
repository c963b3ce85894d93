"""Runs a list of nodes, planning it once for each set of input shapes.

Most networks are one segment. Where a shape depends on elements (NonZero, a computed Reshape, a loop), the segment
ends, and what is left is planned for the shapes and values that then turn up.
"""

from __future__ import annotations

import threading
import time
from collections import ChainMap, OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from acl.graph import lowering, passes
from acl.graph.lowering import LayerProfile
from acl.graph.network.definitions import DEFINITIONS
from acl.graph.network.nodes import Node, Subgraph
from acl.graph.network.tracing import Stop, blaming, trace
from acl.graph.symbols import Symbol, constant, placeholder

MAX_PLANS = 128
MAX_PLAN_BYTES = 128 << 20  # Of their own constants; but the last few plans are always kept.
_FEWEST_PLANS = 8

Values = dict[str, Any]  # Arrays, and lists of arrays for sequences.


def _each(function: Callable[[Any], Any], value: Any) -> Any:
    return [function(item) for item in value] if isinstance(value, list) else function(value)


def _flatten(values: Values) -> list[Any]:
    return [item for value in values.values() for item in (value if isinstance(value, list) else [value])]


def _signature(value: Any) -> Hashable:
    return tuple(map(_signature, value)) if isinstance(value, list) else (value.shape, value.dtype)


class Shared:
    """What an executor shares with those of its loop bodies."""

    def __init__(self) -> None:
        self.planning = threading.RLock()
        self.arenas = lowering.Arenas()


class _Rest:
    """The nodes that are still to run, and what was worked out before them."""

    def __init__(self, nodes: Sequence[Node], known: Mapping[str, Symbol], pinned: tuple[str, ...] = ()) -> None:
        self.nodes, self.known, self.pinned = nodes, known, pinned


class _Segment:
    """As much of a `_Rest` as can be planned for one signature of values."""

    def __init__(self, rest: _Rest, values: Values, outputs: Sequence[str], shared: Shared) -> None:
        inputs = {name: _each(lambda x: placeholder(x.shape, x.dtype), value) for name, value in values.items()}
        symbols = inputs | {name: constant(values[name].copy()) for name in rest.pinned}
        stop = trace(rest.nodes, symbols, rest.known)
        self.rest: _Rest | None = None
        self._eager: Node | None = None
        if stop is None:
            live = {name: symbols[name] if name in symbols else rest.known[name] for name in outputs}
        else:
            live = self._hand_over(stop, symbols, rest.known, outputs, shared)
        self._arrange(_flatten(inputs), live)

    def _hand_over(
        self, stop: Stop, symbols: Values, known: Mapping[str, Symbol], outputs: Sequence[str], shared: Shared
    ) -> Values:
        """Set up what follows this segment, and return the run-time values that it needs."""
        later = [*stop.nodes, stop.eager] if stop.eager else stop.nodes
        wanted = dict.fromkeys([*outputs, *(name for node in later for name in node.reads)])
        live = {name: symbols[name] for name in wanted if name in symbols}
        static = {name: x for name, x in live.items() if isinstance(x, Symbol) and x.is_static}
        earlier = known.maps if isinstance(known, ChainMap) else [{}, known]
        known = ChainMap({**earlier[0], **static}, *earlier[1:])
        self.rest, self._eager = _Rest(stop.nodes, known, stop.pinned), stop.eager
        live = {name: x for name, x in live.items() if name not in static}
        if stop.eager:
            self._captures = [name for name in stop.eager.captures if name in live]
            self._bodies = {
                key: Executor(body.nodes, [*body.inputs, *self._captures], body.outputs, known, shared)
                for key, body in stop.eager.attributes.items()
                if isinstance(body, Subgraph)
            }
            self._kept = {*outputs, *(name for node in stop.nodes for name in node.reads)}
        return live

    def _arrange(self, inputs: list[Symbol], live: Values) -> None:
        """Compile what must be computed. Each live value is then an index into inputs + constants + results."""
        wanted = list(dict.fromkeys(_flatten(live)))
        optimized = dict(zip(wanted, passes.optimize(wanted), strict=True))
        distinct = list(dict.fromkeys(optimized.values()))
        fixed = [x for x in distinct if x.is_static]
        computed = [x for x in distinct if not x.is_static and x.op != "input"]
        self._fixed = [x.value().view() for x in fixed]
        self.executable = lowering.Executable(inputs, computed)
        places = {x: index for index, x in enumerate(inputs + fixed + computed)}
        self._places = {name: _each(lambda x: places[optimized[x]], value) for name, value in live.items()}

    def run(self, values: Values, shared: Shared, profile: list[LayerProfile] | None) -> Values:
        arrays = _flatten(values)
        arrays += self._fixed + self.executable.run(arrays, shared.arenas, profile)
        values = {name: _each(arrays.__getitem__, place) for name, place in self._places.items()}
        return self._run_eager(self._eager, values, profile) if self._eager else values

    def _run_eager(self, node: Node, values: Values, profile: list[LayerProfile] | None) -> Values:
        assert self.rest is not None
        start, known = time.perf_counter(), self.rest.known
        inputs = [
            values[name] if name in values else known[name].value().view() if name else None for name in node.inputs
        ]
        captured = [values[name] for name in self._captures]
        bodies = {key: partial(body.call, captured) for key, body in self._bodies.items()}
        with blaming(node), np.errstate(all="ignore"):
            results = DEFINITIONS[node.op](node, inputs, **bodies)
            values |= {name: results[index] for index, name in enumerate(node.outputs) if name}
        if profile is not None:
            kernel = "subgraph" if bodies else "numpy"
            profile.append(LayerProfile(node.name, node.op, kernel, time.perf_counter() - start, not bodies))
        return {name: value for name, value in values.items() if name in self._kept}


class Executor:
    """Its results may be views of its inputs or constants."""

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[str],
        outputs: Sequence[str],
        constants: Mapping[str, Symbol],
        shared: Shared | None = None,
    ) -> None:
        self._inputs, self._outputs, self._start = inputs, outputs, _Rest(nodes, constants)
        self._shared = shared or Shared()
        self._segments: OrderedDict[Hashable, _Segment] = OrderedDict()
        self._lookup = threading.Lock()

    def prepare(self, inputs: Sequence[Any]) -> None:
        """Plan the first segment, for anything that has the inputs' shapes and types."""
        self._segment(self._start, dict(zip(self._inputs, inputs, strict=True)))

    def run(self, inputs: Sequence[Any], profile: list[LayerProfile] | None = None) -> list[Any]:
        values = dict(zip(self._inputs, inputs, strict=True))
        rest: _Rest | None = self._start
        while rest is not None:
            segment = self._segment(rest, values)
            values, rest = segment.run(values, self._shared, profile), segment.rest
        return [values[name] for name in self._outputs]

    def call(self, captured: Sequence[Any], *inputs: Any) -> list[Any]:
        """Run as a loop's body."""
        return self.run([*inputs, *captured])

    def _segment(self, rest: _Rest, values: Values) -> _Segment:
        key = (rest, *map(_signature, values.values()), *(values[name].tobytes() for name in rest.pinned))
        if segment := self._cached(key):
            return segment
        with self._shared.planning, np.errstate(all="ignore"), blaming(None):
            segment = self._cached(key) or _Segment(rest, values, self._outputs, self._shared)
            with self._lookup:
                self._segments[key] = segment
                while self._is_overfull():
                    self._segments.popitem(last=False)
        return segment

    def _is_overfull(self) -> bool:
        count, size = len(self._segments), sum(each.executable.own_bytes for each in self._segments.values())
        return count > MAX_PLANS or (count > _FEWEST_PLANS and size > MAX_PLAN_BYTES)

    def _cached(self, key: Hashable) -> _Segment | None:
        with self._lookup:
            segment = self._segments.get(key)
            if segment:
                self._segments.move_to_end(key)
            return segment
