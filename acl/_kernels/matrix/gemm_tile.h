/* The register tiles of GEMM, in every shape, and the loops that cover a block of the result with them. */
#pragma once

#include "matrix/gemm_columns.h"
#include "matrix/gemm_halves.h"
#include "matrix/gemm_held.h"
#include "matrix/gemm_job.h"
#include "matrix/gemm_octets.h"
#include "matrix/gemm_small_quads.h"
#include "matrix/gemm_store.h"

#define STRIP_ROWS 48 /* They pass all columns before the next rows do, so that results are written nearly in order. */
#define SWEPT_STEPS 8 /* The KC that the planner gives one row of unpacked weights. */

INLINE void add_step(Form form, int rows, int vectors, Sums sums, const char **inputs, ptrdiff_t at,
                     const char *weights, ptrdiff_t panel_stride, ptrdiff_t bytes) {
    Vec loaded[MAX_NR_VECTORS];
    EACH_VECTOR
        loaded[i] = bytes < VEC_BYTES ? v_load_first(weights, bytes) : load_weights(form, weights + i * panel_stride);
    EACH_ROW add_products(form, vectors, sums[row], inputs[row] + at, loaded);
}

/* Only tiles that do most of the work are unrolled, since there are so many. */
INLINE int steps_unrolled(Form form, int rows, int vectors) {
    if (IS_SCALAR || !is_main_tile(form, rows, vectors)) return 1;
    const int steps = vectors > 2 && !IS_NEON ? 2 : 4;
    return form == FLOATS || HAS_DOT_PRODUCT ? steps : steps / 2; /* The others take several instructions a product. */
}

INLINE void sum_tile(Form form, int rows, int vectors, int is_plain, const TileJob *t, Sums sums, const char **inputs,
                     const char *run, ptrdiff_t ahead) {
    const int unrolled = steps_unrolled(form, rows, vectors);
    /* One row reads its own weights as fast as they come, so fetching others would only hold it up. */
    const int fetches = !is_plain && rows > 1 && 2 * vectors > shape_of(form).vectors;
    const ptrdiff_t panel_stride = t->panel_stride, step = step_bytes(form);
    ptrdiff_t start = t->input_shift, runs = t->runs;
    do {
        const ptrdiff_t stop = start + 4 * t->steps;
        const char *weights = run;
        ptrdiff_t at = start;
        for (; at < stop - 4 * (unrolled - 1); at += 4 * unrolled) {
            const char *next = fetches ? opaque(weights + ahead) : NULL;
            UNROLLED for (int k = 0; k < unrolled; k++, weights += step) {
                if (fetches && k * step % 64 == 0) __builtin_prefetch(next + k * step, 0, 2);
                add_step(form, rows, vectors, sums, inputs, at + 4 * k, weights, panel_stride, VEC_BYTES);
            }
        }
        for (; unrolled > 1 && at < stop; at += 4, weights += step)
            add_step(form, rows, vectors, sums, inputs, at, weights, panel_stride, VEC_BYTES);
        start += t->run_stride, run += t->weight_run_stride;
    } while (!is_plain && --runs);
}

/* Where a vector is a whole cache line, one row's weights come from the outer caches faster as one stream than as
 * several. Integers add up the same in any order, so partial sums of one panel can hide the products' latency. */
enum { PARTIAL_SUMS = 4, FEWEST_STREAMED_STEPS = 32 };

INLINE int streams_panels(Form form, int rows, const TileJob *t) {
    return VEC_BYTES == 64 && form == QUADS && rows == 1 && t->runs == 1 && t->steps >= FEWEST_STREAMED_STEPS;
}

INLINE Vec sum_panel(const TileJob *t, Vec initial, const char *inputs, const char *weights) {
    const ptrdiff_t stop = t->input_shift + 4 * t->steps;
    ptrdiff_t at = t->input_shift;
    Sums parts;
    UNROLLED for (int k = 0; k < PARTIAL_SUMS; k++) parts[k][0] = k ? v_zero() : initial;
    for (; at + 4 * PARTIAL_SUMS <= stop; at += 4 * PARTIAL_SUMS) {
        UNROLLED for (int k = 0; k < PARTIAL_SUMS; k++, weights += VEC_BYTES)
            add_step(QUADS, 1, 1, parts + k, &inputs, at + 4 * k, weights, 0, VEC_BYTES);
    }
    for (; at < stop; at += 4, weights += VEC_BYTES) add_step(QUADS, 1, 1, parts, &inputs, at, weights, 0, VEC_BYTES);
    UNROLLED for (int k = 1; k < PARTIAL_SUMS; k++) parts[0][0] = v_add(S32, parts[0][0], parts[k][0]);
    return parts[0][0];
}

