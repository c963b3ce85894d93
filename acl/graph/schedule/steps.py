"""What a schedule is made of. Any size, stride or offset in it may vary; a back end binds them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from acl.core.quantization import QuantizationInfo
from acl.core.records import NamedTuple
from acl.graph.ir.symbols import Layer, Symbol
from acl.graph.schedule.views import View

Operand = View | Symbol | None  # A symbol is a constant, which the device may pack as it likes.


class Launch(NamedTuple):
    """`operator(*infos, **options)` over its inputs and then its `outputs`. The first operands have `scalings`."""

    layer: Layer | None
    operator: type
    options: dict[str, Any]
    inputs: Sequence[Operand]
    outputs: Sequence[View]
    scalings: Sequence[QuantizationInfo | None] = ()

    def views(self) -> Iterator[View]:
        return (operand for operand in (*self.inputs, *self.outputs) if isinstance(operand, View))


class InNumpy(NamedTuple):
    """`output[...] = function(*inputs, **options)`, on the host."""

    layer: Layer | None
    function: Callable[..., Any]
    options: dict[str, Any]
    inputs: Sequence[View]
    output: View

    def views(self) -> Iterator[View]:
        return iter((*self.inputs, self.output))


class Loop(NamedTuple):
    """Runs `body` so many times. Its slots are the `operands`, each of which moves by its stride in between."""

    layer: Layer | None
    body: Schedule
    turns: int
    operands: Sequence[View]
    strides: Sequence[int]

    def views(self) -> Iterator[View]:
        return iter(self.operands)


Step = Launch | InNumpy | Loop


class Bounds(NamedTuple):
    """A check of indices. It can follow the run, since the kernels that read them stay within their tensors."""

    layer: Layer | None
    indices: View
    lowest: int
    highest: int


class Growth(NamedTuple):
    """Input `source` is a cache that becomes `whole` in place. Its slot has the shape `room`."""

    source: int
    whole: Symbol
    room: tuple[int, ...]


class Schedule(NamedTuple):
    steps: Sequence[Step]
    checks: Sequence[Bounds]
    arena_bytes: int
    results: Sequence[
        View | int
    ] = ()  # For each output, its view in a slot of its own, or which of the `growths` it is.
    growths: Sequence[Growth] = ()
