"""Loops whose tensors keep their shapes: a body that is traced once, and repeated."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from acl._kernels.scheduler.symbols import in_order
from acl.core.errors import Error
from acl.core.records import NamedTuple
from acl.graph.ir.primitives import Result
from acl.graph.ir.shapes import agree
from acl.graph.ir.symbols import BOOL, Binary, Cast, Input, Reshape, Symbol, constant

# From one item of each sequence and the states, to the next states followed by the rows to collect.
Step = Callable[[list[Symbol], list[Symbol]], Sequence[Symbol]]


class Unsteady(Error):
    """A loop's body changes a shape, or needs a value, from one step to the next."""


class Counter(Input):
    """The number of a step, which stays below `count`."""

    count: int = 0


class Body(NamedTuple):
    inputs: tuple[Symbol, ...]  # One for each input of its `Repeat`.
    results: tuple[Symbol, ...]


class Repeat(Symbol):
    """Its results are the last states, and then each of the body's other results for all `count` steps."""

    sequences: tuple[Symbol, ...]
    states: tuple[Symbol, ...]
    invariants: tuple[Symbol, ...]
    body: Body
    count: int


def repeat(
    step: Step, count: int, sequences: Sequence[Symbol], states: Sequence[Symbol], counts: bool = False
) -> list[Symbol]:
    """Go along the sequences' first axis. If it `counts`, the first sequence is the steps' numbers.

    `step` may read any outer symbol. What it works out from those alone is done once, before the loop.
    """
    if any(not x.ndim or x.shape[0] != count for x in sequences):
        raise Error(f"the sequences must have one length, got {list(sequences)}")
    items: list[Symbol] = [Input(x.shape[1:], x.dtype) for x in sequences]
    if counts:
        items[0] = Counter((), sequences[0].dtype, count=count)
    olds: list[Symbol] = [Input(x.shape, x.dtype) for x in states]
    results = list(step(items, olds))
    if any(new.dtype != old.dtype or new.shape != old.shape for old, new in zip(olds, results, strict=False)):
        raise Unsteady(f"the states {olds} turn into {results[: len(olds)]}")
    rows = results[len(states) :]
    if agree(count, 0):
        return [*states, *(constant(0, row.dtype).broadcast_to((0, *row.shape)) for row in rows)]

    inside = {*items, *olds}
    invariants: dict[Symbol, Symbol] = {}

    def read_outside(sources: Sequence[Symbol]) -> None:
        for source in sources:
            if source not in inside and not source.is_static and source not in invariants:
                invariants[source] = Input(source.shape, source.dtype)

    for symbol in in_order(results):
        if not inside.isdisjoint(symbol.inputs) or symbol.is_random:
            inside.add(symbol)
            read_outside(symbol.inputs)
            symbol.rewire(invariants)
    read_outside(results)
    results = [invariants.get(result, result) for result in results]
    needed = set(in_order(results))
    read = [(sequence, item) for sequence, item in zip(sequences, items, strict=True) if item in needed]
    body = Body((*(item for _, item in read), *olds, *invariants.values()), tuple(results))
    loop = Repeat((), BOOL, tuple(sequence for sequence, _ in read), tuple(states), tuple(invariants), body, count)
    loop.is_random = any(symbol.is_random for symbol in inside)
    shapes = [*(state.shape for state in states), *((count, *row.shape) for row in rows)]
    return [Result(shapes[index], result.dtype, loop, index) for index, result in enumerate(results)]


class Stacked(NamedTuple):
    """A sequence that a loop appended to: `first`, and then the items of `rows`, whose number may vary."""

    first: list[Symbol]
    rows: Symbol

    def listed(self) -> list[Symbol]:
        """This fixes their number."""
        rows = self.rows
        return [*self.first, *(rows.slice(0, at, at + 1).reshape(rows.shape[1:]) for at in range(rows.shape[0]))]


class Progression(NamedTuple):
    """`first + step * counter`."""

    counter: Counter
    first: int
    step: int


def progression(symbol: Symbol) -> Progression | None:
    """A single integer as a function of a loop's counter, if it is a linear one."""
    if isinstance(symbol, Counter):
        return Progression(symbol, 0, 1)
    if not symbol.is_single or symbol.dtype.kind != "i" or symbol.dtype.itemsize < 4:
        return None
    if isinstance(symbol, Reshape | Cast):
        return progression(symbol.x)
    if not isinstance(symbol, Binary) or symbol.op not in ("add", "multiply"):
        return None
    for varying, other in ((symbol.a, symbol.b), (symbol.b, symbol.a)):
        if other.is_static and (found := progression(varying)):
            (number,) = other.items()
            if symbol.op == "add":
                return found._replace(first=found.first + number)
            return found._replace(first=found.first * number, step=found.step * number)
    return None
