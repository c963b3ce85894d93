"""The loops over a pooling job: unrolled for the usual windows, several vectors at a time, or one by one.

Which loop takes a job depends on the strides and the split, so all of them add floats in the same order.
"""

from acl._kernels cimport simd as v
from acl._kernels.pooling.jobs cimport (
    L2, MAX, PREFETCH_BYTES, Finish, Form, Job, Level, Taps, combined, finishing_constants, identity, load_tap,
    store_result
)
from acl._kernels.simd cimport F32, F64, S32, U32, Vec


cdef inline bint is_tuned(Form form) noexcept nogil:
    cdef bint is_usual_type = form.lane == F32 or v.size_of(form.lane) == 1
    return not v.IS_SCALAR and is_usual_type and form.kind != L2 and form.sum_lane != F64 and form.sum_lane != S32


cdef inline bint is_rare(Form form) noexcept nogil:
    """These get only the simplest loop, which shortens the build."""
    cdef bint is_rare_type = form.any_lane or form.lane == U32 or form.lane == F64
    return v.IS_SCALAR or is_rare_type or (form.kind == L2 and form.lane != F32)


cdef inline Py_ssize_t overshoot(const char *source, int size) noexcept nogil:
    """Elements past the last cache line's start. Stepping back so far aligns the loads that follow."""
    return <size_t>source % 64 // size


cdef inline void combine_singly(
    Form form, const Finish *finish, const Job *job, const char *source, char *target
) noexcept nogil:
    """One iteration of the outer levels, a vector or less at a time. A job that slides sums each row by itself."""
    cdef Level level = job.levels[2]
    cdef Py_ssize_t lanes = v.lanes(form.sum_lane), index, at, count, deep, down, across
    cdef int size = v.size_of(finish.lane if form.any_lane else form.lane), sum_size = v.size_of(form.sum_lane)
    cdef bint by_rows = form.kind != MAX and form.sum_lane == F32 and job.advance
    cdef const char *first
    cdef char *result
    cdef Vec total, part
    for index in range(level.count):
        at = 0
        while at < job.elements:
            count, total = min(lanes, job.elements - at), identity(form.kind, form.sum_lane)
            first = source + index * level.source_step + at * (sum_size if job.from_sums else size)
            for deep in range(job.taps[0].count):
                for down in range(job.taps[1].count):
                    part = identity(form.kind, form.sum_lane) if by_rows else total
                    for across in range(job.taps[2].count):
                        tap = first + deep * job.taps[0].step + down * job.taps[1].step + across * job.taps[2].step
                        part = combined(form, part, load_tap(form, finish, job.from_sums, tap, count))
                    total = combined(form, total, part) if by_rows else part
            result = target + index * level.target_step
            if job.to_sums:
                v.store_first(result + at * sum_size, total, count * sum_size)
            else:
                store_result(form, finish, result + at * size, total, count)
            at += lanes


cdef inline void add_four(
    Form form, const Finish *finish, bint from_sums, const char *tap, const Py_ssize_t *offsets, Vec *totals
) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(form.sum_lane)
    totals[0] = combined(form, totals[0], load_tap(form, finish, from_sums, tap, lanes))
    totals[1] = combined(form, totals[1], load_tap(form, finish, from_sums, tap + offsets[1], lanes))
    totals[2] = combined(form, totals[2], load_tap(form, finish, from_sums, tap + offsets[2], lanes))
    totals[3] = combined(form, totals[3], load_tap(form, finish, from_sums, tap + offsets[3], lanes))


cdef inline void combine_fours(
    Form form, const Finish *finish, bint from_sums, const Taps *taps, const char *first, const Py_ssize_t *offsets,
    Py_ssize_t second, Vec *totals
) noexcept nogil:
    """Four vectors, and four more if `second`, their offset, isn't 0."""
    cdef Py_ssize_t _deep, _down, _across
    cdef const char *row
    cdef const char *tap
    totals[0] = totals[1] = totals[2] = totals[3] = identity(form.kind, form.sum_lane)
    totals[4] = totals[5] = totals[6] = totals[7] = totals[0]
    for _deep in range(taps[0].count):
        row = first
        for _down in range(taps[1].count):
            tap = row
            for _across in range(taps[2].count):
                add_four(form, finish, from_sums, tap, offsets, totals)
                if second:
                    add_four(form, finish, from_sums, tap + second, offsets, totals + 4)
                tap += taps[2].step
            row += taps[1].step
        first += taps[0].step


