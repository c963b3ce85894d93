"""The base of records, and the options that several operator families share."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike as ArrayLike
    from numpy.typing import DTypeLike as DTypeLike
else:
    ArrayLike = DTypeLike = Any  # Importing the real ones would lengthen every start.


class Record:
    """Base of the immutable records. They are compared by their fields, here and in the plan cache.

    As dataclasses they would each add a millisecond to loading a model.
    """

    def _set(self, **fields: object) -> None:
        self.__dict__.update(fields)

    def __setattr__(self, name: str, value: object = None) -> None:
        raise AttributeError(f"a {type(self).__name__} can't be changed")

    __delattr__ = __setattr__

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.__dict__ == self.__dict__

    def __hash__(self) -> int:
        return hash(tuple(self.__dict__.values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.__dict__.items())})"


def limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    """The lowest and highest value of an integer type."""
    count = 1 << 8 * dtype.itemsize
    return (0, count - 1) if dtype.kind == "u" else (-count // 2, count // 2 - 1)


class DataLayout(enum.Enum):
    """Where the channels lie: last, or before the spatial dimensions."""

    NHWC = enum.auto()
    NCHW = enum.auto()
    NDHWC = NHWC
    NCDHW = NCHW


class ConvertPolicy(enum.Enum):
    """What happens to an integer result that doesn't fit its type."""

    WRAP = enum.auto()
    SATURATE = enum.auto()
