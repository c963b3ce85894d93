"""Makes the tables of picking.pxd, for any width of vector."""

cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from acl._kernels.images.table_formats cimport Picking
from acl._kernels.images.table_memory cimport ceil_div, new_table, temporary
from acl._kernels.scheduler.cache_line cimport LINE_BYTES, to_cache_line

cdef enum:
    BLOCK_BYTES = 16
    NO_BYTE = 0x80  # In a shuffle.
    HASH_BITS = 9
    MOST_PROBES = 8
    SMALL_RECIPES = 16384  # So many bytes fit the cache as they are.


# What each result is made from: `width` bytes of the row, which get a lane of their own.
cdef struct Picks:
    Py_ssize_t results, width
    int32_t *firsts  # The lowest offset of each result's bytes.
    int32_t spread  # The others lie at most so much higher, which is less than a block.
    uint8_t *places  # The offsets of all its bytes. Only their last four bits count.
    uint8_t *weights  # A lane for each result, in each of `weight_vectors` rows of `pitch` bytes.
    Py_ssize_t weight_vectors, pitch
    Py_ssize_t origin, source_bytes


# Recipes of one size, in which equal ones are kept once so that they fit the cache.
cdef struct Recipes:
    uint8_t *first
    Py_ssize_t size, count
    bint are_shared
    int32_t[1 << HASH_BITS] numbers  # By hash; -1 where there is none.


cdef inline Picks new_picks(list owner, Py_ssize_t results, Py_ssize_t width, Py_ssize_t weight_vectors) except *:
    """The caller fills in each result, the spread and the source. Blocks of zeros lie around each row."""
    cdef Py_ssize_t pitch = results * width + BLOCK_BYTES, row
    cdef int32_t *firsts = <int32_t *>temporary(owner, 4 * results + BLOCK_BYTES + (1 + weight_vectors) * pitch)
    cdef uint8_t *places = <uint8_t *>(firsts + results) + BLOCK_BYTES
    for row in range(2 + weight_vectors):
        memset(places + row * pitch - BLOCK_BYTES, 0, BLOCK_BYTES)
    return Picks(results, width, firsts, 0, places, places + pitch, weight_vectors, pitch, 0, 0)


cdef inline void start_recipes(Recipes *recipes, uint8_t *first, Py_ssize_t size, Py_ssize_t most) noexcept:
    recipes.first, recipes.size, recipes.count, recipes.are_shared = first, size, 0, most * size > SMALL_RECIPES
    if recipes.are_shared:
        memset(recipes.numbers, 0xff, sizeof(recipes.numbers))


cdef inline uint8_t *next_recipe(const Recipes *recipes) noexcept:
    return recipes.first + recipes.count * recipes.size


cdef inline int32_t *entry_for(Recipes *recipes, const uint8_t *recipe) noexcept:
    """The one that has the number of an equal recipe, or else a free one, or else NULL."""
    cdef uint64_t digest = 0
    cdef Py_ssize_t word, probe
    cdef int32_t *entry
    for word in range(recipes.size >> 3):
        digest = (digest << 7 | digest >> 57) + (<const uint64_t *>recipe)[word]
    digest = (digest ^ digest >> 32) * 0x9e3779b97f4a7c15ULL >> (64 - HASH_BITS)
    for probe in range(MOST_PROBES):
        entry = &recipes.numbers[(digest + probe) & ((1 << HASH_BITS) - 1)]
        if entry[0] < 0 or memcmp(recipes.first + entry[0] * recipes.size, recipe, recipes.size) == 0:
            return entry
    return NULL


cdef inline Py_ssize_t keep_recipe(Recipes *recipes) noexcept:
    """The offset of one that equals what was written at `next_recipe`."""
    cdef int32_t *entry = entry_for(recipes, next_recipe(recipes)) if recipes.are_shared else NULL
    if entry and entry[0] >= 0:
        return entry[0] * recipes.size
    if entry:
        entry[0] = recipes.count
    recipes.count += 1
    return (recipes.count - 1) * recipes.size


cdef inline bint fit_windows(
    const int32_t *offsets, Py_ssize_t total, Py_ssize_t group, int32_t room, int32_t *lowest
) noexcept:
    """Whether no two of any `group` of the offsets are `room` apart. If so, `lowest` has the least of each."""
    cdef Py_ssize_t first = 0, at
    cdef int32_t low, high
    while first < total:
        low = high = offsets[first]
        for at in range(first + 1, min(first + group, total)):
            low, high = min(low, offsets[at]), max(high, offsets[at])
        if high - low >= room:
            return False
        lowest[0], lowest, first = low, lowest + 1, first + group
    return True


cdef inline Py_ssize_t results_per_window(
    const int32_t *offsets, Py_ssize_t total, Py_ssize_t most, int32_t room, int32_t *lowest
) noexcept:
    """The largest group that fits. One of a single result always does."""
    while not fit_windows(offsets, total, most, room, lowest):
        most -= 1
    return most


