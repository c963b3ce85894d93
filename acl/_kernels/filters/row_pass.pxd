"""The parts of a filter's pass over one row. filters/row_pass.h has the loop, and says what the fields mean."""

from libc.stdint cimport int64_t

from acl._kernels cimport simd as v
from acl._kernels.scheduler.plan cimport Address
from acl._kernels.simd cimport F32, S32, U16, U32, U64, Lane, Vec


cdef extern from "filters/row_pass.h" nogil:
    ctypedef struct Pass:
        Address run, offsets, weights
        Py_ssize_t taps, count, target, line_bytes, ahead_bytes
        int64_t bias, multiplier
        int operand, shift
        float divisor

    ctypedef struct PassRow:
        Py_ssize_t taps
        Address base
        const Py_ssize_t *offsets
        char *target
        const char *ahead

    ctypedef Vec (*Start)(Lane lane, Vec x, Vec weight) noexcept nogil
    ctypedef Vec (*Join)(Lane lane, Vec total, Vec x, Vec mirror, Vec weight) noexcept nogil
    ctypedef Vec (*Finish)(Lane lane, Vec total, const Pass *how) noexcept nogil

    const char *tap_of(const PassRow *row, Py_ssize_t tap)
    void fetch_ahead(const char *row, Py_ssize_t at, Py_ssize_t item_bytes)
    Py_ssize_t aligning_step(const char *target, Py_ssize_t step, int item_bytes)
    void fold_taps(const Pass *how, const PassRow *row, int known, Lane stored, Lane lane, Lane result, bint symmetric,
                   Start start, Join join, Finish finish)

# Makes each element of the target from the same element of every tap. The target overlaps no tap.
ctypedef void (*RowPass)(const Pass *how, const PassRow *row) noexcept nogil

# ---- How a total starts ----


cdef inline Vec first_tap(Lane lane, Vec x, Vec weight) noexcept nogil:
    return x


cdef inline Vec nothing(Lane lane, Vec x, Vec weight) noexcept nogil:
    return v.zero()


cdef inline Vec product(Lane lane, Vec x, Vec weight) noexcept nogil:
    return v.mul(lane, x, weight)


cdef inline Vec pair_product(Lane lane, Vec x, Vec weight) noexcept nogil:
    return v.dot_pairs(x, weight)


cdef inline Vec fraction(Lane lane, Vec x, Vec weight) noexcept nogil:
    return v.mul_high(U16, x, weight)


cdef inline Vec byte_fraction(Lane lane, Vec x, Vec weight) noexcept nogil:
    return v.mul_high(U16, v.shift_left(U16, x, 8), weight)

# ---- How a tap joins it ----


cdef inline Vec least(Lane lane, Vec total, Vec x, Vec mirror, Vec weight) noexcept nogil:
    return v.minimum(lane, total, x)


cdef inline Vec greatest(Lane lane, Vec total, Vec x, Vec mirror, Vec weight) noexcept nogil:
    return v.maximum(lane, total, x)


cdef inline Vec plus(Lane lane, Vec total, Vec x, Vec mirror, Vec weight) noexcept nogil:
    return v.add(lane, total, x)


cdef inline Vec weighted(Lane lane, Vec total, Vec x, Vec mirror, Vec weight) noexcept nogil:
    return v.add(lane, total, v.mul(lane, x, weight))


cdef inline Vec fused(Lane lane, Vec total, Vec x, Vec mirror, Vec weight) noexcept nogil:
    return v.fma(lane, x, weight, total)


cdef inline Vec even(Lane lane, Vec total, Vec x, Vec mirror, Vec weight) noexcept nogil:
    return weighted(lane, total, v.add(lane, x, mirror), mirror, weight)


cdef inline Vec fused_even(Lane lane, Vec total, Vec x, Vec mirror, Vec weight) noexcept nogil:
    return v.fma(lane, v.add(lane, x, mirror), weight, total)


cdef inline Vec odd(Lane lane, Vec total, Vec x, Vec mirror, Vec weight) noexcept nogil:
    return weighted(lane, total, v.sub(lane, x, mirror), mirror, weight)


cdef inline Vec fractions(Lane lane, Vec total, Vec x, Vec mirror, Vec weight) noexcept nogil:
    """The weight is that of both taps together, in Q16."""
    return v.add(U16, total, v.mul_high(U16, v.average(U16, x, mirror), weight))


cdef inline Vec byte_fractions(Lane lane, Vec total, Vec x, Vec mirror, Vec weight) noexcept nogil:
    return v.add(U16, total, v.mul_high(U16, v.shift_left(U16, v.add(U16, x, mirror), 7), weight))


cdef inline Vec paired(Lane lane, Vec total, Vec x, Vec mirror, Vec weight) noexcept nogil:
    return v.bit_or(total, v.shift_left(U32, x, 16))


cdef inline Vec pair_weighted(Lane lane, Vec total, Vec x, Vec mirror, Vec weight) noexcept nogil:
    return v.add(S32, total, v.dot_pairs(x, weight))

# ---- How it ends ----


cdef inline Vec as_it_is(Lane lane, Vec total, const Pass *how) noexcept nogil:
    return total


cdef inline Vec shifted(Lane lane, Vec total, const Pass *how) noexcept nogil:
    """On x86 a shift by a variable takes longer than a 16-bit multiplication."""
    total = v.add(lane, total, v.splat(lane, how.bias))
    if lane == U16:
        return v.mul_high(U16, total, v.splat(U16, 65536 >> how.shift))
    return v.shift_right(U32, total, how.shift)


cdef inline Vec divided(Lane lane, Vec total, const Pass *how) noexcept nogil:
    """Integers aren't negative, and are divided by a multiplication and a shift."""
    if lane == F32:
        return v.div(F32, total, v.splat_f32(how.divisor))
    cdef Vec multiplier = v.splat(lane, how.multiplier), low, high
    total = v.add(lane, total, v.splat(lane, how.bias))
    if lane == U16:
        return v.shift_right(U16, v.mul_high(U16, total, multiplier), how.shift)
    if how.multiplier == 1:
        return v.shift_right(U32, total, how.shift)
    low = v.shift_right(U64, v.mul_even(U32, total, multiplier), how.shift)
    high = v.shift_right(U64, v.mul_even(U32, v.shift_right(U64, total, 32), multiplier), how.shift)
    return v.bit_or(low, v.shift_left(U64, high, 32))


cdef inline Vec divided_from_zero(Lane lane, Vec total, const Pass *how) noexcept nogil:
    return divided(S32, v.max(S32, total, v.zero()), how)


cdef inline Vec divided_with_sign(Lane lane, Vec total, const Pass *how) noexcept nogil:
    cdef Vec sign = v.shift_right(S32, total, 31)
    return v.sub(S32, v.bit_xor(divided(S32, v.abs(S32, total), how), sign), sign)


cdef inline Vec rounded(Lane lane, Vec total, const Pass *how) noexcept nogil:
    return v.round_to_s32(v.clamp(F32, total, v.splat_f32(-32768), v.splat_f32(65535)))  # The store saturates.
