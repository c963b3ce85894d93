"""Operators that sample an image at arbitrary points: warps, remapping and crops."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from acl._kernels.images import image_tables
from acl.core import arguments
from acl.core.border import BorderMode
from acl.core.errors import Error
from acl.core.sizes import ceil_div, choose, late, less, settle
from acl.core.tensor import Strides, TensorInfo
from acl.operators.base import is_dense, require_tensor
from acl.operators.images.base import ImageSampler, image_size, require_interpolable
from acl.operators.images.sampling import InterpolationPolicy
from acl.operators.images.values import per_channel, plain_numbers, stored_border
from acl.runtime import cpu
from acl.runtime.caches import caches
from acl.runtime.kernels import MicroKernel, Plan, lane_of, table

_LONGEST_SIDE = 2**23  # Positions are float32.
_FARTHEST_FETCH = 2**31 - 1
_WIDEST_SLOT = 16
_WIDEST_VECTOR = 64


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


class _PointSampler(ImageSampler):
    mapping: ClassVar[Mapping]
    matrix: np.ndarray = np.eye(3).ravel()
    gain, shift = 1.0, 0.0

    def _read_sampling(self, x: TensorInfo, mode: object, border: object, layout: object) -> TensorInfo:
        x = self._read_image(x, layout)
        if self.height > _LONGEST_SIDE or self.width > _LONGEST_SIDE:
            raise Error(f"x must have sides of at most {_LONGEST_SIDE} pixels, got {x}")
        mode = arguments.member("mode", mode, InterpolationPolicy)
        if mode not in (InterpolationPolicy.NEAREST, InterpolationPolicy.BILINEAR):
            raise arguments.refusal("mode", mode.name.lower(), "'nearest' or 'bilinear'")
        self.is_nearest = mode is InterpolationPolicy.NEAREST
        if not self._copies():
            if x.dtype.kind in "iu" and x.dtype.itemsize > 2 and self.mapping is not Mapping.BOXES:
                raise Error(f"x is blended in float32, which can't hold {x.dtype}; use x.astype('float32')")
            require_interpolable("x", x)
        border = arguments.member("border", border, BorderMode)
        self.border_mode = BorderMode.REPLICATE if border is BorderMode.UNDEFINED else border
        self.edge = Edge[self.border_mode.name]
        return x

    def _read_constant(self, name: str, value: object) -> None:
        """The border's value, or one for each channel, as the result stores them."""
        count = settle(self.planes * self.channels) if arguments.is_sequence(value) else 1
        values = per_channel(name, value, count, f"a number, or one for each of the {count} channels")
        self._constant = tuple(stored_border(name, each, self.outputs[0]) for each in values)

    def _copies(self) -> bool:
        return self.is_nearest and self.mapping is not Mapping.BOXES

    def _blends_bytes(self) -> bool:
        return self.outputs[0].dtype.itemsize == 1 and self._fetches()

    def _fetches(self) -> bool:
        """Whether pixels are moved into slots, from 32-bit offsets."""
        is_narrow = self.pixel_bytes <= _WIDEST_SLOT if self._copies() else self.channels <= 4 and self.width > 1
        return is_narrow and self.height * self.width * self.pixel_bytes <= _FARTHEST_FETCH

    def _slot(self) -> tuple[int, int]:
        """Its bytes, and the last column of a point from which whole ones lie inside the row."""
        if not self._fetches():
            return 0, 0
        has_pairs = not self._copies() and (self.channels == 1 or self._blends_bytes())
        if has_pairs:
            slot = 2 * self.pixel_bytes if self.channels == 1 else 8
        else:
            slot = 1 << (self.pixel_bytes - 1).bit_length()
        has_right_slot = not self._copies() and not has_pairs
        return slot, self.width - ceil_div(slot, self.pixel_bytes) - int(has_right_slot)

    def accepts(self, index: int, strides: Strides) -> bool:
        if 0 < index < len(self.inputs):
            return self.mapping is Mapping.MAPS and is_dense(self.inputs[index], strides, from_axis=1)
        reach = abs(self.axes.strides(strides)[1]) * (self.height - 1) + self.width * self.pixel_bytes
        return self._has_dense_rows(strides) and (index > 0 or reach <= _FARTHEST_FETCH or not self._fetches())

    def _plan_tiles(self, strides: Sequence[Strides]) -> Plan:
        result, is_crop = self.outputs[0], self.mapping is Mapping.BOXES
        count, height, width, _ = self.axes.extents(result.shape)
        slot, safe_column = self._slot()
        row_stride = choose(less(1, self.height), self.axes.strides(strides[0])[1], 0)
        repeats = 1 + ceil_div(_WIDEST_VECTOR, self.channels * result.dtype.itemsize)
        constants = late(_repeated_pixels, self._constant, self.channels, repeats, result.dtype)
        parameters = {
            "rows": self._image_rows(strides[0], strides[-1]),
            "geometry": {
                "edge": self.edge,
                "is_nearest": self.is_nearest,
                "blends": not self._copies(),
                "height": self.height,
                "width": self.width,
                "strides": [row_stride, self.pixel_bytes] if slot else [0, 0],
                "safe_column": safe_column,
            },
            "mapping": self.mapping,
            "matrix": table(self.matrix, np.float64),
            "map_strides": [strides[1][0], strides[2][0]] if self.mapping is Mapping.MAPS else [0, 0],
            "box_lane": lane_of(self.inputs[1].dtype) if is_crop else 0,
            "index_lane": lane_of(self.inputs[2].dtype) if is_crop else 0,
            "images": self.batch,
            "target_operand": len(self.inputs),
            "pixels": self._pixels(row_stride, slot),
            "prefetches": less(caches().l2 // 2, self.height * self.width * self.pixel_bytes) if slot else 0,
            "constants": table(constants, result.dtype),
            "constant_stride": repeats * result.dtype.itemsize if len(self._constant) > self.channels else 0,
        }
        return self.kernel.plan(
            parameters,
            window=[count, height],
            nanoseconds=count * height * (50 + width * self.planes * (0.5 + self.pixel_bytes / 6)),
            scratch_bytes=cpu.load_family("warp").SCRATCH_BYTES,
        )

    def _pixels(self, row_stride: int, slot: int) -> dict[str, object]:
        size = min(self.channels, 4)
        pairing = [first + side * size + each for first in (0, 8) for each in range(4) for side in range(2)]
        compaction = [4 * group + each for group in range(4) for each in range(size)] + [0] * (16 - 4 * size)
        return {
            "stored": lane_of(self.inputs[0].dtype),
            "result": lane_of(self.outputs[0].dtype),
            "channels": self.channels,
            "size": self.pixel_bytes,
            "row_stride": row_stride,
            "right": choose(less(1, self.width), self.pixel_bytes, 0),
            "below": row_stride,
            "slot": slot,
            "gain": self.gain,
            "shift": self.shift,
            "pairing": bytes(pairing),
            "compaction": bytes(compaction),
        }

    kernels = (
        MicroKernel("warp_nearest", _copies, "warp.nearest", _plan_tiles),
        MicroKernel("8bit_warp_bilinear", _blends_bytes, "warp.bilinear_bytes", _plan_tiles),
        MicroKernel("warp_fp32", lambda op: True, "warp.bilinear", _plan_tiles),
    )


def _repeated_pixels(values: tuple[float, ...], channels: int, repeats: int, dtype: np.dtype) -> np.ndarray:
    """A row of the border's pixel; or one for each plane, if they have values of their own."""
    if len(values) == channels > 1:
        return np.array(values * repeats, dtype)
    return np.array(values, dtype).repeat(channels * repeats)


class _MatrixWarp(_PointSampler):
    def __init__(
        self,
        x: TensorInfo,
        *,
        matrix: object,
        size: object = None,
        shape: Sequence[int] | None = None,
        mode: object = "bilinear",
        invert: object = False,
        border: object = "constant",
        border_value: object = 0,
        layout: object = "NHWC",
    ) -> None:
        x = self._read_sampling(x, mode, border, layout)
        size = self._size_from(size, shape)
        size = (self.height, self.width) if size is None else image_size(size)
        self.inputs, self.outputs = (x,), (TensorInfo(self._output_shape(size), x.dtype, x.quantization),)
        self._read_constant("border_value", border_value)
        rows, inverts = 2 if self.mapping is Mapping.AFFINE else 3, arguments.flag("invert", invert)
        is_valid, is_usable, self.matrix = late(
            image_tables.warp_matrix, plain_numbers("matrix", matrix), rows, inverts
        )
        if not is_usable:
            raise arguments.refusal("matrix", matrix, "invertible" if is_valid else f"({rows}, 3) finite numbers")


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
        mode: object = "bilinear",
        border: object = "constant",
        border_value: object = 0,
        layout: object = "NHWC",
    ) -> None:
        x = self._read_sampling(x, mode, border, layout)
        for name, info in (("map_x", map_x), ("map_y", map_y)):
            if require_tensor(name, info).dtype != np.float32:
                raise Error(f"{name} must be float32, got {info.dtype}; use {name}.astype('float32')")
        if map_x.ndim != 2 or map_x.shape != map_y.shape:
            raise Error(f"map_x and map_y must have one shape, (height, width), got {map_x.shape} and {map_y.shape}")
        self.inputs = x, map_x, map_y
        self.outputs = (TensorInfo(self._output_shape(map_x.shape), x.dtype, x.quantization),)
        self._read_constant("border_value", border_value)


