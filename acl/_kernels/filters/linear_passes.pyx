"""The passes of the linear filters and of morphology. A name ends in the types that the pass reads and writes.

Integer sums wrap, so the unsigned passes serve signed values too.
"""

cimport acl._kernels.filters.row_pass as p
from acl._kernels cimport simd as v
from acl._kernels.filters.row_pass cimport Finish, Join, Pass, PassRow, Start, fold_taps, tap_of
from acl._kernels.simd cimport F32, IS_SCALAR, S16, S32, U8, U16, U32, Lane, Vec


cdef inline void fold_unrolled(const Pass *how, const PassRow *row, Lane stored, Lane lane, Lane result, bint symmetric,
                               Start start, Join join, Finish finish) noexcept nogil:
    """For narrow lanes, whose steps are too short to hide a loop over taps."""
    if row.taps == 3 and not IS_SCALAR:
        fold_taps(how, row, 3, stored, lane, result, symmetric, start, join, finish)
    elif row.taps == 5 and not IS_SCALAR:
        fold_taps(how, row, 5, stored, lane, result, symmetric, start, join, finish)
    else:
        fold_taps(how, row, 0, stored, lane, result, symmetric, start, join, finish)


cdef inline void slide(const Pass *how, const PassRow *row, Lane stored, Lane lane) noexcept nogil:
    """Add the first tap to a line of running sums and subtract the second. The tail adds zeros to the margin."""
    cdef const char *entering = tap_of(row, 0)
    cdef const char *leaving = tap_of(row, 1)
    cdef const char *ahead = row.ahead
    cdef char *sums = row.target
    cdef Py_ssize_t lanes = v.lanes(lane), count = how.count, size = v.size_of(stored), at = 0
    while at + lanes <= count:
        v.prefetch(ahead + at * size)
        slide_vector(stored, lane, sums + at * v.size_of(lane), entering + at * size, leaving + at * size, lanes)
        at += lanes
    if at < count:
        slide_vector(stored, lane, sums + at * v.size_of(lane), entering + at * size, leaving + at * size, count - at)


cdef inline void slide_vector(Lane stored, Lane lane, char *sums, const char *entering, const char *leaving,
                              Py_ssize_t count) noexcept nogil:
    cdef Vec change = v.sub(lane, v.load_as(lane, stored, entering, count), v.load_as(lane, stored, leaving, count))
    v.store(sums, v.add(lane, v.load(sums), change))


cdef api void slide_u8_u16(const Pass *how, const PassRow *row) noexcept nogil:
    slide(how, row, U8, U16)


cdef api void slide_u8_u32(const Pass *how, const PassRow *row) noexcept nogil:
    slide(how, row, U8, U32)


cdef api void slide_u16_u32(const Pass *how, const PassRow *row) noexcept nogil:
    slide(how, row, U16, U32)


cdef inline void extreme_of_bytes(const Pass *how, const PassRow *row, Join join) noexcept nogil:
    """Large windows are made of passes with these numbers of taps."""
    if row.taps == 2 and not IS_SCALAR:
        fold_taps(how, row, 2, U8, U8, U8, False, p.first_tap, join, p.as_it_is)
    elif row.taps == 3 and not IS_SCALAR:
        fold_taps(how, row, 3, U8, U8, U8, False, p.first_tap, join, p.as_it_is)
    elif row.taps == 5 and not IS_SCALAR:
        fold_taps(how, row, 5, U8, U8, U8, False, p.first_tap, join, p.as_it_is)
    elif row.taps == 7 and not IS_SCALAR:
        fold_taps(how, row, 7, U8, U8, U8, False, p.first_tap, join, p.as_it_is)
    else:
        fold_taps(how, row, 0, U8, U8, U8, False, p.first_tap, join, p.as_it_is)


cdef api void min_u8_u8(const Pass *how, const PassRow *row) noexcept nogil:
    extreme_of_bytes(how, row, p.least)


cdef api void max_u8_u8(const Pass *how, const PassRow *row) noexcept nogil:
    extreme_of_bytes(how, row, p.greatest)


cdef api void min_u16_u16(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U16, U16, U16, False, p.first_tap, p.least, p.as_it_is)


cdef api void max_u16_u16(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U16, U16, U16, False, p.first_tap, p.greatest, p.as_it_is)


cdef api void min_f32_f32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, F32, F32, F32, False, p.first_tap, p.least, p.as_it_is)


cdef api void max_f32_f32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, F32, F32, F32, False, p.first_tap, p.greatest, p.as_it_is)


