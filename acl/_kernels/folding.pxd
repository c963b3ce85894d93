"""The inner loops of a reduction: along contiguous lines, or across rows into a row of accumulators.

There is one extreme, the signed maximum. Flipping bits on the way in and out makes it the minimum, or unsigned.
Sums can widen their `stored` lanes as they load them.
"""

from libc.stdint cimport int32_t, int64_t

from acl._kernels cimport simd as v
from acl._kernels.simd cimport VEC_BYTES, Lane, Vec

cdef enum Operation:
    SUM, SUM_OF_SQUARES, PRODUCT, EXTREME, POSITION

cdef enum:
    GROUP_BYTES = 8 * VEC_BYTES


cdef struct Rows:
    const char *source
    Py_ssize_t count
    Py_ssize_t stride  # In bytes.
    Py_ssize_t size  # Of one row, in bytes.
    char *values  # One per row when folding along, one per column when folding across.
    char *positions  # Likewise, in lanes of the values' size, or of four bytes if that is more.
    Py_ssize_t first_position
    int64_t identity
    int64_t flip


cdef inline Vec term(Operation operation, Lane lane, Lane stored, const char *source, Vec flip) noexcept nogil:
    cdef Vec a = v.load_as(lane, stored, source, v.lanes(lane))
    if operation == SUM_OF_SQUARES:
        return v.dot_pairs(a, a) if stored == v.U8 else v.mul(lane, a, a)
    return flipped(operation, a, flip)


cdef inline Vec flipped(Operation operation, Vec a, Vec flip) noexcept nogil:
    return v.bit_xor(a, flip) if operation == EXTREME else a


cdef inline Vec joined(Operation operation, Lane lane, Vec a, Vec b) noexcept nogil:
    if operation == EXTREME:
        return v.maximum(lane, a, b)
    return v.mul(lane, a, b) if operation == PRODUCT else v.add(lane, a, b)


cdef inline Vec four_terms(
    Operation operation, Lane lane, Lane stored, const char *source, Py_ssize_t stride, Vec flip
) noexcept nogil:
    cdef Vec a = term(operation, lane, stored, source, flip)
    cdef Vec b = term(operation, lane, stored, source + stride, flip)
    cdef Vec c = term(operation, lane, stored, source + 2 * stride, flip)
    cdef Vec d = term(operation, lane, stored, source + 3 * stride, flip)
    return joined(operation, lane, joined(operation, lane, a, b), joined(operation, lane, c, d))


