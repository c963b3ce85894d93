"""Four-bit integers, two to a byte with the first in the low half, as both ONNX and TFLite store them."""

from __future__ import annotations

import numpy as np


def unpack_nibbles(packed: np.ndarray, count: int, is_signed: bool) -> np.ndarray:
    """A flat int8 or uint8 array, from flat uint8."""
    pairs = np.empty((packed.size, 2), np.uint8)
    pairs[:, 0], pairs[:, 1] = packed << 4, packed
    codes = pairs.view(np.int8) if is_signed else pairs
    codes >>= 4
    return codes.reshape(-1)[:count]
