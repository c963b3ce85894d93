"""The filters of size 3 and 5 that `square_rows` drives.

The scalar tier would gain nothing by them: it never runs them, and they are left out of it.
"""

from acl._kernels.filters.small_binomial cimport binomial_column
from acl._kernels.filters.small_median cimport median_column
from acl._kernels.filters.small_separable cimport (
    BLUR, CROSS_GREATEST, CROSS_LEAST, GRADIENTS, GREATEST, LEAST, filter_either, filter_row
)
from acl._kernels.filters.square_rows cimport Square, SquareRows, filter_squares
from acl._kernels.filters.square_taps cimport along_band
from acl._kernels.scheduler.plan cimport bind
from acl._kernels.simd cimport F32, IS_SCALAR, U8, U16


cdef api void square_min_u8(const Square *square, const SquareRows *rows) noexcept nogil:
    filter_either(square, rows, LEAST, U8)


cdef api void square_max_u8(const Square *square, const SquareRows *rows) noexcept nogil:
    filter_either(square, rows, GREATEST, U8)


cdef api void square_cross_min_u8(const Square *square, const SquareRows *rows) noexcept nogil:
    filter_either(square, rows, CROSS_LEAST, U8)


cdef api void square_cross_max_u8(const Square *square, const SquareRows *rows) noexcept nogil:
    filter_either(square, rows, CROSS_GREATEST, U8)


cdef api void square_min_u16(const Square *square, const SquareRows *rows) noexcept nogil:
    filter_either(square, rows, LEAST, U16)


cdef api void square_max_u16(const Square *square, const SquareRows *rows) noexcept nogil:
    filter_either(square, rows, GREATEST, U16)


cdef api void square_min_f32(const Square *square, const SquareRows *rows) noexcept nogil:
    filter_either(square, rows, LEAST, F32)


cdef api void square_max_f32(const Square *square, const SquareRows *rows) noexcept nogil:
    filter_either(square, rows, GREATEST, F32)


cdef api void square_binomial_u8(const Square *square, const SquareRows *rows) noexcept nogil:
    if IS_SCALAR:
        return
    if square.frame.radius_x == 1:
        along_band(binomial_column, U8, 3, square, rows[0])
    else:
        along_band(binomial_column, U8, 5, square, rows[0])


cdef api void square_blur_f32(const Square *square, const SquareRows *rows) noexcept nogil:
    filter_either(square, rows, BLUR, F32)


cdef api void square_median_u8(const Square *square, const SquareRows *rows) noexcept nogil:
    if not IS_SCALAR:
        along_band(median_column, U8, 3, square, rows[0])


cdef api void square_median_u16(const Square *square, const SquareRows *rows) noexcept nogil:
    if not IS_SCALAR:
        along_band(median_column, U16, 3, square, rows[0])


cdef api void square_median_f32(const Square *square, const SquareRows *rows) noexcept nogil:
    if not IS_SCALAR:
        along_band(median_column, F32, 3, square, rows[0])


cdef api void square_gradients_u8(const Square *square, const SquareRows *rows) noexcept nogil:
    filter_either(square, rows, GRADIENTS, U8)


cdef api void square_gradients_f32(const Square *square, const SquareRows *rows) noexcept nogil:
    if not IS_SCALAR:
        filter_row(square, rows[0], GRADIENTS, F32, 3, square.frame.pixel_bytes)


def small_square(Square parameters):
    return bind(filter_squares, &parameters, sizeof(parameters))
