"""A pooling job combines the same taps for many outputs. This is its arithmetic: loading a tap, finishing a sum."""

from libc.float cimport FLT_MAX
from libc.stdint cimport int64_t

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F32, F64, S16, S32, S64, U16, U64, VEC_BYTES, Lane, Vec


cdef extern from "pooling/pooling.h" nogil:
    Vec running_maximum(Lane lane, Vec total, Vec value)
    Vec maximum_of_three(Lane lane, Vec a, Vec b, Vec c)


cdef enum:
    PREFETCH_BYTES = 1024  # Asking for the output's lines ahead nearly doubles the rate of stores past the caches.


cdef enum PoolingKind:
    MAX, AVG, L2


# How sums become results: `(sum of real values / divisor) * multiplier + output_offset`.
cdef struct Scaling:
    int lane
    bint requantizes
    bint ties_to_even  # Round so before the offset is added, in place of away from zero after.
    int input_offset
    int output_offset
    double multiplier


cdef struct JobLoop:
    Py_ssize_t count
    Py_ssize_t source_step
    Py_ssize_t target_step


cdef struct Taps:
    Py_ssize_t count
    Py_ssize_t step


cdef struct PoolingJob:
    const char *source
    char *target
    JobLoop[3] loops  # Outermost first. Each iteration makes `elements` consecutive outputs.
    Py_ssize_t elements
    Taps[3] taps
    int advance  # 1 or 2 for 3x3 taps whose rows of outputs, loop 1, are so many rows of taps apart. Else 0.
    int rows_together  # How many of those rows then go together.
    bint from_sums  # The source holds an earlier pass's sums, not the input.
    bint to_sums
    double divisor
    double real_taps  # The rest of the divisor is padding.
    const Scaling *scaling


ctypedef void (*Combiner)(const PoolingJob *job) noexcept nogil


# The compile-time constants of a combiner. `any_lane` reads the stored type from the job instead, for untuned types.
cdef struct Typing:
    PoolingKind kind
    Lane lane
    Lane sum_lane
    bint any_lane


# A job's finishing constants; `finishing_constants` says what they are for each type of sum.
cdef struct Finish:
    Vec bias
    Vec scale
    Vec offset
    int shift
    int divisor
    int output_offset
    bint requantizes
    bint ties_to_even
    Lane lane


cdef inline Vec identity(PoolingKind kind, Lane sum_lane) noexcept nogil:
    if kind != MAX:
        return v.splat_f32(-0.0) if sum_lane == F32 else v.zero()
    if v.is_float(sum_lane):
        return v.splat(sum_lane, 0xFF800000LL if sum_lane == F32 else <int64_t>0xFFF0000000000000ULL)
    return v.splat(sum_lane, v.lowest(sum_lane))


cdef inline Vec combined(Typing typing, Vec total, Vec value) noexcept nogil:
    if typing.kind == MAX:
        return running_maximum(typing.sum_lane, total, value)
    return v.add(typing.sum_lane, total, value)


cdef inline Vec three_combined(Typing typing, Vec a, Vec b, Vec c) noexcept nogil:
    if typing.kind == MAX:
        return maximum_of_three(typing.sum_lane, a, b, c)
    return combined(typing, combined(typing, a, b), c)


