"""The output stage by itself, over rows of int32 sums."""

from libc.stdint cimport int32_t

from acl._kernels cimport simd as v
from acl._kernels.matrix.output_stage cimport OutputStage, Rows, finish_codes_or_integers
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport S32, Lane, Vec

cdef enum:
    SUMS, BIAS, OUT
    BLOCK_ROWS = 16
    BLOCK_COLUMNS = 256


cdef struct Requantization:
    OutputStage stage
    Py_ssize_t total, columns  # The sums are dense, in rows of `columns`, of which the last may be short.


cdef void run_block(
    const Requantization *p, char **operands, Py_ssize_t top, Py_ssize_t left, Py_ssize_t height, Py_ssize_t width,
    char *scratch
) noexcept nogil:
    cdef const int32_t *bias = <const int32_t *>operands[BIAS]
    cdef const int32_t *sums
    cdef char *targets[BLOCK_ROWS]
    cdef Py_ssize_t lanes = v.lanes(S32), row, first, at, count
    cdef Rows rows = Rows(scratch, 4 * BLOCK_COLUMNS, height, width, left, &targets[0], NULL, 0)
    cdef Vec values
    for row in range(height):
        first, at = (top + row) * p.columns + left, 0
        sums = <const int32_t *>operands[SUMS] + first
        targets[row] = operands[OUT] + first * v.size_of(<Lane>p.stage.lane)
        while at < width:
            count = width - at
            values = v.load(sums + at) if count >= lanes else v.load_first(sums + at, 4 * count)
            if bias != NULL:
                values = v.add(S32, values, v.load_first(bias + left + at, 4 * min(count, lanes)))
            v.store(scratch + 4 * (row * BLOCK_COLUMNS + at), values)
            at += lanes
    finish_codes_or_integers(&p.stage, &rows)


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
