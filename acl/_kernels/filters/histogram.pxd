"""Histograms, and equalization. A plane is counted in parts, so that threads can share it."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.filters.frame cimport Frame, plane_of
from acl._kernels.scheduler.plan cimport Window
from acl._kernels.simd cimport VEC_BYTES

cdef enum:
    LEVELS = 256
    TABLES = 8  # Neighbours are often equal, and would wait for each other in one table.
    TABLE_PITCH = LEVELS + 16  # No two tables are a multiple of 4 KB apart.
    BIN_BITS = 34  # The fraction bits of `Bins.multiplier`, which make it exact for a span of up to 2^17.


cdef struct Counting:
    Frame frame  # Its `pixel_bytes` is any stride, if there is one channel.
    Py_ssize_t planes
    Py_ssize_t channels
    Py_ssize_t parts  # Per plane. Each has fewer than 2^32 pixels.
    Py_ssize_t part_pixels


cdef struct Bins:
    int64_t start, span  # Of the levels that are counted.
    uint64_t multiplier  # The number of bins over the span, rounded up.
    Py_ssize_t count


# 16-bit levels are too many to count one by one, so each part counts bins.
cdef struct BinCounting:
    Counting counting
    Bins bins
    Py_ssize_t pitch  # The elements of a part's counts: whole vectors, with room for one more bin.
    Py_ssize_t tables  # 1 or 4.


cdef struct Totalling:
    Bins bins
    Py_ssize_t parts, pitch
    bint has_levels  # The parts have counted levels, not bins.
    Py_ssize_t count_bytes


cdef inline uint64_t bin_of(Bins bins, int64_t level) noexcept nogil:
    """`bins.count` for a level that isn't counted."""
    return min(<uint64_t>(level - bins.start), <uint64_t>bins.span) * bins.multiplier >> BIN_BITS


cdef inline void count_run(uint32_t *tables, const uint8_t *x, Py_ssize_t count, Py_ssize_t stride) noexcept nogil:
    while count >= TABLES:
        v.prefetch(x + 1024)
        tables[x[0]] += 1
        (tables + TABLE_PITCH)[x[stride]] += 1
        (tables + 2 * TABLE_PITCH)[x[2 * stride]] += 1
        (tables + 3 * TABLE_PITCH)[x[3 * stride]] += 1
        (tables + 4 * TABLE_PITCH)[x[4 * stride]] += 1
        (tables + 5 * TABLE_PITCH)[x[5 * stride]] += 1
        (tables + 6 * TABLE_PITCH)[x[6 * stride]] += 1
        (tables + 7 * TABLE_PITCH)[x[7 * stride]] += 1
        x += TABLES * stride
        count -= TABLES
    while count > 0:
        count -= 1
        tables[x[count * stride]] += 1


cdef inline void add_tables(uint32_t *counts, Py_ssize_t length, const uint32_t *tables, Py_ssize_t table_count,
                            Py_ssize_t pitch) noexcept nogil:
    cdef Py_ssize_t at = 0, table
    cdef v.Vec total
    while at < length:
        total = v.zero()
        for table in range(table_count):
            total = v.add(v.U32, total, v.load(tables + table * pitch + at))
        v.store(counts + at, total)
        at += v.lanes(v.U32)


cdef inline void count_part(const Counting *job, const char *channel, Py_ssize_t part, uint32_t *counts,
                            uint32_t *tables) noexcept nogil:
    cdef const Frame *frame = &job.frame
    cdef Py_ssize_t at = part * job.part_pixels, stop = min(at + job.part_pixels, frame.height * frame.width)
    cdef Py_ssize_t y = at // frame.width, x = at % frame.width, run
    memset(tables, 0, TABLES * TABLE_PITCH * sizeof(uint32_t))
    while at < stop:
        run = min(frame.width - x, stop - at)
        count_run(tables, <const uint8_t *>channel + y * frame.strides[0].row + x * frame.pixel_bytes, run,
                  frame.pixel_bytes)
        at, x, y = at + run, 0, y + 1
    add_tables(counts, LEVELS, tables, TABLES, TABLE_PITCH)


