"""Loops over runs of elements, before and after a depthwise sweep. In scratch they may overrun by a vector."""

from acl._kernels cimport simd as v
from acl._kernels.matrix.output_stage cimport OutputStage, SumRows
from acl._kernels.simd cimport F32, IS_SCALAR, S32, VEC_BYTES, Lane, Vec


cdef struct RunLoop:
    Py_ssize_t count, source_step, target_step  # In bytes.


cdef struct Runs:
    RunLoop rows, pixels
    Py_ssize_t length  # In elements.


cdef inline Vec real_values(Lane lane, const char *source, Py_ssize_t count, Vec offset) noexcept nogil:
    cdef Vec values = v.load_as(F32, lane, source, count)
    return values if v.is_float(lane) else v.sub(F32, values, offset)


cdef inline void widen_vectors(
    Lane lane, int vectors, Py_ssize_t count, float *target, const char *source, Runs runs, Vec offset
) noexcept nogil:
    """One, two or four vectors of every run."""
    cdef Py_ssize_t lanes = v.lanes(F32), size = lanes * v.size_of(lane), row, _
    cdef const char *inputs
    cdef char *outputs
    for row in range(runs.rows.count):
        inputs, outputs = source + row * runs.rows.source_step, <char *>target + row * runs.rows.target_step
        for _ in range(runs.pixels.count):
            v.store(outputs, real_values(lane, inputs, count, offset))
            if vectors > 1:
                v.store(outputs + VEC_BYTES, real_values(lane, inputs + size, lanes, offset))
            if vectors > 2:
                v.store(outputs + 2 * VEC_BYTES, real_values(lane, inputs + 2 * size, lanes, offset))
                v.store(outputs + 3 * VEC_BYTES, real_values(lane, inputs + 3 * size, lanes, offset))
            inputs += runs.pixels.source_step
            outputs += runs.pixels.target_step


cdef inline void widen_runs(Lane lane, float *target, const char *source, Runs runs, float offset) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F32), size = v.size_of(lane), at = 0
    cdef Vec offsets = v.splat_f32(offset)
    if runs.length < lanes:
        widen_vectors(lane, 1, runs.length, target, source, runs, offsets)
        return
    while at < runs.length:
        if runs.length - at > 3 * lanes and runs.length >= 4 * lanes and not IS_SCALAR:
            at = min(at, runs.length - 4 * lanes)
            widen_vectors(lane, 4, lanes, target + at, source + at * size, runs, offsets)
            at += 4 * lanes
        elif runs.length - at > lanes and runs.length >= 2 * lanes and not IS_SCALAR:
            at = min(at, runs.length - 2 * lanes)
            widen_vectors(lane, 2, lanes, target + at, source + at * size, runs, offsets)
            at += 2 * lanes
        else:
            at = min(at, runs.length - lanes)
            widen_vectors(lane, 1, lanes, target + at, source + at * size, runs, offsets)
            at += lanes


cdef inline void fill(float *target, Vec value, Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    cdef Py_ssize_t at = 0
    while at < count:
        v.store(target + at, value)
        at += step


cdef inline void clear(float *target, Py_ssize_t count) noexcept nogil:
    """With negative zeros, or the compiler would call memset for a vector or two."""
    fill(target, v.splat_f32(-0.0), count, v.lanes(F32))


cdef inline void repeat_pixel(void *target, const void *pixel, Py_ssize_t channels, Py_ssize_t count) noexcept nogil:
    """`count` words that cycle through fewer channels than a vector has."""
    if channels == 1:
        fill(<float *>target, v.broadcast(F32, pixel), count, v.lanes(F32))
    else:
        fill(<float *>target, v.load(pixel), count, channels)


cdef inline void repeat_each(
    float *target, const float *source, Py_ssize_t count, Py_ssize_t times, Py_ssize_t first_times
) noexcept nogil:
    """`count` values: the source's first so many times, and then each of its others."""
    while count > 0:
        fill(target, v.broadcast(F32, source), min(first_times, count), v.lanes(F32))
        target, source, count, first_times = target + first_times, source + 1, count - first_times, times


cdef inline void take_every(
    float *target, const float *source, Py_ssize_t pixels, Py_ssize_t channels, Py_ssize_t stride
) noexcept nogil:
    """Pixels `stride` apart, each smaller than a vector. It may read two vectors past the last."""
    cdef Py_ssize_t lanes = v.lanes(F32), at = 0
    if channels == 1 and stride == 2:
        while at < pixels:
            v.store(target + at, v.even(F32, v.load(source + 2 * at), v.load(source + 2 * at + lanes)))
            at += lanes
    else:
        for at in range(pixels):
            v.store(target + at * channels, v.load(source + at * stride * channels))


cdef inline void add_sums(bint are_integers, char *totals, const char *sums, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at = 0
    cdef Vec total, more
    while at < size:
        total, more = v.load(totals + at), v.load(sums + at)
        v.store(totals + at, v.add(S32, total, v.round_to_s32(more)) if are_integers else v.add(F32, total, more))
        at += VEC_BYTES


cdef inline void add_biases(
    const OutputStage *stage, const SumRows *rows, const float *biases, bint are_floats
) noexcept nogil:
    """Whole sums become int32 with their biases, or real values for a float result. Integer biases may be NULL."""
    cdef const float *multipliers = <const float *>stage.multipliers + rows.channel
    cdef Py_ssize_t row, at, columns = rows.columns
    cdef bint is_real = stage.lane == F32
    cdef float *sums
    cdef Vec values
    for row in range(rows.count):
        sums, at = <float *>(rows.sums + row * rows.sums_stride), 0
        while at < columns:
            values = v.round_to_s32(v.load(sums + at)) if are_floats else v.load(sums + at)
            if is_real:
                values = v.add(F32, v.mul(F32, v.s32_to_f32(values), v.load(multipliers + at)), v.load(biases + at))
            elif biases != NULL:
                values = v.add(S32, values, v.load(biases + at))
            v.store(sums + at, values)
            at += v.lanes(F32)
