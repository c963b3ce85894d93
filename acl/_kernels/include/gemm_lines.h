/* Products of few columns, which would leave most of a panel's lanes idle. Here each column is a line of float32 and
 * the vectors run along the depth. `steps` counts elements, and `panel_stride` leads from one column to the next. */
#pragma once

#define LINE_ROWS (VEC_REGISTERS == 32 ? 4 : 3)

INLINE void add_line_step(int rows, int vectors, Sums sums, const char **inputs, ptrdiff_t at, const char *weights,
                          ptrdiff_t line_stride, ptrdiff_t bytes) {
    Vec loaded[LINE_ROWS];
    EACH_ROW loaded[row] = v_load_first(inputs[row] + at, bytes);
    EACH_VECTOR {
        const Vec line = v_load_first(weights + i * line_stride, bytes);
        EACH_ROW sums[row][i] = v_fma(F32, loaded[row], line, sums[row][i]);
    }
}

/* The totals of four vectors, in the first four lanes. */
INLINE Vec totals_of(Vec *sums) {
    v_transpose_blocks(F32, sums);
    Vec totals = v_add(F32, v_add(F32, sums[0], sums[1]), v_add(F32, sums[2], sums[3]));
    if (VEC_BLOCKS > 2) totals = v_add(F32, totals, v_swap_blocks(totals, 2));
    return VEC_BLOCKS > 1 ? v_add(F32, totals, v_swap_blocks(totals, 1)) : totals;
}

INLINE void run_lines(int vectors, const Tiles *t, ptrdiff_t count) {
    const int rows = LINE_ROWS;
    const ptrdiff_t bytes = 4 * t->steps, whole = bytes & -VEC_BYTES, line_stride = t->panel_stride;
    for (ptrdiff_t first = 0; first < count; first += rows) {
        const char *inputs[LINE_ROWS];
        Sums sums;
        EACH_ROW inputs[row] = t->inputs[first + row < count ? first + row : first];
        EACH_ROW UNROLLED for (int i = 0; i < WIDEST_TILE; i++) sums[row][i] = v_zero();
        for (ptrdiff_t run = 0; run < t->runs; run++) {
            const char *weights = t->weights + run * t->weight_run_stride;
            const ptrdiff_t start = run * t->run_stride;
            for (ptrdiff_t at = 0; at < whole; at += VEC_BYTES)
                add_line_step(rows, vectors, sums, inputs, start + at, weights + at, line_stride, VEC_BYTES);
            if (whole < bytes)
                add_line_step(rows, vectors, sums, inputs, start + whole, weights + whole, line_stride, bytes - whole);
        }
        const Vec initial = v_load(t->initial);
        EACH_ROW if (first + row < count) v_store(t->targets[first + row], v_add(F32, totals_of(sums[row]), initial));
    }
}

static void multiply_lines(const Tiles *t, ptrdiff_t count) {
    switch (t->columns) {
    case 1: return run_lines(1, t, count);
    case 2: return run_lines(2, t, count);
    case 3: return run_lines(3, t, count);
    default: return run_lines(4, t, count);
    }
}
