"""Reads and blends the pixels at a tile of points.

A pixel of at most four bytes is gathered into a 32-bit lane. Wider ones are done a point at a time.
"""

from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from acl._kernels cimport simd as v
from acl._kernels.plan cimport Address
from acl._kernels.rounding_store cimport store_rounded
from acl._kernels.simd cimport F16, F32, S8, S16, S32, U8, U16, U32, Lane, Vec
from acl._kernels.warp_points cimport TILE, Points


cdef extern from "permuting.h" nogil:
    Vec permute_words(Vec a, Vec indices)


cdef struct Pixels:
    Lane stored, result
    Py_ssize_t channels, size, row_stride, row_bytes
    Py_ssize_t right, below  # The offsets of a pixel's neighbours; 0 if the image is too thin to have them.
    bint gathers  # Then a row has at least four bytes, and offsets fit 32 bits.
    float gain, shift, constant  # A result is gain * element + shift, or the constant.
    Address constant_pixel  # Repeated to at least four bytes.
    uint8_t[16] compaction  # Closes the gaps between the pixels in a block, and then between the blocks' words.


cdef struct Tile:
    char *target
    const char *source
    const Points *points
    Py_ssize_t count
    bint has_coverage


cdef struct Gatherer:
    Vec row_stride, size, last_word, block_compaction, word_compaction


cdef inline Gatherer gatherer(const Pixels *p) noexcept nogil:
    cdef Gatherer g
    g.row_stride, g.size, g.last_word = v.splat(S32, p.row_stride), v.splat(S32, p.size), v.splat(S32, p.row_bytes - 4)
    g.block_compaction, g.word_compaction = v.repeat_block(p.compaction), v.load_as(U32, U8, p.compaction, v.lanes(U32))
    return g


cdef inline Vec gathered(const Gatherer *g, bint is_short, const char *source, Vec rows, Vec columns) noexcept nogil:
    """Words that start with these pixels. What is shorter than a word is read so as to stay inside its row."""
    cdef Vec wanted = v.mul(S32, columns, g.size), start = v.min(S32, wanted, g.last_word) if is_short else wanted
    cdef Vec words = v.gather(source, v.add(S32, v.mul(S32, rows, g.row_stride), start))
    return v.shift_right_each(U32, words, v.shift_left(U32, v.sub(S32, wanted, start), 3)) if is_short else words


cdef inline void store_words(int size, const Gatherer *g, const Tile *t, Py_ssize_t at, Vec words) noexcept nogil:
    if size < 4:
        words = permute_words(v.shuffle_bytes(words, g.block_compaction), g.word_compaction)
    v.prefetch(t.target + (at + TILE) * size)
    if at + v.lanes(U32) <= t.count:
        v.store_first(t.target + at * size, words, v.lanes(U32) * size)
    else:
        v.store_first(t.target + at * size, words, ((t.count - at) & (v.lanes(U32) - 1)) * size)


cdef inline const char *first_pixel(const Pixels *p, const Tile *t, Py_ssize_t at) noexcept nogil:
    return t.source + t.points.rows[at] * p.row_stride + t.points.columns[at] * p.size


cdef inline void copy_words(int size, const Pixels *p, Tile t) noexcept nogil:
    cdef Gatherer g = gatherer(p)
    cdef Vec constant = v.broadcast(U32, <const char *>p.constant_pixel), words
    cdef Py_ssize_t at = 0
    while at < t.count:
        words = gathered(&g, size < 4, t.source, v.load(&t.points.rows[at]), v.load(&t.points.columns[at]))
        if t.has_coverage:
            words = v.select(U32, v.equal(F32, v.load(&t.points.coverage[at]), v.zero()), constant, words)
        store_words(size, &g, &t, at, words)
        at += v.lanes(U32)


cdef inline void copy_each(Py_ssize_t size, Pixels p, Tile t) noexcept nogil:
    cdef const char *pixel
    cdef Py_ssize_t at
    for at in range(t.count):
        pixel = <const char *>p.constant_pixel if t.has_coverage and not t.points.coverage[at] else first_pixel(&p, &t, at)
        v.prefetch(t.target + (at + TILE) * size)
        if size <= 32:
            v.copy_short(t.target + at * size, pixel, size)
        else:
            memcpy(t.target + at * size, pixel, size)


