"""Elementwise row kernels. The driver (families/elementwise.pyx) deals with strides, broadcasting and tails.

A row kernel sees contiguous operands, and a count that is a multiple of VEC_BYTES elements. A family lists its rows in
a module-level dict named ROWS.
"""

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F16, F32, F64, S8, S16, S32, S64, U8, U16, U32, U64, Lane, Vec


cdef struct Row:
    Py_ssize_t count
    char *target
    const char *a
    const char *b
    const char *c
    const void *constants
    Lane lane  # The type of a.
    Lane target_lane


ctypedef void (*RowKernel)(const Row *row) noexcept nogil

# One vector of results. `k` holds the row's constants, each in every lane.
ctypedef Vec (*Expression)(Lane lane, Vec a, Vec b, const Vec *k) noexcept nogil

cdef enum:
    MOST_CONSTANTS = 4


cdef inline void map_lane(const Row *row, Lane lane, Expression expression, int constant_count) noexcept nogil:
    """Apply an expression whose sources, constants and target all have one type. float16 is computed in float32."""
    cdef Lane working = F32 if lane == F16 else lane
    cdef Py_ssize_t lanes = v.lanes(working), step = lanes * v.size_of(lane), at = 0
    cdef Py_ssize_t end = row.count * v.size_of(lane)
    cdef const char *a = row.a
    cdef const char *b = row.b
    cdef char *target = row.target
    cdef Vec k[MOST_CONSTANTS]
    cdef Vec result
    cdef int index
    for index in range(constant_count):
        k[index] = v.broadcast(working, <const char *>row.constants + index * v.size_of(working))
    while at < end:
        for index in range(1 if v.size_of(lane) == 1 else 2):
            result = expression(working, v.load_as(working, lane, a + at, lanes),
                                v.load_as(working, lane, b + at, lanes), k)
            v.store_as(lane, working, target + at, result, lanes)
            at += step


cdef inline void map_integers(const Row *row, Expression expression, int constant_count) noexcept nogil:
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
    elif row.lane == S32:
        map_lane(row, S32, expression, constant_count)
    elif row.lane == U64:
        map_lane(row, U64, expression, constant_count)
    else:
        map_lane(row, S64, expression, constant_count)


cdef inline void map_floats(const Row *row, Expression expression, int constant_count) noexcept nogil:
    if row.lane == F32:
        map_lane(row, F32, expression, constant_count)
    elif row.lane == F16:
        map_lane(row, F16, expression, constant_count)
    else:
        map_lane(row, F64, expression, constant_count)


cdef inline void map_numbers(const Row *row, Expression expression, int constant_count) noexcept nogil:
    if v.is_float(row.lane):
        map_floats(row, expression, constant_count)
    else:
        map_integers(row, expression, constant_count)
