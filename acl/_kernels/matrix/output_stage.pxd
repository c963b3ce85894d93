"""What happens to sums of products before they are stored. acl.operators.matrix.output_stage states the arithmetic.

The bias is already in the sums. `finish` does any stage for a few rows.
"""

from libc.stdint cimport int32_t

from acl._kernels cimport simd as v
from acl._kernels.elementwise.activations cimport GELU, HARD_SWISH, LEAKY_RELU, SWISH, activate
from acl._kernels.scheduler.plan cimport Address
from acl._kernels.simd cimport F16, F32, S8, S16, S32, S64, U8, U16, U64, VEC_BYTES, Lane, Vec


cdef extern from "simd/narrowing.h" nogil:
    Vec join_quarters(Vec a)
    Vec pack_codes(Lane lane, const Vec *words, Vec offset)


cdef enum Rounding:
    NEAREST_EVEN, SINGLE, DOUBLE
    PRESCALED  # The sums are floats that have had their multipliers. See wide_sums.pxd.


cdef struct OutputStage:
    int lane  # Of the result and the residual.
    int rounding
    bint has_residual
    bint has_half_sums  # See half_stage.pxd. Other sums take four bytes.
    bint is_bounded  # 8-bit codes rounded to nearest even, whose real values fit int32 before they are clamped.
    float low, high  # For codes, without the offset.
    int offset
    float residual_scale, residual_offset
    int activation  # Negative if clamping is all there is to do.
    float[2] activation_parameters
    float[2] curve_scaling  # A factor and a shift for the activation's results. 1 and -0 change no bit.
    # Per channel, and readable for a vector past the last. They are 0 where the stage has no use for them.
    Address multipliers
    Address fractions
    Address shifts


cdef struct Limits:
    Vec low, high, offset


cdef struct SumRows:
    # `count` rows of `columns` sums, which are channels from `channel` on. The sums may be overwritten, up to a whole
    # vector. Row i goes to `targets[i] + shift`, and its residual is at `residuals[i] + shift`.
    char *sums
    Py_ssize_t sums_stride
    Py_ssize_t count, columns, channel
    char **targets
    char **residuals
    Py_ssize_t shift


cdef inline Vec rounded(const Limits *limits, Vec real) noexcept nogil:
    return v.add(S32, v.round_to_s32(v.clamp(F32, real, limits.low, limits.high)), limits.offset)


cdef inline Vec scaled_in_fixed_point(Vec sums, Vec fraction, Vec shift, Vec twice) noexcept nogil:
    """`sums * fraction * 2^(shift - 31)`. Flooring the product and then rounding the shift is to round only once."""
    cdef Vec zero = v.zero(), one = v.splat(S32, 1)
    cdef Vec left = v.max(S32, shift, zero), right = v.sub(S32, left, shift)
    cdef Vec largest = v.shift_right_each(S32, v.splat(S32, 0x7fffffff), left)
    cdef Vec nudge = v.bit_and(v.bit_or(twice, v.equal(S32, right, zero)), v.splat(S32, 1 << 30))
    cdef Vec low_words = v.splat(U64, 0xffffffffLL)
    sums = v.shift_left_each(S32, v.clamp(S32, sums, v.bit_not(largest), largest), left)
    cdef Vec even = v.add(S64, v.mul_even(S32, sums, fraction), v.bit_and(nudge, low_words))
    cdef Vec odd = v.mul_even(S32, v.shift_right(U64, sums, 32), v.shift_right(U64, fraction, 32))
    odd = v.shift_left(U64, v.add(S64, odd, v.shift_right(U64, nudge, 32)), 1)
    cdef Vec product = v.bit_or(v.bit_and(v.shift_right(U64, even, 31), low_words), v.and_not(odd, low_words))
    cdef Vec mask = v.sub(S32, v.shift_left_each(S32, one, right), one)
    cdef Vec half = v.sub(S32, v.shift_right(S32, mask, 1), v.bit_and(twice, v.less(S32, product, zero)))
    return v.sub(S32, v.shift_right_each(S32, product, right), v.less(S32, half, v.bit_and(product, mask)))


