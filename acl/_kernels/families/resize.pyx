"""Resizing with any number of taps: source rows are blended, and then the columns of the result.

Blending columns takes pixels that fill a vector. Narrower ones are made to, by transposing a strip of rows.

The working lane is F32, F64, or S16 for bytes. S16 weights are Q14, so that a signed byte, shifted left by 8, has 7
fraction bits after the rows and 6 after the columns. An output's weights follow its bias in the table.
"""

from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.image_rows cimport Cursor, ImageRows, advance, cursor_at, source_plane, target_row
from acl._kernels.plan cimport Address, Window, bind
from acl._kernels.rounding_store cimport store_rounded
from acl._kernels.simd cimport BLOCK_BYTES, F16, F32, F64, S8, S16, S32, U8, U16, VEC_BYTES, Lane, Vec


cdef extern from "squares.h" nogil:
    void load_rows(int side, Vec *square, const char *rows, Py_ssize_t pitch)
    void store_rows(int side, char *rows, Py_ssize_t pitch, const Vec *square)
    void load_columns(int side, Vec *square, const char *columns)
    void store_columns(int side, char *columns, const Vec *square)


cdef struct Taps:
    Address offsets  # In bytes for rows; for columns, in elements of a tile's blended row.
    Address weights
    Py_ssize_t count  # Per output.


cdef struct Separable:
    ImageRows rows
    Taps row_taps, column_taps
    Address row_counts  # How many of a row's taps have any weight.
    Address tiles  # The first source column, and the number of them, for each `tile_width` target columns.
    Py_ssize_t tile_width
    Py_ssize_t capacity  # The elements in a row of scratch.
    Lane stored, working
    bint transposes


cdef struct Blend:
    const Py_ssize_t *offsets
    const char *weights
    Py_ssize_t count


cdef inline int weight_bytes(Lane lane) noexcept nogil:
    """S16 weights are stored twice, since broadcasting four bytes is a plain load."""
    return 8 if lane == F64 else 4


cdef inline Vec weight(Lane lane, const char *weights, Py_ssize_t index) noexcept nogil:
    return v.broadcast(F64 if lane == F64 else F32, weights + index * weight_bytes(lane))


cdef inline Vec accumulated(Lane lane, Vec total, Vec values, Vec weights) noexcept nogil:
    return v.add(lane, total, v.mul_q15(values, weights) if lane == S16 else v.mul(lane, values, weights))


cdef inline void add_load(
    Lane stored, Lane lane, Vec *totals, const char *source, Py_ssize_t count, Vec factor
) noexcept nogil:
    """A load of bytes fills two S16 vectors, in the order that zipping gives."""
    cdef Vec values
    if lane == S16:
        values = v.bit_xor(v.load_first(source, count), v.splat(U8, 0x80 if stored == U8 else 0))
        totals[0] = accumulated(lane, totals[0], v.zip_low(U8, v.zero(), values), factor)
        totals[1] = accumulated(lane, totals[1], v.zip_high(U8, v.zero(), values), factor)
    else:
        totals[0] = accumulated(lane, totals[0], v.load_as(lane, stored, source, count), factor)


cdef inline void store_pair(Lane lane, char *target, const Vec *totals) noexcept nogil:
    if lane == S16:
        v.store_blocks(target, 2 * BLOCK_BYTES, totals[0])
        v.store_blocks(target + BLOCK_BYTES, 2 * BLOCK_BYTES, totals[1])
    else:
        store_columns(2, target, totals)


