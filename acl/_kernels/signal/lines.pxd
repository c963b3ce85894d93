"""Transforms of many lines, a vector's worth at a time: each lane of the buffer holds one line.

A real line of even length is transformed as a complex one of half the length, and then untangled. No two lines are
mixed, so neither a NaN nor a loud line's rounding reaches another.
"""

from libc.stdint cimport int32_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.signal.butterflies cimport (
    Element, Factor, Stage, conjugate, minus, plus, repeated, run_stages, times,
)
from acl._kernels.simd cimport F32, Vec

cdef extern from "simd/transpose.h" nogil:
    void load_rows(int side, Vec *square, const char *rows, Py_ssize_t pitch)
    void store_rows(int side, char *rows, Py_ssize_t pitch, const Vec *square)

cdef extern from "signal/squares.h" nogil:
    bint suits_squares(Py_ssize_t pitch, Py_ssize_t lines)
    void gather_squares(Vec *buffer, const int32_t *places, const char *rows, Py_ssize_t pitch, Py_ssize_t lines,
                        Py_ssize_t count)
    void scatter_squares(char *rows, Py_ssize_t pitch, Py_ssize_t lines, const Vec *buffer, Py_ssize_t step,
                         float scale, float odd_scale, Py_ssize_t count)

cdef enum:
    MOST_STAGES = 32

cdef enum Form:  # Of the source.
    COMPLEX
    REAL
    HERMITIAN  # The first half of a real line's spectrum.


cdef struct Transform:
    Form form
    Py_ssize_t length
    Py_ssize_t core  # The length of the complex transform: `length`, or half of it.
    Py_ssize_t padded  # That of the stages: `core`, or more for Bluestein's method.
    int stage_count
    Stage[MOST_STAGES] stages
    int32_t *order  # Where each element of the core starts. An inverse transform takes them backwards.
    int32_t *places  # Which vector of the buffer each of the source's floats goes to.
    Factor *tangles
    int32_t *digit_order  # These three are Bluestein's.
    Factor *chirp
    Factor *spectrum


cdef struct Side:
    Py_ssize_t line, element  # Strides, in bytes.
    Py_ssize_t parts  # An element's floats.
    Py_ssize_t count  # The elements that are read or written. A source goes on with zeros.


cdef inline Py_ssize_t buffer_elements(const Transform *transform) noexcept nogil:
    """Of each of the two buffers."""
    return max(transform.length, transform.padded) + 1


cdef inline Py_ssize_t source_floats(const Transform *transform) noexcept nogil:
    if transform.form == HERMITIAN:
        return transform.length // 2 * 2 + 2
    return transform.length if transform.form == REAL else 2 * transform.length


cdef inline Py_ssize_t offset_of(Side side, Py_ssize_t index) noexcept nogil:
    """Of one of a line's floats."""
    return index * side.element if side.parts == 1 else (index >> 1) * side.element + 4 * (index & 1)


