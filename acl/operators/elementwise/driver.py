"""The plan that runs a tree of stages a tile at a time, for `_kernels/elementwise/elementwise.pyx`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from acl._kernels.elementwise.elementwise_tables import evaluated
from acl.core.errors import Error
from acl.core.sizes import choose, is_traced, late, less, maximum
from acl.core.strides import Shape, Strides, axes_in_memory_order, broadcast_shape, broadcast_strides, dense_strides
from acl.operators.elementwise.stages import Constant, Stage, Value, apply, in_order
from acl.operators.repack import BLOCK_BYTES, NO_REPACK, repack, repack_rows
from acl.runtime.caches import caches
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, lane_of, routine, structs, table

MOST_OPERANDS, MOST_VALUES = 16, 48  # The driver's limits.

_WIDEST_GRANULE, _PAGE = 64, 4096
# Shorter rows are cheaper to gather than to visit one by one. A visit costs less where one stage needs no tile.
_SHORT_ROW_BYTES, _SHORT_PLAIN_ROW_ELEMENTS = 512, 96


def program(
    label: str, results: Sequence[Value], shape: Shape, inputs: Mapping[int, Strides], outputs: Mapping[int, Strides]
) -> Program:
    """`inputs` and `outputs` give each slot's strides over `shape`."""
    written = [each if isinstance(each, Stage) else apply("conversion.wrap", each) for each in results]
    leaves, stages = in_order(written)
    places = _places([*leaves, *written], stages)
    layouts = [_strides_of(leaf, shape) if isinstance(leaf, Constant) else inputs[leaf.index] for leaf in leaves]
    references = [leaf.array if isinstance(leaf, Constant) else Slot(leaf.index) for leaf in leaves]
    references += map(Slot, outputs)
    tables = {stage: Slot(stage.table.index) for stage in stages if stage.table}
    if len(references) + len(tables) > MOST_OPERANDS or max(places.values()) >= MOST_VALUES:
        raise Error(f"an elementwise chain takes {MOST_OPERANDS} tensors and {MOST_VALUES} live values at most")
    # Constants that vary are operands too, where there is room, so that a new number leaves the plan as it is.
    varying = [stage for stage in stages if is_traced(stage.constants)][: MOST_OPERANDS - len(references) - len(tables)]
    passed = tables | {stage: stage.constants for stage in varying}
    plan = _plan(label, [*leaves, *written], stages, places, [*passed], *_merged(shape, [*layouts, *outputs.values()]))
    return Program([(plan, [*references, *passed.values()])])


def evaluate(value: Value) -> np.ndarray:
    """Compute a tree of constants."""
    shape = broadcast_shape(*(leaf.shape for leaf in in_order([value])[0] if isinstance(leaf, Constant)))
    assert shape is not None
    computation = program("constant", [value], shape, {}, {0: dense_strides(shape, value.dtype.itemsize)})
    return late(evaluated, computation, shape, value.dtype)


def _strides_of(constant: Constant, shape: Shape) -> Strides:
    return broadcast_strides(constant.shape, dense_strides(constant.shape, constant.dtype.itemsize), shape)


def _places(operands: Sequence[Value], stages: Sequence[Stage]) -> dict[Value, int]:
    """Each value's tile. The operands come first, and an intermediate result takes one that is no longer needed."""
    places = {operand: index for index, operand in enumerate(operands)}
    last_reader = {source: stage for stage in stages for source in stage.sources}
    free: list[int] = []
    for stage in stages:
        if stage not in places:
            places[stage] = free.pop() if free else max(places.values()) + 1
        done = {places[source] for source in stage.sources if last_reader[source] is stage}
        free += sorted(place for place in done if place >= len(operands))
    return places


def _merged(shape: Shape, layouts: Sequence[Strides]) -> tuple[list[int], list[Strides]]:
    """At least three axes, in the output's memory order: their extents, and each operand's strides."""
    axes = axes_in_memory_order(shape, layouts)
    padded = [(1, (0,) * len(layouts))] * (3 - len(axes)) + axes
    return [extent for extent, _ in padded], list(zip(*(strides for _, strides in padded), strict=True))


