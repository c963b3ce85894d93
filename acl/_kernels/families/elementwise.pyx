"""The elementwise driver: walks broadcast operands of any strides, and runs a list of row kernels over them.

The window counts the output's elements. They are taken in blocks: part of a long row, or several short ones. An operand
that is dense over a block is used where it lies; any other passes through a tile of scratch, as do intermediate results.
"""

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.string cimport memcpy

from acl._kernels cimport simd as v
from acl._kernels.plan cimport MAX_OPERANDS, Address, Window, bind
from acl._kernels.repack cimport Repack, repack
from acl._kernels.rows cimport Row, RowKernel
from acl._kernels.simd cimport U8, U16, U32, U64, VEC_BYTES, Lane, Vec

cdef enum:
    MOST_VALUES = 48  # Operands, then intermediate results.
    GRANULE = VEC_BYTES  # Row kernels take multiples of this many elements.
    WORTH_ALIGNING = 32 * VEC_BYTES


cdef struct Operand:
    Py_ssize_t size
    Py_ssize_t row_stride
    Py_ssize_t column_stride
    Repack columns  # For a part of one row.
    Repack rows  # For whole rows.


cdef struct Stage:
    Address kernel
    Address constants
    int table  # If not 0, the operand that stands for the constants. It follows those that the driver walks.
    int lane
    int target_lane
    int target  # This and the sources are indices of values.
    int[3] sources


cdef struct Elementwise:
    Py_ssize_t rows
    Py_ssize_t columns
    Py_ssize_t outer_rank
    Address outer_shape
    Address outer_strides  # By operand, then by axis.
    Address operands
    Address stages
    int input_count
    int operand_count
    int value_count
    int stage_count
    Py_ssize_t block_rows
    Py_ssize_t block_columns
    Py_ssize_t tile_bytes


cdef struct Block:
    Py_ssize_t rows
    Py_ssize_t columns


# What an input's tile holds, so that a broadcast operand is gathered only once.
cdef struct Tile:
    const char *source
    Py_ssize_t count
    Py_ssize_t columns


def plan(Elementwise parameters):
    return bind(run, &parameters, sizeof(parameters))


def address_of_row(family, name):
    capsule = family.__pyx_capi__[name]
    return <size_t>PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


def pack_operand(Operand operand):
    return (<char *>&operand)[:sizeof(operand)]


def pack_stage(Stage stage):
    return (<char *>&stage)[:sizeof(stage)]


