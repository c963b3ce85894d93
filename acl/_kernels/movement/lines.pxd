"""The unrolled loads and stores around a transposition."""

from acl._kernels.simd cimport Vec


cdef extern from "movement/lines.h" nogil:
    void load_rows(int side, Vec *square, const char *rows, Py_ssize_t pitch)
    void store_rows(int side, char *rows, Py_ssize_t pitch, const Vec *square)
    void load_lines(int side, Py_ssize_t count, Vec *square, const char *lines, Py_ssize_t pitch)
    void store_lines(int side, Py_ssize_t count, char *lines, Py_ssize_t pitch, const Vec *square)
