"""The elementwise driver: walks broadcast operands of any strides, and runs a list of row kernels over them.

The window counts the output's elements. They are taken in blocks: part of a long row, several short rows, or several
small planes. An operand that is dense over a block is used where it lies; any other passes through a tile of scratch,
as do intermediate results.
"""

from acl._kernels.elementwise.rows cimport Row, RowKernel
from acl._kernels.elementwise.tiles cimport (
    Block,
    Operand,
    copy_row,
    gather,
    is_dense,
    offset_of,
    scatter,
    size_of,
)
from acl._kernels.scheduler.plan cimport MAX_OPERANDS, Address, Window, bind
from acl._kernels.simd cimport VEC_BYTES, Lane, prefetch

cdef enum:
    MOST_VALUES = 48  # Operands, then intermediate results.
    GRANULE = VEC_BYTES  # Row kernels take multiples of this many elements.
    WORTH_ALIGNING = 128 * GRANULE
    FETCHED_BYTES = 512


cdef struct Stage:
    Address kernel
    Address constants
    int table  # If not 0, the operand that stands for the constants. It follows those that the driver walks.
    int lane
    int target_lane
    int target  # This and the sources are indices of values.
    int[3] sources


cdef struct Elementwise:
    Block shape  # Of the last three axes.
    Block largest_block
    Py_ssize_t outer_rank
    Address outer_shape
    Address outer_strides  # By operand, then by axis.
    Address operands
    Address stages
    int input_count
    int operand_count
    int value_count
    int stage_count
    int widest  # The operand whose alignment matters most.
    Py_ssize_t tile_bytes


# What an input's tile holds, so that a broadcast operand is gathered only once.
cdef struct TileContents:
    const char *source
    Block block


# Equal blocks that follow one another along an axis.
cdef struct Series:
    Block block
    Block step
    Py_ssize_t length


def plan(Elementwise parameters):
    return bind(run, &parameters, sizeof(parameters))


def pack_operand(Operand operand):
    return (<char *>&operand)[:sizeof(operand)]


def pack_stage(Stage stage):
    return (<char *>&stage)[:sizeof(stage)]


cdef void run(const void *parameters, char **data, const Window *window, char *scratch) noexcept nogil:
    cdef const Elementwise *p = <const Elementwise *>parameters
    cdef const Operand *operands = <const Operand *>p.operands
    cdef Py_ssize_t left = window.stop[0] - window.start[0], outer = 0
    cdef char *origins[MAX_OPERANDS]
    cdef char *corners[MAX_OPERANDS]
    cdef TileContents tiles[MAX_OPERANDS]
    cdef Block at = Block(0, 0, 0), shape = p.shape
    cdef Series series
    cdef int index
    if window.start[0]:
        at.columns, outer = window.start[0] % shape.columns, window.start[0] // shape.columns
        at.rows, outer = outer % shape.rows, outer // shape.rows
        at.planes, outer = outer % shape.planes, outer // shape.planes
    for index in range(p.input_count):
        tiles[index].source = NULL
    locate(p, data, outer, origins)
    while left:
        if at.planes == shape.planes:
            outer, at.planes = outer + 1, 0
            locate(p, data, outer, origins)
        for index in range(p.operand_count):
            corners[index] = origins[index] + offset_of(&operands[index], at)
        series = next_series(p, at, left, corners[p.widest])
        run_series(p, data, corners, series, tiles, scratch)
        left -= series.length * size_of(series.block)
        at = after(at, series, shape)


cdef inline Series next_series(const Elementwise *p, Block at, Py_ssize_t left, const char *widest) noexcept nogil:
    """The largest blocks that start at `at`."""
    cdef Block shape = p.shape, most = p.largest_block
    cdef Py_ssize_t room, count
    cdef Series series
    if at.columns or left < shape.columns or most.columns < shape.columns or is_worth_aligning(p, left, widest):
        room = min(shape.columns - at.columns, left)
        count = min(room, aligning_columns(p, widest) if is_worth_aligning(p, room, widest) else most.columns)
        series.block, series.step = Block(1, 1, count), Block(0, 0, count)
        room = room if count == most.columns else count
    elif at.rows or most.planes == 1 or left < shape.rows * shape.columns:
        room = min(shape.rows - at.rows, quotient(left, shape.columns))
        count = min(room, most.rows)
        series.block, series.step = Block(1, count, shape.columns), Block(0, count, 0)
    else:
        room = min(shape.planes - at.planes, quotient(left, shape.rows * shape.columns))
        count = min(room, most.planes)
        series.block, series.step = Block(count, shape.rows, shape.columns), Block(count, 0, 0)
    series.length = quotient(room, count)
    return series


