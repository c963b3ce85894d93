"""Fetches memory that a later phase of a kernel will need, a few lines at a time, while this phase multiplies."""

from acl._kernels.simd cimport LINE_BYTES


cdef extern from * nogil:
    void prefetch "__builtin_prefetch" (const void *address, int is_written, int locality)

cdef enum:
    MOST_SPANS = 32
    LINES_TOGETHER = 4  # They share the loop's cost. A few lines too many do no harm.


cdef struct ByteRange:
    const char *start
    const char *end


cdef struct Lookahead:
    ByteRange[MOST_SPANS] spans
    Py_ssize_t count, done, lines


cdef inline void expect_rows(
    Lookahead *ahead, const char *first, Py_ssize_t row_stride, Py_ssize_t rows, Py_ssize_t size
) noexcept nogil:
    """Rows beyond the table's room are left out."""
    cdef Py_ssize_t row
    for row in range(min(rows, MOST_SPANS - ahead.count)):
        ahead.spans[ahead.count] = ByteRange(first + row * row_stride, first + row * row_stride + size)
        ahead.count += 1
        ahead.lines += size // LINE_BYTES + 1


cdef inline void fetch_lines(Lookahead *ahead, Py_ssize_t lines) noexcept nogil:
    cdef ByteRange span
    cdef int line
    while lines > 0 and ahead.done < ahead.count:
        span = ahead.spans[ahead.done]
        while lines > 0 and span.start < span.end:
            for line in range(LINES_TOGETHER):
                prefetch(span.start + line * LINE_BYTES, 0, 2)
            span.start += LINES_TOGETHER * LINE_BYTES
            lines -= LINES_TOGETHER
        ahead.spans[ahead.done].start = span.start
        ahead.done += span.start >= span.end