INLINE void sum_unpacked_tile(int rows, int vectors, const TileJob *t, Sums sums, const char **inputs, ptrdiff_t column,
                              ptrdiff_t ahead) {
    const ptrdiff_t bytes = vectors == 1 ? 4 * (t->columns - column) : VEC_BYTES, steps = t->steps;
    const ptrdiff_t *row_offsets = t->row_offsets;
    const char *weights = t->weights + 4 * column;
    EACH_ROW inputs[row] += t->input_shift;
    for (ptrdiff_t k = 0; k < steps; k++) {
        const char *line = weights + row_offsets[k];
        if (ahead) EACH_VECTOR if (i * VEC_BYTES % 64 == 0) __builtin_prefetch(line + ahead + i * VEC_BYTES, 0, 2);
        add_step(FLOATS, rows, vectors, sums, inputs, 4 * k, line, VEC_BYTES, bytes);
    }
}

/* For one row, a tile's setup would cost as much as its few steps. This takes them along all columns instead. */
static void sweep_unpacked(const TileJob *t) {
    const ptrdiff_t *row_offsets = t->row_offsets, bytes = 4 * t->columns;
    const char *initial = t->initial, *lines[SWEPT_STEPS];
    char *target = t->targets[0] + t->target_shift;
    Vec inputs[SWEPT_STEPS];
    UNROLLED for (int k = 0; k < SWEPT_STEPS; k++)
        lines[k] = t->weights + row_offsets[k], inputs[k] = v_broadcast(F32, t->inputs[0] + t->input_shift + 4 * k);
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

/* Points or colours by a tiny matrix. Its weights stay in registers, and each row is a few instructions. */
enum { TINY_SIDE = 4 };

INLINE int is_tiny(Form form, const TileJob *t) {
    const int is_one_sum = t->runs == 1 && !t->initial_stride && !t->residuals;
    return !IS_SCALAR && is_float_form(form) && t->columns <= TINY_SIDE && t->steps && t->steps <= TINY_SIDE && is_one_sum;
}

INLINE void sweep_rows(int steps, Form form, TileJob t, ptrdiff_t count) {
    const Ending ending = ending_of(FLOATS, 1, &t, 0);
    const Vec initial = v_load(t.initial);
    const ptrdiff_t *row_offsets = t.row_offsets;
    Vec weights[TINY_SIDE];
    UNROLLED for (int k = 0; k < steps; k++)
        weights[k] = v_load_first(t.weights + (form == UNPACKED ? row_offsets[k] : k * VEC_BYTES), 4 * t.columns);
    for (ptrdiff_t row = 0; row < count; row++) {
        const char *inputs = t.inputs[row] + t.input_shift;
        Sums sums;
        sums[0][0] = initial;
        UNROLLED for (int k = 0; k < steps; k++) add_products(FLOATS, 1, sums[0], inputs + 4 * k, weights + k);
        store_words(1, 1, ending.clamps_floats, &t, sums, t.targets + row, ending.shift, ending.last);
    }
}

static __attribute__((noinline)) void multiply_by_tiny(Form form, const TileJob *t, ptrdiff_t count) {
    UNROLLED for (int steps = 1; steps <= TINY_SIDE; steps++)
        if (t->steps == steps) sweep_rows(steps, form, *t, count);
}

#define WIDEST_TILE(rows, nr_vectors) ((rows) <= 2 && !IS_SCALAR ? MAX_NR_VECTORS : (nr_vectors))

/* The tiles of one column, from row `first` down to `stop`. */
INLINE void run_tiles(Form form, int rows, int vectors, int is_plain, const TileJob *t, ptrdiff_t first, ptrdiff_t stop,
                      ptrdiff_t column) {
#if HAS_HALF_ARITHMETIC
    if (form == HALVES) return run_half_tiles(rows, vectors, t, first, stop, column);
#endif
    const Ending shared = ending_of(form, vectors, t, column); /* Only a plain tile has the registers to keep it. */
    const char *weights = t->weights + (size_t)column / v_lanes(F32) * t->panel_stride;
    const char *initial = t->initial + first * t->initial_stride + 4 * column;
    ptrdiff_t fetched = t->fetched;
    do {
        const char *inputs[MAX_MR];
        char *const *listed = opaque(t->inputs + first);
        const ptrdiff_t ahead = bytes_ahead(t, vectors, fetched);
        Sums sums;
        EACH_ROW inputs[row] = listed[row];
        if (is_main_tile(form, rows, vectors) && !t->initial_stride) {
            EACH_ROW EACH_VECTOR sums[row][i] = v_load(initial + i * VEC_BYTES); /* The rows share these loads. */
        } else EACH_ROW {
            EACH_VECTOR sums[row][i] = v_load(initial + i * VEC_BYTES);
            initial = opaque(initial + t->initial_stride);
        }
        if (form == UNPACKED) sum_unpacked_tile(rows, vectors, t, sums, inputs, column, fetched ? 0 : t->ahead);
#if HAS_MATRIX_PRODUCT
        else if (form == OCTETS) sum_octet_tile(rows, vectors, t, sums, inputs, column, ahead);
#endif
        else if (streams_panels(form, rows, t))
            EACH_VECTOR sums[0][i] = sum_panel(t, sums[0][i], inputs[0], weights + i * t->panel_stride);
        else sum_tile(form, rows, vectors, is_plain, t, sums, inputs, weights, ahead);
        const TileJob *job = opaque(t);
        const ptrdiff_t own = opaque_number(column);
        store_tile(form, rows, vectors, job, is_plain ? shared : ending_of(form, vectors, job, own), sums, first, own);
        first += rows, fetched++;
    } while (is_main_tile(form, rows, vectors) && first < stop);
}

/* Scheduling before register allocation moves loads up until the sums spill. */
#if defined(__GNUC__) && !defined(__clang__) && defined(__aarch64__)
#pragma GCC push_options
#pragma GCC optimize("no-schedule-insns")
#endif

/* The shapes that a form may have tiles of. Five or seven rows would lengthen the build for little gain. */
#define EACH_WIDTH(X, rows, ...) \
    X(rows, 1, __VA_ARGS__) X(rows, 2, __VA_ARGS__) X(rows, 3, __VA_ARGS__) X(rows, 4, __VA_ARGS__)
#define EACH_SHAPE(X, ...) \
    EACH_WIDTH(X, 1, __VA_ARGS__) EACH_WIDTH(X, 2, __VA_ARGS__) EACH_WIDTH(X, 3, __VA_ARGS__) \
    EACH_WIDTH(X, 4, __VA_ARGS__) EACH_WIDTH(X, 6, __VA_ARGS__) EACH_WIDTH(X, 8, __VA_ARGS__)

/* A constant expression, so that the compiler drops the other shapes before it inlines anything. */
#define HAS_TILE(form, rows, vectors, is_built, mr, nr_vectors, ...) \
    ((is_built) && (IS_SLIM(form, rows, vectors) || IS_TRIPLE(form, rows, vectors) \
                    || (rows <= (mr) && vectors <= WIDEST_TILE(rows, nr_vectors))))

#define DEFINE_TILE(rows, vectors, form, ...) \
    static __attribute__((unused)) void tile_##form##_##rows##x##vectors(const TileJob *t, ptrdiff_t first, \
                                                                         ptrdiff_t stop, ptrdiff_t column) { \
        if (HAS_TILE(form, rows, vectors, __VA_ARGS__)) run_tiles(form, rows, vectors, 0, t, first, stop, column); \
    }
