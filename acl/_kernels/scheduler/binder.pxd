cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

cdef enum:
    INLINE_WORDS = 256


# What a plan depends on, as words. Each has a `Role`.
cdef struct Key:
    int64_t *words
    unsigned char *roles
    Py_ssize_t size, capacity
    bint is_opaque  # Something in it can't be compared, so nothing may be kept under it.
    bint has_traced
    int64_t[INLINE_WORDS] inline_words
    unsigned char[INLINE_WORDS] inline_roles


cdef inline void open_key(Key *key) noexcept:
    key.words, key.roles, key.size, key.capacity = key.inline_words, key.inline_roles, 0, INLINE_WORDS
    key.is_opaque = key.has_traced = False


cdef void close_key(Key *key) noexcept
cdef int put_word(Key *key, int64_t word) except -1
cdef int put_layout(Key *key, cnp.ndarray array) except -1
cdef int put_value(Key *key, value, list arrays, int depth) except -1
cdef bytes key_bytes(const Key *key)


@cython.final
cdef class Kind:
    cdef bytes first
    cdef bytearray varies
    cdef tuple templates
    cdef object kept
    cdef double credit


@cython.final
cdef class Binder:
    cdef object build
    cdef dict kinds
    cdef readonly Py_ssize_t builds
    cdef public bint traces_all

    cdef Kind kind_of(self, const Key *key, kept)
    cdef replayed(self, Kind kind, const Key *key, list arrays)
    cdef traced(self, Kind kind, const Key *key, tuple arguments)
