"""Picks bytes from anywhere in a row, with a shuffle per 16-byte window. acl.operators.picking makes the tables."""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from acl._kernels cimport simd as v
from acl._kernels.image_rows cimport WRITE_AHEAD
from acl._kernels.plan cimport Address
from acl._kernels.simd cimport BLOCK_BYTES, VEC_BLOCKS, VEC_BYTES, Vec


cdef struct Picking:
    Address starts  # An int32 per block: where its window starts in the row.
    Address patterns  # A shuffle per block.
    Py_ssize_t blocks  # Enough for whole vectors on every tier.
    Py_ssize_t step  # The bytes that a block yields.
    Py_ssize_t source_step  # The bytes of the row that a block covers on average; 0 if it skips cache lines.
    Py_ssize_t source_bytes
    Py_ssize_t target_bytes


# The vector of results that begins with a block.
ctypedef Vec (*Producer)(const Picking *how, const char *source, Py_ssize_t block, const void *context) noexcept nogil


cdef inline Vec picked(const Picking *how, const char *source, Py_ssize_t block, const void *context) noexcept nogil:
    return v.shuffle_bytes(v.load_blocks_at(source, <const int32_t *>how.starts + block),
                           v.load(<const uint8_t *>how.patterns + block * BLOCK_BYTES))


cdef struct Upcoming:
    # Rows that will be read next, and are fetched while this one is worked on. The second may be NULL.
    const char *first
    const char *second


cdef inline void prefetch_upcoming(const Picking *how, Upcoming rows, Py_ssize_t block) noexcept nogil:
    cdef Py_ssize_t at = block * how.source_step, end = at + VEC_BLOCKS * how.source_step
    while at < end:
        v.prefetch(rows.first + at)
        if rows.second:
            v.prefetch(rows.second + at)
        at += 64


cdef inline void produce_row(
    const Picking *picking, char *target, const char *source, Upcoming upcoming, Producer produce, const void *context
) noexcept nogil:
    """It touches only `source_bytes` and `target_bytes`: short rows and the last stores go through the stack."""
    cdef Picking how = picking[0]
    cdef Py_ssize_t stride = VEC_BLOCKS * how.step, block = 0, at = 0, done
    cdef Py_ssize_t last = how.target_bytes - (stride - how.step + BLOCK_BYTES)
    cdef char short_row[BLOCK_BYTES]
    cdef char rest[2 * VEC_BYTES + BLOCK_BYTES]
    if how.source_bytes < BLOCK_BYTES:
        v.copy_short(short_row, source, how.source_bytes)
        source = short_row
    while at <= last:
        prefetch_upcoming(&how, upcoming, block)
        v.prefetch(target + at + WRITE_AHEAD)
        if how.step == BLOCK_BYTES:
            v.store(target + at, produce(&how, source, block, context))
        else:
            v.store_blocks(target + at, how.step, produce(&how, source, block, context))
        at, block = at + stride, block + VEC_BLOCKS
    done = at
    while at < how.target_bytes:
        v.store_blocks(rest + at - done, how.step, produce(&how, source, block, context))
        at, block = at + stride, block + VEC_BLOCKS
    memcpy(target + done, rest, how.target_bytes - done)
