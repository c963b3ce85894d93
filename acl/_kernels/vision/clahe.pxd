"""Contrast-limited adaptive histogram equalization: a table per tile, and a blend of four tables per pixel."""

from libc.math cimport floorf, rintf
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.filters.histogram cimport LEVELS, TABLE_PITCH, TABLES, count_run
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.simd cimport F32, S16, S32, U8, U16, VEC_BYTES, Vec
from acl._kernels.vision.planes cimport Plane, clamped, load_up_to, mirrored, row_of, store_up_to

cdef enum:
    WHOLE = 1 << 14  # A pair of horizontal weights sums to this.


cdef struct Tiling:
    Plane x
    Py_ssize_t out_stride
    Py_ssize_t tiles_down, tiles_across
    Py_ssize_t tile_height, tile_width  # The last tiles may reach past the image, which is mirrored there.
    double clip_limit


cdef inline void count_tile(const Tiling *job, uint32_t *counts, const char *pixels, Py_ssize_t top,
                            Py_ssize_t left) noexcept nogil:
    """`counts` has room for all of `count_run`'s tables, which are summed into the first."""
    cdef Py_ssize_t inside = clamped(job.x.width - left, 0, job.tile_width), level = 0, y, x, table
    cdef const uint8_t *row
    cdef Vec total
    memset(counts, 0, TABLES * TABLE_PITCH * sizeof(uint32_t))
    for y in range(top, top + job.tile_height):
        row = row_of(&job.x, pixels, mirrored(y, job.x.height))
        count_run(counts, row + left, inside, 1)
        for x in range(left + inside, left + job.tile_width):
            counts[row[mirrored(x, job.x.width)]] += 1
    while level < LEVELS:
        total = v.zero()
        for table in range(TABLES):
            total = v.add(S32, total, v.load(counts + table * TABLE_PITCH + level))
        v.store(counts + level, total)
        level += v.lanes(S32)


cdef inline void make_table(const Tiling *job, uint8_t *table, uint32_t *counts) noexcept nogil:
    """What the limit cuts off is shared by all levels, and the remainder by evenly spaced ones."""
    cdef int64_t area = job.tile_height * job.tile_width, limit = area, excess = 0, total = 0
    cdef float scale = <float>(LEVELS - 1) / <float>area
    cdef int level, remainder, extra
    if 0 < job.clip_limit < LEVELS:
        limit = max(<int64_t>(job.clip_limit * area / LEVELS), 1)
    for level in range(LEVELS):
        excess += max(counts[level] - limit, 0)
        counts[level] = min(counts[level], limit)
    remainder = excess % LEVELS
    for extra in range(remainder):
        counts[extra * (LEVELS // remainder)] += 1
    for level in range(LEVELS):
        total += counts[level] + excess // LEVELS
        table[level] = <uint8_t>rintf(<float>total * scale)


cdef inline void make_tables(const void *parameters, char **operands, const Window *window,
                             char *scratch) noexcept nogil:
    """The window is tiles."""
    cdef const Tiling *job = <const Tiling *>parameters
    cdef Py_ssize_t tile
    for tile in range(window.start[0], window.stop[0]):
        count_tile(job, <uint32_t *>scratch, operands[0], tile // job.tiles_across * job.tile_height,
                   tile % job.tiles_across * job.tile_width)
        make_table(job, <uint8_t *>operands[1] + tile * LEVELS, <uint32_t *>scratch)


cdef inline float place_of(Py_ssize_t pixel, Py_ssize_t tile_side) noexcept nogil:
    """In tiles, from the centre of one before the first."""
    return (pixel + 0.5 * tile_side) / tile_side


cdef inline void interleave_tables(const Tiling *job, char *cells, const uint8_t *tables,
                                   Py_ssize_t cell_y) noexcept nogil:
    """A cell lies between four tiles' centres. Per level it gets a word: left above and below, then right."""
    cdef Py_ssize_t across = job.tiles_across, cell, level, left, right
    cdef const uint8_t *above = tables + max(cell_y - 1, 0) * across * LEVELS
    cdef const uint8_t *below = tables + min(cell_y, job.tiles_down - 1) * across * LEVELS
    cdef Vec corners[4]
    for cell in range(across + 1):
        left, right, level = max(cell - 1, 0) * LEVELS, min(cell, across - 1) * LEVELS, 0
        while level < LEVELS:
            corners[0], corners[1] = v.load(above + left + level), v.load(below + left + level)
            corners[2], corners[3] = v.load(above + right + level), v.load(below + right + level)
            v.store_interleaved(U8, 4, cells + 4 * (cell * LEVELS + level), corners)
            level += VEC_BYTES


cdef inline Vec blended(Vec pixels, const char *cells, const int32_t *starts, const int32_t *weights, Vec upper,
                        Vec lower) noexcept nogil:
    cdef Vec corners = v.gather(cells, v.add(S32, v.shift_left(S32, pixels, 2), v.load(starts)))
    cdef Vec above = v.dot_pairs(v.bit_and(corners, v.splat(U16, 255)), v.load(weights))
    cdef Vec below = v.dot_pairs(v.shift_right(U16, corners, 8), v.load(weights))
    return v.round_to_s32(v.add(F32, v.mul(F32, v.s32_to_f32(above), upper), v.mul(F32, v.s32_to_f32(below), lower)))


cdef inline Vec blended_words(Vec pixels, const char *cells, const int32_t *starts, const int32_t *weights, Vec upper,
                              Vec lower) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(S32)
    return v.narrow(S16, blended(v.widen_low(U16, pixels), cells, starts, weights, upper, lower),
                    blended(v.widen_high(U16, pixels), cells, starts + lanes, weights + lanes, upper, lower))


cdef inline void blend_tables(const void *parameters, char **operands, const Window *window,
                              char *scratch) noexcept nogil:
    """From the image and the tables. The window is rows. Scratch has two words per column, and a row of cells."""
    cdef const Tiling *job = <const Tiling *>parameters
    cdef Py_ssize_t width = job.x.width, half = v.lanes(S16), built = -1, y, x
    cdef int32_t *starts = <int32_t *>scratch
    cdef int32_t *weights = starts + width + VEC_BYTES
    cdef char *cells = <char *>(weights + width + VEC_BYTES)
    cdef const uint8_t *row
    cdef float place
    cdef int16_t share
    cdef Vec pixels, upper, lower, first, second
    for x in range(width + VEC_BYTES):
        place = place_of(min(x, width - 1), job.tile_width)
        share = <int16_t>rintf((place - floorf(place)) * WHOLE)
        starts[x], weights[x] = 4 * LEVELS * <int32_t>place, share << 16 | (WHOLE - share)
    for y in range(window.start[0], window.stop[0]):
        place = place_of(y, job.tile_height)
        if <Py_ssize_t>place != built:
            built = <Py_ssize_t>place
            interleave_tables(job, cells, <const uint8_t *>operands[1], built)
        upper, lower = v.splat_f32((built + 1 - place) / WHOLE), v.splat_f32((place - built) / WHOLE)
        row, x = row_of(&job.x, operands[0], y), 0
        while x < width:
            pixels = load_up_to(row + x, width - x)
            first = blended_words(v.widen_low(U8, pixels), cells, starts + x, weights + x, upper, lower)
            second = blended_words(v.widen_high(U8, pixels), cells, starts + x + half, weights + x + half, upper, lower)
            store_up_to(operands[2] + y * job.out_stride + x, v.narrow(U8, first, second), width - x)
            x += VEC_BYTES