cdef inline Py_ssize_t quotient(Py_ssize_t dividend, Py_ssize_t divisor) noexcept nogil:
    """Spares small calls a division."""
    return 1 if dividend == divisor else dividend // divisor


cdef inline Block after(Block at, Series series, Block shape) noexcept nogil:
    at.planes += series.length * series.step.planes
    at.rows += series.length * series.step.rows
    at.columns += series.length * series.step.columns
    if at.columns == shape.columns:
        at.rows, at.columns = at.rows + 1, 0
    if at.rows == shape.rows:
        at.planes, at.rows = at.planes + 1, 0
    return at


cdef inline bint is_worth_aligning(const Elementwise *p, Py_ssize_t left, const char *widest) noexcept nogil:
    cdef const Operand *operand = <const Operand *>p.operands + p.widest
    return (min(left, p.shape.columns) >= WORTH_ALIGNING and <size_t>widest % VEC_BYTES
            and operand.column_stride == operand.size)


cdef inline Py_ssize_t aligning_columns(const Elementwise *p, const char *widest) noexcept nogil:
    """A long row starts with a short block that ends on a vector boundary, since split loads and stores are slow."""
    return GRANULE + -<size_t>widest % VEC_BYTES // (<const Operand *>p.operands)[p.widest].size


cdef void locate(const Elementwise *p, char **data, Py_ssize_t outer, char **origins) noexcept nogil:
    """Where each operand's last three axes start."""
    cdef const Py_ssize_t *shape = <const Py_ssize_t *>p.outer_shape
    cdef const Py_ssize_t *strides = <const Py_ssize_t *>p.outer_strides
    cdef Py_ssize_t axis, index, place
    for index in range(p.operand_count):
        origins[index] = data[index]
    for axis in range(p.outer_rank - 1, -1, -1):
        place, outer = outer % shape[axis], outer // shape[axis]
        for index in range(p.operand_count):
            origins[index] += place * strides[index * p.outer_rank + axis]


cdef inline void run_series(
    const Elementwise *p, char **data, char **corners, Series series, TileContents *tiles, char *scratch
) noexcept nogil:
    cdef const Operand *operands = <const Operand *>p.operands
    cdef Py_ssize_t count = size_of(series.block), whole = count - count % GRANULE, _
    cdef char *values[MOST_VALUES]
    cdef Py_ssize_t steps[MAX_OPERANDS]
    cdef unsigned tiled = 0, moving = 0  # A bit per operand.
    cdef int index, input_count = p.input_count, operand_count = p.operand_count
    for index in range(p.value_count):
        values[index] = scratch + index * p.tile_bytes
    for index in range(operand_count):
        steps[index] = offset_of(&operands[index], series.step)
        if not is_dense(&operands[index], series.block):
            tiled |= 1 << index
            moving |= (steps[index] != 0) << index
    if not tiled and whole and p.stage_count == 1 and (whole == count or not overwrites_input(p, corners)):
        run_in_place(p, data, corners, steps, series.length, count)
        return
    cdef unsigned stale = tiled
    for _ in range(series.length):
        for index in range(operand_count):
            if not tiled >> index & 1:
                values[index] = corners[index]
            elif stale >> index & 1 and index < input_count:
                refresh(&tiles[index], &operands[index], values[index], corners[index], series.block)
        if whole:
            run_stages(p, data, values, whole)
        if whole < count:
            run_tail(p, data, values, whole, count, scratch + p.value_count * p.tile_bytes)
        for index in range(operand_count):
            if tiled >> index & 1 and index >= input_count:
                scatter(&operands[index], corners[index], values[index], series.block)
            corners[index] += steps[index]
        stale = moving


