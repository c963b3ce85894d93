"""The k best elements of each line. The window is (lines,).

Elements become signed keys that grow with merit. Bisection finds a floor that few more than k keys reach, and only
those are sorted. Candidates stay in the order of their positions, and the sorts are stable.

Short lines are instead transposed, so that each lane can run an insertion sort of its own.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.reduction.stream cimport INTO_TILE, Stream, locate, read, transpose, write
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F32, F64, S32, S64, VEC_BYTES, Lane, Vec


cdef extern from *:
    int trailing_zeros "__builtin_ctzll" (uint64_t bits) nogil

cdef enum:
    MOST_RANKED = 2 * VEC_BYTES  # Past this many candidates, a radix sort beats comparing all pairs.
    MOST_INSERTED = 32


cdef struct Selection:
    Stream source
    Stream values
    Stream positions
    int64_t flip
    Py_ssize_t length
    Py_ssize_t k
    Py_ssize_t enough  # Bisection stops at this many keys.
    Py_ssize_t tile  # In elements.
    Py_ssize_t capacity
    Py_ssize_t slabs  # How many short lines are taken at once; 0 if they are long.


cdef struct Keys:  # With a vector's slack.
    char *keys
    int64_t *positions
    Py_ssize_t count


cdef inline int64_t key_at(Lane lane, const char *keys, Py_ssize_t index) noexcept nogil:
    return (<const int32_t *>keys)[index] if lane == S32 else (<const int64_t *>keys)[index]


cdef inline int64_t first_key(Lane lane, Vec keys) noexcept nogil:
    return v.first_s32(keys) if lane == S32 else v.first_s64(keys)


cdef inline void put(Lane lane, Keys *target, Py_ssize_t index, int64_t key, int64_t position) noexcept nogil:
    if lane == S32:
        (<int32_t *>target.keys)[index] = <int32_t>key
    else:
        (<int64_t *>target.keys)[index] = key
    target.positions[index] = position


cdef inline void make_keys(Lane lane, const Selection *p, const char *source, Keys target) noexcept nogil:
    """Every NaN is the largest float, and both zeros are one key."""
    cdef Lane floats = F32 if lane == S32 else F64
    cdef Vec flip = v.splat(lane, p.flip), highest = v.splat(lane, v.highest(lane)), x
    cdef Py_ssize_t at = 0, size = target.count * v.size_of(lane)
    cdef bint is_float = v.is_float(p.source.working)
    while at < size:
        x = v.load(source + at) if at + VEC_BYTES <= size else v.load_first(source + at, size - at)
        if is_float:
            x = v.select(lane, v.either_nan(floats, x, x), highest, v.add(floats, x, v.zero()))
            x = v.bit_xor(x, v.bit_and(v.less(lane, x, v.zero()), highest))
        v.store(target.keys + at, v.bit_xor(x, flip))
        at += VEC_BYTES


cdef inline Py_ssize_t count_above(Lane lane, Keys keys, int64_t key) noexcept nogil:
    cdef Vec bound = v.splat(lane, key), total = v.zero()
    cdef Py_ssize_t at = 0
    while at < keys.count * v.size_of(lane):
        total, at = v.sub(lane, total, v.less(lane, bound, v.load(keys.keys + at))), at + VEC_BYTES
    return first_key(lane, v.fold(lane, total, v.add))


cdef inline int64_t raise_floor(Lane lane, const Selection *p, Keys keys, int64_t floor) noexcept nogil:
    """A floor that k keys reach, and that either fewer than k exceed or at most `enough` reach; or else the old one."""
    cdef Vec peaks = v.splat(lane, floor)
    cdef Py_ssize_t at = 0, count
    v.store(keys.keys + keys.count * v.size_of(lane), v.splat(lane, v.lowest(lane)))
    while at < keys.count * v.size_of(lane):
        peaks, at = v.max(lane, peaks, v.load(keys.keys + at)), at + VEC_BYTES
    cdef int64_t ceiling = first_key(lane, v.fold(lane, peaks, v.max))
    cdef int64_t trial = first_key(lane, v.fold(lane, peaks, v.min))
    while floor < ceiling:
        trial = max(trial, floor + 1)
        count = count_above(lane, keys, trial - 1)
        if count >= p.k:
            floor = trial
            if count <= p.enough:
                break
        elif trial == floor + 1:
            break
        else:
            ceiling = trial - 1
        trial = ceiling - <int64_t>((<uint64_t>ceiling - <uint64_t>floor) >> 1)
    return floor


cdef inline void keep(
    Lane lane, Keys source, Py_ssize_t first_position, int64_t floor, Py_ssize_t ties, Keys *kept
) noexcept nogil:
    """Append the keys above the floor, and the first `ties` on it."""
    cdef Vec bound = v.splat(lane, floor), keys, hits
    cdef Py_ssize_t at = 0, count = kept.count, index
    cdef uint64_t bits, one_per_lane = 0x1111111111111111ULL if lane == S32 else 0x0101010101010101ULL
    cdef int64_t key
    while at < source.count:
        keys = v.load(source.keys + at * v.size_of(lane))
        hits = v.less_equal(lane, bound, keys) if ties else v.less(lane, bound, keys)
        if at + v.lanes(lane) > source.count:
            hits = v.bit_and(hits, v.first_lanes(lane, source.count - at))
        bits = v.byte_bits(hits) & one_per_lane
        while bits:
            index, bits = at + trailing_zeros(bits) // v.size_of(lane), bits & (bits - 1)
            key = key_at(lane, source.keys, index)
            put(lane, kept, count, key, source.positions[index] if source.positions != NULL else first_position + index)
            count, ties = count + (key > floor or ties > 0), ties - (key == floor and ties > 0)
        at += v.lanes(lane)
    kept.count = count


cdef inline void sort_by_ranks(Lane lane, Keys source, int64_t *positions) noexcept nogil:
    """A key's place is the number of keys that come before it."""
    cdef Vec keys, other, ranks, indices, is_earlier
    cdef char places[VEC_BYTES]
    cdef Py_ssize_t at = 0, stop, index
    while at < source.count:
        keys, ranks, stop = v.load(source.keys + at * v.size_of(lane)), v.zero(), min(at + v.lanes(lane), source.count)
        indices = v.indices(lane)
        for index in range(at):
            ranks = v.sub(lane, ranks, v.less_equal(lane, keys, v.splat(lane, key_at(lane, source.keys, index))))
        for index in range(at, source.count):
            other = v.splat(lane, key_at(lane, source.keys, index))
            ranks = v.sub(lane, ranks, v.less(lane, keys, other))
            if index < stop:
                is_earlier, indices = v.less(lane, v.zero(), indices), v.sub(lane, indices, v.splat(lane, 1))
                ranks = v.sub(lane, ranks, v.bit_and(is_earlier, v.equal(lane, keys, other)))
        v.store(places, ranks)
        for index in range(at, stop):
            positions[key_at(lane, places, index - at)] = source.positions[index]
        at = stop


