"""What the planners need to know of GEMM's register tiles, which `_kernels/matrix/gemm_shapes.h` defines."""

from __future__ import annotations

import enum
import functools
from types import ModuleType

from acl.core.records import NamedTuple
from acl.core.sizes import ceil_div, choose, less
from acl.core.tensor import TensorInfo
from acl.runtime import cpu
from acl.runtime.kernels import routine


class Precision(enum.Enum):
    """What float products may be computed in."""

    FLOAT32 = enum.auto()
    FLOAT16 = enum.auto()


class Form(enum.IntEnum):
    """As in `_kernels/matrix/gemm_shapes.h`."""

    FLOATS = 0
    S16_PAIRS = 1
    S8_PAIRS = 2
    QUADS = 3
    OCTETS = 4
    HALVES = 5
    UNPACKED = 6
    COLUMNS = 7
    COLUMNS_BY_TRANSPOSED = 8
    COLUMN_PER_ROW = 9
    UNPACKED_TRANSPOSED = 10


class RegisterTile(NamedTuple):
    """It holds the sums of `mr` rows by `nr` columns, in vectors of `lanes`.

    One instruction sums `kr` products along the depth. The kernel `packer` lays weights out in `form` to suit it.
    """

    form: int
    packer: str
    mr: int
    nr: int
    kr: int
    lanes: int
    max_mc: int  # The most rows in a block,
    tallest_block: int  # and under COLUMNS_BY_TRANSPOSED or for shallow codes.
    transposed_mr: int  # The most rows that may read weights as UNPACKED_TRANSPOSED.
    swept_steps: int  # The KC at which one row reads UNPACKED weights fastest,
    max_unpacked_kc: int  # and the longest for any number of rows.
    pairs_are_apart: bool

    @property
    def has_halves(self) -> bool:
        return self.form == Form.HALVES

    @property
    def float_bytes(self) -> int:
        """Of a float as the tile reads it."""
        return 2 if self.has_halves else 4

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


def register_tile(factor: TensorInfo | None = None, precision: Precision = Precision.FLOAT32) -> RegisterTile:
    """The one that multiplies such a factor on the tier in use; by default floats."""
    kind = "codes" if factor and factor.dtype.kind != "f" else "halves" if precision is Precision.FLOAT16 else "floats"
    return _tile(cpu.load_family("gemm"), kind)


@functools.cache
def _tile(gemm: ModuleType, kind: str) -> RegisterTile:
    return RegisterTile(**gemm.REGISTER_TILES[kind] or gemm.REGISTER_TILES["floats"])


def routines() -> dict[str, int]:
    """The `Routines` of `matrix/routines.pxd`."""
    return _routines(cpu.load_family("gemm")).copy()


@functools.cache
def _routines(gemm: ModuleType) -> dict[str, int]:
    """`gemm` tells the tiers apart."""
    return {name: routine(f"gemm.{name}") for name in ("multiply_tiles", "copy_pixels", "copy_line", "deliver")}
