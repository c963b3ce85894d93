"""What the planners need to know of GEMM's register tile, which `_kernels/matrix/gemm_job.h` defines."""

from __future__ import annotations

import enum

from acl.core.records import NamedTuple
from acl.core.sizes import ceil_div, choose, less
from acl.runtime import cpu
from acl.runtime.kernels import routine


class Form(enum.IntEnum):
    """As in `_kernels/matrix/gemm_step.h`."""

    FLOATS = 0
    S16_PAIRS = 1
    S8_PAIRS = 2
    QUADS = 3
    OCTETS = 4
    UNPACKED = 5
    COLUMNS = 6
    COLUMNS_BY_TRANSPOSED = 7
    COLUMN_PER_ROW = 8
    UNPACKED_TRANSPOSED = 9


class RegisterTile(NamedTuple):
    """It holds the sums of `mr` rows by `nr` columns, in vectors of `lanes`.

    One instruction sums `kr` codes along the depth, and `Packing` lays their weights out in `code_form` to suit it.
    """

    mr: int
    nr: int
    kr: int
    lanes: int
    code_form: int
    max_mc: int  # The most rows in a block.
    transposed_mr: int  # The most rows that may read weights as UNPACKED_TRANSPOSED.
    swept_steps: int  # The KC at which one row reads UNPACKED weights fastest,
    max_unpacked_kc: int  # and the longest for any number of rows.
    pairs_are_apart: bool

    @property
    def has_dot_product(self) -> bool:
        """Whether codes are always multiplied as bytes. Otherwise they may be widened."""
        return self.kr >= 4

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
