/* The register tiles for float inputs. One row takes the weights as it widens them. More rows share a widened stretch. */
#pragma once

#include "narrow/panels.h"

enum { FLOAT_ROWS = IS_SCALAR ? 1 : VEC_REGISTERS == 32 ? 8 : 6 };

INLINE Pair float_zero_points(const Panels *panels, const char *block) {
    if (panels->zero_points == FLOAT_ZERO_POINTS) return load_floats(AS_FLOAT32, block + panels->zero_points_start);
    const Pair whole = whole_zero_points(panels, block);
    return (Pair){{v_s32_to_f32(whole.half[0]), v_s32_to_f32(whole.half[1])}};
}

/* Code `index` of the 32 bits of each column, less its zero point. */
INLINE Vec centred_code(int bits, Vec word, int index, Vec zero_point) {
    const int shift = 8 * (index % 4) + 4 * (index / 4);
    if (shift) word = v_shift_right(U32, word, shift);
    if (shift + bits < 32) word = v_and(word, v_splat(U32, (1 << bits) - 1));
    return v_sub(F32, v_s32_to_f32(word), zero_point);
}

INLINE void add_scaled(Pair *sums, Vec factor, Pair weights) {
    UNROLLED for (int i = 0; i < 2; i++) sums->half[i] = v_fma(F32, factor, weights.half[i], sums->half[i]);
}

/* ---- One row ---- */

/* It takes the constant `count` streams, and reads the first in place of those that are missing. */
INLINE void row_by_streams(Storage storage, int count, Pair *totals, const float *x, ptrdiff_t depth, Streams streams) {
    Pair sums[MOST_STREAMS];
    const char *panels[MOST_STREAMS];
    UNROLLED for (int i = 0; i < count; i++) {
        sums[i] = (Pair){{v_zero(), v_zero()}};
        panels[i] = streams.first + (i < streams.count ? i : 0) * streams.apart;
    }
    for (ptrdiff_t at = 0; at < depth; at++) {
        const Vec input = v_broadcast(F32, x + at);
        UNROLLED for (int i = 0; i < count; i++) {
            prefetch_lines(panels[i] + at * VEC_BYTES + streams.ahead, VEC_BYTES);
            add_scaled(&sums[i], input, load_floats(storage, panels[i] + at * VEC_BYTES));
        }
    }
    UNROLLED for (int i = 0; i < count; i++) totals[i] = sums[i];
}

INLINE void row_by_floats(Storage storage, Pair *totals, const float *x, ptrdiff_t depth, Streams streams) {
    if (MOST_STREAMS > 2 && streams.count <= 2) row_by_streams(storage, 2, totals, x, depth, streams);
    else row_by_streams(storage, MOST_STREAMS, totals, x, depth, streams);
}

INLINE void add_block(int bits, const Panels *panels, Pair *total, const float *x, const char *block, ptrdiff_t ahead) {
    const Pair zero_points = float_zero_points(panels, block);
    Pair sums[2] = {{{v_zero(), v_zero()}}, {{v_zero(), v_zero()}}}; /* Two chains hide a product's latency. */
    prefetch_lines(block + ahead, PAIR_BYTES);
    for (ptrdiff_t at = panels->codes_start; at < panels->block_bytes; at += PAIR_BYTES, x += 32 / bits) {
        prefetch_lines(block + at + ahead, PAIR_BYTES);
        UNROLLED for (int index = 0; index < 32 / bits; index++) {
            Pair weights;
            UNROLLED for (int i = 0; i < 2; i++)
                weights.half[i] = centred_code(bits, v_load(block + at + i * VEC_BYTES), index, zero_points.half[i]);
            add_scaled(&sums[index % 2], v_broadcast(F32, x + index), weights);
        }
    }
    const Pair scales = load_floats(panels->storage, block);
    UNROLLED for (int i = 0; i < 2; i++)
        total->half[i] = v_fma(F32, v_add(F32, sums[0].half[i], sums[1].half[i]), scales.half[i], total->half[i]);
}

INLINE void row_by_codes(int bits, Panels panels, Pair *totals, const float *x, Streams streams) {
    for (int i = 0; i < streams.count; i++) totals[i] = (Pair){{v_zero(), v_zero()}};
    for (ptrdiff_t at = 0; at < panels.panel_bytes; at += panels.block_bytes, x += panels.block_size) {
        for (int i = 0; i < streams.count; i++)
            add_block(bits, &panels, &totals[i], x, streams.first + i * streams.apart + at, streams.ahead);
    }
}

