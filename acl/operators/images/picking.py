"""The tables of `images/picking.pxd`, for the vector width of the family that will read them."""

from __future__ import annotations

from typing import Any

import numpy as np

from acl.operators.repack import BLOCK_BYTES
from acl.runtime import cpu
from acl.runtime.kernels import aligned_empty

# Windows start at int32 offsets, which must also reach a row of 16-bit sums.
LONGEST_ROW_BYTES = 2**29
_CACHE_LINE = 64
_NOTHING = 0x80  # In a shuffle.

NO_PICKING: dict[str, Any] = dict.fromkeys(
    ("starts", "recipes", "parts", "step", "source_step", "source_bytes", "target_bytes"), 0
)


def vector_bytes(family: str) -> int:
    return int(cpu.load_family(family).VECTOR_BYTES)


def picking(family: str, offsets: np.ndarray, source_bytes: int) -> dict[str, Any]:
    """How to pick the bytes at these offsets, in order."""
    offsets = offsets.reshape(-1)
    count = units_per_window(offsets[:, None])
    parts = BLOCK_BYTES // count
    places = np.arange(BLOCK_BYTES) - count * np.arange(parts)[:, None, None]
    starts, patterns = _windows(offsets[_dealt(family, len(offsets), count, parts, places)], source_bytes)
    recipes = np.where((places >= 0) & (places < count), patterns, _NOTHING).astype(np.uint8)
    return _tables(starts, recipes, count, source_bytes, len(offsets))


def weighted_picking(
    family: str, units: np.ndarray, weights: np.ndarray, source_bytes: int
) -> tuple[dict[str, Any], bytes]:
    """For results that are each worked out in a lane of their own, from the bytes at a row of `units`.

    `weights` is (results, vectors, int16s in a lane). Packing the lanes of a block's parts into bytes leaves gaps,
    which the shuffle that is returned with the tables closes.
    """
    count, parts = units_per_window(units), units.shape[1]
    lanes = BLOCK_BYTES // parts
    chosen = _dealt(family, len(units), count, parts, np.arange(lanes))
    starts, patterns = _windows(units[chosen].reshape(*chosen.shape[:3], BLOCK_BYTES), source_bytes)
    placed = np.ascontiguousarray(np.moveaxis(weights[chosen], 4, 2)).view(np.uint8)
    recipes = np.concatenate([patterns[:, :, None], placed.reshape(*placed.shape[:4], BLOCK_BYTES)], axis=2)
    compaction = bytes(part * lanes + lane for part in range(parts) for lane in range(count))
    return _tables(starts, recipes, count, source_bytes, len(units)), compaction.ljust(BLOCK_BYTES, b"\0")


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


def shared(recipes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ones, on a cache line, and the byte offset of each recipe among them."""
    known: dict[bytes, int] = {}
    numbers = np.array([known.setdefault(each.tobytes(), len(known)) for each in recipes])
    table = aligned_empty(len(known) * recipes[0].nbytes)
    table[...] = np.frombuffer(b"".join(known), np.uint8)
    return table, numbers * recipes[0].nbytes


def _dealt(family: str, total: int, count: int, parts: int, places: np.ndarray) -> np.ndarray:
    """Which of `total` results each place in a window stands for, as (vectors, parts, blocks, places)."""
    blocks = vector_bytes(family) // BLOCK_BYTES
    vectors = -(-total // (count * parts * blocks))
    firsts = np.arange(vectors * blocks * parts).reshape(vectors, blocks, parts, 1).swapaxes(1, 2) * count
    return np.minimum(firsts + places.clip(0, count - 1), total - 1)


def _windows(offsets: np.ndarray, source_bytes: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each starts, and its shuffle."""
    starts = np.minimum(offsets.min(axis=-1), max(source_bytes - BLOCK_BYTES, 0))
    return starts, (offsets - starts[..., None]).astype(np.uint8)


def _tables(starts: np.ndarray, recipes: np.ndarray, count: int, source_bytes: int, results: int) -> dict[str, Any]:
    (vectors, parts, blocks), (table, places) = starts.shape, shared(recipes)
    source_step = -(-source_bytes // vectors)
    return {
        "starts": np.column_stack([places // (blocks * BLOCK_BYTES), starts.reshape(vectors, -1)]).astype(np.int32),
        "recipes": table,
        "parts": parts,
        "step": parts * count,
        "source_step": source_step if source_step <= _CACHE_LINE * parts * blocks else 0,
        "source_bytes": source_bytes,
        "target_bytes": results,
    }
