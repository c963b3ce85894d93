"""Packs weights for the register tiles. acl.operators.matrix.packing describes the layouts."""

from libc.stdint cimport int32_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.matrix cimport gemm_tile as tile
from acl._kernels.matrix cimport routines
from acl._kernels.matrix.float_panels cimport pack_float_rows
from acl._kernels.matrix.gemm_tile cimport PackedMatrix
from acl._kernels.matrix.outer_axes cimport OuterAxes, locate
from acl._kernels.matrix.patch cimport PatchSource, transpose_words
from acl._kernels.matrix.winograd_weights cimport gain, transform_weights
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport F16, F32, S8, S16, S32, U8, U32, VEC_BYTES, Lane, Vec


cdef extern from "matrix/gemm_packing.h" nogil:
    void transpose_square(char *panel, const char *source, Py_ssize_t column_stride)
    void interleave_quads(char *panels, Py_ssize_t panel_stride, const char *source, Py_ssize_t row_stride, Vec flip)


cdef enum:
    WEIGHTS, BIAS, MATRIX
    ROWS_TOGETHER = 16


cdef struct PanelPacking:
    routines.Routines lent  # By the `gemm` module.
    OuterAxes outer
    PackedMatrix packed
    PatchSource filter  # A column's weights, as an image whose rows are the runs.
    int form  # FLOATS, COLUMNS, or the register tile's form for codes.
    int winograd_size  # Or 0.
    Py_ssize_t columns, column_stride
    Py_ssize_t words  # In a run of one column.
    Py_ssize_t line_bytes, taps_at  # Scratch has a line per column of a panel, then Winograd's untransformed codes.
    int bias_lane
    Py_ssize_t bias_stride
    Address pair_order  # 16 bytes.


cdef struct HalfPacking:
    PanelPacking floats  # Its packed matrix lies in scratch, and has the two panels that make one of halves.
    Py_ssize_t floats_at
    PackedMatrix packed