cdef inline Vec load_codes(Lane lane, const char *source, Py_ssize_t count) noexcept nogil:
    return v.load_as(F32, U8, source, count) if lane == U8 else v.load_as(F32, S8, source, count)


cdef inline void store_integers(Lane lane, char *target, Vec values, Py_ssize_t count) noexcept nogil:
    if lane == U8:
        v.store_as(U8, S32, target, values, count)
    elif lane == S8:
        v.store_as(S8, S32, target, values, count)
    elif lane == U16:
        v.store_as(U16, S32, target, values, count)
    elif lane == S16:
        v.store_as(S16, S32, target, values, count)
    else:
        v.store_first(target, values, 4 * count)


cdef inline void finish_integer_column(
    const OutputStage *stage, const Limits *limits, const SumRows *rows, Py_ssize_t at, Py_ssize_t count
) noexcept nogil:
    """A vector of sums from each row, so that what depends on the channel is worked out once."""
    cdef Lane lane = <Lane>stage.lane
    cdef Py_ssize_t shift = rows.shift + at * v.size_of(lane), channel = rows.channel + at, row
    cdef Vec multipliers = v.zero() if lane == S32 else v.load(<const float *>stage.multipliers + channel)
    cdef Vec sums, real, extra
    cdef Vec fractions, shifts, twice = v.splat(S32, -(stage.rounding == DOUBLE))
    if (stage.rounding == SINGLE or stage.rounding == DOUBLE) and lane != S32:
        fractions = v.load(<const int32_t *>stage.fractions + channel)
        shifts = v.load(<const int32_t *>stage.shifts + channel)
        for row in range(rows.count):
            sums = scaled_in_fixed_point(v.load(rows.sums + row * rows.sums_stride + 4 * at), fractions, shifts, twice)
            store_integers(lane, rows.targets[row] + shift, rounded(limits, v.s32_to_f32(sums)), count)
        return
    for row in range(rows.count):
        sums = v.load(rows.sums + row * rows.sums_stride + 4 * at)
        if lane == S32:
            if stage.has_residual:
                sums = v.add_sat(S32, sums, v.load_first(rows.residuals[row] + shift, 4 * count))
            sums = v.max(S32, sums, v.zero()) if stage.low == 0 else sums
        else:
            real = sums if stage.rounding == PRESCALED else v.mul(F32, v.s32_to_f32(sums), multipliers)
            if stage.has_residual:
                extra = load_codes(lane, rows.residuals[row] + shift, count)
                extra = v.sub(F32, extra, v.splat_f32(stage.residual_offset))
                real = v.add(F32, real, v.mul(F32, extra, v.splat_f32(stage.residual_scale)))
            sums = rounded(limits, real)
        store_integers(lane, rows.targets[row] + shift, sums, count)


cdef inline void finish_integers(const OutputStage *shared, const SumRows *given) noexcept nogil:
    cdef OutputStage stage = shared[0]
    cdef SumRows rows = given[0]
    cdef Py_ssize_t lanes = v.lanes(S32), at = 0
    cdef Limits limits
    limits.low, limits.high, limits.offset = v.splat_f32(stage.low), v.splat_f32(stage.high), v.splat(S32, stage.offset)
    while at + lanes <= rows.columns:
        finish_integer_column(&stage, &limits, &rows, at, lanes)
        at += lanes
    if at < rows.columns:
        finish_integer_column(&stage, &limits, &rows, at, rows.columns - at)


