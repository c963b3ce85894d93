"""The loops over a pooling job: unrolled for the usual windows, four vectors at a time, or one by one."""

from acl._kernels cimport simd as v
from acl._kernels.families.pooling_jobs cimport (
    L2, MAX, Finish, Form, Job, Level, Taps, finishing_constants, identity, load_tap, store_result
)
from acl._kernels.simd cimport F32, F64, S32, Lane, Vec

cdef enum:
    PREFETCH_BYTES = 1024  # Asking for the output's lines ahead nearly doubles the rate of stores past the caches.


cdef inline bint is_tuned(Form form) noexcept nogil:
    cdef bint is_usual_type = form.lane == F32 or v.size_of(form.lane) == 1
    return not v.IS_SCALAR and is_usual_type and form.kind != L2 and form.sum_lane != F64 and form.sum_lane != S32


cdef inline Py_ssize_t overshoot(const char *source, int size) noexcept nogil:
    """Elements past the last cache line's start. Stepping back so far aligns the loads that follow."""
    return <size_t>source % 64 // size


cdef inline bint skips_nan(Form form) noexcept nogil:
    return form.kind == MAX and v.is_float(form.sum_lane) and not v.MAX_KEEPS_NAN


cdef inline Vec combined(Form form, Vec total, Vec value) noexcept nogil:
    return v.max(form.sum_lane, total, value) if form.kind == MAX else v.add(form.sum_lane, total, value)


cdef inline bint combine_four(
    Form form, const Finish *finish, bint from_sums, const Taps *taps, const char *first, const Py_ssize_t *offsets,
    Vec *totals
) noexcept nogil:
    """False if a maximum may have dropped a NaN. A sum on the side finds that out more cheaply than comparisons."""
    cdef Lane sum_lane = form.sum_lane
    cdef Py_ssize_t lanes = v.lanes(sum_lane), _deep, _down, _across
    cdef Vec a, b, c, d, left = v.zero(), right = v.zero()
    cdef const char *row
    cdef const char *tap
    totals[0] = totals[1] = totals[2] = totals[3] = identity(form.kind, sum_lane)
    for _deep in range(taps[0].count):
        row = first
        for _down in range(taps[1].count):
            tap = row
            for _across in range(taps[2].count):
                a = load_tap(form, finish, from_sums, tap, lanes)
                b = load_tap(form, finish, from_sums, tap + offsets[1], lanes)
                c = load_tap(form, finish, from_sums, tap + offsets[2], lanes)
                d = load_tap(form, finish, from_sums, tap + offsets[3], lanes)
                totals[0], totals[1] = combined(form, totals[0], a), combined(form, totals[1], b)
                totals[2], totals[3] = combined(form, totals[2], c), combined(form, totals[3], d)
                if skips_nan(form):
                    left = v.add(sum_lane, left, v.add(sum_lane, a, b))
                    right = v.add(sum_lane, right, v.add(sum_lane, c, d))
                tap += taps[2].step
            row += taps[1].step
        first += taps[0].step
    return not (skips_nan(form) and v.any(v.either_nan(sum_lane, left, right)))


cdef inline void combine_singly(
    Form form, const Finish *finish, const Job *job, const char *source, char *target
) noexcept nogil:
    """One iteration of the outer levels, a vector or less at a time, keeping every NaN."""
    cdef Level level = job.levels[2]
    cdef Py_ssize_t lanes = v.lanes(form.sum_lane), index, at, count, deep, down, across
    cdef int size = v.size_of(finish.lane if form.any_lane else form.lane), sum_size = v.size_of(form.sum_lane)
    cdef const char *first
    cdef char *result
    cdef Vec total, value
    for index in range(level.count):
        at = 0
        while at < job.elements:
            count, total = min(lanes, job.elements - at), identity(form.kind, form.sum_lane)
            first = source + index * level.source_step + at * (sum_size if job.from_sums else size)
            for deep in range(job.taps[0].count):
                for down in range(job.taps[1].count):
                    for across in range(job.taps[2].count):
                        tap = first + deep * job.taps[0].step + down * job.taps[1].step + across * job.taps[2].step
                        value = load_tap(form, finish, job.from_sums, tap, count)
                        if form.kind == MAX:
                            total = v.maximum(form.sum_lane, total, value)
                        else:
                            total = v.add(form.sum_lane, total, value)
            result = target + index * level.target_step
            if job.to_sums:
                v.store_first(result + at * sum_size, total, count * sum_size)
            else:
                store_result(form, finish, result + at * size, total, count)
            at += lanes


