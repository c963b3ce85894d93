"""Matrix products and convolutions over packed weights. A matrix is an image of one row, under a 1x1 window.

Each output pixel is a row of the product. The tiles find its inputs from a pointer and the stride between the window's
rows, either in the image itself or in a padded patch that serves a whole block of pixels.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.matrix cimport gemm_tile as tile
from acl._kernels.matrix cimport patch, product_output
from acl._kernels.matrix.float_panels cimport pack_float_rows
from acl._kernels.matrix.gemm_tile cimport MAX_MC, Codes, Form, PackedMatrix, TileJob, even_share
from acl._kernels.matrix.half_stage cimport finish_halves
from acl._kernels.matrix.integer_sums cimport (
    CodeRuns, multiply_scales, remove_weight_offsets, rescale, start_integer_sums, sum_codes
)
from acl._kernels.matrix.outer_axes cimport OuterAxes, locate
from acl._kernels.matrix.output_stage cimport OutputStage, SumRows, finish
from acl._kernels.matrix.patch cimport PatchSource, ImageStrides
from acl._kernels.matrix.product_output cimport ProductOutput, list_pixels
from acl._kernels.matrix.wide_sums cimport DEPTH_BLOCK_STEPS, add_to_totals, complete_sums, may_overflow
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport F32, S8, S32, U8, Vec
from acl._kernels.simd.halves cimport HAS_HALF_ARITHMETIC


cdef extern from *:
    """
    static _Thread_local size_t last_weights;
    """
    size_t last_weights  # The address of those that this thread read last, or 0 if it read them backwards.

cdef enum:
    X, MATRIX, RESIDUAL, OUT, X_QUANTIZATION, UNPACKED_BIAS, WEIGHT_SCALES
    CHANNEL = 4  # In the outer axes' table, after the first four operands.

cdef enum:
    MAX_UNPACKED_KC = 512
    TALLEST_BLOCK = 1024  # Of COLUMNS_BY_TRANSPOSED and of shallow codes. Others have at most MAX_MC rows.
    BLOCK_TABLE_SIZE = TALLEST_BLOCK + 8  # With a vector to spare.
    FEWEST_FLAT_ROWS = 12  # Fewer would be read back before their stores have left the core.


cdef struct WindowAxis:
    Py_ssize_t outputs, size, stride, dilation, before
    Py_ssize_t block  # The most outputs in a block.
    bint is_unfolded  # The patch holds each output's taps in turn, instead of a stretch of the image.
    Py_ssize_t phases  # If over 1, the stretch is sorted by place modulo the dilation, so that taps are adjacent.


cdef struct Product:
    OuterAxes outer
    WindowAxis vertical, horizontal
    PatchSource x
    PackedMatrix packed
    ProductOutput output
    int form  # For floats. For codes, packing has chosen it.
    Py_ssize_t depth_stride  # Of weights that are read where they lie.
    Py_ssize_t scratch_panel_stride  # If not 0, each `kc` steps of those are packed into scratch as a pass meets them.
    bint has_unpacked_bias, has_weight_scales  # Dense float32. The scales stand in for the stage's multipliers.
    Py_ssize_t columns
    Py_ssize_t column_unit  # What one index of the window stands for.
    # A *pass* multiplies a block's rows by `nc` columns of weights, which stay in the first cache. It takes `kc` steps
    # of the depth at a time, or all of them if that is 0.
    Py_ssize_t nc, kc
    Py_ssize_t slab_rows  # How many rows of sums go through the output stage together, unless the tiles do that.
    bint is_deep  # The depth is summed in blocks. See wide_sums.pxd.
    Py_ssize_t multipliers_at, sums_at, totals_at, patch_at, panels_at  # In scratch, after the initial sums.
    Py_ssize_t sums_stride
    bint may_read_in_place
    bint transposes_in_passes  # The patch holds only `kc` steps, of a float32 matrix whose rows lie side by side.
    bint taps_are_runs  # A window of one row has a run for each tap, so that a dilated one needn't be unfolded.
    bint alternates  # See `turns_back`.
    bint is_rescaled  # The sums are multiplied by the stage's multipliers, to give floats.
    bint tiles_finish  # The tiles can do all of the output stage.
    Address weight_offsets  # int32 per channel, or 0 if all are zero.
    int shared_offset  # What every one of those is, or 0 if they may differ. Tiles can take it off.


cdef struct Block:
    # Pixels that share a patch, and all that their products need.
    const Product *p
    PatchSource x
    Form form
    const char *matrix
    Py_ssize_t channel  # That of the matrix's first column.
    float x_scale
    Codes codes
    bint is_wide  # The sums are completed in 64 bits, and only then get an integer bias.
    const void *row_offsets
    const float *unpacked_bias
    const float *multipliers  # Per channel.
    char *scratch
    const char *image
    Py_ssize_t left, count, run_stride
    bint is_flat  # Narrow rows of floats that are adjacent in the result and the residual. They are finished as one.
    char *inputs[BLOCK_TABLE_SIZE]
    char *targets[BLOCK_TABLE_SIZE]
    char *residuals[BLOCK_TABLE_SIZE]
    char *sums[BLOCK_TABLE_SIZE]
    int32_t[TALLEST_BLOCK] input_sums
    int32_t[TALLEST_BLOCK] row_terms  # Those times the shared offset.


cdef struct Depth:
    # A part of the depth: the same steps of some runs.
    Py_ssize_t first_run, runs, first_step, steps


cdef api void copy_pixels(
    const PatchSource *s, char *target, const char *source, Py_ssize_t count, Py_ssize_t stride
) noexcept nogil:
    patch.copy_pixels(s, target, source, count, stride)


cdef api char *copy_line(
    const PatchSource *s, char *target, const char *image, Py_ssize_t y, Py_ssize_t x, Py_ssize_t count, Py_ssize_t step
) noexcept nogil:
    return patch.copy_line(s, copy_pixels, target, image, y, x, count, step)


cdef api void multiply_tiles(Form form, TileJob *t, Py_ssize_t count) noexcept nogil:
    tile.multiply_tiles(form, t, count)


cdef void finish_rows(const OutputStage *stage, const SumRows *rows) noexcept nogil:
    if HAS_HALF_ARITHMETIC and stage.has_half_sums:
        finish_halves(stage, rows)
    else:
        finish(stage, rows)


cdef api void deliver(const ProductOutput *output, SumRows *rows, Py_ssize_t column) noexcept nogil:
    product_output.deliver(output, finish_rows, rows, column)


cdef inline bint has_codes(const Block *b) noexcept nogil:
    return not v.is_float(<v.Lane>b.x.lane)


cdef inline Py_ssize_t input_step(const Block *b) noexcept nogil:
    return tile.shape_of(b.form).input_step


cdef void choose_form(Block *b, const float *quantization) noexcept nogil:
    """Codes become the kind that the packed form multiplies: S16 from S8 for pairs, and else QUAD_INPUT_LANE.

    Flipping the top bit turns U8 into S8 by taking 128 off, and S8 into U8 by adding it. The code of real zero, which
    is the padding, moves with the others.
    """
    cdef v.Lane multiplied_lane
    b.x, b.form, b.x_scale = b.p.x, <Form>b.p.form, 1 if quantization == NULL else quantization[0]
    if has_codes(b):
        b.form = tile.form_of(b.matrix)
        b.x.size = 2 if b.form == tile.S8_PAIRS else 1
        multiplied_lane = S8 if b.form == tile.S8_PAIRS else tile.QUAD_INPUT_LANE
        b.x.flip = 0 if <v.Lane>b.x.lane == multiplied_lane else 128
        if quantization != NULL:
            b.x.padding = <int>quantization[1]
        b.x.padding += -b.x.flip if b.x.lane == U8 else b.x.flip


cdef void set_codes(Codes *codes, const OutputStage *stage) noexcept nogil:
    """The tiles round to S8, and read the residual as U8."""
    cdef int flip = 128 if stage.lane == U8 else 0, offset = stage.offset - flip
    codes.offset = <uint16_t>offset * 0x00010001U
    codes.low = <uint8_t>(<int>stage.low + offset) * 0x01010101U
    codes.high = <uint8_t>(<int>stage.high + offset) * 0x01010101U
    codes.clamps = stage.low + offset > -128 or stage.high + offset < 127
    codes.flip = flip * 0x01010101U
    codes.residual_flip, codes.residual_offset = 128 - flip, <int>stage.residual_offset + 128 - flip
    codes.residual_scale = stage.residual_scale


cdef inline const int32_t *integer_biases(const Block *b, Py_ssize_t column) noexcept nogil:
    """NULL if the biases are floats."""
    return <const int32_t *>(b.matrix + b.p.packed.biases) + column if has_codes(b) and not b.p.is_rescaled else NULL


cdef inline bint needs_wide_sums(const Block *b, Py_ssize_t column, Py_ssize_t columns) noexcept nogil:
    cdef const int32_t *biases = integer_biases(b, column)
    return b.p.is_deep or (biases != NULL and may_overflow(biases, columns, b.p.packed.runs * b.p.packed.run_length))


cdef inline Depth whole_depth(const Block *b) noexcept nogil:
    return Depth(0, b.p.packed.runs, 0, (b.p.packed.run_length * b.x.size + input_step(b) - 1) // input_step(b))


cdef inline Py_ssize_t reach(const WindowAxis *axis, Py_ssize_t outputs) noexcept nogil:
    return (outputs - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1


cdef inline Py_ssize_t phase_length(const WindowAxis *axis, Py_ssize_t outputs) noexcept nogil:
    return reach(axis, outputs) if axis.phases == 1 else (reach(axis, outputs) + axis.phases - 1) // axis.phases


cdef inline void list_phases(
    char **table, char *row, const WindowAxis *axis, Py_ssize_t pixel_bytes, Py_ssize_t outputs
) noexcept nogil:
    cdef Py_ssize_t length = phase_length(axis, outputs), output, place
    for output in range(outputs):
        place = output * axis.stride
        table[output] = row + (place % axis.phases * length + place // axis.phases) * pixel_bytes


cdef char *copy_patch_row(
    Block *b, char *target, const char *image, Py_ssize_t y, Py_ssize_t x, Py_ssize_t width
) noexcept nogil:
    cdef const WindowAxis *across = &b.p.horizontal
    cdef Py_ssize_t pixel, phase
    if not across.is_unfolded:
        for phase in range(across.phases):
            target = copy_line(&b.x, target, image, y, x + phase, phase_length(across, width), across.phases)
        return target
    if across.size == 1:
        return copy_line(&b.x, target, image, y, x, width, across.stride)
    for pixel in range(width):
        target = copy_line(&b.x, target, image, y, x + pixel * across.stride, across.size, across.dilation)
    return target


cdef void find_inputs(
    Block *b, const char *image, Py_ssize_t top, Py_ssize_t left, Py_ssize_t height, Py_ssize_t width
) noexcept nogil:
    cdef const WindowAxis *down = &b.p.vertical
    cdef const WindowAxis *across = &b.p.horizontal
    cdef Py_ssize_t y = top * down.stride - down.before, x = left * across.stride - across.before, row, line
    cdef Py_ssize_t row_stride = b.x.strides.row, row_step = down.stride, run_step = down.dilation
    cdef Py_ssize_t pixel_bytes = b.x.strides.pixel, pixel_step = across.stride, tap_step = across.dilation
    cdef char *first = b.scratch + b.p.patch_at
    cdef char *end = first
    if (
        b.p.may_read_in_place and b.x.size == v.size_of(<v.Lane>b.x.lane) and not b.x.flip
        and 0 <= y <= b.x.height - reach(down, height) and 0 <= x <= b.x.width - reach(across, width)
    ):
        first = <char *>image + y * row_stride + x * b.x.strides.pixel
    else:
        for row in range(height * down.size if down.is_unfolded else reach(down, height)):
            line = row // down.size * down.stride + row % down.size * down.dilation if down.is_unfolded else row
            end = copy_patch_row(b, end, image, y + line, x, width)
            if row == 0:
                row_stride = end - first
        pixel_bytes = b.x.channels * b.x.size
        if across.is_unfolded:
            pixel_step, tap_step = across.size, 1
        if down.is_unfolded:
            row_step, run_step = down.size, 1
    if b.form == tile.COLUMNS_BY_TRANSPOSED:
        b.run_stride = b.x.strides.channel
    else:
        b.run_stride = tap_step * pixel_bytes if b.p.taps_are_runs else run_step * row_stride
    for row in range(height):
        if across.phases > 1:
            list_phases(b.inputs + row * width, first + row * row_step * row_stride, across, pixel_bytes, width)
        else:
            list_pixels(b.inputs + row * width, first + row * row_step * row_stride, pixel_step * pixel_bytes, width)


cdef void sum_inputs(Block *b, Depth depth) noexcept nogil:
    """`sum(x - x_offset)` for each row, which the weights' offsets multiply."""
    cdef int flip = 128 if b.x.size == 1 and tile.QUAD_INPUT_LANE == S8 else 0
    cdef Py_ssize_t per_step = 4 // b.x.size, start = depth.first_run * b.run_stride + 4 * depth.first_step, row = 0
    cdef Py_ssize_t length = min(depth.steps * per_step, b.p.packed.run_length - depth.first_step * per_step)
    cdef CodeRuns runs = CodeRuns(flip, start, length * b.x.size, depth.runs if length else 0, b.run_stride)
    cdef Vec offsets = v.splat(S32, (b.x.padding + flip) * length * depth.runs), sums
    if b.x.size == 2:
        sum_codes(2, b.input_sums, b.inputs, b.count, runs)
    else:
        sum_codes(1, b.input_sums, b.inputs, b.count, runs)
    while row < b.count:
        sums = v.sub(S32, v.load(b.input_sums + row), offsets)
        v.store(b.input_sums + row, sums)
        v.store(b.row_terms + row, v.mul(S32, sums, v.splat(S32, b.p.shared_offset)))
        row += v.lanes(S32)