cdef inline int64_t *sort_by_digits(Lane lane, Keys source, Keys other) noexcept nogil:
    cdef Py_ssize_t starts[256]
    cdef Py_ssize_t index, total, digit
    cdef int byte
    cdef int64_t key, descending = v.highest(lane)
    other.count = source.count
    for byte in range(v.size_of(lane)):
        memset(starts, 0, sizeof(starts))
        for index in range(source.count):
            starts[(key_at(lane, source.keys, index) ^ descending) >> 8 * byte & 255] += 1
        if starts[(key_at(lane, source.keys, 0) ^ descending) >> 8 * byte & 255] == source.count:
            continue
        total = 0
        for digit in range(256):
            starts[digit], total = total, total + starts[digit]
        for index in range(source.count):
            key = key_at(lane, source.keys, index)
            digit = (key ^ descending) >> 8 * byte & 255
            put(lane, &other, starts[digit], key, source.positions[index])
            starts[digit] += 1
        source, other = other, source
    return source.positions


cdef inline int64_t *best_of_line(
    Lane lane, const Selection *p, const char *data, Py_ssize_t first, char *scratch
) noexcept nogil:
    """Positions, from the best on. They lie in the last two parts of the scratch memory."""
    cdef Py_ssize_t part = 8 * p.capacity, done = 0
    cdef Keys fresh = Keys(scratch, NULL, 0), kept = Keys(scratch + part, <int64_t *>(scratch + 2 * part), 0)
    cdef Keys other = Keys(scratch, <int64_t *>(scratch + 3 * part), 0), source
    cdef int64_t floor = v.lowest(lane)
    cdef bint prunes = False
    while done < p.length or prunes:
        if prunes:
            source, kept.count = kept, 0
        else:
            fresh.count = min(p.tile, p.length - done)
            make_keys(lane, p, read(&p.source, data, first + done, fresh.count, scratch), fresh)
            source = fresh
        if source.count > p.enough:
            floor = raise_floor(lane, p, source, floor)
        keep(lane, source, done, floor, p.k, &kept)
        done += 0 if prunes else fresh.count
        prunes = not prunes and kept.count > (3 * p.enough if done < p.length else p.enough)
    if kept.count > MOST_RANKED:
        return sort_by_digits(lane, kept, other)
    sort_by_ranks(lane, kept, other.positions)
    return other.positions


