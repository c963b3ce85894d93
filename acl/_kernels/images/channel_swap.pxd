"""Between RGB and BGR, for levels of any size."""

from acl._kernels cimport simd as v
from acl._kernels.images.image_rows cimport WRITE_AHEAD
from acl._kernels.simd cimport U8, VEC_BYTES, Vec


cdef inline void swap_pixel(int size, char *target, const char *source) noexcept nogil:
    v.copy_short(target, source + 2 * size, size)
    v.copy_short(target + size, source + size, size)
    v.copy_short(target + 2 * size, source, size)


cdef inline void swap_vector(int size, char *target, const char *source, Vec is_first, Vec is_last) noexcept nogil:
    """Each level comes from two places on, from its own or from two places back, so it needs no shuffle."""
    cdef Vec others = v.select(U8, is_last, v.load(source - 2 * size), v.load(source))
    v.store(target, v.select(U8, is_first, v.load(source + 2 * size), others))


cdef inline Vec of_channel(int size, int vector, int channel) noexcept nogil:
    """A mask of its bytes in one of three vectors of pixels."""
    cdef Vec levels = v.add(U8, v.indices(U8), v.splat(U8, (vector * VEC_BYTES + (3 - channel) * size) % (3 * size)))
    cdef int multiple = 48
    while multiple >= 3 * size:  # What is left of a division by the size of a pixel.
        levels, multiple = v.min(U8, levels, v.sub(U8, levels, v.splat(U8, multiple))), multiple // 2
    return v.less(U8, levels, v.splat(U8, size))


cdef inline void swap_channels(int size, char *target, const char *source, Py_ssize_t pixels) noexcept nogil:
    """`size` is the bytes of a level. The first and last pixels have no neighbours to read, and go alone."""
    cdef Py_ssize_t pixel_bytes = 3 * size, end = pixels * pixel_bytes, last = end - pixel_bytes - 3 * VEC_BYTES
    # The second step starts where the stores are aligned. Times 43, three levels are one, modulo any vector's length.
    cdef Py_ssize_t at = pixel_bytes
    cdef Py_ssize_t following = pixel_bytes * (1 + (-<size_t>target // size * 43 - 1) % (VEC_BYTES // size))
    cdef Vec first_0 = of_channel(size, 0, 0), first_1 = of_channel(size, 1, 0), first_2 = of_channel(size, 2, 0)
    cdef Vec last_0 = of_channel(size, 0, 2), last_1 = of_channel(size, 1, 2), last_2 = of_channel(size, 2, 2)
    swap_pixel(size, target, source)
    while at <= last:
        v.prefetch(target + at + WRITE_AHEAD)
        v.prefetch(target + at + WRITE_AHEAD + 3 * VEC_BYTES // 2)
        swap_vector(size, target + at, source + at, first_0, last_0)
        swap_vector(size, target + at + VEC_BYTES, source + at + VEC_BYTES, first_1, last_1)
        swap_vector(size, target + at + 2 * VEC_BYTES, source + at + 2 * VEC_BYTES, first_2, last_2)
        at, following = min(following, last) if at < last else end - pixel_bytes, following + 3 * VEC_BYTES
    while at < end:
        swap_pixel(size, target + at, source + at)
        at += pixel_bytes