#define LIST_TILE(rows, vectors, form, ...) \
    [form][rows - 1][vectors - 1] = \
        HAS_TILE(form, rows, vectors, __VA_ARGS__) ? tile_##form##_##rows##x##vectors : NULL,
#define DEFINE_TILES(...) EACH_SHAPE(DEFINE_TILE, __VA_ARGS__)
#define LIST_TILES(...) EACH_SHAPE(LIST_TILE, __VA_ARGS__)
EACH_FORM(DEFINE_TILES)
typedef void TileFunction(const TileJob *t, ptrdiff_t first, ptrdiff_t stop, ptrdiff_t column);
static TileFunction *const TILE_FUNCTIONS[COLUMNS][MAX_MR][MAX_NR_VECTORS] = {EACH_FORM(LIST_TILES)};

/* A *plain* tile has the full size, one run, and nothing to fetch. Most tiles are, and without
 * the other cases they take a twentieth less time, or a tenth where the depth is short. */
#define HAS_PLAIN_TILE(form, is_built) ((is_built) && form <= QUADS && !IS_SCALAR)
#define DEFINE_PLAIN_TILE(form, is_built, mr, nr_vectors, ...) \
    static __attribute__((unused)) void plain_##form(const TileJob *t, ptrdiff_t first, ptrdiff_t stop, ptrdiff_t column) { \
        if (HAS_PLAIN_TILE(form, is_built)) run_tiles(form, mr, nr_vectors, 1, t, first, stop, column); \
    }
