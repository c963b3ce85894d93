"""Depthwise convolution of codes, in the words that convolution/depthwise_words.h describes.

The window is (images, bands of up to four rows, chunks of pixels, slabs of channels). A job stages its inputs as words
and takes the tile over them. A band's rows read the same words, with their weights at different places. Where
convolution/depthwise_sliding.h applies, it takes most of the channels, and only the rest are staged.
"""

from acl._kernels cimport simd as v
from acl._kernels.convolution.depthwise_geometry cimport PhasedAxis, Reach, Span, PlaneStrides, reach_of
from acl._kernels.convolution.depthwise_word_packing cimport WordPacking, pack, shift_to
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport S8, S16, U8, VEC_BYTES, Lane, Vec


cdef extern from "convolution/depthwise_words.h" nogil:
    enum:
        WORD_ROWS, WORD_LANE, GROUP_CHANNELS, GROUP_BYTES, BIAS_ROWS, TILE_PIXELS, HELD_TAPS, HOLDS_WEIGHTS

    ctypedef struct WordLayout:
        Vec offset, low, high
        const Py_ssize_t *taps
        const Py_ssize_t *taps_end
        Py_ssize_t staged_step, weights_step, target_row, target_pixel
        Lane lane
        bint is_clamped, is_bounded, has_large_biases

    void store_words(
        char *target, const char **rows, const Py_ssize_t *masks, Py_ssize_t at, Py_ssize_t count, Vec flip
    )
    void store_group_words(
        char *target, const char **rows, const Py_ssize_t *masks, Py_ssize_t at, Py_ssize_t pixel, Vec flip
    )
    void run_word_strip(
        int rows, const WordLayout *layout, const char *staged, const char *biases, const char *weights,
        const float *multipliers, char *target, Py_ssize_t pixels
    )
    void word_tile(
        int rows, const WordLayout *layout, const char *staged, const char *biases, const char *weights,
        const float *multipliers, char *target, Py_ssize_t pixels
    )


cdef extern from "convolution/depthwise_sliding.h" nogil:
    enum:
        CAN_SLIDE

    ctypedef struct Slider:
        Vec padding
        const char *rows[4]
        Py_ssize_t pixel, width, column, result_rows, pixels
        const char *packed
        const float *multipliers
        char *target

    void slide_along(int rows, int stride, const WordLayout *layout, const Slider *s)

ROWS, PIXELS, SLIDES, VECTOR_BYTES = WORD_ROWS, TILE_PIXELS, bool(CAN_SLIDE), VEC_BYTES

cdef enum:  # The operands.
    X, PACKED, NO_BIAS, NO_RESIDUAL, OUT


cdef struct Words:
    int lane
    int input_offset, output_offset
    int low, high  # The lowest and highest result.
    bint is_bounded
    Address multipliers
    PhasedAxis vertical, horizontal
    PlaneStrides x, out
    Py_ssize_t channels
    Py_ssize_t slid_channels  # So many are taken by a sliding window, in whole vectors of which the last steps back.
    Py_ssize_t slab_channels, slabs  # The last slab also takes the remainder.
    Py_ssize_t height, width  # Of the filter.
    Py_ssize_t staged_pixel, staged_row
    Address taps
    Py_ssize_t tap_count, group_bytes, groups


cdef inline void fill(char *target, Py_ssize_t size, Vec words) noexcept nogil:
    cdef Py_ssize_t at = 0
    while at < size:
        v.store(target + at, words)
        at += VEC_BYTES


cdef void stage(
    const Words *p, const char **rows, const Py_ssize_t *row_masks, Reach columns, Py_ssize_t channels, char *target
) noexcept nogil:
    """A row of words, from left to right: each part overwrites the excess of the one before."""
    cdef int shift = shift_to(WORD_LANE, p.lane)
    cdef Vec flip = v.splat(U8, shift), padding = v.splat(U8 if WORD_ROWS == 4 else S16, p.input_offset + shift)
    cdef Py_ssize_t runs = columns.last - columns.first, length = channels, start, at, run
    cdef Py_ssize_t source_pixel = p.x.pixel, staged_pixel = p.staged_pixel
    cdef const char *sources[4]
    cdef Py_ssize_t[4] masks
    cdef char *words
    sources[0], sources[1], sources[2], sources[3] = rows[0], rows[1], rows[2], rows[3]
    masks[0], masks[1], masks[2], masks[3] = row_masks[0], row_masks[1], row_masks[2], row_masks[3]
    if source_pixel == channels and staged_pixel == 4 * channels:
        runs, length = 1, runs * channels
    fill(target, columns.first * staged_pixel, padding)
    run = columns.first
    while staged_pixel == GROUP_BYTES == VEC_BYTES and runs >= v.VEC_BLOCKS:
        start = (columns.start + run) * source_pixel
        store_group_words(target + run * staged_pixel, sources, masks, start, source_pixel, flip)
        run, runs = run + v.VEC_BLOCKS, runs - v.VEC_BLOCKS
    for run in range(run, run + runs):
        start, words, at = (columns.start + run) * source_pixel, target + run * staged_pixel, 0
        while at + VEC_BYTES <= length:
            store_words(words + 4 * at, sources, masks, start + at, VEC_BYTES, flip)
            at += VEC_BYTES
        if at < length:
            store_words(words + 4 * at, sources, masks, start + at, length - at, flip)
    fill(target + columns.last * staged_pixel, (columns.count - columns.last) * staged_pixel, padding)


