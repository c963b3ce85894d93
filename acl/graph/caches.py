"""State that a session carries from one run to the next."""

from __future__ import annotations

import numpy as np

from acl.graph.ir.shapes import Shape


class Cache:
    """A tensor at the start of a longer array, into which it can grow. Its elements never change."""

    __slots__ = ("_has_grown", "dtype", "shape", "storage")

    def __init__(self, storage: np.ndarray, shape: Shape | None = None) -> None:
        self.storage, self.shape, self.dtype = storage, storage.shape if shape is None else shape, storage.dtype
        self._has_grown = False  # If it has, the room after it belongs to another cache.

    def array(self) -> np.ndarray:
        return self.storage if self.shape == self.storage.shape else self.storage[tuple(map(slice, self.shape))]

    def grown(self, shape: Shape, room: Shape) -> Cache:
        """A cache that starts as this one does, in an array of the shape `room`. The caller writes the rest."""
        if self._has_grown or self.storage.shape != room:
            storage = np.empty(room, self.dtype)
            storage[tuple(map(slice, self.shape))] = self.array()
            self.storage = storage  # This one moves too, so that only one layer's cache exists twice at a time.
        self._has_grown = True
        return Cache(self.storage, shape)
