"""Histograms of oriented gradients, as ACL defines them, and linear detectors over them."""

from libc.math cimport sqrtf
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from acl._kernels cimport simd as v
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F32, S16, U8, Vec
from acl._kernels.vision.planes cimport clear_unused, load_up_to, store_up_to

cdef enum Norm:
    L2
    L2HYS
    L1


cdef struct Cells:
    Py_ssize_t width  # The image's.
    Py_ssize_t height_each, width_each, across, bins
    float bins_per_level  # Of the phase.


cdef struct Blocks:
    Py_ssize_t cells_across, bins
    Py_ssize_t height_each, width_each, step_down, step_across  # In cells.
    Py_ssize_t across
    int norm
    float clip


cdef struct Windows:
    Py_ssize_t row, step_down, step_across  # In the descriptor's floats.
    Py_ssize_t height_each, run  # A window is this many runs of floats, a row apart.
    Py_ssize_t across


cdef struct Listing:
    Py_ssize_t down, across  # Windows,
    Py_ssize_t height, width, step_down, step_across  # and their pixels.
    float threshold
    int32_t model
    Py_ssize_t capacity


cdef inline Vec pixels_at(v.Lane lane, const char *row, Py_ssize_t x, Py_ssize_t width) noexcept nogil:
    if x + v.lanes(F32) <= width:
        return v.load_as(F32, lane, row + x * v.size_of(lane), v.lanes(F32))
    return v.load_as(F32, lane, row + x * v.size_of(lane), width - x)


cdef inline void bin_columns(Cells job, float *columns, Py_ssize_t pitch, const char *magnitudes,
                             const char *phases) noexcept nogil:
    """Adds a row to a line per bin. A pixel's magnitude is shared by the two bins nearest to its phase."""
    cdef Py_ssize_t x = 0, bin
    cdef Vec bins = v.splat_f32(job.bins), one = v.splat_f32(1), magnitude, place, lower, upper, share, index, total
    while x < job.across * job.width_each:
        magnitude = pixels_at(S16, magnitudes, x, job.width)
        place = v.add(F32, v.mul(F32, pixels_at(U8, phases, x, job.width), v.splat_f32(job.bins_per_level)),
                      v.splat_f32(0.5))
        lower = v.floor(F32, place)
        share = v.mul(F32, magnitude, v.sub(F32, place, lower))
        magnitude = v.sub(F32, magnitude, share)
        lower = v.bit_and(lower, v.less(F32, lower, bins))
        upper = v.add(F32, lower, one)
        upper, index = v.bit_and(upper, v.less(F32, upper, bins)), v.zero()
        for bin in range(job.bins):
            total = v.add(F32, v.bit_and(magnitude, v.equal(F32, lower, index)),
                          v.bit_and(share, v.equal(F32, upper, index)))
            v.store(columns + bin * pitch + x, v.add(F32, v.load(columns + bin * pitch + x), total))
            index = v.add(F32, index, one)
        x += v.lanes(F32)