cdef inline bint tiles_rescale(const Block *b) noexcept nogil:
    return b.p.is_rescaled and has_codes(b) and (b.p.shared_offset or not b.p.weight_offsets) and not b.is_wide


cdef inline void deliver_as_one_row(const ProductOutput *output, SumRows rows) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(1, rows.count):
        v.store(rows.sums + 4 * row * rows.columns, v.load(rows.sums + row * rows.sums_stride))
    rows.count, rows.columns = 1, rows.count * rows.columns
    deliver(output, &rows, 0)


cdef void finish_sums(Block *b, SumRows *rows, Py_ssize_t first, Py_ssize_t column) noexcept nogil:
    cdef const Product *p = b.p
    cdef const float *biases = <const float *>(b.matrix + p.packed.biases) + column if has_codes(b) else NULL
    cdef const char *totals = b.scratch + p.totals_at + 2 * first * p.sums_stride if p.is_deep else NULL
    cdef const ProductOutput *output = &p.output
    cdef ProductOutput completed
    rows.channel, rows.targets, rows.residuals = b.channel + column, b.targets + first, b.residuals + first
    if p.weight_offsets and not tiles_rescale(b):
        remove_weight_offsets(rows, <const int32_t *>p.weight_offsets + rows.channel, b.input_sums + first)
    if b.is_wide:
        completed, output = p.output, &completed
        complete_sums(has_codes(b), &completed.stage, rows, integer_biases(b, column), totals)
    if p.is_rescaled and not tiles_rescale(b):
        rescale(rows, has_codes(b) and not b.is_wide, <const float *>(b.scratch + p.multipliers_at), biases)
    if b.is_flat:
        deliver_as_one_row(output, rows[0])
    else:
        deliver(output, rows, column)


