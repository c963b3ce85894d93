"""Plans `signal/tiled_correlation.pyx`, which correlates images with filters a tile at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from acl.core.border import BorderMode
from acl.core.sizes import ceil_div, late, maximum, minimum, round_up
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator
from acl.operators.signal.passes import Form, buffer_bytes, lanes, transform_table
from acl.operators.sliding import ImageAxes, Slide
from acl.runtime import cpu
from acl.runtime.caches import caches
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, lane_of

_PACK = MicroKernel("fp32_filter_spectra", lambda operator: True, "tiled_correlation.pack")
_BORDERS = (BorderMode.CONSTANT, BorderMode.REPLICATE, BorderMode.REFLECT)
_DIRECT_TILE = (32, 256)  # Results, each way.


def tile_kernel(label: str, is_selected: Callable[[Any], bool] = lambda operator: True) -> MicroKernel:
    return MicroKernel(label, is_selected, "tiled_correlation.correlate")


def images(info: TensorInfo, axes: ImageAxes, strides: Strides) -> dict[str, int]:
    """The kernels' `Images`."""
    _, height, width, _ = axes.extents(info.shape)
    placed = zip(("image", "row", "pixel", "channel"), axes.strides(strides), strict=True)
    return {"lane": lane_of(info.dtype), "height": height, "width": width, **dict(placed)}


class Tiles(Operator):
    """The tiles of one correlation, and the operator that packs its weights for them.

    `axes` reads the weights as (filters, height, width, channels of a group). They become dense float32 taps, their
    spectra, and if it `centres` them, each channel's mean and its sum of squares about that.
    """

    kernels = (_PACK,)

    def __init__(
        self,
        weights: TensorInfo,
        axes: ImageAxes,
        slides: Sequence[Slide],
        *,
        is_spectral: bool = True,
        centres: bool = False,
    ) -> None:
        self._axes, self._slides, self._is_spectral, self._centres = axes, slides, is_spectral, centres
        self._filters, _, _, self._depth = axes.extents(weights.shape)
        if is_spectral:
            cached_pixels = caches().l2 // 4  # Of all of a tile's channels together.
            roomy = late(math.isqrt, maximum(cached_pixels // maximum(self._depth, 1), 256))
            side_for = cpu.load_family("tiled_correlation").tile_side
            self._sides = [late(side_for, each.outputs, each.span, each.stride, roomy) for each in slides]
        else:
            self._sides = [each.span - 1 + results for each, results in zip(slides, _DIRECT_TILE, strict=True)]
        height, width = self._sides
        self._column_groups = ceil_div(width // 2 + 1, lanes())
        # A direct row may be read four vectors too far. An odd number of cache lines spreads a column over the cache.
        self._pitch = round_up(width + 4 * lanes(), 32) + 16
        self._plane_bytes = 4 * self._pitch * round_up(height, 16)
        self._spectrum_bytes = 8 * lanes() * self._column_groups * height if is_spectral else 0
        count = self._filters * self._depth
        self.inputs = (weights,)
        self.outputs = (
            TensorInfo((weights.size,), "float32"),
            TensorInfo((count * self._spectrum_bytes,), "uint8"),
            *([TensorInfo((count, 2), "float64")] if centres else []),
        )

    def accepts(self, index: int, strides: Strides) -> bool:
        return index == 0

    def plan(self, strides: Sequence[Strides]) -> Program:
        weights = images(self.inputs[0], self._axes, strides[0])
        job = {"tiles": self._job(weights, weights), "weights": weights, "centres": self._centres}
        window = self._filters, self._depth
        nanoseconds = math.prod(window) * self._spectrum_bytes / 4
        pack = _PACK.plan(
            job, window=window, nanoseconds=nanoseconds, scratch_bytes=self._plane_bytes + self._buffers()
        )
        return Program([(pack, [Slot(0), Slot(1), Slot(2), Slot(3) if self._centres else None])])

    def correlation(
        self,
        kernel: MicroKernel,
        x: dict[str, int],
        out: dict[str, int],
        *,
        batch: int = 1,
        groups: int = 1,
        shares_filters: bool = False,
        border: BorderMode = BorderMode.CONSTANT,
        border_value: float = 0.0,
    ) -> Plan:
        """Its operands are x, the taps, the spectra, a float32 bias or None, and the result."""
        filters = self._filters if shares_filters else self._filters // groups
        job = self._job(x, out)
        job |= {"filters": filters, "shares_filters": shares_filters}
        job |= {"border": _BORDERS.index(border), "border_value": border_value}
        tiles = ceil_div(out["height"], job["down"]["step"]) * ceil_div(out["width"], job["across"]["step"])
        taps = self._slides[0].size * self._slides[1].size
        each = self._depth + filters + self._depth * filters / 4 if self._is_spectral else self._depth * taps / 20
        return kernel.plan(
            job,
            window=(batch, tiles, groups),
            nanoseconds=batch * tiles * groups * math.prod(self._sides) * each,
            scratch_bytes=2 * self._plane_bytes + self._depth * self._spectrum_bytes + self._buffers(),
        )

    def _buffers(self) -> int:
        return buffer_bytes(maximum(*self._sides), Form.COMPLEX) if self._is_spectral else 0

    def _job(self, x: dict[str, int], out: dict[str, int]) -> dict[str, Any]:
        down, across = (
            {
                "size": slide.size,
                "stride": slide.stride,
                "dilation": slide.dilation,
                "before": slide.before,
                "tile": side,
                "step": minimum((side - slide.span) // slide.stride + 1, slide.outputs),
            }
            for slide, side in zip(self._slides, self._sides, strict=True)
        )
        height, width = self._sides
        transforms = {
            "rows": (width, Form.REAL, False),
            "columns": (height, Form.COMPLEX, False),
            "inverse_rows": (width, Form.HERMITIAN, True),
            "inverse_columns": (height, Form.COMPLEX, True),
        }
        return {
            "x": x,
            "out": out,
            "down": down,
            "across": across,
            "depth": self._depth,
            "filters": self._filters,
            "shares_filters": False,
            "border": 0,
            "border_value": 0.0,
            "column_groups": self._column_groups,
            "pitch": self._pitch,
            "plane_bytes": self._plane_bytes,
            **{name: transform_table(*each) if self._is_spectral else 0 for name, each in transforms.items()},
        }
