"""Stores float lanes as any tuned type, rounding ties to even and saturating."""

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F32, S32, S64, Lane, Vec


cdef inline void store_rounded(Lane stored, Lane lane, char *target, Vec a, Py_ssize_t count) noexcept nogil:
    if v.is_float(stored):
        v.store_as(stored, lane, target, a, count)
    elif lane == F32:
        a = v.clamp(lane, a, v.splat_f32(v.lowest(stored)), v.splat_f32(v.highest(stored)))
        v.store_as(stored, S32, target, v.round_to_s32(a), count)
    else:
        a = v.clamp(lane, a, v.splat_f64(v.lowest(stored)), v.splat_f64(v.highest(stored)))
        v.store_as(stored, S64, target, v.round_to_s64(a), count)
