/* The lanes that each verb takes. Any other is a compile error, where the verb would read it as some lane that it has.
 * Verbs that aren't listed look only at a lane's size and sign, and take them all. */
#pragma once

#include "simd/derived.h"
#include "simd/interleaving.h"

/* A call that is still there once constants have folded stops the build. Clang before 14 fails to load the module. */
#if __has_attribute(error)
__attribute__((error("this verb does not take this lane")))
#endif
void verb_lacks_lane(void);

INLINE Lane lane_if(int is_taken, Lane lane) {
    if (__builtin_constant_p(is_taken) && !is_taken) verb_lacks_lane();
    return lane;
}

#define LANE(lane) (1 << (lane))
#define one_of(lanes, lane) lane_if((lanes) & LANE(lane), lane)

enum {
    NUMBER_LANES = ~LANE(F16),
    FLOAT_LANES = LANE(F32) | LANE(F64),
    SHORT_INTEGER_LANES = LANE(U8) | LANE(S8) | LANE(U16) | LANE(S16),
    EIGHT_BYTE_LANES = LANE(U64) | LANE(S64) | LANE(F64),
};

#define v_add(lane, ...) v_add(one_of(NUMBER_LANES, lane), __VA_ARGS__)
#define v_sub(lane, ...) v_sub(one_of(NUMBER_LANES, lane), __VA_ARGS__)
#define v_mul(lane, ...) v_mul(one_of(NUMBER_LANES, lane), __VA_ARGS__)
#define v_add_sat(lane, ...) v_add_sat(one_of(NUMBER_LANES, lane), __VA_ARGS__)
#define v_sub_sat(lane, ...) v_sub_sat(one_of(NUMBER_LANES, lane), __VA_ARGS__)
#define v_abs(lane, ...) v_abs(one_of(NUMBER_LANES, lane), __VA_ARGS__)
#define v_min(lane, ...) v_min(one_of(NUMBER_LANES, lane), __VA_ARGS__)
#define v_max(lane, ...) v_max(one_of(NUMBER_LANES, lane), __VA_ARGS__)
#define v_minimum(lane, ...) v_minimum(one_of(NUMBER_LANES, lane), __VA_ARGS__)
#define v_maximum(lane, ...) v_maximum(one_of(NUMBER_LANES, lane), __VA_ARGS__)
#define v_clamp(lane, ...) v_clamp(one_of(NUMBER_LANES, lane), __VA_ARGS__)
#define v_equal(lane, ...) v_equal(one_of(NUMBER_LANES, lane), __VA_ARGS__)
#define v_less(lane, ...) v_less(one_of(NUMBER_LANES, lane), __VA_ARGS__)
#define v_less_equal(lane, ...) v_less_equal(one_of(NUMBER_LANES, lane), __VA_ARGS__)
#define v_div(lane, ...) v_div(one_of(FLOAT_LANES, lane), __VA_ARGS__)
#define v_fma(lane, ...) v_fma(one_of(FLOAT_LANES, lane), __VA_ARGS__)
#define v_sqrt(lane, ...) v_sqrt(one_of(FLOAT_LANES, lane), __VA_ARGS__)
#define v_round(lane, ...) v_round(one_of(FLOAT_LANES, lane), __VA_ARGS__)
#define v_floor(lane, ...) v_floor(one_of(FLOAT_LANES, lane), __VA_ARGS__)
#define v_ceil(lane, ...) v_ceil(one_of(FLOAT_LANES, lane), __VA_ARGS__)
#define v_trunc(lane, ...) v_trunc(one_of(FLOAT_LANES, lane), __VA_ARGS__)
#define v_either_nan(lane, ...) v_either_nan(one_of(FLOAT_LANES, lane), __VA_ARGS__)
#define v_average(lane, ...) v_average(one_of(LANE(U8) | LANE(U16), lane), __VA_ARGS__)
#define v_mul_high(lane, ...) v_mul_high(one_of(LANE(U16) | LANE(S16), lane), __VA_ARGS__)
#define v_mul_even(lane, ...) v_mul_even(one_of(LANE(U32) | LANE(S32), lane), __VA_ARGS__)
#define v_widen_low(lane, ...) v_widen_low(one_of(~EIGHT_BYTE_LANES, lane), __VA_ARGS__)
#define v_widen_high(lane, ...) v_widen_high(one_of(~EIGHT_BYTE_LANES, lane), __VA_ARGS__)
#define v_load_interleaved(lane, ...) v_load_interleaved(one_of(~EIGHT_BYTE_LANES, lane), __VA_ARGS__)
#define v_store_interleaved(lane, ...) v_store_interleaved(one_of(~EIGHT_BYTE_LANES, lane), __VA_ARGS__)
#define v_widen_quarter(lane, ...) v_widen_quarter(one_of(LANE(U8) | LANE(S8), lane), __VA_ARGS__)
#define v_pack(lane, ...) v_pack(one_of(SHORT_INTEGER_LANES, lane), __VA_ARGS__)
#define v_narrow(lane, ...) v_narrow(one_of(SHORT_INTEGER_LANES | LANE(F16) | LANE(F32), lane), __VA_ARGS__)

INLINE int can_load_as(Lane to, Lane from) {
    if (lane_bytes(to) < lane_bytes(from)) return 0;
    if (lane_is_float(to) == lane_is_float(from)) return 1;
    return to == F32 ? from != U32 : to == F64 && lane_bytes(from) < 8;
}

INLINE int can_store_as(Lane to, Lane from) {
    return lane_bytes(to) <= lane_bytes(from) && lane_is_float(to) == lane_is_float(from);
}

#define v_load_as(to, from, ...) v_load_as(lane_if(can_load_as(to, from), to), from, __VA_ARGS__)
#define v_store_as(to, from, ...) v_store_as(lane_if(can_store_as(to, from), to), from, __VA_ARGS__)
