"""What is true of a size whatever it turns out to be.

A kernel is written once for all the sizes that vary, which are traced (see `core/sizes.py`) and become its arguments.
Python's own comparisons would look at a size's present value, and another value might then need another program.
"""

from __future__ import annotations

import math
from typing import Any

from acl.ckw import Tile
from acl.core.sizes import Size, identity

_TYPICAL_SIZE = 256


def simplest(size: Any) -> Any:
    """A plain int, if the size's terms have cancelled."""
    return size.trace.simplest(size) if type(size) is Size else size


def varies(size: object) -> bool:
    return type(simplest(size)) is Size


def same(a: object, b: object) -> bool:
    """Of sizes, or of shapes. Nothing is known about a tile."""
    return not isinstance(a, Tile) and not isinstance(b, Tile) and identity(a) == identity(b)


def known_at_most(size: int, limit: int) -> bool:
    return not varies(size) and simplest(size) <= limit


def known_factor(size: int) -> int:
    """The largest number that always divides the size."""
    size = simplest(size)
    return math.gcd(*size.polynomial.values()) if type(size) is Size else size


def divides(unit: int, size: int) -> bool:
    return known_factor(size) % unit == 0


def estimate(size: int, otherwise: int = _TYPICAL_SIZE) -> int:
    """For choices that only bear on speed."""
    return otherwise if varies(size) else simplest(size)
