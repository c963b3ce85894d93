"""Binomial blurs of bytes, of size 3 and 5, four rows at a time.

Each row is summed across once. Downwards, a window of size n is a cascade of n - 1 *stages* that each add a line to the
one before. The lines that they last took are carried from band to band in scratch. Whatever that held at first has
left the stages after four rows, so one discarded band fills it.
"""

from acl._kernels cimport simd as v
from acl._kernels.filters.square_rows cimport Square, SquareRows
from acl._kernels.filters.square_taps cimport Five, taps_at
from acl._kernels.simd cimport U8, U16, Lane, Vec


cdef extern from "filters/byte_taps.h" nogil:
    Vec add_taps(bint is_high, Vec total, Vec a, int a_weight, Vec b, int b_weight)


# The 16-bit sums for a vector of bytes, as `zip` orders them.
cdef struct Sums:
    Vec low, high


cdef inline Vec summed_across(int size, bint is_high, Five x) noexcept nogil:
    if size == 3:
        return add_taps(is_high, add_taps(is_high, v.zero(), x.b, 1, x.c, 1), x.d, 1, x.c, 1)
    cdef Vec sides = add_taps(is_high, add_taps(is_high, v.zero(), x.a, 1, x.b, 4), x.e, 1, x.d, 4)
    # The spare tap adds 8 to each row. Summed downwards that is 128, which rounds the division by 256.
    return add_taps(is_high, sides, x.c, 6, v.splat(U8, 8), 1)


cdef inline Sums through_stage(Sums *stage, Sums line) noexcept nogil:
    cdef Sums result
    result.low, result.high = v.add(U16, stage.low, line.low), v.add(U16, stage.high, line.high)
    stage[0] = line
    return result


cdef inline Vec mean_of(int size, Vec total) noexcept nogil:
    """Size 3 rounds here. Size 5 has no bit to spare for that multiplication's sign."""
    return v.mul_q15(total, v.splat(U16, (1 << 15) // 16)) if size == 3 else v.shift_right(U16, total, 8)


cdef inline void blur_vector(
    int size, bint is_end, const Square *square, const SquareRows *rows, int row, Py_ssize_t at, Py_ssize_t pixel,
    Sums *stages
) noexcept nogil:
    cdef Five x = taps_at(size, is_end, square, rows.source[2 + size // 2 + row], at, pixel)
    cdef Sums line
    line.low, line.high = summed_across(size, False, x), summed_across(size, True, x)
    line = through_stage(&stages[1], through_stage(&stages[0], line))
    if size == 5:
        line = through_stage(&stages[3], through_stage(&stages[2], line))
    v.store(rows.target[row] + at, v.pack(U8, mean_of(size, line.low), mean_of(size, line.high)))


cdef inline void copy_stages(int size, Sums *target, const Sums *source) noexcept nogil:
    target[0], target[1] = source[0], source[1]
    if size == 5:
        target[2], target[3] = source[2], source[3]


cdef inline void binomial_column(
    Lane lane, int size, bint is_end, const Square *square, SquareRows *rows, Py_ssize_t at, Py_ssize_t pixel
) noexcept nogil:
    """A vector of each row. Vectors may overlap, so each has its own place among the carried ones."""
    cdef Sums[4] stages
    copy_stages(size, stages, <Sums *>rows.carried)
    blur_vector(size, is_end, square, rows, 0, at, pixel, stages)
    blur_vector(size, is_end, square, rows, 1, at, pixel, stages)
    blur_vector(size, is_end, square, rows, 2, at, pixel, stages)
    blur_vector(size, is_end, square, rows, 3, at, pixel, stages)
    copy_stages(size, <Sums *>rows.carried, stages)
    rows.carried += (size - 1) * sizeof(Sums)
