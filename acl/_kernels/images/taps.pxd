"""Which source pixels each pixel of a resized axis blends, and with what weights.

acl.operators.images.sampling says where the pixels lie. Every resize, in calls and in models, gets its taps here.
"""

from libc.math cimport fabs, lrint
from libc.stdint cimport int16_t
from libc.string cimport memset

from acl._kernels.images.table_memory cimport temporary

# These follow the order of their tuples in acl.operators.images.sampling.
cdef enum:
    NEAREST, BILINEAR, AREA, BICUBIC

cdef enum:
    FLOOR, CEIL, ROUND_PREFER_FLOOR, ROUND_PREFER_CEIL

cdef enum:
    REPLICATE, REFLECT, CONSTANT, EXCLUDE


# Output i lies at (start + i * step) / divisor. Dividing last keeps ties exact.
cdef struct SampledAxis:
    Py_ssize_t extent, outputs, taps
    double start, step, divisor
    double stretch  # Antialiasing widens the filter by this factor.
    double cubic_coefficient
    int mode, rounding, border
    bint extrapolates  # An output that lies outside the source is the constant alone.


cdef struct Neighbours:
    Py_ssize_t first, second
    double weight  # Of the second.


# For each output, the weights of the pixels from its first on.
cdef struct ConsecutiveTaps:
    Py_ssize_t *firsts
    double *weights
    Py_ssize_t pitch  # Of the weights. Zeros fill it.
    Py_ssize_t count  # The most that any output needs.


cdef inline SampledAxis read_axis(tuple fields) except *:
    cdef SampledAxis axis
    axis.extent, axis.outputs, axis.taps = fields[0], fields[1], fields[2]
    axis.start, axis.step, axis.divisor, axis.stretch = fields[3], fields[4], fields[5], fields[6]
    axis.cubic_coefficient, axis.mode, axis.rounding, axis.border = fields[7], fields[8], fields[9], fields[10]
    axis.extrapolates = fields[11]
    return axis


cdef inline Py_ssize_t floor_of(double value) noexcept:
    cdef Py_ssize_t whole = <Py_ssize_t>value
    return whole - (value < whole)


cdef inline int16_t q15(double fraction) noexcept:
    """A weight from 0 to 1, for `mul_q15`."""
    return min(lrint(fraction * 32768), 32767)


cdef inline double position_of(const SampledAxis *axis, Py_ssize_t output) noexcept:
    return (axis.start + output * axis.step) / axis.divisor


cdef inline Py_ssize_t clamped(const SampledAxis *axis, Py_ssize_t index) noexcept:
    return min(max(index, 0), axis.extent - 1)


cdef inline Py_ssize_t nearest_pixel(const SampledAxis *axis, Py_ssize_t output) noexcept:
    cdef double position = position_of(axis, output)
    if axis.rounding == FLOOR:
        return clamped(axis, floor_of(position))
    if axis.rounding == CEIL:
        return clamped(axis, -floor_of(-position))
    if axis.rounding == ROUND_PREFER_FLOOR:
        return clamped(axis, -floor_of(0.5 - position))
    return clamped(axis, floor_of(position + 0.5))


cdef inline double filter_weight(const SampledAxis *axis, double distance) noexcept:
    """A triangle, or Keys' cubic, factored so that it is exactly 0 at whole distances."""
    cdef double a = axis.cubic_coefficient
    if axis.mode == BILINEAR:
        return max(1 - distance, 0)
    if distance < 1:
        return (distance - 1) * (((a + 2) * distance - 1) * distance - 1)
    return (distance - 1) * (a * ((distance - 2) * (distance - 2))) if distance < 2 else 0


cdef inline void overlaps(const SampledAxis *axis, Py_ssize_t output, Py_ssize_t *indices, double *weights) noexcept:
    """In units where an output is `extent` long and a source pixel `outputs`."""
    cdef Py_ssize_t start = output * axis.extent, first = start // axis.outputs, tap, length
    for tap in range(axis.taps):
        length = min((first + tap + 1) * axis.outputs, start + axis.extent) - max((first + tap) * axis.outputs, start)
        indices[tap], weights[tap] = clamped(axis, first + tap), max(length, 0) / <double>axis.extent


cdef inline double apply_border(const SampledAxis *axis, Py_ssize_t *indices, double *weights) noexcept:
    """Moves the taps inside the source, and returns the constant's share."""
    cdef Py_ssize_t tap, period = 2 * axis.extent - 2, phase
    cdef double outside = 0
    for tap in range(axis.taps):
        if 0 <= indices[tap] < axis.extent:
            continue
        if axis.border == CONSTANT:
            outside, weights[tap] = outside + weights[tap], 0
        if axis.border == REFLECT and period:
            phase = (indices[tap] if indices[tap] > 0 else -indices[tap]) % period
            indices[tap] = min(phase, period - phase)
        indices[tap] = clamped(axis, indices[tap])
    return outside


