"""The tables of `_kernels/picking.pxd`."""

from __future__ import annotations

from typing import Any

import numpy as np

from acl.operators.repack import BLOCK_BYTES

# Windows start at int32 offsets.
LONGEST_ROW_BYTES = 2**31 - 1
_MOST_BLOCKS_IN_A_VECTOR = 4
_CACHE_LINE = 64

NO_PICKING: dict[str, Any] = dict.fromkeys(
    ("starts", "patterns", "blocks", "step", "source_step", "source_bytes", "target_bytes"), 0
)


def picking(offsets: np.ndarray, source_bytes: int) -> dict[str, Any]:
    """How to pick the bytes at these offsets, in order."""
    offsets = offsets.reshape(-1, 1)
    step = units_per_window(offsets)
    blocks = _in_blocks(offsets, step, 1, BLOCK_BYTES)
    return _tables(blocks, source_bytes) | {"step": step, "target_bytes": offsets.size}


def pair_picking(pairs: np.ndarray, weights: np.ndarray, source_bytes: int) -> tuple[dict[str, Any], np.ndarray]:
    """For results that each blend a pair of nearby bytes, two windows to a block; and their weights, in that order."""
    half = units_per_window(pairs)
    tables = _tables(_in_blocks(pairs, half, 2, BLOCK_BYTES), source_bytes)
    placed = _in_blocks(weights.reshape(-1, 1), half, 2, BLOCK_BYTES // 2)
    return tables | {"step": 2 * half, "target_bytes": len(pairs)}, placed


def with_last_repeated(rows: np.ndarray) -> np.ndarray:
    """A table of source rows in which a kernel can always look up the upcoming ones."""
    return np.concatenate([rows, rows[-1:]])


def units_per_window(units: np.ndarray, window: int = BLOCK_BYTES) -> int:
    """The most rows of offsets that can be taken at a time, with each such group inside one window."""
    offsets, width = units.reshape(-1), units.shape[1]

    def fits(some: np.ndarray, count: int) -> bool:
        starts = np.arange(0, len(some), count * width)
        return bool((np.maximum.reduceat(some, starts) - np.minimum.reduceat(some, starts)).max() < window)

    counts = range(window // width, 0, -1)
    return next(count for count in counts if fits(offsets[: 8 * window], count) and fits(offsets, count))


def _in_blocks(units: np.ndarray, count: int, parts: int, length: int) -> np.ndarray:
    """Groups of `count` rows, dealt in turn to `parts` tables: (parts, blocks, length), padded by repetition."""
    blocks = -(-len(units) // (count * parts * _MOST_BLOCKS_IN_A_VECTOR)) * _MOST_BLOCKS_IN_A_VECTOR
    group = count * units.shape[1]
    starts = np.arange(blocks * parts).reshape(blocks, parts, 1).swapaxes(0, 1) * group
    return units.take(starts + np.minimum(np.arange(length), group - 1), mode="clip")


def _tables(blocks: np.ndarray, source_bytes: int) -> dict[str, Any]:
    starts = np.minimum(blocks.min(axis=-1, keepdims=True), max(source_bytes - BLOCK_BYTES, 0))
    source_step = -(-source_bytes // blocks.shape[1])
    return {
        "starts": starts.astype(np.int32),
        "patterns": (blocks - starts).astype(np.uint8),
        "blocks": blocks.shape[1],
        "source_step": source_step if source_step <= _CACHE_LINE * len(blocks) else 0,
        "source_bytes": source_bytes,
    }
