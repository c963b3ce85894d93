"""FlatBuffers' tables and vectors, with every offset checked.

A table starts with the distance back to its vtable, which has two sizes and then, for each field's slot, where in the
table it lies, or 0 if it has its default. Strings, vectors and other tables are reached by a distance forwards, and a
vector starts with its count. Types are given by `struct`'s letters.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from acl.formats import source

cdef object Corrupt = source.Corrupt

cdef enum:
    MOST_REREADS = 8


cdef union Number:
    int8_t b
    uint8_t B
    uint16_t H
    int32_t i
    uint32_t I
    int64_t q
    uint64_t Q
    float f


cdef inline int size_of(Py_UCS4 letter) noexcept:
    return 1 if letter in "?bB" else 2 if letter == "H" else 8 if letter in "qQ" else 4


@cython.final
cdef class Buffer:
    """Offsets may lead to one place many times over, so reading is charged to a budget that the file's size sets."""

    cdef object data
    cdef int64_t size, budget

    def __init__(self, data):
        self.data, self.size = data, len(data)
        self.budget = MOST_REREADS * self.size + 4096

    def root(self):
        return table_at(self, self.follow(0))

    cpdef claim(self, at, size):
        if at < 0 or at + size > self.size:
            raise Corrupt("an offset leads outside it")
        self.budget -= size
        if self.budget < 0:
            raise Corrupt("its tables overlap")

    cdef Number read(self, int64_t at, int size) except *:
        """The bytes are borrowed each time, so that a mapped file can be closed while tables are alive."""
        cdef Py_buffer view
        cdef Number number = Number(Q=0)
        PyObject_GetBuffer(self.data, &view, PyBUF_SIMPLE)
        cdef bint is_inside = 0 <= at <= view.len - size
        if is_inside:
            memcpy(&number, <const char *>view.buf + at, size)
        PyBuffer_Release(&view)
        if not is_inside:
            raise Corrupt("an offset leads outside it")
        return number

    cdef int64_t follow(self, int64_t at) except -1:
        self.claim(at, 4)
        return at + self.read(at, 4).I

    cdef number(self, int64_t at, Py_UCS4 letter):
        cdef Number number = self.read(at, size_of(letter))
        if letter == "i":
            return number.i
        if letter == "I":
            return number.I
        if letter == "b":
            return number.b
        if letter == "B":
            return number.B
        if letter == "?":
            return number.B != 0
        if letter == "H":
            return number.H
        if letter == "q":
            return number.q
        if letter == "Q":
            return number.Q
        return number.f


cdef Table table_at(Buffer buffer, int64_t at):
    cdef Table table = Table.__new__(Table)
    buffer.claim(at, 4)
    table.buffer, table.at, table.vtable = buffer, at, at - buffer.read(at, 4).i
    cdef int vtable_size = buffer.read(table.vtable, 2).H
    if table.vtable + vtable_size > buffer.size:
        raise Corrupt("an offset leads outside it")
    table.slots = vtable_size // 2 - 2
    return table


@cython.final
cdef class Table:
    """A field that is absent gives its default, or else None or nothing."""

    cdef Buffer buffer
    cdef int64_t at, vtable
    cdef int slots

    cdef int64_t field(self, int slot) except -1:
        """Where it lies, or 0."""
        cdef int offset = self.buffer.read(self.vtable + 4 + 2 * slot, 2).H if 0 <= slot < self.slots else 0
        return self.at + offset if offset else 0

    def scalar(self, int slot, Py_UCS4 letter, default=0):
        cdef int64_t at = self.field(slot)
        return self.buffer.number(at, letter) if at else default

    def table(self, int slot):
        cdef int64_t at = self.field(slot)
        return table_at(self.buffer, self.buffer.follow(at)) if at else None

    cpdef tuple vector(self, int slot):
        """Where its elements start, and their count. Whoever reads them checks their end."""
        cdef int64_t at = self.field(slot)
        if not at:
            return 0, 0
        at = self.buffer.follow(at)
        return at + 4, self.buffer.follow(at) - at

    def numbers(self, int slot, Py_UCS4 letter):
        cdef int64_t start, count, index, size = size_of(letter)
        start, count = self.vector(slot)
        self.buffer.claim(start, count * size)
        return tuple([self.buffer.number(start + index * size, letter) for index in range(count)])

    def tables(self, int slot):
        cdef int64_t start, count, index
        start, count = self.vector(slot)
        return [table_at(self.buffer, self.buffer.follow(start + 4 * index)) for index in range(count)]

    cpdef raw(self, int slot, int item_size=1):
        cdef int64_t start, count
        start, count = self.vector(slot)
        self.buffer.claim(start, count * item_size)
        return self.buffer.data[start : start + count * item_size]

    def text(self, int slot):
        return self.raw(slot).decode("utf-8", "backslashreplace")
