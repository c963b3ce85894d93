/* A 3x3 window slides along a band of rows, over a whole vector of channels. Its words stay in registers, so nothing is
 * staged. Zipping leaves the channels out of order, and packing the results puts them back. */
#pragma once

#include "convolution/depthwise_words.h"
#include "simd/opaque.h"

enum {
    CAN_SLIDE = HAS_DOT_PRODUCT && VEC_BYTES == 64, /* It takes 32 registers, and a packed group must be one vector. */
    SLIDING_SIZE = 3,
    COLUMNS_AHEAD = 4,
};

typedef struct {
    Vec padding;         /* As WORD_LANE. */
    const char *rows[4]; /* NULL for padding. */
    ptrdiff_t pixel, width;
    ptrdiff_t column; /* The next one to load. */
    ptrdiff_t result_rows, pixels;
    const char *packed; /* Four groups. */
    const float *multipliers;
    char *target;
} Slider;

/* The channel in a lane of one of a column's four vectors of words. */
INLINE ptrdiff_t zipped_channel(ptrdiff_t quarter, ptrdiff_t lane) {
    return lane / 4 * BLOCK_BYTES + 4 * quarter + lane % 4;
}

INLINE void load_column(Lane lane, int height, Slider *s, Vec *words) {
    const int is_inside = (size_t)s->column < (size_t)s->width;
    const ptrdiff_t at = s->column++ * s->pixel;
    const Vec flip = v_splat(U8, lane == WORD_LANE ? 0 : 128); /* The top bit turns U8 into S8, and back. */
    Vec codes[4];
    UNROLLED for (int row = 0; row < height; row++) {
        codes[row] = s->padding;
        if (__builtin_expect(is_inside && s->rows[row], 1)) {
            codes[row] = v_xor(v_load(s->rows[row] + at), flip);
            v_prefetch(s->rows[row] + at + COLUMNS_AHEAD * s->pixel + VEC_BYTES - 1);
        }
    }
    if (height == 3) codes[3] = codes[2]; /* Its weights are 0. */
    zip_words(words, codes);
}

/* The weights don't fit in registers, and a load of their own would cost a twelfth of the time. */
INLINE Vec add_stored_products(Vec sums, Vec words, const char *weights) {
#ifdef VNNI_ENCODING
    __asm__(VNNI_ENCODING "vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(words), "m"(*(const char (*)[VEC_BYTES])weights));
    return sums;
#else
    return add_word_products(sums, words, v_load(weights));
#endif
}

INLINE void slide(WordLayout layout, int rows, int stride, Slider s) {
    const ptrdiff_t group_bytes = (BIAS_ROWS + SLIDING_SIZE * rows) * GROUP_BYTES;
    const ptrdiff_t target_row = s.result_rows == 1 ? 0 : layout.target_row;
    Vec words[SLIDING_SIZE][4], biases[4], multipliers[4];
    UNROLLED for (int k = 0; k < 4; k++) {
        biases[k] = v_load(s.packed + k * group_bytes);
        multipliers[k] = v_load_blocks(s.multipliers + 4 * k, 4 * BLOCK_BYTES);
    }
    UNROLLED for (int tap = stride; tap < SLIDING_SIZE; tap++) load_column(layout.lane, rows + 2, &s, words[tap]);
    for (; s.pixels; s.pixels--, s.target += layout.target_pixel) {
        UNROLLED for (int tap = 0; tap < SLIDING_SIZE; tap++) {
            if (tap + stride >= SLIDING_SIZE) load_column(layout.lane, rows + 2, &s, words[tap]);
            else UNROLLED for (int k = 0; k < 4; k++) words[tap][k] = words[tap + stride][k];
        }
        const char *packed = opaque(s.packed);
        Vec sums[2][4];
        UNROLLED for (int k = 0; k < 4; k++) {
            const char *weights = packed + k * group_bytes + BIAS_ROWS * GROUP_BYTES;
            UNROLLED for (int row = 0; row < rows; row++) {
                Vec sum = biases[k];
                UNROLLED for (int tap = 0; tap < SLIDING_SIZE; tap++)
                    sum = add_stored_products(sum, words[tap][k], weights + (tap * rows + row) * GROUP_BYTES);
                sums[row][k] = v_s32_to_f32(sum);
            }
        }
        if (__builtin_expect(layout.has_large_biases, 0)) {
            UNROLLED for (int row = 0; row < rows; row++) UNROLLED for (int k = 0; k < 4; k++)
                sums[row][k] = v_add(F32, sums[row][k], v_load(packed + k * group_bytes + GROUP_BYTES));
        }
        /* From the bottom up, so that the first row overwrites a second that the result lacks. */
        UNROLLED for (int row = rows - 1; row >= 0; row--)
            v_store(s.target + row * target_row, packed_codes(&layout, sums[row], multipliers));
    }
}

/* The weights are packed for so many `rows`. A `stride` of 2 needs those to be 1. */
static __attribute__((noinline, unused))
void slide_along(int rows, int stride, const WordLayout *layout, const Slider *s) {
    if (rows == 2) WITH_KNOWN_FLAGS(slide, *layout, 2, 1, *s);
    else if (stride == 1) WITH_KNOWN_FLAGS(slide, *layout, 1, 1, *s);
    else WITH_KNOWN_FLAGS(slide, *layout, 1, 2, *s);
}
