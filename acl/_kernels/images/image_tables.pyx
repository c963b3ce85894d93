"""The tables of the image kernels that depend on sizes or numbers. They are made for each new one, in microseconds.

An axis arrives as the `fields` of an acl.operators.images.sampling.SampledAxis. A table of rows repeats its last one,
so that a kernel can always look up the upcoming row.
"""

cimport numpy as cnp
from libc.math cimport ceil, fabs, frexp, isfinite, ldexp, lrint
from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

from acl._kernels.images.picking_builder cimport (
    Picks, Recipes, build_picking, fit_windows, keep_recipe, new_picks, next_recipe, results_per_window, start_recipes
)
from acl._kernels.images.table_formats cimport ColumnGroup, FixedPair, FloatPair, Picking, RowPair
from acl._kernels.images.table_memory cimport as_doubles, ceil_div, new_table, temporary
from acl._kernels.images.taps cimport (
    ConsecutiveTaps,
    Neighbours,
    SampledAxis,
    consecutive_taps,
    nearer_first,
    nearest_pixel,
    neighbours_of,
    q15,
    read_axis,
    taps_of,
    weighty_taps,
)
from acl._kernels.scheduler.cache_line cimport LINE_BYTES, to_cache_line

cnp.import_array()

cdef enum:
    TILE_BYTES = 4096  # A tile's blended row and its results take this much each, so that they stay in the L1 cache.
    MOST_LANES = 16  # Of float32.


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
    cdef Picks picks = new_picks(owner, axis.outputs * pixel_bytes, 1, 0)
    cdef int32_t *firsts = picks.firsts
    cdef uint8_t *places = picks.places
    cdef Py_ssize_t output, first, offset
    for output in range(axis.outputs):
        first = nearest_pixel(&axis, output) * pixel_bytes
        for offset in range(first, first + pixel_bytes):
            firsts[0], places[0] = offset, offset
            firsts, places = firsts + 1, places + 1
    picks.source_bytes = axis.extent * pixel_bytes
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
        weight = lrint(pair.weight * 32768)
        pairs[output] = FixedPair(pair.first * stride, (pair.second if weight else pair.first) * stride, weight)
    pairs[axis.outputs] = pairs[axis.outputs - 1]
    return table


def has_eighths(tuple fields):
    """Whether each of the two taps' weights is a number of eighths."""
    cdef SampledAxis axis = read_axis(fields)
    cdef Py_ssize_t output
    cdef double eighths
    for output in range(axis.outputs):
        eighths = 8 * neighbours_of(&axis, output).weight
        if eighths != <int>eighths:
            return False
    return True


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


cdef inline Py_ssize_t two_places(Py_ssize_t first, Py_ssize_t second) noexcept:
    """A lane of `Picks.places`."""
    return first & 15 | (second & 15) << 8


def pair_picking(tuple fields, Py_ssize_t channels, Py_ssize_t vector_bytes):
    """For bytes: both neighbours of each result, with the second's weight. Returns the picking's step too."""
    cdef SampledAxis axis = read_axis(fields)
    cdef list owner = []
    cdef Picks picks = new_picks(owner, axis.outputs * channels, 2, 1)
    cdef int32_t *firsts = picks.firsts
    cdef uint16_t *places = <uint16_t *>picks.places
    cdef int16_t *weights = <int16_t *>picks.weights
    cdef Py_ssize_t output, at = 0, first, place, weight
    cdef Neighbours pair
    for output in range(axis.outputs):
        pair = neighbours_of(&axis, output)
        first, weight = min(pair.first, pair.second) * channels, q15(pair.weight)
        place = two_places(pair.first * channels, pair.second * channels)
        for _ in range(channels):
            firsts[at], places[at], weights[at] = first, place, weight
            at, first, place = at + 1, first + 1, place + 0x0101
    picks.spread, picks.source_bytes = channels, axis.extent * channels
    cdef cnp.ndarray table = build_picking(&picks, vector_bytes)
    return table, (<Picking *>cnp.PyArray_DATA(table)).step

# ---- Any number of taps ----


# Weights are rounded to Q14 as their running sum is. That keeps the total exact, so a flat image stays flat.
cdef struct RunningSum:
    double exact
    Py_ssize_t rounded


cdef inline uint16_t next_q14(RunningSum *total, double weight) noexcept:
    cdef Py_ssize_t before = total.rounded
    total.exact += weight
    total.rounded = lrint(total.exact * (1 << 14))
    return total.rounded - before


