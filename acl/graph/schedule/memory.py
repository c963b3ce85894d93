"""Memory planning: one arena holds the intermediates, and a buffer's bytes are reused after its last step.

The arena is a row of regions, each as long as the longest buffer that it ever holds. Which region a buffer gets is
chosen for the present sizes, but is right for any.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from acl.core.sizes import hint, identity, maximum, round_up
from acl.graph.schedule.views import Buffer

ALIGNMENT = 64


class _Region:
    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self.sizes: dict[Hashable, int] = {}
        self.length = 0  # At the present sizes.

    def add(self, buffer: Buffer) -> None:
        self.buffers.append(buffer)
        self.sizes[identity(buffer.size)] = buffer.size
        self.length = max(self.length, hint(buffer.size))


def place(steps: Sequence[Sequence[Buffer]]) -> int:
    """Given the buffers of each step, set the offsets of those in the arena, and return its size."""
    last_step = {buffer: index for index, buffers in enumerate(steps) for buffer in buffers}
    regions: list[_Region] = []
    free: list[_Region] = []
    homes: dict[Buffer, _Region] = {}
    for index, buffers in enumerate(steps):
        own = [buffer for buffer in dict.fromkeys(buffers) if buffer.is_in_arena]
        for buffer in own:
            if buffer in homes:
                continue
            if spent := next((old for old in buffer.may_replace if old in homes and last_step.get(old) == index), None):
                region = homes[spent]
                del last_step[spent]
            elif free:
                free.remove(region := _best_fit(free, hint(buffer.size)))
            else:
                regions.append(region := _Region())
            homes[buffer] = region
            region.add(buffer)
        free += [homes[buffer] for buffer in own if last_step.get(buffer) == index]
    size = 0
    for region in regions:
        for buffer in region.buffers:
            buffer.offset = size
        size += round_up(maximum(*region.sizes.values()), ALIGNMENT)
    return size


def _best_fit(free: Sequence[_Region], size: int) -> _Region:
    """The shortest that is long enough, or else the longest. Of equals, the latest freed is likeliest in the cache."""
    return min(reversed(free), key=lambda region: (region.length < size, abs(region.length - size)))
