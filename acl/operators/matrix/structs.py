"""The structs that several kernels of products take, and how their scratch is laid out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core.records import NamedTuple
from acl.core.sizes import equal, round_up
from acl.core.strides import StridedAxis
from acl.core.tensor import Strides, TensorInfo
from acl.operators.matrix.output_stage import OutputStage
from acl.runtime.caches import CACHE_LINE
from acl.runtime.kernels import lane_of, table

Struct = dict[str, Any]  # A kernel's struct, field by field.


class Images(NamedTuple):
    """The (row, pixel, channel) strides of the operands."""

    x: Strides
    residual: Strides
    out: Strides


def outer_axes(axes: Sequence[StridedAxis], operands: int) -> Struct:
    """The `OuterAxes` of `matrix/outer_axes.pxd`, for axes listed outermost first."""
    # Only a plain 1 is left out: asking that of a size that varies would record a guard.
    rows = [(extent, *strides) for extent, strides in reversed(axes) if type(extent) is not int or extent != 1]
    return {"rank": len(rows), "operands": operands, "table": table(rows, np.int64) if rows else 0}


def patch_source(info: TensorInfo, extents: Sequence[int], strides: Strides, size: int | None = None) -> Struct:
    """The `PatchSource` of `matrix/patch.pxd`, for (height, width, channels). Codes become signed.

    An element becomes `size` bytes: by default float32, or a byte.
    """
    flip = sign_flip(info)
    is_per_channel = info.quantization and info.quantization.is_per_channel
    return {
        "lane": lane_of(info.dtype),
        "size": size or (4 if info.dtype.kind == "f" else 1),
        "flip": flip,
        "padding": 0 if is_per_channel else offset_of(info) - flip,
        **dict(zip(("height", "width", "channels"), extents, strict=True)),
        "strides": _image_strides(strides),
    }


def product_output(stage: OutputStage, channels: int, images: Images, float_bytes: int = 4) -> Struct:
    """The `ProductOutput` of `matrix/product_output.pxd`, for tiles whose floats have that size."""
    size = stage.result.dtype.itemsize
    is_dense = (images.out[2] == size and (not stage.residual or images.residual[2] == size)) or channels == 1
    return {
        "stage": stage.parameters(channels, float_bytes == 2 and is_dense and stage.suits_half_sums),
        "strides": _image_strides(images.out),
        "residual_strides": _image_strides(images.residual),
        "is_dense": is_dense,
        "tiles_finish": is_dense and stage.result.dtype.kind == "f" and size == float_bytes and stage.is_simple,
    }


def _image_strides(strides: Strides) -> Struct:
    return dict(zip(("row", "pixel", "channel"), strides, strict=True))


def sign_flip(info: TensorInfo) -> int:
    """What XORing makes its codes signed, which also takes that much off them."""
    return 128 if info.dtype == np.uint8 else 0


def offset_of(info: TensorInfo) -> Any:
    """An int, or an array of one for each channel."""
    return info.quantization.offset if info.quantization else 0


def signed_offset_of(info: TensorInfo) -> Any:
    """As `offset_of`, once the codes are signed."""
    return offset_of(info) - sign_flip(info)


def is_symmetric(weights: TensorInfo) -> bool:
    """Whether the codes have no offset once they are signed."""
    is_centred = offset_of(weights) == sign_flip(weights)
    return is_centred if isinstance(is_centred, bool) else bool(is_centred.all())


def staggered(stride: int) -> int:
    """A stride of at least so many bytes, at which rows don't compete for a few sets of the cache."""
    return stride + CACHE_LINE * equal(stride % 1024, 0)


def lay_out(**sizes: int) -> tuple[Struct, int]:
    """Where each part of some scratch starts, as `<name>_at`, and the size of all.

    The first part starts the scratch, and isn't listed. A vector may overhang each part.
    """
    starts, end = {}, 0
    for index, (name, size) in enumerate(sizes.items()):
        if index:
            starts[f"{name}_at"] = end
        end += round_up(size, CACHE_LINE) + 2 * CACHE_LINE
    return starts, end
