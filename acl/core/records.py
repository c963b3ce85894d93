"""`NamedTuple`, as in `typing` but a tenth of the time to define. A cold start defines scores of them.

The standard one compiles every annotation, and a constructor for each class. Type checkers still see that one.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

__all__ = ["NamedTuple"]


class _Fields(tuple):
    """The methods that every named tuple has."""

    __slots__ = ()
    _fields: tuple[str, ...]
    _places: dict[str, int]

    @classmethod
    def _make(cls, values: Iterable[object]) -> _Fields:
        return cls(*values)  # type: ignore[arg-type]

    def _replace(self, /, **changes: object) -> _Fields:
        values = list(self)
        for name, value in changes.items():
            values[self._places[name]] = value
        return tuple.__new__(type(self), values)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"


@functools.cache
def _constructor(count: int) -> CodeType:
    """It serves all classes of so many fields, once its arguments are renamed."""
    names = "".join(f"_{place}, " for place in range(count))
    return eval(f"lambda _cls, {names}: new(_cls, ({names}))").__code__


class _Maker(type):
    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
        if not bases:
            return super().__new__(cls, name, bases, body)
        # Since Python 3.14, annotations may exist only once the class does.
        fields = tuple(body.get("__annotations__") or type(name, (), body).__annotations__)
        code = _constructor(len(fields)).replace(co_varnames=("_cls", *fields), co_name=name)
        defaults = tuple([body[field] for field in fields if field in body])
        places = dict(zip(fields, range(len(fields)), strict=True))
        for field, place in places.items():
            body[field] = collections._tuplegetter(place, None)  # type: ignore[attr-defined]
        body.update(__slots__=(), __match_args__=fields, _fields=fields, _places=places)
        return type(name, (_Fields,), body | {"__new__": FunctionType(code, {"new": tuple.__new__}, name, defaults)})


if TYPE_CHECKING:
    from typing import NamedTuple
else:
    NamedTuple = _Maker("NamedTuple", (), {})
