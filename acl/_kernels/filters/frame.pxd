"""What the image filters share: where an image lies, and its virtual border. See acl.operators.filters.frame."""

from libc.stdint cimport uint32_t

cdef enum:
    CONSTANT, REPLICATE, REFLECT


cdef struct FrameStrides:
    Py_ssize_t image
    Py_ssize_t plane  # Channels that come first are filtered as planes of their own.
    Py_ssize_t row


cdef struct Frame:
    Py_ssize_t height
    Py_ssize_t width
    Py_ssize_t pixel_bytes
    Py_ssize_t radius_y
    Py_ssize_t radius_x
    int border
    uint32_t border_bits  # The constant border's value, repeated to fill four bytes.
    FrameStrides[3] strides  # Per operand.


cdef inline char *plane_of(const Frame *frame, char **operands, int operand, Py_ssize_t image,
                           Py_ssize_t plane) noexcept nogil:
    return operands[operand] + image * frame.strides[operand].image + plane * frame.strides[operand].plane


cdef inline Py_ssize_t inside(int border, Py_ssize_t index, Py_ssize_t extent) noexcept nogil:
    """The row or column that stands for one at any distance from the image, or -1 for the constant."""
    if <size_t>index < <size_t>extent:
        return index
    if border == CONSTANT:
        return -1
    if border == REPLICATE or extent == 1:
        return 0 if index < 0 else extent - 1
    index = (-index if index < 0 else index) % (2 * extent - 2)
    return index if index < extent else 2 * extent - 2 - index
