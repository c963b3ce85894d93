/* What the register tiles of GEMM share: their arguments and their sums. */
#pragma once

#include "matrix/gemm_step.h"
#include "simd/opaque.h"

/* How real values become 8-bit codes. They are rounded, offset and clamped as S8, and then XORed with `flip`. */
typedef struct {
    uint32_t offset, low, high, flip; /* The offset twice, as S16, and the others four times. */
    int clamps;                       /* Most layers leave their activation to the codes' own range. */
    int32_t residual_flip, residual_offset; /* The same for the residual, read as U8. */
    float residual_scale;
    ptrdiff_t pitch; /* The bytes of a whole row of results, if the rows adjoin, and else 0. */
} Codes;

/* Some rows of input times some columns of weights. */
typedef struct {
    /* Row i is `runs` runs of `steps` steps, from `inputs[i] + input_shift` on. */
    char **inputs;
    ptrdiff_t input_shift, runs, run_stride, steps;
    const char *weights;
    ptrdiff_t columns, panel_stride, weight_run_stride;
    const void *row_offsets; /* A ptrdiff_t per step, for where its UNPACKED weights lie. They have one run. */
    /* The weights that are needed next lie `ahead` bytes on. Each row of tiles fetches one more panel of them,
     * except that the first fetches all unpacked ones. */
    ptrdiff_t ahead, fetched;
    /* Sums start from `initial + i * initial_stride`, and go to `targets[i] + target_shift` in whole vectors. */
    const char *initial;
    ptrdiff_t initial_stride;
    char **targets;
    ptrdiff_t target_shift;
    /* Final sums fill only their `columns`. Floats first get their residual, if any, and are clamped. */
    int is_final;
    char **residuals;
    float low, high;
    /* Given multipliers, sums of bytes become floats, and then either get `biases` or become `codes`. */
    const float *multipliers, *biases;
    const Codes *codes;
    const int32_t *row_terms; /* If not NULL, row i's sums lose `row_terms[i]` before they meet the multipliers. */
} TileJob;

typedef Vec Sums[MAX_MR][MAX_NR_VECTORS];

/* Whether clamping floats to these changes any. */
INLINE int has_limits(float low, float high) { return low > -__builtin_inff() || high < __builtin_inff(); }

INLINE int is_full_height(Form form, int rows) { return rows == shape_of(form).rows; }

/* With 16 registers, a last single vector of floats would wait on its own sums. So the last three share a tile. */
#define TRIPLE_MR 4
#define IS_TRIPLE(form, rows, vectors) \
    (VEC_REGISTERS == 16 && !IS_SCALAR && (form) == FLOATS && (rows) == TRIPLE_MR && (vectors) == 3)

/* A result of one vector's width gets taller tiles, since two multipliers need eight sums in flight. */
#define SLIM_MR 8
#define IS_SLIM(form, rows, vectors) \
    (VEC_BYTES > 16 && (rows) == SLIM_MR && (vectors) == 1 \
     && ((form) == FLOATS || (HAS_DOT_PRODUCT && (form) == QUADS)))

/* The tiles that do most of the work. */
INLINE int is_main_tile(Form form, int rows, int vectors) {
    return is_full_height(form, rows) || IS_TRIPLE(form, rows, vectors) || IS_SLIM(form, rows, vectors);
}

/* From a tile's weights to those that it fetches, after `fetched` rows of tiles. */
INLINE ptrdiff_t bytes_ahead(const TileJob *t, int vectors, ptrdiff_t fetched) {
    return fetched < vectors ? t->ahead + fetched * t->panel_stride : 0;
}

#define EACH_ROW UNROLLED for (int row = 0; row < rows; row++)
#define EACH_VECTOR UNROLLED for (int i = 0; i < vectors; i++)

/* The sum of each of four vectors' lanes, in every block. It overwrites them. */
INLINE Vec totals_of(Lane lane, Vec *sums) {
    v_transpose_blocks(lane, sums);
    Vec totals = v_add(lane, v_add(lane, sums[0], sums[1]), v_add(lane, sums[2], sums[3]));
    if (VEC_BLOCKS > 2) totals = v_add(lane, totals, v_swap_blocks(totals, 2));
    return VEC_BLOCKS > 1 ? v_add(lane, totals, v_swap_blocks(totals, 1)) : totals;
}
