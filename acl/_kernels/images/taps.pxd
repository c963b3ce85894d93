"""Which source pixels each pixel of a resized axis blends, and with what weights.

acl.operators.images.sampling says where the pixels lie. Every resize, in calls and in models, gets its taps here.
"""

from libc.math cimport fabs, lrint
from libc.stdint cimport int16_t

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


cdef inline double near_cubic(double a, double distance) noexcept:
    """Keys' cubic up to a distance of 1. Both of its pieces are factored so that they are exactly 0 at whole ones."""
    return (distance - 1) * (((a + 2) * distance - 1) * distance - 1)


cdef inline double far_cubic(double a, double distance) noexcept:
    return (distance - 1) * (a * ((distance - 2) * (distance - 2)))


cdef inline void normalize(double *weights, Py_ssize_t count, double total) noexcept:
    cdef Py_ssize_t tap
    for tap in range(count):
        weights[tap] /= total


cdef inline Py_ssize_t area_taps(const SampledAxis *axis, Py_ssize_t output, double *weights) noexcept:
    """Overlaps, in units where an output is `extent` long and a source pixel `outputs`."""
    cdef Py_ssize_t start = output * axis.extent, left = axis.extent, tap, overlap
    cdef Py_ssize_t first = start // axis.outputs, room = (first + 1) * axis.outputs - start
    for tap in range(axis.taps):
        overlap = min(room, left)
        weights[tap], left, room = overlap / <double>axis.extent, left - overlap, axis.outputs
    return first


cdef inline Py_ssize_t stretched_taps(const SampledAxis *axis, double position, double *weights) noexcept:
    cdef Py_ssize_t first = floor_of(position - axis.stretch * (2 if axis.mode == BICUBIC else 1)) + 1, tap
    cdef double a = axis.cubic_coefficient, total = 0, distance, weight
    for tap in range(axis.taps):
        distance = fabs(first + tap - position) / axis.stretch
        if axis.mode == BILINEAR:
            weight = (fabs(1 - distance) + (1 - distance)) / 2  # The greater of that and 0, with no branch.
        else:
            weight = near_cubic(a, distance) if distance < 1 else far_cubic(a, distance) if distance < 2 else 0
        weights[tap], total = weight, total + weight
    normalize(weights, axis.taps, total)
    return first


cdef inline Py_ssize_t unbounded_taps(const SampledAxis *axis, Py_ssize_t output, double *weights) noexcept:
    """As if the source had no edges: fills the weights of `axis.taps` consecutive pixels, and returns the first."""
    if axis.mode == AREA:
        return area_taps(axis, output, weights)
    if axis.mode == NEAREST:
        weights[0] = 1
        return nearest_pixel(axis, output)
    cdef double position = position_of(axis, output), a = axis.cubic_coefficient
    if axis.stretch != 1:
        return stretched_taps(axis, position, weights)
    cdef Py_ssize_t before = floor_of(position)
    cdef double fraction = position - before
    if axis.mode == BILINEAR:
        weights[0], weights[1] = 1 - fraction, fraction
        return before
    weights[0], weights[1] = far_cubic(a, 1 + fraction), near_cubic(a, fraction)
    weights[2], weights[3] = near_cubic(a, 1 - fraction), far_cubic(a, 2 - fraction)
    return before - 1


cdef inline Py_ssize_t inner_taps(const SampledAxis *axis, Py_ssize_t output, double *weights) noexcept:
    """The short way for nearly all outputs: `unbounded_taps`, or -1 if the border matters and `taps_of` is needed."""
    cdef Py_ssize_t first = -1 if axis.extrapolates else unbounded_taps(axis, output, weights)
    return first if 0 <= first <= axis.extent - axis.taps else -1