class CropAndResize(_PointSampler):
    mapping = Mapping.BOXES

    def __init__(
        self,
        x: TensorInfo,
        boxes: TensorInfo,
        box_indices: TensorInfo,
        *,
        size: object,
        mode: object = "bilinear",
        extrapolation_value: object = 0,
        layout: object = "NHWC",
    ) -> None:
        x = self._read_sampling(x, mode, "constant", layout)
        if x.ndim != 4:
            raise Error(f"x must be a batch of images, with four axes, got {x}")
        if require_tensor("boxes", boxes).shape[1:] != (4,) or boxes.dtype.name not in ("float32", "float64"):
            raise Error(f"boxes must be float32 or float64 of shape (count, 4), got {boxes}")
        count = boxes.shape[0]
        if require_tensor("box_indices", box_indices) not in (TensorInfo(count, "int32"), TensorInfo(count, "int64")):
            raise Error(f"box_indices must be int32 or int64 of shape ({count},), got {box_indices}")
        shape = self.axes.shape((count, *image_size(size), self.planes * self.channels))
        self.inputs, self.outputs, self.edge = (x, boxes, box_indices), (TensorInfo(shape, np.float32),), Edge.SHARP
        self._read_constant("extrapolation_value", extrapolation_value)
        if x.quantization:
            self.gain, self.shift = x.quantization.scale, -x.quantization.scale * x.quantization.offset
        self.inspect = functools.partial(_check_indices, self.batch)


def _check_indices(images: int, arrays: Sequence[np.ndarray]) -> None:
    outside = arrays[2][(arrays[2] < 0) | (arrays[2] >= images)]
    if outside.size:
        raise Error(f"box_indices must be at least 0 and below the batch's {images} images, got {outside[0]}")