cdef inline void blend_vectors(
    Lane stored, Lane lane, int loads, Py_ssize_t count, char *target, const char *source, Blend taps, Py_ssize_t ahead
) noexcept nogil:
    """Blends one load of `count` elements from each row, or as many as fill four vectors."""
    cdef Py_ssize_t tap, step = count * v.size_of(stored)
    cdef Vec totals[4]
    cdef Vec factor
    cdef const char *row
    totals[0] = totals[1] = totals[2] = totals[3] = weight(lane, taps.weights, 0)
    for tap in range(taps.count):
        row, factor = source + taps.offsets[tap], weight(lane, taps.weights, tap + 1)
        v.prefetch(row + ahead)
        add_load(stored, lane, totals, row, count, factor)
        if loads > 1:
            add_load(stored, lane, totals + 4 // loads, row + step, count, factor)
        if loads > 2:
            add_load(stored, lane, totals + 2, row + 2 * step, count, factor)
            add_load(stored, lane, totals + 3, row + 3 * step, count, factor)
    store_pair(lane, target, totals)
    if loads > 1:
        store_pair(lane, target + 2 * VEC_BYTES, totals + 2)


cdef inline void blend_run(
    Lane stored, Lane lane, char *target, const char *source, Py_ssize_t count, Blend taps
) noexcept nogil:
    cdef int size = v.size_of(lane), stored_size = v.size_of(stored), loads = 2 if lane == S16 else 4
    cdef Py_ssize_t each = VEC_BYTES if lane == S16 else v.lanes(lane), step = each * loads, at = 0
    cdef Py_ssize_t ahead = count * stored_size  # The next tile's part of the row.
    if lane != F64 and count >= step:
        while at < count:
            at = min(at, count - step)
            blend_vectors(stored, lane, loads, each, target + at * size, source + at * stored_size, taps, ahead)
            at += step
    while at < count:
        blend_vectors(stored, lane, 1, min(each, count - at), target + at * size, source + at * stored_size, taps, 0)
        at += each


cdef inline void narrow_vector(
    Lane stored, Lane lane, char *target, const char *source, Py_ssize_t count
) noexcept nogil:
    cdef Vec values = v.load(source)
    if lane == S16:
        values = v.narrow(S8, v.shift_right(S16, values, 6), v.shift_right(S16, v.load(source + VEC_BYTES), 6))
        v.store_first(target, v.bit_xor(values, v.splat(U8, 0x80)) if stored == U8 else values, count)
    else:
        store_rounded(stored, lane, target, values, count)


cdef inline void narrow_run(Lane stored, Lane lane, char *target, const char *source, Py_ssize_t count) noexcept nogil:
    cdef int size = v.size_of(lane), stored_size = v.size_of(stored)
    cdef Py_ssize_t step = VEC_BYTES if lane == S16 else v.lanes(lane), at = 0
    if count < step:
        narrow_vector(stored, lane, target, source, count & (step - 1))  # The mask shows the compiler its range.
        return
    while at < count:
        at = min(at, count - step)
        v.prefetch(target + (count + at) * stored_size)
        narrow_vector(stored, lane, target + at * stored_size, source + at * size, step)
        at += step


# Pixels of an operand's row, and their dense counterpart in scratch.
cdef struct Transfer:
    char *operand
    char *scratch
    Py_ssize_t pixels, channels, pixel_stride
    const Blend *taps  # To read source rows; NULL to write the target's.


cdef inline void transfer_as(Lane stored, Lane lane, Transfer t) noexcept nogil:
    cdef Py_ssize_t pixel, step
    cdef Blend taps
    if t.pixel_stride == t.channels * v.size_of(stored):
        t.pixels, t.channels = 1, t.pixels * t.channels
    step = t.channels * v.size_of(lane)
    if t.taps:
        taps = t.taps[0]
        for pixel in range(t.pixels):
            blend_run(stored, lane, t.scratch + pixel * step, t.operand + pixel * t.pixel_stride, t.channels, taps)
    else:
        for pixel in range(t.pixels):
            narrow_run(stored, lane, t.operand + pixel * t.pixel_stride, t.scratch + pixel * step, t.channels)


cdef inline void transfer_integers(Lane stored, Lane lane, Transfer t) noexcept nogil:
    if stored == U8:
        transfer_as(U8, lane, t)
    elif stored == S8 or lane == S16:
        transfer_as(S8, lane, t)
    elif stored == U16:
        transfer_as(U16, lane, t)
    elif stored == S16 or lane == F32:
        transfer_as(S16, lane, t)
    else:
        transfer_as(S32, lane, t)


cdef void transfer(const Separable *p, Transfer t) noexcept nogil:
    if p.stored == F32:
        transfer_as(F32, F32, t)
    elif p.stored == F16:
        transfer_as(F16, F32, t)
    elif p.working == S16:
        transfer_integers(p.stored, S16, t)
    elif p.working == F32:
        transfer_integers(p.stored, F32, t)
    else:
        transfer_integers(p.stored, F64, t)


cdef struct Columns:
    char *target
    const char *source
    Py_ssize_t pixels, pixel_bytes, target_stride
    Py_ssize_t unit  # The bytes that an offset counts.
    Blend taps


cdef inline void blend_pixels(Lane lane, Py_ssize_t taps, Columns c) noexcept nogil:
    """A pixel narrower than a vector spills over the following ones, so then the target must be scratch."""
    cdef Py_ssize_t last = max(c.pixel_bytes - VEC_BYTES, 0), at, tap
    cdef const Py_ssize_t *offsets = c.taps.offsets
    cdef const char *weights = c.taps.weights
    cdef const char *first
    cdef const char *second
    cdef Vec bias, first_weight, second_weight, total
    for _ in range(c.pixels):
        first, second = c.source + offsets[0] * c.unit, c.source + offsets[1] * c.unit
        bias, first_weight, second_weight = weight(lane, weights, 0), weight(lane, weights, 1), weight(lane, weights, 2)
        at = 0
        while True:
            total = accumulated(lane, bias, v.load(first + at), first_weight)
            total = accumulated(lane, total, v.load(second + at), second_weight)
            for tap in range(2, taps):
                total = accumulated(lane, total, v.load(c.source + offsets[tap] * c.unit + at),
                                    weight(lane, weights, tap + 1))
            v.store(c.target + at, total)
            if at == last:
                break
            at = min(at + VEC_BYTES, last)
        c.target += c.target_stride
        offsets += taps
        weights += (taps + 1) * weight_bytes(lane)


cdef inline void blend_columns_as(Lane lane, Columns c) noexcept nogil:
    if c.taps.count == 2:
        blend_pixels(lane, 2, c)
    else:
        blend_pixels(lane, c.taps.count, c)


cdef void blend_columns(Lane lane, Columns c) noexcept nogil:
    if lane == S16:
        blend_columns_as(S16, c)
    elif lane == F32:
        blend_columns_as(F32, c)
    else:
        blend_pixels(F64, c.taps.count, c)


cdef inline void transpose_as(
    Lane lane, char *rows, Py_ssize_t pitch, char *columns, Py_ssize_t count, bint to_columns
) noexcept nogil:
    cdef int side = BLOCK_BYTES // v.size_of(lane)
    cdef Vec square[8]
    for _ in range((count + side - 1) // side):
        if to_columns:
            load_rows(side, square, rows, pitch)
            v.transpose_blocks(lane, square)
            store_columns(side, columns, square)
        else:
            load_columns(side, square, columns)
            v.transpose_blocks(lane, square)
            store_rows(side, rows, pitch, square)
        rows, columns = rows + BLOCK_BYTES, columns + side * VEC_BYTES


cdef void transpose(
    Lane lane, char *rows, Py_ssize_t pitch, char *columns, Py_ssize_t count, bint to_columns
) noexcept nogil:
    """Between a strip of lanes(lane) rows and `count` vectors, each of which is a column of it."""
    if lane == S16:
        transpose_as(S16, rows, pitch, columns, count, to_columns)
    elif lane == F32:
        transpose_as(F32, rows, pitch, columns, count, to_columns)
    else:
        transpose_as(F64, rows, pitch, columns, count, to_columns)


cdef inline Blend taps_of(const Taps *taps, Lane lane, Py_ssize_t index) noexcept nogil:
    return Blend(<const Py_ssize_t *>taps.offsets + index * taps.count,
                 <const char *>taps.weights + index * (taps.count + 1) * weight_bytes(lane), taps.count)


cdef void resize_tile(
    const Separable *p, char **operands, Cursor start, Py_ssize_t height, Py_ssize_t tile, char *scratch
) noexcept nogil:
    """Scratch has three buffers. The first begins with a pixel of zeros, for the taps that have no weight."""
    cdef const Py_ssize_t *span = <const Py_ssize_t *>p.tiles + 2 * tile
    cdef Py_ssize_t size = v.size_of(p.working), unit = VEC_BYTES if p.transposes else size, row
    cdef Py_ssize_t channels = p.rows.channels, pixel_bytes = channels * unit, pitch = p.capacity * size
    cdef Py_ssize_t column = tile * p.tile_width, width = min(p.tile_width, p.rows.width - column)
    cdef Py_ssize_t source_stride = p.rows.source.pixel, target_stride = p.rows.target.pixel
    cdef char *results = scratch + p.capacity * unit
    cdef char *strip = results + p.capacity * unit if p.transposes else scratch + pixel_bytes
    cdef char *target = operands[1] + column * target_stride
    cdef Cursor at = start
    cdef Blend taps
    for row in range(height):
        taps = taps_of(&p.row_taps, p.working, at.row)
        taps.count = (<const Py_ssize_t *>p.row_counts)[at.row]
        transfer(p, Transfer(<char *>source_plane(&p.rows, operands[0], at) + span[0] * source_stride,
                             strip + row * pitch, span[1], channels, source_stride, &taps))
        advance(&p.rows, &at)
    cdef Columns columns = Columns(results, scratch, width, pixel_bytes, pixel_bytes, unit,
                                   taps_of(&p.column_taps, p.working, column))
    if p.transposes:
        transpose(p.working, strip, pitch, scratch + pixel_bytes, span[1] * channels, True)
        blend_columns(p.working, columns)
        transpose(p.working, strip, pitch, results, width * channels, False)
        results = strip
    elif p.stored == F32 and pixel_bytes >= VEC_BYTES:
        columns.target, columns.target_stride = target_row(&p.rows, target, start), target_stride
        blend_columns(p.working, columns)
        return
    else:
        blend_columns(p.working, columns)
    for row in range(height):
        transfer(p, Transfer(target_row(&p.rows, target, start), results + row * pitch, width, channels, target_stride,
                             NULL))
        advance(&p.rows, &start)


cdef void run_separable(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Separable *p = <const Separable *>parameters
    cdef Py_ssize_t strip_height = v.lanes(p.working) if p.transposes else 1, row = window.start[0], tile
    memset(scratch, 0, p.rows.channels * strip_height * v.size_of(p.working))
    while row < window.stop[0]:
        for tile in range((p.rows.width + p.tile_width - 1) // p.tile_width):
            resize_tile(p, operands, cursor_at(&p.rows, row), min(strip_height, window.stop[0] - row), tile, scratch)
        row += strip_height


def separable(Separable parameters):
    return bind(run_separable, &parameters, sizeof(parameters))
