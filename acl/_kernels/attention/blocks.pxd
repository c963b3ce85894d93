"""softmax(scale * q @ k + mask) @ v in float32, for a few vectors of queries and a block of keys at a time.

Vectors run along the queries. So softmax needs nothing across lanes, and keys and values are read in place at any
strides. Each block rescales what the earlier ones summed, so the scores are never stored whole.
"""

from libc.float cimport FLT_MAX

from acl._kernels cimport simd as v
from acl._kernels.simd cimport maths as m
from acl._kernels.scheduler.plan cimport Address
from acl._kernels.simd cimport F32, VEC_BYTES, Vec


cdef extern from "attention/attention_tile.h" nogil:
    enum:
        TILE_ROWS, QUERY_VECTORS

    ctypedef struct Factors:
        const char *start
        Py_ssize_t rows, row_stride, depth, depth_stride

    void multiply_lines(int vectors, Vec *lines, Factors a, const Vec *right, bint adds)
    void columns_to_lines(Vec *lines, const char *rows, Py_ssize_t pitch, Vec factor)
    void lines_to_columns(char *rows, Py_ssize_t pitch, const Vec *lines)

cdef enum:
    QUERIES, KEYS, VALUES, MASK, RESULT, OPERANDS
    KEY_BLOCK = 64


cdef struct Attention:
    Py_ssize_t queries, keys, depth, value_depth
    Py_ssize_t tile_queries
    Address starts  # For each head, a byte offset into each operand.
    Py_ssize_t[OPERANDS] row_strides, column_strides
    float scale
    bint has_mask, is_guarded


cdef struct Tile:
    # Lines of QUERY_VECTORS vectors in scratch, of which `count` lanes hold queries.
    Vec *queries
    Vec *scores
    Vec *sums
    Vec *peaks
    Vec *totals
    Py_ssize_t count


cdef inline void take_queries(const Attention *p, Tile *tile, int vector, const char *source) noexcept nogil:
    """Transpose and scale a vector's worth of rows."""
    cdef Py_ssize_t lanes = v.lanes(F32), count = min(lanes, tile.count - vector * lanes)
    cdef Py_ssize_t pitch = p.row_strides[QUERIES], squared = p.depth // 4 * 4 if count == lanes else 0, at, i
    cdef Vec *lines = tile.queries + vector
    for at in range(0, squared, 4):
        columns_to_lines(lines + at * QUERY_VECTORS, source + 4 * at, pitch, v.splat_f32(p.scale))
    for at in range(squared, p.depth):
        lines[at * QUERY_VECTORS] = v.zero()
        for i in range(count):
            (<float *>&lines[at * QUERY_VECTORS])[i] = (<const float *>(source + i * pitch))[at] * p.scale


cdef inline void give_results(const Attention *p, Tile *tile, int vector, char *target) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F32), count = min(lanes, tile.count - vector * lanes)
    cdef Py_ssize_t pitch = p.row_strides[RESULT], squared = p.value_depth // 4 * 4 if count == lanes else 0, at, i
    cdef Vec *lines = tile.sums + vector
    cdef Vec total = tile.totals[vector], factor = v.div(F32, v.splat_f32(1), total)
    cdef Vec kept = v.less(F32, v.zero(), total) if p.is_guarded else v.bit_not(v.zero())
    for at in range(p.value_depth):
        lines[at * QUERY_VECTORS] = v.bit_and(v.mul(F32, lines[at * QUERY_VECTORS], factor), kept)
    for at in range(0, squared, 4):
        lines_to_columns(target + 4 * at, pitch, lines + at * QUERY_VECTORS)
    for at in range(squared, p.value_depth):
        for i in range(count):
            (<float *>(target + i * pitch))[at] = (<const float *>&lines[at * QUERY_VECTORS])[i]


cdef inline Vec mask_for(
    const Attention *p, const char *mask, Py_ssize_t key, Py_ssize_t vector, Py_ssize_t size
) noexcept nogil:
    mask += key * p.row_strides[MASK]
    return v.load_first(mask + vector * VEC_BYTES, size) if p.column_strides[MASK] else v.broadcast(F32, mask)


