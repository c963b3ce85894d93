"""Local response normalisation, and the row kernels of batch normalisation."""

from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.simd cimport maths as m
from acl._kernels.elementwise.rows cimport Row, prepare_to_store
from acl._kernels.reduction.stream cimport Stream, place, read, write
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F16, F32, F64, U32, Lane, Vec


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


cdef struct ResponseTile:
    Py_ssize_t first
    Py_ssize_t count
    char *buffer
    int *outer_phases
    int *inner_phases


cdef inline void add_squares(
    Lane lane, const LocalResponse *p, const ResponseTile *tile, char *sums, const float *source, Py_ssize_t skipped,
    Py_ssize_t count, Py_ssize_t outer_shift, Py_ssize_t inner_shift
) noexcept nogil:
    """One tap, for `count` elements of the tile after the `skipped` ones. The sums are in `lane`."""
    cdef Py_ssize_t at = 0, outer_period = p.outer.period, inner_period = p.inner.period
    cdef const int *outer_phases = tile.outer_phases + skipped
    cdef const int *inner_phases = tile.inner_phases + skipped
    cdef Vec x
    sums += skipped * v.size_of(lane)
    while at < count:
        x = v.load(source + at) if at + v.lanes(F32) <= count else v.load_first(source + at, 4 * (count - at))
        x = v.bit_and(x, is_inside(outer_phases + at, outer_shift, outer_period))
        x = v.bit_and(x, is_inside(inner_phases + at, inner_shift, inner_period))
        x = x if lane == F32 else v.widen_low(F32, x)
        v.store(sums, v.fma(lane, x, x, v.load(sums)))
        at, sums = at + v.lanes(lane), sums + v.VEC_BYTES


cdef inline void sum_squares(
    Lane lane, const LocalResponse *p, const ResponseTile *tile, const char *data, char *sums
) noexcept nogil:
    """The tensor is one run of elements, and each tap a shifted copy of it, masked where it crosses an edge."""
    cdef Py_ssize_t down, right, start, skipped, taken
    cdef const float *source
    memset(sums, 0, v.size_of(lane) * tile.count + v.VEC_BYTES)
    for down in range(-p.outer.before, p.outer.after + 1):
        for right in range(-p.inner.before, p.inner.after + 1):
            start = tile.first + down * p.outer.step + right * p.inner.step
            skipped = max(0, -start)
            taken = min(tile.count, p.count - start) - skipped
            if taken > 0:
                source = <const float *>read(&p.source, data, start + skipped, taken, tile.buffer)
                add_squares(lane, p, tile, sums, source, skipped, taken, down * p.outer.step, right * p.inner.step)


cdef bint respond(
    const LocalResponse *p, float *target, const float *source, float *sums, Py_ssize_t count
) noexcept nogil:
    """Leaves in `sums` a mask of the results that float32 got right, and returns whether that is all of them."""
    cdef Vec kappa = v.splat_f32(p.kappa), coefficient = v.splat_f32(p.coefficient), power = v.splat_f32(-p.beta)
    cdef Vec largest_logarithm = v.splat_f32(32 / max(1, p.beta, -p.beta)), any_lost = v.zero(), x, is_sound
    cdef Py_ssize_t at = 0, size
    while at < count:
        x = m.log(F32, v.fma(F32, v.load(sums + at), coefficient, kappa))
        is_sound = v.less(F32, v.abs(F32, x), largest_logarithm)
        v.store(sums + at, is_sound)
        any_lost = v.bit_or(any_lost, v.bit_not(is_sound))
        x = m.exp(F32, v.mul(F32, x, power))
        size = 4 * (count - at)
        if size >= v.VEC_BYTES:
            v.store(target + at, v.mul(F32, x, v.load(source + at)))
        else:
            v.store_first(target + at, v.mul(F32, x, v.load_first(source + at, size)), size)
        at += v.lanes(F32)
    return not v.any(any_lost)


cdef void respond_in_float64(
    const LocalResponse *p, float *target, const float *source, const double *sums, const float *is_sound,
    Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t at = 0, lanes
    cdef Vec x
    while at < count:
        lanes = min(v.lanes(F64), count - at)
        x = m.log(F64, v.fma(F64, v.load(sums + at), v.splat_f64(p.coefficient), v.splat_f64(p.kappa)))
        x = m.exp(F64, v.mul(F64, v.clamp(F64, x, v.splat_f64(-1e30), v.splat_f64(1e30)), v.splat_f64(-p.beta)))
        x = v.mul(F64, x, v.load_as(F64, F32, source + at, lanes))
        x = v.select(F32, v.load(is_sound + at), v.load_first(target + at, 4 * lanes), v.narrow(F32, x, x))
        v.store_first(target + at, x, 4 * lanes)
        at += lanes


cdef void run_local_response(
    const void *parameters, char **operands, const Window *window, char *scratch
) noexcept nogil:
    """Each buffer has room for a tile of float64, or for one of float32 with ample slack. The last has slack too."""
    cdef const LocalResponse *p = <const LocalResponse *>parameters
    cdef Py_ssize_t size = 8 * p.tile
    cdef ResponseTile tile = ResponseTile(
        window.start[0], 0, scratch, <int *>(scratch + 2 * size), <int *>(scratch + 3 * size)
    )
    cdef float *sums = <float *>(scratch + size)
    cdef double *wide_sums = <double *>(scratch + 5 * size)
    cdef const float *source
    cdef float *target
    while tile.first < window.stop[0]:
        tile.count = min(p.tile, window.stop[0] - tile.first)
        number_phases(tile.outer_phases, tile.first, tile.count, p.outer.period)
        number_phases(tile.inner_phases, tile.first, tile.count, p.inner.period)
        sum_squares(F32, p, &tile, operands[0], <char *>sums)
        source = <const float *>read(&p.source, operands[0], tile.first, tile.count, tile.buffer)
        target = <float *>place(&p.target, operands[1], tile.first, scratch + 4 * size)
        if not respond(p, target, source, sums, tile.count):
            sum_squares(F64, p, &tile, operands[0], <char *>wide_sums)
            source = <const float *>read(&p.source, operands[0], tile.first, tile.count, tile.buffer)
            respond_in_float64(p, target, source, wide_sums, sums, tile.count)
        write(&p.target, operands[1], tile.first, tile.count, <char *>target)
        tile.first += tile.count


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
