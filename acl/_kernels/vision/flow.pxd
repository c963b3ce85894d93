"""Pyramidal Lucas-Kanade tracking, with OpenCV's rules for stopping and for losing a point.

A step needs the sum, over a window, of the gradients times an image sampled between its pixels. Sampling is linear, so
that is a blend of four exact integer sums at whole pixels, and steps that stay between the same four read no pixel.
"""

from libc.math cimport fabs, floor, sqrt
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.simd cimport S16, S32, S64, U8, Vec
from acl._kernels.vision.planes cimport Plane, clamped, mirrored

cdef enum:
    MOST_LEVELS = 32
    SCHARR_GAIN = 32
    SQUARES_PER_LANE = 64  # Pairs of squared gradients that an int32 can sum.


cdef struct Tracking:
    Plane before, after
    Py_ssize_t levels  # Those after the first lie densely, one after another, in an operand per image.
    Py_ssize_t window, iterations
    Py_ssize_t pitch  # Of a window's rows: the fewest whole vectors of int16 that hold more than `window`.
    double epsilon
    bint are_whole  # The points are int32, not float32.


cdef struct Point:
    double x, y


cdef struct Level:
    Py_ssize_t height, width, stride
    const uint8_t *pixels


cdef struct Corners:
    # Per corner of a pixel, in reading order: the window's sums of dx and of dy, each times the image.
    double[4] x, y


cdef struct Buffers:
    int16_t *dx
    int16_t *dy
    uint8_t *copy


cdef inline Level patch_at(const Tracking *job, const Level *level, uint8_t *copy, Py_ssize_t left,
                           Py_ssize_t top) noexcept nogil:
    """The pixels from there on, for a window and three more: in place, or a copy in which the image is mirrored."""
    cdef Py_ssize_t width = level.width, side = job.window + 3, pitch = job.pitch + 2, y, x
    cdef Py_ssize_t start = clamped(-left, 0, side), stop = clamped(width - left, start, side)
    cdef const uint8_t *row
    if 0 <= left <= width - pitch and 0 <= top <= level.height - side:
        return Level(side, side, level.stride, level.pixels + top * level.stride + left)
    for y in range(side):
        row = level.pixels + mirrored(top + y, level.height) * level.stride
        memcpy(copy + y * pitch + start, row + left + start, stop - start)
        for x in range(start):
            copy[y * pitch + x] = row[mirrored(left + x, width)]
        for x in range(stop, side):
            copy[y * pitch + x] = row[mirrored(left + x, width)]
    return Level(side, side, pitch, copy)


cdef inline Vec pixels_at(const uint8_t *pixels) noexcept nogil:
    return v.load_as(S16, U8, pixels, v.lanes(S16))


cdef inline Vec scharr(Vec before, Vec middle, Vec after) noexcept nogil:
    """With two more bits, for the interpolation."""
    return v.add(S16, v.mul(S16, v.add(S16, before, after), v.splat(S16, 12)), v.mul(S16, middle, v.splat(S16, 40)))


cdef inline Vec first_columns(Py_ssize_t count) noexcept nogil:
    return v.first_lanes(S16, clamped(count, 0, v.lanes(S16)))


cdef inline void differentiate(Tracking job, Buffers buffers, Level patch, Level image, Py_ssize_t left,
                               Py_ssize_t top) noexcept nogil:
    """The gradients at `window + 1` pixels each way from (left, top). They are 0 outside the image."""
    cdef Py_ssize_t x = 0, y
    cdef const uint8_t *row
    cdef Vec columns, inside, first, last, slope, level
    cdef Vec slope_above = v.zero(), slope_here = v.zero(), level_above = v.zero(), level_here = v.zero()
    while x <= job.window:
        columns = v.and_not(first_columns(image.width - left - x), first_columns(-left - x))
        for y in range(-2, job.window + 1):
            row = patch.pixels + (y + 2) * patch.stride + x
            first, last = pixels_at(row), pixels_at(row + 2)
            slope, level = v.sub(S16, last, first), scharr(first, pixels_at(row + 1), last)
            if y >= 0:
                inside = columns if 0 <= top + y < image.height else v.zero()
                v.store(buffers.dx + y * job.pitch + x, v.bit_and(scharr(slope_above, slope_here, slope), inside))
                v.store(buffers.dy + y * job.pitch + x, v.bit_and(v.sub(S16, level, level_above), inside))
            slope_above, slope_here, level_above, level_here = slope_here, slope, level_here, level
        x += v.lanes(S16)


cdef inline Vec between(Vec a, Vec b, Vec share) noexcept nogil:
    return v.add(S16, a, v.mul_q15(v.sub(S16, b, a), share))