cdef inline void insert(Vec *best, Vec *places, Py_ssize_t last, Vec is_better, Vec key, Vec place) noexcept nogil:
    """Into the list that ends at `last`, in the lanes where the key is better than that end."""
    cdef Vec moves
    while last > 0:
        moves = v.less(S32, best[last - 1], key)
        best[last] = v.select(S32, moves, best[last - 1], v.select(S32, is_better, key, best[last]))
        places[last] = v.select(S32, moves, places[last - 1], v.select(S32, is_better, place, places[last]))
        is_better, last = moves, last - 1
    best[0], places[0] = v.select(S32, is_better, key, best[0]), v.select(S32, is_better, place, places[0])


cdef int64_t *best_of_short_lines(
    const Selection *p, const char *data, Py_ssize_t first, Py_ssize_t lines, char *scratch
) noexcept nogil:
    cdef Py_ssize_t length = p.length, k = p.k, pitch = p.slabs, line = 0, at, index
    cdef char *transposed = scratch + 8 * p.capacity
    cdef int64_t *positions = <int64_t *>(scratch + 16 * p.capacity)
    cdef Vec[MOST_INSERTED] best, places
    cdef Vec key
    make_keys(S32, p, read(&p.source, data, first, lines * length, scratch), Keys(scratch, NULL, lines * length))
    transpose(INTO_TILE, &p.source, scratch, lines, length, transposed, pitch)
    while line < lines:
        for at in range(length):
            key = v.load(transposed + 4 * (at * pitch + line))
            if at < k:
                best[at], places[at] = key, v.splat(S32, at)
            insert(best, places, min(at, k - 1), v.less(S32, best[min(at, k - 1)], key), key, v.splat(S32, at))
        for at in range(min(v.lanes(S32), lines - line)):
            for index in range(k):
                positions[(line + at) * k + index] = key_at(S32, <const char *>&places[index], at)
        line += v.lanes(S32)
    return positions


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Selection *p = <const Selection *>parameters
    cdef Py_ssize_t size = v.size_of(p.source.stored), first = window.start[0], k = p.k, lines = 1, line, at
    cdef int64_t *positions
    while first < window.stop[0]:
        if p.slabs:
            lines = min(p.slabs, window.stop[0] - first)
            positions = best_of_short_lines(p, operands[0], first * p.length, lines, scratch)
        elif v.size_of(p.source.working) == 4:
            positions = best_of_line(S32, p, operands[0], first * p.length, scratch)
        else:
            positions = best_of_line(S64, p, operands[0], first * p.length, scratch)
        for line in range(lines):
            for at in range(line * k, line * k + k):
                v.copy_short(scratch + at * size,
                             locate(&p.source, operands[0], (first + line) * p.length + positions[at]), size)
        write(&p.values, operands[1], first * k, lines * k, scratch)
        write(&p.positions, operands[2], first * k, lines * k, <char *>positions)
        first += lines


def plan(Selection parameters):
    return bind(run, &parameters, sizeof(parameters))
