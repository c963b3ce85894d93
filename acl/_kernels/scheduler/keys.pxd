cimport numpy as cnp
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.ref cimport Py_CLEAR
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp

cdef enum:
    INLINE_WORDS = 256


cdef enum Role:
    FIXED  # Part of the kind.
    NUMBER  # An int or a float.
    ARRAY  # Stands for an array or a NumPy number, whose bytes follow it.
    ELEMENTS
    IS_TRACED = 4  # A flag: the caller knows that it will vary.


# What a plan depends on, as words. Each has a `Role`.
cdef struct Key:
    int64_t *words
    unsigned char *roles
    Py_ssize_t size, capacity
    bint is_opaque  # Something in it can't be compared, so nothing may be kept under it.
    bint has_traced
    PyObject *arrays  # A list of what the ARRAY words stand for, or NULL while there are none.
    int64_t[INLINE_WORDS] inline_words
    unsigned char[INLINE_WORDS] inline_roles


cdef int grow(Key *key) except -1
cdef int put_layout(Key *key, cnp.ndarray array) except -1
cdef int put_value(Key *key, value, int depth) except -1
cdef bytes key_bytes(const Key *key)


cdef inline void open_key(Key *key) noexcept:
    key.words, key.roles, key.size, key.capacity = key.inline_words, key.inline_roles, 0, INLINE_WORDS
    key.is_opaque = key.has_traced = False
    key.arrays = NULL


cdef inline void free_words(Key *key) noexcept:
    if key.words != key.inline_words:
        free(key.words)


cdef inline void close_key(Key *key) noexcept:
    free_words(key)
    Py_CLEAR(key.arrays)


cdef inline int put(Key *key, int64_t word, Role role) except -1:
    if key.size == key.capacity:
        grow(key)
    key.words[key.size], key.roles[key.size] = word, role
    key.size += 1
    return 0


cdef inline uint64_t hash_of(const Key *key, bint of_kind) noexcept:
    """Of all words, or only of those that make the kind. It is small enough for a quick Python int."""
    cdef uint64_t total = 0, word, odd = 0x9E3779B97F4A7C15ULL
    cdef Py_ssize_t index
    for index in range(key.size):
        word = 0 if of_kind and key.roles[index] != FIXED else key.words[index]
        total = (total << 23 | total >> 41) + (word ^ word >> 29) * odd
    return (total ^ total >> 32) * odd >> 34


cdef inline bint has_words(const Key *key, bytes words) noexcept:
    return len(words) == key.size * 8 and memcmp(<const char *>words, key.words, len(words)) == 0


cdef inline bint is_a(value, kind) noexcept:
    """As `isinstance`, by the true type alone, and several times as fast."""
    return PyObject_TypeCheck(value, <PyTypeObject *>kind)
