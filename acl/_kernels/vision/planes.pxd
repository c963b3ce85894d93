"""What the vision kernels share: a plane of bytes, its mirrored border, and its pixels as bits."""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.simd cimport U8, VEC_BYTES, Vec

cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll" (uint64_t word)
    int parity "__builtin_parityll" (uint64_t word)

cdef enum:
    WORD_BITS = 64


cdef struct Plane:
    Py_ssize_t height, width
    Py_ssize_t stride  # Of rows, in bytes. A row is dense.


cdef inline const uint8_t *row_of(const Plane *plane, const char *pixels, Py_ssize_t y) noexcept nogil:
    return <const uint8_t *>pixels + y * plane.stride


cdef inline Py_ssize_t clamped(Py_ssize_t value, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    return min(max(value, low), high)


cdef inline Py_ssize_t mirrored(Py_ssize_t index, Py_ssize_t extent) noexcept nogil:
    """The pixel that any index stands for, when the image is reflected about its edge pixels."""
    cdef Py_ssize_t period = 2 * (extent - 1)
    if index < 0:
        index = -index
    if index > period:
        index = index % period if period else 0
    return index if index < extent else period - index


cdef inline Vec load_up_to(const void *source, Py_ssize_t size) noexcept nogil:
    """A vector, of which only `size` bytes may exist."""
    return v.load(source) if size >= VEC_BYTES else v.load_first(source, max(size, 0))


cdef inline void store_up_to(void *target, Vec a, Py_ssize_t size) noexcept nogil:
    if size >= VEC_BYTES:
        v.store(target, a)
    else:
        v.store_first(target, a, size)


cdef inline uint64_t set_pixels(const uint8_t *pixels, Py_ssize_t count) noexcept nogil:
    """A bit for each non-zero among the next 64 bytes, of which only `count` may exist."""
    cdef uint64_t clear = 0
    cdef Py_ssize_t part, at
    for part in range(WORD_BITS // VEC_BYTES):
        at = part * VEC_BYTES
        clear |= v.byte_bits(v.equal(U8, load_up_to(pixels + at, count - at), v.zero())) << at
    return ~clear


cdef inline void clear_unused(char *rows, Py_ssize_t row_bytes, Py_ssize_t count, Py_ssize_t capacity) noexcept nogil:
    """An output of a chosen capacity has zeros after its `count` results."""
    if count < capacity:
        memset(rows + count * row_bytes, 0, (capacity - count) * row_bytes)