cdef inline Vec q15_pairs(const float *weights) noexcept nogil:
    """Each weight in both halves of its lane."""
    cdef Vec fixed = v.min(S32, v.round_to_s32(v.mul(F32, v.load(weights), v.splat_f32(1 << 15))), v.splat(S32, 0x7fff))
    return v.bit_or(fixed, v.shift_left(U32, fixed, 16))


cdef inline Vec between(Vec first, Vec second, Vec weight) noexcept nogil:
    return v.add(S16, first, v.mul_q15(v.sub(S16, second, first), weight))


cdef inline Vec blended_bytes(
    int parity, const Vec *corners, Vec across, Vec down, const Tile *t, Py_ssize_t at, Vec constant
) noexcept nogil:
    """The even or the odd bytes of the words, worked on with 6 fraction bits. Full coverage changes none of 14 bits."""
    cdef Vec pick = v.splat(U16, 64 << 8 * parity)
    cdef Vec top = between(v.dot_byte_pairs(corners[0], pick), v.dot_byte_pairs(corners[1], pick), across)
    cdef Vec bottom = between(v.dot_byte_pairs(corners[2], pick), v.dot_byte_pairs(corners[3], pick), across)
    cdef Vec value = between(top, bottom, down)
    if t.has_coverage:
        value = between(v.dot_byte_pairs(constant, pick), value, q15_pairs(&t.points.coverage[at]))
    return v.shift_left(U16, v.mul_q15(value, v.splat(S16, 1 << 9)), 8 * parity)


cdef inline void gather_neighbours(
    int size, const Gatherer *g, const char *source, Vec rows, Vec columns, Vec sign, Vec *two
) noexcept nogil:
    """Three-byte pixels share their middle two bytes between the words, which then end where the pixels do."""
    two[0] = two[1] = v.bit_xor(gathered(g, size == 1, source, rows, columns), sign)
    if size > 2:
        two[1] = v.bit_xor(gathered(g, False, source + 2 * size - 4, rows, columns), sign)
    if size < 4:
        two[1] = v.shift_right(U32, two[1], 16 if size == 2 else 8)


cdef inline void blend_bytes(int size, const Pixels *p, Tile t) noexcept nogil:
    """For an image at least two pixels wide."""
    cdef Gatherer g = gatherer(p)
    cdef Vec sign = v.splat(U8, 0x80 * (p.stored == S8)), rows, columns, across, down, words
    cdef Vec constant = v.bit_xor(v.broadcast(U8, <const char *>p.constant_pixel), sign)
    cdef Vec corners[4]
    cdef Py_ssize_t at = 0
    while at < t.count:
        rows, columns = v.load(&t.points.rows[at]), v.load(&t.points.columns[at])
        gather_neighbours(size, &g, t.source, rows, columns, sign, corners)
        gather_neighbours(size, &g, t.source + p.below, rows, columns, sign, corners + 2)
        across, down = q15_pairs(&t.points.x[at]), q15_pairs(&t.points.y[at])
        words = blended_bytes(0, corners, across, down, &t, at, constant)
        if size > 1:
            words = v.bit_or(words, blended_bytes(1, corners, across, down, &t, at, constant))
        store_words(size, &g, &t, at, v.bit_xor(words, sign))
        at += v.lanes(U32)


cdef inline void corner_weights(const Pixels *p, const Tile *t, Py_ssize_t at, Vec *five) noexcept nogil:
    """Those of the four corners, and then what is added to their sum."""
    cdef Vec one = v.splat_f32(1), coverage = v.load(&t.points.coverage[at]) if t.has_coverage else one
    cdef Vec gain = v.mul(F32, coverage, v.splat_f32(p.gain)), right = v.load(&t.points.x[at])
    cdef Vec left = v.sub(F32, one, right), bottom = v.mul(F32, gain, v.load(&t.points.y[at]))
    cdef Vec top = v.sub(F32, gain, bottom)
    five[0], five[1] = v.mul(F32, top, left), v.mul(F32, top, right)
    five[2], five[3] = v.mul(F32, bottom, left), v.mul(F32, bottom, right)
    five[4] = v.add(F32, v.mul(F32, coverage, v.splat_f32(p.shift)),
                    v.mul(F32, v.sub(F32, one, coverage), v.splat_f32(p.constant)))