cdef inline void interpolate(Tracking job, int16_t *gradients, Point fraction) noexcept nogil:
    """In place. The result has lost the two extra bits, and is 0 past the window."""
    cdef Vec across = v.splat(S16, <int>(fraction.x * 32767)), down = v.splat(S16, <int>(fraction.y * 32767))
    cdef Vec quarter, above, below
    cdef Py_ssize_t x = 0, _
    cdef int16_t *row
    while x <= job.window:
        row, quarter = gradients + x, v.bit_and(v.splat(S16, 1 << 13), first_columns(job.window - x))
        above = between(v.load(row), v.load(row + 1), across)
        for _ in range(job.window):
            below = between(v.load(row + job.pitch), v.load(row + job.pitch + 1), across)
            v.store(row, v.mul_q15(between(above, below, down), quarter))
            above, row = below, row + job.pitch
        x += v.lanes(S16)


cdef inline Vec accumulated(Vec total, Vec a, Vec b) noexcept nogil:
    return v.add(S32, total, v.dot_pairs(a, b))


cdef inline int64_t total_of(Vec sums) noexcept nogil:
    return v.first_s64(v.fold(S64, v.add(S64, v.widen_low(S32, sums), v.widen_high(S32, sums)), v.add))


cdef inline (double, double, double) structure(Tracking job, Buffers buffers) noexcept nogil:
    """The window's sums of dx * dx, dx * dy and dy * dy."""
    cdef int64_t total_xx = 0, total_xy = 0, total_yy = 0
    cdef Py_ssize_t at = 0, size = job.window * job.pitch, stop
    cdef Vec xx, xy, yy, dx, dy
    while at < size:
        xx = xy = yy = v.zero()
        stop = min(at + SQUARES_PER_LANE * v.lanes(S16), size)
        while at < stop:
            dx, dy = v.load(buffers.dx + at), v.load(buffers.dy + at)
            xx, xy, yy = accumulated(xx, dx, dx), accumulated(xy, dx, dy), accumulated(yy, dy, dy)
            at += v.lanes(S16)
        total_xx, total_xy, total_yy = total_xx + total_of(xx), total_xy + total_of(xy), total_yy + total_of(yy)
    return total_xx, total_xy, total_yy


cdef inline void add_totals(double *totals, Vec first, Vec second, Vec third, Vec fourth) noexcept nogil:
    totals[0] += total_of(first)
    totals[1] += total_of(second)
    totals[2] += total_of(third)
    totals[3] += total_of(fourth)


cdef inline void correlate(Tracking job, Corners *corners, Buffers buffers, Level patch) noexcept nogil:
    """The window starts a pixel into the patch, each way."""
    cdef Py_ssize_t x = 0, y
    cdef const uint8_t *row
    cdef Vec x0, x1, x2, x3, y0, y1, y2, y3, top_left, top_right, low_left, low_right, dx, dy
    memset(corners, 0, sizeof(Corners))
    while x < job.window:
        x0 = x1 = x2 = x3 = y0 = y1 = y2 = y3 = v.zero()
        row = patch.pixels + patch.stride + 1 + x
        top_left, top_right = pixels_at(row), pixels_at(row + 1)
        for y in range(job.window):
            row += patch.stride
            low_left, low_right = pixels_at(row), pixels_at(row + 1)
            dx, dy = v.load(buffers.dx + y * job.pitch + x), v.load(buffers.dy + y * job.pitch + x)
            x0, y0 = accumulated(x0, dx, top_left), accumulated(y0, dy, top_left)
            x1, y1 = accumulated(x1, dx, top_right), accumulated(y1, dy, top_right)
            x2, y2 = accumulated(x2, dx, low_left), accumulated(y2, dy, low_left)
            x3, y3 = accumulated(x3, dx, low_right), accumulated(y3, dy, low_right)
            top_left, top_right = low_left, low_right
        add_totals(corners.x, x0, x1, x2, x3)
        add_totals(corners.y, y0, y1, y2, y3)
        x += v.lanes(S16)


cdef inline double blend(const double *corners, Point fraction) noexcept nogil:
    cdef double above = corners[0] + (corners[1] - corners[0]) * fraction.x
    return above + (corners[2] + (corners[3] - corners[2]) * fraction.x - above) * fraction.y


cdef inline bint touches(const Tracking *job, const Level *level, Point corner) noexcept nogil:
    """Whether a window from that corner on has any of the image. False for NaN."""
    return -job.window <= corner.x < level.width and -job.window <= corner.y < level.height


