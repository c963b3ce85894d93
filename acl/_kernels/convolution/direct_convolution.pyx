"""Float convolution with the vectors along the image's rows, for few channels or few filters.

The filters are the rows of a matrix product, and the pixels its columns. Each tap reads a line of a planar patch.
"""

from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.matrix cimport gemm_tile as tile
from acl._kernels.matrix cimport routines
from acl._kernels.matrix.gemm_tile cimport ROW_TABLE_SIZE, PackedMatrix, TileJob
from acl._kernels.matrix.outer_axes cimport OuterAxes, locate
from acl._kernels.matrix.output_stage cimport SumRows
from acl._kernels.matrix.patch cimport PatchSource, ImageStrides
from acl._kernels.matrix.product_output cimport ProductOutput, list_pixels
from acl._kernels.matrix.wide_sums cimport DEPTH_BLOCK_STEPS, add_to_totals, complete_sums
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport F32, VEC_BYTES, Vec

cdef enum:
    X, MATRIX, RESIDUAL, OUT


cdef struct Direct:
    routines.Routines lent  # By the `gemm` module.
    OuterAxes outer
    PatchSource plane  # One channel of x.
    Py_ssize_t channels, channel_stride
    PackedMatrix packed
    ProductOutput output  # Its pixels are the filters, and its channels the image's columns.
    Py_ssize_t filters, width
    Py_ssize_t top, row_stride, row_step, window_rows  # Output row y reads from `y * row_stride - top` on.
    Py_ssize_t column_stride
    # A patch has a line for each row, channel and phase. A phase starts at one of `starts` for output column 0, and
    # takes `overhang` more elements than there are outputs.
    Address starts
    Py_ssize_t phases, overhang, line_bytes
    Py_ssize_t window_columns
    Address column_taps  # For each column of the window: the phase that it reads, and from which element on.
    Py_ssize_t block_filters, block_rows, block_columns
    bint is_deep  # The depth is summed in blocks. See matrix/wide_sums.pxd.
    Py_ssize_t sums_at, totals_at, taps_at, patch_at  # In scratch, after the biases.


cdef void copy_patch(
    const Direct *p, char *target, const char *image, Py_ssize_t top, Py_ssize_t left, Py_ssize_t height,
    Py_ssize_t width
) noexcept nogil:
    cdef const Py_ssize_t *starts = <const Py_ssize_t *>p.starts
    cdef Py_ssize_t row, channel, phase
    for row in range((height - 1) * p.row_stride + p.window_rows):
        for channel in range(p.channels):
            for phase in range(p.phases):
                routines.copy_line(
                    &p.lent, &p.plane, target, image + channel * p.channel_stride,
                    top * p.row_stride - p.top + row * p.row_step, left * p.column_stride + starts[phase],
                    width + p.overhang, p.column_stride,
                )
                target += p.line_bytes


cdef void list_taps(const Direct *p, char **taps) noexcept nogil:
    """Where each weight's line lies, from the patch's first row for an output row."""
    cdef const Py_ssize_t *column_taps = <const Py_ssize_t *>p.column_taps
    cdef Py_ssize_t channel_stride = p.phases * p.line_bytes, row, column, first
    for row in range(p.window_rows):
        for column in range(p.window_columns):
            first = row * p.channels * channel_stride + column_taps[2 * column] * p.line_bytes
            list_pixels(taps, <char *>(first + 4 * column_taps[2 * column + 1]), channel_stride, p.channels)
            taps += p.channels


