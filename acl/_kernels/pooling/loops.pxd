"""The loops over a pooling job: unrolled for the usual windows, several vectors at a time, or one by one.

Which loop takes a job depends on the strides and the split, so all of them add floats in the same order.
"""

from acl._kernels cimport simd as v
from acl._kernels.pooling.jobs cimport (
    L2, MAX, PREFETCH_BYTES, Finish, Typing, PoolingJob, JobLoop, Taps, combined, finishing_constants, identity,
    load_tap, store_result, three_combined
)
from acl._kernels.simd cimport F32, F64, S32, U32, Vec

cdef enum:
    STRETCH_VECTORS = 8192 // v.VEC_BYTES
    TAPS_TOGETHER = 4


cdef inline bint is_tuned(Typing typing) noexcept nogil:
    cdef bint is_usual_type = typing.lane == F32 or v.size_of(typing.lane) == 1
    return not v.IS_SCALAR and is_usual_type and typing.kind != L2 and typing.sum_lane != F64 and typing.sum_lane != S32


cdef inline bint is_rare(Typing typing) noexcept nogil:
    """These get only the simplest loop, which shortens the build."""
    cdef bint is_rare_type = typing.any_lane or typing.lane == U32 or typing.lane == F64
    return v.IS_SCALAR or is_rare_type or (typing.kind == L2 and typing.lane != F32)


cdef inline Py_ssize_t past_cache_line(const char *source, int size) noexcept nogil:
    """Elements past the last cache line's start. Stepping back so far aligns the loads that follow."""
    return <size_t>source % 64 // size


cdef inline void combine_singly(
    Typing typing, const Finish *finish, const PoolingJob *job, const char *source, char *target
) noexcept nogil:
    """One iteration of the outer loops, a vector or less at a time. A job that shares rows sums each by itself."""
    cdef JobLoop loop = job.loops[2]
    cdef Py_ssize_t lanes = v.lanes(typing.sum_lane), index, at, count, deep, down, across
    cdef int size = v.size_of(finish.lane if typing.any_lane else typing.lane), sum_size = v.size_of(typing.sum_lane)
    cdef bint by_rows = typing.kind != MAX and typing.sum_lane == F32 and job.advance
    cdef const char *first
    cdef char *result
    cdef Vec total, part
    for index in range(loop.count):
        at = 0
        while at < job.elements:
            count, total = min(lanes, job.elements - at), identity(typing.kind, typing.sum_lane)
            first = source + index * loop.source_step + at * (sum_size if job.from_sums else size)
            for deep in range(job.taps[0].count):
                for down in range(job.taps[1].count):
                    part = identity(typing.kind, typing.sum_lane) if by_rows else total
                    for across in range(job.taps[2].count):
                        tap = first + deep * job.taps[0].step + down * job.taps[1].step + across * job.taps[2].step
                        part = combined(typing, part, load_tap(typing, finish, job.from_sums, tap, count))
                    total = combined(typing, total, part) if by_rows else part
            result = target + index * loop.target_step
            if job.to_sums:
                v.store_first(result + at * sum_size, total, count * sum_size)
            else:
                store_result(typing, finish, result + at * size, total, count)
            at += lanes


cdef inline void add_four(
    Typing typing, const Finish *finish, bint from_sums, const char *tap, const Py_ssize_t *offsets, Vec *totals
) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(typing.sum_lane)
    totals[0] = combined(typing, totals[0], load_tap(typing, finish, from_sums, tap, lanes))
    totals[1] = combined(typing, totals[1], load_tap(typing, finish, from_sums, tap + offsets[1], lanes))
    totals[2] = combined(typing, totals[2], load_tap(typing, finish, from_sums, tap + offsets[2], lanes))
    totals[3] = combined(typing, totals[3], load_tap(typing, finish, from_sums, tap + offsets[3], lanes))


cdef inline void combine_fours(
    Typing typing, const Finish *finish, bint from_sums, const Taps *taps, const char *first, const Py_ssize_t *offsets,
    Py_ssize_t second, Vec *totals
) noexcept nogil:
    """Four vectors, and four more if `second`, their offset, isn't 0."""
    cdef Py_ssize_t _deep, _down, _across
    cdef const char *row
    cdef const char *tap
    totals[0] = totals[1] = totals[2] = totals[3] = identity(typing.kind, typing.sum_lane)
    totals[4] = totals[5] = totals[6] = totals[7] = totals[0]
    for _deep in range(taps[0].count):
        row = first
        for _down in range(taps[1].count):
            tap = row
            for _across in range(taps[2].count):
                add_four(typing, finish, from_sums, tap, offsets, totals)
                if second:
                    add_four(typing, finish, from_sums, tap + second, offsets, totals + 4)
                tap += taps[2].step
            row += taps[1].step
        first += taps[0].step


