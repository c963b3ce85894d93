"""The tables of the image kernels that depend on sizes or numbers. They are made for each new one, in microseconds.

An axis arrives as the `fields` of an acl.operators.images.sampling.SampledAxis. A table of rows repeats its last one,
so that a kernel can always look up the upcoming row.
"""

cimport numpy as cnp
from libc.math cimport ceil, fabs, frexp, isfinite, ldexp, lrint
from libc.stdint cimport int16_t, int32_t, uint8_t
from libc.string cimport memcpy, memset

from acl._kernels.images.picking_builder cimport (
    CACHE_LINE, Picks, Recipes, build_picking, keep_recipe, next_recipe, results_per_window, start_recipes
)
from acl._kernels.images.table_formats cimport ColumnGroup, FixedPair, FloatPair, Picking, RowPair
from acl._kernels.images.table_memory cimport as_doubles, ceil_div, new_table, temporary, to_cache_line
from acl._kernels.images.taps cimport (
    ConsecutiveTaps,
    Neighbours,
    SampledAxis,
    consecutive_taps,
    keep_weighty,
    nearer_first,
    nearest_pixel,
    neighbours_of,
    q15,
    read_axis,
    taps_of,
)

cnp.import_array()

cdef enum:
    TILE_BYTES = 4096  # A tile's blended row and its results take this much each, so that they stay in the L1 cache.


def taps(tuple fields):
    """Indices and weights, `axis.taps` for each output."""
    cdef SampledAxis axis = read_axis(fields)
    cdef cnp.ndarray indices = new_table(axis.outputs * axis.taps, cnp.NPY_INTP)
    cdef cnp.ndarray weights = new_table(axis.outputs * axis.taps, cnp.NPY_FLOAT64)
    cdef Py_ssize_t output
    for output in range(axis.outputs):
        taps_of(&axis, output, <Py_ssize_t *>cnp.PyArray_DATA(indices) + output * axis.taps,
                <double *>cnp.PyArray_DATA(weights) + output * axis.taps)
    return indices, weights

# ---- Nearest sampling ----


def nearest_offsets(tuple fields, Py_ssize_t stride):
    cdef SampledAxis axis = read_axis(fields)
    cdef cnp.ndarray table = new_table(axis.outputs + 1, cnp.NPY_INTP)
    cdef Py_ssize_t *offsets = <Py_ssize_t *>cnp.PyArray_DATA(table)
    cdef Py_ssize_t output
    for output in range(axis.outputs):
        offsets[output] = nearest_pixel(&axis, output) * stride
    offsets[axis.outputs] = offsets[axis.outputs - 1]
    return table


def nearest_picking(tuple fields, Py_ssize_t pixel_bytes, Py_ssize_t vector_bytes):
    cdef SampledAxis axis = read_axis(fields)
    cdef list owner = []
    cdef int32_t *offsets = <int32_t *>temporary(owner, axis.outputs * pixel_bytes * sizeof(int32_t))
    cdef Py_ssize_t output, first, byte
    for output in range(axis.outputs):
        first = nearest_pixel(&axis, output) * pixel_bytes
        for byte in range(pixel_bytes):
            offsets[output * pixel_bytes + byte] = first + byte
    cdef Picks picks = Picks(offsets, axis.outputs * pixel_bytes, 1, NULL, 0, 0, axis.extent * pixel_bytes)
    return build_picking(&picks, vector_bytes)

# ---- Two taps ----


def fixed_pairs(tuple fields, Py_ssize_t stride):
    """A `FixedPair` for each output. A source of no weight isn't read."""
    cdef SampledAxis axis = read_axis(fields)
    cdef cnp.ndarray table = new_table((axis.outputs + 1) * sizeof(FixedPair), cnp.NPY_UINT8)
    cdef FixedPair *pairs = <FixedPair *>cnp.PyArray_DATA(table)
    cdef Neighbours pair
    cdef Py_ssize_t output, weight
    for output in range(axis.outputs):
        pair = nearer_first(neighbours_of(&axis, output))
        weight = q15(pair.weight)
        pairs[output] = FixedPair(pair.first * stride, (pair.second if weight else pair.first) * stride, weight)
    pairs[axis.outputs] = pairs[axis.outputs - 1]
    return table


