"""Walks the output rows of a batch of images, numbered through all their planes."""


cdef enum:
    WRITE_AHEAD = 1024  # Prefetching the target this many bytes ahead doubles the speed of writing past the L2 cache.


cdef struct PlaneStrides:
    Py_ssize_t batch, plane, row, pixel


cdef struct ImageRows:
    PlaneStrides source, target
    Py_ssize_t planes, height, width  # The target's. With the channels last there is one plane.
    Py_ssize_t channels  # In a pixel.


cdef struct RowCursor:
    Py_ssize_t image, plane, row


cdef inline RowCursor cursor_at(const ImageRows *rows, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t plane = index // rows.height
    return RowCursor(plane // rows.planes, plane % rows.planes, index % rows.height)


cdef inline void advance(const ImageRows *rows, RowCursor *at) noexcept nogil:
    at.row += 1
    if at.row == rows.height:
        at.row, at.plane = 0, at.plane + 1
        if at.plane == rows.planes:
            at.plane, at.image = 0, at.image + 1


cdef inline const char *source_plane(const ImageRows *rows, const char *source, RowCursor at) noexcept nogil:
    return source + at.image * rows.source.batch + at.plane * rows.source.plane


cdef inline char *target_row(const ImageRows *rows, char *target, RowCursor at) noexcept nogil:
    return target + at.image * rows.target.batch + at.plane * rows.target.plane + at.row * rows.target.row
