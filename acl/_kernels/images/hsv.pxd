"""Between RGB and OpenCV's 8-bit HSV, whose hue counts 2 degrees. An `Rgb` carries hue, saturation and value."""

from acl._kernels cimport simd as v
from acl._kernels.images.yuv cimport Rgb, rgb
from acl._kernels.simd cimport F32, S16, S32, U8, U16, Vec


cdef inline Vec widened(bint is_high, Vec values) noexcept nogil:
    return v.zip_high(U8, values, v.zero()) if is_high else v.zip_low(U8, values, v.zero())


cdef inline Vec ratio_of_words(int full, Vec numerators, Vec divisors) noexcept nogil:
    """The reciprocal is rounded to 12 bits first, as in OpenCV's tables, so that the levels are the very same."""
    cdef Vec reciprocals = v.round_to_s32(v.div(F32, v.splat_f32(full << 12), v.s32_to_f32(divisors)))
    return v.shift_right(S32, v.add(S32, v.mul(S32, numerators, reciprocals), v.splat(S32, 1 << 11)), 12)


cdef inline Vec ratio(int full, Vec numerators, Vec divisors) noexcept nogil:
    """`full * numerators / divisors` in S16 lanes. The divisors are positive."""
    cdef Vec signs = v.shift_right(S16, numerators, 15)
    return v.pack(S16, ratio_of_words(full, v.zip_low(U16, numerators, signs), v.zip_low(U16, divisors, v.zero())),
                  ratio_of_words(full, v.zip_high(U16, numerators, signs), v.zip_high(U16, divisors, v.zero())))


cdef inline Vec hue_of_half(bint is_high, Vec rising, Vec falling, Vec sixths, Vec chroma) noexcept nogil:
    cdef Vec wide_chroma = widened(is_high, chroma)
    cdef Vec turn = v.add(S16, v.sub(S16, widened(is_high, rising), widened(is_high, falling)),
                          v.mul(S16, widened(is_high, sixths), wide_chroma))
    cdef Vec hue = ratio(30, turn, v.max(S16, wide_chroma, v.splat(S16, 1)))
    return v.min(U16, hue, v.add(S16, hue, v.splat(S16, 180)))  # As unsigned, a negative hue is the larger.


cdef inline Rgb to_hsv(Rgb p) noexcept nogil:
    cdef Vec value = v.max(U8, v.max(U8, p.r, p.g), p.b), divisor = v.max(U8, value, v.splat(U8, 1))
    cdef Vec chroma = v.sub(U8, value, v.min(U8, v.min(U8, p.r, p.g), p.b))
    cdef Vec is_red = v.equal(U8, value, p.r), is_green = v.equal(U8, value, p.g)
    # The brightest channel names the hue to a third of the circle, and the other two say how far off it is.
    cdef Vec rising = v.select(U8, is_red, p.g, v.select(U8, is_green, p.b, p.r))
    cdef Vec falling = v.select(U8, is_red, p.b, v.select(U8, is_green, p.r, p.g))
    cdef Vec sixths = v.and_not(v.select(U8, is_green, v.splat(U8, 2), v.splat(U8, 4)), is_red)
    cdef Vec hue = v.pack(U8, hue_of_half(False, rising, falling, sixths, chroma),
                          hue_of_half(True, rising, falling, sixths, chroma))
    cdef Vec saturation = v.pack(U8, ratio(255, widened(False, chroma), widened(False, divisor)),
                                 ratio(255, widened(True, chroma), widened(True, divisor)))
    return rgb(hue, saturation, value)


cdef inline Vec dimming(bint is_high, Rgb hsv, Vec thirtieths) noexcept nogil:
    """value * saturation / 255 * thirtieths / 30, rounded."""
    cdef Vec chroma = v.mul(U16, widened(is_high, hsv.g), widened(is_high, hsv.b))
    cdef Vec share = v.mul(U16, widened(is_high, thirtieths), v.splat(U16, 65536 // 30))
    return v.mul_high(U16, v.add(U16, v.mul_high(U16, chroma, share), v.splat(U16, 128)), v.splat(U16, 257))


cdef inline Vec channel_of(Rgb hsv, int own_hue) noexcept nogil:
    """A channel is the value within 30 of its own hue, and fades over the next 30 either way."""
    cdef Vec own = v.splat(U8, own_hue)
    cdef Vec distance = v.bit_or(v.sub_sat(U8, hsv.r, own), v.sub_sat(U8, own, hsv.r))
    distance = v.min(U8, distance, v.sub(U8, v.splat(U8, 180), distance))
    cdef Vec thirtieths = v.min(U8, v.sub_sat(U8, distance, v.splat(U8, 30)), v.splat(U8, 30))
    return v.sub(U8, hsv.b, v.pack(U8, dimming(False, hsv, thirtieths), dimming(True, hsv, thirtieths)))


cdef inline Rgb from_hsv(Rgb hsv) noexcept nogil:
    """A hue of 180 or more has gone round the circle."""
    hsv.r = v.min(U8, hsv.r, v.sub(U8, hsv.r, v.splat(U8, 180)))
    return rgb(channel_of(hsv, 0), channel_of(hsv, 60), channel_of(hsv, 120))