cdef inline void stage_job(
    const Words *p, const char *x, Span rows, Span columns, Py_ssize_t channels, char *staged
) noexcept nogil:
    cdef Py_ssize_t height = p.height + (rows.count - 1) * p.vertical.stride, tap = 0, place
    cdef Py_ssize_t width = (columns.count - 1) * p.horizontal.stride + (p.width - 1) * p.horizontal.dilation + 1
    cdef Reach down = reach_of(&p.vertical, rows, 0, p.vertical.dilation, height)
    cdef Reach across = reach_of(&p.horizontal, columns, 0, 1, width)
    cdef const char *sources[4]
    cdef Py_ssize_t[4] masks
    cdef char[VEC_BYTES] padding
    v.store(padding, v.splat(U8, p.input_offset))
    while tap < p.height:
        for place in range(4):
            sources[place], masks[place] = padding, 0
            if down.first <= tap + place < down.last:
                sources[place], masks[place] = x + (down.start + (tap + place) * down.step) * p.x.row, -1
        stage(p, sources, masks, across, channels, staged)
        tap += WORD_ROWS
        staged += p.staged_row


cdef inline const char *first_group(const Words *p, const char *packed, Span channels) noexcept nogil:
    """Channels that start within a group have stepped back to fill the next one."""
    return packed + (channels.first + GROUP_CHANNELS - 1) // GROUP_CHANNELS * p.group_bytes


cdef inline void sweep(
    int rows, const Words *p, WordLayout layout, const char *staged, const char *packed, Py_ssize_t row, char *target,
    Py_ssize_t pixels, Span channels
) noexcept nogil:
    """The last group of channels steps back."""
    cdef Py_ssize_t group_bytes = p.group_bytes, last = channels.count - GROUP_CHANNELS, at
    cdef const float *multipliers = <const float *>p.multipliers + channels.first
    cdef const char *group
    target += row * layout.target_row + channels.first
    while pixels > 0:
        at, group = 0, first_group(p, packed, channels)
        while True:
            weights = group + (BIAS_ROWS + row) * GROUP_BYTES
            word_tile(rows, &layout, staged + 4 * at, group, weights, multipliers + at, target + at, pixels)
            if at == last:
                break
            at, group = min(at + GROUP_CHANNELS, last), group + group_bytes
        pixels -= TILE_PIXELS
        staged += TILE_PIXELS * layout.staged_step
        target += TILE_PIXELS * layout.target_pixel


cdef inline void sweep_in_strips(
    const Words *p, const WordLayout *layout, const char *staged, const char *packed, Py_ssize_t rows, char *target,
    Py_ssize_t pixels, Span channels
) noexcept nogil:
    """Each group of channels goes along all the pixels before the next does. The last steps back."""
    cdef const float *multipliers = <const float *>p.multipliers + channels.first
    cdef const char *group = first_group(p, packed, channels)
    cdef Py_ssize_t first = 0, at
    while first < channels.count:
        at = min(first, channels.count - GROUP_CHANNELS)
        run_word_strip(rows, layout, staged + 4 * at, group, group + BIAS_ROWS * GROUP_BYTES, multipliers + at,
                       target + channels.first + at, pixels)
        first, group = first + GROUP_CHANNELS, group + p.group_bytes


