"""What turns sums of codes into sums of `(x - x_offset) * (weight - weight_offset)`, or into real values."""

from libc.stdint cimport int32_t

from acl._kernels cimport simd as v
from acl._kernels.matrix.output_stage cimport SumRows
from acl._kernels.simd cimport F32, S16, S32, U8, VEC_BYTES, Lane, Vec


cdef extern from "matrix/gemm_job.h" nogil:
    Vec totals_of(Lane lane, Vec *sums)


cdef inline void start_integer_sums(
    int32_t *initial, const int32_t *biases, const int32_t *weight_sums, int input_offset, Py_ssize_t columns
) noexcept nogil:
    """The terms of `sum((x - input_offset) * w) + bias` that don't depend on x. `biases` may be NULL."""
    cdef Py_ssize_t at = 0
    cdef Vec offset = v.splat(S32, input_offset), bias = v.zero()
    while at < columns:
        if biases != NULL:
            bias = v.load(biases + at)
        v.store(initial + at, v.sub(S32, bias, v.mul(S32, offset, v.load(weight_sums + at))))
        at += v.lanes(S32)


cdef struct CodeRuns:
    # Of S16, or of bytes that are unsigned once they are XORed with `flip`.
    int flip
    Py_ssize_t start, bytes, count, stride


cdef inline Vec with_codes(int size, Vec total, Vec codes) noexcept nogil:
    return v.add(S32, total, v.dot_pairs(codes, v.splat(S16, 1)) if size == 2 else v.sum_octets(codes))


cdef inline Vec sum_runs(int size, const CodeRuns *runs, const char *codes, Vec flips, Vec in_tail) noexcept nogil:
    """S16 lies in a patch, which may be read past its end."""
    cdef Py_ssize_t body = (runs.bytes - 1) & -VEC_BYTES, at, _
    cdef Vec total = v.zero(), tail
    for _ in range(runs.count):
        at = 0
        while at < body:
            total, at = with_codes(size, total, v.bit_xor(v.load(codes + at), flips)), at + VEC_BYTES
        tail = v.load(codes + body) if size == 2 else v.bit_xor(v.load_first(codes + body, runs.bytes - body), flips)
        total = with_codes(size, total, v.bit_and(tail, in_tail))
        codes += runs.stride
    return total


cdef inline void sum_codes(int size, int32_t *sums, char **rows, Py_ssize_t count, CodeRuns runs) noexcept nogil:
    """Four rows are totalled together, so it writes up to three sums too many."""
    cdef Vec flips = v.splat(U8, runs.flip), in_tail = v.first_lanes(U8, (runs.bytes - 1) % VEC_BYTES + 1)
    cdef Vec[4] totals
    cdef Py_ssize_t first, last = count - 1
    for first in range(0, count, 4):
        totals[0] = sum_runs(size, &runs, rows[first] + runs.start, flips, in_tail)
        totals[1] = sum_runs(size, &runs, rows[min(first + 1, last)] + runs.start, flips, in_tail)
        totals[2] = sum_runs(size, &runs, rows[min(first + 2, last)] + runs.start, flips, in_tail)
        totals[3] = sum_runs(size, &runs, rows[min(first + 3, last)] + runs.start, flips, in_tail)
        v.store_first(sums + first, totals_of(S32, totals), v.BLOCK_BYTES)


cdef inline void remove_weight_offsets(
    const SumRows *rows, const int32_t *offsets, const int32_t *input_sums
) noexcept nogil:
    cdef Py_ssize_t row, at, columns = rows.columns
    cdef int32_t *sums
    cdef Vec total
    for row in range(rows.count):
        sums, total, at = <int32_t *>(rows.sums + row * rows.sums_stride), v.splat(S32, input_sums[row]), 0
        while at < columns:
            v.store(sums + at, v.sub(S32, v.load(sums + at), v.mul(S32, total, v.load(offsets + at))))
            at += v.lanes(S32)


cdef inline void multiply_scales(float *target, const float *scales, float factor, Py_ssize_t count) noexcept nogil:
    """It reads only `count` of them, and writes whole vectors."""
    cdef Py_ssize_t lanes = v.lanes(F32), at = 0
    cdef Vec loaded
    while at < count:
        loaded = v.load(scales + at) if at + lanes <= count else v.load_first(scales + at, 4 * (count - at))
        v.store(target + at, v.mul(F32, v.splat_f32(factor), loaded))
        at += lanes


cdef inline void rescale(
    const SumRows *rows, bint are_integers, const float *scales, const float *biases
) noexcept nogil:
    """The sums become the floats `sum * scale + bias`. `biases` may be NULL."""
    cdef Py_ssize_t row, at = 0, count = rows.count, stride = rows.sums_stride
    cdef Vec scale, bias = v.zero(), values
    cdef char *sums
    while at < rows.columns:
        scale, sums = v.load(scales + at), rows.sums + 4 * at
        if biases != NULL:
            bias = v.load(biases + at)
        for row in range(count):
            values = v.load(sums + row * stride)
            values = v.mul(F32, v.s32_to_f32(values) if are_integers else values, scale)
            v.store(sums + row * stride, v.add(F32, values, bias))
        at += v.lanes(F32)
