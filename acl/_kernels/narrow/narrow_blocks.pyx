"""Between rows of floats and rows of block-quantized codes, as a file has them."""

from libc.stdint cimport int32_t, int64_t

from acl._kernels cimport simd as v
from acl._kernels.narrow.blocks cimport code_at, in_steps, load_before
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F16, F32, S32, U8, U16, VEC_BYTES, Vec


cdef struct Blocks:
    Py_ssize_t rows, depth, blocks, block_size
    int bits
    int index_bytes, scale_bytes, zero_point_bytes  # For a gather. Zero points of one byte are packed as the codes are.


# ---- Quantizing ----

cdef inline float quantize_block(const Blocks *p, const float *x, Py_ssize_t count, char *codes) noexcept nogil:
    """A code in each byte. The value of the largest magnitude gets the lowest code, so the scale may be negative."""
    cdef Py_ssize_t lanes = v.lanes(F32), at = 0
    cdef Vec low = v.zero(), high = low, value, scale
    cdef float centre = 1 << (p.bits - 1), lowest, highest
    while at < count:
        value = load_before(x, at, count)
        low, high = v.minimum(F32, low, value), v.maximum(F32, high, value)
        at += lanes
    lowest, highest = v.first_f32(v.fold(F32, low, v.minimum)), v.first_f32(v.fold(F32, high, v.maximum))
    scale = v.splat_f32((highest if highest > -lowest else lowest) / -centre)
    at = 0
    while at < p.block_size:
        value = v.round(F32, in_steps(load_before(x, at, count), scale))
        value = v.clamp(F32, v.add(F32, value, v.splat_f32(centre)), v.zero(), v.splat_f32(2 * centre - 1))
        v.store_as(U8, S32, codes + at, v.round_to_s32(value), lanes)
        at += lanes
    return v.first_f32(scale)


cdef inline void join_nibbles(char *target, const char *codes, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at = 0
    cdef Vec a, b, high
    while at < size:
        a, b = v.load(codes + 2 * at), v.load(codes + 2 * at + VEC_BYTES)
        high = v.shift_left(U16, v.bit_and(v.odd(U8, a, b), v.splat(U8, 15)), 4)
        v.store_first(target + at, v.bit_or(v.even(U8, a, b), high), min(<Py_ssize_t>VEC_BYTES, size - at))
        at += VEC_BYTES


cdef void run_quantizing(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef Blocks p = (<const Blocks *>parameters)[0]
    cdef Py_ssize_t size = p.blocks * p.block_size * p.bits // 8, row, block, first
    cdef const float *x
    cdef float *scales
    cdef char *codes
    for row in range(window.start[0], window.stop[0]):
        x, scales = <const float *>operands[0] + row * p.depth, <float *>operands[2] + row * p.blocks
        codes = scratch if p.bits == 4 else operands[1] + row * size
        for block in range(p.blocks):
            first = block * p.block_size
            scales[block] = quantize_block(&p, x + first, min(p.block_size, p.depth - first), codes + first)
        if p.bits == 4:
            join_nibbles(operands[1] + row * size, scratch, size)


def quantize(Blocks parameters):
    return bind(run_quantizing, &parameters, sizeof(parameters))


# ---- Gathering ----

cdef enum:
    CODES, INDICES, SCALES, ZERO_POINTS, RESULT


cdef inline void split_bytes(char *target, const char *source, Py_ssize_t size, int bits) noexcept nogil:
    """Each byte becomes two: its lowest `bits`, and its next. It writes whole vectors."""
    cdef Vec mask = v.splat(U8, (1 << bits) - 1), both, low, high
    cdef Py_ssize_t at = 0
    while at < size:
        both = v.load_first(source + at, min(<Py_ssize_t>VEC_BYTES, size - at))
        low, high = v.bit_and(both, mask), v.bit_and(v.shift_right(U16, both, bits), mask)
        v.store(target + 2 * at, v.interleave_low(U8, low, high))
        v.store(target + 2 * at + VEC_BYTES, v.interleave_high(U8, low, high))
        at += VEC_BYTES


cdef inline Vec read_float(const char *source, Py_ssize_t index, int size) noexcept nogil:
    if size == 4:
        return v.broadcast(F32, source + 4 * index)
    return v.widen_low(F16, v.broadcast(U16, source + 2 * index))


cdef inline Vec zero_point_of(
    const Blocks *p, const char *zero_points, Py_ssize_t row, Py_ssize_t block
) noexcept nogil:
    if p.zero_point_bytes > 1:
        return read_float(zero_points, row * p.blocks + block, p.zero_point_bytes)
    if p.zero_point_bytes == 1:
        return v.splat_f32(code_at(zero_points + row * ((p.blocks * p.bits + 7) // 8), block, p.bits))
    return v.splat_f32(1 << (p.bits - 1))


cdef inline void gather_row(
    const Blocks *p, char **operands, Py_ssize_t row, float *target, char *scratch
) noexcept nogil:
    cdef Py_ssize_t count = p.blocks * p.block_size, size = count * p.bits // 8, lanes = v.lanes(F32), block, at
    cdef const char *codes = operands[CODES] + row * size
    cdef char *spare = scratch + count + 2 * VEC_BYTES
    cdef Vec scale, zero_point, value
    if p.bits == 2:
        split_bytes(spare, codes, size, 4)
        split_bytes(scratch, spare, 2 * size, 2)
    elif p.bits == 4:
        split_bytes(scratch, codes, size, 4)
    if p.bits < 8:
        codes = scratch
    for block in range(p.blocks):
        scale = read_float(operands[SCALES], row * p.blocks + block, p.scale_bytes)
        zero_point, at = zero_point_of(p, operands[ZERO_POINTS], row, block), block * p.block_size
        while at < min((block + 1) * p.block_size, p.depth):
            value = v.mul(F32, v.sub(F32, v.load_as(F32, U8, codes + at, lanes), zero_point), scale)
            v.store_first(target + at, value, 4 * min(lanes, p.depth - at))
            at += lanes


cdef void run_gathering(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef Blocks p = (<const Blocks *>parameters)[0]
    cdef Py_ssize_t at
    cdef const char *indices = operands[INDICES]
    cdef int64_t row
    for at in range(window.start[0], window.stop[0]):
        row = (<const int32_t *>indices)[at] if p.index_bytes == 4 else (<const int64_t *>indices)[at]
        row = max(0, min(row + p.rows if row < 0 else row, p.rows - 1))
        gather_row(&p, operands, row, <float *>operands[RESULT] + at * p.depth, scratch)


def gather(Blocks parameters):
    return bind(run_gathering, &parameters, sizeof(parameters))