cdef void run_last_steps(Block *b, TileJob *t, Py_ssize_t column) noexcept nogil:
    cdef const Product *p = b.p
    cdef Py_ssize_t first = 0
    cdef SumRows rows
    cdef const float *multipliers = b.multipliers + b.channel + column
    cdef int size = v.size_of(<v.Lane>p.output.stage.lane)
    cdef bint stores_parts = tile.STORES_PARTS and b.form != tile.HALVES
    cdef bint stores_fit = stores_parts or t.columns % tile.shape_of(b.form).lanes == 0
    if p.is_rescaled:
        multiply_scales(<float *>(b.scratch + p.multipliers_at), multipliers, b.x_scale, t.columns)
    if tiles_rescale(b):
        t.multipliers = <const float *>(b.scratch + p.multipliers_at)
        t.biases = <const float *>(b.matrix + p.packed.biases) + column
    t.is_final = p.tiles_finish and stores_fit and (size == 4 or not v.IS_SCALAR) and not b.is_wide
    if t.is_final:
        if size == 1:
            t.multipliers, t.codes = multipliers, &b.codes
        t.targets, t.target_shift = b.targets, size * column
        tile.multiply_tiles(b.form, t, b.count)
        return
    if p.output.stage.has_half_sums:  # Only final sums are halves.
        t.is_final, t.residuals, t.low, t.high = True, NULL, -INFINITY, INFINITY
    rows.sums, rows.sums_stride, rows.columns = b.sums[0], p.sums_stride, t.columns
    while first < b.count:
        rows.count = b.count - first if b.count - first < p.slab_rows + tile.shape_of(b.form).rows else p.slab_rows
        tile.multiply_tiles(b.form, t, rows.count)
        finish_sums(b, &rows, first, column)
        first += rows.count
        t.inputs += rows.count
        if t.row_terms != NULL:
            t.row_terms += rows.count
        if b.form == tile.COLUMN_PER_ROW:
            t.weights += rows.count * t.panel_stride
        t.initial += rows.count * t.initial_stride


