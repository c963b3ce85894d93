"""Drives the filters of size 3 and 5 that go from the image to the result in one pass.

A row is at least two vectors and a block long, and what the border repeats lies within a block of its ends.
"""

from libc.stdint cimport uint8_t

from acl._kernels cimport simd as v
from acl._kernels.filters.frame cimport CONSTANT, Frame, inside, plane_of
from acl._kernels.scheduler.plan cimport Address, Window
from acl._kernels.simd cimport BLOCK_BYTES, U32, VEC_BYTES, Vec


cdef struct Square:
    Frame frame
    Py_ssize_t line_bytes
    Address run  # A `SquareFilter`.
    int outputs
    bint skips_first  # Of two results, the only output is the second.
    bint is_mean  # The weighted sum is divided by the area.
    int bar  # The rows that a cross has in full.
    int band  # The rows of each output that it makes.
    bint carries  # A band takes over what the one above it left in scratch.
    Address down, across  # Three weights of four bytes each, from the centre outwards.
    uint8_t[32] ends  # Shuffles from a row's first block, and then its last, to the blocks beyond them.


cdef struct SquareRows:
    const char *source[8]  # From two above the first that is made.
    char *target[4]
    char *carried  # In scratch, and aligned.


ctypedef void (*SquareFilter)(const Square *square, const SquareRows *rows) noexcept nogil


cdef inline Vec end_shuffle(const Square *square, bint is_left) noexcept nogil:
    return v.repeat_block(square.ends + (0 if is_left else BLOCK_BYTES))


cdef inline void filter_band(
    const Square *square, char **planes, Py_ssize_t y, bint is_kept, char *scratch
) noexcept nogil:
    cdef const Frame *frame = &square.frame
    cdef Py_ssize_t index, row
    cdef char *blank = scratch
    cdef char *discarded = scratch + square.line_bytes
    cdef SquareRows rows
    rows.target[1], rows.carried = discarded, scratch + 2 * square.line_bytes
    for index in range(square.band + 4):
        row = inside(frame.border, y + index - 2, frame.height)
        rows.source[index] = blank if row < 0 else planes[0] + row * frame.strides[0].row
    for index in range(square.band):
        is_kept &= y + index < frame.height
        rows.target[index] = planes[1] + (y + index) * frame.strides[1].row if is_kept else discarded
    if square.outputs == 2:
        rows.target[1] = planes[2] + y * frame.strides[2].row
    elif square.skips_first:
        rows.target[0], rows.target[1] = discarded, rows.target[0]
    (<SquareFilter>square.run)(square, &rows)


cdef inline void filter_squares(const void *parameters, char **operands, const Window *window,
                                char *scratch) noexcept nogil:
    """The window is images, planes and bands. Scratch holds a row of the constant border, one to discard, and then
    what is carried. For that, the band above the window is made too, and discarded.
    """
    cdef const Square *square = <const Square *>parameters
    cdef const Frame *frame = &square.frame
    cdef Py_ssize_t image, plane, band, at = 0
    cdef int operand
    cdef char *planes[3]
    while frame.border == CONSTANT and at < frame.width * frame.pixel_bytes:
        v.store(scratch + at, v.splat(U32, frame.border_bits))
        at += VEC_BYTES
    for image in range(window.start[0], window.stop[0]):
        for plane in range(window.start[1], window.stop[1]):
            for operand in range(1 + square.outputs):
                planes[operand] = plane_of(frame, operands, operand, image, plane)
            for band in range(window.start[2] - square.carries, window.stop[2]):
                filter_band(square, planes, band * square.band, band >= window.start[2], scratch)
