"""Element types, and the spelling of their values in OpenCL C."""

from __future__ import annotations

import enum
import math
import numbers
import struct
from typing import TypeVar

from acl.core.errors import Error

WIDTHS = (1, 2, 3, 4, 8, 16)

_Choice = TypeVar("_Choice", bound=enum.Enum)
_Kind = TypeVar("_Kind")


class DataType(enum.Enum):
    """The type of a tile's or a tensor's elements. The value is NumPy's name for it."""

    FP64 = "float64"
    FP32 = "float32"
    FP16 = "float16"
    INT64 = "int64"
    INT32 = "int32"
    INT16 = "int16"
    INT8 = "int8"
    UINT64 = "uint64"
    UINT32 = "uint32"
    UINT16 = "uint16"
    UINT8 = "uint8"
    BOOL = "bool"

    @property
    def is_float(self) -> bool:
        return self.value.startswith("float")

    @property
    def is_integer(self) -> bool:
        return "int" in self.value

    @property
    def size(self) -> int:
        """Bytes per element."""
        return struct.calcsize("=" + _SPELLINGS[self][1])


# The OpenCL name, and the `struct` code.
_SPELLINGS = {
    DataType.FP64: ("double", "d"),
    DataType.FP32: ("float", "f"),
    DataType.FP16: ("half", "e"),
    DataType.INT64: ("long", "q"),
    DataType.INT32: ("int", "i"),
    DataType.INT16: ("short", "h"),
    DataType.INT8: ("char", "b"),
    DataType.UINT64: ("ulong", "Q"),
    DataType.UINT32: ("uint", "I"),
    DataType.UINT16: ("ushort", "H"),
    DataType.UINT8: ("uchar", "B"),
    DataType.BOOL: ("bool", "?"),
}


def choose(kind: type[_Choice], given: object, what: str) -> _Choice:
    """The member of `kind` that `given` is, or names by its name or value in any letter case."""
    if isinstance(given, kind):
        return given
    if isinstance(given, str):
        wanted = given.replace("_", "").lower()
        for member in kind:
            if wanted == member.name.replace("_", "").lower() or given.lower() == member.value:
                return member
    raise Error(f"{what} is {given!r}; it takes one of {', '.join(member.name for member in kind)}")


def expect(kind: type[_Kind], given: object, what: str) -> _Kind:
    if not isinstance(given, kind):
        raise Error(f"{what} is {given!r}; it takes a {kind.__name__}")
    return given


def whole_number(given: object, what: str, low: int, high: int = 2**31 - 1) -> int:
    if isinstance(given, bool) or not isinstance(given, numbers.Integral) or not low <= int(given) <= high:
        raise Error(f"{what} is {given!r}; it takes an integer from {low} to {high}")
    return int(given)


def vector_width(given: object, what: str) -> int:
    if isinstance(given, bool) or not isinstance(given, numbers.Integral) or int(given) not in WIDTHS:
        raise Error(f"{what} is {given!r}; OpenCL's vectors have 1, 2, 3, 4, 8 or 16 elements")
    return int(given)


def type_name(data_type: DataType, width: int = 1) -> str:
    """`float4` and the like. OpenCL has no vectors of bool, so those are vectors of int that hold 0 or 1."""
    if width == 1:
        return _SPELLINGS[data_type][0]
    return f"{'int' if data_type is DataType.BOOL else _SPELLINGS[data_type][0]}{width}"


def fit(value: object, data_type: DataType, what: str) -> int | float:
    """`value` as `data_type` holds it. Floats are rounded; anything else that would change is refused."""
    kind = numbers.Real if data_type.is_float else numbers.Integral
    if isinstance(value, kind) and isinstance(value, bool) == (data_type is DataType.BOOL):
        code = "=" + _SPELLINGS[data_type][1]
        try:
            return struct.unpack(code, struct.pack(code, value))[0]
        except (struct.error, OverflowError):
            pass
    raise Error(f"{what} is {value!r}, which is not a value of type {data_type.name}")


def literal(value: int | float, data_type: DataType) -> str:
    if not data_type.is_float:
        if value == -(2**63):
            return f"({value + 1}L - 1)"  # C negates a positive literal, and 2**63 is not a long
        return f"{int(value)}{'UL' if value >= 2**63 else ''}"
    if math.isnan(value):
        return "NAN"
    if math.isinf(value):
        return "INFINITY" if value > 0 else "-INFINITY"
    return f"{value:.16e}" if data_type is DataType.FP64 else f"{value:.9e}f"