cdef inline Vec with_corner(Lane stored, Vec total, Vec values, Vec weight) noexcept nogil:
    """A NaN or an infinity of no weight is left out."""
    if v.is_float(stored):
        values = v.and_not(values, v.equal(F32, weight, v.zero()))
    return v.add(F32, total, v.mul(F32, values, weight))


cdef inline void store_result(Lane stored, const Pixels *p, char *target, Vec values, Py_ssize_t count) noexcept nogil:
    if stored == F32 or stored == S32 or p.result == F32:
        v.store_first(target, values, 4 * count)
    else:
        store_rounded(stored, F32, target, values, count)


cdef inline Vec gathered_floats(Lane stored, const Gatherer *g, const char *source, Vec rows, Vec columns) noexcept nogil:
    cdef int spare = 32 - 8 * v.size_of(stored)
    cdef Vec words = gathered(g, spare > 0, source, rows, columns)
    if stored == F32:
        return words
    if stored == F16:
        return v.widen_low(F16, v.even(U16, words, words))
    return v.s32_to_f32(v.shift_right(S32 if v.is_signed(stored) else U32, v.shift_left(U32, words, spare), spare))


cdef inline void blend_elements(Lane stored, const Pixels *p, Tile t) noexcept nogil:
    """One channel."""
    cdef Gatherer g = gatherer(p)
    cdef Vec next_column = v.splat(S32, p.right != 0), rows, left, right, total
    cdef Vec weights[5]
    cdef Py_ssize_t at = 0, size = v.size_of(p.result)
    while at < t.count:
        rows, left = v.load(&t.points.rows[at]), v.load(&t.points.columns[at])
        right = v.add(S32, left, next_column)
        corner_weights(p, &t, at, weights)
        total = with_corner(stored, weights[4], gathered_floats(stored, &g, t.source, rows, left), weights[0])
        total = with_corner(stored, total, gathered_floats(stored, &g, t.source, rows, right), weights[1])
        total = with_corner(stored, total, gathered_floats(stored, &g, t.source + p.below, rows, left), weights[2])
        total = with_corner(stored, total, gathered_floats(stored, &g, t.source + p.below, rows, right), weights[3])
        v.prefetch(t.target + (at + TILE) * size)
        store_result(stored, p, t.target + at * size, total, min(t.count - at, v.lanes(F32)))
        at += v.lanes(F32)


cdef inline Vec with_pixel(Lane stored, Vec total, const char *pixel, Py_ssize_t count, const Vec *weights,
                           Py_ssize_t point) noexcept nogil:
    return with_corner(stored, total, v.load_as(F32, stored, pixel, count),
                       v.broadcast(F32, <const float *>weights + point))


cdef inline void blend_each(Lane stored, Py_ssize_t channels, Pixels p, Tile t) noexcept nogil:
    cdef Py_ssize_t at, point, channel, count, size = v.size_of(p.result)
    cdef const char *pixel
    cdef Vec weights[5]
    cdef Vec total
    for at in range(t.count):
        point, channel = at & (v.lanes(F32) - 1), 0
        if not point:
            corner_weights(&p, &t, at, weights)
        while channel < channels:
            pixel, count = first_pixel(&p, &t, at) + channel * v.size_of(stored), min(channels - channel, v.lanes(F32))
            total = with_pixel(stored, v.broadcast(F32, <const float *>(weights + 4) + point), pixel, count, weights, point)
            total = with_pixel(stored, total, pixel + p.right, count, weights + 1, point)
            total = with_pixel(stored, total, pixel + p.below, count, weights + 2, point)
            total = with_pixel(stored, total, pixel + p.below + p.right, count, weights + 3, point)
            v.prefetch(t.target + TILE * channels * size)
            store_result(stored, &p, t.target, total, count)
            t.target, channel = t.target + count * size, channel + v.lanes(F32)
