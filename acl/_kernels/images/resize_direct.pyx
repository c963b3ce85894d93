"""The resizes that need no floats: nearest sampling, and bytes in fixed point."""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from acl._kernels cimport simd as v
from acl._kernels.images.image_rows cimport (
    WRITE_AHEAD, RowCursor, ImageRows, advance, cursor_at, source_plane, target_row
)
from acl._kernels.images.picking cimport PickWindows, Upcoming, pick_row, picked_part, produce_row
from acl._kernels.images.resize_eighths cimport Eighths, blend_in_eighths
from acl._kernels.images.table_formats cimport FixedPair, Picking
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport IS_SCALAR, LINE_BYTES, S8, S16, S32, U8, VEC_BYTES, Vec


cdef extern from "simd/permuting.h" nogil:
    void store_zipped(char *target, Vec a, Vec b)

cdef extern from "simd/opaque.h" nogil:
    Vec kept_in_order(Vec sums)


VECTOR_BYTES = VEC_BYTES


cdef struct Nearest:
    ImageRows rows
    Address row_offsets
    Address picking
    Address column_offsets  # For wide pixels, which have no picking.
    Py_ssize_t pixel_bytes


cdef inline void copy_pixels(const Nearest *p, char *target, const char *source) noexcept nogil:
    cdef const Py_ssize_t *offsets = <const Py_ssize_t *>p.column_offsets
    cdef Py_ssize_t size = p.pixel_bytes, stride = p.rows.target.pixel, column, at
    cdef Py_ssize_t ahead = (WRITE_AHEAD + size - 1) // size * stride
    cdef const char *pixel
    for column in range(p.rows.width):
        pixel, at = source + offsets[column], 0
        v.prefetch(target + ahead)
        if size <= 32:
            v.copy_short(target, pixel, size)
        elif size < VEC_BYTES:
            v.store_first(target, v.load_first(pixel, size), size)
        else:
            while at < size - VEC_BYTES:
                v.store(target + at, v.load(pixel + at))
                at += VEC_BYTES
                v.prefetch(target + at + ahead)
            v.store(target + size - VEC_BYTES, v.load(pixel + size - VEC_BYTES))
        target += stride


