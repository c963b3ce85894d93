"""What the planners need to know of the register tiles, and the structs that all of their kernels take."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from acl.core.tensor import Strides, TensorInfo
from acl.runtime import cpu
from acl.runtime.kernels import lane_of

CACHE_LINE = 64
TRANSPOSED_MR = 4  # As in `_kernels/matrix/gemm_lines.h`.


class Form(enum.IntEnum):
    """As in `_kernels/matrix/gemm_step.h`."""

    FLOATS = 0
    S16_PAIRS = 1
    S8_PAIRS = 2
    QUADS = 3
    UNPACKED = 4
    COLUMNS = 5
    UNPACKED_TRANSPOSED = 6


class Tiles(NamedTuple):
    """A tile has `rows` by `vectors` vectors of `lanes` sums."""

    routines: int
    rows: int
    lanes: int
    vectors: int
    most_rows: int
    has_dot_product: bool
    has_quads: bool
    pairs_are_apart: bool

    @property
    def columns(self) -> int:
        return self.lanes * self.vectors

    def nanoseconds(self, rows: int, depth: int, columns: int) -> float:
        """Roughly, for a product. A few rows take as long as reading the weights does."""
        return (rows + 4) * (depth + 8) * ceil_div(columns, self.lanes) / 4

    def column_unit(self, columns: int) -> int:
        """The columns that threads divide by: whole tiles, where there are enough for even shares."""
        return self.columns if columns >= 8 * self.columns else self.lanes


def tiles() -> Tiles:
    """Those of the tier in use."""
    return Tiles(**cpu.load_family("gemm").TILES)


def ceil_div(count: int, unit: int) -> int:
    return -(-count // unit)


def round_up(count: int, unit: int) -> int:
    return ceil_div(count, unit) * unit


def staggered(stride: int) -> int:
    """A stride of at least so many bytes, at which rows don't compete for a few sets of the cache."""
    return stride + CACHE_LINE * (stride % 1024 == 0)


class Repeat(NamedTuple):
    """An axis that only repeats a job: how often, and by how much each of the kernel's operands moves."""

    extent: int
    strides: Strides


def outer_axes(repeats: Sequence[Repeat], operands: int) -> dict[str, Any]:
    """The `OuterAxes` of `matrix/outer_axes.pxd`, for axes listed outermost first."""
    rows = [(each.extent, *each.strides) for each in reversed(repeats) if each.extent != 1]
    return {"rank": len(rows), "operands": operands, "table": np.array(rows, np.int64) if rows else 0}


def image_strides(strides: Strides) -> dict[str, int]:
    """The `Strides` of `matrix/patch.pxd`."""
    return dict(zip(("row", "pixel", "channel"), strides, strict=True))


def source(info: TensorInfo, extents: Sequence[int], strides: Strides, code_size: int = 1) -> dict[str, Any]:
    """The `Source` of `matrix/patch.pxd`, for (height, width, channels). Codes become signed."""
    flip = 128 * (info.dtype == np.uint8)
    return {
        "lane": lane_of(info.dtype),
        "size": 4 if info.dtype.kind == "f" else code_size,
        "flip": flip,
        "padding": 0 if info.quantization and info.quantization.is_per_channel else offset_of(info) - flip,
        **dict(zip(("height", "width", "channels"), extents, strict=True)),
        "strides": image_strides(strides),
    }


def offset_of(info: TensorInfo) -> Any:
    return info.quantization.offset if info.quantization else 0


def lay_out(**sizes: int) -> tuple[dict[str, int], int]:
    """Where each part of some scratch starts, as `<name>_at`, and the size of all. A vector may overhang each part."""
    starts, end = {}, 0
    for name, size in sizes.items():
        starts[f"{name}_at"] = end
        end += round_up(size, CACHE_LINE) + 2 * CACHE_LINE
    return starts, end
