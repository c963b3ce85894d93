/* What the thread pool needs from C: atomics with their memory order in the name, a clock, and POSIX threads. */
#pragma once

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <time.h>

#define load_relaxed(address) __atomic_load_n(address, __ATOMIC_RELAXED)
#define load_acquire(address) __atomic_load_n(address, __ATOMIC_ACQUIRE)
#define load_ordered(address) __atomic_load_n(address, __ATOMIC_SEQ_CST)
#define store_relaxed(address, value) __atomic_store_n(address, value, __ATOMIC_RELAXED)
#define store_release(address, value) __atomic_store_n(address, value, __ATOMIC_RELEASE)
#define store_ordered(address, value) __atomic_store_n(address, value, __ATOMIC_SEQ_CST)
#define subtract_release(address, value) ((void)__atomic_fetch_sub(address, value, __ATOMIC_RELEASE))

static inline int replace_acquire(int *address, int expected, int value) {
    return __atomic_compare_exchange_n(address, &expected, value, 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

static inline void pause_briefly(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static inline int64_t nanoseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Signals are blocked in the new thread, so that they reach Python's. Returns whether it started. */
static inline int start_detached_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t all, previous;
    if (pthread_attr_init(&attributes)) return 0;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, 2 << 20); /* musl's default is 128 KB. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    const int failed = pthread_create(&thread, &attributes, body, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return !failed;
}

static inline void use_default_float_mode(void) { fesetenv(FE_DFL_ENV); }
