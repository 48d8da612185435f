/* Tasks and markers that bring their own timestamps. They happened at another time, and often on
 * another device, so each is reported when it is over, on its domain's track. Times are those of
 * clock_convert(). */
#pragma once

#include "handles.h"

/* A begin with a number that is open is ignored, and so is an end with one that is not. */
void timed_begin(const struct domain *domain, uint64_t number, const char *name, int64_t start_ns);
void timed_end(const struct domain *domain, uint64_t number, int64_t end_ns);

void timed_mark(const struct domain *domain, const char *name, int64_t time_ns);