cdef inline Vec unclamped_codes(
    const OutputStage *stage, const SumRows *rows, Lane lane, Py_ssize_t row, Py_ssize_t at, Py_ssize_t count
) noexcept nogil:
    cdef Vec sums = v.s32_to_f32(v.load(rows.sums + row * rows.sums_stride + 4 * at)), extra
    cdef Vec real = v.mul(F32, sums, v.load(<const float *>stage.multipliers + rows.channel + at))
    if stage.has_residual:
        extra = v.load_as(F32, lane, rows.residuals[row] + rows.shift + at, count)
        extra = v.sub(F32, extra, v.splat_f32(stage.residual_offset))
        real = v.add(F32, real, v.mul(F32, extra, v.splat_f32(stage.residual_scale)))
    return v.round_to_s32(real)


cdef inline Vec packed_codes(const Limits *limits, Lane lane, const Vec *quarters) noexcept nogil:
    return join_quarters(v.clamp(lane, pack_codes(lane, quarters, limits.offset), limits.low, limits.high))


cdef inline void finish_code_column(
    const OutputStage *stage, const Limits *limits, const SumRows *rows, Lane lane, Py_ssize_t at, Py_ssize_t count
) noexcept nogil:
    """A vector of sums from each of four rows at a time."""
    cdef Py_ssize_t first = 0, second, third, fourth, last = rows.count - 1, lanes = v.lanes(S32)
    cdef Vec[4] quarters
    cdef char[VEC_BYTES] codes
    while first <= last:
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        quarters[0] = unclamped_codes(stage, rows, lane, first, at, count)
        quarters[1] = unclamped_codes(stage, rows, lane, second, at, count)
        quarters[2] = unclamped_codes(stage, rows, lane, third, at, count)
        quarters[3] = unclamped_codes(stage, rows, lane, fourth, at, count)
        v.store(codes, packed_codes(limits, lane, quarters))
        v.store_first(rows.targets[first] + rows.shift + at, v.load_first(codes, lanes), count)
        v.store_first(rows.targets[second] + rows.shift + at, v.load_first(codes + lanes, lanes), count)
        v.store_first(rows.targets[third] + rows.shift + at, v.load_first(codes + 2 * lanes, lanes), count)
        v.store_first(rows.targets[fourth] + rows.shift + at, v.load_first(codes + 3 * lanes, lanes), count)
        first += 4


cdef inline void finish_codes(const OutputStage *shared, const SumRows *given, Lane lane) noexcept nogil:
    """Four vectors of sums are narrowed together, and clamped as bytes."""
    cdef OutputStage stage = shared[0]
    cdef SumRows rows = given[0]
    cdef Py_ssize_t lanes = v.lanes(S32), whole = rows.columns & -VEC_BYTES, row, at = 0
    cdef Vec[4] quarters
    cdef Limits limits
    limits.offset = v.splat(S16, stage.offset)
    limits.low, limits.high = v.splat(U8, <int>stage.low + stage.offset), v.splat(U8, <int>stage.high + stage.offset)
    while at < whole:
        for row in range(rows.count):
            quarters[0] = unclamped_codes(&stage, &rows, lane, row, at, lanes)
            quarters[1] = unclamped_codes(&stage, &rows, lane, row, at + lanes, lanes)
            quarters[2] = unclamped_codes(&stage, &rows, lane, row, at + 2 * lanes, lanes)
            quarters[3] = unclamped_codes(&stage, &rows, lane, row, at + 3 * lanes, lanes)
            v.store(rows.targets[row] + rows.shift + at, packed_codes(&limits, lane, quarters))
        at += VEC_BYTES
    while at + lanes <= rows.columns:
        finish_code_column(&stage, &limits, &rows, lane, at, lanes)
        at += lanes
    if at < rows.columns:
        finish_code_column(&stage, &limits, &rows, lane, at, rows.columns - at)