cdef inline void store_four(
    Typing typing, const Finish *finish, bint to_sums, char *target, const Py_ssize_t *offsets, const Vec *totals
) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(typing.sum_lane)
    cdef int k
    if to_sums or (typing.kind == MAX and typing.lane == typing.sum_lane):
        v.store(target, totals[0])
        v.store(target + offsets[1], totals[1])
        v.store(target + offsets[2], totals[2])
        v.store(target + offsets[3], totals[3])
    elif is_tuned(typing):
        store_result(typing, finish, target, totals[0], lanes)
        store_result(typing, finish, target + offsets[1], totals[1], lanes)
        store_result(typing, finish, target + offsets[2], totals[2], lanes)
        store_result(typing, finish, target + offsets[3], totals[3], lanes)
    else:
        for k in range(4):
            store_result(typing, finish, target + offsets[k], totals[k], lanes)


cdef inline void combine_in_fours(
    Typing typing, const Finish *finish, const PoolingJob *job, const char *source, char *target
) noexcept nogil:
    """The vectors lie along the elements if there are enough, else along the innermost loop.

    The last ones step back, and compute some outputs twice. Long runs go in eights, since four lines from each of many
    taps are too few for the caches to stream.
    """
    cdef Py_ssize_t lanes = v.lanes(typing.sum_lane), last_vector = job.elements - lanes
    cdef bint keeps_type = typing.lane == typing.sum_lane and typing.kind != L2
    cdef bint from_sums = job.from_sums and not keeps_type, to_sums = job.to_sums
    cdef int source_size = v.size_of(typing.sum_lane if from_sums else typing.lane)
    cdef int target_size = v.size_of(typing.sum_lane if to_sums else typing.lane)
    cdef JobLoop outer = job.loops[2], inner = JobLoop(last_vector + 1, source_size, target_size)
    cdef Py_ssize_t outer_step = 1, inner_step = lanes, along = 0, at, position, last, back, second
    cdef Py_ssize_t[4] sources, targets
    cdef Taps[3] taps
    cdef Vec[8] totals
    cdef int k
    if last_vector < 3 * lanes and outer.count >= 4:
        outer, inner, outer_step, inner_step = inner, outer, lanes, 1
    taps[0], taps[1], taps[2] = job.taps[0], job.taps[1], job.taps[2]
    sources[0] = targets[0] = 0
    for k in range(1, 4):
        position = min(k * inner_step, inner.count - 1)
        sources[k], targets[k] = position * inner.source_step, position * inner.target_step
    last = inner.count - 1 - position
    while True:
        at = 0
        back = past_cache_line(source, source_size) % (4 * lanes) if inner_step > 1 and last > 16 * lanes else 0
        while True:
            first = source + along * outer.source_step + at * inner.source_step
            result = target + along * outer.target_step + at * inner.target_step
            second = min(4 * inner_step, last - at) if is_tuned(typing) and keeps_type else 0
            if from_sums:
                combine_fours(typing, finish, True, taps, first, sources, 0, totals)
            else:
                combine_fours(typing, finish, False, taps, first, sources, second * inner.source_step, totals)
            store_four(typing, finish, to_sums, result, targets, totals)
            if second and inner.source_step:
                store_four(typing, finish, to_sums, result + second * inner.target_step, targets, totals + 4)
                at += second
            if at == last:
                break
            at, back = min(at + 4 * inner_step - back, last), 0
        if along == outer.count - 1:
            return
        along = min(along + outer_step, outer.count - 1)


cdef inline Vec with_taps(Typing typing, Vec total, const char **taps, int count, Py_ssize_t at) noexcept nogil:
    total = combined(typing, total, v.load(taps[0] + at))
    if count > 1:
        total = combined(typing, total, v.load(taps[1] + at))
        total = combined(typing, total, v.load(taps[2] + at))
        total = combined(typing, total, v.load(taps[3] + at))
    return total


cdef inline void add_to_stretch(
    Typing typing, Vec *totals, const char **taps, int count, Py_ssize_t start, Py_ssize_t vectors, Py_ssize_t last
) noexcept nogil:
    """One tap, or TAPS_TOGETHER. The two ends' totals come first."""
    cdef const char *own[TAPS_TOGETHER]
    cdef Py_ssize_t k
    for k in range(count):
        own[k] = taps[k]
    totals[0] = with_taps(typing, totals[0], own, count, 0)
    for k in range(vectors):
        totals[2 + k] = with_taps(typing, totals[2 + k], own, count, start + k * v.VEC_BYTES)
    totals[1] = with_taps(typing, totals[1], own, count, last)


