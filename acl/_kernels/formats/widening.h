/* float16 to float32 in the compiler's own vectors, since the baseline of x86 has no instruction for it. */
#pragma once

#include <stdint.h>
#include <string.h>

typedef uint16_t Halves __attribute__((vector_size(8)));
typedef int32_t Words __attribute__((vector_size(16)));
typedef float Singles __attribute__((vector_size(16)));

/* Of at most four. */
static inline void widen_few(const uint16_t *source, float *target, size_t count) {
    const int32_t rebias = (127 - 15) << 23;
    Halves halves = {0};
    memcpy(&halves, source, count * sizeof *source);
    Words bits = __builtin_convertvector(halves, Words), magnitude = bits & 0x7FFF;
    Words is_subnormal = magnitude < 0x400, is_special = magnitude >= 0x7C00;
    Words subnormal = (Words)(__builtin_convertvector(magnitude, Singles) * 0x1p-24f);
    Words normal = (magnitude << 13) + rebias + (rebias & is_special);
    Words singles = ((bits > 0x7FFF) & INT32_MIN) | (subnormal & is_subnormal) | (normal & ~is_subnormal);
    memcpy(target, &singles, count * sizeof *target);
}

static inline void widen_halves(const uint16_t *source, float *target, size_t count) {
    size_t done = 0;
    for (; done + 4 <= count; done += 4)
        widen_few(source + done, target + done, 4);
    if (done < count)
        widen_few(source + done, target + done, count % 4);
}
