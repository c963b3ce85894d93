"""The colour conversions of what raw sensors give: Bayer mosaics, and 16-bit levels. Both write RGB forms or gray."""

from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.images.channel_swap cimport swap_channels
from acl._kernels.images.color_formats cimport GRAY, Format, channel_count, is_reversed, write_rgb
from acl._kernels.images.yuv cimport Rgb, rgb
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport S16, S32, U8, U16, VEC_BYTES, Lane, Vec


cdef struct RawConversion:
    Lane lane
    Format source, target  # A mosaic's source is GRAY.
    Py_ssize_t height, width, source_stride, target_stride
    int32_t[3] luma  # Q15, for R, G and B. They sum to 1.
    int red_row, red_column  # Where red lies in a mosaic's first two rows and columns.


cdef struct RgbWriter:
    Format form
    Vec red_green, blue_half  # Pairs of factors for the luma.


cdef inline RgbWriter writer_of(const RawConversion *p) noexcept nogil:
    cdef RgbWriter writer
    writer.form = p.target
    writer.red_green, writer.blue_half = v.splat(S32, p.luma[0] | p.luma[1] << 16), v.splat(S32, p.luma[2] | 1 << 30)
    return writer


cdef inline Vec luma_of_words(const RgbWriter *k, Vec r, Vec g, Vec b) noexcept nogil:
    """Worked out on signed levels, which the sum of the factors takes to signed luma."""
    cdef Vec sign = v.splat(U16, 0x8000), one = v.splat(U16, 1), low, high
    r, g, b = v.bit_xor(r, sign), v.bit_xor(g, sign), v.bit_xor(b, sign)
    low = v.add(S32, v.dot_pairs(v.zip_low(U16, r, g), k.red_green), v.dot_pairs(v.zip_low(U16, b, one), k.blue_half))
    high = v.add(S32, v.dot_pairs(v.zip_high(U16, r, g), k.red_green),
                 v.dot_pairs(v.zip_high(U16, b, one), k.blue_half))
    return v.bit_xor(v.pack(S16, v.shift_right(S32, low, 15), v.shift_right(S32, high, 15)), sign)


cdef inline Vec luma_of_bytes(const RgbWriter *k, Rgb p) noexcept nogil:
    cdef Vec zero = v.zero()
    cdef Vec low = luma_of_words(k, v.zip_low(U8, p.r, zero), v.zip_low(U8, p.g, zero), v.zip_low(U8, p.b, zero))
    cdef Vec high = luma_of_words(k, v.zip_high(U8, p.r, zero), v.zip_high(U8, p.g, zero), v.zip_high(U8, p.b, zero))
    return v.pack(U8, low, high)


cdef inline void write_pixels(Lane lane, const RgbWriter *k, char *target, Rgb p, Vec alpha) noexcept nogil:
    cdef Vec planes[4]
    if k.form == GRAY:
        v.store(target, luma_of_bytes(k, p) if lane == U8 else luma_of_words(k, p.r, p.g, p.b))
    elif lane == U8:
        write_rgb(k.form, target, 0, p, NULL)
    else:
        planes[0], planes[1], planes[2], planes[3] = p.r, p.g, p.b, alpha
        if is_reversed(k.form):
            planes[0], planes[2] = p.b, p.r
        if channel_count(k.form) == 3:
            v.store_interleaved(U16, 3, target, planes)
        else:
            v.store_interleaved(U16, 4, target, planes)

# ---- 16-bit levels ----


cdef inline void convert_words(Format form, const RgbWriter *k, char *target, const char *source) noexcept nogil:
    cdef Vec planes[4]
    planes[3] = v.splat(U16, 0xffff)
    if form == GRAY:
        planes[0] = planes[1] = planes[2] = v.load(source)
    elif channel_count(form) == 3:
        v.load_interleaved(U16, 3, source, planes)
    else:
        v.load_interleaved(U16, 4, source, planes)
    if is_reversed(form):
        planes[0], planes[2] = planes[2], planes[0]
    write_pixels(U16, k, target, rgb(planes[0], planes[1], planes[2]), planes[3])


cdef void convert_run(const RawConversion *p, char *target, const char *source, Py_ssize_t vectors) noexcept nogil:
    cdef RgbWriter k = writer_of(p)
    cdef Format form = p.source
    cdef Py_ssize_t read = channel_count(form) * VEC_BYTES, written = channel_count(k.form) * VEC_BYTES
    for _ in range(vectors):
        convert_words(form, &k, target, source)
        target, source = target + written, source + read


