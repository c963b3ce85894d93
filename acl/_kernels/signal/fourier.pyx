"""Fourier transforms along an axis, and their tables. `lines.pxd` has the method."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport sqrt
from libc.stdint cimport int32_t

from acl._kernels cimport simd as v
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.signal cimport tables
from acl._kernels.signal.butterflies cimport Element, Factor, element, times
from acl._kernels.signal.lines cimport COMPLEX, REAL, Form, Side, Transform, transform_group, write_group
from acl._kernels.signal.relay cimport Relay, relay_lines

LANES = v.lanes(v.F32)


cdef struct Lines:
    Address transform
    Side source, target
    Py_ssize_t source_outer, target_outer  # Strides.
    Py_ssize_t lines
    float scale
    bint conjugates


cdef void transform_lines(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """A third operand, if any, is `twiddles`. The window is outer axes, and groups of lines."""
    cdef const Lines *job = <const Lines *>parameters
    cdef const Transform *transform = <const Transform *>job.transform
    cdef Element *x = <Element *>scratch
    cdef const char *twiddle
    cdef Py_ssize_t outer, group, first, lines, k
    for outer in range(window.start[0], window.stop[0]):
        for group in range(window.start[1], window.stop[1]):
            first = group * v.lanes(v.F32)
            lines = min(job.lines - first, v.lanes(v.F32))
            transform_group(transform, x, job.source, operands[0] + outer * job.source_outer + first * job.source.line,
                            lines)
            for k in range(transform.length if operands[2] else 0):
                twiddle = operands[2] + (group * transform.length + k) * sizeof(Element)
                x[k] = times(x[k], element(v.load(twiddle), v.load(twiddle + v.VEC_BYTES)))
            write_group(transform, operands[1] + outer * job.target_outer + first * job.target.line, job.target, x,
                        job.scale, job.conjugates, lines)


def lines(Lines parameters):
    return bind(transform_lines, &parameters, sizeof(parameters))


def relay(Relay parameters):
    return bind(relay_lines, &parameters, sizeof(parameters))


cdef inline Py_ssize_t core_of(Py_ssize_t length, Form form) noexcept:
    return length // 2 if form != COMPLEX and length % 2 == 0 else length


def scratch_bytes(Py_ssize_t length, Form form):
    return 2 * (max(length, tables.padded_length(core_of(length, form))) + 1) * sizeof(Element)


def transform(Py_ssize_t length, Form form, bint is_inverse):
    """A `Transform` and its tables, as bytes that point into themselves. A real source's is always forward."""
    cdef Py_ssize_t core = core_of(length, form), padded = tables.padded_length(core)
    cdef Py_ssize_t factors = 2 * padded + core // 2 + 1 + (core + padded if padded > core else 0)
    cdef Py_ssize_t indices = padded + core + 1 + 2 * length + 2
    cdef bytes memory = PyBytes_FromStringAndSize(NULL, sizeof(Transform) + factors * sizeof(Factor) + 4 * indices)
    cdef Transform *made = <Transform *><char *>memory
    made.form, made.length, made.core, made.padded = form, length, core, padded
    made.tangles = tables.fill_stages(made, <Factor *>(made + 1))
    made.chirp = made.tangles + core // 2 + 1
    made.spectrum = made.chirp + core
    made.digit_order = <int32_t *>(<Factor *>(made + 1) + factors)
    made.order = made.digit_order + padded
    made.places = made.order + core + 1
    tables.reverse_digits(made.digit_order, made)
    tables.fill_order(made, is_inverse and form != REAL)
    if core < length:
        tables.fill_tangles(made)
    if padded > core:
        zeros = bytearray((padded + 1) * sizeof(Element))
        tables.fill_chirp(made.chirp, core, False)
        tables.fill_spectrum(made, <Element *>((<size_t><char *>zeros | (v.VEC_BYTES - 1)) + 1))
    return memory


def twiddles(Py_ssize_t length, Py_ssize_t count, bint is_inverse):
    """What joins `count` interleaved transforms of that length: an `Element` per group of them and result."""
    cdef Py_ssize_t lanes = v.lanes(v.F32), groups = (count + lanes - 1) // lanes, group, k, lane
    cdef bytes memory = PyBytes_FromStringAndSize(NULL, groups * length * sizeof(Element))
    cdef float *target = <float *><char *>memory
    cdef tables.Roots roots
    cdef Factor factor
    tables.find_roots(&roots, length * count)
    for group in range(groups):
        for k in range(length):
            for lane in range(lanes):
                factor = tables.root(&roots, k * min(group * lanes + lane, count - 1))
                target[lane], target[lanes + lane] = factor.re, -factor.im if is_inverse else factor.im
            target += 2 * lanes
    return memory


def chirp(Py_ssize_t length, bint is_inverse):
    cdef bytes memory = PyBytes_FromStringAndSize(NULL, length * sizeof(Factor))
    tables.fill_chirp(<Factor *><char *>memory, length, is_inverse)
    return memory


def chirp_length(Py_ssize_t length):
    return tables.chirp_length(length)


def lesser_factor(Py_ssize_t length):
    """The greatest divisor up to the square root; but rather one that leaves whole vectors, if that is near it."""
    cdef Py_ssize_t found = 1, middle = <Py_ssize_t>sqrt(length), factor
    for factor in range(2, middle + 1):
        if length % factor == 0 and (factor % 16 == 0 or found % 16 or 3 * found < middle):
            found = factor
    return found
