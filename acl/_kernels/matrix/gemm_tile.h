/* Register tiles: rows of input times panels of weights. A panel is one vector wide, so a tile may take any number. */
#pragma once

#include "matrix/gemm_step.h"

#define TILE_ROWS (IS_SCALAR ? 2 : 6)
#define TILE_VECTORS (IS_SCALAR ? 1 : VEC_REGISTERS / 8)
#define STRIP_ROWS 48 /* They pass all columns before the next rows do, so that results are written nearly in order. */
#define SWEPT_STEPS 8 /* The chunk of the depth that the planner gives one row of loose weights. */
#define WIDEST_TILE 4 /* For one or two rows, which need more sums in flight. */

/* How real values become 8-bit codes. They are rounded, offset and clamped as S8, and then XORed with `flip`. */
typedef struct {
    uint32_t offset, low, high, flip; /* The offset twice, as S16, and the others four times. */
    int32_t residual_flip, residual_offset; /* The same for the residual, read as U8. */
    float residual_scale;
} Codes;

typedef struct {
    /* Row i is `runs` runs of `steps` steps, from `inputs[i] + input_shift` on. */
    char **inputs;
    ptrdiff_t input_shift, runs, run_stride, steps;
    const char *weights;
    ptrdiff_t columns, panel_stride, weight_run_stride;
    const void *loose_rows; /* A ptrdiff_t per step, for where its loose weights lie. They have one run. */
    /* The weights that are needed next lie `ahead` bytes on. Each row of tiles fetches one more panel of them,
     * except that the first fetches all loose ones. */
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
} Tiles;

typedef Vec Sums[6][WIDEST_TILE];

#define EACH_ROW UNROLLED for (int row = 0; row < rows; row++)
#define EACH_VECTOR UNROLLED for (int i = 0; i < vectors; i++)

/* Hides where a pointer comes from. Otherwise the compiler works out each offset from it early, and spills them. */
INLINE const void *opaque(const void *pointer) {
    __asm__ volatile("" : "+r"(pointer));
    return pointer;
}

INLINE void add_step(Form form, int rows, int vectors, Sums sums, const char **inputs, ptrdiff_t at,
                     const char *weights, ptrdiff_t panel_stride, ptrdiff_t bytes) {
    Vec loaded[WIDEST_TILE];
    EACH_VECTOR
        loaded[i] = bytes < VEC_BYTES ? v_load_first(weights, bytes) : load_weights(form, weights + i * panel_stride);
    EACH_ROW add_products(form, vectors, sums[row], inputs[row] + at, loaded);
}

/* Only tiles that do most of the work are unrolled, since there are so many. */
INLINE int steps_unrolled(Form form, int rows, int vectors) {
    if (IS_SCALAR || rows < TILE_ROWS) return 1;
    const int steps = vectors > 2 && !ON_NEON ? 2 : 4;
    return form == FLOATS || HAS_DOT_PRODUCT ? steps : steps / 2; /* The others take several instructions a product. */
}

INLINE void sum_tile(Form form, int rows, int vectors, const Tiles *t, Sums sums, const char **inputs, ptrdiff_t column,
                     ptrdiff_t ahead) {
    const int unrolled = steps_unrolled(form, rows, vectors);
    const ptrdiff_t panel_stride = t->panel_stride, step = step_bytes(form);
    const char *run = t->weights + (size_t)column / v_lanes(F32) * panel_stride;
    ptrdiff_t start = t->input_shift, runs = t->runs;
    do {
        const ptrdiff_t stop = start + 4 * t->steps;
        const char *weights = run;
        ptrdiff_t at = start;
        for (; at < stop - 4 * (unrolled - 1); at += 4 * unrolled) {
            const char *next = opaque(weights + ahead);
            UNROLLED for (int k = 0; k < unrolled; k++, weights += step) {
                if (2 * vectors > TILE_VECTORS && k * step % 64 == 0) __builtin_prefetch(next + k * step, 0, 2);
                add_step(form, rows, vectors, sums, inputs, at + 4 * k, weights, panel_stride, VEC_BYTES);
            }
        }
        for (; unrolled > 1 && at < stop; at += 4, weights += step)
            add_step(form, rows, vectors, sums, inputs, at, weights, panel_stride, VEC_BYTES);
        start += t->run_stride, run += t->weight_run_stride;
    } while (--runs);
}

