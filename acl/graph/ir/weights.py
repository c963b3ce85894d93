"""Constants that may be packed for a kernel, and whose original is then freed."""

from __future__ import annotations

import weakref
from collections.abc import Callable

import numpy as np


class Weights:
    """One large constant of a model."""

    def __init__(self, array: np.ndarray) -> None:
        self._find: Callable[[], np.ndarray | None] = lambda: array
        self._restore: Callable[[], np.ndarray] | None = None

    def array(self) -> np.ndarray:
        """The original values, unpacked again if nothing holds them any more."""
        array = self._find()
        if array is None:
            assert self._restore is not None
            array = self._restore()
            self._find = weakref.ref(array)
        return array

    def release(self, restore: Callable[[], np.ndarray]) -> None:
        """Stop holding the original, which `restore` can rebuild exactly."""
        if self._restore is None:
            self._find, self._restore = weakref.ref(self.array()), restore

    def __reduce__(self) -> tuple[type[Weights], tuple[np.ndarray]]:
        return Weights, (self.array(),)
