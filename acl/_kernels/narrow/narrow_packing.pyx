"""From weights as a file has them to panels. Columns past the last are zeros."""

from libc.stdint cimport uint16_t, uint32_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.narrow.blocks cimport code_at, load_before
from acl._kernels.narrow.panels cimport (
    AS_FLOAT16, AS_FLOAT32, BYTE_ZERO_POINTS, FLOAT_ZERO_POINTS, PAIR_BYTES, PANEL_COLUMNS, Pair, Panels,
    Storage, store_floats
)
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F16, F32, U16, U32, VEC_BYTES, Vec

cdef extern from "simd/transpose.h" nogil:
    void load_rows(int side, Vec *square, const char *rows, Py_ssize_t pitch)

cdef enum:
    WEIGHTS, SCALES, ZERO_POINTS, PACKED
    STRETCH = 64  # How much of the depth is turned at once, or read across all of a part's panels.

COLUMNS, TURNING_BYTES = PANEL_COLUMNS, 2 * STRETCH * PAIR_BYTES


cdef struct Packing:
    Panels panels
    Storage source, zero_point_source  # How the float weights or the scales are given, and float zero points.
    int source_bits
    Py_ssize_t column_stride, depth_stride  # Of float weights.


cdef inline Py_ssize_t size_of(Storage storage) noexcept nogil:
    return 4 if storage == AS_FLOAT32 else 2


cdef inline Vec read_some(Storage storage, const char *source, Py_ssize_t count) noexcept nogil:
    if storage == AS_FLOAT32:
        return v.load_first(source, 4 * count)
    if storage == AS_FLOAT16:
        return v.load_as(F32, F16, source, count)
    return v.shift_left(U32, v.load_as(U32, U16, source, count), 16)


cdef inline Vec read_floats(Storage storage, const char *source, Py_ssize_t at, Py_ssize_t end) noexcept nogil:
    """A vector from element `at` on, with zeros from `end` on."""
    if at + v.lanes(F32) <= end:
        return read_some(storage, source + at * size_of(storage), v.lanes(F32))
    return read_some(storage, source + min(at, end) * size_of(storage), max(0, end - at))


cdef inline Pair read_pair(Storage storage, const char *source, Py_ssize_t count) noexcept nogil:
    cdef Pair pair
    pair.half[0] = read_floats(storage, source, 0, count)
    pair.half[1] = read_floats(storage, source, v.lanes(F32), count)
    return pair


cdef inline void turn_words(char *pairs, const char *rows, Py_ssize_t pitch) noexcept nogil:
    """Four 32-bit words of each of a panel's columns become four pairs."""
    cdef Vec square[4]
    cdef int half, word
    for half in range(2):
        load_rows(4, square, rows + half * v.lanes(F32) * pitch, pitch)
        v.transpose_blocks(U32, square)
        for word in range(4):
            v.store(pairs + word * PAIR_BYTES + half * VEC_BYTES, square[word])


# ---- Floats ----

