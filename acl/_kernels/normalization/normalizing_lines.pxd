"""The phases of normalizing.pxd along contiguous lines of at least a vector, each with statistics of its own.

One loop can measure a group while it writes another, so that the loads and stores overlap with the arithmetic. A line
gets the same bits whether or not its phases share a loop.
"""

from acl._kernels cimport simd as v
from acl._kernels.normalization.normalizing cimport (
    EXACT_EXPONENTIALS, EXPONENTIALS, LESSER_EXPONENTIALS, MOMENTS, NOTHING, PEAK, SCALE, LineConstants, LineGroup,
    Phase, identity, join, joined, line_of, outcome
)
from acl._kernels.simd cimport BLOCK_BYTES, F32, S64, U8, VEC_BLOCKS, VEC_BYTES, Vec

cdef enum:
    MOST_LINES = 64  # In a group.
    PART_BYTES = 256 * VEC_BYTES  # A long line is summed in parts, to stay accurate.


cdef struct Cursor:
    const char *source
    char *target
    const char *gamma
    const char *beta
    LineConstants line
    Vec total
    Vec squares
    Vec earlier_total  # Of the parts before this one.
    Vec earlier_squares
    Vec last  # The last vector overlaps the others, so a phase that may work in place reads it first.


cdef struct Partials:  # The totals of each line, lane by lane.
    Vec[MOST_LINES] totals
    Vec[MOST_LINES] squares


cdef inline Vec outcome_at(Phase phase, const Cursor *c, Py_ssize_t at) noexcept nogil:
    return outcome(phase, v.load(c.source + at), &c.line, c.gamma + at, c.beta + at)


cdef inline void add_term(Phase phase, Cursor *c, Vec term, float unit) noexcept nogil:
    join(phase, term, unit, &c.total, &c.total)
    if phase == MOMENTS:
        c.squares = v.fma(F32, term, term, c.squares)


cdef inline void open_line(Phase phase, const LineGroup *p, Py_ssize_t row, Cursor *c) noexcept nogil:
    if phase == NOTHING:
        return
    c.source, c.target = p.source + row * p.source_stride, p.target + row * p.target_stride
    c.gamma, c.beta, c.total, c.squares = p.gamma, p.beta, identity(phase), v.zero()
    c.earlier_total, c.earlier_squares = c.total, c.squares
    c.line = line_of(phase, p, v.splat_f32(p.lines.centres[row]), v.splat_f32(p.lines.factors[row]),
                     v.splat_f32(p.lines.shifts[row]))
    if phase >= SCALE:
        c.last = outcome_at(phase, c, p.size - VEC_BYTES)


cdef inline void take_one(Phase phase, Cursor *c, Py_ssize_t at, float unit) noexcept nogil:
    if phase == NOTHING:
        return
    cdef Vec a = outcome_at(phase, c, at)
    if phase >= EXPONENTIALS:
        v.store(c.target + at, a)
    add_term(phase, c, a, unit)


cdef inline void take_two(Phase phase, Cursor *c, Py_ssize_t at) noexcept nogil:
    if phase == NOTHING:
        return
    cdef Vec a = outcome_at(phase, c, at), b = outcome_at(phase, c, at + VEC_BYTES)
    if phase >= EXPONENTIALS:
        v.store(c.target + at, a)
        v.store(c.target + at + VEC_BYTES, b)
    c.total = joined(phase, c.total, joined(phase, a, b))
    if phase == MOMENTS:
        c.squares = v.add(F32, c.squares, v.fma(F32, a, a, v.mul(F32, b, b)))


cdef inline void close_part(Phase phase, Cursor *c) noexcept nogil:
    c.earlier_total, c.total = joined(phase, c.earlier_total, c.total), identity(phase)
    c.earlier_squares, c.squares = v.add(F32, c.earlier_squares, c.squares), v.zero()


