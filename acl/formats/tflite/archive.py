"""The ZIP archive at the end of a TFLite file. Importing `zipfile` would take longer than reading the whole model.

The archive ends with a record that locates its directory, whose entries locate the members.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Collection

from acl.formats.source import Bytes, Corrupt

_END = struct.Struct("<4s8xII2x")  # The directory's size and offset.
_ENTRY = struct.Struct("<4s6xH4xIIIHHH8xI")  # Method, checksum, two sizes, three lengths and the member's offset.
_MEMBER = struct.Struct("<4s22xHH")  # The lengths of its name and of an extra field.
_LONGEST_COMMENT = 65535
_STORED, _DEFLATED = 0, 8


def _record(form: struct.Struct, mark: bytes, data: Bytes, at: int) -> tuple[int, ...]:
    if at < 0 or at + form.size > len(data) or data[at : at + 4] != mark:
        raise Corrupt("its archive of labels is damaged")
    return form.unpack_from(data, at)[1:]


def read_members(data: Bytes, names: Collection[str], most_bytes: int) -> dict[str, bytes]:
    """Those of the named files that there are, which together may have at most so many bytes."""
    end = data.rfind(b"PK\5\6", max(len(data) - _END.size - _LONGEST_COMMENT, 0))
    if end < 0:
        return {}
    directory_size, directory_offset = _record(_END, b"PK\5\6", data, end)
    at = end - directory_size
    # Offsets count from the start of the file, or of the archive if that was made apart.
    origin, members, room = at - directory_offset, dict[str, bytes](), most_bytes
    while at < end:
        method, checksum, packed, size, *lengths, offset = _record(_ENTRY, b"PK\1\2", data, at)
        name = data[at + _ENTRY.size : at + _ENTRY.size + lengths[0]].decode("utf-8", "backslashreplace")
        at += _ENTRY.size + sum(lengths)
        if name not in names or name in members:
            continue
        if (room := room - max(size, packed)) < 0:
            raise Corrupt(f"its labels take more than {most_bytes >> 20} MiB")
        start = origin + offset + _MEMBER.size + sum(_record(_MEMBER, b"PK\3\4", data, origin + offset))
        members[name] = _unpacked(data[start : start + packed], method, size)
        if zlib.crc32(members[name]) != checksum:
            raise Corrupt(f"{name!r} is damaged")
    return members


def _unpacked(packed: bytes, method: int, size: int) -> bytes:
    if method not in (_STORED, _DEFLATED):
        raise Corrupt("its labels are compressed in an unusual way")
    try:
        return packed if method == _STORED else zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, size + 1)
    except zlib.error:
        raise Corrupt("its compressed labels are damaged") from None
