"""Row kernels that change the element type. Each takes the pairs that it lists; the operators make longer hops."""

from libc.stdint cimport int64_t
from libc.string cimport memmove

from acl._kernels cimport simd as v
from acl._kernels.elementwise.rows cimport Mapping, Row, for_codes, four_evaluated, load_constants, map_as
from acl._kernels.simd cimport F16, F32, F64, S8, S16, S32, S64, U8, U16, U32, U64, Lane, Vec
from acl._kernels.simd.hints cimport unlikely


cdef extern from "elementwise/division.h" nogil:
    Vec divide_by "v_divide_by" (Vec x, Vec divisor, Vec reciprocal)

cdef extern from "elementwise/estimates.h" nogil:
    Vec codes_of_estimates(Vec first, Vec second)
    bint has_fraction_below(Vec estimates, int limit)


cdef inline Vec unchanged(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return x


cdef inline void widen(const Row *row, Lane lane, Lane wide) noexcept nogil:
    map_as(row, lane, wide, wide, unchanged, NULL)


cdef inline void widen_code(const Row *row, Lane lane) noexcept nogil:
    if row.target_lane == F32:
        widen(row, lane, F32)
    elif v.size_of(lane) == 1 and v.size_of(row.target_lane) == 2:
        widen(row, lane, S16)
    else:
        widen(row, lane, S32)


cdef void widen_codes(const Row *row) noexcept nogil:
    for_codes(row, row.lane, widen_code)


cdef inline Vec low_half(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.bit_and(x, v.splat(lane, (<int64_t>1 << 4 * v.size_of(lane)) - 1))


cdef inline Vec low_byte(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.bit_and(x, v.splat(lane, 255))


cdef api void wrap(const Row *row) noexcept nogil:
    """Between integers of any sizes up to 32 bits, and between 32 and 64. It keeps the low bits."""
    cdef int size = v.size_of(row.lane), target_size = v.size_of(row.target_lane)
    if size == target_size:
        memmove(row.target, row.a, row.count * size)
    elif size == 8:
        map_as(row, S64, S64, U32, unchanged, NULL)
    elif size == 4 and target_size == 2:
        map_as(row, S32, S32, U16, low_half, NULL)
    elif size == 4 and target_size == 1:
        map_as(row, S32, S32, U8, low_byte, NULL)
    elif target_size == 1:
        map_as(row, S16, S16, U8, low_byte, NULL)
    elif size < 4:
        widen_codes(row)
    elif row.lane == U32:
        widen(row, U32, U64)
    else:
        widen(row, S32, S64)


cdef inline void saturate_to(const Row *row, Lane to) noexcept nogil:
    if v.size_of(to) == 1 and row.lane == S16:
        map_as(row, S16, S16, to, unchanged, NULL)
    else:
        map_as(row, S32, S32, to, unchanged, NULL)


cdef api void saturate(const Row *row) noexcept nogil:
    """From int16 or int32 to a narrower integer."""
    for_codes(row, row.target_lane, saturate_to)


cdef inline Vec nearest_double(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    """Of a 64-bit integer. Both halves convert exactly, so only their sum rounds."""
    cdef Vec high = v.mul(F64, v.s64_to_f64(v.shift_right(lane, x, 32)), v.splat_f64(2.0 ** 32))
    return v.add(F64, high, v.s64_to_f64(low_half(lane, x, x, k)))


cdef inline Vec sticky(Vec x, int bits) noexcept nogil:
    """Clear that many low bits, and set the next if any was set. Two roundings then give what one would."""
    cdef Vec low = v.splat(U64, (<int64_t>1 << bits) - 1)
    return v.and_not(v.bit_or(x, v.add(U64, v.bit_and(x, low), low)), low)


cdef inline Vec double_for_single(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    cdef Vec near = nearest_double(lane, x, x, k), far = nearest_double(lane, sticky(x, 11), x, k)
    return v.select(F64, v.less(F64, v.abs(F64, near), v.splat_f64(2.0 ** 53)), near, far)


cdef inline Vec double_for_half(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return sticky(x, 29)


cdef inline void long_to_float(const Row *row, Lane lane) noexcept nogil:
    cdef Row r = row[0]
    cdef Py_ssize_t lanes = v.lanes(F64), at = 0
    if r.target_lane == F64:
        map_as(row, lane, lane, F64, nearest_double, NULL)
        return
    while at < r.count:
        v.store_as(F32, F64, r.target + 4 * at, double_for_single(lane, v.load(r.a + 8 * at), v.zero(), NULL), lanes)
        at += lanes


cdef api void to_float(const Row *row) noexcept nogil:
    """To float32 from anything, to float64 from 32 or 64 bits, and to float16 from float32 or float64."""
    if row.lane <= S16:
        widen_codes(row)
    elif row.lane == U64:
        long_to_float(row, U64)
    elif row.lane == S64:
        long_to_float(row, S64)
    elif row.target_lane == F64:
        if row.lane == U32:
            widen(row, U32, F64)
        elif row.lane == S32:
            widen(row, S32, F64)
        else:
            widen(row, F32, F64)
    elif row.target_lane == F16:
        if row.lane == F32:
            map_as(row, F32, F32, F16, unchanged, NULL)
        else:
            map_as(row, F64, F64, F16, double_for_half, NULL)
    elif row.lane == F16:
        widen(row, F16, F32)
    elif row.lane == S32:
        widen(row, S32, F32)
    elif row.lane == U32:
        map_as(row, U32, F64, F32, unchanged, NULL)
    else:
        map_as(row, F64, F64, F32, unchanged, NULL)


cdef inline Vec bounded(Lane lane, Vec x, Vec low, Vec high) noexcept nogil:
    """NaN becomes 0."""
    return v.bit_and(v.clamp(lane, x, low, high), v.equal(lane, x, x))


cdef inline Vec nearest_code(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.round_to_s32(bounded(F32, x, v.splat_f32(-65536), v.splat_f32(65536)))


cdef inline Vec nearest_int32(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    """The last float32 below 2^31 is 127 short of the highest int32."""
    cdef Vec rounded = v.round_to_s32(bounded(F32, x, v.splat_f32(-2.0 ** 31), v.splat_f32(2.0 ** 31 - 128)))
    return v.bit_or(rounded, v.bit_and(v.less_equal(F32, v.splat_f32(2.0 ** 31), x), v.splat(S32, 127)))


cdef inline Vec nearest_within(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.round_to_s64(bounded(F64, x, k[0], k[1]))


cdef inline Vec nearest_long(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    """The upper bound rounds up to a power of two, from which the mask takes one."""
    cdef Vec whole = v.round(F64, bounded(F64, x, k[0], k[1]))
    cdef Vec high = v.floor(F64, v.mul(F64, whole, v.splat_f64(2.0 ** -32)))
    cdef Vec low = v.round_to_s64(v.sub(F64, whole, v.mul(F64, high, v.splat_f64(2.0 ** 32))))
    return v.add(S64, v.add(S64, v.shift_left(U64, v.round_to_s64(high), 32), low), v.equal(F64, whole, k[1]))


cdef inline void round_to_codes(const Row *row, Lane to) noexcept nogil:
    map_as(row, F32, F32, to, nearest_code, NULL)


cdef api void to_integer(const Row *row) noexcept nogil:
    """From float32 to int32 or less, and from float64 to 32 or 64 bits. Ties go to even, and NaN to 0."""
    cdef Vec limits[2]
    limits[0] = v.splat_f64(<double>v.lowest(row.target_lane))
    limits[1] = v.splat_f64(<double><unsigned long long>v.highest(row.target_lane))
    if row.target_lane <= S16:
        for_codes(row, row.target_lane, round_to_codes)
    elif row.lane == F32:
        map_as(row, F32, F32, S32, nearest_int32, NULL)
    elif row.target_lane <= S32:
        map_as(row, F64, F64, S32, nearest_within, limits)
    else:
        map_as(row, F64, F64, S64, nearest_long, limits)


cdef inline Vec code_of(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.add(S32, v.round_to_s32(divide_by(bounded(F32, x, k[3], k[4]), k[0], k[2])), k[1])


cdef inline Vec estimated(const char *x, int index, Vec multiplier, Vec bias) noexcept nogil:
    return v.round_to_s32(v.fma(F32, v.load(x + index * v.VEC_BYTES), multiplier, bias))


cdef inline Vec store_estimates(Lane to, char *target, const char *x, Vec multiplier, Vec bias) noexcept nogil:
    """Estimates each signed code plus a half with 16 fraction bits. Returns the least fractions, in the even bytes.

    An estimate rounds as the quotient does unless it is close to a whole number. Every tier converts NaN to a multiple
    of 2^16, and a huge value to one or else to the limit that has its sign. Packing an estimate's halves saturates its
    code, and keeps a small fraction as it is.
    """
    cdef Vec first = v.pack(S8, estimated(x, 0, multiplier, bias), estimated(x, 1, multiplier, bias))
    cdef Vec second = v.pack(S8, estimated(x, 2, multiplier, bias), estimated(x, 3, multiplier, bias))
    cdef Vec codes = codes_of_estimates(first, second)
    v.store(target, codes if to == S8 else v.bit_xor(codes, v.splat(U8, 128)))
    return v.min(U8, first, second)


cdef inline int doubt_at(float offset) noexcept nogil:
    """The most whole units of 2^-16 by which an estimate within the codes' range is out.

    The quotient's rounding gives 1/2, the multiplier's `|quotient| / 256`, the sum's 1/4 and the conversion's 1/2. An
    unfused product's gives another 1/2.
    """
    return 1 if v.HAS_FMA and -60 <= offset <= 60 else 2


cdef inline void quantize_to_bytes(const Row *row, Lane to, const Vec *k) noexcept nogil:
    """Both halves of the row at once, since two streams come from the outer caches faster than one."""
    cdef const float *given = <const float *>row.constants
    cdef float offset = given[1] if to == S8 else given[1] - 128
    cdef int doubt = doubt_at(offset)
    cdef Vec multiplier = v.splat_f32(65536 / given[0]), bias = v.splat_f32(65536 * offset + 32768 + doubt), least
    cdef Mapping exactly = Mapping(F32, F32, code_of, k)
    cdef Row r = row[0]
    cdef Py_ssize_t half = r.count // (2 * v.VEC_BYTES) * v.VEC_BYTES  # With an odd vector, they share the middle one.
    cdef const char *end = r.target + r.count - half
    while r.target < end:
        least = v.min(U8, store_estimates(to, r.target, r.a, multiplier, bias),
                      store_estimates(to, r.target + half, r.a + 4 * half, multiplier, bias))
        if unlikely(has_fraction_below(least, 2 * doubt + 1)):
            v.store(r.target, four_evaluated(to, exactly, r.a, r.a, 0))
            v.store(r.target + half, four_evaluated(to, exactly, r.a + 4 * half, r.a + 4 * half, 0))
        r.a, r.target = r.a + 4 * v.VEC_BYTES, r.target + v.VEC_BYTES


cdef inline void quantize_to(const Row *row, Lane to) noexcept nogil:
    cdef const float *given = <const float *>row.constants
    cdef Vec k[5]
    k[0], k[1], k[2] = v.splat_f32(given[0]), v.splat(S32, <int>given[1]), v.splat_f32(<float>1 / given[0])
    k[3], k[4] = v.splat_f32(given[0] * -65536), v.splat_f32(given[0] * 65536)
    if v.size_of(to) == 1 and not v.IS_SCALAR:
        quantize_to_bytes(row, to, k)
    else:
        map_as(row, F32, F32, to, code_of, k)


cdef api void quantize(const Row *row) noexcept nogil:
    """From float32. The constants are a scale from 2^-60 to 2^60, and the offset."""
    for_codes(row, row.target_lane, quantize_to)


cdef inline Vec value_of(Lane lane, Vec code, Vec _, const Vec *k) noexcept nogil:
    return v.mul(F32, v.sub(F32, code, k[1]), k[0])


cdef inline void dequantize_from(const Row *row, Lane lane) noexcept nogil:
    cdef Vec k[2]
    load_constants(row, F32, 2, k)
    map_as(row, lane, F32, F32, value_of, k)


cdef api void dequantize(const Row *row) noexcept nogil:
    """To float32. The constants are the scale and the offset."""
    for_codes(row, row.lane, dequantize_from)
