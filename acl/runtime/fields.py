"""Finds where the traced values among a kernel's parameters lie in its struct, so that a binding only patches bytes.

Cython lays the struct out and doesn't say how. But a module's entry does nothing except copy it, so packing it with two
marks in a field shows the field's offset and type.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from typing import Any

from acl._kernels.scheduler.parameters import Table
from acl._kernels.scheduler.sizes import traced_leaves
from acl.core.records import NamedTuple
from acl.core.sizes import hint

Path = tuple[str | int, ...]
Pack = Callable[[Any], Any]  # Gives the struct's bytes, or the kernel's address and those.

# A `struct` code with two values that need all of its bytes. The widest come first, since their low bytes would pass
# for a narrower field. A signed one's are negative, which an unsigned field refuses. A `bint` is 1 for any but 0.
_MARKS: tuple[tuple[str, float, float], ...] = (
    ("q", -0x3A5C96E17B2D4F81, -0x5D1B63C72E94A8F3),
    ("Q", 0xBA5C96E17B2D4F81, 0xDD1B63C72E94A8F3),
    ("d", 0x3A5C96E17B2D4, 0x5D1B63C72E94A),
    ("f", 0x3A5C97, 0x5D1B63),
    ("i", -0x3A5C96E1, -0x5D1B63C7),
    ("I", 0xBA5C96E1, 0xDD1B63C7),
    ("h", -0x3A5C, -0x5D1B),
    ("H", 0xBA5C, 0xDD1B),
    ("b", -0x3A, -0x5D),
    ("B", 0xBA, 0xDD),
    ("?", 0, 0x5D),
)
_found: dict[tuple[Pack, Path], list[tuple[int, str]]] = {}


class Field(NamedTuple):
    """`code` is that of Python's `struct`."""

    offset: int
    code: str
    value: Any


def traced_fields(pack: Pack, parameters: dict[str, Any], start: int = 0) -> list[Field] | None:
    """With offsets from `start`. None if a traced value is no single field, but a whole struct or array."""
    fields = []
    for path, value in traced_leaves(parameters):
        if not isinstance(value, (int, float, bytes, Table)):
            return None
        if (pack, path) not in _found:
            _found[pack, path] = _places(pack, hint(parameters), path, hint(value))
        if not _found[pack, path]:
            return None
        fields += [Field(start + offset, code, value) for offset, code in _found[pack, path]]
    return fields


def _places(pack: Pack, parameters: dict[str, Any], path: Path, value: object) -> list[tuple[int, str]]:
    """There may be several: padding can hold a stray copy of a mark, and writing there does no harm."""
    marks: Any = _MARKS
    if isinstance(value, bytes):
        marks = [("s", *(bytes((first + 7 * place) % 256 for place in range(len(value))) for first in (58, 93)))]
    for code, *values in marks:
        try:
            packings = [pack(_replaced(parameters, path, each)) for each in values]
        except OverflowError:
            continue
        first, second = (each[1] if isinstance(each, tuple) else each for each in packings)
        wanted, other = (each if code == "s" else struct.pack(code, each) for each in values)
        offsets = [at for at in _occurrences(wanted, first) if second.startswith(other, at)]
        if offsets:
            return [(offset, code) for offset in offsets]
    return []


def _occurrences(part: bytes, whole: bytes) -> Iterator[int]:
    at = whole.find(part)
    while at >= 0:
        yield at
        at = whole.find(part, at + 1)


def _replaced(value: Any, path: Path, leaf: object) -> Any:
    if not path:
        return leaf
    copy: Any = dict(value) if isinstance(value, dict) else list(value)
    copy[path[0]] = _replaced(value[path[0]], path[1:], leaf)
    return copy
