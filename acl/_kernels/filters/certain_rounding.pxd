"""Rounds a correlation of bytes that the FFT has estimated, so that every tier gives the same integers.

An estimate's last bits vary by tier, and they matter only near a tie that lies in the result's range. Such a sum is
worked out again, in integers. Both use weights in fixed point, so each result is the exact sum by those, rounded with
ties away from zero.

Scratch is a ring with a place for each row of the window. A place has a line for each channel, with its borders.
After the ring come as many lines of *streaks*: for how many rows each pixel has equalled the next.
"""

from libc.math cimport copysign
from libc.stdint cimport int16_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.filters.frame cimport Frame, inside, plane_of
from acl._kernels.scheduler.plan cimport Address, Window
from acl._kernels.simd cimport F32, S16, S32, S64, U8, VEC_BYTES, Lane, Vec


cdef struct Estimates:
    Frame frame  # Its operands are the image, the result and the float32 estimates.
    Lane result  # U8 or S16.
    Address digits  # For each row of the window, its weights' upper digits in base 2^15, then the lower ones.
    bint has_lower  # Whether any lower digit isn't zero. Both are int16, of either sign.
    Py_ssize_t window_height, window_width
    Py_ssize_t padded_width  # Of the digits, with zeros up to whole vectors.
    Py_ssize_t line_bytes  # Whole vectors, with one to spare.
    double divisor
    float doubt  # An estimate is nearer than this to its sum.


cdef struct Ring:
    uint8_t *lines
    uint8_t *streaks
    const char *plane
    Py_ssize_t filled  # The rows before this one have had their turn. They count from the top of the border.


cdef inline void fill_line(const Estimates *job, uint8_t *line, const uint8_t *source) noexcept nogil:
    cdef Py_ssize_t width = job.frame.width, channels = job.frame.pixel_bytes, x, beyond, column
    cdef uint8_t *pixels = line + job.frame.radius_x
    if channels == 1:
        memcpy(pixels, source, width)
    else:
        for x in range(width):
            pixels[x] = source[x * channels]
    for beyond in range(-job.frame.radius_x, job.window_width - 1 - job.frame.radius_x):
        x = beyond if beyond < 0 else width + beyond
        column = inside(job.frame.border, x, width)
        pixels[x] = pixels[column] if column >= 0 else job.frame.border_bits & 255


