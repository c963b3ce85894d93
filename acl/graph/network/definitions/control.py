"""Branches and loops. A loop becomes a step that repeats if it can, and otherwise runs its body's segments."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from acl._kernels.scheduler.values import Cache, as_array
from acl.core.errors import Error
from acl.graph.ir import primitives
from acl.graph.ir.loops import Stacked, Step, Unsteady, repeat
from acl.graph.ir.shapes import agree, replace
from acl.graph.ir.symbols import FLOAT16, FLOAT32, Symbol, constant, narrowed, widened
from acl.graph.network.definitions.registry import define, number
from acl.graph.network.definitions.sequences import joined
from acl.graph.network.nodes import Node, Subgraph, TensorSpec, count_reads

_TRUE = np.array(True)


class Body(Protocol):
    """A subgraph as a function: of symbols in an attempt, where it may raise `Unsteady`, and otherwise of arrays."""

    subgraph: Subgraph

    def __call__(self, *inputs: Any) -> list[Any]: ...


@define("If", own_types=True)
def branch(condition: Symbol, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Subgraph]:
    """The branch that the tracer is to follow."""
    if not (isinstance(then_branch, Subgraph) and isinstance(else_branch, Subgraph)):
        raise Error("its branches must be graphs")
    return [then_branch if number(condition) else else_branch]


def _repeat(step: Step, count: int, sequences: list[Symbol], states: Sequence[Symbol], counts: bool) -> list[Symbol]:
    """`repeat`, with float16 held in float32 from one step to the next."""
    halves: list[bool] = []

    def like(values: list[Symbol], models: Sequence[Symbol]) -> list[Symbol]:
        return [narrowed(x) if model.dtype == FLOAT16 else x for x, model in zip(values, models, strict=True)]

    def wide_step(items: list[Symbol], olds: list[Symbol]) -> list[Symbol]:
        results = step(like(items, sequences), like(olds, states))
        if not all(isinstance(result, Symbol) for result in results):
            raise Unsteady("it gives a sequence")
        halves.extend(result.dtype == FLOAT16 for result in results)
        return list(map(widened, results))

    results = repeat(wide_step, count, list(map(widened, sequences)), list(map(widened, states)), counts)
    return [narrowed(result) if is_half else result for result, is_half in zip(results, halves, strict=True)]


def _appended_states(body: Subgraph) -> dict[int, Node]:
    """The states that are never read but only added to, each with the Concat or SequenceInsert that does it."""
    reads = count_reads(body.nodes, body.outputs)
    makers = {node.outputs[0]: node for node in body.nodes if node.op in ("Concat", "SequenceInsert") and node.outputs}
    found = {}
    for index, (old, new) in enumerate(zip(body.inputs[2:], body.outputs[1:], strict=False)):
        node = makers.get(new)
        if (
            node
            and node.inputs[0] == old
            and len(list(filter(None, node.inputs))) == 2
            and reads[old] == reads[new] == 1
        ):
            found[index] = node
    return found


def _repeated_loop(
    limit: Symbol | None = None, condition: Symbol | None = None, *states: Any, body: Body
) -> tuple[Any, ...]:
    appended = _appended_states(body.subgraph)
    carried = [index for index in range(len(states)) if index not in appended]
    if limit is None or not all(isinstance(states[index], Symbol) for index in carried):
        raise Unsteady("it has no count, or carries a sequence")
    count = number(limit)
    if (condition is not None and not number(condition)) or count < 1:
        count = 0
    axes = {index: node.attributes.get("axis") for index, node in appended.items()}  # A sequence has none.

    def step(items: list[Symbol], olds: list[Symbol]) -> list[Symbol]:
        # An appended state is given as empty, so that what comes back is only the new part.
        given: dict[int, Any] = {
            index: [] if axis is None else states[index].slice(axis, 0, 0) for index, axis in axes.items()
        }
        given |= dict(zip(carried, olds, strict=True))
        going, *results = body(items[0], constant(True), *(given[index] for index in range(len(states))))
        if not (agree(count, 0) or going.scalar()):
            raise Unsteady("it may stop early")
        parts = [results[index][0] if axis is None else results[index] for index, axis in axes.items()]
        return [*(results[index] for index in carried), *parts, *results[len(states) :]]

    results = _repeat(step, count, [primitives.arange(count)], [states[index] for index in carried], counts=True)
    finals: dict[int, Any] = dict(zip((*carried, *axes), results, strict=False))
    for index, axis in axes.items():
        start, rows = states[index], finals[index]
        finals[index] = Stacked(start, rows) if axis is None else joined([start], rows, axis)
    return *(finals[index] for index in range(len(states))), *results[len(states) :]


def _stack(
    rows: Sequence[Sequence[np.ndarray]], index: int, declared: Sequence[TensorSpec], axis: int = 0
) -> np.ndarray:
    """Each step's output `index`, which counts from the end. With no step, its form is what the file declares."""
    if rows:
        return np.moveaxis(np.array([as_array(row[index]) for row in rows]), 0, axis)
    _, shape, dtype = declared[index] if declared else ("", None, None)
    sizes = [size if isinstance(size, int) else 0 for size in shape or ()]
    return np.moveaxis(np.zeros((0, *sizes), dtype or FLOAT32), 0, axis if sizes else 0)


