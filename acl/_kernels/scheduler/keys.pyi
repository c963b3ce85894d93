from typing import TypeVar

_Value = TypeVar("_Value")

def detached(value: _Value) -> _Value: ...
