"""What every operator on pixels and their neighbours checks. See `filters/frame.pxd`."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from acl.core import arguments
from acl.core.border import BorderMode, BorderSize
from acl.core.errors import Error
from acl.core.sizes import late, round_up
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.base import Operator, require_per_tensor, require_tensor
from acl.operators.images.base import planes_and_channels
from acl.operators.images.values import stored_border
from acl.operators.sliding import ImageAxes

_BORDERS = (BorderMode.CONSTANT, BorderMode.REPLICATE, BorderMode.REFLECT)


class ImageOperator(Operator):
    """Takes one image, batch or plane, and uses it in place if its rows are dense."""

    takes_masks: ClassVar[bool] = False  # Booleans are filtered as bytes.
    takes_uint16: ClassVar[bool] = False
    radii = (0, 0)  # How far a window reaches up and to the left. One of even size reaches a pixel less the other way.
    border_value = 0.0  # As stored.

    def _read_image(
        self, x: object, layout: object, *, takes_floats: bool = False, takes_codes: bool = False
    ) -> TensorInfo:
        self.x = require_tensor("x", x)
        if not (self.takes_masks and self.x.dtype == np.bool_):
            require_pixels(x, takes_uint16=self.takes_uint16, takes_floats=takes_floats, takes_codes=takes_codes)
        self.layout = arguments.member("layout", layout, DataLayout)
        self.axes = ImageAxes.of("x", self.x, self.layout)
        self.batch, self.height, self.width, depth = self.axes.extents(self.x.shape)
        self.planes, self.channels = planes_and_channels(depth, self.layout)
        self.is_float, self.has_bytes = self.x.dtype.kind == "f", self.x.dtype.itemsize == 1
        self.inputs, self.outputs = (self.x,), (self.x,)
        return self.x

    def _read_window(self, size: Sequence[int], border: object, border_value: object) -> None:
        """Any rim will do for an undefined border, so it is replicated."""
        height, width = self.size = size[0], size[1]
        self.radii = height // 2, width // 2
        mode = arguments.member("border", border, BorderMode)
        self.border_mode = BorderMode.REPLICATE if mode is BorderMode.UNDEFINED else mode
        self.border_size = BorderSize(height // 2, (width - 1) // 2, (height - 1) // 2, width // 2)
        self.border_value = stored_border("border_value", border_value, self.x)

    def accepts(self, index: int, strides: Strides) -> bool:
        item_bytes = (*self.inputs, *self.outputs)[index].dtype.itemsize
        has_dense_pixels = self.channels == 1 or strides[-1] == item_bytes
        return has_dense_pixels and self.axes.strides(strides)[2] == self.channels * item_bytes

    def frame(self, strides: Sequence[Strides]) -> dict[str, object]:
        """The kernels' `Frame`, for operands with those strides."""
        placed = [(image, plane, row) for image, row, _, plane in map(self.axes.strides, strides)]
        return frame(
            self.height,
            self.width,
            self.channels * self.x.dtype.itemsize,
            placed,
            radius_y=self.radii[0],
            radius_x=self.radii[1],
            border=_BORDERS.index(self.border_mode) if self.border_mode in _BORDERS else 0,
            border_bits=late(_four_bytes_of, self.border_value, self.x.dtype.itemsize),
        )


def _four_bytes_of(value: float, item_bytes: int) -> int:
    if item_bytes == 4:
        return int.from_bytes(struct.pack("<f", value), "little")
    return int(value) * (0x01010101 if item_bytes == 1 else 0x00010001)


def frame(height: int, width: int, pixel_bytes: int, strides: Sequence[Strides], **window: int) -> dict[str, object]:
    """The strides are those of images, planes and rows, for each of up to three operands."""
    for_three = [*strides, *[(0, 0, 0)] * (3 - len(strides))]
    return {
        "height": height,
        "width": width,
        "pixel_bytes": pixel_bytes,
        "strides": [{"image": image, "plane": plane, "row": row} for image, plane, row in for_three],
        **dict.fromkeys(("radius_y", "radius_x", "border", "border_bits"), 0),
        **window,
    }


def require_pixels(
    x: object, *, takes_uint16: bool = False, takes_floats: bool = False, takes_codes: bool = False
) -> TensorInfo:
    info = require_tensor("x", x)
    taken = ["uint8", *(["uint16"] if takes_uint16 else []), *(["float32"] if takes_floats else [])]
    if info.dtype.name not in taken:
        if info.dtype.kind == "b":
            advice = "use x.astype('uint8')"
        elif takes_floats:
            advice = "use x.dequantize()" if info.quantization else "use x.astype('float32')"
        else:
            advice = f"scale its levels to 0..{np.iinfo(taken[-1]).max}, and use acl.cast(x, '{taken[-1]}')"
        raise Error(f"x must be {' or '.join(taken)}, got {info}; {advice}")
    if info.quantization and not takes_codes:
        raise Error(f"x must not be quantized, got {info}; use x.numpy() for its codes")
    require_per_tensor("x", info)
    return info


def odd_size(size: object, largest: int) -> tuple[int, ...]:
    """A window's (height, width)."""
    sides = arguments.integers("size", size, 2, 1, largest)
    if not all(side % 2 for side in sides):
        raise arguments.refusal("size", size, "odd")
    return sides


def whole_lines(size: int) -> int:
    """Rounded up to cache lines."""
    return round_up(size, 64)
