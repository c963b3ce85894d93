"""Template matching. See `signal/matching.pxd`."""

from __future__ import annotations

import enum
from collections.abc import Sequence

from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import ceil_div, maximum, minimum, round_up
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.base import Operator, require_tensor
from acl.operators.signal.tiles import Tiles, images, tile_kernel
from acl.operators.sliding import ImageAxes, Slide
from acl.operators.steps import Regions, Step, only_kernel
from acl.runtime.kernels import Program, Slot

_MEASURE = only_kernel("fp32_match_measure", "tiled_correlation.measure")
_MOST_DIRECT_TAPS = 50  # Where the FFT overtakes the direct method, on AVX2.
_LINES = 6  # In scratch, besides the channels' pairs.


class _Method(enum.Enum):
    """The kernel's `Measure`, and whether it is normed."""

    SQDIFF = 0, False
    SQDIFF_NORMED = 0, True
    CCORR = 1, False
    CCORR_NORMED = 1, True
    CCOEFF = 2, False
    CCOEFF_NORMED = 2, True


class Matching(Operator):
    kernels = (tile_kernel("match_fft", lambda operator: operator.is_spectral), tile_kernel("match_direct"))

    def __init__(self, x: TensorInfo, template: TensorInfo, *, method: object = "ccoeff_normed") -> None:
        for name, info in (("x", x), ("template", template)):
            if require_tensor(name, info).dtype.name not in ("uint8", "uint16", "float32") or info.quantization:
                raise Error(f"{name} must be plain uint8, uint16 or float32, got {info}")
        if x.ndim not in (2, 3) or template.ndim != x.ndim or template.shape[2:] != x.shape[2:]:
            raise Error(
                f"x and template must be planes (HW), or images (HWC) of the same channels, got {x} and {template}"
            )
        if template.size == 0 or template.shape[0] > x.shape[0] or template.shape[1] > x.shape[1]:
            raise Error(f"template must have pixels, and fit in x, got {template} for an x of {x}")
        self._method, self._axes = arguments.member("method", method, _Method), ImageAxes.of("x", x, DataLayout.NHWC)
        sides = zip(x.shape[:2], template.shape[:2], strict=True)
        self._slides = [Slide(extent, size, 1, 1, 0, 0, extent - size + 1) for extent, size in sides]
        self.is_spectral = template.shape[0] * template.shape[1] > _MOST_DIRECT_TAPS
        self.inputs, self.outputs = (x, template), (TensorInfo([each.outputs for each in self._slides], "float32"),)

    def accepts(self, index: int, strides: Strides) -> bool:
        return index < 2 or strides[1] == 4

    def plan(self, strides: Sequence[Strides]) -> Program:
        (x, template), result, regions = self.inputs, self.outputs[0], Regions()
        tiles = Tiles(template, self._axes, self._slides, is_spectral=self.is_spectral, centres=True)
        taps, spectra, moments = (regions.take(each.nbytes) for each in tiles.outputs)
        source = images(x, self._axes, strides[0])
        target = images(result, ImageAxes.of("out", result, DataLayout.NHWC), strides[2])
        _, height, width, channels = self._axes.extents(template.shape)
        part_height, part_width = round_up(32, height), minimum(maximum(320, 2 * width), target["width"])
        pitch = round_up(part_width + width + 8, 16) + 8
        job = {
            "x": source,
            "out": target,
            "channels": channels,
            "height": height,
            "width": width,
            "part_height": part_height,
            "part_width": part_width,
            "pitch": pitch,
            "measure": self._method.value[0],
            "is_normed": self._method.value[1],
        }
        steps: list[Step] = [
            (tiles.plan([strides[1]]), [Slot(1), taps, spectra, moments]),
            (tiles.correlation(self.kernel, source, target), [Slot(0), taps, spectra, None, Slot(2)]),
        ]
        if self._method is not _Method.CCOEFF:
            window = ceil_div(target["height"], part_height), ceil_div(target["width"], part_width)
            scratch = 8 * pitch * (_LINES + 2 * (height + 1) * channels)
            measure = _MEASURE.plan(job, window=window, nanoseconds=2 * x.size, scratch_bytes=scratch)
            steps.append((measure, [Slot(0), moments, Slot(2)]))
        return Program(steps, regions.size)