INLINE void sum_loose_tile(int rows, int vectors, const Tiles *t, Sums sums, const char **inputs, ptrdiff_t column,
                           ptrdiff_t ahead) {
    const ptrdiff_t bytes = vectors == 1 ? 4 * (t->columns - column) : VEC_BYTES, steps = t->steps;
    const ptrdiff_t *loose_rows = t->loose_rows;
    const char *weights = t->weights + 4 * column;
    EACH_ROW inputs[row] += t->input_shift;
    for (ptrdiff_t k = 0; k < steps; k++) {
        const char *line = weights + loose_rows[k];
        if (ahead) EACH_VECTOR if (i * VEC_BYTES % 64 == 0) __builtin_prefetch(line + ahead + i * VEC_BYTES, 0, 2);
        add_step(FLOATS, rows, vectors, sums, inputs, 4 * k, line, VEC_BYTES, bytes);
    }
}

/* For one row, a tile's setup would cost as much as its few steps. This takes them along all columns instead. */
static void sweep_loose_rows(const Tiles *t) {
    const ptrdiff_t *loose_rows = t->loose_rows, bytes = 4 * t->columns;
    const char *initial = t->initial, *lines[SWEPT_STEPS];
    char *target = t->targets[0] + t->target_shift;
    Vec inputs[SWEPT_STEPS];
    UNROLLED for (int k = 0; k < SWEPT_STEPS; k++)
        lines[k] = t->weights + loose_rows[k], inputs[k] = v_broadcast(F32, t->inputs[0] + t->input_shift + 4 * k);
    ptrdiff_t at = 0;
    for (; at + VEC_BYTES <= bytes; at += VEC_BYTES) {
        Vec sums = v_load(initial + at);
        UNROLLED for (int k = 0; k < SWEPT_STEPS; k++) sums = v_fma(F32, inputs[k], v_load(lines[k] + at), sums);
        v_store(target + at, sums);
    }
    if (at == bytes) return;
    Vec sums = v_load(initial + at);
    for (int k = 0; k < SWEPT_STEPS; k++) sums = v_fma(F32, inputs[k], v_load_first(lines[k] + at, bytes - at), sums);
    v_store(target + at, sums);
}

#include "matrix/gemm_store.h"

INLINE int widest_tile(int rows) { return rows <= 2 && !IS_SCALAR ? WIDEST_TILE : TILE_VECTORS; }

/* The tiles of one column, from row `first` down to `stop`. */
INLINE void run_tiles(Form form, int rows, int vectors, const Tiles *t, ptrdiff_t first, ptrdiff_t stop,
                      ptrdiff_t column) {
    ptrdiff_t fetched = t->fetched;
    do {
        const char *initial = t->initial + first * t->initial_stride + 4 * column, *inputs[6];
        char *const *listed = opaque(t->inputs + first);
        const ptrdiff_t ahead = fetched < vectors ? t->ahead + fetched * t->panel_stride : 0;
        Sums sums;
        EACH_ROW inputs[row] = listed[row];
        if (rows == TILE_ROWS && !t->initial_stride) {
            EACH_ROW EACH_VECTOR sums[row][i] = v_load(initial + i * VEC_BYTES); /* The rows share these loads. */
        } else EACH_ROW {
            EACH_VECTOR sums[row][i] = v_load(initial + i * VEC_BYTES);
            initial = opaque(initial + t->initial_stride);
        }
        if (form == LOOSE_FLOATS) sum_loose_tile(rows, vectors, t, sums, inputs, column, fetched ? 0 : t->ahead);
        else sum_tile(form, rows, vectors, t, sums, inputs, column, ahead);
        store_tile(form, rows, vectors, opaque(t), sums, first, (ptrdiff_t)opaque((void *)column));
        first += rows, fetched++;
    } while (rows == TILE_ROWS && first < stop);
}

