"""Row kernels that compare, choose and look up. A true result is the byte 1; any byte but 0 is a true operand."""

from libc.stdint cimport uint8_t

from acl._kernels cimport simd as v
from acl._kernels.elementwise.rows cimport Expression, Row, map_as, map_lane, map_numbers, prepare_to_store
from acl._kernels.simd cimport F16, F32, F64, S8, S16, S32, S64, U8, U16, U32, U64, Lane, Vec


cdef inline Vec truth(Lane lane, Vec mask) noexcept nogil:
    return v.bit_and(mask, v.splat(lane, 1))


cdef inline Vec is_equal(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return truth(lane, v.equal(lane, a, b))


cdef inline Vec is_unequal(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return truth(lane, v.bit_not(v.equal(lane, a, b)))


cdef inline Vec is_less(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return truth(lane, v.less(lane, a, b))


cdef inline Vec is_at_most(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return truth(lane, v.less_equal(lane, a, b))


cdef inline void compare_lane(const Row *row, Lane lane, Expression relation) noexcept nogil:
    map_as(row, lane, F32 if lane == F16 else lane, U8, relation, NULL)


cdef inline void compare_integers(const Row *row, Lane lane, Expression relation, bint is_ordered) noexcept nogil:
    if is_ordered and v.is_signed(row.lane):
        compare_lane(row, v.as_signed(lane), relation)
    else:
        compare_lane(row, lane, relation)


cdef inline void compare(const Row *row, Expression relation, bint is_ordered) noexcept nogil:
    if row.lane <= S8:
        compare_integers(row, U8, relation, is_ordered)
    elif row.lane <= S16:
        compare_integers(row, U16, relation, is_ordered)
    elif row.lane <= S32:
        compare_integers(row, U32, relation, is_ordered)
    elif row.lane <= S64:
        compare_integers(row, U64, relation, is_ordered)
    elif row.lane == F16:
        compare_lane(row, F16, relation)
    elif row.lane == F32:
        compare_lane(row, F32, relation)
    else:
        compare_lane(row, F64, relation)


cdef api void equal(const Row *row) noexcept nogil:
    compare(row, is_equal, False)


cdef api void not_equal(const Row *row) noexcept nogil:
    compare(row, is_unequal, False)


cdef api void less(const Row *row) noexcept nogil:
    compare(row, is_less, True)


cdef api void less_equal(const Row *row) noexcept nogil:
    compare(row, is_at_most, True)


cdef inline void map_bytes(const Row *row, Expression expression) noexcept nogil:
    cdef Row in_bytes = row[0]
    in_bytes.count *= v.size_of(row.lane)
    map_lane(&in_bytes, U8, expression, 0)


cdef inline Vec common_bits(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.bit_and(a, b)


cdef api void bit_and(const Row *row) noexcept nogil:
    map_bytes(row, common_bits)


cdef inline Vec joint_bits(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.bit_or(a, b)


cdef api void bit_or(const Row *row) noexcept nogil:
    map_bytes(row, joint_bits)


cdef inline Vec differing_bits(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.bit_xor(a, b)


cdef api void bit_xor(const Row *row) noexcept nogil:
    map_bytes(row, differing_bits)


cdef inline Vec other_bits(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.bit_not(x)


cdef api void bit_not(const Row *row) noexcept nogil:
    map_bytes(row, other_bits)


cdef inline Vec is_true(Vec x) noexcept nogil:
    return v.min(U8, x, v.splat(U8, 1))


cdef inline Vec both(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return is_true(v.min(U8, a, b))


cdef api void logical_and(const Row *row) noexcept nogil:
    map_bytes(row, both)


cdef inline Vec either(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return is_true(v.bit_or(a, b))


cdef api void logical_or(const Row *row) noexcept nogil:
    map_bytes(row, either)


cdef inline Vec just_one(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil:
    return v.bit_xor(is_true(a), is_true(b))


cdef api void logical_xor(const Row *row) noexcept nogil:
    map_bytes(row, just_one)


cdef inline Vec is_zero(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.sub_sat(U8, v.splat(U8, 1), x)


cdef api void logical_not(const Row *row) noexcept nogil:
    map_bytes(row, is_zero)


cdef inline void select_lane(const Row *row, Lane lane) noexcept nogil:
    cdef Row r = row[0]
    cdef Py_ssize_t size = v.size_of(lane), at = 0
    cdef Vec is_false
    while at < r.count:
        is_false = v.equal(lane, v.load_as(lane, U8, r.a + at, v.lanes(lane)), v.zero())
        prepare_to_store(r.target + at * size)
        v.store(r.target + at * size, v.select(lane, is_false, v.load(r.c + at * size), v.load(r.b + at * size)))
        at += v.lanes(lane)


cdef api void select(const Row *row) noexcept nogil:
    """`b if a else c`."""
    if v.size_of(row.target_lane) == 1:
        select_lane(row, U8)
    elif v.size_of(row.target_lane) == 2:
        select_lane(row, U16)
    elif v.size_of(row.target_lane) == 4:
        select_lane(row, U32)
    else:
        select_lane(row, U64)


cdef inline Vec marked(Lane lane, Vec x, Vec _, const Vec *k) noexcept nogil:
    return v.select(lane, v.bit_and(v.less_equal(lane, k[0], x), v.less_equal(lane, x, k[1])), k[2], k[3])


cdef api void within(const Row *row) noexcept nogil:
    """The constants are the lowest and highest value of a range, and the results inside and outside it."""
    map_numbers(row, marked, 4)


cdef inline void look_up_bytes(const Row *row, Vec sign) noexcept nogil:
    cdef Row r = row[0]
    cdef Py_ssize_t at = 0
    cdef uint8_t[256] room
    cdef const uint8_t *table = v.prepare_table(room, <const uint8_t *>r.constants)
    while at < r.count:
        prepare_to_store(r.target + at)
        v.store(r.target + at, v.lookup(table, v.bit_xor(v.load(r.a + at), sign)))
        at += v.VEC_BYTES


cdef inline void gather_entries(const Row *row, Lane lane, Lane to) noexcept nogil:
    """Short entries are taken from the whole word that holds them, so that no load passes the table's end."""
    cdef Row r = row[0]
    cdef Py_ssize_t lanes = v.lanes(U32), at = 0
    cdef Vec sign = v.splat(U32, -v.lowest(r.lane)), three = v.splat(U32, 3), offsets, entries
    while at < r.count:
        offsets = v.bit_xor(v.load_as(U32, lane, r.a + at * v.size_of(lane), lanes), sign)
        offsets = v.shift_left(U32, offsets, v.size_of(to) // 2)
        entries = v.gather(r.constants, v.and_not(offsets, three))
        if to != U32:
            entries = v.shift_right_each(U32, entries, v.shift_left(U32, v.bit_and(offsets, three), 3))
            entries = v.bit_and(entries, v.splat(U32, v.highest(to)))
        v.store_as(to, S32, r.target + at * v.size_of(to), entries, lanes)
        at += lanes


cdef inline void look_up_lane(const Row *row, Lane lane) noexcept nogil:
    if v.size_of(row.target_lane) == 4:
        gather_entries(row, lane, U32)
    elif v.size_of(row.target_lane) == 2:
        gather_entries(row, lane, U16)
    elif lane == U16:
        gather_entries(row, lane, U8)
    else:
        look_up_bytes(row, v.splat(U8, v.lowest(row.lane)))


cdef api void lookup(const Row *row) noexcept nogil:
    """The constants have an entry of at most 32 bits for each value of an 8-bit or 16-bit type, lowest first."""
    if v.size_of(row.lane) == 1:
        look_up_lane(row, U8)
    else:
        look_up_lane(row, U16)
