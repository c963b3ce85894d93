"""Binomial blurs of bytes, of size 3 and 5, four rows at a time.

Each row is summed across once. Downwards, a window of size n is a cascade of n - 1 *stages* that each add a line to the
one before. The lines that they last took are carried from band to band in scratch. Whatever that held at first has
left the stages after four rows, so one discarded band fills it.

Bytes aren't widened. Whole 16-bit words are summed, and so are their high bytes, which leaves the low bytes' sums.
"""

from acl._kernels cimport simd as v
from acl._kernels.filters.square_rows cimport Square, SquareRows
from acl._kernels.filters.square_taps cimport Five, taps_at
from acl._kernels.simd cimport U16, Lane, Vec


cdef struct Sums:
    Vec words, high_bytes


cdef inline Vec summed_across(int size, Five x) noexcept nogil:
    cdef Vec near = v.add(U16, x.b, x.d), far = v.add(U16, x.a, x.e)
    if size == 3:
        return v.add(U16, near, v.add(U16, x.c, x.c))
    return v.add(U16, v.add(U16, far, v.shift_left(U16, near, 2)), v.mul(U16, x.c, v.splat(U16, 6)))


cdef inline Five high_bytes_of(Five x) noexcept nogil:
    x.a, x.b, x.c = v.shift_right(U16, x.a, 8), v.shift_right(U16, x.b, 8), v.shift_right(U16, x.c, 8)
    x.d, x.e = v.shift_right(U16, x.d, 8), v.shift_right(U16, x.e, 8)
    return x


cdef inline Sums through_stage(Sums *stage, Sums line) noexcept nogil:
    cdef Sums result
    result.words = v.add(U16, stage.words, line.words)
    result.high_bytes = v.add(U16, stage.high_bytes, line.high_bytes)
    stage[0] = line
    return result


cdef inline Vec rounded_bytes(int size, Sums sums) noexcept nogil:
    cdef int bits = 2 * (size - 1)
    cdef Vec half = v.splat(U16, 1 << (bits - 1))
    cdef Vec low = v.add(U16, v.sub(U16, sums.words, v.shift_left(U16, sums.high_bytes, 8)), half)
    cdef Vec high = v.shift_left(U16, v.add(U16, sums.high_bytes, half), 8 - bits)
    return v.bit_or(v.shift_right(U16, low, bits), v.bit_and(high, v.splat(U16, 0xff00)))


cdef inline void blur_vector(
    int size, bint is_end, const Square *square, const SquareRows *rows, int row, Py_ssize_t at, Py_ssize_t pixel,
    Sums *stages
) noexcept nogil:
    cdef Five x = taps_at(size, is_end, square, rows.source[2 + size // 2 + row], at, pixel)
    cdef Sums line
    line.words, line.high_bytes = summed_across(size, x), summed_across(size, high_bytes_of(x))
    line = through_stage(&stages[1], through_stage(&stages[0], line))
    if size == 5:
        line = through_stage(&stages[3], through_stage(&stages[2], line))
    v.store(rows.target[row] + at, rounded_bytes(size, line))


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
