from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

class Plan:
    name: str
    extents: tuple[int, ...]
    split_dimension: int
    minimum_workload: int
    nanoseconds: float
    def __init__(
        self,
        name: str,
        bound: tuple[int, bytes],
        tables: object,
        extents: tuple[int, ...],
        split_dimension: int,
        minimum_workload: int,
        scratch_bytes: int,
        nanoseconds: float,
    ) -> None: ...

class Slot:
    index: int
    offset: int
    def __init__(self, index: int, offset: int = 0) -> None: ...

_Operand: TypeAlias = Slot | np.ndarray | None

class Program:
    steps: tuple[tuple[Plan, tuple[_Operand, ...]], ...]
    slot_count: int
    scratch_bytes: int
    workspace_bytes: int
    nanoseconds: float
    def __init__(
        self, steps: Iterable[tuple[Plan | Program, Sequence[_Operand]]], workspace_bytes: int = 0
    ) -> None: ...
    def run(self, arrays: Iterable[np.ndarray | None], first: int = 0, stop: int | None = None) -> None: ...
    def run_part(self, arrays: Iterable[np.ndarray | None], bounds: Sequence[tuple[int, int]] | None) -> None: ...

def workspace(offset: int = 0) -> Slot: ...
def address_of(array: np.ndarray | None) -> int: ...
