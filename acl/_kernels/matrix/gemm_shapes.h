/* The forms of packed weights, and the shape of the register tile that multiplies each. */
#pragma once

#include "simd/halves.h"

/* How the weights lie, and so what one step multiplies. */
typedef enum {
    FLOATS,                /* One float32 by float32, from a panel. */
    S16_PAIRS,             /* Two S16 by S16. */
    S8_PAIRS,              /* Two S16 by S8, which are widened as they are loaded. */
    QUADS,                 /* Four bytes by S8. Without a dot product, 255 times two adjacent weights must fit S16. */
    OCTETS,                /* As QUADS, with every two steps of a run zipped. See gemm_octets.h. */
    HALVES,                /* One float16 by float16, summed in float16 for a while. See gemm_halves.h. */
    UNPACKED,              /* As FLOATS, from rows of weights that lie anywhere. */
    COLUMNS,               /* Float32 with the vectors along the depth, for few columns. See gemm_columns.h. */
    COLUMNS_BY_TRANSPOSED, /* The same sums, of inputs whose rows lie side by side. */
    COLUMN_PER_ROW,        /* The same sums, for a batch of dot products: row i meets only column i. */
    UNPACKED_TRANSPOSED    /* As FLOATS, from columns of weights, for at most TRANSPOSED_MR rows. */
} Form;

/* The form that codes are packed in. Without a dot product, a matrix whose weights are too large for QUADS becomes
 * S8_PAIRS. */
#define CODE_FORM (HAS_MATRIX_PRODUCT ? OCTETS : HAS_DOT_PRODUCT || IS_X86 ? QUADS : S8_PAIRS)

typedef struct {
    int rows, vectors; /* Of a full tile. A panel is one vector wide, so any width will do. */
    int lanes;         /* The columns in a vector. */
    int input_step;    /* The bytes of an input row in one step. */
    int depth;         /* How much of the depth one instruction sums. */
} TileShape;

#define MAX_MR 8
#define MAX_NR_VECTORS 4 /* For one or two rows, which need more sums in flight. */

/* Sums of 32 bits take three quarters of the registers. */
#define WORD_MR (IS_SCALAR ? 2 : 6)
#define WORD_VECTORS (IS_SCALAR ? 1 : VEC_REGISTERS / 8)

/* Each form, whether this tier has its tiles, and their shape. Rows are 1 to 4, 6 or 8. */
#define EACH_FORM(X) \
    X(FLOATS,    1,                    WORD_MR, WORD_VECTORS, VEC_BYTES / 4, 4, 1) \
    X(UNPACKED,  1,                    WORD_MR, WORD_VECTORS, VEC_BYTES / 4, 4, 1) \
    X(S16_PAIRS, 1,                    WORD_MR, WORD_VECTORS, VEC_BYTES / 4, 4, 2) \
    X(S8_PAIRS,  !HAS_DOT_PRODUCT,     WORD_MR, WORD_VECTORS, VEC_BYTES / 4, 4, 2) \
    X(QUADS,     CODE_FORM == QUADS,   WORD_MR, WORD_VECTORS, VEC_BYTES / 4, 4, HAS_DOT_PRODUCT ? 4 : 2) \
    X(OCTETS,    CODE_FORM == OCTETS,  WORD_MR, WORD_VECTORS, VEC_BYTES / 4, 4, 8) \
    X(HALVES,    HAS_HALF_ARITHMETIC,  8,       2,            VEC_BYTES / 2, 2, 1)

/* The forms from COLUMNS on have loops of their own, and are planned as FLOATS are. */
INLINE TileShape shape_of(Form form) {
    TileShape shape = {0};
#define CHOOSE_SHAPE(row, is_built, ...) \
    if (row == FLOATS || ((is_built) && form == row)) shape = (TileShape){__VA_ARGS__};
    EACH_FORM(CHOOSE_SHAPE)
#undef CHOOSE_SHAPE
    return shape;
}
