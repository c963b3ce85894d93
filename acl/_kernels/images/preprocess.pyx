"""From a camera frame to a network's input, a row at a time.

For each source row that is needed, the left and right neighbours of every output are picked as pairs of bytes, turned
into RGB and blended. Two such rows are blended, scaled and stored. Colours are 16-bit lanes with FRACTION_BITS.
"""

from libc.stdint cimport int32_t

from acl._kernels cimport simd as v
from acl._kernels.images.color_planes cimport ColorPlane, row_of
from acl._kernels.images.image_rows cimport WRITE_AHEAD
from acl._kernels.images.picking cimport pick_row
from acl._kernels.images.rounding_store cimport store_rounded
from acl._kernels.images.table_formats cimport Picking, RowPair
from acl._kernels.images.yuv cimport (
    FRACTION_BITS,
    Decoder,
    YuvDecoding,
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
    ColorPlane[3] planes  # One with all the components, luma and then both chromas, or one for each.
    Address[3] pickings
    int plane_count
    int components  # Three; or one, if only gray is wanted of a frame that has it.
    Address row_pairs
    Address column_weights  # Q15, of the right neighbour.
    bint is_yuv
    YuvDecoding decoding
    int32_t[3] luma  # Q15, for R, G and B.
    int channels  # Of the target: three, or one for gray.
    bint is_reversed  # YUV becomes BGR. Other components are picked in the target's order.
    bint channels_last
    float[3] scales, biases  # From colours to the target's values.
    float[3] padding  # The colour around the picture.
    Lane stored
    int target_operand
    Py_ssize_t top, left, height, width  # Where the picture lies in the target.
    Py_ssize_t target_width, row_stride, plane_stride
    Py_ssize_t pitch  # The bytes of a 16-bit plane of one row in scratch.


cdef enum:
    FACTOR_COUNT = 16 + 2  # The widest vector, from any of a pixel's channels.


# For the elements of a row of one of the target's planes.
cdef struct LevelScaling:
    float[FACTOR_COUNT] scales, biases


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


cdef inline Vec luma_of(const int32_t *factors, Rgb color) noexcept nogil:
    cdef Vec red = v.mul_q15(color.r, v.splat(S16, factors[0])), green = v.mul_q15(color.g, v.splat(S16, factors[1]))
    return v.add(S16, v.add(S16, red, green), v.mul_q15(color.b, v.splat(S16, factors[2])))


cdef inline void resize_gray(const Preprocess *p, char *target, const char *pairs) noexcept nogil:
    cdef const char *weights = <const char *>p.column_weights
    cdef Decoder k = decoder(&p.decoding)
    cdef Vec luma[3]
    cdef Py_ssize_t at = 0
    luma[1] = luma[2] = v.splat(U8, 128)
    while at < 2 * p.width:
        luma[0] = v.load(pairs + at)
        if p.is_yuv:
            v.store(target + at, blended_yuv(&k, luma, v.load(weights + at)).g)
        else:
            v.store(target + at, blended_bytes(luma[0], v.load(weights + at)))
        at += VEC_BYTES


cdef inline void resize_colors(bint is_yuv, const Preprocess *p, char *target, const char *pairs) noexcept nogil:
    cdef Py_ssize_t pitch = p.pitch, end = 2 * p.width, at = 0
    cdef int plane_count = p.plane_count if is_yuv else 1
    cdef bint channels_last = p.channels_last, is_reversed = is_yuv and p.is_reversed, is_gray = p.channels == 1
    cdef const char *weights = <const char *>p.column_weights
    cdef Decoder k = decoder(&p.decoding)
    cdef Vec components[3]
    cdef Vec weight
    cdef Rgb color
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
        if is_reversed:
            color = rgb(color.b, color.g, color.r)
        if channels_last:
            components[0], components[1], components[2] = color.r, color.g, color.b
            v.store_interleaved(U16, 3, target + 3 * at, components)
        elif is_gray:
            v.store(target + at, luma_of(p.luma, color))
        else:
            v.store(target + at, color.r)
            v.store(target + pitch + at, color.g)
            v.store(target + 2 * pitch + at, color.b)
        at += VEC_BYTES


cdef void resize_row(
    const Preprocess *p, char *target, char **operands, Py_ssize_t y, Py_ssize_t upcoming, bint reuses_chroma,
    char *pairs
) noexcept nogil:
    """Leaves source row `y` in the target's layout. The pairs may still have its chroma, from the row above."""
    cdef int plane, halving
    for plane in range(1 if reuses_chroma else p.plane_count):
        halving = plane > 0  # Only 4:2:0 has planes of chroma.
        pick_row(<const Picking *>p.pickings[plane], pairs + plane * p.pitch,
                 row_of(&p.planes[plane], operands, y >> halving),
                 row_of(&p.planes[plane], operands, upcoming >> halving))
    if p.components == 1:
        resize_gray(p, target, pairs)
    elif p.is_yuv:
        resize_colors(True, p, target, pairs)
    else:
        resize_colors(False, p, target, pairs)


cdef struct VectorScaling:
    Vec scale, bias


cdef inline VectorScaling scaling_at(const LevelScaling *factors, Py_ssize_t element) noexcept nogil:
    cdef VectorScaling scaling
    scaling.scale, scaling.bias = v.load(&factors.scales[element % 3]), v.load(&factors.biases[element % 3])
    return scaling


cdef inline void store_scaled(
    Lane stored, char *target, const char *source, VectorScaling scaling, Py_ssize_t count
) noexcept nogil:
    cdef Vec values = v.mul(F32, v.load_as(F32, S16, source, v.lanes(F32)), scaling.scale)
    store_rounded(stored, F32, target, v.add(F32, values, scaling.bias), count)


cdef inline void normalize_as(
    Lane stored, char *target, const char *source, const LevelScaling *factors, Py_ssize_t count
) noexcept nogil:
    """Three vectors hold whole pixels."""
    cdef Py_ssize_t lanes = v.lanes(F32), step = lanes * v.size_of(stored), at = 0
    cdef VectorScaling first = scaling_at(factors, 0), second = scaling_at(factors, lanes)
    cdef VectorScaling third = scaling_at(factors, 2 * lanes)
    while at + 3 * lanes <= count:
        v.prefetch(target + WRITE_AHEAD)
        v.prefetch(target + WRITE_AHEAD + 3 * step // 2)
        store_scaled(stored, target, source + 2 * at, first, lanes)
        store_scaled(stored, target + step, source + 2 * (at + lanes), second, lanes)
        store_scaled(stored, target + 2 * step, source + 2 * (at + 2 * lanes), third, lanes)
        target, at = target + 3 * step, at + 3 * lanes
    while at + lanes <= count:
        store_scaled(stored, target, source + 2 * at, first, lanes)
        target, at, first, second = target + step, at + lanes, second, third
    if at < count:
        store_scaled(stored, target, source + 2 * at, first, count & (lanes - 1))


cdef void normalize(
    Lane stored, char *target, const char *source, const LevelScaling *factors, Py_ssize_t count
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


# Scratch has four rows of three planes: a blend, two resized source rows, and the pairs that were picked last.
cdef struct HeldRows:
    Py_ssize_t[2] resized  # Which source rows they are.
    Py_ssize_t picked


cdef inline const char *resized_row(
    const Preprocess *p, char **operands, Py_ssize_t y, Py_ssize_t upcoming, Py_ssize_t keep, HeldRows *held,
    char *scratch
) noexcept nogil:
    """If source row `keep` is held, it stays."""
    cdef int slot = held.resized[1] == y or (held.resized[0] != y and held.resized[0] == keep)
    cdef Py_ssize_t row_bytes = 3 * p.pitch
    cdef char *row = scratch + (1 + slot) * row_bytes
    if held.resized[slot] != y:
        resize_row(p, row, operands, y, upcoming, y >> 1 == held.picked >> 1, scratch + 3 * row_bytes)
        held.resized[slot] = held.picked = y
    return row


cdef inline void blend_rows(
    const Preprocess *p, char **operands, const RowPair *pair, HeldRows *held, char *scratch
) noexcept nogil:
    """Into the start of scratch."""
    cdef const char *upper = resized_row(p, operands, pair.upper, pair[1].upper, pair.lower, held, scratch)
    cdef const char *lower = resized_row(p, operands, pair.lower, pair[1].lower, pair.upper, held, scratch)
    cdef Vec weight = v.splat(S16, pair.weight)
    cdef Py_ssize_t at = 0, size = p.channels * p.pitch
    while at < size:
        v.store(scratch + at, blended(v.load(upper + at), v.load(lower + at), weight))
        at += VEC_BYTES


cdef inline void make_factors(
    const Preprocess *p, int plane, LevelScaling *picture, LevelScaling *padding
) noexcept nogil:
    """The padding's scales are zero, so it can be made from whatever scratch holds."""
    cdef int index, channel
    for index in range(FACTOR_COUNT):
        channel = index % 3 if p.channels_last else plane
        picture.scales[index], picture.biases[index] = p.scales[channel], p.biases[channel]
        padding.scales[index], padding.biases[index] = 0, p.padding[channel] * p.scales[channel] + p.biases[channel]


cdef void run_preprocess(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Preprocess *p = <const Preprocess *>parameters
    cdef int planes = 1 if p.channels_last else p.channels, elements = p.channels // planes, plane
    cdef Py_ssize_t pixel_bytes = elements * v.size_of(p.stored), right = p.left + p.width, row
    cdef LevelScaling picture[3]
    cdef LevelScaling padding[3]
    cdef HeldRows held
    cdef bint is_in_picture
    cdef char *target
    held.resized[0] = held.resized[1] = held.picked = -1
    for plane in range(planes):
        make_factors(p, plane, &picture[plane], &padding[plane])
    for row in range(window.start[0], window.stop[0]):
        is_in_picture = p.top <= row < p.top + p.height
        if is_in_picture:
            blend_rows(p, operands, <const RowPair *>p.row_pairs + (row - p.top), &held, scratch)
        for plane in range(planes):
            target = operands[p.target_operand] + row * p.row_stride + plane * p.plane_stride
            if not is_in_picture:
                normalize(p.stored, target, scratch, &padding[plane], p.target_width * elements)
                continue
            normalize(p.stored, target + p.left * pixel_bytes, scratch + plane * p.pitch, &picture[plane],
                      p.width * elements)
            if p.width < p.target_width:
                normalize(p.stored, target, scratch, &padding[plane], p.left * elements)
                normalize(p.stored, target + right * pixel_bytes, scratch, &padding[plane],
                          (p.target_width - right) * elements)


def preprocess(Preprocess parameters):
    return bind(run_preprocess, &parameters, sizeof(parameters))
