"""Products, quotients and powers that no vector lane holds: of 64-bit integers, and with numbers of any size."""

from libc.stdint cimport int64_t, uint64_t

from acl._kernels cimport simd as v
from acl._kernels.elementwise.rows cimport Row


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
    cdef bint is_negative = (lane == v.S64) & (<int64_t>bits < 0)
    return Integer(negated_if(is_negative, bits), is_negative)


cdef inline void map_exactly(const Row *row, Operation operation) noexcept nogil:
    """The sources and the target are all int64 or all uint64."""
    cdef Row r = row[0]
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
