"""Reads and blends the pixels at a tile of points.

Pixels of up to four channels are first fetched into dense slots by plain moves, which beat the gather instructions of
most CPUs, and then blended in whole vectors. Wider ones are done a point at a time.
"""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from acl._kernels cimport simd as v
from acl._kernels.images.rounding_store cimport store_rounded
from acl._kernels.images.warp_points cimport TILE, Placing, Points
from acl._kernels.simd cimport BLOCK_BYTES, F32, IS_SCALAR, S8, S16, S32, U8, U16, U32, U64, VEC_BYTES, Lane, Vec


cdef extern from "simd/permuting.h" nogil:
    Vec permute_words(Vec a, Vec indices)


cdef enum:
    SLOTS_BYTES = 16 * TILE + 512  # For one corner of every point. Corners mustn't lie a multiple of 4 KB apart.


cdef struct WarpPixels:
    Lane stored, result
    Py_ssize_t channels, size, row_stride
    Py_ssize_t right, below  # The offsets of a pixel's neighbours; 0 if the image is too thin to have them.
    Py_ssize_t slot  # The bytes of a move, which is a power of two; 0 if nothing is fetched.
    float gain, shift  # A result is gain * element + shift, or the constant.
    uint8_t[16] pairing  # Puts each byte of a slot's two pixels beside its neighbour.
    uint8_t[16] compaction  # Keeps the first `channels` of every four bytes or words.


cdef struct WarpTile:
    char *target
    const char *source
    const char *constant  # The border's pixel, repeated for a vector more.
    const Points *points
    char *slots
    Py_ssize_t count
    Placing placing


