"""Anchors laid over a feature map, and boxes decoded from their offsets to anchors. Every tier gives the same bits."""

from acl._kernels cimport simd as v
from acl._kernels.normalization.normalizing cimport exact_exp
from acl._kernels.reduction.stream cimport Stream, read_into, write
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F32, Vec

cdef enum:
    BOXES_TOGETHER = 256

cdef enum:  # The operands of decoding. Without variances, theirs is NULL.
    ANCHORS, OFFSETS, VARIANCES, DECODED

cdef enum Coding:
    CORNER, CENTER_SIZE, CORNER_SIZE


cdef struct Decoding:  # Each stream has four numbers for every box. The window is (boxes,).
    Stream anchors
    Stream offsets
    Stream variances
    Stream decoded
    Coding coding
    bint are_centred  # An anchor is its centre and size.
    float anchor_divisor
    float[4] offset_divisors
    float margin  # Added to an anchor's width and height.
    float far_margin  # Taken from the far corner.
    float largest_exponent
    float lowest  # Of the corners.
    float[2] highest
    float gain  # Multiplies them last.


cdef inline void decode_axis(const Decoding *p, int axis, Vec *box, const Vec *offsets) noexcept nogil:
    """From the anchor's numbers `axis` and `axis + 2` to the box's."""
    cdef Vec divisor = v.splat_f32(p.anchor_divisor), half = v.splat_f32(0.5)
    cdef Vec low = v.div(F32, box[axis], divisor), high = v.div(F32, box[axis + 2], divisor)
    cdef Vec first = v.div(F32, offsets[axis], v.splat_f32(p.offset_divisors[axis]))
    cdef Vec second = v.div(F32, offsets[axis + 2], v.splat_f32(p.offset_divisors[axis + 2]))
    cdef Vec size = high if p.are_centred else v.add(F32, v.sub(F32, high, low), v.splat_f32(p.margin)), centre
    if p.coding == CENTER_SIZE:
        centre = v.add(F32, low if p.are_centred else v.add(F32, low, v.mul(F32, half, size)), v.mul(F32, first, size))
        size = v.mul(F32, v.mul(F32, half, size), exact_exp(v.min(F32, v.splat_f32(p.largest_exponent), second)))
        low, high = v.sub(F32, centre, size), v.sub(F32, v.add(F32, centre, size), v.splat_f32(p.far_margin))
    elif p.coding == CORNER_SIZE:
        low, high = v.add(F32, low, v.mul(F32, first, size)), v.add(F32, high, v.mul(F32, second, size))
    else:
        low, high = v.add(F32, low, first), v.add(F32, high, second)
    cdef Vec lowest = v.splat_f32(p.lowest), highest = v.splat_f32(p.highest[axis]), gain = v.splat_f32(p.gain)
    box[axis] = v.mul(F32, v.clamp(F32, low, lowest, highest), gain)
    box[axis + 2] = v.mul(F32, v.clamp(F32, high, lowest, highest), gain)


cdef void run_decoding(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    cdef const Decoding *p = <const Decoding *>parameters
    cdef float *boxes = <float *>scratch
    cdef float *offsets = boxes + 4 * BOXES_TOGETHER
    cdef float *variances = offsets + 4 * BOXES_TOGETHER
    cdef Py_ssize_t first = 4 * window.start[0], count, at
    cdef Vec[4] box, offset
    while first < 4 * window.stop[0]:
        count, at = min(4 * BOXES_TOGETHER, 4 * window.stop[0] - first), 0
        read_into(&p.anchors, operands[ANCHORS], first, count, <char *>boxes)
        read_into(&p.offsets, operands[OFFSETS], first, count, <char *>offsets)
        if operands[VARIANCES] != NULL:
            read_into(&p.variances, operands[VARIANCES], first, count, <char *>variances)
            while at < count:
                v.store(offsets + at, v.mul(F32, v.load(offsets + at), v.load(variances + at)))
                at += v.lanes(F32)
        at = 0
        while at < count:
            v.load_interleaved(F32, 4, boxes + at, box)
            v.load_interleaved(F32, 4, offsets + at, offset)
            decode_axis(p, 0, box, offset)
            decode_axis(p, 1, box, offset)
            v.store_interleaved(F32, 4, boxes + at, box)
            at += 4 * v.lanes(F32)
        write(&p.decoded, operands[DECODED], first, count, <char *>boxes)
        first += count


DECODING_SCRATCH_BYTES = 3 * 4 * BOXES_TOGETHER * sizeof(float)


def decode(Decoding parameters):
    return bind(run_decoding, &parameters, sizeof(parameters))


cdef struct Grid:  # `(anchor + (cell + offset) * step) / divisor`, clamped. The window is (rows,).
    Stream anchors
    Stream target
    Py_ssize_t anchor_count
    Py_ssize_t columns
    float offset
    float[2] steps  # Along x and y.
    float[2] divisors
    float lowest
    float highest


cdef inline Vec for_both_corners(float x, float y) noexcept nogil:
    cdef float[4] corners
    corners[0], corners[1], corners[2], corners[3] = x, y, x, y
    return v.repeat_block(corners)


cdef void run_grid(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The scratch memory holds the anchors and then a row of cells, each with a vector's slack."""
    cdef const Grid *p = <const Grid *>parameters
    cdef Py_ssize_t count = 4 * p.anchor_count, row, column, at
    cdef float *anchors = <float *>scratch
    cdef float *cells = anchors + count + v.lanes(F32)
    cdef Vec divisors = for_both_corners(p.divisors[0], p.divisors[1]), shift, box
    read_into(&p.anchors, operands[0], 0, count, <char *>anchors)
    for row in range(window.start[0], window.stop[0]):
        for column in range(p.columns):
            shift, at = for_both_corners((column + p.offset) * p.steps[0], (row + p.offset) * p.steps[1]), 0
            while at < count:
                box = v.div(F32, v.add(F32, v.load(anchors + at), shift), divisors)
                v.store(cells + column * count + at, v.clamp(F32, box, v.splat_f32(p.lowest), v.splat_f32(p.highest)))
                at += v.lanes(F32)
        write(&p.target, operands[1], row * p.columns * count, p.columns * count, <char *>cells)


def grid(Grid parameters):
    return bind(run_grid, &parameters, sizeof(parameters))
