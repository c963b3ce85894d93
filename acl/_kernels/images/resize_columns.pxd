"""The middle of a separable resize: a row of floats is blended along its columns. An output's taps are consecutive.

Wide pixels are blended one at a time. Narrow ones share a vector. If they lie close, one permutation picks its lanes
from a window of the row, and serves every tap. Otherwise pixels of two taps are loaded a block each.
"""

from libc.stdint cimport int32_t

from acl._kernels cimport simd as v
from acl._kernels.images.image_rows cimport WRITE_AHEAD
from acl._kernels.images.resize_rows cimport accumulated, weight
from acl._kernels.images.table_formats cimport ColumnGroup
from acl._kernels.simd cimport BLOCK_BYTES, F32, IS_SCALAR, U64, VEC_BLOCKS, VEC_BYTES, Lane, Vec


cdef extern from "simd/permuting.h" nogil:
    Vec permute_words(Vec a, Vec indices)


cdef struct ColumnRun:
    char *target
    char *target_end  # Up to here a store may spill over the following pixels.
    const char *source
    const ColumnGroup *group
    const char *weights
    const char *shift
    Py_ssize_t pixels, pixel_bytes, target_stride, taps, step


cdef inline Vec with_column(Lane lane, bint is_float, Vec total, Vec values, Vec weights) noexcept nogil:
    """A NaN or an infinity of no weight is left out."""
    if is_float:
        values = v.and_not(values, v.equal(lane, weights, v.zero()))
    return accumulated(lane, is_float, total, values, weights)


cdef inline void blend_shared_vectors(bint is_float, Py_ssize_t taps, ColumnRun c) noexcept nogil:
    cdef char *end = c.target + c.pixels * c.pixel_bytes
    cdef Vec shift = weight(F32, c.shift, 0), total, order
    cdef const char *window
    cdef const char *weights
    cdef Py_ssize_t tap
    while c.target < end:
        window, weights = c.source + c.group.source, c.weights + c.group.weights + VEC_BYTES
        order = v.load(weights - VEC_BYTES)
        total = with_column(F32, is_float, shift, permute_words(v.load(window), order), v.load(weights))
        for tap in range(1, taps):
            total = with_column(F32, is_float, total, permute_words(v.load(window + tap * c.pixel_bytes), order),
                                v.load(weights + tap * VEC_BYTES))
        v.prefetch(c.target + WRITE_AHEAD)
        if c.target + VEC_BYTES <= c.target_end:
            v.store(c.target, total)
        else:
            v.store_first(c.target, total, min(end - c.target, VEC_BYTES))
        c.target, c.group = c.target + 4 * c.step, c.group + 1


cdef inline Vec with_pair(
    Lane lane, bint is_float, int size, Vec total, const char *source, Py_ssize_t pixel_bytes, Vec first, Vec second
) noexcept nogil:
    total = with_column(lane, is_float, total, v.load_first(source, size), first)
    return with_column(lane, is_float, total, v.load_first(source + pixel_bytes, size), second)


cdef inline void blend_pixels(Lane lane, bint is_float, Py_ssize_t taps, int size, ColumnRun c) noexcept nogil:
    """`size` bytes at a time, for an even number of taps."""
    cdef Vec shift = weight(lane, c.shift, 0), total, first, second
    cdef const char *source
    cdef const char *weights
    cdef Py_ssize_t at, tap, ahead = (WRITE_AHEAD + c.pixel_bytes - 1) // c.pixel_bytes * c.target_stride
    for _ in range(c.pixels):
        source, weights, at = c.source + c.group.source, c.weights + c.group.weights, 0
        first, second = weight(lane, weights, 0), weight(lane, weights, 1)
        while True:
            v.prefetch(c.target + at + ahead)
            total = with_pair(lane, is_float, size, shift, source + at, c.pixel_bytes, first, second)
            for tap in range(2, taps, 2):
                total = with_pair(lane, is_float, size, total, source + at + tap * c.pixel_bytes, c.pixel_bytes,
                                  weight(lane, weights, tap), weight(lane, weights, tap + 1))
            if size < VEC_BYTES or at + size >= c.pixel_bytes:
                break
            v.store(c.target + at, total)
            at += size
        if c.target + at + size <= c.target_end or at + size == c.pixel_bytes:
            v.store_first(c.target + at, total, size)
        else:
            v.store_first(c.target + at, total, c.pixel_bytes - at)
        c.target, c.group = c.target + c.target_stride, c.group + 1


