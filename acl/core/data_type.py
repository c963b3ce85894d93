"""ACL's names for element types. Only calls that use one import it, since so long an enum slows a cold start."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np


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


BY_TYPE_AND_KIND = {(data_type.dtype, data_type.value[1]): data_type for data_type in DataType}
