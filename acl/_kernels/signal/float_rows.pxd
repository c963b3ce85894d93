"""Reads and writes one channel of an image's row as dense floats."""

from libc.stdint cimport int16_t, uint8_t, uint16_t

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F32, S16, S32, U8, U16, Lane, Vec


cdef struct Images:
    int lane  # U8, U16 or F32; or S16, if it is written.
    Py_ssize_t height, width
    Py_ssize_t image, row, pixel, channel  # Strides.


cdef inline void read_as(Lane lane, float *line, const char *source, Py_ssize_t pixel, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F32), at = 0
    cdef Vec offsets = v.mul(S32, v.indices(S32), v.splat(S32, pixel)), words
    while pixel == v.size_of(lane) and at + lanes <= count:
        v.store(line + at, v.load_as(F32, lane, source + at * pixel, lanes))
        at += lanes
    while 0 < pixel < 1 << 24 and at + lanes + 3 <= count:  # A gather reads four bytes.
        words = v.gather(source + at * pixel, offsets)
        if lane != F32:
            words = v.s32_to_f32(v.bit_and(words, v.splat(S32, v.highest(lane))))
        v.store(line + at, words)
        at += lanes
    while at < count:
        if lane == F32:
            line[at] = (<const float *>(source + at * pixel))[0]
        else:
            line[at] = <uint8_t>source[at * pixel] if lane == U8 else (<const uint16_t *>(source + at * pixel))[0]
        at += 1


cdef inline void read_floats(const Images *images, float *line, const char *source, Py_ssize_t count) noexcept nogil:
    if images.lane == U8:
        read_as(U8, line, source, images.pixel, count)
    elif images.lane == U16:
        read_as(U16, line, source, images.pixel, count)
    else:
        read_as(F32, line, source, images.pixel, count)


cdef inline void write_as(Lane lane, char *target, Py_ssize_t pixel, const float *line, Py_ssize_t count,
                          float bias) noexcept nogil:
    cdef Py_ssize_t lanes = v.lanes(F32), at = 0, index
    cdef Vec values
    while at < count:
        values = v.add(F32, v.load(line + at), v.splat_f32(bias))
        if lane != F32:
            values = v.clamp(F32, values, v.splat_f32(v.lowest(lane)), v.splat_f32(v.highest(lane)))
            values = v.round_to_s32(values)
        if pixel == v.size_of(lane) and at + lanes <= count:
            v.store_as(lane, F32 if lane == F32 else S32, target + at * pixel, values, lanes)
        else:
            for index in range(min(lanes, count - at)):
                if lane == F32:
                    (<float *>(target + (at + index) * pixel))[0] = (<const float *>&values)[index]
                elif lane == U8:
                    target[(at + index) * pixel] = (<const char *>&values)[4 * index]
                else:
                    (<int16_t *>(target + (at + index) * pixel))[0] = (<const int16_t *>&values)[2 * index]
        at += lanes


cdef inline void write_floats(const Images *images, char *target, const float *line, Py_ssize_t count,
                              float bias) noexcept nogil:
    """Integers round to nearest, and saturate. `line` has room for whole vectors."""
    if images.lane == U8:
        write_as(U8, target, images.pixel, line, count, bias)
    elif images.lane == U16:
        write_as(U16, target, images.pixel, line, count, bias)
    elif images.lane == S16:
        write_as(S16, target, images.pixel, line, count, bias)
    else:
        write_as(F32, target, images.pixel, line, count, bias)
