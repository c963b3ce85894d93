"""Rounds a correlation of bytes that the FFT has estimated, so that every tier gives the same integers.

An estimate's last bits vary by tier, and they matter only near a tie. Such a sum is worked out again, in float64 and in
a fixed order. So each result is that sum rounded, with ties away from zero.
"""

from libc.math cimport copysign
from libc.stdint cimport int16_t, int64_t, uint8_t, uint64_t

from acl._kernels cimport simd as v
from acl._kernels.filters.frame cimport Frame, inside, plane_of
from acl._kernels.images.rounding_store cimport store_rounded
from acl._kernels.scheduler.plan cimport Address, Window
from acl._kernels.simd cimport F32, S16, U8, Lane, Vec


cdef struct Estimates:
    Frame frame  # Its operands are the image, the result and the float32 estimates.
    Lane result  # U8 or S16.
    Address matrix  # Of doubles.
    Py_ssize_t window_height, window_width
    double scale
    float doubt  # An estimate is nearer than this to its sum.


cdef inline double weighed_row(
    const Estimates *job, const double *weights, const uint8_t *row, Py_ssize_t left
) noexcept nogil:
    """From column `left` on. A row of the constant is NULL."""
    cdef Py_ssize_t step = job.frame.pixel_bytes, tap = 0, x
    cdef double even = 0, odd = 0, constant = job.frame.border_bits & 255
    if row and 0 <= left <= job.frame.width - job.window_width:
        while tap + 1 < job.window_width:
            even += weights[tap] * row[(left + tap) * step]
            odd += weights[tap + 1] * row[(left + tap + 1) * step]
            tap += 2
    while tap < job.window_width:
        x = inside(job.frame.border, left + tap, job.frame.width)
        even += weights[tap] * (row[x * step] if row and x >= 0 else constant)
        tap += 1
    return even + odd


cdef inline void store_exact(
    const Estimates *job, char *target, const char *plane, Py_ssize_t y, Py_ssize_t element
) noexcept nogil:
    cdef const Frame *frame = &job.frame
    cdef Py_ssize_t x = element // frame.pixel_bytes, tap, row
    cdef const uint8_t *channel = <const uint8_t *>plane + element % frame.pixel_bytes
    cdef double total = 0
    for tap in range(job.window_height):
        row = inside(frame.border, y - frame.radius_y + tap, frame.height)
        total += weighed_row(job, <const double *>job.matrix + tap * job.window_width,
                             channel + row * frame.strides[0].row if row >= 0 else NULL, x - frame.radius_x)
    total /= job.scale
    cdef int64_t rounded = <int64_t>(total + copysign(0.5, total))
    rounded = min(max(rounded, v.lowest(job.result)), v.highest(job.result))
    if job.result == U8:
        (<uint8_t *>target)[element] = rounded
    else:
        (<int16_t *>target)[element] = rounded


cdef inline void round_row(
    Lane result, const Estimates *job, char *target, const float *estimates, const char *plane, Py_ssize_t y
) noexcept nogil:
    cdef Py_ssize_t elements = job.frame.width * job.frame.pixel_bytes, lanes = v.lanes(F32), at = 0, count, lane
    cdef Vec near_tie = v.splat_f32(0.5 - job.doubt), sums
    cdef uint64_t doubts
    while at < elements:
        count = min(lanes, elements - at)
        sums = v.load_first(estimates + at, 4 * count)
        store_rounded(result, F32, target + at * v.size_of(result), sums, count)
        doubts = v.byte_bits(v.less(F32, near_tie, v.abs(F32, v.sub(F32, sums, v.round(F32, sums)))))
        for lane in range(count if doubts else 0):
            if doubts >> 4 * lane & 1:
                store_exact(job, target, plane, y, at + lane)
        at += lanes


cdef inline void round_estimates(const void *parameters, char **operands, const Window *window,
                                 char *scratch) noexcept nogil:
    """The window is images, planes and rows."""
    cdef const Estimates *job = <const Estimates *>parameters
    cdef const Frame *frame = &job.frame
    cdef Py_ssize_t image, plane, y
    cdef const float *estimates
    cdef char *target
    for image in range(window.start[0], window.stop[0]):
        for plane in range(window.start[1], window.stop[1]):
            for y in range(window.start[2], window.stop[2]):
                target = plane_of(frame, operands, 1, image, plane) + y * frame.strides[1].row
                estimates = <const float *>(plane_of(frame, operands, 2, image, plane) + y * frame.strides[2].row)
                if job.result == U8:
                    round_row(U8, job, target, estimates, plane_of(frame, operands, 0, image, plane), y)
                else:
                    round_row(S16, job, target, estimates, plane_of(frame, operands, 0, image, plane), y)
