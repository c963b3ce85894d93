"""x @ weights.T + bias + residual, for float32 x and packed narrow weights. The window is bands of rows by panels."""

from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.narrow.blocks cimport in_steps, load_before
from acl._kernels.narrow.panels cimport MOST_STREAMS, PAIR_BYTES, PANEL_COLUMNS, Pair, Panels, Streams
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F32, S8, S16, S32, VEC_BYTES, Vec

cdef extern from "narrow/integer_tile.h" nogil:
    enum:
        INTEGER_ROWS, LONGEST_RUN

    ctypedef struct InputRun:
        char codes[32]
        float scale
        int32_t sum

    Py_ssize_t run_length(Py_ssize_t block_size)
    void multiply_integers(bint is_one_row, const Panels *panels, Pair *totals, const InputRun *inputs, Streams streams)

cdef extern from "narrow/float_tile.h" nogil:
    enum:
        FLOAT_ROWS

    void multiply_row(const Panels *panels, Pair *totals, const float *x, Streams streams)
    const char *widen(const Panels *panels, Pair *widened, const char *panel, Py_ssize_t first, Py_ssize_t stop)
    void add_float_tile(Pair *totals, const float *x, Py_ssize_t pitch, Py_ssize_t rows, const Pair *widened,
                        Py_ssize_t depth, const char *next, Py_ssize_t next_step)

cdef enum:
    X, WEIGHTS, BIAS, RESIDUAL, RESULT
    STRETCH = 256  # How much of the depth is widened at once, to stay in the first-level cache.

TILE_ROWS = {"integers": INTEGER_ROWS, "floats": FLOAT_ROWS}
WIDENED_BYTES, TOTAL_BYTES = STRETCH * PAIR_BYTES, PAIR_BYTES


cdef struct Product:
    Panels panels
    Py_ssize_t rows, band_rows
    Py_ssize_t streams, ahead


cdef inline void finish_vector(
    char **operands, Vec total, Py_ssize_t column, Py_ssize_t at, Py_ssize_t size
) noexcept nogil:
    if operands[BIAS]:
        total = v.add(F32, total, v.load_first(operands[BIAS] + 4 * column, size))
    if operands[RESIDUAL]:
        total = v.add(F32, total, v.load_first(operands[RESIDUAL] + 4 * at, size))
    v.store_first(operands[RESULT] + 4 * at, total, size)


cdef void finish(
    const Product *p, char **operands, const Pair *totals, Py_ssize_t first_row, Py_ssize_t rows, Py_ssize_t panel
) noexcept nogil:
    cdef Py_ssize_t columns = p.panels.columns, row, column
    cdef int half
    for row in range(rows):
        for half in range(2):
            column = panel * PANEL_COLUMNS + half * v.lanes(F32)
            if column + v.lanes(F32) <= columns:
                finish_vector(operands, totals[row].half[half], column, (first_row + row) * columns + column, VEC_BYTES)
            elif column < columns:
                finish_vector(operands, totals[row].half[half], column, (first_row + row) * columns + column,
                              4 * (columns - column))


cdef inline Py_ssize_t panels_apart(const Product *p, const Window *window) noexcept nogil:
    """Each stream takes its own run of the window's panels."""
    cdef Py_ssize_t count = min(p.streams, <Py_ssize_t>MOST_STREAMS)
    return (window.stop[1] - window.start[1] + count - 1) // count


cdef inline Streams streams_from(
    const Product *p, char **operands, const Window *window, Py_ssize_t panel, Py_ssize_t apart
) noexcept nogil:
    cdef Py_ssize_t size = p.panels.panel_bytes
    cdef int count = MOST_STREAMS
    while panel + (count - 1) * apart >= window.stop[1]:
        count -= 1
    return Streams(operands[WEIGHTS] + panel * size, apart * size, p.ahead, count)


cdef inline void finish_streams(
    const Product *p, char **operands, const Pair *totals, Py_ssize_t row, Py_ssize_t panel, Py_ssize_t apart, int count
) noexcept nogil:
    """Memory rests meanwhile, so a whole panel goes the short way."""
    cdef Py_ssize_t columns = p.panels.columns, column
    cdef int stream, half
    for stream in range(count):
        column = (panel + stream * apart) * PANEL_COLUMNS
        if column + PANEL_COLUMNS > columns:
            finish(p, operands, totals + stream, row, 1, panel + stream * apart)
            continue
        for half in range(2):
            finish_vector(operands, totals[stream].half[half], column, row * columns + column, VEC_BYTES)
            column += v.lanes(F32)


