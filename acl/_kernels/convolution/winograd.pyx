"""3x3 convolution in tiles of 2x2 or 4x4 outputs, with a matrix product for each of a tile's 16 or 36 positions.

Codes are transformed in 16 bits and summed in 32, exactly. A float tile with an outlier is convolved directly: see
winograd_outliers.h. Halves take only 2x2 tiles, which need no such check: no output is made from a pixel outside its
own window.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.matrix cimport gemm_tile as tile
from acl._kernels.matrix cimport routines
from acl._kernels.matrix.gemm_tile cimport ROW_TABLE_SIZE, MAX_MC, PackedMatrix, TileJob, even_share
from acl._kernels.matrix.integer_sums cimport start_integer_sums
from acl._kernels.matrix.lookahead cimport Lookahead, expect_rows, fetch_lines
from acl._kernels.matrix.outer_axes cimport OuterAxes, locate
from acl._kernels.matrix.output_stage cimport SumRows
from acl._kernels.matrix.patch cimport PatchSource, ImageStrides
from acl._kernels.matrix.product_output cimport ProductOutput, list_pixels
from acl._kernels.matrix.wide_sums cimport complete_sums, may_overflow
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F16, F32, S16, S32, VEC_BYTES, Lane, Vec
from acl._kernels.simd.halves cimport HAS_HALF_ARITHMETIC, narrow_floats, widen_rows


cdef extern from "convolution/winograd_transforms.h" nogil:
    ctypedef struct Grid:
        char *corner
        Py_ssize_t row, pixel

    ctypedef struct Results:
        Grid target, residual
        float low, high

    Vec transform_tile(
        Lane lane, int size, char *target, Py_ssize_t step, char *source, Py_ssize_t row_stride,
        Py_ssize_t pixel_stride, Vec energy
    )
    void restore_tile(
        Lane lane, int size, const Results *results, Py_ssize_t shift, char *sums, Py_ssize_t step, Vec bias
    )


cdef extern from "convolution/winograd_outliers.h" nogil:
    ctypedef struct Pixels:
        const char *corner
        Py_ssize_t row_stride, pixel_stride, channels

    ctypedef struct Taps:
        const char *first
        Py_ssize_t row_stride, column_stride, channel_stride

    bint is_even(int size, const Pixels *x, Vec tile_energy, int rows, int columns)
    void add_windows(int size, const Pixels *x, const Taps *taps, Vec kept, char *outputs, Py_ssize_t output_stride)


cdef extern from "convolution/winograd_fused.h" nogil:
    enum:
        TILES_TOGETHER, TILE_BYTES, FUSED_CHANNELS

    ctypedef struct FusedJob:
        const char *inputs
        Py_ssize_t vector_stride, vectors, tiles
        const char *weights
        Py_ssize_t row_stride
        const char *ahead
        char *sums
        Py_ssize_t sums_line, sums_tile
        bint is_first, are_overhanging

    void multiply_fused(const FusedJob *t)


cdef enum:
    X, MATRIX, RESIDUAL, OUT, CHANNEL


cdef struct Winograd:
    routines.Routines lent  # By the `gemm` module.
    OuterAxes groups
    Py_ssize_t merged  # How many of the convolution's own groups each of those is. Several fit one panel.
    PatchSource x
    PackedMatrix packed  # A run is a position, or a row of the filter if `is_fused`.
    bint is_fused  # The weights are transformed as they are read.
    ProductOutput output
    int size
    Py_ssize_t height, width, top, left  # Of the result, and the padding.
    Py_ssize_t tiles_down, tiles_across, tile_count, tile_unit
    OuterAxes images  # The batch, and the phases of a dilation.
    Py_ssize_t columns, column_unit, nc
    Py_ssize_t block_tiles, strip_tiles, slab_tiles  # The most that are multiplied, copied and finished together.
    bint may_read_in_place, looks_ahead, weights_stay_cached
    # In scratch, after a pass's zeros: its biases; a line of inputs and one of sums for each tile and position; and
    # a strip of padded input or a slab of results.
    Py_ssize_t biases_at, inputs_at, sums_at, strip_at
    Py_ssize_t input_line, input_tile, sums_line, sums_tile
    # The depth is summed in parts, so that codes can't overflow and floats stay accurate. A line has each part's sums.
    Py_ssize_t steps, parts, part_steps, part_bytes
    Py_ssize_t input_spread  # Vectors of a line of inputs lie so many vectors apart.


cdef struct Stretch:
    # Tiles side by side, from the output pixel (y, x) on.
    Py_ssize_t y, x, count
    Py_ssize_t[5] image  # Its offset in each operand.


# A position in a tile's last row or column serves only the last outputs, which an overhanging tile lacks.
cdef enum:
    LAST_COLUMN = 1
    LAST_ROW = 2
    EDGES = 4  # The sums of those two.
    FEWEST_SKIPPED = 3  # Fewer would only leave ragged register tiles.


cdef struct Needed:
    # The tiles of a block that need the positions on some edge.
    Py_ssize_t count
    char *inputs[ROW_TABLE_SIZE]
    char *sums[ROW_TABLE_SIZE]


cdef inline bint has_halves(const Winograd *p) noexcept nogil:
    return HAS_HALF_ARITHMETIC and p.x.size == 2 and p.x.lane == F16


cdef inline tile.Form form_of(const Winograd *p) noexcept nogil:
    return tile.FLOATS if p.x.size == 4 else tile.HALVES if has_halves(p) else tile.S16_PAIRS


cdef inline Py_ssize_t sum_bytes(const Winograd *p) noexcept nogil:
    return 2 if has_halves(p) else 4


cdef inline void find_stretch(Stretch *s, const Winograd *p, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t row = first // p.tiles_across, across = first % p.tiles_across
    locate(&p.images, row // p.tiles_down, s.image)
    s.y, s.x = row % p.tiles_down * p.size, across * p.size
    s.count = min(stop - first, p.tiles_across - across)


cdef inline void transform_tiles_as(
    Lane lane, int size, const Winograd *p, const Stretch *s, char *target, Pixels x, bint *are_uneven
) noexcept nogil:
    """The last vector of channels steps back, or overhangs a pixel that is shorter than a vector."""
    cdef Py_ssize_t line = p.input_line, spread = p.input_spread, end = x.channels * v.size_of(lane), at, index
    cdef int rows = min(size, p.height - s.y)
    cdef Vec energy
    for index in range(s.count):
        at, energy = 0, v.zero()
        while at < end:
            at = max(min(at, end - VEC_BYTES), 0)
            energy = transform_tile(
                lane, size, target + at * spread, line, <char *>x.corner + at, x.row_stride, x.pixel_stride, energy
            )
            at += VEC_BYTES
        are_uneven[index] = lane == F32 and not is_even(size, &x, energy, rows, min(size, p.width - s.x - index * size))
        target += p.input_tile
        x.corner += size * x.pixel_stride


cdef void transform_tiles(const Winograd *p, const Stretch *s, char *target, Pixels x, bint *are_uneven) noexcept nogil:
    if HAS_HALF_ARITHMETIC and has_halves(p):
        transform_tiles_as(F16, 2, p, s, target, x, are_uneven)
    elif p.x.size == 4 and p.size == 4:
        transform_tiles_as(F32, 4, p, s, target, x, are_uneven)
    elif p.x.size == 4:
        transform_tiles_as(F32, 2, p, s, target, x, are_uneven)
    elif p.size == 4:
        transform_tiles_as(S16, 4, p, s, target, x, are_uneven)
    else:
        transform_tiles_as(S16, 2, p, s, target, x, are_uneven)


cdef Pixels copy_strip(const Winograd *p, const char *x, const Stretch *s, char *strip) noexcept nogil:
    """The stretch's inputs, dense and padded."""
    cdef Py_ssize_t pixel_bytes = p.x.channels * p.x.size, width = s.count * p.size + 2, row
    cdef const char *image = x + s.image[X]
    for row in range(p.size + 2):
        routines.copy_line(
            &p.lent, &p.x, strip + row * width * pixel_bytes, image, s.y - p.top + row, s.x - p.left, width, 1
        )
    return Pixels(strip, width * pixel_bytes, pixel_bytes, p.x.channels)


