"""What the planners need to know of GEMM's register tile, which `_kernels/matrix/gemm_job.h` defines."""

from __future__ import annotations

import enum
from typing import NamedTuple

from acl.core.sizes import ceil_div, choose, less
from acl.runtime import cpu
from acl.runtime.kernels import routine


class Form(enum.IntEnum):
    """As in `_kernels/matrix/gemm_step.h`."""

    FLOATS = 0
    S16_PAIRS = 1
    S8_PAIRS = 2
    QUADS = 3
    UNPACKED = 4
    COLUMNS = 5
    COLUMNS_BY_TRANSPOSED = 6
    COLUMN_PER_ROW = 7
    UNPACKED_TRANSPOSED = 8


class RegisterTile(NamedTuple):
    """It holds the sums of `mr` rows by `nr` columns, in vectors of `lanes`."""

    mr: int
    nr: int
    lanes: int
    max_mc: int  # The most rows in a block.
    transposed_mr: int  # The most rows that may read weights as UNPACKED_TRANSPOSED.
    swept_steps: int  # The KC at which one row reads UNPACKED weights fastest,
    max_unpacked_kc: int  # and the longest for any number of rows.
    has_dot_product: bool
    has_quads: bool
    pairs_are_apart: bool

    def nanoseconds(self, rows: int, depth: int, columns: int) -> float:
        """Roughly, for a product. A few rows take as long as reading the weights does."""
        return (rows + 4) * (depth + 8) * ceil_div(columns, self.lanes) / 4

    def column_unit(self, columns: int) -> int:
        """The columns that threads divide by: whole tiles, where there are enough for even shares."""
        return choose(less(columns, 8 * self.nr), self.lanes, self.nr)


def register_tile() -> RegisterTile:
    """That of the tier in use."""
    return RegisterTile(**cpu.load_family("gemm").REGISTER_TILE)


def routines() -> dict[str, int]:
    """The `Routines` of `matrix/routines.pxd`."""
    return {name: routine(f"gemm.{name}") for name in ("multiply_tiles", "copy_pixels", "copy_line", "deliver")}
