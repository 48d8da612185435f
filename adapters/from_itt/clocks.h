/* Clock domains: the program's own clocks, such as a device's. */
#pragma once

#include "collector.h"

/* A timestamp as a time of opscope_now_ns(), or 0 if it cannot be one. With no clock, it is from
 * __itt_get_timestamp(). */
int64_t clock_convert(const __itt_clock_domain *handle, unsigned long long timestamp);
