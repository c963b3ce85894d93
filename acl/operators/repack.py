"""The parameters of `movement/repack.pxd`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from acl._kernels.movement.movement_tables import repack_fields, row_repack_fields
from acl.core.sizes import late

BLOCK_BYTES = 16

_FIELDS = ("units_per_block", "unit_bytes", "unit_stride", "lowest", "margin", "pattern")


def repack(offsets: Sequence[int], item_bytes: int, unit_stride: int) -> dict[str, Any]:
    """How to gather units that lie `unit_stride` bytes apart, each made of the items at these byte offsets.

    `units_per_block` is 0 if a shuffle can't.
    """
    return dict(zip(_FIELDS, late(repack_fields, tuple(offsets), item_bytes, unit_stride), strict=True))


def repack_rows(columns: int, column_stride: int, item_bytes: int, row_stride: int) -> dict[str, Any]:
    """Likewise for units that are rows of evenly spaced items."""
    return dict(zip(_FIELDS, late(row_repack_fields, columns, column_stride, item_bytes, row_stride), strict=True))


NO_REPACK = repack((), 1, 0)
