"""Winograd's method along the rows alone, for filters of any size and stride. The filter's rows add to the depth.

A *cell* is a stride's worth of pixels. Over cells, the stride is 1 and the filter is shorter. A tile turns eight cells
into eight *positions*, each with a matrix product, and those into `size` outputs. A filter of more than five cells is
cut into *chunks* of four, each of which reads the next tile. Each phase of a dilation is an image of its own.

Codes are exact, and a float tile with an outlier is convolved directly, as in winograd.pyx.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.matrix cimport gemm_tile as tile
from acl._kernels.matrix cimport routines
from acl._kernels.matrix.gemm_tile cimport MAX_MC, ROW_TABLE_SIZE, PackedMatrix, TileJob, even_share
from acl._kernels.matrix.integer_sums cimport start_integer_sums
from acl._kernels.matrix.lookahead cimport Lookahead, expect_rows, fetch_lines
from acl._kernels.matrix.output_stage cimport SumRows
from acl._kernels.matrix.patch cimport ImageStrides, PatchSource
from acl._kernels.matrix.product_output cimport ProductOutput, list_pixels
from acl._kernels.matrix.wide_sums cimport complete_sums, may_overflow
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F32, S16, S32, VEC_BYTES, Lane, Vec


cdef extern from "convolution/row_winograd_transforms.h" nogil:
    enum:
        POSITIONS, ROW_GAIN

    int tap_factor(int position, int tap, int taps)
    Vec transform_row_tile(Lane lane, char *target, Py_ssize_t step, char *source, Py_ssize_t source_step)
    void restore_row_tile(
        Lane lane, int size, char *target, Py_ssize_t target_step, char *sums, Py_ssize_t step, Vec bias, Vec low,
        Vec high
    )


cdef extern from "convolution/row_winograd_outliers.h" nogil:
    void measure_cells(float *energies, const char *line, Py_ssize_t cell_bytes, Py_ssize_t count)
    void sum_energies(float *to, const float *source, Py_ssize_t count, Py_ssize_t terms, Py_ssize_t step)
    bint windows_are_even(const float *windows, Py_ssize_t count, float tile_energy)


cdef enum:
    X, MATRIX, RESIDUAL, OUT
    TILES_BETWEEN_FETCHES = 12  # The fetches between longer products would fill the queue of misses, and wait.
    LAST = 7  # This position meets only the filter's last cell, which may be short.


cdef struct RowFilter:
    # After the plain matrix come panels of transformed weights: for each position and chunk, the rows' cells.
    PackedMatrix plain
    Py_ssize_t start, panel_stride, columns
    int size
    Py_ssize_t chunks
    Py_ssize_t cell, last_cell  # In elements.
    Py_ssize_t steps, last_steps  # Of a chunk.


cdef struct RowWinograd:
    routines.Routines lent  # By the `gemm` module.
    PatchSource x
    RowFilter filter
    ProductOutput output
    Py_ssize_t[4] image_strides  # Per operand.
    Py_ssize_t width, top, left  # Of the result, and the padding.
    Py_ssize_t row_stride, stride, dilation
    Py_ssize_t block_rows, block_tiles, column_unit, nc
    bint looks_ahead  # To the block's results.
    bint weights_stay_cached
    # In scratch, after a pass's zeros: its biases, the transformed inputs, the sums, some padded lines, a slab of
    # results, and lines of energies. A tile's inputs lie row after row, so that a window's are one run.
    Py_ssize_t biases_at, inputs_at, sums_at, lines_at, slab_at, energies_at
    Py_ssize_t input_tile, input_position, sums_tile, energy_line


cdef struct Block:
    # Some rows of tiles. Outputs are counted within the phase.
    char *operands[4]
    Py_ssize_t phase, top, rows, left, tiles, outputs
    char *scratch
    char *inputs[ROW_TABLE_SIZE]
    char *last_inputs[ROW_TABLE_SIZE]
    char *sums[ROW_TABLE_SIZE]
    bint[MAX_MC] are_even
    bint fetches_weights
    Lookahead ahead


cdef inline Py_ssize_t tile_cells(const RowFilter *f) noexcept nogil:
    """Those that reach a tile's outputs."""
    return POSITIONS + (f.chunks - 1) * f.size


