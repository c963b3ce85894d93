"""Runs a list of nodes, keeping their compiled segments and the latest bindings.

Most networks are one segment. Where a shape depends on elements (NonZero, a computed Reshape, a loop that can't be
repeated natively), the segment ends, and the sizes that then turn up are the inputs of the next.
"""

from __future__ import annotations

import itertools
import time
import weakref
from collections import ChainMap
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from acl._kernels.scheduler.relay import Body, Eager, Relay, Variant
from acl._kernels.scheduler.values import Items
from acl.graph.backends.cpu import Executable
from acl.graph.backends.locking import planning
from acl.graph.backends.profiling import row
from acl.graph.devices import Device
from acl.graph.ir.errors import MALFORMED, blamed
from acl.graph.ir.symbols import Layer
from acl.graph.network.definitions import DEFINITIONS
from acl.graph.network.nodes import Node, Remaining, Subgraph
from acl.graph.segments import Binding, Labels, Segment, Source

MOST_SEGMENTS = 32  # For one stretch of nodes, under different guards.


class Executor(Relay):
    """It traces the variants that its relay finds missing, and sets up what follows each."""

    def __init__(self, source: Source, device: Device, rests: Any = None) -> None:
        pinned = [index for index, name in enumerate(source.names) if name in source.pinned]
        super().__init__(pinned, device.arenas)
        self.source, self._device = source, device
        # What follows a segment is shared by its variants, or a new size early on would have it all traced again.
        self._rests: weakref.WeakValueDictionary[object, Executor] = (
            weakref.WeakValueDictionary() if rests is None else rests
        )

    def whole_program(self, values: list[Any], labels: Labels) -> Executable | None:
        """What runs for values like these, if it is all in one piece and gives each result a new array, in order."""
        variant, binding, _ = self.prepare(values, labels)
        segment = variant.segment
        start = len(values) + len(segment.fixed)
        is_in_order = segment.places == list(range(start, start + len(segment.places)))
        return binding.executable if variant.rest is None and is_in_order and not binding.growths else None

    def trace(self, values: list[Any], labels: Labels, kind: Hashable, sizes: bytes) -> tuple[Variant, Binding, float]:
        start = time.perf_counter()
        with planning(), np.errstate(all="ignore"):
            if found := self.bind(kind, sizes):  # Another thread traced it while this one waited.
                return found
            segment = Segment(self.source, values, labels, self._device)
            variant, binding = Variant(kind, segment, *self._after(segment)), segment.first
            segment.first = None
            self.add(variant, MOST_SEGMENTS)
        assert binding is not None
        return variant, binding, time.perf_counter() - start - segment.tracing_seconds

    def _after(self, segment: Segment) -> tuple[Eager | None, Executor | None]:
        if segment.handover is None:
            return None, None
        stop, names, statics, pinned, halves, is_read = segment.handover
        segment.handover = None  # Its constants may be large.
        source, eager = self.source, None
        earlier = source.known.maps if isinstance(source.known, ChainMap) else [{}, source.known]
        statics = {**earlier[0], **statics}
        if stop.eager:
            eager, names = _eager(stop.eager, names, is_read, ChainMap(statics, *earlier[1:]), self._device)
        statics = {name: symbol for name, symbol in statics.items() if is_read(name)}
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


def _position(nodes: Remaining) -> object:
    """What tells these remaining nodes from any others of the network. The ends of two branches may look alike."""
    count = next((index for index, node in enumerate(nodes) if node.op != "Identity"), len(nodes))
    return len(nodes), *((node.inputs, node.outputs) for node in itertools.islice(nodes, count + 1))


def _eager(
    node: Node, given: Sequence[str], is_kept: Callable[[str], bool], known: Mapping[str, Any], device: Device
) -> tuple[Eager, tuple[str, ...]]:
    """For a node that has to run on arrays. It gets the values of `given`; these are the names that it leaves."""
    places, definition = {name: index for index, name in enumerate(given)}, DEFINITIONS[node.op]
    function, names = definition.for_arrays(node), list(node.inputs[: definition.most_inputs])
    captures = [name for name in node.captures if name in places]
    executors = {
        key: Executor(Source(body.nodes, known, (*body.inputs, *captures), body.outputs), device)
        for key, body in node.attributes.items()
        if isinstance(body, Subgraph)
    }
    if executors:
        function, names = partial(_with_bodies, node, function, executors), names + captures
    inputs = [places.get(name, ~index) for index, name in enumerate(names)]
    constants = [None if name in places or not name else _constant(known[name]) for name in names]
    made = {name: index for index, name in enumerate((*given, *node.outputs)) if name and is_kept(name)}
    title = row(node.layer, "subgraph" if executors else definition.kernel, 0.0)
    return Eager(function, inputs, constants, list(made.values()), partial(_blame, node.layer), title), tuple(made)


def _with_bodies(node: Node, function: Callable[..., Any], executors: Mapping[str, Executor], *values: Any) -> Any:
    inputs, captured = values[: len(node.inputs)], values[len(node.inputs) :]
    return function(*inputs, **{key: Body(node.attributes[key], each, captured) for key, each in executors.items()})


def _constant(known: Any) -> Any:
    """The only sequence that is a constant is the empty one."""
    return known.value() if known else Items([])


def _blame(layer: Layer, cause: Exception) -> None:
    if isinstance(cause, (*MALFORMED, MemoryError)):
        raise blamed(layer, cause) from cause
