"""Advice to the system about its pages. Where it has no huge ones, the advice is the default."""

cdef extern from * nogil:
    """
    #include <sys/mman.h>
    #include <unistd.h>
    #ifdef MADV_HUGEPAGE
    #define HAS_HUGE_PAGES 1
    #else
    #define HAS_HUGE_PAGES 0
    #define MADV_HUGEPAGE MADV_NORMAL
    #define MADV_NOHUGEPAGE MADV_NORMAL
    #endif
    """
    enum: HAS_HUGE_PAGES, MADV_DONTNEED, MADV_HUGEPAGE, MADV_NOHUGEPAGE
    int getpagesize()
    int madvise(void *start, size_t size, int advice)

cdef enum:
    HUGE_PAGE = 2 << 20
