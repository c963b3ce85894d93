"""The tables that drive the resize kernels. Each function gives parameters, scratch bytes and a row's nanoseconds."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from acl.core.border import BorderMode
from acl.operators.images.base import stored_value
from acl.operators.images.picking import (
    LONGEST_ROW_BYTES,
    NO_PICKING,
    picking,
    shared,
    units_per_window,
    vector_bytes,
    weighted_picking,
    with_last_repeated,
)
from acl.operators.images.sampling import Taps, q15
from acl.operators.repack import BLOCK_BYTES
from acl.runtime.kernels import lane_of

if TYPE_CHECKING:
    from acl.operators.images.resize import Resample

Tables = tuple[dict[str, Any], int, float]

# A pixel of more channels is worth a vector of its own, and may have any stride.
NARROW_CHANNELS = 8
# A tile's blended row and its results take this much each, so that they stay in the L1 cache.
_TILE_BYTES = 4096
_DIRECT = "resize_direct"


def nearest(op: Resample, source: dict[str, int]) -> Tables:
    offsets, row_bytes = op.columns.nearest() * source["pixel"], op.width * op.pixel_bytes
    picks = op.pixel_bytes <= BLOCK_BYTES and row_bytes <= LONGEST_ROW_BYTES
    parameters = {
        "row_offsets": with_last_repeated(op.rows.nearest() * source["row"]),
        "column_offsets": offsets,
        "picking": picking(_DIRECT, offsets[:, None] + np.arange(op.pixel_bytes), row_bytes) if picks else NO_PICKING,
        "pixel_bytes": op.pixel_bytes,
    }
    return parameters, 0, len(offsets) * op.pixel_bytes / 15


def two_taps(op: Resample, source: dict[str, int]) -> Tables:
    columns, source_bytes, target_bytes = op.columns.taps(), op.width * op.channels, op.columns.outputs * op.channels
    parameters = {
        "row_pairs": with_last_repeated(_pairs(op.rows.taps(), source["row"])),
        "sign": 0x80 * (op.inputs[0].dtype.kind == "i"),
        "last_whole_vector": source_bytes - 64 if source["pixel"] == op.channels else -(2**63),
    }
    # The costs are in bytes of vector work for each output row.
    if op.channels <= NARROW_CHANNELS and source_bytes <= LONGEST_ROW_BYTES:
        pairs = columns.indices[:, None, [0, -1]] * op.channels + np.arange(op.channels)[:, None]
        weights = q15(1 - columns.weights[:, 0]).repeat(op.channels)
        tables, compaction = weighted_picking(_DIRECT, pairs.reshape(-1, 2), weights[:, None, None], source_bytes)
        parameters |= {"column_pairs": 0, "picking": tables, "compaction": compaction}
        across = 3 * target_bytes * BLOCK_BYTES / tables["step"]
        rows_first = source_bytes + across
    else:
        parameters |= {"column_pairs": _pairs(columns, source["pixel"]), "picking": NO_PICKING}
        parameters["compaction"] = bytes(BLOCK_BYTES)
        across, rows_first = 2 * target_bytes, math.inf
    columns_first = min(op.height / op.rows.outputs, 2) * across + target_bytes
    pitch = -(-(target_bytes if columns_first < rows_first else source_bytes) // 64) * 64 + 64
    parameters |= {"columns_first": columns_first < rows_first, "pitch": pitch}
    return parameters, 2 * pitch, min(rows_first, columns_first) / 25


def _nearer_first(taps: Taps, stride: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The offsets of the nearer and the farther source, and the farther's weight."""
    (first, last), weight = taps.indices[:, [0, -1]].T * stride, 1 - taps.weights[:, 0]
    near, far = np.where(weight > 0.5, [last, first], [first, last])
    return near, far, np.minimum(weight, 1 - weight)


def _pairs(taps: Taps, stride: int) -> np.ndarray:
    """A source of no weight isn't read."""
    near, far, weight = _nearer_first(taps, stride)
    return np.column_stack([near, np.where(q15(weight), far, near), q15(weight)]).astype(np.intp)


def four_corners(op: Resample, source: dict[str, int]) -> Tables:
    parameters = {}
    for name, axis, stride in (("row_pairs", op.rows, source["row"]), ("column_pairs", op.columns, source["pixel"])):
        near, far, weight = _nearer_first(axis.taps(), stride)
        weight = np.where(near == far, 0, weight)
        weights = np.column_stack([1 - weight, weight]).astype(np.float32).view(np.intp)
        parameters[name] = np.column_stack([near, np.where(weight, far, near), weights])
    return parameters, op.pixel_bytes, op.columns.outputs * op.pixel_bytes / 35


def many_taps(op: Resample, source: dict[str, int]) -> Tables:
    rows, channels, source_bytes = op.rows.taps().weighty_first(), op.channels, op.width * op.channels
    firsts, weights = op.columns.taps().consecutive()
    pairs = _q14(_with_even_taps(weights)).reshape(len(firsts), -1, 2).repeat(channels, axis=0)
    elements = (firsts[:, None] * channels + np.arange(channels)).reshape(-1, 1)
    # Windows and taps of no weight reach past the end of the row.
    scratch_bytes = 2 * (source_bytes + 2 * pairs.shape[1] * channels + 64)
    units = 2 * elements + [0, 1, 2 * channels, 2 * channels + 1]
    tables, compaction = weighted_picking(_DIRECT, units, pairs, scratch_bytes)
    parameters = {
        **_row_tables(rows, source),
        "row_weights": _q14(rows.weights).repeat(2, axis=1),
        "source_bytes": source_bytes,
        "picking": tables,
        "tap_pairs": pairs.shape[1],
        "compaction": compaction,
        "sign": 0x80 * (op.inputs[0].dtype.kind == "u"),
    }
    return parameters, scratch_bytes, (source_bytes * op.rows.tap_count + 3 * pairs.size) / 25


