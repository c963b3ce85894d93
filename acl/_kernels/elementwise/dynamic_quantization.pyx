"""Quantization by a range that is found at run time, over chunks of contiguous floats."""

from acl._kernels cimport simd as v
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F32, S16, S32, U8, VEC_BYTES, Lane, Vec


cdef struct Chunks:
    Py_ssize_t count, size  # Of all the elements, and of a chunk.


cdef inline Vec load_before(const float *x, Py_ssize_t at, Py_ssize_t end) noexcept nogil:
    return v.load_first(x + min(at, end), 4 * max(0, min(end - at, v.lanes(F32))))


cdef inline Vec lower(Lane lane, Vec kept, Vec other) noexcept nogil:
    """`kept`, if `other` is NaN."""
    return v.select(lane, v.less(lane, other, kept), other, kept) if v.MAX_KEEPS_NAN else v.min(lane, other, kept)


cdef inline Vec higher(Lane lane, Vec kept, Vec other) noexcept nogil:
    return v.select(lane, v.less(lane, kept, other), other, kept) if v.MAX_KEEPS_NAN else v.max(lane, other, kept)


cdef void find_range(const float *x, Py_ssize_t count, float *extremes) noexcept nogil:
    """The lowest and the highest of zero and the elements other than NaN."""
    cdef Py_ssize_t lanes = v.lanes(F32), at = 0
    cdef Vec low = v.zero(), high = low, other_low = low, other_high = low, a, b
    while at + 2 * lanes <= count:
        a, b = v.load(x + at), v.load(x + at + lanes)
        low, high = lower(F32, low, a), higher(F32, high, a)
        other_low, other_high = lower(F32, other_low, b), higher(F32, other_high, b)
        at += 2 * lanes
    a, b = load_before(x, at, count), load_before(x, at + lanes, count)
    extremes[0] = v.first_f32(v.fold(F32, lower(F32, lower(F32, low, a), lower(F32, other_low, b)), lower))
    extremes[1] = v.first_f32(v.fold(F32, higher(F32, higher(F32, high, a), higher(F32, other_high, b)), higher))


cdef void run_ranges(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef Chunks p = (<const Chunks *>parameters)[0]
    cdef Py_ssize_t chunk
    for chunk in range(window.start[0], window.stop[0]):
        find_range(<const float *>operands[0] + chunk * p.size, min(p.size, p.count - chunk * p.size),
                   <float *>operands[1] + 2 * chunk)


cdef void run_scaling(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """From the chunks' ranges to the scale and the offset."""
    cdef float extremes[2]
    cdef float *scaling = <float *>operands[1]
    find_range(<const float *>operands[0], (<const Chunks *>parameters).count, extremes)
    scaling[0] = (extremes[1] - extremes[0]) / <float>255
    if scaling[0] == 0:
        scaling[0] = 1
    scaling[1] = v.first_f32(code_of(v.round(F32, v.splat_f32(-extremes[0] / scaling[0]))))


cdef inline Vec code_of(Vec whole) noexcept nogil:
    """Clamp to a byte. NaN gives 0."""
    return v.min(F32, higher(F32, v.zero(), whole), v.splat_f32(255))


cdef struct Scaling:
    Vec scale, inverse, offset


cdef inline Vec by_product(Vec x, Scaling s, Vec *error) noexcept nogil:
    """It rounds as the quotient does, unless `error` grows to nearly a half or beyond."""
    cdef Vec steps = v.mul(F32, x, s.inverse), whole = v.round(F32, steps)
    error[0] = v.max(S32, error[0], v.abs(F32, v.sub(F32, steps, whole)))
    return v.round_to_s32(v.add(F32, whole, s.offset))


cdef inline Vec by_quotient(Vec x, Scaling s) noexcept nogil:
    return v.round_to_s32(code_of(v.add(F32, v.round(F32, v.div(F32, x, s.scale)), s.offset)))


cdef inline Vec quantized(Vec a, Vec b, Vec c, Vec d, Scaling s) noexcept nogil:
    cdef Vec error = v.zero()
    cdef Vec low = v.narrow(S16, by_product(a, s, &error), by_product(b, s, &error))
    cdef Vec high = v.narrow(S16, by_product(c, s, &error), by_product(d, s, &error))
    if v.any(v.less(S32, v.splat_f32(0.4999), error)):
        low = v.narrow(S16, by_quotient(a, s), by_quotient(b, s))
        high = v.narrow(S16, by_quotient(c, s), by_quotient(d, s))
    return v.narrow(U8, low, high)


cdef void run_codes(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef Chunks p = (<const Chunks *>parameters)[0]
    cdef const float *x = <const float *>operands[0]
    cdef char *target = operands[2]
    cdef Scaling s
    s.scale, s.offset = v.broadcast(F32, operands[1]), v.broadcast(F32, operands[1] + 4)
    s.inverse = v.div(F32, v.splat_f32(1), s.scale)
    cdef Py_ssize_t n = v.lanes(F32), at = window.start[0] * p.size, end = min(window.stop[0] * p.size, p.count)
    while at + VEC_BYTES <= end:
        v.store(target + at,
                quantized(v.load(x + at), v.load(x + at + n), v.load(x + at + 2 * n), v.load(x + at + 3 * n), s))
        at += VEC_BYTES
    if at < end:
        v.store_first(target + at, quantized(load_before(x, at, end), load_before(x, at + n, end),
                                             load_before(x, at + 2 * n, end), load_before(x, at + 3 * n, end), s),
                      end - at)


def ranges(Chunks parameters):
    return bind(run_ranges, &parameters, sizeof(parameters))


def scaling(Chunks parameters):
    return bind(run_scaling, &parameters, sizeof(parameters))


def codes(Chunks parameters):
    return bind(run_codes, &parameters, sizeof(parameters))
