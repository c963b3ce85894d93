"""FlatBuffers' tables and vectors, with every offset checked.

A table starts with the distance back to its vtable, which has two sizes and then, for each field's slot, where in the
table it lies, or 0 if it has its default. Strings, vectors and other tables are reached by a distance forwards, and a
vector starts with its count. Types are given by `struct`'s letters.
"""

from __future__ import annotations

import struct
from typing import Any

from acl.formats.source import Bytes, Corrupt

_SCALARS = {letter: struct.Struct(f"<{letter}") for letter in "?bBHiIqQf"}
_SIGNED, _UNSIGNED = _SCALARS["i"].unpack_from, _SCALARS["I"].unpack_from
_MOST_REREADS = 8


class Buffer:
    """Offsets may lead to one place many times over, so reading is charged to a budget that the file's size sets."""

    def __init__(self, data: Bytes) -> None:
        self.data, self.size = data, len(data)
        self._budget = _MOST_REREADS * len(data) + 4096
        self._vtables: dict[int, tuple[int, ...]] = {}

    def root(self) -> Table:
        return Table(self, self.follow(0))

    def claim(self, at: int, size: int) -> None:
        if at < 0 or at + size > self.size:
            raise Corrupt("an offset leads outside it")
        self._budget -= size
        if self._budget < 0:
            raise Corrupt("its tables overlap")

    def follow(self, at: int) -> int:
        self.claim(at, 4)
        return at + _UNSIGNED(self.data, at)[0]

    def numbers(self, at: int, letter: str, count: int) -> tuple[Any, ...]:
        self.claim(at, count * _SCALARS[letter].size)
        return struct.unpack_from(f"<{count}{letter}", self.data, at)

    def slots(self, table: int) -> tuple[int, ...]:
        self.claim(table, 4)
        at = table - _SIGNED(self.data, table)[0]
        if at not in self._vtables:
            self._vtables[at] = self.numbers(at, "H", self.numbers(at, "H", 1)[0] // 2)[2:]
        return self._vtables[at]


class Table:
    """A field that is absent gives its default, or else None or nothing."""

    __slots__ = ("_at", "_buffer", "_slots")

    def __init__(self, buffer: Buffer, at: int) -> None:
        self._buffer, self._at, self._slots = buffer, at, buffer.slots(at)

    def has(self, slot: int) -> bool:
        return slot < len(self._slots) and self._slots[slot] > 0

    def scalar(self, slot: int, letter: str, default: Any = 0) -> Any:
        if slot >= len(self._slots) or not self._slots[slot]:
            return default
        at, form = self._at + self._slots[slot], _SCALARS[letter]
        if at + form.size > self._buffer.size:
            raise Corrupt("a field lies outside it")
        return form.unpack_from(self._buffer.data, at)[0]

    def table(self, slot: int) -> Table | None:
        return Table(self._buffer, self._buffer.follow(self._at + self._slots[slot])) if self.has(slot) else None

    def vector(self, slot: int) -> tuple[int, int]:
        """Where its elements start, and their count. Whoever reads them checks their end."""
        if slot >= len(self._slots) or not self._slots[slot]:
            return 0, 0
        at = self._buffer.follow(self._at + self._slots[slot])
        return at + 4, self._buffer.follow(at) - at

    def numbers(self, slot: int, letter: str) -> tuple[Any, ...]:
        at, count = self.vector(slot)
        return self._buffer.numbers(at, letter, count) if count else ()

    def tables(self, slot: int) -> list[Table]:
        start, count = self.vector(slot)
        distances = self._buffer.numbers(start, "I", count)
        return [Table(self._buffer, start + 4 * index + distance) for index, distance in enumerate(distances)]

    def raw(self, slot: int, item_size: int = 1) -> bytes:
        at, count = self.vector(slot)
        self._buffer.claim(at, count * item_size)
        return self._buffer.data[at : at + count * item_size]

    def text(self, slot: int) -> str:
        return self.raw(slot).decode("utf-8", "backslashreplace")
