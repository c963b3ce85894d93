"""Memory for a model's weights and arenas, from huge pages where the system has them.

Touching ordinary pages for the first time takes three times as long as reading a file into them. And a decoder, which
reads all its weights for every token, is a fifth slower from them, for misses in the TLB.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uintptr_t
from posix.mman cimport MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, mmap, munmap

from acl._kernels.scheduler.cache_line cimport LINE_BYTES, to_cache_line
from acl._kernels.scheduler.huge_pages cimport (
    HAS_HUGE_PAGES, HUGE_PAGE, MADV_DONTNEED, MADV_HUGEPAGE, MADV_NOHUGEPAGE, getpagesize, madvise
)

cnp.import_array()

cdef extern from "Python.h":
    int PyTraceMalloc_Track(unsigned int domain, uintptr_t start, size_t size)
    int PyTraceMalloc_Untrack(unsigned int domain, uintptr_t start)

cdef enum:
    SLAB_BYTES = 32 << 20
    FEWEST_PAGES = 4  # Of a block, which takes whole ones.
    LEAST_TOTAL = 512 << 10  # Less isn't worth a huge page.
    TRACEMALLOC_DOMAIN = 389047  # NumPy's.


cdef inline size_t round_up(size_t count, size_t unit) noexcept:
    return (count + unit - 1) // unit * unit


@cython.final
cdef class Slab:
    """A mapping, which lasts as long as any block in it. What lies from `free` to `end` is yet to be taken."""

    cdef char *start
    cdef char *free
    cdef char *end
    cdef bint has_holes

    def __cinit__(self, size_t size):
        size = round_up(size, HUGE_PAGE) + HUGE_PAGE
        cdef void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
        if start == MAP_FAILED:
            raise MemoryError(f"there is no room for {size} bytes")
        self.start, self.end = <char *>start, <char *>start + size
        self.free = <char *>round_up(<size_t>start, HUGE_PAGE)
        madvise(start, size, MADV_HUGEPAGE)

    def __dealloc__(self):
        if self.start != NULL:
            munmap(self.start, self.end - self.start)

    cdef void give_back(self, char *start, size_t size) noexcept:
        if not self.has_holes:  # Or the system would fill them again, to make its huge pages whole.
            madvise(self.start, self.end - self.start, MADV_NOHUGEPAGE)
        self.has_holes = True
        madvise(start, size, MADV_DONTNEED)


@cython.final
@cython.no_gc
cdef class Block:
    """The owner of an array's pages. They go back to the system with it, whatever else is in the slab."""

    cdef Slab slab
    cdef char *start
    cdef size_t size

    def __dealloc__(self):
        if self.slab is not None:
            PyTraceMalloc_Untrack(TRACEMALLOC_DOMAIN, <uintptr_t>self.start)
            self.slab.give_back(self.start, self.size)


@cython.final
cdef class Pages:
    """Gives arrays that are made at about one time, such as those of a file."""

    cdef Slab slab
    cdef size_t total

    def take(self, Py_ssize_t size):
        """Uninitialised bytes that start on a cache line."""
        cdef cnp.npy_intp count = size
        cdef Block block
        if not 0 <= size < <Py_ssize_t>1 << 62:
            raise MemoryError(f"there is no room for {size} bytes")
        with cython.critical_section(self):
            self.total += size
            if not HAS_HUGE_PAGES or self.total < LEAST_TOTAL or size < FEWEST_PAGES * getpagesize():
                return from_numpy(size)
            block = self.block(round_up(size, getpagesize()))
        array = cnp.PyArray_SimpleNewFromData(1, &count, cnp.NPY_UINT8, block.start)
        cnp.set_array_base(array, block)
        return array

    cdef Block block(self, size_t size):
        if self.slab is None or size > <size_t>(self.slab.end - self.slab.free):
            self.slab = Slab(max(size, <size_t>SLAB_BYTES))
        cdef Block block = Block.__new__(Block)
        block.slab, block.start, block.size = self.slab, self.slab.free, size
        self.slab.free += size
        PyTraceMalloc_Track(TRACEMALLOC_DOMAIN, <uintptr_t>block.start, size)
        return block


cdef from_numpy(Py_ssize_t size):
    cdef cnp.npy_intp count = size + LINE_BYTES - 1
    cdef cnp.ndarray padded = cnp.PyArray_EMPTY(1, &count, cnp.NPY_UINT8, 0)
    cdef Py_ssize_t start = to_cache_line(cnp.PyArray_DATA(padded))
    return padded[start : start + size]
