"""A small window's taps along one row, loaded from memory, and the loop along a band that uses them."""

from acl._kernels cimport simd as v
from acl._kernels.filters.frame cimport CONSTANT
from acl._kernels.filters.square_rows cimport Square, SquareRows, end_shuffle
from acl._kernels.simd cimport BLOCK_BYTES, U32, VEC_BYTES, Lane, Vec
from acl._kernels.simd.neighbours cimport blocks_after, blocks_before, end_block_beyond, shift_by, shifted_bytes


# Taps around `c`. In a window of size 3, `a` and `e` repeat `b` and `d`.
cdef struct Five:
    Vec a, b, c, d, e


# Makes a vector of each row of a band.
ctypedef void (*FilterColumn)(
    Lane lane, int size, bint is_end, const Square *square, SquareRows *rows, Py_ssize_t at, Py_ssize_t pixel
) noexcept nogil


cdef inline Vec tap_past_end(const Square *square, Vec here, Py_ssize_t distance, bint is_left) noexcept nogil:
    cdef Vec beyond = end_block_beyond(here, end_shuffle(square, is_left), is_left)
    if square.frame.border == CONSTANT:
        beyond = v.splat(U32, square.frame.border_bits)
    if is_left:
        return shifted_bytes(blocks_before(beyond, here), here, shift_by(BLOCK_BYTES - distance))
    return shifted_bytes(here, blocks_after(here, beyond), shift_by(distance))


cdef inline Five taps_at(
    int size, bint is_end, const Square *square, const char *row, Py_ssize_t at, Py_ssize_t pixel
) noexcept nogil:
    """Unless it is the row's first or last vector, all its taps lie inside the row."""
    cdef bint is_first = is_end and at == 0, is_last = is_end and at != 0
    cdef Five x
    x.c = v.load(row + at)
    x.a = x.b = tap_past_end(square, x.c, pixel, True) if is_first else v.load(row + at - pixel)
    x.e = x.d = tap_past_end(square, x.c, pixel, False) if is_last else v.load(row + at + pixel)
    if size == 5:
        x.a = tap_past_end(square, x.c, 2 * pixel, True) if is_first else v.load(row + at - 2 * pixel)
        x.e = tap_past_end(square, x.c, 2 * pixel, False) if is_last else v.load(row + at + 2 * pixel)
    return x


cdef inline void along_band(
    FilterColumn filter_column, Lane lane, int size, const Square *square, SquareRows rows
) noexcept nogil:
    """The first vector, the inner ones, and the last. The two ends share one copy of their long code."""
    cdef Py_ssize_t pixel = square.frame.pixel_bytes, last = square.frame.width * pixel - VEC_BYTES, at = 0
    while True:
        filter_column(lane, size, True, square, &rows, at, pixel)
        if at:
            return
        while at + VEC_BYTES < last:
            at += VEC_BYTES
            filter_column(lane, size, False, square, &rows, min(at, last - size // 2 * pixel), pixel)
        at = last