cdef inline uint32_t *counts_of(const Counting *job, char *counts, Py_ssize_t image, Py_ssize_t plane,
                                Py_ssize_t channel) noexcept nogil:
    return <uint32_t *>counts + ((image * job.planes + plane) * job.channels + channel) * job.parts * LEVELS


cdef inline void count_parts(const void *parameters, char **operands, const Window *window,
                             char *scratch) noexcept nogil:
    """The window is images, planes and parts."""
    cdef const Counting *job = <const Counting *>parameters
    cdef Py_ssize_t image, plane, part, channel
    for image in range(window.start[0], window.stop[0]):
        for plane in range(window.start[1], window.stop[1]):
            for part in range(window.start[2], window.stop[2]):
                for channel in range(job.channels):
                    count_part(job, plane_of(&job.frame, operands, 0, image, plane) + channel, part,
                               counts_of(job, operands[1], image, plane, channel) + part * LEVELS, <uint32_t *>scratch)


cdef inline void count_run_in_bins(Bins bins, uint32_t *tables, Py_ssize_t pitch, const char *x, Py_ssize_t count,
                                   Py_ssize_t stride) noexcept nogil:
    """Four tables lie `pitch` apart, which may be 0."""
    while count >= 4:
        tables[bin_of(bins, (<const uint16_t *>x)[0])] += 1
        (tables + pitch)[bin_of(bins, (<const uint16_t *>(x + stride))[0])] += 1
        (tables + 2 * pitch)[bin_of(bins, (<const uint16_t *>(x + 2 * stride))[0])] += 1
        (tables + 3 * pitch)[bin_of(bins, (<const uint16_t *>(x + 3 * stride))[0])] += 1
        x, count = x + 4 * stride, count - 4
    while count > 0:
        count -= 1
        tables[bin_of(bins, (<const uint16_t *>(x + count * stride))[0])] += 1


cdef inline void count_parts_in_bins(const void *parameters, char **operands, const Window *window,
                                     char *scratch) noexcept nogil:
    """The window is images, one plane and parts."""
    cdef const BinCounting *job = <const BinCounting *>parameters
    cdef const Frame *frame = &job.counting.frame
    cdef Py_ssize_t image, part, at, stop, x, y, run
    cdef const char *row
    for image in range(window.start[0], window.stop[0]):
        for part in range(window.start[2], window.stop[2]):
            at = part * job.counting.part_pixels
            stop = min(at + job.counting.part_pixels, frame.height * frame.width)
            y, x = at // frame.width, at % frame.width
            memset(scratch, 0, job.tables * job.pitch * sizeof(uint32_t))
            while at < stop:
                run = min(frame.width - x, stop - at)
                row = plane_of(frame, operands, 0, image, 0) + y * frame.strides[0].row
                count_run_in_bins(job.bins, <uint32_t *>scratch, job.pitch if job.tables > 1 else 0,
                                  row + x * frame.pixel_bytes, run, frame.pixel_bytes)
                at, x, y = at + run, 0, y + 1
            add_tables(<uint32_t *>operands[1] + (image * job.counting.parts + part) * job.pitch, job.pitch,
                       <const uint32_t *>scratch, job.tables, job.pitch)


cdef inline void add_parts(int64_t *totals, const uint32_t *counts, Py_ssize_t parts, Py_ssize_t pitch) noexcept nogil:
    cdef Py_ssize_t at = 0, part
    cdef v.Vec total
    while at < pitch:
        total = v.zero()
        for part in range(parts):
            total = v.add(v.U64, total, v.load_as(v.U64, v.U32, counts + part * pitch + at, v.lanes(v.U64)))
        v.store(totals + at, total)
        at += v.lanes(v.U64)


