"""Suzuki and Abe's border following, on two maps of bits: the mask, and the cracks that have been followed.

Crack x lies between pixels x - 1 and x of a row, where one is set and the other isn't. It is part of one border only.
A map's rows end in at least one zero, and rows of zeros lie above and below the mask.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from acl._kernels.scheduler.plan cimport Window
from acl._kernels.vision.planes cimport WORD_BITS, Plane, clear_unused, lowest_bit, parity, row_of, set_pixels

cdef enum:  # Directions go anticlockwise on the screen.
    EAST = 0
    WEST = 4
    DIRECTIONS = 8


cdef struct Following:
    Plane mask
    Py_ssize_t words  # Per row of a map.
    bint holes
    Py_ssize_t point_capacity, contour_capacity


cdef struct Follower:
    const uint8_t *mask
    uint8_t *followed
    Py_ssize_t pitch  # In bytes.
    Py_ssize_t[DIRECTIONS] steps  # In bits.
    int32_t[DIRECTIONS] steps_x, steps_y
    int32_t *points
    Py_ssize_t count, capacity


cdef inline void pack_mask(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """From the mask to the first rows of the two maps. The window is rows."""
    cdef const Following *job = <const Following *>parameters
    cdef Py_ssize_t words = job.words, width = job.mask.width, y, word
    cdef const uint8_t *row
    cdef uint64_t *bits
    for y in range(window.start[0], window.stop[0]):
        row, bits = row_of(&job.mask, operands[0], y), <uint64_t *>operands[1] + y * words
        for word in range(words):
            bits[word] = set_pixels(row + word * WORD_BITS, width - word * WORD_BITS)
        memset(<uint64_t *>operands[2] + y * words, 0, words * sizeof(uint64_t))


cdef inline unsigned three_pixels(const uint8_t *row, Py_ssize_t first) noexcept nogil:
    cdef uint16_t bits
    memcpy(&bits, row + (first >> 3), 2)
    return bits >> (first & 7) & 7


cdef inline unsigned neighbours(const uint8_t *mask, Py_ssize_t pitch, Py_ssize_t at) noexcept nogil:
    """A bit per direction."""
    cdef unsigned above = three_pixels(mask - pitch, at - 1), beside = three_pixels(mask, at - 1)
    cdef unsigned reversed_above = 0x73516240u >> (4 * above) & 7  # A table of eight nibbles.
    return beside >> 2 | (beside & 1) << WEST | three_pixels(mask + pitch, at - 1) << 5 | reversed_above << 1


cdef inline void mark(uint8_t *followed, Py_ssize_t crack, bint is_followed) noexcept nogil:
    followed[crack >> 3] |= is_followed << (crack & 7)


cdef inline void follow(Follower *follower, int32_t x, int32_t y, int outside) noexcept nogil:
    """Adds the pixels at which a border turns. It starts at (x, y), whose neighbour towards `outside` is clear."""
    cdef const uint8_t *mask = follower.mask
    cdef Py_ssize_t pitch = follower.pitch, count = follower.count, start = 8 * pitch * y + x, at = start
    cdef unsigned around = neighbours(mask, pitch, at), passed
    cdef int back = outside, heading, last_heading, turn
    while around and not around >> back & 1:
        back = (back - 1) & 7
    last_heading = back ^ 4
    while True:
        if count < follower.capacity:
            follower.points[2 * count], follower.points[2 * count + 1] = x, y
        if not around:  # A lone pixel.
            mark(follower.followed, at, True)
            mark(follower.followed, at + 1, True)
            count += 1
            break
        # The next pixel is the first set one, anticlockwise from the one that we came from.
        passed = lowest_bit((around | around << DIRECTIONS) >> (back + 1))
        heading = (back + 1 + passed) & 7
        mark(follower.followed, at, <unsigned>((WEST - back - 1) & 7) < passed)
        mark(follower.followed, at + 1, <unsigned>((EAST - back - 1) & 7) < passed)
        turn = heading != back ^ 4
        count += turn
        at += follower.steps[heading]
        x += follower.steps_x[heading]
        y += follower.steps_y[heading]
        if at == start and heading == last_heading:
            break
        back, around = heading ^ 4, neighbours(mask, pitch, at)
    follower.count = count


cdef inline uint64_t enclosed(uint64_t cracks, bint starts_inside) noexcept nogil:
    """The bits that lie after an odd number of a row's cracks."""
    cracks ^= cracks << 1
    cracks ^= cracks << 2
    cracks ^= cracks << 4
    cracks ^= cracks << 8
    cracks ^= cracks << 16
    cracks ^= cracks << 32
    return ~cracks if starts_inside else cracks


cdef inline void follow_borders(const void *parameters, char **operands, const Window *window,
                                char *scratch) noexcept nogil:
    """From the two maps to the points, each contour's end among them, and the counts of both."""
    cdef const Following *job = <const Following *>parameters
    cdef uint64_t *bits = <uint64_t *>operands[0]
    cdef uint64_t *followed = <uint64_t *>operands[1]
    cdef int32_t *ends = <int32_t *>operands[3]
    cdef Py_ssize_t words = job.words, contours = 0, y, word, x, direction
    cdef uint64_t cracks, carry, waiting
    cdef bint is_inside, is_outer
    cdef Follower follower
    follower.mask, follower.followed, follower.pitch = <const uint8_t *>bits, <uint8_t *>followed, 8 * words
    follower.points, follower.count, follower.capacity = <int32_t *>operands[2], 0, job.point_capacity
    follower.steps_x = [1, 1, 0, -1, -1, -1, 0, 1]
    follower.steps_y = [0, -1, -1, -1, 0, 1, 1, 1]
    for direction in range(DIRECTIONS):
        follower.steps[direction] = follower.steps_y[direction] * words * WORD_BITS + follower.steps_x[direction]
    memset(bits - words - 1, 0, (words + 1) * sizeof(uint64_t))
    memset(bits + job.mask.height * words, 0, (words + 1) * sizeof(uint64_t))
    for y in range(job.mask.height):
        carry, is_inside = 0, False
        for word in range(words):
            cracks = bits[word] ^ (bits[word] << 1 | carry)
            carry = bits[word] >> (WORD_BITS - 1)
            while cracks & ~followed[word]:
                # Without holes only outermost borders are followed, so their cracks enter and leave by turns.
                waiting = cracks & ~followed[word] & ~(0 if job.holes else enclosed(followed[word], is_inside))
                if not waiting:
                    break
                x, is_outer = word * WORD_BITS + lowest_bit(waiting), bits[word] >> lowest_bit(waiting) & 1
                follow(&follower, x if is_outer else x - 1, y, WEST if is_outer else EAST)
                if contours < job.contour_capacity:
                    ends[contours] = follower.count
                contours += 1
            is_inside ^= parity(followed[word])
        bits += words
        followed += words
    clear_unused(operands[2], 2 * sizeof(int32_t), follower.count, job.point_capacity)
    clear_unused(operands[3], sizeof(int32_t), contours, job.contour_capacity)
    (<int32_t *>operands[4])[0], (<int32_t *>operands[4])[1] = follower.count, contours
