"""Pooling's traversal. The window is (planes, depth by rows, columns, channel blocks), taken in cache-sized bands.

Windows over many channels are combined directly. Few channels and overlapping windows take two passes: down the rows
into padded lines of sums, which is flat work whatever the channel count, and then along those lines.
"""

from libc.string cimport memcpy

from acl._kernels cimport simd as v
from acl._kernels.movement.repack cimport Repack, repack
from acl._kernels.pooling.geometry cimport (
    Slide, PoolingGeometry, WindowRun, ImageStrides, channel_at, offset_of, run_at
)
from acl._kernels.pooling.jobs cimport (
    AVG, L2, MAX, PREFETCH_BYTES, Combiner, Typing, PoolingJob, PoolingKind, JobLoop, Scaling, Taps, identity
)
from acl._kernels.pooling.loops cimport combine
from acl._kernels.pooling.rescaled_roots cimport redo_roots, take_range_flags
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport F16, F32, F64, S8, S16, S32, U8, U16, U32, VEC_BYTES, Lane, Vec

cdef enum:
    SLACK_BYTES = 64  # After each staged row, for the last job's excess.


cdef struct Pooling:
    PoolingGeometry geometry
    Scaling scaling
    int kind
    int sum_lane
    Address combiner
    Address requantizer  # Finishes maxima whose quantization changes, as averages of one tap.
    int advance, rows_together  # For the jobs that have all their taps.
    Py_ssize_t band_planes
    Py_ssize_t band_rows
    Py_ssize_t band_columns
    Py_ssize_t line_pixels  # 0 for the direct way.
    Py_ssize_t buffer_bytes
    bint is_staged  # The second pass writes whole vectors to a buffer, because pixels are smaller than one.
    Repack repack  # If it has units, that pass ignores the stride, and this picks the outputs from the buffer.


cdef struct Band:
    Py_ssize_t plane, planes
    Py_ssize_t depth
    Py_ssize_t row, rows
    Py_ssize_t column, columns
    Py_ssize_t channel, channels


def plan(Pooling parameters):
    return bind(run, &parameters, sizeof(parameters))


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Pooling *p = <const Pooling *>parameters
    cdef const PoolingGeometry *geometry = &p.geometry
    cdef Py_ssize_t height = geometry.axes[1].outputs, row
    cdef bint may_leave_range = p.kind == L2 and p.scaling.lane == p.sum_lane
    cdef Band band
    if may_leave_range:
        take_range_flags()
    band.channel, band.channels = 0, geometry.channels
    if not p.line_pixels and geometry.channels >= 128:
        band.channel = channel_at(geometry, window.start[3])
        band.channels = channel_at(geometry, window.stop[3]) - band.channel
    band.column = window.start[2]
    while band.column < window.stop[2]:
        band.columns, band.plane = min(p.band_columns, window.stop[2] - band.column), window.start[0]
        if p.line_pixels:
            fill_with_padding(p, scratch)
        while band.plane < window.stop[0]:
            band.planes = min(p.band_planes, window.stop[0] - band.plane)
            band.planes = min(band.planes, geometry.planes - band.plane % geometry.planes)
            row = window.start[1]
            while row < window.stop[1]:
                band.depth, band.row = row // height, row % height
                band.rows = min(p.band_rows, window.stop[1] - row, height - band.row)
                if p.line_pixels:
                    pool_in_two_passes(p, &band, operands[0], operands[1], scratch)
                else:
                    pool_directly(p, &band, operands[0], operands[1], p.combiner)
                if may_leave_range and take_range_flags():
                    pool_directly(p, &band, operands[0], operands[1], <Address>redo_roots)
                    take_range_flags()
                row += band.rows
            band.plane += band.planes
        band.column += band.columns


cdef void launch(const Pooling *p, Address combiner, PoolingJob job) noexcept nogil:
    """Merge the loops that continue the elements, and move the others inward."""
    cdef int size = v.size_of(<Lane>p.scaling.lane), sum_size = v.size_of(<Lane>p.sum_lane), index, innermost = 2
    cdef JobLoop loop
    for index in range(2, 1 if job.advance else -1, -1):
        loop, job.loops[index].count = job.loops[index], 1
        if (innermost == 2 and loop.source_step == job.elements * (sum_size if job.from_sums else size)
                and loop.target_step == job.elements * (sum_size if job.to_sums else size)):
            job.elements *= loop.count
        elif loop.count > 1:
            job.loops[innermost] = loop
            innermost -= 1
    job.scaling = &p.scaling
    (<Combiner>combiner)(&job)


