"""The conversions between colour formats."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import ceil_div, maximum
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import Operator, is_dense
from acl.operators.images.frames import (
    BAYER,
    DEEP,
    PLANAR,
    REVERSED,
    RGB_FORMS,
    ColorFormat,
    ColorFrame,
    channel_count,
    kernel_format,
    plane_parameters,
    require_plane_count,
)
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, lane_of, workspace

FRACTION_BITS = 6  # As in images/yuv.pxd.
_SCRATCH_BYTES = 20 * 64  # For the rows, or their ends, that are shorter than a vector.
_AMPLE_WIDTH = 2048


class ColorMatrix(enum.Enum):
    """A standard's shares of red and blue in the luma."""

    BT601 = 0.299, 0.114
    BT709 = 0.2126, 0.0722


def _spans(full_range: bool) -> tuple[int, float, float]:
    """The luma of black, and the shares of a byte that luma and chroma span."""
    return (0, 1, 1) if full_range else (16, 219 / 255, 224 / 255)


def decoding(matrix: ColorMatrix, full_range: bool) -> dict[str, int]:
    """The factors from YUV to RGB."""
    (red, blue), (black, luma, chroma) = matrix.value, _spans(full_range)
    red_v, blue_u, green = 2 * (1 - red), 2 * (1 - blue), 1 - red - blue
    terms = {"red_v": red_v, "green_u": -blue_u * blue / green, "green_v": -red_v * red / green, "blue_u": blue_u}
    fixed = {name: round(factor / chroma * 2**13) for name, factor in terms.items()}
    return fixed | {"luma": round(2**14 / luma), "black": round(black / luma * 2**FRACTION_BITS)}


def encoding(matrix: ColorMatrix, full_range: bool) -> dict[str, Any]:
    """The factors from RGB to YUV."""
    (red, blue), (black, luma, chroma) = matrix.value, _spans(full_range)
    green = 1 - red - blue
    return {
        "luma": [round(share * luma * 2**16) for share in (red, green, blue)],
        "u": [round(share / (2 - 2 * blue) * chroma * 2**15) for share in (-red, -green, 1 - blue)],
        "v": [round(share / (2 - 2 * red) * chroma * 2**15) for share in (1 - red, -green, -blue)],
        "black": 256 * black + 128 + 1,  # The 1 makes up for the truncation of the three products.
    }


def luma_factors(matrix: ColorMatrix) -> list[int]:
    """From RGB to gray, in Q15. They sum to exactly 1."""
    red, green = round(matrix.value[0] * 2**15), round((1 - sum(matrix.value)) * 2**15)
    return [red, green, 2**15 - red - green]


def _reordering(source: ColorFormat, target: ColorFormat) -> dict[str, bytes]:
    """The tables that turn one RGB form into another, four pixels to a block."""
    read, written = channel_count(source), channel_count(target)
    order = (2, 1, 0, 3) if (source in REVERSED) != (target in REVERSED) else (0, 1, 2, 3)
    places = [divmod(byte, written) for byte in range(16)]
    return {
        "spreading": bytes(block * read + word for block in range(4) for word in range(4)),
        "reordering": bytes((pixel * read + order[channel] % read) % 16 for pixel, channel in places),
        "compaction": bytes((4 * block + word) % 16 for block, word in places),
    }


