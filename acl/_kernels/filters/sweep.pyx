"""The one driver of the image filters. For each output row, vertical passes make a few lines in scratch from the rows
of the image, the lines get their left and right borders, and horizontal passes make the result from them.
"""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.filters.frame cimport CONSTANT, REFLECT, Frame, inside, plane_of
from acl._kernels.filters.row_pass cimport Pass, PassRow, RowPass
from acl._kernels.movement.repack cimport Repack, repack
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport U8, U16, U32, U64, VEC_BYTES, Lane, Vec

cdef enum:
    DIRECT, RUNNING, BANDED, RING, ELEMENT  # How the lines are made: see the functions below.

cdef enum:
    MOST_PASSES = 6
    COPY_BYTES = 256  # The longest step of a pass.


# A `Pass`, whatever the size of the image.
cdef struct PassRecipe:
    Address run
    Py_ssize_t taps
    Address places  # Of a horizontal pass's taps, as int32s: a line, and how many pixels to the right.
    Address weights  # 0 if it has none.
    int operand
    Py_ssize_t line  # The one that it writes, if `operand` is 0.
    Py_ssize_t before, after  # How many pixels beyond the row it makes too.
    Py_ssize_t ahead_bytes
    int64_t bias, multiplier
    int shift
    float divisor


cdef struct FilterSweep:
    Frame frame
    int method
    int vertical_passes
    int passes
    Address recipes  # The vertical passes, then the horizontal ones.
    Address element_lines  # See `element_lines` in filter_tables.pyx.
    Py_ssize_t window_height, channels
    Py_ssize_t band  # Output rows per iteration of the window.
    Py_ssize_t lines
    Py_ssize_t line_bytes
    Py_ssize_t line_pixel_bytes
    Py_ssize_t result_bytes  # Of an output's row.
    Py_ssize_t widening  # A line's bytes per byte of the image.
    # Places in scratch, which starts with room for a table of taps.
    Py_ssize_t copies, copied, copy_mask  # Rows shorter than a step are read from copies: those, and whose they are.
    Py_ssize_t offsets  # Of every horizontal pass's taps.
    Py_ssize_t result  # A row that the last pass can't write in place.
    Py_ssize_t blank  # A row of the constant border.
    Py_ssize_t first_line  # Its first real pixel.
    Py_ssize_t spare  # Rows for the method's own use, `line_bytes` apart.
    bint halves  # Keep every other row and column of what the last pass leaves in scratch.
    Repack halving


cdef struct SweepState:
    const FilterSweep *sweep
    Pass[MOST_PASSES] chain
    char *scratch
    const char *source  # The plane.
    const char *ahead[2]  # The outputs' rows.
    bint is_narrow


cdef inline void copy_bytes(char *target, const char *source, Py_ssize_t size) noexcept nogil:
    if size <= 32:
        v.copy_short(target, source, size)
    else:
        memcpy(target, source, size)


cdef inline Py_ssize_t row_address(const SweepState *at, Py_ssize_t y) noexcept nogil:
    cdef const Frame *frame = &at.sweep.frame
    y = inside(frame.border, y, frame.height)
    if y < 0:
        return <Py_ssize_t>at.scratch + at.sweep.blank
    return <Py_ssize_t>(copy_of(at, y) if at.is_narrow else at.source + y * frame.strides[0].row)


cdef const char *copy_of(const SweepState *at, Py_ssize_t y) noexcept nogil:
    cdef const FilterSweep *sweep = at.sweep
    cdef const char *row = at.source + y * sweep.frame.strides[0].row
    cdef const char **original = <const char **>(at.scratch + sweep.copied) + (y & sweep.copy_mask)
    cdef char *copy = at.scratch + sweep.copies + (y & sweep.copy_mask) * COPY_BYTES
    if original[0] != row:
        original[0] = row
        copy_bytes(copy, row, sweep.frame.width * sweep.frame.pixel_bytes)
    return copy


cdef inline void run(const Pass *how, Py_ssize_t taps, Address base, const Py_ssize_t *offsets, char *target,
                     const char *ahead) noexcept nogil:
    cdef PassRow row = PassRow(taps, base, offsets, target, ahead)
    (<RowPass>how.run)(how, &row)


cdef inline void run_on_rows(const SweepState *at, const Pass *how, Py_ssize_t top, Py_ssize_t taps,
                             char *target) noexcept nogil:
    cdef Py_ssize_t *table = <Py_ssize_t *>at.scratch
    cdef Py_ssize_t tap
    for tap in range(taps):
        table[tap] = row_address(at, top + tap)
    run(how, taps, 0, table, target, at.ahead[how != at.chain])


