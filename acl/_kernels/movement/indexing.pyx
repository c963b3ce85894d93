"""Gather, scatter, ranges and the search for elements that aren't zero.

The operators refuse bad indices beforehand. The kernels still clamp them, since another thread may change them.
"""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport llabs

from acl._kernels cimport simd as v
from acl._kernels.movement.strided cimport (
    CopyAxis, Listed, Outer, Place, copy_unit, for_unit_size, gather_loop, place_of
)
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport F16, F32, F64, S8, S16, S32, S64, U8, U16, U32, U64, VEC_BYTES, Lane, Vec

cdef extern from *:
    int trailing_zeros "__builtin_ctzll" (uint64_t bits) nogil
    int count_ones "__builtin_popcountll" (uint64_t bits) nogil

cdef enum:
    BATCH = 512  # Indices that are decoded at a time.


cdef enum ScatterFunction:
    UPDATE, ADD, SUB, MAX, MIN


cdef struct Indexing:
    int index_lane
    Address indexed  # An CopyAxis per number of an index: its extent, and as `source` its stride.
    Py_ssize_t depth
    Py_ssize_t step  # From one index's unit to the next, on the side that is in order.
    Py_ssize_t unit
    Outer outer
    int lane
    int function


cdef inline int64_t index_at(const char *indices, int lane, Py_ssize_t at) noexcept nogil:
    if lane == S64 or lane == U64:
        return (<const int64_t *>indices)[at]
    if lane == S32 or lane == U32:
        return <int64_t>(<const int32_t *>indices)[at] if lane == S32 else <int64_t>(<const uint32_t *>indices)[at]
    if lane == S16 or lane == U16:
        return <int64_t>(<const int16_t *>indices)[at] if lane == S16 else <int64_t>(<const uint16_t *>indices)[at]
    return <int64_t>(<const int8_t *>indices)[at] if lane == S8 else <int64_t>(<const uint8_t *>indices)[at]


cdef inline Py_ssize_t decode_vectors(
    Lane lane, const char *indices, Py_ssize_t count, CopyAxis axis, Py_ssize_t *offsets
) noexcept nogil:
    """Whole vectors of single numbers, for an axis whose extent and stride fit 32 bits. Returns how many it did."""
    cdef Vec extent = v.splat(S32, axis.extent), last = v.splat(S32, axis.extent - 1)
    cdef Vec stride = v.splat(S32, axis.source), index
    cdef Py_ssize_t at = 0
    while at + v.lanes(S64) <= count:
        v.prefetch(indices + (at + BATCH) * v.size_of(lane))
        index = v.load_as(S64, lane, indices + at * v.size_of(lane), v.lanes(S64))
        index = v.min(U32, v.add(S32, index, v.bit_and(extent, v.shift_right(S32, index, 31))), last)
        v.store(offsets + at, v.mul_even(S32, index, stride))
        at += v.lanes(S64)
    return at


cdef void decode(
    const Indexing *p, const char *indices, Py_ssize_t first, Py_ssize_t count, Py_ssize_t *offsets
) noexcept nogil:
    cdef CopyAxis axis = (<const CopyAxis *>p.indexed)[0]
    cdef Py_ssize_t depth = p.depth, done = 0, at, number
    cdef int lane = p.index_lane
    cdef int64_t index
    if depth == 1 and max(axis.extent, llabs(axis.source)) <= v.highest(S32):
        if lane == S64 or lane == U64:
            done = decode_vectors(S64, indices + 8 * first, count, axis, offsets)
        elif lane == S32 or lane == U32:
            done = decode_vectors(S32, indices + 4 * first, count, axis, offsets)
    for number in range(depth):
        axis = (<const CopyAxis *>p.indexed)[number]
        for at in range(done, count):
            index = index_at(indices, lane, (first + at) * depth + number)
            index += axis.extent & (index >> 63)
            index = <int64_t>min(<uint64_t>index, <uint64_t>(axis.extent - 1))
            offsets[at] = (offsets[at] if number else 0) + index * axis.source


cdef inline void update_loop(const void *batch, Py_ssize_t size, int piece) noexcept nogil:
    cdef Listed b = (<const Listed *>batch)[0]
    cdef Py_ssize_t at
    for at in range(b.count):
        copy_unit(b.target + b.offsets[at], b.source + at * b.step, size, piece)


