"""Colour conversion, two rows at a time: a format's reader, then arithmetic if the colour model changes, then a writer.

A vector of bytes is worked on as its even and its odd pixels, whose 16-bit lanes line up with the chroma's.
"""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from acl._kernels cimport simd as v
from acl._kernels.images.channel_swap cimport swap_channels
from acl._kernels.images.color_formats cimport (
    GRAY,
    HSV,
    I420,
    NV12,
    RGB,
    RGBA,
    Format,
    ColorRows,
    Yuv,
    channel_count,
    is_planar,
    is_reversed,
    is_yuv,
    prefetch_pixels,
    read_rgb,
    read_yuv,
    shuffled,
    write_packed,
    write_planar,
    write_rgb,
    yuv,
)
from acl._kernels.images.color_planes cimport ColorPlane, row_of
from acl._kernels.images.hsv cimport from_hsv, to_hsv
from acl._kernels.images.image_rows cimport WRITE_AHEAD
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
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport IS_SCALAR, S16, U8, U16, U32, VEC_BYTES, Vec


cdef extern from "simd/permuting.h" nogil:
    const uint8_t[16] ALTERNATE
    Vec permute_words(Vec a, Vec indices)


cdef struct YuvEncoding:
    int32_t[3] luma  # Q16, for R, G and B.
    int32_t black  # Q8, with a half for rounding.
    int32_t[3] u  # Q15.
    int32_t[3] v


cdef struct Recoloring:
    Format source, target
    Py_ssize_t height, width
    ColorPlane[3] source_planes, target_planes
    Py_ssize_t together  # How many rows lie end to end and are converted as one, so that thin frames fill vectors.
    YuvDecoding decoding
    YuvEncoding encoding
    # To or from four channels: the words that each block of four pixels takes, its shuffle, and the words to keep.
    uint8_t[16] spreading, reordering, compaction


cdef struct Encoder:
    Rgb luma, u, v
    Vec black


cdef inline Vec packed(Vec even, Vec odd) noexcept nogil:
    """Rounded and clamped to bytes. A multiply shifts, since the shuffle units are the busy ones."""
    cdef Vec unit = v.splat(S16, 1 << (15 - FRACTION_BITS))
    return v.pack(U8, v.mul_q15(even, unit), v.mul_q15(odd, unit))


cdef inline Vec merged(Vec even, Vec odd) noexcept nogil:
    return shuffled(ALTERNATE, packed(even, odd))


cdef inline void write_decoded(Format form, char *row, Py_ssize_t x, Yuv pixels, const Decoder *k) noexcept nogil:
    cdef Vec no_color = v.sub(S16, v.zero(), k.black)
    cdef Rgb terms = rgb(no_color, no_color, no_color)
    if form != GRAY:
        terms = chroma_terms(k, first_of_pairs(pixels.uv), second_of_pairs(pixels.uv))
    cdef Rgb even = decoded(k, first_of_pairs(pixels.y), terms), odd = decoded(k, second_of_pairs(pixels.y), terms)
    if form == GRAY:
        v.store(row + x, merged(even.r, odd.r))
    else:
        write_rgb(form, row, x, rgb(packed(even.r, odd.r), packed(even.g, odd.g), packed(even.b, odd.b)), ALTERNATE)


cdef inline Vec weighted_luma(const Encoder *k, Vec r, Vec g, Vec b) noexcept nogil:
    return v.add(U16, v.add(U16, v.mul_high(U16, r, k.luma.r), v.mul_high(U16, g, k.luma.g)),
                 v.add(U16, v.mul_high(U16, b, k.luma.b), k.black))


cdef inline Vec luma_of(const Encoder *k, Rgb p) noexcept nogil:
    cdef Vec even = weighted_luma(k, first_of_pairs(p.r), first_of_pairs(p.g), first_of_pairs(p.b))
    cdef Vec odd = weighted_luma(k, second_of_pairs(p.r), second_of_pairs(p.g), second_of_pairs(p.b))
    return v.bit_or(v.shift_right(U16, even, 8), second_of_pairs(odd))


