"""Moves elements between tensors and tiles, for the families that use stream.pxd."""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from acl._kernels cimport simd as v
from acl._kernels.simd.maths cimport number
from acl._kernels.movement.lines cimport load_lines, load_rows, store_lines, store_rows
from acl._kernels.movement.strided cimport CopyAxis, SpacedUnits, copy_spaced_units
from acl._kernels.reduction.stream cimport INTO_TILE, Stream, StreamAxis, locate
from acl._kernels.simd cimport F16, F32, F64, S8, S16, S32, S64, U8, U16, U32, Lane, Vec

cdef enum:
    PACKED_BYTES = 4096


cdef struct Conversion:
    char *target
    const char *source
    Py_ssize_t count
    bint is_scaled
    double offset
    double divisor


cdef inline void convert_vector(
    const Conversion *job, Lane to, Lane lane, Py_ssize_t at, Py_ssize_t count
) noexcept nogil:
    cdef Lane wide = to if v.size_of(to) >= v.size_of(lane) else lane, whole = v.as_signed(wide)
    cdef Vec a = v.load_as(wide, lane, job.source + at * v.size_of(lane), count)
    if v.is_float(wide) and job.is_scaled:
        a = v.sub(wide, a, number(wide, job.offset)) if v.is_float(to) else a
        a = a if job.divisor == 1 else v.div(wide, a, number(wide, job.divisor))
    if v.is_float(wide) and not v.is_float(to):
        a = v.clamp(wide, v.bit_and(a, v.equal(wide, a, a)), number(wide, v.lowest(to) - job.offset),
                    number(wide, v.highest(to) - job.offset))
        a = v.add(whole, v.round_to_s32(a) if wide == F32 else v.round_to_s64(a), v.splat(whole, <int64_t>job.offset))
        wide = whole
    v.store_as(to, wide, job.target + at * v.size_of(to), a, count)


cdef inline void convert_all(const Conversion *job, Lane to, Lane lane) noexcept nogil:
    cdef Conversion own = job[0]
    cdef Py_ssize_t lanes = min(v.lanes(to), v.lanes(lane)), at = 0
    while at + lanes <= own.count:
        convert_vector(&own, to, lane, at, lanes)
        at += lanes
    if at < own.count:
        convert_vector(&own, to, lane, at, own.count - at)


cdef inline void convert_pair(const Conversion *job, Lane narrow, Lane wide, bint widens) noexcept nogil:
    if widens:
        convert_all(job, wide, narrow)
    elif wide != S64 and narrow != S32 and narrow != U32:
        convert_all(job, narrow, wide)
    elif wide == S64 and v.size_of(narrow) == 4:
        convert_all(job, S32, S64)


cdef inline void convert_with(const Conversion *job, Lane narrow, Lane wide, bint widens) noexcept nogil:
    if narrow == U8:
        convert_pair(job, U8, wide, widens)
    elif narrow == S8:
        convert_pair(job, S8, wide, widens)
    elif narrow == U16:
        convert_pair(job, U16, wide, widens)
    elif narrow == S16:
        convert_pair(job, S16, wide, widens)
    elif narrow == U32 and v.size_of(wide) == 8:
        convert_pair(job, U32, wide, widens)
    elif narrow == S32 and v.size_of(wide) == 8:
        convert_pair(job, S32, wide, widens)
    elif narrow == F16 and v.is_float(wide):
        convert_pair(job, F16, wide, widens)
    elif narrow == F32 and v.is_float(wide):
        convert_pair(job, F32, wide, widens)
    elif wide == F64:
        convert_eight_bytes(job, narrow)


cdef void convert_eight_bytes(const Conversion *job, Lane lane) noexcept nogil:
    """To float64. Most tiers have no instruction for it."""
    cdef Py_ssize_t at
    cdef double value
    for at in range(job.count):
        if lane == F64:
            value = (<const double *>job.source)[at]
        elif lane == S64:
            value = <double>(<const int64_t *>job.source)[at]
        else:
            value = <double>(<const uint64_t *>job.source)[at]
        (<double *>job.target)[at] = (value - job.offset) / job.divisor


cdef inline bint is_copied(const Stream *stream) noexcept nogil:
    return (not stream.is_scaled and v.size_of(stream.stored) == v.size_of(stream.working)
            and v.is_float(stream.stored) == v.is_float(stream.working))


cdef void convert(int direction, const Stream *stream, char *stored, Py_ssize_t count, char *tile) noexcept nogil:
    cdef Conversion job = Conversion(stored, tile, count, stream.is_scaled, stream.offset, stream.divisor)
    cdef Lane to = stream.stored, lane = stream.working
    if direction == INTO_TILE:
        job.target, job.source, to, lane = tile, stored, lane, to
    cdef bint widens = v.size_of(to) >= v.size_of(lane)
    cdef Lane narrow = lane if widens else to, wide = to if widens else lane
    if is_copied(stream):
        memcpy(job.target, job.source, count * v.size_of(to))
    elif wide == F32:
        convert_with(&job, narrow, F32, widens)
    elif wide == F64:
        convert_with(&job, narrow, F64, widens)
    elif v.size_of(wide) == 4:
        convert_with(&job, narrow, S32, widens)
    else:
        convert_with(&job, narrow, S64, widens)


