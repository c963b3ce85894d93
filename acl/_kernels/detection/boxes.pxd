"""Where a detector's boxes lie, and how much they overlap."""

from acl._kernels cimport simd as v
from acl._kernels.reduction.stream cimport Stream, read
from acl._kernels.simd cimport F32, Vec


cdef struct Boxes:  # As (images, boxes, classes, 4), where classes may share their boxes.
    Stream corners  # In float32 if it is stored so, and else in float64.
    Py_ssize_t count  # In each image.
    Py_ssize_t kinds  # The number of classes, or 1 if they share.


cdef struct Box:
    float left, top, right, bottom
    float area


cdef struct BoxColumns:  # Many boxes, with room for whole vectors.
    float *left
    float *top
    float *right
    float *bottom
    float *area


cdef inline Box read_box(
    const Boxes *boxes, const char *data, Py_ssize_t image, Py_ssize_t index, Py_ssize_t label
) noexcept nogil:
    """Its four numbers as they are, with no area."""
    cdef double[4] tile
    cdef Py_ssize_t first = 4 * ((image * boxes.count + index) * boxes.kinds + (label if boxes.kinds > 1 else 0))
    cdef const char *source = read(&boxes.corners, data, first, 4, <char *>tile)
    cdef const float *narrow = <const float *>source
    cdef const double *wide = <const double *>source
    if boxes.corners.working == F32:
        return Box(narrow[0], narrow[1], narrow[2], narrow[3], 0)
    return Box(wide[0], wide[1], wide[2], wide[3], 0)


cdef inline void put_box(const BoxColumns *columns, Py_ssize_t index, Box box) noexcept nogil:
    columns.left[index], columns.top[index], columns.area[index] = box.left, box.top, box.area
    columns.right[index], columns.bottom[index] = box.right, box.bottom


cdef inline Box box_at(const BoxColumns *columns, Py_ssize_t index) noexcept nogil:
    return Box(columns.left[index], columns.top[index], columns.right[index], columns.bottom[index],
               columns.area[index])


cdef inline Vec common_length(float low, float high, const float *lows, const float *highs, Vec margin) noexcept nogil:
    cdef Vec start = v.max(F32, v.splat_f32(low), v.load(lows)), stop = v.min(F32, v.splat_f32(high), v.load(highs))
    return v.max(F32, v.zero(), v.add(F32, v.sub(F32, stop, start), margin))


cdef inline Vec overlaps(Box box, const BoxColumns *others, Py_ssize_t at, Vec margin) noexcept nogil:
    """Intersection over union, with `margin` added to every length. It is NaN if either box is, or both are empty."""
    cdef Vec width = common_length(box.left, box.right, others.left + at, others.right + at, margin)
    cdef Vec common = v.mul(F32, width, common_length(box.top, box.bottom, others.top + at, others.bottom + at, margin))
    return v.div(F32, common, v.sub(F32, v.add(F32, v.splat_f32(box.area), v.load(others.area + at)), common))
