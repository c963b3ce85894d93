"""What the data-movement kernels share: a walk over any number of outer axes, and copies of a few bytes."""

from libc.string cimport memcpy

from acl._kernels cimport simd as v
from acl._kernels.movement.copy_layout cimport CopyAxis
from acl._kernels.scheduler.plan cimport Address

cdef enum:
    LONG_UNIT_BYTES = 1024  # From here on the C library's copy is worth its call.


cdef struct Outer:
    Address axes  # Of CopyAxis records, the fastest first. There is at least one.
    Py_ssize_t count


cdef struct Place:
    Py_ssize_t source  # Byte offsets.
    Py_ssize_t target
    Py_ssize_t left  # Steps until the fastest axis wraps.


cdef inline Place place_of(const Outer *outer, Py_ssize_t index) noexcept nogil:
    cdef const CopyAxis *axes = <const CopyAxis *>outer.axes
    cdef Place place = Place(0, 0, axes[0].extent - index % axes[0].extent)
    cdef Py_ssize_t axis
    for axis in range(outer.count):
        place.source += index % axes[axis].extent * axes[axis].source
        place.target += index % axes[axis].extent * axes[axis].target
        index //= axes[axis].extent
    return place


cdef inline Place place_after(const Outer *outer, Place place, Py_ssize_t index) noexcept nogil:
    """The place of `index + 1`, given that of `index`."""
    cdef const CopyAxis *fastest = <const CopyAxis *>outer.axes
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


cdef inline void copy_spaced(
    char *target, const char *source, CopyAxis axis, Py_ssize_t size, int piece
) noexcept nogil:
    while piece and size <= 4 and axis.extent >= 4:
        copy_unit(target, source, size, piece)
        copy_unit(target + axis.target, source + axis.source, size, piece)
        copy_unit(target + 2 * axis.target, source + 2 * axis.source, size, piece)
        copy_unit(target + 3 * axis.target, source + 3 * axis.source, size, piece)
        target, source, axis.extent = target + 4 * axis.target, source + 4 * axis.source, axis.extent - 4
    while axis.extent > 0:
        copy_unit(target, source, size, piece)
        target, source, axis.extent = target + axis.target, source + axis.source, axis.extent - 1


cdef struct Listed:  # Rows of units that lie at listed offsets on one side, and `step` bytes apart on the other.
    char *target
    const char *source
    const Py_ssize_t *offsets
    Py_ssize_t count
    Py_ssize_t step
    CopyAxis rows


cdef inline void gather_loop(const void *listed, Py_ssize_t size, int piece) noexcept nogil:
    cdef Listed job = (<const Listed *>listed)[0]
    cdef Py_ssize_t at, _, body = job.count & ~3 if piece and size <= 4 and job.step == size else 0
    for _ in range(job.rows.extent):
        at = 0
        while at < body:
            copy_unit(job.target + at * size, job.source + job.offsets[at], size, piece)
            copy_unit(job.target + (at + 1) * size, job.source + job.offsets[at + 1], size, piece)
            copy_unit(job.target + (at + 2) * size, job.source + job.offsets[at + 2], size, piece)
            copy_unit(job.target + (at + 3) * size, job.source + job.offsets[at + 3], size, piece)
            at += 4
        for at in range(body, job.count):
            if not piece and at + 1 < job.count:  # The hardware can't foresee where the next long unit starts.
                v.prefetch(job.source + job.offsets[at + 1])
                v.prefetch(job.source + job.offsets[at + 1] + 64)
            copy_unit(job.target + at * job.step, job.source + job.offsets[at], size, piece)
        job.target, job.source = job.target + job.rows.target, job.source + job.rows.source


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


cdef struct SpacedUnits:
    char *target
    const char *source
    CopyAxis axis


cdef inline void spaced_loop(const void *units, Py_ssize_t size, int piece) noexcept nogil:
    cdef const SpacedUnits *job = <const SpacedUnits *>units
    copy_spaced(job.target, job.source, job.axis, size, piece)


cdef inline void copy_spaced_units(SpacedUnits units, Py_ssize_t size) noexcept nogil:
    for_unit_size(spaced_loop, &units, size)
