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


cdef inline void blend_vector(char *target, const char **corners, const Vec *weights, Py_ssize_t at) noexcept nogil:
    cdef Vec near = v.fma(F32, v.load(corners[1] + at), weights[1], v.mul(F32, v.load(corners[0] + at), weights[0]))
    cdef Vec far = v.fma(F32, v.load(corners[3] + at), weights[3], v.mul(F32, v.load(corners[2] + at), weights[2]))
    v.store(target + at, v.add(F32, near, far))


cdef inline void blend_row(
    const FourCorners *p, char *target, const char *plane, FloatPair row, const char *zeros
) noexcept nogil:
    """A corner of no weight is read from `zeros`, so that it can't spread a NaN."""
    cdef const FloatPair *column = <const FloatPair *>p.column_pairs
    cdef Py_ssize_t size = 4 * p.rows.channels, stride = p.rows.target.pixel, at
    cdef Py_ssize_t ahead = (WRITE_AHEAD + size - 1) // size * stride
    cdef bint has_far_row = row.far != row.near
    cdef Vec near_row = v.splat_f32(row.weights[0]), far_row = v.splat_f32(row.weights[1]), near, far
    cdef const char *corners[4]
    cdef Vec weights[4]
    for _ in range(p.rows.width):
        near, far = v.splat_f32(column.weights[0]), v.splat_f32(column.weights[1])
        weights[0], weights[1] = v.mul(F32, near_row, near), v.mul(F32, near_row, far)
        weights[2], weights[3] = v.mul(F32, far_row, near), v.mul(F32, far_row, far)
        corners[0], corners[1] = plane + row.near + column.near, plane + row.near + column.far
        corners[2], corners[3] = plane + row.far + column.near, plane + row.far + column.far
        if column.far == column.near:
            corners[1] = corners[3] = zeros
        if not has_far_row:
            corners[2] = corners[3] = zeros
        at = 0
        while at < size - VEC_BYTES:
            v.prefetch(target + at + ahead)
            blend_vector(target, corners, weights, at)
            at += VEC_BYTES
        v.prefetch(target + at + ahead)
        blend_vector(target, corners, weights, size - VEC_BYTES)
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
