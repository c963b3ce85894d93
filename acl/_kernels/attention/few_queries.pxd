"""Attention for one or a few queries, where the time goes into reading the keys and values.

A group of heads that share their keys takes each block of them once. A decoder may have fewer groups than there are
threads, so a group's keys are split too, if they are many. Each split leaves a partial result for each query, and a
second pass merges them.
"""

from libc.math cimport INFINITY
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.attention.heads cimport (
    KEYS, OPERANDS, QUERIES, RESULT, VALUES, Attention, Head, Mask, Span, capped, find_head, has_masks,
    lowest_peak, mend_result, read_mask, row_of, sink_of, span_of, weight_of
)
from acl._kernels.attention.leading_axes cimport step_inner_axis
from acl._kernels.simd cimport F32, VEC_BYTES, Vec

cdef extern from "attention/few_queries.h" nogil:
    enum:
        HEADS_AT_ONCE

    ctypedef struct Pitched:
        char *start
        Py_ssize_t pitch

    ctypedef struct Lookahead:
        Pitched keys, values
        Py_ssize_t rows, row_bytes, at

    void fetch_lines(Lookahead *next, int lines)
    char *row_at(Pitched rows, Py_ssize_t row)
    void score_keys(int heads, Pitched scores, Pitched queries, Pitched keys, Py_ssize_t count, Py_ssize_t depth,
                    Lookahead *next)
    void add_values(int heads, Pitched sums, Pitched weights, Pitched values, Py_ssize_t count, Py_ssize_t depth,
                    Lookahead *next)

cdef enum:
    MOST_KEYS = 32  # The most in a block. It shares the first cache with the next one.
    SUMS_START = 64  # A partial result is a cache line that holds a `Partial`, and then its weighted sum of values.


cdef struct Partial:
    float peak, total


cdef struct Group:
    char *partials  # This split's first. They are in the order of heads, queries and splits.
    # In scratch.
    Pitched scores, queries, keys, values
    Head *heads


cdef inline Py_ssize_t padded_bytes(Py_ssize_t floats) noexcept nogil:
    """Whole cache lines, which are whole vectors too."""
    return (4 * floats + 63) // 64 * 64


cdef inline Py_ssize_t partial_bytes(Py_ssize_t value_depth) noexcept nogil:
    return SUMS_START + padded_bytes(value_depth)


cdef inline Py_ssize_t lay_out_group(
    Group *group, size_t scratch, Py_ssize_t heads, Py_ssize_t queries, Py_ssize_t depth, Py_ssize_t value_depth
) noexcept nogil:
    """Share out the scratch, and return its size."""
    cdef size_t end = scratch
    group.scores = Pitched(<char *>end, 4 * MOST_KEYS)
    end += HEADS_AT_ONCE * group.scores.pitch
    group.queries = Pitched(<char *>end, padded_bytes(depth))
    end += queries * heads * group.queries.pitch
    group.keys = Pitched(<char *>end, padded_bytes(depth))
    end += MOST_KEYS * group.keys.pitch
    group.values = Pitched(<char *>end, padded_bytes(value_depth))
    end += MOST_KEYS * group.values.pitch
    group.heads = <Head *>end
    return end + heads * sizeof(Head) - scratch


cdef inline char *partial_of(const Attention *p, const Group *group, Py_ssize_t head, Py_ssize_t query) noexcept nogil:
    return group.partials + (head * p.queries + query) * p.splits * partial_bytes(p.value_depth)


cdef inline void start_query(const Attention *p, Group *group, Py_ssize_t head, Py_ssize_t query) noexcept nogil:
    cdef const char *source = row_of(p, &group.heads[head], QUERIES, query)
    cdef char *target = row_at(group.queries, query * p.group + head)
    cdef char *partial = partial_of(p, group, head, query)
    cdef Py_ssize_t at = 0, size
    cdef Vec scaled
    while at < 4 * p.depth:
        size = min(<Py_ssize_t>VEC_BYTES, 4 * p.depth - at)
        scaled = v.mul(F32, v.load_first(source + at, size), v.splat_f32(p.scale))
        v.store(target + at, scaled)
        at += VEC_BYTES
    (<Partial *>partial)[0] = Partial(v.first_f32(lowest_peak()), 0)
    memset(partial + SUMS_START, 0, padded_bytes(p.value_depth))


