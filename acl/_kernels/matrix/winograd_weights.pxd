"""The transform of Winograd's weights along one axis, for `size` outputs.

All coefficients are integers, which makes each axis's results `gain(size)` times too large. The transforms of inputs
and results are in convolution/winograd_transforms.h.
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
