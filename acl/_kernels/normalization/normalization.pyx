"""Softmax and the normalisations, on the lines of an (outer, length, inner) tensor.

Each finds a line's centre, then its spread, and then writes it. The window is (outer, strips of columns).
If a line's squares overflow or underflow, it is measured again after an exact scaling; its neighbours are scaled by 1.
"""

from libc.float cimport FLT_MAX
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.simd cimport maths as m
from acl._kernels.normalization.normalizing cimport (
    DEVIATIONS, EXACT_EXPONENTIALS, EXPONENTIALS, LESSER_EXPONENTIALS, MAGNITUDE, MOMENTS, NOTHING, PEAK, RAISE, SCALE,
    SHIFT, SQUARES, TIES, WEIGH, LineGroup, Statistics, Phase, exact_log, identity, joined, sweep_across
)
from acl._kernels.normalization.normalizing_lines cimport MOST_LINES, sweep_lines
from acl._kernels.normalization.rescaling cimport scale_for
from acl._kernels.reduction.stream cimport (
    ACROSS, ALONG, INTO_TILE, OUT_OF_TILE, Route, Stream, place, read, read_into, transpose, whole_vectors, write
)
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F32, F64, Vec


cdef enum NormMethod:
    SOFTMAX, LOG_SOFTMAX, STANDARD, ROOT_MEAN_SQUARE, UNIT_LENGTH

cdef enum:  # The operands. An absent one is NULL.
    SOURCE, GAMMA, BETA, TARGET


cdef struct Normalization:
    Stream source
    Stream gamma
    Stream beta
    Stream target
    NormMethod method
    Route route
    bint is_exact
    bint is_weighted
    float slope
    float binary_slope
    float unit
    float epsilon
    float gain  # Multiplies the result, unless it is weighted.
    float bias
    Py_ssize_t length
    Py_ssize_t inner
    Py_ssize_t slabs  # How many outer indices are taken at once.
    Py_ssize_t strip
    Py_ssize_t abreast  # How many narrow rows count as one, a power of two.
    Py_ssize_t chunk  # How many such rows fit a tile.
    Py_ssize_t tile_bytes


cdef struct Normalizing:
    const Normalization *p
    char **operands
    LineGroup group
    char *tile
    char *transposed
    char *spare
    double *grand_totals


cdef inline void sweep_with(Phase phase, const LineGroup *group, bint is_along) noexcept nogil:
    if phase == MOMENTS or (is_along and phase != DEVIATIONS and phase != SQUARES):
        sweep_lines(phase, group, NOTHING, group)
    else:
        sweep_across(phase, group)


cdef void sweep(Phase phase, const LineGroup *group, bint is_along) noexcept nogil:
    if phase == PEAK:
        sweep_with(PEAK, group, is_along)
    elif phase == MAGNITUDE:
        sweep_with(MAGNITUDE, group, is_along)
    elif phase == DEVIATIONS:
        sweep_with(DEVIATIONS, group, is_along)
    elif phase == SQUARES:
        sweep_with(SQUARES, group, is_along)
    elif phase == MOMENTS:
        sweep_with(MOMENTS, group, is_along)
    elif phase == TIES:
        sweep_with(TIES, group, is_along)
    elif phase == LESSER_EXPONENTIALS:
        sweep_with(LESSER_EXPONENTIALS, group, is_along)
    elif phase == EXPONENTIALS:
        sweep_with(EXPONENTIALS, group, is_along)
    elif phase == EXACT_EXPONENTIALS:
        sweep_with(EXACT_EXPONENTIALS, group, is_along)
    elif phase == SCALE:
        sweep_with(SCALE, group, is_along)
    elif phase == SHIFT:
        sweep_with(SHIFT, group, is_along)
    else:
        sweep_with(WEIGH, group, is_along)


cdef inline Phase centring(const Normalization *p) noexcept nogil:
    return DEVIATIONS if p.method == STANDARD else PEAK


cdef inline Phase spreading(const Normalization *p) noexcept nogil:
    if p.method >= STANDARD:
        return SQUARES
    if p.is_exact:
        return EXACT_EXPONENTIALS
    return EXPONENTIALS if p.method == SOFTMAX else LESSER_EXPONENTIALS


cdef inline Phase writing(const Normalization *p) noexcept nogil:
    if p.is_weighted:
        return WEIGH
    return SHIFT if p.method == LOG_SOFTMAX or p.method == STANDARD else SCALE