#define LIST_PLAIN_TILE(form, is_built, ...) [form] = HAS_PLAIN_TILE(form, is_built) ? plain_##form : NULL,
EACH_FORM(DEFINE_PLAIN_TILE)
static TileFunction *const PLAIN_TILES[COLUMNS] = {EACH_FORM(LIST_PLAIN_TILE)};

#if defined(__GNUC__) && !defined(__clang__) && defined(__aarch64__)
#pragma GCC pop_options
#endif

/* The last two tiles share what is left evenly, since a small tile waits on its own sums. */
INLINE ptrdiff_t next_extent(ptrdiff_t left, ptrdiff_t most) {
    return left <= most ? left : left < 2 * most - 2 ? (left + 1) / 2 : most;
}

static __attribute__((unused)) void multiply_tiles(Form form, TileJob *t, ptrdiff_t count) {
    if (form == COLUMNS) return multiply_columns(t, count);
    if (form == COLUMNS_BY_TRANSPOSED) return multiply_columns_by_transposed(t, count);
    if (form == COLUMN_PER_ROW) return multiply_column_per_row(t, count);
    if (form == UNPACKED_TRANSPOSED) return multiply_transposed(t, count);
    if (form == UNPACKED && count == 1 && t->steps == SWEPT_STEPS && !t->is_final) return sweep_unpacked(t);
    if (is_tiny(form, t)) return multiply_by_tiny(form, t, count);
    const TileShape shape = shape_of(form);
    const ptrdiff_t mr = shape.rows, lanes = shape.lanes, panels = (size_t)(t->columns + lanes - 1) / lanes;
    /* Only a tile of one vector can read part of an unpacked one. */
    const ptrdiff_t whole = form == UNPACKED ? (ptrdiff_t)((size_t)t->columns / lanes) : panels;
    ptrdiff_t first = 0;
#if HAS_SMALL_QUADS
    if (form == QUADS) first = multiply_small_quads(t, count);
#endif
#if HAS_HELD_TILES
    if (form == QUADS) first = multiply_held(t, count);
#endif
    if (IS_SLIM(form, SLIM_MR, panels) && count - first >= 2 * SLIM_MR) {
        const ptrdiff_t stop = count - (count - first) % SLIM_MR;
        TILE_FUNCTIONS[form][SLIM_MR - 1][0](t, first, stop, 0);
        first = stop;
    }
    TileFunction *const plain_tile = t->runs == 1 ? PLAIN_TILES[form] : NULL;
    for (ptrdiff_t stop; first < count; first = stop) {
        const ptrdiff_t extent = next_extent(count - first, mr);
        const ptrdiff_t rows = extent > 4 && extent % 2 ? (extent + 1) / 2 : extent;
        const int fetches = t->fetched < shape.vectors, is_plain = plain_tile && rows == mr && !fetches;
        const ptrdiff_t most = plain_tile && fetches ? shape.vectors * mr : STRIP_ROWS;
        stop = first + rows;
        while (rows == mr && stop - first < most && next_extent(count - stop, rows) == rows) stop += rows;
        for (ptrdiff_t panel = 0, vectors; panel < panels; panel += vectors) {
            vectors = panel < whole ? next_extent(whole - panel, WIDEST_TILE(rows, shape.vectors)) : 1;
            const int is_triple = IS_TRIPLE(form, TRIPLE_MR, panels - panel) && (stop - first) % TRIPLE_MR == 0;
            if (is_triple) vectors = 3;
            if (is_plain && vectors == shape.vectors) plain_tile(t, first, stop, panel * lanes);
            else TILE_FUNCTIONS[form][(is_triple ? TRIPLE_MR : rows) - 1][vectors - 1](t, first, stop, panel * lanes);
        }
        t->fetched += (size_t)(stop - first + mr - 1) / mr;
    }
}
