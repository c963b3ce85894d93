"""Colour conversion, bilinear resizing, normalisation, layout and quantization in one pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.quantization import QuantizationInfo
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.base import Operator, is_dense, require_per_tensor, require_tensor
from acl.operators.images.base import image_size
from acl.operators.images.color import FRACTION_BITS, PLANAR, YUV, ColorFormat, ColorMatrix, decoding, frame_size
from acl.operators.images.picking import LONGEST_ROW_BYTES, NO_PICKING, picking, with_last_repeated
from acl.operators.images.sampling import Axis, Sampling, q15
from acl.runtime.kernels import MicroKernel, Plan, lane_of

_FACTOR_PERIOD = 48


class Preprocessing(Operator):
    kernels = (MicroKernel("u8_preprocess", lambda op: True, "preprocess.preprocess"),)

    def __init__(
        self,
        image: TensorInfo,
        *,
        mean: Any,
        std: Any,
        size: Any = None,
        shape: Sequence[int] | None = None,
        source: Any = "rgb",
        layout: Any = "NHWC",
        dtype: Any = None,
        matrix: Any = "bt601",
        full_range: Any = False,
        quantization: QuantizationInfo | None = None,
    ) -> None:
        self.source = arguments.member("source", source, ColorFormat)
        self.channels_last = arguments.member("layout", layout, DataLayout) is DataLayout.NHWC
        self.decoding = decoding(
            arguments.member("matrix", matrix, ColorMatrix), arguments.flag("full_range", full_range)
        )
        self.height, self.width = frame_size("image", require_tensor("image", image), self.source)
        if not image.size or image.size // image.shape[0] > LONGEST_ROW_BYTES:
            raise Error(
                f"image must have at least one pixel, and rows of at most {LONGEST_ROW_BYTES} bytes, got {image}"
            )
        if size is None and shape is not None and len(shape) == 4:
            size = shape[1:3] if self.channels_last else shape[2:]
        self.size = image_size(size)
        dtype = arguments.dtype("dtype", "float32" if dtype is None else dtype)
        if dtype.name not in ("float32", "float16") and (quantization is None or dtype.kind == "f"):
            raise Error(f"dtype must be float32, float16, or 8-bit or 16-bit codes with a quantization, got {dtype}")
        result = TensorInfo((1, *self.size, 3) if self.channels_last else (1, 3, *self.size), dtype, quantization)
        require_per_tensor("the result", result)
        self.inputs, self.outputs = (image,), (result,)
        self.factors = _factors(_per_channel("mean", mean), _per_channel("std", std), quantization)

    def accepts(self, index: int, strides: Strides) -> bool:
        if index == 1:
            return is_dense(self.outputs[0], strides, from_axis=2 if self.channels_last else 3)
        # Pixels are picked one by one, so any strides will do, as long as a row stays together.
        return 0 < strides[1] * self.width < min(abs(strides[0]) + strides[1], LONGEST_ROW_BYTES // 2) and (
            len(strides) == 2 or abs(strides[2]) == 1
        )

    def plan(self, strides: Sequence[Strides]) -> Plan:
        (height, width), target = self.size, strides[1]
        rows, columns = Axis(Sampling(), self.height, height).taps(), Axis(Sampling(), self.width, width).taps()
        # A row of no weight isn't read.
        source_rows = np.where(rows.weights == 0, rows.indices[:, :1], rows.indices)
        planes = self._planes(source_rows, columns.indices, strides[0])
        row_offsets, pickings = np.zeros((height, 2, 3), np.intp), [NO_PICKING] * 3
        for index, (starts, components) in enumerate(planes):
            offsets = np.stack(components, axis=1)
            lowest = int(offsets.min())
            row_offsets[..., index] = starts + lowest
            pickings[index] = picking("preprocess", offsets - lowest, int(offsets.max()) - lowest + 1)
        pitch = -(-width // 32) * 64
        if self.channels_last:
            factors = np.tile(self.factors, _FACTOR_PERIOD // 3)
        else:
            factors = self.factors.T[..., None].repeat(_FACTOR_PERIOD, axis=2)
        parameters = {
            "planes": pickings,
            "plane_count": len(planes),
            "row_offsets": with_last_repeated(row_offsets),
            "row_weights": q15(rows.weights[:, 1]),
            "column_weights": np.pad(q15(columns.weights[:, 1]), (0, pitch // 2 - width)),
            "is_yuv": self.source in YUV,
            "decoding": self.decoding,
            "factors": factors,
            "stored": lane_of(self.outputs[0].dtype),
            "channels_last": self.channels_last,
            "width": width,
            "row_stride": target[1 if self.channels_last else 2],
            "plane_stride": 0 if self.channels_last else target[1],
            "pitch": pitch,
        }
        return self.kernel.plan(
            parameters, window=[height], nanoseconds=height * (50 + 2 * width), scratch_bytes=9 * pitch
        )

    def _planes(self, y: np.ndarray, x: np.ndarray, strides: Strides) -> list[tuple[np.ndarray, list[np.ndarray]]]:
        """For each plane of the format: where rows `y` start, and where in them each component of pixels `x` lies."""
        row, pixel, channel = (*strides, 0)[:3]
        form, left = self.source, x - x % 2
        if form in PLANAR:
            luma = y * row, [x * pixel]
            if form is ColorFormat.I420:  # Two rows of chroma share a row of the array.
                halves = divmod(y // 2, 2), divmod((y + self.height) // 2, 2)
                starts = [(self.height + whole) * row + half * (self.width // 2) * pixel for whole, half in halves]
                return [luma, *((each, [x // 2 * pixel]) for each in starts)]
            chroma = [left * pixel, (left + 1) * pixel]
            return [luma, ((self.height + y // 2) * row, chroma if form is ColorFormat.NV12 else chroma[::-1])]
        if form in YUV:
            to_luma, to_chroma = (0, channel) if form is ColorFormat.YUYV else (channel, 0)
            return [(y * row, [x * pixel + to_luma, left * pixel + to_chroma, (left + 1) * pixel + to_chroma])]
        order = (2, 1, 0) if form is ColorFormat.BGR else (0, 1, 2)
        return [(y * row, [x * pixel + each * channel for each in order])]


def _per_channel(name: str, value: Any) -> np.ndarray:
    values = value if arguments.is_sequence(value) else [value] * 3
    if len(values) != 3:
        raise arguments.refusal(name, value, "a number or three of them")
    return np.array([arguments.real(name, each) for each in values])


def _factors(mean: np.ndarray, std: np.ndarray, quantization: QuantizationInfo | None) -> np.ndarray:
    """The scales and the biases that turn the kernel's fixed-point colours into the result."""
    unit, offset = (quantization.scale, quantization.offset) if quantization else (1, 0)
    with np.errstate(all="ignore"):
        factors = np.array([1 / (255 * 2**FRACTION_BITS * std * unit), offset - mean / std / unit]).astype(np.float32)
    if not np.isfinite(factors).all():
        raise Error(f"std must not be 0, and mean / std must fit float32, got {mean.tolist()} / {std.tolist()}")
    return factors
