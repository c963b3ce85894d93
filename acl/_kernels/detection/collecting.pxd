"""Merges the survivors of all classes, and writes them as the rows of some tables. The window is (1,)."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from acl._kernels.detection.boxes cimport Box, Boxes, read_box
from acl._kernels.detection.candidates cimport Candidate, Survivors, best_first, candidates_of, survivors_at
from acl._kernels.reduction.stream cimport Stream, read_into, write
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.simd cimport F64

cdef enum:  # The operands. The tables follow.
    SURVIVORS, BOXES, RANKED_SCORES, RANKED_LABELS, COUNTS, FIRST_TABLE

cdef enum Field:  # What a column holds.
    IMAGE, LABEL, INDEX, SCORE, LEFT, TOP, RIGHT, BOTTOM, FIELD_COUNT

cdef enum:
    MOST_TABLES = 4
    ROWS_TOGETHER = 64


cdef struct ResultTable:
    Stream target  # Written from float64, or from int64 if it holds plain integers.
    int width
    int[FIELD_COUNT] fields


cdef struct Collection:
    Boxes boxes
    Py_ssize_t images
    Py_ssize_t classes
    Py_ssize_t list_capacity
    Py_ssize_t limit  # For each image.
    bint keeps_ties  # Those that equal the last one within the limit.
    bint groups_classes  # The rows are in the order of their classes, and only then of their scores.
    bint packs_images  # They share the rows and one count. Otherwise each has `capacity` rows and a count.
    bint fills_rest
    double filler
    Py_ssize_t capacity
    Py_ssize_t ranks  # If not 0, a box has a row for each of its best classes, which are ranked in two operands.
    Stream ranked_scores
    Stream counts
    int table_count
    ResultTable[MOST_TABLES] tables


cdef struct Writer:
    const Collection *p
    char **operands
    Py_ssize_t row  # Of the first that is waiting.
    Py_ssize_t waiting
    double[ROWS_TOGETHER][FIELD_COUNT] rows


cdef inline void write_numbers(
    const Stream *stream, char *data, Py_ssize_t first, Py_ssize_t count, const double *numbers
) noexcept nogil:
    cdef int64_t[ROWS_TOGETHER * FIELD_COUNT] integers
    cdef Py_ssize_t at
    if stream.working != F64:
        for at in range(count):
            integers[at] = <int64_t>numbers[at]
    write(stream, data, first, count, <char *>numbers if stream.working == F64 else <char *>integers)


cdef inline void flush(Writer *writer) noexcept nogil:
    cdef double[ROWS_TOGETHER * FIELD_COUNT] numbers
    cdef const ResultTable *table
    cdef Py_ssize_t index, row, column
    for index in range(writer.p.table_count if writer.waiting else 0):
        table = &writer.p.tables[index]
        for row in range(writer.waiting):
            for column in range(table.width):
                numbers[row * table.width + column] = writer.rows[row][table.fields[column]]
        write_numbers(&table.target, writer.operands[FIRST_TABLE + index], writer.row * table.width,
                      writer.waiting * table.width, numbers)
    writer.row, writer.waiting = writer.row + writer.waiting, 0


cdef inline double *next_row(Writer *writer) noexcept nogil:
    if writer.waiting == ROWS_TOGETHER:
        flush(writer)
    writer.waiting += 1
    return writer.rows[writer.waiting - 1]


cdef inline void write_detection(Writer *writer, Py_ssize_t image, Candidate candidate) noexcept nogil:
    cdef const Collection *p = writer.p
    cdef Box box = Box(0, 0, 0, 0, 0)
    cdef Py_ssize_t rank, first = (image * p.boxes.count + candidate.box) * p.ranks
    cdef double *row
    if writer.operands[BOXES] != NULL:
        box = read_box(&p.boxes, writer.operands[BOXES], image, candidate.box, candidate.label)
    for rank in range(max(p.ranks, 1)):
        row = next_row(writer)
        row[<int>IMAGE], row[<int>LABEL], row[<int>INDEX] = image, candidate.label, candidate.box
        row[<int>SCORE], row[<int>LEFT], row[<int>TOP] = candidate.score, box.left, box.top
        row[<int>RIGHT], row[<int>BOTTOM] = box.right, box.bottom
        if p.ranks:
            row[<int>LABEL] = (<const int64_t *>writer.operands[RANKED_LABELS])[first + rank]
            read_into(&p.ranked_scores, writer.operands[RANKED_SCORES], first + rank, 1, <char *>&row[<int>SCORE])


cdef inline void close_rows(Writer *writer, Py_ssize_t part, double count) noexcept nogil:
    """Ends the rows of an image, or of all if they are packed."""
    cdef const Collection *p = writer.p
    cdef Py_ssize_t stop = (part + 1) * p.capacity, field
    cdef double *row
    while p.fills_rest and writer.row + writer.waiting < stop:
        row = next_row(writer)
        for field in range(FIELD_COUNT):
            row[field] = p.filler
    flush(writer)
    writer.row = stop
    if writer.operands[COUNTS] != NULL:
        write_numbers(&p.counts, writer.operands[COUNTS], part, 1, &count)


cdef inline Py_ssize_t merge_classes(
    const Collection *p, char *lists, Py_ssize_t image, Candidate *merged
) noexcept nogil:
    cdef Py_ssize_t count = 0, label
    cdef const Survivors *survivors
    for label in range(p.classes):
        survivors = survivors_at(lists, image * p.classes + label, p.list_capacity)
        memcpy(merged + count, candidates_of(survivors), survivors.count * sizeof(Candidate))
        count += survivors.count
    return count


cdef inline Py_ssize_t choose_best(
    const Collection *p, char *lists, Py_ssize_t image, Py_ssize_t room, Candidate **chosen
) noexcept nogil:
    """At most `room` of an image's survivors, in the order of their rows. `chosen` comes as twice the room for all."""
    cdef Candidate *merged = chosen[0]
    cdef Py_ssize_t count = merge_classes(p, lists, image, merged), kept = min(count, p.limit, room), index, ties = 0
    if p.classes == 1 and not p.keeps_ties or (p.groups_classes and kept == count) or kept == 0:
        return kept
    chosen[0] = best_first(merged, merged + count, count)
    cdef double cut = chosen[0][kept - 1].score
    while p.keeps_ties and kept < min(count, room) and chosen[0][kept].score == cut:
        kept += 1
    if not p.groups_classes:
        return kept
    for index in range(kept):
        ties += chosen[0][index].score == cut
    chosen[0], kept = merged, 0
    for index in range(merge_classes(p, lists, image, merged)):
        if merged[index].score > cut or (merged[index].score == cut and ties):
            ties -= merged[index].score == cut
            merged[kept] = merged[index]
            kept += 1
    return kept


cdef inline void run_collection(
    const void *parameters, char **operands, const Window *window, char *scratch
) noexcept nogil:
    cdef const Collection *p = <const Collection *>parameters
    cdef Py_ssize_t room = p.capacity // max(p.ranks, 1), total = 0, image, index, count
    cdef Candidate *chosen
    cdef Writer writer
    writer.p, writer.operands, writer.row, writer.waiting = p, operands, 0, 0
    for image in range(p.images):
        chosen = <Candidate *>scratch
        count = choose_best(p, operands[SURVIVORS], image, room - total, &chosen)
        for index in range(count):
            write_detection(&writer, image, chosen[index])
        if p.packs_images:
            total += count
        else:
            close_rows(&writer, image, count)
    if p.packs_images:
        close_rows(&writer, 0, total)
