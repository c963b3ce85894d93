"""What the vision operators share: a plane as input, and outputs of a capacity. See `vision/planes.pxd`."""

from __future__ import annotations

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.operators.base import Operator, require_tensor

MOST_PIXELS = 2**31 - 1  # Areas, counts and pixels' indices are int32.
COUNT = TensorInfo((), "int32")


class PlaneOperator(Operator):
    """Takes one plane of bytes. The operands that `in_rows` lists are used in place if their rows are dense."""

    in_rows: tuple[int, ...] = (0,)

    def _read_plane(self, name: str, x: object, *, is_mask: bool = False) -> TensorInfo:
        info = require_tensor(name, x)
        if info.ndim != 2:
            advice = "; convert_color makes a gray one" if info.shape[2:] in ((3,), (4,)) else ""
            raise Error(f"{name} must be a plane (HW), got {info}{advice}")
        if info.quantization or (info.dtype != np.uint8 and not (is_mask and info.dtype == np.bool_)):
            raise Error(f"{name} must be {'bool or ' if is_mask else ''}plain uint8, got {info}")
        if info.size > MOST_PIXELS or info.shape[0] > MOST_PIXELS or info.shape[1] > MOST_PIXELS:
            raise Error(f"{name} must have at most {MOST_PIXELS} pixels, got {info}")
        self.height, self.width = info.shape
        self.pixels = info.size
        self.inputs = (info,)
        return info

    def accepts(self, index: int, strides: Strides) -> bool:
        info = self.operands[index]
        return index in self.in_rows and info is not None and strides[1] == info.dtype.itemsize

    def plane(self, strides: Strides) -> dict[str, int]:
        """The kernels' `Plane`."""
        return {"height": self.height, "width": self.width, "stride": strides[0]}


def read_capacity(capacity: object, shape: Shape | None = None) -> int:
    """How many results there is room for: as given, or else the length of an output of that shape."""
    if capacity is None and not shape:
        raise Error("capacity must be given if the outputs are empty Tensor()s, got None")
    return arguments.integer("capacity", shape[0] if capacity is None and shape else capacity)
