"""Float convolution of few channels, such as a network's first layer, with the vectors along the filters.

A table gives each weight's offset in the image, so windows of any strides are read in place. Only pixels near the
padding go through a patch.
"""

from libc.math cimport INFINITY

from acl._kernels cimport simd as v
from acl._kernels.matrix cimport routines
from acl._kernels.matrix.gemm_tile cimport ROW_TABLE_SIZE, STORES_PARTS, PackedMatrix
from acl._kernels.matrix.outer_axes cimport OuterAxes, locate
from acl._kernels.matrix.output_stage cimport SumRows
from acl._kernels.matrix.patch cimport PatchSource
from acl._kernels.matrix.product_output cimport ProductOutput, list_pixels
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.simd cimport F32


cdef extern from "convolution/shallow_tile.h" nogil:
    enum:
        SHORT_TILE

    ctypedef struct PixelJob:
        const char *inputs
        const void *taps
        Py_ssize_t depth, input_step, below
        const char *weights
        const char *biases
        Py_ssize_t panel_stride, columns
        char *targets
        Py_ssize_t target_step
        float low, high
        const char *results
        Py_ssize_t result_step

    void multiply_pixels(const PixelJob *t, Py_ssize_t count)


cdef enum:
    X, MATRIX, RESIDUAL, OUT, CHANNEL


cdef struct ShallowAxis:
    Py_ssize_t size, stride, dilation, before
    Py_ssize_t first_inside, stop_inside  # The outputs whose windows may be read in place.


cdef struct Shallow:
    routines.Routines lent  # By the `gemm` module.
    OuterAxes outer
    ShallowAxis down, across
    PatchSource x
    PackedMatrix packed
    ProductOutput output
    bint tiles_finish  # The tiles can do all of the output stage.
    Py_ssize_t columns, width, block_width
    Address image_taps, patch_taps
    Py_ssize_t patch_row, sums_at, sums_stride  # Scratch starts with the patch.


cdef inline bint is_one_row(const Shallow *p) noexcept nogil:
    """Whether a stretch's pixels are adjacent in the sums and the result, so that one loop can finish them all."""
    cdef const ProductOutput *output = &p.output
    cdef bint is_plain = output.is_dense and output.stage.lane == F32 and not output.stage.has_residual
    return is_plain and output.strides.pixel == p.sums_stride == 4 * p.columns


cdef void run_stretch(
    const Shallow *p, PixelJob *t, char **operands, Py_ssize_t channel, Py_ssize_t y, Py_ssize_t x, Py_ssize_t count,
    bint is_inside, char *scratch
) noexcept nogil:
    cdef const ProductOutput *output = &p.output
    cdef Py_ssize_t top = y * p.down.stride - p.down.before, left = x * p.across.stride - p.across.before, row
    cdef Py_ssize_t reach = (count - 1) * p.across.stride + (p.across.size - 1) * p.across.dilation + 1
    cdef char *target = operands[OUT] + y * output.strides.row + x * output.strides.pixel
    cdef char *residual = operands[RESIDUAL] + y * output.residual_strides.row + x * output.residual_strides.pixel
    cdef char *targets[ROW_TABLE_SIZE]
    cdef char *residuals[ROW_TABLE_SIZE]
    cdef SumRows rows
    if is_inside:
        t.inputs = operands[X] + top * p.x.strides.row + left * p.x.strides.pixel
        t.taps, t.input_step = <const void *>p.image_taps, p.across.stride * p.x.strides.pixel
    else:
        for row in range(p.down.size):
            routines.copy_line(
                &p.lent, &p.x, scratch + row * p.patch_row, operands[X], top + row * p.down.dilation, left, reach, 1
            )
        t.inputs, t.taps, t.input_step = scratch, <const void *>p.patch_taps, p.across.stride * p.x.channels * 4
    t.results, t.result_step = NULL, output.strides.pixel
    if p.tiles_finish and (STORES_PARTS or p.columns % v.lanes(F32) == 0):
        t.targets, t.target_step, t.low, t.high = target, output.strides.pixel, output.stage.low, output.stage.high
        multiply_pixels(t, count)
    else:
        t.targets, t.target_step, t.low, t.high = scratch + p.sums_at, p.sums_stride, -INFINITY, INFINITY
        if output.is_dense and output.stage.lane == F32:
            t.results = target
        multiply_pixels(t, count)
        list_pixels(targets, target, output.strides.pixel, count)
        list_pixels(residuals, residual, output.residual_strides.pixel, count)
        rows = SumRows(t.targets, p.sums_stride, count, p.columns, channel, &targets[0], &residuals[0], 0)
        if is_one_row(p):
            rows.count, rows.columns = 1, count * p.columns
        routines.deliver(&p.lent, output, &rows, 0)


cdef void run_row(
    const Shallow *p, PixelJob *t, char **operands, Py_ssize_t channel, Py_ssize_t y, Py_ssize_t start,
    Py_ssize_t stop, char *scratch
) noexcept nogil:
    """No stretch is shorter than a tile."""
    cdef Py_ssize_t left = start, right = stop
    if start < p.across.first_inside:
        left = max(p.across.first_inside, start + SHORT_TILE)
    if stop > p.across.stop_inside:
        right = min(p.across.stop_inside, stop - SHORT_TILE)
    if right - left < SHORT_TILE or not p.down.first_inside <= y < p.down.stop_inside:
        run_stretch(p, t, operands, channel, y, start, stop - start, False, scratch)
        return
    if start < left:
        run_stretch(p, t, operands, channel, y, start, left - start, False, scratch)
    run_stretch(p, t, operands, channel, y, left, right - left, True, scratch)
    if right < stop:
        run_stretch(p, t, operands, channel, y, right, stop - right, False, scratch)


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The window is (images and groups, rows, blocks of pixels). A remainder shorter than a tile joins the last."""
    cdef const Shallow *p = <const Shallow *>parameters
    cdef Py_ssize_t job, operand, y, block, start, stop
    cdef Py_ssize_t[5] offsets
    cdef char *located[4]
    cdef PixelJob t
    t.below = p.down.stride * p.x.strides.row
    t.depth, t.panel_stride, t.columns = p.packed.runs * p.packed.run_length, p.packed.panel_stride, p.columns
    for job in range(window.start[0], window.stop[0]):
        locate(&p.outer, job, offsets)
        for operand in range(4):
            located[operand] = operands[operand] + offsets[operand]
        t.weights, t.biases = located[MATRIX] + p.packed.panels, located[MATRIX] + p.packed.biases
        for y in range(window.start[1], window.stop[1]):
            for block in range(window.start[2], window.stop[2]):
                start, stop = block * p.block_width, (block + 1) * p.block_width
                stop = stop if stop + SHORT_TILE <= p.width else p.width
                run_row(p, &t, located, offsets[CHANNEL], y, start, stop, scratch)


def convolve(Shallow parameters):
    return bind(run, &parameters, sizeof(parameters))
