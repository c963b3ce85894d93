/* Winograd's F(2, 3) and F(4, 3) on tiles of `size` by `size` outputs, with a vector of channels at each position.
 *
 * All coefficients are integers, so that codes are transformed exactly. That makes the results too large by the square
 * of the gain in matrix/winograd_weights.pxd, which float weights undo beforehand, and integer sums at the end. */
#pragma once

#include "matrix/gemm_job.h"

/* Where a tile's vectors lie. */
typedef struct {
    char *corner;
    ptrdiff_t row, pixel;
} Grid;

/* Results get their residual, if its corner isn't NULL. Floats are then clamped. */
typedef struct {
    Grid target, residual;
    float low, high;
} Results;

/* a + b * factor, for a power of two or its negative. */
INLINE Vec plus_times(Lane lane, Vec a, Vec b, int factor) {
    if (lane == F32) return v_fma(F32, b, v_splat_f32(factor), a);
    b = factor == 2 || factor == -2 ? v_add(lane, b, b) : v_shift_left(lane, b, __builtin_ctz(factor));
    return factor < 0 ? v_sub(lane, a, b) : v_add(lane, a, b);
}

INLINE char *stepped(char *pointer, ptrdiff_t step) { return (char *)opaque(pointer) + step; }

INLINE void load_line(int count, Vec *line, char *source, ptrdiff_t step) {
    UNROLLED for (int i = 0; i < count; i++, source = stepped(source, step)) line[i] = v_load(source);
}

/* Magnitudes grow at most 10 times. */
INLINE void transform_line(Lane lane, int size, Vec *to, const Vec *d) {
    const Vec odd = v_sub(lane, d[3], d[1]), first = v_sub(lane, d[0], d[2]);
    if (size == 2) {
        to[0] = first, to[1] = v_add(lane, d[1], d[2]), to[2] = v_sub(lane, d[2], d[1]), to[3] = odd;
        return;
    }
    const Vec even = v_sub(lane, d[4], d[2]);
    const Vec far_even = plus_times(lane, d[4], d[2], -4), far_odd = plus_times(lane, d[3], d[1], -4);
    to[0] = plus_times(lane, even, first, 4);
    to[1] = v_add(lane, far_even, far_odd), to[2] = v_sub(lane, far_even, far_odd);
    to[3] = plus_times(lane, even, odd, 2), to[4] = plus_times(lane, even, odd, -2);
    to[5] = plus_times(lane, v_sub(lane, d[5], d[3]), odd, -4);
}

INLINE void restore_line(Lane lane, int size, Vec *to, const Vec *m) {
    const Vec total = v_add(lane, m[1], m[2]), difference = v_sub(lane, m[1], m[2]);
    if (size == 2) {
        to[0] = v_add(lane, m[0], total), to[1] = v_add(lane, difference, m[3]);
        return;
    }
    const Vec far_total = v_add(lane, m[3], m[4]), far_difference = v_sub(lane, m[3], m[4]);
    to[0] = v_add(lane, v_add(lane, m[0], total), far_total);
    to[1] = plus_times(lane, difference, far_difference, 2);
    to[2] = plus_times(lane, total, far_total, 4);
    to[3] = plus_times(lane, plus_times(lane, difference, far_difference, 8), m[5], 2);
}

/* Integer sums have wrapped. 9 has an inverse modulo 2^32, so F(4, 3) loses just 6 bits, and F(2, 3) 2. */
INLINE Vec without_gain(Lane lane, int size, Vec sums) {
    if (lane_is_float(lane)) return sums;
    if (size == 2) return v_shift_right(lane, sums, 2);
    return v_shift_right(lane, v_mul(lane, sums, v_splat(lane, 0x38e38e39)), 6);
}

INLINE Vec sum_of_squares(int count, const Vec *line) {
    Vec sum = v_mul(F32, line[0], line[0]);
    UNROLLED for (int i = 1; i < count; i++) sum = v_fma(F32, line[i], line[i], sum);
    return sum;
}

/* The positions go `step` apart from `target` on. Returns `energy`, plus the squares of float inputs. */
INLINE Vec transform_tile(Lane lane, int size, char *target, ptrdiff_t step, char *source, ptrdiff_t row_stride,
                          ptrdiff_t pixel_stride, Vec energy) {
    const int side = size + 2;
    Vec halfway[6][6], line[6], done[6];
    UNROLLED for (int row = 0; row < side; row++, source = stepped(source, row_stride)) {
        load_line(side, line, source, pixel_stride);
        if (lane == F32) energy = v_add(F32, energy, sum_of_squares(side, line));
        transform_line(lane, size, halfway[row], line);
    }
    UNROLLED for (int column = 0; column < side; column++, target = stepped(target, step)) {
        UNROLLED for (int row = 0; row < side; row++) line[row] = halfway[row][column];
        transform_line(lane, size, done, line);
        char *at = target;
        UNROLLED for (int row = 0; row < side; row++, at = stepped(at, side * step)) v_store(at, done[row]);
    }
    return energy;
}

#define EACH_COLUMN UNROLLED for (int column = 0; column < size; column++)

/* From positions `step` apart, to `shift` bytes into the pixels of the results. */
INLINE void restore_tile(Lane lane, int size, const Results *results, ptrdiff_t shift, char *sums, ptrdiff_t step,
                         Vec bias) {
    const int side = size + 2, has_residual = results->residual.corner != NULL;
    const int clamps = lane_is_float(lane) && has_limits(results->low, results->high);
    const Vec low = splat_float(lane, results->low), high = splat_float(lane, results->high);
    char *target = results->target.corner + shift, *residual = results->residual.corner + shift;
    Vec halfway[6][4], line[6], done[4];
    UNROLLED for (int column = 0; column < side; column++, sums = stepped(sums, step)) {
        load_line(side, line, sums, side * step);
        restore_line(lane, size, halfway[column], line);
    }
    UNROLLED for (int row = 0; row < size; row++) {
        UNROLLED for (int column = 0; column < side; column++) line[column] = halfway[column][row];
        /* Every output has position 1 once. Only float32 has the range and precision for a bias there. */
        if (lane == F32) line[1] = v_add(lane, line[1], bias);
        restore_line(lane, size, done, line);
        if (lane != F32) EACH_COLUMN done[column] = v_add(lane, without_gain(lane, size, done[column]), bias);
        if (has_residual)
            EACH_COLUMN done[column] = v_add(lane, done[column], v_load(residual + column * results->residual.pixel));
        if (clamps) EACH_COLUMN done[column] = v_clamp(lane, done[column], low, high);
        char *at = target;
        EACH_COLUMN {
            v_store(at, done[column]);
            at = stepped(at, results->target.pixel);
        }
        target = stepped(target, results->target.row), residual = stepped(residual, results->residual.row);
    }
}
