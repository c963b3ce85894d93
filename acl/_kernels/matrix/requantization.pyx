"""The output stage by itself, over rows of int32 sums."""

from libc.stdint cimport int32_t

from acl._kernels cimport simd as v
from acl._kernels.matrix.output_stage cimport OutputStage, SumRows, finish_codes_or_integers
from acl._kernels.matrix.wide_sums cimport complete_sums
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport S32, Lane, Vec

cdef enum:
    SUMS, BIAS, OUT
    BLOCK_ROWS = 16
    BLOCK_COLUMNS = 256


cdef struct Requantization:
    OutputStage stage
    Py_ssize_t total, columns  # The sums are dense, in rows of `columns`, of which the last may be short.


cdef inline Vec load_some(const int32_t *source, Py_ssize_t count) noexcept nogil:
    return v.load(source) if count >= v.lanes(S32) else v.load_first(source, 4 * count)


cdef bint copy_sums(const SumRows *rows, const int32_t *sums, Py_ssize_t pitch, const int32_t *biases) noexcept nogil:
    """Into the rows, with their biases unless those are NULL. Returns whether all of them fit int32."""
    cdef Py_ssize_t row, at, columns = rows.columns
    cdef Vec wrapped = v.zero(), values, bias, biased
    cdef char *target
    for row in range(rows.count):
        target, at = rows.sums + row * rows.sums_stride, 0
        while at < columns:
            values = load_some(sums + row * pitch + at, columns - at)
            if biases != NULL:
                bias = v.load(biases + at)
                biased = v.add(S32, values, bias)
                # A sum has wrapped if its sign is that of neither term.
                wrapped = v.bit_or(wrapped, v.bit_and(v.bit_xor(biased, values), v.bit_xor(biased, bias)))
                values = biased
            v.store(target + 4 * at, values)
            at += v.lanes(S32)
    return not v.any(v.less(S32, wrapped, v.zero()))


cdef void run_block(
    const Requantization *p, char **operands, Py_ssize_t top, Py_ssize_t left, Py_ssize_t height, Py_ssize_t width,
    char *scratch
) noexcept nogil:
    cdef Py_ssize_t first = top * p.columns + left, row, at = 0
    cdef const int32_t *bias = <const int32_t *>operands[BIAS]
    cdef const int32_t *sums = <const int32_t *>operands[SUMS] + first
    cdef int32_t[BLOCK_COLUMNS] biases
    cdef char *targets[BLOCK_ROWS]
    cdef SumRows rows = SumRows(scratch, 4 * BLOCK_COLUMNS, height, width, left, &targets[0], NULL, 0)
    cdef OutputStage stage = p.stage
    for row in range(height):
        targets[row] = operands[OUT] + (first + row * p.columns) * v.size_of(<Lane>stage.lane)
    while bias != NULL and at < width:
        v.store(&biases[at], load_some(bias + left + at, width - at))
        at += v.lanes(S32)
    if not copy_sums(&rows, sums, p.columns, NULL if bias == NULL else &biases[0]):
        copy_sums(&rows, sums, p.columns, NULL)
        complete_sums(True, &stage, &rows, biases, NULL)
    finish_codes_or_integers(&stage, &rows)


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The window is (rows, columns) of blocks."""
    cdef const Requantization *p = <const Requantization *>parameters
    cdef Py_ssize_t whole = p.total // p.columns, rest = p.total % p.columns, down, across, top, left, height
    for down in range(window.start[0], window.stop[0]):
        for across in range(window.start[1], window.stop[1]):
            top, left = down * BLOCK_ROWS, across * BLOCK_COLUMNS
            height = min(whole - top, BLOCK_ROWS)
            run_block(p, operands, top, left, height, min(p.columns - left, BLOCK_COLUMNS), scratch)
            if height < BLOCK_ROWS and left < rest:
                run_block(p, operands, whole, left, 1, min(rest - left, BLOCK_COLUMNS), scratch)


def requantize(Requantization parameters):
    return bind(run, &parameters, sizeof(parameters))
