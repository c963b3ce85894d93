"""The packed layout, which panels.h describes."""

from acl._kernels.simd cimport Vec


cdef extern from "narrow/panels.h" nogil:
    ctypedef enum Storage:
        AS_FLOAT32, AS_FLOAT16, AS_BFLOAT16

    ctypedef enum ZeroPoints:
        NO_ZERO_POINTS, BYTE_ZERO_POINTS, FLOAT_ZERO_POINTS

    enum:
        PANEL_COLUMNS, PAIR_BYTES, MOST_STREAMS

    ctypedef struct Panels:
        Py_ssize_t columns, depth, panel_bytes
        int bits
        Storage storage
        Py_ssize_t blocks, block_size, block_bytes, zero_points_start, codes_start
        ZeroPoints zero_points
        int centre

    ctypedef struct Streams:
        const char *first
        Py_ssize_t apart, ahead
        int count

    ctypedef struct Pair:
        Vec[2] half

    Pair load_floats(Storage storage, const char *source)
    void store_floats(Storage storage, char *target, Pair x)
