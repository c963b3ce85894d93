"""Copies part of an image of any strides into dense, padded scratch, as the type that the register tiles read."""

from libc.stdint cimport uint16_t, uint32_t

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F16, F32, S8, S16, U8, U32, VEC_BYTES, Lane, Vec
from acl._kernels.simd.halves cimport HAS_HALF_ARITHMETIC


cdef extern from "matrix/byte_transpose.h" nogil:
    void transpose_bytes(
        char *target, Py_ssize_t target_stride, const char *source, Py_ssize_t source_stride, Py_ssize_t rows,
        Py_ssize_t columns
    )


cdef struct ImageStrides:
    Py_ssize_t row, pixel, channel


cdef struct PatchSource:
    # Elements of `lane` become `size` bytes each: floats, or codes that are XORed with `flip` and then, for 2, widened.
    int lane, size, flip
    int padding  # What stands for real zero afterwards.
    Py_ssize_t height, width, channels
    ImageStrides strides


cdef inline Vec narrowed_floats(const char *source, Py_ssize_t count) noexcept nogil:
    if count <= v.lanes(F32):
        return v.narrow(F16, v.load_first(source, 4 * count), v.zero())
    return v.narrow(F16, v.load(source), v.load_first(source + VEC_BYTES, 4 * count - VEC_BYTES))


cdef inline Vec converted(Lane stored, int size, Vec flip, const char *source, Py_ssize_t count) noexcept nogil:
    if stored == F32 and size == 2:
        return narrowed_floats(source, count)
    if v.is_float(stored):
        return v.load_as(F32, stored, source, count)
    cdef Vec codes = v.bit_xor(v.load_first(source, count), flip)
    return v.widen_low(S8, codes) if size == 2 else codes


cdef inline void convert_runs(
    Lane stored, int size, int flip, char *target, const char *source, Py_ssize_t count, Py_ssize_t runs,
    Py_ssize_t run_stride
) noexcept nogil:
    """It may write a vector past the end."""
    cdef Py_ssize_t lanes = VEC_BYTES // size, at, _
    cdef Vec flips = v.splat(U8, flip)
    for _ in range(runs):
        at = 0
        while at + lanes <= count:
            v.store(target + at * size, converted(stored, size, flips, source + at * v.size_of(stored), lanes))
            at += lanes
        if at < count:
            v.store(target + at * size, converted(stored, size, flips, source + at * v.size_of(stored), count - at))
        target += count * size
        source += run_stride


cdef inline void convert(
    const PatchSource *s, char *target, const char *source, Py_ssize_t count, Py_ssize_t runs, Py_ssize_t run_stride
) noexcept nogil:
    if HAS_HALF_ARITHMETIC and s.lane == F32 and s.size == 2:
        convert_runs(F32, 2, 0, target, source, count, runs, run_stride)
    elif HAS_HALF_ARITHMETIC and s.lane == F16 and s.size == 2:
        convert_runs(U8, 1, 0, target, source, 2 * count, runs, run_stride)
    elif s.lane == F32:
        convert_runs(F32, 4, 0, target, source, count, runs, run_stride)
    elif s.lane == F16:
        convert_runs(F16, 4, 0, target, source, count, runs, run_stride)
    elif s.size == 2:
        convert_runs(U8, 2, s.flip, target, source, count, runs, run_stride)
    else:
        convert_runs(U8, 1, s.flip, target, source, count, runs, run_stride)


cdef inline void copy_item(int size, char *target, const char *source) noexcept nogil:
    if size == 4:
        (<uint32_t *>target)[0] = (<const uint32_t *>source)[0]
    elif size == 2:
        (<uint16_t *>target)[0] = (<const uint16_t *>source)[0]
    else:
        target[0] = source[0]