class ColorConversion(Operator):
    """`x` is the frame, or its luma if `chroma` follows. `planes` is how many arrays the result is to be."""

    def __init__(
        self,
        x: TensorInfo,
        *chroma: TensorInfo,
        source: object,
        target: object,
        matrix: object = "bt601",
        full_range: object = False,
        planes: int = 1,
    ) -> None:
        self.source = arguments.member("source", source, ColorFormat)
        self.target = arguments.member("target", target, ColorFormat)
        self.matrix = arguments.member("matrix", matrix, ColorMatrix)
        self.full_range = arguments.flag("full_range", full_range)
        if self.target in BAYER:
            raise Error(f"target can't be a mosaic, got {self.target.name.lower()}")
        self._given = ColorFrame.read("x", (x, *chroma), self.source)
        if x.dtype == np.uint16 and self.target not in DEEP:
            raise Error(f"target must be an RGB form or gray for uint16 levels, got {self.target.name.lower()}")
        if planes != 1:
            require_plane_count("out", self.target, planes)
        self._made = self._given._replace(form=self.target, split=planes != 1)
        self.inputs, self.outputs = (x, *chroma), self._made.infos()

    def accepts(self, index: int, strides: Strides) -> bool:
        return is_dense((*self.inputs, *self.outputs)[index], strides, from_axis=1)

    def _needs_rgb(self) -> bool:
        """Whether no one kernel joins the two formats."""
        if self.source in BAYER:
            return self.target not in DEEP
        others = {self.source, self.target} - {*RGB_FORMS}
        return ColorFormat.HSV in others and len(others) > 1

    def _plan_through_rgb(self, strides: Sequence[Strides]) -> Program:
        count = len(self.inputs)
        conversion = functools.partial(ColorConversion, matrix=self.matrix, full_range=self.full_range)
        first = conversion(*self.inputs, source=self.source, target="rgb")
        rgb = first.outputs[0]
        second = conversion(rgb, source="rgb", target=self.target, planes=len(self.outputs))
        slots = [Slot(index) for index in range(len(strides))]
        steps = [
            (first.plan([*strides[:count], rgb.strides]), [*slots[:count], workspace()]),
            (second.plan([rgb.strides, *strides[count:]]), [workspace(), *slots[count:]]),
        ]
        return Program(steps, rgb.nbytes)

    def _plan_raw(self, strides: Sequence[Strides]) -> Plan:
        frame = self._given
        red_row, red_column = divmod(self.source.name[-4:].index("R"), 2) if self.source in BAYER else (0, 0)
        parameters = {
            "lane": lane_of(frame.dtype),
            "source": kernel_format(self.source),
            "target": kernel_format(self.target),
            "height": frame.height,
            "width": frame.width,
            "source_stride": strides[0][0],
            "target_stride": strides[1][0],
            "luma": luma_factors(self.matrix),
            "red_row": red_row,
            "red_column": red_column,
        }
        nanoseconds = frame.height * (20 + frame.width * frame.dtype.itemsize / 6)
        return self.kernel.plan(
            parameters, window=[frame.height], nanoseconds=nanoseconds, scratch_bytes=_SCRATCH_BYTES
        )

    def _plan_bytes(self, strides: Sequence[Strides]) -> Plan:
        height, width, count = self._given.height, self._given.width, len(self.inputs)
        is_packed = self.source not in PLANAR and self.target not in PLANAR
        lie_end_to_end = is_packed and all(map(is_dense, (*self.inputs, *self.outputs), strides))
        parameters = {
            "source": kernel_format(self.source),
            "target": kernel_format(self.target),
            "height": height,
            "width": width,
            "source_planes": plane_parameters(self._given.planes(strides[:count])),
            "target_planes": plane_parameters(self._made.planes(strides[count:], count)),
            "together": maximum(_AMPLE_WIDTH // width, 1) if lie_end_to_end else 1,
            "decoding": decoding(self.matrix, self.full_range),
            "encoding": encoding(self.matrix, self.full_range or self.target is ColorFormat.GRAY),
            **_reordering(self.source, self.target),
        }
        pixel_nanoseconds = 0.4 if ColorFormat.HSV in (self.source, self.target) else 0.1
        return self.kernel.plan(
            parameters,
            window=[ceil_div(height, 2)],
            nanoseconds=height * ((0 if lie_end_to_end else 10) + width * pixel_nanoseconds),
            scratch_bytes=_SCRATCH_BYTES,
        )

    kernels = (
        MicroKernel("u8_color_through_rgb", _needs_rgb, "color.convert", _plan_through_rgb),
        MicroKernel("bayer_demosaic", lambda op: op.source in BAYER, "raw_color.demosaic", _plan_raw),
        MicroKernel("u16_color_convert", lambda op: op.inputs[0].dtype == np.uint16, "raw_color.convert", _plan_raw),
        MicroKernel("u8_color_convert", lambda op: True, "color.convert", _plan_bytes),
    )
