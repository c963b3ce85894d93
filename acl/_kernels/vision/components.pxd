"""Connected components, by union-find over the runs of set pixels.

Bands of rows are joined apart, on any thread; one thread then joins the bands and numbers the roots. A run's parent is
never a later run, so a root holds its component's first pixel.
"""

from libc.stdint cimport int32_t, uint8_t, uint64_t

from acl._kernels cimport simd as v
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.simd cimport S32, Vec
from acl._kernels.vision.planes cimport WORD_BITS, Plane, clear_unused, lowest_bit, row_of, set_pixels, store_up_to


cdef struct Labelling:
    Plane mask
    Py_ssize_t labels_stride
    Py_ssize_t band  # Its rows. Their runs lie together, from where the most that all rows above can have would end.
    Py_ssize_t reach  # 1 if pixels that touch at a corner are connected, else 0.
    Py_ssize_t capacity


cdef struct Span:
    int32_t start, stop


cdef struct Box:
    int32_t left, top, right, bottom


cdef struct Forest:
    Span *rows  # Each one's runs.
    Span *runs  # Each one's columns.
    int32_t *parents  # Per run. Numbering replaces them with labels.


cdef inline Forest forest_of(char **operands) noexcept nogil:
    """Each kernel's first three operands."""
    return Forest(<Span *>operands[0], <Span *>operands[1], <int32_t *>operands[2])


cdef inline int32_t find_runs(Span *runs, const uint8_t *row, Py_ssize_t width) noexcept nogil:
    cdef int32_t *edge = <int32_t *>runs
    cdef uint64_t bits, changes, carry = 0
    cdef Py_ssize_t x = 0
    while x <= width:
        bits = set_pixels(row + x, width - x)
        changes = bits ^ (bits << 1 | carry)
        carry = bits >> (WORD_BITS - 1)
        while changes:
            edge[0] = x + lowest_bit(changes)
            edge += 1
            changes &= changes - 1
        x += WORD_BITS
    return <Span *>edge - runs


cdef inline int32_t root_of(int32_t *parents, int32_t run) noexcept nogil:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


cdef inline void join_to_row_above(Forest forest, Py_ssize_t y, Py_ssize_t reach) noexcept nogil:
    cdef Span above = forest.rows[y - 1], here = forest.rows[y], upper, lower
    cdef int32_t first, second
    while above.start < above.stop and here.start < here.stop:
        upper, lower = forest.runs[above.start], forest.runs[here.start]
        if max(upper.start, lower.start) < min(upper.stop, lower.stop) + reach:
            first, second = root_of(forest.parents, above.start), root_of(forest.parents, here.start)
            forest.parents[max(first, second)] = min(first, second)
        above.start += upper.stop < lower.stop
        here.start += upper.stop >= lower.stop


cdef inline void join_in_bands(const void *parameters, char **operands, const Window *window,
                               char *scratch) noexcept nogil:
    """The fourth operand is the mask. The window is bands."""
    cdef const Labelling *job = <const Labelling *>parameters
    cdef Forest forest = forest_of(operands)
    cdef Py_ssize_t band, top, y
    cdef int32_t start, stop, run
    for band in range(window.start[0], window.stop[0]):
        top = band * job.band
        stop = top * ((job.mask.width + 1) // 2)
        for y in range(top, min(top + job.band, job.mask.height)):
            start = stop
            stop += find_runs(forest.runs + start, row_of(&job.mask, operands[3], y), job.mask.width)
            forest.rows[y] = Span(start, stop)
            for run in range(start, stop):
                forest.parents[run] = run
            if y > top:
                join_to_row_above(forest, y, job.reach)


cdef inline void number_components(const void *parameters, char **operands, const Window *window,
                                   char *scratch) noexcept nogil:
    """The last three operands are the boxes, the areas and the count."""
    cdef const Labelling *job = <const Labelling *>parameters
    cdef Forest forest = forest_of(operands)
    cdef Box *boxes = <Box *>operands[3]
    cdef Box *box
    cdef int32_t *areas = <int32_t *>operands[4]
    cdef int32_t count = 0, run, label
    cdef Py_ssize_t y = job.band
    cdef Span columns
    while y < job.mask.height:
        join_to_row_above(forest, y, job.reach)
        y += job.band
    for y in range(job.mask.height):
        for run in range(forest.rows[y].start, forest.rows[y].stop):
            columns = forest.runs[run]
            if forest.parents[run] == run:
                count += 1
                label = count
                if label <= job.capacity:
                    boxes[label - 1] = Box(columns.start, y, columns.stop, y + 1)
                    areas[label - 1] = 0
            else:
                label = forest.parents[forest.parents[run]]  # The parent came earlier, and has its label.
            forest.parents[run] = label
            if label <= job.capacity:
                box = &boxes[label - 1]
                box.left, box.right, box.bottom = min(box.left, columns.start), max(box.right, columns.stop), y + 1
                areas[label - 1] += columns.stop - columns.start
    clear_unused(operands[3], sizeof(Box), count, job.capacity)
    clear_unused(operands[4], sizeof(int32_t), count, job.capacity)
    (<int32_t *>operands[5])[0] = count


cdef inline void fill(int32_t *row, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t width, Vec label) noexcept nogil:
    """May spill past `stop`, onto pixels that are filled next."""
    while start < stop:
        store_up_to(row + start, label, 4 * (width - start))
        start += v.lanes(S32)


cdef inline void paint_labels(const void *parameters, char **operands, const Window *window,
                              char *scratch) noexcept nogil:
    """The fourth operand is the labels. The window is rows."""
    cdef const Labelling *job = <const Labelling *>parameters
    cdef Forest forest = forest_of(operands)
    cdef Py_ssize_t width = job.mask.width, y, x, run
    cdef int32_t *row
    cdef Span columns
    for y in range(window.start[0], window.stop[0]):
        row, x = <int32_t *>(operands[3] + y * job.labels_stride), 0
        for run in range(forest.rows[y].start, forest.rows[y].stop):
            columns = forest.runs[run]
            fill(row, x, columns.start, width, v.zero())
            fill(row, columns.start, columns.stop, width, v.splat(S32, forest.parents[run]))
            x = columns.stop
        fill(row, x, width, width, v.zero())
