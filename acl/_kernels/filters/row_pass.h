/* The loop of an image filter's pass over one row, unrolled so that its totals, taps and weights stay in registers.
 * A step makes VEC_BYTES elements. The last one steps back, so taps and target must have room for one whole step. */
#pragma once

#include "simd/simd.h"

typedef struct {
    size_t run; /* The function. */
    ptrdiff_t taps;
    size_t offsets; /* Of a horizontal pass's taps, in scratch. */
    size_t weights; /* Four bytes each. A symmetric pass has the centre's and those after it. */
    ptrdiff_t count; /* Elements. */
    int operand; /* What it writes: an output's row, or if 0, scratch from `target` on. */
    ptrdiff_t target;
    ptrdiff_t line_bytes; /* The distance between its results, if it has several. */
    ptrdiff_t ahead_bytes; /* The size of an element of the row that it prefetches, or 0. */
    int64_t bias, multiplier;
    int shift;
    float divisor;
} Pass;

typedef struct {
    ptrdiff_t taps;
    size_t base;
    const ptrdiff_t *offsets; /* Tap i starts at base + offsets[i]. */
    char *target;
    const char *ahead; /* The row of an operand that is needed next. */
} PassRow;

typedef Vec (*Start)(Lane lane, Vec x, Vec weight);
typedef Vec (*Join)(Lane lane, Vec total, Vec x, Vec mirror, Vec weight);
typedef Vec (*Finish)(Lane lane, Vec total, const Pass *how);

enum { MOST_UNROLLED_TAPS = 7 };

INLINE const char *tap_of(const PassRow *row, ptrdiff_t tap) { return (const char *)(row->base + row->offsets[tap]); }

/* Memory is busy during every pass only if each fetches for the next. */
INLINE void fetch_ahead(const char *row, ptrdiff_t at, ptrdiff_t item_bytes) {
    row += at * item_bytes;
    v_prefetch(row);
    if (item_bytes * VEC_BYTES > 64) v_prefetch(row + 64);
    if (item_bytes * VEC_BYTES > 128) v_prefetch(row + 128), v_prefetch(row + 192);
}

/* Where the second step starts, so that it and those after it store whole cache lines. */
INLINE ptrdiff_t aligning_step(const char *target, ptrdiff_t step, int item_bytes) {
    return step - (size_t)target % VEC_BYTES / item_bytes;
}

INLINE void store_totals(Lane result, Lane lane, char *target, Vec *totals) {
    int vectors = lane_bytes(lane);
    UNROLLED for (; vectors > lane_bytes(result); vectors /= 2)
        UNROLLED for (int i = 0; i < vectors / 2; i++)
            totals[i] = v_narrow(vectors == 2 ? U8 : result == U16 ? U16 : S16, totals[2 * i], totals[2 * i + 1]);
    UNROLLED for (int i = 0; i < vectors; i++) v_store(target + i * VEC_BYTES, totals[i]);
}

/* target = finish(join(... join(start(tap 0), tap 1) ..., tap n)), in `lane`, from elements of type `stored`.
 * A symmetric pass starts at the centre and joins two taps at a time. `known` is the number of taps, or 0. */
INLINE void fold_taps(const Pass *pass, const PassRow *given, int known, Lane stored, Lane lane, Lane result,
                      int symmetric, Start start, Join join, Finish finish) {
    const Pass how = *pass;
    const PassRow row = *given;
    const ptrdiff_t taps = known ? known : row.taps, centre = symmetric ? taps >> 1 : 0, lanes = v_lanes(lane);
    const ptrdiff_t last = how.count > VEC_BYTES ? how.count - VEC_BYTES : 0;
    const uint32_t *table = (const uint32_t *)how.weights;
    const char *after[MOST_UNROLLED_TAPS], *before[MOST_UNROLLED_TAPS];
    Vec weights[MOST_UNROLLED_TAPS], totals[4];
    const int kept = known ? known - centre : 1;
    UNROLLED for (int tap = 0; tap < kept; tap++) {
        after[tap] = tap_of(&row, centre + tap);
        before[tap] = symmetric ? tap_of(&row, centre - tap) : after[tap];
        weights[tap] = v_broadcast(U32, table + tap);
    }
#define EACH_VECTOR UNROLLED for (int i = 0; i < lane_bytes(lane); i++)
#define LOAD(tap) v_load_as(lane, stored, (tap) + (at + i * lanes) * lane_bytes(stored), lanes)
    for (ptrdiff_t at = 0, next = aligning_step(row.target, VEC_BYTES, lane_bytes(result));; next += VEC_BYTES) {
        fetch_ahead(row.ahead, at, how.ahead_bytes);
        EACH_VECTOR totals[i] = start(lane, LOAD(after[0]), weights[0]);
        if (known) {
            UNROLLED for (int tap = 1; tap < kept; tap++)
                EACH_VECTOR totals[i] = join(lane, totals[i], LOAD(after[tap]), LOAD(before[tap]), weights[tap]);
        } else {
            for (ptrdiff_t tap = 1; tap < taps - centre; tap++) {
                const char *x = tap_of(&row, centre + tap), *mirror = symmetric ? tap_of(&row, centre - tap) : x;
                const Vec weight = v_broadcast(U32, table + tap);
                EACH_VECTOR totals[i] = join(lane, totals[i], LOAD(x), LOAD(mirror), weight);
            }
        }
        EACH_VECTOR totals[i] = finish(lane, totals[i], &how);
        store_totals(result, lane, row.target + at * lane_bytes(result), totals);
        if (at == last) return;
        at = next < last ? next : last;
    }
#undef EACH_VECTOR
#undef LOAD
}