cdef void run_words(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The end of a row goes through scratch, which holds eight vectors."""
    cdef const RawConversion *p = <const RawConversion *>parameters
    cdef Py_ssize_t vectors = p.width // v.lanes(U16), whole = vectors * v.lanes(U16), y
    cdef Py_ssize_t read = 2 * channel_count(p.source), written = 2 * channel_count(p.target)
    cdef char *source
    cdef char *target
    for y in range(window.start[0], window.stop[0]):
        source, target = operands[0] + y * p.source_stride, operands[1] + y * p.target_stride
        if read == written == 6 and p.source != p.target:
            swap_channels(2, target, source, p.width)
            continue
        convert_run(p, target, source, vectors)
        if whole < p.width:
            memcpy(scratch, source + whole * read, (p.width - whole) * read)
            convert_run(p, scratch + 4 * VEC_BYTES, scratch, 1)
            memcpy(target + whole * written, scratch + 4 * VEC_BYTES, (p.width - whole) * written)

# ---- Mosaics ----


cdef struct MosaicRows:
    const char *above
    const char *here
    const char *below
    bint has_red  # Or else blue, beside its green.
    int first_green  # The column.


cdef inline Vec mean_of_four(Lane lane, Vec a, Vec b, Vec c, Vec d) noexcept nogil:
    """(a + b + c + d + 2) >> 2. The mean of means is one too high if it and either of them were rounded up."""
    cdef Vec first = v.average(lane, a, b), second = v.average(lane, c, d)
    cdef Vec excess = v.bit_and(v.bit_or(v.bit_xor(a, b), v.bit_xor(c, d)), v.bit_xor(first, second))
    return v.sub(lane, v.average(lane, first, second), v.bit_and(excess, v.splat(lane, 1)))


cdef inline Rgb interpolated(Lane lane, MosaicRows rows, Py_ssize_t at, Vec is_green) noexcept nogil:
    cdef int size = v.size_of(lane)
    cdef Vec left = v.load(rows.here + at - size), right = v.load(rows.here + at + size)
    cdef Vec up = v.load(rows.above + at), centre = v.load(rows.here + at), down = v.load(rows.below + at)
    cdef Vec corners = mean_of_four(lane, v.load(rows.above + at - size), v.load(rows.above + at + size),
                                    v.load(rows.below + at - size), v.load(rows.below + at + size))
    cdef Vec green = v.select(lane, is_green, centre, mean_of_four(lane, left, right, up, down))
    cdef Vec of_this_row = v.select(lane, is_green, v.average(lane, left, right), centre)
    cdef Vec of_other_rows = v.select(lane, is_green, v.average(lane, up, down), corners)
    return rgb(of_this_row, green, of_other_rows) if rows.has_red else rgb(of_other_rows, green, of_this_row)


cdef inline void demosaic_as(
    Lane lane, const RawConversion *p, char *target, MosaicRows rows, Py_ssize_t vectors
) noexcept nogil:
    cdef RgbWriter k = writer_of(p)
    cdef Vec is_green = v.equal(lane, v.bit_and(v.indices(lane), v.splat(lane, 1)), v.splat(lane, rows.first_green))
    cdef Py_ssize_t written = channel_count(k.form) * VEC_BYTES, ahead = p.target_stride, vector
    for vector in range(vectors):
        v.prefetch(rows.below + p.source_stride + vector * VEC_BYTES)
        v.prefetch(target + ahead)
        v.prefetch(target + ahead + written // 2)
        write_pixels(lane, &k, target, interpolated(lane, rows, vector * VEC_BYTES, is_green), v.bit_not(v.zero()))
        target += written


cdef void demosaic_run(const RawConversion *p, char *target, MosaicRows rows, Py_ssize_t vectors) noexcept nogil:
    """It reads a pixel before and after them."""
    if p.lane == U8:
        demosaic_as(U8, p, target, rows, vectors)
    else:
        demosaic_as(U16, p, target, rows, vectors)


cdef inline const char *with_margins(
    const RawConversion *p, char *copy, const char *row, Py_ssize_t x, Py_ssize_t count
) noexcept nogil:
    """Reflecting about the edge pixel keeps the mosaic's pattern."""
    cdef int size = v.size_of(p.lane)
    v.store(copy, v.load_first(row + x * size, count * size))
    v.copy_short(copy - size, row + (x - 1 if x else 1) * size, size)
    v.copy_short(copy + count * size, row + (x + count if x + count < p.width else p.width - 2) * size, size)
    return copy


cdef void demosaic_end(
    const RawConversion *p, char *target, MosaicRows rows, Py_ssize_t x, Py_ssize_t count, char *scratch
) noexcept nogil:
    """Up to a vector of pixels at either end of a row, through scratch."""
    cdef Py_ssize_t written = channel_count(p.target) * v.size_of(p.lane)
    rows.above = with_margins(p, scratch + 5 * VEC_BYTES, rows.above, x, count)
    rows.here = with_margins(p, scratch + 7 * VEC_BYTES, rows.here, x, count)
    rows.below = with_margins(p, scratch + 9 * VEC_BYTES, rows.below, x, count)
    demosaic_run(p, scratch, rows, 1)
    memcpy(target + x * written, scratch, count * written)


cdef void run_mosaic(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The mosaic has at least two rows and two columns. Scratch holds eleven vectors."""
    cdef const RawConversion *p = <const RawConversion *>parameters
    cdef Py_ssize_t lanes = v.lanes(p.lane), last = (p.width - 1) // lanes, y
    cdef MosaicRows rows
    cdef char *target
    memset(scratch, 0, 11 * VEC_BYTES)
    for y in range(window.start[0], window.stop[0]):
        rows.above = operands[0] + (y - 1 if y else 1) * p.source_stride
        rows.here, target = operands[0] + y * p.source_stride, operands[1] + y * p.target_stride
        rows.below = operands[0] + (y + 1 if y + 1 < p.height else y - 1) * p.source_stride
        rows.has_red = (y & 1) == p.red_row
        rows.first_green = p.red_column ^ rows.has_red
        demosaic_end(p, target, rows, last * lanes, p.width - last * lanes, scratch)
        if last:
            demosaic_end(p, target, rows, 0, lanes, scratch)
            rows.above, rows.here, rows.below = rows.above + VEC_BYTES, rows.here + VEC_BYTES, rows.below + VEC_BYTES
            demosaic_run(p, target + channel_count(p.target) * VEC_BYTES, rows, last - 1)


def convert(RawConversion parameters):
    return bind(run_words, &parameters, sizeof(parameters))


def demosaic(RawConversion parameters):
    return bind(run_mosaic, &parameters, sizeof(parameters))
