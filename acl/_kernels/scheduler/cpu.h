/* Which instruction sets this CPU and its operating system support. Compiled for the baseline. */
#pragma once

#if defined(__x86_64__)
#include <cpuid.h>
#define HAS(feature) __builtin_cpu_supports(feature)
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

/* A number from macOS's sysctl, of 4 or 8 bytes. It is 0 if there is none, as on any other system. */
static inline long long sysctl_number(const char *name) {
    long long value = 0;
#ifdef __APPLE__
    size_t size = sizeof value;
    if (sysctlbyname(name, &value, &size, NULL, 0) != 0) return 0;
#endif
    return (void)name, value;
}

/* The family of an AMD processor, and 0 for any other maker's. */
static inline int family_of_amd(void) {
#if defined(__x86_64__)
    unsigned signature, b, c, d;
    __builtin_cpu_init();
    if (__builtin_cpu_is("amd") && __get_cpuid(1, &signature, &b, &c, &d))
        return (signature >> 8 & 15) + (signature >> 20 & 255);
#endif
    return 0;
}

/* Calls `report` with each feature's name and whether it is present. */
static void report_features(void (*report)(void *, const char *, int), void *context) {
#if defined(__x86_64__)
    /* The compiler's check also asks whether the system saves the wide registers. */
    unsigned a, b, c = 0, d;
    __builtin_cpu_init();
    __get_cpuid(1, &a, &b, &c, &d);
#define REPORT(feature) report(context, feature, HAS(feature))
    REPORT("ssse3"), REPORT("sse4.1"), REPORT("sse4.2"), REPORT("popcnt"), REPORT("avx"), REPORT("avx2"), REPORT("fma");
    report(context, "f16c", HAS("avx") && (c & bit_F16C));
    /* Older compilers' check doesn't know it. Leaf 7 says in EAX how many subleaves it has. */
    const int has_subleaf = __get_cpuid_count(7, 0, &a, &b, &c, &d) && a >= 1;
    if (has_subleaf) __cpuid_count(7, 1, a, b, c, d);
    report(context, "avxvnni", HAS("avx2") && has_subleaf && (a >> 4 & 1));
    REPORT("avx512f"), REPORT("avx512bw"), REPORT("avx512dq"), REPORT("avx512vl"), REPORT("avx512vnni");
#elif defined(__aarch64__)
    report(context, "neon", 1);
#if defined(__linux__)
    const unsigned long bits = getauxval(AT_HWCAP);
    report(context, "atomics", bits >> 8 & 1);
    report(context, "fp16", (bits >> 9 & 3) == 3); /* HWCAP_FPHP for scalars, and HWCAP_ASIMDHP for vectors. */
    report(context, "rdm", bits >> 12 & 1);
    report(context, "dotprod", bits >> 20 & 1);
    report(context, "i8mm", getauxval(AT_HWCAP2) >> 13 & 1);
#elif defined(__APPLE__)
    report(context, "atomics", sysctl_number("hw.optional.arm.FEAT_LSE"));
    report(context, "fp16", sysctl_number("hw.optional.arm.FEAT_FP16"));
    report(context, "rdm", sysctl_number("hw.optional.arm.FEAT_RDM"));
    report(context, "dotprod", sysctl_number("hw.optional.arm.FEAT_DotProd"));
    report(context, "i8mm", sysctl_number("hw.optional.arm.FEAT_I8MM"));
#endif
#else
    (void)report, (void)context;
#endif
}