cdef inline void pack_stretch(
    const Packing *p, char *target, const char *source, Py_ssize_t columns, Py_ssize_t count, char *scratch
) noexcept nogil:
    cdef Pair *turned = <Pair *>scratch + <int>STRETCH
    cdef Py_ssize_t column, at
    if p.column_stride == size_of(p.source):
        for at in range(count):
            store_floats(p.panels.storage, target + at * VEC_BYTES,
                         read_pair(p.source, source + at * p.depth_stride, columns))
        return
    memset(scratch + 4 * STRETCH * columns, 0, 4 * STRETCH * (PANEL_COLUMNS - columns))
    for column in range(columns):
        for at in range(STRETCH // v.lanes(F32)):
            v.store(scratch + 4 * STRETCH * column + at * VEC_BYTES,
                    read_floats(p.source, source + column * p.column_stride, at * v.lanes(F32), count))
    for at in range(0, count, 4):
        turn_words(<char *>(turned + at), scratch + 4 * at, 4 * STRETCH)
    for at in range(count):
        store_floats(p.panels.storage, target + at * VEC_BYTES, turned[at])


cdef void run_floats(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The source is dense along one axis, and the loops follow it: a few of its rows at a time."""
    cdef Packing p = (<const Packing *>parameters)[0]
    cdef Py_ssize_t panels = window.stop[0] - window.start[0], length = STRETCH, stretches, index, panel, first
    cdef bint is_across = p.column_stride == size_of(p.source)
    if is_across:
        length = 8
    stretches = (p.panels.depth + length - 1) // length
    for index in range(panels * stretches):
        panel = window.start[0] + (index % panels if is_across else index // stretches)
        first = length * (index // panels if is_across else index % stretches)
        pack_stretch(&p, operands[PACKED] + panel * p.panels.panel_bytes + first * VEC_BYTES,
                     operands[WEIGHTS] + panel * PANEL_COLUMNS * p.column_stride + first * p.depth_stride,
                     min(<Py_ssize_t>PANEL_COLUMNS, p.panels.columns - panel * PANEL_COLUMNS),
                     min(length, p.panels.depth - first), scratch)


# ---- Codes ----

cdef inline Pair gather_pair(
    Storage storage, const char *source, Py_ssize_t first, Py_ssize_t step, Py_ssize_t count
) noexcept nogil:
    cdef Pair gathered
    cdef Py_ssize_t column
    for column in range(count):
        if storage == AS_FLOAT32:
            (<float *>&gathered)[column] = (<const float *>source)[first + column * step]
        else:
            (<uint16_t *>&gathered)[column] = (<const uint16_t *>source)[first + column * step]
    return read_pair(storage, <const char *>&gathered, count)


cdef inline void pack_header(
    const Packing *p, char **operands, char *target, Py_ssize_t first_column, Py_ssize_t columns, Py_ssize_t block
) noexcept nogil:
    cdef Py_ssize_t blocks = p.panels.blocks, first = first_column * blocks + block, column
    cdef Py_ssize_t pitch = (blocks * p.source_bits + 7) // 8
    store_floats(p.panels.storage, target, gather_pair(p.source, operands[SCALES], first, blocks, columns))
    target += p.panels.zero_points_start
    if p.panels.zero_points == FLOAT_ZERO_POINTS:
        store_floats(AS_FLOAT32, target,
                     gather_pair(p.zero_point_source, operands[ZERO_POINTS], first, blocks, columns))
    elif p.panels.zero_points == BYTE_ZERO_POINTS:
        memset(target, 0, PANEL_COLUMNS)
        for column in range(columns):
            target[column] = <char>code_at(operands[ZERO_POINTS] + (first_column + column) * pitch, block,
                                           p.source_bits)


cdef inline Vec swapped(Vec word, uint32_t bits, int distance) noexcept nogil:
    """Exchange some bits with those that lie `distance` higher."""
    cdef Vec change = v.bit_and(v.bit_xor(word, v.shift_right(U32, word, distance)), v.splat(U32, bits))
    return v.bit_xor(word, v.bit_xor(change, v.shift_left(U32, change, distance)))


cdef inline void pack_block(
    const Packing *p, char *target, const char *source, Py_ssize_t pitch, Py_ssize_t columns
) noexcept nogil:
    cdef Py_ssize_t words = p.panels.block_size * p.panels.bits // 32, turned = 0, word, column, at
    cdef Py_ssize_t word_bytes = 2 if p.source_bits == 2 else 4
    cdef Vec codes
    if columns == PANEL_COLUMNS and word_bytes == 4:
        turned = words - words % 4
    for word in range(0, turned, 4):
        turn_words(target + word * PAIR_BYTES, source + 4 * word, pitch)
    for word in range(turned, words):
        memset(target + word * PAIR_BYTES, 0, PAIR_BYTES)
        for column in range(columns):
            v.copy_short(target + word * PAIR_BYTES + 4 * column, source + column * pitch + word * word_bytes,
                         word_bytes)
    for at in range(2 * words if p.panels.bits == 4 else 0):
        codes = v.load(target + at * VEC_BYTES)
        if p.source_bits == 2:  # Spread the eight codes over the word.
            codes = swapped(swapped(swapped(codes, 0x0000FF00, 8), 0x00F000F0, 4), 0x0C0C0C0C, 2)
        # From the order 0 1 2 3 4 5 6 7 to 0 4 1 5 2 6 3 7.
        v.store(target + at * VEC_BYTES, swapped(swapped(codes, 0x0000FF00, 8), 0x00F000F0, 4))


cdef void run_codes(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef Packing p = (<const Packing *>parameters)[0]
    cdef Py_ssize_t size = p.panels.block_size * p.source_bits // 8, panel, block, first, columns
    cdef char *target
    for panel in range(window.start[0], window.stop[0]):
        first = panel * PANEL_COLUMNS
        columns = min(<Py_ssize_t>PANEL_COLUMNS, p.panels.columns - first)
        for block in range(p.panels.blocks):
            target = operands[PACKED] + panel * p.panels.panel_bytes + block * p.panels.block_bytes
            pack_header(&p, operands, target, first, columns, block)
            pack_block(&p, target + p.panels.codes_start, operands[WEIGHTS] + (first * p.panels.blocks + block) * size,
                       p.panels.blocks * size, columns)


def floats(Packing parameters):
    return bind(run_floats, &parameters, sizeof(parameters))


def codes(Packing parameters):
    return bind(run_codes, &parameters, sizeof(parameters))


def exact_storages(size_t address, Py_ssize_t count):
    """Whether bfloat16 holds each of some float32 values exactly, and whether float16 does."""
    cdef Vec low_bits = v.zero(), changes = v.zero(), x
    cdef bint fits_bfloat16 = True, fits_float16 = True
    cdef Py_ssize_t at = 0, stop
    with nogil:
        while at < count and (fits_bfloat16 or fits_float16):
            stop = min(at + 4096, count)
            while at < stop:
                x = load_before(<const float *>address, at, count)
                low_bits = v.bit_or(low_bits, v.shift_left(U32, x, 16))
                if fits_float16:
                    changes = v.bit_or(changes, v.bit_xor(x, v.widen_low(F16, v.narrow(F16, x, x))))
                at += v.lanes(F32)
            fits_bfloat16 = not v.any(v.bit_not(v.equal(U32, low_bits, v.zero())))
            fits_float16 = not v.any(v.bit_not(v.equal(U32, changes, v.zero())))
    return fits_bfloat16, fits_float16