cdef inline void gather(Vec *buffer, const Transform *transform, Side side, const char *source,
                        Py_ssize_t lines) noexcept nogil:
    cdef const int32_t *places = transform.places
    cdef Py_ssize_t floats = side.count * side.parts, done = 0, index, line
    cdef Vec square[4]
    if side.element == 4 * side.parts and suits_squares(side.line, lines):
        done = floats - floats % v.lanes(F32)
        gather_squares(buffer, places, source, side.line, lines, done // v.lanes(F32))
    if lines == v.lanes(F32) and side.element == 4 * side.parts:
        while done + 4 <= floats:
            load_rows(4, square, source + 4 * done, side.line)
            v.transpose_blocks(F32, square)
            buffer[places[done]], buffer[places[done + 1]] = square[0], square[1]
            buffer[places[done + 2]], buffer[places[done + 3]] = square[2], square[3]
            done += 4
    elif lines == v.lanes(F32) and side.line == 4 * side.parts:
        done = floats
        for index in range(side.count):
            if side.parts == 1:
                buffer[places[index]] = v.load(source + index * side.element)
            else:
                v.load_interleaved(F32, 2, source + index * side.element, buffer + places[2 * index])
    for index in range(done, source_floats(transform)):
        buffer[places[index]] = v.zero()
    for line in range(lines):
        for index in range(done, floats):
            (<float *>&buffer[places[index]])[line] = (<const float *>(source + offset_of(side, index)))[0]
        source += side.line


cdef inline void scatter(char *target, Side side, const Vec *buffer, Py_ssize_t step, float scale, float odd_scale,
                         Py_ssize_t lines) noexcept nogil:
    """A line's floats are every `step`th vector of the buffer. The odd ones have a scale of their own."""
    cdef Py_ssize_t floats = side.count * side.parts, done = 0, index, line
    cdef Vec even = v.splat_f32(scale), odd = v.splat_f32(odd_scale)
    cdef Vec square[4]
    cdef const Vec *at
    if side.element == 4 * side.parts and suits_squares(side.line, lines):
        done = floats - floats % v.lanes(F32)
        scatter_squares(target, side.line, lines, buffer, step, scale, odd_scale, done // v.lanes(F32))
    if lines == v.lanes(F32) and side.element == 4 * side.parts:
        while done + 4 <= floats:
            at = buffer + done * step
            square[0], square[1] = v.mul(F32, at[0], even), v.mul(F32, at[step], odd)
            square[2], square[3] = v.mul(F32, at[2 * step], even), v.mul(F32, at[3 * step], odd)
            v.transpose_blocks(F32, square)
            store_rows(4, target + 4 * done, side.line, square)
            done += 4
    elif lines == v.lanes(F32) and side.line == 4 * side.parts:
        done = floats
        for index in range(side.count):
            if side.parts == 1:
                v.store(target + index * side.element, v.mul(F32, buffer[index * step], even))
            else:
                square[0], square[1] = v.mul(F32, buffer[2 * index], even), v.mul(F32, buffer[2 * index + 1], odd)
                v.store_interleaved(F32, 2, target + index * side.element, square)
    for line in range(lines):
        for index in range(done, floats):
            (<float *>(target + offset_of(side, index)))[0] = (
                (<const float *>&buffer[index * step])[line] * (odd_scale if index & 1 else scale))
        target += side.line


cdef inline void untangle(Element *target, const int32_t *order, const Element *source,
                          const Transform *transform) noexcept nogil:
    """Between a real line's spectrum and that of its pairs, either way. It doubles them. `order` may be NULL."""
    cdef Py_ssize_t core = transform.core, k
    cdef Element a, b, gap
    for k in range(core // 2 + 1):
        a, b = source[k], conjugate(source[core - k])
        a, gap = plus(a, b), times(minus(a, b), repeated(transform.tangles + k))
        target[order[k] if order else k] = plus(a, gap)
        target[order[core - k] if order else core - k] = conjugate(minus(a, gap))


cdef inline void convolve_with_chirp(const Transform *transform, Element *x, Element *spare) noexcept nogil:
    """Bluestein's method: a transform of any length, by two of a length that suits."""
    cdef const int32_t *order = transform.digit_order
    cdef Py_ssize_t padded = transform.padded, k
    memset(spare, 0, padded * sizeof(Element))
    for k in range(transform.core):
        spare[order[k]] = times(x[k], repeated(transform.chirp + k))
    run_stages(transform.stages, transform.stage_count, spare)
    for k in range(padded):
        x[order[padded - k if k else 0]] = times(spare[k], repeated(transform.spectrum + k))
    run_stages(transform.stages, transform.stage_count, x)
    for k in range(transform.core):
        x[k] = times(x[k], repeated(transform.chirp + k))


cdef inline void transform_group(const Transform *transform, Element *x, Side side, const char *source,
                                 Py_ssize_t lines) noexcept nogil:
    """Leaves the result in `x`, unscaled; but a halved real line's is doubled, and is only the first half."""
    cdef Element *spare = x + buffer_elements(transform)
    cdef Py_ssize_t core = transform.core, k
    cdef bint is_halved = core < transform.length
    if transform.form == REAL and not is_halved:
        memset(x, 0, core * sizeof(Element))
    gather(<Vec *>(spare if transform.form == HERMITIAN and is_halved else x), transform, side, source, lines)
    if transform.form == HERMITIAN and is_halved:
        spare[0].im = spare[core].im = v.zero()
        untangle(x, transform.order, spare, transform)
    elif transform.form == HERMITIAN:
        x[0].im = v.zero()
        for k in range(1, core // 2 + 1):
            x[transform.order[core - k]] = conjugate(x[transform.order[k]])
    if transform.padded > core:
        convolve_with_chirp(transform, x, spare)
    else:
        run_stages(transform.stages, transform.stage_count, x)
    if transform.form == REAL and is_halved:
        x[core] = x[0]
        untangle(x, NULL, x, transform)


cdef inline void write_group(const Transform *transform, char *target, Side side, Element *x, float scale,
                             bint conjugates, Py_ssize_t lines) noexcept nogil:
    """What `transform_group` left. A side of one part gets the real part."""
    cdef bint is_halved = transform.core < transform.length
    cdef bint skips = side.parts == 1 and not (is_halved and transform.form == HERMITIAN)
    cdef Py_ssize_t k
    if is_halved and transform.form == REAL:
        scale /= 2
        for k in range(transform.core + 1, side.count):
            x[k] = conjugate(x[transform.length - k])
    scatter(target, side, <const Vec *>x, 2 if skips else 1, scale,
            -scale if conjugates and side.parts == 2 else scale, lines)