def _q14(weights: np.ndarray) -> np.ndarray:
    """Rounding the running sum keeps the total exact, so that a flat image stays flat."""
    return np.diff(np.rint(weights.cumsum(axis=1) * 2**14), prepend=0).astype(np.int16)


def _with_even_taps(weights: np.ndarray) -> np.ndarray:
    return np.column_stack([weights, np.zeros((len(weights), weights.shape[1] % 2))])


def _row_tables(rows: Taps, source: dict[str, int]) -> dict[str, Any]:
    return {
        "row_offsets": with_last_repeated(rows.indices * source["row"]),
        "row_counts": np.count_nonzero(rows.weights, axis=1),
        "row_taps": rows.weights.shape[1],
    }


def separable(op: Resample, source: dict[str, int], floats: np.dtype) -> Tables:
    x, rows, has_constant = op.inputs[0], op.rows.taps().weighty_first(), op.border_mode is BorderMode.CONSTANT
    constant = stored_value(op.sampling.border_value, x) * has_constant
    parameters = {
        "stored": lane_of(x.dtype),
        "working": lane_of(floats),
        **_row_tables(rows, source),
        "row_weights": np.column_stack([_outside(rows) * constant, rows.weights]).astype(floats),
        "constant_pixel": np.full(op.channels, constant, floats) if has_constant else 0,
        "shift": np.array([op.shift], floats),
        **_column_tables(
            op, _with_border_pixels(op.columns.taps(), op.width) if has_constant else op.columns.taps(), floats
        ),
    }
    work = op.width * (op.rows.tap_count + 1) + 2 * op.columns.outputs * (op.columns.tap_count + 1)
    return parameters, 2 * parameters["pitch"], work * op.channels * floats.itemsize / 100


def _outside(taps: Taps) -> np.ndarray:
    """The constant border's share of each output."""
    return np.asarray((1 - taps.weights.sum(axis=1)).round(12))


def _with_border_pixels(taps: Taps, extent: int) -> Taps:
    """The constant border as one more tap: pixel -1 if the others reach the left edge, or else pixel `extent`."""
    side = np.where(taps.indices.min(axis=1) == 0, -1, extent)
    return Taps(np.column_stack([taps.indices, side]), np.column_stack([taps.weights, _outside(taps)]))


def _column_tables(op: Resample, taps: Taps, floats: np.dtype) -> dict[str, Any]:
    (firsts, weights), channels, outputs = taps.consecutive(), op.channels, op.columns.outputs
    lanes, step = vector_bytes("resize") // 4, 0
    if floats == np.float32 and channels <= min(NARROW_CHANNELS, lanes // 2):
        step = units_per_window((firsts[:, None] * channels + np.arange(channels)).reshape(-1, 1), lanes)
        step *= step >= 2 * channels
    weights = ((weights if step else _with_even_taps(weights)) * op.gain).astype(floats)
    count, pixel_bytes = weights.shape[1], channels * floats.itemsize

    tile_width = math.ceil(max(_TILE_BYTES / pixel_bytes, 8 * count) / max(op.width / outputs, 1))
    tile_width = math.ceil(outputs / math.ceil(outputs / tile_width))
    tile_width += -tile_width % (step or 1)
    edges = np.arange(0, outputs, tile_width)
    lefts = np.minimum.reduceat(firsts, edges).clip(0, op.width - 1)
    spans = (np.maximum.reduceat(firsts, edges) + count).clip(1, op.width) - lefts
    starts, places = (firsts - lefts.repeat(tile_width)[:outputs]) * pixel_bytes, np.arange(outputs) * weights[0].nbytes
    if step:
        starts, recipes = _shared_vectors(starts, weights, channels, step, lanes)
        weights, places = shared(recipes)
    # Room for a pixel on either side, for taps of no weight beyond the edge, and for whole vectors.
    lead = -(-pixel_bytes // 64) * 64
    return {
        "tiles": np.column_stack([lefts, spans]),
        "tile_width": tile_width,
        "lead": lead,
        "pitch": lead + (max(int(spans.max()) + 1 + count, tile_width) * pixel_bytes // 64 + 2) * 64,
        "groups": np.column_stack([starts, places]),
        "group_weights": weights,
        "column_taps": count,
        "step": step,
        "groups_per_tile": tile_width * channels // step if step else tile_width,
    }


def _shared_vectors(
    starts: np.ndarray, weights: np.ndarray, channels: int, step: int, lanes: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each `step` elements, where their window starts; and their permutation, then a vector of weights per tap."""
    total = len(starts) * channels
    elements = np.minimum(np.arange(0, total, step)[:, None] + np.minimum(np.arange(lanes), step - 1), total - 1)
    columns, channel = np.divmod(elements, channels)
    offsets = starts[columns] + 4 * channel
    windows = offsets.min(axis=1)
    orders = ((offsets - windows[:, None]) // 4).astype(np.int32)
    return windows, np.concatenate([orders[:, None], weights.view(np.int32)[columns].swapaxes(1, 2)], axis=1)