cdef inline bint combine_in_fours(
    Form form, const Finish *finish, const Job *job, const char *source, char *target
) noexcept nogil:
    """The four vectors lie along the elements if there are enough, else along the innermost level.

    The last ones step back, and compute some outputs twice.
    """
    cdef Py_ssize_t lanes = v.lanes(form.sum_lane), last_vector = job.elements - lanes
    cdef bint keeps_type = form.lane == form.sum_lane and form.kind != L2
    cdef bint from_sums = job.from_sums and not keeps_type, to_sums = job.to_sums
    cdef int source_size = v.size_of(form.sum_lane if from_sums else form.lane)
    cdef int target_size = v.size_of(form.sum_lane if to_sums else form.lane)
    cdef Level outer = job.levels[2], inner = Level(last_vector + 1, source_size, target_size)
    cdef Py_ssize_t outer_step = 1, inner_step = lanes, along = 0, at, position, last, back
    cdef Py_ssize_t[4] sources, targets
    cdef Taps[3] taps
    cdef Vec[4] totals
    cdef bint is_right = True
    cdef int k
    if last_vector < 3 * lanes and outer.count >= 4:
        outer, inner, outer_step, inner_step = inner, outer, lanes, 1
    taps[0], taps[1], taps[2] = job.taps[0], job.taps[1], job.taps[2]
    sources[0] = targets[0] = 0
    for k in range(1, 4):
        position = min(k * inner_step, inner.count - 1)
        sources[k], targets[k] = position * inner.source_step, position * inner.target_step
    last = inner.count - 1 - position
    back = overshoot(source, source_size) % (4 * lanes) if inner_step > 1 and last > 16 * lanes else 0
    while True:
        at = 0
        while True:
            first = source + along * outer.source_step + at * inner.source_step
            result = target + along * outer.target_step + at * inner.target_step
            if from_sums:
                is_right &= combine_four(form, finish, True, taps, first, sources, totals)
            else:
                is_right &= combine_four(form, finish, False, taps, first, sources, totals)
            if to_sums:
                v.store(result, totals[0])
                v.store(result + targets[1], totals[1])
                v.store(result + targets[2], totals[2])
                v.store(result + targets[3], totals[3])
            elif form.kind != MAX and not is_tuned(form):
                for k in range(4):
                    store_result(form, finish, result + targets[k], totals[k], lanes)
            else:
                store_result(form, finish, result, totals[0], lanes)
                store_result(form, finish, result + targets[1], totals[1], lanes)
                store_result(form, finish, result + targets[2], totals[2], lanes)
                store_result(form, finish, result + targets[3], totals[3], lanes)
            if at == last:
                break
            at = min(at + 4 * inner_step - (back if at == 0 else 0), last)
        if along == outer.count - 1:
            return is_right
        along = min(along + outer_step, outer.count - 1)