cdef inline void extend_streaks(uint8_t *streaks, const uint8_t *place, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at = 0
    cdef Vec longer
    while at < size:
        longer = v.add_sat(U8, v.load(streaks + at), v.splat(U8, 1))
        v.store(streaks + at, v.bit_and(longer, v.equal(U8, v.load(place + at), v.load(place + at + 1))))
        at += VEC_BYTES


cdef inline void fill_ring(const Estimates *job, Ring *ring, Py_ssize_t y) noexcept nogil:
    """Copies what it lacks of the rows under the results of row `y`."""
    cdef const Frame *frame = &job.frame
    cdef Py_ssize_t place_bytes = frame.pixel_bytes * job.line_bytes, turn, row, channel
    cdef uint8_t *place
    for turn in range(max(ring.filled, y), y + job.window_height):
        place = ring.lines + turn % job.window_height * place_bytes
        row = inside(frame.border, turn - frame.radius_y, frame.height)
        if row < 0:
            memset(place, frame.border_bits & 255, place_bytes)
        else:
            for channel in range(frame.pixel_bytes):
                fill_line(job, place + channel * job.line_bytes,
                          <const uint8_t *>ring.plane + row * frame.strides[0].row + channel)
        extend_streaks(ring.streaks, place, place_bytes)
    ring.filled = y + job.window_height


cdef inline bint equals_next_window(const Estimates *job, const uint8_t *streaks) noexcept nogil:
    cdef Py_ssize_t at = 0
    cdef Vec height = v.splat(U8, job.window_height), within
    while at < job.window_width:
        within = v.first_lanes(U8, min(job.window_width - at, VEC_BYTES))
        if v.any(v.bit_and(within, v.less(U8, v.load(streaks + at), height))):
            return False
        at += VEC_BYTES
    return True


cdef inline Vec widened_sums(Vec sums) noexcept nogil:
    return v.add(S64, v.widen_low(S32, sums), v.widen_high(S32, sums))


cdef inline Vec weighed_strip(
    bint has_lower, const Estimates *job, const uint8_t *line, const int16_t *digits, Py_ssize_t rows
) noexcept nogil:
    """The S64 sums of one vector of columns. The most rows, 255, just fit 32 bits."""
    cdef Py_ssize_t place_bytes = job.frame.pixel_bytes * job.line_bytes, padded_width = job.padded_width
    cdef Vec upper = v.zero(), lower = v.zero(), pixels
    for _ in range(rows):
        pixels = v.load_as(S16, U8, line, v.lanes(S16))
        upper = v.add(S32, upper, v.dot_pairs(pixels, v.load(digits)))
        if has_lower:
            lower = v.add(S32, lower, v.dot_pairs(pixels, v.load(digits + padded_width)))
        line, digits = line + place_bytes, digits + 2 * padded_width
    return v.add(S64, v.shift_left(S64, widened_sums(upper), 15), widened_sums(lower))


cdef inline int64_t exact_sum(bint has_lower, const Estimates *job, const uint8_t *corner, Py_ssize_t y) noexcept nogil:
    """`corner` is the window's first column in the ring's first place, where the window's rows wrap round to."""
    cdef Py_ssize_t wrapped_rows = y % job.window_height, first_rows = job.window_height - wrapped_rows, at = 0
    cdef const uint8_t *top = corner + wrapped_rows * job.frame.pixel_bytes * job.line_bytes
    cdef const int16_t *digits = <const int16_t *>job.digits
    cdef const int16_t *wrapped_digits = digits + first_rows * 2 * job.padded_width
    cdef Vec totals = v.zero()
    while at < job.window_width:
        totals = v.add(S64, totals, weighed_strip(has_lower, job, top + at, digits + at, first_rows))
        totals = v.add(S64, totals, weighed_strip(has_lower, job, corner + at, wrapped_digits + at, wrapped_rows))
        at += v.lanes(S16)
    return v.first_s64(v.fold(S64, totals, v.add))


cdef inline void store_exact(
    Lane result, const Estimates *job, char *target, Ring *ring, Py_ssize_t y, Py_ssize_t element
) noexcept nogil:
    """`target` is that element's. A flat area may be all in doubt, and is summed only at its left end."""
    cdef Py_ssize_t channels = job.frame.pixel_bytes, x = element // channels
    cdef Py_ssize_t column = element % channels * job.line_bytes + x
    fill_ring(job, ring, y)
    if x and equals_next_window(job, ring.streaks + column - 1):
        memcpy(target, target - channels * v.size_of(result), v.size_of(result))
        return
    cdef const uint8_t *corner = ring.lines + column
    cdef int64_t total = exact_sum(True, job, corner, y) if job.has_lower else exact_sum(False, job, corner, y)
    cdef double level = min(max(total / job.divisor, <double>v.lowest(result)), <double>v.highest(result))
    if result == U8:
        (<uint8_t *>target)[0] = <uint8_t>(level + 0.5)
    else:
        (<int16_t *>target)[0] = <int16_t>(level + copysign(0.5, level))


cdef inline Vec levels(Lane result, Vec sums) noexcept nogil:
    return v.round_to_s32(v.clamp(F32, sums, v.splat_f32(v.lowest(result)), v.splat_f32(v.highest(result))))


cdef inline void round_row(
    Lane result, const Estimates *job, char *target, const float *estimates, Ring *ring, Py_ssize_t y
) noexcept nogil:
    cdef Py_ssize_t elements = job.frame.width * job.frame.pixel_bytes, lanes = v.lanes(F32), at = 0, count, lane
    cdef Vec doubt = v.splat_f32(job.doubt), sums, least, most
    cdef uint64_t doubts
    while at < elements:
        count = min(lanes, elements - at)
        sums = v.load_first(estimates + at, 4 * count)
        least, most = levels(result, v.sub(F32, sums, doubt)), levels(result, v.add(F32, sums, doubt))
        v.store_as(result, S32, target + at * v.size_of(result), least, count)
        doubts = v.byte_bits(v.less(S32, least, most))
        for lane in range(count if doubts else 0):
            if doubts >> 4 * lane & 1:
                store_exact(result, job, target + (at + lane) * v.size_of(result), ring, y, at + lane)
        at += lanes


cdef inline void round_estimates(const void *parameters, char **operands, const Window *window,
                                 char *scratch) noexcept nogil:
    """The window is images, planes and rows."""
    cdef const Estimates *job = <const Estimates *>parameters
    cdef const Frame *frame = &job.frame
    cdef Py_ssize_t image, plane, y
    cdef const float *estimates
    cdef char *target
    cdef uint8_t *streaks = <uint8_t *>scratch + job.window_height * frame.pixel_bytes * job.line_bytes
    cdef Ring ring
    for image in range(window.start[0], window.stop[0]):
        for plane in range(window.start[1], window.stop[1]):
            ring = Ring(<uint8_t *>scratch, streaks, plane_of(frame, operands, 0, image, plane), 0)
            for y in range(window.start[2], window.stop[2]):
                target = plane_of(frame, operands, 1, image, plane) + y * frame.strides[1].row
                estimates = <const float *>(plane_of(frame, operands, 2, image, plane) + y * frame.strides[2].row)
                if job.result == U8:
                    round_row(U8, job, target, estimates, &ring, y)
                else:
                    round_row(S16, job, target, estimates, &ring, y)
