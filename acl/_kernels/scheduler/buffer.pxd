"""Growable memory that starts on a cache line, for scratch and workspace."""

from libc.stdlib cimport calloc, free

from acl._kernels.scheduler.cache_line cimport LINE_BYTES, up_to_line
from acl._kernels.scheduler.huge_pages cimport HUGE_PAGE, MADV_HUGEPAGE, madvise


cdef struct Buffer:
    char *data
    Py_ssize_t size
    void *allocation


cdef inline void release(Buffer *buffer) noexcept nogil:
    free(buffer.allocation)
    buffer[0] = Buffer(NULL, 0, NULL)


cdef inline void use_huge_pages(const Buffer *buffer) noexcept nogil:
    """For those that lie wholly inside. Touching small ones for the first time can take longer than the work."""
    cdef Py_ssize_t skipped = -<size_t>buffer.data % HUGE_PAGE
    if buffer.size - skipped >= HUGE_PAGE:
        madvise(buffer.data + skipped, (buffer.size - skipped) // HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE)


cdef inline bint reserve(Buffer *buffer, Py_ssize_t size, bint is_sparse) noexcept nogil:
    """Whether the buffer now has `size` bytes. Growing loses its contents.

    Pages cost time only when first touched, so it is enough that the run which makes them chooses their size.
    """
    if size > buffer.size:
        release(buffer)
        # Zeros, so that idle lanes never start as slow subnormals.
        buffer.allocation = calloc(<size_t>size + LINE_BYTES - 1, 1)
        if buffer.allocation == NULL:
            return False
        buffer.data = <char *>up_to_line(<size_t>buffer.allocation)
        buffer.size = size
        if not is_sparse:
            use_huge_pages(buffer)
    return True