def row_taps(tuple fields, Py_ssize_t stride, cnp.dtype weight_type, double constant):
    """For each row: how many taps have any weight; and with room for all its taps, their offsets and weights.

    Float weights follow a bias, which is the share of the constant. int16 ones are Q14, and each is stored twice.
    """
    cdef SampledAxis axis = read_axis(fields)
    cdef int kind = weight_type.type_num
    cdef Py_ssize_t pitch = 2 * axis.taps if kind == cnp.NPY_INT16 else axis.taps + 1, output, tap, count
    cdef cnp.ndarray offset_table = new_table((axis.outputs + 1) * axis.taps, cnp.NPY_INTP)
    cdef cnp.ndarray count_table = new_table(axis.outputs, cnp.NPY_INTP)
    cdef cnp.ndarray weight_table = new_table(axis.outputs * pitch, kind)
    cdef Py_ssize_t *offsets = <Py_ssize_t *>cnp.PyArray_DATA(offset_table)
    cdef Py_ssize_t *counts = <Py_ssize_t *>cnp.PyArray_DATA(count_table)
    cdef void *stored = cnp.PyArray_DATA(weight_table)
    cdef list owner = []
    cdef double *weights = <double *>temporary(owner, (axis.taps + 1) * sizeof(double))
    cdef RunningSum total
    for output in range(axis.outputs):
        counts[output] = count = weighty_taps(&axis, output, offsets, weights + 1, weights)
        for tap in range(max(count, 1)):
            offsets[tap] *= stride
        offsets += axis.taps
        if weights[0]:  # Only then, as the constant may be NaN.
            weights[0] *= constant
        if kind == cnp.NPY_INT16:
            total = RunningSum(0, 0)
            for tap in range(count):
                (<uint32_t *>stored)[output * axis.taps + tap] = next_q14(&total, weights[tap + 1]) * 0x10001U
        elif kind == cnp.NPY_FLOAT32:
            for tap in range(count + 1):
                (<float *>stored)[output * pitch + tap] = weights[tap]
        else:
            memcpy(<double *>stored + output * pitch, weights, (count + 1) * sizeof(double))
    offsets[0] = offsets[-axis.taps]
    return offset_table, count_table, weight_table


def sum_picking(tuple fields, Py_ssize_t channels, Py_ssize_t vector_bytes):
    """For a row of 16-bit sums: the first two taps of each result, and Q14 weights for each pair of taps.

    Returns the picking, the number of pairs, and the bytes that it may read, which reach past the end of the row.
    """
    cdef SampledAxis axis = read_axis(fields)
    cdef list owner = []
    cdef ConsecutiveTaps taps = consecutive_taps(&axis, owner)
    cdef Py_ssize_t pairs = (taps.count + 1) // 2, output, channel, pair, first
    cdef Picks picks = new_picks(owner, axis.outputs * channels, 4, pairs)
    cdef int32_t *firsts = picks.firsts
    cdef uint32_t *places = <uint32_t *>picks.places
    cdef uint32_t *lanes
    cdef uint32_t both, neighbours = 0x01000100 + 2 * channels * 0x01010000  # The two bytes of each of two sums.
    cdef const double *weights
    cdef RunningSum total
    for output in range(axis.outputs):
        first, weights, total = 2 * taps.firsts[output] * channels, taps.weights + output * taps.pitch, RunningSum(0, 0)
        for _ in range(channels):
            firsts[0], places[0] = first, (first & 15) * 0x01010101 + neighbours
            firsts, places, first = firsts + 1, places + 1, first + 2
        for pair in range(pairs):
            both = next_q14(&total, weights[2 * pair])
            both |= <uint32_t>next_q14(&total, weights[2 * pair + 1]) << 16
            lanes = <uint32_t *>(picks.weights + pair * picks.pitch) + output * channels
            for channel in range(4):  # There are at most so many, and the next output overwrites the rest.
                lanes[channel] = both
    picks.spread, picks.source_bytes = 2 * channels + 1, 2 * ((axis.extent + 2 * pairs) * channels + 64)
    return build_picking(&picks, vector_bytes), pairs, picks.source_bytes


