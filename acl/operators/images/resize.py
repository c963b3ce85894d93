"""Resizing: `Resample` takes any `Sampling`, and `Resize` the options of the public calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.border import BorderMode, BorderSize
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import Strides, TensorInfo
from acl.operators.images import resize_tables
from acl.operators.images.base import ImageSampler, image_size, require_interpolable
from acl.operators.images.picking import LONGEST_ROW_BYTES
from acl.operators.images.sampling import COORDINATES, ROUNDINGS, Axis, InterpolationPolicy, Sampling, SamplingPolicy
from acl.operators.repack import BLOCK_BYTES
from acl.runtime.kernels import MicroKernel, Plan

# In fixed point, a column's tap adds up to 1/128 of a level to the final rounding's 0.5; a row's, half as much again.
_MOST_FIXED_POINT_TAPS = 96


def _copies(op: Resample) -> bool:
    return op.sampling.mode is InterpolationPolicy.NEAREST and not op.requantizes


def _keeps_bytes(op: Resample) -> bool:
    return op.inputs[0].dtype.itemsize == 1 and not op.requantizes and op.border_mode is not BorderMode.CONSTANT


def _has_two_taps(op: Resample) -> bool:
    return _keeps_bytes(op) and max(op.rows.tap_count, op.columns.tap_count) <= 2


def _fits_fixed_point(op: Resample) -> bool:
    """Two pixels of 16-bit sums must also fit a block."""
    overshoot = 1.4 if op.sampling.mode is InterpolationPolicy.BICUBIC else 1
    is_short = (1.5 * op.rows.tap_count + op.columns.tap_count) * overshoot <= _MOST_FIXED_POINT_TAPS
    is_narrow = op.channels <= 4 and op.width * op.channels <= LONGEST_ROW_BYTES
    return _keeps_bytes(op) and is_short and is_narrow and -0.75 <= op.sampling.cubic_coefficient <= 0


def _has_four_corners(op: Resample) -> bool:
    """A pixel must fill the widest vector."""
    is_short = max(op.rows.tap_count, op.columns.tap_count) <= 2 and op.border_mode is not BorderMode.CONSTANT
    return op.inputs[0].dtype == np.float32 and op.pixel_bytes >= 64 and is_short


def _fits_float32(op: Resample) -> bool:
    """Whether the sums' rounding stays far below a code of the result."""
    dtype, taps = op.inputs[0].dtype, op.rows.tap_count + op.columns.tap_count
    return dtype.kind == "f" or 256**dtype.itemsize * max(op.gain, 1) * taps <= 2**21


