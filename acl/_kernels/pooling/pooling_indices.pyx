"""Where each window's maximum lies, unpooling, and pooling of the integers that no vector sum can hold."""

from libc.math cimport floor, rint, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from acl._kernels cimport simd as v
from acl._kernels.pooling.geometry cimport PoolingGeometry, WindowRun, offset_of, run_at
from acl._kernels.pooling.jobs cimport AVG, MAX, Scaling
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F16, F32, F64, S8, S16, S32, S64, U8, U16, U64, VEC_BYTES, Lane, Vec


cdef extern from *:
    ctypedef long long int128 "__int128"


cdef struct WindowSearch:
    PoolingGeometry geometry
    Scaling scaling
    int kind


# The windows of one run of outputs along a row.
cdef struct Windows:
    const char *source
    char *target
    int64_t index  # Of the first window's first real element, in its plane.
    Py_ssize_t count
    Py_ssize_t[3] taps
    Py_ssize_t[3] tap_bytes
    Py_ssize_t[3] tap_indices
    int128 divisor


ctypedef void (*Visitor)(const WindowSearch *p, const Windows *windows) noexcept nogil


cdef void visit_runs(const WindowSearch *p, char **operands, const Window *window, Visitor visit) noexcept nogil:
    cdef const PoolingGeometry *geometry = &p.geometry
    cdef Py_ssize_t height = geometry.axes[1].outputs, plane, row, column, elements = 1
    cdef WindowRun[3] runs
    cdef Windows windows
    cdef int axis
    for axis in range(2, -1, -1):
        windows.tap_bytes[axis] = geometry.axes[axis].dilation * geometry.source.spatial[axis]
        windows.tap_indices[axis] = geometry.axes[axis].dilation * elements
        elements *= geometry.axes[axis].extent
    for plane in range(window.start[0], window.stop[0]):
        for row in range(window.start[1], window.stop[1]):
            runs[0] = run_at(geometry, 0, row // height, row // height + 1)
            runs[1] = run_at(geometry, 1, row % height, row % height + 1)
            column = window.start[2]
            while column < window.stop[2]:
                runs[2] = run_at(geometry, 2, column, window.stop[2])
                windows.source = operands[0] + offset_of(
                    geometry, &geometry.source, plane, runs[0].first, runs[1].first, runs[2].first
                )
                windows.target = operands[1] + offset_of(
                    geometry, &geometry.target, plane, row // height, row % height, column
                )
                windows.count, windows.index, windows.divisor = runs[2].count, 0, 1
                for axis in range(3):
                    windows.taps[axis] = runs[axis].taps
                    windows.index = windows.index * geometry.axes[axis].extent + runs[axis].first
                    windows.divisor *= runs[axis].divisor
                visit(p, &windows)
                column += runs[2].count


cdef inline Py_ssize_t along_taps(
    const Py_ssize_t *steps, Py_ssize_t deep, Py_ssize_t down, Py_ssize_t across
) noexcept nogil:
    return deep * steps[0] + down * steps[1] + across * steps[2]


cdef inline Vec first_maxima(
    Lane lane, const Windows *windows, const char *source, Py_ssize_t spacing, Py_ssize_t count
) noexcept nogil:
    """How far, in elements of the plane, each lane's first maximum or first NaN lies from its window's start."""
    cdef Lane wide = F32 if v.is_float(lane) else S32
    cdef Vec best = v.zero(), found = v.zero(), value, wins
    cdef Py_ssize_t deep, down, across, distance
    cdef const char *tap
    for deep in range(windows.taps[0]):
        for down in range(windows.taps[1]):
            for across in range(windows.taps[2]):
                tap = source + along_taps(windows.tap_bytes, deep, down, across)
                value = load_spaced(lane, wide, tap, spacing, count)
                distance = along_taps(windows.tap_indices, deep, down, across)
                best = best if distance else value
                wins = v.and_not(v.equal(wide, best, best), v.less_equal(wide, value, best))
                best, found = v.select(wide, wins, value, best), v.select(S32, wins, v.splat(S32, distance), found)
    return found


cdef inline Vec load_spaced(
    Lane lane, Lane wide, const char *source, Py_ssize_t spacing, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t size = v.size_of(lane), lanes = v.lanes(wide), span = 2 * count - 1, index
    cdef char[VEC_BYTES] elements
    if spacing == 2:
        return v.even(
            wide, v.load_as(wide, lane, source, min(span, lanes)),
            v.load_as(wide, lane, source + lanes * size, span - lanes) if span > lanes else v.zero()
        )
    if spacing > 2:
        for index in range(count):
            memcpy(elements + index * size, source + index * spacing * size, size)
        source = elements
    return v.load_as(wide, lane, source, count)


cdef inline void locate_in_lane(Lane lane, const WindowSearch *p, const Windows *windows) noexcept nogil:
    """The lanes are a pixel's channels or, in a plane of one channel, neighbouring windows. Both outputs are dense."""
    cdef const PoolingGeometry *geometry = &p.geometry
    cdef bint across = geometry.channels == 1
    cdef Py_ssize_t stride = geometry.axes[2].stride, step = stride * geometry.source.spatial[2]
    cdef Py_ssize_t lanes = v.lanes(S32), total = windows.count if across else geometry.channels, pixel, at, count
    cdef Vec found, apart = v.mul(S32, v.indices(S32), v.splat(S32, stride if across else 0))
    for pixel in range(1 if across else windows.count):
        at = 0
        while at < total:
            count = min(lanes, total - at)
            source = windows.source + (at * step if across else pixel * step + at * v.size_of(lane))
            found = v.add(S32, first_maxima(lane, windows, source, stride if across else 1, count), apart)
            found = v.add(S32, found, v.splat(S32, windows.index + (at if across else pixel) * stride))
            store_indices(windows.target + pixel * geometry.target.spatial[2] + 8 * at, found, count)
            at += lanes


cdef inline void store_indices(char *target, Vec indices, Py_ssize_t count) noexcept nogil:
    v.store_first(target, v.widen_low(S32, indices), 8 * min(count, v.lanes(S64)))
    if count > v.lanes(S64):
        v.store_first(target + VEC_BYTES, v.widen_high(S32, indices), 8 * count - VEC_BYTES)


cdef void locate(const WindowSearch *p, const Windows *windows) noexcept nogil:
    if <Lane>p.scaling.lane == F32:
        locate_in_lane(F32, p, windows)
    elif <Lane>p.scaling.lane == F16:
        locate_in_lane(F16, p, windows)
    elif <Lane>p.scaling.lane == U8:
        locate_in_lane(U8, p, windows)
    elif <Lane>p.scaling.lane == S8:
        locate_in_lane(S8, p, windows)
    elif <Lane>p.scaling.lane == U16:
        locate_in_lane(U16, p, windows)
    elif <Lane>p.scaling.lane == S16:
        locate_in_lane(S16, p, windows)
    else:
        locate_in_lane(S32, p, windows)


cdef int128 ordinal(Lane lane, const char *source) noexcept nogil:
    """An integer's value; for a float, an integer in the same order, with NaN the greatest."""
    cdef uint64_t bits = 0
    cdef double number
    if v.is_float(lane):
        number = v.first_f64(v.load_as(F64, lane, source, 1)) + 0.0
        memcpy(&bits, &number, 8)
        if number != number:
            return v.highest(S64)
        return -<int128>(bits & v.highest(S64)) if number < 0 else <int128>bits
    memcpy(&bits, source, v.size_of(lane))
    if v.is_signed(lane) and bits > <uint64_t>v.highest(lane):
        return <int128>bits + 2 * <int128>v.lowest(lane)
    return bits


cdef struct Totals:
    int128 largest
    int128 total  # Of the codes' distances from the offset.
    double squares
    int64_t distance  # Of the first maximum.


cdef Totals totals_of(const WindowSearch *p, const Windows *windows, const char *source) noexcept nogil:
    cdef Totals totals = Totals(ordinal(<Lane>p.scaling.lane, source), 0, 0, 0)
    cdef Py_ssize_t deep, down, across
    cdef int128 value
    for deep in range(windows.taps[0]):
        for down in range(windows.taps[1]):
            for across in range(windows.taps[2]):
                value = ordinal(<Lane>p.scaling.lane, source + along_taps(windows.tap_bytes, deep, down, across))
                if value > totals.largest:
                    totals.largest = value
                    totals.distance = along_taps(windows.tap_indices, deep, down, across)
                value -= p.scaling.input_offset
                totals.total += value
                totals.squares += <double>value * <double>value
    return totals


cdef int128 pooled(const WindowSearch *p, Totals totals, int128 divisor) noexcept nogil:
    cdef const Scaling *scaling = &p.scaling
    cdef int128 total = totals.total + divisor * scaling.input_offset, highest = <uint64_t>v.highest(<Lane>scaling.lane)
    cdef double real = totals.largest - scaling.input_offset
    if p.kind == MAX and not scaling.requantizes:
        return totals.largest
    if p.kind == AVG and not (scaling.requantizes or scaling.ties_to_even):
        return (2 * total + (divisor if total > 0 else -divisor)) // (2 * divisor)
    if p.kind != MAX:
        real = <double>totals.total / <double>divisor if p.kind == AVG else sqrt(totals.squares / <double>divisor)
    real *= scaling.multiplier
    real = floor((rint(real) if scaling.ties_to_even else real) + scaling.output_offset + 0.5)
    return highest if real >= <double>highest else <int128>max(real, <double>v.lowest(<Lane>scaling.lane))


cdef inline void visit_elements(const WindowSearch *p, const Windows *windows, bint wants_indices) noexcept nogil:
    cdef Py_ssize_t stride = p.geometry.axes[2].stride, size = v.size_of(<Lane>p.scaling.lane), pixel, channel
    cdef Py_ssize_t result_size = 8 if wants_indices else size
    cdef Totals totals
    cdef uint64_t result
    for pixel in range(windows.count):
        for channel in range(p.geometry.channels):
            source = windows.source + pixel * stride * p.geometry.source.spatial[2] + channel * size
            totals = totals_of(p, windows, source)
            if wants_indices:
                result = windows.index + pixel * stride + totals.distance
            else:
                result = pooled(p, totals, windows.divisor)
            memcpy(windows.target + pixel * p.geometry.target.spatial[2] + channel * result_size, &result, result_size)


cdef void locate_wide(const WindowSearch *p, const Windows *windows) noexcept nogil:
    visit_elements(p, windows, True)


cdef void pool_wide(const WindowSearch *p, const Windows *windows) noexcept nogil:
    visit_elements(p, windows, False)


cdef void run_indices(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    visit_runs(<const WindowSearch *>parameters, operands, window, locate)


cdef void run_wide_indices(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    visit_runs(<const WindowSearch *>parameters, operands, window, locate_wide)


cdef void run_wide_values(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    visit_runs(<const WindowSearch *>parameters, operands, window, pool_wide)


def indices(WindowSearch parameters):
    return bind(run_indices, &parameters, sizeof(parameters))


def wide_indices(WindowSearch parameters):
    return bind(run_wide_indices, &parameters, sizeof(parameters))


def wide_values(WindowSearch parameters):
    return bind(run_wide_values, &parameters, sizeof(parameters))


cdef struct Unpooling:
    Py_ssize_t pixels
    Py_ssize_t output_pixels
    Py_ssize_t channels
    int lane
    int64_t zero


cdef inline void unpool_plane(
    Lane lane, const Unpooling *p, const char *values, const int64_t *places, char *target
) noexcept nogil:
    cdef Py_ssize_t size = v.size_of(lane), channels = p.channels, end = p.output_pixels * channels * size, at = 0
    cdef Py_ssize_t _, channel
    while at < end:
        v.store_first(target + at, v.splat(lane, p.zero), min(VEC_BYTES, end - at))
        at += VEC_BYTES
    for _ in range(p.pixels):
        for channel in range(channels):
            if <uint64_t>places[channel] < <uint64_t>p.output_pixels:  # Another thread may have changed them since.
                memcpy(target + (places[channel] * channels + channel) * size, values + channel * size, size)
        values += channels * size
        places += channels


cdef void run_unpooling(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Unpooling *p = <const Unpooling *>parameters
    cdef Py_ssize_t size = v.size_of(<Lane>p.lane), plane
    for plane in range(window.start[0], window.stop[0]):
        values = operands[0] + plane * p.pixels * p.channels * size
        places = <const int64_t *>operands[1] + plane * p.pixels * p.channels
        target = operands[2] + plane * p.output_pixels * p.channels * size
        if size == 1:
            unpool_plane(U8, p, values, places, target)
        elif size == 2:
            unpool_plane(U16, p, values, places, target)
        elif size == 4:
            unpool_plane(S32, p, values, places, target)
        else:
            unpool_plane(U64, p, values, places, target)


def unpooling(Unpooling parameters):
    return bind(run_unpooling, &parameters, sizeof(parameters))
