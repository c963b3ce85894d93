"""Canny's detector after the gradients: thinning into two maps of bits, hysteresis on those, and painting the result.

A map has a bit per element, a word of zeros after each row and rows of zeros above and below each plane.
"""

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.filters.frame cimport Frame, plane_of
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.simd cimport F32, S8, S16, S32, U8, U64, VEC_BYTES, Vec

cdef enum:
    TAN_22_5 = 13573  # In Q15. The tangent of 67.5 degrees is 2 more.
    MARGIN = 64  # Zeros on either side of a row of magnitudes; no fewer than the channels.


cdef struct Canny:
    Frame frame  # Its operands are the two gradients and the result. The gradients' rows have room for whole words.
    Py_ssize_t planes
    Py_ssize_t words  # Per row of a map, without the one of zeros.
    bint is_wide  # The gradients are int32, and count in sixteens.
    bint is_squared
    int32_t lower, upper


cdef inline uint64_t *map_of(const Canny *job, char *maps, Py_ssize_t image, Py_ssize_t plane) noexcept nogil:
    """The plane's first real word."""
    return <uint64_t *>maps + ((image * job.planes + plane) * (job.frame.height + 3) + 2) * (job.words + 1)


cdef inline Vec gradient(bint is_wide, const char *row, Py_ssize_t at) noexcept nogil:
    if is_wide:
        return v.round_to_s32(v.mul(F32, v.s32_to_f32(v.load(row + 4 * at)), v.splat_f32(0.0625)))
    return v.load_as(S32, S16, row + 2 * at, v.lanes(S32))


cdef inline void measure_row(Canny job, int32_t *magnitudes, const char *dx, const char *dy,
                             Py_ssize_t y) noexcept nogil:
    """Magnitudes are 0 outside the image."""
    cdef Py_ssize_t count = job.frame.width * job.frame.pixel_bytes if 0 <= y < job.frame.height else 0, at = 0
    cdef Py_ssize_t row = y * job.frame.strides[0].row
    cdef Vec across, down
    while at < count:
        across, down = v.abs(S32, gradient(job.is_wide, dx + row, at)), v.abs(S32, gradient(job.is_wide, dy + row, at))
        if job.is_squared:
            across, down = v.dot_pairs(across, across), v.dot_pairs(down, down)
        v.store(magnitudes + at, v.add(S32, across, down))
        at += v.lanes(S32)
    memset(magnitudes + count, 0, (64 * job.words - count) * sizeof(int32_t))


cdef inline Vec peaks(Vec dx, Vec dy, const int32_t *above, const int32_t *here, const int32_t *below,
                      Py_ssize_t pixel) noexcept nogil:
    """The magnitudes that top both neighbours along the gradient, else 0. Of two level ones, the first counts."""
    cdef Vec across = v.abs(S32, dx), down = v.shift_left(S32, v.abs(S32, dy), 15), one = v.splat(S32, 1)
    cdef Vec shallow = v.dot_pairs(across, v.splat(S32, TAN_22_5)), magnitude = v.load(here)
    cdef Vec steep = v.add(S32, shallow, v.shift_left(S32, across, 16))
    cdef Vec rival = v.select(S32, v.shift_right(S32, v.bit_xor(dx, dy), 31),
                              v.max(S32, v.load(above + pixel), v.load(below - pixel)),
                              v.max(S32, v.load(above - pixel), v.load(below + pixel)))
    rival = v.select(S32, v.less(S32, steep, down), v.max(S32, v.load(above), v.sub(S32, v.load(below), one)), rival)
    rival = v.select(S32, v.less(S32, down, shallow),
                     v.max(S32, v.load(here - pixel), v.sub(S32, v.load(here + pixel), one)), rival)
    return v.bit_and(magnitude, v.less(S32, rival, magnitude))