class Resample(ImageSampler):
    """`x` at another (height, width). A result in another quantization is `gain * code + shift`."""

    kernels = (
        MicroKernel("resize_nearest", _copies, "resize_direct.nearest"),
        MicroKernel("8bit_resize_two_taps", _has_two_taps, "resize_direct.two_taps"),
        MicroKernel("8bit_resize_fixedpoint", _fits_fixed_point, "resize_direct.many_taps"),
        MicroKernel("resize_fp32_corners", _has_four_corners, "resize.four_corners"),
        MicroKernel("resize_fp32", _fits_float32, "resize.separable"),
        MicroKernel("resize_fp64", lambda op: True, "resize.separable"),
    )

    def __init__(
        self,
        x: TensorInfo,
        *,
        sampling: Sampling,
        size: Any = None,
        shape: Sequence[int] | None = None,
        layout: Any = "NHWC",
        quantization: QuantizationInfo | None = None,
    ) -> None:
        x = self._read_image(x, layout)
        size = image_size(self._size_from(size, shape))
        _check_sampling(sampling, (self.height, self.width))
        if quantization is not None and x.quantization is None:
            raise Error(f"only a quantized x has a quantized result, got {x}")
        result = TensorInfo(self._output_shape(size), x.dtype, quantization or x.quantization)
        self.inputs, self.outputs, self.sampling = (x,), (result,), sampling
        self.requantizes, self.gain, self.shift = result.quantization != x.quantization, 1.0, 0.0
        if x.quantization and result.quantization:
            if result.quantization.is_per_channel:
                raise Error(f"quantization must have one scale, got {result.quantization}")
            self.gain = x.quantization.scale / result.quantization.scale
            self.shift = result.quantization.offset - self.gain * x.quantization.offset
        if not _copies(self):
            require_interpolable("x", x)
        scales = sampling.scales or (None, None)
        self.rows = Axis(sampling, self.height, size[0], scales[0])
        self.columns = Axis(sampling, self.width, size[1], scales[1])
        if sampling.mode in (InterpolationPolicy.BILINEAR, InterpolationPolicy.BICUBIC):
            self.border_mode = sampling.border
            self.border_size = BorderSize(self.rows.tap_count // 2, self.columns.tap_count // 2)

    def accepts(self, index: int, strides: Strides) -> bool:
        is_wide = self.pixel_bytes > BLOCK_BYTES if _copies(self) else self.channels > resize_tables.NARROW_CHANNELS
        return self._has_dense_pixels(strides) if is_wide else self._has_dense_rows(strides)

    def plan(self, strides: Sequence[Strides]) -> Plan:
        image_rows = self._image_rows(*strides)
        if _copies(self):
            tables = resize_tables.nearest(self, image_rows["source"])
        elif _has_two_taps(self):
            tables = resize_tables.two_taps(self, image_rows["source"])
        elif _fits_fixed_point(self):
            tables = resize_tables.many_taps(self, image_rows["source"])
        elif _has_four_corners(self):
            tables = resize_tables.four_corners(self, image_rows["source"])
        else:
            working = "float32" if _fits_float32(self) else "float64"
            tables = resize_tables.separable(self, image_rows["source"], np.dtype(working))
        parameters, scratch_bytes, row_nanoseconds = tables
        count = self.batch * self.planes * self.rows.outputs
        return self.kernel.plan(
            parameters | {"rows": image_rows},
            window=[count],
            nanoseconds=count * (10 + row_nanoseconds),
            scratch_bytes=scratch_bytes,
        )


def _check_sampling(sampling: Sampling, extents: Sequence[int]) -> None:
    for name, known in (("coordinates", COORDINATES), ("rounding", ROUNDINGS)):
        if getattr(sampling, name) not in known:
            raise arguments.refusal(name, getattr(sampling, name), "one of " + ", ".join(map(repr, known)))
    arguments.real("the cubic coefficient", sampling.cubic_coefficient)
    for scale, extent in zip(sampling.scales or (), extents, strict=False):
        if not 0.5 <= arguments.real("a scale", scale) * extent <= arguments.LARGEST_OPTION:
            raise Error(f"a scale must leave from 1 to {arguments.LARGEST_OPTION} of {extent} pixels, got {scale}")


class Resize(Resample):
    """Bicubic and antialiased sampling are PyTorch's."""

    def __init__(
        self,
        x: TensorInfo,
        *,
        mode: Any = "bilinear",
        align_corners: Any = False,
        antialias: Any = False,
        sampling_policy: Any = "center",
        border: Any = "replicate",
        border_value: Any = 0,
        **options: Any,
    ) -> None:
        mode = arguments.member("mode", mode, InterpolationPolicy)
        align_corners = arguments.flag("align_corners", align_corners)
        antialias = arguments.flag("antialias", antialias)
        is_centred = arguments.member("sampling_policy", sampling_policy, SamplingPolicy) is SamplingPolicy.CENTER
        border = arguments.member("border", border, BorderMode)
        border = BorderMode.REPLICATE if border is BorderMode.UNDEFINED else border
        if antialias and mode is InterpolationPolicy.NEAREST:
            raise Error("antialias needs a mode that blends pixels, got 'nearest'")
        if align_corners and mode is InterpolationPolicy.AREA:
            raise Error("align_corners needs a mode that samples at points, got 'area'")
        coordinates = "half_pixel" if is_centred else "asymmetric"
        sampling = Sampling(
            mode,
            "align_corners" if align_corners and not antialias else coordinates,
            "round_prefer_ceil" if is_centred or align_corners else "floor",
            cubic_coefficient=-0.5 if antialias else -0.75,
            antialias=antialias,
            exclude_outside=antialias and border is BorderMode.REPLICATE,
            border=border,
            border_value=arguments.real("border_value", border_value),
            corner_ratio=antialias and align_corners,
        )
        super().__init__(x, sampling=sampling, **options)
