"""Products, quotients and powers of 64-bit integers, and with numbers of any size. Only small ones fit a vector."""

from libc.stdint cimport int64_t, uint64_t

from acl._kernels cimport simd as v
from acl._kernels.elementwise.rows cimport Row
from acl._kernels.simd cimport S64, U64, VEC_BYTES, Vec


cdef extern from *:
    ctypedef unsigned long long uint128 "__uint128_t"


cdef struct Integer:
    uint128 size
    bint is_negative


# The row's constants.
cdef struct Exact:
    uint64_t number_place  # 1 if a number stands for a, 2 if for b, else 0.
    uint64_t number_is_negative
    uint64_t number_low
    uint64_t number_high
    uint64_t shift  # A product is divided by this power of two.
    uint64_t wraps


ctypedef Integer (*Operation)(Integer a, Integer b, int shift) noexcept nogil
ctypedef Vec (*SmallOperation)(Vec a, Vec b) noexcept nogil


cdef inline Integer integer_product(Integer a, Integer b, int shift) noexcept nogil:
    cdef uint128 size = a.size * b.size
    if shift:
        size = (size + (<uint128>1 << (shift - 1)) - 1 + (size >> shift & 1)) >> shift
    return Integer(size, a.is_negative != b.is_negative)


cdef inline Integer integer_quotient(Integer a, Integer b, int shift) noexcept nogil:
    return Integer(a.size // (b.size | (b.size == 0)) * (b.size != 0), a.is_negative != b.is_negative)


cdef inline Integer integer_power(Integer a, Integer b, int shift) noexcept nogil:
    cdef Integer result = Integer(1, a.is_negative and b.size & 1)
    if b.size and a.size != 1 and (b.is_negative or a.size == 0):
        result.size = 0
    while b.size and a.size > 1 and result.size and not result.size >> 64:
        result.size *= a.size
        b.size -= 1
    return result


cdef inline uint64_t negated_if(bint condition, uint64_t bits) noexcept nogil:
    """Signs are as good as random, so a branch would be slow."""
    return (bits ^ (0 - <uint64_t>condition)) + condition


cdef inline Integer read(v.Lane lane, uint64_t bits) noexcept nogil:
    cdef bint is_negative = (lane == S64) & (<int64_t>bits < 0)
    return Integer(negated_if(is_negative, bits), is_negative)


cdef inline void map_exactly(Row r, Operation operation) noexcept nogil:
    """The sources and the target are all int64 or all uint64."""
    cdef Exact k = (<const Exact *>r.constants)[0]
    cdef Integer number = Integer(<uint128>k.number_high << 64 | k.number_low, k.number_is_negative), result
    cdef uint64_t size
    cdef uint64_t[2] largest = [v.highest(r.lane), 0 - <uint64_t>v.lowest(r.lane)]  # By sign.
    cdef Py_ssize_t at
    for at in range(r.count):
        result = operation(number if k.number_place == 1 else read(r.lane, (<const uint64_t *>r.a)[at]),
                           number if k.number_place == 2 else read(r.lane, (<const uint64_t *>r.b)[at]), k.shift)
        size = <uint64_t>result.size
        if not k.wraps:
            size = min(size | (0 - <uint64_t>(result.size >> 64 != 0)), largest[result.is_negative])
        (<uint64_t *>r.target)[at] = negated_if(result.is_negative, size)


cdef inline Vec small_product(Vec a, Vec b) noexcept nogil:
    return v.mul_even(v.S32, a, b)


cdef inline Vec small_quotient(Vec a, Vec b) noexcept nogil:
    """Rounding can't carry the ratio across a whole number."""
    cdef Vec ratio = v.trunc(v.F64, v.div(v.F64, v.s64_to_f64(a), v.s64_to_f64(b)))
    return v.round_to_s64(v.and_not(ratio, v.equal(S64, b, v.zero())))


cdef inline Py_ssize_t map_small(Row r, SmallOperation operation, int bits) noexcept nogil:
    """Goes on by vectors while both operands fit so many signed bits, as most do. Returns how many it has done."""
    cdef const Exact *k = <const Exact *>r.constants
    cdef bint is_signed = r.lane == S64
    if k.shift or k.number_high or k.number_low >> (bits - 1) or (k.number_is_negative and not is_signed):
        return 0
    cdef Vec number = v.splat(S64, negated_if(k.number_is_negative, k.number_low)), a, b, high_bits
    cdef Vec bias = v.splat(S64, <int64_t>is_signed << (bits - 1))
    cdef Vec excess = v.splat(S64, -(<int64_t>1 << (bits - 1 + is_signed)))
    cdef uint64_t place = k.number_place
    cdef Py_ssize_t at = 0
    while at < 8 * r.count:
        a, b = number if place == 1 else v.load(r.a + at), number if place == 2 else v.load(r.b + at)
        high_bits = v.bit_and(v.bit_or(v.add(U64, a, bias), v.add(U64, b, bias)), excess)
        if v.any(v.bit_not(v.equal(U64, high_bits, v.zero()))):
            break
        v.store(r.target + at, operation(a, b))
        at += VEC_BYTES
    return at // 8


cdef inline void map_integers_exactly(Row r, SmallOperation small, int bits, Operation exact) noexcept nogil:
    """A large operand is seldom alone, so a whole stretch goes the slow way after it."""
    cdef Py_ssize_t left = r.count, done
    while left:
        r.count = left
        done = map_small(r, small, bits)
        r.target, r.a, r.b, r.count = r.target + 8 * done, r.a + 8 * done, r.b + 8 * done, min(left - done, 64)
        map_exactly(r, exact)
        r.target, r.a, r.b, left = r.target + 8 * r.count, r.a + 8 * r.count, r.b + 8 * r.count, left - done - r.count