cdef inline void store_four(
    Form form, const Finish *finish, bint to_sums, char *target, const Py_ssize_t *offsets, const Vec *totals
) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(form.sum_lane)
    cdef int k
    if to_sums or (form.kind == MAX and form.lane == form.sum_lane):
        v.store(target, totals[0])
        v.store(target + offsets[1], totals[1])
        v.store(target + offsets[2], totals[2])
        v.store(target + offsets[3], totals[3])
    elif is_tuned(form):
        store_result(form, finish, target, totals[0], lanes)
        store_result(form, finish, target + offsets[1], totals[1], lanes)
        store_result(form, finish, target + offsets[2], totals[2], lanes)
        store_result(form, finish, target + offsets[3], totals[3], lanes)
    else:
        for k in range(4):
            store_result(form, finish, target + offsets[k], totals[k], lanes)


cdef inline void combine_in_fours(
    Form form, const Finish *finish, const Job *job, const char *source, char *target
) noexcept nogil:
    """The vectors lie along the elements if there are enough, else along the innermost level.

    The last ones step back, and compute some outputs twice. Long runs go in eights, since four lines from each of many
    taps are too few for the caches to stream.
    """
    cdef Py_ssize_t lanes = v.lanes(form.sum_lane), last_vector = job.elements - lanes
    cdef bint keeps_type = form.lane == form.sum_lane and form.kind != L2
    cdef bint from_sums = job.from_sums and not keeps_type, to_sums = job.to_sums
    cdef int source_size = v.size_of(form.sum_lane if from_sums else form.lane)
    cdef int target_size = v.size_of(form.sum_lane if to_sums else form.lane)
    cdef Level outer = job.levels[2], inner = Level(last_vector + 1, source_size, target_size)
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
        back = overshoot(source, source_size) % (4 * lanes) if inner_step > 1 and last > 16 * lanes else 0
        while True:
            first = source + along * outer.source_step + at * inner.source_step
            result = target + along * outer.target_step + at * inner.target_step
            second = min(4 * inner_step, last - at) if is_tuned(form) and keeps_type else 0
            if from_sums:
                combine_fours(form, finish, True, taps, first, sources, 0, totals)
            else:
                combine_fours(form, finish, False, taps, first, sources, second * inner.source_step, totals)
            store_four(form, finish, to_sums, result, targets, totals)
            if second and inner.source_step:
                store_four(form, finish, to_sums, result + second * inner.target_step, targets, totals + 4)
                at += second
            if at == last:
                break
            at, back = min(at + 4 * inner_step - back, last), 0
        if along == outer.count - 1:
            return
        along = min(along + outer_step, outer.count - 1)


cdef inline Vec few_taps(
    Form form, const Finish *finish, bint from_sums, const char *row, int count, Py_ssize_t step, Py_ssize_t lanes
) noexcept nogil:
    cdef Vec total = load_tap(form, finish, from_sums, row, lanes)
    total = combined(form, total, load_tap(form, finish, from_sums, row + step, lanes))
    return combined(form, total, load_tap(form, finish, from_sums, row + 2 * step, lanes)) if count > 2 else total


cdef inline Py_ssize_t first_step(Form form, const Job *job, const char *pointer, int size) noexcept nogil:
    """To a run's second vector. In a long run it aligns the others."""
    cdef Py_ssize_t lanes = v.lanes(form.sum_lane)
    return lanes - overshoot(pointer, size) % lanes if job.elements >= 8 * lanes else lanes


cdef inline void combine_few(
    Form form, const Finish *finish, const Job *job, int rows, int columns, bint from_sums, bint to_sums,
    Py_ssize_t lanes
) noexcept nogil:
    """One row of 2 or 3 taps, or two rows of 2."""
    cdef Py_ssize_t last = job.elements - lanes, plane, row, at, _
    cdef int source_size = v.size_of(form.sum_lane if from_sums else form.lane)
    cdef int target_size = v.size_of(form.sum_lane if to_sums else form.lane)
    cdef Py_ssize_t down = job.taps[1].step, across = job.taps[2].step, second
    cdef Py_ssize_t ahead = (rows - 1) * down + (columns - 1) * across + PREFETCH_BYTES
    cdef Level pixels = job.levels[2]
    cdef Vec total
    for plane in range(job.levels[0].count):
        for row in range(job.levels[1].count):
            source = job.source + plane * job.levels[0].source_step + row * job.levels[1].source_step
            target = job.target + plane * job.levels[0].target_step + row * job.levels[1].target_step
            for _ in range(pixels.count):
                at = 0
                if target_size > source_size:
                    second = first_step(form, job, target, target_size)
                else:
                    second = first_step(form, job, source, source_size)
                while True:
                    first = source + at * source_size
                    total = few_taps(form, finish, from_sums, first, columns, across, lanes)
                    if rows == 2:
                        total = combined(form, total, load_tap(form, finish, from_sums, first + down, lanes))
                        total = combined(form, total, load_tap(form, finish, from_sums, first + down + across, lanes))
                    if not from_sums:
                        v.prefetch(first + ahead)
                    if to_sums:
                        v.store(target + at * target_size, total)
                    else:
                        v.prefetch(target + at * target_size + PREFETCH_BYTES)
                        store_result(form, finish, target + at * target_size, total, lanes)
                    if at == last:
                        break
                    at, second = min(second, last), second + lanes
                source += pixels.source_step
                target += pixels.target_step


