"""Resizing: `Resample` takes any `Sampling`, and `Resize` the options of the public calls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.border import BorderMode, BorderSize
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import Strides, TensorInfo
from acl.operators.images import ImageSampler, image_size, require_interpolable, stored_value
from acl.operators.picking import LONGEST_ROW_BYTES, NO_PICKING, pair_picking, picking
from acl.operators.repack import BLOCK_BYTES
from acl.operators.sampling import COORDINATES, ROUNDINGS, Axis, InterpolationPolicy, Sampling, SamplingPolicy, Taps
from acl.runtime.kernels import MicroKernel, Plan, lane_of

_WIDEST_VECTOR = 64
# A pixel of this many channels is worth a vector of its own, and may have any stride.
_WIDE_PIXEL = 8
# In 16-bit fixed point each tap adds up to 0.014 of a level to the final rounding's 0.5.
_MOST_FIXED_POINT_TAPS = 52
# How much of each of its three buffers a tile fills, with 32-byte vectors, so that they share the L1 cache.
_TILE_BYTES = 8192


def _copies(op: Resample) -> bool:
    return op.sampling.mode is InterpolationPolicy.NEAREST and not op.requantizes


def _keeps_bytes(op: Resample) -> bool:
    return op.inputs[0].dtype.itemsize == 1 and not op.requantizes


def _has_two_taps(op: Resample) -> bool:
    is_narrow = op.channels < _WIDE_PIXEL and op.width * op.channels <= LONGEST_ROW_BYTES
    is_short = max(op.rows.tap_count, op.columns.tap_count) <= 2
    return _keeps_bytes(op) and is_narrow and is_short and op.border_mode is not BorderMode.CONSTANT


def _fits_fixed_point(op: Resample) -> bool:
    is_short = op.rows.tap_count + op.columns.tap_count <= _MOST_FIXED_POINT_TAPS
    return _keeps_bytes(op) and is_short and -1 <= op.sampling.cubic_coefficient <= 0


def _fits_float32(op: Resample) -> bool:
    """Whether the sums' rounding stays far below a code of the result."""
    dtype, taps = op.inputs[0].dtype, op.rows.tap_count + op.columns.tap_count
    return dtype.kind == "f" or 256**dtype.itemsize * max(op.gain, 1) * taps <= 2**21


