"""Sums that 32 bits would get wrong: those of a deep product, and integer ones with a large bias.

A deep product is summed a block of its depth at a time, and the blocks are added up as float64 *totals*, which hold
integers exactly. A total takes twice the bytes of a sum, so rows of totals lie twice as far apart.
"""

from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, int64_t

from acl._kernels cimport simd as v
from acl._kernels.matrix.output_stage cimport DOUBLE, PRESCALED, SINGLE, OutputStage, SumRows, scaled_in_fixed_point
from acl._kernels.simd cimport F32, F64, S32, VEC_BYTES, Lane, Vec

cdef enum:
    DEPTH_BLOCK_STEPS = 2048


cdef inline bint may_overflow(const int32_t *biases, Py_ssize_t count, Py_ssize_t depth) noexcept nogil:
    """Whether some bias plus `depth` products of codes could leave int32. It reads whole vectors."""
    cdef int64_t room = INT32_MAX - <int64_t>depth * 255 * 255
    cdef Vec lowest = v.zero(), highest = v.zero()
    cdef Py_ssize_t at = 0
    if room < 0:
        return True
    while at < count:
        lowest, highest = v.min(S32, lowest, v.load(biases + at)), v.max(S32, highest, v.load(biases + at))
        at += v.lanes(S32)
    return v.any(v.bit_or(v.less(S32, lowest, v.splat(S32, -room)), v.less(S32, v.splat(S32, room), highest)))


cdef inline Vec as_doubles(bint are_integers, const void *sums) noexcept nogil:
    """Half a vector of them."""
    return v.load_as(F64, S32, sums, v.lanes(F64)) if are_integers else v.load_as(F64, F32, sums, v.lanes(F64))


cdef inline void add_to_totals(bint are_integers, const SumRows *rows, char *totals) noexcept nogil:
    cdef Py_ssize_t end = (4 * rows.columns + VEC_BYTES - 1) & -VEC_BYTES, at, _
    cdef const char *sums = rows.sums
    for _ in range(rows.count):
        at = 0
        while at < end:
            v.store(totals + 2 * at, v.add(F64, v.load(totals + 2 * at), as_doubles(are_integers, sums + at)))
            at += VEC_BYTES // 2
        sums += rows.sums_stride
        totals += 2 * rows.sums_stride


cdef inline Vec whole_sums(
    bint are_integers, const char *sums, const int32_t *biases, const char *totals
) noexcept nogil:
    cdef Vec whole = as_doubles(are_integers, sums)
    if biases != NULL:
        whole = v.add(F64, whole, as_doubles(True, biases))
    return whole if totals == NULL else v.add(F64, whole, v.load(totals))


cdef inline Vec narrowed(const OutputStage *stage, Py_ssize_t channel, const Vec *halves) noexcept nogil:
    cdef Vec real = v.narrow(F32, halves[0], halves[1])
    if v.is_float(<Lane>stage.lane):
        return real
    cdef Vec low = v.splat_f64(INT32_MIN), high = v.splat_f64(INT32_MAX)
    cdef Vec first = v.clamp(F64, halves[0], low, high), second = v.clamp(F64, halves[1], low, high)
    cdef Vec saturated = v.even(S32, v.round_to_s64(first), v.round_to_s64(second))
    if stage.lane == S32:
        return saturated
    real = v.mul(F32, real, v.load(<const float *>stage.multipliers + channel))
    if stage.rounding != SINGLE and stage.rounding != DOUBLE:
        return real
    cdef Vec fits = v.even(S32, v.equal(F64, first, halves[0]), v.equal(F64, second, halves[1]))
    cdef Vec fractions = v.load(<const int32_t *>stage.fractions + channel)
    cdef Vec shifts = v.load(<const int32_t *>stage.shifts + channel)
    cdef Vec fixed = scaled_in_fixed_point(saturated, fractions, shifts, v.splat(S32, -(stage.rounding == DOUBLE)))
    return v.select(F32, fits, v.s32_to_f32(fixed), real)


cdef inline void complete_sums(
    bint are_integers, OutputStage *stage, const SumRows *rows, const int32_t *biases, const char *totals
) noexcept nogil:
    """Adds `biases` and `totals`, of which either may be NULL, and changes the stage to suit what the sums become.

    That is float32 for a float result, saturated int32 for an int32 one, and for codes their unrounded values.
    """
    cdef Py_ssize_t row, column, half, at
    cdef char *sums
    cdef Vec[2] halves
    for row in range(rows.count):
        sums, column = rows.sums + row * rows.sums_stride, 0
        while column < rows.columns:
            for half in range(2):
                at = column + half * v.lanes(F64)
                halves[half] = whole_sums(
                    are_integers, sums + 4 * at, biases + at if biases != NULL else NULL,
                    totals + 2 * row * rows.sums_stride + 8 * at if totals != NULL else NULL,
                )
            v.store(sums + 4 * column, narrowed(stage, rows.channel + column, halves))
            column += v.lanes(F32)
    stage.rounding, stage.is_bounded = PRESCALED, False