cdef inline void weigh(
    const Attention *p, Tile *tile, int vector, Py_ssize_t earlier_keys, Py_ssize_t keys, const char *mask
) noexcept nogil:
    """Turn a block's scores into weights under the highest score so far, and bring the earlier sums under it too."""
    cdef Vec *scores = tile.scores + vector
    cdef Vec *sums = tile.sums + vector
    cdef Vec peak = tile.peaks[vector], block_peak = peak, total = v.zero(), score, shrink
    cdef Py_ssize_t key, at, size = min(VEC_BYTES, 4 * tile.count - vector * VEC_BYTES)
    for key in range(keys):
        score = scores[key * QUERY_VECTORS]
        if p.has_mask:
            score = v.add(F32, score, mask_for(p, mask, key, vector, size))
            scores[key * QUERY_VECTORS] = score
        # Two chains, since a maximum's latency is longer than the rest of this loop.
        peak, block_peak = block_peak, v.max(F32, peak, score)
    peak = v.max(F32, peak, block_peak)
    for key in range(keys):
        score = m.exp_nonpositive(v.sub(F32, scores[key * QUERY_VECTORS], peak))
        scores[key * QUERY_VECTORS] = score
        total = v.add(F32, total, score)
    shrink = m.exp_nonpositive(v.sub(F32, tile.peaks[vector], peak))
    tile.peaks[vector], tile.totals[vector] = peak, v.fma(F32, tile.totals[vector], shrink, total)
    for at in range(p.value_depth if earlier_keys else 0):
        sums[at * QUERY_VECTORS] = v.mul(F32, sums[at * QUERY_VECTORS], shrink)


cdef inline bint is_hidden(const Attention *p, const Tile *tile, Py_ssize_t keys, const char *mask) noexcept nogil:
    """Whether the mask swamps all of a block's scores, and each query has met a key that it doesn't swamp."""
    cdef Vec swamping = v.splat_f32(-1e30), seen
    cdef Py_ssize_t vector, key, size, lane
    for vector in range((tile.count + v.lanes(F32) - 1) // v.lanes(F32)):
        size = min(VEC_BYTES, 4 * tile.count - vector * VEC_BYTES)
        seen = v.less(F32, tile.peaks[vector], v.splat_f32(-1e29))
        for key in range(keys):
            seen = v.bit_or(seen, v.bit_not(v.less(F32, mask_for(p, mask, key, vector, size), swamping)))
        for lane in range(size // 4):
            if (<const float *>&seen)[lane] != 0:
                return False
    return True


cdef inline void attend(const Attention *p, char **operands, Py_ssize_t count, Vec *scratch) noexcept nogil:
    """`operands` point at one head, and at the first of `count` queries."""
    cdef Py_ssize_t lanes = v.lanes(F32), first = 0, keys
    cdef Factors factors
    cdef const char *mask
    cdef int vectors = (count + lanes - 1) // lanes, vector
    cdef Tile tile
    tile.count, tile.peaks, tile.totals = count, scratch, scratch + QUERY_VECTORS
    tile.scores = tile.totals + QUERY_VECTORS
    tile.queries = tile.scores + KEY_BLOCK * QUERY_VECTORS
    tile.sums = tile.queries + p.depth * QUERY_VECTORS
    for vector in range(vectors):
        take_queries(p, &tile, vector, operands[QUERIES] + vector * lanes * p.row_strides[QUERIES])
        tile.peaks[vector], tile.totals[vector] = v.splat_f32(-FLT_MAX), v.zero()
    while first < p.keys:
        keys, mask = min(<Py_ssize_t>KEY_BLOCK, p.keys - first), operands[MASK] + first * p.row_strides[MASK]
        if p.has_mask and is_hidden(p, &tile, keys, mask):
            first += keys
            continue
        factors = Factors(operands[KEYS] + first * p.column_strides[KEYS], keys, p.column_strides[KEYS],
                          p.depth, p.row_strides[KEYS])
        multiply_lines(vectors, tile.scores, factors, tile.queries, False)
        for vector in range(vectors):
            weigh(p, &tile, vector, first, keys, mask)
        factors = Factors(operands[VALUES] + first * p.row_strides[VALUES], p.value_depth,
                          p.column_strides[VALUES], keys, p.row_strides[VALUES])
        multiply_lines(vectors, tile.sums, factors, tile.scores, first > 0)
        first += keys
    for vector in range(vectors):
        give_results(p, &tile, vector, operands[RESULT] + vector * lanes * p.row_strides[RESULT])
