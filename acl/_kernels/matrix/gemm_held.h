/* QUADS so shallow that a column's weights are held in registers from tile to tile, as in a network's first layers.
 *
 * Finishing such sums takes nearly as long as making them. Tiles are small, so that the core can finish one while it
 * multiplies the next. */
#pragma once

#include "matrix/gemm_job.h"
#include "matrix/gemm_store.h"

#define HAS_HELD_TILES (HAS_DOT_PRODUCT && VEC_BYTES == 64)

#if HAS_HELD_TILES

enum { HELD_MR = 4, HELD_VECTORS = 2, MOST_HELD_STEPS = 8 };
enum { HELD_STRIP_RESULTS = 1 << 15 }; /* So many stay cached while the columns take turns. */

/* A 3x3 window of three channels. Each run is two steps and a byte, and the three odd bytes share a step. */
enum { COLOUR_RUNS = 3, COLOUR_RUN_STEPS = 3, COLOUR_STEPS = 7 };

/* What a loop is built for. */
typedef struct {
    int is_colour, steps;
} HeldDepth;

typedef Vec HeldWeights[MOST_HELD_STEPS][HELD_VECTORS];

/* Whether the last step of every run has only its first weight. */
INLINE int is_colour_window(const TileJob *t) {
    if (t->runs != COLOUR_RUNS || t->steps != COLOUR_RUN_STEPS) return 0;
    const char *last = t->weights + (COLOUR_RUN_STEPS - 1) * VEC_BYTES;
    Vec found = v_zero();
    for (ptrdiff_t column = 0; column < t->columns; column += v_lanes(S32), last += t->panel_stride)
        UNROLLED for (int run = 0; run < COLOUR_RUNS; run++)
            found = v_or(found, v_load(last + run * t->weight_run_stride));
    return !v_any(v_less(U32, v_splat(U32, 255), found));
}

INLINE void hold_panel(HeldDepth depth, const TileJob *t, HeldWeights held, int i, const char *weights) {
    if (!depth.is_colour) {
        UNROLLED for (int step = 0; step < depth.steps; step++) held[step][i] = v_load(weights + step * VEC_BYTES);
        return;
    }
    Vec odd = v_zero();
    UNROLLED for (int run = 0; run < COLOUR_RUNS; run++, weights += t->weight_run_stride) {
        held[2 * run][i] = v_load(weights), held[2 * run + 1][i] = v_load(weights + VEC_BYTES);
        odd = v_or(odd, v_shift_left(U32, v_load(weights + 2 * VEC_BYTES), 8 * run));
    }
    held[COLOUR_STEPS - 1][i] = odd;
}

/* The last bytes of a colour window's runs, side by side. */
INLINE Vec odd_bytes(const char *inputs, ptrdiff_t run_stride) {
    Vec odd = v_broadcast(S32, inputs + 8);
    UNROLLED for (int run = 1; run < COLOUR_RUNS; run++) {
        const Vec shifted = v_broadcast(S32, inputs + run * run_stride + 8 - run);
        odd = (Vec)_mm512_mask_blend_epi8(UINT64_C(0x1111111111111111) << run, (Ints)odd, (Ints)shifted);
    }
    return odd;
}

INLINE Vec held_input(HeldDepth depth, int step, const char *inputs, ptrdiff_t run_stride) {
    if (!depth.is_colour) return v_broadcast(S32, inputs + 4 * step);
    if (step == COLOUR_STEPS - 1) return odd_bytes(inputs, run_stride);
    return v_broadcast(S32, inputs + step / 2 * run_stride + step % 2 * 4);
}

INLINE void run_held_tiles(HeldDepth depth, int vectors, const TileJob *shared, ptrdiff_t first, ptrdiff_t stop,
                           ptrdiff_t column) {
    const int rows = HELD_MR;
    const TileJob t = *shared;
    const Ending ending = ending_of(QUADS, vectors, &t, column);
    Vec initial[HELD_VECTORS];
    HeldWeights held;
    EACH_VECTOR {
        initial[i] = v_load(t.initial + 4 * column + i * VEC_BYTES);
        hold_panel(depth, &t, held, i, t.weights + ((size_t)column / v_lanes(S32) + i) * t.panel_stride);
    }
    for (; first < stop; first += rows) {
        Sums sums;
        const char *inputs[HELD_MR];
        EACH_ROW inputs[row] = t.inputs[first + row] + t.input_shift;
        /* The rows take turns, so that few products wait for the one before. */
        UNROLLED for (int step = 0; step < depth.steps; step++) EACH_ROW {
            const Vec input = held_input(depth, step, inputs[row], t.run_stride);
            EACH_VECTOR sums[row][i] = add_mixed_dot_product(step ? sums[row][i] : initial[i], input, held[step][i]);
        }
        finish_tile(QUADS, rows, vectors, &t, ending, sums, first, column);
    }
}

INLINE void run_held_strips(HeldDepth depth, const TileJob *t, ptrdiff_t count) {
    const ptrdiff_t lanes = v_lanes(S32), strip = (HELD_STRIP_RESULTS / HELD_MR / t->columns + 1) * HELD_MR;
    for (ptrdiff_t first = 0, stop; first < count; first = stop) {
        stop = first + strip < count ? first + strip : count;
        ptrdiff_t column = 0;
        for (; column + lanes < t->columns; column += 2 * lanes) run_held_tiles(depth, 2, t, first, stop, column);
        if (column < t->columns) run_held_tiles(depth, 1, t, first, stop, column);
    }
}

/* Returns how many of the rows it has done. Channels usually come in eights, so odd steps are left to other tiles. */
static __attribute__((noinline)) ptrdiff_t multiply_held(const TileJob *t, ptrdiff_t count) {
    const ptrdiff_t whole = count - count % HELD_MR;
    if (t->initial_stride || !whole) return 0;
    if (is_colour_window(t)) run_held_strips((HeldDepth){1, COLOUR_STEPS}, t, whole);
    else if (t->runs > 1) return 0;
    else if (t->steps == 2) run_held_strips((HeldDepth){.steps = 2}, t, whole);
    else if (t->steps == 4) run_held_strips((HeldDepth){.steps = 4}, t, whole);
    else if (t->steps == 6) run_held_strips((HeldDepth){.steps = 6}, t, whole);
    else if (t->steps == 8) run_held_strips((HeldDepth){.steps = 8}, t, whole);
    else return 0;
    return whole;
}

#endif
