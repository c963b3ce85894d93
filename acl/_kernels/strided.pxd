"""What the data-movement kernels share: a walk over any number of outer axes, and copies of a few bytes."""

from libc.string cimport memcpy

from acl._kernels cimport simd as v
from acl._kernels.plan cimport Address

cdef enum:
    LONG_UNIT_BYTES = 1024  # From here on the C library's copy is worth its call.


cdef struct Axis:
    Py_ssize_t extent
    Py_ssize_t source  # Byte strides.
    Py_ssize_t target


cdef struct Outer:
    Address axes  # Of Axis records, the fastest first. There is at least one.
    Py_ssize_t count


cdef struct Place:
    Py_ssize_t source  # Byte offsets.
    Py_ssize_t target
    Py_ssize_t left  # Steps until the fastest axis wraps.


cdef inline Place place_of(const Outer *outer, Py_ssize_t index) noexcept nogil:
    cdef const Axis *axes = <const Axis *>outer.axes
    cdef Place place = Place(0, 0, axes[0].extent - index % axes[0].extent)
    cdef Py_ssize_t axis
    for axis in range(outer.count):
        place.source += index % axes[axis].extent * axes[axis].source
        place.target += index % axes[axis].extent * axes[axis].target
        index //= axes[axis].extent
    return place


cdef inline Place place_after(const Outer *outer, Place place, Py_ssize_t index) noexcept nogil:
    """The place of `index + 1`, given that of `index`."""
    cdef const Axis *fastest = <const Axis *>outer.axes
    if place.left == 1:
        return place_of(outer, index + 1)
    return Place(place.source + fastest.source, place.target + fastest.target, place.left - 1)


cdef inline void copy_unit(char *target, const char *source, Py_ssize_t size, int piece) noexcept nogil:
    """Copy `size` bytes, as one or two moves of the constant `piece`; a piece of 0 stands for more than 32 bytes."""
    cdef Py_ssize_t at = 0
    if piece:
        memcpy(target, source, piece)
        if size > piece:
            memcpy(target + size - piece, source + size - piece, piece)
    elif size >= LONG_UNIT_BYTES or size < v.VEC_BYTES:
        memcpy(target, source, size)
    else:
        while at < size - v.VEC_BYTES:
            v.store(target + at, v.load(source + at))
            at += v.VEC_BYTES
        v.store(target + size - v.VEC_BYTES, v.load(source + size - v.VEC_BYTES))


ctypedef void (*UnitLoop)(const void *job, Py_ssize_t size, int piece) noexcept nogil


cdef inline void for_unit_size(UnitLoop loop, const void *job, Py_ssize_t size) noexcept nogil:
    """Run the version of a loop over `copy_unit` that suits the size."""
    if size == 1:
        loop(job, 1, 1)
    elif size == 2:
        loop(job, 2, 2)
    elif size == 3:
        loop(job, 3, 2)
    elif size == 4:
        loop(job, 4, 4)
    elif size < 8:
        loop(job, size, 4)
    elif size < 16:
        loop(job, size, 8)
    elif size <= 32:
        loop(job, size, 16)
    else:
        loop(job, size, 0)