cdef const char *initial_sums(Block *b, Py_ssize_t column, Py_ssize_t columns) noexcept nogil:
    cdef const PackedMatrix *packed = &b.p.packed
    cdef char *spare = b.scratch + b.p.multipliers_at  # A layer of floats has no multipliers.
    if b.unpacked_bias != NULL:
        # The tiles read whole vectors.
        patch.convert_runs(F32, 4, 0, spare, <const char *>(b.unpacked_bias + b.channel + column), columns, 1, 0)
        return spare
    if not has_codes(b):
        return b.matrix + packed.biases + 4 * column if packed.biases else <const char *>b.scratch
    start_integer_sums(
        <int32_t *>b.scratch, integer_biases(b, column) if not b.is_wide else NULL,
        <const int32_t *>(b.matrix + packed.sums) + column, b.x.padding, columns,
    )
    return b.scratch


cdef inline Py_ssize_t weights_step(const Block *b) noexcept nogil:
    return b.p.depth_stride if b.form == tile.UNPACKED else tile.step_bytes(b.form)


cdef void pack_steps(const Block *b, TileJob *t, const char *rows) noexcept nogil:
    cdef char *panels = b.scratch + b.p.panels_at
    t.weights, t.panel_stride = panels, b.p.scratch_panel_stride
    t.ahead, t.fetched = 0, tile.ALL_FETCHED
    pack_float_rows(F32, panels, t.panel_stride, rows, b.p.depth_stride, t.steps, t.columns)


