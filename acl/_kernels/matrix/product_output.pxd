"""Takes the sums of a matrix product to a result of any strides, through the output stage."""

from acl._kernels cimport simd as v
from acl._kernels.matrix.output_stage cimport OutputStage, SumRows
from acl._kernels.matrix.patch cimport ImageStrides, copy_item, transpose_bytes, transpose_words
from acl._kernels.simd cimport U32, U64, Lane, Vec

cdef enum:
    SCATTERED_ROWS = 32
    SCATTERED_COLUMNS = 64

ctypedef void (*Finish)(const OutputStage *, const SumRows *) noexcept nogil


cdef struct ProductOutput:
    OutputStage stage
    ImageStrides strides, residual_strides
    bint is_dense  # Channels are adjacent, in the result and in the residual.
    bint tiles_finish  # Besides, the stage is simple and gives the tile's floats, so that it can store its own sums.


cdef inline void list_pixels(char **table, char *first, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
    """It writes whole vectors."""
    cdef Vec pointers = v.add(U64, v.splat(U64, <size_t>first), v.mul(U64, v.indices(U64), v.splat(U64, stride)))
    cdef Vec step = v.splat(U64, v.lanes(U64) * stride)
    cdef Py_ssize_t at = 0
    while at < count:
        v.store(table + at, pointers)
        pointers = v.add(U64, pointers, step)
        at += v.lanes(U64)


cdef inline void move_items(
    int size, bint outwards, char *tile, char **pixels, Py_ssize_t shift, Py_ssize_t channel_stride, Py_ssize_t count,
    Py_ssize_t columns
) noexcept nogil:
    cdef Py_ssize_t column, row
    cdef char *item
    for column in range(columns):
        for row in range(count):
            item = tile + row * 4 * SCATTERED_COLUMNS + column * size
            if outwards:
                copy_item(size, pixels[row] + shift, item)
            else:
                copy_item(size, item, pixels[row] + shift)
        shift += channel_stride


cdef inline void move_tile(
    int size, bint outwards, char *tile, char **pixels, Py_ssize_t shift, Py_ssize_t channel_stride, Py_ssize_t count,
    Py_ssize_t columns
) noexcept nogil:
    """Between the rows of a tile and pixels whose channels lie apart."""
    cdef Py_ssize_t row, pitch = 4 * SCATTERED_COLUMNS
    cdef char *planes = pixels[0] + shift
    cdef bint is_planar = True
    for row in range(1, count):
        is_planar &= pixels[row] == pixels[0] + size * row
    if is_planar and size == 4 and min(count, columns) >= 4 and (count if outwards else columns) >= v.lanes(U32):
        if outwards:
            transpose_words(planes, channel_stride, tile, pitch, count, columns)
        else:
            transpose_words(tile, pitch, planes, channel_stride, columns, count)
    elif is_planar and size == 1 and min(count, columns) >= v.BLOCK_BYTES and not v.IS_SCALAR:
        if outwards:
            transpose_bytes(planes, channel_stride, tile, pitch, count, columns)
        else:
            transpose_bytes(tile, pitch, planes, channel_stride, columns, count)
    elif size == 4:
        move_items(4, outwards, tile, pixels, shift, channel_stride, count, columns)
    elif size == 2:
        move_items(2, outwards, tile, pixels, shift, channel_stride, count, columns)
    else:
        move_items(1, outwards, tile, pixels, shift, channel_stride, count, columns)


cdef inline void scatter(
    const ProductOutput *output, Finish finish, const SumRows *rows, Py_ssize_t column
) noexcept nogil:
    """Finishes a tile at a time, over its own residual."""
    cdef int size = v.size_of(<Lane>output.stage.lane)
    cdef char[SCATTERED_ROWS * SCATTERED_COLUMNS * 4] tile
    cdef char *lines[SCATTERED_ROWS]
    cdef Py_ssize_t top = 0, left, stride
    cdef SumRows part = SumRows(NULL, rows.sums_stride, 0, 0, 0, &lines[0], &lines[0], 0)
    list_pixels(lines, tile, 4 * SCATTERED_COLUMNS, SCATTERED_ROWS)
    while top < rows.count:
        part.count, left = min(rows.count - top, SCATTERED_ROWS), 0
        while left < rows.columns:
            part.sums, part.channel = rows.sums + top * rows.sums_stride + 4 * left, rows.channel + left
            part.columns, stride = min(rows.columns - left, SCATTERED_COLUMNS), output.residual_strides.channel
            if output.stage.has_residual:
                move_tile(
                    size, False, tile, rows.residuals + top, (column + left) * stride, stride, part.count, part.columns
                )
            finish(&output.stage, &part)
            stride = output.strides.channel
            move_tile(size, True, tile, rows.targets + top, (column + left) * stride, stride, part.count, part.columns)
            left += SCATTERED_COLUMNS
        top += SCATTERED_ROWS


cdef inline void deliver(const ProductOutput *output, Finish finish, SumRows *rows, Py_ssize_t column) noexcept nogil:
    """The rows' pointers are those of column 0, and their sums start at `column`."""
    if output.is_dense:
        rows.shift = column * v.size_of(<Lane>output.stage.lane)
        finish(&output.stage, rows)
    else:
        scatter(output, finish, rows, column)
