"""YUV to RGB in 16-bit lanes. acl.operators.images.color makes the factors."""

from libc.stdint cimport int32_t

from acl._kernels cimport simd as v
from acl._kernels.simd cimport S16, U16, Vec


cdef enum:
    FRACTION_BITS = 6


cdef struct YuvDecoding:
    int32_t luma  # Q14.
    int32_t black  # What the luma of black becomes, with FRACTION_BITS.
    int32_t red_v, green_u, green_v, blue_u  # Q13.


cdef struct Decoder:
    Vec luma, black, red_v, green_u, green_v, blue_u


cdef struct Rgb:
    Vec r, g, b


cdef inline Rgb rgb(Vec r, Vec g, Vec b) noexcept nogil:
    cdef Rgb color
    color.r, color.g, color.b = r, g, b
    return color


cdef inline Decoder decoder(const YuvDecoding *k) noexcept nogil:
    cdef Decoder d
    d.luma, d.black = v.splat(S16, k.luma), v.splat(S16, k.black)
    d.red_v, d.blue_u = v.splat(S16, k.red_v), v.splat(S16, k.blue_u)
    d.green_u, d.green_v = v.splat(S16, k.green_u), v.splat(S16, k.green_v)
    return d


cdef inline Vec first_of_pairs(Vec pairs) noexcept nogil:
    """Each pair's first byte, as the high byte of a 16-bit lane."""
    return v.shift_left(U16, pairs, 8)


cdef inline Vec second_of_pairs(Vec pairs) noexcept nogil:
    return v.bit_and(pairs, v.splat(U16, 0xff00))


cdef inline Rgb chroma_terms(const Decoder *k, Vec u, Vec w) noexcept nogil:
    """What to add to the scaled luma, given U and V (as `w`) in high bytes."""
    u, w = v.bit_xor(u, v.splat(U16, 0x8000)), v.bit_xor(w, v.splat(U16, 0x8000))
    return rgb(v.sub(S16, v.mul_q15(w, k.red_v), k.black),
               v.add(S16, v.sub(S16, v.mul_q15(u, k.green_u), k.black), v.mul_q15(w, k.green_v)),
               v.sub(S16, v.mul_q15(u, k.blue_u), k.black))


cdef inline Rgb decoded(const Decoder *k, Vec y, Rgb terms) noexcept nogil:
    """Unclamped, with FRACTION_BITS, given the luma in high bytes."""
    y = v.mul_high(U16, y, k.luma)
    return rgb(v.add_sat(S16, y, terms.r), v.add_sat(S16, y, terms.g), v.add_sat(S16, y, terms.b))