cdef inline Finish finishing_constants(Typing typing, const PoolingJob *job) noexcept nogil:
    cdef const Scaling *scaling = job.scaling
    cdef Finish finish
    cdef bint is_centred = scaling.requantizes or scaling.ties_to_even  # The sum is one of codes less their offset.
    cdef double bias = ((0 if is_centred else job.divisor) - job.real_taps) * scaling.input_offset
    cdef unsigned divisor
    finish.bias = finish.scale = finish.offset = v.zero()
    finish.shift, finish.requantizes, finish.lane = 0, scaling.requantizes, <Lane>scaling.lane
    finish.divisor, finish.output_offset, finish.ties_to_even = 0, scaling.output_offset, scaling.ties_to_even
    if typing.kind == MAX:
        return finish
    if typing.sum_lane == S16:
        divisor, finish.divisor, finish.bias = <unsigned>job.divisor, <int>job.divisor, v.splat(S16, <int>bias)
        # A reciprocal a little too large sends ties away from zero. If no other sum is sent past a tie, it is exact.
        if not is_centred and divisor > 1 and 510 * divisor * (divisor - 32768 % divisor) < 32768:
            finish.scale, finish.shift = v.splat(S16, 32768 // divisor + 1), -1
            return finish
        # Else the reciprocal rounded up, with ceil(log2(divisor)) more bits, divides 15 bits exactly.
        while (1U << finish.shift) < divisor:
            finish.shift += 1
        finish.offset = v.splat(U16, divisor & ~1U)
        finish.scale = v.splat(U16, ((1U << (15 + finish.shift)) + divisor - 1) // divisor)
    elif typing.sum_lane == F32:
        finish.scale, finish.offset = v.splat_f32(-job.divisor), v.splat_f32(1 / job.divisor)
    elif typing.sum_lane == S32 and scaling.requantizes:
        finish.bias, finish.offset = v.splat(S32, <int>bias), v.splat_f32(scaling.output_offset)
        finish.scale = v.splat_f32(min(scaling.multiplier / job.divisor, 1e20))
        if scaling.ties_to_even:  # Only a division finds every tie.
            finish.scale = v.splat_f32(min(max(job.divisor / scaling.multiplier, 1e-20), 1e20))
    else:
        finish.bias = v.splat_f64(scaling.input_offset if typing.kind == L2 else bias)
        finish.scale = v.splat_f64(job.divisor / scaling.multiplier)
        finish.offset = v.splat_f64(scaling.output_offset if is_centred else 0)
        if typing.kind == L2:
            finish.scale = v.splat_f64(job.divisor / scaling.multiplier / scaling.multiplier)
    return finish


cdef inline Vec load_tap(
    Typing typing, const Finish *finish, bint from_sums, const char *source, Py_ssize_t count
) noexcept nogil:
    if from_sums:
        return v.load_first(source, count * v.size_of(typing.sum_lane))
    cdef Vec value = v.load_as(typing.sum_lane, finish.lane if typing.any_lane else typing.lane, source, count)
    if typing.kind != L2:
        return value
    if typing.sum_lane == F64:
        value = v.sub(F64, value, finish.bias)
    return v.mul(typing.sum_lane, value, value)


cdef inline Vec nearest_code(const Finish *finish, Lane lane, Vec mean) noexcept nogil:
    """F64 to S64, with the offset added and within the lane's range."""
    mean = v.add(F64, v.round(F64, mean) if finish.ties_to_even else mean, finish.offset)
    cdef Vec half = v.bit_or(v.splat_f64(0.5), v.bit_and(mean, v.splat(U64, v.lowest(S64))))
    mean = v.clamp(F64, mean, v.splat_f64(v.lowest(lane)), v.splat_f64(v.highest(lane)))
    return v.round_to_s64(v.trunc(F64, v.add(F64, mean, half)))


cdef inline Vec exact_mean(const Finish *finish, Lane lane, Vec sums) noexcept nogil:
    return nearest_code(finish, lane, v.div(F64, v.add(F64, sums, finish.bias), finish.scale))


cdef inline Vec short_mean(const Finish *finish, Vec magnitudes) noexcept nogil:
    """Of 15-bit sums that aren't negative, with ties rounded up."""
    cdef Vec doubled = v.add(U16, v.shift_left(U16, magnitudes, 1), finish.offset)
    return v.shift_right(U16, v.mul_high(U16, doubled, finish.scale), finish.shift)


cdef inline Vec with_sign_of(Vec sums, Vec magnitudes) noexcept nogil:
    cdef Vec sign = v.shift_right(S16, sums, 15)
    return v.sub(S16, v.bit_xor(magnitudes, sign), sign)


cdef inline Vec even_short_mean(const Finish *finish, Vec sums) noexcept nogil:
    """A tie that was rounded up is half a divisor too high, and clearing its lowest bit makes it even."""
    cdef Vec magnitudes = v.abs(S16, sums), means = short_mean(finish, magnitudes)
    cdef Vec divisor = v.splat(S16, finish.divisor), excess = v.sub(S16, v.mul(S16, means, divisor), magnitudes)
    cdef Vec is_tie = v.equal(S16, v.add(S16, excess, excess), divisor)
    means = v.and_not(means, v.bit_and(is_tie, v.splat(S16, 1)))
    return v.add(S16, with_sign_of(sums, means), v.splat(S16, finish.output_offset))


cdef inline Vec quotient(Vec sums, Vec negated_divisor, Vec reciprocal) noexcept nogil:
    """Where it is fused, one correction of the product gives what the much slower division would."""
    if VEC_BYTES == 16:
        return v.div(F32, sums, v.abs(F32, negated_divisor))
    cdef Vec estimate = v.mul(F32, sums, reciprocal)
    # An infinite sum leaves NaN over, which `min` drops on these tiers.
    cdef Vec remainder = v.min(F32, v.fma(F32, estimate, negated_divisor, sums), v.splat_f32(FLT_MAX))
    return v.fma(F32, remainder, reciprocal, estimate)


cdef inline void store_result(
    Typing typing, const Finish *finish, char *target, Vec sums, Py_ssize_t count
) noexcept nogil:
    cdef Lane lane = finish.lane if typing.any_lane else typing.lane
    if typing.kind == MAX:
        v.store_as(lane, typing.sum_lane, target, sums, count)
    elif typing.sum_lane == S16:
        sums = v.add(S16, sums, finish.bias)
        if finish.shift < 0:
            sums = v.mul_q15(sums, finish.scale)
        elif finish.ties_to_even:
            sums = even_short_mean(finish, sums)
        elif v.is_signed(lane):
            sums = with_sign_of(sums, short_mean(finish, v.abs(S16, sums)))
        else:
            sums = short_mean(finish, sums)
        v.store_as(lane, S16, target, sums, count)
    elif typing.sum_lane == S32:
        if finish.requantizes:
            sums = v.s32_to_f32(v.add(S32, sums, finish.bias))
            if finish.ties_to_even:
                sums = v.round(F32, v.div(F32, sums, finish.scale))
            else:
                sums = v.mul(F32, sums, finish.scale)
            sums = v.add(F32, sums, finish.offset)
            sums = v.round_to_s32(v.clamp(F32, sums, v.splat_f32(v.lowest(lane)), v.splat_f32(v.highest(lane))))
        else:
            sums = v.even(S32, exact_mean(finish, lane, v.s64_to_f64(v.widen_low(S32, sums))),
                          exact_mean(finish, lane, v.s64_to_f64(v.widen_high(S32, sums))))
        v.store_as(lane, S32, target, sums, count)
    elif v.is_float(lane):
        sums = quotient(sums, finish.scale, finish.offset) if typing.sum_lane == F32 else v.div(F64, sums, finish.scale)
        v.store_as(lane, typing.sum_lane, target, v.sqrt(typing.sum_lane, sums) if typing.kind == L2 else sums, count)
    elif typing.kind == L2:
        v.store_as(lane, S64, target, nearest_code(finish, lane, v.sqrt(F64, v.div(F64, sums, finish.scale))), count)
    else:
        v.store_as(lane, S64, target, exact_mean(finish, lane, sums), count)
