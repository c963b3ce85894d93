"""Integral images: a row of the result is the one above it plus the running sums along the image's row."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.filters.frame cimport Frame, plane_of
from acl._kernels.images.image_rows cimport WRITE_AHEAD
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.simd cimport S32, U8, U16, U32, U64, VEC_BYTES, Lane, Vec


cdef extern from "simd/permuting.h" nogil:
    Vec permute_words(Vec a, Vec indices)


cdef struct Integral:
    Frame frame
    Py_ssize_t channels, sum_bytes
    Py_ssize_t band  # Rows per iteration of the window.
    Py_ssize_t above  # Where a row of sums lies in scratch, after one pixel's.


cdef struct IntegralRows:
    char *target
    const char *above
    const char *source
    Py_ssize_t count, channels


cdef inline Vec with_earlier(Lane lane, Vec sums, int words) noexcept nogil:
    """Each lane plus the one that many 4-byte words before it, if there is one."""
    cdef Vec places = v.sub(S32, v.indices(S32), v.splat(S32, words))
    cdef Vec order = v.max(S32, places, v.zero()), missing = v.shift_right(S32, places, 31)
    return v.add(lane, sums, v.and_not(permute_words(sums, order), missing)) if words < v.lanes(U32) else sums


cdef inline void store_sums(
    Lane lane, const IntegralRows *rows, Py_ssize_t at, Vec sums, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t size = count * v.size_of(lane)
    at *= v.size_of(lane)
    v.prefetch(rows.target + at + WRITE_AHEAD)
    v.store_first(rows.target + at, v.add(lane, sums, v.load_first(rows.above + at, size)), size)


cdef inline Vec sums_of_four(const char *source) noexcept nogil:
    """A byte for each 32-bit lane, plus up to three before it. A shuffle makes zeros of negative places."""
    cdef Vec places = v.sub(U8, v.shift_right(U8, v.indices(U8), 2), v.splat(U32, 0x03020100))
    cdef Lane unit = U64 if VEC_BYTES == 32 else U32
    cdef Vec copies = v.repeat_block(source) if VEC_BYTES == 64 else v.broadcast(unit, source)
    return v.dot_pairs(v.dot_byte_pairs(v.shuffle_bytes(copies, places), v.splat(U8, 1)), v.splat(v.U16, 1))


cdef inline Vec load_levels(Lane stored, Lane lane, const char *row, Py_ssize_t at, Py_ssize_t count) noexcept nogil:
    return v.load_as(lane, stored, row + at * v.size_of(stored), count)


cdef inline Vec scanned(
    Lane stored, Lane lane, const IntegralRows *rows, Py_ssize_t at, Py_ssize_t count, int words
) noexcept nogil:
    """The running sums within a vector, in steps of 1, 2, 4 and 8 pixels."""
    cdef Vec sums
    if stored == U8 and words == 1 and count == v.lanes(U32):
        sums = sums_of_four(rows.source + at)
    else:
        sums = load_levels(stored, lane, rows.source, at, count)
        sums = with_earlier(lane, with_earlier(lane, sums, words), 2 * words)
    return with_earlier(lane, with_earlier(lane, sums, 4 * words), 8 * words)


cdef inline void sum_narrow_pixels(
    Lane stored, Lane lane, int words, IntegralRows rows, Vec carry_order
) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(lane), at = 0
    cdef Vec carry = v.zero(), sums
    while at + lanes <= rows.count:
        sums = scanned(stored, lane, &rows, at, lanes, words)
        store_sums(lane, &rows, at, v.add(lane, sums, carry), lanes)
        if words > 1:  # One channel's carry is the same in every lane.
            carry = permute_words(carry, carry_order)
        at, carry = at + lanes, v.add(lane, carry, permute_words(sums, carry_order))
    lanes = (rows.count - at) & (lanes - 1)
    store_sums(lane, &rows, at, v.add(lane, scanned(stored, lane, &rows, at, lanes, words), carry), lanes)


cdef inline void sum_wide_pixels(Lane stored, Lane lane, IntegralRows rows, char *totals) noexcept nogil:
    """A pixel's last vector may spill over the next pixel, which then overwrites that."""
    cdef Py_ssize_t lanes = v.lanes(lane), first = 0, at, count
    cdef char *total
    cdef Vec sums
    memset(totals, 0, rows.channels * v.size_of(lane))
    while first < rows.count:
        at, first, total = first, first + rows.channels, totals
        while at < first:
            count = rows.count - at
            if count >= lanes:
                sums = v.add(lane, v.load(total), load_levels(stored, lane, rows.source, at, lanes))
                store_sums(lane, &rows, at, sums, lanes)
            else:
                sums = v.add(lane, v.load(total), load_levels(stored, lane, rows.source, at, count & (lanes - 1)))
                store_sums(lane, &rows, at, sums, count & (lanes - 1))
            v.store(total, sums)
            at, total = at + lanes, total + VEC_BYTES


