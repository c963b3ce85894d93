"""Operators that sample an image at arbitrary points: warps, remapping and crops."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from acl.core import arguments
from acl.core.border import BorderMode
from acl.core.errors import Error
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import is_dense, require_tensor
from acl.operators.images.base import ImageSampler, image_size, require_interpolable, stored_value
from acl.operators.images.sampling import InterpolationPolicy
from acl.runtime import cpu
from acl.runtime.kernels import MicroKernel, Plan, lane_of

_LONGEST_SIDE = 2**23  # Positions are float32.
_FARTHEST_FETCH = 2**31 - 1
_WIDEST_SLOT = 16


class Mapping(enum.IntEnum):
    AFFINE = 0
    PERSPECTIVE = 1
    MAPS = 2
    BOXES = 3


class Edge(enum.IntEnum):
    REPLICATE = 0
    REFLECT = 1
    CONSTANT = 2
    SHARP = 3  # The constant, with no blending into the edge pixels.


def _copies(op: _PointSampler) -> bool:
    return op.is_nearest and op.mapping is not Mapping.BOXES


def _blends_bytes(op: _PointSampler) -> bool:
    return op.outputs[0].dtype.itemsize == 1 and _fetches(op)


def _fetches(op: _PointSampler) -> bool:
    """Whether pixels are moved into slots, from 32-bit offsets."""
    is_narrow = op.pixel_bytes <= _WIDEST_SLOT if _copies(op) else op.channels <= 4 and op.width > 1
    return is_narrow and op.height * op.width * op.pixel_bytes <= _FARTHEST_FETCH


def _slot(op: _PointSampler) -> tuple[int, int]:
    """Its bytes, and the last column of a point from which whole ones lie inside the row."""
    if not _fetches(op):
        return 0, 0
    has_pairs = not _copies(op) and (op.channels == 1 or _blends_bytes(op))
    slot = 1 << (op.pixel_bytes * (1 + has_pairs) - 1).bit_length()
    slot = 8 if has_pairs and op.channels > 1 else slot
    return slot, op.width - -(-slot // op.pixel_bytes) - (not has_pairs and not _copies(op))


class _PointSampler(ImageSampler):
    kernels = (
        MicroKernel("warp_nearest", _copies, "warp.nearest"),
        MicroKernel("8bit_warp_bilinear", _blends_bytes, "warp.bilinear_bytes"),
        MicroKernel("warp_fp32", lambda op: True, "warp.bilinear"),
    )
    mapping: ClassVar[Mapping]
    matrix: np.ndarray = np.eye(3)
    gain, shift = 1.0, 0.0

    def _read_sampling(self, x: Any, mode: Any, border: Any, border_value: Any, layout: Any) -> TensorInfo:
        x = self._read_image(x, layout)
        if max(self.height, self.width) > _LONGEST_SIDE:
            raise Error(f"x must have sides of at most {_LONGEST_SIDE} pixels, got {x}")
        mode = arguments.member("mode", mode, InterpolationPolicy)
        if mode not in (InterpolationPolicy.NEAREST, InterpolationPolicy.BILINEAR):
            raise arguments.refusal("mode", mode.name.lower(), "'nearest' or 'bilinear'")
        self.is_nearest = mode is InterpolationPolicy.NEAREST
        if not _copies(self):
            if x.dtype.kind in "iu" and x.dtype.itemsize > 2 and self.mapping is not Mapping.BOXES:
                raise Error(f"x is blended in float32, which can't hold {x.dtype}; use x.astype('float32')")
            require_interpolable("x", x)
        border = arguments.member("border", border, BorderMode)
        self.border_mode = BorderMode.REPLICATE if border is BorderMode.UNDEFINED else border
        self.edge, self.border_value = Edge[self.border_mode.name], arguments.real("border_value", border_value)
        return x

    def accepts(self, index: int, strides: Strides) -> bool:
        if 0 < index < len(self.inputs):
            return self.mapping is Mapping.MAPS and is_dense(self.inputs[index], strides, from_axis=1)
        reach = abs(self.axes.strides(strides)[1]) * (self.height - 1) + self.width * self.pixel_bytes
        return self._has_dense_rows(strides) and (index > 0 or reach <= _FARTHEST_FETCH or not _fetches(self))

    def plan(self, strides: Sequence[Strides]) -> Plan:
        rows, count = self._image_rows(strides[0], strides[-1]), self.axes.extents(self.outputs[0].shape)[0]
        is_crop = self.mapping is Mapping.BOXES
        (slot, safe_column), row_stride = _slot(self), rows["source"]["row"] * (self.height > 1)
        parameters = {
            "rows": rows,
            "geometry": {
                "edge": self.edge,
                "is_nearest": self.is_nearest,
                "blends": not _copies(self),
                "height": self.height,
                "width": self.width,
                "strides": [row_stride, self.pixel_bytes] if slot else [0, 0],
                "safe_column": safe_column,
            },
            "mapping": self.mapping,
            "matrix": self.matrix.reshape(-1).tolist(),
            "map_strides": [strides[1][0], strides[2][0]] if self.mapping is Mapping.MAPS else [0, 0],
            "box_lane": lane_of(self.inputs[1].dtype) if is_crop else 0,
            "index_lane": lane_of(self.inputs[2].dtype) if is_crop else 0,
            "images": self.batch,
            "target_operand": len(self.inputs),
            "pixels": self._pixels(row_stride, slot),
        }
        return self.kernel.plan(
            parameters,
            window=[count, rows["height"]],
            nanoseconds=count * rows["height"] * (50 + rows["width"] * self.planes * (0.5 + self.pixel_bytes / 6)),
            scratch_bytes=cpu.load_family("warp").SCRATCH_BYTES,
        )

    def _pixels(self, row_stride: int, slot: int) -> dict[str, Any]:
        result, size = self.outputs[0], min(self.channels, 4)
        constant = stored_value(self.border_value, result)
        pairing = [first + side * size + each for first in (0, 8) for each in range(4) for side in range(2)]
        compaction = [4 * group + each for group in range(4) for each in range(size)] + [0] * (16 - 4 * size)
        return {
            "stored": lane_of(self.inputs[0].dtype),
            "result": lane_of(result.dtype),
            "channels": self.channels,
            "size": self.pixel_bytes,
            "row_stride": row_stride,
            "right": self.pixel_bytes * (self.width > 1),
            "below": row_stride,
            "slot": slot,
            "gain": self.gain,
            "shift": self.shift,
            "constant": constant,
            "constant_pixel": np.full(max(self.channels, 8), constant, result.dtype),
            "pairing": bytes(pairing),
            "compaction": bytes(compaction),
        }


class _MatrixWarp(_PointSampler):
    def __init__(
        self,
        x: TensorInfo,
        *,
        matrix: Any,
        size: Any = None,
        shape: Sequence[int] | None = None,
        mode: Any = "bilinear",
        invert: Any = False,
        border: Any = "constant",
        border_value: Any = 0,
        layout: Any = "NHWC",
    ) -> None:
        x = self._read_sampling(x, mode, border, border_value, layout)
        size = self._size_from(size, shape)
        size = (self.height, self.width) if size is None else image_size(size)
        self.inputs, self.outputs = (x,), (TensorInfo(self._output_shape(size), x.dtype, x.quantization),)
        self.matrix = _square(matrix, 2 if self.mapping is Mapping.AFFINE else 3)
        if arguments.flag("invert", invert):
            try:
                self.matrix = np.linalg.inv(self.matrix)
            except np.linalg.LinAlgError:
                raise arguments.refusal("matrix", matrix, "invertible") from None
        if self.mapping is Mapping.PERSPECTIVE and self.matrix.any():
            # Its scale is arbitrary, and must suit float32.
            self.matrix = np.ldexp(self.matrix, -np.frexp(abs(self.matrix).max())[1])


def _square(matrix: Any, rows: int) -> np.ndarray:
    try:
        given = np.asarray(matrix)
    except (TypeError, ValueError):
        given = np.empty(0)
    if given.shape != (rows, 3) or given.dtype.kind not in "iuf" or not np.isfinite(given).all():
        raise arguments.refusal("matrix", matrix, f"({rows}, 3) finite numbers")
    return np.vstack([given.astype(np.float64), np.eye(3)[rows:]])


class AffineWarp(_MatrixWarp):
    mapping = Mapping.AFFINE


class PerspectiveWarp(_MatrixWarp):
    mapping = Mapping.PERSPECTIVE


class Remapping(_PointSampler):
    mapping = Mapping.MAPS

    def __init__(
        self,
        x: TensorInfo,
        map_x: TensorInfo,
        map_y: TensorInfo,
        *,
        mode: Any = "bilinear",
        border: Any = "constant",
        border_value: Any = 0,
        layout: Any = "NHWC",
    ) -> None:
        x = self._read_sampling(x, mode, border, border_value, layout)
        for name, info in (("map_x", map_x), ("map_y", map_y)):
            if require_tensor(name, info).dtype != np.float32:
                raise Error(f"{name} must be float32, got {info.dtype}; use {name}.astype('float32')")
        if map_x.ndim != 2 or map_x.shape != map_y.shape:
            raise Error(f"map_x and map_y must have one shape, (height, width), got {map_x.shape} and {map_y.shape}")
        self.inputs = x, map_x, map_y
        self.outputs = (TensorInfo(self._output_shape(map_x.shape), x.dtype, x.quantization),)


class CropAndResize(_PointSampler):
    mapping = Mapping.BOXES

    def __init__(
        self,
        x: TensorInfo,
        boxes: TensorInfo,
        box_indices: TensorInfo,
        *,
        size: Any,
        mode: Any = "bilinear",
        extrapolation_value: Any = 0,
        layout: Any = "NHWC",
    ) -> None:
        x = self._read_sampling(x, mode, "constant", arguments.real("extrapolation_value", extrapolation_value), layout)
        if x.ndim != 4:
            raise Error(f"x must be a batch of images, with four axes, got {x}")
        if require_tensor("boxes", boxes).shape[1:] != (4,) or boxes.dtype.name not in ("float32", "float64"):
            raise Error(f"boxes must be float32 or float64 of shape (count, 4), got {boxes}")
        count = boxes.shape[0]
        if require_tensor("box_indices", box_indices) not in (TensorInfo(count, "int32"), TensorInfo(count, "int64")):
            raise Error(f"box_indices must be int32 or int64 of shape ({count},), got {box_indices}")
        shape = self.axes.shape((count, *image_size(size), self.planes * self.channels))
        self.inputs, self.outputs, self.edge = (x, boxes, box_indices), (TensorInfo(shape, np.float32),), Edge.SHARP
        if x.quantization:
            self.gain, self.shift = x.quantization.scale, -x.quantization.scale * x.quantization.offset

    def inspect(self, arrays: Sequence[np.ndarray]) -> None:
        outside = arrays[2][(arrays[2] < 0) | (arrays[2] >= self.batch)]
        if outside.size:
            raise Error(f"box_indices must be at least 0 and below the batch's {self.batch} images, got {outside[0]}")
