"""Lays out a strided copy: simplifies its axes, and picks two of them and a method for their tile.

It is compiled, so that a copy of a new shape takes a microsecond to plan, whichever method that shape needs.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memset

from acl._kernels.movement.copy_layout cimport (
    DEINTERLEAVED, INTERLEAVED, LISTED, REPEATED, RUNS, SHUFFLED, SPLAT, STAGED, TRANSPOSED, UNITS, CopyAxis,
    CopyLayout, CopyMethod, listed_offsets, outer_axes
)
from acl._kernels.movement.repack_pattern cimport PATTERN_BYTES, Repack, find_repack
from acl._kernels.scheduler.parameters cimport table_of
from acl._kernels.scheduler.tape cimport Places, Recipe, Register

cdef enum:
    MOST_AXES = 63  # Of more than one element: no tensor has room for more.
    NO_AXIS = MOST_AXES  # The index of an axis of one element.
    LONG_RUN_BYTES = 1024
    SHORT_AXIS = 8  # A loop over fewer units than this costs more to start than to run.
    MOST_LISTED = 2048  # Units, and
    LISTED_SPAN = 32768  # their bytes in the source: both stay in the first-level cache.
    CROWDED_STRIDE = 512  # Lines that are a multiple of this apart share a few sets of that cache.
    MOST_WHOLE_ROWS = 256
    BYTES_PER_NANOSECOND = 30


cdef struct Copying:
    CopyAxis[MOST_AXES + 1] axes  # The target's fastest first.
    int count
    uint64_t taken  # A bit for each axis that the tile covers.
    int listed  # How many of the first axes the tile lists the units of.
    CopyLayout layout


cdef void begin(Copying *c, Py_ssize_t item_bytes) noexcept:
    memset(&c.layout, 0, sizeof(c.layout))
    c.count, c.taken, c.listed, c.layout.unit, c.layout.is_identity = 0, 0, 0, item_bytes, True
    c.axes[NO_AXIS] = CopyAxis(1, 0, 0)


cdef bint add_axis(Copying *c, CopyAxis axis) except -1:
    """Takes an axis, going forwards in the target. Returns whether it has any elements."""
    cdef int place = c.count
    if axis.extent <= 1:
        return axis.extent == 1
    if c.count == MOST_AXES:
        raise MemoryError("a copy must have fewer than 2**63 elements")
    c.layout.is_identity &= axis.source == axis.target
    axis = walked_backwards(&c.layout, axis) if axis.target < 0 else axis
    while place and c.axes[place - 1].target > axis.target:
        c.axes[place] = c.axes[place - 1]
        place -= 1
    c.axes[place], c.count = axis, c.count + 1
    return True


cdef bint start(Copying *c, shape, Py_ssize_t item_bytes, source, target) except -1:
    """Returns whether there are any elements."""
    begin(c, item_bytes)
    for index in range(len(shape)):
        if not add_axis(c, CopyAxis(shape[index], source[index], target[index])):
            return False
    return True


cdef CopyAxis walked_backwards(CopyLayout *layout, CopyAxis axis) noexcept:
    layout.source_start += (axis.extent - 1) * axis.source
    layout.target_start += (axis.extent - 1) * axis.target
    return CopyAxis(axis.extent, -axis.source, -axis.target)


cdef void merge_axes(Copying *c, bint grows_unit) noexcept:
    cdef int count = 0, index
    cdef CopyAxis axis
    cdef CopyAxis *last = NULL
    for index in range(c.count):
        axis = c.axes[index]
        if grows_unit and not count and axis.source == axis.target == c.layout.unit:
            c.layout.unit *= axis.extent
        elif count and axis.source == last.extent * last.source and axis.target == last.extent * last.target:
            last.extent *= axis.extent
        else:
            last, count = &c.axes[count], count + 1
            last[0] = axis
    c.count = count


cdef bint take(Copying *c, CopyMethod method, int rows, int columns) noexcept:
    """Makes the tile of these axes, either of which may be past the last."""
    rows, columns = rows if rows < c.count else NO_AXIS, columns if columns < c.count else NO_AXIS
    c.layout.method, c.layout.rows, c.layout.columns = method, c.axes[rows], c.axes[columns]
    c.taken = <uint64_t>1 << rows | <uint64_t>1 << columns
    return True


cdef int dense_source_axis(const Copying *c) noexcept:
    """The first after the target's fastest along which the source's units adjoin."""
    cdef int index
    for index in range(1, c.count):
        if llabs(c.axes[index].source) == c.layout.unit:
            return index
    return NO_AXIS


cdef bint is_lane(Py_ssize_t unit, Py_ssize_t widest) noexcept:
    return unit <= widest and not unit & (unit - 1)


cdef bint interleaves(Py_ssize_t unit, Py_ssize_t channels, CopyAxis pixels) noexcept:
    return is_lane(unit, 4) and 2 <= channels <= 4 and pixels.source == unit and pixels.target == channels * unit


cdef bint take_few_channels(Copying *c) noexcept:
    """Pixels of two to four channels, on one side."""
    cdef CopyAxis first = c.axes[0]
    cdef Py_ssize_t unit = c.layout.unit
    cdef int channels = dense_source_axis(c)
    if c.count > 1 and interleaves(unit, first.extent, c.axes[1]) and c.axes[1].extent >= SHORT_AXIS:
        return take(c, INTERLEAVED, 0, 1)
    if is_lane(unit, 4) and first.source in (2 * unit, 3 * unit, 4 * unit) and first.extent >= SHORT_AXIS:
        return c.axes[channels].extent * unit <= first.source and take(c, DEINTERLEAVED, channels, 0)
    return False


cdef bint take_shuffle(Copying *c, int columns) noexcept:
    """Columns of a few bytes each. If they are the second axis, the first rearranges each one's units."""
    cdef Py_ssize_t unit = c.layout.unit, column_bytes = unit * (c.axes[0].extent if columns else 1), byte
    cdef Py_ssize_t[PATTERN_BYTES] offsets
    if columns >= c.count or column_bytes > PATTERN_BYTES or c.axes[columns].target != column_bytes:
        return False
    cdef CopyAxis axis = c.axes[columns]
    cdef Py_ssize_t direction = -1 if axis.source < 0 else 1  # A backward walk is the mirror image of a forward one.
    memset(offsets, 0, sizeof(offsets))
    for byte in range(column_bytes):
        offsets[byte] = direction * (byte // unit * c.axes[0].source + byte % unit)
    cdef Repack how = find_repack(offsets, column_bytes, direction * axis.source)
    if how.units_per_block < (1 if columns else 2) or axis.extent < 4 * (how.units_per_block + how.margin):
        return False
    if direction < 0:
        how.unit_stride, how.lowest = axis.source, 1 - PATTERN_BYTES - how.lowest
        for byte in range(PATTERN_BYTES):
            how.pattern[byte] = PATTERN_BYTES - 1 - how.pattern[byte]
    take(c, SHUFFLED, columns + 1, columns)
    c.layout.shuffle, c.taken = how, c.taken | 1
    return True


cdef bint take_dense_rows(Copying *c) noexcept:
    cdef int across = dense_source_axis(c)
    cdef CopyAxis first = c.axes[0], rows = c.axes[across]
    cdef Py_ssize_t unit = c.layout.unit
    cdef int long_axis = 2 if c.count > 2 and c.axes[1].extent < SHORT_AXIS <= c.axes[2].extent else 1
    if c.count > 1 and first.source == 0 and c.axes[long_axis].source == 0 and is_lane(unit, 8):  # A constant rim.
        return take(c, SPLAT, long_axis, 0)
    if first.source == 0 and first.extent * unit > PATTERN_BYTES:
        if is_lane(unit, 8):
            return take(c, SPLAT, 1, 0)
        return first.extent >= 4 * SHORT_AXIS and take(c, REPEATED, 1, 0)
    if take_shuffle(c, 1):
        return True
    if across != NO_AXIS and is_lane(unit, 8) and max(rows.extent, first.extent) * unit >= PATTERN_BYTES:
        if first.source % CROWDED_STRIDE == 0 and min(rows.extent, first.extent) >= 8 * SHORT_AXIS:
            return take(c, STAGED, across, 0)
        return take(c, TRANSPOSED, across, 0)
    return take_shuffle(c, 0)


cdef void take_any_units(Copying *c) noexcept:
    """The target's fastest axis with the source's, unless short axes would leave the tile too small."""
    cdef Py_ssize_t finest = llabs(c.axes[0].source)
    cdef int rows = 1, index
    for index in range(1, c.count):
        if c.axes[0].extent < SHORT_AXIS <= c.axes[index].extent:
            take(c, UNITS, 0, index)
            return
        if 0 < llabs(c.axes[index].source) < finest:
            rows, finest = index, llabs(c.axes[index].source)
    take(c, UNITS, rows, 0)


cdef void take_list(Copying *c) noexcept:
    """The target's fastest axes as one list of offsets, if several fit. At least one axis is left for threads."""
    cdef Py_ssize_t units = 1
    cdef int listed = 0, rows, index
    cdef CopyAxis axis
    while listed < c.count - 1:
        axis = c.axes[listed]
        if axis.target != c.layout.unit * units or axis.extent * units > MOST_LISTED:
            break
        if axis.extent * llabs(axis.source) > LISTED_SPAN:
            break
        units, listed = units * axis.extent, listed + 1
    if listed < 2:
        return
    rows = listed
    for index in range(listed, c.count):
        rows = index if llabs(c.axes[index].source) < llabs(c.axes[rows].source) else rows
    take(c, LISTED, rows, NO_AXIS)
    c.taken, c.listed, c.layout.listed_count = c.taken | ((<uint64_t>1 << listed) - 1), listed, units


cdef void take_tile(Copying *c) noexcept:
    cdef CopyLayout *layout = &c.layout
    if not c.count or layout.unit >= LONG_RUN_BYTES:
        take(c, RUNS, 0, NO_AXIS)
        layout.columns = CopyAxis(layout.unit, 1, 1)
        return
    if c.axes[0].target != layout.unit or not (take_few_channels(c) or take_dense_rows(c)):
        take_any_units(c)
    cdef bint is_small = layout.method == TRANSPOSED and max(layout.rows.extent, layout.columns.extent) < 2 * SHORT_AXIS
    if is_small or (layout.method == UNITS and c.axes[0].extent < 2 * SHORT_AXIS):
        take_list(c)
    if layout.method in (TRANSPOSED, STAGED, DEINTERLEAVED) and layout.rows.source < 0:
        layout.rows = walked_backwards(layout, layout.rows)


cdef void list_offsets(const Copying *c, Py_ssize_t *offsets) noexcept:
    cdef Py_ssize_t done = 1, at
    cdef int index
    offsets[0] = 0
    for index in range(c.listed):
        for at in range(done, done * c.axes[index].extent):
            offsets[at] = offsets[at - done] + c.axes[index].source
        done *= c.axes[index].extent


cdef tuple finished(Copying *c):
    cdef CopyLayout *layout = &c.layout
    cdef Py_ssize_t places = 1, rows = layout.rows.extent, columns = layout.columns.extent
    cdef int index
    cdef Py_ssize_t size = sizeof(CopyLayout) + (c.count + 1) * sizeof(CopyAxis)
    memory = PyBytes_FromStringAndSize(NULL, size + layout.listed_count * sizeof(Py_ssize_t))
    cdef CopyLayout *stored = <CopyLayout *>memset(PyBytes_AS_STRING(memory), 0, size)
    outer_axes(stored)[0] = c.axes[NO_AXIS]
    for index in range(c.count):
        if not c.taken >> index & 1:
            outer_axes(stored)[layout.outer_count] = c.axes[index]
            layout.outer_count, places = layout.outer_count + 1, places * c.axes[index].extent
    layout.outer_count = max(layout.outer_count, 1)
    layout.keeps_rows_whole = layout.method in (INTERLEAVED, DEINTERLEAVED) or (
        layout.method in (TRANSPOSED, STAGED, UNITS) and rows < min(columns, <Py_ssize_t>MOST_WHOLE_ROWS)
    )
    stored[0] = layout[0]
    if c.listed:
        list_offsets(c, listed_offsets(stored))
    cdef double units = <double>places * rows * (1 if layout.method == RUNS else columns) * max(layout.listed_count, 1)
    if layout.method == SHUFFLED:
        units *= layout.shuffle.unit_bytes // layout.unit
    cdef double nanoseconds = units * (<double>layout.unit / <int>BYTES_PER_NANOSECOND)
    nanoseconds += units / 2 if layout.method in (UNITS, LISTED) else 0
    window = places, 1 if layout.keeps_rows_whole else rows, columns
    return table_of(memory, None), window, nanoseconds


cdef tuple NOTHING = (table_of(bytes(sizeof(CopyLayout)), None), (0, 0, 0), 0.0)


cdef tuple laid_out(Copying *c):
    merge_axes(c, True)
    take_tile(c)
    return finished(c)


def lay_out_copy(shape, Py_ssize_t item_bytes, source, target):
    """The table of a `CopyLayout`, its window and its time in nanoseconds."""
    cdef Copying c
    return laid_out(&c) if start(&c, shape, item_bytes, source, target) else NOTHING


@cython.final
cdef class CopyRecipe(Recipe):
    """`lay_out_copy` again. `places` has the registers of each axis's extent, source stride and target stride."""

    cdef Py_ssize_t item_bytes
    cdef Places places

    def __init__(self, item_bytes, places):
        self.item_bytes, self.places = item_bytes, Places(places)

    cdef make(self, const Register *registers):
        cdef Copying c
        cdef const Py_ssize_t *at = self.places.items
        begin(&c, self.item_bytes)
        while at < self.places.items + self.places.count:
            if not add_axis(&c, CopyAxis(registers[at[0]].integer, registers[at[1]].integer, registers[at[2]].integer)):
                return NOTHING
            at += 3
        return laid_out(&c)


def lay_out_interleaving(Py_ssize_t count, shape, Py_ssize_t item_bytes, source, target):
    """Whether `count` sources of one layout can merge into pixels in one pass, and what `lay_out_copy` gives."""
    cdef Copying c
    if not start(&c, shape, item_bytes, source, target):
        return False, NOTHING
    merge_axes(&c, False)
    if not c.count or not interleaves(item_bytes, count, c.axes[0]):
        return False, NOTHING
    take(&c, INTERLEAVED, NO_AXIS, 0)
    c.layout.rows, c.layout.rows_are_operands, c.layout.is_identity = CopyAxis(count, 0, item_bytes), True, False
    return True, finished(&c)


def repack_fields(offsets, Py_ssize_t item_bytes, Py_ssize_t unit_stride):
    """Those of a `Repack`, in order, for units of at most a block that are made of the items at these offsets."""
    cdef Py_ssize_t[PATTERN_BYTES] places
    cdef Py_ssize_t unit_bytes = len(offsets) * item_bytes, byte
    if not 0 < unit_bytes <= PATTERN_BYTES:
        return 0, 0, 0, 0, 0, bytes(<int>PATTERN_BYTES)
    for byte in range(unit_bytes):
        places[byte] = <Py_ssize_t>offsets[byte // item_bytes] + byte % item_bytes
    cdef Repack how = find_repack(places, unit_bytes, unit_stride)
    pattern = (<char *>how.pattern)[:PATTERN_BYTES]
    return how.units_per_block, how.unit_bytes, how.unit_stride, how.lowest, how.margin, pattern


def row_repack_fields(Py_ssize_t columns, Py_ssize_t column_stride, Py_ssize_t item_bytes, Py_ssize_t row_stride):
    """Likewise for units that are rows of evenly spaced items."""
    return repack_fields([column * column_stride for column in range(columns)], item_bytes, row_stride)
