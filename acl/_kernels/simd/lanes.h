/* Lane types, and the few scalar helpers that every tier's header needs. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "simd/features.h"

#define INLINE static inline __attribute__((always_inline, unused))

/* For a loop whose count is a constant once it is inlined. Given a number, Clang unrolls too early, and never again. */
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* GCC copies a forced function whole before it folds constants, which for verbs of many lane types takes most of the
 * build. So its flags have it inline them later instead. The scalar tier's loops are left to the compiler's judgement. */
#if defined(ACL_LATE_INLINING) || IS_SCALAR
#define VERB static inline __attribute__((unused))
#else
#define VERB INLINE
#endif

/* acl.runtime.kernels.lane_of() follows this order. */
typedef enum { U8, S8, U16, S16, U32, S32, U64, S64, F16, F32, F64 } Lane;

INLINE int lane_is_float(Lane lane) { return lane >= F16; }
INLINE int lane_is_signed(Lane lane) { return lane < F16 && (lane & 1); }
INLINE int lane_bytes(Lane lane) { return lane >= F16 ? 2 << (lane - F16) : 1 << (lane >> 1); }
INLINE Lane lane_unsigned(Lane lane) { return (Lane)(lane >= F16 ? U16 + 2 * (lane - F16) : lane & ~1u); }
INLINE Lane lane_signed(Lane lane) { return (Lane)(lane_unsigned(lane) | 1); }
INLINE Lane lane_wider(Lane lane) { return (Lane)(lane + (lane >= F16 ? 1 : 2)); }

/* Integer lanes only. U64's highest value comes back as -1, which has its bits. */
INLINE int64_t lane_highest(Lane lane) { return (int64_t)(UINT64_MAX >> (64 - 8 * lane_bytes(lane) + (lane & 1))); }
INLINE int64_t lane_lowest(Lane lane) { return lane_is_signed(lane) ? ~lane_highest(lane) : 0; }

/* Up to 8 bytes as a little-endian number, reading no others. */
INLINE uint64_t read_bytes(const char *from, ptrdiff_t bytes) {
    if (bytes >= 4) {
        uint32_t head, tail;
        memcpy(&head, from, 4);
        memcpy(&tail, from + bytes - 4, 4);
        return head | (uint64_t)tail << 8 * (bytes - 4);
    }
    if (bytes <= 0) return 0;
    const uint8_t *byte = (const uint8_t *)from;
    return byte[0] | byte[bytes >> 1] << 8 * (bytes >> 1) | byte[bytes - 1] << 8 * (bytes - 1);
}

/* memcpy for at most 32 bytes, as two overlapping moves and no call. */
INLINE void copy_short(char *to, const char *from, ptrdiff_t bytes) {
    __asm__("" : "+r"(from), "+r"(to)); /* Hides the objects' sizes, or GCC warns about branches that never run. */
#define BOTH_ENDS(size) (memcpy(to, from, size), memcpy(to + bytes - size, from + bytes - size, size))
    if (bytes >= 16) BOTH_ENDS(16);
    else if (bytes >= 8) BOTH_ENDS(8);
    else if (bytes >= 4) BOTH_ENDS(4);
    else if (bytes >= 2) BOTH_ENDS(2);
    else if (bytes == 1) *to = *from;
#undef BOTH_ENDS
}