cdef inline void add_to_bins(const void *parameters, char **operands, const Window *window,
                             char *scratch) noexcept nogil:
    cdef const Totalling *job = <const Totalling *>parameters
    cdef Bins bins = job.bins
    cdef int64_t *totals = <int64_t *>scratch
    cdef Py_ssize_t index, target
    add_parts(totals, <const uint32_t *>operands[0], job.parts, job.pitch)
    memset(operands[1], 0, bins.count * job.count_bytes)
    for index in range(job.pitch):
        target = bin_of(bins, index) if job.has_levels else <uint64_t>index
        if target < bins.count and job.count_bytes == 8:
            (<int64_t *>operands[1])[target] += totals[index]
        elif target < bins.count:
            (<uint32_t *>operands[1])[target] += <uint32_t>totals[index]


cdef inline void make_equalizing_table(uint8_t *table, const int64_t *totals, int64_t pixels) noexcept nogil:
    """The darkest level goes to 0, and the others to their share of the remaining pixels. Halves round up."""
    cdef int64_t below = 0, others
    cdef int darkest = 0, level
    while darkest < LEVELS - 1 and totals[darkest] == 0:
        darkest += 1
    others = pixels - totals[darkest]
    memset(table, 0 if others else darkest, LEVELS)
    for level in range(darkest + 1, LEVELS if others else 0):
        below += totals[level]
        table[level] = <uint8_t>(<double>(510 * below + others) / <double>(2 * others))


cdef inline void look_up_run(const uint8_t *table, uint8_t *target, const uint8_t *x, Py_ssize_t count,
                             Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t at = 0
    cdef uint8_t[LEVELS] room
    cdef const uint8_t *prepared = v.prepare_table(room, table) if stride == 1 else NULL
    while stride == 1 and at + VEC_BYTES <= count:
        v.store(target + at, v.lookup(prepared, v.load(x + at)))
        at += VEC_BYTES
    while at < count * stride:
        target[at] = table[x[at]]
        at += stride


cdef inline void look_up_parts(const Counting *job, const uint8_t *tables, char *target, const char *source,
                               Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef const Frame *frame = &job.frame
    cdef Py_ssize_t at = first * job.part_pixels, y = at // frame.width, x = at % frame.width, run, channel, offset
    stop = min(stop * job.part_pixels, frame.height * frame.width)
    while at < stop:
        run = min(frame.width - x, stop - at, 4096)
        for channel in range(job.channels):
            offset = x * frame.pixel_bytes + channel
            look_up_run(tables + channel * LEVELS, <uint8_t *>target + y * frame.strides[1].row + offset,
                        <const uint8_t *>source + y * frame.strides[0].row + offset, run, frame.pixel_bytes)
        at, x = at + run, x + run
        if x == frame.width:
            x, y = 0, y + 1


cdef inline void equalize_parts(const void *parameters, char **operands, const Window *window,
                                char *scratch) noexcept nogil:
    """The third operand is what `count_parts` found. A plane of one part has none, and is counted here."""
    cdef const Counting *job = <const Counting *>parameters
    cdef const Frame *frame = &job.frame
    cdef int64_t *totals = <int64_t *>scratch
    cdef uint32_t *counts = <uint32_t *>(totals + LEVELS)
    cdef uint32_t *counting_tables = counts + LEVELS
    cdef uint8_t *tables = <uint8_t *>(counting_tables + TABLES * TABLE_PITCH)
    cdef Py_ssize_t image, plane, channel
    cdef char *source
    for image in range(window.start[0], window.stop[0]):
        for plane in range(window.start[1], window.stop[1]):
            source = plane_of(frame, operands, 0, image, plane)
            for channel in range(job.channels):
                if job.parts == 1:
                    count_part(job, source + channel, 0, counts, counting_tables)
                else:
                    counts = counts_of(job, operands[2], image, plane, channel)
                add_parts(totals, counts, job.parts, LEVELS)
                make_equalizing_table(tables + channel * LEVELS, totals, frame.height * frame.width)
            look_up_parts(job, tables, plane_of(frame, operands, 1, image, plane), source, window.start[2],
                          window.stop[2])
