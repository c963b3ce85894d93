"""The median of size 3, four rows at a time. Each row's three pixels are sorted once, for all their windows.

It has three lines to `small_separable`'s one or two, so loading the neighbours is cheaper than sliding them in.
"""

from acl._kernels cimport simd as v
from acl._kernels.filters.sorting_networks cimport middle, order, sort
from acl._kernels.filters.square_rows cimport Square, SquareRows
from acl._kernels.filters.square_taps cimport Five, taps_at
from acl._kernels.images.image_rows cimport WRITE_AHEAD
from acl._kernels.simd cimport F32, Lane, Vec


cdef struct Sorted:
    Vec low, middle, high
    Vec nan  # A mask, which is itself a NaN.


cdef inline Sorted sorted_across(
    Lane lane, bint is_end, const Square *square, const char *row, Py_ssize_t at, Py_ssize_t pixel
) noexcept nogil:
    cdef Sorted result
    cdef Vec x[3]
    cdef Five taps = taps_at(3, is_end, square, row, at, pixel)
    x[0], x[1], x[2] = taps.b, taps.c, taps.d
    result.nan = v.bit_or(v.either_nan(F32, x[0], x[1]), v.either_nan(F32, x[2], x[2])) if lane == F32 else v.zero()
    sort(lane, x, 3)
    result.low, result.middle, result.high = x[0], x[1], x[2]
    return result


cdef inline void store_median(Lane lane, char *target, Sorted pair, Vec upper_middle, Sorted third) noexcept nogil:
    """Of the greatest low, the middle middle and the least high."""
    cdef Vec centre = v.max(lane, pair.middle, v.min(lane, upper_middle, third.middle))
    cdef Vec result = middle(lane, v.max(lane, pair.low, third.low), centre, v.min(lane, pair.high, third.high))
    v.prefetch(target + WRITE_AHEAD // 4)
    v.store(target, v.bit_or(result, v.bit_or(pair.nan, third.nan)))


cdef inline void store_two(Lane lane, char **targets, Py_ssize_t at, Sorted a, Sorted b, Sorted c,
                           Sorted d) noexcept nogil:
    """The two windows share rows b and c."""
    b.low, b.high, b.nan = v.max(lane, b.low, c.low), v.min(lane, b.high, c.high), v.bit_or(b.nan, c.nan)
    order(lane, &b.middle, &c.middle)
    store_median(lane, targets[0] + at, b, c.middle, a)
    store_median(lane, targets[1] + at, b, c.middle, d)


cdef inline void median_column(
    Lane lane, int size, bint is_end, const Square *square, SquareRows *rows, Py_ssize_t at, Py_ssize_t pixel
) noexcept nogil:
    cdef Sorted a = sorted_across(lane, is_end, square, rows.source[1], at, pixel)
    cdef Sorted b = sorted_across(lane, is_end, square, rows.source[2], at, pixel)
    cdef Sorted c = sorted_across(lane, is_end, square, rows.source[3], at, pixel)
    cdef Sorted d = sorted_across(lane, is_end, square, rows.source[4], at, pixel)
    store_two(lane, <char **>rows.target, at, a, b, c, d)
    a = sorted_across(lane, is_end, square, rows.source[5], at, pixel)
    b = sorted_across(lane, is_end, square, rows.source[6], at, pixel)
    store_two(lane, <char **>rows.target + 2, at, c, d, a, b)