cdef inline void read_input(
    const Pooling *p, const Band *band, PoolingJob *job, WindowRun deep, WindowRun down
) noexcept nogil:
    """The loops and taps of the input, all but those along the columns."""
    cdef const PoolingGeometry *geometry = &p.geometry
    cdef const Py_ssize_t *steps = &geometry.source.spatial[0]
    job.loops[0].source_step, job.loops[1].source_step = geometry.source.plane, geometry.axes[1].stride * steps[1]
    job.loops[0].count, job.loops[1].count = band.planes, down.count
    job.taps[0] = Taps(deep.taps, geometry.axes[0].dilation * steps[0])
    job.taps[1] = Taps(down.taps, geometry.axes[1].dilation * steps[1])
    job.from_sums, job.advance = False, 0


cdef inline void set_divisor(PoolingJob *job, WindowRun deep, WindowRun down, WindowRun across) noexcept nogil:
    job.divisor = <double>deep.divisor * down.divisor * across.divisor
    job.real_taps = <double>deep.taps * down.taps * across.taps
    job.to_sums = False


cdef void pool_directly(
    const Pooling *p, const Band *band, const char *source, char *target, Address combiner
) noexcept nogil:
    cdef const PoolingGeometry *geometry = &p.geometry
    cdef const Slide *axis = &geometry.axes[2]
    cdef Py_ssize_t row = band.row, column, pixel = geometry.source.spatial[2]
    cdef Py_ssize_t channel_offset = band.channel * v.size_of(<Lane>p.scaling.lane)
    cdef WindowRun deep = run_at(geometry, 0, band.depth, band.depth + 1), down, across
    cdef PoolingJob job
    source += offset_of(geometry, &geometry.source, band.plane, deep.first, 0, 0) + channel_offset
    target += offset_of(geometry, &geometry.target, band.plane, band.depth, 0, 0) + channel_offset
    job.loops[0].target_step, job.loops[1].target_step = geometry.target.plane, geometry.target.spatial[1]
    job.elements, job.rows_together = band.channels, p.rows_together
    while row < band.row + band.rows:
        down, column = run_at(geometry, 1, row, band.row + band.rows), band.column
        read_input(p, band, &job, deep, down)
        while column < band.column + band.columns:
            across = run_at(geometry, 2, column, band.column + band.columns)
            set_divisor(&job, deep, down, across)
            job.loops[2] = JobLoop(across.count, axis.stride * pixel, geometry.target.spatial[2])
            job.source = source + down.first * geometry.source.spatial[1] + across.first * pixel
            job.target = target + row * geometry.target.spatial[1] + column * geometry.target.spatial[2]
            job.taps[2] = Taps(across.taps, axis.dilation * pixel)
            job.advance = p.advance if down.taps == across.taps == 3 else 0
            launch(p, combiner, job)
            column += across.count
        row += down.count