cdef inline void run_in_place(
    const Elementwise *p, char **data, char **corners, const Py_ssize_t *steps, Py_ssize_t blocks, Py_ssize_t count
) noexcept nogil:
    """The only stage, on blocks that are all dense, such as a crop's rows. Each one's last granule overlaps."""
    cdef const Operand *operands = <const Operand *>p.operands
    cdef const Stage *stage = <const Stage *>p.stages
    cdef int target = stage.target, a = stage.sources[0], b = stage.sources[1], c = stage.sources[2]
    cdef Py_ssize_t last = count - GRANULE, _
    cdef Row body = row_of(stage, data, corners, count - count % GRANULE), tail = row_of(stage, data, corners, GRANULE)
    cdef RowKernel kernel = <RowKernel>stage.kernel
    move(&tail, last * operands[target].size, last * operands[a].size, last * operands[b].size, last * operands[c].size)
    for _ in range(blocks):
        if blocks > 1:
            fetch_start(body.a + steps[a], count * operands[a].size)
            fetch_start(body.b + steps[b], count * operands[b].size)
        kernel(&body)
        if body.count < count:
            kernel(&tail)
        move(&body, steps[target], steps[a], steps[b], steps[c])
        move(&tail, steps[target], steps[a], steps[b], steps[c])


cdef inline void fetch_start(const char *row, Py_ssize_t size) noexcept nogil:
    """The hardware follows a row only after a few lines of it have come late."""
    cdef Py_ssize_t line
    for line in range(0, min(size, <Py_ssize_t>FETCHED_BYTES), 64):
        prefetch(row + line)


cdef inline void move(Row *row, Py_ssize_t target, Py_ssize_t a, Py_ssize_t b, Py_ssize_t c) noexcept nogil:
    row.target, row.a, row.b, row.c = row.target + target, row.a + a, row.b + b, row.c + c


cdef inline bint overwrites_input(const Elementwise *p, char **values) noexcept nogil:
    cdef int output, index
    for output in range(p.input_count, p.operand_count):
        for index in range(p.input_count):
            if values[output] == values[index]:
                return True
    return False


cdef void refresh(
    TileContents *tile, const Operand *operand, char *target, const char *source, Block block
) noexcept nogil:
    if not holds(tile, source, block):
        gather(operand, target, source, block)
        tile.source, tile.block = source, block


cdef inline bint holds(const TileContents *tile, const char *source, Block block) noexcept nogil:
    """A block that fits in another is the start of it, since only whole rows and planes are stacked."""
    return (tile.source == source and tile.block.columns >= block.columns and tile.block.rows >= block.rows
            and tile.block.planes >= block.planes)


cdef inline Row row_of(const Stage *stage, char **data, char **values, Py_ssize_t count) noexcept nogil:
    cdef const void *constants = <const void *>data[stage.table] if stage.table else <const void *>stage.constants
    return Row(count, values[stage.target], values[stage.sources[0]], values[stage.sources[1]],
               values[stage.sources[2]], constants, <Lane>stage.lane, <Lane>stage.target_lane)


cdef inline void run_stages(const Elementwise *p, char **data, char **values, Py_ssize_t count) noexcept nogil:
    cdef const Stage *stage = <const Stage *>p.stages
    cdef Row row
    cdef int _
    for _ in range(p.stage_count):
        row = row_of(stage, data, values, count)
        (<RowKernel>stage.kernel)(&row)
        stage += 1


cdef void run_tail(
    const Elementwise *p, char **data, char **values, Py_ssize_t done, Py_ssize_t count, char *spare
) noexcept nogil:
    """Less than a granule goes through the same row kernels, so a result never depends on its position.

    If no output replaces an input, the last whole granule is simply computed again.
    """
    cdef const Operand *operands = <const Operand *>p.operands
    cdef char *tails[MOST_VALUES]
    cdef bint can_repeat = done > 0 and not overwrites_input(p, values)
    cdef Py_ssize_t size
    cdef int index
    for index in range(p.value_count):
        tails[index] = values[index]
        if index >= p.operand_count:
            continue
        size = operands[index].size
        tails[index] = values[index] + (count - GRANULE) * size if can_repeat else spare + index * GRANULE * 8
        if not can_repeat and index < p.input_count:
            copy_row(tails[index], values[index] + done * size, (count - done) * size)
    run_stages(p, data, tails, GRANULE)
    if not can_repeat:
        for index in range(p.input_count, p.operand_count):
            size = operands[index].size
            copy_row(values[index] + done * size, tails[index], (count - done) * size)
