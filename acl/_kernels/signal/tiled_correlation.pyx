"""Correlates images with filters, a tile at a time: through the FFT, by overlap and save, or directly.

A tile lies in a plane of floats in scratch. Its rows are transformed in place, and its columns into a spectrum: an
`Element` per group of columns and row. A tile that the FFT would spoil, by a NaN or outliers, is done directly.
"""

from libc.math cimport log2
from libc.stdint cimport int32_t
from libc.string cimport memset

from acl._kernels cimport simd as v
from acl._kernels.scheduler.plan cimport Address, Window, bind
from acl._kernels.signal.butterflies cimport Element, conjugate, plus, run_stages, times
from acl._kernels.signal.float_rows cimport Images, read_floats, write_floats
from acl._kernels.signal.lines cimport Side, Transform, gather, scatter, transform_group, write_group
from acl._kernels.signal.matching cimport Matching, Moments, measure_matches
from acl._kernels.signal.tables cimport is_smooth
from acl._kernels.simd cimport F32, S32, Vec
from acl._kernels.vision.planes cimport clamped, mirrored

cdef enum Border:
    CONSTANT
    REPLICATE
    REFLECT

cdef enum:
    CACHED_SIDE = 160  # A few planes of this side fit the second-level cache.


cdef struct Axis:
    Py_ssize_t size, stride, dilation, before  # The filter's, as in a convolution.
    Py_ssize_t tile  # The pixels that a tile reads,
    Py_ssize_t step  # and the results that it gives.


cdef struct Tiles:
    Images x, out
    Axis down, across
    Py_ssize_t depth, filters  # Per group.
    bint shares_filters  # All groups have the first one's.
    int border
    float border_value
    Py_ssize_t column_groups
    Py_ssize_t pitch  # Of a plane's rows, in floats.
    Py_ssize_t plane_bytes
    Address rows, columns, inverse_rows, inverse_columns  # Transforms, or 0 for the direct method.


cdef struct Packing:
    Tiles tiles
    Images weights
    bint centres  # Each filter's channels lose their means.


cdef struct Tile:
    const char *pixels  # Its group's first channel.
    Py_ssize_t top, left, height, width  # Its results.