cdef inline void store_bits_above(char *bits, const Vec *found, int32_t threshold) noexcept nogil:
    """Saturation keeps the sign."""
    cdef Vec bound = v.splat(S32, threshold)
    cdef Vec first = v.narrow(S16, v.sub(S32, bound, found[0]), v.sub(S32, bound, found[1]))
    cdef Vec second = v.narrow(S16, v.sub(S32, bound, found[2]), v.sub(S32, bound, found[3]))
    cdef uint64_t word = v.byte_bits(v.less(S8, v.narrow(S8, first, second), v.zero()))
    memcpy(bits, &word, VEC_BYTES // 8)


cdef inline void thin_row(Canny job, char *weak, char *strong, const char *dx, const char *dy, const int32_t *above,
                          const int32_t *here, const int32_t *below) noexcept nogil:
    cdef Py_ssize_t at = 0, byte, quarter
    cdef Vec found[4]
    while at < 64 * job.words:
        byte = at >> 3
        for quarter in range(4):
            found[quarter] = peaks(gradient(job.is_wide, dx, at), gradient(job.is_wide, dy, at), above + at, here + at,
                                   below + at, job.frame.pixel_bytes)
            at += v.lanes(S32)
        store_bits_above(weak + byte, found, job.lower)
        store_bits_above(strong + byte, found, job.upper)


cdef inline void thin_gradients(const void *parameters, char **operands, const Window *window,
                                char *scratch) noexcept nogil:
    """From dx and dy to the maps of weak and strong peaks. The window is images, planes and rows."""
    cdef const Canny *job = <const Canny *>parameters
    cdef Py_ssize_t pitch = 64 * job.words + MARGIN, image, plane, y, row, word
    cdef int32_t *above = <int32_t *>scratch + MARGIN
    cdef int32_t *here = above + pitch
    cdef int32_t *below = here + pitch
    cdef const char *dx
    cdef const char *dy
    memset(scratch, 0, (3 * pitch + MARGIN) * sizeof(int32_t))
    for image in range(window.start[0], window.stop[0]):
        for plane in range(window.start[1], window.stop[1]):
            dx, dy = plane_of(&job.frame, operands, 0, image, plane), plane_of(&job.frame, operands, 1, image, plane)
            for y in range(window.start[2] - 2, window.stop[2]):
                above, here, below = here, below, above
                measure_row(job[0], below, dx, dy, y + 1)
                if y >= window.start[2]:
                    row, word = y * job.frame.strides[0].row, y * (job.words + 1)
                    thin_row(job[0], <char *>(map_of(job, operands[2], image, plane) + word),
                             <char *>(map_of(job, operands[3], image, plane) + word), dx + row, dy + row, above, here,
                             below)


cdef struct Flood:
    uint64_t *weak  # Those that haven't joined an edge yet.
    uint64_t *strong
    Py_ssize_t *waiting  # Per word: 0, or what was `top` when it was put on the stack.
    Py_ssize_t top  # The word on top of the stack, plus 1; or -1 if there is none.
    Py_ssize_t scanned


cdef inline void reach(Flood *flood, Py_ssize_t word, uint64_t bits) noexcept nogil:
    bits &= flood.weak[word]
    if bits:
        flood.weak[word] ^= bits
        flood.strong[word] |= bits
        if word <= flood.scanned and flood.waiting[word] == 0:
            flood.waiting[word], flood.top = flood.top, word + 1


cdef inline void reach_column(Flood *flood, Py_ssize_t word, Py_ssize_t pitch, uint64_t bits) noexcept nogil:
    if bits:
        reach(flood, word - pitch, bits)
        reach(flood, word, bits)
        reach(flood, word + pitch, bits)


cdef inline void spread(Flood *flood, Py_ssize_t word, Py_ssize_t pitch, int pixel) noexcept nogil:
    """Grow a word's edges within it, and then into the eight words around it."""
    cdef uint64_t edges = flood.strong[word], weak = flood.weak[word], beside
    while True:
        beside = edges | edges << pixel | edges >> pixel
        if beside & weak == 0:
            break
        edges, weak = edges | beside & weak, weak & ~beside
    flood.strong[word], flood.weak[word] = edges, weak
    reach(flood, word - pitch, beside)
    reach(flood, word + pitch, beside)
    reach_column(flood, word - 1, pitch, edges << (64 - pixel))
    reach_column(flood, word + 1, pitch, edges >> (64 - pixel))


cdef inline void connect_plane(const Canny *job, Flood flood) noexcept nogil:
    cdef Py_ssize_t pitch = job.words + 1, total = job.frame.height * pitch, word, y
    memset(flood.weak - pitch - 1, 0, (pitch + 1) * sizeof(uint64_t))
    memset(flood.weak + total, 0, pitch * sizeof(uint64_t))
    memset(flood.waiting, 0, total * sizeof(Py_ssize_t))
    for y in range(job.frame.height):
        flood.strong[y * pitch + job.words] = flood.weak[y * pitch + job.words] = 0
    for word in range(total):
        flood.weak[word] &= ~flood.strong[word]
    while flood.scanned + 1 < total or flood.top > 0:
        if flood.top > 0:
            word = flood.top - 1
            flood.top, flood.waiting[word] = flood.waiting[word], 0
        else:
            word = flood.scanned = flood.scanned + 1
        if flood.strong[word]:
            spread(&flood, word, pitch, job.frame.pixel_bytes)


cdef inline void connect_peaks(const void *parameters, char **operands, const Window *window,
                               char *scratch) noexcept nogil:
    """Weak peaks that touch a strong one become strong. The window is images and planes."""
    cdef const Canny *job = <const Canny *>parameters
    cdef Py_ssize_t image, plane
    for image in range(window.start[0], window.stop[0]):
        for plane in range(window.start[1], window.stop[1]):
            connect_plane(job, Flood(map_of(job, operands[0], image, plane), map_of(job, operands[1], image, plane),
                                     <Py_ssize_t *>map_of(job, operands[2], image, plane), -1, -1))


cdef inline void paint_row(char *target, const char *bits, Py_ssize_t count) noexcept nogil:
    cdef Vec byte_of = v.shift_right(U8, v.indices(U8), 3), bit_of = v.splat(U64, 0x8040201008040201ULL), edges
    cdef Py_ssize_t at = 0
    while at < count:
        edges = v.equal(U8, v.bit_and(v.shuffle_bytes(v.broadcast(U64, bits + (at >> 3)), byte_of), bit_of), bit_of)
        if at + VEC_BYTES <= count:
            v.store(target + at, edges)
        else:
            v.store_first(target + at, edges, count - at)
        at += VEC_BYTES


cdef inline void paint_edges(const void *parameters, char **operands, const Window *window,
                             char *scratch) noexcept nogil:
    """From the strong map, which is the first operand, to the third. The window is images, planes and rows."""
    cdef const Canny *job = <const Canny *>parameters
    cdef const Frame *frame = &job.frame
    cdef Py_ssize_t image, plane, y
    for image in range(window.start[0], window.stop[0]):
        for plane in range(window.start[1], window.stop[1]):
            for y in range(window.start[2], window.stop[2]):
                paint_row(plane_of(frame, operands, 2, image, plane) + y * frame.strides[2].row,
                          <const char *>(map_of(job, operands[0], image, plane) + y * (job.words + 1)),
                          frame.width * frame.pixel_bytes)
