/* The register tile for quantized inputs: a few rows by a panel of codes, or one row by two panels.
 *
 * A run of 32 inputs, or of 16 in blocks of that size, is summed exactly, as sum(x * code) - zero_point * sum(x). Each lane
 * is a column and the inputs are broadcast, so nothing is added across lanes. */
#pragma once

#include "narrow/panels.h"
#include "simd/dot_product.h"
#include "simd/opaque.h"

enum { INTEGER_ROWS = IS_SCALAR ? 1 : 4, LONGEST_RUN = 32 };

typedef struct {
    char codes[LONGEST_RUN];
    float scale;
    int32_t sum; /* Of the codes. */
} InputRun;

/* One run of a tile. The first four fields are compile-time constants, and the sums go by panel and then by row. */
typedef struct {
    int bits, rows, panels, quads;
    const InputRun *inputs;
    const char *codes;
    ptrdiff_t pitch, apart; /* From one row's inputs to the next's, and from one panel's codes to the next's. */
    ptrdiff_t ahead;
} Tile;

INLINE Vec nibbles(Vec bytes, int high) { return v_and(high ? v_shift_right(U16, bytes, 4) : bytes, v_splat(U8, 15)); }

INLINE const char *inputs_of_quad(Tile tile, int row, int quad) { return tile.inputs[row * tile.pitch].codes + 4 * quad; }

/* The codes that a run's `quad`th four inputs meet. Each cache line's first use prefetches another. */
INLINE const char *codes_of_quad(Tile tile, int panel, int quad, int prefetches) {
    const int at = quad * tile.bits / 8 * PAIR_BYTES;
    const char *pair = tile.codes + panel * tile.apart + at;
    if (prefetches && quad * tile.bits % 8 == 0 && at % 64 == 0) prefetch_lines(pair + tile.ahead, PAIR_BYTES);
    return pair;
}

#if HAS_DOT_PRODUCT

/* Arm's instruction takes signed weights, so there 8-bit codes lose this much. */
INLINE int code_offset(int bits) { return bits == 8 && !IS_X86 ? 128 : 0; }

INLINE Vec add_products(Vec sums, const char *inputs, Vec codes) {
#if IS_X86
    return add_mixed_dot_product(sums, codes, v_broadcast(S32, inputs));
#else
    return add_dot_product(sums, inputs, codes);
#endif
}

INLINE void sum_panel(Tile tile, int panel, Pair *sums) {
    UNROLLED for (int row = 0; row < tile.rows; row++) sums[row] = (Pair){{v_zero(), v_zero()}};
    UNROLLED for (int quad = 0; quad < tile.quads; quad++) {
        const char *pair = codes_of_quad(tile, panel, quad, 1);
        UNROLLED for (int i = 0; i < 2; i++) {
            const Vec bytes = v_load(pair + i * VEC_BYTES);
            const Vec codes = tile.bits == 4 ? nibbles(bytes, quad & 1) : v_xor(bytes, v_splat(U8, code_offset(8)));
            UNROLLED for (int row = 0; row < tile.rows; row++)
                sums[row].half[i] = add_products(sums[row].half[i], inputs_of_quad(tile, row, quad), codes);
        }
    }
}

INLINE void sum_run(Tile tile, Pair *sums) {
    UNROLLED for (int panel = 0; panel < tile.panels; panel++) sum_panel(tile, panel, sums + panel * tile.rows);
}

#else

INLINE int code_offset(int bits) { return (void)bits, 0; }

INLINE Pair nibbles_of_quad(Tile tile, int high, int panel, int quad) {
    const char *pair = codes_of_quad(tile, panel, quad, !IS_NEON && !high);
    const int is_high = tile.bits == 4 ? quad & 1 : high;
    return (Pair){{nibbles(v_load(pair), is_high), nibbles(v_load(pair + VEC_BYTES), is_high)}};
}

#if IS_NEON

/* Each S16 lane takes one place of a column's quads, and two of them hold 16 products of at most 15 * 127. */
INLINE void sum_nibbles(Tile tile, int high, Pair *sums) {
    int16x8_t parts[INTEGER_ROWS][2][2] = {0};
    UNROLLED for (int quad = 0; quad < tile.quads; quad++) {
        UNROLLED for (int panel = 0; panel < tile.panels; panel++) {
            const Pair weights = nibbles_of_quad(tile, high, panel, quad);
            UNROLLED for (int row = 0; row < tile.rows; row++) {
                const Vec input = v_broadcast(S32, inputs_of_quad(tile, row, quad));
                const int at = panel * tile.rows + row;
                UNROLLED for (int i = 0; i < 2; i++) {
                    /* In assembly, or GCC makes all of a run's loads first, and spills them. */
                    __asm__ volatile("smlal %0.8h, %2.8b, %3.8b\n\tsmlal2 %1.8h, %2.16b, %3.16b"
                                     : "+&w"(parts[at][i][0]), "+w"(parts[at][i][1])
                                     : "w"(weights.half[i]), "w"(input)
                                     : "memory");
                }
            }
        }
    }
    UNROLLED for (int at = 0; at < tile.panels * tile.rows; at++) {
        UNROLLED for (int i = 0; i < 2; i++) {
            const Vec whole = (Vec)vpaddlq_s16(vpaddq_s16(parts[at][i][0], parts[at][i][1]));
            sums[at].half[i] = high ? v_shift_left(S32, whole, 4) : whole;
        }
    }
}

