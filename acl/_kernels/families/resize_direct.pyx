"""The resizes that never widen a row: nearest sampling, and two taps on bytes."""

from libc.stdint cimport int16_t, uint8_t
from libc.string cimport memcpy

from acl._kernels cimport simd as v
from acl._kernels.image_rows cimport WRITE_AHEAD, Cursor, ImageRows, advance, cursor_at, source_plane, target_row
from acl._kernels.picking cimport Picking, Upcoming, picked, produce_row
from acl._kernels.plan cimport Address, Window, bind
from acl._kernels.simd cimport BLOCK_BYTES, S8, S16, U8, VEC_BYTES, Vec


cdef struct Nearest:
    ImageRows rows
    Address row_offsets
    Address column_offsets  # For the pixels that `picking` doesn't serve.
    Picking picking
    Py_ssize_t pixel_bytes


cdef inline void copy_pixels(const Nearest *p, char *target, const char *source) noexcept nogil:
    cdef const Py_ssize_t *offsets = <const Py_ssize_t *>p.column_offsets
    cdef Py_ssize_t size = p.pixel_bytes, stride = p.rows.target.pixel, column, at
    cdef const char *pixel
    for column in range(p.rows.width):
        pixel, at = source + offsets[column], 0
        v.prefetch(target + WRITE_AHEAD)
        if size <= 32:
            v.copy_short(target, pixel, size)
        elif size < VEC_BYTES:
            v.store_first(target, v.load_first(pixel, size), size)
        else:
            while at < size - VEC_BYTES:
                v.store(target + at, v.load(pixel + at))
                at += VEC_BYTES
                v.prefetch(target + at + WRITE_AHEAD)
            v.store(target + size - VEC_BYTES, v.load(pixel + size - VEC_BYTES))
        target += stride