cdef inline Rgb pair_sums(Rgb p, int factor) noexcept nogil:
    cdef Vec factors = v.splat(U8, factor)
    return rgb(v.dot_byte_pairs(p.r, factors), v.dot_byte_pairs(p.g, factors), v.dot_byte_pairs(p.b, factors))


cdef inline Vec weighted_chroma(Rgb weights, Rgb means) noexcept nogil:
    cdef Vec red_green = v.add(S16, v.mul_q15(means.r, weights.r), v.mul_q15(means.g, weights.g))
    return v.add(S16, red_green, v.add(S16, v.mul_q15(means.b, weights.b), v.splat(S16, 128 << FRACTION_BITS)))


cdef inline Vec chroma_of(const Encoder *k, Rgb means) noexcept nogil:
    """From the mean colour, with FRACTION_BITS, of the pixels that share it."""
    return merged(weighted_chroma(k.u, means), weighted_chroma(k.v, means))


cdef inline void encode(
    Format form, ColorRows rows, Py_ssize_t x, Rgb top, Rgb bottom, const Encoder *k
) noexcept nogil:
    cdef Vec top_y = luma_of(k, top), bottom_y = luma_of(k, bottom)
    if is_planar(form):
        top, bottom = pair_sums(top, 1 << (FRACTION_BITS - 2)), pair_sums(bottom, 1 << (FRACTION_BITS - 2))
        top = rgb(v.add(S16, top.r, bottom.r), v.add(S16, top.g, bottom.g), v.add(S16, top.b, bottom.b))
        write_planar(form, rows, x, top_y, bottom_y, chroma_of(k, top))
    else:
        write_packed(form, rows.top, x, yuv(top_y, chroma_of(k, pair_sums(top, 1 << (FRACTION_BITS - 1)))))
        write_packed(form, rows.bottom, x, yuv(bottom_y, chroma_of(k, pair_sums(bottom, 1 << (FRACTION_BITS - 1)))))


# How the colour model changes. Each has a loop of its own, in which the formats are well-predicted branches.
ctypedef enum Change:
    TO_GRAY, FROM_GRAY, TO_HSV, FROM_HSV, ENCODE, DECODE, REPACK


cdef inline void convert_vector(
    Change change, Format source, Format target, ColorRows given, ColorRows made, Py_ssize_t x, const Decoder *d,
    const Encoder *e
) noexcept nogil:
    cdef Yuv top, bottom
    if change == TO_GRAY:
        v.store(made.top + x, luma_of(e, read_rgb(source, given.top, x)))
    elif change == FROM_GRAY:
        write_rgb(target, made.top, x, read_rgb(GRAY, given.top, x), NULL)
    elif change == TO_HSV:
        write_rgb(HSV, made.top, x, to_hsv(read_rgb(source, given.top, x)), NULL)
    elif change == FROM_HSV:
        write_rgb(target, made.top, x, from_hsv(read_rgb(HSV, given.top, x)), NULL)
    elif change == ENCODE:
        encode(target, made, x, read_rgb(source, given.top, x), read_rgb(source, given.bottom, x), e)
    else:
        top, bottom = read_yuv(source, given, given.top, x), read_yuv(source, given, given.bottom, x)
        if change == DECODE:
            write_decoded(target, made.top, x, top, d)
            write_decoded(target, made.bottom, x, bottom, d)
        elif is_planar(target):
            write_planar(target, made, x, top.y, bottom.y, v.average(U8, top.uv, bottom.uv))
        else:
            write_packed(target, made.top, x, top)
            write_packed(target, made.bottom, x, bottom)


cdef inline Rgb splat_factors(const int32_t *factors, Format source) noexcept nogil:
    """In the order of the source's channels, so that BGR can be weighed as if it were RGB."""
    cdef int red = 2 if is_reversed(source) else 0
    return rgb(v.splat(U16, factors[red]), v.splat(U16, factors[1]), v.splat(U16, factors[2 - red]))


