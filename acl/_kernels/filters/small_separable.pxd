"""Filters of size 3 and 5 that combine a window's rows first: extremes, float blurs and gradients.

Each vector of the rows is combined downwards once, and its neighbours across come from the vectors before and after it,
in registers.
"""

from libc.stdint cimport uint32_t

cimport acl._kernels.filters.row_pass as p
from acl._kernels cimport simd as v
from acl._kernels.filters.frame cimport CONSTANT
from acl._kernels.filters.square_rows cimport Square, SquareRows, end_shuffle
from acl._kernels.filters.square_taps cimport Five
from acl._kernels.images.image_rows cimport WRITE_AHEAD
from acl._kernels.scheduler.plan cimport Address
from acl._kernels.simd cimport BLOCK_BYTES, F32, IS_SCALAR, U8, U16, U32, Lane, Vec
from acl._kernels.simd.neighbours cimport (
    ByteShift, blocks_after, blocks_before, end_block_beyond, shift_by, shifted_bytes
)

ctypedef enum Combination:
    LEAST, GREATEST, CROSS_LEAST, CROSS_GREATEST, BLUR, GRADIENTS


# What the rows are combined into. The second line is the next row's extreme, a cross's bar, or the slope downwards.
cdef struct CombinedRows:
    Vec first, second


cdef struct SymmetricWeights:
    Vec centre, near, far


cdef struct SquareMethod:
    Combination combination
    Lane stored, lane
    int size
    bint is_mean, has_thick_bar
    SymmetricWeights down, across
    ByteShift far_left, left, right, far_right


cdef inline bint is_square_extreme(const SquareMethod *r) noexcept nogil:
    return r.combination == LEAST or r.combination == GREATEST


cdef inline bint is_cross(const SquareMethod *r) noexcept nogil:
    return r.combination == CROSS_LEAST or r.combination == CROSS_GREATEST


cdef inline Vec nan_among(const SquareMethod *r, Five x) noexcept nogil:
    """In the taps after the first. A mask, which is itself a NaN."""
    if r.lane != F32:
        return v.zero()
    cdef Vec near = v.either_nan(F32, x.c, x.d)
    return near if r.size == 3 else v.bit_or(near, v.either_nan(F32, x.b, x.e))


cdef inline Vec joined(const SquareMethod *r, Vec a, Vec b) noexcept nogil:
    cdef bint is_least = r.combination == LEAST or r.combination == CROSS_LEAST
    return v.min(r.lane, a, b) if is_least else v.max(r.lane, a, b)


cdef inline Vec extreme(const SquareMethod *r, Five x, Vec first) noexcept nogil:
    """With `first` in place of the first tap, so that the windows of two rows share the rest."""
    cdef Vec rest = joined(r, x.c, x.d)
    if r.size == 5:
        rest = joined(r, rest, joined(r, x.b, x.e))
    return v.bit_or(joined(r, rest, first), nan_among(r, x))


cdef inline Vec weighted(Lane lane, int size, Five x, SymmetricWeights w) noexcept nogil:
    cdef p.Join join = p.fused_even if lane == F32 else p.even
    cdef Vec total = join(lane, v.mul(lane, x.c, w.centre), x.d, x.b, w.near)
    return total if size == 3 else join(lane, total, x.e, x.a, w.far)


cdef inline Vec slope(Lane lane, int size, Five x) noexcept nogil:
    cdef Vec near = v.sub(lane, x.d, x.b)
    return near if size == 3 else v.add(lane, v.add(lane, near, near), v.sub(lane, x.e, x.a))


cdef inline CombinedRows column_of(const SquareMethod *r, Five x, Vec below) noexcept nogil:
    cdef CombinedRows lines
    if is_square_extreme(r):
        lines.first, lines.second = extreme(r, x, x.a), extreme(r, x, below)
    elif is_cross(r):
        lines.first = extreme(r, x, x.a)
        lines.second = joined(r, joined(r, x.c, x.d), x.b) if r.has_thick_bar else x.c
    else:
        lines.first, lines.second = weighted(r.lane, r.size, x, r.down), slope(r.lane, r.size, x)
    return lines


cdef inline Vec loaded(const SquareMethod *r, const char *row, Py_ssize_t at) noexcept nogil:
    return v.load_as(r.lane, r.stored, row + at * v.size_of(r.stored), v.lanes(r.lane))


