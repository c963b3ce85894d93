"""Warps, remapping and crops. A tile of output pixels becomes points in the source, which a sampler then reads."""

from libc.math cimport floor
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.images.image_rows cimport RowCursor, ImageRows, target_row
from acl._kernels.images.warp_points cimport (
    CONSTANT, TILE, WarpGeometry, Ramp, Points, ramp_of, place, place_ramps, transform
)
from acl._kernels.images.warp_samplers cimport (
    SLOTS_BYTES,
    WarpPixels,
    WarpTile,
    blend_bytes,
    blend_each,
    blend_finite_floats,
    blend_slots,
    copy_pixels,
    fetch_any,
    fill_with_constant,
    prefetch_next_tile,
    reads_in_place,
)
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport F16, F32, S8, S16, S32, U8, U16, VEC_BYTES, Lane

SCRATCH_BYTES = sizeof(Points) + 4 * SLOTS_BYTES


# In the order of acl.operators.images.warp.Mapping.
ctypedef enum Mapping:
    AFFINE, PERSPECTIVE, MAPS, BOXES


cdef struct Warp:
    ImageRows rows
    WarpGeometry geometry
    Mapping mapping
    Address matrix  # 3x3 doubles.
    Py_ssize_t[2] map_strides  # Between rows.
    Lane box_lane, index_lane
    Py_ssize_t images
    int target_operand
    WarpPixels pixels
    bint prefetches  # The source is fetched into slots, and is too large for the cache.
    Address constants  # The border's repeated pixel, for each plane.
    Py_ssize_t constant_stride


ctypedef void (*Sampler)(const WarpPixels *p, const WarpTile *t) noexcept nogil

cdef enum:
    BAND = 64  # Rows that are done together, so that a rotation uses the cache lines that it reads.


cdef void fetch(const WarpPixels *p, const WarpTile *t, Py_ssize_t corner, Py_ssize_t size) noexcept nogil:
    fetch_any(p, t, corner, size)


cdef void sample_nearest(const WarpPixels *p, const WarpTile *t) noexcept nogil:
    copy_pixels(p[0], t[0])


cdef void sample_trimmed(const WarpPixels *p, WarpTile t) noexcept nogil:
    fill_with_constant(p, t.target, t.constant, t.placing.before)
    t.target, t.count = t.target + t.placing.before * p.size, t.count - t.placing.before - t.placing.after
    sample_nearest(p, &t)
    fill_with_constant(p, t.target + t.count * p.size, t.constant, t.placing.after)


cdef void sample_bytes(const WarpPixels *p, const WarpTile *t) noexcept nogil:
    fetch(p, t, 0, 2 * p.size)
    if p.size == 1:
        blend_bytes(True, p, t[0])
    else:
        blend_bytes(False, p, t[0])


cdef inline void sample_as(Lane stored, const WarpPixels *p, const WarpTile *t) noexcept nogil:
    if p.slot:
        blend_slots(stored, p[0], t[0])
    else:
        blend_each(stored, p[0], t[0])


cdef void sample_floats(const WarpPixels *p, const WarpTile *t) noexcept nogil:
    if p.slot and p.channels == 1:
        fetch(p, t, 0, 2 * p.size)
        if p.stored == F32 and blend_finite_floats(0, p[0], t[0]):
            return
    elif reads_in_place(p, t):
        if blend_finite_floats(2, p[0], t[0]):
            return
    elif p.slot:
        fetch(p, t, 0, p.size)
        fetch(p, t, 2, p.size)
    if p.stored == F32:
        sample_as(F32, p, t)
    elif p.stored == F16:
        sample_as(F16, p, t)
    elif p.stored == U8:
        sample_as(U8, p, t)
    elif p.stored == S8:
        sample_as(S8, p, t)
    elif p.stored == U16:
        sample_as(U16, p, t)
    elif p.stored == S16:
        sample_as(S16, p, t)
    else:
        sample_as(S32, p, t)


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


