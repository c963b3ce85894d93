from collections.abc import Sequence

from acl._kernels.scheduler.parameters import Table
from acl._kernels.scheduler.tape import Recipe

_Layout = tuple[Table, tuple[int, int, int], float]
_Repack = tuple[int, int, int, int, int, bytes]

class CopyRecipe(Recipe):
    def __init__(self, item_bytes: int, places: Sequence[int]) -> None: ...

def lay_out_copy(shape: Sequence[int], item_bytes: int, source: Sequence[int], target: Sequence[int]) -> _Layout: ...
def lay_out_interleaving(
    count: int, shape: Sequence[int], item_bytes: int, source: Sequence[int], target: Sequence[int]
) -> tuple[bool, _Layout]: ...
def repack_fields(offsets: Sequence[int], item_bytes: int, unit_stride: int) -> _Repack: ...
def row_repack_fields(columns: int, column_stride: int, item_bytes: int, row_stride: int) -> _Repack: ...
