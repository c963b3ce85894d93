/* Depthwise convolution of codes in integers. A word is 32 bits that hold one channel's codes from WORD_ROWS rows, so
 * that one multiplication does so many taps: four bytes with a dot product, and otherwise two 16-bit numbers. */
#pragma once

#include "simd/dot_product.h"
#include "simd/narrowing.h"

#if HAS_DOT_PRODUCT
#define WORD_ROWS 4
#else
#define WORD_ROWS 2
#endif

#if IS_NEON && HAS_DOT_PRODUCT
#define WORD_LANE S8
#else
#define WORD_LANE U8
#endif

/* A tile is one or two rows of TILE_PIXELS pixels by a group of channels, whose codes fill a block. */
enum {
    GROUP_CHANNELS = BLOCK_BYTES,
    GROUP_BYTES = 4 * GROUP_CHANNELS,
    BIAS_ROWS = 2, /* They start a packed group. See `word_tile`. */
    GROUP_VECTORS = GROUP_BYTES / VEC_BYTES,
    ROW_VECTORS = VEC_REGISTERS / 4,
    TILE_PIXELS = ROW_VECTORS / GROUP_VECTORS,
};

typedef struct {
    Vec offset, low, high; /* For results as S8. Flipping the top bit then makes unsigned ones. */
    const ptrdiff_t *taps, *taps_end; /* Where each tap's words lie among the staged ones. */
    ptrdiff_t staged_step, weights_step, target_row, target_pixel;
    Lane lane;
    int is_clamped; /* Whether `low` or `high` changes anything. */
    int is_bounded; /* Whether real values always fit int32. */
    int has_large_biases;
} WordLayout;

INLINE WordLayout as_usual(WordLayout layout, Lane lane) {
    layout.lane = lane, layout.is_clamped = 0, layout.is_bounded = 1, layout.has_large_biases = 0;
    return layout;
}

/* Calls `loop(layout, ...)`, with the usual flags as constants. Testing them for every pixel would cost a tenth. */
#define WITH_KNOWN_FLAGS(loop, layout, ...) \
    ((layout).is_clamped || !(layout).is_bounded || (layout).has_large_biases ? loop(layout, __VA_ARGS__) \
     : (layout).lane == U8 ? loop(as_usual(layout, U8), __VA_ARGS__) : loop(as_usual(layout, S8), __VA_ARGS__))

/* The inverse of join_quarters. */
INLINE Vec part_quarters(Vec a) {
#if VEC_BYTES == 32
    return (Vec)_mm256_permutevar8x32_epi32((Ints)a, (Ints)(S32_lanes){0, 2, 4, 6, 1, 3, 5, 7});
#else
    return join_quarters(a);
#endif
}

/* Four vectors of words from a vector of codes of each row. Each takes a quarter of every block. */
INLINE void zip_words(Vec *words, const Vec *codes) {
    UNROLLED for (int half = 0; half < 2; half++) {
        const Lane lane = WORD_ROWS == 4 ? U16 : U8;
        const Vec upper = half ? v_zip_high(U8, codes[0], codes[1]) : v_zip_low(U8, codes[0], codes[1]);
        Vec lower = v_zero();
        if (WORD_ROWS == 4) lower = half ? v_zip_high(U8, codes[2], codes[3]) : v_zip_low(U8, codes[2], codes[3]);
        words[2 * half] = v_zip_low(lane, upper, lower), words[2 * half + 1] = v_zip_high(lane, upper, lower);
    }
}

/* Four vectors of words, in memory order, from a vector of codes of each row. It overwrites those. */
INLINE void store_zipped(char *target, Vec *codes, Vec flip) {
    Vec words[4];
    UNROLLED for (int row = 0; row < WORD_ROWS; row++) codes[row] = part_quarters(v_xor(codes[row], flip));
    zip_words(words, codes);
    UNROLLED for (int k = 0; k < 4; k++) v_store(target + k * VEC_BYTES, words[k]);
}

/* From `count` codes of each row. A row whose mask is 0 is one vector of padding. */
INLINE void store_words(char *target, const char *const *rows, const ptrdiff_t *masks, ptrdiff_t at, ptrdiff_t count,
                        Vec flip) {
    Vec codes[4];
    UNROLLED for (int row = 0; row < WORD_ROWS; row++) codes[row] = v_load_first(rows[row] + (at & masks[row]), count);
    store_zipped(target, codes, flip);
}

/* The same for one group of channels, from a pixel for each block. */
INLINE void store_group_words(char *target, const char *const *rows, const ptrdiff_t *masks, ptrdiff_t at,
                              ptrdiff_t pixel, Vec flip) {
    Vec codes[4];
    UNROLLED for (int row = 0; row < WORD_ROWS; row++)
        codes[row] = v_load_blocks(rows[row] + (at & masks[row]), pixel & masks[row]);
    store_zipped(target, codes, flip);
}

/* In assembly, since GCC copies the sums around the intrinsics. */
INLINE Vec add_word_products(Vec sums, Vec words, Vec weights) {
#if IS_NEON && HAS_DOT_PRODUCT
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(words), "w"(weights));
#elif WORD_ROWS == 4
    sums = add_mixed_dot_product(sums, words, weights);
#elif HAS_AVX_ASSEMBLY
    __asm__("vpaddd %1, %0, %0" : "+v"(sums) : "v"(v_dot_pairs(words, weights)));
#else
    sums = v_add(S32, sums, v_dot_pairs(words, weights));
#endif
    return sums;
}

