"""Depthwise convolution. A job is a band of rows, by a chunk of pixels, by a group of channels, and has three steps:
stage the inputs as floats, sweep the tile over them, and finish the sums. Plain float32 needs only the second, and
so does float16 in half precision.

The codes that neither integer kernel takes are multiplied in float32 too. So few taps are summed together
that all their sums are whole numbers below 2^24, which every tier computes exactly, fused or not.

Vectors run along the channels. Where there are too few, as in NCHW, rows are flat: vectors run along the whole row, and
the weights are repeated to match.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

cimport acl._kernels.convolution.depthwise_runs as runs
from acl._kernels cimport simd as v
from acl._kernels.convolution.depthwise_geometry cimport (
    DIGITS,
    IMAGE,
    PLANE,
    Depthwise,
    DepthwiseJob,
    FilterPiece,
    Reach,
    PlaneStrides,
    count_on,
    first_input,
    job_at,
    offset_of,
    reach_of,
    start_counting,
)
from acl._kernels.convolution.depthwise_runs cimport RunLoop, Runs
from acl._kernels.convolution.depthwise_sweep cimport (
    EDGE_TILE, INNER_TILE, PLAIN_TILE, TAKES_SEAMS, TILE_ROWS, Sweep, sweep, tile_kind
)
from acl._kernels.matrix.half_stage cimport finish_halves
from acl._kernels.matrix.output_stage cimport OutputStage, SumRows, finish
from acl._kernels.matrix.wide_sums cimport complete_sums, may_overflow
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport F16, F32, S8, S32, U8, VEC_BYTES, Lane
from acl._kernels.simd.halves cimport HAS_HALF_ARITHMETIC, narrow_floats, widen_rows

LANES, BAND_ROWS, HAS_HALVES = VEC_BYTES // 4, TILE_ROWS, bool(HAS_HALF_ARITHMETIC)

cdef enum:  # The operands.
    X, PACKED, NO_BIAS, RESIDUAL, OUT

cdef enum:  # The rows of the packed weights.
    INITIAL  # What the first piece's sums start from,
    ZEROS  # and a deep filter's other pieces'.
    FINAL_BIAS  # What is added to finished sums of codes.
    FIRST_TAP


cdef void sweep_3(const Sweep *s) noexcept nogil:
    """The commonest tiles have the registers to themselves."""
    sweep(F32, PLAIN_TILE, 3, 1, s)


cdef void sweep_3_by_2(const Sweep *s) noexcept nogil:
    sweep(F32, PLAIN_TILE, 3, 2, s)


cdef void sweep_plain(Py_ssize_t height, Py_ssize_t advance, const Sweep *s) noexcept nogil:
    if height == 3:
        (sweep_3 if advance == 1 else sweep_3_by_2)(s)
    else:
        sweep(F32, PLAIN_TILE, height, advance, s)


cdef void sweep_inner(Py_ssize_t height, Py_ssize_t advance, const Sweep *s) noexcept nogil:
    sweep(F32, INNER_TILE, height, advance, s)


cdef void sweep_edge(Py_ssize_t height, Py_ssize_t advance, const Sweep *s) noexcept nogil:
    sweep(F32, EDGE_TILE, height, advance, s)


cdef void sweep_halves(Py_ssize_t height, Py_ssize_t advance, const Sweep *s) noexcept nogil:
    """The planner gives halves only what plain tiles can do."""
    sweep(F16, PLAIN_TILE, height, advance, s)


cdef inline void sweep_any(const Depthwise *p, Py_ssize_t height, Py_ssize_t advance, const Sweep *s) noexcept nogil:
    kind = tile_kind(height, advance, s)
    if HAS_HALF_ARITHMETIC and p.has_halves:
        sweep_halves(height, advance, s)
    elif kind == EDGE_TILE or v.IS_SCALAR:
        sweep_edge(height, advance, s)
    elif kind == INNER_TILE:
        sweep_inner(height, advance, s)
    else:
        sweep_plain(height, advance, s)


cdef void widen(int lane, float *target, const char *source, const Runs *shape, float offset) noexcept nogil:
    if lane == U8:
        runs.widen_runs(U8, target, source, shape[0], offset)
    elif lane == S8:
        runs.widen_runs(S8, target, source, shape[0], offset)
    elif lane == F16:
        runs.widen_runs(F16, target, source, shape[0], offset)
    else:
        runs.widen_runs(F32, target, source, shape[0], offset)


cdef inline Py_ssize_t float_bytes(const Depthwise *p) noexcept nogil:
    return 2 if HAS_HALF_ARITHMETIC and p.has_halves else 4


cdef inline Runs one_run(Py_ssize_t length) noexcept nogil:
    return Runs(RunLoop(1, 0, 0), RunLoop(1, 0, 0), length)


cdef void widen_multiplied(
    const Depthwise *p, float *target, const char *pixels, Runs shape, Py_ssize_t channel, float *line
) noexcept nogil:
    """Runs of the result's channels from `channel` on, several of which read each input."""
    cdef Py_ssize_t first = channel // p.multiplier, times = p.multiplier - channel % p.multiplier, row, pixel
    cdef Py_ssize_t length = (channel + shape.length - 1) // p.multiplier + 1 - first
    cdef Py_ssize_t pitch = length + v.lanes(F32)
    cdef Runs inputs = Runs(RunLoop(1, 0, 0), RunLoop(shape.pixels.count, shape.pixels.source_step, 4 * pitch), length)
    cdef char *outputs
    pixels += first * v.size_of(<Lane>p.lane)
    for row in range(shape.rows.count):
        widen(p.lane, line, pixels + row * shape.rows.source_step, &inputs, p.input_offset)
        for pixel in range(shape.pixels.count):
            outputs = <char *>target + row * shape.rows.target_step + pixel * shape.pixels.target_step
            runs.repeat_each(<float *>outputs, line + pixel * pitch, shape.length, p.multiplier, times)


