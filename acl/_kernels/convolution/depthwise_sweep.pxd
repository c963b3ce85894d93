"""Takes the depthwise tile along a band of rows. Every stream of memory is read or written in order."""

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F32, IS_SCALAR, LINE_BYTES, VEC_BYTES, Lane


cdef extern from "convolution/depthwise_tile.h" nogil:
    enum:
        TILE_ROWS, HAS_TWIN_TILES

    ctypedef enum TileKind:
        PLAIN_TILE, INNER_TILE, EDGE_TILE

    ctypedef struct TileLayout:
        Py_ssize_t source_row, partial_row, target_row, weights_row
        Py_ssize_t first_row, last_row
        bint clamps
        const float *low
        const float *high

    void depthwise_tile(
        Lane lane, int size, int stride, int rows, TileKind kind, const TileLayout *layout, const char *source,
        const Py_ssize_t *columns, Py_ssize_t count, const char *weights, const char *initial, char *target
    )
    void fetch_rows(int count, const char *rows, Py_ssize_t step)
    void twin_tiles(
        int rows, const TileLayout *layout, const char *source, Py_ssize_t source_pixel, bint has_first, bint has_last,
        const char *weights, const char *initial, char *target, Py_ssize_t target_pixel
    )


cdef enum:
    TAKES_SEAMS = VEC_BYTES == LINE_BYTES  # Then every unaligned vector straddles two lines.


cdef struct Sweep:
    # `rows` by `pixels` runs of `size` bytes of floats, at least a vector each. The last vector of a run steps back.
    TileLayout layout
    Py_ssize_t rows, pixels, size
    Py_ssize_t lead  # From a run's first vector to its second. A shorter step aligns the others.
    # Runs follow one another, and the weights' first vector is repeated after their last. So a *seam*, the aligned
    # vector that ends one run and starts the next, can stand for the two unaligned ones there.
    bint has_seams
    const char *source
    char *target
    Py_ssize_t source_pixel, partial_pixel, target_pixel
    const Py_ssize_t *columns  # The offset of each column of taps.
    Py_ssize_t column_count
    # The first pixel's taps outside these are padding, and they move back by `stride` for each pixel.
    Py_ssize_t first_column, last_column, stride
    const char *weights
    const char *initial  # What the sums start from: partial sums, or a bias that is laid out like the weights.
    Py_ssize_t source_ahead, target_ahead  # Tall, single, plain tiles fetch so many bytes on, unless the second is 0.
    Py_ssize_t weights_mask  # 0 if every vector of a run has the same weights, and else all ones.


cdef struct Vectors:  # Of a run: where one lies, how far on the next does, and where the last does.
    Py_ssize_t at, step, last


cdef inline bint step_on(Vectors *run) noexcept nogil:
    """False at the last."""
    cdef bint has_more = run.at < run.last
    run.at, run.step = min(run.at + run.step, run.last), VEC_BYTES
    return has_more


cdef inline void move_on(TileKind kind, Sweep *s, int pixels) noexcept nogil:
    s.pixels -= pixels
    s.source += pixels * s.source_pixel
    s.target += pixels * s.target_pixel
    s.initial += 0 if kind == PLAIN_TILE else pixels * s.partial_pixel
    s.first_column -= pixels * s.stride
    s.last_column -= pixels * s.stride


cdef inline bint ends_in_seam(const Sweep *s, int pixels) noexcept nogil:
    """Whether the first so many pixels can. Neither they nor the next may have a column of padding."""
    if not (TAKES_SEAMS and s.has_seams):
        return False
    return s.pixels > pixels and s.first_column <= 0 and s.last_column - pixels * s.stride >= s.column_count


cdef inline Vectors vectors_of(const Sweep *s, bint follows_seam, bint has_seam) noexcept nogil:
    cdef Py_ssize_t last = s.size - VEC_BYTES + (s.lead if has_seam else 0)
    return Vectors(s.lead, VEC_BYTES, last) if follows_seam and has_seam else Vectors(0, s.lead, last)


