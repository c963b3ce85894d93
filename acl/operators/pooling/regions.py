"""Pooling of regions of interest into a grid of bins."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error, errors_named
from acl.core.quantization import QuantizationInfo
from acl.core.sizes import minimum
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout, Record
from acl.operators.base import Operator, require_per_tensor
from acl.operators.movement.strided import copy_plan
from acl.operators.pooling.base import result_quantization
from acl.operators.reduction.stream import StreamView, real_stream
from acl.operators.sliding import ImageAxes
from acl.operators.steps import Regions
from acl.runtime import cpu
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, lane_of

_TYPES = ("float32", "float16", "uint8", "int8", "uint16", "int16")
_MOST_SAMPLES = 1024  # Along a side of a bin, where they are given.


class RegionMode(enum.Enum):
    """ONNX's modes. Its maximum is over the four weighted pixels of every sample."""

    AVG = enum.auto()
    MAX = enum.auto()


class _Rule(enum.IntEnum):
    """Where a region's bins lie."""

    ALIGNED = 0  # Pixel centres are at halves.
    UNALIGNED = 1  # They are at whole numbers, and a region is at least a pixel wide.
    CLAMPED = 2  # Likewise, and each bin starts within the image.
    WHOLE_PIXELS = 3


class ROIPoolingLayerInfo(Record):
    """The grid of bins for each region, and what multiplies its corners. Only ROI align has a `sampling_ratio`."""

    pooled_width: int
    pooled_height: int
    spatial_scale: float
    sampling_ratio: int
    layout: DataLayout

    @errors_named("ROIPoolingLayerInfo")
    def __init__(
        self,
        pooled_width: int,
        pooled_height: int,
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        *,
        layout: DataLayout | str = "NHWC",
    ) -> None:
        self._set(
            pooled_width=arguments.integer("pooled_width", pooled_width, 1),
            pooled_height=arguments.integer("pooled_height", pooled_height, 1),
            spatial_scale=arguments.real("spatial_scale", spatial_scale),
            sampling_ratio=arguments.integer("sampling_ratio", sampling_ratio, 0, _MOST_SAMPLES),
            layout=arguments.member("layout", layout, DataLayout),
        )


class _RegionPooling(Operator):
    """The second input has the regions. Their images' indices are the third, or else its first column."""

    kernels = (MicroKernel("region_pool", lambda _: True, "region_pooling.plan"),)

    _rule: _Rule
    _is_max: bool

    def _take(
        self,
        x: TensorInfo,
        size: tuple[int, ...],
        scale: float,
        sampling_ratio: int,
        layout: DataLayout,
        quantization: QuantizationInfo | None,
    ) -> None:
        for name, each in zip(("x", "the regions", "box_indices"), self.inputs, strict=False):
            require_per_tensor(name, each)
        if x.dtype.name not in _TYPES:
            raise Error(f"x must be float32, float16, or 8-bit or 16-bit integers, got {x}")
        self._axes, self._size, self._scale, self._ratio = ImageAxes.of("x", x, layout), size, scale, sampling_ratio
        images, *plane, channels = self._axes.extents(x.shape)
        if 0 in plane:
            raise Error(f"x must have a pixel, got {x}")
        self._is_planar = layout is DataLayout.NCHW
        shape = (channels, *size) if self._is_planar else (*size, channels)
        shape = (self.inputs[1].shape[0], *(size if x.ndim == 2 else shape))
        self.outputs = (TensorInfo(shape, x.dtype, result_quantization(x, quantization)),)
        self.inspect = functools.partial(_require_images, images)

    def accepts(self, index: int, strides: Strides) -> bool:
        return index < len(self.inputs)

    def plan(self, strides: Sequence[Strides]) -> Program:
        """The kernel has channels in its lanes, so other layouts pass through the workspace."""
        x, (result,), memory = self.inputs[0], self.outputs, Regions()
        images = TensorInfo(self._axes.extents(x.shape), x.dtype)
        pooled = TensorInfo((result.shape[0], *self._size, images.shape[3]), x.dtype)
        source, target, source_strides = Slot(0), Slot(len(self.inputs)), self._axes.strides(strides[0])
        before, after = [], []
        if source_strides[3] != x.dtype.itemsize and images.shape[3] != 1:
            source = memory.take(x.nbytes)
            before = [(copy_plan(images.shape, x.dtype.itemsize, source_strides, images.strides), [Slot(0), source])]
            source_strides = images.strides
        if self._is_planar and x.ndim > 2:
            region, channel, row, column = result.strides
            copy = copy_plan(pooled.shape, x.dtype.itemsize, pooled.strides, (region, row, column, channel))
            after = [(copy, [target := memory.take(result.nbytes), Slot(len(self.inputs))])]
        boxes, owners, slots = self._regions(strides)
        pool = self._plan(
            images, source_strides, real_stream(boxes, self.inputs[1].quantization, "f8"), owners.stream("f8")
        )
        return Program([*before, (pool, [source, *slots, target]), *after], memory.size)

    def _regions(self, strides: Sequence[Strides]) -> tuple[StreamView, StreamView, list[Slot]]:
        """The corners and the images' indices, with their slots."""
        regions = StreamView.of(self.inputs[1], strides[1])
        if len(self.inputs) == 3:
            return regions, StreamView.of(self.inputs[2], strides[2]), [Slot(1), Slot(2)]
        owners = StreamView(regions.shape[:1], regions.strides[:1], regions.dtype)
        return regions._replace(shape=(regions.shape[0], 4)), owners, [Slot(1, regions.strides[1]), Slot(1)]

    def _plan(self, images: TensorInfo, strides: Strides, boxes: dict[str, Any], owners: dict[str, Any]) -> Plan:
        (result,), module = self.outputs, cpu.load_family("region_pooling")
        given, wanted = self.inputs[0].quantization, result.quantization
        # Neighbouring bins share at most two pixels, but one that was moved into the image may share all of its own.
        rows, columns = (
            {"extent": extent, "stride": stride, "bins": bins, "most_taps": 2 * (extent + bins) + 4}
            for extent, stride, bins in zip(images.shape[1:3], strides[1:3], self._size, strict=True)
        )
        parameters = {
            "boxes": boxes,
            "owners": owners,
            "rows": rows,
            "columns": columns,
            "images": images.shape[0],
            "image_stride": strides[0],
            "channels": images.shape[3],
            "lane": lane_of(images.dtype),
            "rule": self._rule,
            "is_max": self._is_max,
            "sampling_ratio": self._ratio,
            "scale": self._scale,
            "input_offset": given.offset if given else 0,
            "multiplier": minimum(given.scale / wanted.scale, 1e20) if given and wanted else 1.0,
            "output_offset": wanted.offset if wanted else 0,
        }
        return self.kernel.plan(
            parameters,
            window=(result.shape[0], self._size[0]),
            nanoseconds=result.size + 20 * result.shape[0] * math.prod(self._size),
            scratch_bytes=sum(
                n["bins"] * module.BIN_BYTES + n["most_taps"] * module.TAP_BYTES for n in (rows, columns)
            ),
        )