cdef inline void prefetch_rows(
    Format form, bint has_pairs, ColorRows rows, Py_ssize_t stride, Py_ssize_t x
) noexcept nogil:
    """The same place in the next row, or pair of rows. It doubles the speed of writing a large frame."""
    if has_pairs:
        prefetch_pixels(form, rows.top + 2 * stride, x)
        prefetch_pixels(form, rows.bottom + 2 * stride, x)
    else:
        prefetch_pixels(form, rows.top + stride, x)


cdef inline void convert_as(
    Change change, Format source, Format target, const Recoloring *p, ColorRows given, ColorRows made, Py_ssize_t width
) noexcept nogil:
    cdef Decoder d = decoder(&p.decoding)
    cdef Encoder e
    cdef Py_ssize_t source_stride = p.source_planes[0].odd_offset * p.together
    cdef Py_ssize_t target_stride = p.target_planes[0].odd_offset * p.together, x
    cdef bint has_pairs = change >= ENCODE
    e.u, e.v = splat_factors(p.encoding.u, p.source), splat_factors(p.encoding.v, p.source)
    e.luma, e.black = splat_factors(p.encoding.luma, p.source), v.splat(U16, p.encoding.black)
    for _ in range(1 if has_pairs else 2):
        x = 0
        while x < width:
            x = min(x, width - VEC_BYTES)
            prefetch_rows(source, has_pairs, given, source_stride, x)
            prefetch_rows(target, has_pairs, made, target_stride, x)
            convert_vector(change, source, target, given, made, x, &d, &e)
            x += VEC_BYTES
        given.top, made.top = given.bottom, made.bottom


cdef struct Reorderer:
    Vec spreading, reordering, compaction, alpha


cdef inline Vec reordered(const Reorderer *k, Vec pixels) noexcept nogil:
    if v.VEC_BLOCKS == 1:
        return v.bit_or(v.shuffle_bytes(pixels, k.reordering), k.alpha)
    pixels = v.shuffle_bytes(permute_words(pixels, k.spreading), k.reordering)
    return v.bit_or(permute_words(pixels, k.compaction), k.alpha)


cdef void reorder(const Recoloring *p, char *target, const char *source, Py_ssize_t width) noexcept nogil:
    """Four pixels to a block. Whole vectors are moved as long as the rows have room for them."""
    cdef Py_ssize_t read = channel_count(p.source), written = channel_count(p.target), lanes = v.lanes(U32)
    cdef Py_ssize_t enough = VEC_BYTES // 3 + 1 + lanes * (VEC_BYTES < 64)
    cdef Reorderer k
    k.spreading, k.compaction = v.load_as(U32, U8, p.spreading, lanes), v.load_as(U32, U8, p.compaction, lanes)
    k.reordering, k.alpha = v.repeat_block(p.reordering), v.splat(U32, 0xff000000 if read < written == 4 else 0)
    while width >= enough:
        if VEC_BYTES < 64:
            v.store(target, reordered(&k, v.load(source)))
            target, source, width = target + lanes * written, source + lanes * read, width - lanes
        v.prefetch(target + WRITE_AHEAD)
        v.store(target, reordered(&k, v.load(source)))
        target, source, width = target + lanes * written, source + lanes * read, width - lanes
    while width > 0:
        lanes = min(lanes, width)
        v.store_first(target, reordered(&k, v.load_first(source, lanes * read)), lanes * written)
        target, source, width = target + lanes * written, source + lanes * read, width - lanes


cdef void swap_bytes(char *target, const char *source, Py_ssize_t width) noexcept nogil:
    swap_channels(1, target, source, width)


