/* The register tile of Winograd's F(4x4, 3x3) for few tiles and many float weights, which it transforms as it reads
 * them. They then take a quarter of the memory and of the bandwidth. */
#pragma once

#include "matrix/gemm_step.h"

#define TILES_TOGETHER (VEC_REGISTERS / 8)
#define TILE_BYTES (36 * VEC_BYTES)

typedef struct {
    const char *inputs; /* For each vector of channels, `vector_stride` apart: a vector for each tile and position. */
    ptrdiff_t vector_stride, vectors;
    const char *weights; /* For each row of the filter, `row_stride` apart: three vectors for each channel. */
    ptrdiff_t row_stride;
    const char *ahead; /* The weights that are needed next, or these. */
    char *sums;
    ptrdiff_t sums_line, sums_tile;
    int is_first; /* The sums start here. */
} FusedJob;

typedef Vec RowSums[TILES_TOGETHER][6];

INLINE void add_position(RowSums sums, int position, const char *inputs, Vec weights) {
    UNROLLED for (int tile = 0; tile < TILES_TOGETHER; tile++) {
        const char *input = inputs + tile * TILE_BYTES + position * VEC_BYTES;
        /* On x86 the compiler folds the broadcast into the multiplication. */
        if (IS_NEON) add_products(FLOATS, 1, &sums[tile][position], input, &weights);
        else sums[tile][position] = v_fma(F32, v_broadcast(F32, input), weights, sums[tile][position]);
    }
}

/* A position's weight is the polynomial of three taps at 0, 1, -1, 2, -2 or infinity. */
INLINE void add_row_of_positions(RowSums sums, const char *inputs, const Vec *taps) {
    add_position(sums, 0, inputs, taps[0]);
    add_position(sums, 5, inputs, taps[2]);
    const Vec near = v_add(F32, taps[0], taps[2]), far = v_fma(F32, taps[2], v_splat_f32(4), taps[0]);
    add_position(sums, 1, inputs, v_add(F32, near, taps[1]));
    add_position(sums, 2, inputs, v_sub(F32, near, taps[1]));
    const Vec twice = v_add(F32, taps[1], taps[1]);
    add_position(sums, 3, inputs, v_add(F32, far, twice));
    add_position(sums, 4, inputs, v_sub(F32, far, twice));
}

/* The first and the last row of positions each take one row of the filter as it is. */
INLINE void sum_row(int is_outer, const FusedJob *t, int row, RowSums sums) {
    static const float points[6] = {0, 1, -1, 2, -2, 0};
    const Vec point = v_splat_f32(points[row]);
    const ptrdiff_t stride = t->row_stride, channels = t->vectors * v_lanes(F32);
    const char *weights = t->weights + (row == 5) * 2 * stride;
    /* Each row of positions fetches half a row of the filter. */
    const char *ahead = t->ahead + row / 2 * stride + row % 2 * channels * (3 * VEC_BYTES / 2);
    for (ptrdiff_t vector = 0; vector < t->vectors; vector++) {
        const char *inputs = t->inputs + vector * t->vector_stride + row * 6 * VEC_BYTES;
        _Pragma("GCC unroll 1") for (const char *end = inputs + VEC_BYTES; inputs < end; inputs += 4) {
            Vec taps[3];
            UNROLLED for (int i = 0; i < 3; i++) {
                const char *tap = weights + i * VEC_BYTES;
                taps[i] = v_load(is_outer ? tap : tap + 2 * stride);
                if (is_outer) continue;
                taps[i] = v_fma(F32, v_fma(F32, taps[i], point, v_load(tap + stride)), point, v_load(tap));
            }
            UNROLLED for (int at = 0; at < 3 * VEC_BYTES / 2; at += 64) __builtin_prefetch(ahead + at, 0, 2);
            add_row_of_positions(sums, inputs, taps);
            weights += 3 * VEC_BYTES, ahead += 3 * VEC_BYTES / 2;
        }
    }
}

static __attribute__((noinline)) void multiply_fused(const FusedJob *t) {
    /* What the polynomials lack of the transform in matrix/winograd_weights.pxd, over its gain. */
    static const float factors[6] = {6. / 24, -4. / 24, -4. / 24, 1. / 24, 1. / 24, 12. / 24};
    _Pragma("GCC unroll 1") for (int row = 0; row < 6; row++) {
        RowSums sums;
        UNROLLED for (int tile = 0; tile < TILES_TOGETHER; tile++)
            UNROLLED for (int i = 0; i < 6; i++) sums[tile][i] = v_zero();
        if (row == 0 || row == 5) sum_row(1, t, row, sums);
        else sum_row(0, t, row, sums);
        const ptrdiff_t line = t->sums_line, sums_tile = t->sums_tile;
        const Vec kept = v_splat(S32, t->is_first - 1);
        char *target = t->sums + row * 6 * line;
        UNROLLED for (int i = 0; i < 6; i++, target += line) {
            const Vec factor = v_splat_f32(factors[row] * factors[i]);
            UNROLLED for (int tile = 0; tile < TILES_TOGETHER; tile++) {
                char *at = target + tile * sums_tile;
                v_store(at, v_fma(F32, sums[tile][i], factor, v_and(v_load(at), kept)));
            }
        }
    }
}