cdef inline Vec load_pixels(const char *source, const ColumnGroup *first, int step) noexcept nogil:
    """A block from each of some groups, `step` apart. Given a loop, GCC would take the offsets through a vector."""
    cdef int32_t[4] offsets
    offsets[0] = first.source
    if VEC_BLOCKS > 1:
        offsets[1] = first[step].source
    if VEC_BLOCKS > 2:
        offsets[2], offsets[3] = first[2 * step].source, first[3 * step].source
    return v.load_blocks_at(source, offsets)


cdef inline Vec plane_pairs(bint is_float, const ColumnRun *c, const char *weights, Vec shift) noexcept nogil:
    """A vector of pixels of one channel. A block holds both taps of one."""
    cdef Vec fronts = v.zip_low(F32, load_pixels(c.source, c.group, 4), load_pixels(c.source, c.group + 1, 4))
    cdef Vec backs = v.zip_low(F32, load_pixels(c.source, c.group + 2, 4), load_pixels(c.source, c.group + 3, 4))
    cdef Vec low = v.load(weights), high = v.load(weights + VEC_BYTES)
    cdef Vec total = with_column(F32, is_float, shift, v.zip_low(U64, fronts, backs), v.even(F32, low, high))
    return with_column(F32, is_float, total, v.zip_high(U64, fronts, backs), v.odd(F32, low, high))


cdef inline Vec block_pairs(bint is_float, const ColumnRun *c, const char *weights, Vec shift) noexcept nogil:
    """A pixel in each block."""
    cdef Vec both = v.load_blocks(weights, 8)
    both = v.zip_low(F32, both, both)
    cdef Vec total = with_column(F32, is_float, shift, load_pixels(c.source, c.group, 1), v.zip_low(U64, both, both))
    return with_column(F32, is_float, total, load_pixels(c.source + c.pixel_bytes, c.group, 1),
                       v.zip_high(U64, both, both))


cdef inline ColumnRun blend_pairs(bint is_float, bint is_plane, ColumnRun c) noexcept nogil:
    """Two taps of dense pixels that fit a block, for as many as fill vectors. Returns the rest."""
    cdef Py_ssize_t together = v.lanes(F32) if is_plane else VEC_BLOCKS
    cdef const char *weights = c.weights + c.group.weights
    cdef Vec shift = weight(F32, c.shift, 0)
    while c.pixels >= together and c.target + VEC_BYTES <= c.target_end:
        v.prefetch(c.target + WRITE_AHEAD)
        if is_plane:
            v.store(c.target, plane_pairs(is_float, &c, weights, shift))
        else:
            v.store_blocks(c.target, c.pixel_bytes, block_pairs(is_float, &c, weights, shift))
        c.target, weights = c.target + together * c.pixel_bytes, weights + 8 * together
        c.group, c.pixels = c.group + together, c.pixels - together
    return c


cdef inline void blend_columns_as(bint is_float, Py_ssize_t taps, const ColumnRun *c) noexcept nogil:
    if c.step:
        blend_shared_vectors(is_float, taps, c[0])
    elif c.pixel_bytes <= BLOCK_BYTES < VEC_BYTES:  # A short load seldom straddles cache lines.
        blend_pixels(F32, is_float, taps, BLOCK_BYTES, c[0])
    else:
        blend_pixels(F32, is_float, taps, VEC_BYTES, c[0])


cdef inline void blend_columns_in_f32(bint is_float, const ColumnRun *c) noexcept nogil:
    cdef ColumnRun rest = c[0]
    if c.taps != 2 or IS_SCALAR:
        blend_columns_as(is_float, c.taps, c)
        return
    if not c.step and c.pixel_bytes == 4:
        rest = blend_pairs(is_float, True, rest)
    elif not c.step and c.pixel_bytes <= BLOCK_BYTES:
        rest = blend_pairs(is_float, False, rest)
    blend_columns_as(is_float, 2, &rest)
