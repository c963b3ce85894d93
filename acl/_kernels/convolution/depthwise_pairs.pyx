"""Depthwise convolution of codes in the pairs of convolution/depthwise_pairs.h, with no staging.

The window is (images, slabs of channels, rows, chunks of pixels). A slab's weights stay in the first cache. Each tap
has a pointer, which moves along the row, or stays at a vector of padding.
"""

from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.convolution.depthwise_geometry cimport PhasedAxis, PlaneStrides, Reach, Span, reach_of
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport S8, S16, U8, U64, VEC_BYTES, Lane, Vec


cdef extern from "convolution/depthwise_pairs.h" nogil:
    enum:
        QUAD_BYTES, BIAS_QUADS

    ctypedef struct CodeLimits:
        Vec offset, low, high
        bint is_bounded

    Py_ssize_t place_in_quad(size_t channel)
    void reorder_multipliers(char *quad, const float *multipliers)
    void pair_tile(
        Lane lane, const CodeLimits *limits, const char **taps, const char **end, Py_ssize_t at, const char *group,
        const char *multipliers, char *target
    )

cdef enum:  # The operands.
    X, PACKED, NO_BIAS, NO_RESIDUAL, OUT

cdef enum:
    MOST_TAPS = 256
    SLAB_GROUPS = 16  # The most.
    LARGE_BIAS = 1 << 30

GROUP_CHANNELS, MOST_GROUPS, MOST_FILTER_TAPS = VEC_BYTES, SLAB_GROUPS, MOST_TAPS


cdef struct Pairs:
    int lane
    int input_offset, output_offset
    int low, high  # The lowest and highest result.
    bint is_bounded
    Address multipliers
    PhasedAxis vertical, horizontal
    PlaneStrides x, out
    Py_ssize_t height, width  # Of the filter.
    Py_ssize_t channels  # The last group steps back.
    Py_ssize_t slab_groups, group_bytes


cdef struct Slab:
    const char *x
    const char *packed
    char *out
    Py_ssize_t last  # Where its last group starts.
    bint has_padding  # Some taps of these pixels are.
    CodeLimits limits
    char multipliers[SLAB_GROUPS * QUAD_BYTES]
    char padding[SLAB_GROUPS * VEC_BYTES]
    const char *taps[MOST_TAPS + 8]
    Py_ssize_t[MOST_TAPS + 8] steps