cdef void transpose_steps(Block *b, TileJob *t, Py_ssize_t first_step) noexcept nogil:
    cdef PatchSource part = b.x
    cdef char *rows = b.scratch + b.p.patch_at
    part.channels, t.input_shift = t.steps, 0
    copy_pixels(&part, rows, b.image + 4 * b.left + first_step * part.strides.channel, b.count, 4)
    list_pixels(b.inputs, rows, 4 * t.steps, b.count)


cdef inline void aim(Block *b, TileJob *t, const char *weights, Depth depth) noexcept nogil:
    t.input_shift = depth.first_run * b.run_stride + depth.first_step * input_step(b)
    t.runs, t.steps = depth.runs, depth.steps
    if b.p.transposes_in_passes:
        transpose_steps(b, t, depth.first_step)
    if b.p.scratch_panel_stride:
        pack_steps(b, t, weights + depth.first_step * b.p.depth_stride)
    else:
        t.weights = weights + depth.first_run * t.weight_run_stride + depth.first_step * weights_step(b)
        t.ahead, t.fetched = depth.steps * weights_step(b), 0


cdef void run_up_to_last_steps(Block *b, TileJob *t, const char *weights, const Depth *depth) noexcept nogil:
    """Sums a part of the depth `kc` steps at a time, and leaves `t` aimed at the last of those."""
    cdef Py_ssize_t run = depth.first_run, step = depth.first_step, stop = depth.first_step + depth.steps
    if not b.p.kc:
        aim(b, t, weights, depth[0])
        return
    while True:
        aim(b, t, weights, Depth(run, 1, step, min(even_share(stop - step, b.p.kc, 8), stop - step)))
        step += t.steps
        if step == stop:
            run, step = run + 1, depth.first_step
        if run == depth.first_run + depth.runs:
            return
        tile.multiply_tiles(b.form, t, b.count)
        t.initial, t.initial_stride = b.sums[0], b.p.sums_stride


