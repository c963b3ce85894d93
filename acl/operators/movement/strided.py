"""Plans for the one strided copy: simplify the axes, then pick two of them and a method for their tile."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from acl.operators.repack import BLOCK_BYTES, NO_REPACK, repack
from acl.runtime.kernels import MicroKernel, Plan

KERNEL = MicroKernel("strided_copy", lambda _: True, "copy.strided")

_LANE_SIZES = (1, 2, 4, 8)
_LONG_RUN_BYTES = 1024
_SHORT_AXIS = 8  # A loop over fewer units than this costs more to start than to run.
_MOST_LISTED, _LISTED_SPAN = 2048, 32768  # Units, and their bytes in the source: both stay in the first-level cache.
_CROWDED_STRIDE = 512  # Lines that are a multiple of this apart share a few sets of that cache.
_BYTES_PER_NANOSECOND = 30


class Axis(NamedTuple):
    """An extent, with its byte strides."""

    extent: int
    source: int
    target: int


_NO_AXIS = Axis(1, 0, 0)


class _Tile(NamedTuple):
    method: str
    rows: Axis
    columns: Axis
    outer: list[Axis]
    shuffle: dict[str, Any] = NO_REPACK
    starts: Any = ()


def copy_plan(shape: Sequence[int], itemsize: int, source: Sequence[int], target: Sequence[int]) -> Plan:
    """Copy a non-empty `shape` between two sets of byte strides, of any sign. The operands are source and target."""
    axes = list(map(Axis, shape, source, target))
    backwards = [axis for axis in axes if axis.target < 0]
    unit, axes = simplified([_reversed(axis) if axis.target < 0 else axis for axis in axes], itemsize)
    tile = _tile(unit, axes)
    if tile.method in ("transposed", "staged", "deinterleaved") and tile.rows.source < 0:
        backwards.append(tile.rows)
        tile = tile._replace(rows=_reversed(tile.rows))
    return _plan(tile, unit, math.prod(shape) * itemsize, backwards, is_identity=tuple(source) == tuple(target))


def interleave_plan(
    count: int, shape: Sequence[int], itemsize: int, source: Sequence[int], target: Sequence[int]
) -> Plan | None:
    """Merge `count` sources of one layout into pixels in one pass, if that can be done.

    The operands are the first source, the target and the other sources.
    """
    _, axes = simplified(map(Axis, shape, source, target), 0)
    rows = Axis(count, 0, itemsize)
    if not axes or not _interleaves(itemsize, rows, axes[0]):
        return None
    tile = _Tile("interleaved", rows, axes[0], axes[1:])
    return _plan(tile, itemsize, count * math.prod(shape) * itemsize, [], rows_are_operands=True)


def simplified(axes: Iterable[Axis], itemsize: int) -> tuple[int, list[Axis]]:
    """The bytes that are contiguous on both sides, and the other axes merged, with the target's fastest first."""
    merged = [Axis(itemsize, 1, 1)]
    for axis in sorted((axis for axis in axes if axis.extent > 1), key=lambda axis: abs(axis.target)):
        last = merged[-1]
        if (axis.source, axis.target) == (last.extent * last.source, last.extent * last.target):
            merged[-1] = last._replace(extent=last.extent * axis.extent)
        else:
            merged.append(axis)
    return merged[0].extent, merged[1:]


def outer_walk(axes: Sequence[Axis]) -> dict[str, Any]:
    """The `Outer` of `movement/strided.pxd`."""
    return {"axes": np.array(axes or [_NO_AXIS], np.intp), "count": max(len(axes), 1)}


def _reversed(axis: Axis) -> Axis:
    return Axis(axis.extent, -axis.source, -axis.target)


def _tile(unit: int, axes: list[Axis]) -> _Tile:
    if not axes or unit >= _LONG_RUN_BYTES:
        return _next_as_rows("runs", Axis(unit, 1, 1), axes)
    dense = axes[0].target == unit
    tile = (dense and (_few_channels(unit, axes) or _dense_rows(unit, axes))) or _any_units(axes)
    is_small = tile.method == "transposed" and max(tile.rows.extent, tile.columns.extent) < 2 * _SHORT_AXIS
    if is_small or (tile.method == "units" and axes[0].extent < 2 * _SHORT_AXIS):
        return _listed(unit, axes) or tile
    return tile


def _next_as_rows(method: str, columns: Axis, others: list[Axis], shuffle: dict[str, Any] = NO_REPACK) -> _Tile:
    return _Tile(method, others[0] if others else _NO_AXIS, columns, others[1:], shuffle)


def _interleaves(unit: int, channels: Axis, pixels: Axis) -> bool:
    return unit in (1, 2, 4) and 2 <= channels.extent <= 4 and pixels[1:] == (unit, channels.extent * unit)


def _few_channels(unit: int, axes: list[Axis]) -> _Tile | None:
    """Pixels of two to four channels, on one side."""
    first, *others = axes
    if others and _interleaves(unit, first, others[0]) and others[0].extent >= _SHORT_AXIS:
        return _Tile("interleaved", first, others[0], others[1:])
    if unit in (1, 2, 4) and first.source in (2 * unit, 3 * unit, 4 * unit) and first.extent >= _SHORT_AXIS:
        channels = next((axis for axis in others if abs(axis.source) == unit), _NO_AXIS)
        if channels.extent * unit <= first.source:
            return _Tile("deinterleaved", channels, first, [axis for axis in others if axis is not channels])
    return None


