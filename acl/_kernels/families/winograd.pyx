"""3x3 convolution in tiles of 2x2 or 4x4 outputs, with a matrix product for each of a tile's 16 or 36 positions.

Codes are transformed in 16 bits and summed in 32, exactly. See acl.operators.convolution.winograd.
"""

from libc.stdint cimport int32_t
from libc.string cimport memset

from acl._kernels cimport gemm_tile as tile
from acl._kernels cimport simd as v
from acl._kernels.gemm_tile cimport LISTED_ROWS, Packed, Routines, Tiles, even_share
from acl._kernels.integer_sums cimport start_integer_sums
from acl._kernels.outer_axes cimport OuterAxes, locate
from acl._kernels.output_stage cimport Rows
from acl._kernels.patch cimport Source
from acl._kernels.plan cimport Address, Window, bind
from acl._kernels.product_output cimport Output, list_pixels
from acl._kernels.simd cimport F32, S16, S32, VEC_BYTES, Lane, Vec
from acl._kernels.winograd_transforms cimport transform_inputs, transform_sums, without_gain


cdef extern from "winograd_tile.h" nogil:
    enum:
        TILES_TOGETHER, TILE_BYTES

    ctypedef struct LateTiles:
        const char *inputs
        Py_ssize_t vector_stride, vectors
        const char *weights
        Py_ssize_t row_stride
        const char *ahead
        char *sums
        Py_ssize_t sums_line, sums_tile
        bint is_first

    void multiply_late(const LateTiles *t)


cdef enum:
    X, MATRIX, RESIDUAL, OUT, CHANNEL
    LATE_TAP_BYTES = 2048  # Nine times this stay in the first cache.


cdef struct Winograd:
    Address routines
    OuterAxes groups
    Source x
    Packed packed  # A run is a position, or a row of the filter if `is_late`.
    bint is_late  # The weights are transformed as they are read.
    Output output
    int size
    Py_ssize_t height, width, top, left  # Of the result, and the padding.
    Py_ssize_t tiles_down, tiles_across, tile_count, tile_unit
    Py_ssize_t[4] image_strides  # Per operand.
    Py_ssize_t columns, column_unit, pass_columns
    Py_ssize_t block_tiles, strip_tiles, slab_tiles  # The most that are multiplied, copied and finished together.
    bint may_read_in_place
    # In scratch, after a pass's zeros: its biases; a line of inputs and one of sums for each tile and position; and
    # a strip of padded input or a slab of results.
    Py_ssize_t biases_at, inputs_at, sums_at, strip_at
    Py_ssize_t input_line, input_tile, sums_line, sums_tile
    Py_ssize_t input_spread  # Vectors of a line of inputs lie so many vectors apart.


cdef struct Stretch:
    # Tiles side by side, from the output pixel (y, x) on.
    Py_ssize_t image, y, x, count


