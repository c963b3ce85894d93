"""The two ends of a separable resize: source rows are blended into floats, and results are stored as any type."""

from acl._kernels cimport simd as v
from acl._kernels.images.image_rows cimport WRITE_AHEAD
from acl._kernels.images.rounding_store cimport store_rounded
from acl._kernels.simd cimport F16, F32, F64, S8, S16, S32, U8, U16, VEC_BYTES, Lane, Vec


cdef struct RowTaps:
    const Py_ssize_t *offsets
    const char *weights  # After a bias, which is the constant border's share.
    Py_ssize_t count
    Py_ssize_t ahead  # From these rows to those of the next tile.


cdef inline Vec weight(Lane lane, const char *weights, Py_ssize_t index) noexcept nogil:
    return v.broadcast(lane, weights + index * v.size_of(lane))


cdef inline Vec accumulated(Lane lane, bint is_float, Vec total, Vec values, Vec weights) noexcept nogil:
    """`is_float` says what the result will be: an integer one must be the same on every tier."""
    return v.fma(lane, values, weights, total) if is_float else v.add(lane, total, v.mul(lane, values, weights))


cdef inline Vec with_row(
    Lane stored, Lane lane, Vec total, const char *row, Py_ssize_t count, Vec factor
) noexcept nogil:
    return accumulated(lane, v.is_float(stored), total, v.load_as(lane, stored, row, count), factor)


cdef inline void blend_vectors(
    Lane stored, Lane lane, bint is_four, Py_ssize_t count, char *target, const char *source, RowTaps taps
) noexcept nogil:
    """One vector of `count` elements, or four."""
    cdef Py_ssize_t tap, step = count * v.size_of(stored)
    cdef Vec a = weight(lane, taps.weights, 0), b = a, c = a, d = a, factor
    cdef const char *row
    for tap in range(taps.count):
        row, factor = source + taps.offsets[tap], weight(lane, taps.weights, tap + 1)
        v.prefetch(row + taps.ahead)
        a = with_row(stored, lane, a, row, count, factor)
        if is_four:
            if 4 * step > 64:
                v.prefetch(row + taps.ahead + 64)
            if 4 * step > 128:
                v.prefetch(row + taps.ahead + 128)
                v.prefetch(row + taps.ahead + 192)
            b = with_row(stored, lane, b, row + step, count, factor)
            c = with_row(stored, lane, c, row + 2 * step, count, factor)
            d = with_row(stored, lane, d, row + 3 * step, count, factor)
    v.store(target, a)
    if is_four:
        v.store(target + VEC_BYTES, b)
        v.store(target + 2 * VEC_BYTES, c)
        v.store(target + 3 * VEC_BYTES, d)


cdef inline void blend_run(
    Lane stored, Lane lane, char *target, const char *source, Py_ssize_t count, RowTaps taps
) noexcept nogil:
    """It may write a vector past the end."""
    cdef int size = v.size_of(lane), stored_size = v.size_of(stored)
    cdef Py_ssize_t lanes = v.lanes(lane), at = 0
    if lane != F64 and not v.IS_SCALAR and count >= 4 * lanes:
        while at < count:
            at = min(at, count - 4 * lanes)
            blend_vectors(stored, lane, True, lanes, target + at * size, source + at * stored_size, taps)
            at += 4 * lanes
    while at < count:
        blend_vectors(stored, lane, False, min(lanes, count - at), target + at * size, source + at * stored_size, taps)
        at += lanes


cdef inline void narrow_run(Lane stored, Lane lane, char *target, const char *source, Py_ssize_t count) noexcept nogil:
    cdef int size = v.size_of(lane), stored_size = v.size_of(stored)
    cdef Py_ssize_t lanes = v.lanes(lane), at = 0
    if count < lanes:
        store_rounded(stored, lane, target, v.load(source), count & (lanes - 1))  # The mask shows GCC its range.
        return
    while at < count:
        at = min(at, count - lanes)
        v.prefetch(target + at * stored_size + WRITE_AHEAD)
        store_rounded(stored, lane, target + at * stored_size, v.load(source + at * size), lanes)
        at += lanes


# Pixels of an operand's row, and their dense counterpart in scratch.
cdef struct Transfer:
    char *operand
    char *scratch
    Py_ssize_t pixels, channels, pixel_stride
    const RowTaps *taps  # To read source rows; NULL to write the target's.
    double offset  # For the target's integers, once they are rounded.


cdef inline void round_and_add(Lane lane, char *values, Py_ssize_t count, double offset) noexcept nogil:
    """It may write a vector past the end."""
    cdef Vec offsets = v.splat_f32(offset) if lane == F32 else v.splat_f64(offset)
    cdef char *end = values + count * v.size_of(lane)
    while values < end:
        v.store(values, v.add(lane, v.round(lane, v.load(values)), offsets))
        values += VEC_BYTES


cdef inline void transfer_as(Lane stored, Lane lane, const Transfer *t) noexcept nogil:
    cdef bint is_dense = t.pixel_stride == t.channels * v.size_of(stored)
    cdef Py_ssize_t count = t.pixels * t.channels if is_dense else t.channels
    cdef char *operand = t.operand
    cdef char *scratch = t.scratch
    for _ in range(1 if is_dense else t.pixels):
        if t.taps:
            blend_run(stored, lane, scratch, operand, count, t.taps[0])
        elif stored != F32:
            narrow_run(stored, lane, operand, scratch, count)
        operand, scratch = operand + t.pixel_stride, scratch + count * v.size_of(lane)


cdef inline void transfer_integers(Lane stored, Lane lane, const Transfer *t) noexcept nogil:
    if t.offset:
        round_and_add(lane, t.scratch, t.pixels * t.channels, t.offset)
    if stored == U8:
        transfer_as(U8, lane, t)
    elif stored == S8:
        transfer_as(S8, lane, t)
    elif stored == U16:
        transfer_as(U16, lane, t)
    elif stored == S16 or lane == F32:
        transfer_as(S16, lane, t)
    else:
        transfer_as(S32, lane, t)


cdef inline void transfer_any(Lane stored, Lane lane, const Transfer *t) noexcept nogil:
    if stored == F32:
        transfer_as(F32, F32, t)
    elif stored == F16:
        transfer_as(F16, F32, t)
    elif lane == F32:
        transfer_integers(stored, F32, t)
    else:
        transfer_integers(stored, F64, t)