cdef inline bint combine_few(
    Form form, const Finish *finish, const Job *job, int rows, int columns, bint from_sums, bint to_sums
) noexcept nogil:
    """A constant number of taps, unrolled. False if a maximum may have dropped a NaN."""
    cdef Py_ssize_t lanes = v.lanes(form.sum_lane), last = job.elements - lanes, plane, row, at, _
    cdef int source_size = v.size_of(form.sum_lane if from_sums else form.lane)
    cdef int target_size = v.size_of(form.sum_lane if to_sums else form.lane)
    cdef Py_ssize_t down = job.taps[1].step, across = job.taps[2].step, second
    cdef Py_ssize_t ahead = (rows - 1) * down + (columns - 1) * across + PREFETCH_BYTES
    cdef Level pixels = job.levels[2]
    cdef Vec total, check, poison = v.zero()
    for plane in range(job.levels[0].count):
        for row in range(job.levels[1].count):
            source = job.source + plane * job.levels[0].source_step + row * job.levels[1].source_step
            target = job.target + plane * job.levels[0].target_step + row * job.levels[1].target_step
            for _ in range(pixels.count):
                at, second = 0, lanes
                if last >= 7 * lanes and target_size > source_size:
                    second -= overshoot(target, target_size) % lanes
                elif last >= 7 * lanes:
                    second -= overshoot(source, source_size) % lanes
                while True:
                    first = source + at * source_size
                    total = few_taps(form, finish, from_sums, first, rows, down, columns, across, &check)
                    if skips_nan(form):
                        poison = v.add(form.sum_lane, poison, check)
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
    return not (skips_nan(form) and v.any(v.either_nan(form.sum_lane, poison, poison)))


cdef inline Vec few_taps(
    Form form, const Finish *finish, bint from_sums, const char *first, int rows, Py_ssize_t down, int columns,
    Py_ssize_t across, Vec *check
) noexcept nogil:
    """In the order of the general loop, so that float sums don't depend on the way."""
    cdef Vec total = load_tap(form, finish, from_sums, first, v.lanes(form.sum_lane))
    check[0] = total
    total = rest_of_row(form, finish, from_sums, first, 1, columns, across, total, check)
    if rows > 1:
        total = rest_of_row(form, finish, from_sums, first + down, 0, columns, across, total, check)
    if rows > 2:
        total = rest_of_row(form, finish, from_sums, first + 2 * down, 0, columns, across, total, check)
    return total


cdef inline Vec rest_of_row(
    Form form, const Finish *finish, bint from_sums, const char *row, int start, int columns, Py_ssize_t across,
    Vec total, Vec *check
) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(form.sum_lane)
    if start == 0:
        total = with_tap(form, total, load_tap(form, finish, from_sums, row, lanes), check)
    if columns > 1:
        total = with_tap(form, total, load_tap(form, finish, from_sums, row + across, lanes), check)
    if columns > 2:
        total = with_tap(form, total, load_tap(form, finish, from_sums, row + 2 * across, lanes), check)
    return total


cdef inline Vec with_tap(Form form, Vec total, Vec value, Vec *check) noexcept nogil:
    if skips_nan(form):
        check[0] = v.add(form.sum_lane, check[0], value)
    return combined(form, total, value)


cdef inline bint combine_usual(Form form, const Finish *finish, const Job *job) noexcept nogil:
    """The taps of 2x2 and 3x3 windows and of their two passes. False for any others."""
    cdef Py_ssize_t rows = job.taps[1].count, columns = job.taps[2].count
    cdef bint widens = form.lane != form.sum_lane
    if job.taps[0].count > 1 or job.elements < v.lanes(form.sum_lane) or not 2 <= columns <= 3:
        return False
    if rows == 1 and job.to_sums:
        return combine_row(form, finish, job, False, True)
    if rows == 1 and (job.from_sums or not widens):
        return combine_row(form, finish, job, True, False)
    if widens or job.to_sums or rows != columns:
        return False
    if rows == 2:
        return combine_few(form, finish, job, 2, 2, False, False)
    return combine_few(form, finish, job, 3, 3, False, False)


cdef inline bint combine_row(
    Form form, const Finish *finish, const Job *job, bint from_sums, bint to_sums
) noexcept nogil:
    if job.taps[2].count == 2:
        return combine_few(form, finish, job, 1, 2, from_sums, to_sums)
    return combine_few(form, finish, job, 1, 3, from_sums, to_sums)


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
            if (form.any_lane or v.IS_SCALAR or job.elements < v.lanes(form.sum_lane)
                    or not combine_in_fours(form, &finish, job, source, target)):
                combine_singly(form, &finish, job, source, target)
