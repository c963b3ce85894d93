"""The divisors of averages over planes, which depend on where a row ends."""

from cpython.bytearray cimport PyByteArray_AS_STRING
from libc.stdint cimport int16_t

import numpy as np

cdef object frombuffer = np.frombuffer, BYTES = np.dtype("uint8")

cdef enum:
    PLACES = 4  # A vector of outputs is its row's first, an inner one, the last but one or the last.


def plane_divisors(across, Py_ssize_t rows, bint excludes_padding, bint is_float, int vector_bytes, int repeats):
    """The table that `Planes` in pooling_planes.pyx describes. `across` is a Slide; a pixel fills `repeats` lanes."""
    cdef Py_ssize_t extent, size, stride, before, after, outputs
    extent, size, stride, _, before, after, outputs = across
    cdef Py_ssize_t lanes = vector_bytes // (4 if is_float else 2), pixels = lanes // repeats
    cdef Py_ssize_t low = 0 if excludes_padding else -before, high = extent if excludes_padding else extent + after
    cdef Py_ssize_t last = (outputs - 1) // pixels, place, lane, row, start, columns, count, at
    memory = bytearray(rows * PLACES * 2 * vector_bytes)
    cdef float *floats = <float *>PyByteArray_AS_STRING(memory)
    cdef int16_t *shorts = <int16_t *>PyByteArray_AS_STRING(memory)
    for place in range(PLACES):
        for lane in range(lanes):
            start = ((place if place < 2 else last + place - 3) * pixels + lane // repeats) * stride - before
            columns = max(min(start + size, high) - max(start, low), 1)
            for row in range(rows):
                count, at = (row + 1) * columns, (row * PLACES + place) * 2 * lanes + lane
                if is_float:
                    floats[at], floats[at + lanes] = -count, 1.0 / count
                else:  # A reciprocal a little too large sends ties away from zero.
                    shorts[at] = shorts[at + lanes] = min(32768 // count + 1, 32767)
    return frombuffer(memory, BYTES)
