"""From a camera frame to a network's input, a row at a time.

For each source row that is needed, the left and right neighbours of every output are picked as pairs of bytes, turned
into RGB and blended. Two such rows are blended, scaled and stored. Colours are 16-bit lanes with FRACTION_BITS.
"""

from libc.stdint cimport int16_t

from acl._kernels cimport simd as v
from acl._kernels.images.image_rows cimport WRITE_AHEAD
from acl._kernels.images.picking cimport Picking, pick_row
from acl._kernels.images.rounding_store cimport store_rounded
from acl._kernels.images.yuv cimport (
    FRACTION_BITS,
    Decoder,
    Decoding,
    Rgb,
    chroma_terms,
    decoded,
    decoder,
    first_of_pairs,
    rgb,
    second_of_pairs,
)
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport F16, F32, S8, S16, U8, U16, VEC_BYTES, Lane, Vec

VECTOR_BYTES = VEC_BYTES


cdef struct Preprocess:
    Picking[3] planes  # One with all three components, luma and then both chromas, or one for each.
    int plane_count
    Address row_offsets  # For each output row and one more.
    Address row_weights  # Q15, of the lower row.
    Address column_weights  # Q15, of the right neighbour.
    bint is_yuv
    Decoding decoding
    Address factors  # Per plane of the target, a scale and a bias for FACTOR_PERIOD elements.
    Lane stored
    bint channels_last
    Py_ssize_t width, row_stride, plane_stride
    Py_ssize_t pitch  # The bytes of a 16-bit plane of one row in scratch.


cdef enum:
    ROW_OFFSETS = 6  # Of the upper and then the lower source row, in each of three planes.
    FACTOR_PERIOD = 48  # Whole pixels and whole vectors on every tier.


cdef inline Vec blended(Vec first, Vec second, Vec weight) noexcept nogil:
    return v.add(S16, first, v.mul_q15(v.sub(S16, second, first), weight))


cdef inline Vec blended_bytes(Vec pairs, Vec weight) noexcept nogil:
    cdef Vec change = v.dot_byte_pairs(pairs, v.splat(S16, (1 << FRACTION_BITS) * 255 + 256))  # Factors -64 and 64.
    return v.add(S16, v.dot_byte_pairs(pairs, v.splat(S16, 1 << FRACTION_BITS)), v.mul_q15(change, weight))


cdef inline Vec blended_in_gamut(Vec left, Vec right, Vec weight) noexcept nogil:
    cdef Vec white = v.splat(S16, 255 << FRACTION_BITS)
    return blended(v.clamp(S16, left, v.zero(), white), v.clamp(S16, right, v.zero(), white), weight)


cdef inline Rgb blended_yuv(const Decoder *k, const Vec *yuv, Vec weight) noexcept nogil:
    cdef Rgb a = decoded(k, first_of_pairs(yuv[0]), chroma_terms(k, first_of_pairs(yuv[1]), first_of_pairs(yuv[2])))
    cdef Rgb b = decoded(k, second_of_pairs(yuv[0]), chroma_terms(k, second_of_pairs(yuv[1]), second_of_pairs(yuv[2])))
    return rgb(blended_in_gamut(a.r, b.r, weight), blended_in_gamut(a.g, b.g, weight),
               blended_in_gamut(a.b, b.b, weight))


cdef void resize_row(
    const Preprocess *p, char *target, const char *image, const Py_ssize_t *offsets, char *pairs
) noexcept nogil:
    """Leaves the row in the target's layout."""
    cdef Py_ssize_t pitch = p.pitch, end = 2 * p.width, at = 0
    cdef int plane, plane_count = p.plane_count
    cdef bint is_yuv = p.is_yuv, channels_last = p.channels_last
    cdef const char *weights = <const char *>p.column_weights
    cdef Decoder k = decoder(&p.decoding)
    cdef Vec components[3]
    cdef Vec weight
    cdef Rgb color
    for plane in range(plane_count):
        pick_row(&p.planes[plane], pairs + plane * pitch, image + offsets[plane], image + offsets[ROW_OFFSETS + plane])
    while at < end:
        if plane_count == 1:
            v.load_interleaved(U16, 3, pairs + 3 * at, components)
        elif plane_count == 2:
            components[0] = v.load(pairs + at)
            v.load_interleaved(U16, 2, pairs + pitch + 2 * at, components + 1)
        else:
            components[0], components[1] = v.load(pairs + at), v.load(pairs + pitch + at)
            components[2] = v.load(pairs + 2 * pitch + at)
        weight = v.load(weights + at)
        if is_yuv:
            color = blended_yuv(&k, components, weight)
        else:
            color = rgb(blended_bytes(components[0], weight), blended_bytes(components[1], weight),
                        blended_bytes(components[2], weight))
        if channels_last:
            components[0], components[1], components[2] = color.r, color.g, color.b
            v.store_interleaved(U16, 3, target + 3 * at, components)
        else:
            v.store(target + at, color.r)
            v.store(target + pitch + at, color.g)
            v.store(target + 2 * pitch + at, color.b)
        at += VEC_BYTES


