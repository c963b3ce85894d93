"""Resizing: `Resample` takes any `Sampling`, and `Resize` the options of the public calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from acl._kernels.images import image_tables
from acl.core import arguments
from acl.core.border import BorderMode, BorderSize
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import choose, late, less, maximum, minimum, round_up
from acl.core.tensor import Strides, TensorInfo
from acl.operators.images.base import (
    BLOCK_BYTES,
    LONGEST_ROW_BYTES,
    ImageSampler,
    image_size,
    require_interpolable,
    vector_bytes,
)
from acl.operators.images.sampling import InterpolationPolicy, SampledAxis, Sampling, SamplingPolicy
from acl.operators.images.values import stored_border
from acl.runtime.kernels import MicroKernel, Plan, lane_of, table

# In fixed point, a column's tap adds up to 1/128 of a level to the final rounding's 0.5; a row's, half as much again.
_MOST_FIXED_POINT_TAPS = 96
# A pixel of more channels is worth a vector of its own, and may have any stride.
_NARROW_CHANNELS = 8
_WIDEST_VECTOR = 64
_HALVED = "float32", "uint16", "int16"


class Resample(ImageSampler):
    """`x` at another (height, width). A result in another quantization is `gain * code + shift`.

    With `ties_to_even`, codes are rounded as ONNX's QuantizeLinear does: only once, and before the offset is added.
    """

    def __init__(
        self,
        x: TensorInfo,
        *,
        sampling: Sampling,
        size: object = None,
        shape: Sequence[int] | None = None,
        layout: object = "NHWC",
        quantization: QuantizationInfo | None = None,
        ties_to_even: bool = False,
    ) -> None:
        x = self._read_image(x, layout)
        height, width = image_size(self._size_from(size, shape))
        scales = sampling.scales or (None, None)
        self.rows = SampledAxis(sampling, self.height, height, scales[0], sampling.roi[0])
        self.columns = SampledAxis(sampling, self.width, width, scales[1], sampling.roi[1])
        if quantization is not None and x.quantization is None:
            raise Error(f"only a quantized x has a quantized result, got {x}")
        result = TensorInfo(self._output_shape((height, width)), x.dtype, quantization or x.quantization)
        self.inputs, self.outputs, self.sampling = (x,), (result,), sampling
        self.requantizes, self.gain, self.shift = result.quantization != x.quantization, 1.0, 0.0
        if self.requantizes and x.quantization and result.quantization:
            if result.quantization.is_per_channel:
                raise Error(f"quantization must have one scale, got {result.quantization}")
            self.gain = x.quantization.scale / result.quantization.scale
            self.shift = result.quantization.offset - self.gain * x.quantization.offset
        self.ties_to_even, self._offset = ties_to_even, 0
        if ties_to_even and result.quantization:
            self._offset = result.quantization.offset
        if not self._copies():
            require_interpolable("x", x)
        if sampling.mode in (InterpolationPolicy.BILINEAR, InterpolationPolicy.BICUBIC):
            self.border_mode = sampling.border
            self.border_size = BorderSize(self.rows.tap_count // 2, self.columns.tap_count // 2)
        self._constant = stored_border("border_value", sampling.border_value, x)
        self._has_constant = self.border_mode is BorderMode.CONSTANT or sampling.extrapolates

    def accepts(self, index: int, strides: Strides) -> bool:
        is_wide = self.pixel_bytes > BLOCK_BYTES if self._copies() else self.channels > _NARROW_CHANNELS
        return self._has_dense_pixels(strides) if is_wide else self._has_dense_rows(strides)

    def _copies(self) -> bool:
        sampling = self.sampling
        return sampling.mode is InterpolationPolicy.NEAREST and not self.requantizes and not sampling.extrapolates

    def _blends_pairs(self) -> bool:
        return not self._has_constant and maximum(self.rows.tap_count, self.columns.tap_count) <= 2

    def _keeps_bytes(self) -> bool:
        return self.inputs[0].dtype.itemsize == 1 and not self.requantizes and not self._has_constant

    def _has_eighths(self) -> bool:
        if not (
            self.ties_to_even and self._keeps_bytes() and self.channels > _NARROW_CHANNELS and self._blends_pairs()
        ):
            return False
        return all(late(image_tables.has_eighths, axis.fields) for axis in (self.rows, self.columns))

    def has_two_taps(self) -> bool:
        return self._keeps_bytes() and not self.ties_to_even and self._blends_pairs()

    def _halves(self) -> bool:
        is_plain = not (self.requantizes or self.ties_to_even) and self.channels <= 4
        return is_plain and self.inputs[0].dtype.name in _HALVED and bool(self.rows.halves() * self.columns.halves())

    def _fits_fixed_point(self) -> bool:
        """Two pixels of 16-bit sums must also fit a block."""
        is_plain = self._keeps_bytes() and not self.ties_to_even and self.channels <= 4
        if not (is_plain and -0.75 <= self.sampling.cubic_coefficient <= 0):
            return False
        overshoot = 1.4 if self.sampling.mode is InterpolationPolicy.BICUBIC else 1
        is_short = (1.5 * self.rows.tap_count + self.columns.tap_count) * overshoot <= _MOST_FIXED_POINT_TAPS
        return is_short and self._has_short_rows()

    def _has_four_corners(self) -> bool:
        return self.inputs[0].dtype == np.float32 and self.pixel_bytes >= _WIDEST_VECTOR and self._blends_pairs()

    def _fits_float32(self) -> bool:
        """Whether the sums' rounding stays far below a code of the result."""
        dtype, taps = self.inputs[0].dtype, self.rows.tap_count + self.columns.tap_count
        return dtype.kind == "f" or 256**dtype.itemsize * maximum(self.gain, 1.0) * taps <= 2**21

    def _has_short_rows(self) -> bool:
        return self.width * self.pixel_bytes <= LONGEST_ROW_BYTES

    def _plan_rows(
        self, strides: Sequence[Strides], parameters: Mapping[str, object], scratch_bytes: int, row_nanoseconds: float
    ) -> Plan:
        count = self.batch * self.planes * self.rows.outputs
        return self.kernel.plan(
            {"rows": self._image_rows(*strides), **parameters},
            window=[count],
            nanoseconds=count * (10 + row_nanoseconds),
            scratch_bytes=scratch_bytes,
        )

    def _plan_nearest(self, strides: Sequence[Strides]) -> Plan:
        _, row_stride, pixel_stride, _ = self.axes.strides(strides[0])
        parameters = {
            "row_offsets": table(late(image_tables.nearest_offsets, self.rows.fields, row_stride), np.intp),
            "picking": 0,
            "column_offsets": 0,
            "pixel_bytes": self.pixel_bytes,
        }
        if self.pixel_bytes <= BLOCK_BYTES and self._has_short_rows():
            vector = vector_bytes("resize_direct")
            picking = late(image_tables.nearest_picking, self.columns.fields, self.pixel_bytes, vector)
            parameters["picking"] = table(picking, np.uint8)
        else:
            offsets = late(image_tables.nearest_offsets, self.columns.fields, pixel_stride)
            parameters["column_offsets"] = table(offsets, np.intp)
        return self._plan_rows(strides, parameters, 0, self.columns.outputs * self.pixel_bytes / 15)

    def picks_columns(self) -> bool:
        return self.channels <= _NARROW_CHANNELS and self._has_short_rows()

    def blends_columns_first(self) -> int:
        """1 or 0, for two taps. Bytes are rounded after each axis, so a device must take the same order."""
        return self._two_tap_order()[1]

    def _two_tap_order(self) -> tuple[np.ndarray | None, int, float]:
        """Any picking, whether columns come first, and the cost, in bytes of vector work for each output row."""
        source_bytes, target_bytes = self.width * self.channels, self.columns.outputs * self.channels
        rows_resized = minimum(self.height / self.rows.outputs, 2.0)
        if not self.picks_columns():
            return None, 1, (2 * rows_resized + 1) * target_bytes
        picking, step = late(
            image_tables.pair_picking, self.columns.fields, self.channels, vector_bytes("resize_direct")
        )
        across = 3 * target_bytes * BLOCK_BYTES / step
        if_columns_first, if_rows_first = rows_resized * across + target_bytes, source_bytes + across
        return picking, choose(less(if_columns_first, if_rows_first), 1, 0), minimum(if_columns_first, if_rows_first)

    def _plan_two_taps(self, strides: Sequence[Strides]) -> Plan:
        _, row_stride, pixel_stride, _ = self.axes.strides(strides[0])
        source_bytes, target_bytes = self.width * self.channels, self.columns.outputs * self.channels
        parameters = {
            "row_pairs": table(late(image_tables.fixed_pairs, self.rows.fields, row_stride), np.uint8),
            "picking": 0,
            "column_pairs": 0,
            "sign": 0x80 if self.inputs[0].dtype.kind == "i" else 0,
            "last_whole_vector": source_bytes - _WIDEST_VECTOR if pixel_stride == self.channels else -(2**62),
        }
        picking, columns_first, cost = self._two_tap_order()
        if picking is not None:
            parameters["picking"] = table(picking, np.uint8)
        else:
            pairs = late(image_tables.fixed_pairs, self.columns.fields, pixel_stride)
            parameters["column_pairs"] = table(pairs, np.uint8)
        pitch = round_up(choose(columns_first, target_bytes, source_bytes), _WIDEST_VECTOR) + _WIDEST_VECTOR
        return self._plan_rows(
            strides, parameters | {"columns_first": columns_first, "pitch": pitch}, 2 * pitch, cost / 25
        )

    def _plan_eighths(self, strides: Sequence[Strides]) -> Plan:
        _, row_stride, pixel_stride, _ = self.axes.strides(strides[0])
        parameters = {
            "row_pairs": table(late(image_tables.fixed_pairs, self.rows.fields, row_stride), np.uint8),
            "column_pairs": table(late(image_tables.fixed_pairs, self.columns.fields, pixel_stride), np.uint8),
            "sign": 0x80 if self.inputs[0].dtype.kind == "i" else 0,
            "parity": self._offset % 2,
        }
        return self._plan_rows(strides, parameters, 0, self.columns.outputs * self.channels / 12)

    def _plan_halving(self, strides: Sequence[Strides]) -> Plan:
        return self._plan_rows(strides, {"stored": lane_of(self.inputs[0].dtype)}, 0, self.width * self.channels / 5)

    def _plan_four_corners(self, strides: Sequence[Strides]) -> Plan:
        _, row_stride, pixel_stride, _ = self.axes.strides(strides[0])
        parameters = {
            "row_pairs": table(late(image_tables.float_pairs, self.rows.fields, row_stride), np.uint8),
            "column_pairs": table(late(image_tables.float_pairs, self.columns.fields, pixel_stride), np.uint8),
        }
        return self._plan_rows(strides, parameters, self.pixel_bytes, self.columns.outputs * self.pixel_bytes / 35)

    def _row_taps(self, strides: Sequence[Strides], weight_type: np.dtype) -> dict[str, object]:
        row_stride = self.axes.strides(strides[0])[1]
        offsets, counts, weights = late(
            image_tables.row_taps, self.rows.fields, row_stride, weight_type, self._constant
        )
        return {
            "row_offsets": table(offsets, np.intp),
            "row_counts": table(counts, np.intp),
            "row_weights": table(weights, weight_type),
            "row_taps": self.rows.tap_count,
        }

    def _plan_fixed_point(self, strides: Sequence[Strides]) -> Plan:
        source_bytes, target_bytes = self.width * self.channels, self.columns.outputs * self.channels
        picking, tap_pairs, scratch_bytes = late(
            image_tables.sum_picking, self.columns.fields, self.channels, vector_bytes("resize_direct")
        )
        parameters = {
            **self._row_taps(strides, np.dtype(np.int16)),
            "source_bytes": source_bytes,
            "picking": table(picking, np.uint8),
            "tap_pairs": tap_pairs,
            "sign": 0x80 if self.inputs[0].dtype.kind == "u" else 0,
        }
        cost = source_bytes * self.rows.tap_count + 6 * target_bytes * tap_pairs
        return self._plan_rows(strides, parameters, scratch_bytes, cost / 25)

    def _plan_separable(self, strides: Sequence[Strides], floats: np.dtype) -> Plan:
        lanes, pixel_bytes = vector_bytes("resize") // 4, self.channels * floats.itemsize
        may_share = (
            floats == np.float32 and self.channels <= min(_NARROW_CHANNELS, lanes // 2) and self._has_short_rows()
        )
        tiles, groups, weights, taps, step, tile_width, widest = late(
            image_tables.column_groups,
            self.columns.fields,
            self.channels,
            floats.itemsize,
            lanes if may_share else 0,
            self.gain,
        )
        # Room for a pixel on either side, for taps of no weight beyond the edge, and for whole vectors.
        lead = round_up(pixel_bytes, _WIDEST_VECTOR)
        pitch = (
            lead + round_up(maximum(widest + 1 + taps, tile_width) * pixel_bytes, _WIDEST_VECTOR) + 2 * _WIDEST_VECTOR
        )
        parameters = {
            "stored": lane_of(self.inputs[0].dtype),
            "working": lane_of(floats),
            **self._row_taps(strides, floats),
            "has_constant": self._has_constant,
            "constant": self._constant,
            "shift": self.shift - self._offset,
            "offset": self._offset,
            "tiles": table(tiles, np.intp),
            "tile_width": tile_width,
            "lead": lead,
            "pitch": pitch,
            "groups": table(groups, np.uint8),
            "group_weights": table(weights, np.uint8),
            "column_taps": taps,
            "step": step,
        }
        work = self.width * (self.rows.tap_count + 1) + 2 * self.columns.outputs * (self.columns.tap_count + 1)
        return self._plan_rows(strides, parameters, 2 * pitch, work * pixel_bytes / 100)

    def _plan_in_float32(self, strides: Sequence[Strides]) -> Plan:
        return self._plan_separable(strides, np.dtype(np.float32))

    def _plan_in_float64(self, strides: Sequence[Strides]) -> Plan:
        return self._plan_separable(strides, np.dtype(np.float64))

    kernels = (
        MicroKernel("resize_nearest", _copies, "resize_direct.nearest", _plan_nearest),
        MicroKernel("8bit_resize_eighths", _has_eighths, "resize_direct.eighths", _plan_eighths),
        MicroKernel("8bit_resize_two_taps", has_two_taps, "resize_direct.two_taps", _plan_two_taps),
        MicroKernel("8bit_resize_fixedpoint", _fits_fixed_point, "resize_direct.many_taps", _plan_fixed_point),
        MicroKernel("resize_halving", _halves, "resize.halving", _plan_halving),
        MicroKernel("resize_fp32_corners", _has_four_corners, "resize.four_corners", _plan_four_corners),
        MicroKernel("resize_fp32", _fits_float32, "resize.separable", _plan_in_float32),
        MicroKernel("resize_fp64", lambda op: True, "resize.separable", _plan_in_float64),
    )


class Resize(Resample):
    """Bicubic and antialiased sampling are PyTorch's."""

    def __init__(
        self,
        x: TensorInfo,
        *,
        mode: object = "bilinear",
        align_corners: object = False,
        antialias: object = False,
        sampling_policy: object = "center",
        border: object = "replicate",
        border_value: float = 0,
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
            border_value=border_value,
            corner_ratio=antialias and align_corners,
        )
        super().__init__(x, sampling=sampling, **options)
