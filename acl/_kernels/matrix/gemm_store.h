/* The end of a register tile: its sums go to memory as they are, or as results. */
#pragma once

#include "matrix/gemm_job.h"
#include "simd/narrowing.h"

/* Whether a final tile may end in part of a vector. Elsewhere that would take branches for every row. */
#define STORES_PARTS (VEC_BYTES == 64)

#if STORES_PARTS
/* For 1 to 64 bytes. With no branch in it, the compiler keeps one copy of the code that follows. */
INLINE __mmask64 part_mask(ptrdiff_t bytes) { return UINT64_MAX >> (64 - bytes); }
#endif

/* These move no more than the constant `most` bytes, since a wide masked access is slow where it crosses a line. */
INLINE Vec load_part(int most, const char *source, ptrdiff_t bytes) {
#if STORES_PARTS
    if (most == 16) return (Vec)_mm512_castsi128_si512(_mm_maskz_loadu_epi8(part_mask(bytes), source));
    return (Vec)_mm512_maskz_loadu_epi8(part_mask(bytes), source);
#else
    return (void)bytes, v_load_first(source, most);
#endif
}

/* Stores from the `index`th `most` bytes of a vector. */
INLINE void store_part(int most, int index, char *target, Vec a, ptrdiff_t bytes) {
#if STORES_PARTS
    if (index * most & 32) a = v_swap_blocks(a, 2);
    if (index * most & 16) a = v_swap_blocks(a, 1);
    if (most == 16) _mm_mask_storeu_epi8(target, part_mask(bytes), FIRST_BLOCK(a));
    else if (most == 32) _mm256_mask_storeu_epi8(target, part_mask(bytes), _mm512_castsi512_si256((Ints)a));
    else _mm512_mask_storeu_epi8(target, part_mask(bytes), (Ints)a);
#else
    if (index * most >= BLOCK_BYTES) a = v_swap_blocks(a, 1);
    (void)bytes, memcpy(target, (const char *)&a + index * most % BLOCK_BYTES, most);
#endif
}

/* `last` is the number of columns in a row's last vector. Stores are slow enough to hide the clamping between them. */
INLINE void store_words(int rows, int vectors, int clamps, const TileJob *t, Sums sums, char *const *targets,
                        ptrdiff_t shift, ptrdiff_t last) {
    const Vec low = v_splat_f32(t->low), high = v_splat_f32(t->high);
    EACH_ROW {
        char *target = targets[row] + shift;
        EACH_VECTOR {
            const Vec words = clamps ? v_clamp(F32, sums[row][i], low, high) : sums[row][i];
            if (i + 1 < vectors) v_store(target + i * VEC_BYTES, words);
            else if (STORES_PARTS && vectors == 1 && last <= 4) store_part(BLOCK_BYTES, 0, target, words, 4 * last);
            else store_part(VEC_BYTES, 0, target + i * VEC_BYTES, words, 4 * last);
        }
    }
}

INLINE void add_residual_floats(int rows, int vectors, Sums sums, char *const *residuals, ptrdiff_t shift,
                                ptrdiff_t last) {
    EACH_ROW EACH_VECTOR {
        const char *source = residuals[row] + shift + i * VEC_BYTES;
        const Vec extra = i + 1 < vectors ? v_load(source) : load_part(VEC_BYTES, source, 4 * last);
        sums[row][i] = v_add(F32, sums[row][i], extra);
    }
}

INLINE void add_residual_codes(int rows, int vectors, const Codes *codes, Sums sums, char *const *residuals,
                               ptrdiff_t shift, ptrdiff_t last) {
    const int lanes = v_lanes(S32);
    const Vec flip = v_splat(S32, codes->residual_flip), offset = v_splat(S32, codes->residual_offset);
    const Vec scale = v_splat_f32(codes->residual_scale);
    EACH_ROW EACH_VECTOR {
        const char *source = residuals[row] + shift + i * lanes;
        const Vec bytes = i + 1 < vectors ? v_load_first(source, lanes) : load_part(lanes, source, last);
        const Vec extra = v_s32_to_f32(v_sub(S32, v_xor(v_widen_quarter(U8, bytes), flip), offset));
        sums[row][i] = v_add(F32, sums[row][i], v_mul(F32, extra, scale));
    }
}

