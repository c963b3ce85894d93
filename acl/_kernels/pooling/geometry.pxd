"""Where pooling windows lie. A plane is an image with its channels last, or one channel of an NCHW image."""

cdef enum:
    CHANNEL_BLOCK = 64  # The window's last dimension counts these; the last block takes the remainder too.


cdef struct Slide:
    Py_ssize_t extent
    Py_ssize_t size
    Py_ssize_t stride
    Py_ssize_t dilation
    Py_ssize_t before
    Py_ssize_t after
    Py_ssize_t outputs
    Py_ssize_t interior_stop  # From here on, windows reach past the input's end.


cdef struct ImageStrides:
    Py_ssize_t group
    Py_ssize_t plane
    Py_ssize_t[3] spatial


cdef struct PoolingGeometry:
    Py_ssize_t planes  # In each group.
    Py_ssize_t channels
    Slide[3] axes  # Depth, rows, columns.
    bint excludes_padding
    ImageStrides source
    ImageStrides target


# Consecutive outputs along an axis whose windows are clipped alike.
cdef struct WindowRun:
    Py_ssize_t count
    Py_ssize_t first  # The first output's first real input.
    Py_ssize_t taps  # How many are real.
    Py_ssize_t divisor


cdef inline Py_ssize_t taps_before(const Slide *axis, Py_ssize_t distance) noexcept nogil:
    """How many of a window's taps lie less than `distance` from its start."""
    return min(axis.size, distance if axis.dilation == 1 else (distance + axis.dilation - 1) // axis.dilation)


cdef inline WindowRun run_at(
    const PoolingGeometry *geometry, int dimension, Py_ssize_t output, Py_ssize_t stop
) noexcept nogil:
    cdef const Slide *axis = &geometry.axes[dimension]
    cdef Py_ssize_t start = output * axis.stride - axis.before
    if start >= 0 and output < axis.interior_stop:
        return WindowRun(min(stop, axis.interior_stop) - output, start, axis.size, axis.size)
    cdef Py_ssize_t skipped = taps_before(axis, -start) if start < 0 else 0
    cdef Py_ssize_t taps = taps_before(axis, axis.extent - start) - skipped
    cdef Py_ssize_t divisor = taps if geometry.excludes_padding else taps_before(axis, axis.extent + axis.after - start)
    return WindowRun(1, start + skipped * axis.dilation, taps, divisor)


cdef inline Py_ssize_t offset_of(
    const PoolingGeometry *geometry, const ImageStrides *steps, Py_ssize_t plane, Py_ssize_t depth, Py_ssize_t row,
    Py_ssize_t column
) noexcept nogil:
    return (plane // geometry.planes * steps.group + plane % geometry.planes * steps.plane
            + depth * steps.spatial[0] + row * steps.spatial[1] + column * steps.spatial[2])


cdef inline Py_ssize_t channel_at(const PoolingGeometry *geometry, Py_ssize_t block) noexcept nogil:
    """Where a block starts. One that wouldn't be whole is part of the block before it."""
    cdef bint is_whole = (block + 1) * CHANNEL_BLOCK <= geometry.channels
    return block * CHANNEL_BLOCK if is_whole or block == 0 else geometry.channels