cdef void stage_pixels(
    const Depthwise *p, const DepthwiseJob *job, Reach rows, Reach columns, char *scratch
) noexcept nogil:
    """Padding is left out."""
    cdef Runs shape = Runs(
        RunLoop(rows.last - rows.first, rows.step * p.x.row, p.staged_row),
        RunLoop(columns.last - columns.first, columns.step * p.x.pixel, p.staged_pixel),
        job.channels.count,
    )
    cdef const char *source = first_input(p, job, rows, columns)
    cdef Py_ssize_t skipped = rows.first * p.staged_row + columns.first * p.staged_pixel
    cdef float *target = <float *>(scratch + p.scratch.staged + skipped)
    if p.multiplier == 1:
        widen(p.lane, target, source + job.channels.first * v.size_of(<Lane>p.lane), &shape, p.input_offset)
    else:
        widen_multiplied(p, target, source, shape, job.channels.first, <float *>(scratch + p.scratch.line))


cdef void stage_flat(
    const Depthwise *p, const DepthwiseJob *job, Reach rows, Reach columns, char *scratch
) noexcept nogil:
    """Padding is zeros. Each phase of the stride gets a run of its own, so that every tap reads a dense one."""
    cdef Py_ssize_t stride = p.horizontal.stride, channels = p.channels, count = rows.last - rows.first, row, phase
    cdef Py_ssize_t left = columns.first * channels, right = columns.last * channels, pixels
    cdef char *staged = scratch + p.scratch.staged + rows.first * p.staged_row
    cdef char *whole = staged + p.stride_phases * p.staged_pixel
    cdef const char *source = first_input(p, job, rows, columns)
    cdef Runs shape = Runs(RunLoop(1, 0, 0), RunLoop(count, rows.step * p.x.row, p.staged_row), right - left)
    for row in range(count):
        runs.clear(<float *>(whole + row * p.staged_row), left)
    if right > left and (p.multiplier == 1 or p.is_planar):
        widen(p.lane, <float *>whole + left, source, &shape, p.input_offset)
    elif right > left:
        widen_multiplied(p, <float *>whole + left, source, shape, 0, <float *>(scratch + p.scratch.line))
    for row in range(count):
        runs.clear(<float *>(whole + row * p.staged_row) + right, columns.count * channels - right + v.lanes(F32))
    for phase in range(p.stride_phases):
        pixels = (columns.count - 1 - phase) // stride + 1
        for row in range(count):
            runs.take_every(
                <float *>(staged + row * p.staged_row + phase * p.staged_pixel),
                <float *>(whole + row * p.staged_row) + phase * channels,
                pixels, channels, stride
            )