cdef inline void run_pixels_as(Lane lane, const Pairs *p, Slab *s, char *target, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t taps = p.height * p.width, group_bytes = p.group_bytes, target_step = p.out.pixel, at, _
    cdef Py_ssize_t last = s.last, shift = 0, step = p.horizontal.stride * p.x.pixel
    cdef bint has_padding = s.has_padding
    cdef CodeLimits limits = s.limits
    cdef const char *group
    cdef const char *multipliers
    for _ in range(count):
        at, group, multipliers = 0, s.packed, s.multipliers
        while True:
            pair_tile(lane, &limits, s.taps, s.taps + taps, shift + at, group, multipliers, target + at)
            if at == last:
                break
            at, group, multipliers = min(at + VEC_BYTES, last), group + group_bytes, multipliers + QUAD_BYTES
        target += target_step
        if not has_padding:
            shift += step
            continue
        at = 0
        while at <= taps:
            v.store(s.taps + at, v.add(U64, v.load(s.taps + at), v.load(s.steps + at)))
            at += v.lanes(U64)


cdef void run_pixels(const Pairs *p, Slab *s, char *target, Py_ssize_t count) noexcept nogil:
    if p.lane == U8:
        run_pixels_as(U8, p, s, target, count)
    else:
        run_pixels_as(S8, p, s, target, count)


cdef inline void aim_taps(const Pairs *p, Slab *s, Reach down, Reach across) noexcept nogil:
    """An odd filter ends with its first tap again, which then has no weight."""
    cdef Py_ssize_t tap = 0, step = p.horizontal.stride * p.x.pixel, row, column
    cdef const char *line
    for row in range(p.height):
        line = s.x + (down.start + row * down.step) * p.x.row + across.start * p.x.pixel
        for column in range(p.width):
            if down.first <= row < down.last and across.first <= column < across.last:
                s.taps[tap], s.steps[tap] = line + column * across.step * p.x.pixel, step
            else:
                s.taps[tap], s.steps[tap] = s.padding, 0
            tap += 1
    s.taps[tap], s.steps[tap] = s.taps[0], s.steps[0]
    s.has_padding = (down.last - down.first) * (across.last - across.first) != tap


cdef inline void run_row(const Pairs *p, Slab *s, Py_ssize_t y, Py_ssize_t x, Py_ssize_t stop) noexcept nogil:
    """The pixels whose windows lie within the row go together."""
    cdef const PhasedAxis *axis = &p.horizontal
    cdef Reach down = reach_of(&p.vertical, Span(y, 1), 0, p.vertical.dilation, p.height), across
    cdef Py_ssize_t count
    while x < stop:
        across, count = reach_of(axis, Span(x, 1), 0, axis.dilation, p.width), 1
        if across.first == 0 and across.last == p.width:
            count = min((axis.extent - 1 - across.start - (p.width - 1) * axis.dilation) // axis.stride + 1, stop - x)
        aim_taps(p, s, down, across)
        run_pixels(p, s, s.out + y * p.out.row + x * p.out.pixel, count)
        x += count


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Pairs *p = <const Pairs *>parameters
    cdef Py_ssize_t size = VEC_BYTES, left = window.start[3] * p.horizontal.length
    cdef Py_ssize_t right = min(window.stop[3] * p.horizontal.length, p.horizontal.outputs)
    cdef Py_ssize_t image, slab, first, last, group, y
    cdef Slab *s = <Slab *>scratch
    s.limits.offset, s.limits.is_bounded = v.splat(S16, p.output_offset), p.is_bounded
    s.limits.low, s.limits.high = v.splat(U8, p.low), v.splat(U8, p.high)
    memset(s.padding, p.input_offset, sizeof(s.padding))
    for image in range(window.start[0], window.stop[0]):
        for slab in range(window.start[1], window.stop[1]):
            first = min(slab * p.slab_groups * size, p.channels - size)
            last = min(first + (p.slab_groups - 1) * size, p.channels - size)
            s.x, s.out = operands[X] + image * p.x.image + first, operands[OUT] + image * p.out.image + first
            s.packed, s.last = operands[PACKED] + slab * p.slab_groups * p.group_bytes, last - first
            for group in range((last - first + size - 1) // size + 1):
                reorder_multipliers(
                    s.multipliers + group * QUAD_BYTES, <const float *>p.multipliers + min(first + group * size, last)
                )
            for y in range(window.start[2], window.stop[2]):
                run_row(p, s, y, left, right)


def convolution(Pairs parameters):
    return bind(run, &parameters, sizeof(parameters))


SCRATCH_BYTES = sizeof(Slab)


cdef struct PairPacking:
    int lane, input_offset
    Address offsets  # Of each channel's weights, as int32.
    Py_ssize_t channels, height, width, channel_step, row_step, column_step
    Py_ssize_t group_bytes


cdef inline int32_t pack_filter(const PairPacking *p, const char *weights, int offset, char *pairs) noexcept nogil:
    """Returns the sum of its weights."""
    cdef Py_ssize_t tap = 0, row, column
    cdef int32_t total = 0, weight
    cdef const char *source
    for row in range(p.height):
        for column in range(p.width):
            source = weights + row * p.row_step + column * p.column_step
            weight = (<int32_t>(<const uint8_t *>source)[0] if p.lane == U8 else (<const int8_t *>source)[0]) - offset
            (<int16_t *>(pairs + tap // 2 * QUAD_BYTES))[tap % 2] = weight
            total, tap = total + weight, tap + 1
    return total


cdef void pack(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The operands are the weights, the bias and the packed groups. See `depthwise_word_packing.pack`."""
    cdef PairPacking p = (<const PairPacking *>parameters)[0]
    cdef const int32_t *biases = <const int32_t *>operands[1]
    cdef Py_ssize_t group, first, channel
    cdef int32_t total, bias
    cdef char *packed
    for group in range(window.start[0], window.stop[0]):
        first = min(group * VEC_BYTES, p.channels - VEC_BYTES)
        memset(operands[2] + group * p.group_bytes, 0, p.group_bytes)
        for channel in range(first, first + VEC_BYTES):
            packed = operands[2] + group * p.group_bytes + place_in_quad(channel - first)
            total = pack_filter(
                &p, operands[0] + channel * p.channel_step, (<const int32_t *>p.offsets)[channel],
                packed + BIAS_QUADS * QUAD_BYTES,
            )
            bias = 0 if biases == NULL else biases[channel]
            if not -LARGE_BIAS < bias < LARGE_BIAS:
                (<float *>(packed + QUAD_BYTES))[0], bias = bias & ~255, bias & 255
            (<int32_t *>packed)[0] = bias - p.input_offset * total


def packing(PairPacking parameters):
    return bind(pack, &parameters, sizeof(parameters))
