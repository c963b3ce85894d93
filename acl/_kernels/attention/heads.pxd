"""What attention's two paths share: its parameters, one head's operands, and which keys a query sees.

Two things hide a key. A *rule* (a count, the causal rule or a window) leaves each query one span of keys, and no key or
value outside it is felt. A *mask* changes a score, and the rest is arithmetic: a weight of 0 times a NaN is NaN.
"""

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, fabsf
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.attention.leading_axes cimport locate, read_integer
from acl._kernels.scheduler.plan cimport Address
from acl._kernels.simd cimport F32, S32, U8, VEC_BYTES, Vec
from acl._kernels.simd cimport maths as m

cdef enum:
    QUERIES, KEYS, VALUES, BIAS, KEEP, COUNTS, OFFSETS, SINKS, RESULT, OPERANDS


cdef struct Attention:
    Address axes
    Py_ssize_t queries, keys, depth, value_depth
    Py_ssize_t[OPERANDS] row_strides, column_strides  # Along the last two axes.
    int count_bytes, offset_bytes
    int64_t offset, window  # A window of 0 is none.
    float scale, softcap, fill
    bint fills_first, is_causal, is_guarded, clears_masked
    Py_ssize_t tiles  # For many queries: how many a head has.
    Py_ssize_t group, splits  # For few: how many heads read their keys together, and in how many parts.


cdef struct Head:
    char *operands[OPERANDS]
    Py_ssize_t count  # Of keys.
    int64_t position  # Of the first query, among the keys.


cdef struct Span:
    Py_ssize_t start, stop


cdef inline void find_head(const Attention *p, char **operands, Py_ssize_t index, Head *head) noexcept nogil:
    locate(p.axes, index, OPERANDS, operands, head.operands)
    head.count, head.position = p.keys, p.offset
    if operands[COUNTS]:
        head.count = max(0, min(read_integer(head.operands[COUNTS], p.count_bytes), p.keys))
    if operands[OFFSETS]:
        head.position += read_integer(head.operands[OFFSETS], p.offset_bytes)


cdef inline char *row_of(const Attention *p, const Head *head, int operand, Py_ssize_t row) noexcept nogil:
    return head.operands[operand] + row * p.row_strides[operand]


cdef inline Span span_of(const Attention *p, const Head *head, Py_ssize_t query) noexcept nogil:
    """The keys that the rules let a query see. Neither end moves back from one query to the next."""
    cdef int64_t after = head.position + query + 1
    cdef Span span
    span.stop = max(0, min(after, head.count)) if p.is_causal else head.count
    span.start = max(0, min(after - p.window, span.stop)) if p.window else 0
    return span


cdef inline float sink_of(const Head *head) noexcept nogil:
    """The score of a key that has no value. With none, it weighs nothing."""
    return (<const float *>head.operands[SINKS])[0] if head.operands[SINKS] else -INFINITY


cdef inline Vec lowest_peak() noexcept nogil:
    """The highest score before any is seen. It is finite, so that a score of -inf weighs 0 and not NaN."""
    return v.splat_f32(-FLT_MAX)


cdef inline Vec weight_of(Vec score, Vec peak) noexcept nogil:
    return m.exp_nonpositive(v.sub(F32, score, peak))


cdef inline Vec capped(const Attention *p, Vec score) noexcept nogil:
    cdef Vec cap = v.splat_f32(p.softcap)
    return v.mul(F32, cap, m.tanh(F32, v.div(F32, score, cap)))


# ---- Masks ----

cdef struct Mask:
    # A masked score is (score & kept) + added, so that one which is replaced leaves no trace.
    Vec kept, added


cdef inline bint has_masks(const Head *head) noexcept nogil:
    return head.operands[BIAS] != NULL or head.operands[KEEP] != NULL


cdef inline Vec read_bias(const char *source, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
    cdef Vec bias
    cdef Py_ssize_t lane
    if stride == 4:
        return v.load(source) if count == v.lanes(F32) else v.load_first(source, 4 * count)
    bias = v.broadcast(F32, source)
    for lane in range(count if stride else 0):
        (<float *>&bias)[lane] = (<const float *>(source + lane * stride))[0]
    return bias


cdef inline Vec read_keep(const char *source, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
    cdef Vec keep
    cdef Py_ssize_t lane
    if stride == 1 and count == v.lanes(F32):
        return v.load_as(S32, U8, source, v.lanes(F32))
    keep = v.splat(S32, source[0])
    for lane in range(count if stride else 0):
        (<int32_t *>&keep)[lane] = source[lane * stride]
    return keep


cdef inline Mask read_mask(
    const Attention *p, const Head *head, Py_ssize_t query, Py_ssize_t key, Py_ssize_t count
) noexcept nogil:
    """One query's masks for `count` keys from `key` on, which are at most a vector's worth."""
    cdef Mask mask
    cdef Vec fill = v.splat_f32(p.fill), keep
    cdef Py_ssize_t stride = p.column_strides[BIAS]
    mask.kept, mask.added = v.bit_not(v.zero()), v.zero()
    if head.operands[BIAS]:
        mask.added = read_bias(row_of(p, head, BIAS, query) + key * stride, stride, count)
    if head.operands[KEEP]:
        stride = p.column_strides[KEEP]
        keep = read_keep(row_of(p, head, KEEP, query) + key * stride, stride, count)
        mask.kept = v.bit_not(v.equal(S32, keep, v.zero()))
        mask.added = v.select(F32, mask.kept, mask.added, v.add(F32, fill, mask.added) if p.fills_first else fill)
    return mask


# ---- Rare values ----

cdef inline bint are_below(
    const Attention *p, const Head *head, int operand, Span rows, float limit
) noexcept nogil:
    """Whether some queries, keys or values all have magnitudes below `limit`. NaN has not."""
    cdef Py_ssize_t width = p.value_depth if operand == VALUES else p.depth, stride = p.column_strides[operand]
    cdef Py_ssize_t whole = width - width % v.lanes(F32) if stride == 4 else 0, row, at
    cdef const char *source
    cdef Vec largest = v.zero()
    for row in range(rows.start, rows.stop):
        source, at = row_of(p, head, operand, row), 0
        while at < whole:
            # As integers, magnitudes keep their order, and NaN comes last.
            largest = v.max(S32, largest, v.abs(F32, v.load(source + 4 * at)))
            at += VEC_BYTES // 4
        for at in range(whole, width):
            if not fabsf((<const float *>(source + at * stride))[0]) < limit:
                return False
    return not v.any(v.less_equal(S32, v.splat_f32(limit), largest))


cdef inline void mend_result(const Attention *p, const Head *head, Py_ssize_t query, float total) noexcept nogil:
    """For a query whose weights have a `total` of 0 or NaN, so that its result is NaN.

    If the rules leave it no key, that is 0. Otherwise its weights may be taken as 0, which only a value that isn't
    finite survives.
    """
    cdef Span span = span_of(p, head, query)
    cdef float *result = <float *>row_of(p, head, RESULT, query)
    cdef Py_ssize_t key, at
    if span.start < span.stop and not (p.is_guarded or p.clears_masked and total == 0):
        return
    memset(result, 0, 4 * p.value_depth)
    if not are_below(p, head, VALUES, span, INFINITY):
        for key in range(span.start, span.stop):
            for at in range(p.value_depth):
                result[at] += 0 * (<const float *>(row_of(p, head, VALUES, key) + at * p.column_strides[VALUES]))[0]