/* The totals of x by each panel. For codes, x is padded with zeros to whole blocks. */
static __attribute__((noinline, unused)) void multiply_row(const Panels *panels, Pair *totals, const float *x,
                                                           Streams streams) {
    if (panels->bits == 4) row_by_codes(4, *panels, totals, x, streams);
    else if (panels->bits == 8) row_by_codes(8, *panels, totals, x, streams);
    else if (panels->storage == AS_FLOAT16) row_by_floats(AS_FLOAT16, totals, x, panels->depth, streams);
    else row_by_floats(AS_BFLOAT16, totals, x, panels->depth, streams);
}

/* ---- More rows ---- */

INLINE const char *widen_codes(int bits, Panels panels, Pair *widened, const char *panel, ptrdiff_t first, ptrdiff_t stop) {
    const char *block = panel + first / panels.block_size * panels.block_bytes, *codes = block;
    for (ptrdiff_t within = first % panels.block_size; first < stop; within = 0, block += panels.block_bytes) {
        const Pair scales = load_floats(panels.storage, block), zero_points = float_zero_points(&panels, block);
        codes = block + panels.codes_start + within * bits / 32 * PAIR_BYTES;
        for (; first < stop && codes < block + panels.block_bytes; first += 32 / bits, widened += 32 / bits,
             codes += PAIR_BYTES) {
            UNROLLED for (int i = 0; i < 2; i++) {
                const Vec word = v_load(codes + i * VEC_BYTES);
                UNROLLED for (int index = 0; index < 32 / bits; index++)
                    widened[index].half[i] = v_mul(F32, centred_code(bits, word, index, zero_points.half[i]), scales.half[i]);
            }
        }
    }
    return codes;
}

INLINE const char *widen_floats(Storage storage, Pair *widened, const char *panel, ptrdiff_t first, ptrdiff_t stop) {
    for (ptrdiff_t at = first; at < stop; at++) widened[at - first] = load_floats(storage, panel + at * VEC_BYTES);
    return panel + stop * VEC_BYTES;
}

/* A stretch of a panel's depth as float32, in whole eights from a multiple of eight. Returns where the next one lies. */
static __attribute__((noinline, unused)) const char *widen(const Panels *panels, Pair *widened, const char *panel,
                                                           ptrdiff_t first, ptrdiff_t stop) {
    if (panels->bits == 4) return widen_codes(4, *panels, widened, panel, first, stop);
    if (panels->bits == 8) return widen_codes(8, *panels, widened, panel, first, stop);
    if (panels->storage == AS_FLOAT16) return widen_floats(AS_FLOAT16, widened, panel, first, stop);
    return widen_floats(AS_BFLOAT16, widened, panel, first, stop);
}

INLINE void add_row_products(int rows, Pair *totals, const float *x, ptrdiff_t pitch, ptrdiff_t count, const Pair *widened,
                             ptrdiff_t depth,
                             const char *next, ptrdiff_t next_step) {
    Pair sums[FLOAT_ROWS];
    const float *starts[FLOAT_ROWS];
    UNROLLED for (int row = 0; row < rows; row++) {
        sums[row] = (Pair){{v_zero(), v_zero()}};
        starts[row] = x + (row < count ? row : count - 1) * pitch;
    }
    _Pragma("GCC unroll 4") for (ptrdiff_t at = 0; at < depth; at++, next += next_step) {
        const Pair weights = {{v_load(&widened[at].half[0]), v_load(&widened[at].half[1])}};
        v_prefetch(next);
        UNROLLED for (int row = 0; row < rows; row++) add_scaled(&sums[row], v_broadcast(F32, starts[row] + at), weights);
    }
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int i = 0; i < 2; i++) totals[row].half[i] = v_add(F32, totals[row].half[i], sums[row].half[i]);
    }
}

/* totals += x @ widened for at most FLOAT_ROWS rows, though it may change the totals of that many. It fetches the next
 * stretch meanwhile, `next_step` bytes for each step along the depth. */
static __attribute__((noinline, unused)) void add_float_tile(Pair *totals, const float *x, ptrdiff_t pitch, ptrdiff_t rows,
                                                             const Pair *widened,
                                                             ptrdiff_t depth, const char *next, ptrdiff_t next_step) {
    if (FLOAT_ROWS > 2 && rows <= 2) add_row_products(2, totals, x, pitch, rows, widened, depth, next, next_step);
    else if (FLOAT_ROWS > 4 && rows <= 4) add_row_products(4, totals, x, pitch, rows, widened, depth, next, next_step);
    else add_row_products(FLOAT_ROWS, totals, x, pitch, rows, widened, depth, next, next_step);
}
