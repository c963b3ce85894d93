"""Which pixels each bin of a region reads along one axis, and with what weights. Bins are separable."""

from libc.math cimport ceilf, fabs, floor, isfinite, round


cdef enum Rule:  # See acl.operators.pooling.regions.
    ALIGNED, UNALIGNED, CLAMPED, WHOLE_PIXELS


cdef struct RegionAxis:
    Py_ssize_t extent
    Py_ssize_t stride  # In bytes.
    Py_ssize_t bins
    Py_ssize_t most_taps


cdef struct Tap:  # A pixel, for all the samples of a bin that touch it.
    Py_ssize_t offset
    float weight  # In the bin's mean.
    float least  # Of its weights in single samples.
    float greatest


cdef struct Bin:
    Tap *first
    Tap *stop
    bint meets_zero  # It has no samples, or some lie outside the image.


cdef inline void add_tap(Bin *bin, const Tap *end, Py_ssize_t offset, float weight, float share) noexcept nogil:
    """Samples come in order, so a pixel that the bin already has is one of its last two."""
    cdef Tap *tap = bin.stop - min(2, bin.stop - bin.first)
    while tap < bin.stop and tap.offset != offset:
        tap += 1
    if tap < bin.stop:
        tap[0] = Tap(offset, tap.weight + weight * share, min(tap.least, weight), max(tap.greatest, weight))
    elif tap < end:
        tap[0] = Tap(offset, weight * share, weight, weight)
        bin.stop += 1


cdef inline void sample_bin(
    const RegionAxis *axis, Bin *bin, const Tap *end, double start, double length, double samples
) noexcept nogil:
    """Bilinear samples. Only those near the image are visited, so a huge region costs no more than the image."""
    cdef double step = fabs(length) / samples, first = 0, stop = samples, position
    cdef Py_ssize_t index, below, count, inside = 0
    start = min(start, start + length)
    if step >= 0.5:
        first = max(floor((-1 - start) / step) - 1, 0)
        stop = min(first + 2 * axis.extent + 8, samples)
    count = <Py_ssize_t>min(max(stop - first, 0), max(samples if step < 0.5 else 0, 2 * axis.extent + 8))
    for index in range(count):
        position = start + (first + index + 0.5) * step
        if position > axis.extent:
            break
        if position >= -1:
            position = min(max(position, 0), axis.extent - 1)
            below, inside = <Py_ssize_t>position, inside + 1
            add_tap(bin, end, below * axis.stride, 1 - (position - below), 1 / samples)
            add_tap(bin, end, min(below + 1, axis.extent - 1) * axis.stride, position - below, 1 / samples)
    bin.meets_zero = inside < samples


cdef inline void cover_bin(const RegionAxis *axis, Bin *bin, const Tap *end, double start, double stop) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(<Py_ssize_t>within(axis, start), <Py_ssize_t>within(axis, stop)):
        add_tap(bin, end, index * axis.stride, 1, 1)
        bin.meets_zero = False


cdef inline double within(const RegionAxis *axis, double position) noexcept nogil:
    return min(max(position, 0), axis.extent)


cdef inline void divide_region(
    const RegionAxis *axis, Rule rule, float scale, int sampling_ratio, float low, float high, Bin *bins, Tap *taps
) noexcept nogil:
    """A region that isn't finite has empty bins."""
    cdef float shift = 0.5 if rule == ALIGNED else 0, start = low * scale - shift
    cdef float length = (high - low) * scale if rule >= CLAMPED else high * scale - shift - start
    cdef bint is_finite = isfinite(start) and isfinite(length)
    cdef const Tap *end = taps + axis.most_taps
    cdef Py_ssize_t index
    if rule == WHOLE_PIXELS:
        start, length = round(start), round(length)
    if rule != ALIGNED:
        length = max(length, 1)
    cdef float size = length / axis.bins
    cdef double samples = sampling_ratio if sampling_ratio else ceilf(size), first
    for index in range(axis.bins):
        bins[index], first = Bin(taps, taps, True), start + index * <double>size
        if not is_finite or samples < 1:
            continue
        if rule == WHOLE_PIXELS:
            cover_bin(axis, bins + index, end, start + floor(index * <double>length / axis.bins),
                      start + floor((index + 1) * <double>length / axis.bins))
        elif rule != CLAMPED:
            sample_bin(axis, bins + index, end, first, size, samples)
        elif within(axis, first) < within(axis, first + size):
            sample_bin(axis, bins + index, end, within(axis, first), size, samples)
        taps = bins[index].stop
