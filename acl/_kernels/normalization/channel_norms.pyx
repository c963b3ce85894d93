"""Local response normalisation, and the row kernels of batch normalisation."""

from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.simd cimport maths as m
from acl._kernels.elementwise.rows cimport Row, prepare_to_store
from acl._kernels.reduction.stream cimport Stream, place, read, write
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F16, F32, U32, Lane, Vec


cdef struct Reach:  # The window along one axis.
    Py_ssize_t step  # In elements.
    Py_ssize_t period  # The axis's length in elements, below 2^31.
    Py_ssize_t before
    Py_ssize_t after


cdef struct LocalResponse:
    Stream source
    Stream target
    Reach outer
    Reach inner
    float kappa
    float coefficient
    float beta
    Py_ssize_t count
    Py_ssize_t tile  # In elements.


cdef void number_phases(int *phases, Py_ssize_t first, Py_ssize_t count, Py_ssize_t period) noexcept nogil:
    """Each element's index, modulo the period."""
    cdef Py_ssize_t at
    for at in range(v.lanes(U32)):
        phases[at] = (first + at) % period
    cdef Vec phase = v.load(phases), step = v.splat(U32, v.lanes(U32) % period)
    at = 0
    while at < count:
        v.store(phases + at, phase)
        phase = v.add(U32, phase, step)
        phase, at = v.min(U32, phase, v.sub(U32, phase, v.splat(U32, period))), at + v.lanes(U32)


cdef inline Vec is_inside(const int *phases, Py_ssize_t shift, Py_ssize_t period) noexcept nogil:
    return v.less(U32, v.add(U32, v.load(phases), v.splat(U32, shift)), v.splat(U32, period))


cdef void add_squares(
    const LocalResponse *p, float *sums, const float *source, const int *phases, Py_ssize_t count,
    Py_ssize_t outer_shift, Py_ssize_t inner_shift
) noexcept nogil:
    cdef Py_ssize_t at = 0, outer_period = p.outer.period, inner_period = p.inner.period, tile = p.tile
    cdef Vec x
    while at < count:
        x = v.load(source + at) if at + v.lanes(F32) <= count else v.load_first(source + at, 4 * (count - at))
        x = v.bit_and(x, is_inside(phases + at, outer_shift, outer_period))
        x = v.bit_and(x, is_inside(phases + 2 * tile + at, inner_shift, inner_period))
        v.store(sums + at, v.fma(F32, x, x, v.load(sums + at)))
        at += v.lanes(F32)


cdef void respond(
    const LocalResponse *p, float *target, const float *source, const float *sums, Py_ssize_t count
) noexcept nogil:
    cdef Vec kappa = v.splat_f32(p.kappa), coefficient = v.splat_f32(p.coefficient), power = v.splat_f32(-p.beta), x
    cdef Py_ssize_t at = 0, size
    while at < count:
        x = m.log(F32, v.fma(F32, v.load(sums + at), coefficient, kappa))
        x = m.exp(F32, v.mul(F32, v.clamp(F32, x, v.splat_f32(-1e30), v.splat_f32(1e30)), power))
        size = 4 * (count - at)
        if size >= v.VEC_BYTES:
            v.store(target + at, v.mul(F32, x, v.load(source + at)))
        else:
            v.store_first(target + at, v.mul(F32, x, v.load_first(source + at, size)), size)
        at += v.lanes(F32)


cdef void run_local_response(
    const void *parameters, char **operands, const Window *window, char *scratch
) noexcept nogil:
    """The tensor is one run of elements, and each tap a shifted copy of it, masked where it crosses an edge."""
    cdef const LocalResponse *p = <const LocalResponse *>parameters
    cdef float *sums = <float *>scratch + 2 * p.tile
    cdef int *phases = <int *>scratch + 4 * p.tile
    cdef Py_ssize_t first = window.start[0], count, down, right, start, skipped, taken
    cdef const char *source
    cdef char *target
    while first < window.stop[0]:
        count = min(p.tile, window.stop[0] - first)
        memset(sums, 0, 4 * count + v.VEC_BYTES)
        number_phases(phases, first, count, p.outer.period)
        number_phases(phases + 2 * p.tile, first, count, p.inner.period)
        for down in range(-p.outer.before, p.outer.after + 1):
            for right in range(-p.inner.before, p.inner.after + 1):
                start = first + down * p.outer.step + right * p.inner.step
                skipped = max(0, -start)
                taken = min(count, p.count - start) - skipped
                if taken > 0:
                    source = read(&p.source, operands[0], start + skipped, taken, scratch)
                    add_squares(p, sums + skipped, <const float *>source, phases + skipped, taken, down * p.outer.step,
                                right * p.inner.step)
        target = place(&p.target, operands[1], first, scratch)
        respond(p, <float *>target, <float *>read(&p.source, operands[0], first, count, scratch), sums, count)
        write(&p.target, operands[1], first, count, target)
        first += count


def local_response(LocalResponse parameters):
    return bind(run_local_response, &parameters, sizeof(parameters))


cdef api void over_deviation(const Row *row) noexcept nogil:
    """`sign * a / sqrt(b + epsilon)` in float32. The constants are the sign and epsilon."""
    cdef Vec sign = v.broadcast(F32, row.constants), epsilon = v.broadcast(F32, <const float *>row.constants + 1), root
    cdef Py_ssize_t at = 0
    while at < 4 * row.count:
        root = v.sqrt(F32, v.add(F32, v.load(row.b + at), epsilon))
        v.store(row.target + at, v.div(F32, v.mul(F32, sign, v.load(row.a + at)), root))
        at += v.VEC_BYTES


cdef inline void multiply_add_lane(Row row, Lane lane) noexcept nogil:
    cdef Py_ssize_t at = 0, size = v.size_of(lane), lanes = v.lanes(F32)
    cdef Vec a
    while at < row.count:
        a = v.fma(F32, v.load_as(F32, lane, row.a + at * size, lanes), v.load(row.b + 4 * at), v.load(row.c + 4 * at))
        prepare_to_store(row.target + at * size)
        v.store_as(lane, F32, row.target + at * size, a, lanes)
        at += lanes


cdef api void multiply_add(const Row *row) noexcept nogil:
    """`a * b + c`, where b and c are float32."""
    if row.lane == F32:
        multiply_add_lane(row[0], F32)
    else:
        multiply_add_lane(row[0], F16)
