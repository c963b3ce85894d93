"""The phases of softmax and the normalisations, and their loop across a group of float32 rows: each column is a line.

All but the inexact exponentials give the same bits on every tier here. normalizing_lines.pxd goes along the rows.
"""

from libc.math cimport INFINITY, M_LN2, M_LOG2E, M_SQRT1_2
from libc.stdint cimport int64_t

from acl._kernels cimport simd as v
from acl._kernels.simd cimport maths as m
from acl._kernels.simd cimport F32, S32, S64, U8, U32, VEC_BYTES, Vec


cdef extern from "normalization/raised_power.h" nogil:
    const float RAISE
    Vec raised_power(Vec t)  # 2^t times RAISE.

cdef enum Phase:
    NOTHING
    MAGNITUDE  # The total is the greatest |x|.
    PEAK  # The total is the greatest x, or minus the least if the slope is negative.
    DEVIATIONS  # The total is that of x - centre.
    SQUARES  # The total is that of (x - centre)^2.
    MOMENTS  # Both of those at once, into `totals` and `squares`.
    TIES  # The total is the number of x that equal the centre.
    LESSER_EXPONENTIALS  # The total is that of RAISE * exp(slope * (x - centre)) for the other x.
    EXPONENTIALS  # Stores and totals RAISE * exp(slope * (x - centre)).
    EXACT_EXPONENTIALS  # Likewise without RAISE, and totals in fixed point: into `exact_totals` when across.
    SCALE  # Stores x * factor.
    SHIFT  # Stores (x - centre) * factor + shift.
    WEIGH  # Stores (x - centre) * factor * gamma + beta.


cdef struct Statistics:  # A number per line, with a vector's slack.
    float *centres
    float *totals
    float *squares
    int64_t *exact_totals
    float *factors
    float *shifts
    float *scales  # For the norms: a mask of the lines whose squares left the range, and then what rescales each.
    bint are_rescaled


cdef struct LineGroup:
    const char *source
    char *target
    Py_ssize_t rows
    Py_ssize_t size  # Of a row. This and the strides are in bytes.
    Py_ssize_t source_stride
    Py_ssize_t target_stride
    const char *gamma  # One row along, and dense rows across; with a vector's slack.
    const char *beta
    Statistics lines
    float slope
    float binary_slope  # The same for powers of two.
    float unit  # What stands for 1 in the exact totals.


cdef struct LineConstants:
    Vec centre
    Vec factor
    Vec shift
    Vec slope


cdef inline Vec horner_step(Vec total, Vec x, double coefficient) noexcept nogil:
    """A step of Horner's rule, unfused."""
    return v.add(F32, v.mul(F32, total, x), m.number(F32, coefficient))


cdef inline Vec exact_exp(Vec x) noexcept nogil:
    """For x <= 0, by Taylor's series around the nearest power of two."""
    cdef Vec t = v.mul(F32, v.max(F32, v.splat_f32(-88), x), m.number(F32, M_LOG2E)), n = v.round(F32, t)
    cdef Vec r = v.mul(F32, v.sub(F32, t, n), m.number(F32, M_LN2))
    cdef Vec series = horner_step(horner_step(m.number(F32, 1.0 / 720), r, 1.0 / 120), r, 1.0 / 24)
    series = horner_step(series, r, 1.0 / 6)
    series = horner_step(horner_step(horner_step(series, r, 0.5), r, 1), r, 1)
    return v.mul(F32, series, v.shift_left(U32, v.add(F32, n, v.splat_f32(2**23 + 127)), 23))


cdef inline Vec exact_log(Vec x) noexcept nogil:
    """For finite x >= 1 or NaN, by the series of atanh."""
    cdef Vec one = v.splat_f32(1), n = v.shift_right(S32, v.sub(S32, x, m.number(F32, M_SQRT1_2)), 23)
    cdef Vec mantissa = v.sub(S32, x, v.shift_left(U32, n, 23))
    cdef Vec s = v.div(F32, v.sub(F32, mantissa, one), v.add(F32, mantissa, one)), square = v.mul(F32, s, s)
    cdef Vec series = horner_step(m.number(F32, 2.0 / 7), square, 2.0 / 5)
    series = horner_step(horner_step(series, square, 2.0 / 3), square, 2)
    series = v.add(F32, v.mul(F32, series, s), v.mul(F32, v.s32_to_f32(n), m.number(F32, M_LN2)))
    return v.bit_or(series, v.either_nan(F32, x, x))


cdef inline Vec identity(Phase phase) noexcept nogil:
    return v.splat_f32(-INFINITY if phase == PEAK else 0)


