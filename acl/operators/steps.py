"""For operators of several steps over a workspace."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core.sizes import round_up
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, workspace

Step = tuple[Plan | Program, Sequence[Slot | np.ndarray | None]]


class Regions:
    """Divides a program's workspace."""

    def __init__(self) -> None:
        self.size = 0

    def take(self, size: int, offset: int = 0) -> Slot:
        """`size` bytes that start on a cache line, from `offset` on."""
        start, self.size = self.size, self.size + round_up(size, 64)
        return workspace(start + offset)


def only_kernel(label: str, entry: str) -> MicroKernel:
    """A kernel that has no alternative."""
    return MicroKernel(label, lambda operator: True, entry)
