"""From levels to masks: ranges, Otsu's level, and thresholds that follow the neighbourhood."""

from libc.math cimport ceil, exp, floor
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.simd cimport F32, S8, S16, S32, U8, U16, VEC_BYTES, Lane, Vec
from acl._kernels.vision.planes cimport Plane, clamped, load_up_to, row_of, store_up_to

cdef enum:
    MOST_CHANNELS = 4


cdef struct Ranging:
    Py_ssize_t width, channels
    int lane
    Py_ssize_t[2] x_strides, out_strides  # Of images and rows.
    double[MOST_CHANNELS] low, high


cdef struct Splitting:
    Py_ssize_t levels


cdef struct Adapting:
    Plane x
    Py_ssize_t out_stride
    Py_ssize_t radius
    double offset


cdef inline void bounds_as(Lane lane, double low, double high, Vec *bounds) noexcept nogil:
    if lane == F32:
        bounds[0], bounds[1] = v.splat_f32(<float>low), v.splat_f32(<float>high)
        return
    low, high = max(ceil(low), <double>v.lowest(lane)), min(floor(high), <double>v.highest(lane))
    if low > high:
        low, high = 1, 0
    bounds[0], bounds[1] = v.splat(lane, <int64_t>low), v.splat(lane, <int64_t>high)


cdef inline Vec is_between(Lane lane, Vec a, const Vec *bounds) noexcept nogil:
    return v.bit_and(v.less_equal(lane, bounds[0], a), v.less_equal(lane, a, bounds[1]))


cdef inline void mark_in_range(Lane lane, int channels, char *marks, const char *pixels,
                               const Vec *bounds) noexcept nogil:
    """A vector's worth of pixels."""
    cdef Vec planes[MOST_CHANNELS]
    if channels == 1:
        planes[0] = v.load(pixels)
    else:
        v.load_interleaved(lane, channels, pixels, planes)
    cdef Vec inside = v.bit_and(v.splat(lane, 1), is_between(lane, planes[0], bounds))
    if channels > 1:
        inside = v.bit_and(inside, is_between(lane, planes[1], bounds + 2))
    if channels > 2:
        inside = v.bit_and(inside, is_between(lane, planes[2], bounds + 4))
    if channels > 3:
        inside = v.bit_and(inside, is_between(lane, planes[3], bounds + 6))
    v.store_as(U8, v.as_signed(lane), marks, inside, v.lanes(lane))


cdef inline void range_rows(Lane lane, int channels, const Ranging *job, char **operands, const Window *window,
                            char *scratch) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(lane), pixel_bytes = channels * v.size_of(lane), width = job.width, image, y, x
    cdef Vec bounds[2 * MOST_CHANNELS]
    cdef const char *row
    cdef char *marks
    for x in range(channels):
        bounds_as(lane, job.low[x], job.high[x], bounds + 2 * x)
    memset(scratch, 0, MOST_CHANNELS * VEC_BYTES)
    for image in range(window.start[0], window.stop[0]):
        for y in range(window.start[1], window.stop[1]):
            row = operands[0] + image * job.x_strides[0] + y * job.x_strides[1]
            marks = operands[1] + image * job.out_strides[0] + y * job.out_strides[1]
            if width < lanes:
                row = <const char *>memcpy(scratch, row, width * pixel_bytes)
            x = 0
            while x < width:
                x = max(min(x, width - lanes), 0)  # The last vector overlaps the one before it.
                mark_in_range(lane, channels, scratch if width < lanes else marks + x, row + x * pixel_bytes, bounds)
                x += lanes
            if width < lanes:
                memcpy(marks, scratch, width)


cdef inline void range_channels(Lane lane, const Ranging *job, char **operands, const Window *window,
                                char *scratch) noexcept nogil:
    if job.channels == 1:
        range_rows(lane, 1, job, operands, window, scratch)
    elif job.channels == 2:
        range_rows(lane, 2, job, operands, window, scratch)
    elif job.channels == 3:
        range_rows(lane, 3, job, operands, window, scratch)
    else:
        range_rows(lane, 4, job, operands, window, scratch)