cdef inline CombinedRows column_at(const SquareMethod *r, const SquareRows *rows, Py_ssize_t at) noexcept nogil:
    cdef Five x
    x.b, x.c, x.d = loaded(r, rows.source[1], at), loaded(r, rows.source[2], at), loaded(r, rows.source[3], at)
    x.a = loaded(r, rows.source[0], at) if r.size == 5 else x.b
    x.e = loaded(r, rows.source[4], at) if r.size == 5 else x.d
    return column_of(r, x, loaded(r, rows.source[3 + r.size // 2], at) if is_square_extreme(r) else x.e)


cdef inline CombinedRows lines_beyond(CombinedRows lines, Vec shuffle, bint is_left) noexcept nogil:
    lines.first = end_block_beyond(lines.first, shuffle, is_left)
    lines.second = end_block_beyond(lines.second, shuffle, is_left)
    return lines


cdef inline CombinedRows beyond(
    const SquareMethod *r, const Square *square, CombinedRows end, bint is_left
) noexcept nogil:
    """What lies before the row's first vector, or after its last."""
    cdef uint32_t bits = square.frame.border_bits >> (32 - 8 * v.size_of(r.stored))
    cdef Five x
    if square.frame.border != CONSTANT:
        return lines_beyond(end, end_shuffle(square, is_left), is_left)
    x.a = x.b = x.c = x.d = x.e = v.splat(v.as_unsigned(r.lane), bits)
    return column_of(r, x, x.c)


cdef inline Five taps_across(const SquareMethod *r, Vec previous, Vec here, Vec following) noexcept nogil:
    cdef Vec before = blocks_before(previous, here), after = blocks_after(here, following)
    cdef Five x
    x.b, x.c, x.d = shifted_bytes(before, here, r.left), here, shifted_bytes(here, after, r.right)
    x.a = shifted_bytes(before, here, r.far_left) if r.size == 5 else x.b
    x.e = shifted_bytes(here, after, r.far_right) if r.size == 5 else x.d
    return x


cdef inline void finish(
    const SquareMethod *r, const SquareRows *rows, Py_ssize_t at, CombinedRows previous, CombinedRows here,
    CombinedRows following
) noexcept nogil:
    cdef Lane lane = r.lane
    cdef Five first = taps_across(r, previous.first, here.first, following.first)
    cdef Five second = taps_across(r, previous.second, here.second, following.second)
    cdef Vec result
    v.prefetch(rows.source[2 + r.size // 2] + at * v.size_of(r.stored) + WRITE_AHEAD)
    if r.combination == GRADIENTS:
        store(rows.target[0] + at * v.size_of(lane), slope(lane, r.size, first))
        store(rows.target[1] + at * v.size_of(lane), weighted(lane, r.size, second, r.across))
        return
    if is_square_extreme(r):
        v.prefetch(rows.source[3 + r.size // 2] + at * v.size_of(lane) + WRITE_AHEAD)
        store(rows.target[0] + at * v.size_of(lane), extreme(r, first, first.a))
        store(rows.target[1] + at * v.size_of(lane), extreme(r, second, second.a))
        return
    if is_cross(r):
        store(rows.target[0] + at * v.size_of(lane), joined(r, here.first, extreme(r, second, second.a)))
        return
    result = weighted(lane, r.size, first, r.across)
    if r.is_mean:
        result = v.div(F32, result, v.splat_f32(r.size * r.size))
    store(rows.target[0] + at * v.size_of(lane), result)


cdef inline void store(char *target, Vec result) noexcept nogil:
    v.prefetch(target + WRITE_AHEAD)
    v.store(target, result)


cdef inline SymmetricWeights weights_of(Address address) noexcept nogil:
    cdef const uint32_t *table = <const uint32_t *>address
    cdef SymmetricWeights w
    w.centre, w.near, w.far = v.broadcast(U32, table), v.broadcast(U32, table + 1), v.broadcast(U32, table + 2)
    return w


cdef inline void filter_row(
    const Square *square, SquareRows rows, Combination how, Lane stored, int size, Py_ssize_t pixel_bytes
) noexcept nogil:
    cdef SquareMethod r
    r.combination, r.stored, r.size, r.is_mean = how, stored, size, square.is_mean
    r.has_thick_bar = size == 5 and square.bar == 3
    r.lane = U16 if stored == U8 and how == GRADIENTS else stored
    r.down, r.across = weights_of(square.down), weights_of(square.across)
    cdef Py_ssize_t lanes = v.lanes(r.lane), at = 0
    cdef Py_ssize_t last = square.frame.width * pixel_bytes // v.size_of(stored) - lanes
    cdef Py_ssize_t pixel = pixel_bytes * (v.size_of(r.lane) // v.size_of(stored))
    r.far_left, r.left = shift_by(BLOCK_BYTES - 2 * pixel), shift_by(BLOCK_BYTES - pixel)
    r.right, r.far_right = shift_by(pixel), shift_by(2 * pixel)
    cdef CombinedRows here = column_at(&r, &rows, 0), previous = beyond(&r, square, here, True), following
    while at != last:
        if at + lanes > last:  # Step back, so that the last vector ends with the row.
            at = last - lanes
            previous = column_at(&r, &rows, at - BLOCK_BYTES // v.size_of(r.lane))
            previous = lines_beyond(previous, v.bit_and(v.indices(U8), v.splat(U8, 15)), True)
            here = column_at(&r, &rows, at)
        while at + lanes <= last:
            following = column_at(&r, &rows, at + lanes)
            finish(&r, &rows, at, previous, here, following)
            at, previous, here = at + lanes, here, following
    finish(&r, &rows, at, previous, here, beyond(&r, square, here, False))


cdef inline void filter_either(
    const Square *square, const SquareRows *rows, Combination how, Lane stored
) noexcept nogil:
    """Gray bytes have loops of their own, since a constant shift is one instruction."""
    cdef bint is_gray = stored == U8 and square.frame.pixel_bytes == 1
    if IS_SCALAR:
        return
    if is_gray and square.frame.radius_x == 1:
        filter_row(square, rows[0], how, stored, 3, 1)
    elif is_gray:
        filter_row(square, rows[0], how, stored, 5, 1)
    elif square.frame.radius_x == 1:
        filter_row(square, rows[0], how, stored, 3, square.frame.pixel_bytes)
    else:
        filter_row(square, rows[0], how, stored, 5, square.frame.pixel_bytes)
