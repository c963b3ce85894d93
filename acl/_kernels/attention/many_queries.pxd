"""Attention for a tile of a few vectors of queries, and a block of keys at a time.

Vectors run along the queries. So softmax needs nothing across lanes, and keys and values are read in place at any
strides. Each block rescales what the earlier ones summed, so the scores are never stored whole.
"""

from libc.math cimport INFINITY, fabsf
from libc.stdint cimport int32_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.attention.heads cimport (
    BIAS, KEEP, KEYS, QUERIES, RESULT, VALUES, Attention, Head, Mask, Span, are_below, capped, has_masks,
    lowest_peak, mend_result, read_mask, row_of, sink_of, span_of, weight_of
)
from acl._kernels.simd cimport F32, S32, VEC_BYTES, Vec

cdef extern from "attention/many_queries.h" nogil:
    enum:
        TILE_ROWS, QUERY_VECTORS

    ctypedef struct Factors:
        const char *start
        Py_ssize_t rows, row_stride, depth, depth_stride

    void multiply_tile(int vectors, Vec *lines, Factors a, const Vec *right, bint adds)
    void columns_to_lines(Vec *lines, const char *rows, Py_ssize_t pitch, Vec factor)
    void lines_to_columns(char *rows, Py_ssize_t pitch, const Vec *lines)
    void mask_lines(Vec *scores, const char *added, const char *kept, Py_ssize_t pitch)

cdef enum:
    KEY_BLOCK = 64


cdef struct QueryTile:
    Py_ssize_t first, count
    int vectors
    bint has_sums
    # In scratch, lines of QUERY_VECTORS vectors with a lane for each query.
    Vec *peaks
    Vec *totals
    Vec *starts  # Each query's span, counted from the start of the block.
    Vec *stops
    Vec *scores
    Vec *queries
    Vec *sums
    # In scratch, the masks of a block, with a row for each query. The pitch is 0 if they all have the same.
    char *added
    char *kept
    Py_ssize_t mask_pitch


cdef enum MaskEffect:
    CHANGES_NONE, CHANGES_SOME, SWAMPS_ALL


cdef inline Py_ssize_t tile_bytes(Py_ssize_t depth, Py_ssize_t value_depth) noexcept nogil:
    return (4 + 3 * KEY_BLOCK + depth + value_depth + TILE_ROWS) * QUERY_VECTORS * VEC_BYTES


cdef inline void lay_out(const Attention *p, QueryTile *tile, Vec *scratch) noexcept nogil:
    tile.peaks, tile.totals = scratch, scratch + QUERY_VECTORS
    tile.starts, tile.stops = scratch + 2 * QUERY_VECTORS, scratch + 3 * QUERY_VECTORS
    tile.scores = scratch + 4 * QUERY_VECTORS
    tile.added = <char *>(tile.scores + KEY_BLOCK * QUERY_VECTORS)
    tile.kept = <char *>(tile.scores + 2 * KEY_BLOCK * QUERY_VECTORS)
    tile.queries = tile.scores + 3 * KEY_BLOCK * QUERY_VECTORS
    tile.sums = tile.queries + p.depth * QUERY_VECTORS
    tile.mask_pitch = 4 * KEY_BLOCK if p.row_strides[BIAS] or p.row_strides[KEEP] else 0


cdef inline Py_ssize_t query_in(const QueryTile *tile, Py_ssize_t lane) noexcept nogil:
    """Lanes past the last query repeat it."""
    return tile.first + min(lane, tile.count - 1)


cdef inline void take_queries(const Attention *p, const Head *head, QueryTile *tile, int vector) noexcept nogil:
    """Transpose and scale a vector's worth of rows."""
    cdef Py_ssize_t lanes = v.lanes(F32), count = min(lanes, tile.count - vector * lanes)
    cdef Py_ssize_t pitch = p.row_strides[QUERIES], squared = p.depth // 4 * 4 if count == lanes else 0, at, i
    cdef const char *source = row_of(p, head, QUERIES, tile.first + vector * lanes)
    cdef Vec *lines = tile.queries + vector
    for at in range(0, squared, 4):
        columns_to_lines(lines + at * QUERY_VECTORS, source + 4 * at, pitch, v.splat_f32(p.scale))
    for at in range(squared, p.depth):
        lines[at * QUERY_VECTORS] = v.zero()
        for i in range(count):
            (<float *>&lines[at * QUERY_VECTORS])[i] = (<const float *>(source + i * pitch))[at] * p.scale