cdef inline void sum_rows_above(Lane stored, Lane lane, const Integral *job, char *sums, const char *source,
                                Py_ssize_t rows) noexcept nogil:
    """The result's row before the first that this thread makes."""
    cdef Py_ssize_t count = job.frame.width * job.channels, lanes = v.lanes(lane), at
    cdef char *target
    memset(sums, 0, count * v.size_of(lane))
    for _ in range(rows):
        at, target = 0, sums
        while at + lanes <= count:
            v.store(target, v.add(lane, v.load(target), load_levels(stored, lane, source, at, lanes)))
            at, target = at + lanes, target + VEC_BYTES
        v.store(target, v.add(lane, v.load(target), load_levels(stored, lane, source, at, count - at)))
        source += job.frame.strides[0].row
    for at in range(job.channels, count if rows else 0):
        if lane == U32:
            (<uint32_t *>sums)[at] += (<uint32_t *>sums)[at - job.channels]
        else:
            (<uint64_t *>sums)[at] += (<uint64_t *>sums)[at - job.channels]


cdef inline void integrate_plane(Lane stored, Lane lane, const Integral *job, char *target, const char *source,
                                 Py_ssize_t first, Py_ssize_t stop, char *scratch) noexcept nogil:
    cdef const Frame *frame = &job.frame
    cdef Py_ssize_t words = job.channels * (v.size_of(lane) // 4), y, word
    cdef IntegralRows rows = IntegralRows(NULL, scratch + job.above, NULL, frame.width * job.channels, job.channels)
    cdef uint32_t[16] carry_order  # For each lane, the last one of its channel in the vector before.
    for word in range(v.lanes(U32)):
        carry_order[word] = v.lanes(U32) - words + word % words
    sum_rows_above(stored, lane, job, scratch + job.above, source, first)
    for y in range(first, stop):
        rows.target, rows.source = target + y * frame.strides[1].row, source + y * frame.strides[0].row
        if words > v.lanes(U32):
            sum_wide_pixels(stored, lane, rows, scratch)
        elif words == 1 and lane == U32:
            sum_narrow_pixels(stored, lane, 1, rows, v.load(carry_order))
        elif words > 1:
            sum_narrow_pixels(stored, lane, words, rows, v.load(carry_order))
        rows.above = rows.target


cdef inline void integrate_bands(const void *parameters, char **operands, const Window *window,
                                 char *scratch) noexcept nogil:
    """The window is images, planes and bands of rows."""
    cdef const Integral *job = <const Integral *>parameters
    cdef Py_ssize_t first = window.start[2] * job.band, stop = min(window.stop[2] * job.band, job.frame.height)
    cdef bint has_bytes = job.frame.pixel_bytes == job.channels
    cdef Py_ssize_t image, plane
    cdef char *source
    cdef char *target
    for image in range(window.start[0], window.stop[0]):
        for plane in range(window.start[1], window.stop[1]):
            source = plane_of(&job.frame, operands, 0, image, plane)
            target = plane_of(&job.frame, operands, 1, image, plane)
            if has_bytes and job.sum_bytes == 4:
                integrate_plane(U8, U32, job, target, source, first, stop, scratch)
            elif has_bytes:
                integrate_plane(U8, U64, job, target, source, first, stop, scratch)
            elif job.sum_bytes == 4:
                integrate_plane(U16, U32, job, target, source, first, stop, scratch)
            else:
                integrate_plane(U16, U64, job, target, source, first, stop, scratch)
