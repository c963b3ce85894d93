"""Turns the correlation with a centred template into a measure of matching, from each window's sums and squares.

They are in float64, which is exact for integers. Nothing is subtracted from them, so a huge value or a NaN is felt only
in its own windows: down a column, a window is the end of one block of rows and the start of the next.
"""

from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.signal.float_rows cimport Images, read_floats
from acl._kernels.simd cimport F32, F64, Vec

cdef enum Measure:
    SQDIFF
    CCORR
    CCOEFF

cdef enum:  # The lines in scratch. Each channel's pairs of lines, of sums and of squares, follow them.
    PIXELS
    SPANS
    SUMS
    SQUARES
    OF_MEANS
    CROSS
    COLUMNS


cdef struct Matching:
    Images x, out
    Py_ssize_t channels, height, width  # The template's.
    Py_ssize_t part_height, part_width  # Of the result. Narrow parts keep their lines in the cache.
    Py_ssize_t pitch  # Of lines, in float64.
    int measure
    bint is_normed


cdef struct Moments:  # Of a template's channel.
    double mean, spread  # The second is the sum of squares about the first.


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


cdef inline void add_pixels(Matching job, double *target, const double *before, const float *pixels) noexcept nogil:
    """To a pair of lines."""
    cdef Py_ssize_t x = 0
    cdef Vec values
    while x < job.x.width:
        values = v.load_as(F64, F32, pixels + x, v.lanes(F64))
        v.store(target + x, v.add(F64, v.load(before + x), values))
        v.store(target + job.pitch + x, v.fma(F64, values, values, v.load(before + job.pitch + x)))
        x += v.lanes(F64)


cdef inline const double *sum_down(const Matching *job, double *pairs, const char *pixels, Py_ssize_t y,
                                   float *line) noexcept nogil:
    """The pair for the window that starts at row `y`. Each row must be asked for in turn.

    Pair `i` sums the block's rows from `i` on. The last pair sums those of the next block that have been reached.
    """
    cdef Py_ssize_t pair = 2 * job.pitch, within = y % job.height, row
    cdef double *reached = pairs + job.height * pair
    if within == 0:
        memset(reached, 0, pair * sizeof(double))
        for row in reversed(range(job.height)):
            read_floats(&job.x, line, pixels + (y + row) * job.x.row, job.x.width)
            add_pixels(job[0], pairs + row * pair, pairs + (row + 1) * pair, line)
    else:
        read_floats(&job.x, line, pixels + (y + job.height - 1) * job.x.row, job.x.width)
        add_pixels(job[0], reached, reached, line)
        add_taps(pairs + within * pair, True, reached, 1, 0, job.pitch + job.x.width)
    return pairs + within * pair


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
    cdef Vec squares = v.load(at + SQUARES * job.pitch), value = centred, one = v.splat_f64(1), noise, bound, is_void
    if job.measure != CCOEFF:
        value = v.add(F64, value, v.load(at + CROSS * job.pitch))
    if job.measure == SQDIFF:
        value = v.max(F64, v.zero(), v.sub(F64, v.add(F64, squares, v.splat_f64(energy)), v.add(F64, value, value)))
    if not job.is_normed:
        return value
    if job.measure == CCOEFF and energy == 0:
        return one
    if job.measure == CCOEFF:  # What rounding leaves of a flat window counts as nothing.
        noise, squares = v.mul(F64, squares, v.splat_f64(1e-13)), v.sub(F64, squares, v.load(at + OF_MEANS * job.pitch))
        squares = v.bit_and(squares, v.less(F64, noise, squares))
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
    cdef const double *columns
    cdef double energy = 0
    for channel in range(job.channels):
        energy += moments[channel].spread
        energy += 0 if job.measure == CCOEFF else moments[channel].mean ** 2 * job.height * job.width
    for y in range(job.out.height):
        for channel in range(job.channels):
            columns = sum_down(job, lines + (COLUMNS + 2 * (job.height + 1) * channel) * pitch,
                               pixels + channel * job.x.channel, y, <float *>(lines + PIXELS * pitch))
            sum_across(job, lines + SUMS * pitch, False, columns, lines + SPANS * pitch)
            sum_across(job, lines + SQUARES * pitch, channel > 0, columns + pitch, lines + SPANS * pitch)
            add_channel(job[0], lines, moments[channel].mean, channel == 0)
        measure_row(job[0], <float *>(results + y * job.out.row), lines, energy)


cdef inline void measure_matches(const void *parameters, char **operands, const Window *window,
                                 char *scratch) noexcept nogil:
    """The operands are the image, the template's moments, and the result, in place. The window is parts, each way."""
    cdef const Matching *job = <const Matching *>parameters
    cdef Matching part = job[0]
    cdef Py_ssize_t down, across, top, left
    memset(scratch, 0, (COLUMNS + 2 * (job.height + 1) * job.channels) * job.pitch * sizeof(double))
    for down in range(window.start[0], window.stop[0]):
        for across in range(window.start[1], window.stop[1]):
            top, left = down * job.part_height, across * job.part_width
            part.out.height = min(job.part_height, job.out.height - top)
            part.out.width = min(job.part_width, job.out.width - left)
            part.x.width = part.out.width + job.width - 1
            measure_part(&part, operands[2] + top * job.out.row + left * sizeof(float),
                         operands[0] + top * job.x.row + left * job.x.pixel, <const Moments *>operands[1],
                         <double *>scratch)
