"""Bilinear resizing of wide 8-bit pixels whose weights are all eighths, as they are when a size doubles or halves.

The sum of four corners is then exact in 16 bits, so it is rounded only once, with ties to even.
"""

from libc.stdint cimport uint8_t

from acl._kernels cimport simd as v
from acl._kernels.images.image_rows cimport (
    WRITE_AHEAD, ImageRows, RowCursor, advance, cursor_at, source_plane, target_row
)
from acl._kernels.images.table_formats cimport FixedPair
from acl._kernels.scheduler.plan cimport Address, Window
from acl._kernels.simd cimport S16, U8, VEC_BYTES, Vec


cdef struct Eighths:
    ImageRows rows
    Address row_pairs, column_pairs
    uint8_t sign  # Makes a byte unsigned.
    int parity  # Of the offset: a tie goes to a code that differs from it by an even number.


cdef struct CornerBlend:
    const char *near_row
    const char *far_row
    Py_ssize_t near, far
    Vec near_weights, far_weights  # For each row, in 64ths, of its two pixels.
    Vec sign, parity


cdef inline Vec to_nearest_even(Vec total, Vec parity) noexcept nogil:
    cdef Vec is_odd = v.bit_and(v.bit_xor(v.shift_right(S16, total, 6), parity), v.splat(S16, 1))
    return v.shift_right(S16, v.add(S16, v.add(S16, total, v.splat(S16, 31)), is_odd), 6)


cdef inline void blend_corner_bytes(const CornerBlend *k, char *target, Py_ssize_t at, Py_ssize_t size) noexcept nogil:
    cdef Vec a = v.bit_xor(v.load_first(k.near_row + k.near + at, size), k.sign)
    cdef Vec b = v.bit_xor(v.load_first(k.near_row + k.far + at, size), k.sign)
    cdef Vec c = v.bit_xor(v.load_first(k.far_row + k.near + at, size), k.sign)
    cdef Vec d = v.bit_xor(v.load_first(k.far_row + k.far + at, size), k.sign)
    cdef Vec low = v.add(S16, v.dot_byte_pairs(v.zip_low(U8, a, b), k.near_weights),
                         v.dot_byte_pairs(v.zip_low(U8, c, d), k.far_weights))
    cdef Vec high = v.add(S16, v.dot_byte_pairs(v.zip_high(U8, a, b), k.near_weights),
                          v.dot_byte_pairs(v.zip_high(U8, c, d), k.far_weights))
    cdef Vec codes = v.pack(U8, to_nearest_even(low, k.parity), to_nearest_even(high, k.parity))
    v.store_first(target + at, v.bit_xor(codes, k.sign), size)


cdef inline void blend_row_in_eighths(const Eighths *p, char *target, const char *plane, FixedPair row) noexcept nogil:
    cdef const FixedPair *column = <const FixedPair *>p.column_pairs
    cdef Py_ssize_t channels = p.rows.channels, stride = p.rows.target.pixel, down = row.weight >> 12, across, at
    cdef Py_ssize_t ahead = (WRITE_AHEAD + channels - 1) // channels * stride
    cdef CornerBlend k
    k.near_row, k.far_row = plane + row.near, plane + row.far
    k.sign, k.parity = v.splat(U8, p.sign), v.splat(S16, p.parity)
    for _ in range(p.rows.width):
        k.near, k.far, at = column.near, column.far, 0
        across = 8 + 255 * (column.weight >> 12)  # The far weight in the high byte, and the rest of 8 in the low one.
        k.near_weights, k.far_weights = v.splat(S16, across * (8 - down)), v.splat(S16, across * down)
        while at + VEC_BYTES <= channels:
            v.prefetch(target + at + ahead)
            blend_corner_bytes(&k, target, at, VEC_BYTES)
            at += VEC_BYTES
        if at < channels:
            blend_corner_bytes(&k, target, at, (channels - at) & (VEC_BYTES - 1))
        target, column = target + stride, column + 1


cdef inline void blend_in_eighths(const void *parameters, char **operands, const Window *window,
                                  char *scratch) noexcept nogil:
    cdef const Eighths *p = <const Eighths *>parameters
    cdef RowCursor at = cursor_at(&p.rows, window.start[0])
    for _ in range(window.stop[0] - window.start[0]):
        blend_row_in_eighths(p, target_row(&p.rows, operands[1], at), source_plane(&p.rows, operands[0], at),
                             (<const FixedPair *>p.row_pairs)[at.row])
        advance(&p.rows, &at)