cdef inline Py_ssize_t run_on_two(const SweepState *at, Py_ssize_t a, Py_ssize_t b, char *target) noexcept nogil:
    cdef Py_ssize_t[2] table = [a, b]
    run(&at.chain[0], 2, 0, table, target, at.ahead[0])
    return <Py_ssize_t>target


cdef inline void make_directly(const SweepState *at, Py_ssize_t y) noexcept nogil:
    cdef const Pass *how
    cdef int index
    for index in range(at.sweep.vertical_passes):
        how = &at.chain[index]
        run_on_rows(at, how, y - (how.taps >> 1), how.taps, at.scratch + how.target)


cdef inline void make_by_running_sum(const SweepState *at, Py_ssize_t y, bint is_first) noexcept nogil:
    """The pass adds its first tap to the line, and subtracts its second."""
    cdef const FilterSweep *sweep = at.sweep
    cdef Py_ssize_t top = y - sweep.frame.radius_y, size = sweep.frame.width * sweep.line_pixel_bytes, entering
    cdef char *line = at.scratch + sweep.first_line
    cdef char *zeros = at.scratch + sweep.spare
    if not is_first:
        run_on_two(at, row_address(at, top + sweep.window_height - 1), row_address(at, top - 1), line)
        return
    memset(line, 0, size)
    memset(zeros, 0, size)
    for entering in range(top, top + sweep.window_height):
        run_on_two(at, row_address(at, entering), <Py_ssize_t>zeros, line)


cdef inline void make_in_bands(const SweepState *at, Py_ssize_t y) noexcept nogil:
    """As van Herk's: what a band's windows share is combined once, then with the rows above it and those below.

    Nothing is subtracted and bands start at fixed rows, so a float sum doesn't depend on where a thread starts.
    """
    cdef const FilterSweep *sweep = at.sweep
    cdef Py_ssize_t top = y - sweep.frame.radius_y, bottom = top + sweep.window_height - 1
    cdef Py_ssize_t band = sweep.band, pitch = sweep.line_bytes, index = y % band, below, earlier
    cdef char *above = at.scratch + sweep.spare
    cdef char *prefixes = above + band * pitch
    cdef char *line = at.scratch + sweep.first_line
    if index == 0:
        run_on_rows(at, &at.chain[0], top + band - 1, sweep.window_height + 1 - band, above + (band - 1) * pitch)
        for index in range(band - 2, -1, -1):
            run_on_two(at, <Py_ssize_t>above + (index + 1) * pitch, row_address(at, top + index),
                       above + index * pitch if index else line)
        return
    below = row_address(at, bottom)
    if index > 1:  # The rows below the shared ones are combined in two lines, which take turns.
        earlier = row_address(at, bottom - 1) if index == 2 else <Py_ssize_t>prefixes + (index - 1) % 2 * pitch
        below = run_on_two(at, earlier, below, prefixes + index % 2 * pitch)
    run_on_two(at, <Py_ssize_t>above + index * pitch, below, line)


cdef inline void make_in_ring(const SweepState *at, Py_ssize_t y, bint is_first, int border) noexcept nogil:
    """A line per row of the window, for filters that aren't separable. Each new one replaces the oldest."""
    cdef const FilterSweep *sweep = at.sweep
    cdef Py_ssize_t index
    cdef char *line
    for index in range(0 if is_first else sweep.lines - 1, sweep.lines):
        line = at.scratch + sweep.first_line + <size_t>(y + index) % sweep.lines * sweep.line_bytes
        run_on_rows(at, &at.chain[0], y - sweep.frame.radius_y + index, at.chain[0].taps, line)
        extend(sweep, line, border)


cdef inline void make_for_element(const SweepState *at, Py_ssize_t y) noexcept nogil:
    """A line per distinct column of a structuring element."""
    cdef const FilterSweep *sweep = at.sweep
    cdef const int32_t *recipe = <const int32_t *>sweep.element_lines
    cdef Py_ssize_t *table = <Py_ssize_t *>at.scratch
    cdef char *first = at.scratch + sweep.first_line
    cdef Py_ssize_t line, earlier, rows, tap
    for line in range(sweep.lines):
        earlier, rows = recipe[0], recipe[1]
        for tap in range(rows):
            table[tap] = row_address(at, y - sweep.frame.radius_y + recipe[2 + tap])
        table[rows] = <Py_ssize_t>first + earlier * sweep.line_bytes
        run(&at.chain[0], rows + (earlier >= 0), 0, table, first + line * sweep.line_bytes, at.ahead[0])
        recipe += 2 + rows


