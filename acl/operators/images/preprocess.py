"""Cropping, colour conversion, bilinear resizing, padding, normalisation, layout and quantization in one pass."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl._kernels.images import image_tables
from acl.core import arguments
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import late, maximum, round_up
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.base import Operator, is_dense, require_per_tensor
from acl.operators.images.base import LONGEST_ROW_BYTES, image_size, vector_bytes
from acl.operators.images.color import FRACTION_BITS, ColorConversion, ColorMatrix, decoding, luma_factors
from acl.operators.images.frames import (
    BAYER,
    PLANAR,
    REVERSED,
    SEMI_PLANAR,
    YUV,
    ColorFormat,
    ColorFrame,
    plane_parameters,
)
from acl.operators.images.placement import place
from acl.operators.images.values import per_channel
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, lane_of, table, workspace

_TARGETS = ColorFormat.RGB, ColorFormat.BGR, ColorFormat.GRAY
_WIDEST_PIXEL = 7
_LARGEST_FLOAT32 = 3.4028234e38
_WIDEST_FRAME = LONGEST_ROW_BYTES // 2

# Pixel x has it at `(x >> shift) * stride + offset` in its plane's row.
Component = tuple[int, int, int]


class Preprocessing(Operator):
    """`image` is the frame, or its luma if `chroma` follows."""

    def __init__(
        self,
        image: TensorInfo,
        *chroma: TensorInfo,
        mean: object = None,
        std: object = None,
        size: object = None,
        shape: Sequence[int] | None = None,
        source: object = "rgb",
        target: object = "rgb",
        crop: object = None,
        fit: object = "stretch",
        pad_value: object = 0,
        layout: object = "NHWC",
        dtype: object = None,
        matrix: object = "bt601",
        full_range: object = False,
        quantization: QuantizationInfo | None = None,
    ) -> None:
        self.source = arguments.member("source", source, ColorFormat)
        self.target = arguments.member("target", target, ColorFormat)
        if self.target not in _TARGETS:
            raise arguments.refusal("target", self.target.name.lower(), "'rgb', 'bgr' or 'gray'")
        self.channels = 1 if self.target is ColorFormat.GRAY else 3
        self.channels_last = arguments.member("layout", layout, DataLayout) is DataLayout.NHWC
        self.matrix = arguments.member("matrix", matrix, ColorMatrix)
        self.full_range = arguments.flag("full_range", full_range)
        self.frame = ColorFrame.read("image", (image, *chroma), self.source)
        if image.dtype != np.uint8:
            raise Error(
                f"image must be uint8, got {image}; scale its levels to 0..255, and use acl.cast(image, 'uint8')"
            )
        if not image.size or self.frame.width > _WIDEST_FRAME:
            raise Error(f"image must have at least one pixel, and at most {_WIDEST_FRAME} a row, got {image}")
        if size is None and shape is not None and len(shape) == 4:
            size = shape[1:3] if self.channels_last else shape[2:]
        self.size = image_size(size)
        self.rows, self.columns = place((self.frame.height, self.frame.width), self.size, crop, fit)
        self.inputs, self.outputs = (image, *chroma), (self._result(dtype, quantization),)
        self.scales, self.biases = self._factors(mean, std)
        self.padding = self._per_channel("pad_value", pad_value)
        if not all(0 <= level <= 255 for level in self.padding):
            raise arguments.refusal("pad_value", pad_value, "a level from 0 to 255")

    def _result(self, dtype: object, quantization: QuantizationInfo | None) -> TensorInfo:
        stored = arguments.dtype("dtype", "float32" if dtype is None else dtype)
        if stored.name not in ("float32", "float16", "uint8") and (quantization is None or stored.kind == "f"):
            raise Error(
                f"dtype must be float32, float16, uint8, or 8-bit or 16-bit codes with a quantization, got {stored}"
            )
        shape = (1, *self.size, self.channels) if self.channels_last else (1, self.channels, *self.size)
        result = TensorInfo(shape, stored, quantization)
        require_per_tensor("the result", result)
        return result

    def _per_channel(self, name: str, value: object) -> list[float]:
        expected = "a number or three of them" if self.channels == 3 else "one number for gray"
        return [arguments.real(name, each) for each in per_channel(name, value, self.channels, expected)]

    def _factors(self, mean: object, std: object) -> tuple[list[float], list[float]]:
        """The scales and the biases that turn the kernel's fixed-point colours into the result."""
        quantization = self.outputs[0].quantization
        if self.outputs[0].dtype == np.uint8 and not quantization:
            if mean is not None or std is not None:
                raise Error("plain uint8 is the levels themselves, so it takes no mean or std without a quantization")
            return [2.0**-FRACTION_BITS] * self.channels, [0.0] * self.channels
        means = self._per_channel("mean", 0 if mean is None else mean)
        deviations = self._per_channel("std", 1 if std is None else std)
        unit, offset = (quantization.scale, quantization.offset) if quantization else (1, 0)
        if all(each * unit != 0 for each in deviations):
            scales = [1 / (255 * 2**FRACTION_BITS * each * unit) for each in deviations]
            biases = [offset - centre / each / unit for centre, each in zip(means, deviations, strict=True)]
            if all(abs(each) <= _LARGEST_FLOAT32 for each in scales + biases):
                return scales, biases
        raise Error(f"std must not be 0, and mean / std must fit float32, got {means} / {deviations}")

    def _needs_rgb(self) -> bool:
        """The kernel blends RGB and YUV, which it can pick pixel by pixel."""
        return self.source in BAYER or self.source is ColorFormat.HSV

    def accepts(self, index: int, strides: Strides) -> bool:
        if index == len(self.inputs):
            return is_dense(self.outputs[0], strides, from_axis=2 if self.channels_last else 3)
        if self._needs_rgb():
            return is_dense(self.inputs[0], strides, from_axis=1)
        # Pixels are picked one by one, so they may have gaps, as long as a pair of them lies within a block.
        return 0 < strides[1] <= _WIDEST_PIXEL and (len(strides) == 2 or abs(strides[2]) == 1)

    def _plan_through_rgb(self, strides: Sequence[Strides]) -> Program:
        conversion = ColorConversion(*self.inputs, source=self.source, target="rgb")
        rgb = conversion.outputs[0]
        steps = [
            (conversion.plan([strides[0], rgb.strides]), [Slot(0), workspace()]),
            (self._plan_frame([rgb.strides, strides[1]], ColorFormat.RGB), [workspace(), Slot(1)]),
        ]
        return Program(steps, rgb.nbytes)

    def _plan_frame(self, strides: Sequence[Strides], form: ColorFormat | None = None) -> Plan:
        frame, target = self.frame._replace(form=form or self.source), strides[-1]
        components = _components(frame, strides[:-1])
        if self.channels == 1 and frame.form in (*YUV, ColorFormat.GRAY):
            components = [components[0][:1]]
        elif self.target is ColorFormat.BGR and frame.form not in YUV:
            components = [components[0][::-1]]
        (top, rows), (left, columns) = self.rows.sampled(), self.columns.sampled()
        weights, *pickings = late(
            image_tables.column_pairs, columns.fields, left, tuple(components), vector_bytes("preprocess")
        )
        interleaves, pitch = self.channels_last and self.channels == 3, round_up(2 * columns.outputs, 64)
        repeats = 3 // self.channels
        parameters = {
            "planes": plane_parameters(frame.planes(strides[:-1])),
            "pickings": [table(each, np.uint8) for each in pickings] + [0] * (3 - len(pickings)),
            "plane_count": len(components),
            "components": sum(map(len, components)),
            "row_pairs": table(late(image_tables.row_pairs, rows.fields, top), np.uint8),
            "column_weights": table(weights, np.int16),
            "is_yuv": frame.form in YUV,
            "decoding": decoding(self.matrix, self.full_range),
            "luma": luma_factors(self.matrix),
            "channels": self.channels,
            "is_reversed": self.target is ColorFormat.BGR,
            "channels_last": interleaves,
            "scales": self.scales * repeats,
            "biases": self.biases * repeats,
            "padding": [level * 2**FRACTION_BITS for level in self.padding] * repeats,
            "stored": lane_of(self.outputs[0].dtype),
            "target_operand": len(strides) - 1,
            "top": self.rows.before,
            "left": self.columns.before,
            "height": rows.outputs,
            "width": columns.outputs,
            "target_width": self.size[1],
            "row_stride": target[1 if self.channels_last else 2],
            "plane_stride": 0 if self.channels_last else target[1],
            "pitch": pitch,
        }
        return self.kernel.plan(
            parameters,
            window=[self.size[0]],
            nanoseconds=self.size[0] * (50 + 2 * self.size[1]),
            scratch_bytes=maximum(12 * pitch, 6 * self.size[1] + 64),  # The padding reads a row of it too.
        )

    kernels = (
        MicroKernel("u8_preprocess_through_rgb", _needs_rgb, "preprocess.preprocess", _plan_through_rgb),
        MicroKernel("u8_preprocess", lambda op: True, "preprocess.preprocess", _plan_frame),
    )