cdef void fill(float *target, Py_ssize_t count, float value) noexcept nogil:
    cdef Py_ssize_t at = 0
    while at < count:
        v.store(target + at, v.splat_f32(value))
        at += v.lanes(F32)


cdef inline Vec log_of_one_plus(Vec x) noexcept nogil:
    """It keeps the digits of a small x, so that a likely class's logarithm doesn't collapse to zero."""
    cdef Vec one = v.splat_f32(1), rounded = v.add(F32, one, x)
    return v.add(F32, exact_log(rounded), v.div(F32, v.sub(F32, x, v.sub(F32, rounded, one)), rounded))


cdef inline Vec rescaled_epsilon(Vec epsilon, Vec scale) noexcept nogil:
    """A positive one stays positive, so that a flat line still gives zeros."""
    return v.max(F32, v.mul(F32, v.mul(F32, epsilon, scale), scale), v.min(F32, epsilon, v.splat_f32(2.0 ** -120)))


cdef bint conclude_squares(const Normalization *p, Statistics lines, Py_ssize_t count) noexcept nogil:
    """From sums of squares to factors and shifts. Returns whether any line must be rescaled."""
    cdef Vec length = m.number(F32, p.length), gain = v.splat_f32(p.gain)
    cdef Vec bias = v.splat_f32(p.bias if p.method == STANDARD else -0.0)  # With that, SHIFT gives SCALE's very bits.
    cdef Vec given_epsilon = v.splat_f32(p.epsilon), epsilon = given_epsilon, any_lost = v.zero(), spread, is_lost
    cdef bint is_length = p.method == UNIT_LENGTH
    cdef Py_ssize_t at = 0
    while at < count:
        if lines.are_rescaled:
            epsilon = rescaled_epsilon(given_epsilon, v.load(lines.scales + at))
        spread = v.load(lines.totals + at)
        spread = v.max(F32, epsilon, spread) if is_length else v.add(F32, v.div(F32, spread, length), epsilon)
        v.store(lines.factors + at, v.div(F32, gain, v.sqrt(F32, spread)))
        v.store(lines.shifts + at, bias)
        if not lines.are_rescaled:
            is_lost = v.bit_not(v.equal(F32, spread, v.clamp(F32, spread, v.splat_f32(2.0 ** -100),
                                                             v.splat_f32(FLT_MAX))))
            if at + v.lanes(F32) > count:
                is_lost = v.bit_and(is_lost, v.first_lanes(F32, count - at))
            v.store(lines.scales + at, is_lost)
            any_lost = v.bit_or(any_lost, is_lost)
        at += v.lanes(F32)
    return v.any(any_lost)


cdef void conclude(const Normalization *p, Phase phase, const Statistics *lines, Py_ssize_t count) noexcept nogil:
    """From the totals of any other phase to what the next one needs."""
    cdef Vec length = m.number(F32, p.length), gain = v.splat_f32(p.gain), total
    cdef Py_ssize_t at = 0
    while at < count:
        total = v.load(lines.totals + at)
        if phase == PEAK:
            v.store(lines.centres + at, m.negate(F32, total) if v.first_s32(v.splat_f32(p.slope)) < 0 else total)
        elif phase == MAGNITUDE:
            total = scale_for(F32, v.max(F32, total, v.sqrt(F32, v.splat_f32(p.epsilon))))
            v.store(lines.scales + at, v.select(F32, v.load(lines.scales + at), total, v.splat_f32(1)))
        elif phase == DEVIATIONS:
            v.store(lines.centres + at, v.add(F32, v.load(lines.centres + at), v.div(F32, total, length)))
        elif phase == TIES:
            v.store(lines.shifts + at, v.sub(F32, total, v.splat_f32(1)))
        elif p.method == LOG_SOFTMAX:
            if p.is_exact:
                total = exact_log(total)
            else:
                total = log_of_one_plus(v.fma(F32, total, v.splat_f32(1 / RAISE), v.load(lines.shifts + at)))
            v.store(lines.factors + at, v.mul(F32, gain, v.splat_f32(p.slope)))
            v.store(lines.shifts + at, v.mul(F32, gain, v.sub(F32, v.zero(), total)))
        else:
            v.store(lines.factors + at, v.div(F32, gain, total))
        at += v.lanes(F32)