/* Four vectors are narrowed together, from as many rows as that takes. */
INLINE void store_codes(int rows, int vectors, const Codes *codes, Sums sums, char *const *targets, ptrdiff_t shift,
                        ptrdiff_t last) {
    const int lanes = v_lanes(S32), width = vectors == 3 ? 4 : vectors, together = 4 / width;
    const int count = (rows + together - 1) / together;
    const Vec offset = v_broadcast(S32, &codes->offset);
    Vec bytes[MAX_MR];
    UNROLLED for (int n = 0; n < count; n++) {
        Vec words[4];
        UNROLLED for (int k = 0; k < 4; k++) {
            const int row = n * together + k / width, i = k % width;
            words[k] = row < rows && i < vectors ? v_round_to_s32(sums[row][i]) : words[k & (k - 1)];
        }
        bytes[n] = join_quarters(pack_codes(S8, words, offset));
    }
    if (codes->clamps) {
        const Vec low = v_broadcast(S32, &codes->low), high = v_broadcast(S32, &codes->high);
        UNROLLED for (int n = 0; n < count; n++) bytes[n] = v_clamp(S8, bytes[n], low, high);
    }
    if (codes->flip) {
        const Vec flip = v_broadcast(S32, &codes->flip);
        UNROLLED for (int n = 0; n < count; n++) bytes[n] = v_xor(bytes[n], flip);
    }
    const ptrdiff_t size = (vectors - 1) * lanes + last;
    if (together > 1 && rows % together == 0 && size == vectors * lanes && size == codes->pitch) {
        UNROLLED for (int n = 0; n < count; n++) v_store(targets[n * together] + shift, bytes[n]);
        return;
    }
    EACH_ROW store_part(vectors * lanes, row % together, targets[row] + shift, bytes[row / together], size);
}

/* How the tiles of one column end. */
typedef struct {
    ptrdiff_t shift, last; /* From a row's target to its words, and the columns in its last vector. */
    int adds_floats, clamps_floats;
} Ending;

INLINE Ending ending_of(Form form, int vectors, const TileJob *t, ptrdiff_t column) {
    const ptrdiff_t lanes = v_lanes(F32), left = t->columns - column - (vectors - 1) * lanes;
    const int gives_floats = (is_float_form(form) || (has_bytes(form) && t->multipliers)) && t->is_final;
    return (Ending){
        .shift = t->target_shift + 4 * column,
        .last = STORES_PARTS && t->is_final && left < lanes ? left : lanes,
        .adds_floats = gives_floats && t->residuals,
        .clamps_floats = gives_floats && has_limits(t->low, t->high),
    };
}

INLINE void finish_tile(Form form, int rows, int vectors, const TileJob *t, Ending ending, Sums sums, ptrdiff_t first,
                        ptrdiff_t column) {
    const ptrdiff_t lanes = v_lanes(F32), last = ending.last, shift = ending.shift;
    char *const *targets = opaque(t->targets + first);
    if (has_bytes(form) && t->multipliers) {
        if (t->row_terms) EACH_ROW {
            const Vec term = v_broadcast(S32, t->row_terms + first + row);
            EACH_VECTOR sums[row][i] = v_sub(S32, sums[row][i], term);
        }
        EACH_VECTOR {
            const Vec multipliers = v_load(t->multipliers + column + i * lanes);
            EACH_ROW sums[row][i] = v_mul(F32, v_s32_to_f32(sums[row][i]), multipliers);
        }
        if (!IS_SCALAR && t->codes) {
            const ptrdiff_t code_shift = t->target_shift + column;
            if (t->residuals)
                add_residual_codes(rows, vectors, t->codes, sums, opaque(t->residuals + first), code_shift, last);
            return store_codes(rows, vectors, t->codes, sums, targets, code_shift, last);
        }
        EACH_VECTOR {
            const Vec biases = v_load(t->biases + column + i * lanes);
            EACH_ROW sums[row][i] = v_add(F32, sums[row][i], biases);
        }
    }
    if (ending.adds_floats) add_residual_floats(rows, vectors, sums, opaque(t->residuals + first), shift, last);
    if (ending.clamps_floats) store_words(rows, vectors, 1, t, sums, targets, shift, last);
    else store_words(rows, vectors, 0, t, sums, targets, shift, last);
}

/* Short tiles are many and do little of the work, so they share the code that finishes them. */
static __attribute__((noinline)) void finish_by_rows(Form form, int rows, int vectors, const TileJob *t, Sums sums,
                                                     ptrdiff_t first, ptrdiff_t column) {
    const Ending ending = ending_of(form, vectors, t, column);
    for (int row = 0; row < rows; row++) {
        if (vectors == 1 || IS_SCALAR) finish_tile(form, 1, 1, t, ending, sums + row, first + row, column);
        else if (vectors == 2) finish_tile(form, 1, 2, t, ending, sums + row, first + row, column);
        else if (vectors == 3) finish_tile(form, 1, 3, t, ending, sums + row, first + row, column);
        else finish_tile(form, 1, 4, t, ending, sums + row, first + row, column);
    }
}

INLINE void store_tile(Form form, int rows, int vectors, const TileJob *t, Ending ending, Sums sums, ptrdiff_t first,
                       ptrdiff_t column) {
    if (is_main_tile(form, rows, vectors) && form != S16_PAIRS) {
        finish_tile(form, rows, vectors, t, ending, sums, first, column);
    } else if (form != S16_PAIRS && (t->is_final || (has_bytes(form) && t->multipliers))) {
        Sums copied;
        EACH_ROW EACH_VECTOR copied[row][i] = sums[row][i];
        finish_by_rows(form, rows, vectors, t, copied, first, column);
    } else {
        store_words(rows, vectors, 0, t, sums, t->targets + first, ending.shift, v_lanes(F32));
    }
}