cdef struct Slide:
    Py_ssize_t rows, down, across, target_step, lanes


cdef inline void slide_down(
    Form form, const Finish *finish, bint is_strided, Slide slide, const char *source, char *target
) noexcept nogil:
    """A vector of each of some rows of outputs, which share the sums of their rows of taps."""
    cdef Vec top = few_taps(form, finish, False, source, 3, slide.across, slide.lanes), middle = top, bottom
    cdef Py_ssize_t _
    if not is_strided:
        source += slide.down
        middle = few_taps(form, finish, False, source, 3, slide.across, slide.lanes)
    for _ in range(slide.rows):
        if is_strided:
            source += slide.down
            middle = few_taps(form, finish, False, source, 3, slide.across, slide.lanes)
        source += slide.down
        bottom = few_taps(form, finish, False, source, 3, slide.across, slide.lanes)
        v.prefetch(target + PREFETCH_BYTES // 4)
        store_result(form, finish, target, combined(form, combined(form, top, middle), bottom), slide.lanes)
        top, middle = bottom if is_strided else middle, bottom
        target += slide.target_step


cdef inline void combine_sliding(
    Form form, const Finish *finish, const Job *job, bint is_strided, Py_ssize_t lanes
) noexcept nogil:
    cdef Py_ssize_t last = job.elements - lanes, plane, row, at, second, _
    cdef int size = v.size_of(form.lane)
    cdef Level rows = job.levels[1], pixels = job.levels[2]
    cdef Slide slide = Slide(0, job.taps[1].step, job.taps[2].step, rows.target_step, lanes)
    for plane in range(job.levels[0].count):
        row = 0
        while row < rows.count:
            slide.rows = min(job.rows_together, rows.count - row)
            source = job.source + plane * job.levels[0].source_step + row * rows.source_step
            target = job.target + plane * job.levels[0].target_step + row * rows.target_step
            for _ in range(pixels.count):
                at, second = 0, first_step(form, job, source, size)
                while True:
                    slide_down(form, finish, is_strided, slide, source + at * size, target + at * size)
                    if at == last:
                        break
                    at, second = min(second, last), second + lanes
                source += pixels.source_step
                target += pixels.target_step
            row += slide.rows


cdef inline bint combine_masked(Form form, const Finish *finish, const Job *job) noexcept nogil:
    """Halving windows over pixels that are smaller than a vector, where a partial load costs no more than a whole."""
    if job.advance == 2:
        combine_sliding(form, finish, job, True, job.elements)
    elif job.taps[1].count == job.taps[2].count == 2 and not job.to_sums:
        combine_few(form, finish, job, 2, 2, False, False, job.elements)
    else:
        return False
    return True


cdef inline bint combine_usual(Form form, const Finish *finish, const Job *job) noexcept nogil:
    """The taps of 2x2 and 3x3 windows and of their two passes. False for any others."""
    cdef Py_ssize_t rows = job.taps[1].count, columns = job.taps[2].count, lanes = v.lanes(form.sum_lane)
    cdef bint widens = form.lane != form.sum_lane
    if job.taps[0].count > 1 or not 2 <= columns <= 3:
        return False
    if job.elements < lanes:
        return v.VEC_BYTES == 64 and combine_masked(form, finish, job)
    if job.advance == 1:
        combine_sliding(form, finish, job, False, lanes)
    elif job.advance == 2:
        combine_sliding(form, finish, job, True, lanes)
    elif rows == 1 and job.to_sums:
        combine_few(form, finish, job, 1, columns, False, True, lanes)
    elif rows == 1 and (job.from_sums or not widens):
        combine_few(form, finish, job, 1, columns, True, False, lanes)
    elif rows == columns == 2 and not job.to_sums:
        combine_few(form, finish, job, 2, 2, False, False, lanes)
    else:
        return False
    return True


cdef inline void combine(Form form, const Job *job) noexcept nogil:
    cdef Finish finish = finishing_constants(form, job)
    cdef Py_ssize_t plane, row
    cdef const char *source
    cdef char *target
    if is_tuned(form) and combine_usual(form, &finish, job):
        return
    for plane in range(job.levels[0].count):
        for row in range(job.levels[1].count):
            source = job.source + plane * job.levels[0].source_step + row * job.levels[1].source_step
            target = job.target + plane * job.levels[0].target_step + row * job.levels[1].target_step
            if is_rare(form) or job.elements < v.lanes(form.sum_lane):
                combine_singly(form, &finish, job, source, target)
            else:
                combine_in_fours(form, &finish, job, source, target)