cdef inline void combine_stretch(
    Typing typing, const Finish *finish, const PoolingJob *job, const char *source, char *target, Py_ssize_t count
) noexcept nogil:
    """A few taps at a time are read straight through, into totals in the first cache. Two ends overlap the rest."""
    cdef Py_ssize_t lanes = v.lanes(F32), skipped = lanes - past_cache_line(source, 4) % lanes, deep, down, across, k
    cdef Py_ssize_t vectors = (count - skipped) // lanes, last = 4 * (count - lanes), waiting = 0
    cdef int together = TAPS_TOGETHER if v.VEC_BYTES < 64 else 1  # Whole lines come fastest as one stream.
    cdef Vec[2 + STRETCH_VECTORS] totals
    cdef const char *taps[TAPS_TOGETHER]
    for k in range(2 + vectors):
        totals[k] = identity(typing.kind, F32)
    for deep in range(job.taps[0].count):
        for down in range(job.taps[1].count):
            for across in range(job.taps[2].count):
                taps[waiting] = source + deep * job.taps[0].step + down * job.taps[1].step + across * job.taps[2].step
                waiting = (waiting + 1) % together
                if not waiting:
                    add_to_stretch(typing, totals, taps, together, 4 * skipped, vectors, last)
    for k in range(waiting):
        add_to_stretch(typing, totals, taps + k, 1, 4 * skipped, vectors, last)
    store_result(typing, finish, target, totals[0], lanes)
    for k in range(vectors):
        store_result(typing, finish, target + 4 * (skipped + k * lanes), totals[2 + k], lanes)
    store_result(typing, finish, target + last, totals[1], lanes)


cdef inline bint suits_stretches(Typing typing, const PoolingJob *job) noexcept nogil:
    """One long pixel of many taps, as in a global average. Short reads hold wide vectors up."""
    if v.VEC_BYTES < 32 or not is_tuned(typing) or typing.lane != F32 or job.from_sums or job.to_sums:
        return False
    return job.loops[2].count == 1 and job.elements >= 512 and job.taps[1].count * job.taps[2].count >= 16


cdef inline void combine_in_stretches(
    Typing typing, const Finish *finish, const PoolingJob *job, const char *source, char *target
) noexcept nogil:
    cdef Py_ssize_t most = STRETCH_VECTORS * v.lanes(F32), parts = (job.elements + most - 1) // most, part, at
    cdef Py_ssize_t count = (job.elements + parts - 1) // parts
    for part in range(parts):
        at = min(part * count, job.elements - count)
        combine_stretch(typing, finish, job, source + 4 * at, target + 4 * at, count)


cdef inline Vec few_taps(
    Typing typing, const Finish *finish, bint from_sums, const char *row, int count, Py_ssize_t step, Py_ssize_t lanes
) noexcept nogil:
    cdef Vec first = load_tap(typing, finish, from_sums, row, lanes)
    cdef Vec second = load_tap(typing, finish, from_sums, row + step, lanes)
    if count == 2:
        return combined(typing, first, second)
    return three_combined(typing, first, second, load_tap(typing, finish, from_sums, row + 2 * step, lanes))


cdef inline Py_ssize_t first_step(Typing typing, const PoolingJob *job, const char *pointer, int size) noexcept nogil:
    """To a run's second vector. In a long run it aligns the others."""
    cdef Py_ssize_t lanes = v.lanes(typing.sum_lane)
    return lanes - past_cache_line(pointer, size) % lanes if job.elements >= 8 * lanes else lanes


