"""Checks and strides for operands that broadcast. No size is compared more than it must be, since most vary."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core.errors import Error
from acl.core.sizes import choose, equal
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.runtime.kernels import table

FLOAT32, BOOL, INTEGERS = ("float32",), ("bool",), ("int32", "int64")


def require_type(name: str, info: TensorInfo, dtypes: Sequence[str]) -> None:
    if info.dtype.name not in dtypes or info.quantization:
        raise Error(f"{name} must be {' or '.join(dtypes)}, got {info}")


def broadcasts(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(equal(extent, 1) + equal(extent, wanted) > 0 for extent, wanted in pairs)


def require_broadcast(name: str, info: TensorInfo | None, dtypes: Sequence[str], target: Shape) -> None:
    """For an optional operand."""
    if info is not None:
        require_type(name, info, dtypes)
        if not broadcasts(info.shape, target):
            raise Error(f"{name} must broadcast to {target}, got {info}")


def stretched(info: TensorInfo | None, strides: Strides, rank: int) -> Strides:
    """An operand's strides once it is broadcast to that rank; all 0 for an absent one."""
    own = [choose(equal(extent, 1), 0, step) for extent, step in zip(info.shape if info else (), strides, strict=True)]
    return (*[0] * (rank - len(own)), *own)


def axes_table(extents: Shape, layouts: Sequence[Strides]) -> object:
    """What the kernels' `locate` reads, for the first `len(extents)` strides of each operand."""
    axes = [[extent, *(strides[axis] for strides in layouts)] for axis, extent in enumerate(extents)]
    return table(axes[::-1] or [[1]], np.int64)
