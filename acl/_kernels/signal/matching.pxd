"""Turns the correlation with a centred template into a measure of matching, from each window's sums and squares.

Columns' sums run down a part of the image, in float64: exactly, for integers.
"""

from libc.math cimport INFINITY
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.signal.float_rows cimport Images, read_floats
from acl._kernels.simd cimport F32, F64, Vec

cdef enum Measure:
    SQDIFF
    CCORR
    CCOEFF

cdef enum:  # The lines in scratch. Each channel's two lines of columns' sums follow them.
    ENTERING
    LEAVING
    SPANS
    SUMS
    SQUARES
    OF_MEANS
    CROSS
    PEAKS
    COLUMNS


cdef struct Matching:
    Images x, out
    Py_ssize_t channels, height, width  # The template's.
    Py_ssize_t part_height, part_width  # Of the result. A part's lines fit the first-level cache.
    Py_ssize_t pitch  # Of lines, in float64.
    int measure
    bint is_normed


cdef struct Moments:  # Of a template's channel.
    double mean, spread  # The second is the sum of squares about the first.


cdef inline Vec finite_doubles(const double *floats, Py_ssize_t at) noexcept nogil:
    """A window with any other value gets NaN from the correlation; here it would spoil later ones."""
    cdef Vec values = v.load_as(F64, F32, <const float *>floats + at, v.lanes(F64))
    return v.bit_and(values, v.less(F64, v.abs(F64, values), v.splat_f64(INFINITY)))


cdef inline void slide_columns(Matching job, double *lines, double *sums) noexcept nogil:
    cdef double *squares = sums + job.pitch
    cdef Py_ssize_t x = 0
    cdef Vec entering, leaving, gain
    while x < job.x.width:
        entering = finite_doubles(lines + ENTERING * job.pitch, x)
        leaving = finite_doubles(lines + LEAVING * job.pitch, x)
        gain = v.sub(F64, entering, leaving)
        v.store(sums + x, v.add(F64, v.load(sums + x), gain))
        v.store(squares + x, v.fma(F64, gain, v.add(F64, entering, leaving), v.load(squares + x)))
        x += v.lanes(F64)


cdef inline void add_taps(double *target, bint keeps, const double *line, Py_ssize_t taps, Py_ssize_t step,
                          Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t x = 0
    cdef Vec total
    while x < count:
        total = v.add(F64, v.load(target + x), v.load(line + x)) if keeps else v.load(line + x)
        if taps > 1:
            total = v.add(F64, total, v.load(line + x + step))
        if taps > 2:
            total = v.add(F64, total, v.load(line + x + 2 * step))
        if taps > 3:
            total = v.add(F64, total, v.load(line + x + 3 * step))
        v.store(target + x, total)
        x += v.lanes(F64)


cdef inline void sum_across(const Matching *job, double *totals, bint keeps, const double *line,
                            double *spans) noexcept nogil:
    """Sums over the template's width, from spans of 1, 4, 16, ... columns: a few per digit of that width."""
    cdef Py_ssize_t rest = job.width, span = 1, covered = 0
    while rest:
        if rest & 3:
            add_taps(totals, keeps or covered, line + covered, rest & 3, span, job.out.width)
            covered += (rest & 3) * span
        rest >>= 2
        if rest:
            add_taps(spans, False, line, 4, span, job.x.width - 4 * span + 1)
            line, span = spans, 4 * span


cdef inline void add_channel(Matching job, double *lines, double mean, bint is_first) noexcept nogil:
    cdef Vec share = v.splat_f64(1.0 / (job.height * job.width)), sums, of_means, cross
    cdef Py_ssize_t x = 0
    cdef double *at
    while x < job.out.width:
        at = lines + x
        sums = v.load(at + SUMS * job.pitch)
        of_means = v.zero() if is_first else v.load(at + OF_MEANS * job.pitch)
        cross = v.zero() if is_first else v.load(at + CROSS * job.pitch)
        v.store(at + OF_MEANS * job.pitch, v.fma(F64, v.mul(F64, sums, share), sums, of_means))
        v.store(at + CROSS * job.pitch, v.fma(F64, sums, v.splat_f64(mean), cross))
        x += v.lanes(F64)


cdef inline Vec measured(Matching job, Vec centred, double *at, double energy) noexcept nogil:
    """`energy` is the template's sum of squares: about its means, for the coefficient."""
    cdef Vec squares = v.load(at + SQUARES * job.pitch), value = centred, one = v.splat_f64(1), peak, bound, is_void
    if job.measure != CCOEFF:
        value = v.add(F64, value, v.load(at + CROSS * job.pitch))
    if job.measure == SQDIFF:
        value = v.max(F64, v.zero(), v.sub(F64, v.add(F64, squares, v.splat_f64(energy)), v.add(F64, value, value)))
    if not job.is_normed:
        return value
    if job.measure == CCOEFF and energy == 0:
        return one
    # What is left of greater sums, by rounding, counts as nothing.
    peak = v.max(F64, v.load(at + PEAKS * job.pitch), squares)
    v.store(at + PEAKS * job.pitch, peak)
    if job.measure == CCOEFF:
        squares = v.sub(F64, squares, v.load(at + OF_MEANS * job.pitch))
    squares = v.bit_and(squares, v.less(F64, v.mul(F64, peak, v.splat_f64(1e-13)), squares))
    bound = v.sqrt(F64, v.mul(F64, squares, v.splat_f64(energy)))
    is_void = v.less_equal(F64, v.mul(F64, bound, v.splat_f64(1.125)), v.abs(F64, value))
    value = v.clamp(F64, v.div(F64, value, bound), v.splat_f64(-1), one)
    return v.select(F64, is_void, one if job.measure == SQDIFF else v.zero(), value)


cdef inline void measure_row(Matching job, float *row, double *lines, double energy) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F64), x = 0, rest
    while x + lanes <= job.out.width:
        v.store_as(F32, F64, row + x, measured(job, v.load_as(F64, F32, row + x, lanes), lines + x, energy), lanes)
        x += lanes
    rest = job.out.width - x
    v.store_as(F32, F64, row + x, measured(job, v.load_as(F64, F32, row + x, rest), lines + x, energy), rest)