cdef inline void make_shuffle(uint8_t *shuffle, const uint8_t *places, uint8_t start, const uint8_t *unused) noexcept:
    """Through a local, so that the compiler makes it a few vector instructions."""
    cdef uint8_t[BLOCK_BYTES] block
    cdef int at
    for at in range(BLOCK_BYTES):
        block[at] = (places[at] - start) & 15 | unused[at]
    memcpy(shuffle, block, BLOCK_BYTES)


cdef inline void fill_recipes(
    const Picks *picks, Picking *head, const int32_t *lowest, Py_ssize_t count, Py_ssize_t vectors,
    Py_ssize_t vector_bytes
) noexcept:
    """Each window serves `count` results. One past the last result repeats the one before it."""
    cdef Py_ssize_t parts = head.parts, blocks = vector_bytes // BLOCK_BYTES, window_bytes = count * picks.width
    cdef Py_ssize_t weight_vectors = picks.weight_vectors, part_bytes = (1 + weight_vectors) * vector_bytes
    cdef Py_ssize_t last_window = (picks.results - 1) // count, following = 0, window, part, block, vector
    # The parts of a block with no weights are joined by an or, so each fills places of its own.
    cdef Py_ssize_t part_shift = 0 if weight_vectors else window_bytes
    cdef uint8_t[2 * BLOCK_BYTES] unused
    memset(unused, NO_BYTE, sizeof(unused))
    memset(unused + BLOCK_BYTES, 0, window_bytes)
    cdef int32_t *starts = <int32_t *>(head + 1)
    cdef int32_t last_start = max(picks.source_bytes - BLOCK_BYTES, 0), start
    cdef uint8_t *shuffle
    cdef Recipes recipes
    start_recipes(&recipes, <uint8_t *>head + head.recipes, parts * part_bytes, vectors)
    for _ in range(vectors):
        for block in range(blocks):
            shuffle = next_recipe(&recipes) + block * BLOCK_BYTES
            for part in range(parts):
                window, following = min(following, last_window), following + 1
                start = min(lowest[window], last_start)
                starts[1 + part * blocks + block] = start
                make_shuffle(shuffle, picks.places + window * window_bytes - part * part_shift, start,
                             unused + BLOCK_BYTES - part * part_shift)
                for vector in range(weight_vectors):
                    memcpy(shuffle + (vector + 1) * vector_bytes,
                           picks.weights + vector * picks.pitch + window * window_bytes, BLOCK_BYTES)
                shuffle += part_bytes
        starts[0] = keep_recipe(&recipes) >> (4 + blocks // 2)  # In vectors, which are 1, 2 or 4 blocks.
        starts += 1 + parts * blocks


cdef inline cnp.ndarray build_picking(const Picks *picks, Py_ssize_t vector_bytes):
    """A table of bytes that starts with a `Picking`. With weights, a result is a byte; without, it is its lane."""
    cdef list owner = []
    cdef int32_t *lowest = <int32_t *>temporary(owner, picks.results * sizeof(int32_t))
    cdef Py_ssize_t lanes = BLOCK_BYTES // picks.width, blocks = vector_bytes // BLOCK_BYTES, part, lane
    cdef Py_ssize_t count = results_per_window(picks.firsts, picks.results, lanes, BLOCK_BYTES - picks.spread, lowest)
    cdef Py_ssize_t parts = picks.width if picks.weight_vectors else lanes // count
    cdef Py_ssize_t result_bytes = 1 if picks.weight_vectors else picks.width
    cdef Py_ssize_t vectors = ceil_div(picks.results, count * parts * blocks)
    cdef Py_ssize_t head_bytes = sizeof(Picking) + vectors * (1 + parts * blocks) * sizeof(int32_t)
    cdef Py_ssize_t recipe_bytes = vectors * parts * (1 + picks.weight_vectors) * vector_bytes
    cdef cnp.ndarray table = new_table(head_bytes + LINE_BYTES + recipe_bytes, cnp.NPY_UINT8)
    cdef Picking *head = <Picking *>cnp.PyArray_DATA(table)
    cdef Py_ssize_t source_step = ceil_div(picks.source_bytes, vectors)
    head.parts, head.step, head.origin = parts, parts * count * result_bytes, picks.origin
    head.source_bytes, head.target_bytes = picks.source_bytes, picks.results * result_bytes
    head.source_step = source_step if source_step <= LINE_BYTES * parts * blocks else 0
    head.recipes = head_bytes + to_cache_line(<char *>head + head_bytes)
    memset(head.compaction, 0, BLOCK_BYTES)
    for part in range(parts if picks.weight_vectors else 0):
        for lane in range(count):
            head.compaction[part * count + lane] = part * lanes + lane
    fill_recipes(picks, head, lowest, count, vectors, vector_bytes)
    return table