cdef inline void replicate(Lane lane, char *first, char *last, Py_ssize_t margin) noexcept nogil:
    """Lines have a vector's room beyond their margins."""
    cdef Vec left = v.broadcast(lane, first), right = v.broadcast(lane, last)
    cdef Py_ssize_t at = 0
    while at < margin:
        v.store(first - at - VEC_BYTES, left)
        v.store(last + v.size_of(lane) + at, right)
        at += VEC_BYTES


cdef void extend(const FilterSweep *sweep, char *first, int border) noexcept nogil:
    """Fill a line's margins. Working outwards on both sides at once lets a reflection be reflected again."""
    cdef Py_ssize_t size = sweep.line_pixel_bytes, margin = sweep.frame.radius_x * size, at = size
    cdef char *last = first + (sweep.frame.width - 1) * size
    cdef bint reflects = border == REFLECT and first != last
    if border == CONSTANT:
        return
    if reflects or size > 8 or size & (size - 1):
        while at <= margin:
            copy_bytes(first - at, first + at * reflects, size)
            copy_bytes(last + at, last - at * reflects, size)
            at += size
    elif size == 1:
        replicate(U8, first, last, margin)
    elif size == 2:
        replicate(U16, first, last, margin)
    elif size == 4:
        replicate(U32, first, last, margin)
    else:
        replicate(U64, first, last, margin)


cdef void make_lines(const SweepState *at, Py_ssize_t y, bint is_first, int border) noexcept nogil:
    cdef const FilterSweep *sweep = at.sweep
    cdef Py_ssize_t index
    if sweep.method == RING:
        make_in_ring(at, y, is_first, border)
        return
    if sweep.method == DIRECT:
        make_directly(at, y)
    elif sweep.method == RUNNING:
        make_by_running_sum(at, y, is_first)
    elif sweep.method == BANDED:
        make_in_bands(at, y)
    else:
        make_for_element(at, y)
    for index in range(sweep.lines):
        extend(sweep, at.scratch + sweep.first_line + index * sweep.line_bytes, border)


cdef inline void fill(char *target, Py_ssize_t size, Vec value) noexcept nogil:
    cdef Py_ssize_t offset = 0
    while offset < size:
        v.store(target + offset, value)
        offset += VEC_BYTES


cdef inline Py_ssize_t place_of(const FilterSweep *sweep, Py_ssize_t line, Py_ssize_t pixel) noexcept nogil:
    return sweep.first_line + line * sweep.line_bytes + pixel * sweep.line_pixel_bytes


cdef void prepare_passes(SweepState *at) noexcept nogil:
    """Applies their recipes to this image and this scratch."""
    cdef const FilterSweep *sweep = at.sweep
    cdef const PassRecipe *recipe = <const PassRecipe *>sweep.recipes
    cdef Py_ssize_t *offsets = <Py_ssize_t *>(at.scratch + sweep.offsets)
    cdef const int32_t *places
    cdef Py_ssize_t index, tap
    cdef Pass *how
    for index in range(sweep.passes):
        how, places = &at.chain[index], <const int32_t *>recipe.places
        how.run, how.taps, how.offsets, how.operand = recipe.run, recipe.taps, <Address>offsets, recipe.operand
        how.weights = recipe.weights if recipe.weights else <Address>at.scratch  # They are loaded, though unused.
        how.count = (recipe.before + sweep.frame.width + recipe.after) * sweep.channels
        how.target, how.line_bytes = place_of(sweep, recipe.line, -recipe.before), sweep.line_bytes
        how.ahead_bytes, how.divisor = recipe.ahead_bytes, recipe.divisor
        how.bias, how.multiplier, how.shift = recipe.bias, recipe.multiplier, recipe.shift
        for tap in range(recipe.taps if places else 0):
            offsets[0] = place_of(sweep, places[2 * tap], places[2 * tap + 1])
            offsets += 1
        recipe += 1


cdef inline void prepare_scratch(const SweepState *at) noexcept nogil:
    """A constant border's margins hold what the vertical passes make of rows far below the image, for good."""
    cdef const FilterSweep *sweep = at.sweep
    cdef Vec constant = v.splat(U32, sweep.frame.border_bits)
    if at.is_narrow:
        fill(at.scratch + sweep.copied, (sweep.copy_mask + 1) * sizeof(char *), v.zero())
        fill(at.scratch + sweep.copies, (sweep.copy_mask + 1) * COPY_BYTES, constant)
    if sweep.frame.border == CONSTANT:
        fill(at.scratch + sweep.blank, max(sweep.frame.width * sweep.frame.pixel_bytes, COPY_BYTES), constant)
        make_lines(at, (sweep.frame.height + sweep.frame.radius_y) * sweep.band, True, REFLECT)


