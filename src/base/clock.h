/* The kernel's clocks and the processor's counter. All are safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/compiler.h"

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

int64_t monotonic_ns(void);
int64_t wall_ns(void);
void sleep_ns(int64_t duration_ns);

/* Whether the counter runs at one rate on every core. */
bool cpu_counter_is_trusted(void);

/* May be read a little before the instructions ahead of it have finished. */
static ALWAYS_INLINE uint64_t cpu_counter(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return 0; /* never trusted */
#endif
}

/* Keeps a reading of the counter on its own side of this point. */
static ALWAYS_INLINE void cpu_counter_fence(void)
{
#if defined(__x86_64__)
    __asm__ volatile("lfence" ::: "memory");
#elif defined(__aarch64__)
    __asm__ volatile("isb" ::: "memory");
#endif
}

/* A stamp that is ordered with what this thread has seen other threads do. */
static inline uint64_t ordered_ticks(bool use_cpu_counter)
{
    if (!use_cpu_counter)
        return (uint64_t)monotonic_ns();
    cpu_counter_fence();
    return cpu_counter();
}