INLINE int has_tile(Form form, int rows, int vectors) {
    const int is_used = form == QUADS ? HAS_QUADS : form != BYTE_PAIRS || !HAS_DOT_PRODUCT;
    return is_used && rows <= TILE_ROWS && vectors <= widest_tile(rows);
}

#include "matrix/gemm_lines.h"

/* Scheduling before register allocation moves loads up until the sums spill. */
#if defined(__GNUC__) && !defined(__clang__) && defined(__aarch64__)
#pragma GCC push_options
#pragma GCC optimize("no-schedule-insns")
#endif

#define EACH_WIDTH(X, form, rows) X(form, rows, 1) X(form, rows, 2) X(form, rows, 3) X(form, rows, 4)
#define EACH_SHAPE(X, form) \
    EACH_WIDTH(X, form, 1) EACH_WIDTH(X, form, 2) EACH_WIDTH(X, form, 3) EACH_WIDTH(X, form, 4) EACH_WIDTH(X, form, 6)
#define EACH_TILE(X) \
    EACH_SHAPE(X, FLOATS) EACH_SHAPE(X, WORD_PAIRS) EACH_SHAPE(X, BYTE_PAIRS) \
    EACH_SHAPE(X, QUADS) EACH_SHAPE(X, LOOSE_FLOATS)

#define DEFINE_TILE(form, rows, vectors) \
    static void tile_##form##_##rows##x##vectors(const Tiles *t, ptrdiff_t first, ptrdiff_t stop, ptrdiff_t column) { \
        if (has_tile(form, rows, vectors)) run_tiles(form, rows, vectors, t, first, stop, column); \
    }
#define LIST_TILE(form, rows, vectors) [form][rows - 1][vectors - 1] = tile_##form##_##rows##x##vectors,
EACH_TILE(DEFINE_TILE)
typedef void Tile(const Tiles *t, ptrdiff_t first, ptrdiff_t stop, ptrdiff_t column);
static Tile *const TILES[LINES][6][WIDEST_TILE] = {EACH_TILE(LIST_TILE)};

#if defined(__GNUC__) && !defined(__clang__) && defined(__aarch64__)
#pragma GCC pop_options
#endif

/* The last two tiles share what is left evenly, since a small tile waits on its own sums. */
INLINE ptrdiff_t next_extent(ptrdiff_t left, ptrdiff_t most) {
    return left <= most ? left : left < 2 * most - 2 ? (left + 1) / 2 : most;
}

/* No tile has five rows: that would lengthen the build for little gain. */
static __attribute__((unused)) void multiply_tiles(Form form, Tiles *t, ptrdiff_t count) {
    if (form == LINES) return multiply_lines(t, count);
    if (form == TURNED_LINES) return multiply_turned(t, count);
    if (form == LOOSE_FLOATS && count == 1 && t->steps == SWEPT_STEPS && !t->is_final) return sweep_loose_rows(t);
    const ptrdiff_t lanes = v_lanes(F32), panels = (size_t)(t->columns + lanes - 1) / lanes;
    /* Only a tile of one vector can read part of a loose one. */
    const ptrdiff_t whole = form == LOOSE_FLOATS ? (ptrdiff_t)((size_t)t->columns / lanes) : panels;
    for (ptrdiff_t first = 0, stop; first < count; first = stop) {
        const ptrdiff_t extent = next_extent(count - first, TILE_ROWS), rows = extent == 5 ? 3 : extent;
        stop = first + rows;
        while (rows == TILE_ROWS && stop - first < STRIP_ROWS && next_extent(count - stop, rows) == rows) stop += rows;
        for (ptrdiff_t panel = 0, vectors; panel < panels; panel += vectors) {
            vectors = panel < whole ? next_extent(whole - panel, widest_tile(rows)) : 1;
            TILES[form][rows - 1][vectors - 1](t, first, stop, panel * lanes);
        }
        t->fetched += (size_t)(stop - first + TILE_ROWS - 1) / TILE_ROWS;
    }
}