cdef inline void fill_with_constant(
    const WarpPixels *p, char *target, const char *constant, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t size = p.channels * v.size_of(p.result), step = VEC_BYTES % size, phase = 0
    cdef char *end = target + count * size
    while target + VEC_BYTES <= end:
        v.store(target, v.load(constant + phase))
        target, phase = target + VEC_BYTES, phase + step
        phase = phase - size if phase >= size else phase
    v.store_first(target, v.load(constant + phase), end - target)


cdef inline void prefetch_next_tile(const WarpPixels *p, const WarpTile *t, Py_ssize_t y) noexcept nogil:
    """Its points are taken to go on as these did. The rows of a band share cache lines, so each takes a few."""
    cdef const char *source = t.source + t.points.offsets[t.count - 1] - t.points.offsets[0]
    cdef Py_ssize_t step = 8 if p.size == 1 else 4 if p.size <= 4 else 2, at = 3 * y & (step - 1)
    while at < t.count:
        v.prefetch(source + t.points.offsets[at])
        at += step


cdef inline void move(int slot, char *target, const char *source, Py_ssize_t size) noexcept nogil:
    """A whole slot, or if that is 0, exactly `size` bytes."""
    if slot:
        memcpy(target, source, slot)
    else:
        v.copy_short(target, source, size)


cdef inline void fetch_as(
    int slot, char *slots, Py_ssize_t pitch, const char *source, Py_ssize_t below, const int32_t *offsets,
    Py_ssize_t count, Py_ssize_t size
) noexcept nogil:
    """For an even `count`."""
    cdef const int32_t *end = offsets + count
    cdef const char *lower = source + below
    cdef Py_ssize_t first, second
    while offsets < end:
        first, second = offsets[0], offsets[1]
        move(slot, slots, source + first, size)
        move(slot, slots + pitch, source + second, size)
        move(slot, slots + SLOTS_BYTES, lower + first, size)
        move(slot, slots + SLOTS_BYTES + pitch, lower + second, size)
        slots, offsets = slots + 2 * pitch, offsets + 2


cdef inline void fetch_any(const WarpPixels *p, const WarpTile *t, Py_ssize_t corner, Py_ssize_t size) noexcept nogil:
    """`size` bytes of each point's upper and lower row, from the left pixel on (corner 0) or the right one (2)."""
    cdef const char *source = t.source + p.right * (corner >> 1)
    cdef char *slots = t.slots + corner * SLOTS_BYTES
    cdef Py_ssize_t count = t.count + (t.count & 1)
    if t.placing.is_near_end or IS_SCALAR:
        fetch_as(0, slots, p.slot, source, p.below, t.points.offsets, count, size)
    elif p.slot == 2:
        fetch_as(2, slots, 2, source, p.below, t.points.offsets, count, 0)
    elif p.slot == 4:
        fetch_as(4, slots, 4, source, p.below, t.points.offsets, count, 0)
    elif p.slot == 8:
        fetch_as(8, slots, 8, source, p.below, t.points.offsets, count, 0)
    else:
        fetch_as(16, slots, 16, source, p.below, t.points.offsets, count, 0)


cdef inline void copy_slots(int slot, Py_ssize_t size, WarpTile t) noexcept nogil:
    """Each move overwrites what the one before wrote too much."""
    cdef const int32_t *offsets = <const int32_t *>t.points.offsets
    cdef const int32_t *end = offsets + t.count
    cdef Py_ssize_t ahead = 0
    while ahead < t.count * size:
        v.prefetch(t.target + TILE * size + ahead)
        ahead += 64
    while slot and offsets + 4 < end:
        memcpy(t.target, t.source + offsets[0], slot)
        memcpy(t.target + size, t.source + offsets[1], slot)
        memcpy(t.target + 2 * size, t.source + offsets[2], slot)
        memcpy(t.target + 3 * size, t.source + offsets[3], slot)
        t.target, offsets = t.target + 4 * size, offsets + 4
    while offsets < end:
        v.copy_short(t.target, t.source + offsets[0], size)
        t.target, offsets = t.target + size, offsets + 1


cdef inline const char *first_pixel(const WarpPixels *p, const WarpTile *t, Py_ssize_t at) noexcept nogil:
    return t.source + t.points.rows[at] * p.row_stride + t.points.offsets[at] * p.size


cdef inline void copy_pixel(char *target, const char *pixel, Py_ssize_t size) noexcept nogil:
    if size <= 32:
        v.copy_short(target, pixel, size)
    else:
        memcpy(target, pixel, size)


cdef inline Py_ssize_t next_point(const WarpTile *t, Py_ssize_t at, bint is_covered) noexcept nogil:
    """The first from `at` on that is so, or else the count."""
    cdef Vec found
    while at < t.count:
        found = v.equal(F32, v.load(&t.points.coverage[at]), v.zero())
        found = v.bit_not(found) if is_covered else found
        if v.any(found):
            return min(at + v.first_set(F32, found), t.count)
        at += v.lanes(F32)
    return t.count


cdef inline void fill_uncovered(const WarpPixels *p, const WarpTile *t) noexcept nogil:
    cdef Py_ssize_t start = next_point(t, 0, False), stop
    while start < t.count:
        stop = next_point(t, start, True)
        fill_with_constant(p, t.target + start * p.size, t.constant, stop - start)
        start = next_point(t, stop, False)


cdef inline void copy_pixels(WarpPixels p, WarpTile t) noexcept nogil:
    cdef Py_ssize_t at
    if not p.slot:
        for at in range(t.count):
            v.prefetch(t.target + (at + TILE) * p.size)
            copy_pixel(t.target + at * p.size, first_pixel(&p, &t, at), p.size)
    elif t.placing.is_near_end:
        copy_slots(0, p.size, t)
    elif p.slot == 1:
        copy_slots(1, 1, t)
    elif p.slot == 2:
        copy_slots(2, 2, t)
    elif p.size == 4:
        copy_slots(4, 4, t)
    elif p.size == 3:
        copy_slots(4, 3, t)
    elif p.slot == 8:
        copy_slots(8, p.size, t)
    else:
        copy_slots(16, p.size, t)
    if t.placing.has_coverage:
        fill_uncovered(&p, &t)


cdef inline Vec q15(const float *weights) noexcept nogil:
    return v.round_to_s32(v.mul(F32, v.load(weights), v.splat_f32(1 << 15)))


cdef inline Vec lane_weights(bint is_plane, const float *weights, int half) noexcept nogil:
    """In Q15. A point has one 16-bit lane, or else four, and then the points make two halves."""
    if is_plane:
        return v.narrow(S16, q15(weights + half * v.lanes(U16)), q15(weights + half * v.lanes(U16) + v.lanes(F32)))
    cdef Vec packed = v.pack(S16, q15(weights), v.zero())
    cdef Vec points = v.add(U32, v.shift_right(U32, v.indices(U32), 1), v.splat(U32, half * v.lanes(U64)))
    return permute_words(v.zip_low(U16, packed, packed), points)


cdef inline Vec between(Vec first, Vec second, Vec weight) noexcept nogil:
    return v.add(S16, first, v.mul_q15(v.sub(S16, second, first), weight))


cdef struct Blender:
    Vec pairing, sign, constant


cdef inline Vec blended_across(bint is_plane, const Blender *k, const char *slots, Vec weights) noexcept nogil:
    cdef Vec pairs = v.bit_xor(v.load(slots) if is_plane else v.shuffle_bytes(v.load(slots), k.pairing), k.sign)
    cdef Vec change = v.dot_byte_pairs(pairs, v.splat(U16, 0x40c0))  # Factors -64 and 64.
    return v.add(S16, v.dot_byte_pairs(pairs, v.splat(U16, 64)), v.mul_q15(change, weights))


cdef inline Vec blended_half(
    bint is_plane, const Blender *k, const WarpTile *t, Py_ssize_t at, int half
) noexcept nogil:
    """Worked on with 6 fraction bits. Full coverage changes none of 14 bits."""
    cdef const char *slots = t.slots + at * (2 if is_plane else 8) + half * VEC_BYTES
    cdef Vec across = lane_weights(is_plane, &t.points.x[at], half)
    cdef Vec value = between(blended_across(is_plane, k, slots, across),
                             blended_across(is_plane, k, slots + SLOTS_BYTES, across),
                             lane_weights(is_plane, &t.points.y[at], half))
    if t.placing.has_coverage:
        value = between(k.constant, value, lane_weights(is_plane, &t.points.coverage[at], half))
    return v.mul_q15(value, v.splat(S16, 1 << 9))


cdef inline void blend_bytes(bint is_plane, const WarpPixels *p, WarpTile t) noexcept nogil:
    """From slots that hold a pixel and its right neighbour."""
    cdef Blender k
    k.pairing, k.sign = v.repeat_block(p.pairing), v.splat(U8, 0x80 * (p.stored == S8))
    k.constant = v.shift_left(U16, v.zip_low(U8, v.bit_xor(v.broadcast(U32, t.constant), k.sign), v.zero()), 6)
    cdef Vec in_blocks = v.repeat_block(p.compaction), of_words = v.load_as(U32, U8, p.compaction, v.lanes(U32)), result
    cdef Py_ssize_t size = p.size, at = 0
    cdef char *end = t.target + t.count * size
    cdef char *target
    while at < t.count:
        result = v.narrow(U8, blended_half(is_plane, &k, &t, at, 0), blended_half(is_plane, &k, &t, at, 1))
        if not is_plane:
            result = permute_words(v.shuffle_bytes(result, in_blocks), of_words)
        target = t.target + at * size
        v.prefetch(target + TILE * size)
        if target + VEC_BYTES <= end:
            v.store(target, v.bit_xor(result, k.sign))
        else:
            v.store_first(target, v.bit_xor(result, k.sign), end - target)
        at += v.lanes(U8 if is_plane else U32)


cdef inline void corner_weights(const WarpPixels *p, const WarpTile *t, Py_ssize_t at, Vec *six) noexcept nogil:
    """Those of the four corners, left ones first; what is added to their sum; and the weight of the constant."""
    cdef Vec one = v.splat_f32(1), coverage = v.load(&t.points.coverage[at]) if t.placing.has_coverage else one
    cdef Vec gain = v.mul(F32, coverage, v.splat_f32(p.gain)), right = v.load(&t.points.x[at])
    cdef Vec left = v.sub(F32, one, right), bottom = v.mul(F32, gain, v.load(&t.points.y[at]))
    cdef Vec top = v.sub(F32, gain, bottom)
    six[0], six[1] = v.mul(F32, top, left), v.mul(F32, bottom, left)
    six[2], six[3] = v.mul(F32, top, right), v.mul(F32, bottom, right)
    six[4], six[5] = v.mul(F32, coverage, v.splat_f32(p.shift)), v.sub(F32, one, coverage)


cdef inline Vec constant_at(Lane stored, const WarpPixels *p, const WarpTile *t, Py_ssize_t channel) noexcept nogil:
    """As floats, from that channel on."""
    if p.result == F32:
        return v.load(t.constant + 4 * channel)
    return v.load_as(F32, stored, t.constant + channel * v.size_of(stored), v.lanes(F32))


cdef inline Vec with_corner(Lane stored, Vec total, Vec values, Vec weight) noexcept nogil:
    """A NaN or an infinity of no weight is left out."""
    if v.is_float(stored):
        values = v.and_not(values, v.equal(F32, weight, v.zero()))
    return v.add(F32, total, v.mul(F32, values, weight))


cdef inline void store_result(
    Lane stored, const WarpPixels *p, char *target, Vec values, Py_ssize_t count
) noexcept nogil:
    if stored == F32 or stored == S32 or p.result == F32:
        v.store_first(target, values, 4 * count)
    else:
        store_rounded(stored, F32, target, values, count)


cdef inline void load_corners(Lane stored, bint is_plane, const char *slots, Vec *four) noexcept nogil:
    """A plane's slots hold a pixel and its right neighbour."""
    cdef Py_ssize_t lanes = v.lanes(F32), second = lanes * v.size_of(stored) if is_plane else 2 * SLOTS_BYTES
    four[0], four[2] = v.load_as(F32, stored, slots, lanes), v.load_as(F32, stored, slots + second, lanes)
    slots += SLOTS_BYTES
    four[1], four[3] = v.load_as(F32, stored, slots, lanes), v.load_as(F32, stored, slots + second, lanes)
    if is_plane:
        four[0], four[2] = v.even(F32, four[0], four[2]), v.odd(F32, four[0], four[2])
        four[1], four[3] = v.even(F32, four[1], four[3]), v.odd(F32, four[1], four[3])


cdef inline bint reads_in_place(const WarpPixels *p, const WarpTile *t) noexcept nogil:
    """A slot of a whole block can go straight into a vector."""
    return p.slot == BLOCK_BYTES and p.stored == F32 and not t.placing.is_near_end


cdef inline void load_corners_in_place(const WarpPixels *p, const WarpTile *t, Py_ssize_t at, Vec *four) noexcept nogil:
    cdef const int32_t *offsets = <const int32_t *>t.points.offsets + at
    four[0], four[1] = v.load_blocks_at(t.source, offsets), v.load_blocks_at(t.source + p.below, offsets)
    four[2] = v.load_blocks_at(t.source + p.right, offsets)
    four[3] = v.load_blocks_at(t.source + p.right + p.below, offsets)


cdef inline void blend_slots(Lane stored, WarpPixels p, WarpTile t) noexcept nogil:
    """A point has 1, 2 or 4 lanes."""
    cdef int spread = (p.channels + 1) >> 1 if p.channels > 1 else 0
    cdef Py_ssize_t lanes = v.lanes(F32), points = lanes >> spread, size = v.size_of(p.result), at = 0, left
    cdef Vec compaction = v.load_as(U32, U8, p.compaction, lanes), total
    cdef Vec firsts = v.shift_right(U32, v.indices(U32), spread), order = firsts
    cdef Vec constant = permute_words(constant_at(stored, &p, &t, 0), v.bit_and(v.indices(U32), v.splat(U32, 3)))
    cdef Vec weights[6]
    cdef Vec corners[4]
    corner_weights(&p, &t, 0, weights)
    while True:
        if stored == F32 and reads_in_place(&p, &t):
            load_corners_in_place(&p, &t, at, corners)
        else:
            load_corners(stored, not spread, t.slots + at * p.slot, corners)
        total = permute_words(weights[4], order)
        if t.placing.has_coverage:
            total = with_corner(F32, total, constant, permute_words(weights[5], order))
        total = with_corner(stored, total, corners[0], permute_words(weights[0], order))
        total = with_corner(stored, total, corners[1], permute_words(weights[1], order))
        total = with_corner(stored, total, corners[2], permute_words(weights[2], order))
        total = with_corner(stored, total, corners[3], permute_words(weights[3], order))
        if p.channels == 3:
            total = permute_words(total, compaction)
        v.prefetch(t.target + TILE * p.channels * size)
        left = (t.count - at) * p.channels
        if left >= lanes:
            store_result(stored, &p, t.target, total, lanes)
        else:
            store_result(stored, &p, t.target, total, left & (lanes - 1))
        at, t.target = at + points, t.target + points * p.channels * size
        if at >= t.count:
            return
        order = v.add(U32, order, v.splat(U32, points))
        if not at & (lanes - 1):
            corner_weights(&p, &t, at, weights)
            order = firsts


cdef inline Vec mixed(Vec first, Vec second, Vec weight) noexcept nogil:
    """Exactly one of them at a weight of 0 or 1, if both are finite."""
    return v.fma(F32, second, weight, v.mul(F32, first, v.sub(F32, v.splat_f32(1), weight)))


cdef inline Vec for_lanes(int spread, const float *values, Vec order) noexcept nogil:
    return permute_words(v.load(values), order) if spread else v.load(values)


cdef inline bint blend_finite_floats(int spread, WarpPixels p, WarpTile t) noexcept nogil:
    """`blend_slots` for float32, with a point in 1 or 4 lanes and no care for pixels of no weight.

    One of those can only do harm by making a NaN. Then this returns False, and the tile has to be done again.
    """
    cdef Py_ssize_t points = v.lanes(F32) >> spread, at = 0
    cdef char *end = t.target + t.count * p.size
    cdef Vec compaction = v.load_as(U32, U8, p.compaction, v.lanes(F32)), nan = v.zero(), across, total
    cdef Vec constant = v.repeat_block(t.constant), order = v.shift_right(U32, v.indices(U32), spread)
    cdef Vec corners[4]
    while at < t.count:
        if spread:
            load_corners_in_place(&p, &t, at, corners)
        else:
            load_corners(F32, True, t.slots + 8 * at, corners)
        across = for_lanes(spread, &t.points.x[at], order)
        total = mixed(mixed(corners[0], corners[2], across), mixed(corners[1], corners[3], across),
                      for_lanes(spread, &t.points.y[at], order))
        if t.placing.has_coverage:
            total = mixed(constant, total, for_lanes(spread, &t.points.coverage[at], order))
        if spread and p.channels == 3:
            total = permute_words(total, compaction)
        v.prefetch(t.target + TILE * p.size)
        if t.target + VEC_BYTES <= end:
            v.store(t.target, total)
        else:  # What the spare lanes hold mustn't decide anything.
            total = v.bit_and(total, v.first_lanes(F32, (end - t.target) >> 2))
            v.store_first(t.target, total, end - t.target)
        nan = v.bit_or(nan, v.either_nan(F32, total, total))
        at, t.target = at + points, t.target + points * p.size
    return not v.any(nan)


cdef inline Vec with_pixel(Lane stored, Vec total, const char *pixel, Py_ssize_t count, const Vec *weights,
                           Py_ssize_t point) noexcept nogil:
    return with_corner(stored, total, v.load_as(F32, stored, pixel, count),
                       v.broadcast(F32, <const float *>weights + point))


cdef inline void blend_each(Lane stored, WarpPixels p, WarpTile t) noexcept nogil:
    cdef Py_ssize_t at, point, channel, count, size = v.size_of(p.result)
    cdef const char *pixel
    cdef Vec weights[6]
    cdef Vec total
    for at in range(t.count):
        point, channel = at & (v.lanes(F32) - 1), 0
        if not point:
            corner_weights(&p, &t, at, weights)
        while channel < p.channels:
            pixel = first_pixel(&p, &t, at) + channel * v.size_of(stored)
            count = min(p.channels - channel, v.lanes(F32))
            total = v.broadcast(F32, <const float *>(weights + 4) + point)
            if t.placing.has_coverage:
                total = with_corner(F32, total, constant_at(stored, &p, &t, channel),
                                    v.broadcast(F32, <const float *>(weights + 5) + point))
            total = with_pixel(stored, total, pixel, count, weights, point)
            total = with_pixel(stored, total, pixel + p.below, count, weights + 1, point)
            total = with_pixel(stored, total, pixel + p.right, count, weights + 2, point)
            total = with_pixel(stored, total, pixel + p.below + p.right, count, weights + 3, point)
            v.prefetch(t.target + TILE * p.channels * size)
            store_result(stored, &p, t.target, total, count)
            t.target, channel = t.target + count * size, channel + v.lanes(F32)
