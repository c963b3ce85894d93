/* An FFT by decimation in time, in place, of a line in each lane. Its input is in digit-reversed order. */
#pragma once

#include "simd/simd.h"

#define LARGEST_RADIX 61 /* Past this, Bluestein's method costs less than a butterfly. */
#define CACHED_BYTES 16384

typedef struct { Vec re, im; } Element;
typedef struct { float re, im; } Factor;

/* Joins `radix` transforms of `span` elements. `factors` has the roots of unity of `radix`, then `radix - 1` twiddles
 * for each of the span's elements. */
typedef struct {
    int radix;
    ptrdiff_t span;
    const Factor *factors;
} Stage;

INLINE Element element(Vec re, Vec im) { return (Element){re, im}; }
INLINE Element plus(Element a, Element b) { return (Element){v_add(F32, a.re, b.re), v_add(F32, a.im, b.im)}; }
INLINE Element minus(Element a, Element b) { return (Element){v_sub(F32, a.re, b.re), v_sub(F32, a.im, b.im)}; }
INLINE Element plus_i(Element a, Element b) { return (Element){v_sub(F32, a.re, b.im), v_add(F32, a.im, b.re)}; }
INLINE Element minus_i(Element a, Element b) { return (Element){v_add(F32, a.re, b.im), v_sub(F32, a.im, b.re)}; }
INLINE Vec negated(Vec a) { return v_xor(a, v_splat(U32, 1u << 31)); }
INLINE Element conjugate(Element a) { return (Element){a.re, v_sub(F32, v_zero(), a.im)}; }
INLINE Element repeated(const Factor *a) { return (Element){v_broadcast(F32, &a->re), v_broadcast(F32, &a->im)}; }

INLINE Element times(Element a, Element b) {
    return (Element){v_sub(F32, v_mul(F32, a.re, b.re), v_mul(F32, a.im, b.im)),
                     v_fma(F32, a.re, b.im, v_mul(F32, a.im, b.re))};
}

INLINE Element plus_scaled(Element total, Element a, Vec scale) {
    return (Element){v_fma(F32, a.re, scale, total.re), v_fma(F32, a.im, scale, total.im)};
}

INLINE void butterfly4(Element *out, ptrdiff_t step, Element a, Element b, Element c, Element d) {
    const Element even = plus(a, c), even_gap = minus(a, c), odd = plus(b, d), odd_gap = minus(b, d);
    out[0] = plus(even, odd);
    out[step] = minus_i(even_gap, odd_gap);
    out[2 * step] = minus(even, odd);
    out[3 * step] = plus_i(even_gap, odd_gap);
}

INLINE void butterfly8(Element *x) {
    const Vec root = v_splat_f32(0.70710678118654752f), minus_root = negated(root);
    Element even[4], odd[4];
    butterfly4(even, 1, x[0], x[2], x[4], x[6]);
    butterfly4(odd, 1, x[1], x[3], x[5], x[7]);
    const Element first = minus_i(odd[1], odd[1]), third = plus_i(odd[3], odd[3]);
    x[0] = plus(even[0], odd[0]), x[4] = minus(even[0], odd[0]);
    x[1] = plus_scaled(even[1], first, root), x[5] = plus_scaled(even[1], first, minus_root);
    x[2] = minus_i(even[2], odd[2]), x[6] = plus_i(even[2], odd[2]);
    x[3] = plus_scaled(even[3], third, minus_root), x[7] = plus_scaled(even[3], third, root);
}

INLINE Element twiddled(const Element *x, ptrdiff_t span, const Factor *twiddles, int j) {
    return span > 1 ? times(x[j * span], repeated(twiddles + j - 1)) : x[j];
}

/* Results j and radix - j share the sums of cosines and of sines. `EACH` is how its loops are unrolled. */
#define ODD_BUTTERFLY(name, most, EACH) \
    INLINE void name(int radix, Element *x, ptrdiff_t span, const Factor *twiddles, const Factor *roots) { \
        const Element first = x[0]; \
        Element sums[most / 2], gaps[most / 2], total = first; \
        EACH for (int j = 1; j <= radix / 2; j++) { \
            const Element a = twiddled(x, span, twiddles, j), b = twiddled(x, span, twiddles, radix - j); \
            sums[j - 1] = plus(a, b), gaps[j - 1] = minus(a, b), total = plus(total, sums[j - 1]); \
        } \
        x[0] = total; \
        EACH for (int k = 1; k <= radix / 2; k++) { \
            Element cosines = first, sines = {v_zero(), v_zero()}; \
            int angle = 0; \
            EACH for (int j = 0; j < radix / 2; j++) { \
                angle += angle + k < radix ? k : k - radix; \
                cosines = plus_scaled(cosines, sums[j], v_broadcast(F32, &roots[angle].re)); \
                sines = plus_scaled(sines, gaps[j], v_broadcast(F32, &roots[angle].im)); \
            } \
            x[k * span] = plus_i(cosines, sines), x[(radix - k) * span] = minus_i(cosines, sines); \
        } \
    }
ODD_BUTTERFLY(small_odd_butterfly, 5, UNROLLED)
ODD_BUTTERFLY(odd_butterfly, LARGEST_RADIX, )
#undef ODD_BUTTERFLY

/* `kind` is the radix as a constant, or 0 for any odd one. */
INLINE void join_spans(int kind, const Stage *stage, ptrdiff_t span, Element *x, ptrdiff_t count) {
    const int radix = kind ? kind : stage->radix;
    const Factor *roots = stage->factors;
    for (const Element *end = x + count; x < end; x += (radix - 1) * span) {
        const Factor *twiddles = roots + radix;
        for (const Element *stop = x + span; x < stop; x++, twiddles += radix - 1) {
            if (kind == 4)
                butterfly4(x, span, x[0], twiddled(x, span, twiddles, 1), twiddled(x, span, twiddles, 2),
                           twiddled(x, span, twiddles, 3));
            else if (kind) small_odd_butterfly(radix, x, span, twiddles, roots);
            else odd_butterfly(radix, x, span, twiddles, roots);
        }
    }
}

/* The radices 2 and 8 only ever come first, where there are no twiddles. */
static __attribute__((unused, noinline)) void run_stage(const Stage *stage, Element *x, ptrdiff_t count) {
    if (stage->radix == 8) {
        for (ptrdiff_t i = 0; i < count; i += 8) butterfly8(x + i);
    } else if (stage->radix == 2) {
        for (ptrdiff_t i = 0; i < count; i += 2) {
            const Element a = x[i], b = x[i + 1];
            x[i] = plus(a, b), x[i + 1] = minus(a, b);
        }
    } else if (stage->radix == 4 && stage->span == 1) join_spans(4, stage, 1, x, count);
    else if (stage->radix == 4 && stage->span > 1) join_spans(4, stage, stage->span, x, count);
    else if (stage->radix == 3 && stage->span > 1) join_spans(3, stage, stage->span, x, count);
    else if (stage->radix == 5 && stage->span > 1) join_spans(5, stage, stage->span, x, count);
    else join_spans(0, stage, stage->span, x, count);
}

/* Depth first, until the parts fit the cache. */
static __attribute__((unused)) void run_stages(const Stage *stages, int count, Element *x) {
    if (count == 0) return;
    const Stage *last = stages + count - 1;
    const ptrdiff_t length = last->radix * last->span;
    if (length * sizeof(Element) > CACHED_BYTES) {
        for (int part = 0; part < last->radix; part++) run_stages(stages, count - 1, x + part * last->span);
        stages = last;
    }
    for (; stages <= last; stages++) run_stage(stages, x, length);
}