cdef inline void give_results(const Attention *p, const Head *head, QueryTile *tile, int vector) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F32), count = min(lanes, tile.count - vector * lanes)
    cdef Py_ssize_t pitch = p.row_strides[RESULT], squared = p.value_depth // 4 * 4 if count == lanes else 0, at, i
    cdef char *target = row_of(p, head, RESULT, tile.first + vector * lanes)
    cdef Vec *lines = tile.sums + vector
    cdef Vec factor = v.div(F32, v.splat_f32(1), tile.totals[vector])
    for at in range(p.value_depth):
        lines[at * QUERY_VECTORS] = v.mul(F32, lines[at * QUERY_VECTORS], factor)
    for at in range(0, squared, 4):
        lines_to_columns(target + 4 * at, pitch, lines + at * QUERY_VECTORS)
    for at in range(squared, p.value_depth):
        for i in range(count):
            (<float *>(target + i * pitch))[at] = (<const float *>&lines[at * QUERY_VECTORS])[i]
    for i in range(vector * lanes, vector * lanes + count):
        if not (<const float *>tile.totals)[i] > 0:
            mend_result(p, head, tile.first + i, (<const float *>tile.totals)[i])


# ---- Masks ----

cdef inline MaskEffect take_masks(const Attention *p, const Head *head, QueryTile *tile, Span block) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F32), keys = block.stop - block.start, row, at, count
    cdef Vec changed = v.zero(), heard = v.zero(), inside
    cdef Mask mask
    for row in range(tile.vectors * lanes if tile.mask_pitch else 1):
        at = 0
        while at < keys:
            count = min(lanes, keys - at)
            mask, inside = read_mask(p, head, query_in(tile, row), block.start + at, count), v.first_lanes(F32, count)
            v.store(tile.added + row * tile.mask_pitch + 4 * at, mask.added)
            v.store(tile.kept + row * tile.mask_pitch + 4 * at, mask.kept)
            changed = v.bit_or(changed, v.and_not(inside, v.bit_and(mask.kept, v.equal(F32, mask.added, v.zero()))))
            heard = v.bit_or(heard, v.and_not(inside, v.less(F32, mask.added, v.splat_f32(-1e30))))
            at += lanes
    if not v.any(changed):
        return CHANGES_NONE
    return CHANGES_SOME if v.any(heard) else SWAMPS_ALL


cdef inline bint can_skip(const Attention *p, const Head *head, const QueryTile *tile, Span block) noexcept nogil:
    """Whether a block whose masks are all below -1e30 adds exactly nothing.

    Each query must have met a far higher score, no product may be large enough to make up the difference, and no value
    may turn its weight of 0 into NaN.
    """
    cdef int vector
    for vector in range(tile.vectors):
        if v.any(v.bit_not(v.less(F32, v.splat_f32(-1e29), tile.peaks[vector]))):
            return False
    return (
        fabsf(p.scale) * p.depth < 1e9
        and are_below(p, head, QUERIES, Span(tile.first, tile.first + tile.count), 1e9)
        and are_below(p, head, KEYS, block, 1e9)
        and are_below(p, head, VALUES, block, INFINITY)
    )


cdef inline void apply_masks(const Head *head, QueryTile *tile, int vector, Py_ssize_t keys) noexcept nogil:
    cdef Py_ssize_t start = vector * v.lanes(F32) * tile.mask_pitch, key
    cdef const char *kept = NULL
    for key in range(0, keys, 4):
        if head.operands[KEEP]:
            kept = tile.kept + start + 4 * key
        mask_lines(tile.scores + key * QUERY_VECTORS + vector, tile.added + start + 4 * key, kept, tile.mask_pitch)


# ---- Rules, in a block that some queries see only a part of ----

cdef inline void take_spans(const Attention *p, const Head *head, QueryTile *tile, Span block) noexcept nogil:
    cdef Py_ssize_t lane
    cdef Span span
    for lane in range(tile.vectors * v.lanes(F32)):
        span = span_of(p, head, query_in(tile, lane))
        (<int32_t *>tile.starts)[lane] = min(max(span.start, block.start), block.stop) - block.start
        (<int32_t *>tile.stops)[lane] = min(max(span.stop, block.start), block.stop) - block.start


cdef inline Vec who_sees(const QueryTile *tile, int vector, Py_ssize_t key) noexcept nogil:
    cdef Vec here = v.splat(S32, key)
    return v.and_not(v.less(S32, here, tile.stops[vector]), v.less(S32, here, tile.starts[vector]))


cdef inline void apply_spans(QueryTile *tile, int vector, Py_ssize_t keys) noexcept nogil:
    cdef Vec *score = tile.scores + vector
    cdef Py_ssize_t key
    for key in range(keys):
        score[0] = v.select(F32, who_sees(tile, vector, key), score[0], v.splat_f32(-INFINITY))
        score += QUERY_VECTORS


