"""The output stage by itself, over rows of int32 sums."""

from libc.stdint cimport int32_t

from acl._kernels cimport simd as v
from acl._kernels.output_stage cimport OutputStage, Rows, finish_codes_or_integers
from acl._kernels.plan cimport Window, bind
from acl._kernels.simd cimport S32, Lane


cdef struct Requantization:
    OutputStage stage
    Py_ssize_t total, columns  # The sums are dense, in rows of `columns`, of which the last may be short.
    Py_ssize_t span  # The columns of one step of the window.


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Requantization *p = <const Requantization *>parameters
    cdef const int32_t *bias = <const int32_t *>operands[1]
    cdef const int32_t *sums
    cdef Py_ssize_t lanes = v.lanes(S32), row, step, first, at, count
    cdef v.Vec values
    cdef Rows rows = Rows(scratch, 0, 1, 0, 0, &operands[2], NULL, 0)
    for row in range(window.start[0], window.stop[0]):
        for step in range(window.start[1], window.stop[1]):
            rows.channel = step * p.span
            first = row * p.columns + rows.channel
            rows.columns = min(p.span, p.columns - rows.channel, p.total - first)
            rows.shift, sums = first * v.size_of(<Lane>p.stage.lane), <const int32_t *>operands[0] + first
            at = 0
            while at < rows.columns:
                count = rows.columns - at
                values = v.load(sums + at) if count >= lanes else v.load_first(sums + at, 4 * count)
                if bias != NULL:
                    values = v.add(S32, values, v.load_first(bias + rows.channel + at, 4 * min(count, lanes)))
                v.store(scratch + 4 * at, values)
                at += lanes
            finish_codes_or_integers(&p.stage, &rows)


def requantize(Requantization parameters):
    return bind(run, &parameters, sizeof(parameters))