cdef void sweep_folded(const Depthwise *p, Sweep s) noexcept nogil:
    """One flat row would wait on its own sums, so its stretches stand for the tile's rows. They may overlap."""
    cdef Py_ssize_t pixel = 4 * p.channels, rows = min(s.size // VEC_BYTES, <Py_ssize_t>TILE_ROWS)
    cdef Py_ssize_t step = <unsigned int>s.size // <unsigned int>(rows * pixel) * pixel
    s.rows, s.layout.last_row, s.size = rows, rows, s.size - (rows - 1) * step
    s.layout.source_row = s.layout.target_row = step
    if s.layout.partial_row:
        s.layout.partial_row = step
    sweep_any(p, 1, 1, &s)


cdef inline void align(const Depthwise *p, Sweep *s) noexcept nogil:
    """NumPy's arrays seldom start on a vector. Without seams, aligning takes a vector more, which short runs feel."""
    s.lead, s.has_seams = VEC_BYTES, False
    if p.reads_in_place and s.source_pixel % VEC_BYTES == 0 and <size_t>s.source % VEC_BYTES:
        s.has_seams = TAKES_SEAMS and s.source_pixel == s.target_pixel == s.size == 4 * p.channels
        if s.has_seams or s.size >= 6 * VEC_BYTES:
            s.lead -= <size_t>s.source % VEC_BYTES


cdef void convolve_piece(
    const Depthwise *p, const DepthwiseJob *job, const FilterPiece *piece, Sweep *s, char *scratch
) noexcept nogil:
    """`s` already has its target and its weights."""
    cdef Py_ssize_t advance = p.vertical.advance if piece.height > 1 else 1
    cdef Py_ssize_t step = p.vertical.dilation if piece.height > 1 else p.vertical.stride * p.vertical.phases
    cdef Reach rows = reach_of(&p.vertical, job.rows, piece.top, step, (job.rows.count - 1) * advance + piece.height)
    cdef Py_ssize_t count = (job.columns.count - 1) * p.horizontal.advance + 1
    count += (piece.width - 1) * (p.horizontal.dilation if p.period else 1)
    cdef Reach columns = reach_of(
        &p.horizontal, job.columns, piece.left, 1 if p.period else p.horizontal.dilation, count
    )
    s.layout.first_row, s.layout.last_row = rows.first, rows.last
    s.column_count = piece.width if rows.first < rows.last else 0
    s.first_column, s.last_column, s.stride = columns.first, columns.last, p.horizontal.advance
    if p.reads_in_place:
        s.source = job.x + rows.start * p.x.row + columns.start * p.x.pixel + float_bytes(p) * job.channels.first
        s.layout.source_row, s.source_pixel = step * p.x.row, s.stride * columns.step * p.x.pixel
    else:
        s.source, s.layout.source_row = scratch + p.scratch.staged, p.staged_row
        if p.period:
            stage_flat(p, job, rows, columns, scratch)
            s.first_column, s.last_column, s.stride, s.source_pixel = 0, piece.width, 0, 4 * p.period
        else:
            stage_pixels(p, job, rows, columns, scratch)
            s.source_pixel = s.stride * p.staged_pixel
    s.source_ahead = (p.pixels_ahead + piece.width - 1) * s.source_pixel
    s.target_ahead = p.pixels_ahead * s.target_pixel
    align(p, s)
    if p.period == v.lanes(F32) and s.rows == piece.height == 1 and s.column_count:
        sweep_folded(p, s[0])
    else:
        sweep_any(p, piece.height, advance, s)


cdef char *convolve(
    const Depthwise *p, const DepthwiseJob *job, const char *weights, char *out, char *scratch
) noexcept nogil:
    """Returns the sums. Those of a deep filter of codes are int32, and all others are floats."""
    cdef const FilterPiece *pieces = <const FilterPiece *>p.pieces
    cdef Py_ssize_t sums_row = p.sums_step * (1 if p.period else job.columns.count)
    cdef Py_ssize_t size = job.rows.count * sums_row, piece
    cdef char *spare = scratch + p.scratch.spare
    cdef Sweep s
    s.layout.clamps, s.layout.low, s.layout.high = False, &p.stage.low, &p.stage.high
    s.rows, s.pixels, s.size = job.rows.count, job.columns.count, float_bytes(p) * job.channels.count
    s.columns = <Py_ssize_t *>p.columns
    s.target, s.layout.target_row, s.target_pixel = scratch + p.scratch.sums, sums_row, p.sums_step
    s.layout.weights_row = 4 * p.period + VEC_BYTES if p.period else p.packed_row
    s.weights_mask = -1
    if p.period == v.lanes(F32):
        s.pixels, s.size, s.weights_mask = 1, 4 * job.columns.count * p.channels, 0
        s.size = s.size if p.writes_in_place else s.size + VEC_BYTES - 1 & -VEC_BYTES
    elif p.period:
        s.pixels = <unsigned int>(job.columns.count * p.channels + p.period - 1) // <unsigned int>p.period
        s.size = s.target_pixel = 4 * p.period
    if p.is_deep:
        memset(spare, 0, size)
    for piece in range(p.piece_count):
        if piece and not p.is_deep:
            # Overlapping vectors would add a piece twice in one buffer, so two take turns.
            s.initial, s.layout.partial_row, s.partial_pixel = s.target, sums_row, s.target_pixel
            s.target, spare = spare, s.target
        else:
            s.initial = weights + (ZEROS if piece else INITIAL) * s.layout.weights_row
            s.layout.partial_row = s.partial_pixel = 0
        if p.writes_in_place and piece == p.piece_count - 1:
            s.target, s.layout.target_row = out, p.vertical.phases * p.out.row
            s.target_pixel = p.horizontal.phases * p.out.pixel
            s.layout.clamps = p.stage.low > -INFINITY or p.stage.high < INFINITY
        s.weights = weights + (FIRST_TAP + pieces[piece].weights_row) * s.layout.weights_row
        convolve_piece(p, job, &pieces[piece], &s, scratch)
        if p.is_deep:
            runs.add_sums(p.lane <= S8, spare, s.target, size)
    return spare if p.is_deep else s.target


cdef void list_targets(
    const Depthwise *p, const DepthwiseJob *job, const PlaneStrides *steps, char *first, char **table
) noexcept nogil:
    """For flat rows each row, and otherwise each pixel."""
    cdef Py_ssize_t pixels = 1 if p.period else job.columns.count, row, pixel
    cdef Py_ssize_t row_step = p.vertical.phases * steps.row, pixel_step = p.horizontal.phases * steps.pixel
    for row in range(job.rows.count):
        for pixel in range(pixels):
            table[row * pixels + pixel] = first + row * row_step + pixel * pixel_step


cdef bint has_large_biases(const Depthwise *p, const char *packed) noexcept nogil:
    if p.lane > S8 or p.stage.lane == F32:
        return False
    cdef const int32_t *biases = <const int32_t *>(packed + FINAL_BIAS * p.packed_row)
    return may_overflow(biases, p.jobs[PLANE] * p.channels, p.packed_rows)


cdef void finish_sums(
    const Depthwise *p, OutputStage stage, const SumRows *rows, const char *biases, bint are_large
) noexcept nogil:
    if HAS_HALF_ARITHMETIC and stage.has_half_sums:
        finish_halves(&stage, rows)
        return
    if HAS_HALF_ARITHMETIC and p.has_halves:
        widen_rows(rows.sums, rows.sums_stride, rows.count, rows.columns)
    if p.lane <= S8:
        runs.add_biases(&stage, rows, <const float *>biases if not are_large else NULL, not p.is_deep)
    if are_large:
        complete_sums(True, &stage, rows, <const int32_t *>biases, NULL)
    finish(&stage, rows)


cdef void apply_curve_in_place(const Depthwise *p, const DepthwiseJob *job, char *out, char **targets) noexcept nogil:
    cdef SumRows rows = SumRows(
        NULL, p.horizontal.phases * p.out.pixel, job.columns.count, job.channels.count, 0, NULL, NULL, 0
    )
    cdef Py_ssize_t row
    list_targets(p, job, &p.out, out, targets)
    for row in range(job.rows.count):
        rows.targets = targets + row * job.columns.count
        rows.sums = rows.targets[0]
        finish_sums(p, p.stage, &rows, NULL, False)


cdef inline Address repeated_table(
    const Depthwise *p, int index, Address table, Py_ssize_t channel, char *scratch
) noexcept nogil:
    cdef char *target = scratch + p.scratch.tables + index * p.sums_step
    if table:
        runs.repeat_pixel(target, <char *>table + 4 * channel, p.channels, p.horizontal.length * p.channels)
    return <Address>target


cdef void repeat_channels(
    const Depthwise *p, const char *packed, Py_ssize_t channel, OutputStage *stage, char *scratch
) noexcept nogil:
    """For flat rows: the weights, and whatever codes need for each channel, repeated along a row."""
    cdef Py_ssize_t row, pitch = 4 * p.period + VEC_BYTES
    cdef char *weights = scratch + p.scratch.weights
    for row in range(p.packed_rows):
        runs.repeat_pixel(weights + row * pitch, packed + row * p.packed_row + 4 * channel, p.channels, p.period)
    if p.lane <= S8:
        repeated_table(p, 0, <Address>packed + FINAL_BIAS * p.packed_row, channel, scratch)
        stage.multipliers = repeated_table(p, 1, p.stage.multipliers, channel, scratch)
        stage.fractions = repeated_table(p, 2, p.stage.fractions, channel, scratch)
        stage.shifts = repeated_table(p, 3, p.stage.shifts, channel, scratch)


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Depthwise *p = <const Depthwise *>parameters
    cdef Py_ssize_t[DIGITS] digits
    cdef Py_ssize_t repeated = -1, _
    cdef OutputStage stage = p.stage
    cdef const char *weights = scratch + p.scratch.weights
    cdef const char *biases = scratch + p.scratch.tables
    cdef bint biases_are_large = has_large_biases(p, operands[PACKED])
    cdef char *out
    cdef DepthwiseJob job
    cdef SumRows rows = SumRows(NULL, p.sums_step, 0, 0, 0, <char **>(scratch + p.scratch.pointers), NULL, 0)
    memset(scratch, 0, p.scratch.pointers)  # Idle lanes must hold no subnormals, which are slow.
    start_counting(p, digits, window.start[0])
    for _ in range(window.start[0], window.stop[0]):
        job = job_at(p, operands[X], digits)
        if job.rows.count and job.columns.count:
            if not p.period:
                weights = operands[PACKED] + float_bytes(p) * job.channels.first
                biases = weights + FINAL_BIAS * p.packed_row
            elif repeated != job.channels.first:
                repeated = job.channels.first
                repeat_channels(p, operands[PACKED], repeated, &stage, scratch)
            out = operands[OUT] + offset_of(&p.out, &job, digits[IMAGE])
            rows.sums = convolve(p, &job, weights, out, scratch)
            if p.curves_in_place:
                apply_curve_in_place(p, &job, out, rows.targets)
            elif not p.writes_in_place:
                rows.count, rows.columns = job.rows.count, job.columns.count * p.channels
                if not p.period:
                    rows.count = job.rows.count * job.columns.count
                    rows.columns, rows.channel = job.channels.count, job.channels.first
                rows.residuals = rows.targets + rows.count
                list_targets(p, &job, &p.out, out, rows.targets)
                if stage.has_residual:
                    out = operands[RESIDUAL] + offset_of(&p.residual, &job, digits[IMAGE])
                    list_targets(p, &job, &p.residual, out, rows.residuals)
                finish_sums(p, stage, &rows, biases, biases_are_large)
        count_on(p, digits)


def convolution(Depthwise parameters):
    return bind(run, &parameters, sizeof(parameters))


cdef struct TapPacking:
    int lane, bias_lane
    bint has_halves
    Py_ssize_t channels, channel_step, packed_row
    Address taps  # The offset of each in a filter, in the order of the packed rows.
    Address offsets  # Of each channel's codes, as floats.


cdef inline void collect(int size, char *target, const char *source, Py_ssize_t step, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(count):
        memcpy(target + at * size, source + at * step, size)


cdef inline void repeat_first_vector(const TapPacking *p, char *row) noexcept nogil:
    """Into the spare vector that ends each packed row, for the sweep's seams."""
    if TAKES_SEAMS and p.channels % v.lanes(F32) == 0:
        v.store(row + 4 * p.channels, v.load(row))


cdef void pack_bias(const TapPacking *p, const char *bias, char *packed) noexcept nogil:
    """The sums start from an int32 bias's low byte, which leaves a rest that is exact in float32."""
    cdef float *initial = <float *>(packed + INITIAL * p.packed_row)
    cdef int32_t *final = <int32_t *>(packed + FINAL_BIAS * p.packed_row)
    cdef Runs shape = one_run(p.channels)
    cdef Py_ssize_t channel
    if p.bias_lane != S32:
        widen(p.bias_lane, <float *>final if p.lane <= S8 else initial, bias, &shape, 0)
        return
    for channel in range(p.channels):
        initial[channel], final[channel] = (<int32_t *>bias)[channel] & 255, (<int32_t *>bias)[channel] & ~255


cdef void pack(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The operands are the weights, the bias and the packed rows. The window is the taps."""
    cdef const TapPacking *p = <const TapPacking *>parameters
    cdef const float *offsets = <const float *>p.offsets
    cdef Runs shape = one_run(p.channels)
    cdef Py_ssize_t tap, at
    cdef const char *source
    cdef float *row
    if window.start[0] == 0:
        memset(operands[2], 0, FIRST_TAP * p.packed_row)
        if operands[1] != NULL:
            pack_bias(p, operands[1], operands[2])
            repeat_first_vector(p, operands[2] + INITIAL * p.packed_row)
        if HAS_HALF_ARITHMETIC and p.has_halves:
            narrow_floats(operands[2] + INITIAL * p.packed_row, operands[2] + INITIAL * p.packed_row, p.channels)
    for tap in range(window.start[0], window.stop[0]):
        source = operands[0] + (<Py_ssize_t *>p.taps)[tap]
        row = <float *>(operands[2] + (FIRST_TAP + tap) * p.packed_row)
        if p.lane <= S8:
            collect(1, scratch, source, p.channel_step, p.channels)
        elif p.lane == F16:
            collect(2, scratch, source, p.channel_step, p.channels)
        else:
            collect(4, scratch, source, p.channel_step, p.channels)
        widen(p.lane, row, scratch, &shape, 0)
        memset(row + p.channels, 0, p.packed_row - 4 * p.channels)
        at = 0
        while at < p.channels:
            v.store(row + at, v.sub(F32, v.load(row + at), v.load(offsets + at)))
            at += v.lanes(F32)
        repeat_first_vector(p, <char *>row)
        if HAS_HALF_ARITHMETIC and p.has_halves:
            narrow_floats(<char *>row, <char *>row, p.channels)


def packing(TapPacking parameters):
    return bind(pack, &parameters, sizeof(parameters))