cdef inline double taps_of(const SampledAxis *axis, Py_ssize_t output, Py_ssize_t *indices, double *weights) noexcept:
    """Fills `axis.taps` of each, and returns the weight of the constant border."""
    cdef double position = position_of(axis, output), inside = 0, outside = 0
    cdef Py_ssize_t period = 2 * axis.extent - 2, tap, first, index
    if axis.extrapolates and not 0 <= position <= axis.extent - 1:
        for tap in range(axis.taps):
            indices[tap], weights[tap] = 0 if position < 0 else axis.extent - 1, 0
        return 1
    first = unbounded_taps(axis, output, weights)
    for tap in range(axis.taps):
        index = first + tap
        if 0 <= index < axis.extent:
            inside += weights[tap]
        elif axis.border == CONSTANT or axis.border == EXCLUDE:
            outside, weights[tap] = outside + weights[tap], 0
        elif axis.border == REFLECT and period:
            index = (index if index > 0 else -index) % period
            index = min(index, period - index)
        indices[tap] = clamped(axis, index)
    if axis.border != EXCLUDE:
        return outside
    if inside == 0:  # A sample with no tap inside takes the edge.
        weights[0] = 1
    elif outside != 0:
        normalize(weights, axis.taps, inside)
    return 0


cdef inline Neighbours any_neighbours(const SampledAxis *axis, Py_ssize_t output) noexcept:
    cdef Py_ssize_t indices[2]
    cdef double weights[2]
    taps_of(axis, output, indices, weights)
    return Neighbours(indices[0], indices[axis.taps - 1], 1 - weights[0])


cdef inline Neighbours neighbours_of(const SampledAxis *axis, Py_ssize_t output) noexcept:
    """The taps of an axis that has at most two, and no constant."""
    cdef double position = position_of(axis, output)
    if axis.mode == BILINEAR and 0 <= position < axis.extent - 1:
        return Neighbours(<Py_ssize_t>position, <Py_ssize_t>position + 1, position - <Py_ssize_t>position)
    return any_neighbours(axis, output)


cdef inline Neighbours nearer_first(Neighbours pair) noexcept:
    """With no branch, which would go either way at random."""
    cdef Py_ssize_t change = (pair.second - pair.first) * (pair.weight > 0.5)
    return Neighbours(pair.first + change, pair.second - change, min(pair.weight, 1 - pair.weight))


cdef inline Py_ssize_t weighty_taps(
    const SampledAxis *axis, Py_ssize_t output, Py_ssize_t *indices, double *weights, double *outside
) noexcept:
    """`taps_of` without the taps of no weight, which could spread a NaN. Returns how many are left."""
    cdef Py_ssize_t first = inner_taps(axis, output, weights), count = 0, tap
    outside[0], indices[0] = 0, first
    if first < 0:
        outside[0] = taps_of(axis, output, indices, weights)
    for tap in range(axis.taps):
        if weights[tap] != 0:
            indices[count], weights[count], count = indices[tap] if first < 0 else first + tap, weights[tap], count + 1
    return count


cdef inline Py_ssize_t fold_border(
    const SampledAxis *axis, Py_ssize_t output, double *folded, Py_ssize_t *indices, double *weights
) noexcept:
    """Adds the weights of taps that the border has moved to those of consecutive pixels, and returns the first.

    The constant is one more pixel: number -1 if the taps reach the left edge, or else number `extent`.
    """
    cdef Py_ssize_t tap, first = axis.extent
    weights[axis.taps] = taps_of(axis, output, indices, weights)
    indices[axis.taps] = -1 if indices[0] == 0 else axis.extent
    for tap in range(axis.taps + 1):
        folded[tap] = 0
        if weights[tap] != 0:
            first = min(first, indices[tap])
    for tap in range(axis.taps + 1):
        if weights[tap] != 0:
            folded[indices[tap] - first] += weights[tap]
    return first


cdef inline ConsecutiveTaps consecutive_taps(const SampledAxis *axis, list owner) except *:
    cdef Py_ssize_t pitch = axis.taps + 2, most = 1, output, first, count
    cdef Py_ssize_t *firsts = <Py_ssize_t *>temporary(owner, (axis.outputs + pitch) * sizeof(Py_ssize_t))
    cdef double *table = <double *>temporary(owner, (axis.outputs + 1) * pitch * sizeof(double))
    cdef double *weights = table
    for output in range(axis.outputs):
        weights[axis.taps] = weights[axis.taps + 1] = 0
        first = inner_taps(axis, output, weights)
        if first < 0 or weights[0] == 0:
            first = fold_border(axis, output, weights, firsts + axis.outputs, table + axis.outputs * pitch)
        count = axis.taps + 1
        while count > most and weights[count - 1] == 0:
            count -= 1
        firsts[output], most, weights = first, count, weights + pitch
    return ConsecutiveTaps(firsts, table, pitch, most)
