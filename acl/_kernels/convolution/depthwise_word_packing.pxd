"""Packs a depthwise filter's codes into the words that convolution/depthwise_words.h describes."""

from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t
from libc.string cimport memset

from acl._kernels.scheduler.plan cimport Address, Window
from acl._kernels.simd cimport S8, U8, VEC_BYTES


cdef extern from "convolution/depthwise_sliding.h" nogil:
    enum:
        WORD_ROWS, WORD_LANE, GROUP_CHANNELS, GROUP_BYTES, BIAS_ROWS

    Py_ssize_t zipped_channel(Py_ssize_t quarter, Py_ssize_t lane)

cdef enum:
    LARGE_BIAS = 1 << 30


cdef struct WordPacking:
    int lane, input_lane, input_offset
    Py_ssize_t channels, height, width, channel_step, row_step, column_step
    Py_ssize_t rows, stride  # Of a band.
    Py_ssize_t group_bytes, slid_channels
    Address offsets  # Of each channel's weights once they are signed, as int32.
    Py_ssize_t offsets_at  # If not 0, a weight's negated offset is a term of its own, so many bytes after it.


cdef inline int shift_to(int lane, int stored) noexcept nogil:
    """What flipping the top bit, if the lanes differ, adds to a code."""
    return 0 if lane == stored else 128 if lane == U8 else -128


cdef inline Py_ssize_t channel_of(const WordPacking *p, Py_ssize_t group, Py_ssize_t lane) noexcept nogil:
    """Slid channels lie in the order that zipping gives them. The last vector, or the last group, steps back."""
    if group * GROUP_CHANNELS < p.slid_channels:
        return min(group // 4 * VEC_BYTES, p.channels - VEC_BYTES) + zipped_channel(group % 4, lane)
    return min(group * GROUP_CHANNELS, p.channels - GROUP_CHANNELS) + lane


cdef inline int32_t pack_filter(const WordPacking *p, const char *weights, int offset, char *words) noexcept nogil:
    """Returns the sum of its weights, less their offset."""
    cdef Py_ssize_t top, column, row, place
    cdef int32_t total = 0
    cdef int8_t weight
    cdef char *word
    for top in range(p.height):
        for column in range(p.width):
            weight = (<const uint8_t *>weights)[top * p.row_step + column * p.column_step] + shift_to(S8, p.lane)
            total += weight - offset
            for row in range(p.rows):
                place = top + row * p.stride
                word = words + ((place // WORD_ROWS * p.width + column) * p.rows + row) * GROUP_BYTES
                if WORD_ROWS == 2:
                    (<int16_t *>word)[place % WORD_ROWS] = weight - offset
                    continue
                word[place % WORD_ROWS] = weight
                if p.offsets_at:
                    word[p.offsets_at + place % WORD_ROWS] = -offset
    return total


cdef inline void pack(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The operands are the weights, the bias and the packed groups. The bias also undoes the input's offset.

    A large bias could wrap the sums, so they start from its low byte alone. They and the rest are then both exact in
    float32, and adding them rounds once, as converting the whole would.
    """
    cdef WordPacking p = (<const WordPacking *>parameters)[0]
    cdef int32_t zero = p.input_offset + shift_to(WORD_LANE, p.input_lane), total, bias
    cdef Py_ssize_t group, channel, lane
    cdef const int32_t *biases = <const int32_t *>operands[1]
    cdef char *packed
    for group in range(window.start[0], window.stop[0]):
        packed = operands[2] + group * p.group_bytes
        memset(packed, 0, p.group_bytes)
        for lane in range(GROUP_CHANNELS):
            channel = channel_of(&p, group, lane)
            total = pack_filter(
                &p, operands[0] + channel * p.channel_step, (<const int32_t *>p.offsets)[channel],
                packed + BIAS_ROWS * GROUP_BYTES + 4 * lane,
            )
            bias = 0 if biases == NULL else biases[channel]
            if not -LARGE_BIAS < bias < LARGE_BIAS:
                (<float *>(packed + GROUP_BYTES))[lane], bias = bias & ~255, bias & 255
            (<int32_t *>packed)[lane] = bias - zero * total