cdef inline Stretch stretch_at(const Winograd *p, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t row = first // p.tiles_across, across = first % p.tiles_across
    return Stretch(
        row // p.tiles_down, row % p.tiles_down * p.size, across * p.size, min(stop - first, p.tiles_across - across)
    )


cdef inline void transform_tiles_as(
    Lane lane, int size, const Winograd *p, char *target, const char *source, Py_ssize_t row_stride,
    Py_ssize_t pixel_stride, Py_ssize_t count
) noexcept nogil:
    """The last vector of channels steps back, or overhangs a pixel that is shorter than a vector."""
    cdef Py_ssize_t side = size + 2, line = p.input_line, end = p.x.channels * v.size_of(lane), at, index, _
    cdef char *lines
    cdef Vec[36] halfway
    for _ in range(count):
        at = 0
        while at < end:
            at = max(min(at, end - VEC_BYTES), 0)
            for index in range(side):
                transform_inputs(
                    lane, size, <char *>&halfway[index], side * VEC_BYTES, source + index * pixel_stride + at, row_stride
                )
            lines = target + at * p.input_spread
            for index in range(side):
                transform_inputs(lane, size, lines + index * side * line, line, <char *>&halfway[index * side], VEC_BYTES)
            at += VEC_BYTES
        target += p.input_tile
        source += size * pixel_stride


cdef void transform_tiles(
    const Winograd *p, char *target, const char *source, Py_ssize_t row_stride, Py_ssize_t pixel_stride, Py_ssize_t count
) noexcept nogil:
    if p.x.size == 4 and p.size == 4:
        transform_tiles_as(F32, 4, p, target, source, row_stride, pixel_stride, count)
    elif p.x.size == 4:
        transform_tiles_as(F32, 2, p, target, source, row_stride, pixel_stride, count)
    elif p.size == 4:
        transform_tiles_as(S16, 4, p, target, source, row_stride, pixel_stride, count)
    else:
        transform_tiles_as(S16, 2, p, target, source, row_stride, pixel_stride, count)


cdef void read_block(const Winograd *p, char **operands, Py_ssize_t first, Py_ssize_t stop, char *scratch) noexcept nogil:
    cdef const Routines *routines = <const Routines *>p.routines
    cdef char *target = scratch + p.inputs_at
    cdef char *strip = scratch + p.strip_at
    cdef const char *image
    cdef Py_ssize_t pixel_bytes = p.x.channels * p.x.size, y, x, row, width
    cdef bint has_rows
    cdef Stretch s
    while first < stop:
        s = stretch_at(p, first, stop)
        image, y, x = operands[X] + s.image * p.image_strides[X], s.y - p.top, s.x - p.left
        has_rows = p.may_read_in_place and 0 <= y <= p.x.height - p.size - 2
        if has_rows and 0 <= x <= p.x.width - p.size - 2:
            s.count = min(s.count, (p.x.width - x - 2) // p.size)
            image += y * p.x.strides.row + x * p.x.strides.pixel
            transform_tiles(p, target, image, p.x.strides.row, p.x.strides.pixel, s.count)
        else:
            s.count = 1 if has_rows else min(s.count, p.strip_tiles)
            width = s.count * p.size + 2
            for row in range(p.size + 2):
                routines.copy_line(&p.x, strip + row * width * pixel_bytes, image, y + row, x, width, 1)
            transform_tiles(p, target, strip, width * pixel_bytes, pixel_bytes, s.count)
        first += s.count
        target += s.count * p.input_tile


cdef inline void restore_tiles_as(
    Lane lane, int size, const Winograd *p, char *slab, const char *sums, const char *biases, Py_ssize_t columns,
    Py_ssize_t count
) noexcept nogil:
    """The slab has `size` rows of `count * size` pixels."""
    cdef Py_ssize_t side = size + 2, line = p.sums_line, at, index, _
    cdef Vec[24] halfway
    cdef Vec[4] results
    cdef Vec bias
    cdef char *target
    for _ in range(count):
        at = 0
        while at < 4 * columns:
            for index in range(side):
                transform_sums(lane, size, &halfway[index * size], sums + index * line + at, side * line)
            bias, target = v.load(biases + at), slab + at
            for index in range(size):
                transform_sums(lane, size, results, <char *>&halfway[index], size * VEC_BYTES)
                v.store(target, v.add(lane, without_gain(lane, size, results[0]), bias))
                v.store(target + line, v.add(lane, without_gain(lane, size, results[1]), bias))
                if size == 4:
                    v.store(target + 2 * line, v.add(lane, without_gain(lane, size, results[2]), bias))
                    v.store(target + 3 * line, v.add(lane, without_gain(lane, size, results[3]), bias))
                target += count * size * line
            at += VEC_BYTES
        slab += size * line
        sums += p.sums_tile


cdef void restore_tiles(
    const Winograd *p, char *slab, const char *sums, const char *biases, Py_ssize_t columns, Py_ssize_t count
) noexcept nogil:
    if p.x.size == 4 and p.size == 4:
        restore_tiles_as(F32, 4, p, slab, sums, biases, columns, count)
    elif p.x.size == 4:
        restore_tiles_as(F32, 2, p, slab, sums, biases, columns, count)
    elif p.size == 4:
        restore_tiles_as(S32, 4, p, slab, sums, biases, columns, count)
    else:
        restore_tiles_as(S32, 2, p, slab, sums, biases, columns, count)


cdef void write_block(
    const Winograd *p, char **operands, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t channel, Py_ssize_t column,
    Py_ssize_t columns, char *scratch
) noexcept nogil:
    cdef const Output *output = &p.output
    cdef const char *biases = operands[MATRIX] + p.packed.biases + 4 * column
    cdef const char *sums = scratch + p.sums_at
    cdef char *targets[LISTED_ROWS]
    cdef char *residuals[LISTED_ROWS]
    cdef char *corner
    cdef Rows rows = Rows(NULL, p.sums_line, 0, columns, channel + column, &targets[0], &residuals[0], 0)
    cdef Py_ssize_t y
    cdef Stretch s
    if p.x.size == 2:
        start_integer_sums(
            <int32_t *>(scratch + p.biases_at), <const int32_t *>biases,
            <const int32_t *>(operands[MATRIX] + p.packed.sums) + column, p.x.padding, columns,
        )
        biases = scratch + p.biases_at
    while first < stop:
        s = stretch_at(p, first, min(stop, first + p.slab_tiles))
        restore_tiles(p, scratch + p.strip_at, sums, biases, columns, s.count)
        rows.sums, rows.count = scratch + p.strip_at, min(s.count * p.size, p.width - s.x)
        for y in range(s.y, min(s.y + p.size, p.height)):
            corner = operands[OUT] + s.image * p.image_strides[OUT] + y * output.strides.row
            list_pixels(targets, corner + s.x * output.strides.pixel, output.strides.pixel, rows.count)
            if output.stage.has_residual:
                corner = operands[RESIDUAL] + s.image * p.image_strides[RESIDUAL] + y * output.residual_strides.row
                corner += s.x * output.residual_strides.pixel
                list_pixels(residuals, corner, output.residual_strides.pixel, rows.count)
            (<const Routines *>p.routines).deliver(output, &rows, column)
            rows.sums += s.count * p.size * p.sums_line
        first += s.count
        sums += s.count * p.sums_tile


cdef void multiply_block(
    const Winograd *p, Tiles *t, const char *matrix, Py_ssize_t count, Py_ssize_t column, Py_ssize_t next_column
) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F32), position
    cdef const char *panels = matrix + p.packed.panels
    for position in range(p.packed.runs):
        t.input_shift, t.target_shift = position * p.input_line, position * p.sums_line
        t.weights = panels + position * p.packed.run_stride + column // lanes * t.panel_stride
        t.ahead, t.fetched = p.packed.run_stride, 0
        if position + 1 == p.packed.runs:
            t.ahead = panels + next_column // lanes * t.panel_stride - t.weights
        (<const Routines *>p.routines).multiply(tile.FLOATS if p.x.size == 4 else tile.WORD_PAIRS, t, count)


cdef void multiply_block_late(
    const Winograd *p, const char *matrix, Py_ssize_t count, Py_ssize_t column, Py_ssize_t columns, char *scratch
) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F32), vectors = p.x.channels // lanes, vector_bytes = 3 * lanes * VEC_BYTES
    cdef Py_ssize_t panel, vector, first
    cdef const char *weights = matrix + p.packed.panels + column // lanes * p.packed.panel_stride
    cdef LateTiles t
    t.vector_stride, t.row_stride = p.input_spread * VEC_BYTES, p.packed.run_stride
    t.sums_line, t.sums_tile = p.sums_line, p.sums_tile
    for vector in range(vectors if count % TILES_TOGETHER else 0):
        # Whatever the spare tiles held might be subnormal, which is slow.
        memset(
            scratch + p.inputs_at + vector * t.vector_stride + count * TILE_BYTES, 0,
            (TILES_TOGETHER - count % TILES_TOGETHER) * TILE_BYTES,
        )
    for panel in range((columns + lanes - 1) // lanes):
        vector = 0
        while vector < vectors:
            t.vectors, t.is_first = min(vectors - vector, LATE_TAP_BYTES // VEC_BYTES // lanes), vector == 0
            t.weights, first = weights + vector * vector_bytes, 0
            t.ahead = t.weights + t.vectors * vector_bytes
            if vector + t.vectors == vectors:
                t.ahead = weights + p.packed.panel_stride
            while first < count:
                t.inputs = scratch + p.inputs_at + vector * t.vector_stride + first * TILE_BYTES
                t.sums = scratch + p.sums_at + first * p.sums_tile + panel * VEC_BYTES
                multiply_late(&t)
                first += TILES_TOGETHER
            vector += t.vectors
        weights += p.packed.panel_stride


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The window is (groups, units of tiles, units of columns)."""
    cdef const Winograd *p = <const Winograd *>parameters
    cdef Py_ssize_t lowest = window.start[1] * p.tile_unit, highest = min(window.stop[1] * p.tile_unit, p.tile_count)
    cdef Py_ssize_t block = even_share(highest - lowest, p.block_tiles, p.tile_unit)
    cdef Py_ssize_t start = window.start[2] * p.column_unit, end = min(window.stop[2] * p.column_unit, p.columns)
    cdef Py_ssize_t group, operand, first, stop, column, following
    cdef Py_ssize_t[5] offsets
    cdef char *located[4]
    cdef char *inputs[LISTED_ROWS]
    cdef char *sums[LISTED_ROWS]
    cdef Tiles t
    memset(&t, 0, sizeof(t))
    memset(scratch, 0, p.biases_at)
    list_pixels(inputs, scratch + p.inputs_at, p.input_tile, block)
    list_pixels(sums, scratch + p.sums_at, p.sums_tile, block)
    t.inputs, t.targets, t.initial, t.panel_stride = inputs, sums, scratch, p.packed.panel_stride
    t.runs, t.steps = 1, (p.x.channels * p.x.size + 3) // 4
    for group in range(window.start[0], window.stop[0]):
        locate(&p.groups, group, offsets)
        for operand in range(4):
            located[operand] = operands[operand] + offsets[operand]
        first = lowest
        while first < highest:
            stop, column = min(first + block, highest), start
            read_block(p, located, first, stop, scratch)
            while column < end:
                t.columns = min(end - column, p.pass_columns)
                following = column + t.columns if column + t.columns < end else start
                if p.is_late:
                    multiply_block_late(p, located[MATRIX], stop - first, column, t.columns, scratch)
                else:
                    multiply_block(p, &t, located[MATRIX], stop - first, column, following)
                write_block(p, located, first, stop, offsets[CHANNEL], column, t.columns, scratch)
                column += t.columns
            first = stop


def convolve(Winograd parameters):
    return bind(run, &parameters, sizeof(parameters))
