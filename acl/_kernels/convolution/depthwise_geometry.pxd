"""A depthwise convolution's parameters, and where each of its jobs lies."""

from acl._kernels.matrix.output_stage cimport OutputStage
from acl._kernels.scheduler.plan cimport Address


cdef struct PhasedAxis:
    Py_ssize_t extent, outputs, stride, dilation, before
    Py_ssize_t phases  # A job's outputs are this far apart,
    Py_ssize_t advance  # and their windows this many taps.
    Py_ssize_t length  # The most outputs in a job.


cdef struct PlaneStrides:
    Py_ssize_t image, plane, row, pixel


cdef struct FilterPiece:
    # A rectangle of taps, whose weights start at a row of the packed ones.
    Py_ssize_t top, height, left, width, weights_row


cdef enum:  # The digits of a job's number, slowest first.
    IMAGE, PLANE, BAND, ROW_PHASE, CHUNK, COLUMN_PHASE, GROUP, DIGITS


cdef struct Scratch:
    # `spare` holds a deep filter's totals, or else takes turns with `sums`.
    Py_ssize_t staged, line, sums, spare, weights, tables, pointers


cdef struct Depthwise:
    OutputStage stage
    int lane
    float input_offset
    PhasedAxis vertical, horizontal
    PlaneStrides x, residual, out
    Py_ssize_t[DIGITS] jobs
    Py_ssize_t channels, multiplier  # Of a pixel of the result; a planar layout has one channel.
    Py_ssize_t group_channels  # The last group also takes the remainder.
    Py_ssize_t period  # For flat rows: the floats after which both the channels and the vectors start again. Else 0.
    Address pieces
    Py_ssize_t piece_count
    bint is_deep  # Each piece is summed apart, and added to totals. Otherwise it goes on from the one before.
    Address columns  # The offset of each column of a piece's taps, in what the sweep reads.
    Py_ssize_t packed_row, packed_rows
    bint is_planar, reads_in_place, writes_in_place
    bint curves_in_place  # The result gets the sums, and then an activation that tiles don't have.
    bint has_halves  # The sweep computes in F16, and reads in place.
    Py_ssize_t staged_row, staged_pixel  # In flat rows the second is from one phase of the stride to the next.
    Py_ssize_t stride_phases  # Those that some tap of a flat row reads; 0 for a stride of 1.
    Py_ssize_t sums_step  # From one pixel's sums to the next one's, or from one flat row's.
    Py_ssize_t pixels_ahead  # If not 0, how far ahead the sweep fetches.
    Scratch scratch


cdef struct Span:
    Py_ssize_t first, count


cdef struct DepthwiseJob:
    const char *x  # The first pixel of the image or the plane.
    Span rows, columns, channels  # Of the result. The channel of a plane is its number.


cdef struct Reach:
    # `count` inputs, `step` apart from `start` on. Those from `first` up to `last` exist.
    Py_ssize_t start, step, count, first, last


cdef inline Py_ssize_t steps_to_pass(Py_ssize_t distance, Py_ssize_t step) noexcept nogil:
    return max(distance, 0) if step == 1 or distance <= 0 else (distance + step - 1) // step


cdef inline Reach reach_of(
    const PhasedAxis *axis, Span outputs, Py_ssize_t tap, Py_ssize_t step, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t start = outputs.first * axis.stride - axis.before + tap * axis.dilation
    cdef Py_ssize_t first = min(steps_to_pass(-start, step), count)
    return Reach(start, step, count, first, min(steps_to_pass(axis.extent - start, step), count))


cdef inline Span span_of(const PhasedAxis *axis, Py_ssize_t turn, Py_ssize_t phase) noexcept nogil:
    cdef Py_ssize_t first = phase + turn * axis.length * axis.phases
    return Span(first, min(steps_to_pass(axis.outputs - first, axis.phases), axis.length))


cdef inline Span band_of(const PhasedAxis *axis, Py_ssize_t turn, Py_ssize_t phase) noexcept nogil:
    """A last row that would be alone takes three from the band before it."""
    cdef Py_ssize_t left = steps_to_pass(axis.outputs - phase, axis.phases) - turn * axis.length
    cdef Span band = span_of(axis, turn, phase)
    if left == 1 and turn:
        return Span(band.first - 3 * axis.phases, 4)
    return Span(band.first, axis.length - 3) if left == axis.length + 1 else band


cdef inline DepthwiseJob job_at(const Depthwise *p, const char *x, const Py_ssize_t *digits) noexcept nogil:
    cdef DepthwiseJob job
    cdef Py_ssize_t plane = digits[PLANE], first = digits[GROUP] * p.group_channels
    job.x = x + digits[IMAGE] * p.x.image + (plane if p.multiplier == 1 else plane // p.multiplier) * p.x.plane
    job.rows = band_of(&p.vertical, digits[BAND], digits[ROW_PHASE])
    job.columns = span_of(&p.horizontal, digits[CHUNK], digits[COLUMN_PHASE])
    job.channels = Span(plane + first, p.channels - first if digits[GROUP] == p.jobs[GROUP] - 1 else p.group_channels)
    return job


cdef inline const char *first_input(
    const Depthwise *p, const DepthwiseJob *job, Reach rows, Reach columns
) noexcept nogil:
    cdef Py_ssize_t row = rows.start + rows.first * rows.step, column = columns.start + columns.first * columns.step
    return job.x + row * p.x.row + column * p.x.pixel


cdef inline Py_ssize_t offset_of(const PlaneStrides *steps, const DepthwiseJob *job, Py_ssize_t image) noexcept nogil:
    """Of the job's first result. Channels that share a pixel count as planes of one element."""
    cdef Py_ssize_t in_image = job.rows.first * steps.row + job.columns.first * steps.pixel
    return image * steps.image + job.channels.first * steps.plane + in_image


cdef inline void start_counting(const Depthwise *p, Py_ssize_t *digits, Py_ssize_t number) noexcept nogil:
    cdef int digit
    for digit in reversed(range(<int>DIGITS)):
        number, digits[digit] = number // p.jobs[digit], number % p.jobs[digit]


cdef inline void count_on(const Depthwise *p, Py_ssize_t *digits) noexcept nogil:
    cdef int digit
    for digit in reversed(range(<int>DIGITS)):
        digits[digit] += 1
        if digits[digit] < p.jobs[digit]:
            return
        digits[digit] = 0