class Resample(ImageSampler):
    """`x` at another (height, width). A result in another quantization is `gain * code + shift`."""

    kernels = (
        MicroKernel("resize_nearest", _copies, "resize_direct.nearest"),
        MicroKernel("8bit_resize_two_taps", _has_two_taps, "resize_direct.two_taps"),
        MicroKernel("8bit_resize_fixedpoint", _fits_fixed_point, "resize.separable"),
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
        is_wide = self.pixel_bytes >= BLOCK_BYTES if _copies(self) else self.channels >= _WIDE_PIXEL
        return self._has_dense_pixels(strides) if is_wide else self._has_dense_rows(strides)

    def plan(self, strides: Sequence[Strides]) -> Plan:
        image_rows = self._image_rows(*strides)
        make = self._nearest if _copies(self) else self._two_taps if _has_two_taps(self) else self._separable
        parameters, scratch_bytes, row_nanoseconds = make(image_rows["source"])
        count = self.batch * self.planes * self.rows.outputs
        return self.kernel.plan(
            parameters | {"rows": image_rows},
            window=[count],
            nanoseconds=count * (10 + row_nanoseconds),
            scratch_bytes=scratch_bytes,
        )

    def _nearest(self, source: dict[str, int]) -> tuple[dict[str, Any], int, float]:
        offsets, row_bytes = self.columns.nearest() * source["pixel"], self.width * self.pixel_bytes
        picks = self.pixel_bytes < BLOCK_BYTES and row_bytes <= LONGEST_ROW_BYTES
        parameters = {
            "row_offsets": self.rows.nearest() * source["row"],
            "column_offsets": offsets,
            "picking": picking(offsets[:, None] + np.arange(self.pixel_bytes), row_bytes) if picks else NO_PICKING,
            "pixel_bytes": self.pixel_bytes,
        }
        return parameters, 0, len(offsets) * self.pixel_bytes / 20

    def _two_taps(self, source: dict[str, int]) -> tuple[dict[str, Any], int, float]:
        rows, columns, row_bytes = self.rows.taps(), self.columns.taps(), self.width * self.channels
        by_weight = np.argsort(-rows.weights, axis=1, kind="stable")[:, [0, -1]]
        row_offsets = np.take_along_axis(rows.indices, by_weight, 1) * source["row"]
        row_taps = np.column_stack([row_offsets, q15(1 - rows.weights.max(axis=1))])
        pairs = columns.indices[:, None, [0, -1]] * self.channels + np.arange(self.channels)[:, None]
        weights = q15(1 - columns.weights[:, 0]).repeat(self.channels)
        tables, weights = pair_picking(pairs.reshape(-1, 2), weights, row_bytes)
        # In vectors of work for each output row.
        across, half = 3 * tables["target_bytes"] * BLOCK_BYTES / tables["step"], tables["step"] // 2
        rows_first = row_bytes + across
        columns_first = min(self.height / self.rows.outputs, 2) * across + tables["target_bytes"]
        pitch = -(-(tables["target_bytes"] if columns_first < rows_first else row_bytes) // 64) * 64
        parameters = {
            "row_taps": row_taps.astype(np.intp),
            "picking": tables,
            "column_weights": weights,
            "compaction": bytes([*range(half), *range(8, 8 + half)]).ljust(BLOCK_BYTES, b"\0"),
            "sign": 0x80 * (self.inputs[0].dtype.kind == "i"),
            "columns_first": columns_first < rows_first,
            "pitch": pitch,
        }
        return parameters, 2 * pitch, min(rows_first, columns_first) / 40

    def _separable(self, source: dict[str, int]) -> tuple[dict[str, Any], int, float]:
        working = np.dtype("int16" if _fits_fixed_point(self) else "float32" if _fits_float32(self) else "float64")
        rows, columns = _weighty_first(self.rows.taps()), _weighty_first(self.columns.taps())
        transposes = self.channels * working.itemsize < 2 * BLOCK_BYTES
        pixels = _TILE_BYTES / self.channels / (32 if transposes else working.itemsize)
        ratio = self.width / self.columns.outputs
        tile_width = math.ceil(max(pixels, 4 * self.columns.tap_count) / max(ratio, 1))
        starts = np.arange(0, self.columns.outputs, tile_width) * columns.indices.shape[1]
        firsts = np.minimum.reduceat(columns.indices.reshape(-1), starts)
        spans = np.maximum.reduceat(columns.indices.reshape(-1), starts) + 1 - firsts
        places = columns.indices + 1 - firsts.repeat(tile_width)[: self.columns.outputs, None]
        # Room for the pixel of zeros and for whole vectors; an odd multiple keeps rows apart in the cache.
        capacity = ((max(int(spans.max()), tile_width) + 1) * self.channels // 32 + 5 | 1) * 32
        parameters = {
            "row_taps": self._tap_table(rows.indices * source["row"], rows.weights, working, is_last=False),
            "column_taps": self._tap_table(
                places * self.channels * (columns.weights != 0), columns.weights, working, is_last=True
            ),
            "row_counts": np.count_nonzero(rows.weights, axis=1),
            "tiles": np.column_stack([firsts, spans]),
            "tile_width": tile_width,
            "capacity": capacity,
            "stored": lane_of(self.inputs[0].dtype),
            "working": lane_of(working),
            "transposes": transposes,
        }
        work = self.width * (self.rows.tap_count + 1) + self.columns.outputs * (self.columns.tap_count + 1)
        scratch_bytes = capacity * (3 * _WIDEST_VECTOR if transposes else 2 * working.itemsize)
        return parameters, scratch_bytes, work * self.channels * working.itemsize / 120

    def _tap_table(self, offsets: np.ndarray, weights: np.ndarray, working: np.dtype, is_last: bool) -> dict[str, Any]:
        """Each output's bias, which is the constant border's share, and then its weights."""
        x = self.inputs[0]
        outside = (1 - weights.sum(axis=1)).round(12) * (self.border_mode is BorderMode.CONSTANT)
        constant = stored_value(self.sampling.border_value, x)
        if working.kind == "f":
            gain, shift = (self.gain, self.shift) if is_last else (1, 0)
            table = np.column_stack([outside * constant * gain + shift, weights * gain]).astype(working)
        else:
            signed = outside * (constant - 128 * (x.dtype.kind == "u"))
            # Rounding the running sum keeps the total exact, so that a flat image stays flat.
            fixed = np.diff(np.rint(weights.cumsum(axis=1) * 2**14), prepend=0)
            table = np.column_stack([np.rint(signed * 64 + 32 if is_last else signed * 128), fixed])
            table = table.astype(working).repeat(2, axis=1)
        return {"offsets": offsets, "weights": table, "count": weights.shape[1]}


def q15(fractions: np.ndarray) -> np.ndarray:
    """Weights from 0 to 1, for `mul_q15`."""
    return np.minimum(np.rint(fractions * 2**15), 2**15 - 1).astype(np.int16)


def _weighty_first(taps: Taps) -> Taps:
    """At least two taps, with those of no weight last: kernels skip them, so that they can't spread a NaN."""
    if taps.weights.shape[1] == 1:
        return Taps(taps.indices.repeat(2, axis=1), taps.weights * [1, 0])
    order = np.argsort(taps.weights == 0, axis=1, kind="stable")
    return Taps(np.take_along_axis(taps.indices, order, 1), np.take_along_axis(taps.weights, order, 1))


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