cdef inline void slide_job(
    const Words *p, const WordLayout *layout, const char *x, const char *packed, Span rows, Span columns, char *target
) noexcept nogil:
    cdef Reach down = reach_of(&p.vertical, rows, 0, p.vertical.dilation, p.height + rows.count - 1)
    cdef Py_ssize_t vector, at, row
    cdef Slider s
    s.padding = v.splat(U8, p.input_offset + shift_to(WORD_LANE, p.lane))
    s.pixel, s.width = p.x.pixel, p.horizontal.extent
    s.column = columns.first * p.horizontal.stride - p.horizontal.before
    s.result_rows, s.pixels = rows.count, columns.count
    for vector in range(p.slid_channels // VEC_BYTES):
        at = min(vector * VEC_BYTES, p.channels - VEC_BYTES)
        for row in range(4):
            s.rows[row] = x + (down.start + row * down.step) * p.x.row + at if down.first <= row < down.last else NULL
        s.packed = packed + 4 * vector * p.group_bytes
        s.multipliers, s.target = <const float *>p.multipliers + at, target + at
        slide_along(p.vertical.length, p.horizontal.stride, layout, &s)


cdef void run_job(
    const Words *p, const WordLayout *layout, char **operands, Py_ssize_t image, Span rows, Span columns, Span channels,
    char *staged
) noexcept nogil:
    cdef char *target = operands[OUT] + image * p.out.image + rows.first * p.out.row + columns.first * p.out.pixel
    cdef const char *x = operands[X] + image * p.x.image
    cdef Py_ssize_t row
    if CAN_SLIDE and p.slid_channels:
        slide_job(p, layout, x, operands[PACKED], rows, columns, target)
        if p.slid_channels >= p.channels:
            return
        channels.first = min(p.slid_channels, p.channels - GROUP_CHANNELS)
        channels.count = p.channels - channels.first
    stage_job(p, x + channels.first, rows, columns, channels.count, staged)
    if HOLDS_WEIGHTS and p.tap_count == HELD_TAPS and rows.count <= 2 and not layout.has_large_biases:
        sweep_in_strips(p, layout, staged, operands[PACKED], rows.count, target, columns.count, channels)
        return
    for row in range(0, rows.count - 1, 2):
        sweep(2, p, layout[0], staged, operands[PACKED], row, target, columns.count, channels)
    if rows.count % 2:
        sweep(1, p, layout[0], staged, operands[PACKED], rows.count - 1, target, columns.count, channels)


cdef inline Span part_of(const PhasedAxis *axis, Py_ssize_t turn) noexcept nogil:
    return Span(turn * axis.length, min(axis.length, axis.outputs - turn * axis.length))


cdef bint has_large_biases(const Words *p, const char *packed) noexcept nogil:
    cdef Vec found = v.zero()
    cdef Py_ssize_t group, part
    for group in range(p.groups):
        for part in range(GROUP_BYTES // VEC_BYTES):
            found = v.bit_or(found, v.load(packed + group * p.group_bytes + GROUP_BYTES + part * VEC_BYTES))
    return v.any(v.bit_not(v.equal(U8, found, v.zero())))


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Words *p = <const Words *>parameters
    cdef int shift = shift_to(S8, p.lane)
    cdef Py_ssize_t image, band, chunk, slab
    cdef Span rows, columns, channels
    cdef WordLayout layout
    layout.lane, layout.offset = <Lane>p.lane, v.splat(S16, p.output_offset + shift)
    layout.low, layout.high = v.splat(S8, p.low + shift), v.splat(S8, p.high + shift)
    layout.taps, layout.taps_end = <const Py_ssize_t *>p.taps, <const Py_ssize_t *>p.taps + p.tap_count
    layout.staged_step, layout.weights_step = p.horizontal.stride * p.staged_pixel, p.vertical.length * GROUP_BYTES
    layout.target_row, layout.target_pixel = p.out.row, p.out.pixel
    layout.is_clamped, layout.is_bounded = p.high - p.low < 255, p.is_bounded
    layout.has_large_biases = has_large_biases(p, operands[PACKED])
    for image in range(window.start[0], window.stop[0]):
        for band in range(window.start[1], window.stop[1]):
            for chunk in range(window.start[2], window.stop[2]):
                for slab in range(window.start[3], window.stop[3]):
                    channels.first = slab * p.slab_channels
                    channels.count = p.channels - channels.first if slab == p.slabs - 1 else p.slab_channels
                    rows, columns = part_of(&p.vertical, band), part_of(&p.horizontal, chunk)
                    run_job(p, &layout, operands, image, rows, columns, channels, scratch)


def convolution(Words parameters):
    return bind(run, &parameters, sizeof(parameters))


def packing(WordPacking parameters):
    return bind(pack, &parameters, sizeof(parameters))
