"""The tables of the filters that depend on a window's size or weights. They are made for each new one, in microseconds.

The taps of a horizontal pass are int32 pairs: a line, and how many pixels to the right.
"""

cimport numpy as cnp
from libc.float cimport FLT_MIN
from libc.math cimport exp, fabs, floor, frexp, ldexp, lrint
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from acl._kernels.images.table_memory cimport as_doubles, new_table, temporary

cnp.import_array()

cdef enum:
    DIRECT_TAPS = 7  # Longer runs of equal taps are cheaper in several passes.
    MOST_SPANS = 8

MOST_DIRECT_TAPS = DIRECT_TAPS


cdef struct LineTap:
    int32_t line, pixel


cdef inline cnp.ndarray new_taps(Py_ssize_t count):
    return new_table(2 * count, cnp.NPY_INT32)


def window_taps(Py_ssize_t first_line, Py_ssize_t lines, Py_ssize_t width):
    """Every tap of a window of that width, on each of those lines."""
    cdef cnp.ndarray table = new_taps(lines * width)
    cdef LineTap *taps = <LineTap *>cnp.PyArray_DATA(table)
    cdef Py_ssize_t line, pixel
    for line in range(lines):
        for pixel in range(width):
            taps[line * width + pixel] = LineTap(first_line + line, pixel - width // 2)
    return table


def span_passes(Py_ssize_t size, bint may_overlap):
    """Passes that combine `size` pixels. Each but the last makes a line of longer spans, from which the last picks.

    Returns the number of taps, the taps and the span of each.
    """
    cdef Py_ssize_t spans[MOST_SPANS]
    cdef Py_ssize_t radius = size // 2, last = 0, covered = 0, count, line, index
    cdef cnp.ndarray table
    cdef LineTap *taps
    passes, spans[0] = [], 1
    while size > DIRECT_TAPS * spans[last]:
        count = 3 if size <= 15 * spans[last] else 5
        table = new_taps(count)
        for index in range(count):
            (<LineTap *>cnp.PyArray_DATA(table))[index] = LineTap(last, index * spans[last] - radius)
        spans[last + 1] = spans[last] * count
        last += 1
        passes.append((count, table, spans[last]))
    table = new_taps(DIRECT_TAPS * MOST_SPANS)
    taps, count, line = <LineTap *>cnp.PyArray_DATA(table), 0, last
    while covered < size:
        while not may_overlap and spans[line] > size - covered:
            line -= 1
        taps[count] = LineTap(line, min(covered, size - spans[line]) - radius)
        count, covered = count + 1, covered + spans[line]
    if may_overlap and (count == 4 or count == 6):  # Odd numbers have unrolled loops.
        taps[count] = taps[count - 1]
        count += 1
    return (*passes, (count, table, size))


cpdef tuple division(uint64_t divisor, uint64_t highest, int bits):
    """How a pass rounds totals up to `highest` divided by `divisor`, in lanes of 16 or 32 bits.

    Returns whether it can do so exactly, and the bias, the multiplier and the shift.
    """
    cdef int implied = 16 if bits == 16 else 0, shift  # The narrow multiplication keeps its high half.
    cdef uint64_t multiplier, unit
    highest += divisor // 2
    for shift in range(implied, 2 * bits):
        unit = 1ULL << shift
        if unit < divisor:
            continue
        multiplier = (unit + divisor - 1) // divisor
        if max(multiplier, highest) >> bits:
            break
        if (multiplier * divisor - unit) * highest < unit:
            return True, divisor // 2, multiplier, shift - implied
    return False, 0, 0, 0

# ---- Gaussians ----


def bell(Py_ssize_t size, double sigma):
    """The weights of a Gaussian from its centre outwards, at any scale."""
    cdef cnp.ndarray table = new_table(size // 2 + 1, cnp.NPY_FLOAT64)
    cdef Py_ssize_t tap
    cdef double distance
    for tap in range(size // 2 + 1):
        distance = min(tap / sigma, 40)
        (<double *>cnp.PyArray_DATA(table))[tap] = exp(-distance * distance / 2)
    return table


def smoothing_weights(given, bint as_fractions):
    """From falling weights of any scale, those of a symmetric pass, and how many there are before the zeros.

    They are float32; or in Q16, the centre's weight and then that of each pair of taps, twice in each four bytes.
    Rounding their running sum keeps the total.
    """
    cdef cnp.ndarray numbers = as_doubles(given)
    cdef const double *half = <const double *>cnp.PyArray_DATA(numbers)
    cdef Py_ssize_t length = cnp.PyArray_SIZE(numbers), count = 1, tap
    cdef cnp.ndarray table = cnp.PyArray_ZEROS(1, [max(length, 3)], cnp.NPY_UINT32, False)
    cdef uint32_t *weights = <uint32_t *>cnp.PyArray_DATA(table)
    cdef double total = accurate_sum(half, length) * 2 - half[0], running = 0
    cdef int64_t before = 0, rounded
    for tap in range(length):
        if half[tap] / total <= FLT_MIN:
            break
        if as_fractions:
            running += half[tap] / total
            rounded = lrint((2 * running - half[0] / total) * 65536)
            weights[tap], before = <uint32_t>min(rounded - before, 65535) * 0x10001U, rounded
        else:
            (<float *>weights)[tap] = half[tap] / total
        if weights[tap]:
            count = tap + 1
    return table, count


cdef double accurate_sum(const double *values, Py_ssize_t count) noexcept:
    """Neumaier's, so that weights which cancel sum to 0."""
    cdef double total = 0, lost = 0, following
    cdef Py_ssize_t index
    for index in range(count):
        following = total + values[index]
        if fabs(total) >= fabs(values[index]):
            lost += (total - following) + values[index]
        else:
            lost += (values[index] - following) + total
        total = following
    return total + lost

# ---- Matrices ----


def read_matrix(given):
    """Its float64 values, its rank, its first and last extent, the sum of its values and that of their magnitudes.

    What isn't numbers has no elements.
    """
    cdef cnp.ndarray matrix = as_doubles(given)
    cdef const double *values = <const double *>cnp.PyArray_DATA(matrix)
    cdef Py_ssize_t rank = cnp.PyArray_NDIM(matrix), count = cnp.PyArray_SIZE(matrix), index
    cdef double magnitude = 0
    for index in range(count):
        magnitude += fabs(values[index])
    cdef Py_ssize_t height = cnp.PyArray_DIM(matrix, 0) if rank else 1
    cdef Py_ssize_t width = cnp.PyArray_DIM(matrix, rank - 1) if rank else 1
    return matrix, rank, height, width, accurate_sum(values, count), magnitude


def is_exact(cnp.ndarray matrix, double scale, double magnitude):
    """Whether bytes can be weighed by int16s, summed in int32 and divided by an integer."""
    cdef const double *values = <const double *>cnp.PyArray_DATA(matrix)
    cdef double weight
    cdef Py_ssize_t index
    for index in range(cnp.PyArray_SIZE(matrix)):
        weight = -values[index] if scale < 0 else values[index]
        if not (-32768 <= weight <= 32767 and weight == <int32_t>weight):
            return False
    return scale == floor(scale) and 255 * magnitude + fabs(scale) < 2147483648.0


def weighted_taps(cnp.ndarray matrix, Py_ssize_t width, double scale, bint in_pairs):
    """The number of taps that have any weight, those taps, and their weights.

    Weights are float32, divided by `scale`. In pairs they are the int16s of a pixel and the one below it, with the
    sign of `scale`.
    """
    cdef const double *values = <const double *>cnp.PyArray_DATA(matrix)
    cdef Py_ssize_t size = cnp.PyArray_SIZE(matrix), height = size // width, count = 0, row = 0, column
    cdef cnp.ndarray tap_table = new_taps(size), weight_table = new_table(size, cnp.NPY_UINT32)
    cdef LineTap *taps = <LineTap *>cnp.PyArray_DATA(tap_table)
    cdef uint32_t *weights = <uint32_t *>cnp.PyArray_DATA(weight_table)
    cdef int16_t *pair
    cdef int sign = -1 if scale < 0 else 1
    while row < height:
        for column in range(width):
            taps[count], pair = LineTap(row, column - width // 2), <int16_t *>&weights[count]
            if in_pairs:
                pair[0] = <int16_t>(sign * values[row * width + column])
                pair[1] = <int16_t>(sign * values[(row + 1) * width + column]) if row + 1 < height else 0
                count += weights[count] != 0
            else:
                (<float *>weights)[count] = values[row * width + column] / scale
                count += (<float *>weights)[count] != 0
        row += 2 if in_pairs else 1
    if not count:
        taps[0], count = LineTap(height // 2, 0), 1
    return count, tap_table, weight_table


def as_float32(cnp.ndarray matrix, double scale):
    """Divided by `scale`."""
    cdef cnp.ndarray table = new_table(cnp.PyArray_SIZE(matrix), cnp.NPY_FLOAT32)
    cdef Py_ssize_t index
    for index in range(cnp.PyArray_SIZE(matrix)):
        (<float *>cnp.PyArray_DATA(table))[index] = (<const double *>cnp.PyArray_DATA(matrix))[index] / scale
    return table


def fixed_point_weights(cnp.ndarray matrix, Py_ssize_t width, Py_ssize_t padded_width, double scale):
    """The weights as whole numbers, once a power of two has given the largest 29 bits. Then come the `divisor`,
    `digits` and `has_lower` of `Estimates`, and the most that rounding the weights can add to a result's level.
    """
    cdef const double *values = <const double *>cnp.PyArray_DATA(matrix)
    cdef Py_ssize_t size = cnp.PyArray_SIZE(matrix), index, row, column
    cdef cnp.ndarray wholes = new_table(size, cnp.NPY_FLOAT64)
    cdef cnp.ndarray table = cnp.PyArray_ZEROS(1, [size // width * 2 * padded_width], cnp.NPY_INT16, False)
    cdef int16_t *digits = <int16_t *>cnp.PyArray_DATA(table)
    cdef double largest = 0, lost = 0, weight
    cdef int exponent
    cdef int32_t whole, upper
    cdef bint has_lower = False
    for index in range(size):
        largest = max(largest, fabs(values[index]))
    frexp(largest, &exponent)
    for row in range(size // width):
        for column in range(width):
            weight = ldexp(values[row * width + column], 29 - exponent)
            whole = lrint(weight)
            upper = (whole + 0x4000) >> 15
            digits[column], digits[padded_width + column] = upper, whole - upper * 0x8000
            has_lower |= digits[padded_width + column] != 0
            (<double *>cnp.PyArray_DATA(wholes))[row * width + column] = whole
            lost += fabs(weight - whole)
        digits += 2 * padded_width
    cdef double divisor = ldexp(scale, 29 - exponent)
    return wholes, divisor, table, has_lower, 255 * lost / fabs(divisor)

# ---- Structuring elements ----


def count_set(cnp.ndarray element):
    cdef Py_ssize_t index, count = 0
    for index in range(cnp.PyArray_SIZE(element)):
        count += (<const double *>cnp.PyArray_DATA(element))[index] != 0
    return count


def bar_of_cross(cnp.ndarray element):
    """How many middle rows are full, if the others have only their middle pixel. Otherwise 0."""
    cdef const double *values = <const double *>cnp.PyArray_DATA(element)
    cdef Py_ssize_t height = cnp.PyArray_DIM(element, 0), width = cnp.PyArray_DIM(element, 1), bar = 0, row, column
    for row in range(height):
        bar += values[row * width] != 0
    for row in range(height):
        for column in range(width):
            if (values[row * width + column] != 0) != (column == width // 2 or abs(2 * row + 1 - height) < bar):
                return 0
    return bar


def element_taps(cnp.ndarray element):
    """A tap for each pixel that is set, with a line for each row."""
    cdef const double *values = <const double *>cnp.PyArray_DATA(element)
    cdef Py_ssize_t width = cnp.PyArray_DIM(element, 1), count = 0, row, column
    cdef cnp.ndarray table = new_taps(cnp.PyArray_SIZE(element))
    for row in range(cnp.PyArray_DIM(element, 0)):
        for column in range(width):
            if values[row * width + column] != 0:
                (<LineTap *>cnp.PyArray_DATA(table))[count] = LineTap(row, column - width // 2)
                count += 1
    return table


cdef bint is_within(const uint8_t *part, const uint8_t *whole, Py_ssize_t height) noexcept:
    cdef Py_ssize_t row
    for row in range(height):
        if part[row] > whole[row]:
            return False
    return True


def element_lines(cnp.ndarray element):
    """A line for each distinct column, made from the largest earlier line within it and the rows that that one lacks.

    So a convex element costs a few taps for each row and column, and not one for each pixel. Returns the number of
    lines; the recipe of each, as that earlier line or -1, a count and so many rows; the number of taps; and the taps.
    """
    cdef const double *values = <const double *>cnp.PyArray_DATA(element)
    cdef Py_ssize_t height = cnp.PyArray_DIM(element, 0), width = cnp.PyArray_DIM(element, 1)
    cdef Py_ssize_t lines = 0, count = 0, row, column, line, filled
    cdef list owner = []
    cdef uint8_t *columns = <uint8_t *>temporary(owner, width * height)
    cdef const uint8_t *here
    cdef int32_t *totals = <int32_t *>temporary(owner, 2 * width * sizeof(int32_t))
    cdef int32_t *column_of_line = totals + width
    memset(totals, 0, width * sizeof(int32_t))
    for column in range(width):
        for row in range(height):
            columns[column * height + row] = values[row * width + column] != 0
            totals[column] += columns[column * height + row]
    cdef cnp.ndarray recipe_table = new_table(width * (height + 2), cnp.NPY_INT32), tap_table = new_taps(width)
    cdef int32_t *recipe = <int32_t *>cnp.PyArray_DATA(recipe_table)
    for filled in range(1, height + 1):
        for column in range(width):
            if totals[column] != filled:
                continue
            here, line = columns + column * height, lines - 1
            while line >= 0 and not is_within(columns + column_of_line[line] * height, here, height):
                line -= 1
            if line < 0 or totals[column_of_line[line]] < filled:
                recipe[0], recipe[1] = line, 0
                for row in range(height):
                    if here[row] and (line < 0 or not columns[column_of_line[line] * height + row]):
                        recipe[2 + recipe[1]] = row
                        recipe[1] += 1
                column_of_line[lines], line = column, lines
                recipe, lines = recipe + 2 + recipe[1], lines + 1
            (<LineTap *>cnp.PyArray_DATA(tap_table))[count] = LineTap(line, column - width // 2)
            count += 1
    return lines, recipe_table, count, tap_table