cdef void run_nearest(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Nearest *p = <const Nearest *>parameters
    cdef RowCursor at = cursor_at(&p.rows, window.start[0])
    cdef const Py_ssize_t *offsets
    cdef const char *source
    cdef const char *previous_source = NULL
    cdef char *target
    cdef char *previous_target = NULL
    for _ in range(window.stop[0] - window.start[0]):
        offsets = <const Py_ssize_t *>p.row_offsets + at.row
        source = source_plane(&p.rows, operands[0], at) + offsets[0]
        target = target_row(&p.rows, operands[1], at)
        if not p.picking:
            copy_pixels(p, target, source)
        elif source == previous_source:
            memcpy(target, previous_target, p.rows.width * p.pixel_bytes)
        else:
            pick_row(<const Picking *>p.picking, target, source, source + offsets[1] - offsets[0])
        previous_source, previous_target = source, target
        advance(&p.rows, &at)


def nearest(Nearest parameters):
    return bind(run_nearest, &parameters, sizeof(parameters))


cdef struct TwoTaps:
    ImageRows rows
    Address row_pairs  # For each row and one more.
    Address picking  # Two parts, of pairs of bytes, with the Q15 weight of the second.
    Address column_pairs  # For wide pixels, which have no picking.
    Py_ssize_t last_whole_vector  # The last of their offsets from which one may be read.
    uint8_t sign  # Makes a byte unsigned.
    bint columns_first
    Py_ssize_t pitch  # Of the two rows of scratch.


cdef struct ColumnBlender:
    Vec compaction, sign
    Py_ssize_t tap_pairs, pair_bytes


cdef inline Vec second_minus_first(Vec pairs) noexcept nogil:
    return v.dot_byte_pairs(pairs, v.splat(S16, 0x01ff))


cdef inline Vec half_across(PickWindows w, int part, Vec sign) noexcept nogil:
    cdef Vec pairs = v.bit_xor(picked_part(w, part, 2), sign)
    cdef Vec change = v.mul_q15(second_minus_first(pairs), v.load(w.recipe + (2 * part + 1) * VEC_BYTES))
    return v.add(S16, v.bit_and(pairs, v.splat(S16, 255)), change)


cdef inline Vec two_across(PickWindows w, Py_ssize_t parts, const void *context) noexcept nogil:
    cdef const ColumnBlender *k = <const ColumnBlender *>context
    cdef Vec both = v.pack(U8, half_across(w, 0, k.sign), half_across(w, 1, k.sign))
    return v.bit_xor(v.shuffle_bytes(both, k.compaction), k.sign)


cdef inline Vec between(bint ties_up, Vec near, Vec far, Vec weight, Vec sign) noexcept nogil:
    """A weight of at most a half keeps the change in a byte. Columns round ties up and rows down, which cancels."""
    cdef Vec a = v.bit_xor(near if ties_up else far, sign), b = v.bit_xor(far if ties_up else near, sign)
    cdef Vec low = v.mul_q15(second_minus_first(v.zip_low(U8, a, b)), weight)
    cdef Vec change = v.pack(S8, low, v.mul_q15(second_minus_first(v.zip_high(U8, a, b)), weight))
    return v.add(U8, near, change) if ties_up else v.sub(U8, near, change)


cdef inline void blend_run(
    bint ties_up, char *target, const char *near, const char *far, Py_ssize_t size, Py_ssize_t far_weight, Vec sign,
    Py_ssize_t ahead
) noexcept nogil:
    cdef Vec weight = v.splat(S16, far_weight)
    cdef Py_ssize_t at = 0, last = size - VEC_BYTES
    if last < 0:
        v.store_first(target, between(ties_up, v.load_first(near, size), v.load_first(far, size), weight, sign), size)
        return
    while at < last:
        if ahead:
            v.prefetch(target + at + ahead)
        v.store(target + at, between(ties_up, v.load(near + at), v.load(far + at), weight, sign))
        at += VEC_BYTES
    v.store(target + last, between(ties_up, v.load(near + last), v.load(far + last), weight, sign))


cdef void blend_columns(
    const TwoTaps *p, char *target, const char *source, const char *upcoming, const char *also_upcoming
) noexcept nogil:
    cdef const FixedPair *pair = <const FixedPair *>p.column_pairs
    cdef Py_ssize_t channels = p.rows.channels, last = p.last_whole_vector
    cdef const Picking *picking = <const Picking *>p.picking
    cdef ColumnBlender k
    k.compaction, k.sign = v.repeat_block(picking.compaction) if picking else v.zero(), v.splat(U8, p.sign)
    if not picking:
        for _ in range(p.rows.width):
            if channels < VEC_BYTES and max(pair.near, pair.far) <= last:
                blend_run(True, target, source + pair.near, source + pair.far, VEC_BYTES, pair.weight, k.sign, 0)
            else:
                blend_run(True, target, source + pair.near, source + pair.far, channels, pair.weight, k.sign, 0)
            target, pair = target + channels, pair + 1
    elif p.sign or IS_SCALAR:
        produce_row(picking, 2, target, source, Upcoming(2, upcoming, also_upcoming), two_across, &k)
    else:
        k.sign = v.zero()  # A constant, which the compiler leaves out.
        produce_row(picking, 2, target, source, Upcoming(2, upcoming, also_upcoming), two_across, &k)


cdef void blend_rows(
    const TwoTaps *p, char *target, const char *near, const char *far, Py_ssize_t size, Py_ssize_t far_weight
) noexcept nogil:
    if p.sign or IS_SCALAR:
        blend_run(False, target, near, far, size, far_weight, v.splat(U8, p.sign), WRITE_AHEAD)
    else:
        blend_run(False, target, near, far, size, far_weight, v.zero(), WRITE_AHEAD)


cdef void blend_rows_apart(
    const TwoTaps *p, char *target, const char *near, const char *far, Py_ssize_t far_weight
) noexcept nogil:
    """From scratch, into pixels with gaps between them."""
    cdef Py_ssize_t channels = p.rows.channels, stride = p.rows.target.pixel, at
    cdef Py_ssize_t ahead = (WRITE_AHEAD + channels - 1) // channels * stride
    cdef Vec weight = v.splat(S16, far_weight), sign = v.splat(U8, p.sign)
    for _ in range(p.rows.width):
        at = 0
        while at < channels:
            v.prefetch(target + at + ahead)
            v.store_first(target + at, between(False, v.load(near + at), v.load(far + at), weight, sign),
                          min(channels - at, VEC_BYTES))
            at += VEC_BYTES
        target, near, far = target + stride, near + channels, far + channels


cdef inline const char *resized_row(
    const TwoTaps *p, const char *source, const char *upcoming, const char *keep, const char **held, char *scratch
) noexcept nogil:
    """The source row at the target's width. Scratch holds two, and `keep` names the one that must stay."""
    cdef int slot = held[1] == source or (held[0] != source and held[0] == keep)
    if held[slot] != source:
        blend_columns(p, scratch + slot * p.pitch, source, upcoming, upcoming)  # Only one row is due.
        held[slot] = source
    return scratch + slot * p.pitch


cdef void run_two_taps(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const TwoTaps *p = <const TwoTaps *>parameters
    cdef RowCursor at = cursor_at(&p.rows, window.start[0])
    cdef const FixedPair *pair
    cdef const char *plane
    cdef const char *near
    cdef const char *far
    cdef const char *held[2]
    cdef char *target
    held[0] = held[1] = NULL
    for _ in range(window.stop[0] - window.start[0]):
        pair, plane = <const FixedPair *>p.row_pairs + at.row, source_plane(&p.rows, operands[0], at)
        near, far, target = plane + pair.near, plane + pair.far, target_row(&p.rows, operands[1], at)
        if p.columns_first:
            near = resized_row(p, near, plane + pair[1].near, far, held, scratch)
            far = resized_row(p, far, plane + pair[1].far, plane + pair.near, held, scratch)
            if p.rows.target.pixel == p.rows.channels:
                blend_rows(p, target, near, far, p.rows.width * p.rows.channels, pair.weight)
            else:
                blend_rows_apart(p, target, near, far, pair.weight)
        else:
            if pair.weight:
                blend_rows(p, scratch, near, far, (<const Picking *>p.picking).source_bytes, pair.weight)
                near = scratch
            blend_columns(p, target, near, plane + pair[1].near, plane + pair[1].far)
        advance(&p.rows, &at)


def two_taps(TwoTaps parameters):
    return bind(run_two_taps, &parameters, sizeof(parameters))


def eighths(Eighths parameters):
    return bind(blend_in_eighths, &parameters, sizeof(parameters))


# Rows are blended as signed 16-bit numbers with 7 fraction bits, and then columns in 32 bits. Weights are Q14.
cdef struct ManyTaps:
    ImageRows rows
    Address row_offsets  # For each row and one more.
    Address row_weights  # Each is stored twice, since broadcasting four bytes is a plain load.
    Address row_counts  # How many of a row's taps have any weight.
    Py_ssize_t row_taps, source_bytes
    Address picking  # Four parts, of pairs of neighbours. The same shuffle serves each further pair of taps.
    Py_ssize_t tap_pairs
    uint8_t sign  # Makes a byte signed.


cdef inline void add_row(Vec *totals, Vec values, Vec weight) noexcept nogil:
    totals[0] = kept_in_order(v.add(S16, totals[0], v.mul_q15(v.zip_low(U8, v.zero(), values), weight)))
    totals[1] = kept_in_order(v.add(S16, totals[1], v.mul_q15(v.zip_high(U8, v.zero(), values), weight)))


cdef inline void sum_vectors(
    bint is_four, Py_ssize_t size, char *target, const char *source, const Py_ssize_t *offsets, const int32_t *weights,
    Py_ssize_t taps, Py_ssize_t ahead, Vec sign
) noexcept nogil:
    """Four vectors, or `size` bytes of one."""
    cdef Py_ssize_t tap
    cdef const char *row
    cdef Vec totals[8]
    cdef Vec weight
    totals[0] = totals[1] = totals[2] = totals[3] = totals[4] = totals[5] = totals[6] = totals[7] = v.zero()
    for tap in range(taps):
        row, weight = source + offsets[tap], v.broadcast(S32, weights + tap)
        v.prefetch(row + ahead)
        add_row(totals, v.bit_xor(v.load_first(row, size), sign), weight)
        if is_four:
            if 4 * VEC_BYTES > LINE_BYTES:
                v.prefetch(row + ahead + LINE_BYTES)
            if 4 * VEC_BYTES > 2 * LINE_BYTES:
                v.prefetch(row + ahead + 2 * LINE_BYTES)
                v.prefetch(row + ahead + 3 * LINE_BYTES)
            add_row(totals + 2, v.bit_xor(v.load(row + VEC_BYTES), sign), weight)
            add_row(totals + 4, v.bit_xor(v.load(row + 2 * VEC_BYTES), sign), weight)
            add_row(totals + 6, v.bit_xor(v.load(row + 3 * VEC_BYTES), sign), weight)
    store_zipped(target, totals[0], totals[1])
    if is_four:
        store_zipped(target + 2 * VEC_BYTES, totals[2], totals[3])
        store_zipped(target + 4 * VEC_BYTES, totals[4], totals[5])
        store_zipped(target + 6 * VEC_BYTES, totals[6], totals[7])


cdef void sum_rows(const ManyTaps *p, char *target, const char *plane, Py_ssize_t row) noexcept nogil:
    cdef const Py_ssize_t *offsets = <const Py_ssize_t *>p.row_offsets + row * p.row_taps
    cdef const int32_t *weights = <const int32_t *>p.row_weights + row * p.row_taps
    cdef Py_ssize_t taps = (<const Py_ssize_t *>p.row_counts)[row], size = p.source_bytes, at = 0
    cdef Py_ssize_t lead = min(size, 512), wrapped = offsets[p.row_taps] - offsets[0] + lead - size
    cdef Vec sign = v.splat(U8, p.sign)
    while at + 4 * VEC_BYTES <= size:
        sum_vectors(True, VEC_BYTES, target + 2 * at, plane + at, offsets, weights, taps,
                    lead if at + lead < size else wrapped, sign)
        at += 4 * VEC_BYTES
    while at < size:
        sum_vectors(False, min(size - at, VEC_BYTES), target + 2 * at, plane + at, offsets, weights, taps, wrapped,
                    sign)
        at += VEC_BYTES


cdef inline Vec quarter_across(PickWindows w, int part, const ColumnBlender *k) noexcept nogil:
    cdef const char *weights = w.recipe + (part * (k.tap_pairs + 1) + 1) * VEC_BYTES
    cdef Vec total = v.dot_pairs(picked_part(w, part, k.tap_pairs + 1), v.load(weights))
    for _ in range(1, k.tap_pairs):
        w.source, weights = w.source + k.pair_bytes, weights + VEC_BYTES
        total = v.add(S32, total, v.dot_pairs(picked_part(w, part, k.tap_pairs + 1), v.load(weights)))
    return v.shift_right(S32, v.add(S32, total, v.splat(S32, 1 << 20)), 21)


cdef inline Vec many_across(PickWindows w, Py_ssize_t parts, const void *context) noexcept nogil:
    cdef const ColumnBlender *k = <const ColumnBlender *>context
    cdef Vec low = v.pack(S16, quarter_across(w, 0, k), quarter_across(w, 1, k))
    cdef Vec both = v.pack(S8, low, v.pack(S16, quarter_across(w, 2, k), quarter_across(w, 3, k)))
    return v.bit_xor(v.shuffle_bytes(both, k.compaction), k.sign)


cdef void sum_columns(const ManyTaps *p, char *target, const char *source) noexcept nogil:
    cdef const Picking *picking = <const Picking *>p.picking
    cdef ColumnBlender k
    k.compaction, k.sign, k.pair_bytes = v.repeat_block(picking.compaction), v.splat(U8, p.sign), 4 * p.rows.channels
    if p.tap_pairs == 2 and not IS_SCALAR:
        k.tap_pairs = 2
        produce_row(picking, 4, target, source, Upcoming(0, NULL, NULL), many_across, &k)
    else:
        k.tap_pairs = p.tap_pairs
        produce_row(picking, 4, target, source, Upcoming(0, NULL, NULL), many_across, &k)


cdef void run_many_taps(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const ManyTaps *p = <const ManyTaps *>parameters
    cdef RowCursor at = cursor_at(&p.rows, window.start[0])
    for _ in range(window.stop[0] - window.start[0]):
        sum_rows(p, scratch, source_plane(&p.rows, operands[0], at), at.row)
        sum_columns(p, target_row(&p.rows, operands[1], at), scratch)
        advance(&p.rows, &at)


def many_taps(ManyTaps parameters):
    return bind(run_many_taps, &parameters, sizeof(parameters))
