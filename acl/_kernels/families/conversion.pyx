"""Row kernels that change the element type."""

from acl._kernels cimport simd as v
from acl._kernels.rows cimport Row
from acl._kernels.simd cimport F16, F32, S8, S16, S32, U8, U16, U32, Lane


cdef inline void widen_lane(const Row *row, Lane lane) noexcept nogil:
    if v.size_of(lane) > 1 and v.is_float(row.target_lane):
        widen_to(row, lane, F32 if v.size_of(lane) == 2 else v.F64)
    else:
        widen_to(row, lane, v.wider(lane))


cdef inline void widen_to(const Row *row, Lane lane, Lane wide) noexcept nogil:
    cdef Row r = row[0]
    cdef Py_ssize_t at = 0
    while at < r.count:
        v.store(r.target + at * v.size_of(wide), v.load_as(wide, lane, r.a + at * v.size_of(lane), v.lanes(wide)))
        at += v.lanes(wide)


cdef void widen(const Row *row) noexcept nogil:
    if row.lane == U8:
        widen_lane(row, U8)
    elif row.lane == S8:
        widen_lane(row, S8)
    elif row.lane == U16:
        widen_lane(row, U16)
    elif row.lane == S16:
        widen_lane(row, S16)
    elif row.lane == U32:
        widen_lane(row, U32)
    elif row.lane == S32:
        widen_lane(row, S32)
    elif row.lane == F16:
        widen_lane(row, F16)
    else:
        widen_lane(row, F32)


ROWS = {"widen": <size_t>widen}
