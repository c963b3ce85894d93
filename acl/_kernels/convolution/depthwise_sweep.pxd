"""Takes the depthwise tile along a band of rows. Every stream of memory is read or written in order."""

from acl._kernels cimport simd as v
from acl._kernels.simd cimport F16, F32, IS_SCALAR, VEC_BYTES, Lane
from acl._kernels.simd.halves cimport HAS_HALF_ARITHMETIC


cdef extern from "convolution/depthwise_tile.h" nogil:
    enum:
        TILE_ROWS

    ctypedef struct TileLayout:
        Py_ssize_t source_row, target_row, weights_row
        Py_ssize_t first_row, last_row
        bint clamps
        float low, high

    void depthwise_tile(
        Lane lane, int size, int stride, int rows, const TileLayout *layout, const char *source,
        const Py_ssize_t *columns, Py_ssize_t count, const char *weights, v.Vec initial, char *target
    )


cdef struct Sweep:
    # `rows` by `pixels` runs of `size` bytes of floats, at least a vector each. The last vector of a run steps back.
    TileLayout layout
    bint has_halves
    Py_ssize_t rows, pixels, size
    Py_ssize_t lead  # From a run's first vector to its second. A shorter step aligns the others.
    const char *source
    char *target
    Py_ssize_t source_pixel, target_pixel
    const Py_ssize_t *columns  # The offset of each column of taps.
    Py_ssize_t column_count
    # The first pixel's taps outside these are padding, and they move back by `stride` for each pixel.
    Py_ssize_t first_column, last_column, stride
    const char *weights
    const char *initial  # What the sums start from.
    Py_ssize_t weights_mask  # 0 if every vector of a run has the same weights, and else all ones.


cdef inline void sweep_rows(Lane lane, int size, int stride, int rows, Sweep s) noexcept nogil:
    cdef Py_ssize_t last = s.size - VEC_BYTES, first, count, at, step, _
    cdef const char *weights
    for _ in range(s.pixels):
        first = min(max(s.first_column, 0), s.column_count)
        count = max(min(s.last_column, s.column_count) - first, 0)
        weights, at, step = s.weights + first * size * s.layout.weights_row, 0, s.lead
        while True:
            depthwise_tile(
                lane, size, stride, rows, &s.layout, s.source + at, s.columns + first, count,
                weights + (at & s.weights_mask), v.load(s.initial + (at & s.weights_mask)), s.target + at
            )
            if at == last:
                break
            at, step = min(at + step, last), VEC_BYTES
        s.source += s.source_pixel
        s.target += s.target_pixel
        s.first_column -= s.stride
        s.last_column -= s.stride


cdef inline void sweep_as(Lane lane, int size, int stride, const Sweep *whole) noexcept nogil:
    """For filters of `size` rows, whose outputs are `stride` rows of the source apart."""
    cdef Sweep s = whole[0]
    cdef int rows
    while s.rows:
        rows = 1 if IS_SCALAR or s.rows == 1 else 2 if s.rows < 4 else TILE_ROWS
        if 4 <= s.rows < TILE_ROWS or s.rows == 8:
            rows = min(rows, 4)
        if rows == 1:
            sweep_rows(lane, size, stride, 1, s)
        elif rows == 2:
            sweep_rows(lane, size, stride, 2, s)
        elif rows == 4:
            sweep_rows(lane, size, stride, 4, s)
        else:
            sweep_rows(lane, size, stride, TILE_ROWS, s)
        s.rows -= rows
        s.source += rows * stride * s.layout.source_row
        s.target += rows * s.layout.target_row
        s.layout.first_row -= rows * stride
        s.layout.last_row -= rows * stride


cdef inline void sweep(int size, int stride, const Sweep *whole) noexcept nogil:
    if HAS_HALF_ARITHMETIC and whole.has_halves:
        sweep_as(F16, size, stride, whole)
    else:
        sweep_as(F32, size, stride, whole)