cdef inline void mark_ranges(const void *parameters, char **operands, const Window *window,
                             char *scratch) noexcept nogil:
    """The window is images and rows."""
    cdef const Ranging *job = <const Ranging *>parameters
    if job.lane == U8:
        range_channels(U8, job, operands, window, scratch)
    elif job.lane == S8:
        range_channels(S8, job, operands, window, scratch)
    elif job.lane == U16:
        range_channels(U16, job, operands, window, scratch)
    elif job.lane == S16:
        range_channels(S16, job, operands, window, scratch)
    elif job.lane == S32:
        range_channels(S32, job, operands, window, scratch)
    else:
        range_channels(F32, job, operands, window, scratch)


cdef inline void split_levels(const void *parameters, char **operands, const Window *window,
                              char *scratch) noexcept nogil:
    """From an int64 histogram to the first level that gives the greatest variance between its two sides."""
    cdef const int64_t *counts = <const int64_t *>operands[0]
    cdef Py_ssize_t levels = (<const Splitting *>parameters).levels, level, best_level = 0
    cdef double pixels = 0, total = 0, dark_pixels = 0, dark_total = 0, gap, variance, best = 0
    for level in range(levels):
        pixels += counts[level]
        total += counts[level] * level
    for level in range(levels):
        dark_pixels += counts[level]
        dark_total += counts[level] * level
        if 0 < dark_pixels < pixels:
            gap = dark_total * pixels - total * dark_pixels
            variance = gap * gap / (dark_pixels * (pixels - dark_pixels))
            if variance > best:
                best, best_level = variance, level
    (<int32_t *>operands[1])[0] = best_level


cdef inline void compare_row(const Adapting *job, char *target, const uint8_t *row,
                             const uint8_t *means) noexcept nogil:
    """Whole levels are above `mean - offset` if they lie at least `1 - ceil(offset)` above the mean."""
    cdef int lead = <int>min(max(1 - ceil(job.offset), -255.0), 256.0)
    cdef Py_ssize_t width = job.x.width, x = 0
    cdef Vec margin = v.splat(U8, lead if lead > 0 else -lead), pixels, mean, marks
    if lead > 255:
        memset(target, 0, width)
        return
    while x < width:
        pixels, mean = load_up_to(row + x, width - x), load_up_to(means + x, width - x)
        if lead > 0:
            marks = v.less_equal(U8, margin, v.sub_sat(U8, pixels, mean))
        else:
            marks = v.less_equal(U8, v.sub_sat(U8, mean, pixels), margin)
        store_up_to(target + x, marks, width - x)
        x += VEC_BYTES


cdef inline void compare_with_means(const void *parameters, char **operands, const Window *window,
                                    char *scratch) noexcept nogil:
    """The result, which is the second operand, starts as the means. The window is rows."""
    cdef const Adapting *job = <const Adapting *>parameters
    cdef char *target
    cdef Py_ssize_t y
    for y in range(window.start[0], window.stop[0]):
        target = operands[1] + y * job.out_stride
        compare_row(job, target, row_of(&job.x, operands[0], y), <const uint8_t *>target)