cdef inline void store_scaled(
    Lane stored, char *target, const char *source, const float *factors, Py_ssize_t count
) noexcept nogil:
    cdef Vec values = v.mul(F32, v.load_as(F32, S16, source, v.lanes(F32)), v.load(factors))
    store_rounded(stored, F32, target, v.add(F32, values, v.load(factors + FACTOR_PERIOD)), count)


cdef inline void normalize_as(
    Lane stored, char *target, const char *source, const float *factors, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F32), phase = 0
    for _ in range(count // lanes):
        v.prefetch(target + WRITE_AHEAD)
        store_scaled(stored, target, source, factors + phase, lanes)
        target, source = target + lanes * v.size_of(stored), source + 2 * lanes
        phase = 0 if phase == 2 * lanes else phase + lanes
    if count & (lanes - 1):
        store_scaled(stored, target, source, factors + phase, count & (lanes - 1))


cdef void normalize(
    Lane stored, char *target, const char *source, const float *factors, Py_ssize_t count
) noexcept nogil:
    if stored == F32:
        normalize_as(F32, target, source, factors, count)
    elif stored == F16:
        normalize_as(F16, target, source, factors, count)
    elif stored == U8:
        normalize_as(U8, target, source, factors, count)
    elif stored == S8:
        normalize_as(S8, target, source, factors, count)
    elif stored == U16:
        normalize_as(U16, target, source, factors, count)
    else:
        normalize_as(S16, target, source, factors, count)


cdef inline const char *resized_row(
    const Preprocess *p, const char *image, const Py_ssize_t *offsets, Py_ssize_t keep, Py_ssize_t *held, char *scratch
) noexcept nogil:
    """Scratch holds two rows, known by their first offsets; `keep` names the one that must stay."""
    cdef int slot = held[1] == offsets[0] or (held[0] != offsets[0] and held[0] == keep)
    cdef char *row = scratch + 3 * (slot + 1) * p.pitch
    if held[slot] != offsets[0]:
        resize_row(p, row, image, offsets, scratch)
        held[slot] = offsets[0]
    return row


cdef void run_preprocess(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Preprocess *p = <const Preprocess *>parameters
    cdef Py_ssize_t row, at, plane, size = 3 * p.pitch
    cdef const Py_ssize_t *offsets
    cdef const char *upper
    cdef const char *lower
    cdef Vec weight
    cdef Py_ssize_t held[2]
    held[0] = held[1] = v.lowest(v.S64)
    for row in range(window.start[0], window.stop[0]):
        offsets = <const Py_ssize_t *>p.row_offsets + ROW_OFFSETS * row
        upper = resized_row(p, operands[0], offsets, offsets[3], held, scratch)
        lower = resized_row(p, operands[0], offsets + 3, offsets[0], held, scratch)
        weight, at = v.splat(S16, (<const int16_t *>p.row_weights)[row]), 0
        while at < size:
            v.store(scratch + at, blended(v.load(upper + at), v.load(lower + at), weight))
            at += VEC_BYTES
        for plane in range(1 if p.channels_last else 3):
            normalize(p.stored, operands[1] + row * p.row_stride + plane * p.plane_stride, scratch + plane * p.pitch,
                      <const float *>p.factors + 2 * FACTOR_PERIOD * plane, p.width * (3 if p.channels_last else 1))


def preprocess(Preprocess parameters):
    return bind(run_preprocess, &parameters, sizeof(parameters))
