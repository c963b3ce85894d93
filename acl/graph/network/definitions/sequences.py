"""Sequences of tensors, which are lists of symbols."""

from __future__ import annotations

from typing import Any

from acl.core.errors import Error
from acl.graph.ir import primitives
from acl.graph.ir.symbols import INT64, Symbol, constant
from acl.graph.network.definitions.registry import define, integers, number
from acl.graph.network.definitions.shapes import split_into, squeeze, unsqueeze


@define("SequenceEmpty", own_types=True)
def sequence_empty(*, dtype: Any = None) -> list[Symbol]:
    return []


@define("SequenceConstruct", own_types=True)
def sequence_construct(*items: Symbol) -> list[Symbol]:
    return list(items)


@define("SequenceLength", own_types=True)
def sequence_length(items: list[Symbol]) -> Symbol:
    return constant(len(items), INT64)


@define("SequenceAt", own_types=True)
def sequence_at(items: list[Symbol], position: Symbol) -> Symbol:
    return items[number(position)]


@define("SequenceInsert", own_types=True)
def sequence_insert(items: list[Symbol], item: Symbol, position: Symbol | None = None) -> list[Symbol]:
    at = len(items) if position is None else int(number(position))
    if abs(at) > len(items):
        raise Error(f"position {at} is out of range for {len(items)} items")
    return [*items[:at], item, *items[at:]]


@define("SequenceErase", own_types=True)
def sequence_erase(items: list[Symbol], position: Symbol | None = None) -> list[Symbol]:
    left = list(items)
    del left[-1 if position is None else int(number(position))]
    return left


@define("SplitToSequence", own_types=True)
def split_to_sequence(x: Symbol, split: Symbol | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Symbol]:
    if split is not None and split.ndim:
        return split_into(x, integers(split), axis)
    chunk = 1 if split is None else number(split)
    parts = [x.slice(axis, start, start + chunk) for start in range(0, x.shape[x.axis(axis)], chunk)]
    return parts if split or keepdims else [squeeze(part, [axis]) for part in parts]


@define("ConcatFromSequence", own_types=True)
def concat_from_sequence(items: list[Symbol], *, axis: int, new_axis: int = 0) -> Symbol:
    return primitives.concat([unsqueeze(item, [axis]) for item in items] if new_axis else items, axis)