cdef inline void sweep_twins(int rows, Sweep *s) noexcept nogil:
    """Takes a sweep's first pixels in twos. It stops at one whose middle tap is padding, even at the start."""
    cdef bint follows_seam, has_seam = False
    cdef Vectors run
    while s.pixels >= 2 and s.first_column <= 1 and s.last_column >= 3:
        follows_seam, has_seam = has_seam, ends_in_seam(s, 2)
        run = vectors_of(s, follows_seam, has_seam)
        while True:
            twin_tiles(
                rows, &s.layout, s.source + run.at, s.source_pixel, s.first_column <= 0, s.last_column > 3,
                s.weights + run.at, s.initial + run.at, s.target + run.at, s.target_pixel
            )
            if not step_on(&run):
                break
        move_on(PLAIN_TILE, s, 2)


cdef inline void sweep_rows(Lane lane, int size, int stride, int rows, TileKind kind, Sweep s) noexcept nogil:
    cdef Py_ssize_t first, count, at
    cdef bint follows_seam, has_seam = False
    cdef Vectors run
    cdef Py_ssize_t initial_mask = -1 if kind != PLAIN_TILE and s.layout.partial_row else s.weights_mask
    cdef const char *weights
    if HAS_TWIN_TILES and lane == F32 and kind == PLAIN_TILE and size == 3 and stride == 1 and rows == TILE_ROWS:
        if s.column_count == 3 and s.stride == 1:
            sweep_twins(rows, &s)
    while s.pixels:
        first = min(max(s.first_column, 0), s.column_count)
        count = max(min(s.last_column, s.column_count) - first, 0)
        weights = s.weights + first * size * s.layout.weights_row
        follows_seam, has_seam = has_seam, kind == PLAIN_TILE and ends_in_seam(&s, 1)
        run = vectors_of(&s, follows_seam, has_seam)
        while True:
            at = run.at
            if kind == PLAIN_TILE and rows >= 4 and s.target_ahead and at % LINE_BYTES < VEC_BYTES:
                fetch_rows((rows - 1) * stride + size, s.source + at + s.source_ahead, s.layout.source_row)
                fetch_rows(rows, s.target + at + s.target_ahead, s.layout.target_row)
            depthwise_tile(
                lane, size, stride, rows, kind, &s.layout, s.source + at, s.columns + first, count,
                weights + (at & s.weights_mask), s.initial + (at & initial_mask), s.target + at
            )
            if not step_on(&run):
                break
        move_on(kind, &s, 1)


cdef inline void sweep_as(Lane lane, int size, int stride, TileKind kind, const Sweep *whole) noexcept nogil:
    """For filters of `size` rows, whose outputs are `stride` rows of the source apart."""
    cdef Sweep s = whole[0]
    cdef int rows
    while s.rows:
        rows = 1 if IS_SCALAR or s.rows == 1 else 2 if s.rows < 4 else TILE_ROWS
        if 4 <= s.rows < TILE_ROWS or s.rows == 8:
            rows = min(rows, 4)
        if rows == 1:
            sweep_rows(lane, size, stride, 1, kind, s)
        elif rows == 2:
            sweep_rows(lane, size, stride, 2, kind, s)
        elif rows == 4:
            sweep_rows(lane, size, stride, 4, kind, s)
        else:
            sweep_rows(lane, size, stride, TILE_ROWS, kind, s)
        s.rows -= rows
        s.source += rows * stride * s.layout.source_row
        s.target += rows * s.layout.target_row
        s.initial += 0 if kind == PLAIN_TILE else rows * s.layout.partial_row
        s.layout.first_row -= rows * stride
        s.layout.last_row -= rows * stride


cdef inline TileKind tile_kind(Py_ssize_t size, Py_ssize_t stride, const Sweep *s) noexcept nogil:
    """The quickest that can do the sweep."""
    cdef Py_ssize_t span = (s.rows - 1) * stride + size, padding = max(s.layout.first_row, span - s.layout.last_row)
    if not s.layout.partial_row and padding <= size // 2:
        return PLAIN_TILE
    return EDGE_TILE if padding else INNER_TILE


cdef inline void sweep(Lane lane, TileKind kind, Py_ssize_t size, Py_ssize_t stride, const Sweep *s) noexcept nogil:
    if size == 1:
        sweep_as(lane, 1, 1, kind, s)
    elif size == 3 and stride == 1:
        sweep_as(lane, 3, 1, kind, s)
    elif size == 3:
        sweep_as(lane, 3, 2, kind, s)
    elif size == 5 and stride == 1:
        sweep_as(lane, 5, 1, kind, s)
    elif size == 5:
        sweep_as(lane, 5, 2, kind, s)
    else:
        sweep_as(lane, 7, 1, kind, s)