cdef void fill_cells(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """From dense magnitudes and phases to a histogram per cell. The window is rows of cells."""
    cdef Cells job = (<const Cells *>parameters)[0]
    cdef Py_ssize_t pitch = (job.width // 16 + 1) * 16, row, y, cell, bin, x
    cdef float *columns = <float *>scratch
    cdef float total
    for row in range(window.start[0], window.stop[0]):
        memset(columns, 0, job.bins * pitch * sizeof(float))
        for y in range(row * job.height_each, (row + 1) * job.height_each):
            bin_columns(job, columns, pitch, operands[0] + 2 * y * job.width, operands[1] + y * job.width)
        for cell in range(job.across):
            for bin in range(job.bins):
                total = 0
                for x in range(cell * job.width_each, (cell + 1) * job.width_each):
                    total += columns[bin * pitch + x]
                (<float *>operands[2])[(row * job.across + cell) * job.bins + bin] = total


cdef inline float sum_of(Vec values) noexcept nogil:
    return v.first_f32(v.fold(F32, values, v.add))


cdef inline void normalize(float *target, const float *block, Py_ssize_t size, bint is_squared, float padding,
                           float clip) noexcept nogil:
    """Divides by the root of the sum, plus `padding`. Zeros fill the block's last vector."""
    cdef Vec total = v.zero(), values, scale
    cdef Py_ssize_t at = 0
    while at < size:
        values = v.load(block + at)
        total = v.fma(F32, values, values, total) if is_squared else v.add(F32, values, total)
        at += v.lanes(F32)
    scale, at = v.splat_f32(1 / (sqrtf(sum_of(total)) + padding)), 0
    while at < size:
        store_up_to(target + at, v.min(F32, v.mul(F32, v.load(block + at), scale), v.splat_f32(clip)), 4 * (size - at))
        at += v.lanes(F32)


cdef void fill_blocks(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """From the cells to the dense descriptor. The window is rows of blocks."""
    cdef const Blocks *job = <const Blocks *>parameters
    cdef Py_ssize_t run = job.width_each * job.bins, size = job.height_each * run, row, column, y, cell
    cdef float *block = <float *>scratch
    cdef float *target
    cdef float unclipped = 3e38
    v.store(block + size, v.zero())
    for row in range(window.start[0], window.stop[0]):
        for column in range(job.across):
            for y in range(job.height_each):
                cell = (row * job.step_down + y) * job.cells_across + column * job.step_across
                memcpy(block + y * run, <const float *>operands[0] + cell * job.bins, run * sizeof(float))
            target = <float *>operands[1] + (row * job.across + column) * size
            if job.norm == L2HYS:
                normalize(block, block, size, True, 0.1 * size, job.clip)
                normalize(target, block, size, True, 0.001, unclipped)
            else:
                normalize(target, block, size, job.norm == L2, 0.1 * size, unclipped)


cdef inline Vec plus_products(Vec total, const float *a, const float *b) noexcept nogil:
    return v.fma(F32, v.load(a), v.load(b), total)


cdef void score_windows(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """From the descriptor and the weights to a score per window. The window is their rows."""
    cdef Windows job = (<const Windows *>parameters)[0]
    cdef Py_ssize_t lanes = v.lanes(F32), row, column, y, at
    cdef const float *blocks
    cdef const float *weights
    cdef Vec first, second, third, fourth
    for row in range(window.start[0], window.stop[0]):
        for column in range(job.across):
            first = second = third = fourth = v.zero()
            weights = <const float *>operands[1]
            for y in range(job.height_each):
                blocks = <const float *>operands[0] + row * job.step_down + column * job.step_across + y * job.row
                at = 0
                while at + 4 * lanes <= job.run:
                    first = plus_products(first, blocks + at, weights + at)
                    second = plus_products(second, blocks + at + lanes, weights + at + lanes)
                    third = plus_products(third, blocks + at + 2 * lanes, weights + at + 2 * lanes)
                    fourth = plus_products(fourth, blocks + at + 3 * lanes, weights + at + 3 * lanes)
                    at += 4 * lanes
                while at < job.run:
                    first = v.fma(F32, load_up_to(blocks + at, 4 * (job.run - at)),
                                  load_up_to(weights + at, 4 * (job.run - at)), first)
                    at += lanes
                weights += job.run
            (<float *>operands[2])[row * job.across + column] = weights[0] + sum_of(
                v.add(F32, v.add(F32, first, second), v.add(F32, third, fourth)))


cdef void list_windows(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """From a model's scores to the boxes, the scores, the count and any models, after those of earlier models."""
    cdef const Listing *job = <const Listing *>parameters
    cdef Py_ssize_t count = (<int32_t *>operands[3])[0] if job.model else 0, row, column
    cdef int32_t *box
    cdef float score
    for row in range(job.down):
        for column in range(job.across):
            score = (<const float *>operands[0])[row * job.across + column]
            if score > job.threshold and count < job.capacity:
                box = <int32_t *>operands[1] + 4 * count
                box[0], box[1] = column * job.step_across, row * job.step_down
                box[2], box[3] = box[0] + job.width, box[1] + job.height
                (<float *>operands[2])[count] = score
                if operands[4]:
                    (<int32_t *>operands[4])[count] = job.model
            count += score > job.threshold
    clear_unused(operands[1], 4 * sizeof(int32_t), count, job.capacity)
    clear_unused(operands[2], sizeof(float), count, job.capacity)
    clear_unused(operands[4], sizeof(int32_t), count, job.capacity if operands[4] else 0)
    (<int32_t *>operands[3])[0] = count


def cells(Cells parameters):
    return bind(fill_cells, &parameters, sizeof(parameters))


def blocks(Blocks parameters):
    return bind(fill_blocks, &parameters, sizeof(parameters))


def score(Windows parameters):
    return bind(score_windows, &parameters, sizeof(parameters))


def detect(Listing parameters):
    return bind(list_windows, &parameters, sizeof(parameters))
