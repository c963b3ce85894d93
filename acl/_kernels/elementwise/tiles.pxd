"""Moves a block of an elementwise operand between its own strides and a dense tile."""

from libc.string cimport memcpy

from acl._kernels cimport simd as v
from acl._kernels.movement.repack cimport Repack, repack
from acl._kernels.simd cimport BLOCK_BYTES, U8, U16, U32, U64, VEC_BYTES, Lane, Vec

cdef enum:
    FEW_ROWS = 16  # Up to here, copying a repeated row each time is faster than doubling it.
    HALF_BYTES = VEC_BYTES // 2  # A store of this size is less likely to straddle two cache lines.


cdef struct Block:
    Py_ssize_t planes
    Py_ssize_t rows
    Py_ssize_t columns


cdef struct Operand:
    Py_ssize_t size
    Py_ssize_t plane_stride
    Py_ssize_t row_stride
    Py_ssize_t column_stride
    Repack columns  # For a part of one row.
    Repack rows  # For whole rows.


cdef inline Py_ssize_t size_of(Block block) noexcept nogil:
    return block.planes * block.rows * block.columns


cdef inline Py_ssize_t offset_of(const Operand *operand, Block place) noexcept nogil:
    return place.planes * operand.plane_stride + place.rows * operand.row_stride + place.columns * operand.column_stride


cdef inline bint is_dense(const Operand *operand, Block block) noexcept nogil:
    return (operand.column_stride == operand.size
            and (block.rows == 1 or operand.row_stride == block.columns * operand.size)
            and (block.planes == 1 or operand.plane_stride == block.rows * block.columns * operand.size))


cdef inline void gather(const Operand *operand, char *tile, const char *source, Block block) noexcept nogil:
    cdef Py_ssize_t row_bytes = block.columns * operand.size, plane_bytes = block.rows * row_bytes, plane
    cdef Py_ssize_t planes = block.planes if operand.plane_stride else 1
    cdef Py_ssize_t rows = block.rows if operand.row_stride or block.rows <= FEW_ROWS else 1
    for plane in range(planes):
        gather_rows(operand, tile + plane * plane_bytes, source + plane * operand.plane_stride, rows, block.columns)
        repeat(tile + plane * plane_bytes, rows * row_bytes, plane_bytes)
    repeat(tile, planes * plane_bytes, block.planes * plane_bytes)


cdef inline void scatter(const Operand *operand, char *target, const char *tile, Block block) noexcept nogil:
    cdef Py_ssize_t plane, row
    for plane in range(block.planes):
        for row in range(block.rows):
            copy_strided(operand.size, target + plane * operand.plane_stride + row * operand.row_stride,
                         operand.column_stride, tile, operand.size, block.columns)
            tile += block.columns * operand.size


cdef inline void repeat(char *tile, Py_ssize_t filled, Py_ssize_t size) noexcept nogil:
    while filled < size:
        memcpy(tile + filled, tile, min(filled, size - filled))
        filled *= 2


cdef inline void gather_rows(
    const Operand *operand, char *tile, const char *source, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    """A row's last store may run on into the next row, or into the slack after the tile."""
    cdef Py_ssize_t size = operand.size, stride = operand.column_stride, row_stride = operand.row_stride
    cdef Py_ssize_t row_bytes = columns * size, row
    if rows > 1 and operand.rows.units_per_block:
        repack(&operand.rows, tile, source, rows)
    elif stride == size and row_bytes <= HALF_BYTES:
        for row in range(rows):
            v.store_first(tile + row * row_bytes, v.load_first(source + row * row_stride, row_bytes), HALF_BYTES)
    elif stride == size:
        for row in range(rows):
            copy_row(tile + row * row_bytes, source + row * row_stride, row_bytes)
    elif stride:
        for row in range(rows):
            gather_row(operand, tile + row * row_bytes, source + row * row_stride, columns)
    elif size == 1:
        fill_rows(U8, tile, source, row_stride, rows, columns)
    elif size == 2:
        fill_rows(U16, tile, source, row_stride, rows, columns)
    elif size == 4:
        fill_rows(U32, tile, source, row_stride, rows, columns)
    else:
        fill_rows(U64, tile, source, row_stride, rows, columns)


cdef inline void gather_row(const Operand *operand, char *tile, const char *source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t size = operand.size, done = 0
    if operand.columns.units_per_block:
        repack(&operand.columns, tile, source, count)
        return
    if operand.column_stride == -size:
        done = reverse_vectors(tile, source, size, count * size)
    copy_strided(size, tile + done, size, source - done, operand.column_stride, count - done // size if done else count)


cdef inline Py_ssize_t reverse_vectors(
    char *tile, const char *first, Py_ssize_t size, Py_ssize_t row_bytes
) noexcept nogil:
    """As many whole vectors as the row has. Returns their bytes."""
    cdef Vec order = v.bit_xor(v.bit_and(v.indices(U8), v.splat(U8, BLOCK_BYTES - 1)), v.splat(U8, BLOCK_BYTES - size))
    cdef Py_ssize_t at = 0
    while at + VEC_BYTES <= row_bytes:
        v.store(tile + at, v.shuffle_bytes(v.load_blocks(first + size - BLOCK_BYTES - at, -BLOCK_BYTES), order))
        at += VEC_BYTES
    return at


cdef inline void fill_rows(
    Lane lane, char *tile, const char *source, Py_ssize_t row_stride, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    cdef Py_ssize_t at, row, row_bytes = columns * v.size_of(lane)
    cdef Vec repeated
    if row_bytes <= HALF_BYTES:
        for row in range(rows):
            v.store_first(tile + row * row_bytes, v.broadcast(lane, source + row * row_stride), HALF_BYTES)
    elif row_bytes <= VEC_BYTES:
        for row in range(rows):
            v.store(tile + row * row_bytes, v.broadcast(lane, source + row * row_stride))
    else:
        for row in range(rows):
            repeated, at = v.broadcast(lane, source + row * row_stride), 0
            while at < row_bytes:
                v.store(tile + row * row_bytes + at, repeated)
                v.store(tile + row * row_bytes + at + VEC_BYTES, repeated)
                at += 2 * VEC_BYTES


cdef inline void copy_row(char *target, const char *source, Py_ssize_t size) noexcept nogil:
    if size <= 32:
        v.copy_short(target, source, size)
    else:
        memcpy(target, source, size)


cdef inline void copy_strided(
    int size, char *target, Py_ssize_t target_stride, const char *source, Py_ssize_t source_stride, Py_ssize_t count
) noexcept nogil:
    if target_stride == size and source_stride == size:
        copy_row(target, source, count * size)
    elif size == 1:
        copy_elements(1, target, target_stride, source, source_stride, count)
    elif size == 2:
        copy_elements(2, target, target_stride, source, source_stride, count)
    elif size == 4:
        copy_elements(4, target, target_stride, source, source_stride, count)
    else:
        copy_elements(8, target, target_stride, source, source_stride, count)


cdef inline void copy_elements(
    int size, char *target, Py_ssize_t target_stride, const char *source, Py_ssize_t source_stride, Py_ssize_t count
) noexcept nogil:
    while count >= 3:
        memcpy(target, source, size)
        memcpy(target + target_stride, source + source_stride, size)
        memcpy(target + 2 * target_stride, source + 2 * source_stride, size)
        target, source, count = target + 3 * target_stride, source + 3 * source_stride, count - 3
    if count > 0:
        memcpy(target, source, size)
    if count > 1:
        memcpy(target + target_stride, source + source_stride, size)
