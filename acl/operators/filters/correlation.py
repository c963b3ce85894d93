"""Filtering by any matrix."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.tensor import TensorInfo
from acl.operators.base import type_label
from acl.operators.filters.sweep import Filter, Method, Pass, Sweep, division, sweep_kernel

_LARGEST_SIDE = 255
_LARGEST_TOTAL = 1e30  # Of the weights' magnitudes, so that sums of bytes stay finite.


class Correlation(Filter):
    """`size`, if given, is the side that the matrix must have; it may then be flat."""

    kernels = (
        sweep_kernel("fp32_correlation", lambda filter: filter.is_float),
        sweep_kernel("u8_correlation_exact", lambda filter: filter.is_exact),
        sweep_kernel("u8_correlation_float", lambda filter: True),
    )

    def __init__(
        self,
        x: TensorInfo,
        *,
        matrix: Any,
        size: int | None = None,
        scale: Any = 1,
        dtype: Any = None,
        border: Any = "replicate",
        border_value: Any = 0,
        layout: Any = "NHWC",
    ) -> None:
        self._read_image(x, layout, takes_floats=True)
        self._matrix = _read_matrix(matrix, size)
        self._read_window(self._matrix.shape, border, border_value)
        self._scale = arguments.real("scale", scale) or math.fsum(self._matrix.flat) or 1.0
        if self._scale < 0:
            self._matrix, self._scale = -self._matrix, -self._scale
        magnitude = math.fsum(abs(self._matrix).flat)
        if magnitude / self._scale > _LARGEST_TOTAL:
            raise Error(f"the magnitudes of matrix / scale must sum to at most {_LARGEST_TOTAL}, got scale {scale}")
        self._highest = int(255 * magnitude)
        are_whole = self._scale.is_integer() and (self._matrix == self._matrix.clip(-32768, 32767).round()).all()
        self.is_exact = bool(are_whole) and self._highest + self._scale < 2**31
        result = x.dtype if dtype is None else arguments.dtype("dtype", dtype)
        results = ("float32",) if self.is_float else ("uint8", "int16", "float32")
        if result.name not in results:
            raise Error(f"the result for {x.dtype} must be {' or '.join(results)}, got {result}")
        self.is_exact &= result.kind != "f"
        self.outputs = (TensorInfo(x.shape, result),)

    def sweep(self) -> Sweep:
        result = type_label(self.outputs[0]).replace("fp", "f")
        weights: np.ndarray
        if self.is_exact:
            # A line holds each pixel beside the one below it, so that one instruction weighs both.
            below = np.vstack([self._matrix[1:], np.zeros(self.size[1])])
            pairs = np.stack([self._matrix, below], axis=-1).astype(np.int16)
            pairs[1::2] = 0
            weights, first = pairs.view(np.uint32)[..., 0], Pass("pair_u8_u32", 2)
            name, ending = f"weigh_u32_{result}", division(int(self._scale), self._highest, 32) or {}
        else:
            weights, name, ending = (self._matrix / self._scale).astype(np.float32), f"weigh_f32_{result}", {}
            first = self._copy(rows=1) if self.is_float else Pass("even_u8_f32", 1, weights=np.ones(1, np.float32))
        used = np.argwhere(weights).tolist() or [list(self.radii)]
        taps = [(row, column - self.radii[1]) for row, column in used]
        chosen = np.array([weights[row, column] for row, column in used])
        passes = [first, Pass(name, taps=taps, weights=chosen, output=0, ending=ending)]
        return Sweep(passes, 4, Method.RING, lines=self.size[0], cost=1 + len(taps) / 2 / self.x.dtype.itemsize)


def _read_matrix(matrix: Any, size: int | None) -> np.ndarray:
    try:
        given = np.asarray(matrix)
    except (TypeError, ValueError):
        given = np.empty(0)
    if size and given.shape not in ((size, size), (size * size,)):
        raise arguments.refusal("matrix", matrix, f"{size} by {size} numbers")
    given = given.reshape(size, size) if size else given
    if given.ndim != 2 or not all(side % 2 and side <= _LARGEST_SIDE for side in given.shape):
        raise Error(f"matrix must have two odd sides of at most {_LARGEST_SIDE}, got shape {given.shape}")
    if given.dtype.kind not in "biuf" or not (abs(given.astype(np.float64)) <= _LARGEST_TOTAL).all():
        raise arguments.refusal("matrix", matrix, f"finite numbers no larger than {_LARGEST_TOTAL}")
    return np.array(given, np.float64, order="C")