cdef void run_nearest(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Nearest *p = <const Nearest *>parameters
    cdef Cursor at = cursor_at(&p.rows, window.start[0])
    cdef const Py_ssize_t *offsets
    cdef const char *source
    cdef const char *previous_source = NULL
    cdef char *target
    cdef char *previous_target = NULL
    for _ in range(window.stop[0] - window.start[0]):
        offsets = <const Py_ssize_t *>p.row_offsets + at.row
        source = source_plane(&p.rows, operands[0], at) + offsets[0]
        target = target_row(&p.rows, operands[1], at)
        if not p.picking.blocks:
            copy_pixels(p, target, source)
        elif source == previous_source:
            memcpy(target, previous_target, p.picking.target_bytes)
        else:
            produce_row(&p.picking, target, source, Upcoming(source + offsets[1] - offsets[0], NULL), picked, NULL)
        previous_source, previous_target = source, target
        advance(&p.rows, &at)


def nearest(Nearest parameters):
    return bind(run_nearest, &parameters, sizeof(parameters))


cdef struct Pair:
    Py_ssize_t near, far  # Offsets of the nearer and the farther source row or pixel.
    Py_ssize_t weight  # Q15, of the farther.


cdef struct TwoTaps:
    ImageRows rows
    Address row_pairs  # For each row and one more.
    Address column_pairs  # For the pixels that `picking` doesn't serve.
    Picking picking  # Pairs of bytes. Block i and block `blocks + i` make the two halves of a block of results.
    Address column_weights  # Q15, of the second of each picked pair.
    uint8_t[16] compaction  # Closes the gap between the halves.
    uint8_t sign  # Makes a byte unsigned.
    bint columns_first
    Py_ssize_t pitch  # Of the two rows of scratch.


cdef struct Across:
    const int16_t *weights
    Vec compaction, sign


cdef inline Vec second_minus_first(Vec pairs) noexcept nogil:
    return v.dot_byte_pairs(pairs, v.splat(S16, 0x01ff))


cdef inline Vec half_across(const Picking *how, const char *source, Py_ssize_t block, const Across *k) noexcept nogil:
    cdef Vec pairs = v.bit_xor(picked(how, source, block, NULL), k.sign)
    cdef Vec change = v.mul_q15(second_minus_first(pairs), v.load(k.weights + block * (BLOCK_BYTES // 2)))
    return v.add(S16, v.bit_and(pairs, v.splat(S16, 255)), change)


cdef inline Vec across(const Picking *how, const char *source, Py_ssize_t block, const void *context) noexcept nogil:
    cdef const Across *k = <const Across *>context
    cdef Vec both = v.pack(U8, half_across(how, source, block, k), half_across(how, source, how.blocks + block, k))
    return v.bit_xor(v.shuffle_bytes(both, k.compaction), k.sign)


cdef inline Vec between(bint ties_up, Vec near, Vec far, Vec weight, Vec sign) noexcept nogil:
    """A weight of at most a half keeps the change in a byte. Columns round ties up and rows down, which cancels."""
    cdef Vec a = v.bit_xor(near if ties_up else far, sign), b = v.bit_xor(far if ties_up else near, sign)
    cdef Vec low = v.mul_q15(second_minus_first(v.zip_low(U8, a, b)), weight)
    cdef Vec change = v.pack(S8, low, v.mul_q15(second_minus_first(v.zip_high(U8, a, b)), weight))
    return v.add(U8, near, change) if ties_up else v.sub(U8, near, change)


cdef inline void blend_run(
    bint ties_up, char *target, const char *near, const char *far, Py_ssize_t size, Py_ssize_t far_weight, Vec sign
) noexcept nogil:
    cdef Vec weight = v.splat(S16, far_weight)
    cdef Py_ssize_t at = 0, last = size - VEC_BYTES
    if last < 0:
        v.store_first(target, between(ties_up, v.load_first(near, size), v.load_first(far, size), weight, sign), size)
        return
    while at < last:
        v.prefetch(target + at + WRITE_AHEAD)
        v.store(target + at, between(ties_up, v.load(near + at), v.load(far + at), weight, sign))
        at += VEC_BYTES
    v.store(target + last, between(ties_up, v.load(near + last), v.load(far + last), weight, sign))


cdef void blend_columns(const TwoTaps *p, char *target, const char *source, Upcoming upcoming) noexcept nogil:
    cdef const Pair *pair = <const Pair *>p.column_pairs
    cdef Py_ssize_t channels = p.rows.channels
    cdef Across k
    k.weights, k.compaction, k.sign = <const int16_t *>p.column_weights, v.repeat_block(p.compaction), v.splat(U8, p.sign)
    if not p.picking.blocks:
        for _ in range(p.rows.width):
            blend_run(True, target, source + pair.near, source + pair.far, channels, pair.weight, k.sign)
            target, pair = target + channels, pair + 1
    elif p.sign:
        produce_row(&p.picking, target, source, upcoming, across, &k)
    else:
        k.sign = v.zero()  # A constant, which the compiler leaves out.
        produce_row(&p.picking, target, source, upcoming, across, &k)


cdef void blend_rows(
    const TwoTaps *p, char *target, const char *near, const char *far, Py_ssize_t size, Py_ssize_t far_weight
) noexcept nogil:
    if p.sign:
        blend_run(False, target, near, far, size, far_weight, v.splat(U8, 0x80))
    else:
        blend_run(False, target, near, far, size, far_weight, v.zero())


cdef inline const char *resized_row(
    const TwoTaps *p, const char *source, const char *upcoming, const char *keep, const char **held, char *scratch
) noexcept nogil:
    """The source row at the target's width. Scratch holds two, and `keep` names the one that must stay."""
    cdef int slot = held[1] == source or (held[0] != source and held[0] == keep)
    if held[slot] != source:
        blend_columns(p, scratch + slot * p.pitch, source, Upcoming(upcoming, NULL))
        held[slot] = source
    return scratch + slot * p.pitch


cdef void run_two_taps(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const TwoTaps *p = <const TwoTaps *>parameters
    cdef Cursor at = cursor_at(&p.rows, window.start[0])
    cdef bint is_dense = p.rows.target.pixel == p.rows.channels
    cdef Py_ssize_t runs = 1 if is_dense else p.rows.width, run
    cdef Py_ssize_t size = p.rows.channels * (p.rows.width if is_dense else 1)
    cdef const Pair *pair
    cdef const char *plane
    cdef const char *near
    cdef const char *far
    cdef const char *held[2]
    cdef char *target
    held[0] = held[1] = NULL
    for _ in range(window.stop[0] - window.start[0]):
        pair, plane = <const Pair *>p.row_pairs + at.row, source_plane(&p.rows, operands[0], at)
        near, far, target = plane + pair.near, plane + pair.far, target_row(&p.rows, operands[1], at)
        if p.columns_first:
            near = resized_row(p, near, plane + pair[1].near, far, held, scratch)
            far = resized_row(p, far, plane + pair[1].far, plane + pair.near, held, scratch)
            for run in range(runs):
                blend_rows(p, target + run * p.rows.target.pixel, near + run * size, far + run * size, size, pair.weight)
        else:
            if pair.weight:
                blend_rows(p, scratch, near, far, p.picking.source_bytes, pair.weight)
                near = scratch
            blend_columns(p, target, near, Upcoming(plane + pair[1].near, plane + pair[1].far))
        advance(&p.rows, &at)


def two_taps(TwoTaps parameters):
    return bind(run_two_taps, &parameters, sizeof(parameters))