def float_pairs(tuple fields, Py_ssize_t stride):
    """A `FloatPair` for each output. A source of no weight isn't read."""
    cdef SampledAxis axis = read_axis(fields)
    cdef cnp.ndarray table = new_table(axis.outputs * sizeof(FloatPair), cnp.NPY_UINT8)
    cdef FloatPair *pairs = <FloatPair *>cnp.PyArray_DATA(table)
    cdef Neighbours pair
    cdef Py_ssize_t output
    cdef double weight
    for output in range(axis.outputs):
        pair = nearer_first(neighbours_of(&axis, output))
        weight = 0 if pair.first * stride == pair.second * stride else pair.weight
        pairs[output].near, pairs[output].far = pair.first * stride, (pair.second if weight else pair.first) * stride
        pairs[output].weights[0], pairs[output].weights[1] = 1 - weight, weight
    return table


def pair_picking(tuple fields, Py_ssize_t channels, Py_ssize_t vector_bytes):
    """For bytes: both neighbours of each result, with the second's weight. Returns the picking's step too."""
    cdef SampledAxis axis = read_axis(fields)
    cdef list owner = []
    cdef Py_ssize_t results = axis.outputs * channels, output, channel, at = 0
    cdef int32_t *offsets = <int32_t *>temporary(owner, 2 * results * sizeof(int32_t))
    cdef int16_t *weights = <int16_t *>temporary(owner, results * sizeof(int16_t))
    cdef Neighbours pair
    cdef int16_t weight
    for output in range(axis.outputs):
        pair = neighbours_of(&axis, output)
        weight = q15(pair.weight)
        for channel in range(channels):
            offsets[2 * at], offsets[2 * at + 1] = pair.first * channels + channel, pair.second * channels + channel
            weights[at], at = weight, at + 1
    cdef Picks picks = Picks(offsets, results, 2, <uint8_t *>weights, 1, 0, axis.extent * channels)
    cdef cnp.ndarray table = build_picking(&picks, vector_bytes)
    return table, (<Picking *>cnp.PyArray_DATA(table)).step

# ---- Any number of taps ----


cdef void round_to_q14(const double *weights, Py_ssize_t count, int16_t *fixed) noexcept:
    """Rounding the running sum keeps the total exact, so that a flat image stays flat."""
    cdef double total = 0
    cdef Py_ssize_t tap, before = 0, rounded
    for tap in range(count):
        total += weights[tap]
        rounded = lrint(total * (1 << 14))
        fixed[tap], before = rounded - before, rounded


cdef inline void store_float(cnp.ndarray table, Py_ssize_t index, double value) noexcept:
    if cnp.PyArray_TYPE(table) == cnp.NPY_FLOAT32:
        (<float *>cnp.PyArray_DATA(table))[index] = value
    else:
        (<double *>cnp.PyArray_DATA(table))[index] = value


