"""The shuffle patterns of `movement/repack.pxd`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

BLOCK_BYTES = 16

NO_REPACK: dict[str, Any] = {
    **dict.fromkeys(("units_per_block", "unit_bytes", "unit_stride", "lowest", "margin"), 0),
    "pattern": bytes(BLOCK_BYTES),
}


def repack(offsets: Sequence[int], item_bytes: int, unit_stride: int) -> dict[str, Any]:
    """How to gather units that lie `unit_stride` bytes apart, each made of the items at these byte offsets."""
    unit_bytes = len(offsets) * item_bytes
    if unit_stride <= 0 or unit_bytes > BLOCK_BYTES:
        return NO_REPACK
    lowest = min(offsets)
    span = max(offsets) - lowest + item_bytes
    if span > BLOCK_BYTES:
        return NO_REPACK
    units = min(BLOCK_BYTES // unit_bytes, (BLOCK_BYTES - span) // unit_stride + 1)
    pattern = [
        unit * unit_stride + offset - lowest + byte
        for unit in range(units)
        for offset in offsets
        for byte in range(item_bytes)
    ]
    touched = max(-(-BLOCK_BYTES // unit_bytes), -((span - BLOCK_BYTES) // unit_stride) + 1)
    return {
        "units_per_block": units,
        "unit_bytes": unit_bytes,
        "unit_stride": unit_stride,
        "lowest": lowest,
        "margin": touched - units,
        "pattern": bytes(pattern).ljust(BLOCK_BYTES, b"\0"),
    }
