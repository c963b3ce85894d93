from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from acl._kernels.scheduler.tape import Recipe

class Table:
    def __init__(self, values: object, dtype: np.dtype[Any]) -> None: ...
    packed: bytes
    def __index__(self) -> int: ...

class Patcher(Recipe):
    def __init__(
        self, first: bytes, kept: object, fields: list[tuple[int, str, Any]], registers: list[int]
    ) -> None: ...

class TableRecipe(Recipe):
    def __init__(self, register: int, dtype: np.dtype[Any]) -> None: ...

def packed_structs(pack: Callable[[Any], bytes], records: Sequence[dict[str, Any]]) -> Table: ...
def address_of_function(module: ModuleType, name: str) -> int: ...
