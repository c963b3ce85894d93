"""Standard deviations from means and mean squares. The window is (results,).

Where those two cancel, or have left float64's range, the result's elements are read again.
"""

from libc.float cimport DBL_MAX
from libc.math cimport sqrt

from acl._kernels cimport simd as v
from acl._kernels.normalization.rescaling cimport scale_for
from acl._kernels.reduction.stream cimport Stream, read, write
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.simd cimport F64, Vec

cdef enum:
    BATCH = 512

cdef enum:  # The operands. The first two have a vector's slack.
    MEANS, MEAN_SQUARES, SOURCE, MEAN, DEVIATION


cdef struct Deviation:
    Stream source  # With each result's elements together.
    Stream mean
    Stream deviation
    Py_ssize_t count
    double least_variance  # That is trusted, as a share of the mean square.
    bint may_leave_range


cdef struct Moments:
    double mean
    double mean_square
    double magnitude  # The largest, before scaling.


cdef inline Moments moments_of(
    const Deviation *p, const char *data, Py_ssize_t result, double scale, double centre
) noexcept nogil:
    """Those of `x * scale - centre`."""
    cdef double[BATCH] tile
    cdef Vec totals = v.zero(), squares = v.zero(), peaks = v.zero(), part, part_squares, x
    cdef Py_ssize_t done = 0, count, at, lanes
    cdef const char *source
    while done < p.count:
        count, at = min(<Py_ssize_t>BATCH, p.count - done), 0
        source = read(&p.source, data, result * p.count + done, count, <char *>tile)
        part = part_squares = v.zero()
        while at < count:
            lanes = min(v.lanes(F64), count - at)
            x = v.load_first(source + 8 * at, 8 * lanes)
            peaks = v.max(F64, peaks, v.abs(F64, x))
            x = v.bit_and(v.sub(F64, v.mul(F64, x, v.splat_f64(scale)), v.splat_f64(centre)), v.first_lanes(F64, lanes))
            part, part_squares, at = v.add(F64, part, x), v.fma(F64, x, x, part_squares), at + lanes
        totals, squares, done = v.add(F64, totals, part), v.add(F64, squares, part_squares), done + count
    return Moments(v.first_f64(v.fold(F64, totals, v.add)) / p.count,
                   v.first_f64(v.fold(F64, squares, v.add)) / p.count, v.first_f64(v.fold(F64, peaks, v.max)))


cdef inline double deviation_around(
    const Deviation *p, const char *data, Py_ssize_t result, double scale, double centre
) noexcept nogil:
    cdef Moments moments = moments_of(p, data, result, scale, centre)
    cdef double variance = moments.mean_square - moments.mean * moments.mean
    return 0 if variance < 0 else sqrt(variance) / scale


cdef inline void measure_again(
    const Deviation *p, char **operands, Py_ssize_t result, double *deviation
) noexcept nogil:
    """If it is needed."""
    cdef double *mean = <double *>operands[MEANS] + result
    cdef double mean_square = (<const double *>operands[MEAN_SQUARES])[result], scale, centre
    if p.may_leave_range and not 2.0 ** -900 <= mean_square <= DBL_MAX:
        scale = v.first_f64(scale_for(F64, v.splat_f64(moments_of(p, operands[SOURCE], result, 1, 0).magnitude)))
        centre = moments_of(p, operands[SOURCE], result, scale, 0).mean
        mean[0], deviation[0] = centre / scale, deviation_around(p, operands[SOURCE], result, scale, centre)
    elif deviation[0] * deviation[0] < p.least_variance * mean_square:
        deviation[0] = deviation_around(p, operands[SOURCE], result, 1, mean[0])


cdef inline void run_deviation(
    const void *parameters, char **operands, const Window *window, char *scratch
) noexcept nogil:
    cdef const Deviation *p = <const Deviation *>parameters
    cdef Py_ssize_t first = window.start[0], count, at
    cdef double[BATCH] deviations
    cdef Vec share = v.splat_f64(p.least_variance), mean, mean_square, variance, any_doubt
    while first < window.stop[0]:
        count, at, any_doubt = min(<Py_ssize_t>BATCH, window.stop[0] - first), 0, v.zero()
        while at < count:
            mean = v.load(<const double *>operands[MEANS] + first + at)
            mean_square = v.load(<const double *>operands[MEAN_SQUARES] + first + at)
            variance = v.max(F64, v.zero(), v.sub(F64, mean_square, v.mul(F64, mean, mean)))
            any_doubt = v.bit_or(any_doubt, v.less(F64, variance, v.mul(F64, share, mean_square)))
            v.store(&deviations[at], v.sqrt(F64, variance))
            at += v.lanes(F64)
        if p.may_leave_range or v.any(any_doubt):
            for at in range(count):
                measure_again(p, operands, first + at, &deviations[at])
        write(&p.mean, operands[MEAN], first, count, operands[MEANS] + 8 * first)
        write(&p.deviation, operands[DEVIATION], first, count, <char *>deviations)
        first += count