cdef void copy_cells(
    const RowWinograd *p, const Block *b, char *target, Py_ssize_t row, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Counted from the block's first input."""
    cdef Py_ssize_t y = b.top * p.row_stride - p.top + row
    cdef Py_ssize_t x = (b.phase + (b.left + first) * p.dilation) * p.stride - p.left
    routines.copy_line(&p.lent, &p.x, target, b.operands[X], y, x, count * p.stride, p.dilation)


cdef inline void transform_tiles(Lane lane, const RowWinograd *p, const Block *b, Py_ssize_t row) noexcept nogil:
    """The last vector of a cell overhangs the next row's, which is written later."""
    cdef Py_ssize_t cell = p.filter.cell * v.size_of(lane), last_cell = p.filter.last_cell * v.size_of(lane)
    cdef Py_ssize_t step = p.input_position, input_tile = p.input_tile, advance = p.filter.size * cell, at, _
    cdef char *source = b.scratch + p.lines_at
    cdef char *target = b.scratch + p.inputs_at
    cdef Vec last
    for _ in range(b.tiles + p.filter.chunks - 1):
        at = 0
        while at < cell:
            last = transform_row_tile(lane, target + row * cell + at, step, source + at, cell)
            if at < last_cell:
                v.store(target + LAST * step + row * last_cell + at, last)
            at += VEC_BYTES
        source += advance
        target += input_tile


cdef void read_block(const RowWinograd *p, const Block *b) noexcept nogil:
    cdef Py_ssize_t cells = (b.tiles - 1) * p.filter.size + tile_cells(&p.filter), row
    cdef float *energies = <float *>(b.scratch + p.energies_at)
    for row in range((b.rows - 1) * p.row_stride + p.filter.plain.runs):
        copy_cells(p, b, b.scratch + p.lines_at, row, 0, cells)
        if p.x.size == 4:
            measure_cells(energies + row * p.energy_line, b.scratch + p.lines_at, 4 * p.filter.cell, cells)
            transform_tiles(F32, p, b, row)
        else:
            transform_tiles(S16, p, b, row)


cdef void find_even_tiles(const RowWinograd *p, Block *b, Py_ssize_t row) noexcept nogil:
    """Only a window's whole cells count towards its share."""
    cdef Py_ssize_t size = p.filter.size, span = tile_cells(&p.filter), index, first
    cdef const float *energies = <const float *>(b.scratch + p.energies_at) + row * p.row_stride * p.energy_line
    cdef float *columns = <float *>(b.scratch + p.lines_at)
    cdef float *windows = columns + p.energy_line
    cdef float *tiles = windows + p.energy_line
    sum_energies(columns, energies, (b.tiles - 1) * size + span, p.filter.plain.runs, p.energy_line)
    sum_energies(windows, columns, b.outputs, p.filter.plain.run_length // p.filter.cell, 1)
    sum_energies(tiles, columns, b.outputs, span, 1)
    for index in range(b.tiles):
        first = index * size
        b.are_even[row * b.tiles + index] = windows_are_even(
            windows + first, min(size, b.outputs - first), tiles[first]
        )


cdef void multiply_block(const RowWinograd *p, Block *b, Py_ssize_t column, Py_ssize_t columns) noexcept nogil:
    cdef const RowFilter *f = &p.filter
    cdef Py_ssize_t lanes = v.lanes(F32), position_bytes = f.chunks * f.steps * VEC_BYTES, position
    cdef Py_ssize_t count = b.rows * b.tiles, first
    cdef Py_ssize_t together = <Py_ssize_t>TILES_BETWEEN_FETCHES if b.ahead.done < b.ahead.count else count
    cdef Py_ssize_t lines = b.ahead.lines * together // (POSITIONS * count) + 1
    cdef tile.Form form = tile.FLOATS if p.x.size == 4 else tile.S16_PAIRS
    cdef char **inputs = b.inputs
    cdef TileJob t
    memset(&t, 0, sizeof(t))
    t.runs, t.run_stride, t.steps = f.chunks, p.input_tile, f.steps
    t.weights = b.operands[MATRIX] + f.start + column // lanes * f.panel_stride
    t.columns, t.panel_stride, t.weight_run_stride = columns, f.panel_stride, f.steps * VEC_BYTES
    t.initial, t.ahead = b.scratch, position_bytes
    for position in range(POSITIONS):
        t.input_shift, t.target_shift = position * p.input_position, position * 4 * p.nc
        t.fetched = 0 if b.fetches_weights else tile.ALL_FETCHED
        if position == LAST:
            inputs, t.runs, t.steps = b.last_inputs, 1, f.last_steps
            t.input_shift += (f.chunks - 1) * p.input_tile
            t.ahead = columns // lanes * f.panel_stride - LAST * position_bytes
        first = 0
        while first < count:
            t.inputs, t.targets = inputs + first, b.sums + first
            fetch_lines(&b.ahead, lines)
            routines.multiply_tiles(&p.lent, form, &t, min(count - first, together))
            first += together
        t.weights += position_bytes


cdef struct Restoring:
    char *target
    char *sums
    const char *biases
    Py_ssize_t target_step, sums_step, size  # The last is that of a pixel, in whole vectors.
    float low, high


cdef inline void restore_as(Lane lane, int size, Restoring r) noexcept nogil:
    cdef Vec low = v.splat_f32(r.low), high = v.splat_f32(r.high)
    cdef Py_ssize_t at = 0
    while at < r.size:
        restore_row_tile(
            lane, size, r.target + at, r.target_step, r.sums + at, r.sums_step, v.load(r.biases + at), low, high
        )
        at += VEC_BYTES


cdef inline void restore(Lane lane, int size, const Restoring *r) noexcept nogil:
    if size == 4:
        restore_as(lane, 4, r[0])
    elif size == 5:
        restore_as(lane, 5, r[0])
    elif size == 6:
        restore_as(lane, 6, r[0])
    else:
        restore_as(lane, 7, r[0])


cdef void convolve_directly(
    const RowWinograd *p, const Block *b, const Restoring *r, Py_ssize_t row, Py_ssize_t first, Py_ssize_t column
) noexcept nogil:
    """One tile of floats, by the plain matrix. Its target is the slab."""
    cdef const PackedMatrix *plain = &p.filter.plain
    cdef Py_ssize_t cells = tile_cells(&p.filter), line
    cdef char *inputs[2 * POSITIONS]
    cdef char *targets[2 * POSITIONS]
    cdef TileJob t
    memset(&t, 0, sizeof(t))
    t.inputs, t.runs, t.run_stride, t.steps = inputs, plain.runs, 4 * cells * p.filter.cell, plain.run_length
    t.weights = b.operands[MATRIX] + plain.panels + column // v.lanes(F32) * plain.panel_stride
    t.columns, t.panel_stride, t.weight_run_stride = r.size // 4, plain.panel_stride, plain.run_stride
    t.initial, t.targets = r.biases, targets
    for line in range(plain.runs):
        copy_cells(p, b, b.scratch + p.lines_at + line * t.run_stride, row * p.row_stride + line, first, cells)
    list_pixels(inputs, b.scratch + p.lines_at, 4 * p.filter.cell, p.filter.size)
    list_pixels(targets, r.target, r.target_step, p.filter.size)
    routines.multiply_tiles(&p.lent, tile.FLOATS, &t, p.filter.size)


cdef inline char *find(
    const RowWinograd *p, const Block *b, int operand, const ImageStrides *strides, Py_ssize_t row, Py_ssize_t output
) noexcept nogil:
    cdef Py_ssize_t x = b.phase + (b.left + output) * p.dilation
    return b.operands[operand] + (b.top + row) * strides.row + x * strides.pixel


cdef void deliver_slab(
    const RowWinograd *p, const Block *b, SumRows rows, Py_ssize_t row, Py_ssize_t first, const int32_t *large_biases
) noexcept nogil:
    cdef char *targets[ROW_TABLE_SIZE]
    cdef char *residuals[ROW_TABLE_SIZE]
    cdef const ProductOutput *output = &p.output
    cdef const ImageStrides *strides = &output.residual_strides
    cdef ProductOutput completed
    rows.targets, rows.residuals = &targets[0], &residuals[0]
    list_pixels(targets, find(p, b, OUT, &output.strides, row, first), p.dilation * output.strides.pixel, rows.count)
    if output.stage.has_residual:
        list_pixels(residuals, find(p, b, RESIDUAL, strides, row, first), p.dilation * strides.pixel, rows.count)
    if large_biases != NULL:
        completed, output = p.output, &completed
        complete_sums(True, &completed.stage, &rows, large_biases, NULL)
    routines.deliver(&p.lent, output, &rows, rows.channel)


cdef void write_block(const RowWinograd *p, const Block *b, Py_ssize_t column, Py_ssize_t columns) noexcept nogil:
    """A row's tiles go straight to the result until one can't, and from then on through the slab."""
    cdef const ProductOutput *output = &p.output
    cdef const PackedMatrix *plain = &p.filter.plain
    cdef const int32_t *biases = <const int32_t *>(b.operands[MATRIX] + plain.biases) + column
    cdef const int32_t *large_biases = NULL
    cdef bint tiles_finish = output.tiles_finish and not output.stage.has_residual and columns % v.lanes(F32) == 0
    cdef Py_ssize_t size = p.filter.size, row, index, first, done
    cdef SumRows rows = SumRows(b.scratch + p.slab_at, 4 * p.nc, 0, columns, column, NULL, NULL, 0)
    cdef bint is_even
    cdef Restoring r
    if p.x.size == 2:
        if may_overflow(biases, columns, plain.runs * plain.run_length):
            large_biases, biases = biases, NULL
        start_integer_sums(
            <int32_t *>(b.scratch + p.biases_at), biases, <const int32_t *>(b.operands[MATRIX] + plain.sums) + column,
            p.x.padding, columns,
        )
        biases = <const int32_t *>(b.scratch + p.biases_at)
    r.biases, r.sums_step, r.size = <const char *>biases, 4 * p.nc, (4 * columns + VEC_BYTES - 1) & -VEC_BYTES
    for row in range(b.rows):
        done = 0
        for index in range(b.tiles):
            first, r.sums = index * size, b.sums[row * b.tiles + index]
            is_even = p.x.size == 2 or b.are_even[row * b.tiles + index]
            if tiles_finish and is_even and first == done and first + size <= b.outputs:
                r.target = find(p, b, OUT, &output.strides, row, first) + 4 * column
                r.target_step, r.low, r.high = p.dilation * output.strides.pixel, output.stage.low, output.stage.high
                done += size
            else:
                r.target = rows.sums + (first - done) * rows.sums_stride
                r.target_step, r.low, r.high = rows.sums_stride, -INFINITY, INFINITY
            if p.x.size == 2:
                restore(S32, size, &r)
            elif is_even:
                restore(F32, size, &r)
            else:
                convolve_directly(p, b, &r, row, first, column)
        rows.count = b.outputs - done
        if rows.count:
            deliver_slab(p, b, rows, row, done, large_biases)


cdef void run_block(const RowWinograd *p, Block *b, Py_ssize_t column, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t row_bytes = p.row_stride * p.x.size, row
    cdef char *inputs = b.scratch + p.inputs_at
    cdef const ImageStrides *strides = &p.output.strides
    read_block(p, b)
    for row in range(b.rows):
        list_pixels(b.inputs + row * b.tiles, inputs + row * row_bytes * p.filter.cell, p.input_tile, b.tiles)
        list_pixels(b.last_inputs + row * b.tiles, inputs + row * row_bytes * p.filter.last_cell, p.input_tile, b.tiles)
        if p.x.size == 4:
            find_even_tiles(p, b, row)
    b.ahead.count = b.ahead.done = b.ahead.lines = 0
    if p.looks_ahead:
        expect_rows(&b.ahead, find(p, b, OUT, strides, 0, 0), strides.row, b.rows, b.outputs * strides.pixel)
    while column < stop:
        multiply_block(p, b, column, min(stop - column, p.nc))
        write_block(p, b, column, min(stop - column, p.nc))
        column += p.nc


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The window is (images and phases, rows, tiles, units of columns)."""
    cdef const RowWinograd *p = <const RowWinograd *>parameters
    cdef Py_ssize_t rows = even_share(window.stop[1] - window.start[1], p.block_rows, 1), size = p.filter.size
    cdef Py_ssize_t tiles = even_share(window.stop[2] - window.start[2], p.block_tiles, 1), job, operand, end
    cdef Block b
    b.scratch, b.fetches_weights = scratch, True
    memset(scratch, 0, p.biases_at)
    list_pixels(b.sums, scratch + p.sums_at, p.sums_tile, rows * tiles)
    for job in range(window.start[0], window.stop[0]):
        b.phase, b.top = job % p.dilation, window.start[1]
        end = min(window.stop[2] * size, (p.width - b.phase + p.dilation - 1) // p.dilation)
        for operand in range(4):
            b.operands[operand] = operands[operand] + job // p.dilation * p.image_strides[operand]
        while b.top < window.stop[1]:
            b.rows, b.left = min(rows, window.stop[1] - b.top), window.start[2] * size
            while b.left < end:
                b.outputs = min(tiles * size, end - b.left)
                b.tiles = (b.outputs + size - 1) // size
                run_block(
                    p, &b, window.start[3] * p.column_unit, min(window.stop[3] * p.column_unit, p.filter.columns)
                )
                b.left += b.outputs
                b.fetches_weights = not p.weights_stay_cached
            b.top += b.rows


def convolve(RowWinograd parameters):
    return bind(run, &parameters, sizeof(parameters))


cdef inline Vec plain_weights(tile.Form form, const char *run, Py_ssize_t index) noexcept nogil:
    """One depth of a panel, as F32 or S32."""
    if form == tile.FLOATS:
        return v.load(run + index * VEC_BYTES)
    if form == tile.QUADS:
        return v.shift_right(S32, v.shift_left(S32, v.load(run + index // 4 * VEC_BYTES), 24 - index % 4 * 8), 24)
    cdef Vec pairs = tile.load_weights(tile.S8_PAIRS, run + index // 2 * tile.step_bytes(tile.S8_PAIRS))
    if tile.PAIRS_ARE_APART:
        return v.widen_high(S16, pairs) if index % 2 else v.widen_low(S16, pairs)
    return v.shift_right(S32, pairs if index % 2 else v.shift_left(S32, pairs, 16), 16)


cdef inline Vec paired(Vec first, Vec second) noexcept nogil:
    if tile.PAIRS_ARE_APART:
        return v.narrow(S16, first, second)
    return v.bit_or(v.bit_and(first, v.splat(S32, 0xffff)), v.shift_left(S32, second, 16))


cdef inline char *transform_chunk(
    const RowFilter *f, tile.Form form, char *target, const char *panel, int position, Py_ssize_t chunk
) noexcept nogil:
    """Returns where it ends."""
    cdef int taps = POSITIONS + 1 - f.size, tap, factor
    cdef int first = taps - 1 if position == LAST else 0, stop = 1 if position == 0 else taps
    cdef Py_ssize_t cell = f.last_cell if position == LAST else f.cell, depth = 0, row, at, index
    cdef Py_ssize_t end = f.plain.run_length if chunk == f.chunks - 1 else (chunk + 1) * f.size * f.cell
    cdef Vec total, previous = v.zero(), weights
    cdef Vec[POSITIONS] factors
    for tap in range(taps):
        factor = tap_factor(position, tap, taps)
        factors[tap] = v.splat_f32(<float>factor / ROW_GAIN) if form == tile.FLOATS else v.splat(S32, factor)
    for row in range(f.plain.runs):
        for at in range(cell):
            total, tap, index = v.zero(), first, (chunk * f.size + first) * f.cell + at
            while tap < stop and index < end:
                weights = plain_weights(form, panel + row * f.plain.run_stride, index)
                if form == tile.FLOATS:
                    total = v.fma(F32, weights, factors[tap], total)
                else:
                    total = v.add(S32, total, v.mul(S32, weights, factors[tap]))
                tap, index = tap + 1, index + f.cell
            if form == tile.FLOATS:
                v.store(target + depth * VEC_BYTES, total)
            elif depth % 2:
                v.store(target + depth // 2 * VEC_BYTES, paired(previous, total))
            else:
                v.store(target + depth // 2 * VEC_BYTES, paired(total, v.zero()))
            previous, depth = total, depth + 1
    return target + (f.last_steps if position == LAST else f.steps) * VEC_BYTES


cdef void transform(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The one operand already holds the plain matrix. The window is the panels."""
    cdef RowFilter f = (<const RowFilter *>parameters)[0]
    cdef Py_ssize_t panel, chunk
    cdef const char *plain
    cdef char *target
    cdef int position
    for panel in range(window.start[0], window.stop[0]):
        plain = operands[0] + f.plain.panels + panel * f.plain.panel_stride
        target = operands[0] + f.start + panel * f.panel_stride
        for position in range(POSITIONS):
            for chunk in range(f.chunks - 1 if position == LAST else 0, f.chunks):
                target = transform_chunk(&f, tile.form_of(operands[0]), target, plain, position, chunk)


def transform_weights(RowFilter parameters):
    return bind(transform, &parameters, sizeof(parameters))