cdef inline void fold_along(const Rows *rows, Operation operation, Lane lane, Lane stored) noexcept nogil:
    """Each row is at least a vector long."""
    cdef Rows r = rows[0]
    cdef Vec flip = v.splat(lane, r.flip), identity = flipped(operation, v.splat(lane, r.identity), flip), total
    cdef Py_ssize_t step = v.lanes(lane) * v.size_of(stored), row, at
    cdef Vec overlap = v.first_lanes(lane, (step - r.size % step) // v.size_of(stored))
    for row in range(r.count):
        total, at = v.select(lane, overlap, identity, term(operation, lane, stored, r.source + r.size - step, flip)), 0
        while at + 4 * step <= r.size:
            total = joined(operation, lane, total, four_terms(operation, lane, stored, r.source + at, step, flip))
            at += 4 * step
        while at + step <= r.size:
            total = joined(operation, lane, total, term(operation, lane, stored, r.source + at, flip))
            at += step
        if operation == EXTREME:
            total = v.bit_xor(v.fold(lane, total, v.maximum), flip)
        else:
            total = v.fold(lane, total, v.mul) if operation == PRODUCT else v.fold(lane, total, v.add)
        v.store_first(r.values + row * v.size_of(lane), total, v.size_of(lane))
        r.source += r.stride


cdef inline Vec with_rows(
    Operation operation, Lane lane, Lane stored, Vec old, const char *source, Py_ssize_t taken, Py_ssize_t stride,
    Vec flip
) noexcept nogil:
    cdef Vec terms
    if taken == 4:
        terms = four_terms(operation, lane, stored, source, stride, flip)
    else:
        terms = term(operation, lane, stored, source, flip)
    return flipped(operation, joined(operation, lane, flipped(operation, old, flip), terms), flip)


cdef inline void fold_across(const Rows *rows, Operation operation, Lane lane, Lane stored) noexcept nogil:
    """Join the rows to `values`, four at a time. The order of the arithmetic is the same on every tier."""
    cdef Rows r = rows[0]
    cdef Py_ssize_t step = v.lanes(lane) * v.size_of(stored), body = r.size - r.size % step, at, taken, row
    cdef Vec flip = v.splat(lane, r.flip), in_tail = v.first_lanes(lane, (r.size - body) // v.size_of(stored)), new
    cdef Vec tails[4]
    cdef char *values
    while r.count > 0:
        taken, at, values = 4 if r.count >= 4 else 1, 0, r.values
        while at < body:
            v.store(values, with_rows(operation, lane, stored, v.load(values), r.source + at, taken, r.stride, flip))
            at, values = at + step, values + VEC_BYTES
        if at < r.size:
            for row in range(taken):
                tails[row] = v.load_first(r.source + row * r.stride + at, r.size - at)
            new = with_rows(operation, lane, stored, v.load(values), <const char *>tails, taken, VEC_BYTES, flip)
            v.store(values, v.select(lane, in_tail, new, v.load(values)))
        r.source, r.count = r.source + taken * r.stride, r.count - taken


cdef inline Vec larger_of_pair(Lane lane, const char *source, Vec flip, Vec *nans) noexcept nogil:
    cdef Vec a = v.bit_xor(v.load(source), flip), b = v.bit_xor(v.load(source + VEC_BYTES), flip)
    if v.is_float(lane):
        nans[0] = v.bit_or(nans[0], v.either_nan(lane, a, b))
    return v.max(lane, a, b)


cdef inline Py_ssize_t group_of_extreme(
    Lane lane, const char *source, Py_ssize_t size, Vec flip, Vec *best
) noexcept nogil:
    """The offset of the first group that holds the extreme, or 0 if there is a NaN. There are 256 groups at most."""
    cdef Lane counting = v.as_unsigned(lane)
    cdef Vec group = v.zero(), where = v.zero(), nans = v.zero(), top = v.bit_xor(v.load(source), flip), a, b
    cdef Py_ssize_t at = 0
    while at < size:
        if at + GROUP_BYTES <= size:
            a = v.max(lane, larger_of_pair(lane, source + at, flip, &nans),
                      larger_of_pair(lane, source + at + 2 * VEC_BYTES, flip, &nans))
            b = v.max(lane, larger_of_pair(lane, source + at + 4 * VEC_BYTES, flip, &nans),
                      larger_of_pair(lane, source + at + 6 * VEC_BYTES, flip, &nans))
            a, at = v.max(lane, a, b), at + GROUP_BYTES
        else:
            a = top
            while at < size:
                b = v.bit_xor(v.load(source + min(at, size - VEC_BYTES)), flip)
                nans = v.bit_or(nans, v.either_nan(lane, b, b)) if v.is_float(lane) else nans
                a, at = v.max(lane, a, b), at + VEC_BYTES
        where, top = v.select(lane, v.less(lane, top, a), group, where), v.max(lane, top, a)
        group = v.add(counting, group, v.splat(counting, 1))
    if v.is_float(lane) and v.any(nans):
        best[0] = v.splat(lane, -1)
        return 0
    best[0] = v.fold(lane, top, v.max)
    where = v.fold(counting, v.bit_or(where, v.bit_not(v.equal(lane, top, best[0]))), v.min)
    return (v.first_s32(where) & 255) * GROUP_BYTES


cdef inline void find_along(const Rows *rows, Lane lane) noexcept nogil:
    """The first extreme or NaN of each row, which is from one vector to 32 KB long."""
    cdef Rows r = rows[0]
    cdef Vec flip = v.splat(lane, r.flip), best, a, hits
    cdef Py_ssize_t row, at
    for row in range(r.count):
        at = group_of_extreme(lane, r.source, r.size, flip, &best)
        best = v.bit_xor(best, flip)
        while True:
            at = min(at, r.size - VEC_BYTES)
            a = v.load(r.source + at)
            hits = v.equal(lane, a, best)
            hits = v.bit_or(hits, v.either_nan(lane, a, a)) if v.is_float(lane) else hits
            # Another thread may have overwritten the extreme by now.
            if v.any(hits) or at == r.size - VEC_BYTES:
                break
            at += VEC_BYTES
        v.store_first(r.values + row * v.size_of(lane), best, v.size_of(lane))
        at = at // v.size_of(lane) + (v.first_set(lane, hits) if v.any(hits) else 0)
        (<int32_t *>(r.positions + row * max(4, v.size_of(lane))))[0] = <int32_t>at
        r.source += r.stride


cdef inline void find_across(const Rows *rows, Lane lane) noexcept nogil:
    """Update each column's first extreme or NaN, and its position."""
    cdef Rows r = rows[0]
    cdef Vec flip = v.splat(lane, r.flip), position, a, best, keeps
    cdef Py_ssize_t row, at
    for row in range(r.count):
        position, at = v.splat(lane, r.first_position + row), 0
        while at < r.size:
            a = v.load(r.source + at) if at + VEC_BYTES <= r.size else v.load_first(r.source + at, r.size - at)
            best = v.load(r.values + at)
            keeps = v.less_equal(lane, v.bit_xor(a, flip), v.bit_xor(best, flip))
            keeps = v.bit_or(keeps, v.either_nan(lane, best, best)) if v.is_float(lane) else keeps
            v.store(r.values + at, v.select(lane, keeps, best, a))
            v.store(r.positions + at, v.select(lane, keeps, v.load(r.positions + at), position))
            at += VEC_BYTES
        r.source += r.stride
