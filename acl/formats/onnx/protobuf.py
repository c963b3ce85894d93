"""Protocol Buffers' wire format: from bytes and a schema to nested dicts.

A message is a run of fields. Each starts with a varint key, `number << 3 | wire type`, and goes on with a varint, with
4 or 8 bytes, or with a length and that many bytes.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from acl.formats.source import Bytes, Corrupt

# What a field holds, and how `decode` gives it. The plurals are repeated fields, and give lists.
INT, INTS = 0, 1  # Signed, of 64 bits.
TEXT, TEXTS = 2, 3
MESSAGE, MESSAGES = 4, 5  # A dict.
SPAN = 6  # The start and end of its bytes, which are left where they are.
FLOAT_SPANS, DOUBLE_SPANS, VARINT_SPANS = 7, 8, 9  # Spans that together hold a repeated field's numbers.

MOST_DEPTH = 100  # As in Google's parsers.

_VARINT, _EIGHT_BYTES, _DELIMITED, _FOUR_BYTES = 0, 1, 2, 5
_UNPACKED = {INT: _VARINT, INTS: _VARINT, VARINT_SPANS: _VARINT, FLOAT_SPANS: _FOUR_BYTES, DOUBLE_SPANS: _EIGHT_BYTES}
_UNKNOWN = "", -1, None

Message = dict[str, Any]
Schema = dict[int, tuple[str, int, Any]]  # By key: the field's name, what it holds, and a message's own schema.


def schema(**fields: tuple[Any, ...]) -> Schema:
    """Each field is given as `name=(number, kind)`, or `name=(number, kind, schema)` for a message."""
    by_key: Schema = {}
    for name, (number, kind, *inner) in fields.items():
        field = name, kind, inner[0] if inner else None
        if kind in _UNPACKED:
            by_key[number << 3 | _UNPACKED[kind]] = field
        if kind != INT:  # Repeated numbers may come one by one, or packed.
            by_key[number << 3 | _DELIMITED] = field
    return by_key


def decode(data: Bytes, schema: Schema) -> Message:
    """Fields that are absent have no entry, and those that the schema lacks are skipped."""
    try:
        return _decode(data, 0, len(data), schema, {}, MOST_DEPTH)
    except IndexError:
        raise Corrupt("it ends within a field") from None


def _decode(data: Bytes, at: int, end: int, schema: Schema, message: Message, depth: int) -> Message:
    if not depth:
        raise Corrupt(f"its messages nest more than {MOST_DEPTH} deep")
    # Most of a load's reading is spent in this loop, so varints of one byte are read in line.
    while at < end:
        key = data[at]
        at += 1
        if key > 127:
            key, at = _varint(data, at - 1)
        wire_type, start = key & 7, at
        if wire_type in (_DELIMITED, _VARINT):
            number = data[at]
            at += 1
            if number > 127:
                number, at = _varint(data, at - 1)
            if wire_type == _DELIMITED:
                start = at
                at += number
        elif wire_type == _FOUR_BYTES:
            at += 4
        elif wire_type == _EIGHT_BYTES:
            at += 8
        else:
            raise Corrupt(f"byte {at - 1} starts no field")
        if at > end:
            raise Corrupt(f"the field at byte {start} runs past the end of what holds it")

        name, kind, inner = schema.get(key, _UNKNOWN)
        if kind == TEXT:
            message[name] = data[start:at].decode("utf-8", "backslashreplace")
            continue
        if kind == TEXTS:
            item: Any = data[start:at].decode("utf-8", "backslashreplace")
        elif kind == MESSAGES:
            item = _decode(data, start, at, inner, {}, depth - 1)
        elif kind == INT:
            message[name] = _signed(number)
            continue
        elif kind == INTS and wire_type == _VARINT:
            item = _signed(number)
        elif kind == INTS:
            message.setdefault(name, []).extend(varints(data[start:at]).tolist())
            continue
        elif kind == MESSAGE:  # One that is given twice is merged.
            _decode(data, start, at, inner, message.setdefault(name, {}), depth - 1)
            continue
        elif kind == SPAN:
            message[name] = start, at
            continue
        elif name:
            item = start, at
        elif key < 8:
            raise Corrupt(f"the field at byte {start} has no number")
        else:
            continue
        if name in message:
            message[name].append(item)
        else:
            message[name] = [item]
    return message


def _varint(data: Bytes, at: int) -> tuple[int, int]:
    """Seven bits a byte, the lowest first, until a byte whose top bit is clear."""
    value = shift = 0
    while (byte := data[at]) > 127:
        value |= (byte & 127) << shift
        at, shift = at + 1, shift + 7
        if shift > 63:
            raise Corrupt(f"the number at byte {at} is too long")
    return (value | byte << shift) & 0xFFFF_FFFF_FFFF_FFFF, at + 1


def _signed(number: int) -> int:
    return number - (1 << 64) if number >> 63 else number


def varints(packed: bytes) -> np.ndarray:
    """A run of varints, as int64."""
    if packed and packed[-1] > 127:
        raise Corrupt("a list of numbers is cut short")
    if len(packed) < 100:
        numbers, at = [], 0
        while at < len(packed):
            number, at = _varint(packed, at)
            numbers.append(number)
        return np.array(numbers, np.uint64).view(np.int64)
    parts = np.frombuffer(packed, np.uint8)
    ends = np.flatnonzero(parts < 128)
    lengths = np.diff(ends, prepend=-1)
    if lengths.max() > 10:
        raise Corrupt("a number in a list is too long")
    values = parts[ends].astype(np.int64)
    for back in range(1, lengths.max()):
        longer = np.flatnonzero(lengths > back)
        values[longer] = values[longer] << 7 | parts[ends[longer] - back] & 127
    return values
