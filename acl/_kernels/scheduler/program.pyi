from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from acl._kernels.scheduler.parameters import Patcher
from acl._kernels.scheduler.tape import Recipe

class Plan:
    name: str
    packed: bytes
    extents: tuple[int, ...]
    split_dimension: int
    minimum_workload: int
    nanoseconds: float
    def __init__(
        self,
        name: str,
        entry: Callable[[Any], tuple[int, bytes]],
        parameters: object,
        extents: tuple[int, ...],
        nanoseconds: float,
        split_dimension: int,
        scratch_bytes: int,
    ) -> None: ...

class PlanRecipe(Recipe):
    def __init__(self, first: Plan, parameters: Patcher, places: Sequence[int]) -> None: ...

class Slot:
    index: int
    offset: int
    def __init__(self, index: int, offset: int = 0) -> None: ...

class Repeat:
    def __init__(self, runnable: Plan | Program, turns: int, strides: Iterable[int]) -> None: ...

_Operand: TypeAlias = Slot | np.ndarray | None
_Step: TypeAlias = tuple[Plan | Program | Repeat, Sequence[_Operand]]

class Program:
    plans: list[Plan]
    slot_count: int
    scratch_bytes: int
    workspace_bytes: int
    nanoseconds: float
    launches: float
    def __new__(cls, steps: Iterable[_Step], workspace_bytes: int = 0, is_sparse: bool = False) -> Any: ...
    def take_traced(self) -> list[tuple[int, int, object]]: ...
    def run(self, arrays: Iterable[np.ndarray | None]) -> None: ...
    def run_part(self, arrays: Iterable[np.ndarray | None], bounds: Sequence[tuple[int, int]] | None) -> None: ...
    def timed(self, arrays: Iterable[np.ndarray | None]) -> list[tuple[int, str, float]]: ...

class ProgramRecipe(Recipe):
    def __init__(
        self, first: Program, fields: Sequence[int], places: Sequence[int], registers: Sequence[int]
    ) -> None: ...

def workspace(offset: int = 0) -> Slot: ...
def address_of(array: np.ndarray | None) -> int: ...