def _plan(
    label: str,
    operands: Sequence[Value],
    stages: Sequence[Stage],
    places: dict[Value, int],
    passed: Sequence[Stage],
    shape: list[int],
    layouts: list[Strides],
) -> Plan:
    """The `passed` stages' constants are operands, after those that the driver walks."""
    *outer_shape, planes, rows, columns = shape
    sizes, value_count = [operand.dtype.itemsize for operand in operands], max(places.values()) + 1
    refills = any(not column and row for *_, row, column in layouts)  # A tile of one value, for every row.
    room = caches().l1 // (4 * _PAGE) * _PAGE  # A few tiles stay in the first cache. Longer chains take half.
    tile = room // (2 if value_count + refills > 4 else 1) // max(value.dtype.itemsize for value in places)
    is_dense = [strides[-1] == size for strides, size in zip(layouts, sizes, strict=True)]
    slots = {stage: slot for slot, stage in enumerate(passed, len(operands))}
    tile_bytes = room + 3 * _WIDEST_GRANULE  # Slack for the stores that run past a tile's end.
    walked = [_operand(size, strides, columns) for size, strides in zip(sizes, layouts, strict=True)]
    parameters = {
        "shape": {"planes": planes, "rows": rows, "columns": columns},
        "largest_block": {
            "planes": maximum(1, tile // (rows * columns)),
            "rows": _block_rows(columns, tile, sizes, layouts, is_plain=len(stages) == 1 and all(is_dense)),
            "columns": columns if value_count == len(operands) and all(is_dense) else tile,
        },
        "outer_rank": len(outer_shape),
        "outer_shape": table(outer_shape, np.intp),
        "outer_strides": table([strides[:-3] for strides in layouts], np.intp),
        "operands": structs("elementwise.pack_operand", walked),
        "stages": structs("elementwise.pack_stage", [_stage(stage, places, slots.get(stage, 0)) for stage in stages]),
        "input_count": sum(not isinstance(operand, Stage) for operand in operands),
        "operand_count": len(operands),
        "value_count": value_count,
        "stage_count": len(stages),
        "widest": max(range(len(operands)), key=lambda index: (is_dense[index], sizes[index], index)),
        "tile_bytes": tile_bytes,
    }
    count = math.prod(shape)
    return MicroKernel(label, bool, "elementwise.plan").plan(
        parameters,
        window=(count,),
        nanoseconds=count * (sum(value.dtype.itemsize for value in places) / 60 + sum(stage.cost for stage in stages)),
        scratch_bytes=value_count * tile_bytes + len(operands) * _WIDEST_GRANULE * 8,
    )


def _block_rows(columns: int, tile: int, sizes: Sequence[int], layouts: Sequence[Strides], is_plain: bool) -> int:
    """How many whole rows to take at once; 1 for parts of a row. If they can, they leave no tail of a granule."""
    copies_rows = any(
        column == size and row not in (0, columns * size)
        for size, (*_, row, column) in zip(sizes, layouts, strict=True)
    )
    lowest_bit = columns & -columns
    rows, without_tail = tile // columns, maximum(1, _WIDEST_GRANULE // lowest_bit)
    rows = maximum(1, choose(less(rows, without_tail), rows, rows - rows % without_tail))
    short = min(_SHORT_ROW_BYTES // max(sizes), _SHORT_PLAIN_ROW_ELEMENTS if is_plain else _SHORT_ROW_BYTES)
    return choose(less(columns, short), rows, 1) if copies_rows else rows


def _operand(size: int, strides: Strides, columns: int) -> dict[str, Any]:
    *_, plane_stride, row_stride, column_stride = strides
    # For long rows the arguments stay the same, so a binding has nothing to do.
    is_short = less(columns * size, BLOCK_BYTES + 1)
    count, step, pitch = (choose(is_short, each, 0) for each in (columns, column_stride, row_stride))
    return {
        "size": size,
        "plane_stride": plane_stride,
        "row_stride": row_stride,
        "column_stride": column_stride,
        "columns": repack([0], size, column_stride) if size < column_stride <= BLOCK_BYTES // 3 else NO_REPACK,
        "rows": repack_rows(count, step, size, pitch),
    }


def _stage(stage: Stage, places: dict[Value, int], slot: int) -> dict[str, Any]:
    first, *others = (places[source] for source in stage.sources)
    constants = None if slot else stage.constants
    return {
        "kernel": routine(stage.row),
        "constants": 0 if constants is None else table(constants, constants.dtype),
        "table": slot,
        "lane": lane_of(stage.sources[0].dtype),
        "target_lane": lane_of(stage.dtype),
        "target": places[stage],
        "sources": [first, *others, *[first] * (2 - len(others))],
    }
