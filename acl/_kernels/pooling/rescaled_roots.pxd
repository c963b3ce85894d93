"""Redoes the L2 windows whose squares left their type's range. The processor's exception flags say when to look."""

from acl._kernels cimport simd as v
from acl._kernels.normalization.rescaling cimport scale_for
from acl._kernels.pooling.jobs cimport PoolingJob
from acl._kernels.simd cimport F32, F64, Lane, Vec


cdef extern from "<fenv.h>" nogil:
    const int FE_OVERFLOW, FE_UNDERFLOW
    int fetestexcept(int flags)
    int feclearexcept(int flags)


cdef inline bint take_range_flags() noexcept nogil:
    """Whether this thread's arithmetic has overflowed or underflowed since it last asked."""
    if not fetestexcept(FE_OVERFLOW | FE_UNDERFLOW):
        return False
    feclearexcept(FE_OVERFLOW | FE_UNDERFLOW)
    return True


cdef inline Vec scaled_squares(
    Lane lane, const PoolingJob *job, const char *source, Py_ssize_t count, Vec scale, Vec *peak
) noexcept nogil:
    """The sum of `(x * scale) ** 2` over each lane's window, in float64. `peak` gets the largest magnitude."""
    cdef Py_ssize_t deep, down, across
    cdef Vec total = v.zero(), x
    peak[0] = v.zero()
    for deep in range(job.taps[0].count):
        for down in range(job.taps[1].count):
            for across in range(job.taps[2].count):
                tap = source + deep * job.taps[0].step + down * job.taps[1].step + across * job.taps[2].step
                x = v.load_as(F64, lane, tap, count)
                peak[0] = v.max(F64, peak[0], v.abs(F64, x))
                x = v.mul(F64, x, scale)
                total = v.add(F64, total, v.mul(F64, x, x))
    return total


cdef inline void redo_vector(
    Lane lane, const PoolingJob *job, const char *source, char *target, Py_ssize_t count
) noexcept nogil:
    cdef Vec old = v.load_as(F64, lane, target, count), scale = v.splat_f64(1), peak
    cdef Vec lowest = v.splat_f64(2.0 ** -63 if lane == F32 else 2.0 ** -511)  # Its square is the least normal number.
    cdef Vec is_sound = v.equal(F64, old, v.clamp(F64, old, lowest, v.splat_f64(2.0 ** 600)))
    if not v.any(v.and_not(v.first_lanes(F64, count), is_sound)):
        return
    cdef Vec total = scaled_squares(lane, job, source, count, scale, &peak)
    if lane == F64:
        scale = scale_for(F64, peak)
        total = scaled_squares(lane, job, source, count, scale, &peak)
    cdef Vec root = v.div(F64, v.sqrt(F64, v.div(F64, total, v.splat_f64(job.divisor))), scale)
    v.store_as(lane, F64, target, v.select(F64, is_sound, old, root), count)


cdef inline void redo_run(const PoolingJob *job, const char *source, char *target) noexcept nogil:
    cdef Py_ssize_t at = 0, count
    while at < job.elements:
        count = min(v.lanes(F64), job.elements - at)
        if <Lane>job.scaling.lane == F32:
            redo_vector(F32, job, source + 4 * at, target + 4 * at, count)
        else:
            redo_vector(F64, job, source + 8 * at, target + 8 * at, count)
        at += count


cdef inline void redo_roots(const PoolingJob *job) noexcept nogil:
    """A combiner for a job whose results are already in its target. It leaves the sound ones as they are."""
    cdef Py_ssize_t plane, row, column
    for plane in range(job.loops[0].count):
        for row in range(job.loops[1].count):
            source = job.source + plane * job.loops[0].source_step + row * job.loops[1].source_step
            target = job.target + plane * job.loops[0].target_step + row * job.loops[1].target_step
            for column in range(job.loops[2].count):
                redo_run(job, source + column * job.loops[2].source_step, target + column * job.loops[2].target_step)
