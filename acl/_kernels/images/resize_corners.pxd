"""Bilinear resizing of wide float32 pixels: each is blended from its four corners, with no row in scratch."""

from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.images.image_rows cimport (
    WRITE_AHEAD, RowCursor, ImageRows, advance, cursor_at, source_plane, target_row
)
from acl._kernels.images.table_formats cimport FloatPair
from acl._kernels.scheduler.plan cimport Address, Window
from acl._kernels.simd cimport F32, VEC_BYTES, Vec


cdef struct FourCorners:
    ImageRows rows
    Address row_pairs, column_pairs


# Values or weights: in the near row and then the far one, at the near column and then the far one.
cdef struct CornerVectors:
    Vec a, b, c, d


cdef inline CornerVectors weights_of(const FloatPair *row, float near, float far) noexcept nogil:
    cdef Vec near_row = v.splat_f32(row.weights[0]), far_row = v.splat_f32(row.weights[1])
    cdef CornerVectors w
    w.a, w.b = v.mul(F32, near_row, v.splat_f32(near)), v.mul(F32, near_row, v.splat_f32(far))
    w.c, w.d = v.mul(F32, far_row, v.splat_f32(near)), v.mul(F32, far_row, v.splat_f32(far))
    return w


cdef inline CornerVectors mirrored(CornerVectors x) noexcept nogil:
    x.a, x.b, x.c, x.d = x.b, x.a, x.d, x.c
    return x


cdef inline void store_blend(char *target, Py_ssize_t ahead, CornerVectors x, CornerVectors w) noexcept nogil:
    cdef Vec near = v.fma(F32, x.b, w.b, v.mul(F32, x.a, w.a)), far = v.fma(F32, x.d, w.d, v.mul(F32, x.c, w.c))
    v.prefetch(target + ahead)
    v.store(target, v.add(F32, near, far))


cdef inline void blend_pixels(
    bint is_two, char *target, Py_ssize_t stride, Py_ssize_t size, Py_ssize_t ahead, const char **corners,
    const FloatPair *row, const FloatPair *column
) noexcept nogil:
    """One pixel, or two mirrored ones, which share their loads."""
    cdef CornerVectors first = weights_of(row, column.weights[0], column.weights[1]), x
    cdef CornerVectors second = weights_of(row, column[is_two].weights[0], column[is_two].weights[1])
    cdef Py_ssize_t at = 0, last = size - VEC_BYTES
    while True:
        x.a, x.b = v.load(corners[0] + at), v.load(corners[1] + at)
        x.c, x.d = v.load(corners[2] + at), v.load(corners[3] + at)
        store_blend(target + at, ahead, x, first)
        if is_two:
            store_blend(target + stride + at, ahead, mirrored(x), second)
        if at == last:
            return
        at = min(at + VEC_BYTES, last)


cdef inline bint are_mirrored(FloatPair first, FloatPair second) noexcept nogil:
    """Whether two pixels lie on either side of the middle between the same two columns."""
    return first.near != first.far and second.near == first.far and second.far == first.near


cdef inline void blend_row(
    const FourCorners *p, char *target, const char *plane, FloatPair row, const char *zeros
) noexcept nogil:
    """A corner of no weight is read from `zeros`, so that it can't spread a NaN."""
    cdef const FloatPair *column = <const FloatPair *>p.column_pairs
    cdef const FloatPair *end = column + p.rows.width
    cdef Py_ssize_t size = 4 * p.rows.channels, stride = p.rows.target.pixel
    cdef Py_ssize_t ahead = (WRITE_AHEAD + size - 1) // size * stride
    cdef const char *corners[4]
    while column < end:
        corners[0], corners[1] = plane + row.near + column.near, plane + row.near + column.far
        corners[2], corners[3] = plane + row.far + column.near, plane + row.far + column.far
        if column.far == column.near:
            corners[1] = corners[3] = zeros
        if row.far == row.near:
            corners[2] = corners[3] = zeros
        if column + 1 < end and are_mirrored(column[0], column[1]):
            blend_pixels(True, target, stride, size, ahead, corners, &row, column)
            target, column = target + 2 * stride, column + 2
        else:
            blend_pixels(False, target, stride, size, ahead, corners, &row, column)
            target, column = target + stride, column + 1


cdef inline void blend_corners(const void *parameters, char **operands, const Window *window,
                               char *scratch) noexcept nogil:
    """A pixel is at least a vector."""
    cdef const FourCorners *p = <const FourCorners *>parameters
    cdef RowCursor at = cursor_at(&p.rows, window.start[0])
    memset(scratch, 0, 4 * p.rows.channels)
    for _ in range(window.stop[0] - window.start[0]):
        blend_row(p, target_row(&p.rows, operands[1], at), source_plane(&p.rows, operands[0], at),
                  (<const FloatPair *>p.row_pairs)[at.row], scratch)
        advance(&p.rows, &at)
