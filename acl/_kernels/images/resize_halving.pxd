"""Halves an image of up to four channels. Each pixel is the mean of four, so it needs no tables and no scratch."""

from acl._kernels cimport simd as v
from acl._kernels.images.image_rows cimport (
    WRITE_AHEAD, ImageRows, RowCursor, advance, cursor_at, source_plane, target_row
)
from acl._kernels.images.rounding_store cimport store_rounded
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.simd cimport F32, S16, S32, U16, U32, Lane, Vec


cdef struct Halving:
    ImageRows rows
    Lane stored  # F32, U16 or S16. Floats hold the means of the last two exactly.


cdef inline Vec quarter_sums(Lane stored, const char *upper, Py_ssize_t below, Py_ssize_t count) noexcept nogil:
    """Scaled before they are summed, so that large floats can't overflow."""
    cdef Vec quarter = v.splat_f32(0.25)
    return v.fma(F32, v.load_as(F32, stored, upper, count), quarter,
                 v.mul(F32, v.load_as(F32, stored, upper + below, count), quarter))


cdef inline void halve_pixel(
    Lane stored, char *target, const char *source, Py_ssize_t right, Py_ssize_t below, Py_ssize_t count
) noexcept nogil:
    cdef Vec left_sums = quarter_sums(stored, source, below, count)
    store_rounded(stored, F32, target, v.add(F32, left_sums, quarter_sums(stored, source + right, below, count)), count)


cdef inline Vec means_of_pairs(Lane stored, Vec upper, Vec lower) noexcept nogil:
    """Of neighbouring 16-bit lanes in two rows. Unsigned ones are summed as signed ones, 32768 too low."""
    cdef Vec sign = v.splat(U16, 32768 * (stored == U16)), ones = v.splat(S16, 1)
    cdef Vec sums = v.add(S32, v.dot_pairs(v.bit_xor(upper, sign), ones), v.dot_pairs(v.bit_xor(lower, sign), ones))
    return v.fma(F32, v.s32_to_f32(sums), v.splat_f32(0.25), v.splat_f32(32768 * (stored == U16)))


cdef inline Vec plane_means(Lane stored, const char *upper, Py_ssize_t below) noexcept nogil:
    """A vector of results for one channel."""
    if stored != F32:
        return means_of_pairs(stored, v.load(upper), v.load(upper + below))
    cdef Vec first = quarter_sums(F32, upper, below, v.lanes(F32))
    cdef Vec second = quarter_sums(F32, upper + v.VEC_BYTES, below, v.lanes(F32))
    return v.gather_halves(v.add(F32, v.unzip_even(F32, first, second), v.unzip_odd(F32, first, second)))


cdef inline Vec pairing_of(Py_ssize_t channels) noexcept nogil:
    """In each block, it puts every 16-bit channel of the first pixel beside that of the second."""
    cdef Vec channel = v.bit_and(v.indices(U32), v.splat(U32, 3))
    return v.add(U32, v.mul(U32, channel, v.splat(U32, 0x02020202)), v.splat(U32, 0x01000100 + channels * 0x02020000))


cdef inline void halve_blocks(
    Lane stored, char *target, const char *source, Py_ssize_t size, Py_ssize_t below, Vec pairing
) noexcept nogil:
    """A pixel of 16-bit channels in each block. It writes whole blocks."""
    cdef Vec upper = v.shuffle_bytes(v.load_blocks(source, 2 * size), pairing)
    cdef Vec lower = v.shuffle_bytes(v.load_blocks(source + below, 2 * size), pairing)
    cdef Vec means = v.round_to_s32(means_of_pairs(stored, upper, lower))
    v.store_blocks(target, size, v.pack(stored, means, means))


cdef inline void halve_row(Lane stored, const ImageRows *rows, char *target, const char *source) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F32), channels = rows.channels, left = rows.width, below = rows.source.row
    cdef Py_ssize_t size = channels * v.size_of(stored)
    cdef Vec pairing = pairing_of(channels)
    while channels == 1 and left >= lanes:
        v.prefetch(source + 2 * below)
        v.prefetch(source + 3 * below)
        v.prefetch(target + WRITE_AHEAD)
        store_rounded(stored, F32, target, plane_means(stored, source, below), lanes)
        target, source, left = target + lanes * size, source + 2 * lanes * size, left - lanes
    if stored != F32:
        while channels > 1 and (left - v.VEC_BLOCKS + 1) * size >= v.BLOCK_BYTES:
            v.prefetch(source + 2 * below)
            v.prefetch(source + 3 * below)
            halve_blocks(stored, target, source, size, below, pairing)
            target, source, left = target + v.VEC_BLOCKS * size, source + 2 * v.VEC_BLOCKS * size, left - v.VEC_BLOCKS
    while channels > 1 and left > 1:  # Four elements at a time reach no farther than the next pixel.
        v.prefetch(source + 2 * below)
        v.prefetch(source + 3 * below)
        halve_pixel(stored, target, source, size, below, 4)
        target, source, left = target + size, source + 2 * size, left - 1
    for _ in range(left):
        halve_pixel(stored, target, source, size, below, min(channels, 4))
        target, source = target + size, source + 2 * size


cdef inline void halve_rows(const void *parameters, char **operands, const Window *window,
                            char *scratch) noexcept nogil:
    cdef const Halving *p = <const Halving *>parameters
    cdef RowCursor at = cursor_at(&p.rows, window.start[0])
    cdef const char *source
    cdef char *target
    for _ in range(window.stop[0] - window.start[0]):
        source = source_plane(&p.rows, operands[0], at) + 2 * at.row * p.rows.source.row
        target = target_row(&p.rows, operands[1], at)
        if p.stored == F32:
            halve_row(F32, &p.rows, target, source)
        elif p.stored == U16:
            halve_row(U16, &p.rows, target, source)
        else:
            halve_row(S16, &p.rows, target, source)
        advance(&p.rows, &at)
