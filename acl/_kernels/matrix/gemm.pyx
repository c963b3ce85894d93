"""Matrix products and convolutions over packed weights. A matrix is an image of one row, under a 1x1 window.

Each output pixel is a row of the product. The tiles find its inputs from a pointer and the stride between the window's
rows, either in the image itself or in a padded patch that serves a whole block of pixels.
"""

from libc.stdint cimport int32_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.matrix cimport gemm_tile as tile
from acl._kernels.matrix cimport patch, product_output
from acl._kernels.matrix.gemm_tile cimport (
    LISTED_ROWS, MOST_ROWS, Codes, Form, Packed, Routines, Tiles, even_share
)
from acl._kernels.matrix.integer_sums cimport (
    multiplied, remove_weight_offsets, rescale, start_integer_sums, sum_codes
)
from acl._kernels.matrix.outer_axes cimport OuterAxes, locate
from acl._kernels.matrix.output_stage cimport OutputStage, Rows, finish
from acl._kernels.matrix.patch cimport Source, Strides
from acl._kernels.matrix.product_output cimport Output, list_pixels
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport F32, S8, U8

cdef enum:
    X, MATRIX, RESIDUAL, OUT, X_QUANTIZATION
    CHANNEL = 4  # In the outer axes' table, after the first four operands.


cdef struct Axis:
    Py_ssize_t outputs, size, stride, dilation, before
    Py_ssize_t block  # The most outputs in a block.
    bint is_unfolded  # The patch holds each output's taps in turn, instead of a stretch of the image.


cdef struct Product:
    OuterAxes outer
    Axis vertical, horizontal
    Source x
    Packed packed
    Output output
    int form  # For floats. For codes, packing has chosen it.
    Address loose_rows
    Py_ssize_t columns
    Py_ssize_t pixel_unit, column_unit  # What one index of the window stands for.
    # A block's rows pass the weights of `pass_columns`, which stay in the cache, `chunk` of the depth at a time, or all
    # of it if that is 0. Their sums are finished by the `slab_rows`.
    Py_ssize_t pass_columns, chunk, slab_rows
    Py_ssize_t multipliers_at, sums_at, sums_stride, patch_at  # In scratch, after the initial sums.
    bint may_read_in_place
    bint is_rescaled  # The sums are multiplied by the stage's multipliers, to give floats.
    bint is_direct  # The tiles can do all of the output stage.
    Codes codes
    Address weight_offsets  # int32 per channel, or 0 if all are zero.


cdef struct Block:
    # Pixels that share a patch, and all that their products need.
    const Product *p
    Source x
    Form form
    const char *matrix
    Py_ssize_t channel  # That of the matrix's first column.
    float x_scale
    char *scratch
    Py_ssize_t count, run_stride
    char *inputs[LISTED_ROWS]
    char *targets[LISTED_ROWS]
    char *residuals[LISTED_ROWS]
    char *sums[LISTED_ROWS]
    int32_t[MOST_ROWS] input_sums


cdef void copy(const Source *s, char *target, const char *source, Py_ssize_t count, Py_ssize_t stride) noexcept nogil:
    patch.copy_pixels(s, target, source, count, stride)


cdef char *copy_line(
    const Source *s, char *target, const char *image, Py_ssize_t y, Py_ssize_t x, Py_ssize_t count, Py_ssize_t step
) noexcept nogil:
    return patch.copy_line(s, copy, target, image, y, x, count, step)


cdef void finish_rows(const OutputStage *stage, const Rows *rows) noexcept nogil:
    finish(stage, rows)


cdef void deliver(const Output *output, Rows *rows, Py_ssize_t column) noexcept nogil:
    product_output.deliver(output, finish_rows, rows, column)


cdef inline bint has_codes(const Block *b) noexcept nogil:
    return b.x.size != 4


