"""Reads and writes a vector of pixels in each colour format."""

from libc.stdint cimport uint8_t

from acl._kernels cimport simd as v
from acl._kernels.images.yuv cimport Rgb, first_of_pairs, rgb
from acl._kernels.simd cimport U8, U16, VEC_BYTES, Lane, Vec


cdef extern from "simd/permuting.h" nogil:
    Vec shuffled(const uint8_t *order, Vec a)
    void load_triples(const char *source, Vec *planes)
    void store_triples(char *target, const uint8_t *order, Vec first, Vec second, Vec third)


# In the order of KERNEL_FORMATS in acl.operators.images.frames.
ctypedef enum Format:
    RGB, BGR, HSV, RGBA, BGRA, GRAY, NV12, NV21, I420, YUYV, UYVY


# Where two rows of an image start. Only 4:2:0 has chroma of its own, and only I420 the second plane of it.
cdef struct ColorRows:
    char *top
    char *bottom
    char *chroma
    char *second_chroma


# Luma, and the (U, V) pair of each two pixels.
cdef struct Yuv:
    Vec y, uv


cdef inline Yuv yuv(Vec y, Vec uv) noexcept nogil:
    cdef Yuv pixels
    pixels.y, pixels.uv = y, uv
    return pixels


cdef inline bint is_yuv(Format form) noexcept nogil:
    return form >= NV12


cdef inline bint is_planar(Format form) noexcept nogil:
    return NV12 <= form <= I420


cdef inline bint is_reversed(Format form) noexcept nogil:
    return form == BGR or form == BGRA


cdef inline int channel_count(Format form) noexcept nogil:
    """Leaving out the planes of chroma."""
    return 3 if form <= HSV else 4 if form <= BGRA else 2 if form >= YUYV else 1


cdef inline void prefetch_pixels(Format form, const char *row, Py_ssize_t x) noexcept nogil:
    """A vector of them."""
    cdef int size = channel_count(form)
    row += size * x
    v.prefetch(row)
    if size * VEC_BYTES > 64:
        v.prefetch(row + 64)
    if size * VEC_BYTES > 128:
        v.prefetch(row + 128)
    if size * VEC_BYTES > 192:
        v.prefetch(row + 192)


cdef inline Vec swapped(Vec pairs) noexcept nogil:
    return v.bit_or(first_of_pairs(pairs), v.shift_right(U16, pairs, 8))


cdef inline Rgb read_rgb(Format form, const char *row, Py_ssize_t x) noexcept nogil:
    cdef Vec planes[4]
    if form == GRAY:
        planes[0] = planes[1] = planes[2] = v.load(row + x)
    elif channel_count(form) == 4:
        v.load_interleaved(U8, 4, row + 4 * x, planes)
    else:
        load_triples(row + 3 * x, planes)
    return rgb(planes[2], planes[1], planes[0]) if is_reversed(form) else rgb(planes[0], planes[1], planes[2])


cdef inline void write_pairs(Lane lane, char *target, Vec first, Vec second) noexcept nogil:
    v.store(target, v.interleave_low(lane, first, second))
    v.store(target + VEC_BYTES, v.interleave_high(lane, first, second))


cdef inline void write_rgb(Format form, char *row, Py_ssize_t x, Rgb p, const uint8_t *order) noexcept nogil:
    """`order` is a shuffle that the planes still need, or NULL."""
    cdef Vec alpha = v.splat(U8, 255)
    if is_reversed(form):
        p = rgb(p.b, p.g, p.r)
    if channel_count(form) == 4:
        p = rgb(shuffled(order, p.r), shuffled(order, p.g), shuffled(order, p.b))
        write_pairs(U16, row + 4 * x, v.interleave_low(U8, p.r, p.g), v.interleave_low(U8, p.b, alpha))
        write_pairs(U16, row + 4 * x + 2 * VEC_BYTES, v.interleave_high(U8, p.r, p.g),
                    v.interleave_high(U8, p.b, alpha))
    else:
        store_triples(row + 3 * x, order, p.r, p.g, p.b)


cdef inline Vec read_chroma(Format form, ColorRows rows, Py_ssize_t x) noexcept nogil:
    if form == I420:
        return v.bit_or(v.load_as(U16, U8, rows.chroma + (x >> 1), VEC_BYTES // 2),
                        first_of_pairs(v.load_as(U16, U8, rows.second_chroma + (x >> 1), VEC_BYTES // 2)))
    return swapped(v.load(rows.chroma + x)) if form == NV21 else v.load(rows.chroma + x)


cdef inline Yuv read_packed(Format form, const char *row, Py_ssize_t x) noexcept nogil:
    cdef Vec planes[2]
    v.load_interleaved(U8, 2, row + 2 * x, planes)
    return yuv(planes[0], planes[1]) if form == YUYV else yuv(planes[1], planes[0])


cdef inline Yuv read_yuv(Format form, ColorRows rows, const char *row, Py_ssize_t x) noexcept nogil:
    return yuv(v.load(row + x), read_chroma(form, rows, x)) if is_planar(form) else read_packed(form, row, x)


cdef inline void write_packed(Format form, char *row, Py_ssize_t x, Yuv pixels) noexcept nogil:
    if form == YUYV:
        write_pairs(U8, row + 2 * x, pixels.y, pixels.uv)
    else:
        write_pairs(U8, row + 2 * x, pixels.uv, pixels.y)


cdef inline void write_planar(Format form, ColorRows rows, Py_ssize_t x, Vec top, Vec bottom, Vec uv) noexcept nogil:
    v.store(rows.top + x, top)
    v.store(rows.bottom + x, bottom)
    if form == I420:
        v.store_first(rows.chroma + (x >> 1), v.even(U8, uv, uv), VEC_BYTES // 2)
        v.store_first(rows.second_chroma + (x >> 1), v.odd(U8, uv, uv), VEC_BYTES // 2)
    else:
        v.store(rows.chroma + x, swapped(uv) if form == NV21 else uv)