cdef void list_first_elements(
    const SampledAxis *axis, const ConsecutiveTaps *taps, Py_ssize_t channels, int32_t *elements
) noexcept:
    """Of each result's taps. It writes up to `MOST_LANES` more."""
    cdef Py_ssize_t output
    cdef int32_t first, channel
    for output in range(axis.outputs):
        first = taps.firsts[output] * channels
        for channel in range(MOST_LANES // 2):
            (elements + output * channels)[channel] = first + channel


cdef Py_ssize_t elements_per_vector(
    const SampledAxis *axis, const ConsecutiveTaps *taps, Py_ssize_t channels, Py_ssize_t lanes
) except -1:
    """How many results one permutation of a vector can serve; 0 if that is less than two pixels."""
    cdef list owner = []
    cdef Py_ssize_t results = axis.outputs * channels
    cdef int32_t *elements = <int32_t *>temporary(owner, (2 * results + MOST_LANES) * sizeof(int32_t))
    list_first_elements(axis, taps, channels, elements)
    cdef Py_ssize_t step = results_per_window(elements, results, lanes, lanes, elements + results)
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
    """A group for each pixel. Returns their weights, as bytes, with room to load a block at the last."""
    cdef cnp.ndarray table = new_table(axis.outputs * taps.count * item_bytes + 8, cnp.NPY_UINT8)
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
    cdef list owner = []
    cdef Py_ssize_t results = axis.outputs * channels, group_count = ceil_div(results, step), rows = 1 + taps.count
    cdef Py_ssize_t pitch = results + MOST_LANES, output, group, lane, row
    # A row of each element's first source, and then of its weight for each tap. A recipe is a slice of each.
    cdef int32_t *elements = <int32_t *>temporary(owner, rows * pitch * sizeof(int32_t))
    cdef float weight
    for row in range(rows):
        memset(elements + row * pitch + results, 0, MOST_LANES * sizeof(int32_t))
    list_first_elements(axis, taps, channels, elements)
    for row in range(1, rows):
        for output in range(axis.outputs):
            weight = taps.weights[output * taps.pitch + row - 1] * gain
            for lane in range(MOST_LANES // 2):  # No pixel is wider, and the next overwrites the rest.
                (<float *>elements + row * pitch + output * channels)[lane] = weight
    cdef cnp.ndarray table = new_table(4 * (group_count * rows * lanes + MOST_LANES) + LINE_BYTES, cnp.NPY_UINT8)
    cdef Py_ssize_t skipped = to_cache_line(cnp.PyArray_DATA(table))
    cdef int32_t *lowest = <int32_t *>temporary(owner, group_count * sizeof(int32_t))
    cdef int32_t *recipe
    cdef Recipes recipes
    fit_windows(elements, results, step, lanes, lowest)
    start_recipes(&recipes, <uint8_t *>cnp.PyArray_DATA(table) + skipped, 4 * rows * lanes, group_count)
    for group in range(group_count):
        recipe = <int32_t *>next_recipe(&recipes)
        for lane in range(lanes):
            recipe[lane] = (elements[group * step + lane] - lowest[group]) & (lanes - 1)
        for row in range(1, rows):  # Again, what is too much is overwritten.
            memcpy(recipe + row * lanes, elements + row * pitch + group * step, MOST_LANES * sizeof(float))
        groups[group] = ColumnGroup(4 * lowest[group], skipped + keep_recipe(&recipes))
    return table


def column_groups(tuple fields, Py_ssize_t channels, Py_ssize_t item_bytes, Py_ssize_t lanes, double gain):
    """For the separable resize in floats of `item_bytes`. Narrow pixels may share a vector of `lanes`, unless it is 0.

    Returns tiles, groups, their weights, the taps, the step, the width of a tile, and the most columns that one reads.
    """
    cdef SampledAxis axis = read_axis(fields)
    cdef list owner = []
    cdef ConsecutiveTaps taps = consecutive_taps(&axis, owner)
    cdef Py_ssize_t step = elements_per_vector(&axis, &taps, channels, lanes) if lanes else 0
    if taps.count == 2 and channels <= 4 and step <= (lanes // 2 if channels == 1 else min(lanes // 4, 2) * channels):
        step = 0  # A block for each pixel is as quick, and needs no recipes.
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
    cdef Py_ssize_t count = len(components), index, output
    cdef Picks picks = new_picks(owner, outputs * count, 2, 0)
    cdef int32_t[3] shifts, strides, offsets
    cdef int32_t low = 0x7fffffff, high = -low, shift, stride, offset, left, right
    cdef int32_t *firsts
    cdef uint16_t *places
    for index in range(count):  # Columns and strides only rise, so the ends bound the rest.
        shifts[index], strides[index], offsets[index] = components[index]
        low = min(low, (columns[0] >> shifts[index]) * strides[index] + offsets[index])
        high = max(high, (columns[2 * outputs - 1] >> shifts[index]) * strides[index] + offsets[index])
        picks.spread = max(picks.spread, strides[index])
    for index in range(count):
        shift, stride, offset = shifts[index], strides[index], offsets[index] - low
        firsts, places = picks.firsts + index, <uint16_t *>picks.places + index
        for output in range(outputs):
            left = (columns[2 * output] >> shift) * stride + offset
            right = (columns[2 * output + 1] >> shift) * stride + offset
            firsts[0], places[0] = left, two_places(left, right)
            firsts, places = firsts + count, places + count
    picks.origin, picks.source_bytes = low, high - low + 1
    return build_picking(&picks, vector_bytes)


def column_pairs(tuple fields, Py_ssize_t left, tuple planes, Py_ssize_t vector_bytes):
    """The Q15 weight of each output's right neighbour, in whole vectors, and then a picking for each plane.

    The axis starts at column `left`. A plane lists its components as (shift, stride, offset): that of pixel x lies at
    `(x >> shift) * stride + offset`. A stride is less than 16.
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
