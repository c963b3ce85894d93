"""`NamedTuple`, as in `typing` but a tenth of the time to define. A cold start defines scores of them.

The standard one compiles every annotation, and a constructor for each class. Type checkers still see that one.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from acl._kernels.scheduler.records import as_dict, new, replaced

__all__ = ["NamedTuple", "cached_property"]


class _Signature:
    """For `help` and `inspect`, which can't read it from the shared constructor."""

    def __get__(self, record: object, kind: type[_Fields]) -> object:
        from inspect import Parameter, Signature

        defaults = dict.fromkeys(kind._fields, Parameter.empty) | kind._field_defaults
        return Signature(
            [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=defaults[name]) for name in defaults]
        )


class _Fields(tuple):
    """The methods that every named tuple has."""

    __slots__ = ()
    _fields: tuple[str, ...]
    _field_defaults: dict[str, object]

    __new__ = staticmethod(new)
    __signature__ = _Signature()
    _replace = replaced
    _asdict = as_dict

    @classmethod
    def _make(cls, values: Iterable[object]) -> _Fields:
        return cls(*values)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"


class _Maker(type):
    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
        if not bases:
            return super().__new__(cls, name, bases, body)
        # Since Python 3.14, annotations may exist only once the class does.
        fields = tuple(body.get("__annotations__") or type(name, (), body).__annotations__)
        defaults = {field: body[field] for field in fields if field in body}
        for place, field in enumerate(fields):
            body[field] = collections._tuplegetter(place, None)  # type: ignore[attr-defined]
        body.update(__slots__=(), __match_args__=fields, _fields=fields, _field_defaults=defaults)
        return type(name, (_Fields,), body)


if TYPE_CHECKING:
    from functools import cached_property
    from typing import NamedTuple
else:
    from acl._kernels.scheduler.records import cached_property

    NamedTuple = _Maker("NamedTuple", (), {})