cdef inline Vec quads_of_rows(
    const PanelPacking *p, const char *source, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    """One step of a panel, from the up to four rows of a matrix that make it."""
    cdef Vec word = v.zero(), flip = v.splat(U32, p.filter.flip), codes
    cdef int row
    for row in range(min(rows, 4)):
        codes = v.bit_xor(v.load_as(U32, U8, source + row * p.filter.strides.channel, columns), flip)
        word = v.bit_or(word, v.shift_left(U32, codes, 8 * row))
    return word


cdef inline void pack_code_rows(
    const PanelPacking *p, char *panels, const char *weights, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    """For a matrix whose columns are adjacent. A few rows go to all panels at a time, so that reads are sequential."""
    cdef Py_ssize_t lanes = v.lanes(F32), depth = p.filter.channels
    cdef Py_ssize_t row_stride = p.filter.strides.channel, panel_stride = p.packed.panel_stride
    cdef Py_ssize_t stride = 4 * row_stride, top = 0, bottom, panel, word, columns, row
    cdef Vec flip = v.splat(U8, p.filter.flip)
    cdef const char *source
    cdef char *target
    while top < p.words:
        bottom, panel = min(top + ROWS_TOGETHER // 4, p.words), first
        while panel < stop:
            source, target = weights + panel * lanes, panels + panel * panel_stride
            columns = min(p.columns - panel * lanes, lanes)
            if 4 * bottom <= depth and panel + 4 <= min(stop, p.columns // lanes):
                for word in range(top, bottom):
                    for row in range(4):
                        v.prefetch(source + word * stride + (ROWS_TOGETHER + row) * row_stride)
                    interleave_quads(target + word * VEC_BYTES, panel_stride, source + word * stride, row_stride, flip)
                panel += 4
            else:
                for word in range(top, bottom):
                    v.store(target + word * VEC_BYTES,
                            quads_of_rows(p, source + word * stride, depth - 4 * word, columns))
                panel += 1
        top = bottom


cdef inline void pack_rows(
    Lane lane, const PanelPacking *p, char *panels, const char *weights, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F32), stride = p.packed.panel_stride
    pack_float_rows(lane, panels + first * stride, stride, weights + first * lanes * v.size_of(lane),
                    p.filter.strides.channel, p.words, min(stop * lanes, p.columns) - first * lanes)


cdef void transpose_lines(char *panel, const char *lines, Py_ssize_t line_stride, Py_ssize_t words) noexcept nogil:
    """A line for each of a panel's columns. The last square steps back."""
    cdef Py_ssize_t lanes = v.lanes(F32), word = 0, column
    if words >= lanes:
        while word < words:
            word = min(word, words - lanes)
            transpose_square(panel + word * VEC_BYTES, lines + 4 * word, line_stride)
            word += lanes
    elif words >= 4:
        transpose_words(panel, VEC_BYTES, lines, line_stride, lanes, words)
    else:
        for word in range(words):
            for column in range(lanes):
                v.copy_short(panel + word * VEC_BYTES + 4 * column, lines + column * line_stride + 4 * word, 4)


cdef void pack_run(
    const PanelPacking *p, char *target, const char *weights, Py_ssize_t columns, Py_ssize_t width, char *lines
) noexcept nogil:
    """`width` taps of any strides: they become a dense line per column, unless they are one, and are transposed."""
    cdef const PatchSource *s = &p.filter
    cdef Py_ssize_t lanes = v.lanes(F32), length = width * s.channels * s.size, column
    cdef char *line
    if (
        v.size_of(<Lane>s.lane) == s.size == s.strides.channel and not s.flip and length == 4 * p.words
        and (width == 1 or s.strides.pixel == s.channels * s.size) and columns == lanes
    ):
        transpose_lines(target, weights, p.column_stride, p.words)
        return
    for column in range(columns):
        line = lines + column * p.line_bytes
        routines.copy_pixels(&p.lent, s, line, weights + column * p.column_stride, width, s.strides.pixel)
        v.store(line + length, v.zero())
    if columns < lanes:
        memset(lines + columns * p.line_bytes, 0, (lanes - columns) * p.line_bytes)
    transpose_lines(target, lines, p.line_bytes, p.words)


cdef void pack_columns(const PanelPacking *p, char *target, const char *weights, Py_ssize_t columns) noexcept nogil:
    cdef const PatchSource *s = &p.filter
    cdef Py_ssize_t column, run
    for column in range(columns):
        for run in range(p.packed.runs):
            routines.copy_pixels(
                &p.lent, s, target + column * p.packed.panel_stride + run * p.packed.run_stride,
                weights + column * p.column_stride + run * s.strides.row, s.width, s.strides.pixel,
            )


cdef void summarise(
    const PanelPacking *p, char *matrix, const char *words, Py_ssize_t count, Py_ssize_t panel
) noexcept nogil:
    """Each column's sum, and the largest sum of two adjacent magnitudes."""
    cdef Vec sums = v.zero(), peaks = v.zero(), ones = v.splat(U8, 1), word
    cdef Py_ssize_t at
    for at in range(count):
        word = v.load(words + at * VEC_BYTES)
        sums = v.add(S32, sums, v.dot_pairs(v.dot_byte_pairs(ones, word), v.splat(S16, 1)))
        peaks = v.max(S16, peaks, v.dot_byte_pairs(v.abs(S8, word), ones))
    v.store(matrix + p.packed.sums + panel * VEC_BYTES, sums)
    v.store(matrix + p.packed.peaks + panel * VEC_BYTES, peaks)


cdef void split_into_pairs(const PanelPacking *p, char *words, Py_ssize_t count) noexcept nogil:
    cdef Vec order = v.repeat_block(<const void *>p.pair_order)
    cdef Py_ssize_t at
    for at in range(count):
        v.store(words + at * VEC_BYTES, v.gather_halves(v.shuffle_bytes(v.load(words + at * VEC_BYTES), order)))


cdef void zip_into_octets(const PanelPacking *p, char *panel) noexcept nogil:
    cdef Py_ssize_t run, pair
    cdef Vec first, second
    cdef char *steps
    for run in range(p.packed.runs):
        for pair in range(p.words // 2):
            steps = panel + run * p.packed.run_stride + 2 * pair * VEC_BYTES
            first, second = v.load(steps), v.load(steps + VEC_BYTES)
            v.store(steps, v.interleave_low(U32, first, second))
            v.store(steps + VEC_BYTES, v.interleave_high(U32, first, second))


cdef inline void transform_panel(Lane lane, const PanelPacking *p, char *target, const char *plain) noexcept nogil:
    cdef int size = p.winograd_size, side = size + 2, index
    cdef tile.Form form = tile.FLOATS if lane == F32 else tile.S8_PAIRS
    cdef Py_ssize_t stride = p.packed.run_stride, step
    cdef Vec scale = v.splat_f32(1.0 / (gain(size) * gain(size)))
    cdef Vec[9] taps
    cdef Vec[18] halfway
    for step in range(p.words if lane == F32 else (p.filter.channels + 1) // 2):
        for index in range(9):
            taps[index] = tile.load_weights(form, plain + index * p.words * VEC_BYTES + step * tile.step_bytes(form))
            if lane == F32:
                taps[index] = v.mul(F32, taps[index], scale)
        for index in range(3):
            transform_weights(lane, size, <char *>&halfway[index], 3 * VEC_BYTES, &taps[index], 3)
        for index in range(side):
            transform_weights(
                lane, size, target + index * side * stride + step * VEC_BYTES, stride, &halfway[3 * index], 1
            )


cdef void pack_for_winograd(
    const PanelPacking *p, char *matrix, const char *weights, Py_ssize_t panel, Py_ssize_t columns, char *scratch
) noexcept nogil:
    cdef char *plain = scratch + p.taps_at
    cdef char *target = matrix + p.packed.panels + panel * p.packed.panel_stride
    cdef const char *source
    cdef int tap
    if p.form == tile.FLOATS:
        plain = matrix + p.packed.taps + panel * p.packed.taps_stride
    for tap in range(9):
        source = weights + tap // 3 * p.filter.strides.row + tap % 3 * p.filter.strides.pixel
        pack_run(p, plain + tap * p.words * VEC_BYTES, source, columns, 1, scratch)
    if p.form == tile.FLOATS:
        transform_panel(F32, p, target, plain)
    else:
        summarise(p, matrix, plain, 9 * p.words, panel)
        split_into_pairs(p, plain, 9 * p.words)
        transform_panel(S16, p, target, plain)


cdef void pack_bias(const PanelPacking *p, char *target, const char *bias, Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t column
    cdef int size = v.size_of(<Lane>p.bias_lane)
    v.store(target, v.zero())
    if bias != NULL:
        for column in range(columns):
            v.copy_short(target + column * size, bias + column * p.bias_stride, size)
        if p.bias_lane == F16:
            v.store(target, v.widen_low(F16, v.load(target)))


cdef void pack_matrix(
    const PanelPacking *p, char *matrix, const char *weights, Py_ssize_t first, Py_ssize_t stop, char *scratch
) noexcept nogil:
    cdef Lane lane = <Lane>p.filter.lane
    cdef Py_ssize_t lanes = v.lanes(F32), panel, columns, run
    cdef char *panels = matrix + p.packed.panels
    cdef char *target
    cdef const char *source
    cdef bint by_rows = (
        p.column_stride == v.size_of(lane) and p.filter.height == p.filter.width == 1 and p.form != tile.COLUMNS
    )
    if by_rows and lane == F32:
        pack_rows(F32, p, panels, weights, first, stop)
    elif by_rows and lane == F16:
        pack_rows(F16, p, panels, weights, first, stop)
    elif by_rows:
        pack_code_rows(p, panels, weights, first, stop)
    for panel in range(first, stop):
        columns, source = min(p.columns - panel * lanes, lanes), weights + panel * lanes * p.column_stride
        target = panels + panel * p.packed.panel_stride
        if p.form == tile.COLUMNS:
            pack_columns(p, panels + panel * lanes * p.packed.panel_stride, source, columns)
        elif p.winograd_size:
            pack_for_winograd(p, matrix, source, panel, columns, scratch)
        else:
            for run in range(0 if by_rows else p.packed.runs):
                pack_run(
                    p, target + run * p.packed.run_stride, source + run * p.filter.strides.row, columns, p.filter.width,
                    scratch,
                )
            if not v.is_float(lane):
                summarise(p, matrix, target, p.packed.runs * p.words, panel)
            if p.form == tile.OCTETS:
                zip_into_octets(p, target)


cdef void pack(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The window is (matrices, panels)."""
    cdef const PanelPacking *p = <const PanelPacking *>parameters
    cdef Py_ssize_t[3] offsets
    cdef Py_ssize_t lanes = v.lanes(F32), job, panel
    cdef char *matrix
    cdef char *bias = NULL
    for job in range(window.start[0], window.stop[0]):
        locate(&p.outer, job, offsets)
        matrix = operands[MATRIX] + offsets[MATRIX]
        if window.start[1] == 0:
            (<int32_t *>matrix)[0] = p.form
        pack_matrix(p, matrix, operands[WEIGHTS] + offsets[WEIGHTS], window.start[1], window.stop[1], scratch)
        for panel in range(window.start[1], window.stop[1]):
            if operands[BIAS] != NULL:
                bias = operands[BIAS] + offsets[BIAS] + panel * lanes * p.bias_stride
            pack_bias(p, matrix + p.packed.biases + panel * VEC_BYTES, bias, min(p.columns - panel * lanes, lanes))


cdef void narrow_panels(const HalfPacking *p, char *target, const char *floats, bint has_second) noexcept nogil:
    cdef Py_ssize_t second = p.floats.packed.panel_stride, end = p.floats.words * VEC_BYTES, at, _
    for _ in range(p.packed.runs):
        at = 0
        while at < end:
            v.store(
                target + at,
                v.narrow(F16, v.load(floats + at), v.load(floats + second + at) if has_second else v.zero()),
            )
            at += VEC_BYTES
        target += p.packed.run_stride
        floats += p.floats.packed.run_stride


cdef void pack_halves(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The window is (matrices, panels). Each is packed as floats first, so Winograd's weights are rounded only once."""
    cdef const HalfPacking *p = <const HalfPacking *>parameters
    cdef PanelPacking pair = p.floats
    cdef Py_ssize_t[3] offsets
    cdef Py_ssize_t lanes = v.lanes(F32), job, panel, first, half, column
    cdef bint has_second
    cdef char *floats = scratch + p.floats_at
    cdef char *matrix
    cdef char *bias = NULL
    for job in range(window.start[0], window.stop[0]):
        locate(&pair.outer, job, offsets)
        matrix = operands[MATRIX] + offsets[MATRIX]
        if window.start[1] == 0:
            (<int32_t *>matrix)[0] = tile.HALVES
        for panel in range(window.start[1], window.stop[1]):
            first = panel * 2 * lanes
            pair.columns = min(p.floats.columns - first, 2 * lanes)
            has_second = pair.columns > lanes
            pack_matrix(
                &pair, floats, operands[WEIGHTS] + offsets[WEIGHTS] + first * pair.column_stride, 0, 1 + has_second,
                scratch,
            )
            narrow_panels(
                p, matrix + p.packed.panels + panel * p.packed.panel_stride, floats + pair.packed.panels, has_second
            )
            for half in range(2):
                column = first + half * lanes
                if operands[BIAS] != NULL:
                    bias = operands[BIAS] + offsets[BIAS] + column * pair.bias_stride
                pack_bias(&pair, matrix + p.packed.biases + 4 * column, bias, min(p.floats.columns - column, lanes))


cdef bint fits_quads(const PanelPacking *p, const char *matrix) noexcept nogil:
    """255 times two weights stays within S16."""
    cdef Vec peaks = v.zero()
    cdef Py_ssize_t at = 0
    while at < p.columns:
        peaks = v.max(S16, peaks, v.load(matrix + p.packed.peaks + 4 * at))
        at += v.lanes(S32)
    return not v.any(v.less(S16, v.splat(S16, 128), peaks))


cdef void split(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """A second pass for tiers without a dot product: each quad becomes two pairs, unless all weights are small."""
    cdef const PanelPacking *p = <const PanelPacking *>parameters
    cdef Py_ssize_t[3] offsets
    cdef Py_ssize_t job, panel
    cdef char *matrix
    for job in range(window.start[0], window.stop[0]):
        locate(&p.outer, job, offsets)
        matrix = operands[MATRIX] + offsets[MATRIX]
        if p.form == tile.QUADS and fits_quads(p, matrix):
            continue
        if window.start[1] == 0:
            (<int32_t *>matrix)[0] = tile.S8_PAIRS
        for panel in range(window.start[1], window.stop[1]):
            split_into_pairs(p, matrix + p.packed.panels + panel * p.packed.panel_stride, p.packed.runs * p.words)


def pack_panels(PanelPacking parameters):
    return bind(pack, &parameters, sizeof(parameters))


def pack_half_panels(HalfPacking parameters):
    return bind(pack_halves, &parameters, sizeof(parameters))


def split_quads(PanelPacking parameters):
    return bind(split, &parameters, sizeof(parameters))