def _dense_rows(unit: int, axes: list[Axis]) -> _Tile | None:
    first, *others = axes
    if first.source == 0 and first.extent * unit > BLOCK_BYTES:
        if unit in _LANE_SIZES:
            return _next_as_rows("splat", first, others)
        return _next_as_rows("repeated", first, others) if first.extent >= 4 * _SHORT_AXIS else None
    if shuffled := _shuffled(unit, axes, 1):
        return shuffled
    rows = next((axis for axis in others if abs(axis.source) == unit), None)
    if rows and unit in _LANE_SIZES and max(rows.extent, first.extent) * unit >= BLOCK_BYTES:
        is_crowded = first.source % _CROWDED_STRIDE == 0 and min(rows.extent, first.extent) >= 8 * _SHORT_AXIS
        return _Tile(
            "staged" if is_crowded else "transposed", rows, first, [axis for axis in others if axis is not rows]
        )
    return _shuffled(unit, axes, 0)


def _shuffled(unit: int, axes: list[Axis], inner: int) -> _Tile | None:
    """Columns of a few bytes each, which `inner` axes rearrange."""
    column_bytes = unit * math.prod(axis.extent for axis in axes[:inner])
    if len(axes) <= inner or column_bytes > BLOCK_BYTES or axes[inner].target != column_bytes:
        return None
    columns = axes[inner]
    starts = itertools.product(*([axis.source * at for at in range(axis.extent)] for axis in axes[:inner]))
    offsets = [sum(start) + byte for start in starts for byte in range(unit)]
    if columns.source >= 0:
        how = repack(offsets, 1, columns.source)
    else:  # The mirror image of a forward walk.
        how = repack([-offset for offset in offsets], 1, -columns.source)
        pattern = bytes(BLOCK_BYTES - 1 - index for index in how["pattern"])
        how = how | {"unit_stride": columns.source, "lowest": 1 - BLOCK_BYTES - how["lowest"], "pattern": pattern}
    is_worthwhile = how["units_per_block"] > 1 - inner and columns.extent >= 4 * (
        how["units_per_block"] + how["margin"]
    )
    return _next_as_rows("shuffled", columns, axes[inner + 1 :], how) if is_worthwhile else None


def _listed(unit: int, axes: list[Axis]) -> _Tile | None:
    """The target's fastest axes as one list of offsets, if several fit. At least one axis is left for threads."""
    starts, taken = np.zeros(1, np.intp), 0
    for axis in axes[:-1]:
        fits = axis.extent * len(starts) <= _MOST_LISTED and axis.extent * abs(axis.source) <= _LISTED_SPAN
        if axis.target != unit * len(starts) or not fits:
            break
        starts, taken = np.add.outer(np.arange(axis.extent) * axis.source, starts).reshape(-1), taken + 1
    if taken < 2:
        return None
    rows = min(axes[taken:], key=lambda axis: abs(axis.source))
    return _Tile("listed", rows, _NO_AXIS, [axis for axis in axes[taken:] if axis is not rows], starts=starts)


def _any_units(axes: list[Axis]) -> _Tile:
    """The target's fastest axis with the source's, unless short axes would leave the tile too small."""
    columns, *others = axes
    rows = min(others, key=lambda axis: abs(axis.source) or math.inf, default=_NO_AXIS)
    if abs(rows.source) >= abs(columns.source) and others:
        rows = others[0]
    if columns.extent < _SHORT_AXIS:
        longer = next((axis for axis in others if axis.extent >= _SHORT_AXIS), None)
        rows, columns = (columns, longer) if longer else (rows, columns)
    return _Tile("units", rows, columns, [axis for axis in axes if axis is not rows and axis is not columns])


def _plan(
    tile: _Tile,
    unit: int,
    size: int,
    backwards: list[Axis],
    is_identity: bool = False,
    rows_are_operands: bool = False,
) -> Plan:
    """`backwards` are the axes that the tile walks from their ends."""
    keeps_rows_whole = tile.method in ("interleaved", "deinterleaved")
    keeps_rows_whole |= tile.method in ("transposed", "staged", "units") and tile.rows.extent < min(
        tile.columns.extent, 256
    )
    parameters = {
        "method": tile.method,
        "outer": outer_walk(tile.outer),
        "rows": tile.rows._asdict(),
        "columns": tile.columns._asdict(),
        "unit": unit,
        "source_start": sum((axis.extent - 1) * axis.source for axis in backwards),
        "target_start": sum((axis.extent - 1) * axis.target for axis in backwards),
        "keeps_rows_whole": keeps_rows_whole,
        "rows_are_operands": rows_are_operands,
        "is_identity": is_identity,
        "shuffle": tile.shuffle,
        "starts": np.asarray(tile.starts, np.intp),
        "start_count": len(tile.starts),
    }
    places = math.prod(axis.extent for axis in tile.outer)
    window = places, 1 if keeps_rows_whole else tile.rows.extent, tile.columns.extent
    steps = size // unit if tile.method in ("units", "listed") else 0
    return KERNEL.plan(parameters, window=window, nanoseconds=size / _BYTES_PER_NANOSECOND + steps / 2)