cdef void convert_rows(const Recoloring *p, ColorRows given, ColorRows made, Py_ssize_t width) noexcept nogil:
    """At least a vector wide. The commonest pairs are worth loops without branches."""
    cdef Format source = p.source, target = p.target
    if not IS_SCALAR and source == NV12 and target == RGB:
        convert_as(DECODE, NV12, RGB, p, given, made, width)
    elif channel_count(source) == 3 and target == GRAY:
        convert_as(TO_GRAY, RGB, GRAY, p, given, made, width)
    elif is_planar(source) and target == GRAY:
        convert_as(DECODE, NV12, GRAY, p, given, made, width)
    elif target == HSV:
        convert_as(TO_HSV, source, HSV, p, given, made, width)
    elif source == HSV:
        convert_as(FROM_HSV, HSV, target, p, given, made, width)
    elif is_yuv(source) and is_yuv(target):
        convert_as(REPACK, source, target, p, given, made, width)
    elif is_yuv(source):
        convert_as(DECODE, source, target, p, given, made, width)
    elif is_yuv(target) and channel_count(source) == 3:
        convert_as(ENCODE, RGB, target, p, given, made, width)
    elif is_yuv(target):
        convert_as(ENCODE, GRAY if source == GRAY else RGBA, target, p, given, made, width)
    elif target == GRAY:
        convert_as(TO_GRAY, RGBA, GRAY, p, given, made, width)
    elif source == GRAY:
        convert_as(FROM_GRAY, GRAY, target, p, given, made, width)
    elif channel_count(source) == channel_count(target) == 3:
        swap_bytes(made.top, given.top, width)
        swap_bytes(made.bottom, given.bottom, width)
    else:
        reorder(p, made.top, given.top, width)
        reorder(p, made.bottom, given.bottom, width)


cdef inline ColorRows rows_at(
    Format form, const ColorPlane *planes, char **operands, Py_ssize_t top, Py_ssize_t bottom
) noexcept nogil:
    cdef ColorRows rows = ColorRows(row_of(planes, operands, top), row_of(planes, operands, bottom), NULL, NULL)
    if is_planar(form):
        rows.chroma = row_of(planes + 1, operands, top >> 1)
    if form == I420:
        rows.second_chroma = row_of(planes + 2, operands, top >> 1)
    return rows


cdef void copy_rows(Format form, ColorRows target, ColorRows source, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t size = width * channel_count(form)
    memcpy(target.top, source.top, size)
    memcpy(target.bottom, source.bottom, size)
    if is_planar(form):
        memcpy(target.chroma, source.chroma, size >> (form == I420))
    if form == I420:
        memcpy(target.second_chroma, source.second_chroma, size >> 1)


cdef inline ColorRows rows_in(char *scratch) noexcept nogil:
    return ColorRows(scratch, scratch + 4 * VEC_BYTES, scratch + 8 * VEC_BYTES, scratch + 9 * VEC_BYTES)


cdef void run_conversion(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Recoloring *p = <const Recoloring *>parameters
    cdef ColorRows given, made, narrow_given = rows_in(scratch), narrow_made = rows_in(scratch + 10 * VEC_BYTES)
    cdef Py_ssize_t y = 2 * window.start[0], stop = min(2 * window.stop[0], p.height), count, bottom, width
    while y < stop:
        count = max(min(p.together, (stop - y) >> 1), 1)
        bottom, width = min(y + count, stop - 1), count * p.width  # A last row with no partner stands for both.
        given = rows_at(p.source, p.source_planes, operands, y, bottom)
        made = rows_at(p.target, p.target_planes, operands, y, bottom)
        if p.source == p.target:
            copy_rows(p.source, made, given, width)
        elif width >= VEC_BYTES:
            convert_rows(p, given, made, width)
        else:
            copy_rows(p.source, narrow_given, given, width)
            convert_rows(p, narrow_given, narrow_made, VEC_BYTES)
            copy_rows(p.target, made, narrow_made, width)
        y += 2 * count


def convert(Recoloring parameters):
    return bind(run_conversion, &parameters, sizeof(parameters))
