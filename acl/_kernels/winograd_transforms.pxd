"""Winograd's F(2, 3) and F(4, 3) along one axis, for `size` outputs. A line's vectors lie `stride` bytes apart.

All coefficients are integers, so that codes are transformed exactly. That makes each axis's results `gain(size)` times
too large, which float weights make up for when they are packed, and integer sums at the end.
"""

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F32, Lane, Vec


cdef inline int gain(int size) noexcept nogil:
    return 2 if size == 2 else 24


cdef inline Vec times(Lane lane, Vec a, int factor) noexcept nogil:
    return v.mul(lane, a, v.splat_f32(factor) if lane == F32 else v.splat(lane, factor))


cdef inline Vec plus_shifted(Lane lane, Vec a, Vec b, int bits) noexcept nogil:
    """`a + b * 2^bits`."""
    return v.fma(F32, b, v.splat_f32(1 << bits), a) if lane == F32 else v.add(lane, a, v.shift_left(lane, b, bits))


cdef inline Vec minus_shifted(Lane lane, Vec a, Vec b, int bits) noexcept nogil:
    return v.fma(F32, b, v.splat_f32(-(1 << bits)), a) if lane == F32 else v.sub(lane, a, v.shift_left(lane, b, bits))


cdef inline void transform_weights(
    Lane lane, int size, char *target, Py_ssize_t stride, const Vec *taps, Py_ssize_t step
) noexcept nogil:
    """Magnitudes grow at most 12 times."""
    cdef Vec first = taps[0], middle = taps[step], last = taps[2 * step], ends = v.add(lane, first, last)
    v.store(target, times(lane, first, 2 if size == 2 else 6))
    v.store(target + stride, times(lane, v.add(lane, ends, middle), 1 if size == 2 else -4))
    v.store(target + 2 * stride, times(lane, v.sub(lane, ends, middle), 1 if size == 2 else -4))
    v.store(target + (size + 1) * stride, times(lane, last, 2 if size == 2 else 12))
    if size == 4:
        ends = plus_shifted(lane, first, last, 2)
        v.store(target + 3 * stride, plus_shifted(lane, ends, middle, 1))
        v.store(target + 4 * stride, minus_shifted(lane, ends, middle, 1))


cdef inline void transform_inputs(
    Lane lane, int size, char *target, Py_ssize_t stride, const char *source, Py_ssize_t step
) noexcept nogil:
    """Magnitudes grow at most 10 times."""
    cdef Vec d0 = v.load(source), d1 = v.load(source + step), d2 = v.load(source + 2 * step)
    cdef Vec d3 = v.load(source + 3 * step), odd = v.sub(lane, d3, d1)
    if size == 2:
        v.store(target, v.sub(lane, d0, d2))
        v.store(target + stride, v.add(lane, d1, d2))
        v.store(target + 2 * stride, v.sub(lane, d2, d1))
        v.store(target + 3 * stride, odd)
        return
    cdef Vec d4 = v.load(source + 4 * step), d5 = v.load(source + 5 * step), even = v.sub(lane, d4, d2)
    cdef Vec far_even = minus_shifted(lane, d4, d2, 2), far_odd = minus_shifted(lane, d3, d1, 2)
    v.store(target, plus_shifted(lane, even, v.sub(lane, d0, d2), 2))
    v.store(target + stride, v.add(lane, far_even, far_odd))
    v.store(target + 2 * stride, v.sub(lane, far_even, far_odd))
    v.store(target + 3 * stride, plus_shifted(lane, even, odd, 1))
    v.store(target + 4 * stride, minus_shifted(lane, even, odd, 1))
    v.store(target + 5 * stride, minus_shifted(lane, v.sub(lane, d5, d3), odd, 2))


cdef inline void transform_sums(Lane lane, int size, Vec *results, const char *source, Py_ssize_t step) noexcept nogil:
    cdef Vec m0 = v.load(source), m1 = v.load(source + step), m2 = v.load(source + 2 * step)
    cdef Vec m3 = v.load(source + 3 * step), total = v.add(lane, m1, m2), difference = v.sub(lane, m1, m2)
    if size == 2:
        results[0], results[1] = v.add(lane, m0, total), v.add(lane, difference, m3)
        return
    cdef Vec m4 = v.load(source + 4 * step), far_total = v.add(lane, m3, m4), far_difference = v.sub(lane, m3, m4)
    results[0] = v.add(lane, v.add(lane, m0, total), far_total)
    results[1] = plus_shifted(lane, difference, far_difference, 1)
    results[2] = plus_shifted(lane, total, far_total, 2)
    results[3] = plus_shifted(lane, plus_shifted(lane, difference, far_difference, 3), v.load(source + 5 * step), 1)


cdef inline Vec without_gain(Lane lane, int size, Vec sums) noexcept nogil:
    """Integer sums have wrapped. 9 has an inverse modulo 2^32, so F(4, 3) loses just 6 bits of range; F(2, 3) loses 2."""
    if lane == F32:
        return sums
    return v.shift_right(lane, sums, 2) if size == 2 else v.shift_right(lane, times(lane, sums, 0x38e38e39), 6)
