"""Row kernels for addition and subtraction. Quantized subtraction is addition with a negated multiplier."""

from acl._kernels cimport simd as v
from acl._kernels.elementwise.rows cimport (
    Expression,
    Row,
    for_codes,
    load_constants,
    map_as,
    map_integers,
    map_modular,
    map_numbers,
    map_reals,
)
from acl._kernels.simd cimport F32, F64, S8, S16, S32, S64, U8, Lane, Vec


cdef inline Vec wrapping_sum(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.add(lane, a, b)


cdef inline Vec wrapping_difference(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.sub(lane, a, b)


cdef inline Vec saturating_sum(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.add_sat(lane, a, b)


cdef inline Vec saturating_difference(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.sub_sat(lane, a, b)


cdef inline Vec clamped(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.clamp(lane, a, k[0], k[1])


cdef inline Vec shifted(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    """`number + a` or `number - a`: clamping `a` first keeps the result in range, whatever the number's size."""
    return v.add(lane, v.bit_xor(v.clamp(lane, a, k[0], k[1]), k[2]), k[3])


cdef inline void map_exact_or_modular(const Row *row, Expression expression) noexcept nogil:
    """The target has the sources' type, or is int16 for uint8."""
    if row.target_lane == row.lane:
        map_modular(row, expression)
    else:
        map_as(row, U8, S16, S16, expression, NULL)


cdef api void add(const Row *row) noexcept nogil:
    map_exact_or_modular(row, wrapping_sum)


cdef api void sub(const Row *row) noexcept nogil:
    map_exact_or_modular(row, wrapping_difference)


cdef api void add_saturate(const Row *row) noexcept nogil:
    map_integers(row, saturating_sum, 0)


cdef api void sub_saturate(const Row *row) noexcept nogil:
    map_integers(row, saturating_difference, 0)


cdef api void clamp(const Row *row) noexcept nogil:
    map_numbers(row, clamped, 2)


cdef api void add_number(const Row *row) noexcept nogil:
    map_integers(row, shifted, 4)


cdef inline Vec weighted_sum(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.add(lane, v.mul(lane, a, k[0]), v.mul(lane, b, k[1]))


cdef api void add_weighted(const Row *row) noexcept nogil:
    map_reals(row, weighted_sum, 2)


cdef inline Vec sum_with_square(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.add(lane, a, v.mul(lane, v.mul(lane, b, b), k[0]))


cdef api void add_square(const Row *row) noexcept nogil:
    map_reals(row, sum_with_square, 1)


cdef inline Vec weighed_halves(Vec a, Vec b, const Vec *k) noexcept nogil:
    cdef Vec total = v.add_sat(S16, v.add(S16, v.mul_q15(a, k[0]), v.mul_q15(b, k[1])), k[2])
    return v.shift_right(S16, total, v.first_s32(k[3]) & 15)


cdef inline Vec sum_in_fixed_point(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    """Codes are centred on zero and moved to the high byte, so that one Q15 multiply scales them."""
    cdef Vec centre = v.splat(U8, 128 if lane == U8 else 0), zero = v.zero()
    a, b = v.bit_xor(a, centre), v.bit_xor(b, centre)
    return v.bit_xor(centre, v.pack(S8, weighed_halves(v.zip_low(U8, zero, a), v.zip_low(U8, zero, b), k),
                                    weighed_halves(v.zip_high(U8, zero, a), v.zip_high(U8, zero, b), k)))


cdef api void quantized_fixedpoint(const Row *row) noexcept nogil:
    """The constants are two weights, the bias and the number of fraction bits, in int16."""
    cdef Vec k[4]
    load_constants(row, S16, 4, k)
    if row.lane == U8:
        map_as(row, U8, U8, U8, sum_in_fixed_point, k)
    else:
        map_as(row, S8, S8, S8, sum_in_fixed_point, k)


cdef inline void weigh_in_float(const Row *row, Lane lane) noexcept nogil:
    cdef const float *k = <const float *>row.constants
    cdef Vec a_weight = v.splat_f32(k[0]), b_weight = v.splat_f32(k[1]), bias = v.splat_f32(k[2]), total
    cdef Row r = row[0]
    cdef Py_ssize_t lanes = v.lanes(F32), at = 0
    while at < r.count * v.size_of(lane):
        total = v.add(F32, v.mul(F32, v.load_as(F32, lane, r.a + at, lanes), a_weight),
                      v.mul(F32, v.load_as(F32, lane, r.b + at, lanes), b_weight))
        v.store_as(lane, S32, r.target + at, v.round_to_s32(v.add(F32, total, bias)), lanes)
        at += lanes * v.size_of(lane)


cdef inline void weigh_in_double(const Row *row, Lane lane) noexcept nogil:
    """The real operands are exact in float64, so their sum is right even when they cancel."""
    cdef const double *k = <const double *>row.constants
    cdef Vec a_offset = v.splat_f64(k[0]), a_scale = v.splat_f64(k[1])
    cdef Vec b_offset = v.splat_f64(k[2]), b_scale = v.splat_f64(k[3]), number = v.splat_f64(k[4])
    cdef Vec reciprocal = v.splat_f64(k[5]), offset = v.splat_f64(k[6]), a, b, code
    cdef Vec lowest = v.splat_f64(v.lowest(lane)), highest = v.splat_f64(v.highest(lane))
    cdef Row r = row[0]
    cdef Py_ssize_t lanes = v.lanes(F64), at = 0
    while at < r.count * v.size_of(lane):
        a = v.mul(F64, v.sub(F64, v.load_as(F64, lane, r.a + at, lanes), a_offset), a_scale)
        b = v.mul(F64, v.sub(F64, v.load_as(F64, lane, r.b + at, lanes), b_offset), b_scale)
        code = v.add(F64, v.mul(F64, v.add(F64, v.add(F64, a, b), number), reciprocal), offset)
        v.store_as(lane, S64, r.target + at, v.round_to_s64(v.clamp(F64, code, lowest, highest)), lanes)
        at += lanes * v.size_of(lane)


cdef inline void add_real_values(const Row *row, Lane lane) noexcept nogil:
    """Each step of dequantizing, adding and quantizing in float32, so that a tie goes where ONNX sends it."""
    cdef const float *k = <const float *>row.constants
    cdef Vec a_offset = v.splat_f32(k[0]), a_scale = v.splat_f32(k[1])
    cdef Vec b_offset = v.splat_f32(k[2]), b_scale = v.splat_f32(k[3])
    cdef Vec scale = v.splat_f32(k[4]), offset = v.splat(S32, <int>k[5]), a, b, steps
    cdef Vec lowest = v.splat_f32(v.lowest(lane) - k[5]), highest = v.splat_f32(v.highest(lane) - k[5])
    cdef Row r = row[0]
    cdef Py_ssize_t lanes = v.lanes(F32), at = 0
    while at < r.count * v.size_of(lane):
        a = v.mul(F32, v.sub(F32, v.load_as(F32, lane, r.a + at, lanes), a_offset), a_scale)
        b = v.mul(F32, v.sub(F32, v.load_as(F32, lane, r.b + at, lanes), b_offset), b_scale)
        steps = v.clamp(F32, v.div(F32, v.add(F32, a, b), scale), lowest, highest)
        v.store_as(lane, S32, r.target + at, v.add(S32, v.round_to_s32(steps), offset), lanes)
        at += lanes * v.size_of(lane)


cdef api void quantized_stepwise(const Row *row) noexcept nogil:
    for_codes(row, row.lane, add_real_values)


cdef api void quantized_float(const Row *row) noexcept nogil:
    for_codes(row, row.lane, weigh_in_float)


cdef api void quantized_wide(const Row *row) noexcept nogil:
    for_codes(row, row.lane, weigh_in_double)