cdef void fetch_weights(const Normalizing *w, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef int operand
    cdef char *tile
    for operand in range(GAMMA, BETA + 1):
        tile = <char *>(w.group.gamma if operand == GAMMA else w.group.beta)
        if w.operands[operand] == NULL:
            fill(<float *>tile, count, operand == GAMMA)
        else:
            read_into(&w.p.gamma if operand == GAMMA else &w.p.beta, w.operands[operand], first, count, tile)


cdef struct LineBatch:  # Some contiguous lines, or none.
    LineGroup group
    Py_ssize_t first
    char *tile
    float[6][MOST_LINES] numbers


cdef bint recentre(const Normalization *p, const LineGroup *group) noexcept nogil:
    """Lines are first measured around zero, which saves most of them a pass. This centres the others, if there are any.

    A variance must not cancel, and a sum of exponentials must stay in range.
    """
    cdef Statistics lines = group.lines
    cdef Vec length = m.number(F32, p.length), are_far = v.zero(), total, is_near
    cdef Py_ssize_t at = 0
    while at < group.rows:
        total = v.load(lines.totals + at)
        if p.method == STANDARD:
            is_near = v.less(F32, v.mul(F32, v.mul(F32, total, total), v.splat_f32(1.5)),
                             v.mul(F32, length, v.load(lines.squares + at)))
        else:
            is_near = v.equal(F32, total, v.clamp(F32, total, v.splat_f32(1), v.splat_f32(1e36)))
        v.store(lines.factors + at, is_near)
        are_far = v.bit_or(are_far, v.and_not(v.first_lanes(F32, min(group.rows - at, v.lanes(F32))), is_near))
        at += v.lanes(F32)
    if not v.any(are_far):
        return False
    if p.method == SOFTMAX:
        sweep(PEAK, group, True)
    conclude(p, centring(p), &lines, group.rows)
    while at > 0:
        at -= v.lanes(F32)
        v.store(lines.centres + at, v.and_not(v.load(lines.centres + at), v.load(lines.factors + at)))
    return True


cdef bint conclude_moments(const Normalization *p, const LineGroup *group) noexcept nogil:
    """For lines that have been measured around zero. Returns whether any must be rescaled."""
    cdef Statistics lines = group.lines
    cdef Py_ssize_t count = group.rows
    if p.method == STANDARD and recentre(p, group):
        sweep(MOMENTS, group, True)
    cdef Vec length = m.number(F32, p.length), total, mean
    cdef Py_ssize_t at = 0
    while p.method == STANDARD and at < count:
        total = v.load(lines.totals + at)
        mean = v.div(F32, total, length)
        v.store(lines.centres + at, v.add(F32, v.load(lines.centres + at), mean))
        total = v.sub(F32, v.load(lines.squares + at), v.mul(F32, total, mean))
        v.store(lines.squares + at, v.max(F32, v.zero(), total))
        at += v.lanes(F32)
    lines.totals = lines.squares
    return conclude_squares(p, lines, count)


cdef void measure(const Normalization *p, Phase phase, const LineGroup *group) noexcept nogil:
    sweep(phase, group, True)
    conclude(p, phase, &group.lines, group.rows)


cdef void rescale(LineGroup *group, char *tile, bint is_along) noexcept nogil:
    """Put the scaled lines in a tile, and make that the group's source."""
    cdef LineGroup scaling = group[0]
    scaling.lines.factors, scaling.target, scaling.target_stride = group.lines.scales, tile, group.size
    sweep(SCALE, &scaling, is_along)
    group.source, group.source_stride = tile, group.size


cdef void measure_rescaled(const Normalization *p, LineGroup *group, char *tile) noexcept nogil:
    measure(p, MAGNITUDE, group)
    rescale(group, tile, True)
    fill(group.lines.centres, group.rows, 0)
    sweep(MOMENTS, group, True)
    group.lines.are_rescaled = True
    conclude_moments(p, group)
    group.lines.are_rescaled = False


cdef bint advance(const Normalization *p, const LineGroup *new, const LineGroup *old) noexcept nogil:
    """Write the old lines and measure the new ones. Returns whether any of those must be rescaled."""
    cdef Phase phase = MOMENTS if p.method >= STANDARD else spreading(p)
    cdef bint is_centred = phase != MOMENTS and phase != EXPONENTIALS
    if is_centred:
        measure(p, PEAK, new)
    else:
        fill(new.lines.centres, new.rows, 0)
    if phase == LESSER_EXPONENTIALS:
        measure(p, TIES, new)
    if new.rows != old.rows or phase == EXACT_EXPONENTIALS:
        sweep(writing(p), old, True)
        sweep(phase, new, True)
    elif phase == LESSER_EXPONENTIALS:
        sweep_lines(LESSER_EXPONENTIALS, new, SHIFT, old)
    elif phase == EXPONENTIALS:
        sweep_lines(EXPONENTIALS, new, SCALE, old)
    elif p.is_weighted:
        sweep_lines(MOMENTS, new, WEIGH, old)
    else:
        sweep_lines(MOMENTS, new, SHIFT, old)
    if phase == MOMENTS:
        return conclude_moments(p, new)
    if not is_centred and recentre(p, new):
        sweep(phase, new, True)
    conclude(p, phase, &new.lines, new.rows)
    return False


cdef void start_batch(const Normalizing *w, LineBatch *batch, char *tile) noexcept nogil:
    cdef Py_ssize_t kind
    for kind in range(6):
        fill(batch.numbers[kind], w.p.slabs, 1)
    batch.group, batch.first, batch.tile = w.group, 0, tile
    batch.group.size = 4 * w.p.length
    batch.group.lines = Statistics(&batch.numbers[0][0], &batch.numbers[1][0], &batch.numbers[2][0], NULL,
                                   &batch.numbers[3][0], &batch.numbers[4][0], &batch.numbers[5][0], False)


cdef void along(const Normalizing *w, Py_ssize_t outer, Py_ssize_t stop, char *tiles) noexcept nogil:
    """Contiguous lines that fit a tile, a batch at a time."""
    cdef const Normalization *p = w.p
    cdef LineBatch[2] batches
    cdef LineBatch *new = &batches[0]
    cdef LineBatch *old = &batches[1]
    start_batch(w, new, tiles)
    start_batch(w, old, tiles + p.tile_bytes)
    while outer < stop or old.group.rows:
        new.first, new.group.rows = outer * p.length, min(p.slabs, stop - outer)
        if new.group.rows:
            new.group.source = read(&p.source, w.operands[SOURCE], new.first, new.group.rows * p.length, new.tile)
        new.group.source_stride = old.group.target_stride = 4 * p.length
        new.group.target, new.group.target_stride = w.spare, 4 * whole_vectors(p.length)
        old.group.target = place(&p.target, w.operands[TARGET], old.first, w.tile)
        if p.method == SOFTMAX:
            old.group.source, old.group.source_stride = new.group.target, new.group.target_stride
        if advance(p, &new.group, &old.group):
            measure_rescaled(p, &new.group, new.tile)
        if old.group.rows:
            write(&p.target, w.operands[TARGET], old.first, old.group.rows * p.length, old.group.target)
        outer, old, new = outer + new.group.rows, new, old


cdef struct ColumnStrip:  # Columns of a slab, a chunk of rows at a time. In the `transposed` tile it has no streams.
    const Stream *source
    const Stream *target
    Py_ssize_t first
    Py_ssize_t stride
    Py_ssize_t width  # With all the rows abreast.
    Py_ssize_t rows
    Py_ssize_t left_over  # Elements in a last, shorter row.


cdef char *rows_at(
    const Normalizing *w, const ColumnStrip *strip, int operand, Py_ssize_t row, Py_ssize_t *stride
) noexcept nogil:
    """Where a chunk is worked on: in the tensor if it can be, else in the tile."""
    cdef const Stream *stream = strip.source if operand == SOURCE else strip.target
    stride[0] = 4 * (strip.stride if stream != NULL and stream.is_direct else strip.width)
    if stream == NULL:
        return w.transposed
    return place(stream, w.operands[operand], strip.first + row * strip.stride, w.tile)


cdef void move_rows(const Normalizing *w, const ColumnStrip *strip, int operand, Py_ssize_t row) noexcept nogil:
    cdef const Stream *stream = strip.source if operand == SOURCE else strip.target
    cdef Py_ssize_t rows = w.group.rows, width = w.group.size >> 2, first = strip.first + row * strip.stride
    if stream == NULL or stream.is_direct:
        return
    if width == strip.stride:
        rows, width = 1, rows * width
    for row in range(rows):
        if operand == SOURCE:
            read_into(stream, w.operands[SOURCE], first + row * strip.stride, width, w.tile + 4 * row * width)
        else:
            write(stream, w.operands[TARGET], first + row * strip.stride, width, w.tile + 4 * row * width)


cdef void repeat(float *values, Py_ssize_t width, Py_ssize_t abreast) noexcept nogil:
    """Give all rows abreast the values of the first."""
    cdef Py_ssize_t done = width // abreast
    while done < width:
        memcpy(values + done, values, 4 * done)
        done *= 2


cdef void bank_totals(const Normalizing *w, Py_ssize_t width, bint is_first) noexcept nogil:
    """Move the totals to float64, so that long lines stay accurate."""
    cdef Py_ssize_t at = 0
    cdef Vec total
    while at < width:
        total = v.load_as(F64, F32, w.group.lines.totals + at, v.lanes(F64))
        v.store(w.grand_totals + at, total if is_first else v.add(F64, total, v.load(w.grand_totals + at)))
        at += v.lanes(F64)
    fill(w.group.lines.totals, width, 0)


cdef void gather_totals(const Normalizing *w, Phase phase, Py_ssize_t width, bint are_banked) noexcept nogil:
    """Leave each line's whole total in all its columns."""
    cdef float *totals = w.group.lines.totals
    cdef int64_t *exact = w.group.lines.exact_totals
    cdef float inverse_unit = 1 / w.p.unit
    cdef Py_ssize_t at = 0, half = width, abreast = w.p.abreast
    if phase == EXACT_EXPONENTIALS:
        half = width // abreast
        for at in reversed(range(width - half)):
            exact[at] += exact[at + half]
        for at in range(half):
            totals[at] = <float>exact[at] * inverse_unit
        abreast = 1
    while are_banked and at < width:
        v.store_as(F32, F64, totals + at, v.load(w.grand_totals + at), v.lanes(F64))
        at += v.lanes(F64)
    while abreast > 1:
        at, half, abreast = 0, half >> 1, abreast >> 1
        while at < half:
            v.store(totals + at, joined(phase, v.load(totals + at), v.load(totals + half + at)))
            at += v.lanes(F32)
    repeat(totals, width, w.p.abreast)


cdef bint take_phase(Normalizing *w, const ColumnStrip *strip, Phase phase, bint is_first) noexcept nogil:
    """Returns whether any line must be rescaled."""
    cdef const Normalization *p = w.p
    cdef LineGroup *group = &w.group
    cdef bint fits_tile = strip.rows <= p.chunk and not strip.left_over
    cdef bint finishes_softmax = phase == SCALE and p.method == SOFTMAX
    cdef bint is_banked = PEAK < phase < EXACT_EXPONENTIALS and not fits_tile
    cdef Py_ssize_t row = 0
    if phase == EXACT_EXPONENTIALS:
        memset(group.lines.exact_totals, 0, 8 * strip.width)
    elif phase < SCALE:
        fill(group.lines.totals, strip.width, v.first_f32(identity(phase)))
    while row < strip.rows + (strip.left_over > 0):
        group.rows = max(1, min(p.chunk, strip.rows - row))
        group.size = 4 * (strip.width if row < strip.rows else strip.left_over)
        group.source = rows_at(w, strip, SOURCE, row, &group.source_stride)
        group.target = rows_at(w, strip, TARGET, row, &group.target_stride)
        if finishes_softmax and (fits_tile or p.target.is_direct):
            pass  # The exponentials are still where they were put.
        elif is_first or not fits_tile:
            move_rows(w, strip, SOURCE, row)
            if finishes_softmax:
                sweep(spreading(p), group, False)
        if group.lines.are_rescaled:
            rescale(group, w.spare, False)
        if finishes_softmax:
            group.source, group.source_stride = group.target, group.target_stride
        elif phase == DEVIATIONS and row == 0:
            memcpy(group.lines.centres, group.source, group.size)
            repeat(group.lines.centres, strip.width, p.abreast)
        elif phase == WEIGH and p.route == ACROSS:
            fetch_weights(w, row * strip.width, group.rows * group.size >> 2)
        elif p.method == LOG_SOFTMAX and phase < SCALE:
            group.target, group.target_stride = w.spare, 0
        sweep(phase, group, False)
        if phase >= SCALE:
            move_rows(w, strip, TARGET, row)
        elif is_banked:
            bank_totals(w, strip.width, row == 0)
        row += group.rows
    if phase < SCALE:
        gather_totals(w, phase, strip.width, is_banked)
        if phase == SQUARES:
            return conclude_squares(p, group.lines, strip.width)
        conclude(p, phase, &group.lines, strip.width)
    return False


cdef bint measure_across(Normalizing *w, const ColumnStrip *strip) noexcept nogil:
    if w.p.method <= STANDARD:
        take_phase(w, strip, centring(w.p), True)
    if spreading(w.p) == LESSER_EXPONENTIALS:
        take_phase(w, strip, TIES, False)
    return take_phase(w, strip, spreading(w.p), w.p.method > STANDARD)


cdef void across(Normalizing *w, ColumnStrip strip) noexcept nogil:
    if measure_across(w, &strip):
        take_phase(w, &strip, MAGNITUDE, False)
        w.group.lines.are_rescaled = True
        measure_across(w, &strip)
    take_phase(w, &strip, writing(w.p), False)
    w.group.lines.are_rescaled = False


cdef void transposed(Normalizing *w, Py_ssize_t outer, Py_ssize_t slabs) noexcept nogil:
    """Small slabs, which are transposed so that a vector holds an element of each."""
    cdef const Normalization *p = w.p
    cdef Py_ssize_t slab = p.length * p.inner, first = outer * slab, width = p.inner * p.slabs
    cdef char *dense = read(&p.source, w.operands[SOURCE], first, slabs * slab, w.tile)
    if slabs < p.slabs:
        memset(w.transposed, 0, 4 * slab * p.slabs)  # Stray subnormals would be slow.
    transpose(INTO_TILE, &p.source, dense, slabs, slab, w.transposed, p.slabs)
    across(w, ColumnStrip(NULL, NULL, 0, width, width, p.length, 0))
    dense = place(&p.target, w.operands[TARGET], first, w.tile)
    transpose(OUT_OF_TILE, &p.target, dense, slabs, slab, w.transposed, p.slabs)
    write(&p.target, w.operands[TARGET], first, slabs * slab, dense)


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Normalization *p = <const Normalization *>parameters
    cdef Py_ssize_t size = p.tile_bytes, outer = window.start[0], rows = p.length // p.abreast, at, column
    cdef Normalizing w
    memset(&w, 0, sizeof(w))
    w.p, w.operands = p, operands
    w.group.slope, w.group.binary_slope, w.group.unit = p.slope, p.binary_slope, p.unit
    w.tile, w.transposed, w.spare = scratch, scratch + size, scratch + 2 * size
    w.group.gamma, w.group.beta, w.grand_totals = scratch + 3 * size, scratch + 4 * size, <double *>(scratch + 9 * size)
    w.group.lines = Statistics(<float *>(scratch + 5 * size), <float *>(scratch + 6 * size), NULL,
                               <int64_t *>w.grand_totals, <float *>(scratch + 7 * size), <float *>(scratch + 8 * size),
                               <float *>(scratch + 11 * size), False)
    if p.is_weighted and p.route != ACROSS:
        fetch_weights(&w, 0, p.length)
        for at in reversed(range(0 if p.route == ALONG else p.length)):
            fill(<float *>w.group.gamma + at * p.slabs, p.slabs, (<const float *>w.group.gamma)[at])
            fill(<float *>w.group.beta + at * p.slabs, p.slabs, (<const float *>w.group.beta)[at])
    if p.route == ALONG:
        along(&w, outer, window.stop[0], scratch + 5 * size)
        return
    fill(w.group.lines.centres, p.slabs * p.strip * p.abreast, 0)
    while outer < window.stop[0]:
        if p.route == ACROSS:
            for at in range(window.start[1], window.stop[1]):
                column = at * p.strip
                across(&w, ColumnStrip(&p.source, &p.target, outer * p.length * p.inner + column, p.inner * p.abreast,
                                       min(p.strip, p.inner - column) * p.abreast, rows,
                                       (p.length - rows * p.abreast) * p.inner))
        else:
            transposed(&w, outer, min(p.slabs, window.stop[0] - outer))
        outer += p.slabs


def plan(Normalization parameters):
    return bind(run, &parameters, sizeof(parameters))