cdef inline void gaussian_weights(float *weights, Py_ssize_t radius) noexcept nogil:
    """From the centre outwards. They are OpenCV's for a window with no sigma: 256ths, up to a radius of 4."""
    cdef int[15] small = [256, 128, 64, 96, 64, 16, 72, 56, 28, 8, 60, 51, 30, 13, 4]
    cdef double sigma = 0.3 * radius + 0.5, total = -1
    cdef Py_ssize_t tap
    for tap in range(radius + 1):
        total += 2 * exp(-tap * tap / (2 * sigma * sigma))
    for tap in range(radius + 1):
        if radius <= 4:
            weights[tap] = small[radius * (radius + 1) // 2 + tap] / 256.0
        else:
            weights[tap] = exp(-tap * tap / (2 * sigma * sigma)) / total


cdef inline Vec weighed(Vec total, Vec pair, const float *weight) noexcept nogil:
    """Not fused, so that every tier rounds alike."""
    return v.add(F32, total, v.mul(F32, pair, v.broadcast(F32, weight)))


cdef inline void blur_columns(float *target, const uint8_t **rows, Py_ssize_t x, Py_ssize_t count, Py_ssize_t radius,
                              const float *weights) noexcept nogil:
    """At most two vectors of floats. `rows` points at the window's middle one."""
    cdef Vec pair = v.load_as(U16, U8, rows[0] + x, count), first = v.zero(), second = v.zero()
    cdef Py_ssize_t tap = 0
    while True:
        first = weighed(first, v.s32_to_f32(v.zip_low(U16, pair, v.zero())), weights + tap)
        second = weighed(second, v.s32_to_f32(v.zip_high(U16, pair, v.zero())), weights + tap)
        tap += 1
        if tap > radius:
            break
        pair = v.add(U16, v.load_as(U16, U8, (rows - tap)[0] + x, count), v.load_as(U16, U8, rows[tap] + x, count))
    v.store_blocks(target, 32, first)
    v.store_blocks(target + 4, 32, second)


cdef inline void blur_down(Adapting job, float *line, const uint8_t **rows, const float *weights) noexcept nogil:
    cdef Py_ssize_t x = 0
    while x + v.lanes(U16) <= job.x.width:
        blur_columns(line + x, rows, x, v.lanes(U16), job.radius, weights)
        x += v.lanes(U16)
    blur_columns(line + x, rows, x, job.x.width - x, job.radius, weights)


cdef inline void blur_across(const Adapting *job, uint8_t *means, const float *line,
                             const float *weights) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F32), x = 0, tap
    cdef const float *at
    cdef Vec first, second
    while x < job.x.width:
        at = line + x
        first, second = weighed(v.zero(), v.load(at), weights), weighed(v.zero(), v.load(at + lanes), weights)
        for tap in range(1, job.radius + 1):
            first = weighed(first, v.add(F32, v.load(at - tap), v.load(at + tap)), weights + tap)
            second = weighed(second, v.add(F32, v.load(at + lanes - tap), v.load(at + lanes + tap)), weights + tap)
        v.store_as(U8, S16, means + x, v.narrow(S16, v.round_to_s32(first), v.round_to_s32(second)), 2 * lanes)
        x += 2 * lanes


cdef inline void compare_with_gaussians(const void *parameters, char **operands, const Window *window,
                                        char *scratch) noexcept nogil:
    """The window is rows. Scratch has a window's rows, the weights, a line with its border, and the means."""
    cdef const Adapting *job = <const Adapting *>parameters
    cdef Py_ssize_t radius = job.radius, width = job.x.width, y, x
    cdef const uint8_t **rows = <const uint8_t **>scratch
    cdef float *weights = <float *>(rows + 2 * radius + 1)
    cdef float *line = weights + 2 * radius + 1
    cdef uint8_t *means = <uint8_t *>(line + width + radius + VEC_BYTES)
    gaussian_weights(weights, radius)
    memset(line + width, 0, (radius + VEC_BYTES) * sizeof(float))
    for y in range(window.start[0], window.stop[0]):
        for x in range(2 * radius + 1):
            rows[x] = row_of(&job.x, operands[0], clamped(y + x - radius, 0, job.x.height - 1))
        blur_down(job[0], line, rows + radius, weights)
        for x in range(radius):
            line[-1 - x], line[width + x] = line[0], line[width - 1]
        blur_across(job, means, line, weights)
        compare_row(job, operands[1] + y * job.out_stride, row_of(&job.x, operands[0], y), means)
