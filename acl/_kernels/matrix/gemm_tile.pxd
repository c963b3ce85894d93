"""The register tiles of matrix/gemm_tile.h, and the packed weights that they read."""

from libc.stdint cimport int32_t, uint32_t

from acl._kernels.simd cimport Lane, Vec


cdef extern from "matrix/gemm_tile.h" nogil:
    ctypedef enum Form:
        FLOATS, S16_PAIRS, S8_PAIRS, QUADS, OCTETS, HALVES, UNPACKED
        COLUMNS, COLUMNS_BY_TRANSPOSED, COLUMN_PER_ROW, UNPACKED_TRANSPOSED

    enum:
        MAX_MR, TRANSPOSED_MR, SWEPT_STEPS
        CODE_FORM, PAIRS_ARE_APART, STORES_PARTS

    const Lane QUAD_INPUT_LANE

    ctypedef struct TileShape:
        int rows, vectors, lanes, input_step, depth

    ctypedef struct Codes:
        uint32_t offset, low, high, flip
        bint clamps
        int32_t residual_flip, residual_offset
        float residual_scale
        Py_ssize_t pitch

    ctypedef struct TileJob:
        char **inputs
        Py_ssize_t input_shift, runs, run_stride, steps
        const char *weights
        Py_ssize_t columns, panel_stride, weight_run_stride
        const void *row_offsets
        Py_ssize_t ahead, fetched
        const char *initial
        Py_ssize_t initial_stride
        char **targets
        Py_ssize_t target_shift
        bint is_final
        char **residuals
        float low, high
        const float *multipliers
        const float *biases
        const Codes *codes
        const int32_t *row_terms

    TileShape shape_of(Form form)
    Py_ssize_t step_bytes(Form form)
    Vec load_weights(Form form, const char *weights)
    void multiply_tiles(Form form, TileJob *t, Py_ssize_t count)


cdef enum:
    MAX_MC = 256  # The most rows in a block, except in gemm.pyx's tallest.
    ROW_TABLE_SIZE = MAX_MC + 8  # A table of that many rows, and a vector to spare.
    ALL_FETCHED = MAX_MC  # A job's `fetched`, if its tiles are to fetch nothing.


cdef struct PackedMatrix:
    # It starts with its form, as an int32. Then come three arrays of a 32-bit value per column: the biases, and for
    # codes the sums of the weights and their peaks. Places and strides are in bytes.
    Py_ssize_t biases, sums, peaks
    Py_ssize_t panels, panel_stride
    Py_ssize_t taps, taps_stride  # The same, except that Winograd's floats have untransformed panels besides.
    Py_ssize_t runs, run_stride
    Py_ssize_t run_length  # A run's weights for one column. In a panel they are padded with zeros to a whole step.


cdef inline Form form_of(const char *matrix) noexcept nogil:
    return <Form>(<const int32_t *>matrix)[0]


cdef inline Py_ssize_t even_share(Py_ssize_t count, Py_ssize_t most, Py_ssize_t unit) noexcept nogil:
    """The size, in whole units, of the fewest equal blocks of at most `most`."""
    cdef Py_ssize_t blocks
    if count > most:  # Divisions are slow, and most products are one block.
        blocks = (count + most - 1) // most
        count = (count + blocks - 1) // blocks
    return min(most, (count + unit - 1) // unit * unit)
