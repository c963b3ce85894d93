"""A network as it was written: named values, and nodes in ONNX's vocabulary, in running order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.records import NamedTuple
from acl.graph.ir.symbols import Layer

NEWEST_OPSET = 29


class TensorSpec(NamedTuple):
    """An input or output of a model. A dimension that varies is a name or None; so is whatever isn't known."""

    name: str
    shape: tuple[int | str | None, ...] | None
    dtype: np.dtype | None

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.name!r}: {'?' if self.dtype is None else self.dtype} [{sizes}]"

    @property
    def is_fixed(self) -> bool:
        """Whether every size is known."""
        return self.shape is not None and all(isinstance(size, int) for size in self.shape)


class Node(NamedTuple):
    """One use of an operator. An optional input or output that is left out has the name ""."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    name: str
    opset: int = NEWEST_OPSET
    captures: tuple[str, ...] = ()  # Outer values that its subgraphs read.

    @property
    def reads(self) -> tuple[str, ...]:
        return self.inputs + self.captures

    @property
    def layer(self) -> Layer:
        return Layer(self.name, self.op)

    def error(self, cause: object) -> Error:
        return Error(f"{self.op} node {self.name!r}: {cause}")


class Subgraph(NamedTuple):
    """The body of a branch or loop. Its names are unique in the network, whose constants include its own."""

    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    declared: tuple[TensorSpec, ...] = ()  # What the file says of the outputs, for a loop that takes no step.


class Network(NamedTuple):
    """What a front end gives. The model takes `constants` over, and empties it."""

    nodes: Sequence[Node]
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    constants: dict[str, np.ndarray]
    defaults: tuple[TensorSpec, ...] = ()  # Constants that the caller may give as inputs instead.
    variables: Mapping[str, str] = {}  # For a constant that a session updates, the name of its value after a run.
    metadata: Mapping[str, str] = {}
    labels: tuple[str, ...] | None = None
    quantization: Mapping[str, QuantizationInfo] = {}  # Of the inputs and outputs that are codes.


class Remaining:
    """The `nodes` from `start` on, and then those `after`. All of a network's segments share the list."""

    def __init__(self, nodes: Sequence[Node], after: Remaining | None = None, start: int = 0) -> None:
        self.nodes, self.after, self.start = nodes, after, start
        self._last_reads: dict[str, int] = {}  # Filled when first needed.

    def at(self, start: int) -> Remaining:
        later = Remaining(self.nodes, self.after, start)
        later._last_reads = self._last_reads
        return later

    def __iter__(self) -> Iterator[Node]:
        yield from map(self.nodes.__getitem__, range(self.start, len(self.nodes)))
        yield from () if self.after is None else self.after

    def __len__(self) -> int:
        return len(self.nodes) - self.start + (0 if self.after is None else len(self.after))

    def reads(self, name: str) -> bool:
        if not self._last_reads:
            self._last_reads.update({read: place for place, node in enumerate(self.nodes) for read in node.reads})
        return self._last_reads.get(name, -1) >= self.start or (self.after is not None and self.after.reads(name))


def count_reads(nodes: Iterable[Node], outputs: Iterable[str]) -> Counter[str]:
    """How often each value is read, by a node or as an output."""
    return Counter([*outputs, *(name for node in nodes for name in node.reads)])


def needed_nodes(nodes: Sequence[Node], outputs: Iterable[str]) -> list[Node]:
    """The nodes that the outputs depend on, in the same order."""
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(filter(None, node.outputs)):
            wanted.update(node.reads)
            kept.append(node)
    return kept[::-1]
