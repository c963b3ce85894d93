"""The passes that rank a window. The median has sorting networks for sizes 3 and 5, and else a search over bits."""

from acl._kernels cimport simd as v
from acl._kernels.filters.row_pass cimport Pass, PassRow, aligning_step, tap_of
from acl._kernels.filters.sorting_networks cimport middle, sort
from acl._kernels.simd cimport F32, S32, U8, U16, U32, VEC_BYTES, Lane, Vec


cdef struct NetworkTaps:
    const char *at[5]
    Py_ssize_t pitch  # From one rank's line to the next.


cdef inline Vec load_taps(Lane lane, Vec *x, int count, const NetworkTaps *taps, Py_ssize_t at) noexcept nogil:
    """Returns a mask, which is itself a NaN, of the lanes in which some tap is one."""
    x[0], x[1], x[2] = v.load(taps.at[0] + at), v.load(taps.at[1] + at), v.load(taps.at[2] + at)
    x[3] = v.load(taps.at[3] + at) if count == 5 else x[2]
    x[4] = v.load(taps.at[4] + at) if count == 5 else x[2]
    if lane != F32:
        return v.zero()
    return v.bit_or(v.bit_or(v.either_nan(F32, x[0], x[1]), v.either_nan(F32, x[2], x[3])),
                    v.either_nan(F32, x[4], x[4]))


cdef inline void sort_column(Lane lane, int count, const NetworkTaps *taps, char *target, Py_ssize_t at) noexcept nogil:
    """Once for all the windows that hold it, into a line per rank. The first carries the column's NaN."""
    cdef Vec x[5]
    cdef Vec nan = load_taps(lane, x, count, taps, at)
    sort(lane, x, count)
    v.store(target + at, v.bit_or(x[0], nan))
    v.store(target + at + taps.pitch, x[1])
    v.store(target + at + 2 * taps.pitch, x[2])
    if count == 5:
        v.store(target + at + 3 * taps.pitch, x[3])
        v.store(target + at + 4 * taps.pitch, x[4])


cdef inline void select_median(
    Lane lane, int count, const NetworkTaps *taps, char *target, Py_ssize_t at
) noexcept nogil:
    """Once a square is sorted both ways, its median lies on or beside the diagonal that crosses that order."""
    cdef Vec a[5]
    cdef Vec b[5]
    cdef Vec c[5]
    cdef Vec d[5]
    cdef Vec e[5]
    cdef Vec diagonal[5]
    cdef Vec nan = load_taps(lane, a, count, taps, at), below, above
    load_taps(lane, b, count, taps, at + taps.pitch)
    load_taps(lane, c, count, taps, at + 2 * taps.pitch)
    if count == 3:
        below, above = v.max(lane, v.max(lane, a[0], a[1]), a[2]), v.min(lane, v.min(lane, c[0], c[1]), c[2])
        diagonal[2] = middle(lane, b[0], b[1], b[2])
    else:
        load_taps(lane, d, count, taps, at + 3 * taps.pitch)
        load_taps(lane, e, count, taps, at + 4 * taps.pitch)
        sort(lane, a, 5)
        sort(lane, b, 5)
        sort(lane, c, 5)
        sort(lane, d, 5)
        sort(lane, e, 5)
        below = v.max(lane, v.max(lane, a[3], b[2]), v.max(lane, c[1], d[0]))
        above = v.min(lane, v.min(lane, b[4], c[3]), v.min(lane, d[2], e[1]))
        diagonal[0], diagonal[1], diagonal[2], diagonal[3], diagonal[4] = a[4], b[3], c[2], d[1], e[0]
        sort(lane, diagonal, 5)
    v.store(target + at, v.bit_or(middle(lane, below, above, diagonal[2]), nan))


cdef inline void run_network(const Pass *how, const PassRow *row, Lane lane, int count, bint selects) noexcept nogil:
    cdef Py_ssize_t last = max(how.count * v.size_of(lane) - VEC_BYTES, 0), at = 0
    cdef Py_ssize_t following = aligning_step(row.target, VEC_BYTES, 1)
    cdef const char *ahead = row.ahead
    cdef char *target = row.target
    cdef NetworkTaps taps
    taps.at[0], taps.at[1], taps.at[2], taps.pitch = tap_of(row, 0), tap_of(row, 1), tap_of(row, 2), how.line_bytes
    taps.at[3], taps.at[4] = tap_of(row, count - 2), tap_of(row, count - 1)
    while True:
        v.prefetch(ahead + at)
        if selects:
            select_median(lane, count, &taps, target, at)
        else:
            sort_column(lane, count, &taps, target, at)
        if at == last:
            return
        at = min(following, last)
        following += VEC_BYTES


cdef inline void run_either_network(const Pass *how, const PassRow *row, Lane lane, bint selects) noexcept nogil:
    if row.taps == 3:
        run_network(how, row, lane, 3, selects)
    else:
        run_network(how, row, lane, 5, selects)


