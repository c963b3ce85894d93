from collections.abc import Sequence

from acl._kernels.scheduler.parameters import Table

_Layout = tuple[Table, tuple[int, int, int], float]

def lay_out_copy(shape: Sequence[int], item_bytes: int, source: Sequence[int], target: Sequence[int]) -> _Layout: ...
def lay_out_interleaving(
    count: int, shape: Sequence[int], item_bytes: int, source: Sequence[int], target: Sequence[int]
) -> tuple[bool, _Layout]: ...
def repack_fields(
    offsets: Sequence[int], item_bytes: int, unit_stride: int
) -> tuple[int, int, int, int, int, bytes]: ...
