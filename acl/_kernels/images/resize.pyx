"""Resizing with any number of taps. For a tile of a row, source rows are blended, and then the result's columns."""

from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.images.image_rows cimport RowCursor, ImageRows, advance, cursor_at, source_plane, target_row
from acl._kernels.images.resize_columns cimport ColumnRun, blend_columns_in_f32, blend_pixels
from acl._kernels.images.resize_corners cimport FourCorners, blend_corners
from acl._kernels.images.resize_halving cimport Halving, halve_rows
from acl._kernels.images.resize_rows cimport RowTaps, Transfer, transfer_any
from acl._kernels.images.table_formats cimport ColumnGroup
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport F32, F64, VEC_BYTES, Lane


VECTOR_BYTES = VEC_BYTES


cdef struct Separable:
    ImageRows rows
    Lane stored, working  # F32 or F64.
    Address row_offsets, row_weights
    Address row_counts  # How many of a row's taps have any weight.
    Py_ssize_t row_taps
    Address tiles  # The first source column, and the number of them, for each `tile_width` target columns.
    Py_ssize_t tile_width
    Py_ssize_t lead, pitch  # Where the blended row and the results start in scratch.
    bint has_constant  # Then a pixel of it lies on either side of the blended row.
    double constant
    # A group is a pixel, or `step` elements if that isn't 0. Such a one's weights are vectors, after its permutation.
    Address groups, group_weights
    Py_ssize_t column_taps, step
    double shift, offset  # They are added before and after the rounding.


cdef void transfer(const Separable *p, const Transfer *t) noexcept nogil:
    transfer_any(p.stored, p.working, t)


cdef void blend_columns(const Separable *p, const ColumnRun *c) noexcept nogil:
    if p.working == F64:
        blend_pixels(F64, False, c.taps, VEC_BYTES, c[0])
    elif v.is_float(p.stored):
        blend_columns_in_f32(True, c)
    else:
        blend_columns_in_f32(False, c)


cdef void fill_pixel(const Separable *p, char *pixel) noexcept nogil:
    cdef Py_ssize_t channel
    for channel in range(p.rows.channels):
        if p.working == F32:
            (<float *>pixel)[channel] = p.constant
        else:
            (<double *>pixel)[channel] = p.constant


cdef inline void blend_rows(
    const Separable *p, const char *plane, Py_ssize_t row, Py_ssize_t tile, char *target, Py_ssize_t pixel_bytes
) noexcept nogil:
    cdef const Py_ssize_t *span = <const Py_ssize_t *>p.tiles + 2 * tile
    cdef Py_ssize_t stride = p.rows.source.pixel
    cdef RowTaps taps = RowTaps(<const Py_ssize_t *>p.row_offsets + row * p.row_taps,
                                <const char *>p.row_weights + row * (p.row_taps + 1) * v.size_of(p.working),
                                (<const Py_ssize_t *>p.row_counts)[row], span[1] * stride)
    if (tile + 1) * p.tile_width >= p.rows.width:
        taps.ahead = taps.offsets[p.row_taps] - taps.offsets[0] - span[0] * stride
    cdef Transfer t = Transfer(<char *>plane + span[0] * stride, target, span[1], p.rows.channels, stride, &taps, 0)
    transfer(p, &t)
    if p.has_constant:
        fill_pixel(p, target - pixel_bytes)
        fill_pixel(p, target + span[1] * pixel_bytes)


cdef void resize_row(const Separable *p, char *target, const char *plane, Py_ssize_t row, char *scratch) noexcept nogil:
    cdef Py_ssize_t pixel_bytes = p.rows.channels * v.size_of(p.working), stride = p.rows.target.pixel
    cdef Py_ssize_t tile = 0, column = 0
    cdef Py_ssize_t groups_per_tile = p.tile_width * p.rows.channels // p.step if p.step else p.tile_width
    cdef float narrow_shift = p.shift
    cdef const char *shift = <const char *>&narrow_shift if p.working == F32 else <const char *>&p.shift
    cdef ColumnRun c = ColumnRun(scratch + p.pitch, scratch + 2 * p.pitch, scratch + p.lead,
                                 <const ColumnGroup *>p.groups, <const char *>p.group_weights, shift, 0, pixel_bytes,
                                 pixel_bytes, p.column_taps, p.step)
    cdef Transfer results = Transfer(NULL, c.target, 0, p.rows.channels, stride, NULL, p.offset)
    while column < p.rows.width:
        blend_rows(p, plane, row, tile, scratch + p.lead, pixel_bytes)
        results.operand, results.pixels = target + column * stride, min(p.tile_width, p.rows.width - column)
        c.pixels = results.pixels
        if p.stored == F32:
            c.target, c.target_stride = results.operand, stride
            c.target_end = target + p.rows.width * stride if stride == pixel_bytes else NULL
        blend_columns(p, &c)
        if p.stored != F32:
            transfer(p, &results)
        tile, column, c.group = tile + 1, column + p.tile_width, c.group + groups_per_tile


cdef void run_separable(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Separable *p = <const Separable *>parameters
    cdef RowCursor at = cursor_at(&p.rows, window.start[0])
    memset(scratch, 0, p.pitch)  # Spare lanes are computed too, and leftovers might be subnormal, which is slow.
    for _ in range(window.stop[0] - window.start[0]):
        resize_row(p, target_row(&p.rows, operands[1], at), source_plane(&p.rows, operands[0], at), at.row, scratch)
        advance(&p.rows, &at)


def four_corners(FourCorners parameters):
    return bind(blend_corners, &parameters, sizeof(parameters))


def halving(Halving parameters):
    return bind(halve_rows, &parameters, sizeof(parameters))


def separable(Separable parameters):
    return bind(run_separable, &parameters, sizeof(parameters))
