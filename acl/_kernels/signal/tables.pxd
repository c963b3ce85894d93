"""Builds what a transform of one length needs: its radices, orders and factors."""

from libc.math cimport M_PI, cos, sin
from libc.stdint cimport int32_t, int64_t

from acl._kernels cimport simd as v
from acl._kernels.signal.butterflies cimport LARGEST_RADIX, Element, Factor, Stage, repeated, run_stages
from acl._kernels.signal.lines cimport HERMITIAN, REAL, Transform, source_floats

cdef enum:
    DIGIT_BITS = 5
    DIGITS = 7


cdef struct Roots:
    # Each root of unity is a product of those of its index's digits, in float64, which spares most sines.
    double[DIGITS][1 << DIGIT_BITS] re, im
    int digits


cdef inline void find_roots(Roots *roots, int64_t order) noexcept nogil:
    cdef int64_t unit = 1, value
    roots.digits = 0
    while roots.digits == 0 or unit < order:
        for value in range(min(1 << DIGIT_BITS, (order + unit - 1) // unit)):
            roots.re[roots.digits][value] = cos(2 * M_PI * (value * unit) / order)
            roots.im[roots.digits][value] = -sin(2 * M_PI * (value * unit) / order)
        roots.digits += 1
        unit <<= DIGIT_BITS


cdef inline Factor root(const Roots *roots, int64_t index) noexcept nogil:
    """exp(-2 pi i index / order), for an index below the order."""
    cdef int value = index & (1 << DIGIT_BITS) - 1, digit
    cdef double re = roots.re[0][value], im = roots.im[0][value]
    for digit in range(1, roots.digits):
        value = index >> digit * DIGIT_BITS & (1 << DIGIT_BITS) - 1
        re, im = (re * roots.re[digit][value] - im * roots.im[digit][value],
                  re * roots.im[digit][value] + im * roots.re[digit][value])
    return Factor(re, im)


cdef inline bint is_smooth(Py_ssize_t length, int largest) noexcept nogil:
    """Whether no prime factor is above `largest`."""
    cdef int factor = 3
    while length % 2 == 0:
        length //= 2
    while factor <= largest and length > 1:
        while length % factor == 0:
            length //= factor
        factor += 2
    return length == 1


cdef inline Py_ssize_t chirp_length(Py_ssize_t length) noexcept nogil:
    """The least length of 2s, 3s and 5s, and a multiple of 4, that Bluestein's method can use."""
    cdef Py_ssize_t best = 8 * length, fives = 4, threes, size
    while fives < best:
        threes = fives
        while threes < best:
            size = threes
            while size < 2 * length - 1:
                size *= 2
            best, threes = min(best, size), 3 * threes
        fives *= 5
    return best


cdef inline Py_ssize_t padded_length(Py_ssize_t core) noexcept nogil:
    return core if is_smooth(core, LARGEST_RADIX) else chirp_length(core)


cdef inline Factor *fill_stages(Transform *transform, Factor *factors) noexcept nogil:
    """Returns the end of their factors, of which there are at most `2 * padded`."""
    cdef Py_ssize_t length = transform.padded, span = 1, rest = length, k
    cdef int twos = 0, radix, j
    cdef Roots roots
    find_roots(&roots, length)
    while length >> twos & 1 == 0:
        twos += 1
    radix = 4 if twos % 2 == 0 else 2 if twos == 1 else 8
    transform.stage_count = 0
    while rest > 1:
        while rest % radix:
            radix = 3 if radix % 2 == 0 else radix + 2
        rest //= radix
        transform.stages[transform.stage_count] = Stage(radix, span, factors)
        transform.stage_count += 1
        for j in range(radix):
            factors[j] = root(&roots, j * span * rest)
        factors += radix
        for k in range(span):
            for j in range(1, radix):
                factors[j - 1] = root(&roots, j * k * rest)
            factors += radix - 1
        span *= radix
        radix = 4 if radix % 2 == 0 else radix
    return factors


cdef inline void reverse_digits(int32_t *order, const Transform *transform) noexcept nogil:
    cdef Py_ssize_t index
    cdef Stage stage
    cdef int number, j
    order[0] = 0
    for number in range(transform.stage_count):
        stage = transform.stages[number]
        for index in reversed(range(stage.span)):
            for j in reversed(range(stage.radix)):
                order[index * stage.radix + j] = j * stage.span + order[index]


cdef inline void fill_chirp(Factor *chirp, Py_ssize_t length, bint is_inverse) noexcept nogil:
    """exp(-pi i k^2 / length), or its conjugate."""
    cdef int64_t k
    cdef Roots roots
    find_roots(&roots, 2 * length)
    for k in range(length):
        chirp[k] = root(&roots, k * k % (2 * length))
        chirp[k].im *= -1 if is_inverse else 1


cdef inline void fill_spectrum(Transform *transform, Element *x) noexcept nogil:
    """That of the chirp's conjugate, wrapped around, with the scale of the second transform. `x` starts as zeros."""
    cdef Py_ssize_t padded = transform.padded, k
    cdef Factor factor
    for k in range(transform.core):
        factor = Factor(transform.chirp[k].re / <double>padded, -transform.chirp[k].im / <double>padded)
        x[transform.digit_order[k]] = x[transform.digit_order[padded - k if k else 0]] = repeated(&factor)
    run_stages(transform.stages, transform.stage_count, x)
    for k in range(padded):
        transform.spectrum[k] = Factor(v.first_f32(x[k].re), v.first_f32(x[k].im))


cdef inline void fill_order(Transform *transform, bint is_backwards) noexcept nogil:
    cdef int32_t *order = transform.order
    cdef Py_ssize_t core = transform.core, k
    for k in range(core):
        order[k] = k if transform.padded > core else transform.digit_order[k]
    order[core] = order[0]
    for k in range(core // 2 + 1 if is_backwards else 0):
        order[k], order[core - k] = order[core - k], order[k]
    for k in range(source_floats(transform)):
        if transform.form == HERMITIAN and core < transform.length:
            transform.places[k] = k
        elif transform.form == REAL and core == transform.length:
            transform.places[k] = 2 * order[k]
        else:
            transform.places[k] = 2 * order[k >> 1] + (k & 1)


cdef inline void fill_tangles(Transform *transform) noexcept nogil:
    cdef Py_ssize_t k
    cdef Factor factor
    cdef Roots roots
    find_roots(&roots, transform.length)
    for k in range(transform.core // 2 + 1):
        factor = root(&roots, k)
        transform.tangles[k] = Factor(factor.im, factor.re if transform.form == HERMITIAN else -factor.re)