#else

/* An S16 lane takes all of a run's 16 products, since they are at most 15 * 127 each. One row takes both halves of its
 * bytes at once, which frees their register. */
INLINE void sum_nibbles(Tile tile, int high, Pair *sums) {
    const int quads_at_once = tile.bits == 4 && tile.rows == 1 ? 2 : 1;
    UNROLLED for (int quad = 0; quad < tile.quads; quad += quads_at_once) {
        UNROLLED for (int panel = 0; panel < tile.panels; panel++) {
            const Pair weights = nibbles_of_quad(tile, high, panel, quad);
            const Pair next = quads_at_once == 2 ? nibbles_of_quad(tile, high, panel, quad + 1) : weights;
            UNROLLED for (int row = 0; row < tile.rows; row++) {
                const char *inputs = inputs_of_quad(tile, row, quad);
                Pair *sum = &sums[panel * tile.rows + row];
                UNROLLED for (int i = 0; i < 2; i++) {
                    Vec products = v_dot_byte_pairs(weights.half[i], v_broadcast(S32, inputs));
                    if (quads_at_once == 2)
                        products = v_add(S16, products, v_dot_byte_pairs(next.half[i], v_broadcast(S32, inputs + 4)));
                    sum->half[i] = kept_in_order(quad ? v_add(S16, sum->half[i], products) : products);
                }
            }
        }
    }
    UNROLLED for (int at = 0; at < tile.panels * tile.rows; at++) {
        UNROLLED for (int i = 0; i < 2; i++) sums[at].half[i] = v_dot_pairs(sums[at].half[i], v_splat(S16, high ? 16 : 1));
    }
}

#endif

/* Two products of whole bytes could saturate, so 8-bit codes are taken a half at a time. */
INLINE void sum_run(Tile tile, Pair *sums) {
    sum_nibbles(tile, 0, sums);
    if (tile.bits == 4) return;
    Pair high[INTEGER_ROWS];
    /* Or the compiler keeps the first half's loads for this one, on the stack. */
    __asm__("" : "+r"(tile.inputs), "+r"(tile.codes));
    sum_nibbles(tile, 1, high);
    UNROLLED for (int at = 0; at < tile.panels * tile.rows; at++) {
        UNROLLED for (int i = 0; i < 2; i++) sums[at].half[i] = v_add(S32, sums[at].half[i], high[at].half[i]);
    }
}

#endif

/* For zero points from -128 to 255. x86 multiplies halves of lanes sooner than whole ones. */
INLINE Vec zero_point_factor(Vec zero_point) { return IS_X86 ? v_and(zero_point, v_splat(S32, 0xffff)) : zero_point; }
INLINE Vec times_sum(Vec factor, Vec sum) { return IS_X86 ? v_dot_pairs(factor, sum) : v_mul(S32, factor, sum); }

/* Add one panel's sums to its totals, by the scales and zero points of their block. */
INLINE void add_sums(Tile tile, const Panels *panels, Pair *totals, const Pair *sums, const char *block) {
    const Pair scales = load_floats(panels->storage, block);
    Pair zero_points = whole_zero_points(panels, block);
    UNROLLED for (int i = 0; i < 2; i++) {
        if (code_offset(tile.bits))
            zero_points.half[i] = zero_point_factor(v_sub(S32, zero_points.half[i], v_splat(S32, code_offset(tile.bits))));
    }
    UNROLLED for (int row = 0; row < tile.rows; row++) {
        const InputRun *run = tile.inputs + row * tile.pitch;
        const Vec sum = v_broadcast(S32, &run->sum), scale = v_broadcast(F32, &run->scale);
        UNROLLED for (int i = 0; i < 2; i++) {
            const Vec exact = v_s32_to_f32(v_sub(S32, sums[row].half[i], times_sum(zero_points.half[i], sum)));
            totals[row].half[i] = v_fma(F32, v_mul(F32, exact, scale), scales.half[i], totals[row].half[i]);
        }
    }
}

INLINE ptrdiff_t run_bytes(int bits, int run) { return run * bits / 32 * PAIR_BYTES; }

/* `block` is the first panel's. */
INLINE void add_run(Tile tile, const Panels *panels, Pair *totals, const char *block) {
    Pair sums[INTEGER_ROWS];
    /* Or the compiler broadcasts the inputs once for all the streams, and spills them. */
    __asm__ volatile("" : "+r"(tile.inputs));
    sum_run(tile, sums);
    UNROLLED for (int panel = 0; panel < tile.panels; panel++) {
        const ptrdiff_t away = panel * tile.apart;
        prefetch_lines(tile.codes + away + tile.ahead + run_bytes(tile.bits, 4 * tile.quads), PAIR_BYTES); /* Scales. */
        add_sums(tile, panels, totals + panel * tile.rows, sums + panel * tile.rows, block + away);
    }
}