cdef void start_block_of_codes(Block *b, TileJob t, const char *weights, Depth depth) noexcept nogil:
    """The initial sums are `-x_offset * sum(weights)` over the block: the negated products of a row of padding."""
    cdef int32_t[DEPTH_BLOCK_STEPS] padding
    cdef char *row = <char *>&padding[0]
    cdef char *initial = b.scratch
    cdef Py_ssize_t at = 0
    memset(initial, 0, b.p.multipliers_at)
    if b.p.weight_offsets:
        sum_inputs(b, depth)
    if not b.x.padding:
        return
    patch.fill_with_padding(&b.x, row, 4 * depth.steps)
    aim(b, &t, weights, depth)
    t.inputs, t.input_shift, t.run_stride, t.targets = &row, 0, 0, &initial
    tile.multiply_tiles(b.form, &t, 1)
    while at < 4 * t.columns:
        v.store(initial + at, v.sub(S32, v.zero(), v.load(initial + at)))
        at += v.VEC_BYTES


cdef Depth run_up_to_last_block(Block *b, TileJob *t, const char *weights, Py_ssize_t column) noexcept nogil:
    """Adds up all blocks of a deep product but the last, which it starts and returns. Only shapes decide the blocks."""
    cdef const Product *p = b.p
    cdef Depth whole = whole_depth(b), depth = Depth(0, 0, 0, 0)
    cdef SumRows rows = SumRows(b.sums[0], p.sums_stride, b.count, t.columns, 0, NULL, NULL, 0)
    memset(b.scratch + p.totals_at, 0, 2 * b.count * p.sums_stride)
    while True:
        depth.runs = min(max(DEPTH_BLOCK_STEPS // whole.steps, 1), whole.runs - depth.first_run)
        depth.steps = min(<Py_ssize_t>DEPTH_BLOCK_STEPS, whole.steps - depth.first_step)
        t.initial, t.initial_stride = b.scratch, 0
        if has_codes(b):
            start_block_of_codes(b, t[0], weights, depth)
        elif depth.first_run == depth.first_step == 0:
            t.initial = initial_sums(b, column, t.columns)
        if depth.first_run + depth.runs == whole.runs and depth.first_step + depth.steps == whole.steps:
            return depth
        run_up_to_last_steps(b, t, weights, &depth)
        tile.multiply_tiles(b.form, t, b.count)
        if p.weight_offsets:
            remove_weight_offsets(&rows, <const int32_t *>p.weight_offsets + b.channel + column, b.input_sums)
        add_to_totals(has_codes(b), &rows, b.scratch + p.totals_at)
        depth.first_step += depth.steps
        if depth.first_step == whole.steps:
            depth.first_run, depth.first_step = depth.first_run + depth.runs, 0


cdef void run_pass(Block *b, Py_ssize_t column, Py_ssize_t columns, bint has_next) noexcept nogil:
    cdef const Product *p = b.p
    cdef Py_ssize_t lanes = tile.shape_of(b.form).lanes, panel = column // lanes
    if b.form == tile.UNPACKED_TRANSPOSED:
        panel = column
    elif b.form == tile.COLUMN_PER_ROW:
        panel = b.left
    cdef const char *weights = b.matrix + p.packed.panels + panel * p.packed.panel_stride
    cdef Depth depth = whole_depth(b)
    cdef TileJob t
    t.inputs, t.run_stride, t.columns, t.row_offsets = b.inputs, b.run_stride, columns, b.row_offsets
    t.panel_stride, t.weight_run_stride = p.packed.panel_stride, p.packed.run_stride
    t.targets, t.target_shift, t.is_final, t.multipliers, t.codes = b.sums, 0, False, NULL, NULL
    t.low, t.high = p.output.stage.low, p.output.stage.high
    t.row_terms = &b.row_terms[0] if p.shared_offset else NULL
    t.residuals = &b.residuals[0] if p.output.stage.has_residual else NULL
    if p.is_deep:
        depth = run_up_to_last_block(b, &t, weights, column)
    else:
        t.initial, t.initial_stride = initial_sums(b, column, columns), 0
    run_up_to_last_steps(b, &t, weights, &depth)
    if not p.scratch_panel_stride:
        t.ahead = weights + columns // lanes * t.panel_stride - t.weights
        t.fetched = 0 if has_next else tile.ALL_FETCHED
    run_last_steps(b, &t, column)


cdef inline bint turns_back(size_t weights) noexcept nogil:
    """A recurrent layer reads the same weights at every step. Every other time it starts with those still cached."""
    global last_weights
    last_weights = 0 if last_weights == weights else weights
    return last_weights == 0


cdef inline void run_passes(Block *b, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    """A last vector joins the pass before it, since it would make a poor tile alone."""
    cdef Py_ssize_t nc = b.p.nc, last = max(stop - first - tile.shape_of(b.form).lanes - 1, 0) // nc
    cdef Py_ssize_t turn, index, column
    cdef bint is_backwards = b.p.alternates and turns_back(<size_t>b.matrix + first)
    for turn in range(last + 1):
        index = last - turn if is_backwards else turn
        column = first + index * nc
        run_pass(b, column, nc if index < last else stop - column, index < last and not is_backwards)


cdef inline void list_block(
    char **table, char *image, const ImageStrides *strides, Py_ssize_t top, Py_ssize_t left, Py_ssize_t height,
    Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(height):
        list_pixels(table + row * width, image + (top + row) * strides.row + left * strides.pixel, strides.pixel, width)


cdef inline bint are_adjacent(
    const ImageStrides *strides, Py_ssize_t pixel_bytes, Py_ssize_t height, Py_ssize_t width
) noexcept nogil:
    return strides.pixel == pixel_bytes and (height == 1 or strides.row == width * pixel_bytes)


cdef inline bint is_flat(const Product *p, Py_ssize_t height, Py_ssize_t width) noexcept nogil:
    cdef const ProductOutput *output = &p.output
    if p.columns >= v.lanes(F32) or height * width < FEWEST_FLAT_ROWS:
        return False
    if output.stage.lane != F32 or not output.is_dense:
        return False
    if output.stage.has_residual and not are_adjacent(&output.residual_strides, 4 * p.columns, height, width):
        return False
    return are_adjacent(&output.strides, 4 * p.columns, height, width)


cdef void run_block(
    Block *b, char **operands, Py_ssize_t column, Py_ssize_t stop, Py_ssize_t top, Py_ssize_t left, Py_ssize_t height,
    Py_ssize_t width
) noexcept nogil:
    cdef const Product *p = b.p
    b.image, b.left, b.count, b.is_flat = operands[X], left, height * width, is_flat(p, height, width)
    b.codes.pitch = p.columns if are_adjacent(&p.output.strides, p.columns, height, width) else 0
    if not p.transposes_in_passes:
        find_inputs(b, operands[X], top, left, height, width)
    list_block(b.targets, operands[OUT], &p.output.strides, top, left, height, width)
    if p.output.stage.has_residual:
        list_block(b.residuals, operands[RESIDUAL], &p.output.residual_strides, top, left, height, width)
    if p.weight_offsets and not p.is_deep:
        sum_inputs(b, whole_depth(b))
    run_passes(b, column, stop)


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The window is (outer axes, output rows, MR pixels each, units of columns)."""
    cdef const Product *p = <const Product *>parameters
    cdef Py_ssize_t mr = tile.shape_of(<Form>p.form).rows, first = window.start[2] * mr, job, operand, top, left
    cdef Py_ssize_t stop = min(window.stop[2] * mr, p.horizontal.outputs)
    cdef Py_ssize_t height = even_share(window.stop[1] - window.start[1], p.vertical.block, 1)
    cdef Py_ssize_t width = even_share(stop - first, p.horizontal.block, mr)
    cdef Py_ssize_t column = window.start[3] * p.column_unit, end = min(window.stop[3] * p.column_unit, p.columns)
    cdef Py_ssize_t[5] offsets
    cdef char *row_offsets[MAX_UNPACKED_KC]
    cdef char *located[4]
    cdef Block b
    b.p, b.scratch, b.row_offsets, b.run_stride = p, scratch, row_offsets, 0
    b.unpacked_bias = <const float *>operands[UNPACKED_BIAS] if p.has_unpacked_bias else NULL
    b.multipliers = <const float *>p.output.stage.multipliers
    if p.has_weight_scales:
        b.multipliers = <const float *>operands[WEIGHT_SCALES]
    if v.size_of(<v.Lane>p.output.stage.lane) == 1:
        set_codes(&b.codes, &p.output.stage)
    if p.form == tile.UNPACKED:
        list_pixels(row_offsets, NULL, p.depth_stride, min(p.kc, p.packed.run_length))
    list_pixels(b.sums, scratch + p.sums_at, p.sums_stride, height * width)
    if not p.packed.biases or p.is_deep:
        memset(scratch, 0, p.multipliers_at)
    for job in range(window.start[0], window.stop[0]):
        locate(&p.outer, job, offsets)
        for operand in range(4):
            located[operand] = operands[operand] + offsets[operand]
        b.matrix, b.channel = located[MATRIX], offsets[CHANNEL]
        choose_form(&b, <const float *>operands[X_QUANTIZATION])
        b.is_wide = needs_wide_sums(&b, column, end - column)
        top = window.start[1]
        while top < window.stop[1]:
            left = first
            while left < stop:
                run_block(
                    &b, located, column, end, top, left, min(height, window.stop[1] - top), min(width, stop - left)
                )
                left += width
            top += height


def multiply(Product parameters):
    return bind(run, &parameters, sizeof(parameters))


cdef dict register_tile(Form form, str packer):
    cdef tile.TileShape shape = tile.shape_of(form)
    return {
        "form": form,
        "packer": packer,
        "mr": shape.rows,
        "nr": shape.vectors * shape.lanes,
        "kr": shape.depth,
        "lanes": shape.lanes,
        "max_mc": MAX_MC,
        "tallest_block": TALLEST_BLOCK,
        "transposed_mr": tile.TRANSPOSED_MR,
        "swept_steps": tile.SWEPT_STEPS,
        "max_unpacked_kc": MAX_UNPACKED_KC,
        "pairs_are_apart": bool(tile.PAIRS_ARE_APART),
    }


REGISTER_TILES = {
    "floats": register_tile(tile.FLOATS, "pack_panels"),
    "codes": register_tile(<Form>tile.CODE_FORM, "pack_panels"),
    "halves": register_tile(tile.HALVES, "pack_half_panels") if HAS_HALF_ARITHMETIC else None,
}
