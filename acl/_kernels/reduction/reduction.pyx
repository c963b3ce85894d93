"""The reduction driver. One pass folds an (outer, length, inner) tensor to (outer, blocks, inner).

The window is (outer, blocks, strips of columns). Blocks are fixed by the shape, so threads never change a sum's order.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.reduction cimport fold_results as finish
from acl._kernels.reduction.deviation cimport Deviation, run_deviation
from acl._kernels.reduction.folding cimport (
    EXTREME, POSITION, PRODUCT, SUM, SUM_OF_SQUARES, Operation, FoldRows, byte_moments_along, find_across, find_along,
    fold_across, fold_along, moments_along, stays_within, sum_bytes_along
)
from acl._kernels.reduction.stream cimport (
    ACROSS, ALONG, INTO_TILE, OUT_OF_TILE, TRANSPOSED, Route, Stream, place, read, read_into, transpose, whole_vectors,
    write
)
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F32, F64, S8, S16, S32, S64, U8, VEC_BYTES, Lane, Vec


cdef enum:  # A pass's operands. An absent one is NULL.
    SOURCE, VALUES, POSITIONS, EARLIER_POSITIONS, OPERAND_COUNT


cdef struct FoldPass:
    Stream source
    Stream finish  # Reads the accumulators: as they are, or scaled in float64.
    Stream values
    Stream positions
    Lane lane  # Of the accumulators.
    Route route
    Operation operation
    int64_t identity
    int64_t flip
    Py_ssize_t length
    Py_ssize_t inner
    Py_ssize_t block  # The last block also takes what is left over.
    Py_ssize_t blocks
    Py_ssize_t slabs  # How many outer indices are taken at once.
    Py_ssize_t strip
    Py_ssize_t abreast  # How many narrow rows count as one, a power of two.
    Py_ssize_t tile_bytes
    bint folds_in_place  # Whole vectors of accumulators may lie in the result itself.


cdef struct Pair:  # Two that have one layout take turns on each block, while it is in the cache.
    FoldPass[2] each


cdef struct FoldItem:
    Py_ssize_t outer
    Py_ssize_t slabs
    Py_ssize_t start  # Along the length.
    Py_ssize_t length
    Py_ssize_t column
    Py_ssize_t width
    Py_ssize_t first  # In the source.
    const char *source
    char *tile
    char *transposed
    char *values
    char *positions
    Vec *bounds  # For `fold_extremes`: the least and the greatest so far.


cdef inline void fold_with(
    const FoldRows *rows, bint is_along, Operation operation, Lane lane, Lane stored
) noexcept nogil:
    if is_along and v.size_of(stored) == 1:
        sum_bytes_along(rows, operation, stored)
    elif is_along:
        fold_along(rows, operation, lane, stored)
    else:
        fold_across(rows, operation, lane, stored)


cdef inline void fold_lane(const FoldRows *rows, bint is_along, Operation operation, Lane lane) noexcept nogil:
    cdef bint is_narrow = v.size_of(lane) < 4
    if is_along and (operation >= EXTREME or is_narrow):
        find_along(rows, lane, operation == POSITION)
    elif operation == EXTREME or is_narrow:
        fold_across(rows, EXTREME, lane, lane)
    elif operation == POSITION:
        find_across(rows, lane)
    elif operation == SUM:
        fold_with(rows, is_along, SUM, lane, lane)
    elif operation == SUM_OF_SQUARES or lane == S32:
        fold_with(rows, is_along, SUM_OF_SQUARES, lane, lane)
    else:
        fold_with(rows, is_along, PRODUCT, lane, lane)


cdef inline void fold_widening(
    const FoldRows *rows, bint is_along, Operation operation, Lane lane, Lane stored
) noexcept nogil:
    if operation == SUM:
        fold_with(rows, is_along, SUM, lane, stored)
    else:
        fold_with(rows, is_along, SUM_OF_SQUARES, lane, stored)


cdef void fold(const FoldRows *rows, bint is_along, Operation operation, Lane lane, Lane stored) noexcept nogil:
    if stored == U8 and lane == S32:
        fold_widening(rows, is_along, operation, S32, U8)
    elif stored == S8 and lane == S32:
        fold_with(rows, is_along, SUM, S32, S8)
    elif stored == F32 and lane == F64:
        fold_widening(rows, is_along, operation, F64, F32)
    elif lane == F32:
        fold_lane(rows, is_along, operation, F32)
    elif lane == F64:
        fold_lane(rows, is_along, operation, F64)
    elif v.size_of(lane) == 1:
        fold_lane(rows, is_along, operation, S8)
    elif v.size_of(lane) == 2:
        fold_lane(rows, is_along, operation, S16)
    elif v.size_of(lane) == 4:
        fold_lane(rows, is_along, operation, S32)
    else:
        fold_lane(rows, is_along, operation, S64)


cdef inline FoldRows rows_of(
    const FoldPass *p, const FoldItem *item, const char *source, Py_ssize_t count, Py_ssize_t stride, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t size = v.size_of(p.source.working)
    return FoldRows(
        source, count, stride * size, width * size, item.values, item.positions, 0, p.identity, p.flip, False
    )


cdef bint start_columns(const FoldPass *p, const FoldItem *item, Py_ssize_t width) noexcept nogil:
    """Set the accumulators, or return that the first fold will."""
    cdef Vec identity = v.splat(p.lane, p.identity)
    cdef Py_ssize_t at = 0, size = width * v.size_of(p.lane)
    if p.operation != POSITION and item.length:
        return True
    while at < size:
        v.store(item.values + at, identity)
        at += VEC_BYTES
    memset(item.positions, 0, size)
    return False


cdef void along(const FoldPass *p, FoldItem *item) noexcept nogil:
    """Contiguous lines."""
    cdef const char *source = read(&p.source, item.source, item.first, item.slabs * item.length, item.tile)
    cdef FoldRows rows = rows_of(p, item, source, item.slabs, item.length, item.length)
    fold(&rows, True, p.operation, p.lane, p.source.working)


cdef void planes(const FoldPass *p, FoldItem *item) noexcept nogil:
    """A few long interleaved lines, which are made contiguous."""
    cdef char *source = read(&p.source, item.source, item.first, item.length * p.inner, item.tile)
    cdef FoldRows rows = rows_of(p, item, item.transposed, p.inner, item.length, item.length)
    transpose(INTO_TILE, &p.source, source, item.length, p.inner, item.transposed, item.length)
    fold(&rows, True, p.operation, p.lane, p.source.working)


cdef void transposed(const FoldPass *p, FoldItem *item) noexcept nogil:
    """Small slabs, which are transposed so that a vector holds an element of each."""
    cdef Py_ssize_t slab = p.length * p.inner, pitch = whole_vectors(item.slabs), width = p.inner * pitch
    cdef char *source = read(&p.source, item.source, item.first, item.slabs * slab, item.tile)
    cdef FoldRows rows = rows_of(p, item, item.transposed, p.length, width, width)
    transpose(INTO_TILE, &p.source, source, item.slabs, slab, item.transposed, pitch)
    rows.is_fresh = start_columns(p, item, width)
    fold(&rows, False, p.operation, p.lane, p.source.working)
    if p.inner > 1:
        transpose(OUT_OF_TILE, &p.source, item.tile, item.slabs, p.inner, item.values, pitch)
        item.tile, item.values = item.values, item.tile
        if p.operation == POSITION:
            transpose(OUT_OF_TILE, &p.source, item.transposed, item.slabs, p.inner, item.positions, pitch)
            item.transposed, item.positions = item.positions, item.transposed


cdef void join_rows(
    const FoldPass *p, const FoldItem *item, Py_ssize_t first, Py_ssize_t count, Py_ssize_t stride, Py_ssize_t width,
    bint is_fresh
) noexcept nogil:
    cdef FoldRows rows = rows_of(p, item, item.tile, count, stride if p.source.is_direct else width, width)
    cdef Py_ssize_t done = 0, row
    rows.is_fresh = is_fresh
    if p.source.is_direct:
        rows.source = place(&p.source, item.source, first, NULL)
        fold(&rows, False, p.operation, p.lane, p.source.working)
        return
    while done < count:
        # A multiple of four rows, so that the additions are those of a direct stream.
        rows.first_position, rows.count = done, min(count - done, p.tile_bytes // (8 * rows.size) * 4)
        if stride == width:
            read_into(&p.source, item.source, first + done * stride, rows.count * width, item.tile)
        else:
            for row in range(rows.count):
                read_into(&p.source, item.source, first + (done + row) * stride, width, item.tile + row * rows.size)
        fold(&rows, False, p.operation, p.lane, p.source.working)
        done, rows.is_fresh = done + rows.count, False


cdef void across(const FoldPass *p, FoldItem *item) noexcept nogil:
    """A strip of columns. Narrow rows are taken several abreast, and the accumulators then folded in halves."""
    cdef Py_ssize_t width = item.width * p.abreast, count = item.length // p.abreast
    cdef Py_ssize_t left_over = item.length % p.abreast * p.inner
    cdef FoldRows half = rows_of(p, item, NULL, 1, 0, 0)
    join_rows(p, item, item.first, count, p.inner * p.abreast, width, start_columns(p, item, width))
    if left_over:
        join_rows(p, item, item.first + count * width, 1, left_over, left_over, False)
    while width > item.width:
        width //= 2
        half.size = width * v.size_of(p.lane)
        half.source = item.values + half.size
        fold(&half, False, SUM if p.operation == SUM_OF_SQUARES else p.operation, p.lane, p.lane)


cdef void widen_positions(const FoldPass *p, const FoldItem *item, Py_ssize_t count, int64_t *positions) noexcept nogil:
    cdef Vec start = v.splat(S64, item.start), found
    cdef const char *narrow = item.positions
    cdef bint are_spaced = v.size_of(p.lane) == 8
    cdef Py_ssize_t at = 0
    while at < count:
        if are_spaced:
            found = v.bit_and(v.load(narrow + 8 * at), v.splat(S64, v.highest(S32)))
        else:
            found = v.load_as(S64, S32, narrow + 4 * at, v.lanes(S64))
        if at + v.lanes(S64) <= count:
            v.store(positions + at, v.add(S64, found, start))
        else:
            v.store_first(positions + at, v.add(S64, found, start), 8 * (count - at))
        at += v.lanes(S64)


cdef void emit(const FoldPass *p, const FoldItem *item, char **operands, Py_ssize_t first) noexcept nogil:
    cdef Py_ssize_t count = item.slabs * item.width, at, slab
    cdef const int64_t *earlier = <const int64_t *>operands[EARLIER_POSITIONS]
    cdef int64_t *positions
    if operands[VALUES] != NULL:
        write(&p.values, operands[VALUES], first, count, read(&p.finish, item.values, 0, count, item.tile))
    if operands[POSITIONS] != NULL:
        positions = <int64_t *>place(&p.positions, operands[POSITIONS], first, item.tile)
        widen_positions(p, item, count, positions)
        if earlier != NULL:
            for at in range(count):
                slab = item.outer + at // item.width
                positions[at] = earlier[(slab * p.length + positions[at]) * p.inner + item.column + at % item.width]
        write(&p.positions, operands[POSITIONS], first, count, <char *>positions)


cdef void fold_item(const FoldPass *p, FoldItem *item, char **operands, Py_ssize_t block) noexcept nogil:
    cdef Py_ssize_t first = (item.outer * p.blocks + block) * p.inner + item.column
    cdef char *own_values = item.values
    item.source = operands[SOURCE]
    if p.route == ALONG:
        along(p, item)
    elif p.route == ACROSS:
        if p.folds_in_place and item.width * v.size_of(p.lane) % VEC_BYTES == 0:
            item.values = place(&p.values, operands[VALUES], first, own_values)
        across(p, item)
    elif p.route == TRANSPOSED:
        transposed(p, item)
    else:
        planes(p, item)
    emit(p, item, operands, first)
    if p.route == ACROSS:
        item.values = own_values


cdef void fold_both(const FoldPass *p, FoldItem *item, char **operands, Py_ssize_t block) noexcept nogil:
    fold_item(p, item, operands, block)
    fold_item(p + 1, item, operands + <int>OPERAND_COUNT, block)


cdef void fold_moments(const FoldPass *p, FoldItem *given, char **operands, Py_ssize_t block) noexcept nogil:
    """A pair of a sum and a sum of squares, in one loop."""
    cdef FoldItem item = given[0]
    cdef const char *source = read(&p.source, operands[SOURCE], item.first, item.slabs * item.length, item.tile)
    cdef FoldRows rows = rows_of(p, &item, source, item.slabs, item.length, item.length)
    if p.lane == F64:
        moments_along(&rows, <double *>item.positions)
    else:
        byte_moments_along(&rows, <int32_t *>item.positions)
    emit(p, &item, operands, item.outer * p.blocks + block)
    item.values = item.positions
    emit(p + 1, &item, operands + <int>OPERAND_COUNT, item.outer * p.blocks + block)


cdef void fold_extremes(const FoldPass *p, FoldItem *item, char **operands, Py_ssize_t block) noexcept nogil:
    """A pair of a minimum and a maximum. Most blocks beat neither so far, and one quick loop shows that."""
    cdef const char *row = place(&p.source, operands[SOURCE], item.first, NULL)
    cdef Py_ssize_t size = item.length * v.size_of(p.lane), index
    cdef Vec flip = v.splat(p.lane, p[1].flip)
    cdef bint is_within
    if block == p.blocks - 1:  # It may end within a vector.
        is_within = False
    elif p.lane == F32:
        is_within = stays_within(F32, row, size, v.zero(), item.bounds)
    elif v.size_of(p.lane) == 1:
        is_within = stays_within(S8, row, size, flip, item.bounds)
    else:
        is_within = stays_within(S16, row, size, flip, item.bounds)
    if not is_within:
        fold_both(p, item, operands, block)
        return
    for index in range(2):
        start_columns(p + index, item, 4)
        emit(p + index, item, operands + index * OPERAND_COUNT, item.outer * p.blocks + block)


ctypedef void (*FoldBlock)(const FoldPass *p, FoldItem *item, char **operands, Py_ssize_t block) noexcept nogil


cdef void fold_window(
    FoldBlock fold, const FoldPass *p, char **operands, const Window *window, char *scratch, Vec *bounds
) noexcept nogil:
    cdef Py_ssize_t block, strip
    cdef FoldItem item
    item.outer, item.tile, item.transposed = window.start[0], scratch, scratch + p.tile_bytes
    item.values, item.positions, item.bounds = scratch + 2 * p.tile_bytes, scratch + 3 * p.tile_bytes, bounds
    while item.outer < window.stop[0]:
        item.slabs = min(p.slabs, window.stop[0] - item.outer)
        for block in range(window.start[1], window.stop[1]):
            item.start = block * p.block
            item.length = p.block if block < p.blocks - 1 else p.length - item.start
            for strip in range(window.start[2], window.stop[2]):
                item.column = strip * p.strip
                item.width = min(p.strip, p.inner - item.column)
                item.first = (item.outer * p.length + item.start) * p.inner + item.column
                fold(p, &item, operands, block)
        item.outer += item.slabs


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    fold_window(fold_item, <const FoldPass *>parameters, operands, window, scratch, NULL)


cdef void run_moments(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const FoldPass *p = <const FoldPass *>parameters
    cdef bint widens = (p.source.working == F32 and p.lane == F64) or (p.source.working == U8 and p.lane == S32)
    cdef bint has_one_loop = p.route == ALONG and widens
    fold_window(fold_moments if has_one_loop else fold_both, p, operands, window, scratch, NULL)


cdef void run_extremes(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """Only the first pass may skip blocks. In later ones, the two folds read their own partial results."""
    cdef const FoldPass *p = <const FoldPass *>parameters
    cdef bint is_first = operands[SOURCE] == operands[<int>OPERAND_COUNT]
    cdef bint reads_in_place = p.route == ALONG and p.source.is_direct and p.source.stored == p.lane
    cdef Vec[2] bounds
    cdef int index
    if not (is_first and reads_in_place and (p.lane == F32 or v.size_of(p.lane) <= 2)):
        fold_window(fold_both, p, operands, window, scratch, NULL)
        return
    for index in range(2):  # Nothing lies within these.
        bounds[index] = v.bit_xor(v.splat(p.lane, p[index].identity), v.splat(p.lane, p[1].flip))
    fold_window(fold_extremes, p, operands, window, scratch, bounds)


VECTOR_BYTES = VEC_BYTES


def plan(FoldPass parameters):
    return bind(run, &parameters, sizeof(parameters))


def moments(Pair parameters):
    return bind(run_moments, &parameters, sizeof(parameters))


def extremes(Pair parameters):
    return bind(run_extremes, &parameters, sizeof(parameters))


def wide_mean(finish.WideMean parameters):
    return bind(finish.run_wide_mean, &parameters, sizeof(parameters))


def deviation(Deviation parameters):
    return bind(run_deviation, &parameters, sizeof(parameters))


def coordinates(finish.Coordinates parameters):
    return bind(finish.run_coordinates, &parameters, sizeof(parameters))