cdef inline const Py_ssize_t *offsets_in_ring(const SweepState *at, const Pass *how, Py_ssize_t y) noexcept nogil:
    """The pass's taps, where the ring has them at this row."""
    cdef const FilterSweep *sweep = at.sweep
    cdef Py_ssize_t *table = <Py_ssize_t *>at.scratch
    cdef Py_ssize_t turn = y % sweep.lines * sweep.line_bytes, whole = sweep.lines * sweep.line_bytes, tap, offset
    cdef Py_ssize_t end = sweep.first_line - sweep.frame.radius_x * sweep.line_pixel_bytes + whole
    for tap in range(how.taps):
        offset = (<const Py_ssize_t *>how.offsets)[tap] + turn
        table[tap] = offset - whole if offset >= end else offset
    return table


cdef inline void halve(const FilterSweep *sweep, char *target, const char *source) noexcept nogil:
    cdef Py_ssize_t size = sweep.frame.pixel_bytes, pixels = (sweep.frame.width + 1) // 2, index
    if sweep.halving.units_per_block:
        repack(&sweep.halving, target, source, pixels)
        return
    for index in range(pixels):
        copy_bytes(target + index * size, source + 2 * index * size, size)


cdef inline void finish_row(const SweepState *at, char **planes, Py_ssize_t y) noexcept nogil:
    """Run the horizontal passes, which prefetch the row of the image that enters next."""
    cdef const FilterSweep *sweep = at.sweep
    cdef const Frame *frame = &sweep.frame
    cdef Py_ssize_t entering = min(((y + 1) << sweep.halves) + frame.radius_y, frame.height - 1)
    cdef const Py_ssize_t *offsets
    cdef const Pass *how
    cdef char *result = at.scratch + sweep.result
    cdef char *target
    cdef bint is_indirect
    cdef int index
    for index in range(sweep.vertical_passes, sweep.passes):
        how = &at.chain[index]
        target = planes[how.operand] + y * frame.strides[how.operand].row if how.operand else at.scratch + how.target
        is_indirect = how.operand != 0 and (at.is_narrow or sweep.halves)
        offsets = offsets_in_ring(at, how, y) if sweep.method == RING else <const Py_ssize_t *>how.offsets
        run(how, how.taps, <Address>at.scratch, offsets, result if is_indirect else target,
            at.source + entering * frame.strides[0].row)
        if sweep.halves:
            halve(sweep, target, result)
        elif is_indirect:
            copy_bytes(target, result, sweep.result_bytes)


cdef void sweep_rows(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The window is images, planes and bands of rows."""
    cdef const FilterSweep *sweep = <const FilterSweep *>parameters
    cdef const Frame *frame = &sweep.frame
    cdef Py_ssize_t first = window.start[2] * sweep.band, stop = min(window.stop[2] * sweep.band, frame.height)
    cdef int outputs = (<const PassRecipe *>sweep.recipes)[sweep.passes - 1].operand, operand
    cdef Py_ssize_t image, plane, y
    cdef char *planes[3]
    cdef SweepState at
    at.sweep, at.is_narrow = sweep, frame.width * sweep.channels < VEC_BYTES
    # Lines lie across cache lines as the image does, so that aligning a pass's stores aligns its loads too.
    at.scratch = scratch + (0 if sweep.method == RUNNING else <size_t>operands[0] * sweep.widening & 48)
    at.source = at.ahead[0] = at.ahead[1] = scratch
    prepare_passes(&at)
    prepare_scratch(&at)
    for image in range(window.start[0], window.stop[0]):
        for plane in range(window.start[1], window.stop[1]):
            for operand in range(outputs + 1):
                planes[operand] = plane_of(frame, operands, operand, image, plane)
            at.source = planes[0]
            for y in range(first, stop):
                at.ahead[0] = planes[1] + y * frame.strides[1].row
                at.ahead[1] = planes[outputs] + y * frame.strides[outputs].row
                make_lines(&at, y << sweep.halves, y == first, frame.border)
                finish_row(&at, planes, y)


def pack_pass(PassRecipe recipe):
    return PyBytes_FromStringAndSize(<const char *>&recipe, sizeof(recipe))


def sweep(FilterSweep parameters):
    if parameters.passes > MOST_PASSES:
        raise TypeError("a sweep has too many passes")
    return bind(sweep_rows, &parameters, sizeof(parameters))