cdef inline void add_seen_values(QueryTile *tile, int vector, Factors values) noexcept nogil:
    """The slow way, which keeps a value that isn't finite from the queries that don't see it."""
    cdef Py_ssize_t key, at
    cdef Vec product
    cdef Vec *sums
    for key in range(values.depth):
        for at in range(values.rows):
            product = v.broadcast(F32, values.start + key * values.depth_stride + at * values.row_stride)
            product = v.mul(F32, product, tile.scores[key * QUERY_VECTORS + vector])
            sums = tile.sums + at * QUERY_VECTORS + vector
            sums[0] = v.add(F32, sums[0], v.bit_and(product, who_sees(tile, vector, key)))


# ---- A block ----

cdef inline void weigh(const Attention *p, QueryTile *tile, int vector, Py_ssize_t keys) noexcept nogil:
    """Turn a block's scores into weights under the highest score so far, and bring the earlier sums under it too."""
    cdef Vec *scores = tile.scores + vector
    cdef Vec *sums = tile.sums + vector
    cdef Vec peak = tile.peaks[vector], other_peak = peak, total = v.zero(), weight, shrink
    cdef Py_ssize_t key, at
    for key in range(keys):
        # Two chains, since a maximum's latency is longer than the rest of this loop.
        peak, other_peak = other_peak, v.max(F32, peak, scores[key * QUERY_VECTORS])
    peak = v.max(F32, peak, other_peak)
    for key in range(keys):
        weight = weight_of(scores[key * QUERY_VECTORS], peak)
        scores[key * QUERY_VECTORS] = weight
        total = v.add(F32, total, weight)
    shrink = weight_of(tile.peaks[vector], peak)
    tile.peaks[vector], tile.totals[vector] = peak, v.fma(F32, tile.totals[vector], shrink, total)
    for at in range(p.value_depth if tile.has_sums else 0):
        sums[at * QUERY_VECTORS] = v.mul(F32, sums[at * QUERY_VECTORS], shrink)


cdef inline void start_sums(const Attention *p, QueryTile *tile) noexcept nogil:
    if not tile.has_sums:
        memset(tile.sums, 0, p.value_depth * QUERY_VECTORS * VEC_BYTES)


cdef inline void attend_to_block(
    const Attention *p, const Head *head, QueryTile *tile, Span block, bint is_seen_by_all
) noexcept nogil:
    cdef Py_ssize_t keys = block.stop - block.start, key
    cdef MaskEffect effect = take_masks(p, head, tile, block) if has_masks(head) else CHANGES_NONE
    cdef Factors factors
    cdef int vector
    if effect == SWAMPS_ALL and can_skip(p, head, tile, block):
        return
    if not is_seen_by_all:
        take_spans(p, head, tile, block)

    factors = Factors(row_of(p, head, KEYS, block.start), keys, p.row_strides[KEYS],
                      p.depth, p.column_strides[KEYS])
    multiply_tile(tile.vectors, tile.scores, factors, tile.queries, False)
    for vector in range(tile.vectors):
        for key in range(keys if p.softcap else 0):
            tile.scores[key * QUERY_VECTORS + vector] = capped(p, tile.scores[key * QUERY_VECTORS + vector])
        if effect != CHANGES_NONE:
            apply_masks(head, tile, vector, keys)
        if not is_seen_by_all:
            apply_spans(tile, vector, keys)
        weigh(p, tile, vector, keys)

    factors = Factors(row_of(p, head, VALUES, block.start), p.value_depth, p.column_strides[VALUES],
                      keys, p.row_strides[VALUES])
    if is_seen_by_all or are_below(p, head, VALUES, block, INFINITY):
        multiply_tile(tile.vectors, tile.sums, factors, tile.scores, tile.has_sums)
    else:
        start_sums(p, tile)
        for vector in range(tile.vectors):
            add_seen_values(tile, vector, factors)
    tile.has_sums = True


cdef inline void attend_with_tile(
    const Attention *p, const Head *head, Py_ssize_t first, Py_ssize_t count, Vec *scratch
) noexcept nogil:
    """The results of `count` queries of one head, from `first` on."""
    cdef Span earliest = span_of(p, head, first), latest = span_of(p, head, first + count - 1)
    cdef Span block = Span(earliest.start, earliest.start)
    cdef Vec sink = v.splat_f32(sink_of(head))
    cdef QueryTile tile
    cdef int vector
    tile.first, tile.count, tile.vectors, tile.has_sums = first, count, (count - 1) // v.lanes(F32) + 1, False
    lay_out(p, &tile, scratch)
    for vector in range(tile.vectors):
        take_queries(p, head, &tile, vector)
        tile.peaks[vector] = v.max(F32, lowest_peak(), sink)
        tile.totals[vector] = weight_of(sink, tile.peaks[vector])
    while block.stop < latest.stop:
        block = Span(block.stop, min(block.stop + KEY_BLOCK, latest.stop))
        attend_to_block(p, head, &tile, block, latest.start <= block.start and block.stop <= earliest.stop)
    start_sums(p, &tile)
    for vector in range(tile.vectors):
        give_results(p, head, &tile, vector)