cdef inline void measure_part(const Matching *job, char *results, const char *pixels, const Moments *moments,
                              double *lines) noexcept nogil:
    """`job` has the sizes of this part alone."""
    cdef Py_ssize_t pitch = job.pitch, y, channel
    cdef double *columns
    cdef const char *row
    cdef double energy = 0
    for channel in range(job.channels):
        energy += moments[channel].spread
        energy += 0 if job.measure == CCOEFF else moments[channel].mean ** 2 * job.height * job.width
    memset(lines, 0, (COLUMNS + 2 * job.channels) * pitch * sizeof(double))
    for y in range(1 - job.height, job.out.height):
        for channel in range(job.channels):
            columns = lines + (COLUMNS + 2 * channel) * pitch
            row = pixels + (y + job.height - 1) * job.x.row + channel * job.x.channel
            read_floats(&job.x, <float *>(lines + ENTERING * pitch), row, job.x.width)
            if y > 0:
                read_floats(&job.x, <float *>(lines + LEAVING * pitch), row - job.height * job.x.row, job.x.width)
            slide_columns(job[0], lines, columns)
            if y >= 0:
                sum_across(job, lines + SUMS * pitch, False, columns, lines + SPANS * pitch)
                sum_across(job, lines + SQUARES * pitch, channel > 0, columns + pitch, lines + SPANS * pitch)
                add_channel(job[0], lines, moments[channel].mean, channel == 0)
        if y >= 0:
            measure_row(job[0], <float *>(results + y * job.out.row), lines, energy)


cdef inline void measure_matches(const void *parameters, char **operands, const Window *window,
                                 char *scratch) noexcept nogil:
    """The operands are the image, the template's moments, and the result, in place. The window is parts, each way."""
    cdef const Matching *job = <const Matching *>parameters
    cdef Matching part = job[0]
    cdef Py_ssize_t down, across, top, left
    for down in range(window.start[0], window.stop[0]):
        for across in range(window.start[1], window.stop[1]):
            top, left = down * job.part_height, across * job.part_width
            part.out.height = min(job.part_height, job.out.height - top)
            part.out.width = min(job.part_width, job.out.width - left)
            part.x.width = part.out.width + job.width - 1
            measure_part(&part, operands[2] + top * job.out.row + left * sizeof(float),
                         operands[0] + top * job.x.row + left * job.x.pixel, <const Moments *>operands[1],
                         <double *>scratch)
