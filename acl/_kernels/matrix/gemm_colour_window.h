/* QUADS for a 3x3 window of three channels, as in a network's first layer. Its weights stay in registers from tile to
 * tile. Each run is two steps and a byte, and the three odd bytes share a step: seven steps instead of nine. */
#pragma once

#include "matrix/gemm_job.h"
#include "matrix/gemm_store.h"

#define HOLDS_COLOUR_WINDOW (HAS_DOT_PRODUCT && VEC_BYTES == 64)

#if HOLDS_COLOUR_WINDOW

enum { COLOUR_RUNS = 3, COLOUR_STEPS = 3, COLOUR_MR = 4 };

/* Whether the last step of every run has only its first weight. */
INLINE int is_colour_window(const TileJob *t) {
    if (t->runs != COLOUR_RUNS || t->steps != COLOUR_STEPS || t->initial_stride) return 0;
    const char *last = t->weights + (COLOUR_STEPS - 1) * VEC_BYTES;
    Vec found = v_zero();
    for (ptrdiff_t column = 0; column < t->columns; column += v_lanes(S32), last += t->panel_stride)
        UNROLLED for (int run = 0; run < COLOUR_RUNS; run++)
            found = v_or(found, v_load(last + run * t->weight_run_stride));
    return !v_any(v_less(U32, v_splat(U32, 255), found));
}

INLINE void run_colour_tiles(int vectors, const TileJob *shared, ptrdiff_t count, ptrdiff_t column) {
    const int rows = COLOUR_MR;
    const TileJob t = *shared;
    const Ending ending = ending_of(QUADS, vectors, &t, column);
    Vec initial[2], whole[COLOUR_RUNS][2][2], odd[2];
    EACH_VECTOR {
        const char *weights = t.weights + ((size_t)column / v_lanes(S32) + i) * t.panel_stride;
        initial[i] = v_load(t.initial + 4 * column + i * VEC_BYTES), odd[i] = v_zero();
        UNROLLED for (int run = 0; run < COLOUR_RUNS; run++, weights += t.weight_run_stride) {
            whole[run][0][i] = v_load(weights), whole[run][1][i] = v_load(weights + VEC_BYTES);
            odd[i] = v_or(odd[i], v_shift_left(U32, v_load(weights + 2 * VEC_BYTES), 8 * run));
        }
    }
    for (ptrdiff_t first = 0; first < count; first += rows) {
        Sums sums;
        EACH_ROW {
            const char *inputs = t.inputs[first + row] + t.input_shift;
            Vec odd_inputs = v_broadcast(S32, inputs + 8);
            EACH_VECTOR sums[row][i] = initial[i];
            UNROLLED for (int run = 0; run < COLOUR_RUNS; run++, inputs += t.run_stride) {
                add_products(QUADS, vectors, sums[row], inputs, whole[run][0]);
                add_products(QUADS, vectors, sums[row], inputs + 4, whole[run][1]);
                const Vec mask = v_splat(U32, 255 << 8 * run);
                if (run) odd_inputs = v_select(U8, mask, v_broadcast(S32, inputs + 8 - run), odd_inputs);
            }
            EACH_VECTOR sums[row][i] = add_mixed_dot_product(sums[row][i], odd_inputs, odd[i]);
        }
        finish_tile(QUADS, rows, vectors, &t, ending, sums, first, column);
    }
}

/* Returns how many of the rows it has done. */
static __attribute__((noinline)) ptrdiff_t multiply_colour_windows(const TileJob *t, ptrdiff_t count) {
    const ptrdiff_t lanes = v_lanes(S32), whole = count - count % COLOUR_MR;
    ptrdiff_t column = 0;
    for (; column + lanes < t->columns; column += 2 * lanes) run_colour_tiles(2, t, whole, column);
    if (column < t->columns) run_colour_tiles(1, t, whole, column);
    return whole;
}

#endif
