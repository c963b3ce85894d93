"""A tensor as one run of elements in the lane that a kernel works in, whatever its strides and type.

Kernels that read and write through a stream are written for a few lanes and for contiguous memory only, and add in the
same order for every view. See acl.operators.reduction.stream; movement/streams.pyx does the moving.
"""

from acl._kernels cimport simd as v
from acl._kernels.scheduler.plan cimport Address
from acl._kernels.simd cimport Lane

cdef enum:
    WIDEST_LANES = 16  # Four-byte lanes in any tier's vector.

cdef enum Route:  # See acl.operators.reduction.stream.
    ALONG, ACROSS, TRANSPOSED, PLANES

cdef enum:  # Directions. They pass as ints, since an exported function can't take an enum.
    INTO_TILE, OUT_OF_TILE


cdef struct Stream:
    Address mover
    Address transposer
    Lane stored
    Lane working
    bint is_direct  # Contiguous, and in need of no conversion.
    bint is_boolean  # Any byte but 0 is read as 1.
    bint is_scaled  # Reading gives (x - offset) / divisor; writing stores round(x / divisor) + offset.
    double offset
    double divisor
    Py_ssize_t run  # Elements that lie together.
    Py_ssize_t rank
    Address axes  # Those outside a run, innermost first. A contiguous tensor has none, and no `run`.


cdef struct StreamAxis:
    Py_ssize_t extent
    Py_ssize_t stride


ctypedef void (*Mover)(
    int direction, const Stream *stream, char *data, Py_ssize_t first, Py_ssize_t count, char *tile
) noexcept nogil
ctypedef void (*Transposer)(
    int direction, int size, char *dense, Py_ssize_t rows, Py_ssize_t columns, char *tile, Py_ssize_t pitch
) noexcept nogil


cdef inline void read_into(
    const Stream *stream, const char *data, Py_ssize_t first, Py_ssize_t count, char *tile
) noexcept nogil:
    (<Mover>stream.mover)(INTO_TILE, stream, <char *>data, first, count, tile)


cdef inline char *place(const Stream *stream, const char *data, Py_ssize_t first, char *tile) noexcept nogil:
    """Where working elements go: straight into the tensor if they can, else into the tile."""
    return <char *>data + first * v.size_of(stream.working) if stream.is_direct else tile


cdef inline char *read(
    const Stream *stream, const char *data, Py_ssize_t first, Py_ssize_t count, char *tile
) noexcept nogil:
    if not stream.is_direct:
        read_into(stream, data, first, count, tile)
    return place(stream, data, first, tile)


cdef inline void write(const Stream *stream, char *data, Py_ssize_t first, Py_ssize_t count, char *tile) noexcept nogil:
    """It does nothing if `place` put the elements in the tensor already."""
    if place(stream, data, first, NULL) != tile:
        (<Mover>stream.mover)(OUT_OF_TILE, stream, data, first, count, tile)


cdef inline void transpose(
    int direction, const Stream *stream, char *dense, Py_ssize_t rows, Py_ssize_t columns, char *tile,
    Py_ssize_t pitch
) noexcept nogil:
    """Transpose working elements: column c of `dense` is the tile from element `c * pitch` on.

    They have 4 or 8 bytes; or one, on the way into the tile.
    """
    (<Transposer>stream.transposer)(direction, v.size_of(stream.working), dense, rows, columns, tile, pitch)


cdef inline Py_ssize_t whole_vectors(Py_ssize_t count) noexcept nogil:
    return (count + WIDEST_LANES - 1) // WIDEST_LANES * WIDEST_LANES


cdef inline char *locate(const Stream *stream, const char *data, Py_ssize_t index) noexcept nogil:
    """The address of one stored element."""
    cdef const StreamAxis *axes = <const StreamAxis *>stream.axes
    cdef Py_ssize_t axis
    if stream.rank == 0:
        return <char *>data + index * v.size_of(stream.stored)
    data += index % stream.run * v.size_of(stream.stored)
    index //= stream.run
    for axis in range(stream.rank):
        data += index % axes[axis].extent * axes[axis].stride
        index //= axes[axis].extent
    return <char *>data
