"""The geometry of closed curves. Each function takes the address of `count` finite float64 (x, y) pairs."""

from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc, qsort

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F64, S64, Vec
from acl._kernels.vision.planes cimport load_up_to


cdef struct Point:
    double x, y


cdef struct Vertex:
    Point point
    Py_ssize_t index


cdef inline Point minus(Point a, Point b) noexcept nogil:
    return Point(a.x - b.x, a.y - b.y)


cdef inline double dot(Point a, Point b) noexcept nogil:
    return a.x * b.x + a.y * b.y


cdef inline double cross(Point a, Point b) noexcept nogil:
    return a.x * b.y - a.y * b.x


cdef inline double turn(Point a, Point b, Point c) noexcept nogil:
    """Positive if the way from a over b to c turns as from the x axis to the y axis."""
    return cross(minus(b, a), minus(c, a))


cdef inline Py_ssize_t after(Py_ssize_t index, Py_ssize_t count) noexcept nogil:
    return index + 1 if index + 1 < count else 0


cdef void *allocated(size_t size) except NULL:
    cdef void *memory = malloc(size + 1)
    if memory == NULL:
        raise MemoryError
    return memory


def are_within(size_t address, Py_ssize_t count, double bound):
    """False for NaN too."""
    cdef Py_ssize_t size = count * sizeof(Point), at = 0
    cdef Vec within = v.bit_not(v.zero()), magnitudes
    while at < size:
        magnitudes = v.abs(F64, load_up_to(<const char *>address + at, size - at))
        within = v.bit_and(within, v.less_equal(F64, magnitudes, v.splat_f64(bound)))
        at += v.VEC_BYTES
    return not v.any(v.bit_not(within))


