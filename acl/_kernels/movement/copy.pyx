"""The strided copy, with a function for each method that copy_layout.pxd names."""

from libc.stdlib cimport llabs
from libc.string cimport memcpy

from acl._kernels cimport simd as v
from acl._kernels.movement cimport copy_layout as layouts
from acl._kernels.movement.copy_layout cimport CopyAxis, CopyLayout, listed_offsets, outer_axes
from acl._kernels.movement.lines cimport load_lines, load_rows, store_lines, store_rows
from acl._kernels.movement.repack cimport Repack, repack
from acl._kernels.movement.strided cimport (
    Listed, Outer, Place, copy_spaced, for_unit_size, gather_loop, place_after, place_of
)
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport BLOCK_BYTES, U8, U16, U32, U64, VEC_BYTES, Lane, Vec

cdef enum:
    UNIT_COLUMNS = 128  # So many lines of a transposed source stay in the first cache.
    STRIP_BYTES = 256  # A transposition writes this much of a row before it turns to the next ones,
    STRIP_ROWS = 256  # and reads this much of a column.
    FARTHEST_NEIGHBOUR = 256  # A load may run on into the next columns only if they are this near.
    FAR_APART = 2048  # Rows of a matrix that is unlikely to be in the second cache.
    STAGED_ROWS = 64
    REPEAT_BYTES = 4096


cdef struct CopyTile:
    char *target
    const char *source
    CopyAxis rows
    CopyAxis columns
    Py_ssize_t unit
    const Py_ssize_t *starts  # In the source: of each row for `interleaved`, and of each unit for `listed`.
    Py_ssize_t start_count
    const Repack *shuffle


ctypedef void (*TileCopier)(const CopyTile *tile) noexcept nogil


cdef inline CopyTile part_of(
    CopyTile t, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column, Py_ssize_t columns
) noexcept nogil:
    t.source += row * t.rows.source + column * t.columns.source
    t.target += row * t.rows.target + column * t.columns.target
    t.rows.extent, t.columns.extent = rows, columns
    return t


cdef inline void unit_loop(const void *tile, Py_ssize_t size, int piece) noexcept nogil:
    cdef CopyTile t = (<const CopyTile *>tile)[0]
    cdef Py_ssize_t first = 0, row
    cdef bint crosses = llabs(t.rows.source) < llabs(t.columns.source) or llabs(t.rows.target) < t.columns.target
    cdef Py_ssize_t strip = UNIT_COLUMNS if crosses else t.columns.extent
    cdef CopyAxis columns = t.columns
    while first < t.columns.extent:
        columns.extent = min(strip, t.columns.extent - first)
        for row in range(t.rows.extent):
            copy_spaced(t.target + row * t.rows.target + first * columns.target,
                        t.source + row * t.rows.source + first * columns.source, columns, size, piece)
        first += strip


cdef inline void prefetch_lines(const char *first, Py_ssize_t step, Py_ssize_t count) noexcept nogil:
    """The hardware doesn't follow the short runs of a transposition."""
    cdef Py_ssize_t line
    for line in range(count):
        v.prefetch(first + line * step)


