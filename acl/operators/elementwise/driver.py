"""The plan that runs a tree of stages a tile at a time, for `_kernels/elementwise/elementwise.pyx`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.operators.elementwise.stages import Constant, Input, Stage, Value, apply, in_order
from acl.operators.repack import BLOCK_BYTES, NO_REPACK, repack
from acl.runtime import cpu
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, address_of, lane_of

MOST_OPERANDS, MOST_VALUES = 16, 48  # The driver's limits.

_TILE_BYTES = 8192  # A few of these stay in the first-level cache. Longer chains take half.
_WIDEST_GRANULE = 64
_SHORT_ROW_BYTES = 512  # Shorter rows are cheaper to gather than to visit one by one.


def program(
    label: str, results: Sequence[Value], shape: Shape, inputs: Mapping[int, Strides], outputs: Mapping[int, Strides]
) -> Program:
    """`inputs` and `outputs` give each slot's strides over `shape`."""
    written = [each if isinstance(each, Stage) else apply("conversion.wrap", each) for each in results]
    leaves, stages = in_order(written)
    tables = [stage.table for stage in stages if stage.table]
    places = _places([*leaves, *written], stages)
    if len(leaves) + len(written) + len(tables) > MOST_OPERANDS or max(places.values()) >= MOST_VALUES:
        raise Error(f"an elementwise chain takes {MOST_OPERANDS} tensors and {MOST_VALUES} live values at most")
    layouts = [
        inputs[leaf.index] if isinstance(leaf, Input) else spread(leaf.array.shape, leaf.array.strides, shape)
        for leaf in leaves
    ]
    references = [Slot(leaf.index) if isinstance(leaf, Input) else leaf.array for leaf in leaves]
    references += [*map(Slot, outputs), *(Slot(table.index) for table in tables)]
    plan = _plan(label, [*leaves, *written], stages, places, *_merged(shape, [*layouts, *outputs.values()]))
    return Program([(plan, references)])


def evaluate(value: Value) -> np.ndarray:
    """Compute a tree of constants now."""
    shapes = [leaf.array.shape for leaf in in_order([value])[0] if isinstance(leaf, Constant)]
    result = np.empty(np.broadcast_shapes(*shapes), value.dtype)
    program("constant", [value], result.shape, {}, {0: TensorInfo(result.shape, result.dtype).strides}).run([result])
    return result


def spread(shape: Shape, strides: Strides, result: Shape) -> Strides:
    """An operand's strides once it is broadcast."""
    own = tuple(0 if extent == 1 else stride for extent, stride in zip(shape, strides, strict=True))
    return (0,) * (len(result) - len(shape)) + own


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
    """At least three axes, in the output's memory order, with neighbours merged wherever every operand allows it."""
    axes = [(extent, strides) for extent, *strides in zip(shape, *layouts, strict=True) if extent > 1]
    extents: list[int] = []
    by_axis: list[list[int]] = []
    for extent, strides in sorted(axes, key=lambda axis: -abs(axis[1][-1])):
        if by_axis and by_axis[-1] == [stride * extent for stride in strides]:
            extent *= extents.pop()
            by_axis.pop()
        extents.append(extent)
        by_axis.append(strides)
    missing = max(0, 3 - len(extents))
    return [1] * missing + extents, list(zip(*[[0] * len(layouts)] * missing, *by_axis, strict=True))


def _plan(
    label: str,
    operands: Sequence[Value],
    stages: Sequence[Stage],
    places: dict[Value, int],
    shape: list[int],
    layouts: list[Strides],
) -> Plan:
    module = cpu.load_family("elementwise")
    *outer_shape, planes, rows, columns = shape
    sizes, value_count = [operand.dtype.itemsize for operand in operands], max(places.values()) + 1
    refills = any(row and not column for *_, row, column in layouts)  # A tile of one value, for every row.
    tile = _TILE_BYTES // (2 if value_count + refills > 4 else 1) // max(value.dtype.itemsize for value in places)
    is_dense = [strides[-1] == size for strides, size in zip(layouts, sizes, strict=True)]
    tables = {stage: len(operands) + i for i, stage in enumerate(stage for stage in stages if stage.table)}
    packed_stages = [module.pack_stage(_stage(module, stage, places, tables.get(stage, 0))) for stage in stages]
    packed_operands = [module.pack_operand(_operand(*each, columns)) for each in zip(sizes, layouts, strict=True)]
    tile_bytes = _TILE_BYTES + 3 * _WIDEST_GRANULE  # Slack for the stores that run past a tile's end.
    parameters = {
        "shape": {"planes": planes, "rows": rows, "columns": columns},
        "largest_block": {
            "planes": max(1, tile // (rows * columns)),
            "rows": _block_rows(columns, tile, sizes, layouts),
            "columns": columns if value_count == len(operands) and all(is_dense) else tile,
        },
        "outer_rank": len(outer_shape),
        "outer_shape": np.array(outer_shape, np.intp),
        "outer_strides": np.array([strides[:-3] for strides in layouts], np.intp),
        "operands": np.frombuffer(b"".join(packed_operands), np.uint8),
        "stages": np.frombuffer(b"".join(packed_stages), np.uint8),
        "input_count": sum(not isinstance(operand, Stage) for operand in operands),
        "operand_count": len(operands),
        "value_count": value_count,
        "stage_count": len(stages),
        "widest": max(range(len(operands)), key=lambda index: (is_dense[index], sizes[index], index)),
        "tile_bytes": tile_bytes,
        "kept": [stage.constants for stage in stages if stage.constants is not None],
    }
    count = math.prod(shape)
    return MicroKernel(label, bool, "elementwise.plan").plan(
        parameters,
        window=(count,),
        nanoseconds=count * (sum(value.dtype.itemsize for value in places) / 60 + sum(stage.cost for stage in stages)),
        scratch_bytes=value_count * tile_bytes + len(operands) * _WIDEST_GRANULE * 8,
    )


def _block_rows(columns: int, tile: int, sizes: Sequence[int], layouts: Sequence[Strides]) -> int:
    """How many whole rows to take at once; 1 for parts of a row."""
    copies_rows = any(
        column == size and row not in (0, columns * size)
        for size, (*_, row, column) in zip(sizes, layouts, strict=True)
    )
    if copies_rows and columns * max(sizes) >= _SHORT_ROW_BYTES:
        return 1
    rows, without_tail = tile // columns, _WIDEST_GRANULE // math.gcd(columns, _WIDEST_GRANULE)
    return max(1, rows - rows % without_tail or rows)


def _operand(size: int, strides: Strides, columns: int) -> dict[str, Any]:
    *_, plane_stride, row_stride, column_stride = strides
    row = [column * column_stride for column in range(min(columns, BLOCK_BYTES + 1))]
    return {
        "size": size,
        "plane_stride": plane_stride,
        "row_stride": row_stride,
        "column_stride": column_stride,
        "columns": repack([0], size, column_stride) if size < column_stride <= BLOCK_BYTES // 3 else NO_REPACK,
        "rows": repack(row, size, row_stride),
    }


def _stage(module: Any, stage: Stage, places: dict[Value, int], table: int) -> dict[str, Any]:
    family, _, row = stage.row.partition(".")
    return {
        "kernel": module.address_of_row(cpu.load_family(family), row),
        "constants": address_of(stage.constants),
        "table": table,
        "lane": lane_of(stage.sources[0].dtype),
        "target_lane": lane_of(stage.dtype),
        "target": places[stage],
        "sources": [places[source] for source in (*stage.sources, stage.sources[0], stage.sources[0])[:3]],
    }