def row_taps(tuple fields, Py_ssize_t stride, cnp.dtype weight_type, double constant):
    """Offsets, how many of each row's taps have any weight, and weights.

    Float weights follow a bias, which is the share of the constant. int16 ones are Q14, and each is stored twice.
    """
    cdef SampledAxis axis = read_axis(fields)
    cdef bint is_fixed = weight_type.type_num == cnp.NPY_INT16
    cdef Py_ssize_t pitch = 2 * axis.taps if is_fixed else axis.taps + 1, output, tap
    cdef cnp.ndarray offset_table = new_table((axis.outputs + 1) * axis.taps, cnp.NPY_INTP)
    cdef cnp.ndarray count_table = new_table(axis.outputs, cnp.NPY_INTP)
    cdef cnp.ndarray weight_table = new_table(axis.outputs * pitch, weight_type.type_num)
    cdef Py_ssize_t *offsets = <Py_ssize_t *>cnp.PyArray_DATA(offset_table)
    cdef int16_t *fixed
    cdef list owner = []
    cdef double *weights = <double *>temporary(owner, axis.taps * sizeof(double))
    cdef double outside
    for output in range(axis.outputs):
        outside = taps_of(&axis, output, offsets, weights)
        (<Py_ssize_t *>cnp.PyArray_DATA(count_table))[output] = keep_weighty(axis.taps, offsets, weights)
        for tap in range(axis.taps):
            offsets[tap] *= stride
        offsets += axis.taps
        if is_fixed:
            fixed = <int16_t *>cnp.PyArray_DATA(weight_table) + output * pitch
            round_to_q14(weights, axis.taps, fixed)
            for tap in range(axis.taps - 1, -1, -1):
                fixed[2 * tap + 1] = fixed[tap]
                fixed[2 * tap] = fixed[tap]
        else:
            store_float(weight_table, output * pitch, outside * constant if outside else 0)  # The constant may be NaN.
            for tap in range(axis.taps):
                store_float(weight_table, output * pitch + 1 + tap, weights[tap])
    memcpy(offsets, offsets - axis.taps, axis.taps * sizeof(Py_ssize_t))
    return offset_table, count_table, weight_table


def sum_picking(tuple fields, Py_ssize_t channels, Py_ssize_t vector_bytes):
    """For a row of 16-bit sums: the first two taps of each result, and Q14 weights for each pair of taps.

    Returns the picking, the number of pairs, and the bytes that it may read, which reach past the end of the row.
    """
    cdef SampledAxis axis = read_axis(fields)
    cdef list owner = []
    cdef ConsecutiveTaps taps = consecutive_taps(&axis, owner)
    cdef Py_ssize_t pairs = (taps.count + 1) // 2, results = axis.outputs * channels, output, channel, at = 0, first
    cdef Py_ssize_t pair, row_bytes = 2 * ((axis.extent + 2 * pairs) * channels + 64)
    cdef int32_t *offsets = <int32_t *>temporary(owner, 4 * results * sizeof(int32_t))
    cdef int32_t *weights = <int32_t *>temporary(owner, results * pairs * sizeof(int32_t))
    for output in range(axis.outputs):
        round_to_q14(taps.weights + output * taps.pitch, 2 * pairs, <int16_t *>(weights + at * pairs))
        for channel in range(channels):
            first = 2 * (taps.firsts[output] * channels + channel)
            offsets[4 * at], offsets[4 * at + 1] = first, first + 1
            offsets[4 * at + 2], offsets[4 * at + 3] = first + 2 * channels, first + 2 * channels + 1
            for pair in range(pairs):
                weights[at * pairs + pair] = weights[(at - channel) * pairs + pair]
            at += 1
    cdef Picks picks = Picks(offsets, results, 4, <uint8_t *>weights, pairs, 0, row_bytes)
    return build_picking(&picks, vector_bytes), pairs, row_bytes


cdef Py_ssize_t elements_per_vector(
    const SampledAxis *axis, const ConsecutiveTaps *taps, Py_ssize_t channels, Py_ssize_t lanes
) except -1:
    """How many results one permutation of a vector can serve; 0 if that is less than two pixels."""
    cdef list owner = []
    cdef Py_ssize_t results = axis.outputs * channels, output, channel, step
    cdef int32_t *offsets = <int32_t *>temporary(owner, 2 * results * sizeof(int32_t))
    for output in range(axis.outputs):
        for channel in range(channels):
            offsets[output * channels + channel] = taps.firsts[output] * channels + channel
    cdef Picks picks = Picks(offsets, results, 1, NULL, 0, 0, 0)
    step = results_per_window(&picks, lanes, offsets + results)
    return step if step >= 2 * channels else 0


