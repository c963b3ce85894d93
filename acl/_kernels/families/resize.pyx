"""Resizing with any number of taps. For a tile of a row, source rows are blended, and then the columns of the result.

An output's taps are consecutive pixels. Wide pixels are blended one at a time. Narrow ones share a vector, whose lanes
are picked from a window of the row by one permutation, which serves every tap.
"""

from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.image_rows cimport WRITE_AHEAD, Cursor, ImageRows, advance, cursor_at, source_plane, target_row
from acl._kernels.plan cimport Address, Window, bind
from acl._kernels.resize_rows cimport RowTaps, Transfer, accumulated, transfer_any, weight, weight_bytes
from acl._kernels.simd cimport BLOCK_BYTES, F32, F64, IS_SCALAR, VEC_BYTES, Lane, Vec


cdef extern from "permuting.h" nogil:
    Vec permute_words(Vec a, Vec indices)


VECTOR_BYTES = VEC_BYTES


cdef struct Separable:
    ImageRows rows
    Lane stored, working  # The lane in which rows are blended.
    Address row_offsets, row_weights
    Address row_counts  # How many of a row's taps have any weight.
    Py_ssize_t row_taps
    Address tiles  # The first source column, and the number of them, for each `tile_width` target columns.
    Py_ssize_t tile_width
    Py_ssize_t pitch  # From the blended row to the results, in scratch.
    Address constant_pixel  # If the border is constant, this lies on either side of the blended row.
    # A group is a pixel, or `step` elements if that isn't 0. Such a one's weights are vectors, after its permutation.
    Address group_starts, group_weights
    Py_ssize_t column_taps, step, groups_per_tile
    Address shift


cdef void transfer(const Separable *p, const Transfer *t) noexcept nogil:
    transfer_any(p.stored, p.working, t)


cdef struct Columns:
    char *target
    char *target_end  # Up to here a store may spill over the following pixels.
    const char *source
    const Py_ssize_t *starts
    const char *weights
    const char *shift
    Py_ssize_t pixels, pixel_bytes, target_stride, taps, step


cdef inline Vec with_column(Lane lane, bint is_float, Vec total, Vec values, Vec weights) noexcept nogil:
    """A NaN or an infinity of no weight is left out."""
    if is_float:
        values = v.and_not(values, v.equal(lane, weights, v.zero()))
    return accumulated(lane, is_float, total, values, weights)


cdef inline void blend_shared_vectors(bint is_float, Py_ssize_t taps, Columns c) noexcept nogil:
    cdef char *end = c.target + c.pixels * c.pixel_bytes
    cdef Vec shift = weight(F32, c.shift, 0), total, order
    cdef const char *window
    cdef Py_ssize_t tap
    while c.target < end:
        window, order = c.source + c.starts[0], v.load(c.weights)
        total = with_column(F32, is_float, shift, permute_words(v.load(window), order), v.load(c.weights + VEC_BYTES))
        for tap in range(1, taps):
            total = with_column(F32, is_float, total, permute_words(v.load(window + tap * c.pixel_bytes), order),
                                v.load(c.weights + (tap + 1) * VEC_BYTES))
        v.prefetch(c.target + WRITE_AHEAD)
        if c.target + VEC_BYTES <= c.target_end:
            v.store(c.target, total)
        else:
            v.store_first(c.target, total, min(end - c.target, VEC_BYTES))
        c.target, c.starts, c.weights = c.target + 4 * c.step, c.starts + 1, c.weights + (taps + 1) * VEC_BYTES


cdef inline Vec blended_pixel(
    Lane lane, bint is_float, Py_ssize_t taps, int size, const Columns *c, const char *source, Vec total
) noexcept nogil:
    cdef Py_ssize_t tap = 0
    while tap < taps:
        total = with_column(lane, is_float, total, v.load_first(source, size), weight(lane, c.weights, tap))
        total = with_column(lane, is_float, total, v.load_first(source + c.pixel_bytes, size),
                            weight(lane, c.weights, tap + 1))
        tap, source = tap + 2, source + 2 * c.pixel_bytes
    return total


cdef inline void blend_pixels(Lane lane, bint is_float, Py_ssize_t taps, int size, Columns c) noexcept nogil:
    """`size` bytes at a time, for an even number of taps."""
    cdef Vec shift = weight(lane, c.shift, 0), total
    cdef const char *source
    cdef Py_ssize_t at
    for _ in range(c.pixels):
        source, at = c.source + c.starts[0], 0
        while size == VEC_BYTES and at < c.pixel_bytes - size:
            v.prefetch(c.target + at + WRITE_AHEAD)
            v.store(c.target + at, blended_pixel(lane, is_float, taps, size, &c, source + at, shift))
            at += size
        v.prefetch(c.target + at + WRITE_AHEAD)
        total = blended_pixel(lane, is_float, taps, size, &c, source + at, shift)
        if c.target + at + size <= c.target_end or at + size == c.pixel_bytes:
            v.store_first(c.target + at, total, size)
        else:
            v.store_first(c.target + at, total, c.pixel_bytes - at)
        c.target, c.starts, c.weights = c.target + c.target_stride, c.starts + 1, c.weights + taps * weight_bytes(lane)