cdef void choose_form(Block *b, const float *quantization) noexcept nogil:
    """Codes become the signed or unsigned kind that the packed form multiplies."""
    b.x, b.form, b.x_scale = b.p.x, <Form>b.p.form, 1 if quantization == NULL else quantization[0]
    if has_codes(b):
        b.form = tile.form_of(b.matrix)
        b.x.size = 1 if b.form == tile.QUADS else 2
        b.x.flip = 128 * (<v.Lane>b.x.lane != (tile.QUAD_INPUT_LANE if b.form == tile.QUADS else S8))
        b.x.padding = b.x.padding if quantization == NULL else <int>quantization[1]
        b.x.padding += -b.x.flip if b.x.lane == U8 else b.x.flip


cdef inline Py_ssize_t reach(const Axis *axis, Py_ssize_t outputs) noexcept nogil:
    return (outputs - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1


cdef char *copy_patch_row(
    Block *b, char *target, const char *image, Py_ssize_t y, Py_ssize_t x, Py_ssize_t width
) noexcept nogil:
    cdef const Axis *across = &b.p.horizontal
    cdef Py_ssize_t pixel
    if not across.is_unfolded:
        return copy_line(&b.x, target, image, y, x, reach(across, width), 1)
    if across.size == 1:
        return copy_line(&b.x, target, image, y, x, width, across.stride)
    for pixel in range(width):
        target = copy_line(&b.x, target, image, y, x + pixel * across.stride, across.size, across.dilation)
    return target


cdef void find_inputs(
    Block *b, const char *image, Py_ssize_t top, Py_ssize_t left, Py_ssize_t height, Py_ssize_t width
) noexcept nogil:
    cdef const Axis *down = &b.p.vertical
    cdef const Axis *across = &b.p.horizontal
    cdef Py_ssize_t y = top * down.stride - down.before, x = left * across.stride - across.before, row, line
    cdef Py_ssize_t row_stride = b.x.strides.row, row_step = down.stride
    cdef Py_ssize_t pixel_stride = b.x.strides.pixel * across.stride
    cdef char *first = b.scratch + b.p.patch_at
    cdef char *end = first
    b.run_stride = down.dilation
    if (
        b.p.may_read_in_place and b.x.size != 2 and not b.x.flip
        and 0 <= y <= b.x.height - reach(down, height) and 0 <= x <= b.x.width - reach(across, width)
    ):
        first = <char *>image + y * row_stride + x * b.x.strides.pixel
    else:
        for row in range(height * down.size if down.is_unfolded else reach(down, height)):
            line = row // down.size * down.stride + row % down.size * down.dilation if down.is_unfolded else row
            end = copy_patch_row(b, end, image, y + line, x, width)
            if row == 0:
                row_stride = end - first
        pixel_stride = b.x.channels * b.x.size * (across.size if across.is_unfolded else across.stride)
        if down.is_unfolded:
            row_step, b.run_stride = down.size, 1
    b.run_stride *= row_stride
    for row in range(height):
        list_pixels(b.inputs + row * width, first + row * row_step * row_stride, pixel_stride, width)


cdef void sum_inputs(Block *b) noexcept nogil:
    """`sum(x - x_offset)` for each row, which the weights' offsets multiply."""
    cdef const Packed *packed = &b.p.packed
    cdef int flip = 128 * (b.x.size == 1 and tile.QUAD_INPUT_LANE == S8)
    cdef Py_ssize_t row, offsets = (b.x.padding + flip) * packed.run_length * packed.runs
    for row in range(b.count):
        b.input_sums[row] = (
            sum_codes(b.x.size, flip, b.inputs[row], packed.run_length, packed.runs, b.run_stride) - offsets
        )


cdef inline bint tiles_rescale(const Block *b) noexcept nogil:
    return b.p.is_rescaled and has_codes(b) and not b.p.weight_offsets


cdef void finish_sums(Block *b, Rows *rows, Py_ssize_t first, Py_ssize_t column) noexcept nogil:
    cdef const Product *p = b.p
    cdef const float *biases = <const float *>(b.matrix + p.packed.biases) + column if has_codes(b) else NULL
    rows.channel, rows.targets, rows.residuals = b.channel + column, b.targets + first, b.residuals + first
    if p.weight_offsets:
        remove_weight_offsets(rows, <const int32_t *>p.weight_offsets + rows.channel, b.input_sums + first)
    if p.is_rescaled and not tiles_rescale(b):
        rescale(rows, has_codes(b), b.x_scale, <const float *>p.output.stage.multipliers + rows.channel, biases)
    deliver(&p.output, rows, column)


cdef void run_last_chunk(Block *b, Tiles *t, Py_ssize_t column) noexcept nogil:
    cdef const Product *p = b.p
    cdef Py_ssize_t first = 0
    cdef Rows rows
    cdef const float *multipliers = <const float *>p.output.stage.multipliers + b.channel + column
    cdef int size = v.size_of(<v.Lane>p.output.stage.lane)
    if tiles_rescale(b):
        t.multipliers = multiplied(<float *>(b.scratch + p.multipliers_at), multipliers, b.x_scale, t.columns)
        t.biases = <const float *>(b.matrix + p.packed.biases) + column
    t.is_final = p.is_direct and (tile.STORES_PARTS or t.columns % v.lanes(F32) == 0)
    t.is_final &= size == 4 or not v.IS_SCALAR
    if t.is_final:
        if size == 1:
            t.multipliers, t.codes = multipliers, &p.codes
        t.targets, t.target_shift = b.targets, size * column
        tile.multiply_tiles(b.form, t, b.count)
        return
    rows.sums, rows.sums_stride, rows.columns = b.sums[0], p.sums_stride, t.columns
    while first < b.count:
        rows.count = b.count - first if b.count - first < p.slab_rows + tile.TILE_ROWS else p.slab_rows
        tile.multiply_tiles(b.form, t, rows.count)
        finish_sums(b, &rows, first, column)
        first += rows.count
        t.inputs += rows.count
        t.initial += rows.count * t.initial_stride


cdef const char *initial_sums(Block *b, Py_ssize_t column, Py_ssize_t columns) noexcept nogil:
    cdef const Packed *packed = &b.p.packed
    cdef const int32_t *biases = <const int32_t *>(b.matrix + packed.biases) + column
    cdef const int32_t *weight_sums = <const int32_t *>(b.matrix + packed.sums) + column
    if not has_codes(b):
        return <const char *>biases if packed.biases else <const char *>b.scratch
    if b.p.is_rescaled:
        biases = NULL
    start_integer_sums(<int32_t *>b.scratch, biases, weight_sums, b.x.padding, columns)
    return b.scratch


cdef void run_pass(Block *b, Py_ssize_t column, Py_ssize_t columns, bint has_next) noexcept nogil:
    cdef const Product *p = b.p
    cdef Py_ssize_t lanes = v.lanes(F32), steps = (p.packed.run_length * b.x.size + 3) >> 2, run = 0, step = 0
    cdef Py_ssize_t step_bytes = (<const Py_ssize_t *>p.loose_rows)[1] if p.loose_rows else tile.step_bytes(b.form)
    cdef Py_ssize_t panel = column if b.form == tile.TURNED_LINES else column // lanes
    cdef const char *weights = b.matrix + p.packed.panels + panel * p.packed.panel_stride
    cdef Tiles t
    t.inputs, t.input_shift, t.run_stride, t.runs, t.steps = b.inputs, 0, b.run_stride, p.packed.runs, steps
    t.weights, t.columns, t.loose_rows = weights, columns, <const void *>p.loose_rows
    t.panel_stride, t.weight_run_stride = p.packed.panel_stride, p.packed.run_stride
    t.initial, t.initial_stride = initial_sums(b, column, columns), 0
    t.targets, t.target_shift, t.is_final, t.multipliers, t.codes = b.sums, 0, False, NULL, NULL
    t.low, t.high = p.output.stage.low, p.output.stage.high
    t.residuals = &b.residuals[0] if p.output.stage.has_residual else NULL
    while p.chunk:
        t.input_shift, t.runs, t.steps = run * b.run_stride + 4 * step, 1, even_share(steps - step, p.chunk, 4)
        t.weights, t.steps = weights + run * t.weight_run_stride + step * step_bytes, min(t.steps, steps - step)
        step += t.steps
        if step == steps:
            run, step = run + 1, 0
        if run == p.packed.runs:
            break
        t.ahead, t.fetched = t.steps * step_bytes, 0
        tile.multiply_tiles(b.form, &t, b.count)
        t.initial, t.initial_stride = b.sums[0], p.sums_stride
    t.ahead, t.fetched = weights + columns // lanes * t.panel_stride - t.weights, 0 if has_next else MOST_ROWS
    run_last_chunk(b, &t, column)


cdef inline void list_block(
    char **table, char *image, const Strides *strides, Py_ssize_t top, Py_ssize_t left, Py_ssize_t height,
    Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(height):
        list_pixels(table + row * width, image + (top + row) * strides.row + left * strides.pixel, strides.pixel, width)


cdef void run_block(
    Block *b, char **operands, const Window *window, Py_ssize_t top, Py_ssize_t left, Py_ssize_t height,
    Py_ssize_t width
) noexcept nogil:
    cdef const Product *p = b.p
    cdef Py_ssize_t column = window.start[3] * p.column_unit, stop = min(window.stop[3] * p.column_unit, p.columns)
    b.count = height * width
    find_inputs(b, operands[X], top, left, height, width)
    list_block(b.targets, operands[OUT], &p.output.strides, top, left, height, width)
    if p.output.stage.has_residual:
        list_block(b.residuals, operands[RESIDUAL], &p.output.residual_strides, top, left, height, width)
    if p.weight_offsets:
        sum_inputs(b)
    # A last vector joins the pass before it, since it would make a poor tile alone.
    while stop - column > p.pass_columns + v.lanes(F32):
        run_pass(b, column, p.pass_columns, True)
        column += p.pass_columns
    run_pass(b, column, stop - column, False)


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The window is (outer axes, output rows, units of pixels, units of columns)."""
    cdef const Product *p = <const Product *>parameters
    cdef Py_ssize_t first = window.start[2] * p.pixel_unit, job, operand, top, left
    cdef Py_ssize_t stop = min(window.stop[2] * p.pixel_unit, p.horizontal.outputs)
    cdef Py_ssize_t height = even_share(window.stop[1] - window.start[1], p.vertical.block, 1)
    cdef Py_ssize_t width = even_share(stop - first, p.horizontal.block, tile.TILE_ROWS)
    cdef Py_ssize_t[5] offsets
    cdef char *located[4]
    cdef Block b
    b.p, b.scratch = p, scratch
    list_pixels(b.sums, scratch + p.sums_at, p.sums_stride, height * width)
    if not p.packed.biases:
        memset(scratch, 0, p.multipliers_at)
    for job in range(window.start[0], window.stop[0]):
        locate(&p.outer, job, offsets)
        for operand in range(4):
            located[operand] = operands[operand] + offsets[operand]
        b.matrix, b.channel = located[MATRIX], offsets[CHANNEL]
        choose_form(&b, <const float *>operands[X_QUANTIZATION])
        top = window.start[1]
        while top < window.stop[1]:
            left = first
            while left < stop:
                run_block(&b, located, window, top, left, min(height, window.stop[1] - top), min(width, stop - left))
                left += width
            top += height


def multiply(Product parameters):
    return bind(run, &parameters, sizeof(parameters))


cdef void multiply_tiles(Form form, Tiles *t, Py_ssize_t count) noexcept nogil:
    tile.multiply_tiles(form, t, count)


cdef Routines routines = Routines(multiply_tiles, copy, copy_line, deliver)

TILES = {
    "routines": <size_t>&routines,
    "rows": tile.TILE_ROWS,
    "lanes": v.lanes(F32),
    "vectors": tile.TILE_VECTORS,
    "most_rows": MOST_ROWS,
    "has_dot_product": bool(tile.HAS_DOT_PRODUCT),
    "has_quads": bool(tile.HAS_QUADS),
    "pairs_are_apart": bool(tile.PAIRS_ARE_APART),
}
