"""What every operator on pixels and their neighbours checks. See `filters/neighbourhood.pxd`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from acl.core import arguments
from acl.core.border import BorderMode, BorderSize
from acl.core.errors import Error
from acl.core.tensor import Strides, TensorInfo
from acl.core.types import DataLayout
from acl.operators.base import Operator, require_per_tensor, require_tensor
from acl.operators.images.base import stored_value
from acl.operators.sliding import ImageAxes

_BORDERS = (BorderMode.CONSTANT, BorderMode.REPLICATE, BorderMode.REFLECT)


class ImageOperator(Operator):
    """Takes one image, batch or plane, and uses it in place if its rows are dense."""

    takes_masks: ClassVar[bool] = False  # Booleans are filtered as bytes.
    radii = (0, 0)
    border_value = 0.0  # As stored.

    def _read_image(self, x: Any, layout: Any, *, takes_floats: bool = False, takes_codes: bool = False) -> TensorInfo:
        is_mask = self.takes_masks and require_tensor("x", x).dtype == np.bool_
        self.x = x = x if is_mask else require_pixels(x, takes_floats=takes_floats, takes_codes=takes_codes)
        self.layout = arguments.member("layout", layout, DataLayout)
        self.axes = ImageAxes.of("x", x, self.layout)
        self.batch, self.height, self.width, depth = self.axes.extents(x.shape)
        self.planes, self.channels = (1, depth) if self.layout is DataLayout.NHWC else (depth, 1)
        self.is_float = x.dtype.kind == "f"
        self.inputs, self.outputs = (x,), (x,)
        return self.x

    def _read_window(self, size: Sequence[int], border: Any, border_value: Any) -> None:
        """Any rim will do for an undefined border, so it is replicated."""
        self.size, self.radii = (size[0], size[1]), (size[0] // 2, size[1] // 2)
        mode = arguments.member("border", border, BorderMode)
        self.border_mode = BorderMode.REPLICATE if mode is BorderMode.UNDEFINED else mode
        self.border_size = BorderSize(*self.radii)
        self.border_value = stored_value(arguments.real("border_value", border_value), self.x)

    def accepts(self, index: int, strides: Strides) -> bool:
        info: Any = self.operands[index]
        has_dense_pixels = self.channels == 1 or strides[-1] == info.dtype.itemsize
        return has_dense_pixels and self.axes.strides(strides)[2] == self.channels * info.dtype.itemsize

    def frame(self, strides: Sequence[Strides]) -> dict[str, Any]:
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
            border_bits=int(np.full(4, self.border_value, self.x.dtype).view(np.uint32)[0]),
        )


def frame(height: int, width: int, pixel_bytes: int, strides: Sequence[Strides], **window: int) -> dict[str, Any]:
    """The strides are those of images, planes and rows, per operand."""
    return {
        "height": height,
        "width": width,
        "pixel_bytes": pixel_bytes,
        "strides": [dict(zip(("image", "plane", "row"), each, strict=True)) for each in (list(strides) * 3)[:3]],
        **dict.fromkeys(("radius_y", "radius_x", "border", "border_bits"), 0),
        **window,
    }


def require_pixels(x: Any, *, takes_floats: bool = False, takes_codes: bool = False) -> TensorInfo:
    info = require_tensor("x", x)
    if info.dtype != np.uint8 and not (takes_floats and info.dtype == np.float32):
        taken, cast = ("uint8 or float32", "float32") if takes_floats else ("uint8", "uint8")
        cast = "uint8" if info.dtype.kind == "b" else cast
        advice = "x.dequantize()" if info.quantization and takes_floats else f"x.astype('{cast}')"
        raise Error(f"x must be {taken}, got {info}; use {advice}")
    if info.quantization and not takes_codes:
        raise Error(f"x must not be quantized, got {info}; use x.numpy() for its codes")
    require_per_tensor("x", info)
    return info


def odd_size(size: Any, largest: int) -> tuple[int, ...]:
    """A window's (height, width)."""
    sides = arguments.integers("size", size, 2, 1, largest)
    if not all(side % 2 for side in sides):
        raise arguments.refusal("size", size, "odd")
    return sides


def whole_lines(size: int) -> int:
    """Rounded up to cache lines."""
    return -(-size // 64) * 64
