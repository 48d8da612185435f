/* Open ranges that any thread may end, in any order, by an owner and an id. A forked child starts
 * with none. Past some 65,000 the oldest are forgotten, and their spans stay unfinished. */
#pragma once

#include <opscope/opscope.h>

/* False if it is open already, or there is no memory. */
bool range_open(const void *owner, uint64_t id, opscope_span span);

/* These return false, and give an inert span, if it is not open. */
bool range_find(const void *owner, uint64_t id, opscope_span *span);
bool range_close(const void *owner, uint64_t id, opscope_span *span);
