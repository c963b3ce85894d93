"""Corners from the structure tensor: the sums, over a block, of the products of Sobel's gradients.

The sums are exact integers, and the scores use no fused arithmetic, so every tier finds the same corners.
"""

from libc.stdint cimport int16_t, int32_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.simd cimport F32, S16, S32, U8, Vec
from acl._kernels.vision.candidates cimport Band, Listing, key_of
from acl._kernels.vision.planes cimport Plane, lowest_bit, mirrored, row_of

cdef enum:
    MARGIN = 64  # Elements before a line, and at least as many after it.


cdef struct Harris:
    Listing listing
    Py_ssize_t block
    Py_ssize_t pitch  # Of lines, in elements.
    bint is_eigenvalue
    float sensitivity


cdef struct Lines:
    int32_t *sums  # Per column, of the block's rows: a line each for dx * dx, dx * dy and dy * dy.
    int16_t *gradients  # A ring of the block's rows: a line each for dx and dy.
    uint8_t *pixels  # Three rows with their border.


cdef inline Vec pixels_at(const uint8_t *pixels) noexcept nogil:
    return v.load_as(S16, U8, pixels, v.lanes(S16))


cdef inline Vec smoothed(Vec before, Vec middle, Vec after) noexcept nogil:
    return v.add(S16, v.add(S16, before, after), v.add(S16, middle, middle))


cdef inline void exchange(int32_t *sums, Vec a, Vec old_a, Vec b, Vec old_b) noexcept nogil:
    """Adds `a * b - old_a * old_b`."""
    cdef Vec minus_b = v.sub(S16, v.zero(), old_b)
    cdef int32_t *second = sums + v.lanes(S32)
    v.store(sums, v.add(S32, v.load(sums), v.dot_pairs(v.zip_low(S16, a, old_a), v.zip_low(S16, b, minus_b))))
    v.store(second, v.add(S32, v.load(second), v.dot_pairs(v.zip_high(S16, a, old_a), v.zip_high(S16, b, minus_b))))


cdef inline void slide_down(const Harris *job, Lines lines, const char *image, Py_ssize_t y) noexcept nogil:
    """Row `y`, which may lie outside, enters the sums, and the one that is a block above it leaves."""
    cdef const Plane *plane = &job.listing.x
    cdef Py_ssize_t pitch = job.pitch, width = plane.width, x = 0, line
    cdef int16_t *ring = lines.gradients + (y + MARGIN) % job.block * 2 * pitch
    cdef uint8_t *row
    cdef Vec top_left, top_right, low_left, low_right, dx, dy, old_dx, old_dy
    for line in range(3):
        row = lines.pixels + line * pitch
        memcpy(row, row_of(plane, image, mirrored(mirrored(y, plane.height) + line - 1, plane.height)), width)
        (row - 1)[0], row[width] = row[mirrored(-1, width)], row[mirrored(width, width)]
    while x < width:
        row = lines.pixels + pitch + x
        top_left, top_right = pixels_at(row - pitch - 1), pixels_at(row - pitch + 1)
        low_left, low_right = pixels_at(row + pitch - 1), pixels_at(row + pitch + 1)
        dx = smoothed(v.sub(S16, top_right, top_left), v.sub(S16, pixels_at(row + 1), pixels_at(row - 1)),
                      v.sub(S16, low_right, low_left))
        dy = smoothed(v.sub(S16, low_left, top_left), v.sub(S16, pixels_at(row + pitch), pixels_at(row - pitch)),
                      v.sub(S16, low_right, top_right))
        dx, dy, old_dx, old_dy = v.spread_halves(dx), v.spread_halves(dy), v.load(ring + x), v.load(ring + pitch + x)
        v.store(ring + x, dx)
        v.store(ring + pitch + x, dy)
        exchange(lines.sums + x, dx, old_dx, dx, old_dx)
        exchange(lines.sums + pitch + x, dx, old_dx, dy, old_dy)
        exchange(lines.sums + 2 * pitch + x, dy, old_dy, dy, old_dy)
        x += v.lanes(S16)


cdef inline Vec block_sum(const int32_t *sums, Py_ssize_t block, Vec scale) noexcept nogil:
    cdef Vec total = v.load(sums)
    cdef Py_ssize_t tap
    for tap in range(1, block):
        total = v.add(S32, total, v.load(sums + tap))
    return v.mul(F32, v.s32_to_f32(total), scale)


