"""What depends on a token's position: the rotation of its queries and keys, and its row in a cache."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memmove, memset

from acl._kernels cimport simd as v
from acl._kernels.attention.leading_axes cimport locate, read_integer
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport F32, VEC_BYTES, Vec

# ---- Rotary embedding ----

cdef enum:
    X, COSINES, SINES, POSITIONS, ROTATED, ROTARY_OPERANDS


cdef struct Rotary:
    Address axes
    Py_ssize_t depth, pairs
    Py_ssize_t table_rows, cosine_pitch, sine_pitch  # For positions.
    int position_bytes
    bint is_interleaved, has_full_tables


cdef struct Pairs:
    Vec first, second


cdef inline Pairs paired(Vec first, Vec second) noexcept nogil:
    cdef Pairs pairs
    pairs.first, pairs.second = first, second
    return pairs


cdef inline Pairs load_pairs(const Rotary *p, const char *row, Py_ssize_t at, Py_ssize_t size) noexcept nogil:
    """The pairs from byte `at` to `at + size` of a row that had just one float for each."""
    cdef Py_ssize_t low = min(2 * size, <Py_ssize_t>VEC_BYTES)
    cdef Vec a, b
    if not p.is_interleaved:
        return paired(v.load_first(row + at, size), v.load_first(row + 4 * p.pairs + at, size))
    a, b = v.load_first(row + 2 * at, low), v.load_first(row + 2 * at + low, 2 * size - low)
    return paired(v.even(F32, a, b), v.odd(F32, a, b))


cdef inline void store_pairs(const Rotary *p, char *row, Py_ssize_t at, Py_ssize_t size, Pairs pairs) noexcept nogil:
    cdef Py_ssize_t low = min(2 * size, <Py_ssize_t>VEC_BYTES)
    if p.is_interleaved:
        v.store_first(row + 2 * at, v.interleave_low(F32, pairs.first, pairs.second), low)
        v.store_first(row + 2 * at + low, v.interleave_high(F32, pairs.first, pairs.second), 2 * size - low)
    else:
        v.store_first(row + at, pairs.first, size)
        v.store_first(row + 4 * p.pairs + at, pairs.second, size)


cdef inline Pairs load_table(const Rotary *p, const char *row, Py_ssize_t at, Py_ssize_t size) noexcept nogil:
    if p.has_full_tables:
        return load_pairs(p, row, at, size)
    return paired(v.load_first(row + at, size), v.load_first(row + at, size))


cdef inline void rotate(const Rotary *p, char **rows, Py_ssize_t at, Py_ssize_t size) noexcept nogil:
    """Nothing is fused, so that every tier gives the bits of the separate products and sums."""
    cdef Pairs x = load_pairs(p, rows[X], at, size), rotated
    cdef Pairs cos = load_table(p, rows[COSINES], at, size), sin = load_table(p, rows[SINES], at, size)
    rotated.first = v.sub(F32, v.mul(F32, x.first, cos.first), v.mul(F32, x.second, sin.first))
    rotated.second = v.add(F32, v.mul(F32, x.second, cos.second), v.mul(F32, x.first, sin.second))
    store_pairs(p, rows[ROTATED], at, size, rotated)


cdef void run_rotary(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef Rotary p = (<const Rotary *>parameters)[0]
    cdef Py_ssize_t index, at, position
    cdef char *rows[ROTARY_OPERANDS]
    for index in range(window.start[0], window.stop[0]):
        locate(p.axes, index, ROTARY_OPERANDS, operands, rows)
        if rows[POSITIONS]:
            position = max(0, min(read_integer(rows[POSITIONS], p.position_bytes), p.table_rows - 1))
            rows[COSINES] += position * p.cosine_pitch
            rows[SINES] += position * p.sine_pitch
        at = 0
        while at + VEC_BYTES <= 4 * p.pairs:
            rotate(&p, rows, at, VEC_BYTES)
            at += VEC_BYTES
        if at < 4 * p.pairs:
            rotate(&p, rows, at, 4 * p.pairs - at)
        if 2 * p.pairs < p.depth:
            memmove(rows[ROTATED] + 8 * p.pairs, rows[X] + 8 * p.pairs, 4 * p.depth - 8 * p.pairs)


def rotary(Rotary parameters):
    return bind(run_rotary, &parameters, sizeof(parameters))


# ---- Rows into a cache ----

cdef enum:
    ROWS, OFFSETS, CACHE, WRITING_OPERANDS


cdef struct Writing:
    Address axes
    Py_ssize_t rows, kept, capacity, row_bytes, row_pitch, cache_pitch
    int offset_bytes


cdef void run_writing(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef Writing p = (<const Writing *>parameters)[0]
    cdef Py_ssize_t index, row
    cdef int64_t offset
    cdef char *starts[WRITING_OPERANDS]
    for index in range(window.start[0], window.stop[0]):
        locate(p.axes, index, WRITING_OPERANDS, operands, starts)
        for row in range(p.kept, p.capacity):
            memset(starts[CACHE] + row * p.cache_pitch, 0, p.row_bytes)
        offset = read_integer(starts[OFFSETS], p.offset_bytes)
        for row in range(max(0, -offset), min(p.rows, p.capacity - offset)):
            memcpy(starts[CACHE] + (offset + row) * p.cache_pitch, starts[ROWS] + row * p.row_pitch, p.row_bytes)


def write_rows(Writing parameters):
    return bind(run_writing, &parameters, sizeof(parameters))
