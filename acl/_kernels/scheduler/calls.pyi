from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from acl._kernels.scheduler.binder import Binder
from acl._kernels.scheduler.program import Program
from acl._kernels.scheduler.tape import Pattern, Recipe

def collide(target: np.ndarray, other: np.ndarray, in_place: bool) -> bool: ...
def new_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray: ...

class Shortcut:
    def __init__(
        self,
        program: Program,
        input_count: int,
        in_place: bool,
        inspect: Callable[[list[Any]], None] | None,
        results: tuple[Any, ...] = (),
        returns_tuple: bool = False,
    ) -> None: ...

class ShortcutRecipe(Recipe):
    def __init__(self, first: Shortcut, program: int, rest: Pattern) -> None: ...

class DeviceOutput:
    def call(self, name: str, operator_class: Any, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any: ...

class CachedCall:
    launcher: Any
    def __init__(self, launcher: object, shortcut: Shortcut | None) -> None: ...

class CallCache:
    binder: Binder[Shortcut | None]
    slow_calls: int
    def __init__(
        self, slow_call: Callable[..., tuple[Any, CachedCall]], shortcut_for: Callable[..., Shortcut | None]
    ) -> None: ...
    def clear(self) -> None: ...
    def __len__(self) -> int: ...
    def caller(self) -> Callable[..., Any]: ...

class Bound:
    def __init__(
        self, shortcut: Shortcut, arrays: Iterable[Any], tensors: Iterable[Any], positions: Iterable[int]
    ) -> None: ...

class Runnable:
    def _use(self, bound: Bound | None) -> None: ...
    def run(self, *tensors: Any) -> None: ...