cdef void fill_with_padding(const Pooling *p, char *lines) noexcept nogil:
    cdef Vec padding = identity(<PoolingKind>p.kind, <Lane>p.sum_lane)
    cdef Py_ssize_t index
    for index in range(p.buffer_bytes // VEC_BYTES):
        v.store(lines + index * VEC_BYTES, padding)


cdef void pool_in_two_passes(
    const Pooling *p, const Band *band, const char *source, char *target, char *lines
) noexcept nogil:
    cdef const ImageStrides *steps = &p.geometry.target
    cdef Py_ssize_t pixel = band.channels * v.size_of(<Lane>p.scaling.lane), plane, row
    cdef Py_ssize_t pitch = pixel * (p.line_pixels if p.repack.units_per_block else band.columns)
    cdef char *staged = lines + p.buffer_bytes
    target += offset_of(&p.geometry, steps, band.plane, band.depth, band.row, band.column)
    sum_down(p, band, source, lines)
    if not p.is_staged:
        sum_along(p, band, lines, target, steps.plane, steps.spatial[1], steps.spatial[2])
        return
    if p.repack.units_per_block:
        sum_along(p, band, lines, staged, band.rows * pitch, pitch, pixel * p.geometry.axes[2].stride)
    else:
        pitch += SLACK_BYTES
        sum_along(p, band, lines, staged, band.rows * pitch, pitch, pixel)
    if p.requantizer:
        requantize(p, staged + p.buffer_bytes, staged, band.planes * band.rows * pitch)
        staged += p.buffer_bytes
    for plane in range(band.planes):
        for row in range(band.rows):
            deliver(p, target + plane * steps.plane + row * steps.spatial[1], staged, band.columns, pixel)
            staged += pitch


cdef inline void sum_down(const Pooling *p, const Band *band, const char *source, char *lines) noexcept nogil:
    cdef const PoolingGeometry *geometry = &p.geometry
    cdef const Slide *axis = &geometry.axes[2]
    cdef Py_ssize_t origin = band.column * axis.stride - axis.before, first = max(origin, 0), row = band.row
    cdef Py_ssize_t stop = origin + (band.columns - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1
    cdef Py_ssize_t pixel = band.channels * v.size_of(<Lane>p.sum_lane), pitch = p.line_pixels * pixel
    cdef WindowRun deep = run_at(geometry, 0, band.depth, band.depth + 1), down
    cdef PoolingJob job
    source += offset_of(geometry, &geometry.source, band.plane, deep.first, 0, first)
    job.loops[0].target_step, job.loops[1].target_step = band.rows * pitch, pitch
    job.loops[2] = JobLoop(min(stop, axis.extent) - first, geometry.source.spatial[2], pixel)
    job.elements, job.to_sums, job.divisor, job.real_taps = band.channels, True, 1, 1
    while row < band.row + band.rows:
        down = run_at(geometry, 1, row, band.row + band.rows)
        read_input(p, band, &job, deep, down)
        job.taps[2], job.taps[1], job.taps[0] = job.taps[1], job.taps[0], Taps(1, 0)
        job.source = source + down.first * geometry.source.spatial[1]
        job.target = lines + (row - band.row) * pitch + (first - origin) * pixel
        launch(p, p.combiner, job)
        row += down.count


cdef void sum_along(
    const Pooling *p, const Band *band, const char *lines, char *target, Py_ssize_t plane_step, Py_ssize_t row_step,
    Py_ssize_t column_step
) noexcept nogil:
    """Staged jobs are rounded up to a vector. They go from left to right, and each overwrites the last's excess."""
    cdef const PoolingGeometry *geometry = &p.geometry
    cdef const Slide *axis = &geometry.axes[2]
    cdef Py_ssize_t pixel = band.channels * v.size_of(<Lane>p.sum_lane), pitch = p.line_pixels * pixel
    cdef Py_ssize_t row = 0, column, least = v.lanes(<Lane>p.sum_lane) if p.is_staged else 0
    cdef bint divides = p.kind != MAX  # Without a divisor, the edges need no jobs of their own.
    cdef WindowRun deep = run_at(geometry, 0, band.depth, band.depth + 1), down, across
    cdef PoolingJob job
    job.taps[0], job.taps[1], job.taps[2] = Taps(1, 0), Taps(1, 0), Taps(axis.size, axis.dilation * pixel)
    job.loops[0], job.from_sums, job.advance = JobLoop(band.planes, band.rows * pitch, plane_step), True, 0
    while row < band.rows:
        down = run_at(geometry, 1, band.row + row, band.row + band.rows) if divides else WindowRun(band.rows, 0, 1, 1)
        job.loops[1], column = JobLoop(down.count, pitch, row_step), 0
        while column < band.columns:
            across = WindowRun(band.columns, 0, 1, 1)
            if divides:
                across = run_at(geometry, 2, band.column + column, band.column + band.columns)
            set_divisor(&job, deep, down, across)
            job.source = lines + row * pitch + column * axis.stride * pixel
            job.target = target + row * row_step + column * column_step
            job.elements, job.loops[2] = band.channels, JobLoop(across.count, axis.stride * pixel, column_step)
            if p.repack.units_per_block and across.count == band.columns:
                job.elements, job.loops[2].count = p.line_pixels * band.channels, 1  # Whole lines merge.
            elif p.repack.units_per_block or (p.is_staged and axis.stride == 1):
                job.elements, job.loops[2].count = across.count * axis.stride * band.channels, 1
            job.elements = max(job.elements, least)
            launch(p, p.combiner, job)
            column += across.count
        row += down.count


cdef void requantize(const Pooling *p, char *target, const char *maxima, Py_ssize_t size) noexcept nogil:
    cdef PoolingJob job
    job.source, job.target, job.elements = maxima, target, size // v.size_of(<Lane>p.scaling.lane)
    job.loops[0] = job.loops[1] = job.loops[2] = JobLoop(1, 0, 0)
    job.taps[0] = job.taps[1] = job.taps[2] = Taps(1, 0)
    job.from_sums, job.to_sums, job.divisor, job.real_taps, job.advance = False, False, 1, 1, 0
    launch(p, p.requantizer, job)


cdef inline void deliver(
    const Pooling *p, char *target, const char *staged, Py_ssize_t columns, Py_ssize_t pixel
) noexcept nogil:
    """Copy a row of outputs from its buffer, which may be read past its end."""
    cdef Py_ssize_t stride = p.geometry.axes[2].stride if p.repack.units_per_block else 1, column
    if p.geometry.target.spatial[2] != pixel:
        for column in range(columns):
            memcpy(target + column * p.geometry.target.spatial[2], staged + column * stride * pixel, pixel)
    elif stride == 1:
        keep(U8, 1, target, staged, columns * pixel)
    elif stride == 2 and pixel == 1:
        keep(U8, 2, target, staged, columns)
    elif stride == 2 and pixel == 2:
        keep(U16, 2, target, staged, columns * pixel)
    elif stride == 2 and pixel == 4:
        keep(U32, 2, target, staged, columns * pixel)
    else:
        repack(&p.repack, target, staged, columns)


cdef inline void keep(Lane lane, int stride, char *target, const char *source, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at = 0
    cdef Vec kept
    while True:
        kept = v.load(source + stride * at)
        if stride == 2:
            kept = v.even(lane, kept, v.load(source + 2 * at + VEC_BYTES))
        if at + VEC_BYTES >= size:
            v.store_first(target + at, kept, size - at)
            return
        v.prefetch(target + at + PREFETCH_BYTES)
        v.store(target + at, kept)
        at += VEC_BYTES


cdef inline void combine_if(const PoolingJob *job, PoolingKind kind, Lane lane, Lane sum_lane) noexcept nogil:
    if <Lane>job.scaling.lane == lane:
        combine(Typing(kind, lane, sum_lane, False), job)


cdef api void largest(const PoolingJob *job) noexcept nogil:
    combine_if(job, MAX, U8, U8)
    combine_if(job, MAX, S8, S8)
    combine_if(job, MAX, U16, U16)
    combine_if(job, MAX, S16, S16)
    combine_if(job, MAX, U32, U32)
    combine_if(job, MAX, S32, S32)
    combine_if(job, MAX, F16, F32)
    combine_if(job, MAX, F32, F32)
    combine_if(job, MAX, F64, F64)


cdef api void mean_in_int16(const PoolingJob *job) noexcept nogil:
    combine_if(job, AVG, U8, S16)
    combine_if(job, AVG, S8, S16)


cdef api void mean_in_int32(const PoolingJob *job) noexcept nogil:
    combine_if(job, AVG, U8, S32)
    combine_if(job, AVG, S8, S32)
    combine_if(job, AVG, U16, S32)
    combine_if(job, AVG, S16, S32)


cdef api void mean_in_float32(const PoolingJob *job) noexcept nogil:
    combine_if(job, AVG, F16, F32)
    combine_if(job, AVG, F32, F32)


cdef api void mean_in_float64(const PoolingJob *job) noexcept nogil:
    if <Lane>job.scaling.lane == F32:
        combine(Typing(AVG, F32, F64, False), job)
    elif <Lane>job.scaling.lane == S32:
        combine(Typing(AVG, S32, F64, False), job)
    else:
        combine(Typing(AVG, F64, F64, True), job)


cdef api void root_mean_square_in_float32(const PoolingJob *job) noexcept nogil:
    combine_if(job, L2, F16, F32)
    combine_if(job, L2, F32, F32)


cdef api void root_mean_square_in_float64(const PoolingJob *job) noexcept nogil:
    if <Lane>job.scaling.lane == U8:
        combine(Typing(L2, U8, F64, False), job)
    elif <Lane>job.scaling.lane == S8:
        combine(Typing(L2, S8, F64, False), job)
    else:
        combine(Typing(L2, F64, F64, True), job)


VECTOR_BYTES = VEC_BYTES
