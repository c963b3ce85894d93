"""Codes of a few bits, packed into words and out again. It is done in NumPy, as a rule once, on weights."""

from __future__ import annotations

from typing import Any

import numpy as np

from acl.core.errors import Error
from acl.core.sizes import ceil_div
from acl.graph.ir.primitives import through_numpy
from acl.graph.ir.shapes import replace
from acl.graph.ir.symbols import Symbol
from acl.graph.network.definitions.registry import define, number


def _bit_groups(bits: int | None, radix: int | None, group_size: int | None) -> dict[str, int]:
    """Codes are digits of a radix, and each group of them is one number of `width` bits."""
    radix, group_size = (2 ** min(bits, 9), 1) if bits and bits > 0 else (radix, group_size)
    if not radix or not group_size or not (2 <= radix <= 256 and 0 < group_size < 64 and radix**group_size < 2**63):
        raise Error("it needs bits from 1 to 8, or else a radix and a group size whose groups fit in int64")
    return {"radix": radix, "group_size": group_size, "width": (radix**group_size - 1).bit_length()}


def _count_words(count: int, dtype: np.dtype, group_size: int, width: int, **_: int) -> int:
    return ceil_div(ceil_div(count, group_size) * width, 8 * dtype.itemsize)


def _padded(x: np.ndarray, multiple: int) -> np.ndarray:
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % multiple)])


def _pack(codes: np.ndarray, word: np.dtype, radix: int, group_size: int, width: int) -> np.ndarray:
    digits = _padded(codes, group_size).astype(np.int64)
    numbers = digits.reshape(*codes.shape[:-1], digits.shape[-1] // group_size, group_size) @ radix ** np.arange(
        group_size
    )
    bits = (numbers[..., None] >> np.arange(width) & 1).reshape(*codes.shape[:-1], numbers.shape[-1] * width)
    return np.ascontiguousarray(np.packbits(_padded(bits, 8 * word.itemsize), -1, "little")).view(word)


def _unpack(words: np.ndarray, count: int, radix: int, group_size: int, width: int) -> np.ndarray:
    rows, groups = words.shape[:-1], ceil_div(count, group_size)
    bits = np.unpackbits(np.ascontiguousarray(words).view(np.uint8), -1, bitorder="little")[..., : groups * width]
    numbers = bits.reshape(*rows, groups, width) @ 2 ** np.arange(width)
    return (numbers[..., None] // radix ** np.arange(group_size) % radix).reshape(*rows, groups * group_size)[
        ..., :count
    ]


@define("Pack")
def pack(
    x: Symbol,
    *,
    axis: int = -1,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
    output_type: Any = None,
) -> Symbol:
    rows, groups, word = (
        x.swapaxes(x.axis(axis), -1),
        _bit_groups(bits, radix, group_size),
        np.dtype(output_type or "uint8"),
    )
    shape = replace(rows.shape, x.ndim - 1, _count_words(rows.shape[-1], word, **groups))
    return through_numpy(_pack, [rows], shape, word, word=word, **groups).swapaxes(axis, -1)


@define("Unpack")
def unpack(
    x: Symbol,
    count: Symbol,
    *,
    axis: int = -1,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
) -> Symbol:
    rows, groups, length = x.swapaxes(x.axis(axis), -1), _bit_groups(bits, radix, group_size), number(count)
    if length < 0 or rows.shape[-1] != _count_words(length, x.dtype, **groups):
        raise Error(f"axis {axis} of {x} doesn't hold {length} codes")
    shape = replace(rows.shape, x.ndim - 1, length)
    return through_numpy(_unpack, [rows], shape, np.uint8, count=length, **groups).swapaxes(axis, -1)
