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
static inline int sysctl_flag(const char *name) {
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) == 0 && value;
}
#endif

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
    REPORT("avx512f"), REPORT("avx512bw"), REPORT("avx512dq"), REPORT("avx512vl"), REPORT("avx512vnni");
#elif defined(__aarch64__)
    report(context, "neon", 1);
#if defined(__linux__)
    const unsigned long bits = getauxval(AT_HWCAP);
    report(context, "atomics", bits >> 8 & 1);
    report(context, "fp16", bits >> 10 & 1);
    report(context, "rdm", bits >> 12 & 1);
    report(context, "dotprod", bits >> 20 & 1);
#elif defined(__APPLE__)
    report(context, "atomics", sysctl_flag("hw.optional.arm.FEAT_LSE"));
    report(context, "fp16", sysctl_flag("hw.optional.arm.FEAT_FP16"));
    report(context, "rdm", sysctl_flag("hw.optional.arm.FEAT_RDM"));
    report(context, "dotprod", sysctl_flag("hw.optional.arm.FEAT_DotProd"));
#endif
#else
    (void)report, (void)context;
#endif
}