cdef inline void combine_few(
    Typing typing, const Finish *finish, const PoolingJob *job, int rows, int columns, bint from_sums, bint to_sums,
    Py_ssize_t lanes
) noexcept nogil:
    """One row of 2 or 3 taps, or two rows of 2."""
    cdef Py_ssize_t last = job.elements - lanes, plane, row, at, _
    cdef int source_size = v.size_of(typing.sum_lane if from_sums else typing.lane)
    cdef int target_size = v.size_of(typing.sum_lane if to_sums else typing.lane)
    cdef Py_ssize_t down = job.taps[1].step, across = job.taps[2].step, second
    cdef Py_ssize_t ahead = (rows - 1) * down + (columns - 1) * across + PREFETCH_BYTES
    cdef JobLoop pixels = job.loops[2]
    cdef Vec total
    for plane in range(job.loops[0].count):
        for row in range(job.loops[1].count):
            source = job.source + plane * job.loops[0].source_step + row * job.loops[1].source_step
            target = job.target + plane * job.loops[0].target_step + row * job.loops[1].target_step
            for _ in range(pixels.count):
                at = 0
                if target_size > source_size:
                    second = first_step(typing, job, target, target_size)
                else:
                    second = first_step(typing, job, source, source_size)
                while True:
                    first = source + at * source_size
                    total = few_taps(typing, finish, from_sums, first, columns, across, lanes)
                    if rows == 2:
                        below = first + down
                        total = combined(typing, total, load_tap(typing, finish, from_sums, below, lanes))
                        total = combined(typing, total, load_tap(typing, finish, from_sums, below + across, lanes))
                    if not from_sums:
                        v.prefetch(first + ahead)
                    if to_sums:
                        v.store(target + at * target_size, total)
                    else:
                        v.prefetch(target + at * target_size + PREFETCH_BYTES)
                        store_result(typing, finish, target + at * target_size, total, lanes)
                    if at == last:
                        break
                    at, second = min(second, last), second + lanes
                source += pixels.source_step
                target += pixels.target_step


cdef struct SharedRows:
    Py_ssize_t rows, down, across, target_step, lanes
    bint is_pair  # Another vector goes along, so that a cache line is visited once.


cdef struct RowSums:  # Of three rows of taps, for one vector.
    Vec top, middle, bottom


cdef inline void take_row(
    Typing typing, const Finish *finish, SharedRows shared, const char *source, RowSums *sums
) noexcept nogil:
    sums.top, sums.middle = sums.middle, sums.bottom
    sums.bottom = few_taps(typing, finish, False, source, 3, shared.across, shared.lanes)


cdef inline Vec window_of(Typing typing, const RowSums *sums) noexcept nogil:
    return three_combined(typing, sums.top, sums.middle, sums.bottom)