cdef inline Vec score_row(Harris job, Py_ssize_t block, float *scores, int32_t *sums, Vec peak) noexcept nogil:
    """Returns `peak`, raised to these scores. They are scaled as OpenCV's and ACL's."""
    cdef Py_ssize_t width = job.listing.x.width, pitch = job.pitch, x, line
    cdef Vec scale = v.splat_f32(1 / (4.0 * 255 * block) ** 2), half = v.splat_f32(0.5), xx, xy, yy, trace, gap, score
    cdef int32_t *row
    for line in range(3):
        row = sums + line * pitch
        for x in range(1, block // 2 + 1):
            row[-x], row[width - 1 + x] = row[mirrored(-x, width)], row[mirrored(width - 1 + x, width)]
    row, x = sums - block // 2, 0
    while x < width:
        xx, xy = block_sum(row + x, block, scale), block_sum(row + pitch + x, block, scale)
        yy = block_sum(row + 2 * pitch + x, block, scale)
        trace, gap, xy = v.add(F32, xx, yy), v.mul(F32, v.sub(F32, xx, yy), half), v.mul(F32, xy, xy)
        if job.is_eigenvalue:
            score = v.sub(F32, v.mul(F32, trace, half), v.sqrt(F32, v.add(F32, v.mul(F32, gap, gap), xy)))
        else:
            score = v.sub(F32, v.sub(F32, v.mul(F32, xx, yy), xy),
                          v.mul(F32, v.mul(F32, v.splat_f32(job.sensitivity), trace), trace))
        if width - x < v.lanes(F32):
            score = v.bit_and(score, v.first_lanes(F32, width - x))
        v.store(scores + x, score)
        peak = v.max(F32, peak, score)
        x += v.lanes(F32)
    return peak


cdef inline Vec greatest_of_three(const float *middle) noexcept nogil:
    return v.max(F32, v.max(F32, v.load(middle - 1), v.load(middle)), v.load(middle + 1))


cdef inline uint64_t *list_row(uint64_t *keys, Py_ssize_t y, Py_ssize_t width, float weakest, const float *above,
                               const float *here, const float *below) noexcept nogil:
    """The scores above `weakest` that no neighbour tops."""
    cdef Py_ssize_t x = 0, column
    cdef Vec is_strong, rival
    cdef uint64_t found
    while x < width:
        is_strong = v.less(F32, v.splat_f32(weakest), v.load(here + x))
        if v.any(is_strong):
            rival = v.max(F32, v.max(F32, greatest_of_three(above + x), greatest_of_three(below + x)),
                          greatest_of_three(here + x))
            found = v.byte_bits(v.bit_and(is_strong, v.equal(F32, rival, v.load(here + x)))) & 0x1111111111111111ULL
            while found:
                column = x + lowest_bit(found) // 4
                keys[0] = key_of(here[column], y * width + column)
                keys += 0 < column < width - 1
                found &= found - 1
        x += v.lanes(F32)
    return keys


cdef inline void list_harris_corners(const void *parameters, char **operands, const Window *window,
                                     char *scratch) noexcept nogil:
    """From the image to the keys and the bands. The window is bands. The rim has scores, but no corners."""
    cdef const Harris *job = <const Harris *>parameters
    cdef const Listing *listing = &job.listing
    cdef Py_ssize_t pitch = job.pitch, height = listing.x.height, width = listing.x.width, band, y
    cdef Py_ssize_t scored = max(window.start[0] * listing.band - 1, 0), entered = scored - job.block // 2
    cdef float *above = <float *>scratch + MARGIN
    cdef float *here = above + pitch
    cdef float *below = here + pitch
    cdef uint64_t *first
    cdef uint64_t *keys
    cdef Vec peak = v.zero()
    cdef Lines lines
    lines.sums = <int32_t *>(below + pitch)
    lines.gradients = <int16_t *>(lines.sums + 3 * pitch)
    lines.pixels = <uint8_t *>(lines.gradients + 2 * job.block * pitch)
    memset(scratch, 0, <char *>lines.pixels + 3 * pitch - scratch)
    for band in range(window.start[0], window.stop[0]):
        keys = first = <uint64_t *>operands[1] + band * listing.band * width
        for y in range(band * listing.band, min((band + 1) * listing.band, height)):
            while scored <= min(y + 1, height - 1):
                while entered < scored - job.block // 2 + job.block:
                    slide_down(job, lines, operands[0], entered)
                    entered += 1
                above, here, below = here, below, above
                if job.block == 3:
                    peak = score_row(job[0], 3, below, lines.sums, peak)
                else:
                    peak = score_row(job[0], job.block, below, lines.sums, peak)
                scored += 1
            peak = v.fold(F32, peak, v.max)
            if 0 < y < height - 1:  # The peak so far is at most the image's, so no corner is lost.
                keys = list_row(keys, y, width, <float>(v.first_f32(peak) * listing.quality), above, here, below)
        (<Band *>operands[2])[band] = Band(keys - first, v.first_f32(peak))