cdef inline void add_residual(const OutputStage *stage, const SumRows *rows, Lane lane) noexcept nogil:
    cdef Vec scale = v.splat_f32(stage.residual_scale), extra
    cdef Py_ssize_t lanes = v.lanes(F32), columns = rows.columns, row, at
    cdef float *sums
    cdef const char *residual
    for row in range(rows.count):
        sums, residual = <float *>(rows.sums + row * rows.sums_stride), rows.residuals[row] + rows.shift
        at = 0
        while at < columns:
            if at + lanes <= columns:
                extra = v.load_as(F32, lane, residual + at * v.size_of(lane), lanes)
            else:
                extra = v.load_as(F32, lane, residual + at * v.size_of(lane), columns - at)
            v.store(sums + at, v.fma(F32, extra, scale, v.load(sums + at)))
            at += lanes


cdef inline void apply_curve(int function, const OutputStage *stage, const SumRows *given) noexcept nogil:
    """Float32 goes straight to the result, where the arithmetic hides the cache misses. Float16 stays in the sums."""
    cdef Vec a = v.splat_f32(stage.activation_parameters[0]), b = v.splat_f32(stage.activation_parameters[1]), values
    cdef Vec factor = v.splat_f32(stage.curve_scaling[0]), shift = v.splat_f32(stage.curve_scaling[1])
    cdef SumRows rows = given[0]
    cdef Py_ssize_t end = 4 * rows.columns, row, at
    cdef bint is_final = stage.lane == F32
    cdef char *sums
    cdef char *target
    for row in range(rows.count):
        sums, at = rows.sums + row * rows.sums_stride, 0
        target = rows.targets[row] + rows.shift if is_final else sums
        while at < end:
            values = v.fma(F32, activate(function, F32, v.load(sums + at), a, b), factor, shift)
            if at + VEC_BYTES <= end:
                v.store(target + at, values)
            else:
                v.store_first(target + at, values, end - at)
            at += VEC_BYTES


cdef inline void store_floats(const OutputStage *stage, const SumRows *given, Lane lane) noexcept nogil:
    cdef Vec low = v.splat_f32(stage.low), high = v.splat_f32(stage.high)
    cdef SumRows rows = given[0]
    cdef Py_ssize_t lanes = v.lanes(F32), size = v.size_of(lane), columns = rows.columns, row, at
    cdef const float *sums
    cdef char *target
    for row in range(rows.count):
        sums, target = <float *>(rows.sums + row * rows.sums_stride), rows.targets[row] + rows.shift
        at = 0
        while at + lanes <= columns:
            v.store_as(lane, F32, target + at * size, v.clamp(F32, v.load(sums + at), low, high), lanes)
            at += lanes
        if at < columns:
            v.store_as(lane, F32, target + at * size, v.clamp(F32, v.load(sums + at), low, high), columns - at)


cdef inline void finish_floats(const OutputStage *stage, const SumRows *rows) noexcept nogil:
    if stage.has_residual and stage.lane == F16:
        add_residual(stage, rows, F16)
    elif stage.has_residual:
        add_residual(stage, rows, F32)
    if stage.activation == GELU:
        apply_curve(GELU, stage, rows)
    elif stage.activation == SWISH:
        apply_curve(SWISH, stage, rows)
    elif stage.activation == HARD_SWISH:
        apply_curve(HARD_SWISH, stage, rows)
    elif stage.activation == LEAKY_RELU:
        apply_curve(LEAKY_RELU, stage, rows)
    elif stage.activation >= 0:
        apply_curve(stage.activation, stage, rows)
    if stage.lane == F16:
        store_floats(stage, rows, F16)
    elif stage.activation < 0:
        store_floats(stage, rows, F32)


cdef inline void finish_codes_or_integers(const OutputStage *stage, const SumRows *rows) noexcept nogil:
    if v.IS_SCALAR or not stage.is_bounded:
        finish_integers(stage, rows)
    elif stage.lane == U8:
        finish_codes(stage, rows, U8)
    else:
        finish_codes(stage, rows, S8)


cdef inline void finish(const OutputStage *stage, const SumRows *rows) noexcept nogil:
    """It is large: call it from one plain `cdef` function of the family."""
    if v.is_float(<Lane>stage.lane):
        finish_floats(stage, rows)
    else:
        finish_codes_or_integers(stage, rows)
