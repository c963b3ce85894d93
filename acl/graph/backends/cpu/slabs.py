"""Memory for packed weights, in arrays so large that NumPy asks the system for huge pages.

A decoder reads all its weights for every token. From ordinary pages that is a fifth slower, for misses in the TLB.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable

import numpy as np

from acl.core.sizes import round_up
from acl.runtime.kernels import address_of, aligned_empty

_HUGE_PAGE = 2 << 20
_SLAB_BYTES = 16 << 20
_SMALLEST, _LARGEST = 64 << 10, 4 << 20  # A smaller array isn't worth holding a slab, and a larger has huge pages.
_LEAST_MODEL = 8 << 20  # Less stays in the cache.


class Slabs:
    """A slab lasts as long as any array in it."""

    def __init__(self) -> None:
        self._slab: Callable[[], np.ndarray | None] = lambda: None
        self._used = self._total = 0

    def take(self, size: int) -> np.ndarray:
        """Uninitialised bytes that start on a cache line."""
        self._total += size
        if self._total < _LEAST_MODEL or not _SMALLEST <= size < _LARGEST:
            return aligned_empty(size)
        slab = self._slab()
        if slab is None or self._used + size > len(slab):
            slab = np.empty(_SLAB_BYTES + _HUGE_PAGE, np.uint8)
            self._slab, self._used = weakref.ref(slab), -address_of(slab) % _HUGE_PAGE
        start, self._used = self._used, self._used + round_up(size, 64)
        return slab[start : start + size]