cdef void read_block(
    const Winograd *p, const char *images, Py_ssize_t first, Py_ssize_t stop, bint *are_uneven, char *scratch
) noexcept nogil:
    cdef char *target = scratch + p.inputs_at
    cdef Py_ssize_t y, x
    cdef bint has_rows
    cdef Pixels pixels
    cdef Stretch s
    while first < stop:
        find_stretch(&s, p, first, stop)
        y, x = s.y - p.top, s.x - p.left
        has_rows = p.may_read_in_place and 0 <= y <= p.x.height - p.size - 2
        if has_rows and 0 <= x <= p.x.width - p.size - 2:
            s.count = min(s.count, (p.x.width - x - 2) // p.size)
            pixels = Pixels(images + s.image[X], p.x.strides.row, p.x.strides.pixel, p.x.channels)
            pixels.corner += y * pixels.row_stride + x * pixels.pixel_stride
        else:
            s.count = 1 if has_rows else min(s.count, p.strip_tiles)
            pixels = copy_strip(p, images, &s, scratch + p.strip_at)
        transform_tiles(p, &s, target, pixels, are_uneven)
        first += s.count
        are_uneven += s.count
        target += s.count * p.input_tile


cdef inline void restore_tiles_as(
    Lane lane, int size, const Winograd *p, Results results, char *sums, const char *biases, Py_ssize_t end,
    Py_ssize_t count
) noexcept nogil:
    """A pixel takes `end` bytes. Its last vector steps back."""
    cdef Py_ssize_t line = p.sums_line, at, _
    for _ in range(count):
        at = 0
        while at < end:
            at = max(min(at, end - VEC_BYTES), 0)
            restore_tile(lane, size, &results, at, sums + at, line, v.load(biases + at))
            at += VEC_BYTES
        results.target.corner += size * results.target.pixel
        results.residual.corner += size * results.residual.pixel
        sums += p.sums_tile


cdef void restore_tiles(
    const Winograd *p, const Results *results, char *sums, const char *biases, Py_ssize_t end, Py_ssize_t count
) noexcept nogil:
    if HAS_HALF_ARITHMETIC and has_halves(p):
        restore_tiles_as(F16, 2, p, results[0], sums, biases, end, count)
    elif p.x.size == 4 and p.size == 4:
        restore_tiles_as(F32, 4, p, results[0], sums, biases, end, count)
    elif p.x.size == 4:
        restore_tiles_as(F32, 2, p, results[0], sums, biases, end, count)
    elif p.size == 4:
        restore_tiles_as(S32, 4, p, results[0], sums, biases, end, count)
    else:
        restore_tiles_as(S32, 2, p, results[0], sums, biases, end, count)


cdef inline void find(
    Grid *grid, const Winograd *p, char **operands, int operand, const ImageStrides *strides, const Stretch *s
) noexcept nogil:
    """An absent residual has no corner and no strides."""
    grid.row, grid.pixel = strides.row, strides.pixel
    grid.corner = operands[operand] + s.image[operand] + s.y * grid.row + s.x * grid.pixel


cdef void restore_to_slab(
    const Winograd *p, char *slab, char *sums, const char *biases, const char *zeros, Py_ssize_t columns,
    Py_ssize_t count
) noexcept nogil:
    """A slab holds the sums of some tiles as an image, with `part_bytes` for each pixel."""
    cdef Py_ssize_t row_bytes = count * p.size * p.part_bytes
    cdef Results results = Results(Grid(slab, row_bytes, p.part_bytes), Grid(NULL, 0, 0), -INFINITY, INFINITY)
    cdef Py_ssize_t end = (sum_bytes(p) * columns + VEC_BYTES - 1) & -VEC_BYTES, part
    for part in range(p.parts):
        restore_tiles(p, &results, sums + part * p.part_bytes, biases, end, count)
        results.residual, biases = results.target, zeros
    if has_halves(p) and not p.output.stage.has_half_sums:
        widen_rows(slab, p.part_bytes, count * p.size * p.size, columns)


cdef void convolve_to_slab(
    const Winograd *p, char *slab, const char *matrix, Pixels x, Py_ssize_t column, Py_ssize_t columns
) noexcept nogil:
    """One tile, directly. Each merged group keeps to its own lanes, since its zeros would pass a NaN to the others."""
    cdef Py_ssize_t lanes = v.lanes(F32), channels = x.channels // p.merged, filters = p.columns // p.merged
    cdef Py_ssize_t panel = column // lanes, pixel, group, _
    cdef const char *corner = x.corner
    cdef const char *weights
    cdef Vec kept = v.first_lanes(F32, lanes)
    cdef Taps taps = Taps(NULL, 3 * x.channels * VEC_BYTES, x.channels * VEC_BYTES, VEC_BYTES)
    if p.is_fused:
        taps.column_stride, taps.channel_stride = VEC_BYTES, 3 * VEC_BYTES
    x.channels = channels
    for _ in range((columns + lanes - 1) // lanes):
        weights = matrix + p.packed.taps + panel * p.packed.taps_stride
        for pixel in range(p.size * p.size):
            v.store(slab + pixel * p.part_bytes, v.load(matrix + p.packed.biases + panel * VEC_BYTES))
        for group in range(p.merged):
            x.corner, taps.first = corner + 4 * group * channels, weights + group * channels * taps.channel_stride
            if p.merged > 1:
                kept = v.and_not(v.first_lanes(F32, (group + 1) * filters), v.first_lanes(F32, group * filters))
            add_windows(p.size, &x, &taps, kept, slab, p.part_bytes)
        panel += 1
        slab += VEC_BYTES


cdef void deliver_slab(
    const Winograd *p, const Results *results, const Stretch *s, SumRows rows, Py_ssize_t column,
    const int32_t *large_biases
) noexcept nogil:
    """For any output stage, and for tiles that overhang the result. `rows.sums` is the slab."""
    cdef char *targets[ROW_TABLE_SIZE]
    cdef char *residuals[ROW_TABLE_SIZE]
    cdef const ProductOutput *output = &p.output
    cdef ProductOutput completed
    cdef Py_ssize_t y
    rows.targets, rows.residuals, rows.count = &targets[0], &residuals[0], min(s.count * p.size, p.width - s.x)
    for y in range(min(p.size, p.height - s.y)):
        list_pixels(targets, results.target.corner + y * results.target.row, results.target.pixel, rows.count)
        if results.residual.corner != NULL:
            list_pixels(
                residuals, results.residual.corner + y * results.residual.row, results.residual.pixel, rows.count
            )
        if large_biases != NULL:
            completed, output = p.output, &completed
            complete_sums(True, &completed.stage, &rows, large_biases, NULL)
        routines.deliver(&p.lent, output, &rows, column)
        rows.sums += s.count * p.size * p.part_bytes


cdef inline Py_ssize_t count_even(const bint *are_uneven, Py_ssize_t most) noexcept nogil:
    cdef Py_ssize_t count = 0
    while count < most and not are_uneven[count]:
        count += 1
    return count


cdef void write_block(
    const Winograd *p, char **operands, Py_ssize_t first, Py_ssize_t stop, const bint *are_uneven, Py_ssize_t channel,
    Py_ssize_t column, Py_ssize_t columns, char *scratch
) noexcept nogil:
    cdef const ProductOutput *output = &p.output
    cdef const char *biases = operands[MATRIX] + p.packed.biases + 4 * column
    cdef const int32_t *large_biases = NULL
    cdef char *sums = scratch + p.sums_at
    cdef bint tiles_finish = output.tiles_finish and p.parts == 1 and sum_bytes(p) * columns >= VEC_BYTES
    cdef SumRows rows = SumRows(NULL, p.part_bytes, 0, columns, channel + column, NULL, NULL, 0)
    cdef Results results
    cdef Stretch s
    results.low, results.high = output.stage.low, output.stage.high
    if has_halves(p):
        narrow_floats(scratch + p.biases_at, biases, columns)
        biases = scratch + p.biases_at
    elif p.x.size == 2:
        if may_overflow(<const int32_t *>biases, columns, 9 * p.x.channels):
            large_biases, biases = <const int32_t *>biases, NULL
        start_integer_sums(
            <int32_t *>(scratch + p.biases_at), <const int32_t *>biases,
            <const int32_t *>(operands[MATRIX] + p.packed.sums) + column, p.x.padding, columns,
        )
        biases = scratch + p.biases_at
    while first < stop:
        find_stretch(&s, p, first, stop)
        find(&results.target, p, operands, OUT, &output.strides, &s)
        find(&results.residual, p, operands, RESIDUAL, &output.residual_strides, &s)
        s.count = count_even(are_uneven, s.count)
        if s.count == 0:
            # The strip takes the tile's inputs, so its slab takes the place of its spoilt sums.
            s.count, rows.sums = 1, sums
            convolve_to_slab(
                p, sums, operands[MATRIX], copy_strip(p, operands[X], &s, scratch + p.strip_at), column, columns
            )
            deliver_slab(p, &results, &s, rows, column, NULL)
        elif tiles_finish and s.y + p.size <= p.height and s.x + p.size <= p.width:
            if s.x + s.count * p.size > p.width:
                s.count -= 1
            results.target.corner += sum_bytes(p) * column
            if output.stage.has_residual:
                results.residual.corner += sum_bytes(p) * column
            restore_tiles(p, &results, sums, biases, sum_bytes(p) * columns, s.count)
        else:
            s.count, rows.sums = min(s.count, p.slab_tiles), scratch + p.strip_at
            restore_to_slab(p, rows.sums, sums, biases, scratch, columns, s.count)
            deliver_slab(p, &results, &s, rows, column, large_biases)
        first += s.count
        are_uneven += s.count
        sums += s.count * p.sums_tile


cdef void expect(
    Lookahead *ahead, const Winograd *p, char **operands, int operand, const ImageStrides *strides, Py_ssize_t first,
    Py_ssize_t stop
) noexcept nogil:
    """Some tiles' pixels in an operand. Of x, those that the tiles above and before them haven't read."""
    cdef Stretch s
    cdef Grid grid
    while first < stop:
        find_stretch(&s, p, first, stop)
        if operand == X:
            s.y, s.x = s.y + 2 - p.top, s.x + 2 - p.left
        find(&grid, p, operands, operand, strides, &s)
        expect_rows(ahead, grid.corner, grid.row, p.size, s.count * p.size * grid.pixel)
        first += s.count


cdef inline bint overhangs(const Winograd *p) noexcept nogil:
    return p.tiles_down * p.size > p.height or p.tiles_across * p.size > p.width


cdef void list_needed(const Winograd *p, Needed *needed, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    """For each edge, of which the first is none and lists every tile."""
    cdef Py_ssize_t index = 0, x
    cdef int edge, overhung
    cdef Stretch s
    for edge in range(EDGES):
        needed[edge].count = 0 if edge else stop - first
    while first + index < stop and overhangs(p):
        find_stretch(&s, p, first + index, stop)
        for x in range(1, s.count + 1):
            overhung = LAST_ROW * (s.y + p.size > p.height) + LAST_COLUMN * (s.x + x * p.size > p.width)
            for edge in range(1, EDGES):
                needed[edge].inputs[needed[edge].count] = needed[0].inputs[index]
                needed[edge].sums[needed[edge].count] = needed[0].sums[index]
                needed[edge].count += not (overhung & edge)
            index += 1


cdef inline Needed *needed_at(const Winograd *p, Needed *needed, int position) noexcept nogil:
    if not overhangs(p):
        return needed
    cdef int side = p.size + 2
    cdef int edge = LAST_ROW * (position // side == side - 1) + LAST_COLUMN * (position % side == side - 1)
    return needed + edge if needed[edge].count + FEWEST_SKIPPED <= needed[0].count else needed


cdef void multiply_block(
    const Winograd *p, TileJob *t, const char *matrix, Needed *needed, Py_ssize_t column, Py_ssize_t next_column,
    Lookahead *ahead, bint fetches
) noexcept nogil:
    cdef Py_ssize_t lanes = tile.shape_of(form_of(p)).lanes, position, part, step
    cdef Py_ssize_t lines = ahead.lines // p.packed.runs + 1
    cdef const char *panels = matrix + p.packed.panels
    cdef const char *weights = panels + column // lanes * t.panel_stride
    cdef const char *following
    cdef Needed *tiles
    for position in range(p.packed.runs):
        tiles = needed_at(p, needed, position)
        t.inputs, t.targets = tiles.inputs, tiles.sums
        following = weights + p.packed.run_stride
        if position + 1 == p.packed.runs:
            following = panels + next_column // lanes * t.panel_stride
        fetch_lines(ahead, lines)
        for part in range(p.parts):
            step = part * p.part_steps
            t.weights, t.steps = weights + step * VEC_BYTES, min(p.steps - step, p.part_steps)
            t.input_shift = position * p.input_line + 4 * step
            t.target_shift = position * p.sums_line + part * p.part_bytes
            t.ahead, t.fetched = following - weights, 0 if fetches else tile.ALL_FETCHED
            routines.multiply_tiles(&p.lent, form_of(p), t, tiles.count)
        weights = following


cdef void multiply_block_fused(
    const Winograd *p, const char *matrix, Py_ssize_t count, Py_ssize_t column, Py_ssize_t columns, char *scratch
) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F32), vectors = p.x.channels // lanes, vector_bytes = 3 * lanes * VEC_BYTES
    cdef Py_ssize_t panel, vector
    cdef const char *weights = matrix + p.packed.panels + column // lanes * p.packed.panel_stride
    cdef FusedJob t
    t.vector_stride, t.row_stride = p.input_spread * VEC_BYTES, p.packed.run_stride
    t.sums_line, t.sums_tile, t.tiles = p.sums_line, p.sums_tile, count
    t.are_overhanging = 4 < p.height < 8 and 4 < p.width < 8
    for vector in range(vectors if count % TILES_TOGETHER else 0):
        # Whatever the spare tiles held might be subnormal, which is slow.
        memset(
            scratch + p.inputs_at + vector * t.vector_stride + count * TILE_BYTES, 0,
            (TILES_TOGETHER - count % TILES_TOGETHER) * TILE_BYTES,
        )
    for panel in range((columns + lanes - 1) // lanes):
        vector = 0
        while vector < vectors:
            t.vectors, t.is_first = min(vectors - vector, FUSED_CHANNELS // lanes), vector == 0
            t.weights = weights + vector * vector_bytes
            t.ahead = t.weights + t.vectors * vector_bytes
            if vector + t.vectors == vectors:
                t.ahead = weights + p.packed.panel_stride
            t.inputs = scratch + p.inputs_at + vector * t.vector_stride
            t.sums = scratch + p.sums_at + panel * VEC_BYTES
            multiply_fused(&t)
            vector += t.vectors
        weights += p.packed.panel_stride


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The window is (groups, units of tiles, units of columns)."""
    cdef const Winograd *p = <const Winograd *>parameters
    cdef Py_ssize_t lowest = window.start[1] * p.tile_unit, highest = min(window.stop[1] * p.tile_unit, p.tile_count)
    cdef Py_ssize_t mr = p.tile_unit if p.is_fused else tile.shape_of(form_of(p)).rows
    cdef Py_ssize_t block = even_share(highest - lowest, p.block_tiles, mr)
    cdef Py_ssize_t start = window.start[2] * p.column_unit, end = min(window.stop[2] * p.column_unit, p.columns)
    cdef Py_ssize_t group, operand, first, stop, column, following
    cdef Py_ssize_t[5] offsets
    cdef char *located[4]
    cdef Needed[EDGES] needed
    cdef bint[MAX_MC] are_uneven
    cdef Lookahead ahead
    cdef bint fetches
    cdef TileJob t
    memset(&t, 0, sizeof(t))
    memset(scratch, 0, p.biases_at)
    list_pixels(needed[0].inputs, scratch + p.inputs_at, p.input_tile, block)
    list_pixels(needed[0].sums, scratch + p.sums_at, p.sums_tile, block)
    t.initial, t.panel_stride = scratch, p.packed.panel_stride
    t.runs, t.is_final, t.low, t.high = 1, has_halves(p), -INFINITY, INFINITY  # Only final sums are halves.
    for group in range(window.start[0], window.stop[0]):
        locate(&p.groups, group, offsets)
        for operand in range(4):
            located[operand] = operands[operand] + offsets[operand]
        first = lowest
        while first < highest:
            stop, column = min(first + block, highest), start
            read_block(p, located[X], first, stop, are_uneven, scratch)
            if not p.is_fused:
                list_needed(p, needed, first, stop)
            ahead.count = ahead.done = ahead.lines = 0
            if p.looks_ahead:
                expect(&ahead, p, located, OUT, &p.output.strides, first, stop)
                expect(&ahead, p, located, X, &p.x.strides, stop, min(stop + block, highest))
                if p.output.stage.has_residual:
                    expect(&ahead, p, located, RESIDUAL, &p.output.residual_strides, first, stop)
            while column < end:
                t.columns = min(end - column, p.nc)
                following = column + t.columns if column + t.columns < end else start
                if p.is_fused:
                    multiply_block_fused(p, located[MATRIX], stop - first, column, t.columns, scratch)
                else:
                    fetches = first == lowest or not p.weights_stay_cached
                    multiply_block(p, &t, located[MATRIX], needed, column, following, &ahead, fetches)
                write_block(p, located, first, stop, are_uneven, offsets[CHANNEL], column, t.columns, scratch)
                column += t.columns
            first = stop


def convolve(Winograd parameters):
    return bind(run, &parameters, sizeof(parameters))