cdef inline Vec value_of(Lane lane, Vec key) noexcept nogil:
    """Keys are unsigned integers in the values' order. Those past infinity's stand for it."""
    if lane != F32:
        return key
    key = v.min(U32, key, v.splat(U32, 0xff800000))
    return v.bit_xor(key, v.bit_or(v.bit_not(v.shift_right(S32, key, 31)), v.splat(U32, 0x80000000)))


cdef inline Vec counted(Lane lane, Vec count, const char *tap, Vec bound) noexcept nogil:
    """One more where the tap is below the bound."""
    if lane != F32:
        return v.add(lane, count, v.min(lane, v.sub_sat(lane, bound, v.load(tap)), v.splat(lane, 1)))
    return v.sub(S32, count, v.less(F32, v.load(tap), bound))


cdef inline Vec searched(const PassRow *row, Lane lane, Py_ssize_t at) noexcept nogil:
    """The median is the largest value with at most half of the taps below it. Its bits are found from the top."""
    cdef Lane counting = v.as_unsigned(lane)
    cdef Vec key = v.zero(), nan = v.zero(), half = v.splat(counting, row.taps >> 1), trial, bound, first, second
    cdef Py_ssize_t tap
    cdef int bit
    for bit in range(8 * v.size_of(lane) - 1, -1, -1):
        trial = v.bit_or(key, v.splat(counting, 1LL << bit))
        bound = value_of(lane, trial)
        first = counted(lane, v.zero(), tap_of(row, 0) + at, bound)
        second = v.zero() if row.taps & 1 else counted(lane, v.zero(), tap_of(row, row.taps - 1) + at, bound)
        for tap in range(1, row.taps - 1, 2):
            first = counted(lane, first, tap_of(row, tap) + at, bound)
            second = counted(lane, second, tap_of(row, tap + 1) + at, bound)
        key = v.select(counting, v.less_equal(counting, v.add(counting, first, second), half), trial, key)
    if lane == F32:
        for tap in range(row.taps):
            first = v.load(tap_of(row, tap) + at)
            nan = v.bit_or(nan, v.either_nan(F32, first, first))
    return v.bit_or(value_of(lane, key), nan)


cdef inline void search(const Pass *how, const PassRow *row, Lane lane) noexcept nogil:
    """Bytes are counted in bytes, so they have at most 255 taps."""
    cdef Py_ssize_t last = max(how.count * v.size_of(lane) - VEC_BYTES, 0), at = 0
    while True:
        v.store(row.target + at, searched(row, lane, at))
        if at == last:
            return
        at = min(at + VEC_BYTES, last)


cdef inline Vec greatest_of_four(Lane lane, const char **taps, Py_ssize_t at) noexcept nogil:
    return v.maximum(lane, v.maximum(lane, v.load(taps[0] + at), v.load(taps[1] + at)),
                     v.maximum(lane, v.load(taps[2] + at), v.load(taps[3] + at)))


cdef inline void keep_maxima(const Pass *how, const PassRow *row, Lane lane) noexcept nogil:
    """The taps are a 3x3 window in reading order. Of equal neighbours, the later one is kept."""
    cdef Py_ssize_t last = max(how.count * v.size_of(lane) - VEC_BYTES, 0), at = 0, tap
    cdef const char *taps[9]
    cdef char *target = row.target
    cdef Vec centre, is_peak
    for tap in range(9):
        taps[tap] = tap_of(row, tap)
    while True:
        centre = v.load(taps[4] + at)
        is_peak = v.bit_and(v.less_equal(lane, greatest_of_four(lane, taps, at), centre),
                            v.less(lane, greatest_of_four(lane, taps + 5, at), centre))
        v.store(target + at, v.bit_and(centre, is_peak))
        if at == last:
            return
        at = min(at + VEC_BYTES, last)


cdef api void maxima_u8(const Pass *how, const PassRow *row) noexcept nogil:
    keep_maxima(how, row, U8)


cdef api void maxima_u16(const Pass *how, const PassRow *row) noexcept nogil:
    keep_maxima(how, row, U16)


cdef api void maxima_f32(const Pass *how, const PassRow *row) noexcept nogil:
    keep_maxima(how, row, F32)


cdef api void sort_u8(const Pass *how, const PassRow *row) noexcept nogil:
    run_either_network(how, row, U8, False)


cdef api void sort_u16(const Pass *how, const PassRow *row) noexcept nogil:
    run_either_network(how, row, U16, False)


cdef api void sort_f32(const Pass *how, const PassRow *row) noexcept nogil:
    run_either_network(how, row, F32, False)


cdef api void select_u8(const Pass *how, const PassRow *row) noexcept nogil:
    run_either_network(how, row, U8, True)


cdef api void select_u16(const Pass *how, const PassRow *row) noexcept nogil:
    run_either_network(how, row, U16, True)


cdef api void select_f32(const Pass *how, const PassRow *row) noexcept nogil:
    run_either_network(how, row, F32, True)


cdef api void search_u8(const Pass *how, const PassRow *row) noexcept nogil:
    search(how, row, U8)


cdef api void search_u16(const Pass *how, const PassRow *row) noexcept nogil:
    search(how, row, U16)


cdef api void search_f32(const Pass *how, const PassRow *row) noexcept nogil:
    search(how, row, F32)
