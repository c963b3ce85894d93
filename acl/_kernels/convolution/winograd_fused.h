/* The register tile of Winograd's F(4x4, 3x3) for few tiles and many float weights, which it transforms as it reads
 * them. They then take a quarter of the memory and of the bandwidth.
 *
 * A position's weight is the polynomial of the taps at 0, 1, -1, 2, -2 or infinity, along each axis. The filter's rows
 * are combined in the first cache, and its columns in registers. */
#pragma once

#include "matrix/gemm_step.h"

enum {
    TILES_TOGETHER = 4,
    TILE_BYTES = 36 * VEC_BYTES,
    FUSED_CHANNELS = 32, /* The most in a job. */
    TAPS_BYTES = 3 * VEC_BYTES,
};

/* The positions of a row whose sums are in registers together. */
typedef enum { NEAR_POSITIONS = 1, FAR_POSITIONS = 2, ALL_POSITIONS = 3 } Positions;

/* A bit for each of the tiles that are multiplied together. */
enum { ALL_TILES = 15, UPPER_TILES = 3, LEFT_TILES = 5 };

/* What one loop multiplies. It is known at compile time. */
typedef struct {
    Positions positions;
    int tiles, last_tiles; /* The tiles that need the row, and those that need its last position. */
} Pass;

INLINE int is_needed(Pass pass, int position, int tile) {
    return (position < 5 ? pass.tiles : pass.tiles & pass.last_tiles) >> tile & 1;
}

typedef struct {
    const char *inputs; /* For each vector of channels, `vector_stride` apart: a vector for each tile and position. */
    ptrdiff_t vector_stride, vectors, tiles;
    const char *weights; /* For each row of the filter, `row_stride` apart: three vectors for each channel. */
    ptrdiff_t row_stride;
    const char *ahead; /* The weights that are needed next, or these. */
    char *sums;
    ptrdiff_t sums_line, sums_tile;
    int is_first; /* The sums start here. */
    int are_overhanging; /* Each four tiles are a result of 5x5 to 7x7, which needs no eighth row or column. */
} FusedJob;

typedef Vec RowSums[6][TILES_TOGETHER];

INLINE void add_position(Pass pass, RowSums sums, int position, const char *inputs, Vec weights) {
    UNROLLED for (int tile = 0; tile < TILES_TOGETHER; tile++)
        if (is_needed(pass, position, tile))
            add_products(FLOATS, 1, &sums[position][tile], inputs + tile * TILE_BYTES + position * VEC_BYTES, &weights);
}

INLINE void add_positions(Pass pass, RowSums sums, const char *inputs, const char *taps) {
    if (pass.positions & NEAR_POSITIONS) {
        const Vec first = v_load(taps);
        add_position(pass, sums, 0, inputs, first);
        const Vec ends = v_add(F32, first, v_load(taps + 2 * VEC_BYTES)), middle = v_load(taps + VEC_BYTES);
        add_position(pass, sums, 1, inputs, v_add(F32, ends, middle));
        add_position(pass, sums, 2, inputs, v_sub(F32, ends, middle));
    }
    if (pass.positions & FAR_POSITIONS) {
        const Vec last = v_load(taps + 2 * VEC_BYTES), twice = v_add(F32, last, last);
        add_position(pass, sums, 5, inputs, last);
        /* Sixteen registers have no room for a constant. */
        const Vec ends = VEC_REGISTERS == 32 ? v_fma(F32, last, v_splat_f32(4), v_load(taps))
                                             : v_add(F32, v_add(F32, twice, twice), v_load(taps));
        const Vec middle = v_add(F32, v_load(taps + VEC_BYTES), v_load(taps + VEC_BYTES));
        add_position(pass, sums, 3, inputs, v_add(F32, ends, middle));
        add_position(pass, sums, 4, inputs, v_sub(F32, ends, middle));
    }
}