cdef api void sum_u16_u16(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U16, U16, U16, False, p.first_tap, p.plus, p.as_it_is)


cdef api void sum_u32_u32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U32, U32, U32, False, p.first_tap, p.plus, p.as_it_is)


cdef api void sum_f32_f32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, F32, F32, F32, False, p.first_tap, p.plus, p.as_it_is)


cdef api void mean_u16_u8(const Pass *how, const PassRow *row) noexcept nogil:
    fold_unrolled(how, row, U16, U16, U8, False, p.first_tap, p.plus, p.divided)


cdef api void mean_u32_u8(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U32, U32, U8, False, p.first_tap, p.plus, p.divided)


cdef api void mean_u32_u16(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U32, U32, U16, False, p.first_tap, p.plus, p.divided)


cdef api void mean_f32_f32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, F32, F32, F32, False, p.first_tap, p.plus, p.divided)


cdef api void even_u8_u16(const Pass *how, const PassRow *row) noexcept nogil:
    fold_unrolled(how, row, U8, U16, U16, True, p.product, p.even, p.as_it_is)


cdef api void even_u8_u32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U8, U32, U32, True, p.product, p.even, p.as_it_is)


cdef api void even_u8_f32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U8, F32, F32, True, p.product, p.even, p.as_it_is)


cdef api void even_u16_u8(const Pass *how, const PassRow *row) noexcept nogil:
    fold_unrolled(how, row, U16, U16, U8, True, p.product, p.even, p.shifted)


cdef api void even_u16_u16(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U16, U16, U16, True, p.product, p.even, p.as_it_is)


cdef api void even_u16_u32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_unrolled(how, row, U16, U32, U32, True, p.product, p.even, p.as_it_is)


cdef api void even_u16_f32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U16, F32, F32, True, p.product, p.even, p.as_it_is)


cdef api void wide_even_u16_u8(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U16, U32, U8, True, p.product, p.even, p.shifted)


cdef api void even_u32_u8(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U32, U32, U8, True, p.product, p.even, p.shifted)


cdef api void even_u32_u16(const Pass *how, const PassRow *row) noexcept nogil:
    fold_unrolled(how, row, U32, U32, U16, True, p.product, p.even, p.shifted)


cdef api void even_u32_u32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U32, U32, U32, True, p.product, p.even, p.as_it_is)


cdef api void even_f32_u8(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, F32, F32, U8, True, p.product, p.even, p.rounded)


cdef api void even_f32_u16(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, F32, F32, U16, True, p.product, p.even, p.rounded)


cdef api void even_f32_f32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, F32, F32, F32, True, p.product, p.fused_even, p.as_it_is)


cdef api void odd_u8_u16(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U8, U16, U16, True, p.nothing, p.odd, p.as_it_is)


cdef api void odd_u8_u32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U8, U32, U32, True, p.nothing, p.odd, p.as_it_is)


cdef api void odd_u16_u16(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U16, U16, U16, True, p.nothing, p.odd, p.as_it_is)


cdef api void odd_u16_u32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U16, U32, U32, True, p.nothing, p.odd, p.as_it_is)


cdef api void odd_u32_u32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U32, U32, U32, True, p.nothing, p.odd, p.as_it_is)


cdef api void odd_f32_f32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, F32, F32, F32, True, p.nothing, p.odd, p.as_it_is)


cdef api void fractions_u8_u16(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U8, U16, U16, True, p.byte_fraction, p.byte_fractions, p.as_it_is)


cdef api void fractions_u16_u8(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, U16, U16, U8, True, p.fraction, p.fractions, p.shifted)


cdef api void pair_u8_u32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 2, U8, U32, U32, False, p.first_tap, p.paired, p.as_it_is)


cdef api void weigh_u32_u8(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, S32, S32, U8, False, p.pair_product, p.pair_weighted, p.divided_from_zero)


cdef api void weigh_u32_s16(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, S32, S32, S16, False, p.pair_product, p.pair_weighted, p.divided_with_sign)


cdef api void weigh_f32_u8(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, F32, F32, U8, False, p.product, p.weighted, p.rounded)


cdef api void weigh_f32_u16(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, F32, F32, U16, False, p.product, p.weighted, p.rounded)


cdef api void weigh_f32_s16(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, F32, F32, S16, False, p.product, p.weighted, p.rounded)


cdef api void weigh_f32_f32(const Pass *how, const PassRow *row) noexcept nogil:
    fold_taps(how, row, 0, F32, F32, F32, False, p.product, p.fused, p.as_it_is)