/* Four vectors of float sums become codes, in the order that `zip_words` takes them. */
INLINE Vec packed_codes(const WordLayout *layout, const Vec *sums, const Vec *multipliers) {
    Vec whole[4];
    UNROLLED for (int k = 0; k < 4; k++) whole[k] = v_mul(F32, sums[k], multipliers[k]);
    round_for_codes(layout->is_bounded, whole);
    Vec codes = pack_codes(S8, whole, layout->offset);
    if (layout->is_clamped) codes = v_clamp(S8, codes, layout->low, layout->high);
    return layout->lane == U8 ? v_xor(codes, v_splat(U8, 128)) : codes;
}

/* Four vectors of float sums become a block of codes for each pixel, of which the first `pixels` are stored. */
INLINE void store_codes(const WordLayout *layout, const Vec *sums, const float *multipliers, char *target,
                        ptrdiff_t pixels) {
    Vec scales[4];
    UNROLLED for (int k = 0; k < 4; k++) scales[k] = v_load(multipliers + k % GROUP_VECTORS * v_lanes(F32));
    const Vec codes = join_quarters(packed_codes(layout, sums, scales));
    if (pixels >= VEC_BLOCKS) {
        v_store_blocks(target, layout->target_pixel, codes);
        return;
    }
    char blocks[VEC_BYTES];
    v_store(blocks, codes);
    UNROLLED for (int pixel = 0; pixel < VEC_BLOCKS - 1; pixel++)
        if (pixel < pixels) memcpy(target + pixel * layout->target_pixel, blocks + pixel * BLOCK_BYTES, BLOCK_BYTES);
}

/* Where a vector holds a whole group, three taps' weights stay in registers along a row. That is a 3x3 filter. */
enum { HELD_TAPS = 3, HOLDS_WEIGHTS = GROUP_VECTORS == 1 };

/* As `word_tile` for any number of pixels, with HELD_TAPS taps and no large biases. */
INLINE void word_strip(WordLayout layout, int rows, const char *staged, const char *biases, const char *weights,
                       const float *multipliers, char *target, ptrdiff_t pixels) {
    const Vec initial = v_load(biases), multiplier = v_load(multipliers);
    const char *words[HELD_TAPS];
    Vec held[HELD_TAPS][2];
    UNROLLED for (int tap = 0; tap < HELD_TAPS; tap++) {
        words[tap] = staged + layout.taps[tap];
        UNROLLED for (int row = 0; row < rows; row++)
            held[tap][row] = v_load(weights + tap * layout.weights_step + row * GROUP_BYTES);
    }
    for (; pixels > 0; pixels -= 4, target += 4 * layout.target_pixel) {
        Vec sums[2][4];
        UNROLLED for (int tap = 0; tap < HELD_TAPS; tap++) {
            UNROLLED for (int k = 0; k < 4; k++) {
                const Vec input = v_load(words[tap] + k * layout.staged_step);
                UNROLLED for (int row = 0; row < rows; row++)
                    sums[row][k] = add_word_products(tap ? sums[row][k] : initial, input, held[tap][row]);
            }
            words[tap] += 4 * layout.staged_step;
        }
        UNROLLED for (int row = 0; row < rows; row++) {
            UNROLLED for (int k = 0; k < 4; k++) sums[row][k] = v_s32_to_f32(sums[row][k]);
            store_codes(&layout, sums[row], (const float *)&multiplier, target + row * layout.target_row, pixels);
        }
    }
}

static __attribute__((noinline, unused))
void run_word_strip(int rows, const WordLayout *layout, const char *staged, const char *biases, const char *weights,
                    const float *multipliers, char *target, ptrdiff_t pixels) {
    if (rows == 2) WITH_KNOWN_FLAGS(word_strip, *layout, 2, staged, biases, weights, multipliers, target, pixels);
    else WITH_KNOWN_FLAGS(word_strip, *layout, 1, staged, biases, weights, multipliers, target, pixels);
}

/* `biases` are a group's initial sums, and then as floats what large biases have left over. `weights` are those of the
 * first tap, for one row of the tile after the other. */
INLINE void word_tile(int rows, const WordLayout *layout, const char *staged, const char *biases, const char *weights,
                      const float *multipliers, char *target, ptrdiff_t pixels) {
    Vec sums[2][ROW_VECTORS];
    UNROLLED for (int row = 0; row < rows; row++)
        UNROLLED for (int k = 0; k < ROW_VECTORS; k++) sums[row][k] = v_load(biases + k % GROUP_VECTORS * VEC_BYTES);
    const ptrdiff_t *tap = layout->taps;
    do {
        const char *words = staged + *tap;
        UNROLLED for (int k = 0; k < ROW_VECTORS; k++) {
            const int part = k % GROUP_VECTORS * VEC_BYTES;
            const Vec input = v_load(words + k / GROUP_VECTORS * layout->staged_step + part);
            UNROLLED for (int row = 0; row < rows; row++)
                sums[row][k] = add_word_products(sums[row][k], input, v_load(weights + row * GROUP_BYTES + part));
        }
        weights += layout->weights_step;
    } while (++tap < layout->taps_end);
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int k = 0; k < ROW_VECTORS; k++) sums[row][k] = v_s32_to_f32(sums[row][k]);
        if (__builtin_expect(layout->has_large_biases, 0)) {
            UNROLLED for (int k = 0; k < ROW_VECTORS; k++)
                sums[row][k] = v_add(F32, sums[row][k], v_load(biases + GROUP_BYTES + k % GROUP_VECTORS * VEC_BYTES));
        }
        UNROLLED for (int k = 0; k < ROW_VECTORS; k += 4) {
            const int pixel = k / GROUP_VECTORS;
            char *at = target + row * layout->target_row + pixel * layout->target_pixel;
            store_codes(layout, sums[row] + k, multipliers, at, pixels - pixel);
        }
    }
}