INLINE void run_positions(Pass pass, const FusedJob *t, int row, ptrdiff_t first_tile, const char *taps,
                          const char *ahead) {
    /* What the polynomials lack of the transform in matrix/winograd_weights.pxd, over its gain. */
    static const float factors[6] = {6. / 24, -4. / 24, -4. / 24, 1. / 24, 1. / 24, 12. / 24};
    const int first = pass.positions & NEAR_POSITIONS ? 0 : 3, stop = pass.positions & FAR_POSITIONS ? 6 : 3;
    RowSums sums;
    UNROLLED for (int i = first; i < stop; i++)
        UNROLLED for (int tile = 0; tile < TILES_TOGETHER; tile++) sums[i][tile] = v_zero();
    const char *inputs = t->inputs + first_tile * TILE_BYTES + row * 6 * VEC_BYTES;
    const ptrdiff_t following = row < 5 ? 6 * VEC_BYTES : t->vectors * t->vector_stride - 30 * VEC_BYTES;
    for (ptrdiff_t left = t->vectors; left; left--, inputs += t->vector_stride - VEC_BYTES) {
        UNROLLED for (int tile = 0; tile < TILES_TOGETHER; tile++)
            UNROLLED for (int at = (first * VEC_BYTES + 63) & -64; at < stop * VEC_BYTES; at += 64)
                v_prefetch(inputs + following + tile * TILE_BYTES + at);
        _Pragma("GCC unroll 1") for (const char *end = inputs + VEC_BYTES; inputs < end; inputs += 4) {
            const int fetched = (stop - first) * VEC_BYTES / 4;
            UNROLLED for (int at = 0; at < fetched; at += 64) __builtin_prefetch(ahead + at, 0, 2);
            add_positions(pass, sums, inputs, taps);
            taps += TAPS_BYTES, ahead += fetched;
        }
    }
    const ptrdiff_t line = t->sums_line, sums_tile = t->sums_tile;
    const Vec kept = v_splat(S32, t->is_first - 1);
    char *target = t->sums + first_tile * sums_tile + (row * 6 + first) * line;
    UNROLLED for (int i = first; i < stop; i++, target += line) {
        const Vec factor = v_splat_f32(factors[row] * factors[i]);
        UNROLLED for (int tile = 0; tile < TILES_TOGETHER; tile++) {
            char *at = target + tile * sums_tile;
            if (is_needed(pass, i, tile)) v_store(at, v_fma(F32, sums[i][tile], factor, v_and(v_load(at), kept)));
        }
    }
}

INLINE void run_row(int tiles, int last_tiles, const FusedJob *t, int row, const char *taps) {
    /* Each row of positions fetches half a row of the next filters. */
    const ptrdiff_t quarter = t->vectors * v_lanes(F32) * TAPS_BYTES / 4;
    const char *ahead = t->ahead + row / 2 * t->row_stride + row % 2 * 2 * quarter;
    for (ptrdiff_t tile = 0; tile < t->tiles; tile += TILES_TOGETHER) {
        if (VEC_REGISTERS == 32 || tiles == UPPER_TILES) {
            run_positions((Pass){ALL_POSITIONS, tiles, last_tiles}, t, row, tile, taps, ahead);
        } else {
            run_positions((Pass){NEAR_POSITIONS, tiles, last_tiles}, t, row, tile, taps, ahead);
            run_positions((Pass){FAR_POSITIONS, tiles, last_tiles}, t, row, tile, taps, ahead + quarter);
        }
    }
}

static __attribute__((noinline)) void run_row_of_positions(const FusedJob *t, int row, const char *taps) {
    if (IS_SCALAR || !t->are_overhanging) run_row(ALL_TILES, ALL_TILES, t, row, taps);
    else if (row < 5) run_row(ALL_TILES, LEFT_TILES, t, row, taps);
    else run_row(UPPER_TILES, LEFT_TILES, t, 5, taps);
}

/* The polynomials of the filter's rows at `point`, and at its negative. */
INLINE void combine_rows(const FusedJob *t, float point, char *positive, char *negative) {
    const ptrdiff_t stride = t->row_stride, end = t->vectors * v_lanes(F32) * TAPS_BYTES;
    const Vec forwards = v_splat_f32(point), backwards = v_splat_f32(-point), square = v_splat_f32(point * point);
    const char *top = t->weights;
    _Pragma("GCC unroll 3") for (ptrdiff_t at = 0; at < end; at += VEC_BYTES) {
        const Vec ends = v_fma(F32, v_load(top + 2 * stride + at), square, v_load(top + at));
        const Vec middle = v_load(top + stride + at);
        v_store(positive + at, v_fma(F32, middle, forwards, ends));
        v_store(negative + at, v_fma(F32, middle, backwards, ends));
    }
}

static __attribute__((noinline)) void multiply_fused(const FusedJob *t) {
    char combined[2][FUSED_CHANNELS * TAPS_BYTES] __attribute__((aligned(64)));
    run_row_of_positions(t, 0, t->weights);
    for (int point = 1; point <= 2; point++) {
        combine_rows(t, point, combined[0], combined[1]);
        run_row_of_positions(t, 2 * point - 1, combined[0]);
        run_row_of_positions(t, 2 * point, combined[1]);
    }
    run_row_of_positions(t, 5, t->weights + 2 * t->row_stride);
}
