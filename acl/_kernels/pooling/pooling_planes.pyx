"""Small windows over planes of one channel and over RGB images, in one pass. The window is (planes, rows).

A row of outputs combines its input rows a vector at a time. The taps along the row are then those vectors, moved by a
pixel or two in registers, so padding is only a vector that was never loaded.
"""

from acl._kernels cimport simd as v
from acl._kernels.pooling.geometry cimport PoolingGeometry, WindowRun, offset_of, run_at
from acl._kernels.pooling.jobs cimport (
    AVG, MAX, PREFETCH_BYTES, Typing, JobLoop, combined, identity, quotient, three_combined
)
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport F32, S8, S16, U8, U32, U64, VEC_BYTES, Lane, Vec
from acl._kernels.simd.hints cimport likely
from acl._kernels.simd.neighbours cimport moved_back, moved_on


cdef extern from "pooling/pooling.h" nogil:
    Vec pad_triples(Vec a, int size)
    Vec close_triples(Vec a, int size)


VECTOR_BYTES = VEC_BYTES

cdef enum:
    PLACES = 4  # A vector of outputs is its row's first, an inner one, the last but one or the last.


cdef struct Planes:
    PoolingGeometry geometry
    int lane
    int kind
    Py_ssize_t band_planes  # Small planes go several at a time.
    # By the rows' divisor and the vector's place: the negated divisors and their reciprocals, or Q15 ones for codes.
    Address divisors


# The first of some rows of outputs whose windows are clipped alike.
cdef struct PlaneRows:
    const char *source
    char *target
    JobLoop planes, rows
    Py_ssize_t taps, tap_step
    Py_ssize_t extent, outputs, stride, channels
    Py_ssize_t left, right  # How far a window reaches from column `stride * output`: at most 2.
    const char *divisors


# With a stride of 1, all the columns count as even.
cdef struct Columns:
    Vec even, odd


cdef inline Lane pixel_lane(Typing typing, const PlaneRows *row) noexcept nogil:
    """In registers, RGB pixels have a fourth channel."""
    return typing.sum_lane if row.channels == 1 else U32 if typing.sum_lane == U8 else U64


cdef inline Vec tap_of(
    Typing typing, const PlaneRows *row, const char *source, Py_ssize_t tap, Py_ssize_t count
) noexcept nogil:
    return v.load_as(typing.sum_lane, typing.lane, source + tap * row.tap_step, count)