cdef inline Py_ssize_t reach(Axis axis, Py_ssize_t results) noexcept nogil:
    return (results - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1


cdef inline Py_ssize_t spectrum_elements(const Tiles *job) noexcept nogil:
    return job.column_groups * job.down.tile


cdef inline Py_ssize_t nearest(const Tiles *job, Py_ssize_t index, Py_ssize_t extent) noexcept nogil:
    return mirrored(index, extent) if job.border == REFLECT else clamped(index, 0, extent - 1)


cdef void read_pixels(const Images *images, float *line, const char *source, Py_ssize_t count) noexcept nogil:
    read_floats(images, line, source, count)


cdef void fill_plane(const Tiles *job, float *plane, const Tile *tile, Py_ssize_t channel) noexcept nogil:
    """Zeros follow what the results need, up to the end of a row and of a group of rows."""
    cdef Py_ssize_t rows = reach(job.down, tile.height), columns = reach(job.across, tile.width), y, x
    cdef Py_ssize_t top = tile.top * job.down.stride - job.down.before
    cdef Py_ssize_t left = tile.left * job.across.stride - job.across.before
    cdef Py_ssize_t start = clamped(-left, 0, columns), stop = clamped(job.x.width - left, start, columns)
    cdef const char *row
    for y in range(top, top + rows):
        if job.border == CONSTANT and not 0 <= y < job.x.height:
            for x in range(columns):
                plane[x] = job.border_value
        else:
            row = tile.pixels + channel * job.x.channel + nearest(job, y, job.x.height) * job.x.row
            read_pixels(&job.x, plane + start, row + (left + start) * job.x.pixel, stop - start)
            x = 0 if start else stop
            while x < columns:
                if job.border == CONSTANT:
                    plane[x] = job.border_value
                else:
                    read_pixels(&job.x, plane + x, row + nearest(job, left + x, job.x.width) * job.x.pixel, 1)
                x = stop if x + 1 == start else x + 1
        memset(plane + columns, 0, (job.pitch - columns) * sizeof(float))
        plane += job.pitch
    memset(plane, 0, (-rows & (v.lanes(F32) - 1)) * job.pitch * sizeof(float))


cdef bint is_tame(const float *plane, Py_ssize_t count) noexcept nogil:
    """Whether the values are finite and far from overflow, with no few so large that their rounding drowns the rest."""
    cdef Vec largest = v.zero(), large = v.zero(), present = v.zero(), least_large, magnitudes
    cdef Py_ssize_t at = 0
    while at < count:
        largest = v.max(S32, largest, v.abs(F32, v.load(plane + at)))  # As integers, NaNs are the largest.
        at += v.lanes(F32)
    largest = v.fold(S32, largest, v.max)
    if not v.first_f32(largest) < 1e15:
        return False
    least_large, at = v.mul(F32, largest, v.splat_f32(1e-5)), 0
    while at < count:
        magnitudes = v.abs(F32, v.load(plane + at))
        large = v.sub(S32, large, v.less(F32, least_large, magnitudes))
        present = v.sub(S32, present, v.less(F32, v.zero(), magnitudes))
        at += v.lanes(F32)
    return v.first_s32(v.fold(S32, large, v.add)) >= v.first_s32(v.fold(S32, present, v.add)) // 4


cdef void transform_rows(const Tiles *job, bint is_inverse, float *plane, Py_ssize_t rows,
                         Element *buffer) noexcept nogil:
    cdef const Transform *transform = <const Transform *>(job.inverse_rows if is_inverse else job.rows)
    cdef Side pixels = Side(4 * job.pitch, 4, 1, job.across.tile)
    cdef Side bins = Side(4 * job.pitch, 8, 2, job.across.tile // 2 + 1)
    cdef float scale = 1.0 / (job.across.tile * job.down.tile) if is_inverse else 1
    while rows > 0:
        transform_group(transform, buffer, bins if is_inverse else pixels, <const char *>plane, v.lanes(F32))
        write_group(transform, <char *>plane, pixels if is_inverse else bins, buffer, scale, False, v.lanes(F32))
        plane += v.lanes(F32) * job.pitch
        rows -= v.lanes(F32)


cdef void make_spectrum(const Tiles *job, Element *spectrum, float *plane, Py_ssize_t rows,
                        Element *buffer) noexcept nogil:
    cdef const Transform *transform = <const Transform *>job.columns
    cdef Py_ssize_t group
    transform_rows(job, False, plane, rows, buffer)
    for group in range(job.column_groups):
        gather(<Vec *>spectrum, transform, Side(8, 4 * job.pitch, 2, rows), <char *>plane + group * sizeof(Element),
               v.lanes(F32))
        run_stages(transform.stages, transform.stage_count, spectrum)
        spectrum += job.down.tile


cdef void correlate_spectra(const Tiles *job, float *plane, const Element *spectra, const Element *weights,
                            Py_ssize_t rows, Element *buffer) noexcept nogil:
    """Sums a group's channels, and leaves that many rows of the result in the plane."""
    cdef const Transform *transform = <const Transform *>job.inverse_columns
    cdef const int32_t *order = transform.order
    cdef Py_ssize_t length = job.down.tile, group, channel, at, k
    rows += -rows & (v.lanes(F32) - 1)
    for group in range(job.column_groups):
        at = group * length
        for k in range(length):
            buffer[order[k]] = times(spectra[at + k], weights[at + k])
        for channel in range(1, job.depth):
            at = channel * spectrum_elements(job) + group * length
            for k in range(length):
                buffer[order[k]] = plus(buffer[order[k]], times(spectra[at + k], weights[at + k]))
        run_stages(transform.stages, transform.stage_count, buffer)
        scatter(<char *>plane + group * sizeof(Element), Side(8, 4 * job.pitch, 2, rows), <const Vec *>buffer, 1, 1, 1,
                v.lanes(F32))
    transform_rows(job, True, plane, rows, buffer)


cdef void correlate_directly(const Tiles *job, float *totals, const float *plane, const float *taps,
                             const Tile *tile) noexcept nogil:
    """Adds one channel's share."""
    cdef Py_ssize_t lanes = v.lanes(F32), columns = (tile.width - 1) * job.across.stride + 1, y, x, down, across
    cdef Py_ssize_t dilation = job.across.dilation, size = job.across.size
    cdef const float *at
    cdef float *target
    cdef Vec first, second, third, fourth, weight
    for y in range(tile.height):
        x = 0
        while x < columns:
            target = totals + y * job.down.stride * job.pitch + x
            first, second = v.load(target), v.load(target + lanes)
            third, fourth = v.load(target + 2 * lanes), v.load(target + 3 * lanes)
            for down in range(job.down.size):
                at = plane + (y * job.down.stride + down * job.down.dilation) * job.pitch + x
                for across in range(size):
                    weight = v.broadcast(F32, taps + down * size + across)
                    first = v.fma(F32, v.load(at), weight, first)
                    second = v.fma(F32, v.load(at + lanes), weight, second)
                    third = v.fma(F32, v.load(at + 2 * lanes), weight, third)
                    fourth = v.fma(F32, v.load(at + 3 * lanes), weight, fourth)
                    at += dilation
            v.store(target, first)
            v.store(target + lanes, second)
            v.store(target + 2 * lanes, third)
            v.store(target + 3 * lanes, fourth)
            x += 4 * lanes


cdef void write_plane(const Tiles *job, char *target, float *plane, const Tile *tile, float bias) noexcept nogil:
    cdef Py_ssize_t y, x
    cdef float *line
    target += tile.top * job.out.row + tile.left * job.out.pixel
    for y in range(tile.height):
        line = plane + y * job.down.stride * job.pitch
        for x in range(tile.width if job.across.stride > 1 else 0):
            line[x] = line[x * job.across.stride]
        write_floats(&job.out, target + y * job.out.row, line, tile.width, bias)


cdef void correlate_tile(const Tiles *job, char **operands, char *results, const Tile *tile, Py_ssize_t group,
                         char *scratch) noexcept nogil:
    """Scratch has two planes, a spectrum per channel, and a transform's buffers."""
    cdef float *plane = <float *>scratch
    cdef float *totals = <float *>(scratch + job.plane_bytes)
    cdef Element *spectra = <Element *>(scratch + 2 * job.plane_bytes)
    cdef Element *buffer = spectra + job.depth * spectrum_elements(job)
    cdef Py_ssize_t rows = reach(job.down, tile.height), kept = (tile.height - 1) * job.down.stride + 1
    cdef Py_ssize_t area = job.down.size * job.across.size, channel = 0, result, first
    cdef bint is_spectral = job.rows != 0
    while is_spectral and channel < job.depth:
        fill_plane(job, plane, tile, channel)
        is_spectral = job.x.lane != F32 or is_tame(plane, rows * job.pitch)
        if is_spectral:
            make_spectrum(job, spectra + channel * spectrum_elements(job), plane, rows, buffer)
        channel += 1
    for result in range(group * job.filters, (group + 1) * job.filters):
        first = (result - group * job.filters if job.shares_filters else result) * job.depth
        if is_spectral:
            correlate_spectra(job, plane, spectra, <const Element *>operands[2] + first * spectrum_elements(job), kept,
                              buffer)
        else:
            memset(totals, 0, kept * job.pitch * sizeof(float))
            for channel in range(job.depth):
                fill_plane(job, plane, tile, channel)
                correlate_directly(job, totals, plane, <const float *>operands[1] + (first + channel) * area, tile)
        write_plane(job, results + result * job.out.channel, plane if is_spectral else totals, tile,
                    (<const float *>operands[3])[result] if operands[3] else 0)


cdef void correlate_tiles(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The operands are x, the taps, their spectra, any bias, and the result. The window is images, tiles and groups."""
    cdef const Tiles *job = <const Tiles *>parameters
    cdef Py_ssize_t across = (job.out.width + job.across.step - 1) // job.across.step, image, index, group
    cdef Tile tile
    for image in range(window.start[0], window.stop[0]):
        for index in range(window.start[1], window.stop[1]):
            tile.top, tile.left = index // across * job.down.step, index % across * job.across.step
            tile.height = min(job.down.step, job.out.height - tile.top)
            tile.width = min(job.across.step, job.out.width - tile.left)
            for group in range(window.start[2], window.stop[2]):
                tile.pixels = operands[0] + image * job.x.image + group * job.depth * job.x.channel
                correlate_tile(job, operands, operands[4] + image * job.out.image, &tile, group, scratch)


cdef Moments centre(float *taps, Py_ssize_t count) noexcept nogil:
    cdef double total = 0, spread = 0, mean
    cdef Py_ssize_t index
    for index in range(count):
        total += taps[index]
    mean = total / count
    for index in range(count):
        spread += (taps[index] - mean) ** 2
        taps[index] -= mean
    return Moments(mean, spread)


cdef void pack_filters(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """From the weights to dense taps, their conjugate spectra and any moments. The window is filters and channels."""
    cdef const Packing *packing = <const Packing *>parameters
    cdef const Tiles *job = &packing.tiles
    cdef const Images *weights = &packing.weights
    cdef Py_ssize_t area = weights.height * weights.width, result, channel, index, y, x
    cdef float *plane = <float *>scratch
    cdef float *taps
    cdef Element *spectrum
    for result in range(window.start[0], window.stop[0]):
        for channel in range(window.start[1], window.stop[1]):
            index = result * job.depth + channel
            taps = <float *>operands[1] + index * area
            for y in range(weights.height):
                read_pixels(weights, taps + y * weights.width,
                            operands[0] + result * weights.image + y * weights.row + channel * weights.channel,
                            weights.width)
            if packing.centres:
                (<Moments *>operands[3])[index] = centre(taps, area)
            if not job.rows:
                continue
            memset(plane, 0, job.plane_bytes)
            for y in range(weights.height):
                for x in range(weights.width):
                    plane[y * job.down.dilation * job.pitch + x * job.across.dilation] = taps[y * weights.width + x]
            spectrum = <Element *>operands[2] + index * spectrum_elements(job)
            make_spectrum(job, spectrum, plane, reach(job.down, 1), <Element *>(scratch + job.plane_bytes))
            for x in range(spectrum_elements(job)):
                spectrum[x] = conjugate(spectrum[x])


def correlate(Tiles parameters):
    return bind(correlate_tiles, &parameters, sizeof(parameters))


def pack(Packing parameters):
    return bind(pack_filters, &parameters, sizeof(parameters))


def measure(Matching parameters):
    return bind(measure_matches, &parameters, sizeof(parameters))


def tile_side(Py_ssize_t results, Py_ssize_t span, Py_ssize_t stride, Py_ssize_t roomy):
    """The multiple of 16 that transforms an axis at least cost. Sides past `roomy` miss the cache."""
    cdef Py_ssize_t side = (span + 15) // 16 * 16, best = 0, tiles = 2
    cdef double cost, least = 0
    while best == 0 or (tiles > 1 and side <= 4 * max(span, CACHED_SIDE)):
        if is_smooth(side, 5):
            tiles = (results - 1) // ((side - span) // stride + 1) + 1
            cost = <double>tiles * (side + 8) * (log2(side) + 4)
            cost *= max(1.0, <double>side / min(roomy, CACHED_SIDE)) ** 0.25
            if best == 0 or cost < least:
                best, least = side, cost
        side += 16
    return best
