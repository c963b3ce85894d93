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
    int32_t[2] strides  # Of rows and pixels, if a point's place is to be one offset; else 0.
    int32_t safe_column  # From a later one, a whole slot would reach past the end of the row.


cdef struct Placing:
    bint has_coverage
    bint is_outside  # No point has any, and nothing else is known about them.
    bint is_near_end  # Some point lies past the safe column.


cdef struct Points:
    float[TILE] x  # A position, and later the weight of the next column.
    float[TILE] y
    float[TILE] coverage
    int32_t[TILE] offsets  # In bytes; or columns, with their rows.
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


cdef inline bint move_inside(Geometry g, Points *points, Py_ssize_t count) noexcept nogil:
    """Returns whether any point has some coverage."""
    cdef Vec coverage, most = v.zero()
    cdef Py_ssize_t at = 0
    while at < count:
        coverage = v.splat_f32(1)
        v.store(&points.x[at], moved_inside(g.edge, g.is_nearest, v.load(&points.x[at]), g.width, &coverage))
        v.store(&points.y[at], moved_inside(g.edge, g.is_nearest, v.load(&points.y[at]), g.height, &coverage))
        v.store(&points.coverage[at], coverage)
        at, most = at + v.lanes(F32), v.max(F32, most, coverage)
    return v.any(v.less(F32, v.zero(), most))


cdef inline Vec split(Geometry g, float *positions, int32_t extent) noexcept nogil:
    """Returns first pixels, and leaves the weights of the next ones."""
    cdef Vec position = v.load(positions), first
    if not g.blends:
        return v.round_to_s32(position)
    if g.is_nearest:
        position = v.floor(F32, v.add(F32, position, v.splat_f32(0.5)))
    first = v.min(S32, v.trunc_to_s32(position), v.splat(S32, max(extent - 2, 0)))
    v.store(positions, v.sub(F32, position, v.s32_to_f32(first)))
    return first


cdef inline Placing place(Geometry g, Points *points, Py_ssize_t count) noexcept nogil:
    """Turns positions into pixels and weights."""
    cdef bint has_outsiders = not (is_inside(points.x, count, g.width) and is_inside(points.y, count, g.height))
    cdef Placing placing = Placing(has_outsiders and g.edge >= CONSTANT, False, False)
    cdef Vec columns, rows, rightmost = v.zero()
    cdef Py_ssize_t at = 0
    if has_outsiders and not move_inside(g, points, count):
        placing.is_outside = True
        return placing
    while at < count:
        columns, rows = split(g, &points.x[at], g.width), split(g, &points.y[at], g.height)
        rightmost = v.max(S32, rightmost, columns)
        if g.strides[1]:
            columns = v.add(S32, v.mul(S32, rows, v.splat(S32, g.strides[0])),
                            v.mul(S32, columns, v.splat(S32, g.strides[1])))
        else:
            v.store(&points.rows[at], rows)
        v.store(&points.offsets[at], columns)
        at += v.lanes(F32)
    placing.is_near_end = v.any(v.less(S32, v.splat(S32, g.safe_column), rightmost))
    return placing