cdef inline void reduce_vector(
    Lane stored, int function, char *target, const char *source, Py_ssize_t count
) noexcept nogil:
    cdef Lane lane = F32 if stored == F16 else stored
    cdef Vec a = v.load_as(lane, stored, target, count), b = v.load_as(lane, stored, source, count)
    if function == ADD or function == SUB:
        a = v.add_sat(lane, a, b) if function == ADD else v.sub_sat(lane, a, b)
    else:
        a = v.maximum(lane, a, b) if function == MAX else v.minimum(lane, a, b)
    v.store_as(stored, lane, target, a, count)


cdef inline void reduce_loop(const Indexing *p, Listed b, Lane stored) noexcept nogil:
    cdef Py_ssize_t size = v.size_of(stored), lanes = v.lanes(F32 if stored == F16 else stored), at, done
    cdef Py_ssize_t count = p.unit // size
    cdef int function = p.function
    cdef char *target
    cdef const char *source
    for at in range(b.count):
        target, source, done = b.target + b.offsets[at], b.source + at * b.step, 0
        while done + lanes <= count:
            reduce_vector(stored, function, target + done * size, source + done * size, lanes)
            done += lanes
        if done < count:
            reduce_vector(stored, function, target + done * size, source + done * size, count - done)


cdef inline void reduce_either(const Indexing *p, const Listed *batch, Lane first, Lane second) noexcept nogil:
    if <Lane>p.lane == first:
        reduce_loop(p, batch[0], first)
    elif <Lane>p.lane == second:
        reduce_loop(p, batch[0], second)


cdef void scatter_batch(const Indexing *p, const Listed *batch) noexcept nogil:
    if p.function == UPDATE:
        for_unit_size(update_loop, batch, p.unit)
    elif p.lane == F16:
        reduce_loop(p, batch[0], F16)
    else:
        reduce_either(p, batch, F32, F64)
        reduce_either(p, batch, U8, S8)
        reduce_either(p, batch, U16, S16)
        reduce_either(p, batch, U32, S32)
        reduce_either(p, batch, U64, S64)


cdef inline void run_indexed(const Indexing *p, char **operands, const Window *window, bint gathers) noexcept nogil:
    """The operands are the source, the indices and the target; the window is outer places by indices."""
    cdef Py_ssize_t[BATCH] offsets
    cdef Py_ssize_t first = window.start[1], index
    cdef Listed batch
    cdef Place place
    batch.offsets, batch.step, batch.rows = &offsets[0], p.step, (<const CopyAxis *>p.outer.axes)[0]
    while first < window.stop[1]:
        batch.count, index = min(<Py_ssize_t>BATCH, window.stop[1] - first), window.start[0]
        decode(p, operands[1], first, batch.count, offsets)
        while index < window.stop[0]:
            place = place_of(&p.outer, index)
            batch.source, batch.target = operands[0] + place.source, operands[2] + place.target
            batch.rows.extent = min(place.left, window.stop[0] - index) if gathers else 1
            if gathers:
                batch.target += first * p.step
                for_unit_size(gather_loop, &batch, p.unit)
            else:
                batch.source += first * p.step
                scatter_batch(p, &batch)
            index += batch.rows.extent
        first += batch.count


cdef void run_gather(const void *parameters, char **operands, const Window *window, char *_scratch) noexcept nogil:
    run_indexed(<const Indexing *>parameters, operands, window, True)


cdef void run_scatter(const void *parameters, char **operands, const Window *window, char *_scratch) noexcept nogil:
    run_indexed(<const Indexing *>parameters, operands, window, False)


def gather(Indexing parameters):
    return bind(run_gather, &parameters, sizeof(parameters))


def scatter(Indexing parameters):
    return bind(run_scatter, &parameters, sizeof(parameters))


cdef struct Range:
    int lane
    double start  # For floats.
    double step
    int64_t first  # For integers, modulo 2^64.
    int64_t increment


