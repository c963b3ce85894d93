"""Warps, remapping and crops. For a tile of points, the pixels around them are fetched into dense runs and blended."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.image_rows cimport Cursor, ImageRows, source_plane, target_row
from acl._kernels.plan cimport Address, Window, bind
from acl._kernels.rounding_store cimport store_rounded
from acl._kernels.simd cimport BLOCK_BYTES, F16, F32, S8, S16, S32, U8, U16, VEC_BLOCKS, VEC_BYTES, Lane, Vec
from acl._kernels.warp_points cimport TILE, Geometry, Points, place, transform


# In the order of acl.operators.warp.Mapping.
ctypedef enum Mapping:
    AFFINE, PERSPECTIVE, MAPS, BOXES


cdef struct Warp:
    ImageRows rows
    Geometry geometry
    Mapping mapping
    double[9] matrix
    Py_ssize_t[2] map_strides  # Between rows.
    Lane box_lane, index_lane
    Py_ssize_t images
    int target_operand
    Lane stored, result
    float gain, shift, constant  # A result is gain * element + shift, or the constant.
    Address constant_pixel
    uint8_t[16] top_pairs  # For bytes: puts each channel's left and right neighbours side by side.
    uint8_t[16] bottom_pairs
    uint8_t[16] compaction  # Drops the fourth of every four bytes.


cdef struct Tile:
    char *target
    const char *source
    Py_ssize_t count
    bint has_border
    const Points *points
    char *scratch


ctypedef void (*Sampler)(const Warp *p, Tile t) noexcept nogil

cdef enum:
    BAND = 16  # Rows that are done together, so that a rotation uses the cache lines that it reads.


cdef inline void copy_pixel(char *target, const char *source, Py_ssize_t size) noexcept nogil:
    if size <= 32:
        v.copy_short(target, source, size)
    else:
        memcpy(target, source, size)


cdef inline void fetch_as(Py_ssize_t size, char *target, const char *source, Tile t, const char *constant) noexcept nogil:
    cdef Py_ssize_t i
    if constant:
        for i in range(t.count):
            copy_pixel(target + i * size, source + t.points.offsets[i] if t.points.coverage[i] > 0 else constant, size)
    else:
        for i in range(t.count):
            copy_pixel(target + i * size, source + t.points.offsets[i], size)


cdef void fetch(const Warp *p, char *target, const char *source, Tile t, const char *constant) noexcept nogil:
    """A pixel per point. If there is a constant, the points with no coverage get it."""
    cdef Py_ssize_t size = p.rows.channels * v.size_of(p.stored)
    if size == 1:
        fetch_as(1, target, source, t, constant)
    elif size == 2:
        fetch_as(2, target, source, t, constant)
    elif size == 3:
        fetch_as(3, target, source, t, constant)
    elif size == 4:
        fetch_as(4, target, source, t, constant)
    elif size == 12:
        fetch_as(12, target, source, t, constant)
    else:
        fetch_as(size, target, source, t, constant)


cdef void sample_nearest(const Warp *p, Tile t) noexcept nogil:
    fetch(p, t.target, t.source, t, <const char *>p.constant_pixel if t.has_border else NULL)


cdef inline void store_repeated(Lane lane, Py_ssize_t times, char *target, Vec values) noexcept nogil:
    cdef Vec same[4]
    same[0] = same[1] = same[2] = same[3] = values
    if times == 1:
        v.store(target, values)
    elif times == 2:
        v.store_interleaved(lane, 2, target, same)
    elif times == 3:
        v.store_interleaved(lane, 3, target, same)
    else:
        v.store_interleaved(lane, 4, target, same)


cdef const char *for_each_channel(char *target, const float *weights, Py_ssize_t channels) noexcept nogil:
    cdef Py_ssize_t i, vector
    if channels == 1:
        return <const char *>weights
    if channels <= 4:
        for i in range(TILE // v.lanes(F32)):
            store_repeated(F32, channels, target + i * channels * VEC_BYTES, v.load(weights + i * v.lanes(F32)))
    else:
        for i in range(TILE):
            for vector in range((channels - 1) // v.lanes(F32) + 1):
                v.store(target + 4 * i * channels + vector * VEC_BYTES, v.splat_f32(weights[i]))
    return target


cdef inline Vec load_floats(Lane stored, const char *source) noexcept nogil:
    if stored == F32:
        return v.load(source)
    if stored == U8:
        return v.load_as(F32, U8, source, v.lanes(F32))
    if stored == S8:
        return v.load_as(F32, S8, source, v.lanes(F32))
    if stored == U16:
        return v.load_as(F32, U16, source, v.lanes(F32))
    if stored == S16:
        return v.load_as(F32, S16, source, v.lanes(F32))
    return v.s32_to_f32(v.load(source)) if stored == S32 else v.load_as(F32, F16, source, v.lanes(F32))


cdef inline void store_floats(Lane stored, char *target, Vec values) noexcept nogil:
    if stored == F32:
        v.store(target, values)
    elif stored == U8:
        store_rounded(U8, F32, target, values, v.lanes(F32))
    elif stored == S8:
        store_rounded(S8, F32, target, values, v.lanes(F32))
    elif stored == U16:
        store_rounded(U16, F32, target, values, v.lanes(F32))
    elif stored == S16:
        store_rounded(S16, F32, target, values, v.lanes(F32))
    else:
        store_rounded(F16, F32, target, values, v.lanes(F32))


cdef inline Vec mixed(Vec first, Vec second, Vec weight) noexcept nogil:
    """A NaN or an infinity of no weight is left out."""
    cdef Vec rest = v.sub(F32, v.splat_f32(1), weight)
    return v.add(F32, v.and_not(v.mul(F32, first, rest), v.equal(F32, rest, v.zero())),
                 v.and_not(v.mul(F32, second, weight), v.equal(F32, weight, v.zero())))


cdef inline void blend_floats(Lane stored, Lane result, const Warp *p, Tile t, Py_ssize_t pitch) noexcept nogil:
    """Scratch has the four corners, then room for three weights per element and for the results."""
    cdef Py_ssize_t channels = p.rows.channels, count = t.count * channels, at = 0
    cdef const char *across = for_each_channel(t.scratch + 4 * pitch, t.points.x, channels)
    cdef const char *down = for_each_channel(t.scratch + 5 * pitch, t.points.y, channels)
    cdef const char *cover = for_each_channel(t.scratch + 6 * pitch, t.points.coverage, channels if t.has_border else 1)
    cdef char *results = t.target if t.count == TILE else t.scratch + 7 * pitch
    cdef Vec gain = v.splat_f32(p.gain), shift = v.splat_f32(p.shift), constant = v.splat_f32(p.constant), top, value
    cdef const char *corner
    while at < count:
        corner = t.scratch + at * v.size_of(stored)
        top = mixed(load_floats(stored, corner), load_floats(stored, corner + pitch), v.load(across + 4 * at))
        value = mixed(load_floats(stored, corner + 2 * pitch), load_floats(stored, corner + 3 * pitch),
                      v.load(across + 4 * at))
        value = v.add(F32, v.mul(F32, mixed(top, value, v.load(down + 4 * at)), gain), shift)
        if t.has_border:
            value = mixed(constant, value, v.load(cover + 4 * at))
        store_floats(result, results + at * v.size_of(result), value)
        at += v.lanes(F32)
    if results != t.target:
        memcpy(t.target, results, count * v.size_of(result))


cdef void sample_floats(const Warp *p, Tile t) noexcept nogil:
    cdef Py_ssize_t pitch = 4 * TILE * p.rows.channels + VEC_BYTES, corner
    cdef Py_ssize_t right = p.rows.source.pixel * (p.geometry.width > 1)
    cdef Py_ssize_t below = p.rows.source.row * (p.geometry.height > 1)
    for corner in range(4):
        fetch(p, t.scratch + corner * pitch, t.source + (corner & 1) * right + (corner >> 1) * below, t, NULL)
    if p.stored == F32:
        blend_floats(F32, F32, p, t, pitch)
    else:
        blend_floats(p.stored, p.result, p, t, pitch)


cdef inline void spread_q15(int slots, char *target, const float *weights) noexcept nogil:
    cdef Vec unit = v.splat_f32(2 ** 15), low, high
    cdef Py_ssize_t i
    for i in range(TILE // v.lanes(S16)):
        low = v.round_to_s32(v.mul(F32, v.load(weights + i * v.lanes(S16)), unit))
        high = v.round_to_s32(v.mul(F32, v.load(weights + i * v.lanes(S16) + v.lanes(F32)), unit))
        store_repeated(S16, slots, target + i * slots * VEC_BYTES, v.narrow(S16, low, high))


cdef inline Vec between(Vec first, Vec second, Vec weight) noexcept nogil:
    return v.add(S16, first, v.mul_q15(v.sub(S16, second, first), weight))


cdef inline Vec between_bytes(Vec pairs, Vec weight) noexcept nogil:
    """With 6 fraction bits."""
    cdef Vec change = v.dot_byte_pairs(pairs, v.splat(S16, 0x40c0))
    return v.add(S16, v.dot_byte_pairs(pairs, v.splat(S16, 0x40)), v.mul_q15(change, weight))


cdef inline void blend_bytes(int channels, const Warp *p, Tile t) noexcept nogil:
    """Two neighbours are one load. Three channels take four slots: the upper load runs on, and the lower starts early,
    so that both stay inside the image."""
    cdef int slots = 4 if channels == 3 else channels
    cdef Py_ssize_t pitch = 2 * slots * TILE, i, at = 0, done = 0
    cdef const char *lower = t.source + p.rows.source.row - 2 * (slots - channels)
    cdef char *results = t.scratch + 5 * pitch
    cdef Vec top_pairs = v.repeat_block(p.top_pairs), bottom_pairs = v.repeat_block(p.bottom_pairs), value, across
    cdef Vec sign = v.splat(U8, 0x80 * (p.stored == S8)), compaction = v.repeat_block(p.compaction)
    cdef Vec constant = v.splat(S16, (<int16_t>p.constant + 128 * (p.stored == S8)) << 6)
    cdef int64_t offset
    for i in range(t.count):
        offset = t.points.offsets[i]
        memcpy(t.scratch + 2 * slots * i, t.source + offset, 2 * slots)
        memcpy(t.scratch + pitch + 2 * slots * i, lower + offset, 2 * slots)
    spread_q15(slots, t.scratch + 2 * pitch, t.points.x)
    spread_q15(slots, t.scratch + 3 * pitch, t.points.y)
    if t.has_border:
        spread_q15(slots, t.scratch + 4 * pitch, t.points.coverage)
    while at < pitch:
        across = v.load(t.scratch + 2 * pitch + at)
        value = between(between_bytes(v.shuffle_bytes(v.bit_xor(v.load(t.scratch + at), sign), top_pairs), across),
                        between_bytes(v.shuffle_bytes(v.bit_xor(v.load(t.scratch + pitch + at), sign), bottom_pairs),
                                      across), v.load(t.scratch + 3 * pitch + at))
        if t.has_border:  # Full coverage is 32767, which changes no difference of 14 bits.
            value = between(constant, value, v.load(t.scratch + 4 * pitch + at))
        value = v.mul_q15(value, v.splat(S16, 1 << 9))
        if channels == 3:
            v.store_blocks(results + done, 6, v.shuffle_bytes(v.bit_xor(v.pack(U8, value, value), sign), compaction))
            done += 6 * VEC_BLOCKS
        else:
            v.store_first(results + at // 2, v.bit_xor(v.narrow(U8, value, value), sign), BLOCK_BYTES // 2 * VEC_BLOCKS)
        at += VEC_BYTES
    memcpy(t.target, results, t.count * channels)


cdef void sample_bytes(const Warp *p, Tile t) noexcept nogil:
    if p.rows.channels == 1:
        blend_bytes(1, p, t)
    elif p.rows.channels == 2:
        blend_bytes(2, p, t)
    elif p.rows.channels == 3:
        blend_bytes(3, p, t)
    else:
        blend_bytes(4, p, t)


cdef inline void box_axis(const Warp *p, const char *boxes, Py_ssize_t at, Py_ssize_t extent, Py_ssize_t outputs,
                          double *step, double *start) noexcept nogil:
    cdef double first = (<const float *>boxes)[at] if p.box_lane == F32 else (<const double *>boxes)[at]
    cdef double last = (<const float *>boxes)[at + 2] if p.box_lane == F32 else (<const double *>boxes)[at + 2]
    step[0] = (last - first) * (extent - 1) / (outputs - 1) if outputs > 1 else 0
    start[0] = (first if outputs > 1 else (first + last) / 2) * (extent - 1)


cdef inline Py_ssize_t read_box(const Warp *p, char **operands, Py_ssize_t box, double *matrix) noexcept nogil:
    """Returns its image. That was checked, but another thread may have changed it since."""
    box_axis(p, operands[1], 4 * box, p.geometry.height, p.rows.height, &matrix[4], &matrix[5])
    box_axis(p, operands[1], 4 * box + 1, p.geometry.width, p.rows.width, &matrix[0], &matrix[2])
    cdef int64_t image = (<int32_t *>operands[2])[box] if p.index_lane == S32 else (<int64_t *>operands[2])[box]
    return min(max(image, 0), p.images - 1)


cdef inline void read_map(float *target, const char *row, Py_ssize_t x, Py_ssize_t count) noexcept nogil:
    memcpy(target, row + 4 * x, 4 * count)
    memset(target + count, 0, 4 * (TILE - count))


cdef void warp_tile(
    const Warp *p, char **operands, Sampler sample, Py_ssize_t image, Py_ssize_t x, Py_ssize_t y, char *scratch
) noexcept nogil:
    cdef Points *points = <Points *>scratch
    cdef Py_ssize_t count = min(TILE, p.rows.width - x), source_image = image, plane
    cdef double matrix[9]
    if p.mapping == MAPS:
        read_map(points.x, operands[1] + y * p.map_strides[0], x, count)
        read_map(points.y, operands[2] + y * p.map_strides[1], x, count)
    else:
        memcpy(matrix, p.matrix, sizeof(matrix))
        if p.mapping == BOXES:
            source_image = read_box(p, operands, image, matrix)
        transform(points, matrix, p.mapping == PERSPECTIVE, x, y)
    cdef Tile tile = Tile(NULL, NULL, count, place(&p.geometry, points), points, scratch + sizeof(Points))
    for plane in range(p.rows.planes):
        tile.source = source_plane(&p.rows, operands[0], Cursor(source_image, plane, 0))
        tile.target = target_row(&p.rows, operands[p.target_operand], Cursor(image, plane, y)) + x * p.rows.target.pixel
        sample(p, tile)


cdef void warp(const Warp *p, char **operands, const Window *window, char *scratch, Sampler sample) noexcept nogil:
    cdef Py_ssize_t image, band, tile, y
    for image in range(window.start[0], window.stop[0]):
        band = window.start[1]
        while band < window.stop[1]:
            for tile in range((p.rows.width + TILE - 1) // TILE):
                for y in range(band, min(band + BAND, window.stop[1])):
                    warp_tile(p, operands, sample, image, tile * TILE, y, scratch)
            band += BAND


cdef void run_nearest(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    warp(<const Warp *>parameters, operands, window, scratch, sample_nearest)


cdef void run_bytes(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    warp(<const Warp *>parameters, operands, window, scratch, sample_bytes)


cdef void run_floats(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    warp(<const Warp *>parameters, operands, window, scratch, sample_floats)


def nearest(Warp parameters):
    return bind(run_nearest, &parameters, sizeof(parameters))


def bilinear_bytes(Warp parameters):
    return bind(run_bytes, &parameters, sizeof(parameters))


def bilinear(Warp parameters):
    return bind(run_floats, &parameters, sizeof(parameters))
