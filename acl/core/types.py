"""Element types, and the options that several operator families share."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np


class Record:
    """Base of the frozen option records. The plan cache compares them by their fields."""

    def _set(self, **fields: object) -> None:
        self.__dict__.update(fields)


class DataType(enum.Enum):
    """ACL's name for a NumPy type together with its kind of quantization."""

    BOOL = "bool", ""
    U8 = "uint8", ""
    S8 = "int8", ""
    U16 = "uint16", ""
    S16 = "int16", ""
    U32 = "uint32", ""
    S32 = "int32", ""
    U64 = "uint64", ""
    S64 = "int64", ""
    F16 = "float16", ""
    F32 = "float32", ""
    F64 = "float64", ""
    QASYMM8 = "uint8", "per tensor"
    QASYMM8_SIGNED = "int8", "per tensor"
    QASYMM16 = "uint16", "per tensor"
    QSYMM16 = "int16", "per tensor"
    QASYMM8_PER_CHANNEL = "uint8", "per channel"
    QSYMM8_PER_CHANNEL = "int8", "per channel"

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type that stores an element."""
        return np.dtype(self.value[0])

    @property
    def is_quantized(self) -> bool:
        return bool(self.value[1])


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