cdef inline double sum_over_sides(bint of_areas, const Point *points, Py_ssize_t count) noexcept nogil:
    """Their lengths, or twice the areas that they span with the first point."""
    cdef Py_ssize_t lanes = v.lanes(F64), index = 0
    cdef Vec totals = v.zero(), origin = v.repeat_block(points) if count else v.zero()
    cdef Vec first, second, first_sides, second_sides, dx, dy
    cdef Point side
    while index + lanes < count:
        first, second = v.load(points + index), v.load(points + index + lanes // 2)
        first_sides = v.sub(F64, v.load(points + index + 1), first)
        second_sides = v.sub(F64, v.load(points + index + lanes // 2 + 1), second)
        dx, dy = v.zip_low(F64, first_sides, second_sides), v.zip_high(F64, first_sides, second_sides)
        if of_areas:
            first, second = v.sub(F64, first, origin), v.sub(F64, second, origin)
            totals = v.add(F64, totals, v.sub(F64, v.mul(F64, v.zip_low(F64, first, second), dy),
                                              v.mul(F64, v.zip_high(F64, first, second), dx)))
        else:
            totals = v.add(F64, totals, v.sqrt(F64, v.fma(F64, dx, dx, v.mul(F64, dy, dy))))
        index += lanes
    cdef double total = v.first_f64(v.fold(F64, totals, v.add))
    for index in range(index, count):
        side = minus(points[after(index, count)], points[index])
        total += cross(minus(points[index], points[0]), side) if of_areas else sqrt(dot(side, side))
    return total


def area(size_t address, Py_ssize_t count):
    return fabs(sum_over_sides(True, <const Point *>address, count)) / 2


def length(size_t address, Py_ssize_t count):
    return sum_over_sides(False, <const Point *>address, count)


cdef int rightmost_first(const void *first, const void *second) noexcept nogil:
    cdef Point a = (<const Vertex *>first).point, b = (<const Vertex *>second).point
    return (a.x < b.x) - (a.x > b.x) if a.x != b.x else (a.y < b.y) - (a.y > b.y)


cdef Py_ssize_t outer_vertices(Vertex *vertices, const Point *points, Py_ssize_t count) noexcept nogil:
    """Leaves out the points strictly between the four extreme ones, which spares most of the sorting."""
    cdef Point left = points[0], top = left, right = left, bottom = left, point
    cdef Py_ssize_t kept = 0, index
    for index in range(count):
        point = points[index]
        left, right = point if point.x < left.x else left, point if point.x > right.x else right
        top, bottom = point if point.y < top.y else top, point if point.y > bottom.y else bottom
    for index in range(count):
        point = points[index]
        vertices[kept].point, vertices[kept].index = point, index
        kept += min(turn(left, top, point), turn(top, right, point), turn(right, bottom, point),
                    turn(bottom, left, point)) <= 0
    return kept


def hull(size_t address, Py_ssize_t count, size_t result):
    """Andrew's monotone chain. Writes int64 indices to `result`, which has room for `2 * count`; returns how many."""
    cdef const Point *points = <const Point *>address
    cdef int64_t *chain = <int64_t *>result
    cdef Py_ssize_t size = 0, fixed = 1, step
    cdef Vertex vertex
    if count == 0:
        return 0
    cdef Vertex *vertices = <Vertex *>allocated(count * sizeof(Vertex))
    with nogil:
        count = outer_vertices(vertices, points, count)
        qsort(vertices, count, sizeof(Vertex), rightmost_first)
        if rightmost_first(vertices, vertices + count - 1) == 0:
            count = 1
        for step in range(2 * count - 1):  # To the left, and back.
            vertex = vertices[step if step < count else 2 * count - 2 - step]
            if step == count:
                fixed = size
            while size > fixed and turn(points[chain[size - 2]], points[chain[size - 1]], vertex.point) <= 0:
                size -= 1
            chain[size] = vertex.index
            size += 1
        free(vertices)
    return max(size - 1, 1)


# Each number is in every lane.
cdef struct Segment:
    Vec start_x, start_y, end_x, end_y
    Vec dx, dy, squared_length


# For each lane: the greatest squared distance so far, and the first place that has it.
cdef struct Farthest:
    Vec distances, places


cdef inline Segment segment_of(Point start, Point end) noexcept nogil:
    cdef Point along = minus(end, start)
    cdef Segment s
    s.start_x, s.start_y = v.splat_f64(start.x), v.splat_f64(start.y)
    s.end_x, s.end_y = v.splat_f64(end.x), v.splat_f64(end.y)
    s.dx, s.dy, s.squared_length = v.splat_f64(along.x), v.splat_f64(along.y), v.splat_f64(dot(along, along))
    return s


cdef inline Vec sum_of_squares(Vec x, Vec y) noexcept nogil:
    return v.add(F64, v.mul(F64, x, x), v.mul(F64, y, y))


cdef inline Vec squared_distances(const Segment *s, Vec x, Vec y) noexcept nogil:
    """To the segment: to its line, or to an end that the point lies beyond."""
    cdef Vec right = v.sub(F64, x, s.start_x), down = v.sub(F64, y, s.start_y)
    cdef Vec along = v.add(F64, v.mul(F64, right, s.dx), v.mul(F64, down, s.dy))
    cdef Vec across = v.sub(F64, v.mul(F64, right, s.dy), v.mul(F64, down, s.dx))
    cdef Vec to_line = v.div(F64, v.mul(F64, across, across), s.squared_length)
    cdef Vec to_end = sum_of_squares(v.sub(F64, x, s.end_x), v.sub(F64, y, s.end_y))
    cdef Vec past_start = v.select(F64, v.less(F64, along, s.squared_length), to_line, to_end)
    return v.select(F64, v.less(F64, v.zero(), along), past_start, sum_of_squares(right, down))


cdef inline void seek_farthest(
    Farthest *found, const Segment *segment, const Point *points, Py_ssize_t count, Py_ssize_t place
) noexcept nogil:
    """Updates `found` with some points, whose places count up from `place`."""
    cdef Py_ssize_t lanes = v.lanes(F64), size = count * sizeof(Point)
    cdef Vec places = v.s64_to_f64(v.add(S64, v.indices(S64), v.splat(S64, place)))
    cdef Vec stop = v.splat_f64(place + count), first, second, distances
    while size > 0:
        first, second = load_up_to(points, size), load_up_to(points + lanes // 2, size - v.VEC_BYTES)
        distances = squared_distances(segment, v.even(F64, first, second), v.odd(F64, first, second))
        distances = v.bit_and(distances, v.less(F64, places, stop))
        found.places = v.select(F64, v.less(F64, found.distances, distances), places, found.places)
        found.distances = v.max(F64, found.distances, distances)
        points, size, places = points + lanes, size - 2 * v.VEC_BYTES, v.add(F64, places, v.splat_f64(lanes))


cdef Py_ssize_t farthest(const Point *points, Py_ssize_t count, Py_ssize_t start, Py_ssize_t end,
                         double bound) noexcept nogil:
    """The first point between two that is farthest from their segment, or -1 if none's square passes `bound`."""
    if after(start, count) == end:
        return -1
    cdef Segment segment = segment_of(points[start], points[end])
    cdef Farthest found
    found.distances = found.places = v.zero()
    seek_farthest(&found, &segment, points + start + 1, (end if end > start else count) - start - 1, start + 1)
    if end <= start:  # The stretch wraps around. Its places go on past `count`, so that they stay in order.
        seek_farthest(&found, &segment, points, end, count)
    cdef Vec greatest = v.fold(F64, found.distances, v.max)
    if v.first_f64(greatest) <= bound:
        return -1
    cdef Vec places = v.select(F64, v.equal(F64, found.distances, greatest), found.places, v.splat_f64(2 * count))
    cdef Py_ssize_t place = <Py_ssize_t>v.first_f64(v.fold(F64, places, v.min))
    return place if place < count else place - count


cdef Py_ssize_t straighten(const Point *points, int64_t *kept, Py_ssize_t size, double bound) noexcept nogil:
    """Drops the corners that lie nearly on a slanted line between their neighbours, as OpenCV does."""
    cdef Py_ssize_t left = size, read = 0, written = 0
    cdef Point before = points[kept[size - 1]], corner, following, along
    while read < size and left > 2:
        corner, following = points[kept[read]], points[kept[after(read, size)]]
        along = minus(following, before)
        if (turn(before, corner, following) ** 2 <= 0.5 * bound * dot(along, along) and along.x != 0 and along.y != 0
                and dot(minus(corner, before), minus(following, corner)) >= 0):
            left -= 1
            read += 1  # The following corner stays, so that errors don't add up.
        if read < size:
            kept[written], before = kept[read], points[kept[read]]
            written += 1
        read += 1
    while read < size:
        kept[written] = kept[read]
        written, read = written + 1, read + 1
    return left


def simplify(size_t address, Py_ssize_t count, size_t result, double epsilon):
    """Douglas and Peucker's method, between two far points. The result is as `hull`'s."""
    cdef const Point *points = <const Point *>address
    cdef int64_t *kept = <int64_t *>result
    cdef int64_t *ends = kept + count  # A stack: where the stretches yet to be looked at end.
    cdef Py_ssize_t start = 0, opposite = 0, size = 0, depth = 2, split, _
    cdef Point diameter
    if count == 0:
        return 0
    with nogil:
        for _ in range(3):
            start = start if opposite < 0 else opposite
            opposite = farthest(points, count, start, start, 0)
        diameter = minus(points[opposite], points[start]) if opposite >= 0 else Point(0, 0)
        if dot(diameter, diameter) <= epsilon * epsilon:
            kept[0], size, depth = start, 1, 0
        else:
            ends[0], ends[1] = start, opposite
        while depth:
            split = farthest(points, count, start, ends[depth - 1], epsilon * epsilon)
            if split < 0:
                kept[size], start = start, ends[depth - 1]
                size, depth = size + 1, depth - 1
            else:
                ends[depth] = split
                depth += 1
        size = straighten(points, kept, size, epsilon * epsilon)
    return size


cdef inline Py_ssize_t extreme(const Point *points, Py_ssize_t count, Py_ssize_t index, Point towards) noexcept nogil:
    """Goes on around a convex polygon while that leads further in a direction."""
    cdef Py_ssize_t _
    for _ in range(count):
        if dot(minus(points[after(index, count)], points[index]), towards) <= 0:
            break
        index = after(index, count)
    return index


def least_rectangle(size_t address, Py_ssize_t count):
    """Rotating calipers, on a hull of at least one point. Returns four (x, y)."""
    cdef const Point *points = <const Point *>address
    cdef Py_ssize_t side, ahead = 0, across = 0, behind = 0
    cdef Point origin = points[0], best_origin = origin, best = Point(0, 0), along, normal
    cdef double least = -1, low = 0, high = 0, depth = 0, squared, near, far, deep
    for side in range(count if count > 1 else 0):
        origin = points[side]
        along = minus(points[after(side, count)], origin)
        normal, squared = Point(-along.y, along.x), dot(along, along)
        ahead = extreme(points, count, ahead, along)
        across = extreme(points, count, across if side else ahead, normal)
        behind = extreme(points, count, behind if side else across, Point(-along.x, -along.y))
        near = dot(minus(points[behind], origin), along) / squared
        far = dot(minus(points[ahead], origin), along) / squared
        deep = dot(minus(points[across], origin), normal) / squared
        if least < 0 or (far - near) * deep * squared < least:
            least, best_origin, best, low, high, depth = (far - near) * deep * squared, origin, along, near, far, deep
    return [(best_origin.x + a * best.x - b * best.y, best_origin.y + a * best.y + b * best.x)
            for a, b in ((low, 0), (high, 0), (high, depth), (low, depth))]


cdef bint find_shares(double *shares, const Point *points) noexcept nogil:
    """The fourth point's barycentric coordinates among the first three. False if any three lie on a line."""
    cdef double whole = turn(points[0], points[1], points[2]), least = fabs(whole), greatest = least
    cdef int corner
    for corner in range(3):
        shares[corner] = turn(points[3], points[(corner + 1) % 3], points[(corner + 2) % 3])
        least, greatest = min(least, fabs(shares[corner])), max(greatest, fabs(shares[corner]))
        shares[corner] /= whole
    return least > 1e-12 * greatest


def is_quadrilateral(size_t address):
    cdef double shares[3]
    return find_shares(shares, <const Point *>address)


def perspective(size_t source_address, size_t target_address, size_t result):
    """Writes the 3x3 matrix between two quadrilaterals: a sum, over three corners, of each one's barycentric weight
    in the source, rescaled so that the fourth points agree, times its place in the target."""
    cdef const Point *source = <const Point *>source_address
    cdef const Point *target = <const Point *>target_address
    cdef double *matrix = <double *>result
    cdef double[3] source_shares, target_shares, weight, place
    cdef double largest = 0, divisor
    cdef int corner, index
    cdef Point a, b
    find_shares(source_shares, source)
    find_shares(target_shares, target)
    for index in range(9):
        matrix[index] = 0
    for corner in range(3):
        a, b = source[(corner + 1) % 3], source[(corner + 2) % 3]
        weight[0], weight[1], weight[2] = a.y - b.y, b.x - a.x, cross(a, b)
        place[0], place[1], place[2] = target[corner].x, target[corner].y, 1
        for index in range(9):
            matrix[index] += place[index // 3] * weight[index % 3] * target_shares[corner] / source_shares[corner]
    for index in range(9):
        largest = max(largest, fabs(matrix[index]))
    divisor = matrix[8] if fabs(matrix[8]) > 1e-14 * largest else largest
    for index in range(9):
        matrix[index] /= divisor
