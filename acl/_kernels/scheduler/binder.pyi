from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")

class Binder(Generic[_Value]):
    build: Any
    builds: int
    traces_all: bool
    def __init__(self, build: Callable[..., _Value]) -> None: ...
    def bind(self, *arguments: Any) -> _Value: ...
    def clear(self) -> None: ...
