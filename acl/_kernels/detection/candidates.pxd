"""Scored boxes: finding those above a threshold, and putting the best first."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.reduction.stream cimport Stream, read
from acl._kernels.simd cimport F64, Vec


cdef extern from *:
    int trailing_zeros "__builtin_ctzll" (uint64_t bits) nogil

cdef enum:
    SCORES_TOGETHER = 512
    MOST_INSERTED = 48  # Past this many, a radix sort is faster.


cdef struct Candidate:
    double score
    int32_t box
    int32_t label


cdef struct Survivors:  # Those of one class in one image, best first. Its candidates follow it.
    int64_t count
    int64_t unused


cdef inline Survivors *survivors_at(char *lists, Py_ssize_t index, Py_ssize_t capacity) noexcept nogil:
    return <Survivors *>(lists + index * (sizeof(Survivors) + capacity * sizeof(Candidate)))


cdef inline Candidate *candidates_of(const Survivors *survivors) noexcept nogil:
    return <Candidate *>(survivors + 1)


cdef inline Py_ssize_t find_candidates(
    const Stream *scores, const char *data, Py_ssize_t first, Py_ssize_t count, double lowest, int32_t label,
    Candidate *found
) noexcept nogil:
    """Those whose score, read as float64, is at least `lowest`. NaN is not."""
    cdef double[SCORES_TOGETHER] tile
    cdef const double *values
    cdef Py_ssize_t done = 0, total = 0, part, at, index
    cdef uint64_t bits
    cdef Vec hits
    while done < count:
        part, at = min(<Py_ssize_t>SCORES_TOGETHER, count - done), 0
        values = <const double *>read(scores, data, first + done, part, <char *>tile)
        while at < part:
            if at + v.lanes(F64) <= part:
                hits = v.less_equal(F64, v.splat_f64(lowest), v.load(values + at))
            else:
                hits = v.less_equal(F64, v.splat_f64(lowest), v.load_first(values + at, 8 * (part - at)))
                hits = v.bit_and(hits, v.first_lanes(F64, part - at))
            bits = v.byte_bits(hits) & 0x0101010101010101ULL
            while bits:
                index, bits = at + (trailing_zeros(bits) >> 3), bits & (bits - 1)
                found[total] = Candidate(values[index] + 0.0, done + index, label)  # Both zeros become one.
                total += 1
            at += v.lanes(F64)
        done += part
    return total


cdef inline uint64_t sort_key(double score) noexcept nogil:
    """It falls as the score rises."""
    cdef uint64_t bits
    memcpy(&bits, &score, 8)
    return bits if bits >> 63 else bits ^ 0x7FFFFFFFFFFFFFFFULL


cdef inline void sort_by_insertion(Candidate *candidates, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index, place
    cdef Candidate moving
    for index in range(1, count):
        moving, place = candidates[index], index
        while place and candidates[place - 1].score < moving.score:
            candidates[place] = candidates[place - 1]
            place -= 1
        candidates[place] = moving


cdef inline Candidate *best_first(Candidate *candidates, Candidate *spare, Py_ssize_t count) noexcept nogil:
    """A stable sort, which ends in either list."""
    cdef uint32_t[256] starts
    cdef uint64_t differing = 0
    cdef uint32_t total
    cdef Py_ssize_t index, digit
    cdef int shift
    if count <= MOST_INSERTED:
        sort_by_insertion(candidates, count)
        return candidates
    for index in range(count):
        differing |= sort_key(candidates[index].score) ^ sort_key(candidates[0].score)
    shift = trailing_zeros(differing) if differing else 64
    while shift < 64 and differing >> shift:
        memset(starts, 0, sizeof(starts))
        for index in range(count):
            starts[sort_key(candidates[index].score) >> shift & 255] += 1
        total = 0
        for digit in range(256):
            starts[digit], total = total, total + starts[digit]
        for index in range(count):
            digit = sort_key(candidates[index].score) >> shift & 255
            spare[starts[digit]] = candidates[index]
            starts[digit] += 1
        candidates, spare, shift = spare, candidates, shift + 8
    return candidates
