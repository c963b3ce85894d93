"""The large routines of products, which the `gemm` module compiles once and lends to the others."""

from acl._kernels.matrix.gemm_tile cimport Form, TileJob
from acl._kernels.matrix.output_stage cimport SumRows
from acl._kernels.matrix.patch cimport CopyPixels, PatchSource
from acl._kernels.matrix.product_output cimport ProductOutput
from acl._kernels.scheduler.plan cimport Address

ctypedef void (*MultiplyTiles)(Form, TileJob *, Py_ssize_t) noexcept nogil
ctypedef char *(*CopyLine)(
    const PatchSource *, char *, const char *, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t
) noexcept nogil
ctypedef void (*Deliver)(const ProductOutput *, SumRows *, Py_ssize_t) noexcept nogil


cdef struct Routines:
    Address multiply_tiles, copy_pixels, copy_line, deliver


cdef inline void multiply_tiles(const Routines *lent, Form form, TileJob *t, Py_ssize_t count) noexcept nogil:
    (<MultiplyTiles>lent.multiply_tiles)(form, t, count)


cdef inline void copy_pixels(
    const Routines *lent, const PatchSource *s, char *target, const char *source, Py_ssize_t count, Py_ssize_t stride
) noexcept nogil:
    (<CopyPixels>lent.copy_pixels)(s, target, source, count, stride)


cdef inline void copy_line(
    const Routines *lent, const PatchSource *s, char *target, const char *image, Py_ssize_t y, Py_ssize_t x,
    Py_ssize_t count, Py_ssize_t step
) noexcept nogil:
    (<CopyLine>lent.copy_line)(s, target, image, y, x, count, step)


cdef inline void deliver(
    const Routines *lent, const ProductOutput *output, SumRows *rows, Py_ssize_t column
) noexcept nogil:
    (<Deliver>lent.deliver)(output, rows, column)