cdef inline void turn_triples(CopyTile t) noexcept nogil:
    """Each unit moves with one byte more, which the next row's has in the source and the next column's overwrites."""
    cdef Py_ssize_t first = 0, step = t.columns.source, row, left
    cdef const char *source
    cdef char *target
    while first < t.columns.extent:
        for row in range(t.rows.extent):
            target, source = t.target + row * t.rows.target + 3 * first, t.source + 3 * row + first * step
            left = min(<Py_ssize_t>UNIT_COLUMNS, t.columns.extent - first)
            prefetch_lines(target + 2 * t.rows.target, 64, (3 * left + 127) // 64)
            prefetch_lines(source + 96 + row % 16 * (left // 16) * step, step, left // 16)  # Rows share these lines.
            while left >= 4:
                memcpy(target, source, 4)
                memcpy(target + 3, source + step, 4)
                memcpy(target + 6, source + 2 * step, 4)
                memcpy(target + 9, source + 3 * step, 4)
                target, source, left = target + 12, source + 4 * step, left - 4
        first += UNIT_COLUMNS


cdef void units(const CopyTile *tile) noexcept nogil:
    """Any strides, a unit at a time."""
    cdef CopyTile t = tile[0]
    cdef Py_ssize_t body = (t.columns.extent - 1) // 4 * 4
    cdef CopyTile last_row
    if t.unit == llabs(t.rows.source) == t.columns.target == 3 and t.rows.extent > 1 and body > 0:  # Pixels, turned.
        if t.rows.source < 0:
            t = part_of(t, t.rows.extent - 1, t.rows.extent, 0, t.columns.extent)
            t.rows.source, t.rows.target = -t.rows.source, -t.rows.target
        turn_triples(part_of(t, 0, t.rows.extent - 1, 0, body))
        last_row = part_of(t, t.rows.extent - 1, 1, 0, body)
        units(&last_row)
        t = part_of(t, 0, t.rows.extent, body, t.columns.extent - body)
    for_unit_size(unit_loop, &t, t.unit)


cdef void listed(const CopyTile *tile) noexcept nogil:
    """Each row is several short axes, which are dense in the target."""
    cdef Listed job
    job.target, job.source, job.offsets = tile.target, tile.source, tile.starts
    job.count, job.step, job.rows = tile.start_count, tile.unit, tile.rows
    for_unit_size(gather_loop, &job, tile.unit)


cdef void runs(const CopyTile *tile) noexcept nogil:
    """The columns are consecutive bytes."""
    cdef Py_ssize_t row
    for row in range(tile.rows.extent):
        memcpy(tile.target + row * tile.rows.target, tile.source + row * tile.rows.source, tile.columns.extent)


cdef void shuffled(const CopyTile *tile) noexcept nogil:
    """The target's rows are dense, and a block of the source holds whole columns, in any order."""
    cdef CopyTile t = tile[0]
    cdef Py_ssize_t row
    for row in range(t.rows.extent):
        repack(t.shuffle, t.target + row * t.rows.target, t.source + row * t.rows.source, t.columns.extent)


cdef inline void splat_rows(const CopyTile *tile, Lane lane) noexcept nogil:
    cdef CopyTile t = tile[0]
    cdef Py_ssize_t size = t.columns.extent * v.size_of(lane), at, row
    cdef Vec value = v.broadcast(lane, t.source)
    cdef CopyTile rim
    if size < VEC_BYTES and t.rows.source == 0:  # Each row is one unit, from the vector.
        rim = t
        rim.source, rim.unit, rim.rows.extent = <const char *>&value, size, 1
        rim.columns = t.rows
        units(&rim)
        return
    for row in range(t.rows.extent):
        value, at = v.broadcast(lane, t.source + row * t.rows.source), 0
        if size < VEC_BYTES:
            v.store_first(t.target, value, size)
        else:
            while at < size - VEC_BYTES:
                v.store(t.target + at, value)
                at += VEC_BYTES
            v.store(t.target + size - VEC_BYTES, value)
        t.target += t.rows.target


cdef void splat(const CopyTile *tile) noexcept nogil:
    """Each dense row repeats one lane."""
    for_lane(splat_rows, tile)


cdef void repeated(const CopyTile *tile) noexcept nogil:
    """Each dense row repeats one unit of any size: what has been written is copied on."""
    cdef Py_ssize_t size = tile.columns.extent * tile.unit, row, done, period
    cdef char *target
    for row in range(tile.rows.extent):
        target = tile.target + row * tile.rows.target
        memcpy(target, tile.source + row * tile.rows.source, tile.unit)
        done = period = tile.unit
        while done < size:
            memcpy(target + done, target, min(period, size - done))
            done += period
            period = done if period < REPEAT_BYTES else period


cdef inline void for_lane(void (*loop)(const CopyTile *, Lane) noexcept nogil, const CopyTile *tile) noexcept nogil:
    if tile.unit == 1:
        loop(tile, U8)
    elif tile.unit == 2:
        loop(tile, U16)
    elif tile.unit == 4:
        loop(tile, U32)
    else:
        loop(tile, U64)


cdef inline void transpose_wide(CopyTile t, Lane lane, Py_ssize_t row_count) noexcept nogil:
    """A block of rows by a vector of columns at a time, of which `row_count` are stored. Last steps overlap."""
    cdef int side = BLOCK_BYTES // v.size_of(lane)
    cdef Py_ssize_t lanes = v.lanes(lane), strip = STRIP_BYTES // v.size_of(lane), first = 0, last, row, column
    cdef bint is_scattered = v.size_of(lane) >= 4 and min(llabs(t.rows.target), llabs(t.columns.source)) >= FAR_APART
    cdef Vec[BLOCK_BYTES] square
    while first < t.columns.extent:
        last, row = min(first + strip, t.columns.extent), 0
        while row < t.rows.extent:
            row, column = min(row, t.rows.extent - row_count), first
            while column < last:
                column = min(column, last - lanes)
                if is_scattered:
                    prefetch_lines(t.target + (row + 2 * side) * t.rows.target + column * v.size_of(lane),
                                   t.rows.target, side)
                    ahead = t.source + row * v.size_of(lane) + 128  # The four steps on a line take a quarter each.
                    prefetch_lines(ahead + (column + row // side % 4 * (lanes // 4)) * t.columns.source,
                                   t.columns.source, lanes // 4)
                load_rows(side, square, t.source + row * v.size_of(lane) + column * t.columns.source, t.columns.source)
                v.transpose_blocks(lane, square)
                store_lines(side, row_count, t.target + row * t.rows.target + column * v.size_of(lane), t.rows.target,
                            square)
                column += lanes
            row += side
        first = last


cdef inline void transpose_tall(CopyTile t, Lane lane) noexcept nogil:
    """A vector of rows by a block of columns at a time. Fewer columns than that pass through a buffer."""
    cdef int side = BLOCK_BYTES // v.size_of(lane)
    cdef Py_ssize_t lanes = v.lanes(lane), count = min(side, t.columns.extent), row = 0, column, line
    cdef Py_ssize_t size = count * v.size_of(lane)
    cdef Vec[BLOCK_BYTES] square
    cdef char[BLOCK_BYTES * VEC_BYTES] buffer
    cdef char *target
    while row < t.rows.extent:
        row, column = min(row, t.rows.extent - lanes), 0
        while column < t.columns.extent:
            column = min(column, t.columns.extent - count)
            target = t.target + row * t.rows.target + column * v.size_of(lane)
            load_lines(side, count, square, t.source + row * v.size_of(lane) + column * t.columns.source,
                       t.columns.source)
            v.transpose_blocks(lane, square)
            store_rows(side, target if count == side else buffer, t.rows.target if count == side else BLOCK_BYTES,
                       square)
            if count < side:
                for line in range(lanes):
                    v.copy_short(target + line * t.rows.target, buffer + line * BLOCK_BYTES, size)
            column += side
        row += lanes


cdef inline void transpose_lanes(const CopyTile *tile, Lane lane) noexcept nogil:
    cdef CopyTile t = tile[0], rest
    cdef Py_ssize_t side = BLOCK_BYTES // v.size_of(lane), lanes = v.lanes(lane), row = 0, rows, safe = 0
    if t.rows.extent >= side and t.columns.extent >= lanes:
        while row < t.rows.extent:
            rows = t.rows.extent - row if t.rows.extent - row < STRIP_ROWS + side else STRIP_ROWS
            transpose_wide(part_of(t, row, rows, 0, t.columns.extent), lane, side)
            row += rows
    elif t.rows.extent >= lanes:
        transpose_tall(t, lane)
    else:
        if t.rows.extent < side and 0 < t.columns.source <= FARTHEST_NEIGHBOUR:
            safe = t.columns.extent - (BLOCK_BYTES - 1) // t.columns.source - 1
        safe = safe if safe >= lanes else 0
        transpose_wide(part_of(t, 0, t.rows.extent, 0, safe), lane, t.rows.extent)
        rest = part_of(t, 0, t.rows.extent, safe, t.columns.extent - safe)
        units(&rest)


cdef void transposed(const CopyTile *tile) noexcept nogil:
    """The source's columns and the target's rows are dense."""
    for_lane(transpose_lanes, tile)


cdef void staged(const CopyTile *tile) noexcept nogil:
    """The same through a buffer, for columns so far apart that they would evict each other from the cache."""
    cdef char[STAGED_ROWS * STRIP_BYTES] buffer
    cdef Py_ssize_t strip = STRIP_BYTES // tile.unit, row = 0, column
    cdef CopyTile part
    while row < tile.rows.extent:
        column = 0
        while column < tile.columns.extent:
            part = part_of(tile[0], row, min(<Py_ssize_t>STAGED_ROWS, tile.rows.extent - row), column,
                           min(strip, tile.columns.extent - column))
            columns = CopyAxis(part.columns.extent, part.columns.source, STAGED_ROWS * part.unit)
            copy_spaced(buffer, part.source, columns, part.rows.extent * part.unit, 0)
            part.source, part.columns.source = &buffer[0], STAGED_ROWS * part.unit
            transposed(&part)
            column += strip
        row += STAGED_ROWS


cdef inline void split_channels(CopyTile t, Lane lane, int count) noexcept nogil:
    # Unless all channels are wanted, the last pixel may lack the others.
    cdef Py_ssize_t lanes = v.lanes(lane), columns = t.columns.extent - (t.rows.extent < count), column = 0
    cdef Vec[4] planes
    while column < columns and columns >= lanes:
        column = min(column, columns - lanes)
        v.load_interleaved(lane, count, t.source + column * count * v.size_of(lane), planes)
        store_lines(count, t.rows.extent, t.target + column * v.size_of(lane), t.rows.target, planes)
        column += lanes
    cdef CopyTile rest = part_of(t, 0, t.rows.extent, column, t.columns.extent - column)
    if rest.columns.extent:
        units(&rest)


cdef inline void merge_channels(CopyTile t, Lane lane, int count) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(lane), second = t.starts[1], third = t.starts[2], fourth = t.starts[3], column = 0
    cdef Vec[4] planes
    cdef const char *source
    while column < t.columns.extent:
        column = min(column, t.columns.extent - lanes)
        source = t.source + column * v.size_of(lane)
        planes[0], planes[1] = v.load(source), v.load(source + second)
        if count > 2:
            planes[2] = v.load(source + third)
        if count > 3:
            planes[3] = v.load(source + fourth)
        v.store_interleaved(lane, count, t.target + column * count * v.size_of(lane), planes)
        column += lanes


ctypedef void (*ChannelLoop)(CopyTile tile, Lane lane, int count) noexcept nogil


cdef inline void for_count(ChannelLoop loop, const CopyTile *tile, Lane lane, Py_ssize_t pixel_bytes) noexcept nogil:
    if pixel_bytes == 2 * v.size_of(lane):
        loop(tile[0], lane, 2)
    elif pixel_bytes == 3 * v.size_of(lane):
        loop(tile[0], lane, 3)
    else:
        loop(tile[0], lane, 4)


cdef inline void for_pixel(ChannelLoop loop, const CopyTile *tile, Py_ssize_t pixel_bytes) noexcept nogil:
    if tile.unit == 1:
        for_count(loop, tile, U8, pixel_bytes)
    elif tile.unit == 2:
        for_count(loop, tile, U16, pixel_bytes)
    else:
        for_count(loop, tile, U32, pixel_bytes)


cdef void deinterleaved(const CopyTile *tile) noexcept nogil:
    """The source has pixels of two to four channels, whose first ones become the target's dense rows."""
    for_pixel(split_channels, tile, tile.columns.source)


cdef void interleaved(const CopyTile *tile) noexcept nogil:
    """Two to four dense rows become the channels of the target's pixels."""
    cdef Py_ssize_t row
    cdef CopyTile plane
    if tile.columns.extent * tile.unit >= VEC_BYTES:
        for_pixel(merge_channels, tile, tile.columns.target)
        return
    for row in range(tile.rows.extent):
        plane = part_of(tile[0], row, 1, 0, tile.columns.extent)
        plane.source = tile.source + tile.starts[row]
        units(&plane)


cdef TileCopier[10] methods
methods[<int>layouts.UNITS], methods[<int>layouts.LISTED], methods[<int>layouts.RUNS] = units, listed, runs
methods[<int>layouts.SHUFFLED], methods[<int>layouts.SPLAT], methods[<int>layouts.REPEATED] = shuffled, splat, repeated
methods[<int>layouts.TRANSPOSED], methods[<int>layouts.STAGED] = transposed, staged
methods[<int>layouts.DEINTERLEAVED], methods[<int>layouts.INTERLEAVED] = deinterleaved, interleaved


cdef struct Copy:  # The window is (outer places, rows, columns).
    Address layout


cdef void run_copy(const void *parameters, char **operands, const Window *window, char *_scratch) noexcept nogil:
    cdef const CopyLayout *p = <const CopyLayout *>(<const Copy *>parameters).layout
    cdef Outer outer = Outer(<Address>outer_axes(p), p.outer_count)
    cdef Py_ssize_t[4] planes
    cdef Py_ssize_t index, rows = p.rows.extent if p.keeps_rows_whole else window.stop[1] - window.start[1]
    cdef CopyTile first
    first.source, first.target = operands[0] + p.source_start, operands[1] + p.target_start
    first.rows = p.rows
    first.columns = p.columns
    first.unit, first.shuffle, first.start_count = p.unit, &p.shuffle, p.listed_count
    first.starts = listed_offsets(p) if p.listed_count else &planes[0]
    first = part_of(first, window.start[1], rows, window.start[2], window.stop[2] - window.start[2])
    cdef CopyTile tile = first
    cdef Place place = place_of(&outer, window.start[0])
    if p.is_identity and operands[0] == operands[1]:
        return
    for index in range(4):
        planes[index] = index * p.rows.source
        if p.rows_are_operands and 0 < index < rows:
            planes[index] = operands[index + 1] - operands[0]
    for index in range(window.start[0], window.stop[0]):
        tile.source, tile.target = first.source + place.source, first.target + place.target
        methods[<int>p.method](&tile)
        place = place_after(&outer, place, index)


def strided(Copy parameters):
    return bind(run_copy, &parameters, sizeof(parameters))
