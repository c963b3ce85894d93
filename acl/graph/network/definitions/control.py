"""Branches, loops, sequences and random draws."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.graph import primitives
from acl.graph.network.definitions.registry import define, integers, number
from acl.graph.network.definitions.shapes import split_into, squeeze, unsqueeze
from acl.graph.network.nodes import Subgraph
from acl.graph.symbols import FLOAT32, INT64, Symbol, constant

Body = Callable[..., Sequence[Any]]


@define("If")
def branch(condition: Symbol, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Subgraph]:
    """The branch that the tracer is to follow."""
    return [then_branch if number(condition) else else_branch]


def _stack(rows: Sequence[Sequence[np.ndarray]], index: int, axis: int = 0) -> np.ndarray:
    return np.stack([row[index] for row in rows], axis) if rows else np.zeros(0, FLOAT32)


@define("Loop", eager=True)
def loop(
    limit: np.ndarray | None = None, condition: np.ndarray | None = None, *state: Any, body: Body, outputs: int
) -> tuple[Any, ...]:
    going, rows = np.array(True) if condition is None else condition, []
    for step in itertools.count() if limit is None else range(limit.item()):
        if not going.item():
            break
        going, *results = body(np.array(step, INT64), going, *state)
        state, row = tuple(results[: len(state)]), results[len(state) :]
        rows += [row] * bool(row)
    return *state, *(_stack(rows, index) for index in range(outputs - len(state)))


@define("Scan", eager=True, since=9)
def scan(
    *inputs: np.ndarray,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    outputs: int,
) -> tuple[np.ndarray, ...]:
    state, rows = inputs[:-num_scan_inputs], []
    scanned = itertools.zip_longest(inputs[-num_scan_inputs:], scan_input_axes, scan_input_directions)
    for items in zip(*(np.moveaxis(x, axis or 0, 0)[:: -1 if back else 1] for x, axis, back in scanned), strict=True):
        results = body(*state, *map(np.asarray, items))
        state = tuple(results[: len(state)])
        rows.append(results[len(state) :])
    stacked = itertools.zip_longest(range(outputs - len(state)), scan_output_axes, scan_output_directions)
    return *state, *(_stack(rows[:: -1 if back else 1], index, axis or 0) for index, axis, back in stacked)


@define("SequenceEmpty")
def sequence_empty(*, dtype: Any = None) -> list[Symbol]:
    return []


@define("SequenceConstruct")
def sequence_construct(*items: Symbol) -> list[Symbol]:
    return list(items)


@define("SequenceLength")
def sequence_length(items: list[Symbol]) -> Symbol:
    return constant(len(items), INT64)


@define("SequenceAt")
def sequence_at(items: list[Symbol], position: Symbol) -> Symbol:
    return items[number(position)]


@define("SequenceInsert")
def sequence_insert(items: list[Symbol], item: Symbol, position: Symbol | None = None) -> list[Symbol]:
    at = len(items) if position is None else number(position)
    if abs(at) > len(items):
        raise Error(f"position {at} is out of range for {len(items)} items")
    return [*items[:at], item, *items[at:]]


@define("SequenceErase")
def sequence_erase(items: list[Symbol], position: Symbol | None = None) -> list[Symbol]:
    left = list(items)
    del left[-1 if position is None else number(position)]
    return left


@define("SplitToSequence")
def split_to_sequence(x: Symbol, split: Symbol | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Symbol]:
    if split is not None and split.ndim:
        return split_into(x, integers(split), axis)
    chunk = 1 if split is None else number(split)
    parts = [x.slice(axis, start, start + chunk) for start in range(0, x.shape[x.axis(axis)], chunk)]
    return parts if split or keepdims else [squeeze(part, [axis]) for part in parts]


@define("ConcatFromSequence")
def concat_from_sequence(items: list[Symbol], *, axis: int, new_axis: int = 0) -> Symbol:
    return primitives.concat([unsqueeze(item, [axis]) for item in items] if new_axis else items, axis)


def _draw(method: str, a: float, b: float, like: Symbol | None, shape: Any, dtype: Any, seed: float | None) -> Symbol:
    shape = like.shape if like else tuple(shape)
    sample = getattr(np.random.default_rng(None if seed is None else abs(hash(seed))), method)
    return Symbol("numpy", (), shape, np.dtype(dtype or (like.dtype if like else FLOAT32)), lambda: sample(a, b, shape))


@define("RandomNormal", "RandomNormalLike", random=True)
def random_normal(
    like: Symbol | None = None,
    *,
    mean: float = 0.0,
    scale: float = 1.0,
    shape: Sequence[int] = (),
    dtype: Any = None,
    seed: float | None = None,
) -> Symbol:
    return _draw("normal", mean, scale, like, shape, dtype, seed)


@define("RandomUniform", "RandomUniformLike", random=True)
def random_uniform(
    like: Symbol | None = None,
    *,
    low: float = 0.0,
    high: float = 1.0,
    shape: Sequence[int] = (),
    dtype: Any = None,
    seed: float | None = None,
) -> Symbol:
    return _draw("uniform", low, high, like, shape, dtype, seed)
