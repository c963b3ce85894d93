"""Lists of corners. Bands of rows list theirs on any thread; one thread then orders, thins and writes them.

A corner is a key: its positive float strength's bits above its pixel's index, so that stronger ones are greater.
"""

from libc.math cimport ceil, sqrt
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from acl._kernels.scheduler.plan cimport Window
from acl._kernels.vision.planes cimport Plane, clear_unused


cdef struct Listing:
    Plane x
    Py_ssize_t band  # Its rows. Its keys start at the index of its first pixel.
    Py_ssize_t capacity, max_count
    double quality  # Corners are stronger than this share of the greatest strength.
    double min_distance


cdef struct Band:
    int32_t count
    float peak  # The greatest strength in it, or one from elsewhere that is greater.


cdef inline uint64_t key_of(float strength, Py_ssize_t pixel) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &strength, 4)
    return <uint64_t>bits << 32 | pixel


cdef inline Py_ssize_t band_count(const Listing *job) noexcept nogil:
    return (job.x.height + job.band - 1) // job.band


cdef inline Py_ssize_t join_bands(const Listing *job, uint64_t *keys, const Band *bands) noexcept nogil:
    cdef Py_ssize_t count = 0, band
    for band in range(band_count(job)):
        memmove(keys + count, keys + band * job.band * job.x.width, bands[band].count * sizeof(uint64_t))
        count += bands[band].count
    return count


cdef inline void write_corner(const Listing *job, char **results, Py_ssize_t row, uint64_t key) noexcept nogil:
    cdef uint32_t pixel = <uint32_t>key, width = job.x.width
    if row < job.capacity:
        (<int32_t *>results[0])[2 * row], (<int32_t *>results[0])[2 * row + 1] = pixel % width, pixel // width
        (<uint32_t *>results[1])[row] = key >> 32


cdef inline void write_count(const Listing *job, char **results, Py_ssize_t count) noexcept nogil:
    clear_unused(results[0], 2 * sizeof(int32_t), count, job.capacity)
    clear_unused(results[1], sizeof(float), count, job.capacity)
    (<int32_t *>results[2])[0] = count


cdef inline void write_in_order(const void *parameters, char **operands, const Window *window,
                                char *scratch) noexcept nogil:
    """From the keys and the bands to the points, the strengths and the count."""
    cdef const Listing *job = <const Listing *>parameters
    cdef uint64_t *keys = <uint64_t *>operands[0]
    cdef Py_ssize_t count = join_bands(job, keys, <const Band *>operands[1]), row
    for row in range(min(count, job.capacity)):
        write_corner(job, operands + 2, row, keys[row])
    write_count(job, operands + 2, count)


cdef inline void sort_by_byte(uint64_t *target, const uint64_t *keys, Py_ssize_t count, int shift) noexcept nogil:
    """A pass of a radix sort, which keeps the order of equals."""
    cdef uint32_t starts[256]
    cdef uint32_t total = 0
    cdef Py_ssize_t index
    memset(starts, 0, sizeof(starts))
    for index in range(count):
        starts[keys[index] >> shift & 255] += 1
    for index in range(256):
        starts[index], total = total, total + starts[index]
    for index in range(count):
        target[starts[keys[index] >> shift & 255]] = keys[index]
        starts[keys[index] >> shift & 255] += 1


cdef inline void block_disc(const Listing *job, uint8_t *blocked, Py_ssize_t pixel) noexcept nogil:
    """Marks the pixels that are less than `min_distance` away. Kept corners are so far apart that this is linear."""
    cdef Py_ssize_t width = job.x.width, x = pixel % width, y = pixel // width, row, half, left
    cdef double distance = min(job.min_distance, <double>(width + job.x.height))
    cdef Py_ssize_t reach = <Py_ssize_t>ceil(distance) - 1
    for row in range(max(y - reach, 0), min(y + reach + 1, job.x.height)):
        half = max(<Py_ssize_t>ceil(sqrt(distance * distance - (row - y) * (row - y))) - 1, 0)
        left = max(x - half, 0)
        memset(blocked + row * width + left, 1, min(x + half + 1, width) - left)


cdef inline void write_strongest(const void *parameters, char **operands, const Window *window,
                                 char *scratch) noexcept nogil:
    """As `write_in_order`. A sixth operand has room for as many keys again."""
    cdef const Listing *job = <const Listing *>parameters
    cdef uint64_t *keys = <uint64_t *>operands[0]
    cdef uint64_t *spare = <uint64_t *>operands[5]
    cdef uint8_t *blocked = <uint8_t *>spare
    cdef const Band *bands = <const Band *>operands[1]
    cdef Py_ssize_t count = 0, kept = 0, index
    cdef bint thins = job.min_distance > 1
    cdef float peak = 0
    for index in range(band_count(job)):
        peak = max(peak, bands[index].peak)
    cdef uint64_t weakest = key_of(<float>(peak * job.quality), 0xffffffffU)
    for index in range(join_bands(job, keys, bands)):
        keys[count] = keys[index]
        count += keys[index] > weakest
    for index in range(2):
        sort_by_byte(spare, keys, count, 32 + 16 * index)
        sort_by_byte(keys, spare, count, 40 + 16 * index)
    if thins and count:
        memset(blocked, 0, job.x.height * job.x.width)
    while count and kept < job.max_count:
        count -= 1
        if not (thins and blocked[<uint32_t>keys[count]]):
            write_corner(job, operands + 2, kept, keys[count])
            kept += 1
            if thins:
                block_disc(job, blocked, <uint32_t>keys[count])
    write_count(job, operands + 2, kept)
