"""FAST-9 corners. A corner's strength is the greatest threshold at which it is one: its contrast, less 1."""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.simd cimport U8, VEC_BYTES, Vec
from acl._kernels.vision.candidates cimport Band, Listing, key_of
from acl._kernels.vision.planes cimport Plane, lowest_bit, row_of

cdef extern from "vision/fast_contrast.h" nogil:
    Vec corner_contrast(const uint8_t *centre, Py_ssize_t stride, Vec threshold)

cdef enum:
    RADIUS = 3
    COPY_PITCH = 128  # Of a copy of seven rows that are too short for a vector.


cdef struct Fast:
    Listing listing
    double threshold  # From 0 to 255.
    bint suppresses


cdef inline void measure_row(const Fast *job, uint8_t *contrasts, const char *pixels, Py_ssize_t y,
                             uint8_t *copy) noexcept nogil:
    """The rim has no corners."""
    cdef const Plane *plane = &job.listing.x
    cdef Py_ssize_t stop = plane.width - RADIUS, stride = plane.stride, x = RADIUS, line
    cdef Vec threshold = v.splat(U8, <int>job.threshold)
    if stop <= RADIUS or not RADIUS <= y < plane.height - RADIUS:
        memset(contrasts, 0, plane.width)
        return
    cdef const uint8_t *row = row_of(plane, pixels, y)
    if stop - RADIUS < VEC_BYTES:
        for line in range(2 * RADIUS + 1):
            memcpy(copy + line * COPY_PITCH, row + (line - RADIUS) * stride, plane.width)
        row, stride = copy + RADIUS * COPY_PITCH, COPY_PITCH
    while x < stop:
        x = max(min(x, stop - VEC_BYTES), RADIUS)  # The last vector overlaps the one before it.
        v.store(contrasts + x, corner_contrast(row + x, stride, threshold))
        x += VEC_BYTES
    v.store(contrasts + stop, v.zero())


cdef inline Vec greatest_of_three(const uint8_t *middle) noexcept nogil:
    return v.max(U8, v.max(U8, v.load(middle - 1), v.load(middle)), v.load(middle + 1))


cdef inline uint64_t *list_row(const Fast *job, uint64_t *keys, Py_ssize_t y, const uint8_t *above,
                               const uint8_t *here, const uint8_t *below) noexcept nogil:
    cdef Py_ssize_t width = job.listing.x.width, x = 0, column
    cdef Vec rival = v.zero()
    cdef uint64_t found
    while x < width:
        if not v.any(v.less(U8, v.zero(), v.load(here + x))):
            x += VEC_BYTES
            continue
        if job.suppresses:  # A pixel that is no corner has the strength 0.
            rival = v.max(U8, v.max(U8, v.load(here + x - 1), v.load(here + x + 1)), v.splat(U8, 1))
            rival = v.max(U8, rival, v.max(U8, greatest_of_three(above + x), greatest_of_three(below + x)))
        found = v.byte_bits(v.less(U8, rival, v.load(here + x)))
        while found:
            column = x + lowest_bit(found)
            keys[0] = key_of(here[column] - 1, y * width + column)
            keys += 1
            found &= found - 1
        x += VEC_BYTES
    return keys


cdef inline void list_fast_corners(const void *parameters, char **operands, const Window *window,
                                   char *scratch) noexcept nogil:
    """From the image to the keys and the bands. The window is bands."""
    cdef const Fast *job = <const Fast *>parameters
    cdef const Listing *listing = &job.listing
    cdef Py_ssize_t pitch = (listing.x.width // VEC_BYTES + 3) * VEC_BYTES, top = window.start[0] * listing.band
    cdef Py_ssize_t band, y
    cdef uint8_t *copy = <uint8_t *>scratch
    cdef uint8_t *above = copy + 8 * COPY_PITCH
    cdef uint8_t *here = above + pitch
    cdef uint8_t *below = here + pitch
    cdef uint64_t *first
    cdef uint64_t *keys
    memset(scratch, 0, 8 * COPY_PITCH + 3 * pitch)
    for y in range(top - 1, top + 1):
        here, below = below, here
        measure_row(job, below, operands[0], y, copy)
    for band in range(window.start[0], window.stop[0]):
        top = band * listing.band
        keys = first = <uint64_t *>operands[1] + top * listing.x.width
        for y in range(top, min(top + listing.band, listing.x.height)):
            above, here, below = here, below, above
            measure_row(job, below, operands[0], y + 1, copy)
            keys = list_row(job, keys, y, above, here, below)
        (<Band *>operands[2])[band] = Band(keys - first, 0)