def _require_images(images: int, arrays: Sequence[np.ndarray]) -> None:
    owners = arrays[2] if len(arrays) == 3 else arrays[1][:, 0]
    if owners.size and not 0 <= owners.min() <= owners.max() < images:
        raise Error(f"each region's image must be from 0 to {images - 1}, got {owners.min()} to {owners.max()}")


class RoiAlign(_RegionPooling):
    """ONNX's RoiAlign. `aligned` is its `half_pixel`."""

    def __init__(
        self,
        x: TensorInfo,
        boxes: TensorInfo,
        box_indices: TensorInfo,
        *,
        size: int | Sequence[int],
        scale: float = 1.0,
        sampling_ratio: int = 0,
        aligned: bool = True,
        layout: DataLayout | str = "NHWC",
        mode: RegionMode | str = "avg",
        quantization: QuantizationInfo | None = None,
    ) -> None:
        if boxes.shape[1:] != (4,) or boxes.dtype == bool:
            raise Error(f"boxes must have a row (x1, y1, x2, y2) for each box, got {boxes}")
        is_plain = box_indices.dtype.kind in "iu" and not box_indices.quantization
        if box_indices.shape != boxes.shape[:1] or not (is_plain or not box_indices.size):
            raise Error(f"box_indices must have an integer for each of the {boxes.shape[0]} boxes, got {box_indices}")
        self.inputs = x, boxes, box_indices
        self._rule = _Rule.ALIGNED if arguments.flag("aligned", aligned) else _Rule.UNALIGNED
        self._is_max = arguments.member("mode", mode, RegionMode) is RegionMode.MAX
        self._take(
            x,
            arguments.integers("size", size, 2, 1),
            arguments.real("scale", scale),
            arguments.integer("sampling_ratio", sampling_ratio, 0, _MOST_SAMPLES),
            arguments.member("layout", layout, DataLayout),
            quantization,
        )


class RoiMaximum(_RegionPooling):
    """ACL's ROI pooling: the largest of the whole pixels in each bin, or 0 if it has none."""

    _rule, _is_max = _Rule.WHOLE_PIXELS, True

    def __init__(
        self,
        x: TensorInfo,
        rois: TensorInfo,
        *,
        info: ROIPoolingLayerInfo,
        quantization: QuantizationInfo | None = None,
    ) -> None:
        if not isinstance(info, ROIPoolingLayerInfo):
            raise arguments.refusal("info", info, "a ROIPoolingLayerInfo")
        if rois.shape[1:] != (5,) or rois.dtype == bool:
            raise Error(f"rois must have a row (image, x1, y1, x2, y2) for each region, got {rois}")
        self.inputs, ratio = (x, rois), 1 if self._is_max else info.sampling_ratio
        self._take(x, (info.pooled_height, info.pooled_width), info.spatial_scale, ratio, info.layout, quantization)


class RoiAverage(RoiMaximum):
    """ACL's ROI align: ONNX's with no half-pixel shift, but a bin that starts outside the image starts at its edge."""

    _rule, _is_max = _Rule.CLAMPED, False
