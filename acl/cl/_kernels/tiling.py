"""How a work-group shares out a block of a matrix product, and which way suits a product."""

from __future__ import annotations

import functools
import operator

from acl.cl._kernels.builder import Target
from acl.cl._kernels.sizes import estimate
from acl.core.records import NamedTuple
from acl.core.sizes import ceil_div, choose, less, minimum, round_up, settle

VECTOR = 4

_LOCAL_BYTES = 32 << 10  # What every device has.
_SMALLEST_ROOMY_GROUP = 128  # A device that allows less is short of registers, so its work-items keep few sums.
_LARGE_EXTENT = 1024
_TYPICAL_SIZES = 128, 2048, 65536


class Tiling(NamedTuple):
    """Pairs are for rows and columns. Each of the `teams` sums the whole block, over its share of the depth."""

    items: tuple[int, int]  # In a team.
    vectors: tuple[int, int]  # For a work-item.
    teams: int
    steps: int  # Along the depth, for a team, between two barriers.

    @property
    def group_size(self) -> int:
        return self.items[0] * self.items[1] * self.teams

    @property
    def slice(self) -> int:
        return self.teams * self.steps

    @property
    def block(self) -> tuple[int, int]:
        return self.items[0] * self.vectors[0] * VECTOR, self.items[1] * self.vectors[1] * VECTOR

    @property
    def pitches(self) -> tuple[int, int]:
        """Between the k of a slice in local memory. The slack spreads a transposing store over the banks."""
        return self.block[0] + VECTOR, self.block[1] + VECTOR

    @property
    def local_elements(self) -> int:
        """A slice of each factor; and afterwards, if there are teams, their sums."""
        return max(self.slice * sum(self.pitches), self.teams * self.block[0] * self.block[1] * (self.teams > 1))


# Two of these groups only just fit in the registers of a compute unit, and with longer slices only one does.
_LARGEST = Tiling((16, 16), (2, 2), 1, 8)
_TILINGS = (
    _LARGEST,
    Tiling((16, 8), (2, 2), 1, 16),
    Tiling((8, 16), (2, 2), 1, 16),
    Tiling((16, 16), (2, 1), 1, 16),
    Tiling((16, 8), (2, 1), 1, 16),
    Tiling((8, 16), (1, 2), 1, 16),
    Tiling((16, 16), (1, 1), 1, 16),
    Tiling((16, 8), (1, 1), 1, 16),
    Tiling((8, 8), (1, 1), 4, 16),
    Tiling((4, 4), (1, 1), 16, 8),
)
_FOR_A_CPU = Tiling((1, 1), (1, 2), 1, 4)  # Its caches do the sharing, and barriers only slow it and its compiler.


class Extents(NamedTuple):
    batches: int
    rows: int
    columns: int
    depth: int

    def typical(self, size: int) -> Extents:
        """With `size` for an extent that varies."""
        return Extents(estimate(self.batches, max(size // 128, 1)), *(estimate(each, size) for each in self[1:]))


def best_tiling(target: Target, extents: Extents, most_vectors: tuple[int, int], element_bytes: int) -> Tiling:
    """Where extents vary, the choice is among three tilings, so that new sizes soon stop needing new programs."""
    if not target.is_gpu:
        return _FOR_A_CPU
    if element_bytes > 4 or target.largest_group < _SMALLEST_ROOMY_GROUP:
        most_vectors = 1, 1
    usable = [
        tiling
        for tiling in (_within(each, target.largest_group) for each in _TILINGS)
        if all(map(operator.le, tiling.vectors, most_vectors)) and tiling.local_elements * element_bytes <= _LOCAL_BYTES
    ]
    winners = list(dict.fromkeys(_cheapest(target, extents.typical(size), usable) for size in _TYPICAL_SIZES))
    best, least = 0, _cost(target, extents, winners[0])
    for index in range(1, len(winners)):  # Only the winner is guarded, however the others rank.
        cost = _cost(target, extents, winners[index])
        best, least = choose(less(cost, least), index, best), minimum(cost, least)
    return winners[settle(best)]


def _cheapest(target: Target, extents: Extents, tilings: list[Tiling]) -> Tiling:
    is_large = min(extents.rows, extents.columns, extents.depth) >= _LARGE_EXTENT
    suitable = [tiling for tiling in tilings if is_large or tiling != _LARGEST]
    return min(suitable, key=functools.partial(_cost, target, extents))


def _within(tiling: Tiling, largest_group: int) -> Tiling:
    while tiling.group_size > largest_group:
        down, across = tiling.items
        if tiling.teams > 1:
            tiling = tiling._replace(teams=tiling.teams // 2)
        else:
            tiling = tiling._replace(items=(down // 2, across) if down > across else (down, across // 2))
    return tiling


def _cost(target: Target, extents: Extents, tiling: Tiling) -> float:
    """The time of the busiest compute unit, in multiplications. The factors are fitted to an H200's times."""
    (height, width), (down, across) = tiling.block, tiling.vectors
    groups = extents.batches * ceil_div(extents.rows, height) * ceil_div(extents.columns, width)
    # A product also pays its share of the reads from local memory, and of those from global memory.
    each = 1 + 0.5 * (1 / down + 1 / across) + 8 * (1 / height + 1 / width)
    finishing, waiting = 16 * tiling.teams, 64 / tiling.group_size
    turns = ceil_div(groups, target.compute_units) + waiting
    return turns * (round_up(extents.depth, tiling.slice) + finishing) * (height * width * each)
