/* The verbs that C's own operators can say. */
#pragma once

#include "simd/lanes.h"

#define EACH_INTEGER_LANE(X) \
    X(U8, uint8_t) X(S8, int8_t) X(U16, uint16_t) X(S16, int16_t) \
    X(U32, uint32_t) X(S32, int32_t) X(U64, uint64_t) X(S64, int64_t)
#define EACH_LANE(X) EACH_INTEGER_LANE(X) X(F32, float) X(F64, double)

#if IS_SCALAR
#define MEMBER(L, type) type L[VEC_BYTES / sizeof(type)];
typedef union { EACH_LANE(MEMBER) } Vec;
#undef MEMBER

#define EACH_INDEX(L, value) \
    ({ Vec result_; for (size_t i = 0; i < VEC_BYTES / sizeof *result_.L; i++) result_.L[i] = (value); result_; })
#define LANEWISE(L, a, op, b) EACH_INDEX(L, a.L[i] op b.L[i])
#define WITH_NUMBER(L, a, op, number) EACH_INDEX(L, a.L[i] op (number))
#define COMPARED(L, M, a, op, b) EACH_INDEX(M, -(a.L[i] op b.L[i]))
#define REPEATED(L, number) EACH_INDEX(L, number)
#define CONVERTED(TO, FROM, a) EACH_INDEX(TO, a.FROM[i])
#else
/* Float lanes underneath, so that float accumulators stay in their registers without casts. */
typedef float Vec __attribute__((vector_size(VEC_BYTES)));
#define VIEW(L, type) typedef type L##_lanes __attribute__((vector_size(VEC_BYTES)));
EACH_LANE(VIEW)
#undef VIEW

#define LANEWISE(L, a, op, b) ((Vec)((L##_lanes)a op (L##_lanes)b))
#define WITH_NUMBER(L, a, op, number) ((Vec)((L##_lanes)a op (number)))
#define COMPARED(L, M, a, op, b) LANEWISE(L, a, op, b)
#define REPEATED(L, number) ((Vec)((number) - (L##_lanes){0}))
#define CONVERTED(TO, FROM, a) ((Vec)__builtin_convertvector((FROM##_lanes)a, TO##_lanes))
#endif

INLINE ptrdiff_t v_lanes(Lane lane) { return VEC_BYTES / lane_bytes(lane); }

INLINE Vec v_load(const void *from) {
    Vec a;
    memcpy(&a, from, VEC_BYTES);
    return a;
}

INLINE void v_store(void *to, Vec a) { memcpy(to, &a, VEC_BYTES); }

VERB Vec v_splat(Lane lane, int64_t bits) {
    switch (lane_bytes(lane)) {
    case 1: return REPEATED(U8, (uint8_t)bits);
    case 2: return REPEATED(U16, (uint16_t)bits);
    case 4: return REPEATED(U32, (uint32_t)bits);
    default: return REPEATED(U64, (uint64_t)bits);
    }
}

VERB Vec v_splat_f32(float value) { return REPEATED(F32, value); }
VERB Vec v_splat_f64(double value) { return REPEATED(F64, value); }
INLINE Vec v_zero(void) { return v_splat(U32, 0); }

/* Signed lanes wrap as unsigned ones do. */
#define ARITHMETIC(name, op) \
    VERB Vec name(Lane lane, Vec a, Vec b) { \
        switch (lane) { \
        case U8: case S8: return LANEWISE(U8, a, op, b); \
        case U16: case S16: return LANEWISE(U16, a, op, b); \
        case U32: case S32: return LANEWISE(U32, a, op, b); \
        case U64: case S64: return LANEWISE(U64, a, op, b); \
        case F32: return LANEWISE(F32, a, op, b); \
        default: return LANEWISE(F64, a, op, b); \
        } \
    }
ARITHMETIC(v_add, +)
ARITHMETIC(v_sub, -)
ARITHMETIC(v_mul, *)
#undef ARITHMETIC

VERB Vec v_div(Lane lane, Vec a, Vec b) { return lane == F32 ? LANEWISE(F32, a, /, b) : LANEWISE(F64, a, /, b); }
VERB Vec v_s32_to_f32(Vec a) { return CONVERTED(F32, S32, a); }
VERB Vec v_trunc_to_s32(Vec a) { return CONVERTED(S32, F32, a); }

VERB Vec v_and(Vec a, Vec b) { return LANEWISE(U64, a, &, b); }
VERB Vec v_or(Vec a, Vec b) { return LANEWISE(U64, a, |, b); }
VERB Vec v_xor(Vec a, Vec b) { return LANEWISE(U64, a, ^, b); }
VERB Vec v_and_not(Vec a, Vec b) { return LANEWISE(U64, a, &~, b); }
VERB Vec v_not(Vec a) { return WITH_NUMBER(U64, a, ^, UINT64_MAX); }

#define SHIFT(name, Count, HOW, op, S8, S16, S32, S64) \
    VERB Vec name(Lane lane, Vec a, Count bits) { \
        const int sign = lane_is_signed(lane); \
        switch (lane_bytes(lane)) { \
        case 1: return sign ? HOW(S8, a, op, bits) : HOW(U8, a, op, bits); \
        case 2: return sign ? HOW(S16, a, op, bits) : HOW(U16, a, op, bits); \
        case 4: return sign ? HOW(S32, a, op, bits) : HOW(U32, a, op, bits); \
        default: return sign ? HOW(S64, a, op, bits) : HOW(U64, a, op, bits); \
        } \
    }
SHIFT(v_shift_left, int, WITH_NUMBER, <<, U8, U16, U32, U64)
SHIFT(v_shift_right, int, WITH_NUMBER, >>, S8, S16, S32, S64)
SHIFT(v_shift_left_each, Vec, LANEWISE, <<, U8, U16, U32, U64)
SHIFT(v_shift_right_each, Vec, LANEWISE, >>, S8, S16, S32, S64)
#undef SHIFT

#define COMPARISON(name, op) \
    VERB Vec name(Lane lane, Vec a, Vec b) { \
        switch (lane) { \
        case U8: return COMPARED(U8, S8, a, op, b); \
        case S8: return COMPARED(S8, S8, a, op, b); \
        case U16: return COMPARED(U16, S16, a, op, b); \
        case S16: return COMPARED(S16, S16, a, op, b); \
        case U32: return COMPARED(U32, S32, a, op, b); \
        case S32: return COMPARED(S32, S32, a, op, b); \
        case U64: return COMPARED(U64, S64, a, op, b); \
        case S64: return COMPARED(S64, S64, a, op, b); \
        case F32: return COMPARED(F32, S32, a, op, b); \
        default: return COMPARED(F64, S64, a, op, b); \
        } \
    }
COMPARISON(v_equal, ==)
COMPARISON(v_less, <)
COMPARISON(v_less_equal, <=)
#undef COMPARISON
