"""Memory planning: one arena holds the intermediates, and a buffer's bytes are reused after its last step."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

import numpy as np

from acl.graph.lowering.views import ARENA, Buffer
from acl.runtime.kernels import aligned_empty

ALIGNMENT = 64


def place(steps: Sequence[Sequence[Buffer]]) -> int:
    """Given the buffers of each step, set the offsets of those in the arena, and return its size."""
    last_step = {buffer: index for index, buffers in enumerate(steps) for buffer in buffers}
    taken: list[tuple[int, int]] = []
    spans: dict[Buffer, tuple[int, int]] = {}
    size = 0
    for index, buffers in enumerate(steps):
        own = [buffer for buffer in dict.fromkeys(buffers) if buffer.slot == ARENA and buffer.array is None]
        for buffer in own:
            if buffer in spans:
                continue
            if spent := next((old for old in buffer.may_replace if old in spans and last_step.get(old) == index), None):
                buffer.offset, spans[buffer] = spent.offset, spans[spent]
                del last_step[spent]
            else:
                length = -(-buffer.size // ALIGNMENT) * ALIGNMENT
                buffer.offset = _smallest_gap(taken, length)
                spans[buffer] = (buffer.offset, buffer.offset + length)
                bisect.insort(taken, spans[buffer])
                size = max(size, buffer.offset + length)
        for buffer in own:
            if last_step.get(buffer) == index:
                del taken[bisect.bisect_left(taken, spans[buffer])]
    return size


def _smallest_gap(taken: Sequence[tuple[int, int]], length: int) -> int:
    gaps, end = [], 0
    for start, stop in taken:
        if start - end >= length:
            gaps.append((start - end, end))
        end = max(end, stop)
    return min(gaps)[1] if gaps else end


class Arenas:
    """A model's arenas: one for each run that is under way at the same time, shared by all its plans."""

    def __init__(self) -> None:
        self._idle: list[np.ndarray] = []

    def take(self, size: int) -> np.ndarray:
        try:
            arena = self._idle.pop()
        except IndexError:
            return aligned_empty(size)
        return arena if len(arena) >= size else aligned_empty(size)

    def give_back(self, arena: np.ndarray) -> None:
        self._idle.append(arena)