cdef inline Vec sum_of_rows(Typing typing, const PlaneRows *row, const char *source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t tap
    cdef Vec total = tap_of(typing, row, source, 0, count)
    if row.taps == 2:
        total = combined(typing, total, tap_of(typing, row, source, 1, count))
    elif row.taps > 2:
        total = three_combined(
            typing, total, tap_of(typing, row, source, 1, count), tap_of(typing, row, source, 2, count)
        )
        for tap in range(3, row.taps):
            total = combined(typing, total, tap_of(typing, row, source, tap, count))
    return total if row.channels == 1 else pad_triples(total, v.size_of(typing.sum_lane))


cdef inline Vec sum_down(Typing typing, int stride, const PlaneRows *row, Py_ssize_t column) noexcept nogil:
    cdef Lane pixel = pixel_lane(typing, row)
    cdef Py_ssize_t lanes = v.lanes(pixel), tail = row.extent & (lanes - 1)
    cdef const char *source = row.source + column * row.channels * v.size_of(typing.lane)
    cdef Vec padding = identity(typing.kind, typing.sum_lane)
    v.prefetch(source + (row.taps - 1) * row.tap_step + PREFETCH_BYTES)
    if stride == 2:
        v.prefetch(source + (row.taps - 2) * row.tap_step + PREFETCH_BYTES)
    if likely(column + lanes <= row.extent):
        return sum_of_rows(typing, row, source, lanes * row.channels)
    if stride == 2 and column >= row.extent:
        return padding
    return v.select(pixel, v.first_lanes(pixel, tail), sum_of_rows(typing, row, source, tail * row.channels), padding)


cdef inline Columns columns_at(Typing typing, int stride, const PlaneRows *row, Py_ssize_t output) noexcept nogil:
    cdef Lane pixel = pixel_lane(typing, row)
    cdef Columns columns
    cdef Vec first = sum_down(typing, stride, row, stride * output), second
    columns.even = columns.odd = first
    if stride == 2:
        second = sum_down(typing, stride, row, 2 * output + v.lanes(pixel))
        columns.even, columns.odd = v.even(pixel, first, second), v.odd(pixel, first, second)
    return columns


cdef inline Vec sum_along(
    Typing typing, int stride, const PlaneRows *row, Columns previous, Columns current, Columns next
) noexcept nogil:
    cdef int size = v.size_of(pixel_lane(typing, row))
    cdef Vec total = current.even, following = current.odd if stride == 2 else moved_on(current.even, next.even, size)
    if row.left == row.right == 1:
        return three_combined(typing, total, following, moved_back(previous.odd, current.odd, size))
    if row.right > 0:
        total = combined(typing, total, following)
    if row.left > 0:
        total = combined(typing, total, moved_back(previous.odd, current.odd, size))
    if row.right > 1:
        total = combined(typing, total, moved_on(current.even, next.even, size if stride == 2 else 2 * size))
    if row.left > 1:
        total = combined(typing, total, moved_back(previous.even, current.even, size if stride == 2 else 2 * size))
    return total


cdef inline Vec mean(Typing typing, const PlaneRows *row, Py_ssize_t at, Vec sums) noexcept nogil:
    cdef Py_ssize_t vectors_after = <size_t>(row.outputs - 1 - at) // v.lanes(pixel_lane(typing, row))
    cdef const char *divisors = row.divisors + 2 * VEC_BYTES * (max(PLACES - 1 - vectors_after, 1) if at else 0)
    if typing.sum_lane == S16:
        return v.mul_q15(sums, v.load(divisors))
    return quotient(sums, v.load(divisors), v.load(divisors + VEC_BYTES))


cdef inline Vec finished(Typing typing, const PlaneRows *row, Py_ssize_t at, Vec total) noexcept nogil:
    total = mean(typing, row, at, total) if typing.kind == AVG else total
    return total if row.channels == 1 else close_triples(total, v.size_of(typing.sum_lane))


cdef inline Py_ssize_t halve_row(Typing typing, const PlaneRows *row) noexcept nogil:
    """2x2 windows need no neighbours. This takes them by whole vectors, even of RGB, and returns how many it took."""
    cdef Lane pixel = pixel_lane(typing, row)
    cdef Py_ssize_t lanes = v.lanes(pixel), whole = v.lanes(typing.sum_lane), channels = row.channels, at = 0
    cdef Py_ssize_t pixel_bytes = channels * v.size_of(typing.lane)
    cdef Vec first, second, total
    while at * channels + whole <= min(row.outputs, row.extent // 2) * channels:
        source, target = row.source + 2 * at * pixel_bytes, row.target + at * pixel_bytes
        v.prefetch(source + PREFETCH_BYTES)
        v.prefetch(source + row.tap_step + PREFETCH_BYTES)
        v.prefetch(target + PREFETCH_BYTES)
        first = sum_of_rows(typing, row, source, whole)
        second = sum_of_rows(typing, row, source + lanes * pixel_bytes, whole)
        total = combined(typing, v.unzip_even(pixel, first, second), v.unzip_odd(pixel, first, second))
        v.store_as(typing.lane, typing.sum_lane, target, finished(typing, row, at, v.gather_halves(total)), whole)
        at += lanes
    return at


cdef inline void pool_row(Typing typing, int stride, const PlaneRows *row, Py_ssize_t first) noexcept nogil:
    """The outputs from `first` on, which is 0 if windows reach to the left."""
    cdef Py_ssize_t lanes = v.lanes(pixel_lane(typing, row)), at = first - lanes
    cdef Columns previous, current, next
    cdef char *target
    cdef Vec total
    current.even = current.odd = identity(typing.kind, typing.sum_lane)
    previous = current
    while True:
        next.even = next.odd = identity(typing.kind, typing.sum_lane)
        if likely((at + lanes) * stride < row.extent):
            next = columns_at(typing, stride, row, at + lanes)
        if likely(at >= first):
            total = finished(typing, row, at, sum_along(typing, stride, row, previous, current, next))
            target = row.target + at * row.channels * v.size_of(typing.lane)
            v.prefetch(target + PREFETCH_BYTES)
            if at + lanes > row.outputs:
                v.store_as(typing.lane, typing.sum_lane, target, total, (row.outputs - at) * row.channels)
                return
            v.store_as(typing.lane, typing.sum_lane, target, total, lanes * row.channels)
            if at + lanes == row.outputs:
                return
        previous, current, at = current, next, at + lanes


cdef inline void pool_rows(Typing typing, int channels, int size, int stride, const PlaneRows *first) noexcept nogil:
    """`size` is that of a square window, or 0 for any."""
    cdef PlaneRows row = first[0]
    cdef Py_ssize_t plane, done, _
    row.channels = channels
    if size:
        row.taps, row.left = size, size == 3 and row.left != 0
        row.right = size - 1 - row.left
    for plane in range(first.planes.count):
        row.source = first.source + plane * first.planes.source_step
        row.target = first.target + plane * first.planes.target_step
        for _ in range(row.rows.count):
            done = halve_row(typing, &row) if size == 2 else 0
            if done < row.outputs:
                pool_row(typing, stride, &row, done)
            row.source += row.rows.source_step
            row.target += row.rows.target_step


cdef inline void pool_run(Typing typing, const PlaneRows *row) noexcept nogil:
    cdef Py_ssize_t width = row.left + 1 + row.right
    cdef bint is_usual = not v.IS_SCALAR and typing.lane != S8 and row.taps == width and row.left <= row.right
    if typing.lane == U8 and row.channels == 3:
        if is_usual and width == 2:
            pool_rows(typing, 3, 2, 2, row)
        else:
            pool_rows(typing, 3, 0, 2, row)
    elif is_usual and width == 3 and row.stride == 1:
        pool_rows(typing, 1, 3, 1, row)
    elif is_usual and width == 3:
        pool_rows(typing, 1, 3, 2, row)
    elif is_usual and width == 2 and row.stride == 2:
        pool_rows(typing, 1, 2, 2, row)
    else:
        pool_rows(typing, 1, 0, row.stride, row)


cdef void largest(Lane lane, const PlaneRows *row) noexcept nogil:
    if lane == F32:
        pool_run(Typing(MAX, F32, F32, False), row)
    elif lane == U8:
        pool_run(Typing(MAX, U8, U8, False), row)
    else:
        pool_run(Typing(MAX, S8, S8, False), row)


cdef void average(Lane lane, const PlaneRows *row) noexcept nogil:
    if lane == F32:
        pool_run(Typing(AVG, F32, F32, False), row)
    elif lane == U8:
        pool_run(Typing(AVG, U8, S16, False), row)
    else:
        pool_run(Typing(AVG, S8, S16, False), row)


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Planes *p = <const Planes *>parameters
    cdef const PoolingGeometry *geometry = &p.geometry
    cdef Py_ssize_t plane = window.start[0], output
    cdef WindowRun down
    cdef PlaneRows row
    row.tap_step, row.channels = geometry.axes[1].dilation * geometry.source.spatial[1], geometry.channels
    row.planes = JobLoop(0, geometry.source.plane, geometry.target.plane)
    row.rows = JobLoop(0, geometry.axes[1].stride * geometry.source.spatial[1], geometry.target.spatial[1])
    row.extent, row.outputs, row.stride = geometry.axes[2].extent, geometry.axes[2].outputs, geometry.axes[2].stride
    row.left, row.right = geometry.axes[2].before, geometry.axes[2].size - 1 - geometry.axes[2].before
    while plane < window.stop[0]:
        row.planes.count = min(p.band_planes, window.stop[0] - plane, geometry.planes - plane % geometry.planes)
        source = operands[0] + offset_of(geometry, &geometry.source, plane, 0, 0, 0)
        target = operands[1] + offset_of(geometry, &geometry.target, plane, 0, 0, 0)
        output = window.start[1]
        while output < window.stop[1]:
            down = run_at(geometry, 1, output, window.stop[1])
            row.source, row.taps = source + down.first * geometry.source.spatial[1], down.taps
            row.target, row.rows.count = target + output * row.rows.target_step, down.count
            row.divisors = <const char *>(p.divisors + (down.divisor - 1) * PLACES * 2 * VEC_BYTES)
            (largest if p.kind == MAX else average)(<Lane>p.lane, &row)
            output += down.count
        plane += row.planes.count


def plan(Planes parameters):
    return bind(run, &parameters, sizeof(parameters))