# ---- Quantized inputs ----

cdef inline Py_ssize_t runs_in_row(const Panels *panels) noexcept nogil:
    return panels.blocks * (panels.block_size // run_length(panels.block_size))


cdef inline float scale_of(const float *x, Py_ssize_t count) noexcept nogil:
    """A block that isn't finite has a scale that makes its products NaN."""
    cdef Vec largest = v.zero()
    cdef Py_ssize_t at = 0
    while at < count:
        largest = v.max(S32, largest, v.abs(F32, load_before(x, at, count)))  # As an integer, NaN is the largest.
        at += v.lanes(F32)
    return v.first_f32(v.fold(S32, largest, v.max)) / <float>127


cdef inline Vec codes_at(const float *x, Py_ssize_t at, Py_ssize_t count, Vec scale) noexcept nogil:
    """S32 from -127 to 127. They are 0 if the scale isn't finite, and after the first `count`."""
    cdef Vec steps = in_steps(load_before(x, at, count), scale)
    return v.round_to_s32(v.clamp(F32, steps, v.splat_f32(-127), v.splat_f32(127)))


cdef inline void quantize_run(const float *x, Py_ssize_t count, Py_ssize_t length, InputRun *run) noexcept nogil:
    """Four vectors of floats make one of codes, and a run may be shorter than that."""
    cdef Py_ssize_t lanes = v.lanes(F32), at = 0
    cdef Vec scale = v.splat_f32(run.scale), total = v.zero(), narrowed
    cdef Vec codes[4]
    cdef int i
    while at < length:
        for i in range(4):
            codes[i] = codes_at(x, at + i * lanes, min(count, length), scale) if at + i * lanes < length else v.zero()
            total = v.add(S32, total, codes[i])
        narrowed = v.narrow(S8, v.narrow(S16, codes[0], codes[1]), v.narrow(S16, codes[2], codes[3]))
        v.store_first(run.codes + at, narrowed, min(4 * lanes, length - at))
        at += 4 * lanes
    run.sum = v.first_s32(v.fold(S32, total, v.add))


cdef void quantize_row(const Panels *panels, const float *x, InputRun *runs, Streams coming) noexcept nogil:
    """The scales go first, so that no block waits for its own. The `coming` weights are fetched meanwhile."""
    cdef Py_ssize_t size = panels.block_size, length = run_length(size), depth = panels.depth, first = 0, index = 0
    cdef float scale
    cdef int stream
    while first < depth:
        if size == LONGEST_RUN <= depth - first:
            scale = scale_of(x + first, LONGEST_RUN)
        else:
            scale = scale_of(x + first, min(size, depth - first))
        first += size
        while index * length < first:
            runs[index].scale = scale
            index += 1
    for index in range(runs_in_row(panels)):
        for stream in range(coming.count):
            v.prefetch(coming.first + stream * coming.apart + 64 * index)
        first = min(index * length, depth)
        if length == LONGEST_RUN <= depth - first:
            quantize_run(x + first, LONGEST_RUN, LONGEST_RUN, runs + index)
        else:
            quantize_run(x + first, depth - first, length, runs + index)


cdef void run_quantizing(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Panels *panels = &(<const Product *>parameters).panels
    cdef Py_ssize_t row
    for row in range(window.start[0], window.stop[0]):
        quantize_row(panels, <const float *>operands[0] + row * panels.depth,
                     <InputRun *>operands[1] + row * runs_in_row(panels), Streams(NULL, 0, 0, 0))


cdef void run_integers(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Product *p = <const Product *>parameters
    cdef const InputRun *inputs = <const InputRun *>operands[X]
    cdef Py_ssize_t runs = runs_in_row(&p.panels), apart = panels_apart(p, window), band, panel, row, stop
    cdef Pair totals[INTEGER_ROWS + MOST_STREAMS]
    cdef Streams streams
    for band in range(window.start[0], window.stop[0]):
        stop = min((band + 1) * p.band_rows, p.rows)
        for panel in range(window.start[1], window.stop[1] if band * p.band_rows + INTEGER_ROWS <= stop else 0):
            row, streams = band * p.band_rows, Streams(operands[WEIGHTS] + panel * p.panels.panel_bytes, 0, p.ahead, 1)
            while row + INTEGER_ROWS <= stop:
                multiply_integers(False, &p.panels, totals, inputs + row * runs, streams)
                finish(p, operands, totals, row, INTEGER_ROWS, panel)
                row += INTEGER_ROWS
        for panel in range(window.start[1], window.start[1] + apart):
            streams = streams_from(p, operands, window, panel, apart)
            for row in range(stop - stop % INTEGER_ROWS, stop):
                multiply_integers(True, &p.panels, totals, inputs + row * runs, streams)
                finish_streams(p, operands, totals, row, panel, apart, streams.count)


cdef inline Streams first_fetches(const Product *p, Streams streams) noexcept nogil:
    """What to fetch while a row is quantized, a cache line of each stream for each run.

    The product before has run on into a lone stream. So the stretches after that are fetched, end to end.
    """
    if p.streams > 1:
        return streams
    return Streams(first=streams.first + p.ahead, apart=64 * runs_in_row(&p.panels), ahead=0, count=MOST_STREAMS)


cdef void run_integer_row(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """Each thread quantizes the row for itself, while its first weights are on their way."""
    cdef const Product *p = <const Product *>parameters
    cdef Py_ssize_t apart = panels_apart(p, window), panel
    cdef Streams streams = streams_from(p, operands, window, window.start[1], apart)
    cdef Pair totals[MOST_STREAMS]
    cdef int stream
    quantize_row(&p.panels, <const float *>operands[X], <InputRun *>scratch, first_fetches(p, streams))
    for panel in range(window.start[1], window.start[1] + apart):
        streams = streams_from(p, operands, window, panel, apart)
        for stream in range(streams.count):  # A store that missed the cache would hold up those of the totals.
            v.prefetch(operands[RESULT] + (panel + stream * apart + 1) * PAIR_BYTES)
        multiply_integers(True, &p.panels, totals, <const InputRun *>scratch, streams)
        finish_streams(p, operands, totals, 0, panel, apart, streams.count)


# ---- Float inputs ----

cdef void run_one_row(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Product *p = <const Product *>parameters
    cdef Py_ssize_t padding = p.panels.blocks * p.panels.block_size - p.panels.depth, panel
    cdef Py_ssize_t apart = panels_apart(p, window)
    cdef const char *x = operands[X]
    cdef Pair totals[MOST_STREAMS]
    cdef Streams streams
    if padding > 0:
        x = <const char *>memcpy(scratch, x, 4 * p.panels.depth)
        memset(scratch + 4 * p.panels.depth, 0, 4 * padding)
    for panel in range(window.start[1], window.start[1] + apart):
        streams = streams_from(p, operands, window, panel, apart)
        multiply_row(&p.panels, totals, <const float *>x, streams)
        finish_streams(p, operands, totals, 0, panel, apart, streams.count)


cdef inline void multiply_band(
    const Panels *panels, Pair *totals, const float *x, Py_ssize_t rows, const char *panel, Pair *widened
) noexcept nogil:
    cdef Py_ssize_t step = panels.panel_bytes // max(panels.depth, 1) + 1, first = 0, count, row
    cdef const char *following
    memset(totals, 0, (rows + FLOAT_ROWS) * sizeof(Pair))
    while first < panels.depth:
        count, row = min(<Py_ssize_t>STRETCH, panels.depth - first), 0
        following = widen(panels, widened, panel, first, first + count)
        while row < rows:
            add_float_tile(totals + row, x + row * panels.depth + first, panels.depth, rows - row, widened, count,
                           following, 0 if row else step)
            row += FLOAT_ROWS
        first += count


cdef void run_floats(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Product *p = <const Product *>parameters
    cdef Pair *totals = <Pair *>scratch + <int>STRETCH
    cdef Py_ssize_t band, panel, row, rows
    for band in range(window.start[0], window.stop[0]):
        row = band * p.band_rows
        rows = min(p.band_rows, p.rows - row)
        for panel in range(window.start[1], window.stop[1]):
            multiply_band(&p.panels, totals, <const float *>operands[X] + row * p.panels.depth, rows,
                          operands[WEIGHTS] + panel * p.panels.panel_bytes, <Pair *>scratch)
            finish(p, operands, totals, row, rows, panel)


def quantize_rows(Product parameters):
    return bind(run_quantizing, &parameters, sizeof(parameters))


def quantized_row_bytes(Panels panels):
    return runs_in_row(&panels) * sizeof(InputRun)


def integers(Product parameters):
    return bind(run_integers, &parameters, sizeof(parameters))


def integer_row(Product parameters):
    return bind(run_integer_row, &parameters, sizeof(parameters))


def one_row(Product parameters):
    return bind(run_one_row, &parameters, sizeof(parameters))


def floats(Product parameters):
    return bind(run_floats, &parameters, sizeof(parameters))