cdef inline Vec joined(Phase phase, Vec a, Vec b) noexcept nogil:
    """A peak may lose a NaN, which the exponentials find again."""
    return v.max(F32, a, b) if phase == PEAK or phase == MAGNITUDE else v.add(F32, a, b)


cdef inline void join(Phase phase, Vec x, float unit, Vec *total, Vec *high) noexcept nogil:
    """Exact totals are in fixed point, where the order doesn't matter. Their upper lanes go to `high`."""
    if phase == EXACT_EXPONENTIALS:
        x = v.mul(F32, x, v.splat_f32(unit))
        total[0] = v.add(S64, total[0], v.round_to_s64(v.widen_low(F32, x)))
        high[0] = v.add(S64, high[0], v.round_to_s64(v.widen_high(F32, x)))
    else:
        total[0] = joined(phase, total[0], x)


cdef inline LineConstants line_of(Phase phase, const LineGroup *p, Vec centre, Vec factor, Vec shift) noexcept nogil:
    cdef LineConstants line
    line.centre, line.factor, line.shift = centre, factor, shift
    line.slope = v.splat_f32(p.binary_slope if LESSER_EXPONENTIALS <= phase <= EXPONENTIALS else p.slope)
    return line


cdef inline Vec outcome(
    Phase phase, Vec x, const LineConstants *line, const char *gamma, const char *beta
) noexcept nogil:
    """What the phase stores, or adds to the total."""
    cdef Vec y = v.sub(F32, x, line.centre)
    if phase == MAGNITUDE:
        return v.abs(F32, x)
    if phase == PEAK:
        return v.bit_xor(x, v.bit_and(line.slope, v.splat_f32(-0.0)))
    if phase == DEVIATIONS or phase == MOMENTS:
        return y
    if phase == SQUARES:
        return v.mul(F32, y, y)
    if phase == TIES:
        return v.bit_and(v.equal(F32, x, line.centre), v.splat_f32(1))
    if phase == LESSER_EXPONENTIALS:
        return v.and_not(raised_power(v.mul(F32, y, line.slope)), v.equal(F32, y, v.zero()))
    if phase == EXPONENTIALS:
        return raised_power(v.mul(F32, y, line.slope))
    if phase == EXACT_EXPONENTIALS:
        return exact_exp(v.mul(F32, y, line.slope))
    if phase == SCALE:
        return v.mul(F32, x, line.factor)
    if phase == SHIFT:
        return v.add(F32, v.mul(F32, y, line.factor), line.shift)
    return v.add(F32, v.mul(F32, v.mul(F32, y, line.factor), v.load(gamma)), v.load(beta))


cdef inline void visit_columns(
    Phase phase, const LineGroup *p, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t at, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t column = at >> 2, row
    cdef LineConstants line = line_of(phase, p, v.load(p.lines.centres + column), v.load(p.lines.factors + column),
                                      v.load(p.lines.shifts + column))
    cdef Vec total = identity(phase), high = v.zero(), x
    cdef int64_t *exact = p.lines.exact_totals + column
    for row in range(first, stop):
        x = v.load_first(p.source + row * p.source_stride + at, size)
        x = outcome(phase, x, &line, p.gamma + row * p.size + at, p.beta + row * p.size + at)
        if phase >= EXPONENTIALS:
            v.store_first(p.target + row * p.target_stride + at, x, size)
        x = x if size == VEC_BYTES else v.select(F32, v.first_lanes(U8, size), x, identity(phase))
        join(phase, x, p.unit, &total, &high)
    if phase == EXACT_EXPONENTIALS:
        v.store(exact, v.add(S64, v.load(exact), total))
        v.store(exact + v.lanes(S64), v.add(S64, v.load(exact + v.lanes(S64)), high))
    elif phase < SCALE:
        v.store(p.lines.totals + column, joined(phase, v.load(p.lines.totals + column), total))


cdef inline void sweep_across(Phase phase, const LineGroup *group) noexcept nogil:
    """Adds to the totals. Few rows go together, since a large stride may put them all in one set of the cache."""
    cdef LineGroup p = group[0]
    cdef Py_ssize_t first = 0, stop, at
    while first < p.rows:
        stop, at = min(first + (4 if p.size > 256 else 16), p.rows), 0
        while at + VEC_BYTES <= p.size:
            visit_columns(phase, &p, first, stop, at, VEC_BYTES)
            at += VEC_BYTES
        if at < p.size:
            visit_columns(phase, &p, first, stop, at, p.size - at)
        first = stop
