"""The one FlexBuffer that models need: a map of numbers, which holds a custom operator's options.

The last three items are the root, its type and its width. Offsets lead backwards. A map's values come after its keys'
offset, their width and their count, and before a byte for each value's type.
"""

from __future__ import annotations

import struct

from acl.formats.source import Corrupt

_INT, _UINT, _FLOAT, _MAP, _BOOL = 1, 2, 3, 9, 26
_LONGEST_KEY = 256


def read_numbers(data: bytes) -> dict[str, float]:
    """Entries of other types are left out."""

    def item(at: int, width: int) -> bytes:
        if at < 0 or at + width > len(data) or width not in (1, 2, 4, 8):
            raise Corrupt("an operator's options are cut short")
        return data[at : at + width]

    def unsigned(at: int, width: int) -> int:
        return int.from_bytes(item(at, width), "little")

    root_width, root_type = unsigned(len(data) - 1, 1), unsigned(len(data) - 2, 1)
    if root_type >> 2 != _MAP:
        raise Corrupt("an operator's options aren't a map")
    root, width = len(data) - 2 - root_width, 1 << (root_type & 3)
    values = root - unsigned(root, root_width)
    keys = values - 3 * width - unsigned(values - 3 * width, width)
    key_width, count = unsigned(values - 2 * width, width), unsigned(values - width, width)
    numbers: dict[str, float] = {}
    for index in range(count):
        kind, value = unsigned(values + count * width + index, 1) >> 2, item(values + index * width, width)
        key = keys + index * key_width - unsigned(keys + index * key_width, key_width)
        item(key, 1)
        name = data[key : key + _LONGEST_KEY].partition(b"\0")[0].decode("utf-8", "backslashreplace")
        if kind in (_INT, _UINT, _BOOL):
            numbers[name] = int.from_bytes(value, "little", signed=kind == _INT)
        elif kind == _FLOAT and width >= 4:
            numbers[name] = struct.unpack("<f" if width == 4 else "<d", value)[0]
    return numbers