cdef inline void close_line(
    Phase phase, const LineGroup *p, Py_ssize_t row, Vec overlap, Cursor *c, Partials *sums
) noexcept nogil:
    if NOTHING < phase < SCALE:
        c.last = outcome_at(phase, c, p.size - VEC_BYTES)
        add_term(phase, c, c.last if phase == PEAK else v.and_not(c.last, overlap), p.unit)
    if phase >= EXPONENTIALS:
        v.store(c.target + p.size - VEC_BYTES, c.last)
    if phase == EXACT_EXPONENTIALS:
        p.lines.totals[row] = <float>v.first_s64(v.fold(S64, c.total, v.add)) / p.unit
    elif NOTHING < phase < SCALE:
        sums.totals[row] = joined(phase, c.earlier_total, c.total)
    if phase == MOMENTS:
        sums.squares[row] = v.add(F32, c.earlier_squares, c.squares)


cdef inline Vec neighbours_joined(Phase phase, Vec a, Vec b) noexcept nogil:
    return joined(phase, v.unzip_even(F32, a, b), v.unzip_odd(F32, a, b))


cdef inline void fold_lines(Phase phase, const Vec *partials, Py_ssize_t count, float *totals) noexcept nogil:
    """Four lines share their shuffles."""
    cdef Py_ssize_t row = 0, last = count - 1
    cdef Vec a, b
    while row < count:
        a = neighbours_joined(phase, partials[row], partials[min(row + 1, last)])
        b = neighbours_joined(phase, partials[min(row + 2, last)], partials[min(row + 3, last)])
        a = neighbours_joined(phase, a, b)
        if VEC_BLOCKS > 2:
            a = joined(phase, a, v.swap_blocks(a, 2))
        if VEC_BLOCKS > 1:
            a = joined(phase, a, v.swap_blocks(a, 1))
        v.store_first(totals + row, a, BLOCK_BYTES)
        row += 4


cdef inline void sweep_lines(
    Phase phase, const LineGroup *group, Phase writing, const LineGroup *earlier
) noexcept nogil:
    """The groups have one shape. `writing` may be NOTHING; it reads each vector before `phase` writes it.

    Beside a writing phase, MOMENTS and EXPONENTIALS are taken around zero.
    """
    cdef LineGroup p = group[0], q = earlier[0]
    cdef Py_ssize_t body = (p.size - 1) // VEC_BYTES * VEC_BYTES, row, at, stop
    cdef Vec overlap = v.first_lanes(U8, body + VEC_BYTES - p.size)
    cdef Cursor a, b
    cdef Partials sums
    q.size = p.size
    for row in range(p.rows):
        open_line(writing, &q, row, &b)
        open_line(phase, &p, row, &a)
        if writing != NOTHING and phase in (MOMENTS, EXPONENTIALS):
            a.line.centre = v.zero()  # As a constant, it costs no subtraction.
        at = 0
        while phase != EXACT_EXPONENTIALS and at + VEC_BYTES < body:
            stop = min(at + PART_BYTES, body)
            while at + VEC_BYTES < stop:
                take_two(writing, &b, at)
                take_two(phase, &a, at)
                if phase == LESSER_EXPONENTIALS:  # The next group's peaks are sought in a loop with nothing else to do.
                    v.prefetch(a.source + p.rows * p.size + at)
                    v.prefetch(a.source + p.rows * p.size + at + VEC_BYTES)
                at += 2 * VEC_BYTES
            close_part(phase, &a)
        while at < body:
            take_one(writing, &b, at, p.unit)
            take_one(phase, &a, at, p.unit)
            at += VEC_BYTES
        close_line(writing, &q, row, overlap, &b, NULL)
        close_line(phase, &p, row, overlap, &a, &sums)
    if phase <= EXPONENTIALS:
        fold_lines(phase, sums.totals, p.rows, p.lines.totals)
    if phase == MOMENTS:
        fold_lines(phase, sums.squares, p.rows, p.lines.squares)