cdef inline void copy_items(
    int size, char *target, Py_ssize_t target_stride, const char *source, Py_ssize_t source_stride, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t at = 0, each
    while at + 4 <= count:
        for each in range(4):
            copy_item(size, target + (at + each) * target_stride, source + (at + each) * source_stride)
        at += 4
    for each in range(at, count):
        copy_item(size, target + each * target_stride, source + each * source_stride)


cdef inline void transpose_words(
    char *target, Py_ssize_t target_stride, const char *source, Py_ssize_t source_stride, Py_ssize_t rows,
    Py_ssize_t columns
) noexcept nogil:
    """At least a vector's lanes of rows, and four columns, of 4-byte items. The last tiles step back."""
    cdef Py_ssize_t lanes = v.lanes(U32), row = 0, column, top, left
    cdef Vec[4] tile
    cdef const char *corner
    while row < rows:
        top, column = min(row, rows - lanes), 0
        while column < columns:
            left = min(column, columns - 4)
            corner = source + top * source_stride + 4 * left
            tile[0] = v.load_blocks(corner, 4 * source_stride)
            tile[1] = v.load_blocks(corner + source_stride, 4 * source_stride)
            tile[2] = v.load_blocks(corner + 2 * source_stride, 4 * source_stride)
            tile[3] = v.load_blocks(corner + 3 * source_stride, 4 * source_stride)
            v.transpose_blocks(U32, tile)
            v.store(target + left * target_stride + 4 * top, tile[0])
            v.store(target + (left + 1) * target_stride + 4 * top, tile[1])
            v.store(target + (left + 2) * target_stride + 4 * top, tile[2])
            v.store(target + (left + 3) * target_stride + 4 * top, tile[3])
            column += 4
        row += lanes


cdef inline void interleave_three(
    Lane lane, char *target, const char *source, Py_ssize_t plane_stride, Py_ssize_t count
) noexcept nogil:
    """At least a vector of pixels."""
    cdef Py_ssize_t at = 0, last = count * v.size_of(lane) - VEC_BYTES, start
    cdef Vec[3] planes
    while at < last + VEC_BYTES:
        start = min(at, last)
        planes[0], planes[1] = v.load(source + start), v.load(source + plane_stride + start)
        planes[2] = v.load(source + 2 * plane_stride + start)
        v.store_interleaved(lane, 3, target + 3 * start, planes)
        at += VEC_BYTES


cdef inline Py_ssize_t pick_words(int step, char *target, const char *source, Py_ssize_t count) noexcept nogil:
    """Every `step`th 4-byte item. Returns how many are done; the last one is left, since its group may be short."""
    cdef Py_ssize_t at = 0
    cdef Vec[4] planes
    while at + v.lanes(U32) < count:
        v.load_interleaved(U32, step, source + 4 * step * at, planes)
        v.store(target + 4 * at, planes[0])
        at += v.lanes(U32)
    return at


cdef inline void gather_as(
    int size, char *target, const char *source, Py_ssize_t count, Py_ssize_t pixel_stride, Py_ssize_t channels,
    Py_ssize_t channel_stride
) noexcept nogil:
    cdef Py_ssize_t at
    cdef bint is_planar = pixel_stride == size
    if size == 4 and channels == 1 and (pixel_stride == 8 or pixel_stride == 12):
        at = pick_words(2, target, source, count) if pixel_stride == 8 else pick_words(3, target, source, count)
        copy_items(4, target + 4 * at, 4, source + at * pixel_stride, pixel_stride, count - at)
    elif is_planar and size != 2 and channels == 3 and count * size >= VEC_BYTES:
        interleave_three(U32 if size == 4 else U8, target, source, channel_stride, count)
    elif is_planar and size == 4 and channels >= v.lanes(U32) and count >= 4:
        transpose_words(target, 4 * channels, source, channel_stride, channels, count)
    elif is_planar and size == 1 and min(channels, count) >= v.BLOCK_BYTES and not v.IS_SCALAR:
        transpose_bytes(target, channels, source, channel_stride, channels, count)
    elif count >= 8 or count >= channels:
        for at in range(channels):
            copy_items(size, target + at * size, channels * size, source + at * channel_stride, pixel_stride, count)
    else:
        for at in range(count):
            copy_items(size, target + at * channels * size, size, source + at * pixel_stride, channel_stride, channels)


cdef inline void gather(
    int size, char *target, const char *source, Py_ssize_t count, Py_ssize_t pixel_stride, Py_ssize_t channels,
    Py_ssize_t channel_stride
) noexcept nogil:
    if size == 4:
        gather_as(4, target, source, count, pixel_stride, channels, channel_stride)
    elif size == 2:
        gather_as(2, target, source, count, pixel_stride, channels, channel_stride)
    else:
        gather_as(1, target, source, count, pixel_stride, channels, channel_stride)


cdef inline void copy_pixels(
    const PatchSource *s, char *target, const char *source, Py_ssize_t count, Py_ssize_t pixel_stride
) noexcept nogil:
    """It is large: call it from one plain `cdef` function of the family.

    It may write a vector past the end, and floats that become halves need room as they were.
    """
    cdef int stored = v.size_of(<Lane>s.lane)
    cdef Py_ssize_t channels = s.channels, runs = 1, length = count * channels, spare
    cdef bint is_same = v.is_float(<Lane>s.lane) and s.size == stored
    if s.strides.channel != stored if channels > 1 else pixel_stride != stored:
        # Gathered where the converted elements will end, and far enough on that converting overwrites none unread.
        spare = 0 if is_same or s.lane == F32 else length * (s.size - stored) + VEC_BYTES
        gather(stored, target + spare, source, count, pixel_stride, channels, s.strides.channel)
        if is_same:
            return
        source = target + spare
    elif pixel_stride != channels * stored:
        runs, length = count, channels
    convert(s, target, source, length, runs, pixel_stride)


ctypedef void (*CopyPixels)(const PatchSource *, char *, const char *, Py_ssize_t, Py_ssize_t) noexcept nogil


cdef inline char *fill_with_padding(const PatchSource *s, char *target, Py_ssize_t size) noexcept nogil:
    """It writes whole vectors. Returns where the `size` bytes end."""
    cdef Vec padding = v.splat(S16, s.padding) if s.size == 2 else v.splat(U8, s.padding)
    cdef char *end = target + size
    while target < end:
        v.store(target, padding)
        target += VEC_BYTES
    return end


cdef inline char *pad(const PatchSource *s, char *target, Py_ssize_t pixels) noexcept nogil:
    return fill_with_padding(s, target, pixels * s.channels * s.size)


cdef inline char *copy_line(
    const PatchSource *s, CopyPixels copy, char *target, const char *image, Py_ssize_t y, Py_ssize_t x,
    Py_ssize_t count, Py_ssize_t step
) noexcept nogil:
    """`count` pixels of row `y`, `step` apart from `x` on, any of which may be padding. Returns where they end."""
    cdef Py_ssize_t before = 0, inside = count
    if y < 0 or y >= s.height or x >= s.width:
        return pad(s, target, count)
    if x < 0:
        before = min(count, -x if step == 1 else (step - 1 - x) // step)
    if x + (count - 1) * step >= s.width:
        inside = s.width - x if step == 1 else (s.width - x + step - 1) // step
    inside = max(inside - before, 0)
    target = pad(s, target, before)
    if inside:
        copy(
            s, target, image + y * s.strides.row + (x + before * step) * s.strides.pixel, inside, step * s.strides.pixel
        )
    return pad(s, target + inside * s.channels * s.size, count - before - inside)
