"""Elementwise row kernels. The driver (elementwise/elementwise.pyx) deals with strides, broadcasting and tails.

A row kernel is a `cdef api` function of a family, which a `Stage` names as "family.function". It sees contiguous
operands, and a count that is a multiple of VEC_BYTES elements. Most are one call to a `map` below.
"""

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F16, F32, F64, S8, S16, S32, S64, U8, U16, U32, U64, Lane, Vec


cdef extern from "simd/narrowing.h" nogil:
    Vec join_quarters(Vec a)

cdef extern from "elementwise/halves.h" nogil:
    Vec load_by_halves(const char *source)


cdef struct Row:
    Py_ssize_t count
    char *target
    const char *a
    const char *b  # A stage with fewer sources repeats its first.
    const char *c
    const void *constants
    Lane lane  # The type of a.
    Lane target_lane


ctypedef void (*RowKernel)(const Row *row) noexcept nogil

# One vector of results. `k` holds the row's constants, each in every lane.
ctypedef Vec (*Expression)(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil

cdef enum:
    MOST_CONSTANTS = 4
    LOOKAHEAD_BYTES = 256


# All that a loop is made from. Every field is known at compile time, so none of it remains in memory.
cdef struct Mapping:
    Lane stored
    Lane working
    Expression expression
    const Vec *k


cdef inline Vec evaluated(Mapping how, const char *a, const char *b, int index) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(how.working), at = index * lanes * v.size_of(how.stored)
    return how.expression(how.working, v.load_as(how.working, how.stored, a + at, lanes),
                          v.load_as(how.working, how.stored, b + at, lanes), how.k)


cdef inline Vec halved(Lane to, Vec first, Vec second) noexcept nogil:
    return v.even(U32, first, second) if to == U32 or to == S32 else v.narrow(to, first, second)


cdef inline Vec two_evaluated(Lane to, Mapping how, const char *a, const char *b, int index) noexcept nogil:
    return halved(to, evaluated(how, a, b, index), evaluated(how, a, b, index + 1))


cdef inline Vec quartered(Lane to, Vec first, Vec second, Vec third, Vec fourth) noexcept nogil:
    """S32 lanes saturate to bytes, and S64 lanes that fit 32 bits to 16."""
    if v.size_of(to) == 1:
        return join_quarters(v.pack(to, v.pack(S16, first, second), v.pack(S16, third, fourth)))
    return join_quarters(v.pack(to, v.unzip_even(U32, first, second), v.unzip_even(U32, third, fourth)))


cdef inline Vec four_evaluated(Lane to, Mapping how, const char *a, const char *b, int index) noexcept nogil:
    return quartered(to, evaluated(how, a, b, index), evaluated(how, a, b, index + 1),
                     evaluated(how, a, b, index + 2), evaluated(how, a, b, index + 3))


cdef inline void prepare_to_store(const char *target) noexcept nogil:
    """Some x86 cores fetch ahead for loads only. Short vectors can't afford a prefetch each, and Arm needs none."""
    if v.VEC_BLOCKS > 1:
        v.prefetch(target + LOOKAHEAD_BYTES)


cdef inline void map_as(
    const Row *row, Lane stored, Lane working, Lane to, Expression expression, const Vec *k
) noexcept nogil:
    """Widen the sources to `working` lanes, and narrow the expression's results to `to`, as `store_as` does."""
    cdef Mapping how = Mapping(stored, working, expression, k)
    cdef int shrink = v.size_of(working) // v.size_of(to)
    cdef Py_ssize_t count = row.count, at = 0
    cdef const char *first = row.a
    cdef const char *second = row.b
    cdef const char *a
    cdef const char *b
    cdef char *targets = row.target
    cdef char *target
    while at < count:
        a, b, target = first + at * v.size_of(stored), second + at * v.size_of(stored), targets + at * v.size_of(to)
        prepare_to_store(target)
        if shrink == 1 or v.is_float(to):
            v.store_as(to, working if shrink > 1 else to, target, evaluated(how, a, b, 0), v.lanes(working))
            at += v.lanes(working)
            continue
        if shrink == 2:
            v.store(target, two_evaluated(to, how, a, b, 0))
        elif shrink == 4:
            v.store(target, four_evaluated(to, how, a, b, 0))
        else:
            v.store(target, halved(to, four_evaluated(S16, how, a, b, 0), four_evaluated(S16, how, a, b, 4)))
        at += v.lanes(to)


cdef inline void stream(Row row, Lane lane, Expression expression, const Vec *k) noexcept nogil:
    """As `map_as` with one type, for an expression so short that memory sets the pace."""
    cdef Py_ssize_t at = 0
    while at < row.count * v.size_of(lane):
        prepare_to_store(row.target + at)
        v.store(row.target + at, expression(lane, load_by_halves(row.a + at), load_by_halves(row.b + at), k))
        at += v.VEC_BYTES


cdef inline void load_constants(const Row *row, Lane lane, int count, Vec *k) noexcept nogil:
    cdef int index
    for index in range(count):
        k[index] = v.broadcast(lane, <const char *>row.constants + index * v.size_of(lane))


cdef inline void map_lane(const Row *row, Lane lane, Expression expression, int constant_count) noexcept nogil:
    """Sources and target have one type, and so have the constants, except that float16 is computed in float32."""
    cdef Vec k[MOST_CONSTANTS]
    load_constants(row, F32 if lane == F16 else lane, constant_count, k)
    if lane == F16:
        map_as(row, F16, F32, F16, expression, k)
    else:
        stream(row[0], lane, expression, k)


cdef inline void map_narrow_integers(const Row *row, Expression expression, int constant_count) noexcept nogil:
    """Up to 32 bits."""
    if row.lane == U8:
        map_lane(row, U8, expression, constant_count)
    elif row.lane == S8:
        map_lane(row, S8, expression, constant_count)
    elif row.lane == U16:
        map_lane(row, U16, expression, constant_count)
    elif row.lane == S16:
        map_lane(row, S16, expression, constant_count)
    elif row.lane == U32:
        map_lane(row, U32, expression, constant_count)
    else:
        map_lane(row, S32, expression, constant_count)


cdef inline void map_integers(const Row *row, Expression expression, int constant_count) noexcept nogil:
    if row.lane == U64:
        map_lane(row, U64, expression, constant_count)
    elif row.lane == S64:
        map_lane(row, S64, expression, constant_count)
    else:
        map_narrow_integers(row, expression, constant_count)


cdef inline void map_reals(const Row *row, Expression expression, int constant_count) noexcept nogil:
    """float32 and float64, for a long expression. Its operator converts float16."""
    cdef Vec k[MOST_CONSTANTS]
    if row.lane == F32:
        load_constants(row, F32, constant_count, k)
        map_as(row, F32, F32, F32, expression, k)
    else:
        load_constants(row, F64, constant_count, k)
        map_as(row, F64, F64, F64, expression, k)


cdef inline void map_floats(const Row *row, Expression expression, int constant_count) noexcept nogil:
    if row.lane == F16:
        map_lane(row, F16, expression, constant_count)
    elif row.lane == F32:
        map_lane(row, F32, expression, constant_count)
    else:
        map_lane(row, F64, expression, constant_count)


cdef inline void map_numbers(const Row *row, Expression expression, int constant_count) noexcept nogil:
    if v.is_float(row.lane):
        map_floats(row, expression, constant_count)
    else:
        map_integers(row, expression, constant_count)


cdef inline void map_modular(const Row *row, Expression expression) noexcept nogil:
    """As `map_numbers`, for an expression that treats signed and unsigned integers alike."""
    if v.is_float(row.lane):
        map_floats(row, expression, 0)
    elif v.size_of(row.lane) == 1:
        map_lane(row, U8, expression, 0)
    elif v.size_of(row.lane) == 2:
        map_lane(row, U16, expression, 0)
    elif v.size_of(row.lane) == 4:
        map_lane(row, U32, expression, 0)
    else:
        map_lane(row, U64, expression, 0)


cdef inline void for_codes(const Row *row, Lane lane, void (*body)(const Row *, Lane) noexcept nogil) noexcept nogil:
    """Call `body` with `lane`, which is one of the four quantized types, as a constant."""
    if lane == U8:
        body(row, U8)
    elif lane == S8:
        body(row, S8)
    elif lane == U16:
        body(row, U16)
    else:
        body(row, S16)