cdef inline const char *take_rows(
    Typing typing, const Finish *finish, SharedRows shared, const char *source, RowSums *sums
) noexcept nogil:
    take_row(typing, finish, shared, source, sums)
    if shared.is_pair:
        take_row(typing, finish, shared, source + shared.lanes * v.size_of(typing.lane), sums + 1)
    v.prefetch(source + 2 * shared.across + PREFETCH_BYTES // 4)
    return source + shared.down


cdef inline const char *pool_next_row(
    Typing typing, const Finish *finish, bint is_strided, SharedRows shared, const char *source, char *target,
    RowSums *sums
) noexcept nogil:
    if is_strided:
        source = take_rows(typing, finish, shared, source, sums)
    source = take_rows(typing, finish, shared, source, sums)
    v.prefetch(target + PREFETCH_BYTES // 4)
    store_result(typing, finish, target, window_of(typing, &sums[0]), shared.lanes)
    if shared.is_pair:
        target += shared.lanes * v.size_of(typing.lane)
        store_result(typing, finish, target, window_of(typing, &sums[1]), shared.lanes)
    return source


cdef inline void pool_shared_rows(
    Typing typing, const Finish *finish, bint is_strided, SharedRows shared, const char *source, char *target
) noexcept nogil:
    """A vector of each of some rows of outputs, which share the sums of their rows of taps."""
    cdef RowSums[2] sums
    cdef Py_ssize_t step = shared.target_step, row
    sums[0].middle = sums[0].bottom = sums[1].middle = sums[1].bottom = v.zero()
    source = take_rows(typing, finish, shared, source, sums)
    if not is_strided:
        source = take_rows(typing, finish, shared, source, sums)
    # A whole group, as `_ROWS_TOGETHER` in `operators/pooling/bands.py` counts it, is unrolled.
    if shared.is_pair and typing.lane == typing.sum_lane and shared.rows == (3 if is_strided else 4):
        source = pool_next_row(typing, finish, is_strided, shared, source, target, sums)
        source = pool_next_row(typing, finish, is_strided, shared, source, target + step, sums)
        source = pool_next_row(typing, finish, is_strided, shared, source, target + 2 * step, sums)
        if not is_strided:
            pool_next_row(typing, finish, is_strided, shared, source, target + 3 * step, sums)
        return
    for row in range(shared.rows):
        source = pool_next_row(typing, finish, is_strided, shared, source, target + row * step, sums)


cdef inline void pool_shared_pixels(
    Typing typing, const Finish *finish, bint is_strided, SharedRows shared, const char *source, char *target,
    Py_ssize_t elements
) noexcept nogil:
    """A pixel of each of those rows. The last vectors step back, and in a long pixel so do the second, to align."""
    cdef int size = v.size_of(typing.lane)
    cdef Py_ssize_t lanes = shared.lanes, at = 0
    cdef Py_ssize_t back = past_cache_line(source, size) % (2 * lanes) if elements >= 16 * lanes else 0
    shared.is_pair = True
    while v.VEC_BYTES < 64 and max(at + lanes, 2 * lanes - 1) < elements:
        at = min(at, elements - 2 * lanes)
        pool_shared_rows(typing, finish, is_strided, shared, source + at * size, target + at * size)
        at, back = at + 2 * lanes - back, 0
    shared.is_pair = False
    while at < elements:
        at = min(at, elements - lanes)
        pool_shared_rows(typing, finish, is_strided, shared, source + at * size, target + at * size)
        at, back = at + lanes - back % lanes, 0


cdef inline void combine_sharing_rows(
    Typing typing, const Finish *finish, const PoolingJob *job, bint is_strided, Py_ssize_t lanes
) noexcept nogil:
    cdef Py_ssize_t plane, row, _
    cdef JobLoop rows = job.loops[1], pixels = job.loops[2]
    cdef SharedRows shared = SharedRows(0, job.taps[1].step, job.taps[2].step, rows.target_step, lanes, False)
    for plane in range(job.loops[0].count):
        row = 0
        while row < rows.count:
            shared.rows = min(job.rows_together, rows.count - row)
            source = job.source + plane * job.loops[0].source_step + row * rows.source_step
            target = job.target + plane * job.loops[0].target_step + row * rows.target_step
            for _ in range(pixels.count):
                pool_shared_pixels(typing, finish, is_strided, shared, source, target, job.elements)
                source += pixels.source_step
                target += pixels.target_step
            row += shared.rows


cdef inline bint combine_masked(Typing typing, const Finish *finish, const PoolingJob *job) noexcept nogil:
    """Halving windows over pixels that are smaller than a vector, where a partial load costs no more than a whole."""
    if job.advance == 2:
        combine_sharing_rows(typing, finish, job, True, job.elements)
    elif job.taps[1].count == job.taps[2].count == 2 and not job.to_sums:
        combine_few(typing, finish, job, 2, 2, False, False, job.elements)
    else:
        return False
    return True


cdef inline bint combine_usual(Typing typing, const Finish *finish, const PoolingJob *job) noexcept nogil:
    """The taps of 2x2 and 3x3 windows and of their two passes. False for any others."""
    cdef Py_ssize_t rows = job.taps[1].count, columns = job.taps[2].count, lanes = v.lanes(typing.sum_lane)
    cdef bint widens = typing.lane != typing.sum_lane
    if job.taps[0].count > 1 or not 2 <= columns <= 3:
        return False
    if job.elements < lanes:
        return v.VEC_BYTES == 64 and combine_masked(typing, finish, job)
    if job.advance == 1:
        combine_sharing_rows(typing, finish, job, False, lanes)
    elif job.advance == 2:
        combine_sharing_rows(typing, finish, job, True, lanes)
    elif rows == 1 and job.to_sums:
        combine_few(typing, finish, job, 1, columns, False, True, lanes)
    elif rows == 1 and (job.from_sums or not widens):
        combine_few(typing, finish, job, 1, columns, True, False, lanes)
    elif rows == columns == 2 and not job.to_sums:
        combine_few(typing, finish, job, 2, 2, False, False, lanes)
    else:
        return False
    return True


cdef inline void combine(Typing typing, const PoolingJob *job) noexcept nogil:
    cdef Finish finish = finishing_constants(typing, job)
    cdef Py_ssize_t plane, row
    cdef const char *source
    cdef char *target
    if is_tuned(typing) and combine_usual(typing, &finish, job):
        return
    for plane in range(job.loops[0].count):
        for row in range(job.loops[1].count):
            source = job.source + plane * job.loops[0].source_step + row * job.loops[1].source_step
            target = job.target + plane * job.loops[0].target_step + row * job.loops[1].target_step
            if is_rare(typing) or job.elements < v.lanes(typing.sum_lane):
                combine_singly(typing, &finish, job, source, target)
            elif suits_stretches(typing, job):
                combine_in_stretches(typing, &finish, job, source, target)
            else:
                combine_in_fours(typing, &finish, job, source, target)
