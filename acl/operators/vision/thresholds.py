"""From levels to masks, and CLAHE. See `vision/thresholds.pxd` and `vision/clahe.pxd`."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.border import BorderMode, BorderSize
from acl.core.errors import Error
from acl.core.sizes import less
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.base import Operator, is_dense, require_tensor
from acl.operators.sliding import ImageAxes
from acl.operators.steps import Step, only_kernel
from acl.operators.vision.base import COUNT, PlaneOperator
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, lane_of, workspace

_RANGE_TYPES = ("uint8", "int8", "uint16", "int16", "int32", "float32")
_MOST_CHANNELS = 4
_LARGEST_WINDOW = 2047
_MOST_TILES = 1024  # Each way.
_LEVELS = 256
_TILE_TABLES = only_kernel("u8_clahe_tables", "masks.tile_tables")


class Ranging(Operator):
    kernels = (only_kernel("in_range", "masks.in_range"),)

    def __init__(self, x: TensorInfo, *, low: object, high: object) -> None:
        if require_tensor("x", x).dtype.name not in _RANGE_TYPES or x.quantization:
            raise Error(f"x must be plain {', '.join(_RANGE_TYPES[:-1])} or float32, got {x}")
        self._axes = ImageAxes.of("x", x, DataLayout.NHWC)
        self._extents = self._axes.extents(x.shape)
        if not 1 <= self._extents[3] <= _MOST_CHANNELS:
            raise Error(f"x must have 1 to {_MOST_CHANNELS} channels, which come last, got {x}")
        self._channels = int(self._extents[3])
        self._low, self._high = _bounds("low", low, self._channels), _bounds("high", high, self._channels)
        self.inputs, self.outputs = (x,), (TensorInfo(x.shape if x.ndim == 2 else x.shape[:-1], "bool"),)

    def accepts(self, index: int, strides: Strides) -> bool:
        x = self.inputs[0]
        return strides[-1] == 1 if index else is_dense(x, strides, from_axis=2 if x.ndim == 4 else 1)

    def plan(self, strides: Sequence[Strides]) -> Plan:
        (batch, height, width, _), x = self._extents, self.inputs[0]
        job = {
            "width": width,
            "channels": self._channels,
            "lane": lane_of(x.dtype),
            "x_strides": list(self._axes.strides(strides[0])[:2]),
            "out_strides": [0, *strides[1]][-3:-1],
            "low": self._low,
            "high": self._high,
        }
        return self.kernel.plan(job, window=(batch, height), nanoseconds=x.nbytes / 25, scratch_bytes=256)


def _bounds(name: str, value: Any, channels: int) -> list[float]:
    """One per channel, and zeros after them."""
    given = list(value) if arguments.is_sequence(value) else [value] * channels
    if len(given) != channels:
        raise arguments.refusal(name, value, f"a number, or one for each of {channels} channels")
    bounds = [
        each if isinstance(each, float) and abs(each) == math.inf else arguments.real(name, each) for each in given
    ]
    return bounds + [0.0] * (_MOST_CHANNELS - channels)


class Splitting(Operator):
    """Otsu's level."""

    kernels = (only_kernel("otsu", "masks.otsu"),)
    returns_array = True

    def __init__(self, x: TensorInfo) -> None:
        from acl.operators.filters.histogram import Counting  # The other thresholds needn't load the filters.

        self._levels = 65536 if require_tensor("x", x).dtype == np.uint16 else _LEVELS
        self._counting = Counting(x, bins=self._levels, range=(0, self._levels), dtype="int64")
        self.inputs, self.outputs = (x,), (COUNT,)

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == 0 and self._counting.accepts(0, strides)

    def plan(self, strides: Sequence[Strides]) -> Program:
        split = self.kernel.plan({"levels": self._levels}, window=(1,), nanoseconds=5 * self._levels)
        steps: list[Step] = [
            (self._counting.program([strides[0], (8,)]), [Slot(0), workspace()]),
            (split, [workspace(), Slot(1)]),
        ]
        return Program(steps, 8 * self._levels)


class _Mean(enum.Enum):
    MEAN = enum.auto()
    GAUSSIAN = enum.auto()


class Adapting(PlaneOperator):
    kernels = (
        MicroKernel("u8_adaptive_mean", lambda operator: operator.mean is _Mean.MEAN, "masks.above_means"),
        only_kernel("u8_adaptive_gaussian", "masks.above_gaussians"),
    )
    in_rows = (0, 1)
    border_mode = BorderMode.REPLICATE

    def __init__(self, x: TensorInfo, *, size: object, offset: object, method: object = "mean") -> None:
        self.outputs = (self._read_plane("x", x),)
        self._size = int(arguments.integer("size", size, 1, _LARGEST_WINDOW))
        if self._size % 2 == 0:
            raise arguments.refusal("size", size, "odd")
        self._offset, self.mean = arguments.real("offset", offset), arguments.member("method", method, _Mean)
        self.border_size = BorderSize(self._size // 2)

    def plan(self, strides: Sequence[Strides]) -> Plan | Program:
        job = {"x": self.plane(strides[0]), "out_stride": strides[1][0], "radius": self._size // 2}
        job |= {"offset": self._offset}
        if self.mean is _Mean.GAUSSIAN:
            scratch = 5 * self.width + 16 * self._size + 1024
            nanoseconds = self.pixels * (2 + self._size) / 16
            return self.kernel.plan(job, window=(self.height,), nanoseconds=nanoseconds, scratch_bytes=scratch)
        from acl.operators.filters.blur import BoxBlur

        blur = BoxBlur(self.inputs[0], size=self._size).program(strides)
        compare = self.kernel.plan(job, window=(self.height,), nanoseconds=self.pixels / 25)
        return Program([(blur, [Slot(0), Slot(1)]), (compare, [Slot(0), Slot(1)])])


class TiledEqualization(PlaneOperator):
    kernels = (only_kernel("u8_clahe", "masks.blend"),)
    in_rows = (0, 1)
    in_place = True

    def __init__(self, x: TensorInfo, *, clip_limit: object = 2.0, tiles: object = (8, 8)) -> None:
        self.outputs = (self._read_plane("x", x),)
        self._clip_limit = arguments.real("clip_limit", clip_limit)
        if self._clip_limit < 0:
            raise arguments.refusal("clip_limit", clip_limit, "positive, or 0 for no limit")
        self._tiles = arguments.integers("tiles", tiles, 2, 1, _MOST_TILES)

    def plan(self, strides: Sequence[Strides]) -> Program:
        down, across = self._tiles
        # As in OpenCV, tiles grow both ways if either side doesn't divide.
        extra = less(0, self.height % down + self.width % across)
        job = {
            "x": self.plane(strides[0]),
            "out_stride": strides[1][0],
            "tiles_down": down,
            "tiles_across": across,
            "tile_height": self.height // down + extra,
            "tile_width": self.width // across + extra,
            "clip_limit": self._clip_limit,
        }
        tiles, scratch = down * across, 8 * (self.width + 64) + 4 * _LEVELS * (across + 1)
        tables = _TILE_TABLES.plan(job, window=(tiles,), nanoseconds=self.pixels / 2 + 800 * tiles, scratch_bytes=16384)
        blend = self.kernel.plan(job, window=(self.height,), nanoseconds=self.pixels / 2, scratch_bytes=scratch)
        return Program([(tables, [Slot(0), workspace()]), (blend, [Slot(0), workspace(), Slot(1)])], tiles * _LEVELS)
