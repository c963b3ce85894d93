"""The map between integer codes and real values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from acl.core import arguments
from acl.core.errors import Error, named
from acl.core.sizes import Real, Size, float32
from acl.core.types import Record


class QuantizationInfo(Record):
    """`real = scale * (code - offset)`, for a whole tensor or for each index along `axis`.

    Scales are rounded to float32 and must be positive and finite. For a whole tensor `scale` is a float and `offset` an
    int; given several scales or offsets, both become read-only arrays.
    """

    scale: Any
    offset: Any
    axis: int
    _key: bytes | None

    def __init__(self, scales: Any, offsets: Any = 0, axis: int = 0) -> None:
        try:
            scale, offset = _one_scale(scales, offsets) or _per_channel_or_not(_scales(scales), _offsets(offsets))
            axis = arguments.integer("axis", axis, -64, 63)
        except Error as error:
            raise named("QuantizationInfo", error) from None
        # The bytes by which per-channel ones are compared, here and in the plan cache.
        key = scale.tobytes() + offset.tobytes() + bytes([axis % 256]) if type(scale) is np.ndarray else None
        self.__dict__.update(scale=scale, offset=offset, axis=axis, _key=key)

    def _compared(self) -> object:
        return self._key or (self.scale, self.offset)

    @property
    def is_per_channel(self) -> bool:
        return self._key is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, QuantizationInfo) and self._compared() == other._compared()

    def __hash__(self) -> int:
        return hash(self._key or (self.scale, self.offset))

    def __reduce__(self) -> tuple[Any, ...]:
        return QuantizationInfo, (self.scale, self.offset, self.axis)

    def __repr__(self) -> str:
        if self.is_per_channel:
            scale, offset = (np.array2string(x, separator=", ", threshold=8) for x in (self.scale, self.offset))
            return f"QuantizationInfo({scale}, {offset}, axis={self.axis})"
        return f"QuantizationInfo({np.float32(self.scale)!s}, {self.offset})"


def extremes(values: Any) -> tuple[Any, Any]:
    """The least and greatest of a number or of a short array, in a fifth of the time of its `min` and `max`."""
    if type(values) is not np.ndarray:
        return values, values
    return values.item(values.argmin()), values.item(values.argmax())


def _one_scale(scale: Any, offset: Any) -> tuple[Any, Any] | None:
    """The usual case, without NumPy: a program may make one for every call."""
    if type(scale) in (float, Real) and type(offset) in (int, Size) and -(2**31) <= offset < 2**31:
        rounded = float32(scale)
        if 0 < rounded < math.inf:
            return rounded, offset
    return None


def _numbers(value: Any, kinds: str) -> np.ndarray | None:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        return None
    return array if array.dtype.kind in kinds and array.ndim <= 1 and array.size else None


def _scales(value: Any) -> np.ndarray:
    if (scales := _numbers(value, "iuf")) is not None:
        if scales.dtype != np.float32:
            with np.errstate(over="ignore", under="ignore"):
                scales = scales.astype(np.float32)
        low, high = extremes(scales)
        if 0 < low <= high < math.inf:
            return scales
    raise arguments.refusal("scales", value, "a number or a list of them, positive and finite in float32")


def _offsets(value: Any) -> np.ndarray:
    if (offsets := _numbers(value, "iu")) is not None:
        if offsets.dtype == np.int32:
            return offsets
        low, high = extremes(offsets)
        if -(2**31) <= low <= high < 2**31:
            return offsets.astype(np.int32)
    raise arguments.refusal("offsets", value, "an integer or a list of them, within int32")


def _per_channel_or_not(scales: np.ndarray, offsets: np.ndarray) -> tuple[Any, Any]:
    count = max(scales.size, offsets.size)
    if count == 1:
        return scales.item(), offsets.item()
    if {scales.size, offsets.size} - {1, count}:
        raise Error(f"there are {scales.size} scales and {offsets.size} offsets; give as many of each, or one")
    # Arrays over bytes can't be made writable again.
    scale, offset = (np.frombuffer(x.tobytes() * (count // x.size), x.dtype) for x in (scales, offsets))
    return scale, offset
