"""The median of bytes under a large window, in a time that doesn't depend on its size (after Perreault and Hébert).

Each column keeps a cumulative histogram of the window's rows, in bytes. The window's is the running sum of those, and
its median is the number of bins that hold at most half of the pixels. So nothing branches on the data.
"""

from libc.stdint cimport uint8_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.filters.frame cimport Frame, inside, plane_of
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.simd cimport U8, U16, VEC_BYTES, Vec

cdef enum:
    BINS = 256


cdef struct LargeMedian:
    Frame frame
    Py_ssize_t strip  # How many columns are filtered at a time.


cdef struct MedianStrip:
    const Frame *frame
    const uint8_t *source  # One channel of a plane.
    Py_ssize_t left  # The first column that has a histogram.
    Py_ssize_t columns
    uint8_t *ramp  # BINS zeros, then BINS ones: any one pixel's cumulative histogram is a part of it.
    uint8_t *excess  # Per bin, in 16 bits: the window's count, less half its area rounded up.
    uint8_t *histograms  # One of zeros comes before the first.


cdef inline const uint8_t *row_or_null(const MedianStrip *strip, Py_ssize_t y) noexcept nogil:
    y = inside(strip.frame.border, y, strip.frame.height)
    if y < 0:
        return NULL
    return strip.source + y * strip.frame.strides[0].row


cdef inline void exchange_rows(MedianStrip strip, Py_ssize_t entering, Py_ssize_t leaving, bint removes) noexcept nogil:
    cdef Frame frame = strip.frame[0]
    cdef const uint8_t *new_row = row_or_null(&strip, entering)
    cdef const uint8_t *old_row = row_or_null(&strip, leaving)
    cdef uint8_t *counts = strip.histograms
    cdef Py_ssize_t constant = frame.border_bits & 255, column, x, new, old, at
    for column in range(strip.left, strip.left + strip.columns):
        x = inside(frame.border, column, frame.width) * frame.pixel_bytes
        new = constant if x < 0 or new_row == NULL else new_row[x]
        old = BINS if not removes else constant if x < 0 or old_row == NULL else old_row[x]
        at = 0
        while at < BINS:
            v.store(counts + at, v.add(U8, v.load(counts + at), v.sub(
                U8, v.load(strip.ramp + BINS - new + at), v.load(strip.ramp + BINS - old + at))))
            at += VEC_BYTES
        counts += BINS


cdef inline Vec exchange_columns(uint8_t *excess, const uint8_t *entering, const uint8_t *leaving) noexcept nogil:
    """Returns counts of the bins with a negative excess. Bins may come in any order, so even and odd ones lie apart."""
    cdef Vec below = v.zero(), low_byte = v.splat(U16, 255), new, old, even, odd
    cdef Py_ssize_t at = 0
    while at < BINS:
        new, old = v.load(entering + at), v.load(leaving + at)
        even = v.add(U16, v.load(excess + at), v.sub(U16, v.bit_and(new, low_byte), v.bit_and(old, low_byte)))
        odd = v.add(U16, v.load(excess + BINS + at), v.sub(U16, v.shift_right(U16, new, 8), v.shift_right(U16, old, 8)))
        v.store(excess + at, even)
        v.store(excess + BINS + at, odd)
        below = v.add(U16, below, v.add(U16, v.shift_right(U16, even, 15), v.shift_right(U16, odd, 15)))
        at += VEC_BYTES
    return below


cdef inline void filter_row(MedianStrip strip, char *target) noexcept nogil:
    cdef Py_ssize_t span = 2 * strip.frame.radius_x, pixel_bytes = strip.frame.pixel_bytes, column, at = 0
    cdef Py_ssize_t area = (span + 1) * (2 * strip.frame.radius_y + 1)
    cdef Vec below
    while at < 2 * BINS:
        v.store(strip.excess + at, v.splat(U16, -((area + 1) >> 1)))
        at += VEC_BYTES
    for column in range(strip.columns):
        below = exchange_columns(strip.excess, strip.histograms + column * BINS,
                                 strip.histograms + max(column - span - 1, -1) * BINS)
        if column >= span:
            target[(column - span) * pixel_bytes] = <char>v.first_s32(v.fold(v.U64, v.sum_octets(below), v.add))


cdef inline void filter_strip(MedianStrip strip, char *target, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t radius = strip.frame.radius_y, y
    memset(strip.histograms - BINS, 0, (strip.columns + 1) * BINS)
    for y in range(first - 2 * radius, stop):
        exchange_rows(strip, y + radius, y - radius - 1, y > first)
        if y >= first:
            filter_row(strip, target + y * strip.frame.strides[1].row)


cdef inline void median_by_histograms(const void *parameters, char **operands, const Window *window,
                                      char *scratch) noexcept nogil:
    """The window is images, planes and rows."""
    cdef const LargeMedian *median = <const LargeMedian *>parameters
    cdef const Frame *frame = &median.frame
    cdef uint8_t *ramp = <uint8_t *>scratch
    cdef MedianStrip strip = MedianStrip(frame, NULL, 0, 0, ramp, ramp + 2 * BINS, ramp + 5 * BINS)
    cdef Py_ssize_t image, plane, channel, left
    memset(ramp, 0, BINS)
    memset(ramp + BINS, 1, BINS)
    for image in range(window.start[0], window.stop[0]):
        for plane in range(window.start[1], window.stop[1]):
            for channel in range(frame.pixel_bytes):
                strip.source, left = <const uint8_t *>plane_of(frame, operands, 0, image, plane) + channel, 0
                while left < frame.width:
                    strip.left = left - frame.radius_x
                    strip.columns = min(median.strip, frame.width - left) + 2 * frame.radius_x
                    filter_strip(strip, plane_of(frame, operands, 1, image, plane) + left * frame.pixel_bytes + channel,
                                 window.start[2], window.stop[2])
                    left += median.strip