cdef Py_ssize_t place_tiles(
    const SampledAxis *axis, ConsecutiveTaps *taps, Py_ssize_t tile_width, Py_ssize_t *tiles
) noexcept:
    """Fills each tile's first source column and their number, and returns the most. First taps become the tile's."""
    cdef Py_ssize_t start = 0, stop, output, low, high, widest = 0
    while start < axis.outputs:
        stop, low, high = min(start + tile_width, axis.outputs), axis.extent - 1, 1
        for output in range(start, stop):
            low, high = min(low, taps.firsts[output]), max(high, taps.firsts[output] + taps.count)
        low, high = max(low, 0), min(high, axis.extent)
        for output in range(start, stop):
            taps.firsts[output] -= low
        tiles[0], tiles[1], widest = low, high - low, max(widest, high - low)
        tiles, start = tiles + 2, stop
    return widest


cdef cnp.ndarray pixel_groups(
    const SampledAxis *axis, const ConsecutiveTaps *taps, Py_ssize_t channels, Py_ssize_t item_bytes, double gain,
    ColumnGroup *groups
):
    """A group for each pixel. Returns their weights, as bytes."""
    cdef cnp.ndarray table = new_table(axis.outputs * taps.count * item_bytes, cnp.NPY_UINT8)
    cdef char *weights = <char *>cnp.PyArray_DATA(table)
    cdef Py_ssize_t output, tap, at = 0
    for output in range(axis.outputs):
        groups[output] = ColumnGroup(taps.firsts[output] * channels * item_bytes, at * item_bytes)
        for tap in range(taps.count):
            if item_bytes == 4:
                (<float *>weights)[at] = taps.weights[output * taps.pitch + tap] * gain
            else:
                (<double *>weights)[at] = taps.weights[output * taps.pitch + tap] * gain
            at += 1
    return table


cdef cnp.ndarray vector_groups(
    const SampledAxis *axis, const ConsecutiveTaps *taps, Py_ssize_t channels, Py_ssize_t step, Py_ssize_t lanes,
    double gain, ColumnGroup *groups
):
    """A group for each `step` elements. Returns their recipes: a permutation, then a vector of weights per tap."""
    cdef Py_ssize_t results = axis.outputs * channels, size = 4 * lanes * (1 + taps.count), output = 0, channel = 0
    cdef cnp.ndarray table = new_table(ceil_div(results, step) * size + CACHE_LINE, cnp.NPY_UINT8)
    cdef Py_ssize_t skipped = to_cache_line(cnp.PyArray_DATA(table)), group, lane, used, tap
    cdef int32_t *order
    cdef int32_t low
    cdef Recipes recipes
    start_recipes(&recipes, <uint8_t *>cnp.PyArray_DATA(table) + skipped, size)
    for group in range(ceil_div(results, step)):
        order, used = <int32_t *>next_recipe(&recipes), min(step, results - group * step)
        memset(order, 0, size)
        low = taps.firsts[output] * channels + channel
        for lane in range(used):
            order[lane] = taps.firsts[output] * channels + channel
            low = min(low, order[lane])
            for tap in range(taps.count):
                (<float *>order)[(tap + 1) * lanes + lane] = taps.weights[output * taps.pitch + tap] * gain
            channel += 1
            if channel == channels:
                output, channel = output + 1, 0
        for lane in range(used):
            order[lane] -= low
        groups[group] = ColumnGroup(4 * low, skipped + keep_recipe(&recipes))
    return table