cdef inline bint refine(const Tracking *job, Buffers buffers, const Level *before, const Level *after, Point start,
                        Point *end) noexcept nogil:
    """Moves `end` until its window looks like `start`'s. Both are windows' corners. False if it can't."""
    cdef Point cell = Point(floor(start.x), floor(start.y)), fraction = Point(start.x - cell.x, start.y - cell.y)
    cdef Point step = Point(0, 0), previous, wanted, gap
    cdef Level patch = patch_at(job, before, buffers.copy, <Py_ssize_t>cell.x - 1, <Py_ssize_t>cell.y - 1)
    cdef double xx, xy, yy, determinant, unit = 1 << 20  # The bounds below are OpenCV's, for sums in this unit.
    cdef Corners corners
    cdef Py_ssize_t iteration
    differentiate(job[0], buffers, patch, before[0], <Py_ssize_t>cell.x, <Py_ssize_t>cell.y)
    interpolate(job[0], buffers.dx, fraction)
    interpolate(job[0], buffers.dy, fraction)
    xx, xy, yy = structure(job[0], buffers)
    determinant = xx * yy - xy * xy
    if (xx + yy - sqrt((xx - yy) ** 2 + 4 * xy * xy) < 2e-4 * unit * job.window * job.window
            or determinant < 1.2e-7 * unit * unit):
        return False
    correlate(job[0], &corners, buffers, patch)
    wanted = Point(blend(corners.x, fraction), blend(corners.y, fraction))
    for iteration in range(job.iterations):
        if not touches(job, after, end[0]):
            return False
        if iteration == 0 or floor(end.x) != cell.x or floor(end.y) != cell.y:
            cell = Point(floor(end.x), floor(end.y))
            correlate(job[0], &corners, buffers,
                      patch_at(job, after, buffers.copy, <Py_ssize_t>cell.x - 1, <Py_ssize_t>cell.y - 1))
        fraction = Point(end.x - cell.x, end.y - cell.y)
        gap = Point(blend(corners.x, fraction) - wanted.x, blend(corners.y, fraction) - wanted.y)
        previous = step
        step.x = (xy * gap.y - yy * gap.x) * (SCHARR_GAIN / determinant)
        step.y = (xy * gap.x - xx * gap.y) * (SCHARR_GAIN / determinant)
        end.x, end.y = end.x + step.x, end.y + step.y
        if step.x * step.x + step.y * step.y <= job.epsilon * job.epsilon:
            break
        if iteration > 0 and fabs(step.x + previous.x) < 0.01 and fabs(step.y + previous.y) < 0.01:
            end.x, end.y = end.x - step.x / 2, end.y - step.y / 2  # It goes to and fro.
            break
    return touches(job, after, end[0])


cdef inline void list_levels(Level *levels, Py_ssize_t count, Plane plane, const char *image,
                             const char *halves) noexcept nogil:
    cdef Py_ssize_t level
    levels[0] = Level(plane.height, plane.width, plane.stride, <const uint8_t *>image)
    for level in range(1, count):
        plane = Plane((plane.height + 1) // 2, (plane.width + 1) // 2, (plane.width + 1) // 2)
        levels[level] = Level(plane.height, plane.width, plane.stride, <const uint8_t *>halves)
        halves += plane.height * plane.width


cdef inline void track_points(const void *parameters, char **operands, const Window *window,
                              char *scratch) noexcept nogil:
    """The operands are the two images, the points, the two results, and the images' halves. The window is points."""
    cdef const Tracking *job = <const Tracking *>parameters
    cdef Py_ssize_t size = (job.window + 3) * job.pitch, index, level
    cdef Buffers buffers = Buffers(<int16_t *>scratch, <int16_t *>scratch + size, <uint8_t *>scratch + 4 * size)
    cdef double half = (job.window - 1) / 2.0, scale
    cdef Level before[MOST_LEVELS]
    cdef Level after[MOST_LEVELS]
    cdef Point point, moved, end
    cdef bint is_inside, is_found
    list_levels(before, job.levels, job.before, operands[0], operands[5])
    list_levels(after, job.levels, job.after, operands[1], operands[6])
    memset(scratch, 0, 6 * size)
    for index in range(window.start[0], window.stop[0]):
        if job.are_whole:
            point = Point((<const int32_t *>operands[2])[2 * index], (<const int32_t *>operands[2])[2 * index + 1])
        else:
            point = Point((<const float *>operands[2])[2 * index], (<const float *>operands[2])[2 * index + 1])
        is_inside = -0.5 <= point.x < job.before.width and -0.5 <= point.y < job.before.height
        moved, is_found = point, False
        for level in reversed(range(job.levels if is_inside else 0)):
            scale = 1.0 / (<int64_t>1 << level)
            end = Point(moved.x * scale - half, moved.y * scale - half)
            is_found = refine(job, buffers, &before[level], &after[level],
                              Point(point.x * scale - half, point.y * scale - half), &end)
            moved = Point((end.x + half) / scale, (end.y + half) / scale)
        moved = moved if is_found else point
        (<float *>operands[3])[2 * index], (<float *>operands[3])[2 * index + 1] = moved.x, moved.y
        operands[4][index] = is_found
