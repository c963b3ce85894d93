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
    PART_VECTORS = 128  # A line is summed in parts, so that narrow vectors lose no more accuracy than wide ones.
    ROWS_TOGETHER = 16
    AHEAD_BYTES = 1024


cdef struct FoldRows:
    const char *source
    Py_ssize_t count
    Py_ssize_t stride  # In bytes.
    Py_ssize_t size  # Of one row, in bytes.
    char *values  # One per row when folding along, one per column when folding across.
    char *positions  # Likewise, in lanes of the values' size, or of four bytes if that is more.
    Py_ssize_t first_position
    int64_t identity
    int64_t flip
    bint is_fresh  # When folding across: the values are yet to be set.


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


cdef inline void fold_along(const FoldRows *rows, Operation operation, Lane lane, Lane stored) noexcept nogil:
    """Sums and products. Each row is at least a vector long."""
    cdef FoldRows r = rows[0]
    cdef Vec unused = v.zero(), identity = v.splat(lane, r.identity), total, part
    cdef Py_ssize_t step = v.lanes(lane) * v.size_of(stored), row, at, stop
    cdef Vec overlap = v.first_lanes(lane, (step - r.size % step) // v.size_of(stored))
    for row in range(r.count):
        total, at = identity, 0
        while at + 4 * step <= r.size:
            part, stop = identity, min(at + PART_VECTORS * step, r.size)
            while at + 4 * step <= stop:
                part = joined(operation, lane, part, four_terms(operation, lane, stored, r.source + at, step, unused))
                at += 4 * step
            total = joined(operation, lane, total, part)
        while at + step <= r.size:
            total = joined(operation, lane, total, term(operation, lane, stored, r.source + at, unused))
            at += step
        part = v.select(lane, overlap, identity, term(operation, lane, stored, r.source + r.size - step, unused))
        total = joined(operation, lane, total, part)
        total = v.fold(lane, total, v.mul) if operation == PRODUCT else v.fold(lane, total, v.add)
        v.store_first(r.values + row * v.size_of(lane), total, v.size_of(lane))
        r.source += r.stride


cdef struct Moments:
    Vec sums, squares


cdef inline Moments with_floats(Moments m, const char *source, Py_ssize_t count) noexcept nogil:
    cdef Vec a = v.load_as(v.F64, v.F32, source, count)
    m.sums, m.squares = v.add(v.F64, m.sums, a), v.fma(v.F64, a, a, m.squares)
    return m


cdef inline double total_of(Vec a, Vec b, Vec c, Vec d) noexcept nogil:
    return v.first_f64(v.fold(v.F64, v.add(v.F64, v.add(v.F64, a, b), v.add(v.F64, c, d)), v.add))


cdef inline void moments_along(const FoldRows *rows, double *squares) noexcept nogil:
    """The sums of float32 rows and of their squares together, in float64, since widening costs more than either."""
    cdef FoldRows r = rows[0]
    cdef Py_ssize_t lanes = v.lanes(v.F64), step = 4 * lanes, row, at
    cdef Moments a, b, c, d
    for row in range(r.count):
        a.sums, a.squares, at = v.zero(), v.zero(), 0
        b = c = d = a
        while at + 4 * step <= r.size:
            a, b = with_floats(a, r.source + at, lanes), with_floats(b, r.source + at + step, lanes)
            c, d = with_floats(c, r.source + at + 2 * step, lanes), with_floats(d, r.source + at + 3 * step, lanes)
            at += 4 * step
        while at < r.size:
            a, at = with_floats(a, r.source + at, min(lanes, (r.size - at) // 4)), at + step
        (<double *>r.values)[row] = total_of(a.sums, b.sums, c.sums, d.sums)
        squares[row] = total_of(a.squares, b.squares, c.squares, d.squares)
        r.source += r.stride


cdef inline Vec byte_terms(Operation operation, Vec a, Vec flip) noexcept nogil:
    cdef Vec low = v.bit_and(a, v.splat(v.U16, 255)), high = v.shift_right(v.U16, a, 8)
    if operation == SUM:
        return v.sum_octets(v.bit_xor(a, flip))
    return v.add(v.S32, v.dot_pairs(low, low), v.dot_pairs(high, high))


cdef inline void sum_bytes_along(const FoldRows *rows, Operation operation, Lane stored) noexcept nogil:
    """Into S32, a whole vector at a time. Signed bytes, which are never squared, are summed 128 too high at first."""
    cdef FoldRows r = rows[0]
    cdef Py_ssize_t body = (r.size - 1) // VEC_BYTES * VEC_BYTES, bias = 128 if stored == v.S8 else 0, row, at
    cdef Vec flip = v.splat(v.U8, bias), total
    for row in range(r.count):
        total, at = v.zero(), 0
        while at < body:
            total, at = v.add(v.S32, total, byte_terms(operation, v.load(r.source + at), flip)), at + VEC_BYTES
        total = v.add(v.S32, total, byte_terms(operation, v.load_first(r.source + at, r.size - at), flip))
        (<int32_t *>r.values)[row] = v.first_s32(v.fold(v.S32, total, v.add)) - <int32_t>(bias * (body + VEC_BYTES))
        r.source += r.stride


cdef inline Moments with_bytes(Moments m, Vec codes) noexcept nogil:
    m.sums = v.add(v.S32, m.sums, byte_terms(SUM, codes, v.zero()))
    m.squares = v.add(v.S32, m.squares, byte_terms(SUM_OF_SQUARES, codes, v.zero()))
    return m


cdef inline void byte_moments_along(const FoldRows *rows, int32_t *squares) noexcept nogil:
    """As `moments_along`, for unsigned bytes and into S32. A short first load aligns the others."""
    cdef FoldRows r = rows[0]
    cdef Py_ssize_t row, at
    cdef Moments m
    for row in range(r.count):
        m.sums, m.squares, at = v.zero(), v.zero(), min(<Py_ssize_t>(-<size_t>r.source % VEC_BYTES), r.size)
        m = with_bytes(m, v.load_first(r.source, at))
        while at + VEC_BYTES <= r.size:
            m, at = with_bytes(m, v.load(r.source + at)), at + VEC_BYTES
        m = with_bytes(m, v.load_first(r.source + at, r.size - at))
        (<int32_t *>r.values)[row] = v.first_s32(v.fold(v.S32, m.sums, v.add))
        squares[row] = v.first_s32(v.fold(v.S32, m.squares, v.add))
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


cdef inline void fold_across(const FoldRows *rows, Operation operation, Lane lane, Lane stored) noexcept nogil:
    """Join the rows to `values`, four at a time. The order of the arithmetic is the same on every tier."""
    cdef FoldRows r = rows[0]
    cdef Py_ssize_t step = v.lanes(lane) * v.size_of(stored), body = r.size - r.size % step, at, taken, row
    cdef Vec flip = v.splat(lane, r.flip), in_tail = v.first_lanes(lane, (r.size - body) // v.size_of(stored)), new
    cdef Vec identity = v.splat(lane, r.identity), old
    cdef Vec tails[4]
    cdef char *values
    while r.count > 0:
        taken, at, values = 4 if r.count >= 4 else 1, 0, r.values
        while at < body:
            old = identity if r.is_fresh else v.load(values)
            v.store(values, with_rows(operation, lane, stored, old, r.source + at, taken, r.stride, flip))
            at, values = at + step, values + VEC_BYTES
        if at < r.size:
            for row in range(taken):
                tails[row] = v.load_first(r.source + row * r.stride + at, r.size - at)
            old = identity if r.is_fresh else v.load(values)
            new = with_rows(operation, lane, stored, old, <const char *>tails, taken, VEC_BYTES, flip)
            v.store(values, v.select(lane, in_tail, new, old))
        r.source, r.count, r.is_fresh = r.source + taken * r.stride, r.count - taken, False


cdef inline Vec larger_of_pair(Lane lane, const char *first, const char *second, Vec flip, Vec *nans) noexcept nogil:
    cdef Vec a = v.bit_xor(v.load(first), flip), b = v.bit_xor(v.load(second), flip)
    if v.is_float(lane):
        nans[0] = v.bit_or(nans[0], v.either_nan(lane, a, b))
    return v.max(lane, a, b)


cdef inline Vec largest_of_four(Lane lane, const char *source, Vec flip, Vec *nans) noexcept nogil:
    cdef Vec a = larger_of_pair(lane, source, source + VEC_BYTES, flip, nans)
    return v.max(lane, a, larger_of_pair(lane, source + 2 * VEC_BYTES, source + 3 * VEC_BYTES, flip, nans))


cdef inline Lane counting(Lane lane) noexcept nogil:
    return v.as_unsigned(lane) if v.size_of(lane) < 4 else v.U32


cdef inline Py_ssize_t least_number(Lane lane, Vec numbers, Vec is_eligible) noexcept nogil:
    return v.first_s32(v.fold(counting(lane), v.bit_or(numbers, v.bit_not(is_eligible)), v.min)) & 255


cdef inline Vec peaks_of(
    Lane lane, const char *source, Py_ssize_t size, Vec flip, Vec *groups, Vec *nans
) noexcept nogil:
    """Each lane's flipped extreme, and the first group in which it has it. The last group overlaps the one before."""
    cdef Vec peaks = v.bit_xor(v.load(source), flip), group = v.zero(), a
    cdef const char *last = source + size - (GROUP_BYTES if size >= GROUP_BYTES else VEC_BYTES)
    if size < GROUP_BYTES:
        while source < last + VEC_BYTES:
            peaks = v.max(lane, peaks, larger_of_pair(lane, source, last, flip, nans))
            source, last = source + VEC_BYTES, last - VEC_BYTES
        return peaks
    while True:
        a = largest_of_four(lane, source, flip, nans)
        a = v.max(lane, a, largest_of_four(lane, source + 4 * VEC_BYTES, flip, nans))
        groups[0], peaks = v.select(lane, v.less(lane, peaks, a), group, groups[0]), v.max(lane, peaks, a)
        if source == last:
            return peaks
        source, group = min(source + GROUP_BYTES, last), v.add(counting(lane), group, v.splat(counting(lane), 1))


cdef inline Py_ssize_t vector_with(
    Lane lane, const char *row, Py_ssize_t size, Py_ssize_t at, Vec wanted
) noexcept nogil:
    """The offset of the first vector that holds a value, in the group at `at`. No branch depends on the data."""
    cdef Py_ssize_t last = size - VEC_BYTES, start = at
    cdef Vec is_found = v.zero(), misses = v.zero()
    while at < min(start + GROUP_BYTES, size):
        is_found = v.bit_or(is_found, v.equal(lane, v.load(row + min(at, last)), wanted))
        misses, at = v.sub(counting(lane), misses, v.bit_not(is_found)), at + VEC_BYTES
    return min(start + least_number(lane, misses, is_found) * VEC_BYTES, last)


cdef inline Py_ssize_t vector_with_nan(Lane lane, const char *row, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at = 0
    while at < size - VEC_BYTES and not v.any(v.either_nan(lane, v.load(row + at), v.load(row + at))):
        at += VEC_BYTES
    return min(at, size - VEC_BYTES)


cdef inline void locate_extremes(Lane lane, FoldRows r, const Vec *peaks, const Vec *groups) noexcept nogil:
    """From the group to the vector to the lane, each in a loop of its own, in which the rows' latencies overlap."""
    cdef Py_ssize_t[ROWS_TOGETHER] offsets
    cdef Py_ssize_t size = v.size_of(lane), row
    cdef Vec best, hits, a
    for row in range(r.count):
        offsets[row] = 0
        if r.size > GROUP_BYTES:
            hits = v.equal(lane, v.bit_xor(peaks[row], v.splat(lane, r.flip)), v.broadcast(lane, r.values + row * size))
            offsets[row] = min(least_number(lane, groups[row], hits) * GROUP_BYTES, r.size - GROUP_BYTES)
    for row in range(r.count):
        best = v.broadcast(lane, r.values + row * size)
        if v.is_float(lane) and v.any(v.either_nan(lane, best, best)):
            offsets[row] = vector_with_nan(lane, r.source + row * r.stride, r.size)
        else:
            offsets[row] = vector_with(lane, r.source + row * r.stride, r.size, offsets[row], best)
    for row in range(r.count):
        a = v.load(r.source + row * r.stride + offsets[row])
        hits = v.equal(lane, a, v.broadcast(lane, r.values + row * size))
        hits = v.bit_or(hits, v.either_nan(lane, a, a)) if v.is_float(lane) else hits
        # Another thread may have overwritten the extreme by now.
        (<int32_t *>(r.positions + row * max(4, size)))[0] = <int32_t>(
            offsets[row] // size + (v.first_set(lane, hits) if v.any(hits) else 0))


cdef inline void find_along(const FoldRows *rows, Lane lane, bint locates) noexcept nogil:
    """The first extreme or NaN of each row, which is from one vector to 256 groups long."""
    cdef FoldRows r = rows[0]
    cdef Vec[ROWS_TOGETHER] peaks, groups
    cdef Vec best, group, nans
    cdef Py_ssize_t size = v.size_of(lane), left = r.count, row
    while left > 0:
        r.count = min(left, <Py_ssize_t>ROWS_TOGETHER)
        for row in range(r.count):
            group = nans = v.zero()
            best = peaks_of(lane, r.source + row * r.stride, r.size, v.splat(lane, r.flip), &group, &nans)
            peaks[row], groups[row] = best, group
            best = v.bit_xor(v.fold(lane, best, v.max), v.splat(lane, r.flip))
            best = v.splat(lane, -1) if v.is_float(lane) and v.any(nans) else best
            v.store_first(r.values + row * size, best, v.BLOCK_BYTES)
        if locates:
            locate_extremes(lane, r, peaks, groups)
        r.source, r.values, left = r.source + r.count * r.stride, r.values + r.count * size, left - r.count
        r.positions += r.count * max(4, size)


cdef inline bint stays_within(Lane lane, const char *row, Py_ssize_t size, Vec flip, Vec *bounds) noexcept nogil:
    """Whether a row of whole groups has no NaN and nothing beyond two flipped bounds. If it has, they take it in."""
    cdef Vec low = bounds[0], high = bounds[1], nans = v.zero(), a, b, c, d
    cdef const char *end = row + size
    while row < end:
        v.prefetch(row + AHEAD_BYTES)
        v.prefetch(row + AHEAD_BYTES + 2 * VEC_BYTES)
        a, b = v.bit_xor(v.load(row), flip), v.bit_xor(v.load(row + VEC_BYTES), flip)
        c, d = v.bit_xor(v.load(row + 2 * VEC_BYTES), flip), v.bit_xor(v.load(row + 3 * VEC_BYTES), flip)
        low = v.min(lane, low, v.min(lane, v.min(lane, a, b), v.min(lane, c, d)))
        high = v.max(lane, high, v.max(lane, v.max(lane, a, b), v.max(lane, c, d)))
        if v.is_float(lane):
            nans = v.bit_or(nans, v.bit_or(v.either_nan(lane, a, b), v.either_nan(lane, c, d)))
        row += 4 * VEC_BYTES
    if not v.any(v.bit_or(nans, v.bit_or(v.less(lane, low, bounds[0]), v.less(lane, bounds[1], high)))):
        return True
    bounds[0], bounds[1] = v.fold(lane, low, v.min), v.fold(lane, high, v.max)
    return False


cdef inline void find_across(const FoldRows *rows, Lane lane) noexcept nogil:
    """Update each column's first extreme or NaN, and its position."""
    cdef FoldRows r = rows[0]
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
