"""What all elementwise operators share: broadcasting, and a plan that runs a tree of row kernels a tile at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from acl.core.border import BorderMode, BorderSize
from acl.core.errors import Error
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.repack import BLOCK_BYTES, NO_REPACK, repack
from acl.runtime import cpu
from acl.runtime.kernels import MicroKernel, Program, Slot, address_of, lane_of

MOST_OPERANDS, MOST_VALUES = 16, 48  # The driver's limits.

_TILE_BYTES = 4096  # A few of these stay in the first-level cache.
_WIDEST_GRANULE = 64
_SHORT_ROW_BYTES = 512  # Shorter rows are cheaper to gather than to visit one by one.


@dataclass(frozen=True, eq=False)
class Input:
    """The operator's input at `index`."""

    index: int
    dtype: np.dtype[Any]


@dataclass(frozen=True, eq=False)
class Constant:
    """A contiguous array that belongs to the plan, and broadcasts as an input does."""

    array: np.ndarray

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype


@dataclass(frozen=True, eq=False)
class Stage:
    """The result of a row kernel, named "family.row", on one to three sources. `cost` is in nanoseconds per element."""

    row: str
    sources: tuple[Value, ...]
    dtype: np.dtype[Any]
    constants: np.ndarray | None = None
    cost: float = 0.0


Value = Input | Constant | Stage


class Elementwise(Operator):
    """An operator whose `compute` describes each output as a tree of stages over the inputs."""

    in_place = True

    def compute(self, *sources: Any) -> Stage | tuple[Stage, ...]:
        """`sources` has a `Value` for each input that is a tensor, and the others as they were given."""
        raise NotImplementedError

    def broadcast(self, **inputs: Any) -> Shape:
        """The shape of the result. Broadcasting along the last axis is a replicated border."""
        shapes = {name: each.shape for name, each in inputs.items() if isinstance(each, TensorInfo)}
        rank = max(map(len, shapes.values()), default=0)
        padded = [(1,) * (rank - len(shape)) + shape for shape in shapes.values()]
        extents = [set(along) - {1} for along in zip(*padded, strict=True)]
        if any(len(choices) > 1 for choices in extents):
            listed = " and ".join(f"{name} of shape {shape}" for name, shape in shapes.items())
            raise Error(f"{listed} don't broadcast: from the last axis on, extents must be equal or 1")
        result = tuple(max(choices, default=1) for choices in extents)
        if rank and result[-1] > 1 and any(shape[-1] == 1 for shape in padded):
            self.border_mode, self.border_size = BorderMode.REPLICATE, BorderSize(0, result[-1] - 1, 0, 0)
        return result

    def accepts(self, index: int, strides: Strides) -> bool:
        return True

    def plan(self, strides: Sequence[Strides]) -> Program:
        sources = [Input(i, each.dtype) if isinstance(each, TensorInfo) else each for i, each in enumerate(self.inputs)]
        results = self.compute(*sources)
        results = results if isinstance(results, tuple) else (results,)
        leaves, stages = _in_order(results)
        shape = self.outputs[0].shape
        references: list[Slot | np.ndarray] = []
        layouts = []
        for leaf in leaves:
            if isinstance(leaf, Input):
                references.append(Slot(leaf.index))
                layouts.append(_broadcast_strides(self.inputs[leaf.index].shape, strides[leaf.index], shape))
            else:
                references.append(leaf.array)
                layouts.append(_broadcast_strides(leaf.array.shape, leaf.array.strides, shape))
        references += [Slot(index) for index in range(len(self.inputs), len(strides))]
        layouts += strides[len(self.inputs) :]
        driver = MicroKernel(self.kernel.label, self.kernel.is_selected, "elementwise.plan")
        return Program([(_plan(driver, [*leaves, *results], stages, *_merged(shape, layouts)), references)])


def _in_order(results: Sequence[Stage]) -> tuple[list[Input | Constant], list[Stage]]:
    """The leaves, and the stages with each after its sources."""
    seen: dict[Value, None] = {}

    def visit(value: Value) -> None:
        if value not in seen:
            for source in value.sources if isinstance(value, Stage) else ():
                visit(source)
            seen[value] = None

    for result in results:
        visit(result)
    return [each for each in seen if not isinstance(each, Stage)], [each for each in seen if isinstance(each, Stage)]


