/* Between lines that lie in rows and a buffer that has a line in each lane, a whole square of floats at a time. Fewer
 * lines than lanes pass through a square of their own. */
#pragma once

#include "simd/transpose.h"

/* Otherwise blocks of four floats are quicker, since they seldom straddle cache lines. But sixteen rows that fall in
 * or near one set of the cache would evict each other between their blocks. */
INLINE int suits_squares(ptrdiff_t pitch, ptrdiff_t lines) {
    return lines < SQUARE_SIDE ? lines > 1 : SQUARE_SIDE > 8 && (pitch & 2047) <= 16;
}

static __attribute__((noinline, unused))
void gather_squares(Vec *buffer, const int32_t *places, const char *rows, ptrdiff_t pitch, ptrdiff_t lines,
                    ptrdiff_t count) {
    Vec staged[SQUARE_SIDE], columns[SQUARE_SIDE];
    const int is_whole = lines == SQUARE_SIDE;
    memset(staged, 0, sizeof staged);
    for (; count; count--, rows += VEC_BYTES, places += SQUARE_SIDE) {
        for (ptrdiff_t line = 0; !is_whole && line < lines; line++) staged[line] = v_load(rows + line * pitch);
        load_square(columns, is_whole ? rows : (const char *)staged, is_whole ? pitch : VEC_BYTES);
        UNROLLED for (int i = 0; i < SQUARE_SIDE; i++) buffer[places[i]] = columns[i];
    }
}

/* From every `step`th vector of the buffer. The even and the odd ones each have a scale. */
static __attribute__((noinline, unused))
void scatter_squares(char *rows, ptrdiff_t pitch, ptrdiff_t lines, const Vec *buffer, ptrdiff_t step, float scale,
                     float odd_scale, ptrdiff_t count) {
    const Vec even = v_splat_f32(scale), odd = v_splat_f32(odd_scale);
    Vec staged[SQUARE_SIDE], columns[SQUARE_SIDE];
    const int is_whole = lines == SQUARE_SIDE;
    for (; count; count--, rows += VEC_BYTES, buffer += SQUARE_SIDE * step) {
        UNROLLED for (int i = 0; i < SQUARE_SIDE; i++) columns[i] = v_mul(F32, buffer[i * step], i % 2 ? odd : even);
        store_square(is_whole ? rows : (char *)staged, is_whole ? pitch : VEC_BYTES, columns);
        for (ptrdiff_t line = 0; !is_whole && line < lines; line++) v_store(rows + line * pitch, staged[line]);
    }
}