cdef inline void blend_columns_as(bint is_float, Py_ssize_t taps, const Columns *c) noexcept nogil:
    if c.step:
        blend_shared_vectors(is_float, taps, c[0])
    elif c.pixel_bytes <= BLOCK_BYTES < VEC_BYTES:  # A short load seldom straddles cache lines.
        blend_pixels(F32, is_float, taps, BLOCK_BYTES, c[0])
    else:
        blend_pixels(F32, is_float, taps, VEC_BYTES, c[0])


cdef inline void blend_columns_in_f32(bint is_float, const Columns *c) noexcept nogil:
    if c.taps == 2 and not IS_SCALAR:
        blend_columns_as(is_float, 2, c)
    else:
        blend_columns_as(is_float, c.taps, c)


cdef void blend_columns(const Separable *p, const Columns *c) noexcept nogil:
    if p.working == F64:
        blend_pixels(F64, False, c.taps, VEC_BYTES, c[0])
    elif v.is_float(p.stored):
        blend_columns_in_f32(True, c)
    else:
        blend_columns_in_f32(False, c)


cdef inline void blend_rows(
    const Separable *p, const char *plane, Py_ssize_t row, Py_ssize_t tile, char *scratch, Py_ssize_t pixel_bytes
) noexcept nogil:
    """Into scratch, after room for one pixel."""
    cdef const Py_ssize_t *span = <const Py_ssize_t *>p.tiles + 2 * tile
    cdef Py_ssize_t stride = p.rows.source.pixel
    cdef RowTaps taps = RowTaps(<const Py_ssize_t *>p.row_offsets + row * p.row_taps,
                                <const char *>p.row_weights + row * (p.row_taps + 1) * weight_bytes(p.working),
                                (<const Py_ssize_t *>p.row_counts)[row], span[1] * stride)
    if (tile + 1) * p.tile_width >= p.rows.width:
        taps.ahead = taps.offsets[p.row_taps] - taps.offsets[0] - span[0] * stride
    cdef Transfer t = Transfer(<char *>plane + span[0] * stride, scratch + pixel_bytes, span[1], p.rows.channels, stride,
                               &taps)
    transfer(p, &t)
    if p.constant_pixel:
        memcpy(scratch, <const char *>p.constant_pixel, pixel_bytes)
        memcpy(scratch + (span[1] + 1) * pixel_bytes, <const char *>p.constant_pixel, pixel_bytes)


cdef void resize_row(const Separable *p, char *target, const char *plane, Py_ssize_t row, char *scratch) noexcept nogil:
    cdef Py_ssize_t pixel_bytes = p.rows.channels * weight_bytes(p.working), stride = p.rows.target.pixel
    cdef Py_ssize_t group_bytes = (p.column_taps + 1) * VEC_BYTES if p.step else p.column_taps * weight_bytes(p.working)
    cdef Py_ssize_t tile = 0, column = 0
    cdef Columns c = Columns(scratch + p.pitch, scratch + 2 * p.pitch, scratch, <const Py_ssize_t *>p.group_starts,
                             <const char *>p.group_weights, <const char *>p.shift, 0, pixel_bytes, pixel_bytes,
                             p.column_taps, p.step)
    cdef Transfer results = Transfer(NULL, c.target, 0, p.rows.channels, stride, NULL)
    while column < p.rows.width:
        blend_rows(p, plane, row, tile, scratch, pixel_bytes)
        results.operand, results.pixels = target + column * stride, min(p.tile_width, p.rows.width - column)
        c.pixels = results.pixels
        if p.stored == F32:
            c.target, c.target_stride = results.operand, stride
            c.target_end = target + p.rows.width * stride if stride == pixel_bytes else NULL
        blend_columns(p, &c)
        if p.stored != F32:
            transfer(p, &results)
        c.starts, c.weights = c.starts + p.groups_per_tile, c.weights + p.groups_per_tile * group_bytes
        tile, column = tile + 1, column + p.tile_width


cdef void run_separable(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Separable *p = <const Separable *>parameters
    cdef Cursor at = cursor_at(&p.rows, window.start[0])
    memset(scratch, 0, p.pitch)  # Spare lanes are computed too, and leftovers might be subnormal, which is slow.
    for _ in range(window.stop[0] - window.start[0]):
        resize_row(p, target_row(&p.rows, operands[1], at), source_plane(&p.rows, operands[0], at), at.row, scratch)
        advance(&p.rows, &at)


def separable(Separable parameters):
    return bind(run_separable, &parameters, sizeof(parameters))
