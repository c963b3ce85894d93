"""From a tile of output pixels to the source pixels that each one blends.

A point beyond the edge is moved inside, which is all that replication and reflection need. For a constant border, its
coverage then says how much of it is image.
"""

from libc.stdint cimport int32_t, int64_t

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F32, S32, S64, Vec


cdef enum:
    TILE = 64


# In the order of acl.operators.warp.Edge. Beyond a SHARP edge a point is the constant alone.
ctypedef enum Edge:
    REPLICATE, REFLECT, CONSTANT, SHARP


cdef struct Geometry:
    Edge edge
    bint is_nearest
    bint blends  # Then a point's first pixel has a next one, unless the image is too thin.
    int32_t height, width, row_stride, pixel_stride


cdef struct Points:
    float[TILE] x  # A position, and later the weight of the next column.
    float[TILE] y
    float[TILE] coverage
    int64_t[TILE] offsets


cdef inline Vec counting(Py_ssize_t start) noexcept nogil:
    return v.s32_to_f32(v.add(S32, v.indices(S32), v.splat(S32, start)))


cdef inline Vec linear(const double *row, Py_ssize_t x, Py_ssize_t y, Vec steps) noexcept nogil:
    return v.add(F32, v.mul(F32, steps, v.splat_f32(row[0])), v.splat_f32(row[0] * x + row[1] * y + row[2]))


cdef inline void transform(Points *points, const double *matrix, bint divides, Py_ssize_t x, Py_ssize_t y) noexcept nogil:
    """The tile that starts at (x, y), through a 3x3 matrix."""
    cdef double m[9]
    cdef Vec steps, across, down, depth
    cdef Py_ssize_t at
    for at in range(9):
        m[at] = matrix[at]
    at = 0
    while at < TILE:
        steps = counting(at)
        across, down = linear(m, x, y, steps), linear(m + 3, x, y, steps)
        if divides:
            depth = linear(m + 6, x, y, steps)
            across, down = v.div(F32, across, depth), v.div(F32, down, depth)
        v.store(&points.x[at], across)
        v.store(&points.y[at], down)
        at += v.lanes(F32)


cdef inline Vec moved_inside(Edge edge, bint is_nearest, Vec position, int32_t extent, Vec *coverage) noexcept nogil:
    """NaN lies before the image."""
    cdef Vec last = v.splat_f32(extent - 1), one = v.splat_f32(1), period, inside, distance
    position = v.select(F32, v.equal(F32, position, position), position, v.splat_f32(-2.0 ** 24))
    if is_nearest and edge != SHARP:
        position = v.round(F32, position)
    if edge == REFLECT and extent > 1:
        period = v.add(F32, last, last)
        position = v.clamp(F32, position, v.splat_f32(-2.0 ** 24), v.splat_f32(2.0 ** 24))
        position = v.sub(F32, position, v.mul(F32, period, v.round(F32, v.div(F32, position, period))))
        position = v.minimum(F32, v.abs(F32, position), v.sub(F32, period, v.abs(F32, position)))
    inside = v.clamp(F32, position, v.zero(), last)
    distance = v.abs(F32, v.sub(F32, position, inside))
    if edge == CONSTANT:
        coverage[0] = v.mul(F32, coverage[0], v.max(F32, v.sub(F32, one, distance), v.zero()))
    elif edge == SHARP:  # A box that ends on the edge must stay inside, however its points were rounded.
        coverage[0] = v.bit_and(coverage[0], v.less_equal(F32, distance, v.splat_f32(extent * 2.0 ** -22)))
        if is_nearest:
            inside = v.min(F32, v.floor(F32, v.add(F32, inside, v.splat_f32(0.5))), last)
    return inside


cdef inline Vec first_pixels(Vec position, int32_t highest, float *weights) noexcept nogil:
    cdef Vec first = v.min(S32, v.trunc_to_s32(position), v.splat(S32, max(highest, 0)))
    v.store(weights, v.sub(F32, position, v.s32_to_f32(first)))
    return first


cdef inline Vec offsets_of(const Geometry *g, Vec rows, Vec columns) noexcept nogil:
    return v.add(S64, v.mul_even(S32, rows, v.splat(S32, g.row_stride)),
                 v.mul_even(S32, columns, v.splat(S32, g.pixel_stride)))


cdef inline bint place_as(Edge edge, Geometry g, Points *points) noexcept nogil:
    cdef Vec one = v.splat_f32(1), least = one, coverage, x, y
    cdef Py_ssize_t at = 0
    while at < TILE:
        coverage = one
        x = moved_inside(edge, g.is_nearest, v.load(&points.x[at]), g.width, &coverage)
        y = moved_inside(edge, g.is_nearest, v.load(&points.y[at]), g.height, &coverage)
        x = first_pixels(x, g.width - 1 - g.blends, &points.x[at])
        y = first_pixels(y, g.height - 1 - g.blends, &points.y[at])
        v.store(&points.offsets[at], offsets_of(&g, v.widen_low(S32, y), v.widen_low(S32, x)))
        v.store(&points.offsets[at + v.lanes(S64)], offsets_of(&g, v.widen_high(S32, y), v.widen_high(S32, x)))
        v.store(&points.coverage[at], coverage)
        least = v.min(F32, least, coverage)
        at += v.lanes(F32)
    return v.any(v.less(F32, least, one))


cdef inline bint place(const Geometry *g, Points *points) noexcept nogil:
    """Turns positions into offsets and weights. Returns whether any point is less than fully covered."""
    if g.edge == CONSTANT:
        return place_as(CONSTANT, g[0], points)
    return place_as(g.edge, g[0], points)
