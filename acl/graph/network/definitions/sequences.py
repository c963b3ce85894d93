"""Sequences of tensors, which are lists of symbols or else `Items` of the run, and optionals."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from acl._kernels.scheduler.values import Items
from acl.core.errors import Error
from acl.graph.ir import primitives
from acl.graph.ir.loops import Stacked
from acl.graph.ir.shapes import replace
from acl.graph.ir.symbols import INT64, Symbol, constant
from acl.graph.network.definitions.registry import define, integers, number
from acl.graph.network.definitions.shapes import split_into, squeeze, unsqueeze

Item = TypeVar("Item")


def joined(first: list[Symbol], rows: Symbol, axis: int) -> Symbol:
    """The concatenation of some tensors and the items of `rows`."""
    if not -rows.ndim < axis + (axis >= 0) < rows.ndim:
        raise Error(f"axis {axis} is out of range for the items of {rows}")
    axis %= rows.ndim - 1
    side_by_side = rows.transpose((*range(1, axis + 1), 0, *range(axis + 1, rows.ndim)))
    merged = side_by_side.reshape(replace(rows.shape[1:], axis, rows.shape[0] * rows.shape[axis + 1]))
    return primitives.concat([*first, merged], axis)


def _sequence(value: object) -> Items:
    if type(value) is not Items:
        raise Error("its first input must be a sequence")
    return value


@define("SequenceEmpty", own_types=True)
def sequence_empty(*, dtype: Any = None) -> list[Symbol]:
    return []


@define("SequenceConstruct", own_types=True)
def sequence_construct(*items: Symbol) -> list[Symbol]:
    return list(items)


@define("SequenceLength", own_types=True, on_arrays=lambda items: np.array(len(_sequence(items)), INT64))
def sequence_length(items: list[Symbol] | Stacked) -> Symbol:
    return constant(len(items.first) + items.rows.shape[0] if isinstance(items, Stacked) else len(items), INT64)


@define("SequenceAt", own_types=True, on_arrays=lambda items, position: _sequence(items).at(position.item()))
def sequence_at(items: list[Symbol], position: Symbol) -> Symbol:
    return items[number(position)]


def _inserted(items: list[Item], item: Item, at: int) -> list[Item]:
    if abs(at) > len(items):
        raise Error(f"position {at} is out of range for {len(items)} items")
    return [*items[:at], item, *items[at:]]


def _insert_array(items: Items, item: np.ndarray, position: np.ndarray | None = None) -> Items:
    if type(item) is Items:
        raise Error("an item must be a tensor")
    if position is None or position.item() == len(items):
        return _sequence(items).appended(item)
    return Items(_inserted(_sequence(items).listed(), item, int(position.item())))


@define("SequenceInsert", own_types=True, on_arrays=_insert_array)
def sequence_insert(items: list[Symbol], item: Symbol, position: Symbol | None = None) -> list[Symbol]:
    return _inserted(items, item, len(items) if position is None else int(number(position)))


def _erase_array(items: Items, position: np.ndarray | None = None) -> Items:
    left = _sequence(items).listed()
    del left[-1 if position is None else int(position.item())]
    return Items(left)


@define("SequenceErase", own_types=True, on_arrays=_erase_array)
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


def _concat_arrays(items: Items, *, axis: int, new_axis: int = 0) -> np.ndarray:
    return (np.stack if new_axis else np.concatenate)(_sequence(items).listed(), axis, casting="no")


@define("ConcatFromSequence", own_types=True, on_arrays=_concat_arrays)
def concat_from_sequence(items: list[Symbol] | Stacked, *, axis: int, new_axis: int = 0) -> Symbol:
    if isinstance(items, Stacked):
        first, rows = items
        if new_axis:
            first, rows = [unsqueeze(item, [axis]) for item in first], unsqueeze(rows, [axis + (axis >= 0)])
        return joined(first, rows, axis)
    return primitives.concat([unsqueeze(item, [axis]) for item in items] if new_axis else items, axis)


# An optional is its value, since the only empty one that a model can have here is an input that is left out.
@define("Optional", "OptionalGetElement", own_types=True, refuses=lambda attributes: "a type" if attributes else None)
def optional(x: Any, *, type: Any = None) -> Any:
    return x


@define("OptionalHasElement", own_types=True)
def optional_has_element(x: Any = None) -> Symbol:
    return constant(x is not None)