cdef inline Pitched dense_rows(
    const Attention *p, const Head *head, int operand, Span block, Pitched spare
) noexcept nogil:
    """A block of keys or values where it lies, or a copy in `spare` if its rows aren't dense."""
    cdef Py_ssize_t stride = p.column_strides[operand], key, at
    cdef Pitched rows = Pitched(row_of(p, head, operand, block.start), p.row_strides[operand])
    if stride == 4:
        return rows
    for at in range(p.depth if operand == KEYS else p.value_depth):
        for key in range(block.stop - block.start):
            (<float *>row_at(spare, key))[at] = (<const float *>(row_at(rows, key) + at * stride))[0]
    return spare


cdef inline void weigh_row(
    const Attention *p, const Head *head, Py_ssize_t query, Span seen, Vec *scores, char *partial
) noexcept nogil:
    """Turn a query's scores into weights under the highest score so far, and bring the earlier sums under it too."""
    cdef Py_ssize_t lanes = v.lanes(F32), keys = seen.stop - seen.start, vectors = (keys + lanes - 1) // lanes, i, count
    cdef Partial *state = <Partial *>partial
    cdef Vec *sums = <Vec *>(partial + SUMS_START)
    cdef Vec peak = v.splat_f32(state.peak), total = v.zero(), score, shrink
    cdef Mask mask
    for i in range(vectors):
        count, score = min(lanes, keys - i * lanes), scores[i]
        if p.softcap:
            score = capped(p, score)
        if has_masks(head):
            mask = read_mask(p, head, query, seen.start + i * lanes, count)
            score = v.add(F32, v.bit_and(score, mask.kept), mask.added)
        if count < lanes:
            score = v.select(F32, v.first_lanes(F32, count), score, v.splat_f32(-INFINITY))
        scores[i], peak = score, v.max(F32, peak, score)
    peak = v.fold(F32, peak, v.maximum)
    for i in range(vectors):
        scores[i] = weight_of(scores[i], peak)
        total = v.add(F32, total, scores[i])
    shrink = weight_of(v.splat_f32(state.peak), peak)
    for i in range((p.value_depth + lanes - 1) // lanes):
        sums[i] = v.mul(F32, sums[i], shrink)
    state.total = state.total * v.first_f32(shrink) + v.first_f32(v.fold(F32, total, v.add))
    state.peak = v.first_f32(peak)


cdef inline void attend_with_query(
    const Attention *p, Group *group, Py_ssize_t query, Span seen, Pitched keys, Pitched values, Lookahead *following
) noexcept nogil:
    """One query of every head in the group, and the keys of a block that it sees."""
    cdef Pitched queries, sums
    cdef Py_ssize_t first = 0, count = seen.stop - seen.start
    cdef int heads, i
    while first < p.group:
        heads = min(<Py_ssize_t>HEADS_AT_ONCE, p.group - first)
        queries = Pitched(row_at(group.queries, query * p.group + first), group.queries.pitch)
        score_keys(heads, group.scores, queries, keys, count, p.depth, following)
        for i in range(heads):
            weigh_row(p, &group.heads[first + i], query, seen, <Vec *>row_at(group.scores, i),
                      partial_of(p, group, first + i, query))
        sums.start = partial_of(p, group, first, query) + SUMS_START
        sums.pitch = p.queries * p.splits * partial_bytes(p.value_depth)
        add_values(heads, sums, group.scores, values, count, p.value_depth, following)
        first += heads


cdef inline Span split_of(const Attention *p, const Head *head, Py_ssize_t split) noexcept nogil:
    """The splits share the keys that are seen, which may be far fewer than a cache has room for."""
    cdef Span seen = Span(span_of(p, head, 0).start, span_of(p, head, p.queries - 1).stop)
    cdef Py_ssize_t share = (seen.stop - seen.start + p.splits - 1) // p.splits
    return Span(min(seen.start + split * share, seen.stop), min(seen.start + (split + 1) * share, seen.stop))


cdef inline Py_ssize_t block_length(Span keys) noexcept nogil:
    """Of the first block. They are about equal, so that each takes as long as fetching the next does."""
    cdef Py_ssize_t count = keys.stop - keys.start, blocks = max(1, (count + MOST_KEYS - 1) // MOST_KEYS)
    return min(count, ((count + blocks - 1) // blocks + 3) // 4 * 4)


cdef inline Lookahead first_block(const Attention *p, const Head *head, Span keys) noexcept nogil:
    return Lookahead(Pitched(row_of(p, head, KEYS, keys.start), p.row_strides[KEYS]),
                     Pitched(row_of(p, head, VALUES, keys.start), p.row_strides[VALUES]),
                     block_length(keys), 4 * max(p.depth, p.value_depth), 0)


cdef inline Lookahead start_of_split(const Attention *p, char **operands, Py_ssize_t index) noexcept nogil:
    cdef Head head
    find_head(p, operands, index // p.splits * p.group, &head)
    return first_block(p, &head, split_of(p, &head, index % p.splits))


cdef inline void fetch_rest(Lookahead *following) noexcept nogil:
    while following.rows:
        fetch_lines(following, 1)


cdef inline void attend_to_split(
    const Attention *p, char **operands, Py_ssize_t index, char *partials, char *scratch, Lookahead afterwards
) noexcept nogil:
    """The partial results of split `index % splits` of group `index // splits`. A lone split merges them too."""
    cdef Py_ssize_t first_head = index // p.splits * p.group, split = index % p.splits, head, query
    cdef Lookahead following
    cdef Pitched keys, values
    cdef Span own, block, seen
    cdef Group group
    lay_out_group(&group, <size_t>scratch, p.group, p.queries, p.depth, p.value_depth)
    group.partials = partials + (first_head * p.queries * p.splits + split) * partial_bytes(p.value_depth)
    find_head(p, operands, first_head, group.heads)
    for head in range(p.group):
        if head:
            group.heads[head] = group.heads[head - 1]
            step_inner_axis(p.axes, OPERANDS, group.heads[head].operands)
        for query in range(p.queries):
            start_query(p, &group, head, query)

    own = split_of(p, group.heads, split)
    while own.start < own.stop:
        block = Span(own.start, own.start + block_length(own))
        own.start = block.stop
        following = first_block(p, group.heads, own) if own.start < own.stop else afterwards
        keys = dense_rows(p, group.heads, KEYS, block, group.keys)
        values = dense_rows(p, group.heads, VALUES, block, group.values)
        for query in range(p.queries):
            seen = span_of(p, group.heads, query)
            seen = Span(max(seen.start, block.start), min(seen.stop, block.stop))
            if seen.start < seen.stop:
                attend_with_query(p, &group, query, seen, Pitched(row_at(keys, seen.start - block.start), keys.pitch),
                                  Pitched(row_at(values, seen.start - block.start), values.pitch), &following)
        fetch_rest(&following)
    if p.splits > 1:
        return
    for head in range(p.group):
        for query in range(p.queries):
            merge_splits(p, &group.heads[head], query, partial_of(p, &group, head, query), <Vec *>group.scores.start)


cdef inline void merge_splits(
    const Attention *p, const Head *head, Py_ssize_t query, char *partials, Vec *weights
) noexcept nogil:
    """One query's result, from its partial ones. `weights` has room for a vector per split."""
    cdef Pitched splits = Pitched(partials, partial_bytes(p.value_depth))
    cdef Vec sink = v.splat_f32(sink_of(head)), peak = v.max(F32, lowest_peak(), sink), total, result
    cdef Py_ssize_t split, at = 0
    cdef Partial state
    for split in range(p.splits):
        peak = v.max(F32, peak, v.splat_f32((<Partial *>row_at(splits, split)).peak))
    total = weight_of(sink, peak)
    for split in range(p.splits):
        state = (<Partial *>row_at(splits, split))[0]
        weights[split] = weight_of(v.splat_f32(state.peak), peak)
        total = v.fma(F32, weights[split], v.splat_f32(state.total), total)
    while at < 4 * p.value_depth:
        result = v.zero()
        for split in range(p.splits):
            result = v.fma(F32, weights[split], v.load(row_at(splits, split) + SUMS_START + at), result)
        v.store_first(row_of(p, head, RESULT, query) + at, v.div(F32, result, total),
                      min(<Py_ssize_t>VEC_BYTES, 4 * p.value_depth - at))
        at += VEC_BYTES
    if not v.first_f32(total) > 0:
        mend_result(p, head, query, v.first_f32(total))
