"""Where the rows of a frame's planes lie. acl.operators.images.frames describes them."""


# The rows of I420's chroma lie two to a row of the array, and its second plane may start in the middle of one.
cdef struct ColorPlane:
    int operand
    Py_ssize_t offset, first_row
    Py_ssize_t pair_stride  # From a row to the next but one.
    Py_ssize_t odd_offset  # From an even row to the next.


cdef inline char *row_of(const ColorPlane *plane, char **operands, Py_ssize_t y) noexcept nogil:
    y += plane.first_row
    return operands[plane.operand] + plane.offset + (y >> 1) * plane.pair_stride + (y & 1) * plane.odd_offset
