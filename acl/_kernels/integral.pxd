"""Integral images. Along a row, a sum is the one GROUP pixels earlier plus the pixels between, so whole vectors of
sums are made at once for any number of channels.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.neighbourhood cimport Frame, plane_of
from acl._kernels.plan cimport Window
from acl._kernels.simd cimport U8, U16, U32, U64, VEC_BYTES, Lane, Vec

cdef enum:
    GROUP = 16


cdef struct Integral:
    Frame frame
    Py_ssize_t sum_bytes
    Py_ssize_t band  # Rows per iteration of the window.
    # Places in scratch, which starts with the sums of GROUP pixels. Lines have GROUP pixels of zeros before them.
    Py_ssize_t pixels, fours, sixteens, above
    Py_ssize_t scratch_bytes


cdef inline void sum_fours(Lane stored, char *target, const char *x, Py_ssize_t count, Py_ssize_t back) noexcept nogil:
    """Each element and the three that lie multiples of `back` bytes before it."""
    cdef Py_ssize_t lanes = v.lanes(U16)
    while count > 0:
        v.store(target, v.add(
            U16, v.add(U16, v.load_as(U16, stored, x, lanes), v.load_as(U16, stored, x - back, lanes)),
            v.add(U16, v.load_as(U16, stored, x - 2 * back, lanes), v.load_as(U16, stored, x - 3 * back, lanes))))
        x += lanes * v.size_of(stored)
        target += VEC_BYTES
        count -= lanes


cdef inline void accumulate(Lane lane, char *target, const char *above, const char *sixteens, char *earlier,
                            Py_ssize_t size, Py_ssize_t group_bytes, const char *ahead) noexcept nogil:
    cdef Py_ssize_t at = 0, turn = 0
    cdef Vec sums
    while at < size:
        v.prefetch(ahead + at)
        sums = v.load_as(lane, U16, sixteens, v.lanes(lane))
        if at >= group_bytes:
            sums = v.add(lane, sums, v.load(earlier + turn))
        v.store(earlier + turn, sums)
        if at + VEC_BYTES <= size:
            v.store(target + at, v.add(lane, sums, v.load(above + at)))
        else:
            v.store_first(target + at, v.add(lane, sums, v.load_first(above + at, size - at)), size - at)
        sixteens += 2 * v.lanes(lane)
        at += VEC_BYTES
        turn = 0 if turn + VEC_BYTES == group_bytes else turn + VEC_BYTES


cdef inline void sum_rows_above(Lane lane, const Frame *frame, char *sums, const char *source,
                                Py_ssize_t rows) noexcept nogil:
    """The result's row before the first that this thread makes."""
    cdef Py_ssize_t count = frame.width * frame.pixel_bytes, lanes = v.lanes(lane), y, at
    cdef char *target
    memset(sums, 0, count * v.size_of(lane))
    for y in range(rows):
        at, target = 0, sums
        while at + lanes <= count:
            v.store(target, v.add(lane, v.load(target), v.load_as(lane, U8, source + at, lanes)))
            at, target = at + lanes, target + VEC_BYTES
        v.store(target, v.add(lane, v.load(target), v.load_as(lane, U8, source + at, count - at)))
        source += frame.strides[0].row
    for at in range(frame.pixel_bytes, count if rows else 0):
        if lane == U32:
            (<uint32_t *>sums)[at] += (<uint32_t *>sums)[at - frame.pixel_bytes]
        else:
            (<uint64_t *>sums)[at] += (<uint64_t *>sums)[at - frame.pixel_bytes]


cdef inline void integrate_plane(Lane lane, const Integral *job, char *target, const char *source, Py_ssize_t first,
                                 Py_ssize_t stop, char *scratch) noexcept nogil:
    cdef const Frame *frame = &job.frame
    cdef Py_ssize_t channels = frame.pixel_bytes, count = frame.width * channels, pitch = frame.strides[1].row, y
    cdef const char *above = scratch + job.above
    sum_rows_above(lane, frame, scratch + job.above, source, first)
    for y in range(first, stop):
        memcpy(scratch + job.pixels, source + y * frame.strides[0].row, count)
        sum_fours(U8, scratch + job.fours, scratch + job.pixels, count, channels)
        sum_fours(U16, scratch + job.sixteens, scratch + job.fours, count, 8 * channels)
        accumulate(lane, target + y * pitch, above, scratch + job.sixteens, scratch, count * v.size_of(lane),
                   GROUP * channels * v.size_of(lane), target + (y + 1) * pitch)
        above = target + y * pitch


cdef inline void integrate_bands(const void *parameters, char **operands, const Window *window,
                                 char *scratch) noexcept nogil:
    """The window is images, planes and bands of rows."""
    cdef const Integral *job = <const Integral *>parameters
    cdef Py_ssize_t first = window.start[2] * job.band, stop = min(window.stop[2] * job.band, job.frame.height)
    cdef Py_ssize_t image, plane
    cdef char *source
    cdef char *target
    memset(scratch, 0, job.scratch_bytes)
    for image in range(window.start[0], window.stop[0]):
        for plane in range(window.start[1], window.stop[1]):
            source = plane_of(&job.frame, operands, 0, image, plane)
            target = plane_of(&job.frame, operands, 1, image, plane)
            if job.sum_bytes == 4:
                integrate_plane(U32, job, target, source, first, stop, scratch)
            else:
                integrate_plane(U64, job, target, source, first, stop, scratch)