cdef void spread_biases(char *target, const float *biases, Py_ssize_t count, Py_ssize_t row_bytes) noexcept nogil:
    cdef Py_ssize_t row, at
    cdef Vec bias
    for row in range(count):
        bias = v.broadcast(F32, biases + row)
        for at in range(row_bytes // VEC_BYTES):
            v.store(target + row * row_bytes + at * VEC_BYTES, bias)


cdef inline void list_filters(
    char **table, char *image, const ImageStrides *strides, Py_ssize_t y, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    list_pixels(table, image + y * strides.row + first * strides.pixel, strides.pixel, count)


cdef void run_deep_row(const Direct *p, TileJob t, SumRows *rows, char *totals, Py_ssize_t left) noexcept nogil:
    cdef const Py_ssize_t *taps = <const Py_ssize_t *>t.row_offsets
    cdef Py_ssize_t depth = t.steps, step = 0
    cdef ProductOutput output = p.output
    memset(totals, 0, 2 * rows.count * rows.sums_stride)
    while step < depth:
        t.row_offsets, t.input_shift = taps + step, 4 * step
        t.steps = min(<Py_ssize_t>DEPTH_BLOCK_STEPS, depth - step)
        routines.multiply_tiles(&p.lent, tile.UNPACKED, &t, rows.count)
        add_to_totals(False, rows, totals)
        # The first block started from the biases, and the others start from these zeros.
        memset(rows.sums, 0, rows.count * rows.sums_stride)
        t.initial, step = rows.sums, step + t.steps
    complete_sums(False, &output.stage, rows, NULL, totals)
    routines.deliver(&p.lent, &output, rows, left)


cdef void run_row(
    const Direct *p, TileJob *t, SumRows *rows, char **sums, const char *patch, Py_ssize_t left, Py_ssize_t width
) noexcept nogil:
    """Whole vectors go straight to the result where they can."""
    cdef Py_ssize_t lanes = v.lanes(F32), done = width & -lanes if p.output.tiles_finish and not p.is_deep else 0
    if done:
        t.weights, t.columns, t.targets, t.target_shift, t.is_final = patch, done, rows.targets, 4 * left, True
        routines.multiply_tiles(&p.lent, tile.UNPACKED, t, rows.count)
    if done < width:
        rows.columns = width - done
        t.weights, t.columns = patch + 4 * done, rows.columns
        t.targets, t.target_shift, t.is_final = sums, 0, False
        if p.is_deep:
            run_deep_row(p, t[0], rows, rows.sums - p.sums_at + p.totals_at, left)
        else:
            routines.multiply_tiles(&p.lent, tile.UNPACKED, t, rows.count)
            routines.deliver(&p.lent, &p.output, rows, left + done)


cdef void run_block(
    const Direct *p, char **operands, Py_ssize_t top, Py_ssize_t left, Py_ssize_t height, Py_ssize_t width,
    char *scratch
) noexcept nogil:
    cdef Py_ssize_t row_bytes = 4 * p.block_columns, filter_bytes = p.packed.panel_stride, first = 0, row
    cdef Py_ssize_t patch_step = p.row_stride * p.channels * p.phases * p.line_bytes
    cdef char *filters[ROW_TABLE_SIZE]
    cdef char *sums[ROW_TABLE_SIZE]
    cdef char *targets[ROW_TABLE_SIZE]
    cdef char *residuals[ROW_TABLE_SIZE]
    cdef SumRows rows = SumRows(scratch + p.sums_at, row_bytes, 0, 0, 0, &targets[0], &residuals[0], 0)
    cdef TileJob t
    t.inputs, t.input_shift, t.steps = filters, 0, p.packed.runs * p.packed.run_length
    t.row_offsets, t.initial, t.initial_stride = scratch + p.taps_at, scratch, row_bytes
    t.panel_stride = t.ahead = t.fetched = 0
    t.low, t.high = p.output.stage.low, p.output.stage.high
    t.residuals = &residuals[0] if p.output.stage.has_residual else NULL
    copy_patch(p, scratch + p.patch_at, operands[X], top, left, height, width)
    list_pixels(sums, rows.sums, row_bytes, p.block_filters)
    while first < p.filters:
        rows.count = min(p.filters - first, p.block_filters)
        spread_biases(scratch, <const float *>(operands[MATRIX] + p.packed.biases) + first, rows.count, row_bytes)
        list_pixels(filters, operands[MATRIX] + p.packed.panels + first * filter_bytes, filter_bytes, rows.count)
        for row in range(height):
            list_filters(targets, operands[OUT], &p.output.strides, top + row, first, rows.count)
            list_filters(residuals, operands[RESIDUAL], &p.output.residual_strides, top + row, first, rows.count)
            run_row(p, &t, &rows, sums, scratch + p.patch_at + row * patch_step, left, width)
        first += rows.count


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The window is (images and groups, output rows, blocks of columns)."""
    cdef const Direct *p = <const Direct *>parameters
    cdef Py_ssize_t job, operand, top, block, left, height
    cdef Py_ssize_t[5] offsets
    cdef char *located[4]
    list_taps(p, <char **>(scratch + p.taps_at))
    for job in range(window.start[0], window.stop[0]):
        locate(&p.outer, job, offsets)
        for operand in range(4):
            located[operand] = operands[operand] + offsets[operand]
        top = window.start[1]
        while top < window.stop[1]:
            height = min(p.block_rows, window.stop[1] - top)
            for block in range(window.start[2], window.stop[2]):
                left = block * p.block_columns
                run_block(p, located, top, left, height, min(p.block_columns, p.width - left), scratch)
            top += height


def convolve(Direct parameters):
    return bind(run, &parameters, sizeof(parameters))
