from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

_Value = TypeVar("_Value")

def nearest_float32(value: float) -> float: ...
def has_traced(value: object) -> bool: ...
def hint(value: _Value) -> _Value: ...

class Traced:
    trace: Any
    hint: Any
    register: int
    def __init__(self, trace: object, register: int, hint: object) -> None: ...

class Pattern:
    def __init__(self, value: object, found: list[Any]) -> None: ...

class Recipe: ...

class FunctionRecipe(Recipe):
    def __init__(self, function: Callable[..., object], arguments: Pattern) -> None: ...

class Call:
    def __init__(self, recipe: Recipe, sources: Sequence[int], expected: object) -> None: ...

class Template:
    def __init__(
        self,
        hints: list[Any],
        inputs: Sequence[int],
        instructions: list[tuple[str, int, int, int, int]],
        calls: Iterable[Call],
        result: Pattern,
    ) -> None: ...
    def bind(self, *inputs: object) -> Any: ...