def _components(frame: ColorFrame, strides: Sequence[Strides]) -> list[tuple[Component, ...]]:
    """For each of the frame's planes, those that it has of R, G and B, or of Y, U and V."""
    form, pixel = frame.form, strides[0][1]
    channel = strides[0][2] if len(strides[0]) == 3 else 0
    if form in SEMI_PLANAR:
        pair, second = strides[1][1:] if frame.split else (2 * pixel, pixel)
        chroma = (1, pair, 0), (1, pair, second)
        return [((0, pixel, 0),), chroma if form is ColorFormat.NV12 else chroma[::-1]]
    if form in PLANAR:
        steps = [each[1] for each in strides[1:]] if frame.split else [pixel, pixel]
        u_step, v_step = steps if form is ColorFormat.I420 else steps[::-1]
        return [((0, pixel, 0),), ((1, u_step, 0),), ((1, v_step, 0),)]
    if form in YUV:
        to_luma, to_chroma = (0, channel) if form is ColorFormat.YUYV else (channel, 0)
        return [((0, pixel, to_luma), (1, 2 * pixel, to_chroma), (1, 2 * pixel, pixel + to_chroma))]
    return [tuple((0, pixel, index * channel) for index in ((2, 1, 0) if form in REVERSED else (0, 1, 2)))]
