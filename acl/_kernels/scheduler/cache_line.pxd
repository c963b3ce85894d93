"""A cache line's size, for the modules that have no SIMD header."""

cdef enum:
    LINE_BYTES = 64


cdef inline size_t up_to_line(size_t place) noexcept nogil:
    return (place + LINE_BYTES - 1) & -<size_t>LINE_BYTES


cdef inline Py_ssize_t to_cache_line(const void *address) noexcept nogil:
    """The bytes from there to the start of one."""
    return -<size_t>address % LINE_BYTES