def column_groups(tuple fields, Py_ssize_t channels, Py_ssize_t item_bytes, Py_ssize_t lanes, double gain):
    """For the separable resize in floats of `item_bytes`. Narrow pixels may share a vector of `lanes`, unless it is 0.

    Returns tiles, groups, their weights, the taps, the step, the width of a tile, and the most columns that one reads.
    """
    cdef SampledAxis axis = read_axis(fields)
    cdef list owner = []
    cdef ConsecutiveTaps taps = consecutive_taps(&axis, owner)
    cdef Py_ssize_t step = elements_per_vector(&axis, &taps, channels, lanes) if lanes else 0
    if not step:
        taps.count += taps.count & 1  # Whole pixels take two taps at a time.
    cdef double source_columns = max(TILE_BYTES / <double>(channels * item_bytes), 8 * taps.count)
    cdef double ratio = max(axis.extent / <double>axis.outputs, fabs(axis.step / axis.divisor), 1)
    cdef Py_ssize_t tile_count = ceil_div(axis.outputs, <Py_ssize_t>ceil(source_columns / ratio))
    cdef Py_ssize_t tile_width = ceil_div(axis.outputs, tile_count)
    if step:
        tile_width = ceil_div(tile_width, step) * step
    cdef cnp.ndarray tiles = new_table(2 * tile_count, cnp.NPY_INTP)
    cdef Py_ssize_t widest = place_tiles(&axis, &taps, tile_width, <Py_ssize_t *>cnp.PyArray_DATA(tiles))
    cdef Py_ssize_t group_count = ceil_div(axis.outputs * channels, step) if step else axis.outputs
    cdef cnp.ndarray groups = new_table(group_count * sizeof(ColumnGroup), cnp.NPY_UINT8)
    if step:
        weights = vector_groups(&axis, &taps, channels, step, lanes, gain, <ColumnGroup *>cnp.PyArray_DATA(groups))
    else:
        weights = pixel_groups(&axis, &taps, channels, item_bytes, gain, <ColumnGroup *>cnp.PyArray_DATA(groups))
    return tiles, groups, weights, taps.count, step, tile_width, widest

# ---- Preprocessing ----


def row_pairs(tuple fields, Py_ssize_t top):
    """A `RowPair` for each output, of an axis that starts at row `top`. A row of no weight isn't read."""
    cdef SampledAxis axis = read_axis(fields)
    cdef cnp.ndarray table = new_table((axis.outputs + 1) * sizeof(RowPair), cnp.NPY_UINT8)
    cdef RowPair *pairs = <RowPair *>cnp.PyArray_DATA(table)
    cdef Neighbours pair
    cdef Py_ssize_t output, weight
    for output in range(axis.outputs):
        pair = neighbours_of(&axis, output)
        weight = q15(pair.weight)
        pairs[output] = RowPair(top + pair.first, top + (pair.second if weight else pair.first), weight)
    pairs[axis.outputs] = pairs[axis.outputs - 1]
    return table


cdef cnp.ndarray component_picking(
    const int32_t *columns, Py_ssize_t outputs, tuple components, Py_ssize_t vector_bytes
):
    """For each output and each component, the bytes of its two `columns`."""
    cdef list owner = []
    cdef Py_ssize_t pitch = 2 * len(components), index, output
    cdef int32_t *offsets = <int32_t *>temporary(owner, outputs * pitch * sizeof(int32_t))
    cdef int32_t[3] shifts, strides, firsts
    cdef int32_t low = 0x7fffffff, high = -low, shift, stride, first
    for index in range(len(components)):  # Columns and strides only rise, so the ends bound the rest.
        shifts[index], strides[index], firsts[index] = components[index]
        low = min(low, (columns[0] >> shifts[index]) * strides[index] + firsts[index])
        high = max(high, (columns[2 * outputs - 1] >> shifts[index]) * strides[index] + firsts[index])
    for index in range(len(components)):
        shift, stride, first = shifts[index], strides[index], firsts[index] - low
        for output in range(outputs):
            offsets[output * pitch + 2 * index] = (columns[2 * output] >> shift) * stride + first
            offsets[output * pitch + 2 * index + 1] = (columns[2 * output + 1] >> shift) * stride + first
    cdef Picks picks = Picks(offsets, outputs * pitch, 1, NULL, 0, low, high - low + 1)
    return build_picking(&picks, vector_bytes)


