"""Protocol Buffers' wire format: from bytes and a schema to nested dicts.

A message is a run of fields. Each starts with a varint key, `number << 3 | wire type`, and goes on with a varint, with
4 or 8 bytes, or with a length and that many bytes.
"""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t, uint64_t

from acl.formats import source

cdef object Corrupt = source.Corrupt

# What a field holds, and how `decode` gives it. The plurals are repeated fields, and give lists.
cdef enum Kind:
    INT, INTS  # Signed, of 64 bits.
    TEXT, TEXTS
    MESSAGE, MESSAGES  # A dict.
    SPAN  # The start and end of its bytes, which are left where they are.
    FLOAT_SPANS, DOUBLE_SPANS, VARINT_SPANS  # Spans that together hold a repeated field's numbers.

cdef enum:
    VARINT = 0
    EIGHT_BYTES = 1
    DELIMITED = 2
    FOUR_BYTES = 5
    MOST_DEPTH = 100  # As in Google's parsers.

# By name: the kind, and the wire type of a number that comes by itself.
cdef dict KINDS = {
    "int": (INT, VARINT), "ints": (INTS, VARINT), "text": (TEXT, DELIMITED), "texts": (TEXTS, DELIMITED),
    "message": (MESSAGE, DELIMITED), "messages": (MESSAGES, DELIMITED), "span": (SPAN, DELIMITED),
    "float spans": (FLOAT_SPANS, FOUR_BYTES), "double spans": (DOUBLE_SPANS, EIGHT_BYTES),
    "varint spans": (VARINT_SPANS, VARINT),
}


def schema(**fields):
    """Each field is given as `name=(number, kind)`, or `name=(number, kind, schema)` for a message."""
    by_key = {}
    for name, field in fields.items():
        kind, wire_type = KINDS[field[1]]
        by_key[8 * field[0] + wire_type] = entry = name, kind, field[2] if len(field) > 2 else None
        if kind != INT:  # Repeated numbers may come one by one, or packed.
            by_key[8 * field[0] + DELIMITED] = entry
    return by_key


def decode(data, dict schema not None):
    """Fields that are absent have no entry, and those that the schema lacks are skipped."""
    cdef Py_buffer view
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    try:
        return decoded(<const uint8_t *>view.buf, 0, view.len, schema, {}, MOST_DEPTH)
    finally:
        PyBuffer_Release(&view)


cdef dict decoded(const uint8_t *data, Py_ssize_t at, Py_ssize_t end, dict schema, dict message, int depth):
    cdef uint64_t key, length, number = 0
    cdef Py_ssize_t start
    cdef int kind
    if not depth:
        raise Corrupt(f"its messages nest more than {MOST_DEPTH} deep")
    while at < end:
        at = read_varint(data, at, end, &key)
        start, length = at, 4 if key & 7 == FOUR_BYTES else 8 if key & 7 == EIGHT_BYTES else 0
        if key & 7 == VARINT:
            at = read_varint(data, at, end, &number)
        elif key & 7 == DELIMITED:
            start = at = read_varint(data, at, end, &length)
        elif not length:
            raise Corrupt(f"byte {at - 1} starts no field")
        if length > <uint64_t>(end - at):
            raise Corrupt(f"the field at byte {start} runs past the end of what holds it")
        at += <Py_ssize_t>length
        if key < 8:
            raise Corrupt(f"the field at byte {start} has no number")
        if (field := schema.get(key)) is None:
            continue

        name, kind, inner = <tuple>field
        if kind == INTS and key & 7 == DELIMITED:
            while start < at:
                start = read_varint(data, start, at, &number)
                message.setdefault(name, []).append(<int64_t>number)
            continue
        if kind == INT or kind == INTS:
            item = <int64_t>number
        elif kind == TEXT or kind == TEXTS:
            item = PyUnicode_DecodeUTF8(<const char *>data + start, at - start, "backslashreplace")
        elif kind == MESSAGE:  # One that is given twice is merged.
            item = decoded(data, start, at, inner, message.get(name, {}), depth - 1)
        elif kind == MESSAGES:
            item = decoded(data, start, at, inner, {}, depth - 1)
        else:
            item = start, at
        if kind in (INT, TEXT, MESSAGE, SPAN):
            message[name] = item
        else:
            message.setdefault(name, []).append(item)
    return message


cdef Py_ssize_t read_varint(const uint8_t *data, Py_ssize_t at, Py_ssize_t end, uint64_t *number) except -1:
    """Seven bits a byte, the lowest first, until a byte whose top bit is clear. Returns where it ends."""
    cdef int shift
    number[0] = 0
    for shift in range(0, 64, 7):
        if at == end:
            raise Corrupt(f"the number at byte {at} is cut short")
        number[0] |= <uint64_t>(data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            return at
    raise Corrupt(f"the number at byte {at} is too long")


def varints(bytes packed not None, int size):
    """A run of varints, as the low `size` bytes of each."""
    cdef const uint8_t *data = packed
    cdef Py_ssize_t at, count = 0, end = len(packed)
    cdef uint64_t number
    cdef int place
    for at in range(end):
        count += data[at] < 128
    cdef bytearray numbers = bytearray(count * size)
    cdef uint8_t *target = numbers
    at = 0
    while at < end:
        at = read_varint(data, at, end, &number)
        for place in range(size):
            target[place], number = <uint8_t>number, number >> 8
        target += size
    return numbers