/* One row takes the streams in pairs, which share its broadcasts and keep more loads under way. */
INLINE void multiply_runs(int bits, int rows, int run, Panels panels, Pair *totals, const InputRun *inputs, Streams streams) {
    const ptrdiff_t pitch = panels.blocks * (panels.block_size / run), apart = streams.apart, ahead = streams.ahead;
    const int count = rows == 1 && MOST_STREAMS > 1 ? streams.count : 1;
    for (int i = 0; i < rows * count; i++) totals[i] = (Pair){{v_zero(), v_zero()}};
    for (const char *block = streams.first; block < streams.first + panels.panel_bytes; block += panels.block_bytes) {
        for (ptrdiff_t at = panels.codes_start; at < panels.block_bytes; at += run_bytes(bits, run), inputs++) {
            const char *own = block;
            int stream = 0;
            for (; stream + 2 <= count; stream += 2, own += 2 * apart)
                add_run((Tile){bits, 1, 2, run / 4, inputs, own + at, 0, apart, ahead}, &panels, totals + stream, own);
            if (stream < count)
                add_run((Tile){bits, rows, 1, run / 4, inputs, own + at, pitch, 0, ahead}, &panels, totals + stream, own);
        }
    }
}

/* A function for each shape, so that each has the registers to itself. */
#define INTEGER_TILE(name, bits, rows, run) \
    static __attribute__((noinline, unused)) \
    void name(const Panels *panels, Pair *totals, const InputRun *inputs, Streams streams) { \
        multiply_runs(bits, rows, run, *panels, totals, inputs, streams); \
    }
INTEGER_TILE(row_by_nibbles, 4, 1, 32)
INTEGER_TILE(row_by_bytes, 8, 1, 32)
INTEGER_TILE(row_by_short_nibbles, 4, 1, 16)
INTEGER_TILE(row_by_short_bytes, 8, 1, 16)
INTEGER_TILE(rows_by_nibbles, 4, INTEGER_ROWS, 32)
INTEGER_TILE(rows_by_bytes, 8, INTEGER_ROWS, 32)
INTEGER_TILE(rows_by_short_nibbles, 4, INTEGER_ROWS, 16)
INTEGER_TILE(rows_by_short_bytes, 8, INTEGER_ROWS, 16)
#undef INTEGER_TILE

/* A token's usual product: one row by 4-bit blocks of one run. Its arithmetic keeps up with memory only if the loop has
 * no choices left to make. */
INLINE void row_by_known_blocks(Storage storage, ZeroPoints zero_points, Panels panels, Pair *totals, const InputRun *inputs,
                                Streams streams) {
    panels.storage = storage;
    panels.zero_points = zero_points;
    panels.block_size = LONGEST_RUN;
    panels.block_bytes = panels.codes_start + PANEL_COLUMNS * LONGEST_RUN / 2;
    multiply_runs(4, 1, LONGEST_RUN, panels, totals, inputs, streams);
}

static __attribute__((noinline, unused))
void row_by_usual_blocks(const Panels *panels, Pair *totals, const InputRun *inputs, Streams streams) {
    UNROLLED for (Storage storage = AS_FLOAT32; storage <= AS_BFLOAT16; storage++) {
        if (panels->storage != storage) continue;
        if (panels->zero_points == NO_ZERO_POINTS) row_by_known_blocks(storage, NO_ZERO_POINTS, *panels, totals, inputs, streams);
        else row_by_known_blocks(storage, BYTE_ZERO_POINTS, *panels, totals, inputs, streams);
    }
}

INLINE ptrdiff_t run_length(ptrdiff_t block_size) { return block_size % LONGEST_RUN ? LONGEST_RUN / 2 : LONGEST_RUN; }

/* The totals of INTEGER_ROWS rows by the first panel, or of one row by each. Both give a row the same bits. */
INLINE void multiply_integers(int is_one_row, const Panels *panels, Pair *totals, const InputRun *inputs, Streams streams) {
    const int is_long = run_length(panels->block_size) == LONGEST_RUN, has_nibbles = panels->bits == 4;
    if (!IS_SCALAR && is_one_row && has_nibbles && panels->block_size == LONGEST_RUN) {
        row_by_usual_blocks(panels, totals, inputs, streams);
    } else if (is_one_row || INTEGER_ROWS == 1) {
        if (is_long) (has_nibbles ? row_by_nibbles : row_by_bytes)(panels, totals, inputs, streams);
        else (has_nibbles ? row_by_short_nibbles : row_by_short_bytes)(panels, totals, inputs, streams);
    } else {
        if (is_long) (has_nibbles ? rows_by_nibbles : rows_by_bytes)(panels, totals, inputs, streams);
        else (has_nibbles ? rows_by_short_nibbles : rows_by_short_bytes)(panels, totals, inputs, streams);
    }
}