def column_pairs(tuple fields, Py_ssize_t left, tuple planes, Py_ssize_t vector_bytes):
    """The Q15 weight of each output's right neighbour, in whole vectors, and then a picking for each plane.

    The axis starts at column `left`. A plane lists its components as (shift, stride, offset): that of pixel x lies at
    `(x >> shift) * stride + offset`.
    """
    cdef SampledAxis axis = read_axis(fields)
    cdef list owner = []
    cdef int32_t *columns = <int32_t *>temporary(owner, 2 * axis.outputs * sizeof(int32_t))
    cdef cnp.ndarray table = new_table(axis.outputs + vector_bytes // 2, cnp.NPY_INT16)
    cdef int16_t *weights = <int16_t *>cnp.PyArray_DATA(table)
    cdef Neighbours pair
    cdef Py_ssize_t output
    for output in range(axis.outputs):
        pair = neighbours_of(&axis, output)
        columns[2 * output], columns[2 * output + 1] = left + pair.first, left + pair.second
        weights[output] = q15(pair.weight)
    memset(weights + axis.outputs, 0, vector_bytes)
    return (table, *[component_picking(columns, axis.outputs, components, vector_bytes) for components in planes])

# ---- Warps ----


cdef bint invert(double *matrix) noexcept:
    """Gauss-Jordan elimination of a 3x3 matrix, in place. Returns whether it has a finite inverse."""
    cdef double both[3][6]
    cdef double factor
    cdef int row, column, step, pivot
    for row in range(3):
        for column in range(3):
            both[row][column], both[row][column + 3] = matrix[3 * row + column], row == column
    for step in range(3):
        pivot = step
        for row in range(step + 1, 3):
            if fabs(both[row][step]) > fabs(both[pivot][step]):
                pivot = row
        for column in range(6):
            both[step][column], both[pivot][column] = both[pivot][column], both[step][column]
        factor = both[step][step]
        if factor == 0:
            return False
        for column in range(6):
            both[step][column] /= factor
        for row in range(3):
            factor = both[row][step] if row != step else 0
            for column in range(6):
                both[row][column] -= factor * both[step][column]
    for row in range(3):
        memcpy(matrix + 3 * row, &both[row][3], 3 * sizeof(double))
    return are_finite(matrix, 9)


cdef bint are_finite(const double *values, int count) noexcept:
    cdef int index
    for index in range(count):
        if not isfinite(values[index]):
            return False
    return True


def warp_matrix(given, int rows, bint inverts):
    """Whether it is (rows, 3) finite numbers; whether it can be inverted, if asked; and the 3x3 matrix to sample by."""
    cdef cnp.ndarray numbers = as_doubles(given), table = new_table(9, cnp.NPY_FLOAT64)
    cdef double *matrix = <double *>cnp.PyArray_DATA(table)
    cdef double largest = 0
    cdef int index, exponent
    if cnp.PyArray_NDIM(numbers) != 2 or cnp.PyArray_DIM(numbers, 0) != rows or cnp.PyArray_DIM(numbers, 1) != 3:
        return False, False, table
    matrix[6], matrix[7], matrix[8] = 0, 0, 1
    memcpy(matrix, cnp.PyArray_DATA(numbers), 3 * rows * sizeof(double))
    if not are_finite(matrix, 9):
        return False, False, table
    if inverts and not invert(matrix):
        return True, False, table
    if rows == 3:  # A perspective's scale is arbitrary, and must suit float32.
        for index in range(9):
            largest = max(largest, fabs(matrix[index]))
        frexp(largest, &exponent)
        for index in range(9):
            matrix[index] = ldexp(matrix[index], -exponent)
    return True, True, table