cdef inline double taps_of(const SampledAxis *axis, Py_ssize_t output, Py_ssize_t *indices, double *weights) noexcept:
    """Fills `axis.taps` of each, and returns the weight of the constant border."""
    cdef double position = position_of(axis, output), total = 0
    cdef Py_ssize_t tap, first
    if axis.extrapolates and not 0 <= position <= axis.extent - 1:
        for tap in range(axis.taps):
            indices[tap], weights[tap] = 0 if position < 0 else axis.extent - 1, 0
        return 1
    if axis.mode == NEAREST:
        indices[0], weights[0] = nearest_pixel(axis, output), 1
        return 0
    if axis.mode == AREA:
        overlaps(axis, output, indices, weights)
        return 0
    first = floor_of(position - axis.stretch * (2 if axis.mode == BICUBIC else 1)) + 1
    for tap in range(axis.taps):
        indices[tap], weights[tap] = first + tap, fabs(first + tap - position)
        weights[tap] = filter_weight(axis, weights[tap] if axis.stretch == 1 else weights[tap] / axis.stretch)
        if axis.border == EXCLUDE and not 0 <= first + tap < axis.extent:
            weights[tap] = 0
        total += weights[tap]
    if total == 0:  # A sample with no tap inside takes the edge.
        weights[0] = total = 1
    for tap in range(axis.taps if total != 1 else 0):
        weights[tap] /= total
    return 0 if 0 <= first <= axis.extent - axis.taps else apply_border(axis, indices, weights)


cdef inline Neighbours neighbours_of(const SampledAxis *axis, Py_ssize_t output) noexcept:
    """The taps of an axis that has at most two, and no constant."""
    cdef double position = position_of(axis, output)
    cdef Py_ssize_t indices[2]
    cdef double weights[2]
    if axis.mode == BILINEAR and 0 <= position < axis.extent - 1:  # Nearly all of them, at a third of the cost.
        return Neighbours(<Py_ssize_t>position, <Py_ssize_t>position + 1, position - <Py_ssize_t>position)
    taps_of(axis, output, indices, weights)
    return Neighbours(indices[0], indices[axis.taps - 1], 1 - weights[0])


cdef inline Neighbours nearer_first(Neighbours pair) noexcept:
    return Neighbours(pair.second, pair.first, 1 - pair.weight) if pair.weight > 0.5 else pair


cdef inline Py_ssize_t keep_weighty(Py_ssize_t taps, Py_ssize_t *indices, double *weights) noexcept:
    """Moves the taps of no weight to the end, where kernels skip them, and counts the others. So a NaN can't spread."""
    cdef Py_ssize_t tap, count = 0
    for tap in range(taps):
        if weights[tap] != 0:
            indices[count], weights[count], count = indices[tap], weights[tap], count + 1
    for tap in range(count, taps):
        weights[tap] = 0
    return count


cdef inline ConsecutiveTaps consecutive_taps(const SampledAxis *axis, list owner) except *:
    """The constant border is one more pixel: number -1 if the taps reach the left edge, or else number `extent`."""
    cdef ConsecutiveTaps result = ConsecutiveTaps(NULL, NULL, axis.taps + 2, 1)
    result.firsts = <Py_ssize_t *>temporary(owner, axis.outputs * sizeof(Py_ssize_t))
    result.weights = <double *>temporary(owner, axis.outputs * result.pitch * sizeof(double))
    memset(result.weights, 0, axis.outputs * result.pitch * sizeof(double))
    cdef Py_ssize_t *indices = <Py_ssize_t *>temporary(owner, result.pitch * sizeof(Py_ssize_t))
    cdef double *weights = <double *>temporary(owner, result.pitch * sizeof(double))
    cdef Py_ssize_t output, tap, first, count
    for output in range(axis.outputs):
        weights[axis.taps] = taps_of(axis, output, indices, weights)
        indices[axis.taps] = -1 if indices[0] == 0 else axis.extent
        count, first = keep_weighty(axis.taps + 1, indices, weights), axis.extent
        for tap in range(count):
            first = min(first, indices[tap])
        for tap in range(count):
            result.weights[output * result.pitch + indices[tap] - first] += weights[tap]
            result.count = max(result.count, indices[tap] - first + 1)
        result.firsts[output] = first
    return result
