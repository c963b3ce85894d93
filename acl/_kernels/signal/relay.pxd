"""Copies lines into and out of the dense complex form that a long transform works on, with a factor per element."""

from acl._kernels cimport simd as v
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.signal.butterflies cimport Element, element, times
from acl._kernels.signal.lines cimport Side
from acl._kernels.simd cimport F32, S32, Vec


cdef struct Relay:
    Side source, target
    Py_ssize_t source_outer, target_outer  # Strides.
    Py_ssize_t doubled  # Elements from 1 up to this one also stand for their mirror images.
    Py_ssize_t chunk  # The elements of one iteration: whole vectors.
    float scale


cdef inline Element read_elements(Side side, const char *line, Py_ssize_t first) noexcept nogil:
    cdef Py_ssize_t count = min(side.count - first, v.lanes(F32)), index, part
    cdef Vec parts[2]
    parts[0] = parts[1] = v.zero()
    if count == v.lanes(F32) and side.element == 4 and side.parts == 1:
        parts[0] = v.load(line + 4 * first)
    elif count == v.lanes(F32) and side.element == 8 and side.parts == 2:
        v.load_interleaved(F32, 2, line + 8 * first, parts)
    else:
        for index in range(count):
            for part in range(side.parts):
                (<float *>&parts[part])[index] = (<const float *>(line + (first + index) * side.element))[part]
    return element(parts[0], parts[1])


cdef inline void write_elements(Side side, char *line, Py_ssize_t first, Element x, Vec scale) noexcept nogil:
    cdef Py_ssize_t count = min(side.count - first, v.lanes(F32)), index, part
    cdef Vec parts[2]
    parts[0], parts[1] = v.mul(F32, x.re, scale), v.mul(F32, x.im, scale)
    if count == v.lanes(F32) and side.element == 4 and side.parts == 1:
        v.store(line + 4 * first, parts[0])
    elif count == v.lanes(F32) and side.element == 8 and side.parts == 2:
        v.store_interleaved(F32, 2, line + 8 * first, parts)
    else:
        for index in range(count):
            for part in range(side.parts):
                (<float *>(line + (first + index) * side.element))[part] = (<const float *>&parts[part])[index]


cdef inline void relay_lines(const void *parameters, char **operands, const Window *window,
                             char *scratch) noexcept nogil:
    """A third operand, if any, has the complex factors. The window is outer axes, lines and chunks."""
    cdef Relay job = (<const Relay *>parameters)[0]
    cdef Side factors = Side(0, 8, 2, min(job.source.count, job.target.count))
    cdef Py_ssize_t outer, line, at
    cdef Vec scale = v.splat_f32(job.scale), index, is_doubled
    cdef Element x
    for outer in range(window.start[0], window.stop[0]):
        for line in range(window.start[1], window.stop[1]):
            at = window.start[2] * job.chunk
            while at < min(window.stop[2] * job.chunk, job.target.count):
                x = read_elements(job.source, operands[0] + outer * job.source_outer + line * job.source.line, at)
                if job.doubled:  # The others, at either end, count as real.
                    index = v.add(S32, v.indices(S32), v.splat(S32, at))
                    is_doubled = v.bit_and(v.less(S32, v.zero(), index), v.less(S32, index, v.splat(S32, job.doubled)))
                    x = element(v.add(F32, x.re, v.bit_and(x.re, is_doubled)),
                                v.bit_and(v.add(F32, x.im, x.im), is_doubled))
                if operands[2]:
                    x = times(x, read_elements(factors, operands[2], at))
                write_elements(job.target, operands[1] + outer * job.target_outer + line * job.target.line, at, x,
                               scale)
                at += v.lanes(F32)
