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


cdef struct WarpGeometry:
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
    Py_ssize_t before, after  # So many of the tile's pixels are the constant, and have no points.


cdef struct Points:
    float[TILE] x  # A position, and later the weight of the next column.
    float[TILE] y
    float[TILE] coverage
    int32_t[TILE] offsets  # In bytes; or columns, with their rows.
    int32_t[TILE] rows


# A linear function of the place in a tile.
cdef struct Ramp:
    float start, step


cdef inline Ramp ramp_of(const double *row, Py_ssize_t x, Py_ssize_t y) noexcept nogil:
    """By that row of a matrix, for the tile that starts at (x, y)."""
    return Ramp(row[0] * x + row[1] * y + row[2], row[0])


cdef inline Vec along(Ramp ramp, Vec places) noexcept nogil:
    return v.add(F32, v.mul(F32, places, v.splat_f32(ramp.step)), v.splat_f32(ramp.start))


cdef inline void transform(Points *points, Py_ssize_t count, Ramp across, Ramp down, const Ramp *depth) noexcept nogil:
    cdef Vec places = v.s32_to_f32(v.indices(S32)), x, y
    cdef Py_ssize_t at = 0
    while at < count:
        x, y = along(across, places), along(down, places)
        if depth:
            x, y = v.div(F32, x, along(depth[0], places)), v.div(F32, y, along(depth[0], places))
        v.store(&points.x[at], x)
        v.store(&points.y[at], y)
        at, places = at + v.lanes(F32), v.add(F32, places, v.splat_f32(v.lanes(F32)))


cdef inline bint stays_inside(Ramp ramp, Py_ssize_t count, int32_t extent) noexcept nogil:
    """Rounding keeps the order of its points, so the ends tell. Spare lanes count too."""
    cdef float end = <float>((count - 1) | (v.lanes(F32) - 1)) * ramp.step + ramp.start
    return 0 <= ramp.start <= extent - 1 and 0 <= end <= extent - 1


cdef inline bint stays_outside(Ramp ramp, Py_ssize_t count, int32_t extent) noexcept nogil:
    """Whether all its points lie a whole pixel beyond one edge."""
    cdef float end = <float>(count - 1) * ramp.step + ramp.start
    return (ramp.start <= -1 and end <= -1) or (ramp.start >= extent and end >= extent)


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


cdef inline Vec is_near(Vec position, int32_t extent) noexcept nogil:
    return v.bit_and(v.less(F32, v.splat_f32(-1), position), v.less(F32, position, v.splat_f32(extent)))


cdef inline bint move_inside(WarpGeometry g, Points *points, Py_ssize_t count) noexcept nogil:
    """Returns whether any point has some coverage."""
    cdef Vec right = v.splat_f32(g.width - 1), bottom = v.splat_f32(g.height - 1), coverage, x, y, most = v.zero()
    cdef Py_ssize_t at = 0
    while at < count:
        coverage, x, y = v.splat_f32(1), v.load(&points.x[at]), v.load(&points.y[at])
        if v.any(v.bit_or(v.less(U32, right, x), v.less(U32, bottom, y))):
            if g.edge == CONSTANT and not v.any(v.bit_and(is_near(x, g.width), is_near(y, g.height))):
                x = y = coverage = v.zero()  # The first pixel is the cheapest to read in vain.
            else:
                x = moved_inside(g.edge, g.is_nearest, x, g.width, &coverage)
                y = moved_inside(g.edge, g.is_nearest, y, g.height, &coverage)
            v.store(&points.x[at], x)
            v.store(&points.y[at], y)
        v.store(&points.coverage[at], coverage)
        at, most = at + v.lanes(F32), v.max(F32, most, coverage)
    return v.any(v.less(F32, v.zero(), most))


cdef inline Vec split(WarpGeometry g, Vec position, float *weights, int32_t extent) noexcept nogil:
    """Returns first pixels, and stores the weights of the next ones."""
    if not g.blends:
        return v.round_to_s32(position)
    if g.is_nearest:
        position = v.floor(F32, v.add(F32, position, v.splat_f32(0.5)))
    cdef Vec first = v.min(S32, v.trunc_to_s32(position), v.splat(S32, max(extent - 2, 0)))
    v.store(weights, v.sub(F32, position, v.s32_to_f32(first)))
    return first