def _broadcast_strides(shape: Shape, strides: Strides, result: Shape) -> Strides:
    own = tuple(0 if extent == 1 else stride for extent, stride in zip(shape, strides, strict=True))
    return (0,) * (len(result) - len(shape)) + own


def _merged(shape: Shape, layouts: Sequence[Strides]) -> tuple[list[int], list[Strides]]:
    """At least two axes, in the output's memory order, with neighbours merged wherever every operand allows it."""
    axes = [(extent, strides) for extent, *strides in zip(shape, *layouts, strict=True) if extent > 1]
    extents: list[int] = []
    by_axis: list[list[int]] = []
    for extent, strides in sorted(axes, key=lambda axis: -abs(axis[1][-1])):
        if by_axis and by_axis[-1] == [stride * extent for stride in strides]:
            extent *= extents.pop()
            by_axis.pop()
        extents.append(extent)
        by_axis.append(strides)
    missing = max(0, 2 - len(extents))
    return [1] * missing + extents, list(zip(*[[0] * len(layouts)] * missing, *by_axis, strict=True))


def _plan(
    driver: MicroKernel, operands: Sequence[Value], stages: Sequence[Stage], shape: list[int], layouts: list[Strides]
) -> Any:
    module = cpu.load_family("elementwise")
    values = {value: index for index, value in enumerate(dict.fromkeys([*operands, *stages]))}
    if len(operands) > MOST_OPERANDS or len(values) > MOST_VALUES:
        raise Error(f"an elementwise chain takes {MOST_OPERANDS} tensors and {MOST_VALUES} values at most")
    *outer_shape, rows, columns = shape
    sizes = [operand.dtype.itemsize for operand in operands]
    tile = _TILE_BYTES // max(value.dtype.itemsize for value in values)
    needs_tiles = len(values) > len(operands) or any(
        each[-1] != size for each, size in zip(layouts, sizes, strict=True)
    )
    constants = [None if stage.constants is None else np.ascontiguousarray(stage.constants) for stage in stages]
    packed_stages = [module.pack_stage(_stage(*each, values)) for each in zip(stages, constants, strict=True)]
    packed_operands = [module.pack_operand(_operand(*each, columns)) for each in zip(sizes, layouts, strict=True)]
    tile_bytes = _TILE_BYTES + 3 * _WIDEST_GRANULE  # Slack for the stores that run past a tile's end.
    parameters = {
        "rows": rows,
        "columns": columns,
        "outer_rank": len(outer_shape),
        "outer_shape": np.array(outer_shape, np.intp),
        "outer_strides": np.array([strides[:-2] for strides in layouts], np.intp),
        "operands": np.frombuffer(b"".join(packed_operands), np.uint8),
        "stages": np.frombuffer(b"".join(packed_stages), np.uint8),
        "input_count": sum(not isinstance(operand, Stage) for operand in operands),
        "operand_count": len(operands),
        "value_count": len(values),
        "stage_count": len(stages),
        "block_rows": _block_rows(columns, tile, sizes, layouts),
        "block_columns": tile if needs_tiles else columns,
        "tile_bytes": tile_bytes,
        "kept": [each for each in constants if each is not None],
    }
    count = math.prod(shape)
    return driver.plan(
        parameters,
        window=(count,),
        nanoseconds=count * (sum(value.dtype.itemsize for value in values) / 60 + sum(stage.cost for stage in stages)),
        scratch_bytes=len(values) * tile_bytes + len(operands) * _WIDEST_GRANULE * 8,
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
    *_, row_stride, column_stride = strides
    row = [column * column_stride for column in range(min(columns, BLOCK_BYTES + 1))]
    return {
        "size": size,
        "row_stride": row_stride,
        "column_stride": column_stride,
        "columns": repack([0], size, column_stride) if size < column_stride < BLOCK_BYTES else NO_REPACK,
        "rows": repack(row, size, row_stride),
    }


def _stage(stage: Stage, constants: np.ndarray | None, values: dict[Value, int]) -> dict[str, Any]:
    family, _, row = stage.row.partition(".")
    return {
        "kernel": cpu.load_family(family).ROWS[row],
        "constants": address_of(constants),
        "lane": lane_of(stage.sources[0].dtype),
        "target_lane": lane_of(stage.dtype),
        "target": values[stage],
        "sources": [values[source] for source in (*stage.sources, stage.sources[0], stage.sources[0])[:3]],
    }