cdef void run(const void *parameters, char **data, const Window *window, char *scratch) noexcept nogil:
    cdef const Elementwise *p = <const Elementwise *>parameters
    cdef const Operand *operands = <const Operand *>p.operands
    cdef Py_ssize_t left = window.stop[0] - window.start[0], plane = 0, row = 0, column = 0
    cdef char *planes[MAX_OPERANDS]
    cdef char *corners[MAX_OPERANDS]
    cdef Tile tiles[MAX_OPERANDS]
    cdef Block block
    cdef int index
    if window.start[0]:
        column, row = window.start[0] % p.columns, window.start[0] // p.columns
        plane, row = row // p.rows, row % p.rows
    for index in range(p.input_count):
        tiles[index].source = NULL
    locate_plane(p, data, plane, planes)
    while left:
        for index in range(p.operand_count):
            corners[index] = planes[index] + row * operands[index].row_stride + column * operands[index].column_stride
        if column == 0 and p.block_rows > 1 and left >= p.columns:
            block = Block(min(p.block_rows, p.rows - row, left // p.columns), p.columns)
            row += block.rows
        else:
            block = Block(1, columns_to_take(p, min(p.columns - column, left), corners[p.input_count]))
            column += block.columns
            if column == p.columns:
                row, column = row + 1, 0
        run_block(p, data, corners, block, tiles, scratch)
        left -= block.rows * block.columns
        if row == p.rows and left:
            plane, row = plane + 1, 0
            locate_plane(p, data, plane, planes)


cdef inline Py_ssize_t columns_to_take(const Elementwise *p, Py_ssize_t left, const char *target) noexcept nogil:
    """A long row starts with a short block that ends on a vector boundary, since split stores are slow."""
    cdef Py_ssize_t size = (<const Operand *>p.operands)[p.input_count].size
    cdef Py_ssize_t unaligned_bytes = -<size_t>target % VEC_BYTES
    if unaligned_bytes and left >= WORTH_ALIGNING * 4 and (<const Operand *>p.operands)[p.input_count].column_stride == size:
        return GRANULE + unaligned_bytes // size
    return min(left, p.block_columns)


cdef inline void locate_plane(const Elementwise *p, char **data, Py_ssize_t plane, char **planes) noexcept nogil:
    cdef const Py_ssize_t *shape = <const Py_ssize_t *>p.outer_shape
    cdef const Py_ssize_t *strides = <const Py_ssize_t *>p.outer_strides
    cdef Py_ssize_t axis, index
    for index in range(p.operand_count):
        planes[index] = data[index]
    for axis in range(p.outer_rank - 1, -1, -1):
        for index in range(p.operand_count):
            planes[index] += plane % shape[axis] * strides[index * p.outer_rank + axis]
        plane //= shape[axis]


cdef inline bint is_dense(const Operand *operand, Block block) noexcept nogil:
    return operand.column_stride == operand.size and (block.rows == 1 or operand.row_stride == block.columns * operand.size)


cdef inline void run_block(
    const Elementwise *p, char **data, char **corners, Block block, Tile *tiles, char *scratch
) noexcept nogil:
    cdef const Operand *operands = <const Operand *>p.operands
    cdef Py_ssize_t count = block.rows * block.columns, whole = count - count % GRANULE
    cdef char *values[MOST_VALUES]
    cdef int index
    for index in range(p.value_count):
        values[index] = scratch + index * p.tile_bytes
    for index in range(p.operand_count):
        if is_dense(&operands[index], block):
            values[index] = corners[index]
        elif index < p.input_count and not holds(&tiles[index], &operands[index], corners[index], block):
            gather(&operands[index], values[index], corners[index], block)
            tiles[index] = Tile(corners[index], count, block.columns)
    if whole:
        run_stages(p, data, values, whole)
    if whole < count:
        run_tail(p, data, values, whole, count, scratch + p.value_count * p.tile_bytes)
    for index in range(p.input_count, p.operand_count):
        if values[index] != corners[index]:
            scatter(&operands[index], corners[index], values[index], block)


cdef inline bint holds(const Tile *tile, const Operand *operand, const char *source, Block block) noexcept nogil:
    if tile.source != source or tile.count < block.rows * block.columns:
        return False
    return tile.columns == block.columns or (block.rows == 1 and tile.columns > block.columns)


cdef void run_stages(const Elementwise *p, char **data, char **values, Py_ssize_t count) noexcept nogil:
    cdef const Stage *stage = <const Stage *>p.stages
    cdef Row row
    cdef int _
    for _ in range(p.stage_count):
        row = Row(count, values[stage.target], values[stage.sources[0]], values[stage.sources[1]],
                  values[stage.sources[2]], <const void *>stage.constants, <Lane>stage.lane, <Lane>stage.target_lane)
        if stage.table:
            row.constants = data[stage.table]
        (<RowKernel>stage.kernel)(&row)
        stage += 1


cdef void run_tail(
    const Elementwise *p, char **data, char **values, Py_ssize_t done, Py_ssize_t count, char *spare
) noexcept nogil:
    """Less than a granule goes through the same row kernels, so a result never depends on its position."""
    cdef const Operand *operands = <const Operand *>p.operands
    cdef char *targets[MAX_OPERANDS]
    cdef bint can_repeat = done > 0
    cdef int index, other
    for index in range(p.input_count, p.operand_count):
        targets[index] = values[index]
        for other in range(p.input_count):
            can_repeat &= values[index] != values[other]
    if can_repeat:
        for index in range(p.operand_count):
            values[index] += (count - GRANULE) * operands[index].size
        run_stages(p, data, values, GRANULE)
    else:
        for index in range(p.operand_count):
            if index < p.input_count:
                copy_row(spare, values[index] + done * operands[index].size, (count - done) * operands[index].size)
            values[index] = spare
            spare += GRANULE * 8
        run_stages(p, data, values, GRANULE)
    for index in range(p.input_count, p.operand_count):
        if not can_repeat:
            copy_row(targets[index] + done * operands[index].size, values[index], (count - done) * operands[index].size)
        values[index] = targets[index]


cdef inline void copy_row(char *target, const char *source, Py_ssize_t size) noexcept nogil:
    if size <= 32:
        v.copy_short(target, source, size)
    else:
        memcpy(target, source, size)


cdef void gather(const Operand *operand, char *tile, const char *source, Block block) noexcept nogil:
    cdef Py_ssize_t row, row_bytes = block.columns * operand.size
    if block.rows > 1 and operand.rows.units_per_block:
        repack(&operand.rows, tile, source, block.rows)
    elif operand.column_stride == 0:
        if operand.size == 1:
            fill_rows(U8, tile, source, operand.row_stride, block)
        elif operand.size == 2:
            fill_rows(U16, tile, source, operand.row_stride, block)
        elif operand.size == 4:
            fill_rows(U32, tile, source, operand.row_stride, block)
        else:
            fill_rows(U64, tile, source, operand.row_stride, block)
    elif operand.columns.units_per_block:
        for row in range(block.rows):
            repack(&operand.columns, tile + row * row_bytes, source + row * operand.row_stride, block.columns)
    else:
        copy_block(operand.size, tile, row_bytes, operand.size, source, operand.row_stride, operand.column_stride, block)


cdef void scatter(const Operand *operand, char *target, const char *tile, Block block) noexcept nogil:
    copy_block(operand.size, target, operand.row_stride, operand.column_stride,
               tile, block.columns * operand.size, operand.size, block)


cdef inline void fill_rows(Lane lane, char *tile, const char *source, Py_ssize_t row_stride, Block block) noexcept nogil:
    """Each row's last store runs on into the next row, or into the slack after the tile."""
    cdef Py_ssize_t at, _, row_bytes = block.columns * v.size_of(lane)
    cdef Vec repeated
    for _ in range(block.rows):
        repeated, at = v.broadcast(lane, source), 2 * VEC_BYTES
        v.store(tile, repeated)
        v.store(tile + VEC_BYTES, repeated)
        while at < row_bytes:
            v.store(tile + at, repeated)
            at += VEC_BYTES
        tile += row_bytes
        source += row_stride


cdef void copy_block(
    Py_ssize_t size, char *target, Py_ssize_t target_row, Py_ssize_t target_column,
    const char *source, Py_ssize_t source_row, Py_ssize_t source_column, Block block
) noexcept nogil:
    cdef Py_ssize_t _
    for _ in range(block.rows):
        if target_column == size and source_column == size:
            copy_row(target, source, block.columns * size)
        elif size == 1:
            copy_elements(1, target, target_column, source, source_column, block.columns)
        elif size == 2:
            copy_elements(2, target, target_column, source, source_column, block.columns)
        elif size == 4:
            copy_elements(4, target, target_column, source, source_column, block.columns)
        else:
            copy_elements(8, target, target_column, source, source_column, block.columns)
        target += target_row
        source += source_row


cdef inline void copy_elements(
    int size, char *target, Py_ssize_t target_stride, const char *source, Py_ssize_t source_stride, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count):
        memcpy(target + index * target_stride, source + index * source_stride, size)