cdef void copy_runs(
    int direction, const Stream *stream, char *data, Py_ssize_t first, Py_ssize_t count, char *packed
) noexcept nogil:
    """Each step takes part of a run, or whole runs up to the end of the next axis."""
    cdef Py_ssize_t size = v.size_of(stream.stored), stop = first + count, part, whole
    cdef Py_ssize_t extent = (<const StreamAxis *>stream.axes).extent, stride = (<const StreamAxis *>stream.axes).stride
    cdef SpacedUnits runs
    while first < stop:
        part = min(stream.run - first % stream.run, stop - first)
        whole = min((stop - first) // part, extent - first // part % extent) if part == stream.run else 1
        if direction == INTO_TILE:
            runs = SpacedUnits(packed, locate(stream, data, first), CopyAxis(whole, stride, part * size))
        else:
            runs = SpacedUnits(locate(stream, data, first), packed, CopyAxis(whole, part * size, stride))
        copy_spaced_units(runs, part * size)
        first, packed = first + whole * part, packed + whole * part * size


cdef void read_truths(char *target, const char *source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at = 0
    while at + v.VEC_BYTES <= count:
        v.store(target + at, v.min(U8, v.load(source + at), v.splat(U8, 1)))
        at += v.VEC_BYTES
    v.store_first(target + at, v.min(U8, v.load_first(source + at, count - at), v.splat(U8, 1)), count - at)


cdef void read_booleans(
    const Stream *stream, char *data, Py_ssize_t first, Py_ssize_t count, char *tile, char *packed
) noexcept nogil:
    if stream.rank:
        copy_runs(INTO_TILE, stream, data, first, count, packed)
    read_truths(tile if is_copied(stream) else packed, packed if stream.rank else data + first, count)
    if not is_copied(stream):
        convert(INTO_TILE, stream, packed, count, tile)


cdef api void move(
    int direction, const Stream *stream, char *data, Py_ssize_t first, Py_ssize_t count, char *tile
) noexcept nogil:
    cdef char packed[PACKED_BYTES]
    cdef Py_ssize_t part
    cdef bint reads_booleans = stream.is_boolean and direction == INTO_TILE
    if stream.rank == 0 and not reads_booleans:
        convert(direction, stream, locate(stream, data, first), count, tile)
    elif is_copied(stream) and not reads_booleans:
        copy_runs(direction, stream, data, first, count, tile)
    else:
        while count > 0:
            part = min(count, PACKED_BYTES // v.size_of(stream.stored))
            if reads_booleans:
                read_booleans(stream, data, first, part, tile, packed)
            elif direction == INTO_TILE:
                copy_runs(direction, stream, data, first, part, packed)
                convert(direction, stream, packed, part, tile)
            else:
                convert(direction, stream, packed, part, tile)
                copy_runs(direction, stream, data, first, part, packed)
            first, count, tile = first + part, count - part, tile + part * v.size_of(stream.working)


cdef inline void transpose_few(
    int direction, Lane lane, int columns, char *dense, char *tile, Py_ssize_t pitch
) noexcept nogil:
    """A vector's worth of rows of two to four elements."""
    cdef Vec planes[4]
    if direction == INTO_TILE:
        v.load_interleaved(lane, columns, dense, planes)
        store_lines(columns, columns, tile, pitch, planes)
    else:
        load_lines(columns, columns, planes, tile, pitch)
        v.store_interleaved(lane, columns, dense, planes)


cdef inline Py_ssize_t transpose_pixels(
    int direction, Lane lane, int columns, char *dense, Py_ssize_t rows, char *tile, Py_ssize_t pitch
) noexcept nogil:
    """Returns how many rows it did."""
    cdef Py_ssize_t size = v.size_of(lane), row = 0
    while row + v.lanes(lane) <= rows:
        transpose_few(direction, lane, columns, dense + row * columns * size, tile + row * size, pitch)
        row += v.lanes(lane)
    return row


cdef inline void transpose_four(
    int direction, char *dense, Py_ssize_t stride, char *tile, Py_ssize_t pitch
) noexcept nogil:
    """Four columns of a vector's worth of rows."""
    cdef Vec a[4]
    if direction == INTO_TILE:
        load_rows(4, a, dense, stride)
        v.transpose_blocks(U32, a)
        store_lines(4, 4, tile, pitch, a)
    else:
        load_lines(4, 4, a, tile, pitch)
        v.transpose_blocks(U32, a)
        store_rows(4, dense, stride, a)


cdef api void transpose(
    int direction, int size, char *dense, Py_ssize_t rows, Py_ssize_t columns, char *tile, Py_ssize_t pitch
) noexcept nogil:
    cdef Py_ssize_t row = 0, column, stride = columns * size
    cdef char *start
    cdef char *transposed
    pitch *= size
    if size == 1 and columns == 2:
        row = transpose_pixels(INTO_TILE, U8, 2, dense, rows, tile, pitch)
    elif size == 1 and columns == 3:
        row = transpose_pixels(INTO_TILE, U8, 3, dense, rows, tile, pitch)
    elif size == 1 and columns == 4:
        row = transpose_pixels(INTO_TILE, U8, 4, dense, rows, tile, pitch)
    elif size == 4 and columns == 2:
        row = transpose_pixels(direction, U32, 2, dense, rows, tile, pitch)
    elif size == 4 and columns == 3:
        row = transpose_pixels(direction, U32, 3, dense, rows, tile, pitch)
    while size == 4 and columns >= 4 and row + v.lanes(U32) <= rows:
        start, transposed, column = dense + row * stride, tile + row * 4, 0
        while column < columns:
            column = min(column, columns - 4)
            transpose_four(direction, start + column * 4, stride, transposed + column * pitch, pitch)
            column += 4
        row += v.lanes(U32)
    for row in range(row, rows):
        for column in range(columns):
            start, transposed = dense + row * stride + column * size, tile + column * pitch + row * size
            if direction != INTO_TILE:
                start, transposed = transposed, start
            if size == 1:
                transposed[0] = start[0]
            elif size == 4:
                (<uint32_t *>transposed)[0] = (<uint32_t *>start)[0]
            else:
                (<uint64_t *>transposed)[0] = (<uint64_t *>start)[0]
