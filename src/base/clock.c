#include "base/clock.h"

#include <string.h>
#include <time.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/file.h"

static int64_t read_clock(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

int64_t monotonic_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t wall_ns(void)
{
    return read_clock(CLOCK_REALTIME);
}

void sleep_ns(int64_t duration_ns)
{
    nanosleep(&(struct timespec){duration_ns / NS_PER_S, duration_ns % NS_PER_S}, NULL);
}

bool cpu_counter_is_trusted(void)
{
#if defined(__x86_64__)
    /* The kernel tests the cores against each other, and leaves the TSC if they disagree. */
    enum { POWER_LEAF = (int)0x80000007, INVARIANT_TSC = 1 << 8 };
    unsigned eax, ebx, ecx, edx;
    char source[32];
    return __get_cpuid((unsigned)POWER_LEAF, &eax, &ebx, &ecx, &edx) && (edx & INVARIANT_TSC) &&
           file_read_line("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                          source, sizeof source) &&
           strcmp(source, "tsc") == 0;
#elif defined(__aarch64__)
    return true;
#else
    return false;
#endif
}