cdef inline bint locate(
    WarpGeometry g, Points *points, Py_ssize_t count, const Ramp *ramps, Py_ssize_t first
) noexcept nogil:
    """Turns positions inside the image into pixels and weights. Returns whether any is past the safe column.

    The positions are the points', or else lie on the two ramps from their `first` place on.
    """
    cdef Vec places = v.s32_to_f32(v.add(S32, v.indices(S32), v.splat(S32, first))), rightmost = v.zero(), columns, rows
    cdef Py_ssize_t at = 0
    while at < count:
        columns = split(g, along(ramps[0], places) if ramps else v.load(&points.x[at]), &points.x[at], g.width)
        rows = split(g, along(ramps[1], places) if ramps else v.load(&points.y[at]), &points.y[at], g.height)
        rightmost = v.max(S32, rightmost, columns)
        if ramps or g.strides[1]:
            columns = v.add(S32, v.mul(S32, rows, v.splat(S32, g.strides[0])),
                            v.mul(S32, columns, v.splat(S32, g.strides[1])))
        else:
            v.store(&points.rows[at], rows)
        v.store(&points.offsets[at], columns)
        at, places = at + v.lanes(F32), v.add(F32, places, v.splat_f32(v.lanes(F32)))
    rightmost = v.min(S32, rightmost, v.splat(S32, g.width - 1))  # Spare lanes may lie outside.
    return v.any(v.less(S32, v.splat(S32, g.safe_column), rightmost))


cdef inline Vec rounds_inside(Vec position, int32_t extent) noexcept nogil:
    position = v.round(F32, position)
    return v.bit_and(v.less_equal(F32, v.zero(), position), v.less(F32, position, v.splat_f32(extent)))


cdef inline Vec inside_from(WarpGeometry g, Py_ssize_t first, Ramp across, Ramp down) noexcept nogil:
    """For a vector of places, whether their nearest pixels are in the image."""
    cdef Vec places = v.s32_to_f32(v.add(S32, v.indices(S32), v.splat(S32, first)))
    return v.bit_and(rounds_inside(along(across, places), g.width), rounds_inside(along(down, places), g.height))


cdef inline void trim(WarpGeometry g, Py_ssize_t count, Ramp across, Ramp down, Placing *placing) noexcept nogil:
    """A line leaves the image only once, so the points inside are one run. This looks for it from both ends."""
    cdef Py_ssize_t lanes = v.lanes(F32), first = 0, last = count - lanes
    cdef Vec inside
    while not v.any(inside := inside_from(g, first, across, down)) and first < count:
        first += lanes
    placing.before = min(first + v.first_set(F32, inside), count) if first < count else count
    if placing.before == count:
        return
    while not v.any(inside := inside_from(g, last, across, down)):
        last -= lanes
    cdef Vec stops = v.bit_and(v.add(S32, v.indices(S32), v.splat(S32, 1)), inside)
    placing.after = count - last - v.first_s32(v.fold(S32, stops, v.max))


cdef inline bint place_ramps(WarpGeometry g, Points *points, Py_ssize_t count, Ramp across, Ramp down,
                             Placing *placing) noexcept nogil:
    """The short way for an affine tile. Returns False if it is of no use."""
    cdef Ramp ramps[2]
    if g.edge == CONSTANT and (stays_outside(across, count, g.width) or stays_outside(down, count, g.height)):
        placing.is_outside = True
        return True
    if not g.strides[1]:
        return False
    if not (stays_inside(across, count, g.width) and stays_inside(down, count, g.height)):
        if g.blends or g.edge != CONSTANT:
            return False
        trim(g, count, across, down, placing)
        count -= placing.before + placing.after
    ramps[0], ramps[1] = across, down
    placing.has_coverage, placing.is_outside = False, count <= 0
    if not g.blends:  # Each call gets a loop without branches.
        placing.is_near_end = locate(g, points, count, ramps, placing.before)
    elif not g.is_nearest:
        placing.is_near_end = locate(g, points, count, ramps, 0)
    return not (g.blends and g.is_nearest)


cdef inline void place(WarpGeometry g, Points *points, Py_ssize_t count, Placing *placing) noexcept nogil:
    cdef bint has_outsiders = not (is_inside(points.x, count, g.width) and is_inside(points.y, count, g.height))
    placing.has_coverage = has_outsiders and g.edge >= CONSTANT
    placing.is_outside = has_outsiders and not move_inside(g, points, count)
    if placing.is_outside:
        placing.is_near_end = False
    elif not g.blends and g.strides[1]:  # It gets a loop without branches.
        placing.is_near_end = locate(g, points, count, NULL, 0)
    else:
        placing.is_near_end = locate(g, points, count, NULL, 0)
