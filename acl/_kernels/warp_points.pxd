"""From a tile of output pixels to the source pixels that each one blends.

A point beyond the edge is moved inside, which is all that replication and reflection need. For a constant border, its
coverage then says how much of it is image.
"""

from libc.stdint cimport int32_t

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F32, S32, U32, Vec


cdef enum:
    TILE = 128


# In the order of acl.operators.images.warp.Edge. Beyond a SHARP edge a point is the constant alone.
ctypedef enum Edge:
    REPLICATE, REFLECT, CONSTANT, SHARP


cdef struct Geometry:
    Edge edge
    bint is_nearest
    bint blends  # Then a point's first pixel has a next one, unless the image is too thin.
    int32_t height, width


cdef struct Points:
    float[TILE] x  # A position, and later the weight of the next column.
    float[TILE] y
    float[TILE] coverage
    int32_t[TILE] columns
    int32_t[TILE] rows


cdef inline Vec linear(const double *row, Py_ssize_t x, Py_ssize_t y, Vec steps) noexcept nogil:
    return v.add(F32, v.mul(F32, steps, v.splat_f32(row[0])), v.splat_f32(row[0] * x + row[1] * y + row[2]))


cdef inline void transform(
    Points *points, Py_ssize_t count, const double *matrix, bint divides, Py_ssize_t x, Py_ssize_t y
) noexcept nogil:
    """The tile that starts at (x, y), through a 3x3 matrix."""
    cdef double m[9]
    cdef Vec steps = v.s32_to_f32(v.indices(S32)), across, down, depth
    cdef Py_ssize_t at = 0
    m[0], m[1], m[2], m[3], m[4], m[5] = matrix[0], matrix[1], matrix[2], matrix[3], matrix[4], matrix[5]
    m[6], m[7], m[8] = matrix[6], matrix[7], matrix[8]
    while at < count:
        across, down = linear(m, x, y, steps), linear(m + 3, x, y, steps)
        if divides:
            depth = linear(m + 6, x, y, steps)
            across, down = v.div(F32, across, depth), v.div(F32, down, depth)
        v.store(&points.x[at], across)
        v.store(&points.y[at], down)
        at, steps = at + v.lanes(F32), v.add(F32, steps, v.splat_f32(v.lanes(F32)))


cdef inline bint is_inside(const float *positions, Py_ssize_t count, int32_t extent) noexcept nogil:
    """As unsigned integers, negative floats and NaN lie above every positive one."""
    cdef Vec last = v.splat_f32(extent - 1), highest = last
    cdef Py_ssize_t at = 0
    while at < count:
        highest = v.max(U32, highest, v.load(positions + at))
        at += v.lanes(F32)
    return not v.any(v.less(U32, last, highest))


cdef inline Vec moved_inside(Edge edge, bint is_nearest, Vec position, int32_t extent, Vec *coverage) noexcept nogil:
    """NaN lies before the image."""
    cdef Vec last = v.splat_f32(extent - 1), far = v.splat_f32(1 << 24), far_before = v.splat_f32(-(1 << 24))
    cdef Vec period, inside, distance
    position = v.select(F32, v.equal(F32, position, position), position, far_before)
    if is_nearest and edge != SHARP:
        position = v.round(F32, position)
    if edge == REFLECT and extent > 1:
        period, position = v.add(F32, last, last), v.clamp(F32, position, far_before, far)
        position = v.sub(F32, position, v.mul(F32, period, v.round(F32, v.div(F32, position, period))))
        position = v.min(F32, v.abs(F32, position), v.sub(F32, period, v.abs(F32, position)))
    inside = v.clamp(F32, position, v.zero(), last)
    distance = v.abs(F32, v.sub(F32, position, inside))
    if edge == CONSTANT:
        coverage[0] = v.mul(F32, coverage[0], v.max(F32, v.sub(F32, v.splat_f32(1), distance), v.zero()))
    elif edge == SHARP:  # A box that ends on the edge must stay inside, however its points were rounded.
        coverage[0] = v.bit_and(coverage[0], v.less_equal(F32, distance, v.splat_f32(extent / <float>(1 << 22))))
    return inside


cdef inline void move_inside(Geometry g, Points *points, Py_ssize_t count) noexcept nogil:
    cdef Vec coverage
    cdef Py_ssize_t at = 0
    while at < count:
        coverage = v.splat_f32(1)
        v.store(&points.x[at], moved_inside(g.edge, g.is_nearest, v.load(&points.x[at]), g.width, &coverage))
        v.store(&points.y[at], moved_inside(g.edge, g.is_nearest, v.load(&points.y[at]), g.height, &coverage))
        v.store(&points.coverage[at], coverage)
        at += v.lanes(F32)


cdef inline void split(Geometry g, float *positions, int32_t *pixels, Py_ssize_t count, int32_t extent) noexcept nogil:
    """Into first pixels, and the weights of the next ones."""
    cdef Vec highest = v.splat(S32, max(extent - 2, 0)), position, first
    cdef Py_ssize_t at = 0
    while at < count:
        position = v.load(positions + at)
        if g.blends:
            if g.is_nearest:
                position = v.floor(F32, v.add(F32, position, v.splat_f32(0.5)))
            first = v.min(S32, v.trunc_to_s32(position), highest)
            v.store(positions + at, v.sub(F32, position, v.s32_to_f32(first)))
        else:
            first = v.round_to_s32(position)
        v.store(pixels + at, first)
        at += v.lanes(F32)


cdef inline bint place(Geometry g, Points *points, Py_ssize_t count) noexcept nogil:
    """Turns positions into pixels and weights. Returns whether the points have a coverage."""
    cdef bint has_outsiders = not (is_inside(points.x, count, g.width) and is_inside(points.y, count, g.height))
    if has_outsiders:
        move_inside(g, points, count)
    split(g, points.x, points.columns, count, g.width)
    split(g, points.y, points.rows, count, g.height)
    return has_outsiders and g.edge >= CONSTANT