cdef inline void count_integers(const Range *p, char *out, Py_ssize_t at, Py_ssize_t stop, Lane lane) noexcept nogil:
    cdef Vec values = v.mul(lane, v.indices(lane), v.splat(lane, p.increment))
    cdef Vec stride = v.splat(lane, <uint64_t>p.increment * v.lanes(lane))
    values = v.add(lane, values, v.splat(lane, p.first + at * <uint64_t>p.increment))
    while at + v.lanes(lane) <= stop:
        v.store(out + at * v.size_of(lane), values)
        values = v.add(lane, values, stride)
        at += v.lanes(lane)
    v.store_first(out + at * v.size_of(lane), values, (stop - at) * v.size_of(lane))


cdef inline void count_floats(const Range *p, char *out, Py_ssize_t at, Py_ssize_t stop, Lane lane) noexcept nogil:
    cdef Py_ssize_t lanes = VEC_BYTES // 8
    cdef Vec start = v.splat_f64(p.start), step = v.splat_f64(p.step), stride = v.splat_f64(lanes)
    cdef Vec counts = v.add(F64, v.s64_to_f64(v.indices(S64)), v.splat_f64(at))
    while at + lanes <= stop:
        v.store_as(lane, F64, out + at * v.size_of(lane), v.add(F64, v.mul(F64, counts, step), start), lanes)
        counts = v.add(F64, counts, stride)
        at += lanes
    v.store_as(lane, F64, out + at * v.size_of(lane), v.add(F64, v.mul(F64, counts, step), start), stop - at)


cdef void run_range(const void *parameters, char **operands, const Window *window, char *_scratch) noexcept nogil:
    cdef const Range *p = <const Range *>parameters
    cdef Py_ssize_t first = window.start[0], stop = window.stop[0]
    if p.lane == F16:
        count_floats(p, operands[0], first, stop, F16)
    elif p.lane == F32:
        count_floats(p, operands[0], first, stop, F32)
    elif p.lane == F64:
        count_floats(p, operands[0], first, stop, F64)
    elif p.lane <= S8:
        count_integers(p, operands[0], first, stop, U8)
    elif p.lane <= S16:
        count_integers(p, operands[0], first, stop, U16)
    elif p.lane <= S32:
        count_integers(p, operands[0], first, stop, U32)
    else:
        count_integers(p, operands[0], first, stop, U64)


def arange(Range parameters):
    return bind(run_range, &parameters, sizeof(parameters))


cdef inline uint64_t nonzero_bits(Lane lane, Vec values, Vec magnitude) noexcept nogil:
    """Has the bit of the first byte of each lane that isn't zero."""
    cdef Vec is_zero = v.equal(lane, v.bit_and(values, magnitude), v.zero())
    return v.byte_bits(v.and_not(v.splat(lane, 0xFF), is_zero))


cdef inline Py_ssize_t find_in_lanes(
    Lane lane, const char *x, Py_ssize_t count, bint is_float, int64_t *places, Py_ssize_t room
) noexcept nogil:
    cdef Vec magnitude = v.splat(lane, v.highest(v.as_signed(lane)) if is_float else -1), values  # -0.0 is zero.
    cdef Py_ssize_t size = count * v.size_of(lane), at = 0, found = 0
    cdef uint64_t bits
    while at < size:
        values = v.load(x + at) if at + VEC_BYTES <= size else v.load_first(x + at, size - at)
        bits = nonzero_bits(lane, values, magnitude)
        if places == NULL:
            found += count_ones(bits)
        while bits and found < room:
            places[found] = <size_t>(at + trailing_zeros(bits)) // v.size_of(lane)
            found += 1
            bits &= bits - 1
        at += VEC_BYTES
    return found


cdef api Py_ssize_t find_nonzero(
    const char *x, Py_ssize_t count, int item_bytes, bint is_float, int64_t *places, Py_ssize_t room
) noexcept nogil:
    """Lists the places of as many as there is `room` for. With no `places`, it counts them all."""
    if item_bytes == 1:
        return find_in_lanes(U8, x, count, False, places, room)
    if item_bytes == 2:
        return find_in_lanes(U16, x, count, is_float, places, room)
    if item_bytes == 4:
        return find_in_lanes(U32, x, count, is_float, places, room)
    return find_in_lanes(U64, x, count, is_float, places, room)
