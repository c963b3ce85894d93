"""Makes the tables of picking.pxd, for any width of vector."""

cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from acl._kernels.images.table_formats cimport Picking
from acl._kernels.images.table_memory cimport ceil_div, new_table, temporary, to_cache_line

cdef enum:
    BLOCK_BYTES = 16
    CACHE_LINE = 64
    NO_BYTE = 0x80  # In a shuffle.
    HASH_BITS = 9
    MOST_PROBES = 8


# What each result is made from. Without weights a result is one byte; with them it has a lane of `width` bytes.
cdef struct Picks:
    const int32_t *offsets  # `width` for each result.
    Py_ssize_t results, width
    const uint8_t *weights  # For each result, `width` bytes for each of `weight_vectors`.
    Py_ssize_t weight_vectors
    Py_ssize_t origin, source_bytes


# Recipes of one size, in which equal ones are kept once so that they fit the cache.
cdef struct Recipes:
    uint8_t *first
    Py_ssize_t size, count
    int32_t[1 << HASH_BITS] numbers  # By hash; -1 where there is none.


cdef inline void start_recipes(Recipes *recipes, uint8_t *first, Py_ssize_t size) noexcept:
    recipes.first, recipes.size, recipes.count = first, size, 0
    memset(recipes.numbers, 0xff, sizeof(recipes.numbers))


cdef inline uint8_t *next_recipe(const Recipes *recipes) noexcept:
    return recipes.first + recipes.count * recipes.size


cdef inline Py_ssize_t keep_recipe(Recipes *recipes) noexcept:
    """The offset of one that equals what was written at `next_recipe`."""
    cdef const uint8_t *recipe = next_recipe(recipes)
    cdef uint64_t digest = 0
    cdef Py_ssize_t word, probe
    cdef int32_t *number
    for word in range(recipes.size >> 3):
        digest = (digest << 7 | digest >> 57) + (<const uint64_t *>recipe)[word]
    digest = (digest ^ digest >> 32) * 0x9e3779b97f4a7c15ULL >> (64 - HASH_BITS)
    for probe in range(MOST_PROBES):
        number = &recipes.numbers[(digest + probe) & ((1 << HASH_BITS) - 1)]
        if number[0] < 0:
            number[0] = recipes.count
            break
        if memcmp(recipes.first + number[0] * recipes.size, recipe, recipes.size) == 0:
            return number[0] * recipes.size
    recipes.count += 1
    return recipe - recipes.first


cdef inline bint fit_windows(
    const int32_t *offsets, Py_ssize_t total, Py_ssize_t group, Py_ssize_t window, int32_t *lowest
) noexcept:
    """Whether each `group` of the offsets lies within a window. If so, `lowest` has the least of each."""
    cdef Py_ssize_t first = 0, at
    cdef int32_t low, high
    while first < total:
        low = high = offsets[first]
        for at in range(first + 1, min(first + group, total)):
            low, high = min(low, offsets[at]), max(high, offsets[at])
        if high - low >= window:
            return False
        lowest[0], lowest, first = low, lowest + 1, first + group
    return True


cdef inline Py_ssize_t results_per_window(const Picks *picks, Py_ssize_t window, int32_t *lowest) noexcept:
    """The most that can be taken at a time. One always can."""
    cdef Py_ssize_t count = window // picks.width
    while not fit_windows(picks.offsets, picks.results * picks.width, count * picks.width, window, lowest):
        count -= 1
    return count


cdef inline void fill_window(
    const Picks *picks, Py_ssize_t first, Py_ssize_t count, int32_t start, uint8_t *shuffle, Py_ssize_t vector_bytes
) noexcept:
    """The shuffle of `count` results, and their weights in the vectors after it."""
    cdef const int32_t *offsets = picks.offsets + first * picks.width
    cdef const uint8_t *weights = picks.weights + first * picks.weight_vectors * picks.width
    cdef Py_ssize_t at, vector, vectors = picks.weight_vectors
    for at in range(count * picks.width):
        shuffle[at] = offsets[at] - start
    if picks.width == 2:
        for at in range(count):
            memcpy(shuffle + vector_bytes + 2 * at, weights + 2 * at, 2)
    elif picks.width == 4:
        for at in range(count):
            for vector in range(vectors):
                memcpy(shuffle + (vector + 1) * vector_bytes + 4 * at, weights + 4 * (at * vectors + vector), 4)


cdef inline cnp.ndarray build_picking(const Picks *picks, Py_ssize_t vector_bytes):
    """A table of bytes that starts with a `Picking`."""
    cdef list owner = []
    cdef int32_t *lowest = <int32_t *>temporary(owner, picks.results * sizeof(int32_t))
    cdef Py_ssize_t count = results_per_window(picks, BLOCK_BYTES, lowest), blocks = vector_bytes // BLOCK_BYTES
    cdef Py_ssize_t parts = picks.width if picks.weights else BLOCK_BYTES // count
    cdef Py_ssize_t vectors = ceil_div(picks.results, count * parts * blocks)
    cdef Py_ssize_t part_bytes = (1 + picks.weight_vectors) * vector_bytes
    cdef Py_ssize_t head_bytes = sizeof(Picking) + vectors * (1 + parts * blocks) * sizeof(int32_t)
    cdef cnp.ndarray table = new_table(head_bytes + CACHE_LINE + vectors * parts * part_bytes, cnp.NPY_UINT8)
    cdef Picking *head = <Picking *>cnp.PyArray_DATA(table)
    cdef Py_ssize_t source_step = ceil_div(picks.source_bytes, vectors), part, block, lane, window = 0
    head.parts, head.step, head.origin = parts, parts * count, picks.origin
    head.source_bytes, head.target_bytes = picks.source_bytes, picks.results
    head.source_step = source_step if source_step <= CACHE_LINE * parts * blocks else 0
    head.recipes = head_bytes + to_cache_line(<char *>head + head_bytes)
    memset(head.compaction, 0, BLOCK_BYTES)
    for part in range(parts if picks.weights else 0):
        for lane in range(count):
            head.compaction[part * count + lane] = part * (BLOCK_BYTES // parts) + lane

    cdef int32_t *starts = <int32_t *>(head + 1)
    cdef int32_t start = 0, last_start = max(picks.source_bytes - BLOCK_BYTES, 0)
    cdef int vector_shift = 4 + (blocks >> 1)  # A vector is 1, 2 or 4 blocks.
    cdef uint8_t *recipe
    cdef uint8_t *shuffle
    cdef Recipes recipes
    start_recipes(&recipes, <uint8_t *>head + head.recipes, parts * part_bytes)
    for _ in range(vectors):
        recipe = next_recipe(&recipes)
        if picks.weights:
            memset(recipe, 0, recipes.size)
        else:
            memset(recipe, NO_BYTE, recipes.size)
        for block in range(blocks):
            for part in range(parts):
                if window * count < picks.results:
                    start = min(lowest[window], last_start)
                    shuffle = recipe + part * part_bytes + block * BLOCK_BYTES
                    if not picks.weights:  # The parts of a plain block are joined by an or, so each has its own places.
                        shuffle += part * count
                    fill_window(picks, window * count, min(count, picks.results - window * count), start, shuffle,
                                vector_bytes)
                starts[1 + part * blocks + block], window = start, window + 1
        starts[0] = keep_recipe(&recipes) >> vector_shift
        starts += 1 + parts * blocks
    return table