cdef inline void read_map(float *target, const char *row, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at = 0
    while at < count:
        v.prefetch(row + 4 * (at + TILE))
        v.store(target + at, v.load_first(row + 4 * at, min(4 * (count - at), VEC_BYTES)))
        at += v.lanes(F32)


cdef inline void find_points(
    const Warp *p, char **operands, const double *matrix, Py_ssize_t x, Py_ssize_t y, Points *points, WarpTile *tile
) noexcept nogil:
    cdef Ramp across = ramp_of(matrix, x, y), down = ramp_of(matrix + 3, x, y), depth = ramp_of(matrix + 6, x, y)
    tile.placing.before = tile.placing.after = 0
    if p.mapping == MAPS:
        read_map(points.x, operands[1] + y * p.map_strides[0] + 4 * x, tile.count)
        read_map(points.y, operands[2] + y * p.map_strides[1] + 4 * x, tile.count)
    elif p.mapping == PERSPECTIVE:
        transform(points, tile.count, across, down, &depth)
    elif place_ramps(p.geometry, points, tile.count, across, down, &tile.placing):
        return
    else:
        transform(points, tile.count, across, down, NULL)
    place(p.geometry, points, tile.count, &tile.placing)


cdef inline void warp_tile(
    const Warp *p, char **operands, Sampler sample, const double *matrix, Py_ssize_t source_image, RowCursor at,
    Py_ssize_t x, Points *points
) noexcept nogil:
    cdef WarpTile tile
    tile.target = target_row(&p.rows, operands[p.target_operand], at) + x * p.rows.target.pixel
    tile.source, tile.slots = operands[0] + source_image * p.rows.source.batch, <char *>(points + 1)
    tile.points, tile.count, tile.constant = points, min(TILE, p.rows.width - x), <const char *>p.constants
    find_points(p, operands, matrix, x, at.row, points, &tile)
    for _ in range(p.rows.planes):
        if tile.placing.is_outside:
            fill_with_constant(&p.pixels, tile.target, tile.constant, tile.count)
        elif tile.placing.before or tile.placing.after:
            sample_trimmed(&p.pixels, tile)
        else:
            if p.prefetches and x + TILE < p.rows.width:
                prefetch_next_tile(&p.pixels, &tile, at.row)
            sample(&p.pixels, &tile)
        tile.target, tile.source = tile.target + p.rows.target.plane, tile.source + p.rows.source.plane
        tile.constant += p.constant_stride


cdef inline bint only_shifts(const Warp *p, const double *matrix) noexcept nogil:
    """By whole pixels, over a constant border."""
    if p.mapping != AFFINE or p.geometry.edge != CONSTANT:
        return False
    if not (matrix[0] == matrix[4] == 1 and matrix[1] == matrix[3] == 0):
        return False
    return matrix[2] == floor(matrix[2]) and matrix[5] == floor(matrix[5])


cdef void shift_row(const Warp *p, char **operands, const double *matrix, RowCursor at) noexcept nogil:
    cdef double y = at.row + matrix[5], width = p.rows.width
    cdef Py_ssize_t size = p.pixels.size, start = 0, stop = 0, offset = at.image * p.rows.source.batch
    cdef const char *constant = <const char *>p.constants
    cdef char *target = target_row(&p.rows, operands[p.target_operand], at)
    if 0 <= y < p.geometry.height and -width < matrix[2] < p.geometry.width:
        start, stop = <Py_ssize_t>max(-matrix[2], 0), <Py_ssize_t>min(p.geometry.width - matrix[2], width)
        offset += <Py_ssize_t>y * p.pixels.row_stride + <Py_ssize_t>(start + matrix[2]) * size
    for _ in range(p.rows.planes):
        fill_with_constant(&p.pixels, target, constant, start)
        memcpy(target + start * size, operands[0] + offset, (stop - start) * size)
        fill_with_constant(&p.pixels, target + stop * size, constant, p.rows.width - stop)
        target, offset = target + p.rows.target.plane, offset + p.rows.source.plane
        constant += p.constant_stride


cdef void warp(const Warp *p, char **operands, const Window *window, char *scratch, Sampler sample) noexcept nogil:
    cdef Py_ssize_t image, source_image, band, tile, y
    cdef double matrix[9]
    memcpy(matrix, <const double *>p.matrix, sizeof(matrix))
    memset(scratch, 0, sizeof(Points) + 4 * SLOTS_BYTES)  # Spare lanes are computed too, and mustn't be subnormal.
    for image in range(window.start[0], window.stop[0]):
        if only_shifts(p, matrix):
            for y in range(window.start[1], window.stop[1]):
                shift_row(p, operands, matrix, RowCursor(image, 0, y))
            continue
        source_image, band = read_box(p, operands, image, matrix) if p.mapping == BOXES else image, window.start[1]
        while band < window.stop[1]:
            for tile in range((p.rows.width + TILE - 1) // TILE):
                for y in range(band, min(band + BAND, window.stop[1])):
                    warp_tile(p, operands, sample, matrix, source_image, RowCursor(image, 0, y), tile * TILE,
                              <Points *>scratch)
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
