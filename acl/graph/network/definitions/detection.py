"""What detectors add to the usual layers, in NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from acl.graph.ir.symbols import INT64, Symbol, through_numpy
from acl.graph.network.definitions.registry import define, filled


def _keep_apart(low: np.ndarray, high: np.ndarray, order: np.ndarray, overlap: float, limit: int) -> list[int]:
    areas, kept = (high - low).prod(1), list[int]()
    while order.size and len(kept) < limit:
        best, order = order[0], order[1:]
        kept.append(best)
        common = (np.minimum(high[best], high[order]) - np.maximum(low[best], low[order])).clip(0).prod(1)
        order = order[~(common / (areas[best] + areas[order] - common) > overlap)]
    return kept


@define("NonMaxSuppression", eager=True)
def non_max_suppression(
    boxes: np.ndarray, scores: np.ndarray, *limits: np.ndarray | None, center_point_box: int = 0
) -> np.ndarray:
    defaults: tuple[Any, ...] = (0, 0.0, -math.inf)
    count, overlap, least = (d if x is None else x.item() for x, d in zip(filled(limits, 3), defaults, strict=True))
    a, b = boxes[..., :2], boxes[..., 2:]
    low, high = (a - b / 2, a + b / 2) if center_point_box else (np.minimum(a, b), np.maximum(a, b))
    rows = []
    for image, label in np.ndindex(scores.shape[:2]):
        candidates = np.flatnonzero(scores[image, label] > least)
        order = candidates[np.argsort(-scores[image, label, candidates], kind="stable")]
        rows += [(image, label, box) for box in _keep_apart(low[image], high[image], order, overlap, count)]
    return np.array(rows, INT64).reshape(-1, 3)


def _bin_weights(start: float, length: float, bins: int, ratio: int, size: int) -> np.ndarray:
    """(bins, size): each bin's mean over bilinear samples along one axis."""
    samples = ratio or math.ceil(length / bins)
    if samples < 1:
        return np.zeros((bins, size))
    position = start + (np.arange(bins * samples) + 0.5) * length / (bins * samples)
    weights = np.maximum(1 - np.abs(position.clip(0, size - 1)[:, None] - np.arange(size)), 0)
    weights *= ((position >= -1) & (position <= size))[:, None]
    return weights.reshape(bins, samples, size).mean(1)


def _align(
    images: np.ndarray, boxes: np.ndarray, owners: np.ndarray, bins: tuple[int, int], ratio: int, shortest: float
) -> np.ndarray:
    result = np.empty((len(boxes), images.shape[1], *bins), images.dtype)
    for index, (left, top, right, bottom) in enumerate(boxes):
        rows = _bin_weights(top, max(bottom - top, shortest), bins[0], ratio, images.shape[2])
        columns = _bin_weights(left, max(right - left, shortest), bins[1], ratio, images.shape[3])
        met_rows, met_columns = np.flatnonzero(rows.any(0)), np.flatnonzero(columns.any(0))
        crop = images[owners[index]][:, met_rows[:, None], met_columns]
        result[index] = rows[:, met_rows] @ crop @ columns[:, met_columns].T
    return result


@define("RoiAlign", mode=("avg",), coordinate_transformation_mode=("half_pixel", "output_half_pixel"))
def roi_align(
    x: Symbol,
    rois: Symbol,
    batch_indices: Symbol,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Symbol:
    centred = opset >= 16 and coordinate_transformation_mode == "half_pixel"
    bins, operands = (output_height, output_width), [x, rois * spatial_scale - 0.5 * centred, batch_indices]
    options = {"bins": bins, "ratio": sampling_ratio, "shortest": -math.inf if centred else 1.0}
    return through_numpy(_align, operands, (rois.shape[0], x.shape[1], *bins), x.dtype, **options)
