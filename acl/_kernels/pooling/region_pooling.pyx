"""Pools regions of channels-last images, with channels in the lanes. The window is (regions, rows of bins)."""

from libc.math cimport INFINITY

from acl._kernels cimport simd as v
from acl._kernels.pooling.region_bins cimport Bin, RegionAxis, Rule, Tap, divide_region
from acl._kernels.reduction.stream cimport Stream, read_into
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F16, F32, S8, S16, S32, U8, U16, Lane, Vec

cdef enum:  # The operands.
    SOURCE, BOXES, OWNERS, TARGET

cdef enum:
    VECTORS_TOGETHER = 4


cdef struct Regions:
    Stream boxes  # Both are read as float64.
    Stream owners
    RegionAxis rows
    RegionAxis columns
    Py_ssize_t images
    Py_ssize_t image_stride
    Py_ssize_t channels
    Lane lane
    Rule rule
    bint is_max
    int sampling_ratio
    float scale
    float input_offset  # An integer result is `rint(pooled (code - input_offset) * multiplier) + output_offset`.
    float multiplier
    float output_offset


cdef inline Vec with_tap(Lane lane, bint is_max, Vec total, Vec x, Vec weight, Vec least) noexcept nogil:
    if is_max:
        return v.maximum(F32, total, v.max(F32, v.mul(F32, x, least), v.mul(F32, x, weight)))
    return v.fma(F32, x, weight, total) if v.is_float(lane) else v.add(F32, total, v.mul(F32, x, weight))


cdef inline void store_pooled(Lane lane, const Regions *p, char *target, Vec total, Py_ssize_t count) noexcept nogil:
    if v.is_float(lane):
        v.store_as(lane, F32, target, total, count)
        return
    total = v.add(F32, v.round(F32, v.mul(F32, total, v.splat_f32(p.multiplier))), v.splat_f32(p.output_offset))
    total = v.clamp(F32, total, v.splat_f32(v.lowest(lane)), v.splat_f32(v.highest(lane)))
    v.store_as(lane, S32, target, v.round_to_s32(total), count)


cdef inline void pool_vectors(
    Lane lane, bint is_max, const Regions *p, const Bin *down, const Bin *across, const char *source, char *target,
    int vectors, Py_ssize_t count
) noexcept nogil:
    """Some vectors of `count` channels each, for one bin."""
    cdef Py_ssize_t step = v.lanes(F32) * v.size_of(lane)
    cdef Vec offset = v.splat_f32(p.input_offset), weight, least, x
    cdef Vec[VECTORS_TOGETHER] totals
    cdef const Tap *row = down.first
    cdef const Tap *column
    cdef int k
    for k in range(vectors):
        totals[k] = v.splat_f32(-INFINITY if is_max and not (down.meets_zero or across.meets_zero) else 0)
    while row < down.stop:
        column = across.first
        while column < across.stop:
            weight = v.splat_f32(row.greatest * column.greatest if is_max else row.weight * column.weight)
            least = v.splat_f32(row.least * column.least)
            for k in range(vectors):
                x = v.load_as(F32, lane, source + row.offset + column.offset + k * step, count)
                x = x if v.is_float(lane) else v.sub(F32, x, offset)
                totals[k] = with_tap(lane, is_max, totals[k], x, weight, least)
            column += 1
        row += 1
    for k in range(vectors):
        store_pooled(lane, p, target + k * step, totals[k], count)


cdef inline void pool_bins(
    Lane lane, bint is_max, const Regions *p, const Bin *down, const Bin *columns, const char *source, char *target
) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F32), size = v.size_of(lane), channels = p.channels, index, at
    for index in range(p.columns.bins):
        at = 0
        while not v.IS_SCALAR and at + VECTORS_TOGETHER * lanes <= channels:
            pool_vectors(lane, is_max, p, down, columns + index, source + at * size, target + at * size,
                         VECTORS_TOGETHER, lanes)
            at += VECTORS_TOGETHER * lanes
        while at < channels:
            pool_vectors(lane, is_max, p, down, columns + index, source + at * size, target + at * size, 1,
                         min(lanes, channels - at))
            at += lanes
        target += channels * size


cdef inline void pool_if(
    Lane lane, const Regions *p, const Bin *down, const Bin *columns, const char *source, char *target
) noexcept nogil:
    if p.lane == lane and p.is_max:
        pool_bins(lane, True, p, down, columns, source, target)
    elif p.lane == lane:
        pool_bins(lane, False, p, down, columns, source, target)


cdef void pool_row(
    const Regions *p, const Bin *down, const Bin *columns, const char *source, char *target
) noexcept nogil:
    pool_if(F32, p, down, columns, source, target)
    pool_if(F16, p, down, columns, source, target)
    pool_if(U8, p, down, columns, source, target)
    pool_if(S8, p, down, columns, source, target)
    pool_if(U16, p, down, columns, source, target)
    pool_if(S16, p, down, columns, source, target)


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Regions *p = <const Regions *>parameters
    cdef Py_ssize_t row_bytes = p.columns.bins * p.channels * v.size_of(p.lane), region, row, image
    cdef Bin *rows = <Bin *>scratch
    cdef Bin *columns = rows + p.rows.bins
    cdef Tap *taps = <Tap *>(columns + p.columns.bins)
    cdef double[4] box
    cdef double owner
    for region in range(window.start[0], window.stop[0]):
        read_into(&p.boxes, operands[BOXES], 4 * region, 4, <char *>box)
        read_into(&p.owners, operands[OWNERS], region, 1, <char *>&owner)
        image = <Py_ssize_t>owner if 0 <= owner < p.images else 0  # Another thread may have changed it since the check.
        divide_region(&p.rows, p.rule, p.scale, p.sampling_ratio, box[1], box[3], rows, taps)
        divide_region(&p.columns, p.rule, p.scale, p.sampling_ratio, box[0], box[2], columns, taps + p.rows.most_taps)
        for row in range(window.start[1], window.stop[1]):
            pool_row(p, rows + row, columns, operands[SOURCE] + image * p.image_stride,
                     operands[TARGET] + (region * p.rows.bins + row) * row_bytes)


BIN_BYTES, TAP_BYTES = sizeof(Bin), sizeof(Tap)


def plan(Regions parameters):
    return bind(run, &parameters, sizeof(parameters))
