"""Picks bytes from anywhere in a row, with a shuffle per 16-byte window. picking_builder.pxd makes the tables.

A block of results is made of one or more parts, each of which has a window of its own.
"""

from libc.stdint cimport int32_t

from acl._kernels cimport simd as v
from acl._kernels.images.image_rows cimport WRITE_AHEAD
from acl._kernels.images.table_formats cimport Picking
from acl._kernels.simd cimport BLOCK_BYTES, IS_SCALAR, LINE_BYTES, VEC_BLOCKS, VEC_BYTES, Vec
from acl._kernels.simd.hints cimport likely, unlikely


cdef struct PickWindows:
    const char *source
    const int32_t *starts
    const char *recipe


# The source rows to prefetch meanwhile.
cdef struct Upcoming:
    int count  # A constant, up to 2.
    const char *first
    const char *second


# Makes a vector of results.
ctypedef Vec (*Producer)(PickWindows windows, Py_ssize_t parts, const void *context) noexcept nogil


cdef inline Vec picked_part(PickWindows w, Py_ssize_t part, Py_ssize_t recipe_vectors) noexcept nogil:
    return v.shuffle_bytes(v.load_blocks_at(w.source, w.starts + part * VEC_BLOCKS),
                           v.load(w.recipe + part * recipe_vectors * VEC_BYTES))


cdef inline Vec picked(PickWindows w, Py_ssize_t parts, const void *context) noexcept nogil:
    cdef Vec result = picked_part(w, 0, 1)
    cdef Py_ssize_t part
    if parts == 4:  # The compiler unrolls only shorter loops.
        return v.bit_or(v.bit_or(result, picked_part(w, 1, 1)), v.bit_or(picked_part(w, 2, 1), picked_part(w, 3, 1)))
    for part in range(1, parts):
        result = v.bit_or(result, picked_part(w, part, 1))
    return result


cdef inline void prefetch_rows(Upcoming rows, Py_ssize_t at) noexcept nogil:
    v.prefetch(rows.first + at)
    if rows.count == 2:
        v.prefetch(rows.second + at)


cdef inline void produce_row(
    const Picking *picking, Py_ssize_t parts, char *target, const char *source, Upcoming upcoming, Producer produce,
    const void *context
) noexcept nogil:
    """It touches only `source_bytes` and `target_bytes`: short rows and the last stores go through the stack."""
    cdef Picking how = picking[0]
    cdef const int32_t *starts = <const int32_t *>(picking + 1)
    cdef const char *recipes = <const char *>picking + how.recipes
    cdef Py_ssize_t stride = VEC_BLOCKS * how.step, covered = 0, fetched
    cdef char *end = target + how.target_bytes
    cdef char *last = end - (stride - how.step + BLOCK_BYTES)
    cdef char short_row[BLOCK_BYTES]
    cdef char rest[VEC_BYTES]
    cdef Vec results
    if how.source_bytes < BLOCK_BYTES:
        v.copy_short(short_row, source, how.source_bytes)
        source = short_row
    while target < end:
        if upcoming.count:
            prefetch_rows(upcoming, covered)
            fetched = LINE_BYTES
            while unlikely(fetched < how.source_step):
                prefetch_rows(upcoming, covered + fetched)
                fetched += LINE_BYTES
            covered += how.source_step
        v.prefetch(target + WRITE_AHEAD)
        results = produce(PickWindows(source, starts + 1, recipes + <Py_ssize_t>starts[0] * VEC_BYTES), parts, context)
        if unlikely(target > last):
            v.store_blocks(rest, how.step, results)
            v.store_first(target, v.load(rest), min(end - target, stride))
        elif likely(stride == VEC_BYTES):
            v.store(target, results)
        else:
            v.store_blocks(target, how.step, results)
        target, starts = target + stride, starts + 1 + parts * VEC_BLOCKS


cdef inline void pick_row(const Picking *how, char *target, const char *source, const char *next_source) noexcept nogil:
    """The usual numbers of parts have loops of their own, since a part is only two instructions."""
    cdef Upcoming upcoming = Upcoming(1, next_source + how.origin, NULL)
    source += how.origin
    if IS_SCALAR or how.parts == 3 or how.parts > 4:
        produce_row(how, how.parts, target, source, upcoming, picked, NULL)
    elif how.parts == 1:
        produce_row(how, 1, target, source, upcoming, picked, NULL)
    elif how.parts == 2:
        produce_row(how, 2, target, source, upcoming, picked, NULL)
    else:
        produce_row(how, 4, target, source, upcoming, picked, NULL)