def _lengthened_states(body: Subgraph) -> set[int]:
    """Those whose next value is a Concat that starts with them. As caches, they aren't copied in every step."""
    starts = {node.outputs[0]: node.inputs[0] for node in body.nodes if node.op == "Concat" and node.outputs}
    pairs = zip(body.inputs[2:], body.outputs[1:], strict=False)
    return {index for index, (old, new) in enumerate(pairs) if starts.get(new) == old}


@define("Loop", eager=True, attempt=_repeated_loop, own_types=True)
def loop(
    limit: np.ndarray | None = None, condition: np.ndarray | None = None, *state: Any, body: Body
) -> tuple[Any, ...]:
    going, rows, carried = _TRUE if condition is None else condition, [], len(state)
    collected = len(body.subgraph.outputs) - 1 - carried
    lengthened = _lengthened_states(body.subgraph)
    states = [Cache(x) if index in lengthened and type(x) is np.ndarray else x for index, x in enumerate(state)]
    for step in itertools.count() if limit is None else range(limit.item()):
        if not going:
            break
        going, *states = body(np.array(step), going, *states)
        if collected:
            rows.append(states[carried:])
            del states[carried:]
    return *map(as_array, states), *(_stack(rows, index, body.subgraph.declared) for index in range(-collected, 0))


def _repeated_scan(
    *inputs: Symbol,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Symbol, ...]:
    states, sequences = inputs[:-num_scan_inputs], []
    for x, axis, back in itertools.zip_longest(inputs[-num_scan_inputs:], scan_input_axes, scan_input_directions):
        axis = x.axis(axis or 0)
        sequences.append(
            x.transpose((axis, *replace(tuple(range(x.ndim)), axis))).slice(0, None, None, -1 if back else 1)
        )
    results = _repeat(lambda items, olds: body(*olds, *items), sequences[0].shape[0], sequences, states, counts=False)
    stacked = []
    for y, axis, back in itertools.zip_longest(results[len(states) :], scan_output_axes, scan_output_directions):
        axis = y.axis(axis or 0)
        order = (*range(1, axis + 1), 0, *range(axis + 1, y.ndim))
        stacked.append(y.slice(0, None, None, -1 if back else 1).transpose(order))
    return *results[: len(states)], *stacked


@define("Scan", eager=True, attempt=_repeated_scan, own_types=True, since=9)
def scan(
    *inputs: np.ndarray,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[np.ndarray, ...]:
    state, rows = inputs[:-num_scan_inputs], []
    scanned = itertools.zip_longest(inputs[-num_scan_inputs:], scan_input_axes, scan_input_directions)
    for items in zip(*(np.moveaxis(x, axis or 0, 0)[:: -1 if back else 1] for x, axis, back in scanned), strict=True):
        results = body(*state, *map(np.asarray, items))
        state = tuple(results[: len(state)])
        rows.append(results[len(state) :])
    indices, declared = range(len(state) - len(body.subgraph.outputs), 0), body.subgraph.declared
    stacked = itertools.zip_longest(indices, scan_output_axes, scan_output_directions)
    return *state, *(_stack(rows[:: -1 if back else 1], index, declared, axis or 0) for index, axis, back in stacked)
