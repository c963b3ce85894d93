"""Row kernels for arithmetic on two operands, other than addition."""

from acl._kernels cimport simd as v
from acl._kernels.simd cimport maths as m
from acl._kernels.elementwise.exact_integers cimport (
    integer_power, integer_product, integer_quotient, map_exactly, map_integers_exactly, small_product, small_quotient
)
from acl._kernels.elementwise.rows cimport (
    Row,
    load_constants,
    map_as,
    map_floats,
    map_integers,
    map_lane,
    map_modular,
    map_narrow_integers,
    map_numbers,
    map_reals,
)
from acl._kernels.simd cimport F32, S8, S16, S32, U8, U16, U32, U64, Lane, Vec


cdef inline Vec product(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    cdef Vec low_bytes = v.splat(U16, 255)
    if lane != U8:
        return v.mul(lane, a, b)
    return v.bit_or(v.bit_and(v.mul(U16, a, b), low_bytes),
                    v.mul(U16, v.shift_right(U16, a, 8), v.and_not(b, low_bytes)))


cdef api void mul(const Row *row) noexcept nogil:
    map_modular(row, product)


cdef inline Vec byte_products(Lane lane, Vec a, Vec b) noexcept nogil:
    """Of the bytes in the high halves of 16-bit lanes, as int16 lanes that saturate to the right byte."""
    return v.min(U16, v.mul_high(U16, a, b), v.splat(U16, 255)) if lane == U8 else v.mul_high(S16, a, b)


cdef inline Vec saturating_product(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    cdef Vec zero = v.zero(), low, high, even, odd
    if v.size_of(lane) == 1:
        return v.pack(lane, byte_products(lane, v.zip_low(U8, zero, a), v.zip_low(U8, zero, b)),
                      byte_products(lane, v.zip_high(U8, zero, a), v.zip_high(U8, zero, b)))
    if v.size_of(lane) == 2:
        low, high = v.mul(lane, a, b), v.mul_high(lane, a, b)
    else:
        even, odd = v.mul_even(lane, a, b), v.mul_even(lane, v.shift_right(U64, a, 32), v.shift_right(U64, b, 32))
        even, odd = v.zip_low(U32, even, odd), v.zip_high(U32, even, odd)
        low, high = v.zip_low(U64, even, odd), v.zip_high(U64, even, odd)
    if lane == S16:
        return v.pack(S16, v.zip_low(S16, low, high), v.zip_high(S16, low, high))
    if lane == S32:
        return v.select(S32, v.equal(S32, high, v.shift_right(S32, low, 31)), low,
                        v.bit_xor(v.shift_right(S32, high, 31), v.splat(S32, v.highest(S32))))
    return v.bit_or(low, v.bit_not(v.equal(lane, high, zero)))


cdef api void mul_saturate(const Row *row) noexcept nogil:
    map_narrow_integers(row, saturating_product, 0)


cdef inline Vec product_code(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    cdef Vec scaled = v.mul(F32, v.mul(F32, v.sub(F32, a, k[0]), v.sub(F32, b, k[1])), k[2])
    return v.add(S32, v.round_to_s32(v.clamp(F32, scaled, v.splat_f32(-65536), v.splat_f32(65536))),
                 v.round_to_s32(k[3]))


cdef inline Vec rescaled(Vec products, const Vec *k) noexcept nogil:
    return v.round_to_s32(v.mul(F32, v.s32_to_f32(products), k[2]))


cdef inline Vec product_halves(Vec a, Vec b, const Vec *k) noexcept nogil:
    cdef Vec low, high
    a, b = v.sub(S16, a, k[0]), v.sub(S16, b, k[1])
    low, high = v.mul(S16, a, b), v.mul_high(S16, a, b)
    low, high = rescaled(v.zip_low(S16, low, high), k), rescaled(v.zip_high(S16, low, high), k)
    return v.add_sat(S16, v.pack(S16, low, high), k[3])


cdef inline Vec product_byte(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    """As `product_code`, with the exact products taken in 16-bit lanes. Signed codes are moved up by 128."""
    cdef Vec sign = v.splat(U8, v.lowest(lane)), zero = v.zero()
    a, b = v.bit_xor(a, sign), v.bit_xor(b, sign)
    return v.pack(lane, product_halves(v.zip_low(U8, a, zero), v.zip_low(U8, b, zero), k),
                  product_halves(v.zip_high(U8, a, zero), v.zip_high(U8, b, zero), k))


cdef inline void multiply_bytes(const Row *row, Lane lane) noexcept nogil:
    """From a multiplier of 256 on, every product but 0 saturates."""
    cdef const float *given = <const float *>row.constants
    cdef Vec k[4]
    k[0], k[1] = v.splat(S16, <int>given[0] - v.lowest(lane)), v.splat(S16, <int>given[1] - v.lowest(lane))
    k[2], k[3] = v.splat_f32(min(max(given[2], -256), 256)), v.splat(S16, <int>given[3])
    map_as(row, lane, lane, lane, product_byte, k)


cdef inline void multiply_words(const Row *row, Lane lane) noexcept nogil:
    cdef Vec k[4]
    load_constants(row, F32, 4, k)
    map_as(row, lane, F32, lane, product_code, k)


cdef api void quantized_product(const Row *row) noexcept nogil:
    """The constants are the operands' offsets, the multiplier and the result's offset."""
    if row.lane == U8:
        multiply_bytes(row, U8)
    elif row.lane == S8:
        multiply_bytes(row, S8)
    elif row.lane == U16:
        multiply_words(row, U16)
    else:
        multiply_words(row, S16)


cdef inline Vec complex_times(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    """Each 64-bit lane holds the real and the imaginary part, in float32."""
    cdef Vec straight = v.mul(F32, a, b)
    cdef Vec crossed = v.mul(F32, a, v.bit_or(v.shift_left(U64, b, 32), v.shift_right(U64, b, 32)))
    return v.select(U32, v.splat(U64, v.highest(U32)), v.sub(F32, straight, v.shift_right(U64, straight, 32)),
                    v.add(F32, crossed, v.shift_left(U64, crossed, 32)))


cdef api void complex_product(const Row *row) noexcept nogil:
    map_lane(row, U64, complex_times, 0)


cdef inline Vec ratio(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.div(lane, a, b)


cdef api void div(const Row *row) noexcept nogil:
    map_floats(row, ratio, 0)


cdef inline Vec whole_ratio(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.and_not(v.trunc(lane, v.div(lane, a, b)), v.equal(lane, b, v.zero()))


cdef api void quotient(const Row *row) noexcept nogil:
    """Of integers held exactly in floats. Rounding can't carry their ratio across a whole number."""
    map_reals(row, whole_ratio, 0)


cdef inline Vec raised(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return m.power(lane, a, b)


cdef api void power(const Row *row) noexcept nogil:
    map_reals(row, raised, 0)


cdef inline Vec raised_by_squaring(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    cdef Vec one = m.number(lane, 1), result = one, left = v.abs(lane, b), half
    while v.any(v.less(lane, v.zero(), left)):
        half = v.floor(lane, v.mul(lane, left, m.number(lane, 0.5)))
        result = v.mul(lane, result, v.select(lane, v.equal(lane, left, v.add(lane, half, half)), one, a))
        # The 16th power of a square is 0, 1 or beyond 32 bits, as all higher ones are.
        a, left = v.mul(lane, a, a), v.min(lane, half, m.number(lane, 16))
    return v.and_not(result, v.bit_and(v.less(lane, b, v.zero()), v.less(lane, one, v.abs(lane, result))))


cdef api void whole_power(const Row *row) noexcept nogil:
    """Of integers held in floats: exact wherever the float type is."""
    map_reals(row, raised_by_squaring, 0)


cdef api void exact_product(const Row *row) noexcept nogil:
    map_integers_exactly(row[0], small_product, 32, integer_product)


cdef api void exact_quotient(const Row *row) noexcept nogil:
    map_integers_exactly(row[0], small_quotient, 51, integer_quotient)


cdef api void exact_power(const Row *row) noexcept nogil:
    map_exactly(row[0], integer_power)


cdef inline Vec smaller(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.minimum(lane, a, b)


cdef api void minimum(const Row *row) noexcept nogil:
    map_numbers(row, smaller, 0)


cdef inline Vec larger(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.maximum(lane, a, b)


cdef api void maximum(const Row *row) noexcept nogil:
    map_numbers(row, larger, 0)


cdef inline Vec distance(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    if v.is_float(lane):
        return v.abs(lane, v.sub(lane, a, b))
    if v.is_signed(lane):
        return v.sub_sat(lane, v.max(lane, a, b), v.min(lane, a, b))
    return v.sub(lane, v.max(lane, a, b), v.min(lane, a, b))


cdef api void absdiff(const Row *row) noexcept nogil:
    map_numbers(row, distance, 0)


cdef inline Vec sloped(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.select(lane, v.less(lane, v.zero(), a), a, v.mul(lane, a, b))


cdef api void prelu(const Row *row) noexcept nogil:
    map_floats(row, sloped, 0)


cdef inline Vec shifted_right(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.shift_right(lane, a, v.first_s32(k[0]) & 63)


cdef api void shift_right(const Row *row) noexcept nogil:
    map_integers(row, shifted_right, 1)


cdef inline Vec length(Lane lane, Vec x, Vec y, const Vec *k) noexcept nogil:
    """Scaled by a power of two, so that neither square overflows or vanishes."""
    cdef double step = 2.0 ** 90 if lane == F32 else 2.0 ** 600, reach = 2.0 ** 50 if lane == F32 else 2.0 ** 400
    cdef Vec size = v.max(lane, v.abs(lane, x), v.abs(lane, y)), one = m.number(lane, 1)
    cdef Vec is_large = v.less(lane, m.number(lane, reach), size)
    cdef Vec is_small = v.less(lane, size, m.number(lane, 1 / reach))
    cdef Vec up = m.number(lane, step), down = m.number(lane, 1 / step)
    cdef Vec scale = v.select(lane, is_large, down, v.select(lane, is_small, up, one))
    x, y = v.mul(lane, x, scale), v.mul(lane, y, scale)
    return v.mul(lane, v.sqrt(lane, v.add(lane, v.mul(lane, x, x), v.mul(lane, y, y))),
                 v.select(lane, is_large, up, v.select(lane, is_small, down, one)))


cdef inline Vec nearest_root(Vec pairs) noexcept nogil:
    """Of the sum of two int16 squares. The float32 root may round the wrong way, which its square shows."""
    cdef Vec total = v.min(U32, v.dot_pairs(pairs, pairs), v.splat(U32, 32767 * 32767))
    cdef Vec root = v.round_to_s32(v.sqrt(F32, v.s32_to_f32(total)))
    cdef Vec excess = v.sub(S32, total, v.dot_pairs(root, root))
    cdef Vec is_high = v.less(S32, v.add(S32, excess, root), v.min(S32, root, v.splat(S32, 1)))
    return v.add(S32, v.sub(S32, root, v.less(S32, root, excess)), is_high)


cdef inline Vec whole_length(Lane lane, Vec x, Vec y, const Vec *k) noexcept nogil:
    return v.pack(S16, nearest_root(v.zip_low(S16, x, y)), nearest_root(v.zip_high(S16, x, y)))


cdef api void magnitude(const Row *row) noexcept nogil:
    if row.lane == S16:
        map_lane(row, S16, whole_length, 0)
    else:
        map_reals(row, length, 0)


cdef inline Vec direction(Lane lane, Vec x, Vec y, const Vec *k) noexcept nogil:
    cdef Vec turns = m.turns(lane, x, y)
    return v.mul(lane, v.sub(lane, turns, v.bit_and(v.less(lane, k[1], turns), k[1])), k[0])


cdef api void phase(const Row *row) noexcept nogil:
    """The constants are the size of a whole turn, and the share of a turn after which angles start again."""
    map_reals(row, direction, 2)
